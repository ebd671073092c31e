"""Segments, selections and sorts."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from hloreduce.ir.nodes import Op, Value
from hloreduce.ir.segments import Segments
from hloreduce.ir.selection import Selection
from hloreduce.ir.sort import Sort
from hloreduce.ir.types import Array, ElementType, Kind
from hloreduce.reference.reductions import over_box
from hloreduce.reference.regions import evaluate_region
from hloreduce.reference.trees import groups, in_pairs


def run_segments(op: Op, sources: Mapping[Value, Array]) -> list[Array]:
    segments = Segments.of(op)
    (batch, updates, width), count, stage = segments.extents, segments.count, segments.stage
    (segment,) = over_box(segments.sizes, segments.segment, [], sources)
    segment = segment.reshape(batch, updates, width)[:, :, 0].astype(np.int64)
    rows = np.where((segment >= 0) & (segment < count), segment + count * np.arange(batch)[:, None], -1)
    terms = [x.reshape(-1, width) for x in over_box(segments.sizes, stage.map, [], sources)]
    result, identity = np.array(sources[segments.operand]).reshape(-1, width), [each.array for each in stage.identity]
    for places, members in groups(rows):
        state = in_pairs(lambda x, y: evaluate_region(stage.combine, x + y), identity, [x[members] for x in terms], [1])
        (result[places],) = evaluate_region(stage.finish, [*(x[:, 0] for x in state), result[places]])
    return [result.reshape(op.result.shape)]


def run_selection(op: Op, sources: Mapping[Value, Array]) -> list[Array]:
    selection = Selection.of(op)
    points = over_box(selection.sizes, selection.map, [], sources)
    keys, *values = (x.reshape(selection.rows, -1)[:, :: -1 if selection.reverse else 1] for x in points)
    ranks = np.arange(selection.count)[None] if selection.ranks is None else sources[selection.ranks]
    ranks = np.clip(ranks.reshape(-1, selection.count), 0, selection.length - 1)
    places = np.take_along_axis(np.argsort(keys, axis=1, kind="stable"), ranks, 1)
    return [np.take_along_axis(x, places, 1).reshape(r.shape) for x, r in zip(values, op.results, strict=True)]


def run_sort_form(op: Op, sources: Mapping[Value, Array]) -> list[Array]:
    sort = Sort.of(op)
    points = [x.reshape(sort.sizes) for x in over_box(sort.sizes, sort.map, [], sources)]
    points = [np.flip(x, sort.dimension) for x in points] if sort.reverse else points
    keys = [_ranks(x, key.element) * way for x, key, way in zip(points, sort.keys, sort.directions, strict=False)]
    order, values = np.lexsort(keys[::-1], sort.dimension), points[len(keys) :]
    return [
        np.take_along_axis(x, order, sort.dimension).reshape(r.shape) for x, r in zip(values, op.results, strict=True)
    ]


def _ranks(keys: Array, element: ElementType) -> Array:
    """Small integers in the total order of `keys`. The bits of a float are a sign and a magnitude."""
    if element.kind is Kind.FLOAT:
        bits = np.ascontiguousarray(keys).view(f"i{keys.itemsize}")
        keys = np.where(bits < 0, -1 - (bits & np.iinfo(bits.dtype).max), bits)
    return np.unique(keys, return_inverse=True)[1].reshape(keys.shape)
