"""Tuples taken apart: for an entry function, and for the ops that carried them in 2020 and may not today."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from hloreduce.ir.attributes import Number
from hloreduce.ir.builder import Builder, build_region
from hloreduce.ir.nodes import Op, Region, Value
from hloreduce.ir.rewrite import Rewriter, prune, rewrite_region
from hloreduce.ir.types import I32, TensorType, TupleType, Type


def leaves(types: Iterable[Type]) -> list[Type]:
    return [leaf for t in types for leaf in (leaves(t.members) if isinstance(t, TupleType) else [t])]


def tensor_types(values: Iterable[Value]) -> list[TensorType]:
    return [leaf for leaf in leaves(value.type for value in values) if isinstance(leaf, TensorType)]


def unpack(builder: Builder, values: Iterable[Value]) -> list[Value]:
    """`values`, with each tuple replaced by its leaves."""
    flat = []
    for value in values:
        if isinstance(value.type, TupleType):
            for i, member in enumerate(value.type.members):
                index = {"index": Number(i, I32)}
                flat += unpack(builder, builder.op("stablehlo.get_tuple_element", [value], [member], index))
        else:
            flat.append(value)
    return flat


def pack(builder: Builder, flat: Iterable[Value], types: Iterable[Type]) -> list[Value]:
    """The inverse of `unpack`."""
    rest = iter(flat)
    return [
        builder.op("stablehlo.tuple", pack(builder, rest, t.members), [t])[0]
        if isinstance(t, TupleType)
        else next(rest)
        for t in types
    ]


def flatten_op(builder: Builder, op: Op) -> Sequence[Value]:
    """Append `op` with no tuple among its operands, its results, or what its regions take and return."""
    types = [result.type for result in op.results]
    regions = [_flatten_region(region) for region in op.regions]
    return pack(
        builder, builder.op(op.name, unpack(builder, op.operands), leaves(types), op.attributes, regions), types
    )


def _flatten_region(region: Region) -> Region:
    types = [argument.type for argument in region.arguments]

    def body(builder: Builder, *flat: Value) -> list[Value]:
        return unpack(builder, builder.inline(region, pack(builder, flat, types)))

    flat = rewrite_region(build_region(leaves(types), body, region.return_location), _read_through)
    plumbing = ("stablehlo.tuple", "stablehlo.get_tuple_element")
    return prune(flat, lambda op: op.name not in plumbing)


def _read_through(op: Op, rewriter: Rewriter) -> Sequence[Value] | None:
    """An element of a tuple that was just built is the value that went in. The ops have not been verified yet."""
    if op.name != "stablehlo.get_tuple_element" or len(op.operands) != 1:
        return None
    source = rewriter.producer(op.operands[0])
    for i, member in enumerate(source.operands if source and source.name == "stablehlo.tuple" else ()):
        if op.attributes.get("index") == Number(i, I32) and [member.type] == [result.type for result in op.results]:
            return [member]
    return None
