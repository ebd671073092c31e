"""The kernel of a `hloreduce.segments`, by one of two methods.

*Tables*: each chunk of the updates goes into a table of its own, and the tables are combined in order. *Sort*: the
numbers of the updates are sorted by segment, and each segment is then folded in registers, so only the rows that have
updates are touched.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from hloreduce.codegen.cpu.vectors import scalars
from hloreduce.codegen.cpu.vectors.axes import Axis, axes_of
from hloreduce.codegen.cpu.vectors.measures import LANES, ceil_div, in_lines
from hloreduce.codegen.cpu.vectors.memory import Memory
from hloreduce.codegen.cpu.vectors.pack import Pack, Point
from hloreduce.codegen.cpu.vectors.scalars import point_number, read
from hloreduce.codegen.cpu.walks.frame import Frame, Phases, emit_work
from hloreduce.codegen.cpu.walks.segments.radix import Radix
from hloreduce.codegen.cpu.walks.segments.schedule import FEW_TABLES, SegmentSchedule
from hloreduce.codegen.cpu.walks.tasks import TASK_POINTS
from hloreduce.codegen.cpu.walks.walk import SCRATCH, Work
from hloreduce.codegen.llvm.code import Code, Index, Traits, Type, Var, Vars, as_var, constant
from hloreduce.codegen.llvm.conversion import literal
from hloreduce.codegen.llvm.elementwise import emit_region
from hloreduce.codegen.sizes import divides, known, least
from hloreduce.ir.segments import Segments
from hloreduce.ir.types import I32, I64, Kind

_FEW_RUNS = 4  # in a vector of updates; with more, each update goes to the table alone
_FEW_PARTS = 4  # in a state; with more, as in an exact sum, combining runs would take too much code
_ROWS_AHEAD = 15


def emit_phases(segments: Segments, schedule: SegmentSchedule, traits: Traits) -> Work:
    def new_frame(code: Code) -> _Tables | _Sort:
        return _Tables(segments, code, schedule.chunks) if schedule.chunks else _Sort(segments, code)

    method = new_frame(Code(set(), traits))
    return emit_work(segments, traits, new_frame, method.phases(), method.scratch_bytes)


class _Method(Frame):
    def __init__(self, segments: Segments, code: Code) -> None:
        super().__init__(segments, code)
        self.segments, self.stage, self.count = segments, segments.stage, segments.count
        self.batch, self.updates, self.width = segments.extents
        self.batch_axes, self.update_axes, self.row_axes = (axes_of(segments.sizes, g) for g in segments.groups)
        self.lanes = int(least(LANES, 1 << (self.row_axes[-1].size - 1).bit_length()))
        self.state_bytes = sum(part.type.nbytes for part in self.stage.identity)
        #: How many vectors of updates each member of the batch has.
        self.vectors = self.updates // self.update_axes[-1].size * ceil_div(self.update_axes[-1].size, LANES)

    def combine(self, left: Vars, right: Vars) -> Vars:
        return emit_region(self.code, self.stage.combine, [*left, *right], left[0].type.lanes)

    def identity(self, lanes: int) -> Vars:
        return [literal(self.code, part, lanes) for part in self.stage.identity]

    def finish(self, result: Memory, pack: Pack, states: Sequence[Vars]) -> None:
        """The vectors of a pack may overlap, so all are read before any is written."""
        code, result = self.code, result.only(pack.mask)
        places = [pack.offsets(start, 1, 0) for start in pack.starts]
        operands = [result.load(offsets) for offsets in places]
        for offsets, state, operand in zip(places, states, operands, strict=True):
            result.store(emit_region(code, self.stage.finish, [*state, operand], pack.lanes)[0], offsets)

    def slot(self, segment: Var) -> Var:
        """Segments as i32, with `count` for all that do not exist."""
        code = self.code
        is_signed = self.segments.segment.returns[0].element.kind is Kind.SIGNED
        wide = code.resize(segment, "i64" if segment.type.bits > 32 else "i32", signed=is_signed)
        return code.resize(code.intrinsic("umin", wide, self.count), "i32")

    def vector_of_updates(self, member: Index, number: Index) -> tuple[Pack, Point, Index, Index]:
        """Its pack and point, the number of its first update, and how far it steps back to end with its axis."""
        code = self.code
        *outer, axis = self.update_axes
        pack = Pack(axis, min(LANES, axis.size), Axis(1), LANES)
        line, step = code.digits(number, [self.updates // axis.size, ceil_div(axis.size, LANES)])
        first = code.times(step, LANES)
        start = first if divides(LANES, axis.size) else code.at_most(first, axis.size - pack.count)
        point = (*point_number(code, self.batch_axes, member), *point_number(code, outer, line), (axis, start))
        back = 0 if start is first else code.add(first, code.times(start, -1))
        return pack, point, code.add(code.times(line, axis.size), start), back

    def vector_from(self, first: Index, axis: Axis, size: int, lanes: int) -> Pack:
        """A vector of the points from `first` on, which ends early at `size`."""
        code = self.code
        return Pack.up_to(code, axis, code.at_most(code.add(code.times(first, -1), size), lanes), lanes)

    def strips(self, values: Vars, body: Callable[[Pack, Point, Index, Index], Vars]) -> Vars:
        """`body(pack, point, line, first)` for each strip of a row. Returns what the last one does, like `values`."""
        code = self.code
        *outer, axis = self.row_axes
        vectors = 4 if len(self.stage.identity) == 1 else 1
        whole, rest = divmod(axis.size, vectors * LANES)

        def one_line(line: Index, values: Vars) -> Vars:
            def strip(pack: Pack, first: Index) -> Vars:
                return body(pack, (*point_number(code, outer, line), (axis, first)), line, first)

            def masked(number: Index, _: Vars) -> Vars:
                first = code.add(code.times(number, self.lanes), axis.size - rest)
                return strip(self.vector_from(first, axis, axis.size, self.lanes), first)

            if whole:
                full = Pack(axis, vectors * LANES, Axis(1), self.lanes)
                values = code.fold(0, whole, values, lambda n, _: strip(full, code.times(n, full.count)))
            if known(rest) is None:
                is_some, count = code.compare("ne", as_var(rest), 0), ceil_div(rest, self.lanes)
                return code.when(is_some, values, lambda before: code.fold(0, count, before, masked))
            return strip(Pack(axis, rest, Axis(1), self.lanes), axis.size - rest) if rest else values

        return code.fold(0, self.width // axis.size, values, one_line)


class _Tables(_Method):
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
            _Tables._fill,
        )
        merge: Callable[[_Tables, Index, Index], None]
        if self.width == 1:
            units, points, merge = ceil_div(self.count, LANES), least(self.count, LANES), _Tables._merge_scalars
        else:
            units, points, merge = self.count, self.width, _Tables._merge_row

        def one_merge(frame: _Tables, unit: Index) -> None:
            merge(frame, *frame.code.digits(unit, [self.batch, units]))

        if self.own_table:
            grain = ceil_div(TASK_POINTS, (self.updates + self.count) * self.width + LANES)
            return [(self.batch, grain, partial(_Tables._whole_member, units=units, merge=merge))]
        return [fill, (self.batch * units, ceil_div(2 * TASK_POINTS, points * self.chunks), one_merge)]

    def _whole_member(self, member: Index, units: int, merge: Callable[[_Tables, Index, Index], None]) -> None:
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
        steps, step = (self.vectors, self._enter_scalars) if self.width == 1 else (self.updates, self._enter_row)
        edges = code.times(chunk, steps), code.times(code.add(chunk, 1), steps)
        start, stop = (code.divide(edge, self.chunks) for edge in edges)
        code.each(start, stop, partial(step, table, member))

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

    def _enter_scalars(self, table: Sequence[Memory], member: Index, number: Index) -> None:
        """Updates of one slot would each wait for the one before, so long runs of them are combined in the vector."""
        code = self.code
        pack, point, _, back = self.vector_of_updates(member, number)
        (segment,), state = (self.reader.evaluate(region, [()], pack, point)[0] for region in self.segments.maps)
        slots = self.slot(segment)
        if pack.count < LANES:
            slots = code.select(code.compare("uge", scalars.LANE_NUMBERS, pack.count), self.count, slots)
        elif known(back) != 0:
            slots = code.select(
                code.compare("ult", scalars.LANE_NUMBERS, scalars.spread(code, back)), self.count, slots
            )
        held = Memory(code, self.allocate(4 * LANES), I32)
        parts = [Memory(code, self.allocate(LANES * p.type.nbytes), p.type.element) for p in self.stage.identity]
        held.store(slots, range(LANES))

        def enter(lane: Index, slot: Var) -> None:
            pairs = zip(parts, state, strict=True)
            one = [code.part(value, 0, 1) if value.is_constant else part.at(lane).load([0]) for part, value in pairs]
            self._enter(table, code.resize(slot, "i64"), one)

        def store_state() -> None:
            for part, value in zip(parts, state, strict=True):
                if not value.is_constant:
                    part.store(value, range(LANES))

        def one_by_one() -> None:
            # A load may wait until the addresses of all earlier stores are known, so the slots are read first.
            store_state()
            pairs = [read(replace(held, element=I64), number) for number in range(LANES // 2)]
            for number, pair in enumerate(pairs):
                enter(2 * number, code.binary("and", pair, (1 << 32) - 1))
                enter(2 * number + 1, code.binary("lshr", pair, 32))

        if len(state) > _FEW_PARTS:
            store_state()
            code.each(0, LANES, lambda lane: enter(lane, read(held, lane)))
            return
        following = code.shuffle(slots, constant(slots.type, -1), range(1, LANES + 1))
        runs = code.intrinsic("ctpop", scalars.bits_of(code, code.compare("ne", slots, following)))

        def one_slot(left: Vars) -> tuple[Vars, Var]:
            slot = read(held, code.intrinsic("cttz", left[0], constant(Type("i1"), 1)))
            is_its = code.compare("eq", slots, code.splat(slot, LANES))
            total: Vars = [code.select(is_its, x, y) for x, y in zip(state, self.identity(LANES), strict=True)]
            while half := total[0].type.lanes // 2:
                total = self.combine(*([code.part(x, start, half) for x in total] for start in (0, half)))
            self._enter(table, code.resize(slot, "i64"), total)
            rest = code.binary("xor", left[0], scalars.bits_of(code, is_its))
            return [rest], code.compare("ne", rest, 0)

        code.only_if(code.compare("ugt", runs, _FEW_RUNS), one_by_one)
        code.only_if(code.compare("ule", runs, _FEW_RUNS), lambda: code.repeat([as_var((1 << LANES) - 1)], one_slot))

    def _merge(self, member: Index, pack: Pack, at: Index, result_at: Index) -> None:
        code = self.code

        def load(chunk: Index) -> list[Vars]:
            table = self._table(code.add(code.times(member, self.chunks), chunk), at)
            return [
                [part.at(n * pack.lanes).load(range(pack.lanes)) for part in table] for n in range(len(pack.starts))
            ]

        def one_chunk(chunk: Index, totals: Vars) -> Vars:
            pairs = zip(_regroup(totals, len(pack.starts)), load(chunk), strict=True)
            return [value for total, state in pairs for value in self.combine(total, state)]

        totals: Vars = [value for state in load(0) for value in state]
        totals = code.fold(1, self.chunks, totals, one_chunk) if self.chunks > 1 else totals
        result = self.results[0].at(code.add(code.times(member, self.count * self.width), result_at))
        self.finish(result, pack, _regroup(totals, len(pack.starts)))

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


class _Sort(_Method):
    """An update's key is the number of its row in the result, or `rows` if it is dropped."""

    def __init__(self, segments: Segments, code: Code) -> None:
        super().__init__(segments, code)
        self.rows, self.total = self.batch * self.count, self.batch * self.updates
        self.radix = Radix(self.total, self.rows, padding=_ROWS_AHEAD + 1)
        self.scratch_bytes = self.radix.scratch_bytes
        self.piece = ceil_div(TASK_POINTS, self.width + LANES)

    def phases(self) -> Phases[Any]:
        return [
            (self.batch * self.vectors, TASK_POINTS // LANES, _Sort._list),
            (1, 1, lambda frame, _: self.radix.sort(frame.code)),
            (ceil_div(self.total, self.piece), 1, _Sort._fold_piece),
        ]

    def _list(self, unit: Index) -> None:
        code = self.code
        member, number = code.digits(unit, [self.batch, self.vectors])
        pack, point, first, _ = self.vector_of_updates(member, number)
        slots = self.slot(self.reader.evaluate(self.segments.segment, [()], pack, point)[0][0])
        rows = code.binary("add", slots, scalars.spread(code, code.times(member, self.count)))
        keys = code.select(code.compare("eq", slots, self.count), self.rows, rows)
        self.radix.enter(code, code.add(code.times(member, self.updates), first), keys, pack.count)

    def _fold_piece(self, unit: Index) -> None:
        """Each segment whose first update lies in this piece of the sorted list."""
        code = self.code
        key, number = self.radix.sorted(code)
        start = as_var(code.times(unit, self.piece))
        stop, earlier = code.at_most(code.add(start, self.piece), self.total), key(code.add(start, -1))

        def where(place: Index) -> Point:
            return point_number(code, [*self.batch_axes, *self.update_axes], number(place))

        def one_segment(first: Vars) -> Vars:
            row = key(first[0])

            def strip(pack: Pack, point: Point, line: Index, column: Index) -> Vars:
                def one_update(current: Vars) -> tuple[Vars, Var]:
                    self.reader.prefetch(self.stage.map, pack, where(code.add(current[0], _ROWS_AHEAD)) + point)
                    terms = self.reader.evaluate(
                        self.stage.map, [()] * len(pack.starts), pack, where(current[0]) + point
                    )
                    pairs = zip(_regroup(current[1:], len(terms)), terms, strict=True)
                    totals = [value for total, term in pairs for value in self.combine(total, term)]
                    following = code.binary("add", current[0], 1)
                    return [following, *totals], code.compare("eq", key(following), row)

                end, *totals = code.repeat([*first, *[*self.identity(pack.lanes)] * len(pack.starts)], one_update)
                at = code.add(code.times(row, self.width), code.add(code.times(line, pack.axis.size), column))
                self.finish(self.results[0].at(at), pack, _regroup(totals, len(pack.starts)))
                return [end]

            return self.strips(first, strip)

        def inside(predicate: str, other: Var | int, place: Vars) -> Var:
            return code.binary(
                "and", code.compare("ult", place[0], stop), code.compare(predicate, key(place[0]), other)
            )

        first = scalars.loop_while(
            code, [start], partial(inside, "eq", earlier), lambda at: [code.binary("add", at[0], 1)]
        )
        scalars.loop_while(code, first, partial(inside, "ult", self.rows), one_segment)


def _regroup(values: Vars, count: int) -> list[Vars]:
    """The states of `count` vectors, from all their parts in a row."""
    size = len(values) // count
    return [values[start : start + size] for start in range(0, len(values), size)]
