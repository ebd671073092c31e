"""`hloreduce.reduce`: a reduction by name, on arrays or tracers."""

from __future__ import annotations

import functools
import math
import numbers
import operator
import os
import sys
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from hloreduce import reference
from hloreduce.ir.builder import Builder, build_region
from hloreduce.ir.diagnostics import Error
from hloreduce.ir.named import (
    KINDS,
    POSITIONS,
    STATISTICS,
    TOTALS,
    TRUTHS,
    NamedReduction,
    reduced_shape,
    require_one_of,
)
from hloreduce.ir.nodes import Function, Module, Value
from hloreduce.ir.types import ELEMENT_OF_DTYPE, ELEMENT_TYPES, F32, F64, I1, I32, I64, ElementType, Kind, TensorType
from hloreduce.runtime.arrays import as_array, check_backend, is_jax, is_tracer, load_jax

Call: TypeAlias = Callable[..., Sequence[Any]]

#: How many signatures keep their compiled program.
CACHE_SIZE = 1024


def reduce(
    x: Any,
    kind: str,
    axis: int | Sequence[int] | None = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = None,
    ddof: float = 0,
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
    """Reduce `x` over `axis` (all axes by default), with no temporary of its size. docs/reduce.md has the details.

    Args:
        kind: "sum", "prod", "min", "max", "absmax", "mean", "norm1", "norm2", "sum_square", "argmin", "argmax", "var",
            "logsumexp", "any" or "all".
        axis, keepdims, initial, where, ddof: As in NumPy.
        dtype: The type of the result, and the least width of the accumulator. The default follows `jax.numpy`.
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
        A JAX array (a NumPy array from "reference"), or a pair of them.

    Raises:
        hloreduce.Error: An argument is not one of the values that it may be.
    """
    x, x64 = as_array(x), _x64_is_on()
    operands: dict[str, Any] = {}
    unscaled = type(alpha) is type(beta) is int and alpha == 1 and beta == 0
    if not (unscaled and initial is where is quant is out_quant is None):
        operands = _operands(where, initial, alpha, beta, prior, quant, out_quant)
    arrays = [x, *operands.values()]
    if not x64 and (operands or dtype is not None) and any(map(is_tracer, arrays)):
        arrays, dtype = _narrowed(arrays, dtype)
    signature = tuple([(array.shape, array.dtype) for array in arrays])
    options = keepdims, ddof, dtype, compute_dtype, nan, indices, exact, backend, x64
    try:
        call, named = _plan(signature, tuple(operands), kind, axis, *options)
    except TypeError:  # a list or an array cannot be part of a key; any other such option is a mistake
        axis = None if axis is None else normalize_axes("axis", axis, x.ndim)
        plan = _plan if all(isinstance(option, Hashable) for option in (kind, *options)) else _plan.__wrapped__
        call, named = plan(signature, tuple(operands), kind, axis, *options)
    if operands:
        _check_values(named, operands)
    results = call(*arrays)
    return tuple(results) if indices else results[0]


def _x64_is_on() -> bool:
    setting = getattr(sys.modules.get("jax"), "enable_x64", None)
    if setting is None:
        if "jax" not in sys.modules and "JAX_ENABLE_X64" not in os.environ:
            return False  # the reference back end gets by without importing JAX
        setting = load_jax().enable_x64  # which waits, if another thread is halfway through importing it
    return bool(setting.value)


def _narrowed(arrays: list[Any], dtype: Any) -> tuple[list[Any], Any]:
    """Arrays and a result type without 64-bit types, as a trace has them while x64 is off."""
    from jax.dtypes import canonicalize_dtype

    def narrow(array: Any) -> Any:
        on_host = not is_jax(array) and array.dtype in ELEMENT_OF_DTYPE
        return array.astype(canonicalize_dtype(array.dtype), copy=False) if on_host else array

    return list(map(narrow, arrays)), None if dtype is None else canonicalize_dtype(element_of("dtype", dtype).dtype)


def _operands(
    where: Any, initial: Any, alpha: Any, beta: Any, prior: Any, quant: Any, out_quant: Any
) -> dict[str, Any]:
    """The options that are values at run time, as arrays, by the names that the op gives them."""
    given = {name: value for name, value in (("where", where), ("initial", initial)) if value is not None}
    if not (isinstance(alpha, int | float) and alpha == 1):
        given["alpha"] = alpha
    if not (isinstance(beta, int | float | np.generic) and beta == 0):
        if prior is None:
            raise Error("beta is not 0, so prior must be an array of the result's shape")
        given.update(beta=beta, prior=prior)
    for name, prefix, pair in (("quant", "", quant), ("out_quant", "out_", out_quant)):
        if pair is not None:
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise Error(f"{name} is {pair!r}; expected a pair (scale, zero_point)")
            given[f"{prefix}scale"], given[f"{prefix}zero_point"] = pair
    return {name: as_array(value) for name, value in given.items()}


def _check_values(named: NamedReduction, operands: dict[str, Any]) -> None:
    """Refuse operands on the host whose values make no sense. Reading a JAX array would wait for it."""
    result = named.result_types[0].element
    for name, value in operands.items():
        if is_jax(value):
            continue
        option = "out_quant" if name.startswith("out_") else "quant"
        if name.endswith("scale") and not all(0 < each < math.inf for each in value.ravel().tolist()):
            raise Error(f"the scale of {option} is {value}; expected a finite number above 0")
        if name.endswith("zero_point"):
            require_fit(f"the zero point of {option}", value, named.input.element if option == "quant" else result)
        if name == "initial" and result.kind in Kind.INTEGER and "out_scale" not in operands:
            require_fit("initial", value, result)


def require_fit(name: str, value: Any, element: ElementType) -> None:
    low, high = element.bounds
    if not all(low <= each <= high and each == int(each) for each in np.ravel(value).tolist()):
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
) -> tuple[Call, NamedReduction]:
    """Check all that is not an array's contents, once for each signature."""
    require_one_of("kind", kind, KINDS)
    check_backend(backend)
    require_flags(keepdims=keepdims, indices=indices, exact=exact)
    if not isinstance(ddof, numbers.Real) or not math.isfinite(ddof):
        raise Error(f"ddof is {ddof!r}; expected a number")
    x, *values = (Value(tensor_type(name, *each)) for name, each in zip(("x", *names), signature, strict=True))
    operands = dict(zip(names, values, strict=True))
    dimensions = normalize_axes("axis", range(x.tensor.rank) if axis is None else axis, x.tensor.rank)

    length = math.prod(x.shape[dimension] for dimension in dimensions)
    index = I64 if x64 or length >= 2**31 else I32
    element = _default_type(kind, x.element, operands, x64) if dtype is None else element_of("dtype", dtype)
    if kind in POSITIONS and (dtype is None or (element.kind is Kind.SIGNED and element.bounds[1] < length)):
        element = index
    shape = reduced_shape(x.shape, dimensions, keepdims)
    results = tuple(TensorType(shape, each) for each in ((element, index) if indices else (element,)))
    compute_type = None if compute_dtype is None else element_of("compute_dtype", compute_dtype)
    named = NamedReduction(kind, x, tuple(sorted(dimensions)), results, operands, nan, float(ddof), compute_type)
    named.verify()
    return _compile(named, backend, bool(exact)), named


