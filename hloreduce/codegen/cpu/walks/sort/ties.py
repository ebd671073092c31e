"""Mending a row whose words were keys alone: values that share a key are written again, in their own order."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from hloreduce.codegen.cpu.vectors import scalars
from hloreduce.codegen.cpu.vectors.measures import LANES, ceil_div
from hloreduce.codegen.cpu.vectors.memory import Memory
from hloreduce.codegen.cpu.vectors.pack import ONE_POINT, Point
from hloreduce.codegen.cpu.vectors.points import step_start
from hloreduce.codegen.cpu.walks.select.ranks import list_lanes, tally, total_of
from hloreduce.codegen.cpu.walks.sort.coding import Bare
from hloreduce.codegen.cpu.walks.sort.points import Points
from hloreduce.codegen.llvm.code import Index, Type, Var, Vars, as_var, constant
from hloreduce.codegen.llvm.elementwise import emit_region
from hloreduce.ir.types import I32


@dataclass(frozen=True)
class Ties:
    """The points of a row from vector `first` on, up to `stop` or the end. A `spare` list has room for all of them."""

    points: Points
    row: Point
    first: Index = 0
    stop: Index | None = None

    def mend(self, spare: Memory) -> None:
        """A whole row."""

        def one_word(_: Index, word: Var) -> None:
            less, count = self.count(word, spare)
            self.write(spare, count, less)

        self.each_word(one_word)

    def each_word(self, body: Callable[[Index, Var], None]) -> None:
        """`body(number, word)` for each word that stands for several values."""
        assert isinstance(self.points.coding, Bare)
        code = self.points.code
        first, *others = emit_region(code, self.points.coding.ties, (), LANES)

        def turn(number: Index) -> None:
            word = first
            for other, each in enumerate(others, 1):
                word = code.select(code.compare("eq", as_var(number), other), each, word)
            body(number, word)

        code.each(0, 1 + len(others), turn)

    def count(self, word: Var, spare: Memory | None = None) -> Vars:
        """How many points have a lesser word, and how many this one. The places of those go to `spare`."""
        points, code, step = self.points, self.points.code, self.points.along.count

        def one_vector(number: Index, values: Vars) -> Vars:
            place = step_start(code, points.length, step, number)
            words, _ = points.encode(points.along, self.row, place)
            is_old = code.lanes_below(code.add(code.times(number, step), code.times(place, -1)), LANES)
            is_new = code.binary("xor", is_old, code.lanes_below(step, LANES))
            masks = [code.binary("and", is_new, code.compare(predicate, words, word)) for predicate in ("slt", "eq")]
            listed = list_lanes(Memory(code, spare.pointer, I32), values[2], masks[1], place) if spare else values[2]
            return [tally(code, values[0], masks[0]), tally(code, values[1], masks[1]), listed]

        stop, zeros = ceil_div(points.length, step), constant(Type("i32", LANES), 0)
        stop_here = stop if self.stop is None else code.at_most(self.stop, stop)
        tallies = code.fold(self.first, stop_here, [zeros, zeros, as_var(0)], one_vector)[:2]
        return [total_of(code, each) for each in tallies]

    def write(self, spare: Memory, count: Var, rank: Var) -> None:
        """Write the values of the listed places from `rank` on, within the row even if the input has changed."""
        points, code = self.points, self.points.code

        def one_value(number: Index) -> None:
            entry = code.add(count, code.add(code.times(number, -1), -1)) if points.sort.reverse else number
            place = code.resize(scalars.read(Memory(code, spare.pointer, I32), entry), "i64")
            values = scalars.at_point(points.reader, points.values, (*self.row, (points.axis, place)))
            points.put(values, ONE_POINT, self.row, code.at_most(code.add(rank, number), points.length - 1))

        code.only_if(code.compare("ne", count, 0), lambda: code.each(0, count, one_value))
