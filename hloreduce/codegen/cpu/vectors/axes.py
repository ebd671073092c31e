"""The axes that a kernel loops over, each of which stands for one or more axes of the box."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from hloreduce.ir.nodes import Region
from hloreduce.ir.reduction import Reduction
from hloreduce.ir.views import INDEX, LOAD, View


@dataclass(frozen=True, eq=False)
class Axis:
    """One or more axes of the box, outermost first, which the views that matter walk as one."""

    size: int
    numbers: tuple[int, ...] = ()
    parts: tuple[Axis, ...] = ()  # if the views do not walk them as one after all, so that it has no single stride
    scale: int = 1  # if it takes only every so many points of the box

    @staticmethod
    def of(parts: Sequence[Axis]) -> Axis:
        """The points of some axes, in row-major order."""
        if len(parts) < 2:
            return parts[0] if parts else Axis(1)
        return Axis(math.prod(part.size for part in parts), (), tuple(parts))

    def offsets(self, view: View) -> list[int]:
        """The value of `view` at each point, counted from the first."""
        steps = ([n * part.stride(view) for n in range(part.size)] for part in self.parts or [self])
        return list(map(sum, itertools.product(*steps)))

    def stride(self, view: View) -> int:
        return view.strides[self.numbers[-1]] * self.scale if self.numbers else 0


def views_in(regions: Iterable[Region]) -> set[View]:
    return {View.of(op) for region in regions for op in region.ops if op.name in (LOAD, INDEX)}


def merge_kept(reduction: Reduction, numbers: Iterable[int]) -> tuple[Axis, ...]:
    """Some axes of a reduction that keeps all, in the order of its results and as few as can be."""
    sizes = reduction.sizes
    views = views_in(reduction.regions) | {View.row_major(sizes)}
    return merge((Axis(sizes[number], (number,)) for number in numbers if sizes[number] > 1), views)


def merge(axes: Iterable[Axis], views: Collection[View]) -> tuple[Axis, ...]:
    """Make one of each pair of neighbours that every view walks as one."""
    merged: list[Axis] = []
    for axis in axes:
        if merged and all(merged[-1].stride(view) == axis.stride(view) * axis.size for view in views):
            outer = merged.pop()
            axis = Axis(outer.size * axis.size, outer.numbers + axis.numbers)
        merged.append(axis)
    return tuple(merged)


def axes_of(sizes: Sequence[int], numbers: Iterable[int]) -> list[Axis]:
    """These axes of the box, but for those of size 1. There is always one."""
    return [Axis(sizes[number], (number,)) for number in numbers if sizes[number] > 1] or [Axis(1)]
