"""Views: how the regions of a reduction find their elements, and the algebra of boxes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from hloreduce.ir.attributes import Attributes
from hloreduce.ir.builder import Builder, copy_region
from hloreduce.ir.nodes import Op, Region, Value
from hloreduce.ir.rewrite import rewrite_region
from hloreduce.ir.types import I64, ElementType, scalar

LOAD = "hloreduce.load"
INDEX = "hloreduce.index"

#: Gives a new region for a region, the sizes of the box that it runs over, and the axes that it moves along.
Change: TypeAlias = Callable[[Region, tuple[int, ...], Sequence[int]], Region]


@dataclass(frozen=True, slots=True)
class View:
    """A linear function of a point: `offset + sum(strides[i] * point[i])`. Neither part is negative."""

    offset: int
    strides: tuple[int, ...]

    @staticmethod
    def of(op: Op) -> View:
        """The view of a `load` or an `index` op."""
        return View(op.attributes["offset"], op.attributes["strides"])

    @staticmethod
    def row_major(sizes: Sequence[int], axes: Iterable[int] | None = None) -> View:
        """Counts the points of `axes` (all, by default) in row-major order, and stands still along the others."""
        return View.whole(sizes, sorted(range(len(sizes)) if axes is None else axes))

    @staticmethod
    def whole(sizes: Sequence[int], axes: Sequence[int]) -> View:
        """Reads a tensor whose axes are these axes of the box, in this order."""
        strides, step = [0] * len(sizes), 1
        for axis in reversed(axes):
            strides[axis] = step
            step *= sizes[axis]
        return View(0, tuple(strides))

    def moved(self, point: Sequence[int]) -> View:
        """The view from a box that starts at `point` of this one."""
        return View(self.offset + sum(s * i for s, i in zip(self.strides, point, strict=False)), self.strides)

    def last(self, sizes: Sequence[int]) -> int:
        """The greatest value over a box that is not empty."""
        return self.offset + sum(stride * (size - 1) for stride, size in zip(self.strides, sizes, strict=True))

    def load(self, builder: Builder, source: Value) -> Value:
        return builder.op(LOAD, [source], [scalar(source.element)], self._attributes())[0]

    def index(self, builder: Builder, element: ElementType) -> Value:
        """The view's own value, as an integer that wraps if it does not fit."""
        return builder.op(INDEX, (), [scalar(element)], self._attributes())[0]

    def read(self, builder: Builder, op: Op) -> Value:
        """What the `load` or `index` op would give through this view."""
        return self.load(builder, op.operands[0]) if op.name == LOAD else self.index(builder, op.result.element)

    def _attributes(self) -> Attributes:
        return Attributes({"offset": self.offset, "strides": self.strides})


@dataclass(frozen=True)
class Split:
    """A view would stay linear if the box had these finer sizes."""

    sizes: tuple[int, ...]


def size_value(builder: Builder, size: int, element: ElementType, rank: int) -> Value:
    """A size as a scalar, in a region over a box of that `rank`. One that is given at the call can be no constant."""
    if isinstance(size, int):
        return builder.constant(size, element)
    return builder.convert(View(size, (0,) * rank).index(builder, I64), element)


def rewrite_views(region: Region, rule: Callable[[Op, View, Builder], Value]) -> Region:
    """`region`, with each load and index replaced by what `rule` builds from the op and its view."""
    return rewrite_region(region, lambda op, b: [rule(op, View.of(op), b)] if op.name in (LOAD, INDEX) else None)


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


def refine_region(region: Region, sizes: Sequence[int], finer: Sequence[int]) -> Region:
    """A copy of a region over a box of `sizes`, for the `finer` box with the same points."""
    return rewrite_views(copy_region(region), lambda op, view, b: refine_view(view, sizes, finer).read(b, op))


def refine_axes(axes: Sequence[int], sizes: Sequence[int], finer: Sequence[int]) -> tuple[int, ...]:
    """The axes of the `finer` box that come from `axes`."""
    strides = refine_view(View.row_major(sizes, axes), sizes, finer).strides
    return tuple(axis for axis, stride in enumerate(strides) if stride)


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
