"""The kernel of a `hloreduce.sort`: each row becomes a list of words, which is sorted and turned into the results.

Rows go *across* the lanes of a network, or each of the *rows* is one thread's work, or threads share a long row in
*pieces*, which come of halving it a few times.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from hloreduce.codegen.cpu.vectors import scalars
from hloreduce.codegen.cpu.vectors.axes import Axis
from hloreduce.codegen.cpu.vectors.measures import LANES, ceil_div, in_lines
from hloreduce.codegen.cpu.vectors.memory import Memory
from hloreduce.codegen.cpu.vectors.pack import Pack, Point
from hloreduce.codegen.cpu.vectors.points import step_start
from hloreduce.codegen.cpu.vectors.scalars import read, write
from hloreduce.codegen.cpu.walks.frame import Phases, emit_work
from hloreduce.codegen.cpu.walks.sort.coding import Bare, Placed, coding_of
from hloreduce.codegen.cpu.walks.sort.networks import sort_across, sort_window, window
from hloreduce.codegen.cpu.walks.sort.points import NO_LANES, Points
from hloreduce.codegen.cpu.walks.sort.quicksort import Quicksort
from hloreduce.codegen.cpu.walks.sort.rounds import Rounds
from hloreduce.codegen.cpu.walks.sort.schedule import SHORT, SortSchedule, kept_axes
from hloreduce.codegen.cpu.walks.walk import SCRATCH, Work
from hloreduce.codegen.llvm.code import Code, Index, Traits, Var, Vars, as_var
from hloreduce.ir.sort import Sort
from hloreduce.ir.types import I64

_CHUNK = 1 << 15
_MARGIN = 256  # words after a list that a window may read


def emit_phases(sort: Sort, schedule: SortSchedule, traits: Traits) -> Work:
    coding = coding_of(sort)
    if schedule.method == "across":
        tiles = math.prod(_tiles(kept_axes(sort)))
        return emit_work(sort, traits, partial(_Across, sort, coding), [(tiles, schedule.grain, _Across.one_tile)])
    if schedule.method == "rows":
        return emit_work(sort, traits, partial(_Rows, sort, coding), [(sort.rows, schedule.grain, _Rows.one_row)])
    new_frame = partial(_Pieces, sort, coding, schedule.pieces)
    layout = new_frame(Code(set(), traits))
    return emit_work(sort, traits, new_frame, layout.phases(), sort.rows * layout.row_bytes)


def _tiles(kept: list[Axis]) -> list[int]:
    return [*(axis.size for axis in kept[:-1]), ceil_div(kept[-1].size, LANES)]


class _Across(Points):
    """A tile has a row in each lane. It is kept as strips, each one register wide."""

    def one_tile(self, unit: Index) -> None:
        code, words, length, side = self.code, self.words, self.length, self.kept[-1]
        pack, lanes = Pack(side, min(side.size, LANES), Axis(1), LANES), words.lanes(code.traits)
        *outer, number = code.digits(unit, _tiles(self.kept))
        row: Point = (*zip(self.kept, outer, strict=False), (side, step_start(code, side.size, pack.count, number)))
        tile, strip = words.list_at(code, self.allocate((length + 1) * LANES * words.nbytes)), (length + 1) * lanes

        def homes(place: Index) -> list[Memory]:
            return [tile.at(code.times(place, lanes)).at(start // lanes * strip) for start in range(0, LANES, lanes)]

        def fill(place: Index, lost: Vars) -> Vars:
            encoded, loses = self.encode(pack, row, place)
            for part, home in enumerate(homes(place)):
                write(home, 0, code.part(encoded, part * lanes, lanes))
            return [code.binary("or", lost[0], loses)]

        def values(place: Index) -> Vars:
            return self.decode(code.join([home.load(range(lanes)) for home in homes(place)]), row, pack)

        (lost,) = code.fold(0, length, [NO_LANES], fill)
        code.each(0, ceil_div(pack.count, lanes), lambda n: sort_across(words, tile.at(code.times(n, strip)), length))
        if length <= SHORT and side.stride(self.view) == length > 1:
            self._interleave(values, Pack(side, pack.count, self.axis, LANES), row)
        else:
            code.each(0, length, lambda place: self.put(values(place), pack, row, place))
        if self.has_ties:
            bits = code.binary("and", scalars.bits_of(code, lost), (1 << pack.count) - 1)

            def mend_lane(lane: Index) -> None:
                is_lost = code.resize(code.binary("lshr", bits, lane), "i1")
                code.only_if(is_lost, lambda: self.mend((*row, (side, lane)), tile))

            code.only_if(code.compare("ne", bits, 0), lambda: code.each(0, pack.count, mend_lane))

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


class _Rows(Points):
    def rounds(self, row: Point) -> Rounds | None:
        coding = self.coding
        return Rounds(self, coding, row) if isinstance(coding, Placed) and not coding.is_decisive else None

    def fill(self, entries: Memory, row: Point, start: Index, count: int, scale: Vars) -> Var:
        """Write some words of a row, and return whether it must be mended."""
        code, exists = self.code, self.code.lanes_below(self.along.count, LANES)

        def one_vector(place: Index, lost: Vars) -> Vars:
            encoded, loses = self.encode(self.along, row, place, scale)
            write(entries, place, code.select(exists, encoded, self.words.padding(LANES)))
            return [code.binary("or", lost[0], loses)]

        return code.any_lane(code.binary("and", exists, self.fold_along(start, count, [NO_LANES], one_vector)[0]))

    def drain(self, entries: Memory, row: Point, start: Index, count: int) -> None:
        def one_vector(place: Index, nothing: Vars) -> Vars:
            self.put(self.decode(entries.at(place).load(range(LANES)), row), self.along, row, place)
            return nothing

        self.fold_along(start, count, [], one_vector)

    def one_row(self, number: Index) -> None:
        code, words, length = self.code, self.words, self.length
        row, size = scalars.point_number(code, self.kept, number), max(2, 1 << (length - 1).bit_length())
        entries, rounds = words.list_at(code, self.allocate((length + _MARGIN) * words.nbytes)), self.rounds(row)
        fits, scale = size <= window(words, code.traits), rounds.first_scale() if rounds else ()
        for start in range(max(length // LANES, 1) * LANES, size * fits, LANES):
            write(entries, start, words.padding(LANES))
        is_lost = self.fill(entries, row, 0, length, scale)
        if fits:
            sort_window(words, entries, size)
        else:
            Quicksort(words).sort(entries, length)
        if rounds:
            rounds.finish(entries, length, scale)
        self.drain(entries, row, 0, length)
        code.only_if(self.has_ties and is_lost, lambda: self.mend(row, entries))


class _Pieces(_Rows):
    """For each row, scratch memory has its scale, the border of each piece, a flag for each chunk, and the words."""

    def __init__(self, sort: Sort, coding: Bare | Placed, pieces: int, code: Code) -> None:
        super().__init__(sort, coding, code)
        self.pieces, self.chunk, self.chunks = pieces, min(_CHUNK, sort.length), ceil_div(sort.length, _CHUNK)
        self.is_scaled = isinstance(coding, Placed) and coding.rounds[0].bits > coding.room
        self.head_bytes = in_lines(8 * (2 + pieces + 1 + self.chunks))
        self.row_bytes = self.head_bytes + in_lines((sort.length + _MARGIN) * self.words.nbytes)

    def phases(self) -> Phases[_Pieces]:
        counts = [1 << level for level in range(self.pieces.bit_length() - 1)]
        steps: list[tuple[int, Callable[[_Pieces, Index], None]]] = [
            (1, _Pieces.begin),
            (self.chunks, _Pieces.fill_chunk),
            *((count, partial(_Pieces.halve, count=count)) for count in counts),
            (self.pieces, _Pieces.sort_piece),
            (self.chunks, _Pieces.drain_chunk),
            *[(1, _Pieces.mend_row)] * self.has_ties,
        ]
        return [(self.sort.rows * count, 1, partial(_Pieces.unit, count=count, body=body)) for count, body in steps]

    def unit(self, unit: Index, count: int, body: Callable[[_Pieces, Index], None]) -> None:
        code = self.code
        row, number = code.digits(unit, [self.sort.rows, count])
        self.row = scalars.point_number(code, self.kept, row)
        self.head = Memory(code, code.offset(SCRATCH, "i8", code.times(row, self.row_bytes)), I64)
        self.borders, self.flags = self.head.at(2), self.head.at(2 + self.pieces + 1)
        self.entries = self.words.list_at(code, code.offset(self.head.pointer, "i8", self.head_bytes))
        body(self, number)

    def _scale(self) -> Vars:
        return [read(self.head, field) for field in range(2 * self.is_scaled)]

    def _between(self, first: Index, last: Index) -> tuple[Var, Var]:
        start = read(self.borders, first)
        return start, self.code.binary("sub", read(self.borders, last), start)

    def begin(self, _: Index) -> None:
        rounds = self.rounds(self.row)
        self.code.store_words(self.head.pointer, rounds.first_scale() if rounds else ())
        write(self.borders, 0, as_var(0))
        write(self.borders, self.pieces, as_var(self.length))

    def fill_chunk(self, number: Index) -> None:
        start = step_start(self.code, self.length, self.chunk, number)
        is_lost = self.fill(self.entries, self.row, start, self.chunk, self._scale())
        write(self.flags, number, self.code.resize(is_lost, "i64"))

    def halve(self, number: Index, count: int) -> None:
        """A run of equal keys stays in one piece if it has further rounds to go."""
        code, width, rounds = self.code, self.pieces // count, self.rounds(self.row)
        first = code.times(number, width)
        start, size = self._between(first, code.add(first, width))
        lesser = Quicksort(self.words).halve(self.entries.at(start), size, rounds.coding.place_bits if rounds else 0)
        write(self.borders, code.add(first, width // 2), code.binary("add", start, lesser))

    def sort_piece(self, number: Index) -> None:
        start, size = self._between(number, self.code.add(number, 1))
        Quicksort(self.words).sort(self.entries.at(start), size)
        if rounds := self.rounds(self.row):
            rounds.finish(self.entries.at(start), size, self._scale())

    def drain_chunk(self, number: Index) -> None:
        self.drain(self.entries, self.row, step_start(self.code, self.length, self.chunk, number), self.chunk)

    def mend_row(self, _: Index) -> None:
        code = self.code
        (lost,) = code.fold(0, self.chunks, [as_var(0)], lambda n, x: [code.binary("or", x[0], read(self.flags, n))])
        code.only_if(code.compare("ne", lost, 0), lambda: self.mend(self.row, self.entries))
