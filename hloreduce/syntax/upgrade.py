"""Rules that turn an op of any era into today's StableHLO.

They run before the verifier, so a rule that meets a malformed op leaves it as it is, or refuses it.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hloreduce.ir import limits
from hloreduce.ir.attributes import ArrayAttr, Attribute, Attributes, Dense, Number, Verbatim
from hloreduce.ir.builder import Builder, build_region
from hloreduce.ir.check_ops import FROM_IREE, Check
from hloreduce.ir.diagnostics import Error
from hloreduce.ir.nodes import Module, Op, Value
from hloreduce.ir.ops import OPS
from hloreduce.ir.records import (
    ConvDimensionNumbers,
    DotDimensionNumbers,
    GatherDimensionNumbers,
    Record,
    ScatterDimensionNumbers,
)
from hloreduce.ir.rewrite import Rewriter, rewrite_region
from hloreduce.ir.types import F64, I1, I32, I64, Kind, TensorType, TupleType, scalar
from hloreduce.syntax.einsum import expand_einsum
from hloreduce.syntax.optimized import OPTIMIZED
from hloreduce.syntax.spellings import CHECKS, STANDARD_COMPARES, WITH_PRECISIONS, current_name
from hloreduce.syntax.terms import without_index
from hloreduce.syntax.tuples import flatten_op

#: Attributes that were `dense<...>` until 2024.
_INTEGER_LIST = re.compile(
    r"(\w+_)?(dimensions|dilations?|strides)|(start|limit)_indices|(slice|broadcast)_sizes|permutation|fft_length"
    r"|edge_padding_(low|high)|interior_padding"
)
#: Attributes that were strings, with the name of today's enumeration.
_ENUMS = {"fft_type": "fft_type", "transpose_a": "transpose"}
#: Attributes that were dictionaries.
_RECORDS: dict[tuple[str, str], type[Record]] = {
    ("stablehlo.gather", "dimension_numbers"): GatherDimensionNumbers,
    ("stablehlo.dynamic_gather", "dimension_numbers"): GatherDimensionNumbers,
    ("stablehlo.convolution", "dimension_numbers"): ConvDimensionNumbers,
    ("stablehlo.dot_general", "dot_dimension_numbers"): DotDimensionNumbers,
    ("stablehlo.scatter", "scatter_dimension_numbers"): ScatterDimensionNumbers,
}
#: Attributes of a window that StableHLO takes as left out when they are empty.
_WINDOW = "window_strides", "lhs_dilation", "rhs_dilation", "window_reversal", "padding"
_GATHER_FIELDS = ("offset_dims", "collapsed_slice_dims", "start_index_map", "index_vector_dim")
_ENUM_CASE = re.compile(r"#\w+<\s*\w+\s+(\w+)\s*>")


def upgrade(builder: Builder, op: Op) -> Sequence[Value]:
    """Append today's form of `op`, and return the values that stand for its results."""
    name = current_name(op.name)
    if name in OPTIMIZED and (results := OPTIMIZED[name](builder, op)) is not None:
        return results
    is_hlo = name.startswith(("stablehlo.", "chlo."))
    attributes = _upgrade_attributes(name, op.attributes) if op.attributes and is_hlo else op.attributes
    may_broadcast = op.name.startswith("xla_hlo.") or name.startswith("chlo.broadcast_")
    op = Op(name, op.operands, op.results, attributes, op.regions, op.location)
    rule = _implicit_broadcast if may_broadcast and name not in _RULES else _RULES.get(name, _keep)
    return rule(builder, op)


def _upgrade_attributes(name: str, old: Attributes) -> Attributes:
    new: dict[str, Any] = dict(old)
    for hint in ("custom_call_schedule", "result_layout", "xla_shape"):  # only `mhlo` had them
        new.pop(hint, None)
    if name == "stablehlo.custom_call":
        return Attributes(new)  # the others may be the user's own
    if name == "stablehlo.gather" and "offset_dims" in new:
        new["dimension_numbers"] = Attributes({key: new.pop(key) for key in _GATHER_FIELDS if key in new})
    for key, value in new.items():
        if _INTEGER_LIST.fullmatch(key):
            new[key] = _integers(value)
        elif key in _ENUMS:
            new[key] = _enum(_ENUMS[key], value)
        elif key in ("comparison_direction", "compare_type") and name == "stablehlo.compare":
            new[key] = _enum_case(value)
        elif key == "precision_config" and name in WITH_PRECISIONS and isinstance(value, ArrayAttr):
            new[key] = ArrayAttr(tuple(map(_enum_case, value.items)))
        elif key == "window_reversal" and isinstance(flags := _integers(value), tuple):
            new[key] = tuple(map(bool, flags))
        elif (name, key) in _RECORDS and isinstance(value, Attributes):
            with contextlib.suppress(TypeError):
                new[key] = _RECORDS[name, key](**{field: _integers(item) for field, item in value.items()})
    if name in ("stablehlo.convolution", "stablehlo.dynamic_conv", "stablehlo.select_and_scatter"):
        new = {key: value for key, value in new.items() if key not in _WINDOW or not _is_empty(value)}
    return Attributes(new)


