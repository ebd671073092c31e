"""A reduction's axes as a kernel walks them: in the order of memory, and as few as can be."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from hloreduce.codegen.cpu.vectors.axes import Axis, merge, views_in
from hloreduce.codegen.cpu.vectors.measures import LANES
from hloreduce.ir.indexing import LOOKUP
from hloreduce.ir.nodes import Op, Region, Value
from hloreduce.ir.padding import PADDED_LOAD, PaddedLoad
from hloreduce.ir.reduction import Order, Reduction
from hloreduce.ir.rewrite import cone
from hloreduce.ir.views import LOAD, View

SHORT_AXIS = 12  # a reduced axis up to this size is unrolled, not spread over lanes


class Stream(NamedTuple):
    """One pattern of loads in a *map*: its view, the size of an element and the bytes that it touches."""

    view: View
    itemsize: int
    nbytes: int


@dataclass(frozen=True)
class Nest:
    """The kept and the reduced axes, outermost first, without those of size 0 or 1.

    `streams` start with the one that touches most memory, whose strides set the order. With no stages there are no
    axes here: *emit* orders its own.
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
        views = {output} | views_in(region for stage in reduction.stages for region in stage.regions)
        in_emit = {View.row_major(sizes)} | views_in([reduction.emit]) if reduction.emit else set()
        loads = [op for stage in reduction.stages for op in stage.map.ops if op.name == LOAD]
        distinct = {(op.operands[0], View.of(op)): _stream(op, View.of(op), sizes) for op in loads}
        distinct |= {(op.operands[0], each.view): each for s in reduction.stages for op, each in _lookups(s.map, sizes)}
        distinct |= {key: each for stage in reduction.stages for key, each in _padded_loads(stage.map, sizes)}
        if reduction.is_contraction:  # whose views may overlap
            distinct = {k: each._replace(nbytes=min(each.nbytes, k[0].tensor.nbytes)) for k, each in distinct.items()}
        streams = tuple(sorted(distinct.values(), key=lambda stream: -stream.nbytes))
        order = max((stage.order for stage in reduction.stages), key=list(Order).index, default=Order.ANY)

        def distance(axis: Axis) -> float:
            """Where little is reduced, the results place an axis that no load moves along, such as a one-hot's."""
            is_unread = axis.stride(output) and not any(axis.stride(stream.view) for stream in streams)
            return axis.stride(output) if is_unread and reduction.length < LANES else spacing(axis, streams)

        def axes(numbers: Iterable[int], walking: set[View], *, sort: bool) -> tuple[Axis, ...]:
            found = [Axis(sizes[n], (n,)) for n in numbers if sizes[n] > 1]
            return merge(sorted(found, key=lambda axis: -distance(axis)) if sort else found, walking)

        kept = axes(reduction.kept, views | in_emit, sort=True) if reduction.stages else ()
        reduced = axes(reduction.dimensions, views, sort=order is Order.ANY) if reduction.length else ()
        if reduction.is_contraction and streams:
            kept = merge(_kept_of_products(reduction, streams[0]), views)
            reduced = _split_taps(_reduced_of_products(reduced, kept, streams[0].view), kept, streams[0].view)
        return Nest(kept, reduced, streams, output, order)

    @property
    def main(self) -> View:
        """The view of the stream that touches most memory."""
        return self.streams[0].view if self.streams else self.output

    @property
    def itemsize(self) -> int:
        """The bytes of an element of that stream."""
        return self.streams[0].itemsize if self.streams else 4

    @property
    def length(self) -> int:
        return math.prod(axis.size for axis in self.reduced)

    @property
    def points(self) -> int:
        return self.length * math.prod(axis.size for axis in self.kept)


def spacing(axis: Axis, streams: Iterable[Stream]) -> float:
    """How many elements apart the points of `axis` lie, in the largest stream that moves along it."""
    return next((axis.stride(stream.view) for stream in streams if axis.stride(stream.view)), math.inf)


def _kept_of_products(reduction: Reduction, main: Stream) -> list[Axis]:
    """In the order of the results if those are large too. Otherwise, the axes that share the `main` loads go first."""
    axes = [Axis(reduction.sizes[n], (n,)) for n in reduction.kept if reduction.sizes[n] > 1]
    has_rows = any(main.view.strides[n] == 1 and reduction.sizes[n] > LANES for n in reduction.dimensions)
    is_large = 8 * reduction.result_types[0].nbytes >= main.nbytes
    if axes and is_large and axes[-1].stride(main.view) <= LANES and (axes[-1].size >= LANES or not has_rows):
        return axes
    return sorted(axes, key=lambda axis: -(axis.stride(main.view) or math.inf))


def _reduced_of_products(reduced: tuple[Axis, ...], kept: tuple[Axis, ...], main: View) -> tuple[Axis, ...]:
    """The turns of a filter share loads along the innermost taps, so those must not be the ones that lanes follow."""
    if len(reduced) < 2 or not kept or max(axis.size for axis in reduced[-2:]) > SHORT_AXIS:
        return reduced
    if min(kept[-1].size, LANES) > reduced[-1].size and 0 < kept[-1].stride(main) < reduced[-2].stride(main):
        is_along_lanes = reduced[-1].stride(main) < kept[-1].size * kept[-1].stride(main)
        return (*reduced[:-2], reduced[-1], reduced[-2]) if is_along_lanes else reduced
    return reduced


def _split_taps(reduced: tuple[Axis, ...], kept: tuple[Axis, ...], main: View) -> tuple[Axis, ...]:
    """Taps that lie a vector apart along the lanes load what the next vector does, so a few of those go innermost."""
    if not reduced or not kept or kept[-1].size < 4 * LANES or {kept[-1].stride(main), reduced[-1].stride(main)} != {1}:
        return reduced
    taps = reduced[-1]
    count = next((count for count in (4, 3, 5, 2) if taps.size % (count * LANES) == 0), None)
    if count is None:
        return reduced
    outer, inner = replace(taps, size=taps.size // (count * LANES), scale=count * LANES), replace(taps, size=LANES)
    return *reduced[:-1], *[outer] * (outer.size > 1), inner, replace(taps, size=count, scale=LANES)


def _padded_loads(region: Region, sizes: tuple[int, ...]) -> Iterator[tuple[tuple[Value, View], Stream]]:
    for op in (op for op in region.ops if op.name == PADDED_LOAD):
        view = PaddedLoad.of(op, region.producers()).view
        yield (op.operands[0], view), _stream(op, view, sizes)


def _stream(load: Op, view: View, sizes: tuple[int, ...]) -> Stream:
    itemsize = load.result.element.dtype.itemsize
    touched = math.prod(size for size, stride in zip(sizes, view.strides, strict=True) if stride)
    return Stream(view, itemsize, touched * itemsize)


def _lookups(region: Region, sizes: tuple[int, ...]) -> Iterator[tuple[Op, Stream]]:
    """Each lookup, as though it took the rows of its table in order."""
    for op in (op for op in region.ops if op.name == LOOKUP):
        column = View.of(region.producers()[op.operands[2]])
        rows = [view.strides for view in views_in([cone(region, op.operands[1])])]
        by_axis = zip(column.strides, *rows, strict=True)
        strides = tuple(own + op.attributes["step"] * sum(others) for own, *others in by_axis)
        yield op, _stream(op, View(0, strides), sizes)
