"""The loops of a scan.

Every state is `carry + (offset + local)`: the blocks before its own, the vectors before its own in that block, and the
lanes up to its own. The last state of each run is the very start of the next, so a sum of terms that are not negative
never steps down.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from functools import partial

from hloreduce.codegen.cpu.vectors.axes import Axis
from hloreduce.codegen.cpu.vectors.combiner import Combiner, earlier_lanes
from hloreduce.codegen.cpu.vectors.measures import ceil_div, in_lines
from hloreduce.codegen.cpu.vectors.memory import Memory, pick
from hloreduce.codegen.cpu.vectors.pack import Pack, Point
from hloreduce.codegen.cpu.vectors.points import Writer, step_start
from hloreduce.codegen.cpu.walks.frame import Frame, Phases, emit_work
from hloreduce.codegen.cpu.walks.scan.schedule import Lines, ScanSchedule
from hloreduce.codegen.cpu.walks.walk import SCRATCH, Work
from hloreduce.codegen.llvm.code import Code, Index, Traits, Var, Vars, as_var, vector
from hloreduce.codegen.sizes import greatest, known
from hloreduce.ir.reduction import Order, Reduction
from hloreduce.ir.sweeps import Scan

_AHEAD_BYTES = 2 << 10


def emit_phases(reduction: Reduction, schedule: ScanSchedule, traits: Traits) -> Work:
    walk = _Walk(reduction, schedule)
    tiles, grain = math.prod(walk.tiles), schedule.grain
    whole = _Function.packed_tile if schedule.layout == "packed" else _Function.whole_tile
    phases: Phases[_Function] = [(tiles, grain or tiles, whole)]
    if schedule.split and walk.blocks > 1:
        counts = (tiles * (walk.blocks - 1), _Function.total), (tiles * walk.blocks, _Function.one_block)
        phases = [(units, grain or units, body) for units, body in counts]
    scratch_bytes = tiles * walk.blocks * walk.slot_bytes if len(phases) > 1 else 0
    return emit_work(reduction, traits, partial(_Function, reduction, walk), phases, scratch_bytes)


class _Walk:
    """The sizes that follow from a schedule. A *slot* holds a vector of states for each strip of a tile."""

    def __init__(self, reduction: Reduction, schedule: ScanSchedule) -> None:
        assert isinstance(reduction.sweep, Scan)
        self.schedule, self.reverse, self.rows = schedule, reduction.sweep.reverse, schedule.layout == "rows"
        self.lines = Lines.of(reduction, rows=self.rows)
        self.tiles = self.lines.tiles(schedule.tile)
        self.step = schedule.lanes if self.rows else 1
        self.steps, self.left_over = divmod(self.lines.along.size, self.step)
        self.block_steps = ceil_div(schedule.block, self.step)
        self.blocks = greatest(1, ceil_div(self.steps, self.block_steps))  # the points left over go with the last
        self.strip = min(schedule.lanes, schedule.tile)
        self.strips = ceil_div(schedule.tile, self.strip)
        self.slot_elements = in_lines(self.strips * schedule.lanes)
        self.slot_bytes = self.slot_elements * sum(value.tensor.nbytes for value in reduction.stages[0].map.returns)


class _Function(Frame):
    def __init__(self, reduction: Reduction, walk: _Walk, code: Code) -> None:
        super().__init__(reduction, code)
        self.walk, self.lanes, (self.stage,) = walk, walk.schedule.lanes, reduction.stages
        self.combine = Combiner(code, self.stage)
        (self.identity,) = self.combine.identity(1, self.lanes)
        row = walk.lines.along.size if walk.rows else walk.lines.across.size
        row *= walk.lines.along.size if walk.schedule.layout == "packed" else 1
        self.writer = Writer(self.reader, reduction.outputs(), self.results, reduction.sizes, row)

    def whole_tile(self, unit: Index) -> None:
        origin, offsets = self._origin(unit), self._new_slot()
        if self.walk.blocks == 1:
            return self._block(origin, 0, offsets, None)
        carries = self._new_slot()
        self._clear(carries)

        def one(number: Index) -> None:
            self._block(origin, number, offsets, carries)
            self._append(carries, offsets)

        return self.code.each(0, self.walk.blocks, one)

    def packed_tile(self, unit: Index) -> None:
        """Each line has the brackets that it has in the other layouts."""
        code, lines, lanes, origin = self.code, self.walk.lines, self.lanes, self._origin(unit)
        pack, length = Pack(lines.across, self.walk.schedule.tile, lines.along, lanes), int(lines.along.size)
        self.reader.prefetch(self.stage.map, pack, (*origin, (lines.across, _AHEAD_BYTES // (4 * length))))
        states = terms = self.reader.evaluate(self.stage.map, [()] * len(pack.starts), pack, origin)
        levels = earlier_lanes(1 << (length - 1).bit_length(), reverse=self.walk.reverse)
        if folds := self.stage.order is Order.FOLD:
            states = [self._onwards(self.identity, term) for term in terms]
            order = list(range(length))[:: -1 if self.walk.reverse else 1]
            levels = [[a if place == b else None for place in range(length)] for a, b in itertools.pairwise(order)]

        def joined(level: Sequence[int | None], number: int) -> Vars:
            places = []
            for line, place in (divmod(number * lanes + lane, length) for lane in range(lanes)):
                source = level[place]
                places.append(None if source is None or source >= length else divmod(line * length + source, lanes))
            earlier = [pick(code, dict(enumerate(part)), places) for part in zip(*states, strict=True)]
            earlier = [code.pure(part.type, f"freeze {part}", part) for part in earlier]  # or a division could trap
            pairs = zip(self._onwards(earlier, (terms if folds else states)[number]), states[number], strict=True)
            return [code.select(vector("i1", map(bool, places)), *pair) for pair in pairs]

        for level in levels:
            states = [joined(level, number) for number in range(len(states))]
        self.writer.write(pack, origin, states)

    def total(self, unit: Index) -> None:
        tile, number = self.code.digits(unit, [math.prod(self.walk.tiles), self.walk.blocks - 1])
        self._block(self._origin(tile), number, self._total(tile, number), None, writes=False)

    def one_block(self, unit: Index) -> None:
        code, carries = self.code, self._new_slot()
        tile, number = code.digits(unit, [math.prod(self.walk.tiles), self.walk.blocks])
        self._clear(carries)
        code.only_if(
            code.compare("ne", as_var(number), 0),
            lambda: code.each(0, number, lambda earlier: self._append(carries, self._total(tile, earlier))),
        )
        self._block(self._origin(tile), number, self._new_slot(), carries)

    def _origin(self, unit: Index) -> Point:
        code, lines, tile = self.code, self.walk.lines, self.walk.schedule.tile
        *outer, across = code.digits(unit, self.walk.tiles)
        first = code.at_most(code.times(across, tile), lines.across.size - tile)
        return *zip(lines.outer, outer, strict=True), (lines.across, first)

    def _slot(self, pointer: Var) -> list[Memory]:
        return self.arrays(pointer, self.stage.map.returns, self.walk.slot_elements)

    def _new_slot(self) -> list[Memory]:
        return self._slot(self.allocate(self.walk.slot_bytes))

    def _total(self, tile: Index, number: Index) -> list[Memory]:
        place = self.code.add(self.code.times(tile, self.walk.blocks), number)
        return self._slot(self.code.offset(SCRATCH, "i8", self.code.times(place, self.walk.slot_bytes)))

    def _load(self, slot: Sequence[Memory], strip: Index) -> Vars:
        return [part.at(self.code.times(strip, self.lanes)).load(range(self.lanes)) for part in slot]

    def _store(self, slot: Sequence[Memory], strip: Index, state: Vars) -> None:
        for part, value in zip(slot, state, strict=True):
            part.at(self.code.times(strip, self.lanes)).store(value, range(self.lanes))

    def _clear(self, slot: Sequence[Memory]) -> None:
        self.code.each(0, self.walk.strips, lambda strip: self._store(slot, strip, self.identity))

    def _append(self, slot: Sequence[Memory], later: Sequence[Memory]) -> None:
        def one(strip: Index) -> None:
            self._store(slot, strip, self._onwards(self._load(slot, strip), self._load(later, strip)))

        self.code.each(0, self.walk.strips, one)

    def _onwards(self, earlier: Vars, later: Vars) -> Vars:
        """Two states, in the order in which the scan meets them."""
        return self.combine([later], [earlier])[0] if self.walk.reverse else self.combine([earlier], [later])[0]

    def _block(
        self, origin: Point, number: Index, offsets: list[Memory], carries: list[Memory] | None, *, writes: bool = True
    ) -> None:
        """Scan one block of a tile, whose total is left in `offsets`."""
        code, walk, lines = self.code, self.walk, self.walk.lines
        first = code.times(number, walk.block_steps)
        stop = code.at_most(code.add(first, walk.block_steps), walk.steps)
        pack = Pack(*((lines.along, walk.step) if walk.rows else (lines.across, walk.strip)), Axis(1), self.lanes)

        def at(step: Index) -> Point:
            place = code.times(step, -walk.step if walk.reverse else walk.step)
            return *origin, (lines.along, code.add(place, lines.along.size - walk.step) if walk.reverse else place)

        def one_strip(step: Index, strip: Index) -> None:
            across = step_start(code, walk.schedule.tile, walk.strip, strip)
            point, carry = (*at(step), (lines.across, across)), self._load(carries, strip) if carries else None
            self._store(offsets, strip, self._step(pack, point, self._load(offsets, strip), carry, writes))

        if walk.strips > 1:
            self._clear(offsets)
            return code.each(first, stop, lambda step: code.each(0, walk.strips, partial(one_strip, step)))
        carry, offset = self._load(carries, 0) if carries else None, self.identity
        if walk.steps:
            offset = code.fold(
                first, stop, offset, lambda step, state: self._step(pack, at(step), state, carry, writes)
            )
        if walk.blocks > 1:
            self._store(offsets, 0, offset)
        if known(walk.left_over) != 0 and writes:
            rest = Pack.up_to(code, lines.along, walk.left_over, self.lanes)
            end = *origin, (lines.along, 0 if walk.reverse else walk.steps * walk.step)
            is_last = walk.blocks == 1 or code.compare("eq", as_var(number), walk.blocks - 1)
            is_some = not rest.mask or code.compare("ne", as_var(walk.left_over), 0)
            code.only_if(is_last, lambda: code.only_if(is_some, lambda: self._step(rest, end, offset, carry, writes)))
        return None

    def _step(self, pack: Pack, point: Point, offset: Vars, carry: Vars | None, writes: bool) -> Vars:
        """Take in one pack, and return the next offset."""
        walk, lanes = self.walk, self.lanes
        self._prefetch(pack, point)
        (own,) = self.reader.evaluate(self.stage.map, [()], pack, point)
        if pack.mask:
            own = [self.code.select(pack.mask, *pair) for pair in zip(own, self.identity, strict=True)]
        if walk.rows:
            own = self._across_lanes(own, pack.count)
        state = self._onwards(offset, own)
        if writes:
            self.writer.write(pack, point, [self._onwards(carry, state) if carry else state])
        if not walk.rows:
            return state
        last = [0 if walk.reverse else lanes - 1] * lanes
        return self._onwards(offset, [self.code.shuffle(part, part, last) for part in own])

    def _prefetch(self, pack: Pack, point: Point) -> None:
        """Ask for the pack of a later step."""
        walk = self.walk
        if walk.rows or walk.lines.is_inner:
            steps = ceil_div(_AHEAD_BYTES, 4 * walk.schedule.tile) * (-1 if walk.reverse else 1)
            self.reader.prefetch(self.stage.map, pack, (*point, (walk.lines.along, steps)))

    def _across_lanes(self, state: Vars, count: int) -> Vars:
        """The scan of the first `count` lanes."""
        lanes = self.lanes

        def moved(places: Sequence[int]) -> Vars:
            return [self.code.shuffle(*pair, places) for pair in zip(state, self.identity, strict=True)]

        if count < lanes:
            state = moved([lane if lane < count else lanes + lane for lane in range(lanes)])
        for level in earlier_lanes(lanes, reverse=self.walk.reverse)[: (count - 1).bit_length()]:
            state = self._onwards(moved([lanes + n if lane is None else lane for n, lane in enumerate(level)]), state)
        return state
