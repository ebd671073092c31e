"""The `shape`, `tensor` and `arith` ops with which torch-mlir and TensorFlow compute sizes, as StableHLO on i64.

Shape refinement folds what they become, once the sizes of a call are known. A witness is just `true`: the ops that it
guards are verified then.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from hloreduce.ir.attributes import Attribute, Dense
from hloreduce.ir.constraints import compatible
from hloreduce.ir.diagnostics import Error
from hloreduce.ir.nodes import Module, Op, Value
from hloreduce.ir.rewrite import Rewriter, rewrite
from hloreduce.ir.types import DYNAMIC, ELEMENT_TYPES, I1, I32, I64, Kind, scalar
from hloreduce.syntax.terms import without_index

_MALFORMED = ArithmeticError, AssertionError, AttributeError, LookupError, TypeError, ValueError


def lower_sizes(module: Module) -> Module:
    return rewrite(module, _lower) if any(op.name in _RULES for op in module.walk()) else module


def _lower(op: Op, b: Rewriter) -> Sequence[Value] | None:
    if op.name not in _RULES:
        return None
    try:
        found = _RULES[op.name](b, op)
        pairs = zip([found] if isinstance(found, Value) else found, op.results, strict=True)
        return [_as_declared(b, value, result) for value, result in pairs]
    except _MALFORMED:  # nothing has verified an op in generic form
        raise Error(f"'{op.name}' cannot take these operands, attributes and result types", op.location) from None


def _as_declared(b: Rewriter, value: Value, result: Value) -> Value:
    """`tensor<?xindex>` and `!shape.shape` hide a rank that we know. `_shape` finds it again."""
    if value.type == result.type:
        return value
    if not compatible(value.shape, result.shape):
        raise ValueError(result.type)
    return b.op("stablehlo.convert", [value], [result.type])[0]


def _shape(b: Rewriter, value: Value) -> Value:
    while value.shape == (DYNAMIC,):
        op = b.producer(value)
        if op is None or op.name != "stablehlo.convert":
            raise Error("the length of this shape is not known; ranks must be static", b.location)
        value = op.operands[0]
    return b.convert(value, I64)


def _constant(b: Rewriter, value: Value) -> int:
    op = b.producer(value)
    if op is None or op.name != "stablehlo.constant":
        raise Error("an axis, or an index into a tensor, must be a constant here", b.location)
    return int(op.attributes["value"].array.item())


def _literal(b: Rewriter, attribute: Attribute) -> Value:
    value = without_index(attribute, b.location)
    return b.literal(value if isinstance(value, Dense) else Dense.splat(int(str(value)), scalar(I64)))


def _size(b: Rewriter, tensor: Value, axis: int) -> Value:
    if axis < 0 or axis >= tensor.tensor.rank:
        raise Error(f"{tensor.type} has no axis {axis}", b.location)
    if tensor.shape[axis] != DYNAMIC:
        return b.constant(tensor.shape[axis], I64)
    return b.convert(b.op("stablehlo.get_dimension_size", [tensor], [scalar(I32)], {"dimension": axis})[0], I64)


def _joined(b: Rewriter, pieces: Sequence[Value]) -> Value:
    rows = [b.reshape(piece, [piece.tensor.size]) for piece in pieces if piece.tensor.size]
    return b.concatenate(rows) if rows[1:] else rows[0] if rows else b.constant(0, I64, (0,))


def _shape_of(b: Rewriter, op: Op) -> Value:
    (tensor,) = op.operands
    return _joined(b, [_size(b, tensor, axis) for axis in range(tensor.tensor.rank)])


def _element(b: Rewriter, tensor: Value, indices: Sequence[int]) -> Value:
    if any(i < 0 or i >= size != DYNAMIC for i, size in zip(indices, tensor.shape, strict=True)):
        raise Error(f"{tensor.type} has no element {list(indices)}", b.location)
    return b.reshape(b.slice(tensor, [range(i, i + 1) for i in indices]), ())


def _extract(b: Rewriter, op: Op) -> Value:
    return _element(b, op.operands[0], [_constant(b, index) for index in op.operands[1:]])


def _broadcast(b: Rewriter, op: Op) -> Value:
    shapes = [_shape(b, value) for value in op.operands]
    rank = max(shape.shape[0] for shape in shapes)
    padded = [_joined(b, [b.constant(1, I64, (rank - shape.shape[0],)), shape]) for shape in shapes]
    return functools.reduce(lambda left, right: b.select(b.compare("EQ", left, 1), right, left), padded)


def _num_elements(b: Rewriter, op: Op) -> Value:
    shape = _shape(b, op.operands[0])
    sizes = [_element(b, shape, [axis]) for axis in range(shape.shape[0])]
    return functools.reduce(functools.partial(b.apply, "multiply"), sizes, b.constant(1, I64))


def _split_at(b: Rewriter, op: Op) -> list[Value]:
    shape, at = _shape(b, op.operands[0]), _constant(b, op.operands[1])
    axes = range(shape.shape[0])
    return [b.slice(shape, [axes[:at]]), b.slice(shape, [axes[at:]])]


def _require(b: Rewriter, op: Op) -> list[Value]:
    attributes = {"call_target_name": "shape_assertion", "has_side_effect": True, "error_message": op.attributes["msg"]}
    b.op("stablehlo.custom_call", op.operands, (), attributes)
    return [b.constant(True, I1) for _ in op.results]


def _unsigned(b: Rewriter, value: Value) -> Value:
    return b.convert(value, ELEMENT_TYPES.get(f"ui{value.element.bits}", value.element))


def _cast(b: Rewriter, op: Op) -> Value:
    (value,), is_unsigned = op.operands, "ui" in op.name
    if op.result.element == I1:  # the lowest bit
        return b.compare("NE", b.apply("and", value, 1), 0)
    converted = b.convert(_unsigned(b, value) if is_unsigned else value, op.result.element)
    return b.apply("negate", converted) if value.element.kind is Kind.BOOL and not is_unsigned else converted


def _on_unsigned(name: str, b: Rewriter, op: Op) -> Value:
    return b.convert(b.apply(name, *(_unsigned(b, value) for value in op.operands)), op.result.element)


def _rounded_quotient(step: int, b: Rewriter, op: Op) -> Value:
    """`divide` rounds towards zero. The quotient takes a `step` where that is the wrong way."""
    left, right = op.operands
    quotient, rest = b.apply("divide", left, right), b.apply("remainder", left, right)
    is_short = b.compare("EQ", b.apply("multiply", b.apply("sign", rest), b.apply("sign", right)), step)
    return b.select(is_short, b.apply("add", quotient, step), quotient)


_WITNESSES = "cstr_broadcastable", "cstr_eq", "assuming_all", "const_witness"
_CASTS = "index_cast", "index_castui", "extsi", "extui", "trunci", "sitofp", "uitofp", "fptosi", "extf", "truncf"
_UNSIGNED = {"divui": "divide", "remui": "remainder", "maxui": "maximum", "minui": "minimum"}

_RULES: dict[str, Callable[[Rewriter, Op], Value | Sequence[Value]]] = {
    "shape.shape_of": _shape_of,
    "shape.const_shape": lambda b, op: _literal(b, op.attributes["shape"]),
    "shape.const_size": lambda b, op: _literal(b, op.attributes["value"]),
    "shape.from_extents": lambda b, op: _joined(b, op.operands),
    "shape.concat": lambda b, op: _joined(b, [_shape(b, value) for value in op.operands]),
    "shape.get_extent": lambda b, op: _element(b, _shape(b, op.operands[0]), [_constant(b, op.operands[1])]),
    "shape.rank": lambda b, op: b.constant(_shape(b, op.operands[0]).shape[0], I64),
    "shape.broadcast": _broadcast,
    "shape.num_elements": _num_elements,
    "shape.split_at": _split_at,
    "shape.assuming": lambda b, op: b.inline(op.regions[0], ()),
    "tensor.extract": _extract,
    "arith.ceildivsi": functools.partial(_rounded_quotient, 1),
    "arith.floordivsi": functools.partial(_rounded_quotient, -1),
    **dict.fromkeys(("shape.cstr_require", "cf.assert"), _require),
    **dict.fromkeys(("tensor.dim", "shape.dim"), lambda b, op: _size(b, op.operands[0], _constant(b, op.operands[1]))),
    **dict.fromkeys(("shape.index_to_size", "shape.size_to_index"), lambda b, op: op.operands),
    **{f"shape.{name}": lambda b, op: _shape(b, op.operands[0]) for name in ("to_extent_tensor", "any")},
    **{f"shape.{name}": lambda b, op: b.constant(True, I1) for name in _WITNESSES},
    **{f"arith.{name}": _cast for name in _CASTS},
    **{f"arith.{name}": functools.partial(_on_unsigned, hlo) for name, hlo in _UNSIGNED.items()},
}
