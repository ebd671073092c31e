"""`hloreduce.reduce`: a reduction by name, on arrays or tracers."""

from __future__ import annotations

import functools
import math
import numbers
import operator
import sys
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from hloreduce.ir.builder import Builder, build_region
from hloreduce.ir.diagnostics import Error
from hloreduce.ir.named_op import (
    KEEP_COMPLEX,
    KINDS,
    POSITIONS,
    QUANTILES,
    STATISTICS,
    TOTALS,
    TRUTHS,
    NamedReduction,
    reduced_shape,
    require_one_of,
)
from hloreduce.ir.nodes import Function, Module, Value
from hloreduce.ir.types import ELEMENT_OF_DTYPE, ELEMENT_TYPES, F32, F64, I1, I32, I64, ElementType, Kind, TensorType
from hloreduce.library.statistics.named import Options
from hloreduce.runtime import mode
from hloreduce.runtime.arrays import (
    as_array,
    as_result,
    call_through_jax,
    check_backend,
    is_tracer,
    load_jax,
    wants_numpy,
)
from hloreduce.runtime.direct.calls import run
from hloreduce.runtime.direct.kernels import obstacle
from hloreduce.runtime.direct.named import can_call, named_call
from hloreduce.runtime.direct.recipes import evaluate
from hloreduce.runtime.masks import build_masked, is_masked, masked_result, parts

Call: TypeAlias = Callable[..., Sequence[Any]]
#: An operand's name, and a function that refuses values of it that make no sense.
Check: TypeAlias = tuple[str, Callable[[Any], None]]

#: How many signatures keep their compiled program.
CACHE_SIZE = 1024

_ON_HOST = np.ndarray, np.generic


def reduce(
    x: Any,
    kind: str,
    axis: int | Sequence[int] | None = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = None,
    ddof: float = 0,
    q: Any = None,
    dtype: Any = None,
    compute_dtype: Any = None,
    nan: str = "propagate",
    indices: bool = False,
    alpha: Any = 1,
    beta: Any = 0,
    prior: Any = None,
    quant: tuple[Any, Any] | None = None,
    out_quant: tuple[Any, Any] | None = None,
    exact: bool = False,
    backend: str = "tuned",
) -> Any:
    """Reduce `x` over `axis` (all axes by default), with no temporary of its size.

    docs/reference/reduce.md has the details.

    Args:
        kind: "sum", "prod", "min", "max", "absmax", "mean", "norm1", "norm2", "sum_square", "argmin", "argmax", "var",
            "std", "median", "quantile", "logsumexp", "any" or "all".
        axis, keepdims, initial, where, ddof: As in NumPy.
        q: For quantile, a number from 0 to 1, or a sequence of them, which gives the result a first axis.
        dtype: The type of the result, and the least width of the accumulator. The default follows NumPy for a
            NumPy array, and `jax.numpy` for a JAX array.
        compute_dtype: The least width of the accumulator alone.
        nan: "propagate", or "omit" to pass over NaN. The index of a slice that is all NaN is then -1.
        indices: For min, max and absmax, return `(values, indices)`. An index counts the reduced axes in row-major
            order, and the first wins a tie.
        alpha, beta, prior: Return `alpha * result + beta * prior`. With `beta=0`, `prior` is not read.
        quant: `(scale, zero_point)` of uint8 or int8 data. The result is real, unless `out_quant` is given too.
        out_quant: `(scale, zero_point)` of the result, which is rounded once, to the nearest even code.
        exact: Make float sums exact, so that the result does not depend on the order.
        backend: "tuned", "xla" or "reference".

    Returns:
        An array, or a pair of them. It is a JAX array if `x` is one. It is a NumPy array if `x` is on the host,
        or if the back end is "reference". For a masked array, it is masked where every element was.

    Raises:
        hloreduce.Error: An argument is not one of the values that it may be.
    """
    x, masked = as_array(x, may_be_masked=True), None
    if type(x) is not np.ndarray and is_masked(x):
        x, masked = np.asarray(x), x
    operands: dict[str, Any] = {}
    unscaled = type(alpha) is type(beta) is int and alpha == 1 and beta == 0
    if not (unscaled and initial is where is quant is out_quant is None):
        operands = _operands(where, initial, alpha, beta, prior, quant, out_quant)
    if q is not None:
        operands["q"] = _shares(q)
    if masked is not None:
        _add_mask(masked, operands)
    arrays = [x, *operands.values()]
    for_numpy = wants_numpy(arrays)
    x64 = for_numpy or _x64_is_on()
    if for_numpy or backend == "reference":  # which JAX, and so `enable`, would never see
        exact = exact or mode.current().exact
    if not x64 and (operands or dtype is not None) and any(map(is_tracer, arrays)):
        arrays, dtype = _narrowed(arrays, dtype)
    signature = tuple([(array.shape, array.dtype) for array in arrays])
    options = keepdims, ddof, dtype, compute_dtype, nan, indices, exact, backend, x64, for_numpy
    try:
        call, checks = _plan(signature, tuple(operands), kind, axis, *options)
    except TypeError:  # a list or an array cannot be part of a key; any other such option is a mistake
        axis = None if axis is None else normalize_axes("axis", axis, x.ndim)
        plan = _plan if all(isinstance(option, Hashable) for option in (kind, *options)) else _plan.__wrapped__
        call, checks = plan(signature, tuple(operands), kind, axis, *options)
    for name, check in checks:
        if isinstance(operands[name], _ON_HOST):  # reading a JAX array would wait for it
            check(operands[name])
    results = call(*arrays)
    if masked is not None:
        axes = normalize_axes("axis", range(x.ndim) if axis is None else axis, x.ndim)
        results = [masked_result(result, masked, axes, bool(keepdims)) for result in results]
    return tuple(results) if indices else results[0]


