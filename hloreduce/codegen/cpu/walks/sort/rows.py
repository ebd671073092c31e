"""Sorting with vectors that run along a row: by one thread, or by several in pieces."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from hloreduce.codegen.cpu.ordering.networks import sort_window, window
from hloreduce.codegen.cpu.ordering.quicksort import MARGIN, Quicksort
from hloreduce.codegen.cpu.vectors import scalars
from hloreduce.codegen.cpu.vectors.measures import LANES, ceil_div, in_lines
from hloreduce.codegen.cpu.vectors.memory import Memory
from hloreduce.codegen.cpu.vectors.pack import Point
from hloreduce.codegen.cpu.vectors.points import step_start
from hloreduce.codegen.cpu.vectors.scalars import read, write
from hloreduce.codegen.cpu.walks.frame import Phases
from hloreduce.codegen.cpu.walks.sort.coding import Bare, Placed
from hloreduce.codegen.cpu.walks.sort.points import NO_LANES, Points
from hloreduce.codegen.cpu.walks.sort.rounds import Rounds
from hloreduce.codegen.cpu.walks.sort.ties import Ties
from hloreduce.codegen.cpu.walks.walk import SCRATCH
from hloreduce.codegen.llvm.code import Code, Index, Var, Vars, as_var
from hloreduce.ir.sort import Sort
from hloreduce.ir.types import I32, I64

_CHUNK = 1 << 15


class Rows(Points):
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
        entries, rounds = words.list_at(code, self.allocate((length + MARGIN) * words.nbytes)), Rounds.of(self, row)
        fits, scale = size <= window(words, code.traits), rounds.first_scale(self.along) if rounds else ()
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
        code.only_if(self.tie_count > 0 and is_lost, lambda: Ties(self, row).mend(entries))


class Pieces(Rows):
    """For each row, scratch memory has its scale, the borders of its pieces, numbers for each chunk, and the words.

    Those numbers are whether the chunk's words lose values, and then the two counts for each tie.
    """

    def __init__(self, sort: Sort, coding: Bare | Placed, pieces: int, code: Code) -> None:
        super().__init__(sort, coding, code)
        self.pieces, self.chunk, self.chunks = pieces, min(_CHUNK, sort.length), ceil_div(sort.length, _CHUNK)
        self.is_scaled = isinstance(coding, Placed) and coding.rounds[0].bits > coding.room
        self.head_bytes = in_lines(8 * (2 + pieces + 1 + self.chunks * (1 + 2 * self.tie_count)))
        self.row_bytes = self.head_bytes + in_lines((sort.length + MARGIN) * self.words.nbytes)

    def phases(self) -> Phases[Pieces]:
        counts = [1 << level for level in range(self.pieces.bit_length() - 1)]
        steps: list[tuple[int, Callable[[Pieces, Index], None]]] = [
            (1, Pieces.begin),
            (self.chunks, Pieces.fill_chunk),
            *((count, partial(Pieces.halve, count=count)) for count in counts),
            (self.pieces, Pieces.sort_piece),
            (self.chunks, Pieces.drain_chunk),
            *[(self.chunks, Pieces.mend_chunk)] * bool(self.tie_count),
        ]
        return [(self.sort.rows * count, 1, partial(Pieces.unit, count=count, body=body)) for count, body in steps]

    def unit(self, unit: Index, count: int, body: Callable[[Pieces, Index], None]) -> None:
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
        self.use_huge_pages(SCRATCH, self.sort.rows * self.row_bytes)
        rounds = Rounds.of(self, self.row)
        self.code.store_words(self.head.pointer, rounds.first_scale(self.along) if rounds else ())
        write(self.borders, 0, as_var(0))
        write(self.borders, self.pieces, as_var(self.length))

    def fill_chunk(self, number: Index) -> None:
        start = step_start(self.code, self.length, self.chunk, number)
        is_lost = self.fill(self.entries, self.row, start, self.chunk, self._scale())
        write(self.flags, number, self.code.resize(is_lost, "i64"))

    def halve(self, number: Index, count: int) -> None:
        """A run of equal keys stays in one piece if it has further rounds to go."""
        code, width, rounds = self.code, self.pieces // count, Rounds.of(self, self.row)
        first = code.times(number, width)
        start, size = self._between(first, code.add(first, width))
        lesser = Quicksort(self.words).halve(self.entries.at(start), size, rounds.coding.place_bits if rounds else 0)
        write(self.borders, code.add(first, width // 2), code.binary("add", start, lesser))

    def sort_piece(self, number: Index) -> None:
        start, size = self._between(number, self.code.add(number, 1))
        Quicksort(self.words).sort(self.entries.at(start), size)
        if rounds := Rounds.of(self, self.row):
            rounds.finish(self.entries.at(start), size, self._scale())

    def drain_chunk(self, number: Index) -> None:
        self.drain(self.entries, self.row, step_start(self.code, self.length, self.chunk, number), self.chunk)

        def count(tie: Index, word: Var) -> None:
            for counts, found in zip(self._counts(tie), self._ties(number).count(word), strict=True):
                write(counts, number, found)

        self._if_lost(lambda: self._ties(number).each_word(count))

    def mend_chunk(self, number: Index) -> None:
        code, ties = self.code, self._ties(number)
        spare = Memory(code, self.allocate(4 * (self.chunk + LANES)), I32)

        def one_word(tie: Index, word: Var) -> None:
            less, equal = self._counts(tie)

            def ahead(other: Index) -> Var:
                is_earlier = code.compare("ugt" if self.sort.reverse else "ult", as_var(other), as_var(number))
                return code.binary("add", read(less, other), code.select(is_earlier, read(equal, other), as_var(0)))

            has_any = code.compare("ne", read(equal, number), 0)
            code.only_if(has_any, lambda: ties.write(spare, ties.count(word, spare)[1], self._sum(ahead)))

        self._if_lost(lambda: ties.each_word(one_word))

    def _ties(self, chunk: Index) -> Ties:
        return Ties(self, self.row, *(self.code.times(self.code.add(chunk, n), _CHUNK // LANES) for n in (0, 1)))

    def _counts(self, tie: Index) -> list[Memory]:
        return [self.flags.at(self.code.times(tie, 2 * self.chunks)).at(n * self.chunks) for n in (1, 2)]

    def _sum(self, of_chunk: Callable[[Index], Var]) -> Var:
        code = self.code
        return code.fold(0, self.chunks, [as_var(0)], lambda n, sums: [code.binary("add", sums[0], of_chunk(n))])[0]

    def _if_lost(self, body: Callable[[], None]) -> None:
        if self.tie_count:
            self.code.only_if(self.code.compare("ne", self._sum(partial(read, self.flags)), 0), body)
