"""The rounds after the first: each run of words with equal keys gets new ones, and is sorted again.

A key that is too long for a word is measured from the least of its run, and loses its last bits. So small integers of
a wide type take one round, and the runs that are left have keys that lie much closer together.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

from hloreduce.codegen.cpu.ordering.quicksort import Quicksort, leading_zeros
from hloreduce.codegen.cpu.vectors import scalars
from hloreduce.codegen.cpu.vectors.memory import Memory
from hloreduce.codegen.cpu.vectors.pack import Pack, Point
from hloreduce.codegen.cpu.vectors.scalars import read, write
from hloreduce.codegen.cpu.walks.sort.coding import Placed, Round
from hloreduce.codegen.cpu.walks.sort.points import Points
from hloreduce.codegen.llvm.code import I64, Index, Type, Var, Vars, as_var, constant
from hloreduce.ir import types

_LANES = 8
_BOUNDS = "umin", "umax"
_MOST_TURNS = 3  # that one key takes, since a word has room for 31 of its bits at least


@dataclass(frozen=True)
class Rounds:
    points: Points
    coding: Placed
    row: Point

    @staticmethod
    def of(points: Points, row: Point) -> Rounds | None:
        """None if the first words settle the order."""
        coding = points.coding
        return Rounds(points, coding, row) if isinstance(coding, Placed) and not coding.is_decisive else None

    def first_scale(self, pack: Pack) -> Vars:
        """The scale of the row, or a vector of them for a pack that lies across rows."""
        points, first = self.points, self.coding.rounds[0]
        if first.bits <= self.coding.room:
            return ()

        def one_vector(place: Index, bounds: Vars) -> Vars:
            (key,) = points.reader.evaluate(first.key, [()], pack, (*self.row, (points.axis, place)))[0]
            used = [min(lane, pack.count - 1) for lane in range(pack.lanes)]
            return self._widened(bounds, points.code.shuffle(key, key, used))

        if pack is points.along:
            return self._scale(self._overall(points.fold_along(0, points.length, _no_bounds(pack.lanes), one_vector)))
        return self._scale(points.code.fold(0, points.length, _no_bounds(pack.lanes), one_vector))

    def _widened(self, bounds: Vars, key: Var) -> Vars:
        return [self.points.code.intrinsic(name, bound, key) for name, bound in zip(_BOUNDS, bounds, strict=True)]

    def _overall(self, bounds: Vars) -> Vars:
        pairs = zip(_BOUNDS, bounds, strict=True)
        return [self.points.code.call(I64, f"llvm.vector.reduce.{name}.{x.type.suffix}", x) for name, x in pairs]

    def _scale(self, bounds: Vars) -> Vars:
        code, (low, high) = self.points.code, bounds
        spare = leading_zeros(code, code.binary("sub", high, low))
        return [low, code.intrinsic("usub.sat", constant(low.type, 64 - self.coding.room), spare)]

    def _following(self, number: Index, scale: Vars) -> Var:
        """The round for the runs that this one leaves."""
        code = self.points.code
        return as_var(code.add(number, code.resize(code.compare("eq", scale[1], 0), "i64") if scale else 1))

    def finish(self, entries: Memory, count: Index, scale: Vars) -> None:
        """Put right a list that is sorted by the words of the first round. A stack has the lists that are under way."""
        code, rounds = self.points.code, self.coding.rounds
        highest = _MOST_TURNS * len(rounds)  # which only an input that changes meanwhile could pass
        stack = Memory(code, self.points.allocate(8 * 3 * (highest + 1)), types.I64)

        def push(height: Index, start: Index, stop: Index, number: Var) -> Var:
            code.store_words(stack.at(code.times(height, 3)).pointer, [as_var(start), as_var(stop), number])
            goes_on = code.resize(code.compare("ult", number, len(rounds)), "i64")
            return as_var(code.at_most(code.add(height, goes_on), highest))

        def step(heights: Vars) -> Vars:
            top = stack.at(code.times(below := code.binary("sub", heights[0], 1), 3))
            start, stop, number = (read(top, field) for field in range(3))
            first = self._next(entries, start, stop, "ult")

            def one_run(_: Vars) -> Vars:
                end = code.intrinsic("umin", code.binary("add", self._next(entries, first, stop, "uge"), 1), stop)
                write(top, 0, end)
                run, size, following = entries.at(first), code.binary("sub", end, first), [number]
                for each, round_ in enumerate(rounds):
                    rewrite = partial(self._rewrite, round_, each, run, size)
                    following = list(code.when(code.compare("eq", number, each), following, rewrite))
                Quicksort(self.coding.words).sort(run, size)
                return [push(heights[0], first, end, following[0])]

            return code.when(code.compare("ult", code.binary("add", first, 1), stop), [below], one_run)

        first = [push(0, 0, count, self._following(0, scale))]
        scalars.loop_while(code, first, lambda heights: code.compare("ne", heights[0], 0), step)

    def _next(self, entries: Memory, start: Var, stop: Var, predicate: str) -> Var:
        """The first word whose key is ("ult") or is not ("uge") that of the next. None is `stop` - 1 or more."""
        code = self.points.code

        def look(values: Vars) -> tuple[Vars, Var]:
            here, after = (entries.at(values[0]).at(shift).load(range(_LANES)) for shift in (0, 1))
            found = code.compare(predicate, code.binary("xor", here, after), 1 << self.coding.place_bits)
            bits = code.binary("or", scalars.bits_of(code, found), 1 << _LANES)
            place = code.binary("add", values[0], code.intrinsic("cttz", bits, constant(Type("i1"), 0)))
            goes_on = code.binary("and", code.compare("eq", bits, 1 << _LANES), code.compare("ult", place, stop))
            return [code.binary("add", values[0], _LANES), place], goes_on

        return code.repeat([start, start], look)[1]

    def _rewrite(self, round_: Round, number: int, run: Memory, size: Var, _: Vars) -> Vars:
        """Give a run the words of a round, and return the round that follows."""
        points, code = self.points, self.points.code
        vectors = code.divide(code.add(size, _LANES - 1), _LANES)

        def keys(vector: Index) -> tuple[Var, Var, Memory]:
            start = code.times(vector, _LANES)
            exists = code.lanes_below(code.binary("sub", size, start), _LANES)
            words = code.select(exists, run.at(start).load(range(_LANES)), code.splat(read(run, start), _LANES))
            places = points.places_of(words)
            return points.at_places(round_.key, self.row, places)[0], places, run.at(start).only(exists)

        def one_vector(vector: Index) -> None:
            key, places, home = keys(vector)
            home.store(points.join(key, places, scale), range(_LANES))

        scale: Vars = ()
        if round_.bits > self.coding.room:
            bounds = code.fold(0, vectors, _no_bounds(_LANES), lambda n, so_far: self._widened(so_far, keys(n)[0]))
            scale = self._scale(self._overall(bounds))
        code.each(0, vectors, one_vector)
        return [self._following(number, scale)]


def _no_bounds(lanes: int) -> Vars:
    return [constant(Type("i64", lanes), bound) for bound in (-1, 0)]
