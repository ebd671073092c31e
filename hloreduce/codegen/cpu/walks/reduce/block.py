"""The innermost loops of a kernel: one block of one strip, combined in registers."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from hloreduce.codegen.cpu.vectors.axes import Axis
from hloreduce.codegen.cpu.vectors.combiner import Combiner, States
from hloreduce.codegen.cpu.vectors.measures import LANES, UNCACHED_BYTES, ceil_div, cost
from hloreduce.codegen.cpu.vectors.pack import Pack, Point, Reader, Turn
from hloreduce.codegen.cpu.walks.reduce import narrowing
from hloreduce.codegen.cpu.walks.reduce.narrowing import ByteSum, Position
from hloreduce.codegen.cpu.walks.reduce.nest import SHORT_AXIS
from hloreduce.codegen.cpu.walks.reduce.schedule import UNROLL_COST, Loops, Schedule
from hloreduce.codegen.llvm.code import Code, Index, Type, Var, Vars, as_var, constant, vector
from hloreduce.codegen.sizes import divides, known
from hloreduce.ir.builder import Builder
from hloreduce.ir.nodes import Region, Value
from hloreduce.ir.reduction import Order
from hloreduce.ir.views import LOAD, View

_MOST_PRODUCTS = 48  # in an unrolled loop


@dataclass(frozen=True)
class Loop:
    """`count` steps, at least one and at most `most`, each `scale` points along `axis`."""

    axis: Axis
    scale: int
    count: Index
    most: int


@dataclass(frozen=True)
class Block:
    """Emits the blocks of one stage. `carried` has the arguments of *map* for each vector of `pack`.

    The states are those of the vectors of each of the `turns`, one turn after another.
    """

    reader: Reader
    combine: Combiner
    schedule: Schedule
    loops: Loops
    pack: Pack
    carried: States
    narrow: Mapping[int, Position | ByteSum]
    prefetch: Callable[[Point], None]
    turns: Sequence[Turn]

    @property
    def _vectors(self) -> int:
        return len(self.turns) * len(self.pack.starts)

    @cached_property
    def _accumulate(self) -> Region:
        """*map* and then *combine* as one region, in which an addition can take in a multiplication."""
        stage, builder = self.combine.stage, Builder()
        state = tuple(Value(value.type) for value in stage.map.returns)
        returns = builder.inline(stage.combine, state + stage.map.returns)
        return replace(
            stage.map, arguments=stage.map.arguments + state, ops=(*stage.map.ops, *builder.ops), returns=returns
        )

    @property
    def _in_order(self) -> bool:
        """Whether lanes hold reduced points whose order matters, so that each pack must be combined at once."""
        return self.schedule.layout == "rows" and self.combine.stage.order is not Order.ANY

    def emit(self, point: Point, middle: Index, along: Index, states: States | None) -> States:
        """`states`, combined with the block whose place along the two inner reduced axes is given."""
        code, loops, schedule = self.combine.code, self.loops, self.schedule
        rows, row_point = self._cut(loops.middle, 1, schedule.block[0], middle)
        whole, left_over = divmod(loops.along.size, schedule.step)

        def row(here: Point, before: States | None) -> States:
            if not whole:
                return self._step(here, before, self._lanes(0, left_over * schedule.inner))
            steps, start = self._cut(loops.along, schedule.step, schedule.block[1], along)
            if schedule.unroll == 1 and not self._in_order:
                after = self._whole_or_last(steps, (*here, start), before)
            else:
                after = self._walk(
                    steps, (*here, start), before, self._step, UNROLL_COST if self._in_order else schedule.unroll
                )
            if known(left_over) == 0:
                return after
            # The last step overlaps the one before it, and the lanes that were already counted are masked.
            last: Point = (*here, (loops.along, loops.along.size - schedule.step))
            fresh = self._lanes((schedule.step - left_over) * schedule.inner, self.pack.size)
            if isinstance(along, int):
                return self._step(last, after, fresh)
            is_last = code.compare("eq", along, ceil_div(whole, schedule.block[1]) - 1)
            return self.combine.when(is_last, after, lambda: self._step(last, after, fresh))

        return self._walk(rows, (*point, row_point), states, row, UNROLL_COST)

    def _cut(self, axis: Axis, scale: int, most: int, number: Index) -> tuple[Loop, tuple[Axis, Index]]:
        """Piece `number` of an axis that is cut every `most` steps, and where it starts."""
        code, steps = self.combine.code, axis.size // scale
        longest = most if steps == most else min(most, known(steps) or most)
        count: Index = longest
        if not divides(longest, steps):
            count = code.at_most(code.add(code.times(number, -most), steps), most)
        return Loop(axis, scale, count, longest), (axis, code.times(number, most * scale))

    def _unrolls(self, loop: Loop, weight: int = 1) -> bool:
        stage = self.combine.stage
        views = [View.of(op) for op in stage.map.ops if op.name == LOAD]
        shuffles = sum(2 * min(self.pack.extent(view) // self.pack.size, SHORT_AXIS) for view in views)
        each = (cost(stage.map) + cost(stage.combine) + shuffles) * len(self.pack.starts) * weight
        if stage.adds_products:  # the turns share most of their loads
            if loop.axis is self.loops.unrolled:
                return True
            each = UNROLL_COST // _MOST_PRODUCTS * self._vectors * weight
        small = isinstance(loop.count, int) and loop.count <= SHORT_AXIS and loop.count * each <= UNROLL_COST
        return small or loop.most == 1

    def _walk(
        self,
        loop: Loop,
        point: Point,
        states: States | None,
        body: Callable[[Point, States | None], States],
        weight: int,
    ) -> States:
        def step(number: Index, before: States | None) -> States:
            return body((*point, (loop.axis, self.combine.code.times(number, loop.scale))), before)

        if self._unrolls(loop, weight):
            for number in range(loop.most - 1):
                states = step(number, states)
            return step(loop.most - 1, states)
        vectors = 1 if self._in_order else self._vectors
        return self.combine.fold(0, loop.count, states or self.combine.identity(vectors, self.pack.lanes), step)

    def _step(self, point: Point, states: States | None, fresh: Sequence[Var | bool] | None = None) -> States:
        """`states`, combined with one pack and all of the unrolled axis. Only the `fresh` lanes count."""
        unrolled = Loop(self.loops.unrolled, 1, self.schedule.unroll, self.schedule.unroll)
        if fresh is None and not self._in_order:
            return self._innermost(unrolled, point, states)
        mapped = list(self._innermost(unrolled, point, None))
        masks = fresh or self._lanes(0, self.pack.size)
        if self._in_order:
            return self.combine(states, self._across_lanes(list(map(self._mask, mapped, masks))))
        if states is None:
            return list(map(self._mask, mapped, masks))
        return [
            self.combine([before], [self._mask(state, mask)])[0] if mask else before
            for before, state, mask in zip(states, mapped, masks, strict=True)
        ]

    def _lanes(self, first: int, stop: int) -> list[Var | bool]:
        """For each vector, a mask of these lanes of the pack; or whether it has them, if it has all or none."""
        code, lanes = self.combine.code, self.pack.lanes

        def mask(start: int) -> Var | bool:
            if known(first) is None:
                return code.binary("xor", code.lanes_below(first, lanes, start), 1)
            flags = [lane in range(first, stop) for lane in range(start, start + lanes)]
            return all(flags) or (any(flags) and vector("i1", flags))

        return list(map(mask, self.pack.starts)) * len(self.turns)

    def _mask(self, state: Vars, mask: Var | bool) -> Vars:
        (identity,) = self.combine.identity(1, state[0].type.lanes)
        if isinstance(mask, bool):
            return state if mask else identity
        return [self.combine.code.select(mask, *pair) for pair in zip(state, identity, strict=True)]

    def _across_lanes(self, states: States) -> States:
        """All lanes, combined in order into the first lane of one vector."""
        code = self.combine.code
        for _ in range((len(states) * LANES).bit_length() - 1):
            pairs = list(zip(states[::2], states[1::2] or states, strict=True))
            even, odd = (
                [[code.shuffle(x, y, range(first, 2 * LANES, 2)) for x, y in zip(a, b, strict=True)] for a, b in pairs]
                for first in (0, 1)
            )
            states = self.combine(even, odd)
        return [self._mask(states[0], vector("i1", (lane == 0 for lane in range(LANES))))]

    def _whole_or_last(self, loop: Loop, point: Point, states: States | None) -> States:
        """`_innermost`. An unrolled loop reads distant rows fastest, so only a short last block has none."""
        whole = replace(loop, count=loop.most)
        is_cached = all(source.tensor.nbytes < UNCACHED_BYTES for source in self.combine.stage.map.captures())
        if self.schedule.layout == "rows" or is_cached or self._unrolls(loop) or not self._unrolls(whole):
            return self._innermost(loop, point, states)
        code, start = self.combine.code, states or self.combine.identity(self._vectors, self.pack.lanes)
        is_whole, is_short = (code.compare(predicate, as_var(loop.count), loop.most) for predicate in ("eq", "ne"))
        after = self.combine.when(is_whole, start, lambda: self._innermost(whole, point, states))
        return self.combine.when(is_short, after, lambda: self._innermost(loop, point, states))

    def _innermost(self, loop: Loop, point: Point, states: States | None) -> States:
        """`states`, combined with the packs along `loop`, narrowing what can be."""
        code, stage, lanes = self.combine.code, self.combine.stage, self.pack.lanes
        unrolls = self._unrolls(loop)

        def mapped(number: Index, before: States | None = None) -> States:
            """The states of one step. Those of a sum of products are added to what came `before`."""
            here: Point = (*point, (loop.axis, code.times(number, loop.scale)))
            at, own = here, Turn()
            if unrolls and loop.axis is self.loops.unrolled and isinstance(number, int):
                at, own = point, ((loop.axis, number),)
            region, earlier, found = self._accumulate if before else stage.map, iter(before or ()), list[Vars]()
            for turn in self.turns:
                self.prefetch((*here, *turn))
                arguments = [[*carried, *next(earlier, ())] for carried in self.carried]
                found += self.reader.evaluate(region, arguments, self.pack, at, (*turn, *own))
            return found

        def run(first: int, before: States | None, step: Callable[[Index, States | None], States]) -> States:
            if unrolls:
                for number in range(first, loop.most - 1):
                    before = step(number, before)
                return step(loop.most - 1, before)
            start = before or self.combine.identity(self._vectors, lanes)
            if first and known(loop.count) is None:
                more = code.compare("ugt", as_var(loop.count), first)
                return self.combine.when(more, start, lambda: self.combine.fold(first, loop.count, start, step))
            return self.combine.fold(first, loop.count, start, step)

        parts = {n: p for n, p in self.narrow.items() if isinstance(p, ByteSum) or loop.axis.stride(p.view)}
        if stage.adds_products:
            return run(0, states, mapped)
        if not parts or loop.most == 1:
            return run(0, states, lambda number, before: self.combine(before, mapped(number)))
        assert loop.most <= narrowing.MOST_STEPS
        narrow = _Narrow(code, parts, narrowing.part_bytes(stage, parts), loop)
        first = mapped(0)
        verdicts = narrow.verdicts(lanes)
        last = run(
            1, narrow.encode(first, 0), lambda i, before: self.combine(before, narrow.encode(mapped(i), i), verdicts)
        )
        return self.combine(states, narrow.decode(last, first))


@dataclass(frozen=True)
class _Narrow:
    """The states of one loop, with `parts` held in `sizes` bytes."""

    code: Code
    parts: Mapping[int, Position | ByteSum]
    sizes: Sequence[int]
    loop: Loop

    def verdicts(self, lanes: int) -> dict[Value, Var]:
        positions = [part for part in self.parts.values() if isinstance(part, Position)]
        return {value: constant(Type("i1", lanes), holds) for p in positions for value, holds in p.verdicts.items()}

    def encode(self, states: States, number: Index) -> States:
        def narrow(n: int, value: Var) -> Var:
            type_ = value.type.of(f"i{8 * self.sizes[n]}")
            if isinstance(self.parts[n], ByteSum):
                return self.code.resize(value, type_.scalar)
            if isinstance(number, int):
                return constant(type_, number)
            return self.code.splat(self.code.resize(as_var(number), type_.scalar), type_.lanes)

        return [[narrow(n, value) if n in self.parts else value for n, value in enumerate(state)] for state in states]

    def decode(self, states: States, first: States) -> States:
        def widen(n: int, value: Var, origin: Var) -> Var:
            part = self.parts[n]
            wide = self.code.resize(value, origin.type.scalar, signed=isinstance(part, ByteSum) and part.signed)
            if isinstance(part, ByteSum):
                return wide
            stride = self.loop.axis.stride(part.view) * self.loop.scale
            return self.code.binary("add", origin, self.code.binary("mul", wide, stride))

        return [
            [widen(n, value, origins[n]) if n in self.parts else value for n, value in enumerate(state)]
            for state, origins in zip(states, first, strict=True)
        ]
