"""Segments, selections and sorts as a `scatter` and a `sort`, for where they were formed but get no kernel."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from hloreduce.ir.attributes import Attribute
from hloreduce.ir.builder import Builder, build_region, copy_region
from hloreduce.ir.indexing import GATHER, SCATTER
from hloreduce.ir.nodes import Value
from hloreduce.ir.records import ScatterDimensionNumbers
from hloreduce.ir.reduction import Stage
from hloreduce.ir.segments import Segments
from hloreduce.ir.selection import Selection
from hloreduce.ir.sort import Sort
from hloreduce.ir.tensors import LEFT_TO_XLA, vectorize
from hloreduce.ir.types import I32, I64, TensorType, scalar
from hloreduce.library.combiners import simple_monoid
from hloreduce.library.sorting import directed_key, sort_rows, take_from_rows

# Indices of the shape [batch, updates] take updates of the shape [batch, updates, row] to [batch, segment, row].
_ROWS = ScatterDimensionNumbers(
    update_window_dims=(2,),
    inserted_window_dims=(1,),
    input_batching_dims=(0,),
    scatter_indices_batching_dims=(0,),
    scatter_dims_to_operand_dims=(1,),
    index_vector_dim=2,
)
_BY_ROWS = {"scatter_dimension_numbers": _ROWS}
_SMALL_TABLE, _LARGE_TABLE = 1 << 12, 1 << 18
_THINLY_FILLED = 32  # with so many places for each update, filling a large table costs more than a second lookup


def is_sparse(batch: int, updates: int, count: int, width: int) -> bool:
    """Whether so few segments can have an update that a state for each would cost more than finding those."""
    return count >= (2 if width >= 8 else 16) * updates and batch * count * width > _SMALL_TABLE


def lower_segments(b: Builder, segments: Segments) -> Sequence[Value]:
    """A scatter into the identity for each part of the state. The states keep their types, but meet in XLA's order."""
    (batch, updates, width), stage, sizes = segments.extents, segments.stage, segments.sizes
    count, before_row = segments.count, segments.groups[2].start
    (segment,) = vectorize(b, segments.segment, (), [*sizes[:before_row], *[1] * (len(sizes) - before_row)])
    indices = b.reshape(b.convert(segment, I32 if segment.element == I32 else I64), (batch, updates))
    terms = [b.reshape(term, (batch, updates, width)) for term in vectorize(b, stage.map, (), sizes)]
    operand = b.reshape(segments.operand, (batch, count, width))
    if not is_sparse(batch, updates, count, width):
        states = scatter_states(b, stage, operand.shape, indices, terms, _BY_ROWS)
        return [b.reshape(vectorize(b, stage.finish, [*states, operand], operand.shape)[0], segments.operand.shape)]
    # The first update of each segment holds its state, and writes its row.
    numbers = b.iota(TensorType(indices.shape, I32), 1)
    firsts = _firsts(b, indices, numbers, count)
    states = scatter_states(b, stage, terms[0].shape, firsts, terms, _BY_ROWS)
    (rows,) = vectorize(b, stage.finish, [*states, _rows_of(b, operand, indices)], terms[0].shape)
    places = b.select(b.compare("EQ", firsts, numbers), indices, -1)
    body = build_region([scalar(operand.element)] * 2, lambda _, old, new: [new])
    (result,) = b.op(SCATTER, [operand, places, rows], [operand.type], _BY_ROWS, [body])
    return [b.reshape(result, segments.operand.shape)]


def scatter_states(
    b: Builder,
    stage: Stage,
    shape: tuple[int, ...],
    indices: Value,
    terms: Sequence[Value],
    attributes: Mapping[str, Attribute],
) -> list[Value]:
    """Tensors of `shape` that hold the identity, after a scatter with these attributes has combined `terms` in."""
    states: dict[int, Value] = {}
    for part in stage.parts:
        starts = [b.broadcast(b.literal(stage.identity[i]), shape) for i in part.positions]
        operands = [*starts, indices, *(terms[i] for i in part.positions)]
        results = b.op(SCATTER, operands, [x.type for x in starts], attributes, [copy_region(part.combine)])
        states.update(zip(part.positions, results, strict=True))
    return [states[i] for i in sorted(states)]