def _add_mask(masked: Any, operands: dict[str, Any]) -> None:
    if any(map(is_tracer, operands.values())):
        raise Error("x is a masked array and an option is a tracer, so the result would lose its mask")
    if hidden := parts(masked)[1:]:
        operands["hidden"] = hidden[0]


def _x64_is_on() -> bool:
    return bool(sys.modules["jax"].enable_x64.value)


def _narrowed(arrays: list[Any], dtype: Any) -> tuple[list[Any], Any]:
    """Arrays and a result type without 64-bit types, as a trace has them while x64 is off."""
    from jax.dtypes import canonicalize_dtype

    def narrow(array: Any, is_option: bool) -> Any:
        if not isinstance(array, _ON_HOST) or array.dtype not in ELEMENT_OF_DTYPE:
            return array
        candidates: list[Any] = [canonicalize_dtype(array.dtype)]
        if is_option and array.dtype.kind in "iu":  # a large Python integer must not wrap
            candidates = [each for each in (*candidates, np.uint32) if np.all(array.astype(each) == array)]
        return array.astype(candidates[0] if candidates else np.float32, copy=False)

    narrowed = [narrow(array, position > 0) for position, array in enumerate(arrays)]
    return narrowed, None if dtype is None else canonicalize_dtype(element_of("dtype", dtype, or_complex=True).dtype)


def _operands(
    where: Any, initial: Any, alpha: Any, beta: Any, prior: Any, quant: Any, out_quant: Any
) -> dict[str, Any]:
    """The options that are values at run time, by the names that the op gives them."""
    given = {}
    if where is not None and where is not True:  # which is NumPy's default
        given["where"] = as_array(where)
    if initial is not None:
        given["initial"] = _operand(initial)
    if not (isinstance(alpha, (int, float)) and alpha == 1):
        given["alpha"] = _operand(alpha)
    if not (isinstance(beta, (int, float, np.generic)) and beta == 0):
        if prior is None:
            raise Error(f"beta is {beta!r} and not the number 0, so prior must be an array of the result's shape")
        given["beta"], given["prior"] = _operand(beta), _operand(prior)
    if quant is not None:
        given["scale"], given["zero_point"] = _pair("quant", quant)
    if out_quant is not None:
        given["out_scale"], given["out_zero_point"] = _pair("out_quant", out_quant)
    return given


def _operand(value: Any) -> Any:
    """An array, or a NumPy scalar, which JAX takes in less time than an array of rank 0."""
    if type(value) is int and -(2**63) <= value < 2**63:
        return np.int64(value)
    if type(value) is float or (type(value) is int and not 0 < value < 2**64 and abs(value) <= sys.float_info.max):
        return np.float64(value)
    if type(value) is complex:
        return np.complex128(value)
    return value if isinstance(value, np.generic) else as_array(value)


def _shares(q: Any) -> Any:
    if not isinstance(q, (tuple, list, range)):
        return _operand(q)
    if not all(isinstance(each, numbers.Real) and not each < 0 and each <= 1 for each in q):
        raise Error(f"q is {q!r}; expected numbers from 0 to 1")
    return np.array(q, np.float64)


def _require_shares(q: Any) -> None:
    if not np.all((q >= 0) & (q <= 1)):
        raise Error(f"q is {q}; expected numbers from 0 to 1")


def _pair(name: str, pair: Any) -> tuple[Any, Any]:
    if not isinstance(pair, (tuple, list)) or len(pair) != 2:
        raise Error(f"{name} is {pair!r}; expected a pair (scale, zero_point)")
    return _operand(pair[0]), _operand(pair[1])


