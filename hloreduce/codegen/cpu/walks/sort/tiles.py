"""Sorting a tile of rows that lie side by side, one in each lane of a vector."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from functools import partial

from hloreduce.codegen.cpu.ordering.networks import sort_across, transpose
from hloreduce.codegen.cpu.ordering.quicksort import MARGIN, Quicksort
from hloreduce.codegen.cpu.vectors import scalars
from hloreduce.codegen.cpu.vectors.axes import Axis
from hloreduce.codegen.cpu.vectors.measures import LANES, ceil_div
from hloreduce.codegen.cpu.vectors.memory import Memory
from hloreduce.codegen.cpu.vectors.pack import ONE_POINT, Pack, Point
from hloreduce.codegen.cpu.vectors.points import step_start, steps
from hloreduce.codegen.cpu.vectors.scalars import read, write
from hloreduce.codegen.cpu.walks.sort.coding import Bare, Placed
from hloreduce.codegen.cpu.walks.sort.points import NO_LANES, Points
from hloreduce.codegen.cpu.walks.sort.rounds import Rounds
from hloreduce.codegen.cpu.walks.sort.schedule import SHORT, tile_counts
from hloreduce.codegen.cpu.walks.sort.ties import Ties
from hloreduce.codegen.llvm.code import Code, Index, Var, Vars
from hloreduce.ir.sort import Sort
from hloreduce.ir.types import I64

_AHEAD = 32  # places. The hardware foresees no stride that crosses pages.


class Tiles(Points):
    """Vectors across the rows are kept as *strips*, each one register wide."""

    def __init__(self, sort: Sort, coding: Bare | Placed, code: Code) -> None:
        super().__init__(sort, coding, code)
        self.side, self.lanes = self.kept[-1], self.words.lanes(code.traits)
        self.pack = Pack(self.side, min(self.side.size, LANES), Axis(1), LANES)

    def _corner(self, unit: Index) -> Point:
        *outer, number = self.code.digits(unit, tile_counts(self.kept))
        first = step_start(self.code, self.side.size, self.pack.count, number)
        return (*zip(self.kept, outer, strict=False), (self.side, first))

    def _lists(self, count: int, length: int) -> Memory:
        return self.words.list_at(self.code, self.allocate(count * length * self.words.nbytes))

    def _fill(self, strips: Memory, room: int, row: Point, start: Index, count: int, scale: Vars = ()) -> Var:
        """Put `count` places in strips with `room` for so many. Returns the rows that must be mended."""

        def one_place(number: Index, lost: Vars) -> Vars:
            place = self.code.add(start, number)
            encoded, loses = self.encode(self.pack, row, place, scale)
            for end in self._ends_ahead(row, place):
                self.reader.prefetch(self.sort.map, ONE_POINT, end)
            for part, home in enumerate(self._homes(strips, room, number)):
                write(home, 0, self.code.part(encoded, part * self.lanes, self.lanes))
            return [self.code.binary("or", lost[0], loses)]

        return self.code.fold(0, count, [NO_LANES], one_place)[0]

    def _ends_ahead(self, row: Point, place: Index) -> list[Point]:
        """The first and the last lane of a later place, which need not exist."""
        lanes = (0, self.pack.count - 1) if self.length > 4 * _AHEAD else ()
        return [(*row, (self.axis, place), (self.axis, _AHEAD), (self.side, lane)) for lane in lanes]

    def _put(self, values: Vars, row: Point, place: Index) -> None:
        self.put(values, self.pack, row, place)
        for result, end in itertools.product(self.results, self._ends_ahead(row, place)):
            self.reader.memory(result, self.view, end).prefetch(0, level=1, writing=True)

    def _homes(self, strips: Memory, room: int, number: Index) -> list[Memory]:
        return [strips.at(self.code.times(number, self.lanes)).at(lane * room) for lane in range(0, LANES, self.lanes)]

    def _values(self, strips: Memory, room: int, row: Point, number: Index) -> Vars:
        parts = [home.load(range(self.lanes)) for home in self._homes(strips, room, number)]
        return self.decode(self.code.join(parts), row, self.pack)

    def _mend(self, lost: Var, row: Point, spare: Memory) -> None:
        code, bits = self.code, scalars.bits_of(self.code, lost)

        def one_lane(lane: Index) -> None:
            is_lost = code.resize(code.binary("lshr", bits, lane), "i1")
            code.only_if(is_lost, lambda: Ties(self, (*row, (self.side, lane))).mend(spare))

        code.only_if(
            self.tie_count > 0 and code.compare("ne", bits, 0), lambda: code.each(0, self.pack.count, one_lane)
        )

    def across(self, unit: Index) -> None:
        """All the rows go through one network."""
        code, length, row, room = self.code, self.length, self._corner(unit), self.length + 1
        strips = self._lists(LANES, room)
        lost, values = self._fill(strips, room, row, 0, length), partial(self._values, strips, room, row)

        def one_strip(number: Index) -> None:
            sort_across(self.words, strips.at(code.times(number, room * self.lanes)), length)

        code.each(0, ceil_div(self.pack.count, self.lanes), one_strip)
        if length <= SHORT and self.side.stride(self.view) == length > 1:
            self._interleave(values, Pack(self.side, self.pack.count, self.axis, LANES), row)
        else:
            code.each(0, length, lambda place: self._put(values(place), row, place))
        self._mend(lost, row, strips)

    def _interleave(self, values: Callable[[Index], Vars], pack: Pack, row: Point) -> None:
        """Write rows that lie end to end as whole vectors."""
        code, size = self.code, self.length * LANES
        stages = [
            Memory(code, self.allocate(size * each.element.dtype.itemsize), each.element) for each in self.results
        ]

        def stage(place: Index) -> None:
            for memory, value in zip(stages, values(place), strict=True):
                memory.at(code.times(place, LANES)).store(value, range(LANES))

        code.each(0, self.length, stage)
        for result, memory in zip(self.results, stages, strict=True):
            for start in pack.starts:
                self.reader.store(
                    result, self.view, memory.load(pack.offsets(start, 1, LANES), range(size)), pack, start, row
                )

    def columns(self, unit: Index) -> None:
        """Each row is sorted in a list of its own. Squares of words are turned on their way there and back."""
        code, length, lanes, row = self.code, self.length, self.lanes, self._corner(unit)
        room = ceil_div(length + MARGIN, LANES) * LANES | LANES  # a power of two would crowd the sets of the cache
        lists, strips, rounds = self._lists(LANES, room), self._lists(LANES, LANES), Rounds.of(self, row)
        scale, scales = rounds.first_scale(self.pack) if rounds else (), Memory(code, self.allocate(16 * LANES), I64)
        for number, part in enumerate(scale):
            write(scales, number * LANES, part)

        def squares(start: Index) -> list[list[tuple[Memory, int]]]:
            corners = itertools.product(range(0, LANES, lanes), repeat=2)
            return [
                [(strips.at(a * LANES + b * lanes), lanes), (lists.at(start).at(a * room + b), room)]
                for a, b in corners
            ]

        def fill(start: Index, lost: Vars) -> Vars:
            loses = self._fill(strips, LANES, row, start, LANES, scale)
            for square in squares(start):
                transpose(self.words, *square)
            return [code.binary("or", lost[0], loses)]

        def one_row(lane: Index) -> None:
            Quicksort(self.words).sort(entries := lists.at(code.times(lane, room)), length)
            if own := Rounds.of(self, (*row, (self.side, lane))):
                own.finish(entries, length, [read(scales.at(lane), number * LANES) for number in range(len(scale))])

        def drain(start: Index) -> None:
            for square in squares(start):
                transpose(self.words, *square[::-1])
            values = partial(self._values, strips, LANES, row)
            code.each(0, LANES, lambda number: self._put(values(number), row, code.add(start, number)))

        (lost,) = self.fold_along(0, length, [NO_LANES], fill)
        code.each(0, self.pack.count, one_row)
        steps(code, length, LANES, drain)
        self._mend(lost, row, lists)