def _firsts(b: Builder, indices: Value, numbers: Value, count: int) -> Value:
    """For each update, the number of the first one with its index. That of an update which is dropped holds no row."""
    (batch, updates), least = indices.shape, simple_monoid("minimum", I32)
    if updates * updates <= min(count, _LARGE_TABLE):  # comparing all pairs is then quicker than filling a table
        pairs = batch, updates, updates
        same = b.compare("EQ", *(b.broadcast(indices, pairs, (0, axis)) for axis in (1, 2)))
        operands = b.select(same, b.iota(TensorType(pairs, I32), 2), updates), b.literal(*least.identity)
        attributes: dict[str, Attribute] = {"dimensions": (2,), LEFT_TO_XLA: ""}
        return b.op("stablehlo.reduce", operands, [numbers.type], attributes, [least.combine])[0]
    exists = b.apply("and", b.compare("GE", indices, 0), b.compare("LT", indices, count))
    if count > max(_LARGE_TABLE, _THINLY_FILLED * updates):
        # Two small tables do: the first update with the same upper digit of the index stands for that digit.
        base, index = math.isqrt(count // updates), b.convert(indices, I32)
        upper = _firsts(b, b.select(exists, b.apply("divide", index, base), -1), numbers, -(-count // base))
        shorter = b.apply("add", b.apply("multiply", upper, base), b.apply("remainder", index, base))
        return _firsts(b, b.select(exists, shorter, -1), numbers, updates * base)
    empty, column = b.broadcast(b.literal(*least.identity), (batch, count, 1)), b.reshape(numbers, (batch, updates, 1))
    (table,) = b.op(SCATTER, [empty, indices, column], [empty.type], _BY_ROWS, [least.combine])
    return b.select(exists, b.reshape(_rows_of(b, table, indices), indices.shape), -1)


def _rows_of(b: Builder, table: Value, indices: Value) -> Value:
    width = table.shape[2]
    attributes: dict[str, Attribute] = {"dimension_numbers": _ROWS.as_gather, "slice_sizes": (1, 1, width)}
    return b.op(GATHER, [table, indices], [TensorType((*indices.shape, width), table.element)], attributes)[0]


def lower_selection(builder: Builder, selection: Selection) -> Sequence[Value]:
    shape = selection.rows, selection.length
    rows = [builder.reshape(value, shape) for value in vectorize(builder, selection.map, (), selection.sizes)]
    if selection.reverse:
        rows = [builder.op("stablehlo.reverse", [row], [row.type], {"dimensions": (1,)})[0] for row in rows]
    _, *rows = sort_rows(builder, rows)
    if selection.ranks is None:
        taken = [builder.slice(row, [range(selection.rows), range(selection.count)]) for row in rows]
    else:
        ranks = builder.reshape(selection.ranks, (selection.rows, selection.count))
        taken = [take_from_rows(builder, row, ranks) for row in rows]
    return [builder.reshape(value, type_.shape) for value, type_ in zip(taken, selection.result_types, strict=True)]


def lower_sort(builder: Builder, sort: Sort) -> Sequence[Value]:
    points, axes = list(vectorize(builder, sort.map, (), sort.sizes)), {"dimensions": (sort.dimension,)}
    points = [builder.op("stablehlo.reverse", [x], [x.type], axes)[0] for x in points] if sort.reverse else points
    keys = [directed_key(builder, key, direction) for key, direction in zip(points, sort.directions, strict=False)]
    values = sort_rows(builder, [*keys, *points[len(keys) :]], sort.dimension, len(keys))[len(keys) :]
    return [builder.reshape(value, type_.shape) for value, type_ in zip(values, sort.result_types, strict=True)]
