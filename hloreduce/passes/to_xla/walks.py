"""Segments and selections as a `scatter` and a `sort`, for where they were formed but get no kernel."""

from __future__ import annotations

from collections.abc import Sequence

from hloreduce.ir.builder import Builder, clone_region
from hloreduce.ir.diagnostics import Error
from hloreduce.ir.indexing import SCATTER
from hloreduce.ir.nodes import Value
from hloreduce.ir.records import ScatterDimensionNumbers
from hloreduce.ir.segments import Segments
from hloreduce.ir.selection import Selection
from hloreduce.ir.tensors import vectorize
from hloreduce.ir.types import I64
from hloreduce.library.sorting import sort_rows, take_from_rows


def lower_segments(builder: Builder, segments: Segments) -> Sequence[Value]:
    """A scatter into the identity for each part of the state. The states keep their types, but meet in XLA's order."""
    (batch, updates, width), stage, sizes = segments.extents, segments.stage, segments.sizes
    shape, before_row = (batch, segments.count, width), segments.groups[2].start
    (segment,) = vectorize(builder, segments.segment, (), [*sizes[:before_row], *[1] * (len(sizes) - before_row)])
    indices = builder.reshape(builder.convert(segment, I64), (batch, updates, 1))
    terms = [builder.reshape(term, (batch, updates, width)) for term in vectorize(builder, stage.map, (), sizes)]
    numbers = ScatterDimensionNumbers(
        update_window_dims=(2,),
        inserted_window_dims=(1,),
        input_batching_dims=(0,),
        scatter_indices_batching_dims=(0,),
        scatter_dims_to_operand_dims=(1,),
        index_vector_dim=2,
    )
    state: dict[int, Value] = {}
    for part in stage.parts:
        if len(part.positions) > 1:
            raise Error("XLA for a CPU has no scatter whose body couples several values", builder.location)
        (position,) = part.positions
        start = builder.broadcast(builder.literal(stage.identity[position]), shape)
        attributes = {"scatter_dimension_numbers": numbers}
        operands, body = [start, indices, terms[position]], clone_region(part.combine, {})
        (state[position],) = builder.op(SCATTER, operands, [start.type], attributes, [body])
    arguments = [*(state[position] for position in sorted(state)), builder.reshape(segments.operand, shape)]
    return [builder.reshape(vectorize(builder, stage.finish, arguments, shape)[0], segments.operand.shape)]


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
