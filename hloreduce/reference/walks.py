"""Segments and selections, and the `scatter` whose floats would round at every update."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from hloreduce.ir.indexing import Indexing
from hloreduce.ir.nodes import Op, Value
from hloreduce.ir.segments import Segments
from hloreduce.ir.selection import Selection
from hloreduce.ir.types import F64, KERNEL_TYPES, Array, Kind
from hloreduce.reference.conversions import convert
from hloreduce.reference.exact import exact_sum
from hloreduce.reference.reductions import over_box
from hloreduce.reference.regions import evaluate_region
from hloreduce.reference.trees import in_pairs


def run_segments(op: Op, sources: Mapping[Value, Array]) -> list[Array]:
    segments = Segments.of(op)
    (batch, updates, width), count, stage = segments.extents, segments.count, segments.stage
    (segment,) = over_box(segments.sizes, segments.segment, [], sources)
    segment = segment.reshape(batch, updates, width)[:, :, 0].astype(np.int64)
    rows = np.where((segment >= 0) & (segment < count), segment + count * np.arange(batch)[:, None], -1)
    terms = [x.reshape(-1, width) for x in over_box(segments.sizes, stage.map, [], sources)]
    result, identity = np.array(sources[segments.operand]).reshape(-1, width), [each.array for each in stage.identity]
    for places, members in _groups(rows):
        state = in_pairs(lambda x, y: evaluate_region(stage.combine, x + y), identity, [x[members] for x in terms], [1])
        (result[places],) = evaluate_region(stage.finish, [*(x[:, 0] for x in state), result[places]])
    return [result.reshape(op.result.shape)]


def _groups(places: Array) -> Iterator[tuple[Array, Array]]:
    """The places that occur equally often, with a row of their occurrences for each. Negative ones are dropped."""
    order = np.argsort(places, axis=None, kind="stable")
    distinct, starts, counts = np.unique(places.ravel()[order], return_index=True, return_counts=True)
    for count in np.unique(counts[distinct >= 0]):
        chosen = (counts == count) & (distinct >= 0)
        yield distinct[chosen], order[starts[chosen, None] + np.arange(count)]


def run_selection(op: Op, sources: Mapping[Value, Array]) -> list[Array]:
    selection = Selection.of(op)
    points = over_box(selection.sizes, selection.map, [], sources)
    keys, *values = (x.reshape(selection.rows, -1)[:, :: -1 if selection.reverse else 1] for x in points)
    ranks = np.arange(selection.count)[None] if selection.ranks is None else sources[selection.ranks]
    ranks = np.clip(ranks.reshape(-1, selection.count), 0, selection.length - 1)
    places = np.take_along_axis(np.argsort(keys, axis=1, kind="stable"), ranks, 1)
    return [np.take_along_axis(x, places, 1).reshape(r.shape) for x, r in zip(values, op.results, strict=True)]


def run_scatter(op: Op, operands: Sequence[Array], exact: bool) -> list[Array] | None:
    """A sum or a product of floats into whole rows, rounded once. XLA has no choice to make in any other scatter."""
    indexing, steps = Indexing.of(op), [inner for region in op.regions for inner in region.ops]
    if indexing is None or not indexing.takes_whole_rows or len(steps) != 1:
        return None
    body, element = op.regions[0], op.result.element
    name = steps[0].name if (set(steps[0].operands), steps[0].results) == (set(body.arguments), body.returns) else None
    if name not in ("stablehlo.add", "stablehlo.multiply") or element.kind is not Kind.FLOAT:
        return None
    if element not in KERNEL_TYPES:
        return None
    operand, indices, updates = operands
    indices = np.moveaxis(indices.reshape((*indices.shape, 1)[: len(indexing.index_axes) + 1]), indexing.vector_axis, 0)
    windows = tuple(axis for axis in range(updates.ndim) if axis not in indexing.index_axes)
    grid, places, exists = np.indices(updates.shape, sparse=True), np.zeros(updates.shape, np.int64), np.True_
    for axis, size in enumerate(operand.shape):
        if axis in indexing.indexed:
            at = np.expand_dims(indices[indexing.indexed.index(axis)], windows).astype(np.int64)
        else:
            at = grid[indexing.along[axis]] if axis in indexing.along else np.array(0)
        places, exists = places * size + at, exists & (at >= 0) & (at < size)
    result, terms = np.array(operand).ravel(), convert(updates, F64).ravel()
    for targets, members in _groups(np.where(exists, places, -1)):
        first = convert(result[targets, None], F64)
        if name == "stablehlo.add" and exact:
            result[targets] = exact_sum(terms[members], first, [1], element)[:, 0]
        else:
            combine = np.add if name == "stablehlo.add" else np.multiply
            result[targets] = convert(combine(first[:, 0], combine.reduce(terms[members], 1, initial=None)), element)
    return [result.reshape(operand.shape)]
