"""Ranking integer keys that lie in memory, a vector at a time. None of it depends on the order of the keys."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from hloreduce.codegen.cpu.vectors import scalars
from hloreduce.codegen.cpu.vectors.measures import LANES, ceil_div
from hloreduce.codegen.cpu.vectors.memory import Memory
from hloreduce.codegen.cpu.vectors.scalars import read, write
from hloreduce.codegen.llvm.code import POINTER, Code, Index, Type, Var, Vars, as_var, constant
from hloreduce.codegen.sizes import known

#: Keys are followed by this many of the greatest key, which lose every tie since they come last.
PADDING = 4 * LANES
_FEW = 2 * LANES  # so many keys are each compared with all the others
_LANES_OF_MASKS = "".join(
    f"\\{lane:02x}" for mask in range(256) for lane in sorted(range(8), key=lambda lane: not mask >> lane & 1)
)


@dataclass(frozen=True)
class Keys:
    """`count` keys in `memory`, and their padding. No key is outside `bounds`."""

    memory: Memory
    count: Index
    bounds: tuple[int, int]

    @property
    def code(self) -> Code:
        return self.memory.code

    @property
    def greatest(self) -> Var:
        return constant(Type(self.memory.scalar, LANES), self.bounds[1])

    def vector(self, number: Index) -> Var:
        return self.memory.at(self.code.times(number, LANES)).load(range(LANES))

    def vectors(self, together: int = 1) -> Index:
        """How many groups of vectors hold the keys."""
        step = together * LANES
        return self.code.divide(self.code.add(self.count, step - 1), step)

    def pad(self) -> None:
        for start in range(0, PADDING, LANES):
            write(self.memory, self.code.add(self.count, start), self.greatest)

    def _fold(self, first: Var, step: Callable[[Var, Var], Var], merge: Callable[[Var, Var], Var]) -> Var:
        """A fold of the vectors, as several chains that need not wait for each other."""
        chains = ceil_div(min(PADDING, known(self.count) or PADDING), LANES)

        def turn(number: Index, totals: Vars) -> Vars:
            start = self.code.times(number, chains)
            return [step(total, self.vector(self.code.add(start, n))) for n, total in enumerate(totals)]

        total, *others = self.code.fold(0, self.vectors(chains), [first] * chains, turn)
        for other in others:
            total = merge(total, other)
        return total

    def counted(self, predicate: str, key: Var) -> Var:
        """How many keys compare so with `key`. The padding counts too."""
        code, keys = self.code, self.code.splat(key, LANES)
        zeros, add = constant(Type("i32", LANES), 0), lambda x, y: code.binary("add", x, y)
        return total_of(
            code, self._fold(zeros, lambda total, x: tally(code, total, code.compare(predicate, x, keys)), add)
        )

    def of_rank(self, rank: Var, floor: Vars = ()) -> Vars:
        """The key of this rank, and how many keys are less. `floor` may be that pair for a rank that is no higher."""
        code = self.code
        if not isinstance(self.count, Var) and self.count <= _FEW:
            key = self._of_rank_among_few(rank, int(self.count))
            return [key, self.counted("slt", key)]
        lowest, highest = (constant(Type(self.memory.scalar), bound) for bound in self.bounds)
        low, less = floor or (lowest, as_var(0))

        def goes_on(values: Vars) -> Var:
            low, less, high, _ = values
            return code.binary("and", code.compare("ult", less, rank), code.compare("slt", low, high))

        def halve(values: Vars) -> Vars:
            low, less, high, probe = values
            is_above = code.compare("ule", passed := self.counted("sle", probe), rank)
            low, high = code.select(is_above, code.binary("add", probe, 1), low), code.select(is_above, high, probe)
            middle = code.binary("add", low, code.binary("lshr", code.binary("sub", high, low), 1))
            return [low, code.select(is_above, passed, less), high, middle]

        # The search ends once a probe falls between this key and the one before.
        low, less, *_ = scalars.loop_while(code, [low, less, highest, low], goes_on, halve)
        lows = code.splat(low, LANES)

        def smaller(x: Var, y: Var) -> Var:
            return code.intrinsic("smin", x, y)

        found = self._fold(
            self.greatest, lambda m, x: code.select(code.compare("sge", x, lows), smaller(m, x), m), smaller
        )
        return [_across(code, "smin", found), less]

    def _of_rank_among_few(self, rank: Var, count: int) -> Var:
        code, found = self.code, self.greatest
        others = [code.splat(read(self.memory, index), LANES) for index in range(count)]
        for keys in map(self.vector, range(ceil_div(count, LANES))):
            passed = constant(Type("i32", LANES), 0)
            for other in others:
                passed = tally(code, passed, code.compare("sle", other, keys))
            is_enough = code.compare("sgt", passed, scalars.spread(code, rank))
            found = code.select(is_enough, code.intrinsic("smin", found, keys), found)
        return _across(code, "smin", found)

    def find(self, key: Var, skipped: Var) -> Vars:
        """Where `key` stands after `skipped` others of its kind, and how many are left to skip: under 0 if found."""
        code, keys, vectors = self.code, self.code.splat(key, LANES), self.vectors()

        def look(values: Vars) -> tuple[Vars, Var]:
            number, left, _ = values
            found = scalars.bits_of(code, code.compare("eq", self.vector(number), keys))
            number, left = code.binary("add", number, 1), code.binary("sub", left, code.intrinsic("ctpop", found))
            return [number, left, found], code.binary(
                "and", code.compare("sge", left, 0), code.compare("ne", number, vectors)
            )

        def drop_first(values: Vars) -> Vars:
            return [code.binary("and", values[0], code.binary("sub", values[0], 1)), code.binary("sub", values[1], 1)]

        number, left, found = code.repeat([as_var(0), skipped, as_var(0)], look)
        earlier = code.select(
            code.compare("slt", left, 0), code.binary("add", left, code.intrinsic("ctpop", found)), as_var(0)
        )
        found, _ = scalars.loop_while(
            code, [found, earlier], lambda values: code.compare("ne", values[1], 0), drop_first
        )
        lane = code.intrinsic("cttz", found, constant(Type("i1"), 0))
        return [as_var(code.add(code.times(number, LANES), code.add(lane, -LANES))), left]

    def write_ranks(self, ranks: Memory) -> None:
        """The rank of each key, by counting those that come before it."""
        code = self.code

        def one_vector(number: Index) -> None:
            keys = self.vector(number)
            places = code.binary("add", scalars.spread(code, code.times(number, LANES)), scalars.LANE_NUMBERS)

            def one_other(index: Index, before: Vars) -> Vars:
                other = code.splat(read(self.memory, index), LANES)
                wins_tie = code.compare("slt", scalars.spread(code, index), places)
                is_before = code.select(wins_tie, code.compare("sle", other, keys), code.compare("slt", other, keys))
                return [tally(code, before[0], is_before)]

            (found,) = code.fold(0, self.count, [constant(places.type, 0)], one_other)
            write(ranks, code.times(number, LANES), found)

        code.each(0, self.vectors(), one_vector)


def tally(code: Code, counts: Var, mask: Var) -> Var:
    """One more in each lane of `mask`."""
    if code.traits.mask_registers:
        return code.select(mask, code.binary("add", counts, 1), counts)
    return code.binary("sub", counts, code.resize(mask, "i32", signed=True))


def total_of(code: Code, counts: Var) -> Var:
    return code.resize(_across(code, "add", counts), "i64")


def list_lanes(places: Memory, count: Var, mask: Var, first: Index, *, rare: bool = False) -> Var:
    """Put `first` plus each lane of `mask` after the `count` places of a list. Returns how many there are now.

    A table has the lanes of each mask of eight, so no branch depends on the keys, unless a lane is `rare`.
    """
    code, eight = places.code, Type("i8", 8)
    code.declarations.add(f'@lanes.of.masks = private constant [2048 x i8] c"{_LANES_OF_MASKS}"')

    def store(counts: Vars) -> Vars:
        (total,) = counts
        for start in range(0, LANES, 8):
            bits = scalars.bits_of(code, code.part(mask, start, 8))
            lanes = code.effect(
                eight, f"load {eight}, {code.offset(Var(POINTER, '@lanes.of.masks'), 'i64', bits)}, align 1"
            )
            base = code.splat(code.resize(as_var(code.add(first, start)), "i32"), 8)
            write(places, total, code.binary("add", code.resize(lanes, "i32"), base))
            total = code.binary("add", total, code.intrinsic("ctpop", bits))
        return [total]

    return (code.when(code.any_lane(mask), [count], store) if rare else store([count]))[0]


def _across(code: Code, name: str, lanes: Var) -> Var:
    return code.call(Type(lanes.type.scalar), f"llvm.vector.reduce.{name}.{lanes.type.suffix}", lanes)
