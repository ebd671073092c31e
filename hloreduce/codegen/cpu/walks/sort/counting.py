"""Sorting long rows of keys of 8 or 16 bits by counting each key."""

from __future__ import annotations

from hloreduce.codegen.cpu.vectors import scalars
from hloreduce.codegen.cpu.vectors.measures import LANES, ceil_div
from hloreduce.codegen.cpu.vectors.memory import Memory
from hloreduce.codegen.cpu.vectors.pack import ONE_POINT, Pack
from hloreduce.codegen.cpu.vectors.points import step_start, steps
from hloreduce.codegen.cpu.vectors.scalars import read, write
from hloreduce.codegen.cpu.walks.frame import Phases
from hloreduce.codegen.cpu.walks.sort.coding import Bare, Placed
from hloreduce.codegen.cpu.walks.sort.rows import Rows
from hloreduce.codegen.cpu.walks.sort.schedule import table_size
from hloreduce.codegen.cpu.walks.sort.ties import Ties
from hloreduce.codegen.cpu.walks.walk import SCRATCH
from hloreduce.codegen.llvm.code import Code, Index, Type, Var, Vars, as_var, constant
from hloreduce.ir.sort import Sort
from hloreduce.ir.types import I32

_BLOCK = 1024


class Counting(Rows):
    """For each piece of a row, scratch memory has whether it must be mended, and then a table of counts."""

    def __init__(self, sort: Sort, coding: Bare | Placed, pieces: int, code: Code) -> None:
        super().__init__(sort, coding, code)
        self.pieces, self.keys, self.block = pieces, table_size(sort), min(_BLOCK, sort.length)
        self.row_bytes = 4 * max(pieces * (LANES + self.keys), (sort.length + LANES) * bool(self.tie_count))

    def phases(self) -> Phases[Counting]:
        return [(self.sort.rows * self.pieces, 1, Counting.count), (self.sort.rows, 1, Counting.spell_out)]

    def _piece(self, row: Index, piece: Index) -> Memory:
        start = self.code.offset(SCRATCH, "i8", self.code.times(row, self.row_bytes))
        return Memory(self.code, start, I32).at(self.code.times(piece, LANES + self.keys))

    def count(self, unit: Index) -> None:
        code, blocks = self.code, ceil_div(self.length, self.block)
        number, piece = code.digits(unit, [self.sort.rows, self.pieces])
        row, own = scalars.point_number(code, self.kept, number), self._piece(number, piece)
        entries, counts = self.words.list_at(code, self.allocate(4 * self.block)), own.at(LANES + self.keys // 2)
        steps(code, LANES + self.keys, LANES, lambda first: write(own, first, constant(Type("i32", LANES), 0)))

        def one_word(place: Index) -> None:
            key = code.resize(read(entries, place), "i64", signed=True)
            write(counts, key, code.binary("add", read(counts, key), 1))

        def one_block(block: Index) -> None:
            back = code.times(start := step_start(code, self.length, self.block, block), -1)
            is_lost = self.fill(entries.at(back), row, start, self.block, ())
            write(own, 0, code.binary("or", read(own, 0), code.resize(is_lost, "i32")))
            code.each(code.add(code.times(block, self.block), back), self.block, one_word)

        first, stop = (code.divide(code.times(code.add(piece, n), blocks), self.pieces) for n in (0, 1))
        code.each(first, stop, one_block)

    def spell_out(self, number: Index) -> None:
        """The last vector of a key runs over into the places of the next ones, where the row has room for that."""
        code, row = self.code, scalars.point_number(self.code, self.kept, number)

        def total(entry: Index) -> Var:
            def add(piece: Index, sums: Vars) -> Vars:
                return [code.binary("add", sums[0], code.resize(read(self._piece(number, piece), entry), "i64"))]

            return code.fold(0, self.pieces, [as_var(0)], add)[0]

        def one_key(key: Index, starts: Vars) -> Vars:
            stop = code.binary("add", starts[0], total(code.add(key, LANES)))
            values = self.decode(scalars.spread(code, code.add(key, -self.keys // 2)), row)

            def run(place: Var, pack: Pack) -> Var:
                limit = code.intrinsic("umin", stop, self.length + 1 - pack.count)

                def step(places: Vars) -> Vars:
                    self.put([code.part(value, 0, pack.lanes) for value in values], pack, row, places[0])
                    return [code.binary("add", places[0], pack.count)]

                return scalars.loop_while(code, [place], lambda places: code.compare("ult", places[0], limit), step)[0]

            run(run(starts[0], self.along), ONE_POINT)
            return [stop]

        code.fold(0, self.keys, [as_var(0)], one_key)
        code.only_if(
            self.tie_count > 0 and code.compare("ne", total(0), 0), lambda: Ties(self, row).mend(self._piece(number, 0))
        )
