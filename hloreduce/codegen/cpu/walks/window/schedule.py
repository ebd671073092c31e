"""Choosing how a kernel walks sliding windows.

A tile's states, with their padding, are laid out flat in a buffer. There a window along any axis is a run of elements
a fixed distance apart, so every pass loads and stores whole vectors. The tile fixes the brackets, and follows from the
shape alone.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from hloreduce.codegen.cpu.machine import Cpu
from hloreduce.codegen.cpu.vectors.axes import Axis, merge, merge_kept, views_in
from hloreduce.codegen.cpu.vectors.measures import CHEAP_COMBINE, LANES, ceil_div, cost, in_lines
from hloreduce.codegen.cpu.walks.tasks import grain_for
from hloreduce.codegen.sizes import compute, greatest, recomputed
from hloreduce.ir.reduction import Order, Reduction, Stage
from hloreduce.ir.sweeps import Slide

_MOST_TERMS = 9  # that are combined directly; more are worth a pass of their own
_RADIX = 4
_LONGEST_PAIRED = 1024  # pairs take more buffers, for which a longer window leaves no room
_L1_BYTES = 24 << 10
_MOST_BYTES = 1000_000  # in the buffers, unless a window needs more
_RUN_BYTES = 2 << 10  # the time that it takes to start on a new run of memory, as bytes
_TILE_POINTS = 512  # the same for a new tile, as points


@dataclass(frozen=True)
class WindowSchedule:
    """The choices that the emitter of windows obeys."""

    lanes: int
    tile: tuple[int, ...]  # windows along each of `window_axes`
    grain: int  # tiles in a task; 0 if the calling thread does them all

    def __str__(self) -> str:
        return f"windows lanes={self.lanes} tile={'x'.join(map(str, self.tile))} grain={self.grain}"


class Term(NamedTuple):
    """For each place, the state that lies `offset` places further on in a buffer."""

    buffer: int
    offset: int


class Join(NamedTuple):
    """A pass that combines `terms` into the first `length` places of a buffer."""

    buffer: int
    length: int
    terms: Sequence[Term]


class Blocks(NamedTuple):
    """A pass that replaces each of `length` states by the window from it on: `size` states, `distance` apart."""

    buffer: int
    length: int
    size: int
    distance: int


class Laws(NamedTuple):
    """What the passes need to know of *combine*. A costly one is worth more passes, if it then runs fewer times."""

    order: Order
    is_costly: bool

    @staticmethod
    def of(stage: Stage) -> Laws:
        return Laws(stage.order, cost(stage.combine) > CHEAP_COMBINE)


class Tile:
    """The buffers of a tile, the `passes` over them, and the `terms` that then make up a window."""

    def __init__(self, slides: Sequence[Slide], counts: Sequence[int], lanes: int, laws: Laws) -> None:
        order = laws.order
        self.reaches = [slide.reach(count) for slide, count in zip(slides, counts, strict=True)]
        self.pitches, pitch = [1] * len(slides), 1
        for axis in reversed(range(1, len(slides))):
            pitch *= self.reaches[axis]
            if pitch > 3 * lanes:  # whole vectors, and rows that fall into different sets of the cache
                pitch = ceil_div(pitch, lanes) * lanes
                pitch += lanes * compute(operator.not_, pitch % (16 * lanes))
            self.pitches[axis - 1] = pitch
        self.length = 1 + sum((reach - 1) * pitch for reach, pitch in zip(self.reaches, self.pitches, strict=True))
        self.passes: list[Join | Blocks] = []
        self.terms = [Term(0, 0)]
        length = self.length
        # Innermost first keeps a window in row-major order. Outermost first leaves fewer rows for the later passes.
        for slide, pitch in list(zip(slides, self.pitches, strict=True))[:: 1 if order is Order.ANY else -1]:
            size, distance = slide.size, slide.dilation * pitch
            radix, most = (2, 3) if laws.is_costly and size <= _LONGEST_PAIRED else (_RADIX, _MOST_TERMS)
            if order is Order.FOLD or size == 1 or len(self.terms) * size <= most:
                self.terms = [Term(b, offset + k * distance) for k in range(size) for b, offset in self.terms]
            else:
                self.passes += [Join(0, length, self.terms)] * (len(self.terms) > 1)
                self.terms = self._slide(length, size, distance, radix, most)
            length -= (size - 1) * distance
        self.buffers = 1 + max((each.buffer for each in self.passes), default=0)
        overrun = greatest(0, *(2 * each.distance for each in self.passes if isinstance(each, Blocks)))
        self.elements = in_lines(self.length + overrun + 4 * lanes)

    def _slide(self, length: int, size: int, distance: int, radix: int, most: int) -> list[Term]:
        """Runs grow until they lie whole vectors apart. What does not fill a run stays behind in its buffer."""
        buffer, rest = 0, list[Term]()
        while size > most and distance % LANES:
            size, left = divmod(size, radix)
            rest = [Term(buffer, (radix * size + k) * distance) for k in range(left)] + rest
            run, length = [Term(buffer, k * distance) for k in range(radix)], length - (radix - 1) * distance
            buffer, distance = buffer + bool(left), radix * distance
            self.passes.append(Join(buffer, length, run))
        if size > most:
            self.passes.append(Blocks(buffer, length - (size - 1) * distance, size, distance))
            size = 1
        return [Term(buffer, k * distance) for k in range(size)] + rest


def window_axes(reduction: Reduction) -> list[tuple[Axis, Slide]]:
    """The axes of the box, at least one, with those that have no windows merged."""
    slides, found = reduction.slides, list[tuple[Axis, Slide]]()
    for is_idle, run in itertools.groupby(range(len(slides)), lambda number: slides[number].is_idle):
        if is_idle:
            found += [(axis, Slide(axis.size, axis.size)) for axis in merge_kept(reduction, run)]
        else:
            found += [(Axis(slides[number].count, (number,)), slides[number]) for number in run]
    if len(found) > 1 and (joined := _with_short_axis(reduction, *found[-2:])):
        found[-2:] = [joined]
    return found or [(Axis(1), Slide(1, 1))]


def _with_short_axis(
    reduction: Reduction, outer: tuple[Axis, Slide], inner: tuple[Axis, Slide]
) -> tuple[Axis, Slide] | None:
    """Windows that move by one point over a few channels are dilated windows along one axis, which fills the lanes."""
    (axis, slide), (channels, still) = outer, inner
    if not still.is_idle or slide.is_idle or (slide.stride, slide.base) != (1, 1) or channels.size >= LANES:
        return None
    size = int(channels.size)
    both, *apart = merge([axis, channels], views_in(reduction.regions))
    count, extent, dilation, low = (size * each for each in (slide.count, slide.extent, slide.dilation, slide.low))
    return None if apart else (both, replace(slide, count=count, extent=extent, dilation=dilation, low=low))


def choose_schedule(reduction: Reduction, cpu: Cpu) -> WindowSchedule:
    (stage,), slides = reduction.stages, [slide for _, slide in window_axes(reduction)]
    sizes = [value.tensor.nbytes for value in stage.map.returns]
    lanes = max(LANES, 64 // max(sizes))
    length, *counts = recomputed(_choose_tile, slides, sizes, lanes, Laws.of(stage))
    tiles = math.prod(ceil_div(slide.count, count) for slide, count in zip(slides, counts, strict=True))
    work = tiles * length * max(2 * sum(sizes), sum(map(cost, reduction.regions)) // 2)
    return WindowSchedule(lanes, tuple(counts), grain_for(tiles, work, cpu.threads))


def _choose_tile(slides: Sequence[Slide], sizes: Sequence[int], lanes: int, laws: Laws) -> tuple[int, ...]:
    """The places of the best tile that is found, and then its counts. `sizes` are those of the state's parts."""
    itemsize = min(sizes)

    @functools.cache
    def lay_out(counts: tuple[int, ...]) -> Tile:
        return Tile(slides, counts, lanes, laws)

    def nbytes(counts: tuple[int, ...]) -> int:
        return lay_out(counts).elements * lay_out(counts).buffers * sum(sizes)

    @functools.cache
    def price(counts: tuple[int, ...]) -> float:
        """The time for one window, up to a factor."""
        tile, run = lay_out(counts), itemsize
        for slide, count, reach in reversed(list(zip(slides, counts, tile.reaches, strict=True))):
            run *= reach
            if count < slide.count:
                break
        cache = math.inf if nbytes(counts) > most_bytes else max(1, nbytes(counts) / _L1_BYTES) ** 0.12
        return float((tile.length + _TILE_POINTS) / math.prod(counts) * (1 + _RUN_BYTES / run) * cache)

    def even(axis: int, most: int) -> int:
        """About `most` windows, and nearly as many in the last tile."""
        count, multiple = slides[axis].count, lanes if axis == len(slides) - 1 else 1
        return min(count, ceil_div(count, ceil_div(count, max(most, 1)) * multiple) * multiple)

    def neighbours(counts: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
        for more, less in itertools.permutations(range(-1, len(counts)), 2):
            yield tuple(
                even(i, 2 * n) if i == more else even(i, n // 2) if i == less else n for i, n in enumerate(counts)
            )

    def overlapping(times: int) -> tuple[int, ...]:
        """A tile that shares each place with so many others along an axis."""
        return tuple(even(axis, slide.reach(1) // (times * slide.stride)) for axis, slide in enumerate(slides))

    counts = overlapping(2) if nbytes(overlapping(2)) <= _MOST_BYTES else overlapping(1)
    most_bytes = max(_MOST_BYTES, nbytes(counts))
    while price(better := min(neighbours(counts), key=price)) < price(counts):
        counts = better
    return lay_out(counts).length, *counts
