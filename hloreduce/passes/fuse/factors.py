"""The `fuse-factors` pass: a sum of products reads its factors in the way that suits a kernel.

A factor that is padded with zeros is read where it lies, through guards. A small factor whose elements do not lie side
by side as those of the large one do is copied so that they do, or each of its vectors would be gathered many times.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from hloreduce.ir.builder import Builder
from hloreduce.ir.layouts import is_layout
from hloreduce.ir.nodes import Module, Op, Value
from hloreduce.ir.padding import Guard, PaddedLoad
from hloreduce.ir.reduction import REDUCTION, Reduction, rewrite_reductions
from hloreduce.ir.rewrite import Rewriter
from hloreduce.ir.tensors import barrier, interleaves, read_view, scalar_constant
from hloreduce.ir.views import LOAD, View, compose
from hloreduce.passes.prepare.canonicalize import canonicalize

_LEAST_RUN = 8  # elements side by side that are worth a vector
_LEAST_RATIO = 8  # of the largest tensor to a factor that is worth a copy


def fuse_factors(module: Module) -> Module:
    def rule(reduction: Reduction, rewriter: Rewriter) -> Sequence[Value] | None:
        return _rearranged(rewriter, reduction).build(rewriter) if reduction.is_contraction else None

    if not any(op.name == REDUCTION and Reduction.of(op).is_contraction for op in module.walk()):
        return module
    return canonicalize(rewrite_reductions(module, rule))


def _rearranged(rewriter: Rewriter, reduction: Reduction) -> Reduction:
    sizes, along = reduction.sizes, _nearest_axis(reduction)
    largest = max(type_.size for type_ in (*reduction.result_types, *(x.tensor for x in reduction.sources)))

    def rule(op: Op, view: View, b: Builder) -> Value:
        if op.name != LOAD:
            return view.read(b, op)
        source = op.operands[0]
        if padded := _through_pads(rewriter, source, view, sizes):
            return padded.build(b) if padded.guards else padded.column.load(b, padded.source)
        moving = [axis for axis, stride in enumerate(view.strides) if stride]
        is_small = _LEAST_RATIO * math.prod(sizes[axis] for axis in moving) <= largest
        if along is None or view.strides[along] <= 1 or not is_small or interleaves(view, sizes):
            return view.load(b, source)
        order = sorted(moving, key=lambda axis: (axis == along, -view.strides[axis]))
        own = View(view.offset, tuple(view.strides[axis] for axis in order))
        (copy,) = barrier(rewriter, [read_view(rewriter, source, own, [sizes[axis] for axis in order])])
        return View.whole(sizes, order).load(b, copy)

    return reduction.with_views(rule)


def _nearest_axis(reduction: Reduction) -> int | None:
    """A long axis along which the largest tensor lies side by side. The result counts for half."""
    sizes, loads = reduction.sizes, (op for op in reduction.stages[0].map.ops if op.name == LOAD)
    tensors = [(2 * op.operands[0].tensor.nbytes, View.of(op)) for op in loads]
    tensors.append((reduction.result_types[0].nbytes, View.row_major(sizes, reduction.kept)))
    _, view = max(tensors, key=lambda each: each[0])
    return next((axis for axis, size in enumerate(sizes) if view.strides[axis] == 1 and size >= _LEAST_RUN), None)


def _through_pads(rewriter: Rewriter, source: Value, view: View, sizes: Sequence[int]) -> PaddedLoad | None:
    """The load that reads what `view` sees of a `pad` with zeros from that op's operand."""
    pad = rewriter.producer(source)
    if pad is None or pad.name != "stablehlo.pad" or not pad.operands[0].tensor.size:
        return None
    filler = scalar_constant(rewriter.producer(pad.operands[1]))
    if filler is None or any(filler.data):
        return None
    inner, column, guards = pad.operands[0], View(0, (0,) * len(sizes)), []
    inner, steps = _without_broadcast(rewriter, inner)
    lows, holes = pad.attributes["edge_padding_low"], pad.attributes["interior_padding"]
    for axis, (extent, low, gap, step) in enumerate(zip(pad.operands[0].shape, lows, holes, steps, strict=True)):
        place = compose(View.row_major(source.shape, [axis]), source.shape, view, sizes)
        if not isinstance(place, View):
            return None
        if low < 0:
            place, low = replace(place, offset=place.offset - low), 0
        if gap or place.offset < low or place.last(sizes) >= low + extent:
            guards.append(Guard(place, extent, low, gap + 1, step))
        else:
            strides = (own + step * stride for own, stride in zip(column.strides, place.strides, strict=True))
            column = View(column.offset + step * (place.offset - low), tuple(strides))
    return PaddedLoad(inner, column, guards)


def _without_broadcast(rewriter: Rewriter, value: Value) -> tuple[Value, Sequence[int]]:
    """What holds the elements of `value`, and their strides in it."""
    op = rewriter.producer(value)
    if op is not None and is_layout(op) and op.operands and op.operands[0].tensor.size == 1:
        return op.operands[0], [0] * value.tensor.rank
    return value, View.row_major(value.shape).strides
