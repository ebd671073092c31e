"""The method *tables*: each chunk of the updates goes into a table of its own, and those are combined in order."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from hloreduce.codegen.cpu.vectors import scalars
from hloreduce.codegen.cpu.vectors.axes import Axis
from hloreduce.codegen.cpu.vectors.measures import LANES, ceil_div, in_lines
from hloreduce.codegen.cpu.vectors.memory import Memory
from hloreduce.codegen.cpu.vectors.pack import Pack, Point
from hloreduce.codegen.cpu.vectors.scalars import point_number, read
from hloreduce.codegen.cpu.walks.frame import Phases
from hloreduce.codegen.cpu.walks.segments.method import Method, regroup
from hloreduce.codegen.cpu.walks.segments.schedule import FEW_PARTS, FEW_TABLES
from hloreduce.codegen.cpu.walks.tasks import TASK_POINTS
from hloreduce.codegen.cpu.walks.walk import SCRATCH
from hloreduce.codegen.llvm.code import Code, Index, Type, Var, Vars, as_var, constant
from hloreduce.codegen.sizes import known, least
from hloreduce.ir.segments import Segments
from hloreduce.ir.types import I32, I64

_FEW_RUNS = 4  # in a vector of updates; with more, each update goes to the table alone
_BLOCK = 16  # vectors of updates


class Tables(Method):
    """A table has an array for each part of the state. In it, a line of a row is padded to whole vectors.

    In a large batch with one chunk for each member, a thread takes whole members, and all through one table of its own.
    """

    def __init__(self, segments: Segments, code: Code, chunks: int) -> None:
        super().__init__(segments, code)
        self.chunks, last = chunks, self.row_axes[-1].size
        self.line = ceil_div(last, self.lanes) * self.lanes
        self.pitch = self.width // last * self.line
        self.elements = in_lines(self.count * self.pitch + LANES)
        table_bytes = self.elements * self.state_bytes
        self.own_table = self.allocate(table_bytes) if self.batch > FEW_TABLES and chunks == 1 else None
        self.scratch_bytes = 0 if self.own_table else self.batch * chunks * table_bytes

    def phases(self) -> Phases[Any]:
        fill = (
            self.batch * self.chunks,
            ceil_div(TASK_POINTS * self.chunks, self.updates * self.width),
            Tables._fill,
        )
        merge: Callable[[Tables, Index, Index], None]
        if self.width == 1:
            units, points, merge = ceil_div(self.count, LANES), least(self.count, LANES), Tables._merge_scalars
        else:
            units, points, merge = self.count, self.width, Tables._merge_row

        def one_merge(frame: Tables, unit: Index) -> None:
            merge(frame, *frame.code.digits(unit, [self.batch, units]))

        if self.own_table:
            grain = ceil_div(TASK_POINTS, (self.updates + self.count) * self.width + LANES)
            return [(self.batch, grain, partial(Tables._whole_member, units=units, merge=merge))]
        return [fill, (self.batch * units, ceil_div(2 * TASK_POINTS, points * self.chunks), one_merge)]

    def _whole_member(self, member: Index, units: int, merge: Callable[[Tables, Index, Index], None]) -> None:
        self._fill(member)
        self.code.each(0, units, partial(merge, self, member))

    def _table(self, number: Index, at: Index = 0) -> list[Memory]:
        code = self.code
        table = self.own_table or code.offset(SCRATCH, "i8", code.times(number, self.elements * self.state_bytes))
        return [part.at(at) for part in self.arrays(table, self.stage.map.returns, self.elements)]

    def _enter(self, table: Sequence[Memory], at: Index, state: Vars) -> None:
        places, parts = range(state[0].type.lanes), [part.at(at) for part in table]
        for part, value in zip(parts, self.combine([part.load(places) for part in parts], state), strict=True):
            part.store(value, places)

    def _fill(self, unit: Index) -> None:
        code = self.code
        table, (member, chunk) = self._table(unit), code.digits(unit, [self.batch, self.chunks])

        def clear(number: Index) -> None:
            for part, value in zip(table, self.identity(LANES), strict=True):
                part.at(code.times(number, LANES)).store(value, range(LANES))

        code.each(0, self.elements // LANES, clear)
        steps = self.vectors if self.width == 1 else self.updates
        edges = code.times(chunk, steps), code.times(code.add(chunk, 1), steps)
        start, stop = (code.divide(edge, self.chunks) for edge in edges)
        if self.width == 1:
            self.in_blocks(start, stop, _BLOCK, [], partial(self._enter_scalars, table, member))
        else:
            code.each(start, stop, partial(self._enter_row, table, member))

    def _enter_row(self, table: Sequence[Memory], member: Index, number: Index) -> None:
        code = self.code
        here = (*point_number(code, self.batch_axes, member), *point_number(code, self.update_axes, number))
        slot = code.resize(
            code.first_lane(self.slot(scalars.at_point(self.reader, self.segments.segment, here)[0])), "i64"
        )

        def strip(pack: Pack, point: Point, line: Index, first: Index) -> Vars:
            at = code.add(code.times(slot, self.pitch), code.add(code.times(line, self.line), first))
            for vector, state in enumerate(
                self.reader.evaluate(self.stage.map, [()] * len(pack.starts), pack, here + point)
            ):
                self._enter(table, code.add(at, vector * pack.lanes), state)
            return []

        code.only_if(code.compare("ne", slot, self.count), lambda: self.strips([], strip))

    def _enter_scalars(self, table: Sequence[Memory], member: Index, start: Index, stop: Index, _: Vars) -> Vars:
        """A load may wait until the addresses of all earlier stores are known, so a block's slots are listed first."""
        code, listed = self.code, self.new_list(_BLOCK * LANES)
        is_small, constants = len(self.stage.identity) <= FEW_PARTS, dict[int, Var]()

        def list_vector(number: Index, length: Vars) -> Vars:
            pack, point, _, back = self.vector_of_updates(member, number)
            slots, state = self.slots(pack, point), self.reader.evaluate(self.stage.map, [()], pack, point)[0]
            constants.update({n: code.part(value, 0, 1) for n, value in enumerate(state) if value.is_constant})
            if pack.count < LANES:
                slots = code.select(code.compare("uge", scalars.LANE_NUMBERS, pack.count), self.count, slots)
            elif known(back) != 0:
                slots = code.select(code.lanes_below(back, LANES), self.count, slots)

            def append(_: Vars) -> Vars:
                at = code.times(length[0], LANES)
                for part, value in zip(listed, [slots, *state], strict=True):
                    if part is listed[0] or not value.is_constant:
                        part.at(at).store(value, range(LANES))
                return [code.binary("add", length[0], 1)]

            if not is_small:
                return append([])
            following = code.shuffle(slots, constant(slots.type, -1), range(1, LANES + 1))
            runs = code.intrinsic("ctpop", scalars.bits_of(code, code.compare("ne", slots, following)))
            code.only_if(code.compare("ule", runs, _FEW_RUNS), partial(self._enter_runs, table, slots, state))
            return code.when(code.compare("ugt", runs, _FEW_RUNS), length, append)

        def enter(first: Index, lane: Index, slot: Var) -> None:
            state = [constants.get(n) or part.at(first).at(lane).load([0]) for n, part in enumerate(listed[1:])]
            self._enter(table, code.resize(slot, "i64"), state)

        def enter_vector(number: Index) -> None:
            first = code.times(number, LANES)
            slots = listed[0].at(first)
            if not is_small:
                return code.each(0, LANES, lambda lane: enter(first, lane, read(slots, lane)))
            for n, pair in enumerate([read(replace(slots, element=I64), n) for n in range(LANES // 2)]):
                enter(first, 2 * n, code.binary("and", pair, (1 << 32) - 1))
                enter(first, 2 * n + 1, code.binary("lshr", pair, 32))
            return None

        (length,) = code.fold(start, stop, [as_var(0)], list_vector)
        code.only_if(code.compare("ne", length, 0), lambda: code.each(0, length, enter_vector))
        return []

    def _enter_runs(self, table: Sequence[Memory], slots: Var, state: Vars) -> None:
        """Updates of one slot would each wait for the one before, so long runs of them are combined in the vector."""
        code, held = self.code, Memory(self.code, self.allocate(4 * LANES), I32)
        held.store(slots, range(LANES))

        def one_slot(left: Vars) -> tuple[Vars, Var]:
            slot = read(held, code.intrinsic("cttz", left[0], constant(Type("i1"), 1)))
            is_its = code.compare("eq", slots, code.splat(slot, LANES))
            total: Vars = [code.select(is_its, x, y) for x, y in zip(state, self.identity(LANES), strict=True)]
            while half := total[0].type.lanes // 2:
                total = self.combine(*([code.part(x, start, half) for x in total] for start in (0, half)))
            self._enter(table, code.resize(slot, "i64"), total)
            rest = code.binary("xor", left[0], scalars.bits_of(code, is_its))
            return [rest], code.compare("ne", rest, 0)

        code.repeat([as_var((1 << LANES) - 1)], one_slot)

    def _merge(self, member: Index, pack: Pack, at: Index, result_at: Index) -> None:
        code = self.code

        def load(chunk: Index) -> list[Vars]:
            table = self._table(code.add(code.times(member, self.chunks), chunk), at)
            return [
                [part.at(n * pack.lanes).load(range(pack.lanes)) for part in table] for n in range(len(pack.starts))
            ]

        def one_chunk(chunk: Index, totals: Vars) -> Vars:
            pairs = zip(regroup(totals, len(pack.starts)), load(chunk), strict=True)
            return [value for total, state in pairs for value in self.combine(total, state)]

        totals: Vars = [value for state in load(0) for value in state]
        totals = code.fold(1, self.chunks, totals, one_chunk) if self.chunks > 1 else totals
        result = self.results[0].at(code.add(code.times(member, self.count * self.width), result_at))
        self.finish(result, pack, regroup(totals, len(pack.starts)))

    def _merge_scalars(self, member: Index, number: Index) -> None:
        code = self.code
        at, (whole, rest) = code.times(number, LANES), divmod(self.count, LANES)
        if known(rest) is None:
            self._merge(member, self.vector_from(at, Axis(1), self.count, LANES), at, at)
            return
        for predicate, count in ("ult", LANES * bool(whole)), ("eq", rest):
            if count:
                merge = partial(self._merge, member, Pack(Axis(1), count, Axis(1), LANES), at, at)
                code.only_if(code.compare(predicate, as_var(number), whole), merge)

    def _merge_row(self, member: Index, segment: Index) -> None:
        code = self.code

        def strip(pack: Pack, point: Point, line: Index, first: Index) -> Vars:
            at = code.add(code.times(segment, self.pitch), code.times(line, self.line))
            result_at = code.add(code.times(segment, self.width), code.times(line, pack.axis.size))
            self._merge(member, pack, code.add(at, first), code.add(result_at, first))
            return []

        self.strips([], strip)
