"""The `fuse-gathers` pass: a kernel looks up the rows of a `gather` in its table, so that they are never stored."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from hloreduce.ir.builder import Builder
from hloreduce.ir.indexing import GATHER, LOOKUP, Indexing
from hloreduce.ir.nodes import Module, Op, Region, Value
from hloreduce.ir.reduction import REDUCTION, Reduction
from hloreduce.ir.rewrite import Rewriter, map_bodies, rewrite_region
from hloreduce.ir.segments import SEGMENTS
from hloreduce.ir.types import I64, KERNEL_TYPES, scalar
from hloreduce.ir.views import LOAD, View, compose
from hloreduce.passes.fuse.producers import fuse_producers, suits_kernel
from hloreduce.passes.prepare.canonicalize import simplify

_LEAST_ROW = 16  # a reduction would fetch the lanes of a shorter row one by one, which XLA's gather does as fast


def fuse_gathers(module: Module) -> Module:
    """Segments then compute the indices of their lookups too, which a gather needed whole."""
    fused = map_bodies(module, _fuse)
    maps = (region for op in fused.walk() if op.name == SEGMENTS for region in op.regions)
    return fuse_producers(fused) if any(op.name == LOOKUP for region in maps for op in region.ops) else fused


def _fuse(region: Region) -> Region:
    """A gather outside a loop stays there."""
    if not any(op.name == GATHER for op in region.walk()):
        return region
    ops = [replace(op, regions=tuple(map(_fuse, op.regions))) if op.regions else op for op in region.ops]
    gathers = {op.results[0]: each for op in ops if op.name == GATHER and (each := Indexing.of(op))}
    fused = [_looking_up(op, gathers) if _may_look_up(op) else op for op in ops]
    return replace(region, ops=tuple(ops)) if fused == ops else simplify(replace(region, ops=tuple(fused)))


def _may_look_up(op: Op) -> bool:
    if op.name == REDUCTION:
        return not (reduction := Reduction.of(op)).sweep and bool(reduction.stages) and suits_kernel(reduction)
    return op.name == SEGMENTS


def _looking_up(op: Op, gathers: Mapping[Value, Indexing]) -> Op:
    least_row = _LEAST_ROW if op.name == REDUCTION else 1

    def rule(inner: Op, builder: Rewriter) -> Sequence[Value] | None:
        if inner.name != LOAD or inner.operands[0] not in gathers:
            return None
        return _lookup(builder, gathers[inner.operands[0]], View.of(inner), op.attributes["sizes"], least_row)

    regions = tuple(rewrite_region(region, rule) for region in op.regions)
    return op if regions == op.regions else replace(op, regions=regions)


def _lookup(
    builder: Builder, gather: Indexing, view: View, sizes: Sequence[int], least_row: int
) -> Sequence[Value] | None:
    """What `view` sees of the gather's result, if one axis is indexed and the views of its parts are linear."""
    table, shape = gather.operand, gather.slices.shape
    if len(gather.indexed) != 1 or not {table.element, gather.indices.element} <= KERNEL_TYPES:
        return None
    (axis,), steps = gather.indexed, View.row_major(table.shape).strides
    strides = {other: steps[own] for own, other in gather.along.items()}
    layouts = View.row_major(shape, gather.index_axes), View(0, tuple(strides.get(n, 0) for n in range(len(shape))))
    row, column = (compose(layout, shape, view, sizes) for layout in layouts)
    if not isinstance(row, View) or not isinstance(column, View):
        return None
    steps_by_one = zip(sizes, row.strides, column.strides, strict=True)
    if max((size for size, *strides_ in steps_by_one if strides_ == [0, 1]), default=1) < least_row:
        return None
    operands = table, row.load(builder, gather.indices), column.index(builder, I64)
    attributes = {"last": table.shape[axis] - gather.extents[axis], "step": steps[axis]}
    return builder.op(LOOKUP, operands, [scalar(table.element)], attributes)