def _is_empty(value: Attribute) -> bool:
    return not value.type.size if isinstance(value, Dense) else value in ((), Verbatim("array<i1>"))


def _integers(value: Attribute) -> Attribute:
    is_list = isinstance(value, Dense) and value.type.rank <= 1 and value.type.size <= 2 * limits.MAX_RANK
    if isinstance(value, Dense) and is_list and value.type.element in (I1, I32, I64):
        return tuple(int(item) for item in value.array.flat)
    if isinstance(value, ArrayAttr) and all(type(item) is int for item in value.items):
        return tuple(item for item in value.items if isinstance(item, int))
    return value


def _enum(enum: str, value: Attribute) -> Attribute:
    return Verbatim(f"#stablehlo<{enum} {value}>") if isinstance(value, str) and value.isidentifier() else value


def _enum_case(value: Attribute) -> Attribute:
    match = _ENUM_CASE.fullmatch(value.text) if isinstance(value, Verbatim) else None
    return match[1] if match else value


def _keep(builder: Builder, op: Op, **changes: Any) -> Sequence[Value]:
    builder.ops.append(replace(op, **changes) if changes else op)
    return op.results


def _require(op: Op, operands: int, results: int) -> None:
    values = (*op.operands, *op.results)
    if (len(op.operands), len(op.results)) != (operands, results) or op.regions:
        raise Error(f"'{op.name}' takes {operands} operands and has {results} results", op.location)
    if not all(isinstance(value.type, TensorType) for value in values):
        raise Error(f"'{op.name}' works on tensors only", op.location)


def _constant(builder: Builder, op: Op) -> Sequence[Value]:
    _require(op, 0, 1)
    value, type_ = without_index(op.attributes.get("value", ""), op.location), op.result.tensor
    if isinstance(value, int | float | Number):
        number = value if isinstance(value, Number) else Number(value, {bool: I1, int: I64, float: F64}[type(value)])
        value = Dense.splat(number.value, TensorType((), number.element))
    if not isinstance(value, Dense):
        raise Error(f"'{op.name}' needs a literal as its 'value'", op.location)
    codes = value.type.element
    if type_.element.kind is Kind.QUANTIZED and codes.kind in Kind.INTEGER and codes.bits == type_.element.bits:
        value = replace(value, type=TensorType(value.type.shape, type_.element))
    if op.name == "stablehlo.constant":
        return _keep(builder, op, attributes=Attributes({**op.attributes, "value": value}))
    (opaque,) = builder.op("stablehlo.optimization_barrier", [builder.literal(value)], [value.type])
    if value.type.element != type_.element:
        raise Error(f"a literal of type {value.type} cannot stand for {type_}", op.location)
    # IREE's tests hide the sizes of a constant too.
    return [opaque] if value.type == type_ else builder.op("stablehlo.convert", [opaque], [type_])


def _identity(builder: Builder, op: Op) -> Sequence[Value]:
    if len(op.operands) != 1 or [op.operands[0].type] != [result.type for result in op.results]:
        what = "the element of a tensor of rank 0" if op.name == "tensor.extract" else "its one operand"
        raise Error(f"the result of '{op.name}' must have the type of {what}", op.location)
    return op.operands


def _from_elements(builder: Builder, op: Op) -> Sequence[Value]:
    _require(op, len(op.operands), 1)
    type_, count = op.result.tensor, len(op.operands)
    if not type_.is_static or count != type_.size or any(x.type != scalar(type_.element) for x in op.operands):
        raise Error(f"'{op.name}' takes one scalar for each element of {type_}", op.location)
    if count < 2:
        return [
            builder.reshape(op.operands[0], type_.shape) if count else builder.constant(0, type_.element, type_.shape)
        ]
    row = builder.concatenate([builder.reshape(element, [1]) for element in op.operands])
    return [builder.reshape(row, type_.shape)]