def _default_type(kind: str, source: ElementType, operands: dict[str, Value], x64: bool) -> ElementType:
    if kind in TRUTHS:
        return I1
    if "out_scale" in operands:
        if source.kind not in Kind.INTEGER:
            raise Error(f"out_quant on {source.dtype} data needs a dtype for the codes, such as uint8 or int8")
        return source
    if source.kind is Kind.FLOAT:
        return source
    if "scale" in operands or kind in STATISTICS:
        return F64 if source.bits == 64 else F32
    bits = 64 if x64 or source.bits == 64 else 32
    if any(operands[name].element.kind is Kind.FLOAT for name in ("alpha", "beta", "prior") if name in operands):
        return ELEMENT_TYPES[f"f{bits}"]
    return ELEMENT_TYPES[f"{'ui' if source.kind is Kind.UNSIGNED else 'i'}{bits}"] if kind in TOTALS else source


def _compile(named: NamedReduction, backend: str, exact: bool) -> Call:
    def body(b: Builder, x: Value, *values: Value) -> Sequence[Value]:
        operands = dict(zip(named.operands, values, strict=True))
        if "initial" in operands and "out_scale" not in operands:
            operands["initial"] = b.convert(operands["initial"], named.result_types[0].element)
        return replace(named, input=x, operands=operands).build(b)

    module = module_of([named.input.tensor, *(value.tensor for value in named.operands.values())], body)
    if backend == "reference":
        return functools.partial(_interpret, module, exact)
    load_jax()
    from hloreduce.runtime import named_rules, primitive

    twin = functools.partial(named_rules.in_jax_numpy, named)
    batched = functools.partial(named_rules.batch, named, lambda larger: _compile(larger, backend, exact))
    return primitive.jitted(module, "reduce", backend=backend, exact=exact, twin=twin, batched=batched)


def _interpret(module: Module, exact: bool, *arrays: Any) -> list[Any]:
    def unreachable(*_: Any) -> Any:
        raise AssertionError("a named reduction holds no foreign op and no check")

    if any(map(is_tracer, arrays)):
        raise Error("backend is 'reference', which cannot run under a JAX transformation; expected 'tuned' or 'xla'")
    arguments = list(map(np.asarray, arrays))
    results = reference.run(module, "reduce", arguments, foreign=unreachable, on_check=unreachable, exact=exact)
    return list(map(np.array, results))


def module_of(argument_types: Sequence[TensorType], body: Callable[..., Sequence[Value]]) -> Module:
    """A module whose one function, `reduce`, returns `body(builder, *arguments)`."""
    return Module((Function("reduce", build_region(argument_types, body)),))


def tensor_type(name: str, shape: Sequence[int], dtype: Any) -> TensorType:
    if not all(isinstance(size, int) for size in shape):
        raise Error(f"{name} has the symbolic shape {shape}; expected known sizes")
    return TensorType(tuple(shape), element_of(f"the type of {name}", dtype))


def element_of(name: str, dtype: Any) -> ElementType:
    """The element type for anything that NumPy reads as a boolean, integer or float type."""
    try:
        element = ELEMENT_OF_DTYPE.get(np.dtype(dtype))
    except (TypeError, ValueError):
        element = None
    if element is None or element.kind is Kind.COMPLEX:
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
