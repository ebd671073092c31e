"""The kernel of a `hloreduce.selection`. It finds the place of each rank from the keys alone, and runs *map* there.

A row's keys are computed a block at a time into the thread's memory. For the *first* k ranks, the k-th least among the
minima of interleaved groups is a bound that few keys pass, and those are ranked. Any other rank is found by halving the
range of the keys and counting; in a long row, after a *sample* has narrowed them down. For many ranks, the keys are
sorted.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from hloreduce.codegen.cpu.ordering.quicksort import MARGIN, Quicksort
from hloreduce.codegen.cpu.ordering.words import NARROW, WIDE
from hloreduce.codegen.cpu.vectors import scalars
from hloreduce.codegen.cpu.vectors.axes import Axis
from hloreduce.codegen.cpu.vectors.measures import LANES, ceil_div
from hloreduce.codegen.cpu.vectors.memory import Memory
from hloreduce.codegen.cpu.vectors.pack import Pack
from hloreduce.codegen.cpu.vectors.scalars import read, write
from hloreduce.codegen.cpu.walks.frame import Frame, emit_work
from hloreduce.codegen.cpu.walks.select.ranks import PADDING, Keys, list_lanes, tally, total_of
from hloreduce.codegen.cpu.walks.select.schedule import SelectionSchedule
from hloreduce.codegen.cpu.walks.tasks import TASK_POINTS
from hloreduce.codegen.cpu.walks.walk import Work
from hloreduce.codegen.llvm.code import Code, Index, Traits, Type, Var, Vars, as_var, constant
from hloreduce.codegen.sizes import divides
from hloreduce.ir.rewrite import prune
from hloreduce.ir.selection import Selection
from hloreduce.ir.types import I32, I64

_SAMPLE = 4096
_MARGIN = 2 * math.isqrt(_SAMPLE)  # four standard deviations of a rank in the sample
_GOLDEN = 0x9E3779B97F4A7C15


def emit_phases(selection: Selection, schedule: SelectionSchedule, traits: Traits) -> Work:
    phase = selection.rows, ceil_div(TASK_POINTS, selection.length + PADDING), _Rows.one_row
    return emit_work(selection, traits, partial(_Rows, selection, schedule), [phase])


class _Rows(Frame):
    """A *place* counts in the order in which the row is read."""

    def __init__(self, selection: Selection, schedule: SelectionSchedule, code: Code) -> None:
        super().__init__(selection, code)
        self.selection, self.schedule = selection, schedule
        wide = I64 if selection.map.returns[0].element.bits > 32 else I32
        lists = {"block": (wide, schedule.block + schedule.groups)}
        if schedule.method == "first":
            most = 2 * selection.count + 2 * LANES + schedule.block
            lists |= {"minima": (wide, schedule.groups), "kept": (wide, most)}
            lists |= dict.fromkeys(("passing", "places", "ranks", "order"), (I32, most))
        elif schedule.method == "sample":
            lists |= {"sample": (wide, _SAMPLE), "passing": (I32, schedule.block), "kept": (wide, selection.length)}
        elif schedule.method == "sort":
            lists |= {"sorted": (wide, selection.length + MARGIN)}
        # A list has room in front for a vector that steps back, and behind for padding.
        self.lists = {
            name: Memory(code, self.allocate((LANES + length + PADDING) * element.dtype.itemsize), element).at(LANES)
            for name, (element, length) in lists.items()
        }
        *self.kept, self.axis = (Axis(size, (number,)) for number, size in enumerate(selection.sizes))
        self.length = selection.length
        key, *values = selection.map.returns
        self.key, self.values = (prune(replace(selection.map, returns=each)) for each in ((key,), tuple(values)))
        self.bounds = int(key.element.bounds[0]), int(key.element.bounds[1])

    def one_row(self, row: Index) -> None:
        self.row, self.point = row, scalars.point_number(self.code, self.kept, row)
        {"first": self.first, "halve": self.halve, "sample": self.sample, "sort": self.sort}[self.schedule.method]()

    def _keys(self, name: str, count: Index) -> Keys:
        return Keys(self.lists[name], count, self.bounds)

    def _from_start(self, place: Index, count: int = 1) -> Index:
        """Where `count` places begin along the axis."""
        return self.code.add(self.code.times(place, -1), self.length - count) if self.selection.reverse else place

    def _widened(self, key: Var) -> Var:
        return self.code.resize(key, self.lists["block"].scalar, signed=True)

    def _fill(self, name: str, start: Index, count: Index) -> Keys:
        """A list of the keys of `count` places."""
        code, keys = self.code, self._keys(name, count)
        pack = Pack(self.axis, min(LANES, self.length), Axis(1), LANES)

        def one_vector(number: Index) -> None:
            place = code.add(start, code.times(number, LANES))
            place = place if divides(LANES, self.length) else code.at_most(place, self.length - pack.count)
            point = (*self.point, (self.axis, self._from_start(place, pack.count)))
            (key,) = self.reader.evaluate(self.key, [()], pack, point)[0]
            if self.selection.reverse:
                key = code.shuffle(key, key, [max(pack.count - 1 - lane, 0) for lane in range(LANES)])
            write(keys.memory, code.add(place, code.times(start, -1)), self._widened(key))

        code.each(0, keys.vectors(), one_vector)
        keys.pad()
        return keys

    def _block(self, number: Index) -> tuple[Keys, Index]:
        code, size = self.code, self.schedule.block
        start = code.times(number, size)
        count = size if divides(size, self.length) else code.at_most(code.add(code.times(start, -1), self.length), size)
        return self._fill("block", start, count), start

    def _blocks(self, values: Vars, body: Callable[[Keys, Index, Vars], Vars]) -> Vars:
        blocks = ceil_div(self.length, self.schedule.block)
        return self.code.fold(0, blocks, values, lambda number, current: body(*self._block(number), current))

    def _put(self, number: Index, place: Var) -> None:
        """Write result `number` of the row. The limit holds it within the row even if the input changes meanwhile."""
        code = self.code
        point = (*self.point, (self.axis, self._from_start(code.at_most(place, self.length - 1))))
        at = code.add(code.times(self.row, self.selection.count), number)
        for result, value in zip(self.results, scalars.at_point(self.reader, self.values, point), strict=True):
            result.at(at).store(value, [0])

    def first(self) -> None:
        code, lists, wanted = self.code, self.lists, self.selection.count
        keys = self._candidates() if self.schedule.groups else self._fill("kept", 0, self.length)
        keys.write_ranks(lists["ranks"])

        def enter(index: Index) -> None:
            place = read(lists["places"], index) if self.schedule.groups else code.resize(as_var(index), "i32")
            write(lists["order"], code.resize(read(lists["ranks"], index), "i64"), place)

        code.each(0, keys.count, enter)
        code.each(0, wanted, lambda rank: self._put(rank, code.resize(read(lists["order"], rank), "i64")))

    def _candidates(self) -> Keys:
        """Few keys, in the order of their places, among which are the first ranks."""
        code, wanted, last = self.code, self.selection.count, as_var(self.selection.count - 1)
        minima = self._keys("minima", self.schedule.groups)
        code.each(0, minima.vectors(), lambda n: write(minima.memory, code.times(n, LANES), minima.greatest))
        minima.pad()
        self._blocks([], partial(self._lower_minima, minima))

        def prune_(values: Vars) -> Vars:
            (kept := self._keys("kept", values[0])).pad()
            bound = kept.of_rank(last)[0]
            return [self._sift(kept, partial(read, self.lists["places"]), as_var(0), bound), bound]

        def one_block(keys: Keys, start: Index, values: Vars) -> Vars:
            def places(at: Index) -> Var:
                return code.resize(as_var(code.add(start, at)), "i32")

            count = self._sift(keys, places, *values, rare=self.length > 128 * wanted)
            return code.when(code.compare("ugt", count, 2 * wanted + 2 * LANES), [count, values[1]], prune_, rare=True)

        values = [as_var(0), minima.of_rank(last)[0]]
        is_whole = self.schedule.block == self.length
        count, _ = (
            one_block(self._keys("block", self.length), 0, values) if is_whole else self._blocks(values, one_block)
        )
        return self._keys("kept", code.intrinsic("umax", count, wanted))

    def _lower_minima(self, minima: Keys, keys: Keys, _: Index, nothing: Vars) -> Vars:
        code, across = self.code, self.schedule.groups // LANES
        if across * LANES > PADDING:
            code.each(
                0, across, lambda n: write(keys.memory, code.add(keys.count, code.times(n, LANES)), keys.greatest)
            )

        def one_vector(number: Index) -> None:
            def lower(turn: Index, least: Vars) -> Vars:
                return [code.intrinsic("smin", least[0], keys.vector(code.add(code.times(turn, across), number)))]

            (least,) = code.fold(0, keys.vectors(across), [minima.vector(number)], lower)
            write(minima.memory, code.times(number, LANES), least)

        code.each(0, across, one_vector)
        return nothing

    def _sift(self, keys: Keys, places: Callable[[Index], Var], count: Var, bound: Var, *, rare: bool = False) -> Var:
        """Keep the keys up to `bound`. Once there are enough, a later one that only ties with it cannot be needed."""
        code, bounds, vectors = self.code, self.code.splat(bound, LANES), keys.vectors()

        def step(predicate: str, values: Vars) -> Vars:
            number, passed = values
            mask = code.compare(predicate, keys.vector(number), bounds)
            passed = list_lanes(self.lists["passing"], passed, mask, code.times(number, LANES), rare=rare)
            return [code.binary("add", number, 1), passed]

        def has_more(values: Vars) -> Var:
            return code.compare("ne", values[0], vectors)

        def lacks(values: Vars) -> Var:
            is_short = code.compare("ult", code.binary("add", count, values[1]), self.selection.count)
            return code.binary("and", has_more(values), is_short)

        values = scalars.loop_while(code, [as_var(0), as_var(0)], lacks, partial(step, "sle"))
        _, passed = scalars.loop_while(code, values, has_more, partial(step, "slt"))
        return self._keep(count, passed, kept=partial(read, keys.memory), places=places)

    def _keep(self, count: Var, passed: Var, **lists: Callable[[Index], Var]) -> Var:
        """Lengthen `lists` from `count`, by what their functions give for each of the places that have passed."""
        code = self.code

        def one_place(number: Index) -> None:
            place = code.resize(read(self.lists["passing"], number), "i64")
            for name, entry in lists.items():
                write(self.lists[name], code.add(count, number), entry(place))

        code.only_if(code.compare("ne", passed, 0), lambda: code.each(0, passed, one_place))
        return code.binary("add", count, passed)

    def _each_rank(self, values: Vars, find: Callable[[Var, Vars], Vars]) -> None:
        """`find(rank, values)` gives the place of a rank, and then the values for the next."""
        code, count, ranks = self.code, self.selection.count, self.selection.ranks
        assert ranks is not None

        def one_rank(number: Index, before: Vars) -> Vars:
            given = read(self.reader.sources[ranks], code.add(code.times(self.row, count), number))
            rank = code.intrinsic(
                "smin", code.intrinsic("smax", code.resize(given, "i64", signed=True), 0), self.length - 1
            )
            place, *rest = code.when(code.compare("ne", rank, before[0]), before[1:], lambda last: find(rank, last[1:]))
            self._put(number, place)
            return [rank, place, *rest]

        code.fold(0, count, [as_var(-1), as_var(0), *values], one_rank)

    def halve(self) -> None:
        code, keys = self.code, self._fill("block", 0, self.length)
        lowest = [constant(Type(keys.memory.scalar), self.bounds[0]), as_var(0)]

        def find(rank: Var, last: Vars) -> Vars:
            is_lower = code.compare("ult", rank, last[1])
            key, less = keys.of_rank(rank, [code.select(is_lower, x, y) for x, y in zip(lowest, last, strict=True)])
            return [keys.find(key, code.binary("sub", rank, less))[0], key, less]

        self._each_rank(lowest, find)

    def sort(self) -> None:
        code, keys, ordered = self.code, self._fill("block", 0, self.length), self.lists["sorted"]
        code.each(0, keys.vectors(), lambda number: write(ordered, code.times(number, LANES), keys.vector(number)))
        Quicksort(WIDE if ordered.element == I64 else NARROW).sort(ordered, self.length)

        def find(rank: Var, _: Vars) -> Vars:
            key = read(ordered, rank)
            has_twin = code.compare("eq", key, read(ordered, code.intrinsic("usub.sat", rank, 1)))
            (less,) = code.when(has_twin, [rank], lambda _: [keys.counted("slt", key)])
            return keys.find(key, code.binary("sub", rank, less))[:1]

        self._each_rank([], find)

    def sample(self) -> None:
        code, no_key = self.code, constant(Type(self.lists["block"].scalar), 0)

        def find(rank: Var, bracket: Vars) -> Vars:
            def misses(edges: Vars) -> Var:
                return code.binary("or", code.compare("ult", rank, edges[2]), code.compare("uge", rank, edges[5]))

            # If the sample misleads, the second bracket is the whole range.
            def narrow(values: Vars) -> Vars:
                return [*self._bracket(rank, values[6]), constant(Type("i1"), 1)]

            bracket = scalars.loop_while(code, [*bracket, constant(Type("i1"), 0)], misses, narrow)[:6]
            low, high, below_low, up_to_low, below_high, _ = bracket
            is_low = code.compare("ult", rank, up_to_low)

            def between(_: Vars) -> Vars:
                kept = self._keys("kept", code.binary("sub", below_high, up_to_low))
                key, less = kept.of_rank(code.binary("sub", rank, up_to_low), [low, as_var(0)])
                return [key, code.binary("add", less, up_to_low)]

            at_edge = [code.select(is_low, low, high), code.select(is_low, below_low, below_high)]
            is_between = code.binary("and", code.compare("uge", rank, up_to_low), code.compare("ult", rank, below_high))
            key, less = code.when(is_between, at_edge, between)
            return [self._find(key, code.binary("sub", rank, less)), *bracket]

        self._each_rank([no_key, no_key, *[as_var(0)] * 4], find)

    def _bracket(self, rank: Var, is_whole: Var) -> Vars:
        """Two keys about a rank, and how many keys are below and up to each. Those strictly between are kept."""
        code, sample, stride = self.code, self._keys("sample", _SAMPLE), self.length // _SAMPLE

        def draw(number: Index) -> None:
            jitter = code.binary("urem", code.binary("lshr", code.binary("mul", as_var(number), _GOLDEN), 32), stride)
            place = code.add(code.binary("udiv", as_var(code.times(number, self.length)), _SAMPLE), jitter)
            write(
                sample.memory,
                number,
                self._widened(scalars.at_point(self.reader, self.key, (*self.point, (self.axis, place)))[0]),
            )

        def edge(shift: int, bound: int) -> Var:
            at = code.binary("add", code.binary("udiv", code.binary("mul", rank, _SAMPLE), self.length), shift)
            is_inside = code.select(is_whole, 0, code.compare("ult", at, _SAMPLE))
            return code.when(
                is_inside, [constant(Type(sample.memory.scalar), bound)], lambda _: sample.of_rank(at)[:1]
            )[0]

        code.each(0, _SAMPLE, draw)
        sample.pad()
        low, high = edge(-_MARGIN, self.bounds[0]), edge(_MARGIN, self.bounds[1])
        lows, highs = code.splat(low, LANES), code.splat(high, LANES)

        def one_block(keys: Keys, _: Index, values: Vars) -> Vars:
            def one_vector(number: Index, values: Vars) -> Vars:
                found = keys.vector(number)
                masks = [code.compare(p, found, x) for p, x in (("slt", lows), ("sgt", lows), ("sle", highs))]
                inside = code.binary("and", masks[1], code.compare("slt", found, highs))
                passed = list_lanes(self.lists["passing"], values[0], inside, code.times(number, LANES))
                return [passed, *map(partial(tally, code), values[1:], masks)]

            passed, *tallies = code.fold(0, keys.vectors(), [as_var(0), *values[1:]], one_vector)
            return [self._keep(values[0], passed, kept=partial(read, keys.memory)), *tallies]

        count, *tallies = self._blocks([as_var(0), *[constant(Type("i32", LANES), 0)] * 3], one_block)
        self._keys("kept", count).pad()
        below_low, above_low, up_to_high = (total_of(code, each) for each in tallies)
        up_to_low = code.binary("sub", as_var(ceil_div(self.length, LANES) * LANES), above_low)
        up_to_high = code.select(is_whole, self.length, up_to_high)
        return [low, high, below_low, up_to_low, code.binary("add", up_to_low, count), up_to_high]

    def _find(self, key: Var, skipped: Var) -> Var:
        """The place of `key`, after `skipped` others of its kind."""
        code, blocks = self.code, ceil_div(self.length, self.schedule.block)

        def one_block(values: Vars) -> tuple[Vars, Var]:
            keys, start = self._block(values[0])
            (place, left), number = keys.find(key, values[1]), code.binary("add", values[0], 1)
            goes_on = code.binary("and", code.compare("sge", left, 0), code.compare("ne", number, blocks))
            return [number, left, as_var(code.add(start, place))], goes_on

        return code.repeat([as_var(0), skipped, as_var(0)], one_block)[2]