def _broadcast(builder: Builder, op: Op) -> Sequence[Value]:
    """`broadcast` adds leading axes. In 2020, `broadcast_in_dim` of a scalar listed no dimensions."""
    _require(op, 1, 1)
    attributes = dict(op.attributes)
    shape, rank = op.result.shape, op.operands[0].tensor.rank
    if op.name == "stablehlo.broadcast":
        sizes = attributes.pop("broadcast_sizes", None)
        if not isinstance(sizes, tuple) or sizes + op.operands[0].shape != shape:
            raise Error(f"'broadcast_sizes' and the operand's shape must make up {op.result.type}", op.location)
        attributes["broadcast_dimensions"] = tuple(range(len(sizes), len(shape)))
    elif rank == 0:
        attributes.setdefault("broadcast_dimensions", ())
    return _keep(builder, op, name="stablehlo.broadcast_in_dim", attributes=Attributes(attributes))


def _implicit_broadcast(builder: Builder, op: Op) -> Sequence[Value]:
    """The binary ops of 2020 broadcast their operands, as `chlo.broadcast_*` still do."""
    name = op.name.replace("chlo.broadcast_", "stablehlo.")
    types = [value.type for value in (*op.operands, *op.results)]
    is_static = all(isinstance(type_, TensorType) and type_.is_static for type_ in types)
    if name not in OPS or not OPS[name].elementwise or len(op.operands) != 2 or len(op.results) != 1 or not is_static:
        return _keep(builder, op)
    attributes, shape = dict(op.attributes), op.result.shape
    listed = attributes.pop("broadcast_dimensions", None)
    operands = []
    for operand in op.operands:
        trailing = tuple(range(len(shape) - operand.tensor.rank, len(shape)))
        is_listed = isinstance(listed, tuple) and 0 < len(trailing) < len(shape)
        operands.append(builder.broadcast(operand, shape, listed if is_listed else trailing))
    upgraded = _upgrade_attributes(name, Attributes(attributes))
    return _keep(builder, op, name=name, operands=tuple(operands), attributes=upgraded)


def _with_regions(builder: Builder, op: Op) -> Sequence[Value]:
    """Until 2022 the branches of `if` and `case` took an argument each, and several values travelled as a tuple."""
    if op.name in ("stablehlo.if", "stablehlo.case") and len(op.operands) == 1 + len(op.regions) > 1:
        regions = []
        for region, operand in zip(op.regions, op.operands[1:], strict=True):
            if [argument.type for argument in region.arguments] != [operand.type]:
                raise Error(f"a branch of '{op.name}' must take one argument of type {operand.type}", op.location)
            regions.append(build_region((), lambda b, r=region, v=operand: b.inline(r, [v]), region.return_location))
        op = replace(op, operands=op.operands[:1], regions=tuple(regions))
    returns = [value for region in op.regions for value in region.returns]
    if any(isinstance(value.type, TupleType) for value in (*op.operands, *op.results, *returns)):
        return flatten_op(builder, op)
    return _keep(builder, op)


def _random(builder: Builder, op: Op) -> Sequence[Value]:
    distribution = _enum("rng_distribution", op.name.rpartition("_")[2].upper())
    return _keep(builder, op, name="stablehlo.rng", attributes=Attributes({"rng_distribution": distribution}))


def _standard_compare(builder: Builder, op: Op) -> Sequence[Value]:
    """The predicates of `cmpf` and `cmpi` that treat NaN and sign as StableHLO does."""
    known = "oeq une oge ogt ole olt" if op.name == "arith.cmpf" else "eq ne sge sgt sle slt"
    predicate = op.attributes.get("comparison_direction")
    if predicate not in known.split():
        raise Error(f"the predicate of '{op.name}' must be one of {known.replace(' ', ', ')}", op.location)
    attributes = Attributes({"comparison_direction": str(predicate)[-2:].upper()})
    return _keep(builder, op, name="stablehlo.compare", attributes=attributes)


