"""The `compare-segments` pass: a large batch of tiny scatters becomes a plain reduction.

Each segment is compared with each update of its member of the batch, so the lanes of a vector need no table.
"""

from __future__ import annotations

from collections.abc import Sequence

from hloreduce.ir.builder import Builder, build_region
from hloreduce.ir.nodes import Module, Op, Region, Value
from hloreduce.ir.reduction import Order, Reduction, Stage
from hloreduce.ir.rewrite import Rewriter, rewrite
from hloreduce.ir.segments import SEGMENTS, Segments
from hloreduce.ir.types import I32, I64
from hloreduce.ir.views import View, rewrite_views

_LEAST_BATCH = 64
_MOST_PAIRS = 512  # of an update and a segment, in one member
_MOST_UPDATES = 12  # a longer axis would lie across the lanes


def is_tiny(batch: int, updates: int, count: int, width: int) -> bool:
    return batch >= _LEAST_BATCH and width == 1 and updates <= _MOST_UPDATES and updates * count <= _MOST_PAIRS


def compare_segments(module: Module) -> Module:
    def rule(op: Op, builder: Rewriter) -> Sequence[Value] | None:
        if op.name != SEGMENTS or len((segments := Segments.of(op)).stage.identity) > 1:
            return None
        batch, updates, width = segments.extents
        if (segments.sizes, segments.dimensions) != ((batch, updates, width), (1,)):
            return None
        return _as_reduction(segments).build(builder) if is_tiny(batch, updates, segments.count, width) else None

    return rewrite(module, rule) if any(op.name == SEGMENTS for op in module.walk()) else module


def _as_reduction(segments: Segments) -> Reduction:
    """Over the box of members, segments and updates."""
    (batch, updates, _), stage = segments.sizes, segments.stage
    sizes = batch, segments.count, updates

    def at_update(b: Builder, region: Region) -> Value:
        def moved(op: Op, view: View, inner: Builder) -> Value:
            return View(view.offset, (view.strides[0], 0, view.strides[1])).read(inner, op)

        return b.inline(rewrite_views(region, moved), ())[0]

    def map_(b: Builder) -> list[Value]:
        segment = at_update(b, segments.segment)
        segment = b.convert(segment, I64 if segment.element.bits > 32 else I32)
        is_its = b.compare("EQ", segment, View.row_major(sizes, (1,)).index(b, segment.element))
        return [b.select(is_its, at_update(b, stage.map), b.literal(*stage.identity))]

    def finish(b: Builder, state: Value) -> Sequence[Value]:
        return b.inline(stage.finish, [state, View.row_major(sizes, (0, 1)).load(b, segments.operand)])

    regions = build_region((), map_), stage.combine, build_region([stage.identity[0].type], finish)
    stages = (Stage(*regions, stage.identity, Order.ANY),)
    return Reduction(sizes, (2,), stages, segments.result_types, subnormals=segments.subnormals)
