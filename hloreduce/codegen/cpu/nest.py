"""A reduction's axes as a kernel walks them: in the order of memory, and as few as can be."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from hloreduce.ir.nodes import Op
from hloreduce.ir.reduction import INDEX, LOAD, Order, Reduction, View


@dataclass(frozen=True, eq=False)
class Axis:
    """`strides` has an entry for each view that moves along the axis."""

    size: int
    strides: dict[View, int]

    def stride(self, view: View) -> int:
        return self.strides.get(view, 0)


class Stream(NamedTuple):
    """One pattern of loads in a *map*: its view, the size of an element and the bytes that it touches."""

    view: View
    itemsize: int
    nbytes: int


@dataclass(frozen=True)
class Nest:
    """The kept and the reduced axes, outermost first, without those of size 0 or 1.

    `streams` start with the one that touches most memory, whose strides set the order.
    """

    kept: tuple[Axis, ...]
    reduced: tuple[Axis, ...]
    streams: tuple[Stream, ...]
    output: View
    order: Order

    @staticmethod
    def of(reduction: Reduction) -> Nest:
        sizes = reduction.sizes
        output = View.row_major(sizes, reduction.kept)
        views = {output} | {View.of(op) for r in reduction.regions for op in r.ops if op.name in (LOAD, INDEX)}
        loads = [op for stage in reduction.stages for op in stage.map.ops if op.name == LOAD]
        distinct = {(op.operands[0], View.of(op)): _stream(op, sizes) for op in loads}
        streams = tuple(sorted(distinct.values(), key=lambda stream: -stream.nbytes))
        order = max((stage.order for stage in reduction.stages), key=list(Order).index)

        def axes(numbers: Iterable[int], *, sort: bool) -> tuple[Axis, ...]:
            found = [Axis(sizes[n], {view: view.strides[n] for view in views}) for n in numbers if sizes[n] > 1]
            return _merge(sorted(found, key=lambda axis: -spacing(axis, streams)) if sort else found)

        kept = axes(reduction.kept, sort=True)
        reduced = axes(reduction.dimensions, sort=order is Order.ANY) if reduction.length else ()
        return Nest(kept, reduced, streams, output, order)

    @property
    def length(self) -> int:
        return math.prod(axis.size for axis in self.reduced)

    @property
    def points(self) -> int:
        return self.length * math.prod(axis.size for axis in self.kept)


def spacing(axis: Axis, streams: Iterable[Stream]) -> float:
    """How many elements apart the points of `axis` lie, in the largest stream that moves along it."""
    return next((axis.stride(stream.view) for stream in streams if axis.stride(stream.view)), math.inf)


def _stream(load: Op, sizes: tuple[int, ...]) -> Stream:
    view, itemsize = View.of(load), load.result.element.dtype.itemsize
    touched = math.prod(size for size, stride in zip(sizes, view.strides, strict=True) if stride)
    return Stream(view, itemsize, touched * itemsize)


def _merge(axes: Iterable[Axis]) -> tuple[Axis, ...]:
    """Join each pair of neighbours that every view walks as one."""
    merged: list[Axis] = []
    for axis in axes:
        if merged and all(merged[-1].stride(view) == stride * axis.size for view, stride in axis.strides.items()):
            axis = Axis(merged.pop().size * axis.size, axis.strides)
        merged.append(axis)
    return tuple(merged)