def _check(builder: Builder, op: Op) -> Sequence[Value]:
    kind, given = op.name.removeprefix("check.expect_"), op.attributes
    is_truth = kind in ("true", "false", "all_true")
    _require(op, 1 if is_truth or kind.endswith("_const") else 2, 0)
    actual, expected = op.operands[0], op.operands[-1]
    if is_truth:
        actual = builder.convert(actual, I1)
        expected = builder.constant(kind != "false", I1, actual.shape)
    elif kind.endswith("_const"):
        if not isinstance(given.get("value"), Dense):
            raise Error(f"'{op.name}' needs a literal as its 'value'", op.location)
        expected = builder.literal(given["value"])
    is_iree = bool(given.get(FROM_IREE)) or is_truth or "atol" in given
    if kind.startswith("almost_eq"):
        tolerances = _tolerances(op, {"atol" if "atol" in given else "tolerance": 1e-4, "rtol": 0.0})
        atol, rtol = np.array(tolerances, np.float32).tolist() if is_iree else tolerances
        check = Check("near", atol, rtol, iree=is_iree)
    elif kind == "close":
        least, most = _tolerances(op, {"min_ulp_difference": 0, "max_ulp_difference": 1})
        check = Check("ulp", min_ulp=int(least), max_ulp=int(most))
    else:
        check = Check("bits" if is_iree else "value", iree=is_iree)
    return builder.op("stablehlo.custom_call", [actual, expected], (), check.attributes())


def _tolerances(op: Op, defaults: Mapping[str, float]) -> list[Any]:
    for key in op.attributes.keys() - {*defaults, FROM_IREE, "value"}:
        raise Error(f"'{op.name}' has no option '{key}'; it takes {' and '.join(defaults)}", op.location)
    given = [op.attributes.get(key, default) for key, default in defaults.items()]
    values = [value.value if isinstance(value, Number) else value for value in given]
    if not all(isinstance(value, int | float) and 0 <= value < 2**63 for value in values):
        raise Error(f"the tolerances of '{op.name}' must be numbers that are not negative", op.location)
    return [type(default)(value) for value, default in zip(values, defaults.values(), strict=True)]


_RULES: dict[str, Callable[[Builder, Op], Sequence[Value]]] = {
    "stablehlo.constant": _constant,
    "util.unfoldable_constant": _constant,
    "stablehlo.copy": _identity,
    "tensor.extract": lambda builder, op: (_keep if op.operands[1:] else _identity)(builder, op),
    "stablehlo.broadcast": _broadcast,
    "stablehlo.broadcast_in_dim": _broadcast,
    "stablehlo.rng_uniform": _random,
    "stablehlo.rng_normal": _random,
    "stablehlo.einsum": expand_einsum,
    "stablehlo.unary_einsum": expand_einsum,
    "tensor.from_elements": _from_elements,
    **{f"stablehlo.{name}": _with_regions for name in ("while", "if", "case", "sort", "reduce", "reduce_window")},
    **{f"stablehlo.{name}": _with_regions for name in ("batch_norm_training", "batch_norm_grad")},
    **dict.fromkeys(STANDARD_COMPARES, _standard_compare),
    **dict.fromkeys(CHECKS, _check),
}


def forward_variables(module: Module) -> Module:
    """Replace IREE's `flow.variable`s by their values. As in its runner of 2020, each function starts afresh."""
    variables = {op.attributes.get("variable"): op for op in module.declarations if op.name == "flow.variable"}
    if not variables:
        return module
    has_calls = any(op.name == "func.call" for op in module.walk())
    current: dict[Attribute | None, Value] = {}

    def forward(op: Op, rewriter: Rewriter) -> Sequence[Value] | None:
        name = op.attributes.get("variable")
        if not op.name.startswith("flow.variable."):
            return None
        initial = variables[name].attributes.get("value") if name in variables else None
        if not isinstance(initial, Dense) or [value.type for value in (*op.operands, *op.results)] != [initial.type]:
            raise Error(f"the module has no variable '{name}' of this type", op.location)
        if op.results:
            return [current.get(name) or rewriter.literal(initial)]
        current[name] = op.operands[0]
        return ()

    functions = []
    for function in module.functions:
        current.clear()
        outermost = set(function.body.ops)
        for op in function.body.walk():
            if op.name == "flow.variable.store" and (has_calls or op not in outermost):
                raise Error("a variable cannot be stored to in a region, or in a module with calls", op.location)
        functions.append(replace(function, body=rewrite_region(function.body, forward)))
    others = tuple(op for op in module.declarations if op.name != "flow.variable")
    return replace(module, functions=tuple(functions), declarations=others)
