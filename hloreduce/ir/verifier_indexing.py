"""The constraints on `gather`, `scatter` and `select_and_scatter`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import fields
from typing import NamedTuple

from hloreduce.ir.constraints import (
    alike,
    compatible,
    expect_axes,
    expect_result,
    listed,
    padding_pairs,
    positive_list,
    refusal,
)
from hloreduce.ir.nodes import Op, Value
from hloreduce.ir.records import GatherDimensionNumbers, Record
from hloreduce.ir.shapes import window_count, without
from hloreduce.ir.types import DYNAMIC, I1, Kind, TensorType, scalar
from hloreduce.ir.verifier_moves import fits_within
from hloreduce.ir.verifier_reductions import is_promotable, verify_body


class _Labels(NamedTuple):
    """The specification states the same constraints for a gather and a scatter, under other numbers."""

    rank: str
    vector_axis: str
    vector_length: str
    window_order: str
    window_range: str
    dropped_twice: str
    collapsed_order: str
    collapsed_range: str
    batch_order: str
    batch_range: str
    index_batch_twice: str
    index_batch_range: str
    vector_is_batch: str
    batch_count: str
    batch_sizes: str
    indexed_twice: str
    indexed_range: str


_GATHER = _Labels(*(f"c{n}" for n in (1, 2, 3, 4, 5, 6, 7, 8, 10, 11, 13, 14, 15, 16, 17, 18, 19)))
_SCATTER = _Labels(*(f"c{n}" for n in (2, 22, 19, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 20, 21)))


def verify_gather(op: Op) -> None:
    numbers, sizes = op.attributes["dimension_numbers"], op.attributes["slice_sizes"]
    operand, indices = (value.tensor for value in op.operands)
    index_shape = _verify_numbers(op, numbers, numbers, _GATHER, operand, indices, op.result.tensor)
    if len(sizes) != operand.rank:
        raise refusal(op, f"needs a slice size for each axis of {operand}, not {list(sizes)}", "c20")
    if min(sizes, default=0) < 0 or not fits_within(sizes, operand.shape):
        raise refusal(op, f"cannot take slices of sizes {list(sizes)} from {operand}", "c21")
    for axes, label in (numbers.collapsed_slice_dims, "c9"), (numbers.operand_batching_dims, "c12"):
        if any(sizes[axis] > 1 for axis in axes):
            raise refusal(op, f"drops the axes {list(axes)}, so their slice sizes must be 0 or 1: {list(sizes)}", label)
    shape, window = list(index_shape), without(sizes, numbers.collapsed_slice_dims + numbers.operand_batching_dims)
    for axis, size in zip(numbers.offset_dims, window, strict=True):
        shape.insert(axis, size)
    expect_result(op, TensorType(tuple(shape), operand.element), "c22")


def verify_scatter(op: Op) -> None:
    count, given = len(op.results), op.attributes["scatter_dimension_numbers"]
    if not count or len(op.operands) != 2 * count + 1:
        found = f"{len(op.operands)} operands and {count} results"
        raise refusal(op, f"needs N inputs, the indices, N updates and N results, but has {found}", "c5")
    inputs, indices, updates = op.operands[:count], op.operands[count].tensor, op.operands[count + 1 :]
    operand, update = _common_type(op, "inputs", inputs, "c1"), _common_type(op, "updates", updates, "c3")
    numbers = given.as_gather
    index_shape = _verify_numbers(op, given, numbers, _SCATTER, operand, indices, update)
    if not compatible(without(update.shape, numbers.offset_dims), index_shape):
        raise refusal(op, f"needs an update for each of the {list(index_shape)} indices, but has {update}", "c4")
    room = without(operand.shape, numbers.collapsed_slice_dims + numbers.operand_batching_dims)
    if not fits_within([update.shape[axis] for axis in numbers.offset_dims], room):
        raise refusal(op, f"cannot fit the windows of {update} into {operand}", "c4")
    for number, element in enumerate(verify_body(op, "scatter_c23", inputs)):
        if not is_promotable(updates[number].element, element):
            raise refusal(op, f"cannot widen an update of {updates[number].element} to the body's {element}", "c6")
        expect_result(op, TensorType(operand.shape, element), "c24", number)


def verify_select_and_scatter(op: Op) -> None:
    operand, source, init = (value.tensor for value in op.operands)
    if len(op.regions) != 2:
        raise refusal(op, f"needs two regions, select and scatter, but has {len(op.regions)}")
    select = op.regions[0]
    arguments = [each.element for each in select.arguments if isinstance(each.type, TensorType) and not each.shape]
    is_float = operand.element.kind is Kind.FLOAT  # StableHLO lets select work at another precision
    fitting = [each for each in arguments if alike(each, operand.element) or (is_float and each.kind is Kind.FLOAT)]
    if not len(fitting) == len(select.arguments) == 2 or [each.type for each in select.returns] != [scalar(I1)]:
        raise refusal(op, f"needs a select region from two {scalar(operand.element)} to tensor<i1>", "c9")
    if init.shape:
        raise refusal(op, f"needs an init value of rank 0, not {init}", "i3")
    (element,) = verify_body(op, "select_and_scatter_c10", op.operands[1:2], region=1)
    if not is_promotable(init.element, element):
        raise refusal(op, f"cannot widen an init value of {init.element} to the body's {element}", "c3")
    if not alike(source.element, operand.element):
        raise refusal(op, f"needs a source of {operand.element} elements, not {source}", "c1")
    if len(op.attributes.get("window_dimensions", ())) != operand.rank:
        raise refusal(op, f"needs an entry in 'window_dimensions' for each axis of {operand}", "c4")
    windows = positive_list(op, "window_dimensions", operand.rank, 4)
    strides = positive_list(op, "window_strides", operand.rank, 6)
    counts = tuple(map(window_count, operand.shape, padding_pairs(op, operand.rank, 8), windows, strides))
    if not compatible(counts, source.shape):
        raise refusal(op, f"has {list(counts)} windows, but a source of {source}", "c2")
    expect_result(op, TensorType(operand.shape, element), "c11")


def _common_type(op: Op, what: str, values: Sequence[Value], label: str) -> TensorType:
    """The type of the first value, with every size that any of them knows."""
    shape = values[0].shape
    for value in values:
        if not compatible(value.shape, shape):
            raise refusal(op, f"needs {what} of one shape, not {listed(values)}", label)
        shape = tuple(map(max, shape, value.shape))
    return TensorType(shape, values[0].element)


def _verify_numbers(
    op: Op,
    given: Record,
    numbers: GatherDimensionNumbers,
    labels: _Labels,
    operand: TensorType,
    indices: TensorType,
    slices: TensorType,
) -> tuple[int, ...]:
    """Returns the shape of the indices without their vector. Messages name the fields as `given` does."""
    names = [field.name for field in fields(given)]
    window, collapsed, batch, index_batch, indexed, vector = (getattr(numbers, f.name) for f in fields(numbers))
    if indices.element.kind not in Kind.INTEGER:
        raise refusal(op, f"needs indices that are integers, not {indices}", "i2")
    if not 0 <= vector <= indices.rank:
        raise refusal(op, f"has index_vector_dim {vector}, out of range for {indices}", labels.vector_axis)
    if (length := (*indices.shape, 1)[vector]) not in (DYNAMIC, len(indexed)):
        raise refusal(op, f"has index vectors of length {length}, but {names[4]} {list(indexed)}", labels.vector_length)
    if len(window + collapsed + batch) != operand.rank:
        problem = f"needs one entry for each axis of {operand} in {names[0]}, {names[1]} and {names[2]} together"
        raise refusal(op, problem, labels.rank)
    index_shape = without(indices.shape, [vector])
    if slices.rank != (rank := len(index_shape) + len(window)):
        what, label = ("a result", "c22") if given is numbers else ("updates", "c4")
        raise refusal(op, f"needs {what} of rank {rank}, not {slices}", label)
    for name, axes, type_, in_range, order in (
        (names[0], window, slices, labels.window_range, labels.window_order),
        (names[1], collapsed, operand, labels.collapsed_range, labels.collapsed_order),
        (names[2], batch, operand, labels.batch_range, labels.batch_order),
    ):
        expect_axes(op, name, axes, type_, in_range, order)
        if list(axes) != sorted(axes):
            raise refusal(op, f"needs {name} that ascend, not {list(axes)}", order)
    expect_axes(op, f"{names[1]} and {names[2]}", collapsed + batch, operand, "", labels.dropped_twice)
    expect_axes(op, f"{names[4]} and {names[2]}", indexed + batch, operand, labels.indexed_range, labels.indexed_twice)
    expect_axes(op, names[3], index_batch, indices, labels.index_batch_range, labels.index_batch_twice)
    if vector in index_batch:
        raise refusal(op, f"has its index_vector_dim {vector} in {names[3]}", labels.vector_is_batch)
    sizes, index_sizes = [operand.shape[axis] for axis in batch], [indices.shape[axis] for axis in index_batch]
    if not compatible(sizes, index_sizes):
        label = labels.batch_sizes if len(batch) == len(index_batch) else labels.batch_count
        raise refusal(op, f"has a batch of {sizes} in its operand, but of {index_sizes} in its indices", label)
    return index_shape
