"""The loops of sliding windows. For each tile, *map* fills a buffer, passes slide over it, and *finish* empties it."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from hloreduce.codegen.cpu.vectors.axes import Axis
from hloreduce.codegen.cpu.vectors.combiner import Combiner
from hloreduce.codegen.cpu.vectors.measures import LANES, ceil_div
from hloreduce.codegen.cpu.vectors.memory import Offsets
from hloreduce.codegen.cpu.vectors.pack import Pack, Point
from hloreduce.codegen.cpu.vectors.points import Writer
from hloreduce.codegen.cpu.walks.frame import Frame, emit_work
from hloreduce.codegen.cpu.walks.walk import Work
from hloreduce.codegen.cpu.walks.window.schedule import Blocks, Join, Laws, Term, Tile, WindowSchedule, window_axes
from hloreduce.codegen.llvm.code import Code, Index, Traits, Var, Vars, as_var
from hloreduce.codegen.sizes import compute, divides, greatest, known, least
from hloreduce.ir.ops import rounds
from hloreduce.ir.reduction import Reduction
from hloreduce.ir.views import View

_AHEAD = 512  # points
_CHAIN = 32  # the most roundings in a row that need no second level
_MOST_UNROLLED = 32
_SHORT_AXIS = 8  # the lanes of a vector span a shorter last axis, and go on along the one before


def emit_phases(reduction: Reduction, schedule: WindowSchedule, traits: Traits) -> Work:
    pairs = zip(window_axes(reduction), schedule.tile, strict=True)
    tiles = [ceil_div(slide.count, count) for (_, slide), count in pairs]
    units, new_frame = math.prod(tiles), partial(_Function, reduction, schedule, tiles)
    return emit_work(reduction, traits, new_frame, [(units, schedule.grain or units, _Function.one_tile)])


class _Range(NamedTuple):
    """Some points of an axis. In any tile there are between `fewest` and `most` of them."""

    axis: Axis
    start: Index
    stop: Index
    fewest: int
    most: int


class _Function(Frame):
    def __init__(self, reduction: Reduction, schedule: WindowSchedule, tiles: Sequence[int], code: Code) -> None:
        super().__init__(reduction, code)
        self.reduction, self.schedule, self.tiles, (self.stage,) = reduction, schedule, tiles, reduction.stages
        self.axes, self.slides = map(list, zip(*window_axes(reduction), strict=True))
        self.tile = Tile(self.slides, schedule.tile, schedule.lanes, Laws.of(self.stage))
        self.combiner, parts = Combiner(code, self.stage), self.stage.map.returns
        nbytes = self.tile.elements * sum(value.tensor.nbytes for value in parts)
        self.buffers = [self.arrays(self.allocate(nbytes), parts, self.tile.elements) for _ in range(self.tile.buffers)]

    def one_tile(self, unit: Index) -> None:
        code = self.code
        firsts = list(map(code.times, code.digits(unit, self.tiles), self.schedule.tile))
        self._fill([code.add(code.times(n, s.stride), -s.low) for n, s in zip(firsts, self.slides, strict=True)])
        for each in self.tile.passes:
            self._join(each) if isinstance(each, Join) else self._blocks(each)
        self._empty(firsts)

    def _fill(self, corner: Sequence[Index]) -> None:
        """`corner` is the buffer's first place, counted from the first point."""
        code, lanes, tile = self.code, self.schedule.lanes, self.tile
        ranges = list(map(self._points, range(len(corner)), corner))
        gaps = [(r, reach) for r, reach, s in zip(ranges, tile.reaches, self.slides, strict=True) if s.is_padded]
        if gaps:
            short = (code.compare("ne", as_var(self._length(each)), reach) for each, reach in gaps)
            (identity,), count = self.combiner.identity(1, lanes), ceil_div(tile.length, lanes)
            code.only_if(
                functools.reduce(partial(code.binary, "or"), short),
                lambda: code.each(0, count, lambda i: self._store(0, code.times(i, lanes), identity)),
            )
        view, shift = self._view([slide.base for slide in self.slides]), self._place(corner, -1)

        def one(pack: Pack, point: Point) -> None:
            self.reader.prefetch(self.stage.map, pack, (*point, (self.axes[-1], _AHEAD)))
            (state,) = self.reader.evaluate(self.stage.map, [()], pack, point)
            for part, value in zip(self.buffers[0], state, strict=True):
                self.reader.store(part.at(shift), view, value, pack, 0, point)

        self._cover(ranges, (), one)

    def _points(self, number: int, first: Index) -> _Range:
        """The points of an axis that lie in the tile whose places start at `first`."""
        code, slide, reach = self.code, self.slides[number], self.tile.reaches[number]

        def before(place: Index) -> Index:
            if not isinstance(place, Var):
                return least(greatest(ceil_div(place, slide.base), 0), slide.extent)
            place = code.intrinsic("smax", place, 0) if slide.low > 0 else place
            if slide.base > 1:
                place = code.binary("udiv", code.binary("add", place, slide.base - 1), slide.base)
            return code.at_most(place, slide.extent)

        last = (self.tiles[number] - 1) * self.schedule.tile[number] * slide.stride - slide.low
        ends = [self._length(_Range(Axis(1), before(at), before(at + reach), 0, 0)) for at in (-slide.low, last)]
        fewest = least(reach // slide.base, *(count for count in ends if not isinstance(count, Var)))
        most = least(slide.extent, ceil_div(reach, slide.base))
        start, stop = before(first), before(code.add(first, reach))
        if not isinstance(start, Var) and not isinstance(stop, Var):
            fewest = most = stop - start
        return _Range(self.axes[number], start, stop, fewest, most)

    def _empty(self, firsts: Sequence[Index]) -> None:
        code, reduction = self.code, self.reduction
        ranges = [
            _Range(axis, first, code.at_most(code.add(first, count), axis.size), (axis.size - 1) % count + 1, count)
            for axis, first, count in zip(self.axes, firsts, self.schedule.tile, strict=True)
        ]
        view = self._view([slide.stride for slide in self.slides])
        shift = self._place([code.times(n, s.stride) for n, s in zip(firsts, self.slides, strict=True)], -1)
        writer = Writer(self.reader, reduction.outputs(), self.results, reduction.sizes, self.axes[-1].size)

        def one(pack: Pack, point: Point) -> None:
            place = code.add(code.add(*self.reader.locate(view, point)), shift)
            writer.write(pack, point, [self._window(place, pack.view_offsets(0, view))])

        self._cover(ranges, (), one)

    def _window(self, place: Index, offsets: Offsets) -> Vars:
        code, terms, slides = self.code, self.tile.terms, self.slides
        if len(terms) <= _MOST_UNROLLED:
            return self._terms(terms, place, offsets)

        def step(number: Index, state: Vars) -> Vars:
            digits = code.digits(number, [slide.size for slide in slides])
            further = self._place([code.times(n, slide.dilation) for n, slide in zip(digits, slides, strict=True)], 1)
            return self._combine(state, self._load(0, code.add(place, further), offsets))

        return code.fold(1, len(terms), self._load(0, place, offsets), step)

    def _join(self, join: Join) -> None:
        code, lanes = self.code, 2 * self.schedule.lanes

        def one(number: Index) -> None:
            place = code.times(number, lanes)
            self._store(join.buffer, place, self._terms(join.terms, place, range(lanes)))

        code.each(0, ceil_div(join.length, lanes), one)

    def _blocks(self, blocks: Blocks) -> None:
        """A window is a suffix of one block of its own size, and a prefix of the next (van Herk, Gil and Werman)."""
        code, (buffer, length, size, distance) = self.code, blocks
        lanes, rows = int(compute(math.gcd, distance, 2 * self.schedule.lanes)), ceil_div(length, distance)

        def one_strip(block: Index, strip: Index) -> None:
            corner = code.add(code.times(block, size * distance), code.times(strip, lanes))

            def place(first: int, step: int, number: Index) -> Index:
                return code.add(code.add(corner, first * distance), code.times(number, step * distance))

            def load(first: int, step: int, number: Index) -> Vars:
                return self._load(buffer, place(first, step, number), range(lanes))

            def suffix(number: Index, state: Vars) -> None:
                self._store(buffer, place(size - 1, -1, number), state)

            def prefix(number: Index, state: Vars) -> None:
                self._store(buffer, place(1, 1, number), self._combine(load(1, 1, number), state))

            self._run(size, size, lanes, partial(load, size - 1, -1), lambda a, b: self._combine(b, a), suffix)
            count = code.at_most(code.add(code.times(block, -size), rows), size - 1)
            self._run(count, size, lanes, partial(load, size, 1), self._combine, prefix)

        code.each(0, ceil_div(rows, size), lambda block: code.each(0, distance // lanes, partial(one_strip, block)))

    def _run(
        self,
        count: Index,
        most: int,
        lanes: int,
        load: Callable[[Index], Vars],
        onwards: Callable[[Vars, Vars], Vars],
        visit: Callable[[Index, Vars], None],
    ) -> None:
        """`visit` each running total of `count` states. A long run that rounds is a fold of shorter folds."""
        code, (identity,) = self.code, self.combiner.identity(1, lanes)

        def step(carry: Vars | None, number: Index, state: Vars) -> Vars:
            state = onwards(state, load(number))
            visit(number, onwards(carry, state) if carry else state)
            return state

        def group(number: Index, carry: Vars) -> Vars:
            first = code.times(number, length)
            stop = code.intrinsic("umin", as_var(code.add(first, length)), as_var(count))
            return onwards(carry, code.fold(first, stop, identity, partial(step, carry)))

        if most <= _CHAIN or not any(map(rounds, self.stage.combine.ops)):
            code.fold(0, count, identity, partial(step, None))
        else:
            length = max(_CHAIN, math.isqrt(most))
            code.fold(0, code.binary("udiv", as_var(code.add(count, length - 1)), length), identity, group)

    def _cover(self, ranges: Sequence[_Range], point: Point, body: Callable[[Pack, Point], None]) -> None:
        """`body` for packs of one vector that cover a box, and may overlap."""
        code, (first, *rest) = self.code, ranges
        last = ranges[-1]
        if not all(each.most for each in ranges):
            return
        is_spanned = len(rest) == 1 and last.most < _SHORT_AXIS and last.fewest == last.most

        def each_point(body: Callable[[Point], None]) -> None:
            is_some = first.fewest > 0 or code.compare("ne", as_var(first.start), as_var(first.stop))
            code.only_if(is_some, lambda: code.each(first.start, first.stop, lambda i: body((*point, (first.axis, i)))))

        if rest and not is_spanned:
            return each_point(lambda here: self._cover(rest, here, body))
        inner = replace(last.axis, size=int(last.most)) if is_spanned else Axis(1)
        point = (*point, (inner, last.start)) if is_spanned else point
        count = int(
            least(LANES // inner.size, first.most) if is_spanned else _floor2(least(self.schedule.lanes, first.most))
        )
        is_even = known(first.most - first.fewest) == 0
        is_long = is_even or (known(first.fewest) or 0) >= count

        def pack(count: int) -> Pack:
            return Pack(first.axis, count, inner, _floor2(2 * count * inner.size - 1))

        def step(number: Index) -> None:
            start = code.add(first.start, code.times(number, count))
            if not (is_even and divides(count, first.most)):
                start = code.intrinsic("smin", as_var(start), as_var(code.add(first.stop, -count)))
            body(pack(count), (*point, (first.axis, start)))

        length = first.most if is_even else self._length(first)
        steps = code.divide(code.add(length, count - 1), count)
        code.only_if(is_long or code.compare("uge", as_var(length), count), lambda: code.each(0, steps, step))
        if not is_long:
            code.only_if(code.compare("ult", as_var(length), count), lambda: each_point(partial(body, pack(1))))
        return None

    def _length(self, points: _Range) -> Index:
        return self.code.add(points.stop, self.code.times(points.start, -1))

    def _view(self, steps: Sequence[int]) -> View:
        """The place of a point in the buffer, when neighbours along each axis lie so many places apart."""
        strides = {
            axis.numbers[-1]: step * pitch
            for axis, step, pitch in zip(self.axes, steps, self.tile.pitches, strict=True)
            if axis.numbers
        }
        return View(0, tuple(strides.get(number, 0) for number in range(len(self.reduction.sizes))))

    def _place(self, coordinates: Sequence[Index], sign: int) -> Index:
        terms = (self.code.times(n, sign * pitch) for n, pitch in zip(coordinates, self.tile.pitches, strict=True))
        return functools.reduce(self.code.add, terms)

    def _combine(self, left: Vars, right: Vars) -> Vars:
        return self.combiner([left], [right])[0]

    def _terms(self, terms: Sequence[Term], place: Index, offsets: Offsets) -> Vars:
        states = ([part.at(place).at(offset).load(offsets) for part in self.buffers[b]] for b, offset in terms)
        return functools.reduce(self._combine, states)

    def _load(self, buffer: int, place: Index, offsets: Offsets) -> Vars:
        return [part.at(place).load(offsets) for part in self.buffers[buffer]]

    def _store(self, buffer: int, place: Index, state: Vars) -> None:
        for part, value in zip(self.buffers[buffer], state, strict=True):
            part.at(place).store(value, range(value.type.lanes))


def _floor2(count: int) -> int:
    """The greatest power of two up to `count`."""
    return 1 << count.bit_length() - 1
