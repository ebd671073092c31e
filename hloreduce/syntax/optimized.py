"""The ops that only XLA's optimizer makes, as plain StableHLO. Layouts mean nothing to us, but to a bitcast."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from hloreduce.ir.attributes import Dense
from hloreduce.ir.builder import Builder
from hloreduce.ir.diagnostics import Error
from hloreduce.ir.nodes import Op, Value
from hloreduce.ir.types import TensorType, TupleType
from hloreduce.syntax.terms import without_index
from hloreduce.syntax.tuples import leaves, pack, unpack


def _fusion(builder: Builder, op: Op) -> Sequence[Value]:
    """A tuple may be whole on one side of the region's edge, and taken apart on the other."""
    if len(op.regions) == 1:
        body = op.regions[0]
        inner, outer = ([value.type for value in values] for values in (body.arguments, op.results))
        pairs = (op.operands, inner), (body.returns, outer)
        if all(list(leaves([value.type for value in values])) == list(leaves(types)) for values, types in pairs):
            results = builder.inline(body, pack(builder, unpack(builder, op.operands), inner))
            return pack(builder, unpack(builder, results), outer)
    raise Error("a fusion needs one region, with the types of its operands and results", op.location)


def _bitcast(builder: Builder, op: Op) -> Sequence[Value]:
    """The same memory, under another shape and layout."""
    types = [value.type for value in (*op.operands, *op.results) if isinstance(value.type, TensorType)]
    if (len(op.operands), len(op.results), len(types)) != (1, 1, 2) or not all(each.is_static for each in types):
        raise Error("a bitcast takes one tensor to another, with static shapes", op.location)
    (value,), (source, result) = op.operands, types
    if (source.size, source.element.bits) != (result.size, result.element.bits):
        raise Error(f"a bitcast from {source} to {result} is not read; it must keep the element count", op.location)
    before, after = _major_first(op, "source_layout", source), _major_first(op, "result_layout", result)
    value = builder.reshape(builder.transpose(value, before), [result.shape[axis] for axis in after])
    return [
        builder.bitcast(builder.transpose(value, [after.index(axis) for axis in range(len(after))]), result.element)
    ]


def _major_first(op: Op, key: str, type_: TensorType) -> list[int]:
    if key not in op.attributes or type_.rank < 2:
        return list(range(type_.rank))
    layout = without_index(op.attributes[key], op.location)
    axes = layout.array.tolist() if isinstance(layout, Dense) and layout.type.shape == (type_.rank,) else []
    if sorted(axes) != list(range(type_.rank)):
        raise Error(f"'{key}' must list each axis of {type_} once", op.location)
    return list(map(int, reversed(axes)))


def _top_k(builder: Builder, op: Op) -> Sequence[Value]:
    declared = [result.type for result in op.results]
    types = [type_ for type_ in leaves(declared) if isinstance(type_, TensorType) and type_.rank]
    if len(types) != 2 or op.attributes.get("largest") is False:
        raise Error("a top-k must give the largest values and their indices", op.location)
    return pack(builder, builder.op("chlo.top_k", op.operands, types, {"k": types[0].shape[-1]}), declared)


def _custom_call(builder: Builder, op: Op) -> Sequence[Value] | None:
    is_tuple = [isinstance(result.type, TupleType) for result in op.results] == [True]
    return _top_k(builder, op) if op.attributes.get("call_target_name") == "TopK" and is_tuple else None


#: By the name that `current_name` gives. A rule returns the values for the op's results, or None to keep it.
OPTIMIZED: dict[str, Callable[[Builder, Op], Sequence[Value] | None]] = {
    "stablehlo.fusion": _fusion,
    "stablehlo.bitcast": _bitcast,
    "stablehlo.topk": _top_k,
    "stablehlo.custom_call": _custom_call,
    "stablehlo.add_dependency": lambda builder, op: (
        op.operands[:1] if len(op.operands) > len(op.results) == 1 else None
    ),
}