def _checks(named: NamedReduction) -> list[Check]:
    checks: list[Check] = [("q", _require_shares)] if "q" in named.operands else []
    result = named.result_types[0].element
    for option, prefix, codes in (("quant", "", named.input.element), ("out_quant", "out_", result)):
        if f"{prefix}scale" in named.operands:
            checks.append((f"{prefix}scale", functools.partial(require_scale, option)))
            checks.append(
                (f"{prefix}zero_point", functools.partial(require_fit, f"the zero point of {option}", codes.bounds))
            )
    if "initial" in named.operands and result.kind in Kind.INTEGER and "out_scale" not in named.operands:
        checks.append(("initial", functools.partial(require_fit, "initial", result.bounds)))
    return checks


def require_scale(option: str, value: Any) -> None:
    for each in np.asarray(value).ravel().tolist():
        if not 0 < each < math.inf:
            raise Error(f"the scale of {option} is {value}; expected a finite number above 0")


def require_fit(name: str, bounds: tuple[float, float], value: Any) -> None:
    low, high = bounds
    for each in np.asarray(value).ravel().tolist():
        if not (low <= each <= high and each == int(each)):
            raise Error(f"{name} is {value}; expected a whole number from {low} to {high}")


@functools.lru_cache(CACHE_SIZE, typed=True)
def _plan(
    signature: tuple[tuple[tuple[int, ...], Any], ...],
    names: tuple[str, ...],
    kind: str,
    axis: Any,
    keepdims: bool,
    ddof: float,
    dtype: Any,
    compute_dtype: Any,
    nan: str,
    indices: bool,
    exact: bool,
    backend: str,
    x64: bool,
    for_numpy: bool,
) -> tuple[Call, list[Check]]:
    """Check all that is not an array's contents, once for each signature."""
    require_one_of("kind", kind, KINDS)
    check_backend(backend)
    require_flags(keepdims=keepdims, indices=indices, exact=exact)
    if not isinstance(ddof, numbers.Real) or not abs(ddof) <= sys.float_info.max:
        raise Error(f"ddof is {ddof!r}; expected a number")
    x, *values = (
        Value(tensor_type(name, *each, or_complex=True)) for name, each in zip(("x", *names), signature, strict=True)
    )
    operands = dict(zip(names, values, strict=True))
    is_hiding = operands.pop("hidden", None) is not None  # the mask of a masked array, which comes last
    dimensions = normalize_axes("axis", range(x.tensor.rank) if axis is None else axis, x.tensor.rank)

    length = math.prod(x.shape[dimension] for dimension in dimensions)
    index = I64 if x64 or length >= 2**31 else I32
    if dtype is None:
        element = default_type(kind, x.element, operands, x64, for_numpy)
    else:
        element = element_of("dtype", dtype, or_complex=True)
    if kind in POSITIONS and (dtype is None or (element.kind is Kind.SIGNED and element.bounds[1] < length)):
        element = index
    shape = (operands["q"].shape if "q" in operands else ()) + reduced_shape(x.shape, dimensions, keepdims)
    results = tuple(TensorType(shape, each) for each in ((element, index) if indices else (element,)))
    compute_type = None if compute_dtype is None else element_of("compute_dtype", compute_dtype)
    named = NamedReduction(kind, x, tuple(sorted(dimensions)), results, operands, nan, float(ddof), compute_type)
    named.verify()
    if for_numpy and backend == "tuned":
        if 0 in x.shape or 0 in shape:
            backend = "reference"
        elif not exact and (call := _direct(named, bool(keepdims), is_hiding)):
            return call, _checks(named)
    call = _compile(named, backend, bool(exact), is_hiding)
    return call if backend == "reference" else functools.partial(call_through_jax, call), _checks(named)


def default_type(kind: str, source: ElementType, operands: dict[str, Value], x64: bool, for_numpy: bool) -> ElementType:
    if kind in TRUTHS:
        return I1
    if source.kind is Kind.COMPLEX:
        return source if kind in KEEP_COMPLEX else ELEMENT_TYPES[f"f{source.bits // 2}"]
    if "out_scale" in operands:
        if source.kind not in Kind.INTEGER:
            raise Error(f"out_quant on {source.dtype} data needs a dtype for the codes, such as uint8 or int8")
        return source
    if source.kind is Kind.FLOAT:
        return source
    if "scale" in operands or kind in STATISTICS + QUANTILES:
        return F64 if source.bits == 64 or (for_numpy and "scale" not in operands) else F32
    bits = 64 if x64 or source.bits == 64 else 32
    if any(operands[name].element.kind is Kind.FLOAT for name in ("alpha", "beta", "prior") if name in operands):
        return ELEMENT_TYPES[f"f{bits}"]
    return ELEMENT_TYPES[f"{'ui' if source.kind is Kind.UNSIGNED else 'i'}{bits}"] if kind in TOTALS else source


