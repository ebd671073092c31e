"""Following a view back through the ops that only move elements about."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from hloreduce.ir.attributes import Attributes
from hloreduce.ir.nodes import Op, Value
from hloreduce.ir.reduction import INDEX, LOAD, Reduction, View
from hloreduce.ir.rewrite import Rewriter, rewrite_region


@dataclass(frozen=True)
class Split:
    """A view would stay linear if the box had these finer sizes."""

    sizes: tuple[int, ...]


def layout_of(op: Op) -> View | None:
    """For each point of the result, the number of the operand's element that lands there; or an iota's own value."""
    if op.name not in _LAYOUT_OPS or not all(value.tensor.is_static for value in (*op.operands, op.result)):
        return None
    shape = op.result.shape
    if op.name == "stablehlo.iota":
        return View.row_major(shape, [op.attributes["iota_dimension"]])
    if op.name == "stablehlo.reshape":
        return View.row_major(shape)
    source = op.operands[0].shape
    strides = View.row_major(source).strides
    if op.name == "stablehlo.transpose":
        return View(0, tuple(strides[axis] for axis in op.attributes["permutation"]))
    if op.name == "stablehlo.slice":
        offset = sum(start * stride for start, stride in zip(op.attributes["start_indices"], strides, strict=True))
        return View(
            offset, tuple(step * stride for step, stride in zip(op.attributes["strides"], strides, strict=True))
        )
    moving = {axis: strides[i] for i, axis in enumerate(op.attributes["broadcast_dimensions"]) if source[i] > 1}
    return View(0, tuple(moving.get(axis, 0) for axis in range(len(shape))))


_LAYOUT_OPS = frozenset(f"stablehlo.{name}" for name in ("iota", "reshape", "transpose", "slice", "broadcast_in_dim"))


def compose(layout: View, shape: Sequence[int], view: View, sizes: Sequence[int]) -> View | Split | None:
    """`layout` at the elements of a tensor of `shape` that `view` sees from a box of `sizes`, if that is linear.

    The element's number is written in the mixed radix of `shape`. It is linear as long as no digit ever carries.
    """
    offset, strides = layout.offset, [0] * len(sizes)
    weight = 1
    for radix, step in _runs(layout, shape):
        first = view.offset // weight % radix
        digits = [stride // weight % radix if size > 1 else 0 for stride, size in zip(view.strides, sizes, strict=True)]
        weight *= radix
        if View(first, tuple(digits)).last(sizes) >= radix:
            return _split_at(weight, view, sizes)
        offset += first * step
        strides = [stride + digit * step for stride, digit in zip(strides, digits, strict=True)]
    return View(offset, tuple(strides))


def common_sizes(a: Sequence[int], b: Sequence[int]) -> tuple[int, ...] | None:
    """The coarsest box, with no axis of size 1, that comes from either one by splitting axes."""
    bounds = sorted({math.prod(sizes[axis:]) for sizes in (a, b) for axis in range(len(sizes) + 1)}, reverse=True)
    pairs = list(itertools.pairwise(bounds))
    if math.prod(a) != math.prod(b) or any(outer % inner for outer, inner in pairs):
        return None
    return tuple(outer // inner for outer, inner in pairs)


def refine_view(view: View, sizes: Sequence[int], finer: Sequence[int]) -> View:
    """`view` of a box of `sizes`, from the `finer` box with the same points."""
    refined = compose(view, sizes, View.row_major(finer), finer)
    assert isinstance(refined, View), f"{finer} does not refine {sizes}"
    return refined


def refine_axes(axes: Sequence[int], sizes: Sequence[int], finer: Sequence[int]) -> tuple[int, ...]:
    """The axes of the `finer` box that come from `axes`."""
    strides = refine_view(View.row_major(sizes, axes), sizes, finer).strides
    return tuple(axis for axis, stride in enumerate(strides) if stride)


def refine_op(op: Op, sizes: Sequence[int], finer: Sequence[int]) -> Op:
    """An op of a reduction's regions, for the `finer` box."""
    if op.name not in (LOAD, INDEX):
        return op
    view = refine_view(View.of(op), sizes, finer)
    return replace(op, attributes=Attributes({"offset": view.offset, "strides": view.strides}))


def refine(reduction: Reduction, finer: tuple[int, ...]) -> Reduction:
    """The same reduction over a `finer` box."""

    def rule(op: Op, rewriter: Rewriter) -> Sequence[Value]:
        rewriter.ops.append(refine_op(op, reduction.sizes, finer))
        return op.results

    stages = tuple(
        replace(stage, map=rewrite_region(stage.map, rule), finish=rewrite_region(stage.finish, rule))
        for stage in reduction.stages
    )
    dimensions = refine_axes(reduction.dimensions, reduction.sizes, finer)
    return replace(reduction, sizes=finer, dimensions=dimensions, stages=stages)


def _runs(layout: View, shape: Sequence[int]) -> list[tuple[int, int]]:
    """The sizes and strides of `layout`, innermost first, with the neighbours that run on merged."""
    runs: list[tuple[int, int]] = []
    for size, stride in zip(reversed(shape), reversed(layout.strides), strict=True):
        if runs and stride == runs[-1][0] * runs[-1][1]:
            runs[-1] = runs[-1][0] * size, runs[-1][1]
        elif size > 1:
            runs.append((size, stride))
    return runs


def _split_at(boundary: int, view: View, sizes: Sequence[int]) -> Split | None:
    for axis, (size, stride) in enumerate(zip(sizes, view.strides, strict=True)):
        if 0 < stride < boundary < stride * size and boundary % stride == 0 and size % (boundary // stride) == 0:
            inner = boundary // stride
            return Split((*sizes[:axis], size // inner, inner, *sizes[axis + 1 :]))
    return None
