"""Restating a reduction so that each axis of each operand is an axis of its box, which is how a mesh sees arrays."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from hloreduce.ir.builder import Builder
from hloreduce.ir.nodes import Op, Region, Value
from hloreduce.ir.reduction import INDEX, LOAD, Reduction, View
from hloreduce.ir.rewrite import Rewriter, rewrite_region
from hloreduce.ir.types import TensorType
from hloreduce.passes.views import read_view


@dataclass(frozen=True)
class Aligned:
    """A reduction whose loads each read a whole operand. `axes` gives the box axis of each axis of each operand.

    Its results have the shape of the kept axes.
    """

    reduction: Reduction
    axes: dict[Value, tuple[int, ...]]


def map_views(region: Region, rule: Callable[[Op, View, Builder], Value]) -> Region:
    """`region`, with each load and index replaced by what `rule` builds from the op and its view."""

    def visit(op: Op, builder: Rewriter) -> list[Value] | None:
        return [rule(op, View.of(op), builder)] if op.name in (LOAD, INDEX) else None

    return rewrite_region(region, visit)


def with_view(op: Op, view: View, builder: Builder) -> Value:
    """The load or index `op`, through another view."""
    return view.load(builder, op.operands[0]) if op.name == LOAD else view.index(builder, op.result.element)


def whole_view(sizes: Sequence[int], axes: Sequence[int]) -> View:
    """The view that reads a tensor whose axes are these axes of the box, in this order."""
    strides = dict(zip(axes, View.row_major([sizes[axis] for axis in axes]).strides, strict=True))
    return View(0, tuple(strides.get(axis, 0) for axis in range(len(sizes))))


def align(builder: Builder, reduction: Reduction) -> Aligned:
    """Append the reshapes and slices that the aligned reduction reads. XLA carries shardings through them."""
    while (cut := _find_cut(reduction)) is not None:
        reduction = _cut_axis(reduction, *cut)
    sizes = reduction.sizes
    operands: dict[tuple[Value, View], Value] = {}
    axes: dict[Value, tuple[int, ...]] = {}

    def rule(op: Op, view: View, inner: Builder) -> Value:
        if op.name == INDEX:
            return with_view(op, view, inner)
        key = op.operands[0], view
        if key not in operands:
            moving = [axis for axis, size in enumerate(sizes) if size > 1 and view.strides[axis]]
            moving.sort(key=lambda axis: -view.strides[axis])
            own = View(view.offset, tuple(view.strides[axis] for axis in moving))
            tensor = _read(builder, op.operands[0], own, [sizes[axis] for axis in moving])
            # One tensor may be read along different axes, and each reading is sharded in its own way.
            operands[key] = builder.op("stablehlo.reshape", [tensor], [tensor.type])[0] if tensor in axes else tensor
            axes[operands[key]] = tuple(moving)
        return whole_view(sizes, axes[operands[key]]).load(inner, operands[key])

    shape = tuple(sizes[axis] for axis in reduction.kept)
    types = tuple(TensorType(shape, type_.element) for type_ in reduction.result_types)
    return Aligned(replace(_map_all_views(reduction, rule), result_types=types), axes)


def _map_all_views(reduction: Reduction, rule: Callable[[Op, View, Builder], Value]) -> Reduction:
    stages = tuple(replace(s, map=map_views(s.map, rule), finish=map_views(s.finish, rule)) for s in reduction.stages)
    return replace(reduction, stages=stages)


def _find_cut(reduction: Reduction) -> tuple[int, int] | None:
    """A box axis that runs across two axes of a source or a result, and the size of its inner part."""
    loads = [op for region in reduction.regions for op in region.ops if op.name == LOAD]
    readings = [(op.operands[0].shape, View.of(op)) for op in loads]
    readings += [(type_.shape, View.row_major(reduction.sizes, reduction.kept)) for type_ in reduction.result_types]
    for shape, view in readings:
        for axis, (size, stride) in enumerate(zip(reduction.sizes, view.strides, strict=True)):
            for edge in View.row_major(shape).strides:
                if stride < edge < stride * size and edge % stride == 0 and stride * size % edge == 0:
                    return axis, edge // stride
    return None


def _cut_axis(reduction: Reduction, axis: int, inner: int) -> Reduction:
    def rule(op: Op, view: View, builder: Builder) -> Value:
        strides = view.strides
        return with_view(op, View(view.offset, (*strides[:axis], strides[axis] * inner, *strides[axis:])), builder)

    sizes = reduction.sizes
    before, after = [d for d in reduction.dimensions if d <= axis], [d + 1 for d in reduction.dimensions if d >= axis]
    sizes = (*sizes[:axis], sizes[axis] // inner, inner, *sizes[axis + 1 :])
    return replace(_map_all_views(reduction, rule), sizes=sizes, dimensions=(*before, *after))


def _read(builder: Builder, source: Value, view: View, sizes: Sequence[int]) -> Value:
    """`read_view` for falling strides. A plain slice stays one, since flattening a sharded axis would move data."""
    steps, ranges = list(zip(sizes, view.strides, strict=True)), []
    for length, edge in zip(source.shape, View.row_major(source.shape).strides, strict=True):
        start = view.offset // edge % length
        size, stride = steps.pop(0) if length > 1 and steps and steps[0][1] % edge == 0 else (1, edge)
        ranges.append(range(start, start + (size - 1) * stride // edge + 1, stride // edge))
        if ranges[-1].stop > length:
            break
    else:
        if math.prod(map(len, ranges)) == math.prod(sizes):
            return builder.reshape(builder.slice(source, ranges), sizes)
    return read_view(builder, source, view, sizes)