def _direct(named: NamedReduction, keepdims: bool, is_hiding: bool) -> Call | None:
    """The call of a kernel with no JAX, if there can be one."""
    results = tuple(type_.element for type_ in named.result_types)
    elements = [named.input.element, *results, *(value.element for value in named.operands.values())]
    if obstacle(elements) or not can_call(named.kind, named.length):
        return None
    names = (*named.operands, *["hidden"] * is_hiding)
    options = Options(named.kind, results, names, named.nan, named.ddof, named.compute_type)

    def call(*arrays: Any) -> Sequence[Any]:
        found = run(named_call, tuple(map(np.asarray, arrays)), options, named.dimensions, keepdims)
        return found if len(results) > 1 else [found]

    return call


def _compile(named: NamedReduction, backend: str, exact: bool, is_hiding: bool = False) -> Call:
    def body(b: Builder, x: Value, *values: Value) -> Sequence[Value]:
        operands = dict(zip(named.operands, values, strict=not is_hiding))
        if "initial" in operands and "out_scale" not in operands:
            operands["initial"] = b.convert(operands["initial"], named.result_types[0].element)
        bound = replace(named, input=x, operands=operands)
        return build_masked(b, bound, values[-1]) if is_hiding else bound.build(b)

    mask = [TensorType(named.input.shape, I1)] * is_hiding
    module = module_of([named.input.tensor, *(value.tensor for value in named.operands.values()), *mask], body)
    if backend == "reference":
        return functools.partial(_interpret, module, exact)
    load_jax()
    from hloreduce.runtime.jax import primitive, reduce_rules

    twin = functools.partial(reduce_rules.in_jax_numpy, named)
    batched = functools.partial(reduce_rules.batch, named, lambda larger: _compile(larger, backend, exact))
    return primitive.jitted(primitive.Callee(backend, exact, module, twin, batched))


def _interpret(module: Module, exact: bool, *arrays: Any) -> list[Any]:
    if any(map(is_tracer, arrays)):
        raise Error("backend is 'reference', which cannot run under a JAX transformation; expected 'tuned' or 'xla'")
    return list(map(as_result, evaluate(module, list(map(np.asarray, arrays)), exact)))


def module_of(argument_types: Sequence[TensorType], body: Callable[..., Sequence[Value]]) -> Module:
    """A module whose one function, `reduce`, returns `body(builder, *arguments)`."""
    return Module((Function("reduce", build_region(argument_types, body)),))


def tensor_type(name: str, shape: Sequence[int], dtype: Any, *, or_complex: bool = False) -> TensorType:
    if not all(isinstance(size, int) for size in shape):
        raise Error(f"{name} has the symbolic shape {shape}; expected known sizes")
    return TensorType(tuple(shape), element_of(f"the type of {name}", dtype, or_complex=or_complex))


def element_of(name: str, dtype: Any, *, or_complex: bool = False) -> ElementType:
    """The element type for anything that NumPy reads as a boolean, integer or float type."""
    try:
        element = ELEMENT_OF_DTYPE.get(np.dtype(dtype))
    except (TypeError, ValueError):
        element = None
    if element is None or (element.kind is Kind.COMPLEX and not or_complex):
        raise Error(f"{name} is {dtype}; expected a boolean, integer or float type, such as float32")
    return element


def normalize_axes(name: str, axes: Any, rank: int) -> tuple[int, ...]:
    """One axis or several, counted from 0, in the order given."""
    listed = list(axes) if isinstance(axes, tuple | list | range) or getattr(axes, "ndim", 0) > 0 else [axes]
    try:
        if any(isinstance(axis, bool) for axis in listed):
            raise TypeError
        listed = list(map(operator.index, listed))
    except TypeError:
        raise Error(f"{name} is {axes!r}; expected an integer or a tuple of integers") from None
    for axis in listed:
        if not -rank <= axis < rank:
            allowed = f"{-rank} to {rank - 1}" if rank else "no axis"
            raise Error(f"{name} {axis} is out of range for rank {rank}; expected {allowed}")
    dimensions = tuple(axis % rank for axis in listed)
    if len(set(dimensions)) < len(dimensions):
        raise Error(f"{name} is {axes!r}, which repeats an axis; expected each axis at most once")
    return dimensions


def require_flags(**flags: Any) -> None:
    for name, value in flags.items():
        if not isinstance(value, int | np.integer | np.bool_) or value not in (0, 1):
            raise Error(f"{name} is {value!r}; expected True or False")
