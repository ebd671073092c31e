"""The constraints on `concatenate`, `pad`, the dynamic slices and `sort`."""

from __future__ import annotations

from collections.abc import Sequence

from hloreduce.ir.constraints import alike, compatible, expect_result, listed, refusal
from hloreduce.ir.nodes import Op, Value
from hloreduce.ir.shapes import padded_size, without
from hloreduce.ir.types import DYNAMIC, I1, Kind, TensorType, scalar


def verify_concatenate(op: Op) -> None:
    _expect_counts(op, 1)
    first, axis = op.operands[0].tensor, op.attributes["dimension"]
    if not 0 <= axis < first.rank:
        raise refusal(op, f"has dimension {axis}, which {first} lacks", "c4")
    shape = first.shape
    for value in op.operands:
        if not alike(value.element, first.element):
            raise refusal(op, f"needs inputs of one element type, but has {first} and {value.type}", "c1")
        if value.tensor.rank != first.rank or not compatible(without(value.shape, [axis]), without(shape, [axis])):
            raise refusal(op, f"cannot join {first} and {value.type} along axis {axis}", "c2")
        shape = tuple(map(max, shape, value.shape))
    lengths = [value.shape[axis] for value in op.operands]
    length = DYNAMIC if DYNAMIC in lengths else sum(lengths)
    expect_result(op, TensorType((*shape[:axis], length, *shape[axis + 1 :]), first.element), "c6")


def verify_pad(op: Op) -> None:
    source, filler = (value.tensor for value in op.operands)
    if filler.shape or not alike(filler.element, source.element):
        raise refusal(op, f"needs a padding value of {scalar(source.element)}, not {filler}", "c1")
    lists = [op.attributes[name] for name in ("edge_padding_low", "edge_padding_high", "interior_padding")]
    if any(len(each) != source.rank for each in lists):
        raise refusal(op, f"needs a low, a high and an interior padding for each axis of {source}", "c2")
    shape = []
    for size, low, high, interior in zip(source.shape, *lists, strict=True):
        if interior < 0:
            raise refusal(op, f"has a negative interior padding, {interior}", "c3")
        shape.append(DYNAMIC if size == DYNAMIC else padded_size(size, (low, high), interior + 1))
        if size != DYNAMIC and shape[-1] < 0:
            raise refusal(op, f"leaves an axis of {source} with {shape[-1]} elements", "c4")
    expect_result(op, TensorType(tuple(shape), source.element), "c4")


def verify_dynamic_slice(op: Op) -> None:
    _expect_counts(op, 1)
    source, sizes = op.operands[0].tensor, op.attributes["slice_sizes"]
    _expect_corner(op, op.operands[1:], "c2", "c3")
    if len(sizes) != source.rank:
        raise refusal(op, f"needs a size for each axis of {source}, not {list(sizes)}", "c2")
    if min(sizes, default=0) < 0 or not fits_within(sizes, source.shape):
        raise refusal(op, f"cannot take a slice of sizes {list(sizes)} from {source}", "c4")
    expect_result(op, TensorType(sizes, source.element), "c5")


def verify_dynamic_update_slice(op: Op) -> None:
    _expect_counts(op, 2)
    source, update = op.operands[0].tensor, op.operands[1].tensor
    if not alike(source.element, update.element) or source.rank != update.rank:
        label = "c2" if source.rank == update.rank else "c3"
        raise refusal(op, f"needs an update with the rank and element type of {source}, not {update}", label)
    _expect_corner(op, op.operands[2:], "c4", "c5")
    if not fits_within(update.shape, source.shape):
        raise refusal(op, f"cannot fit {update} into {source}", "c6")
    expect_result(op, source, "c1")


def verify_sort(op: Op) -> None:
    if not op.operands or len(op.operands) != len(op.results):
        raise refusal(op, f"needs N inputs and N results, but has {len(op.operands)} and {len(op.results)}", "c1")
    first, axis = op.operands[0].tensor, op.attributes.get("dimension", -1)
    for number, value in enumerate(op.operands):
        if not compatible(value.shape, first.shape):
            raise refusal(op, f"needs inputs of one shape, not {listed(op.operands)}", "c3")
        expect_result(op, value.type, "c2", number)
    if not -first.rank <= axis < first.rank:
        raise refusal(op, f"has dimension {axis}, which {first} lacks", "c4")
    arguments = listed(scalar(value.element) for value in op.operands for _ in range(2))
    if [(listed(each.arguments), listed(each.returns)) for each in op.regions] != [(arguments, listed([scalar(I1)]))]:
        raise refusal(op, f"needs one region, a comparator from {arguments} to tensor<i1>", "c5")


def fits_within(part: Sequence[int], whole: Sequence[int]) -> bool:
    return all(size <= room or room == DYNAMIC for size, room in zip(part, whole, strict=True))


def _expect_counts(op: Op, least: int) -> None:
    if len(op.operands) < least:
        raise refusal(op, f"takes at least {least} operand{'s' * (least > 1)}, but has {len(op.operands)}")
    if len(op.results) != 1:
        raise refusal(op, f"has one result, not {len(op.results)}")


def _expect_corner(op: Op, indices: Sequence[Value], count: str, types: str) -> None:
    if len(indices) != op.operands[0].tensor.rank:
        raise refusal(op, f"needs a start index for each axis of {op.operands[0].type}, but has {len(indices)}", count)
    if any(x.shape or x.element.kind not in Kind.INTEGER or x.type != indices[0].type for x in indices):
        raise refusal(op, f"needs start indices of rank 0 and one integer type, not {listed(indices)}", types)
