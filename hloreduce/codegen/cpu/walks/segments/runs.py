"""The method *runs*, for updates of one element that turn out to be in order of segment.

The first pass only looks at the order. The second scans each vector of updates within its runs, with no branch on
their lengths, and finishes each run straight into the result. The first and the last run of a piece may go on in its
neighbours, so those are left as *seams* for a last, short pass.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from hloreduce.codegen.cpu.vectors import scalars
from hloreduce.codegen.cpu.vectors.combiner import earlier_lanes
from hloreduce.codegen.cpu.vectors.measures import LANES, LINE_BYTES, ceil_div, in_lines
from hloreduce.codegen.cpu.vectors.memory import Memory
from hloreduce.codegen.cpu.vectors.pack import ONE_POINT, Pack, Point
from hloreduce.codegen.cpu.walks.frame import Phases
from hloreduce.codegen.cpu.walks.segments.method import Method
from hloreduce.codegen.cpu.walks.walk import SCRATCH
from hloreduce.codegen.llvm.code import I64, VOID, Code, Index, Type, Var, Vars, as_var, constant
from hloreduce.codegen.sizes import greatest, known
from hloreduce.ir.segments import Segments
from hloreduce.ir.types import I32

_PIECE = 512  # vectors of updates
_FEW_PIECES = 4  # are not worth a thread
_MOST_TASKS = 64
_BLOCK = 64 // LANES  # vectors whose lanes fill a word of bits


def if_ordered(code: Code, verdict_at: int, body: Callable[[], object], *, ordered: bool = True) -> None:
    """The verdict is a word of scratch memory, which any thread sets that finds updates out of order."""
    verdict = code.effect(I64, f"load atomic i64, {code.offset(SCRATCH, 'i8', verdict_at)} monotonic, align 8")
    code.only_if(code.compare("eq" if ordered else "ne", verdict, 0), body)


class Runs(Method):
    """Its scratch memory follows the `taken` bytes of another method: the verdict, then two seams for each piece."""

    def __init__(self, segments: Segments, taken: int, code: Code) -> None:
        super().__init__(segments, code)
        self.pieces, self.verdict_at = ceil_div(self.vectors, _PIECE), in_lines(taken)
        self.seam_count = in_lines(2 * self.pieces)
        self.scratch_bytes = self.verdict_at + LINE_BYTES + self.seam_count * (4 + self.state_bytes)

    def phases(self) -> Phases[Any]:
        def guarded(body: Callable[[Runs, Index], None]) -> Callable[[Runs, Index], None]:
            return lambda frame, unit: if_ordered(frame.code, self.verdict_at, lambda: body(frame, unit))

        grain = _FEW_PIECES if self.pieces <= _FEW_PIECES else greatest(1, self.pieces // _MOST_TASKS)
        return [
            (1, 1, lambda frame, _: frame._set_verdict(0)),
            (self.pieces, grain, guarded(Runs._check)),
            (self.pieces, grain, guarded(Runs._scan)),
            (1, 1, guarded(Runs._join_seams)),
        ]

    def _set_verdict(self, value: int) -> None:
        place = self.code.offset(SCRATCH, "i8", self.verdict_at)
        self.code.effect(VOID, f"store atomic i64 {value}, {place} monotonic, align 8")

    def _seams(self, first: Index) -> list[Memory]:
        slots = Memory(self.code, self.code.offset(SCRATCH, "i8", self.verdict_at + LINE_BYTES), I32)
        states = self.arrays(slots.at(self.seam_count).pointer, self.stage.map.returns, self.seam_count)
        return [part.at(first) for part in (slots, *states)]

    def _piece(self, unit: Index) -> tuple[Index, Index, Var]:
        """Its vectors, and the slots of the vector before. The first piece takes slot 0 for those."""
        code, start = self.code, self.code.times(unit, _PIECE)
        earlier = code.intrinsic("usub.sat", as_var(start), 1)
        slots = self.slots(*self.vector_of_updates(0, earlier)[:2])
        before = code.select(code.compare("eq", as_var(unit), 0), 0, slots)
        return start, code.at_most(code.add(start, _PIECE), self.vectors), before

    def _vector(self, number: Index, before: Var) -> tuple[Pack, Point, Var, Var | None]:
        """Its pack, point and slots. The lanes that were in the vector `before` take its last slot, and have a mask."""
        code = self.code
        pack, point, _, back = self.vector_of_updates(0, number)
        slots = self.slots(pack, point)
        if known(back) == 0:
            return pack, point, slots, None
        seen = code.lanes_below(back, LANES)
        return pack, point, code.select(seen, self._last(before), slots), seen

    def _last(self, vector: Var) -> Var:
        return self.code.shuffle(vector, vector, [LANES - 1] * LANES)

    def _previous(self, before: Var, slots: Var) -> Var:
        return self.code.shuffle(before, slots, range(LANES - 1, 2 * LANES - 1))

    def _check(self, unit: Index) -> None:
        code = self.code
        start, stop, before = self._piece(unit)

        def one(number: Index, values: Vars) -> Vars:
            slots = self._vector(number, values[0])[2]
            return [
                slots,
                code.intrinsic("smin", values[1], code.binary("sub", slots, self._previous(values[0], slots))),
            ]

        _, least_step = code.fold(start, stop, [before, constant(before.type, 0)], one)
        code.only_if(code.any_lane(code.compare("slt", least_step, 0)), lambda: self._set_verdict(1))

    def _scan(self, unit: Index) -> None:
        """The first run is that of the update before the piece, and may have none of its own."""
        code, listed, seams = self.code, self.new_list((_BLOCK + 1) * LANES), self._seams(self.code.times(unit, 2))
        start, stop, before = self._piece(unit)
        first_slot = code.part(before, LANES - 1, 1)
        _put(seams, 0, [first_slot, *self.identity(1)])

        def end_run(left: Vars) -> Vars:
            lane = code.intrinsic("cttz", left[0], constant(Type("i1"), 1))
            entry = _take([part.at(LANES - 1) for part in listed], lane)
            is_first = code.compare("eq", code.first_lane(entry[0]), code.first_lane(first_slot))
            code.when(is_first, [], lambda _: _put(seams, 0, entry), rare=True)
            code.only_if(code.binary("xor", is_first, 1), lambda: self._finish_run(entry))
            return [code.binary("and", left[0], code.binary("sub", left[0], 1))]

        def one_block(first: Index, end: Index, carried: Vars) -> Vars:
            def one_vector(number: Index, values: Vars) -> Vars:
                at = code.times(code.binary("sub", as_var(number), as_var(first)), LANES)
                scanned = self._scan_vector(number, values[1:])
                _put([part.at(LANES) for part in listed], at, scanned)
                starts = scalars.bits_of(code, code.compare("ne", scanned[0], self._previous(values[1], scanned[0])))
                return [code.binary("or", values[0], code.binary("shl", starts, as_var(at))), *scanned]

            _put(listed, 0, carried)
            starts, *scanned = code.fold(first, end, [as_var(0), *carried], one_vector)
            scalars.loop_while(code, [starts], lambda left: code.compare("ne", left[0], 0), end_run)
            return scanned

        last = self.in_blocks(start, stop, _BLOCK, [before, *self.identity(LANES)], one_block)
        _put(seams, 1, [code.part(part, LANES - 1, 1) for part in last])

    def _scan_vector(self, number: Index, before: Vars) -> Vars:
        """Slots, and for each lane the state of its run so far. Lanes with equal slots have only such between them."""
        code = self.code
        pack, point, slots, seen = self._vector(number, before[0])
        (state,) = self.reader.evaluate(self.stage.map, [()], pack, point)
        if seen:
            state = [code.select(seen, *pair) for pair in zip(self.identity(LANES), state, strict=True)]

        # Without mask registers, LLVM would pack and unpack each comparison that is not of one register of states.
        bits = 32 if code.traits.mask_registers else max(32, *(part.type.bits for part in state))
        width = min(LANES, 8 * code.traits.vector_bytes // bits)

        def cut(values: Vars) -> list[Vars]:
            wide = [code.resize(values[0], f"i{bits}"), *values[1:]]
            return [[code.part(x, start, width) for x in wide] for start in range(0, LANES, width)]

        def joined(own: Vars, sources: Sequence[Vars], places: Sequence[int | None]) -> Vars:
            """`places` are lanes of one of the pieces of `sources`."""
            numbers = {place // width for place in places if place is not None}
            if not numbers:
                return own
            (earlier_slots, *earlier), lanes = (
                sources[numbers.pop()],
                [width if p is None else p % width for p in places],
            )
            is_same = code.compare("eq", code.shuffle(earlier_slots, constant(own[0].type, -1), lanes), own[0])
            totals = self.combine([code.shuffle(x, x, lanes) for x in earlier], own[1:])
            return [own[0], *(code.select(is_same, *pair) for pair in zip(totals, own[1:], strict=True))]

        pieces = cut([slots, *state])
        for level in earlier_lanes(LANES):
            pieces = [joined(own, pieces, level[n * width : (n + 1) * width]) for n, own in enumerate(pieces)]
        pieces = [joined(own, cut(before), [LANES - 1] * width) for own in pieces]
        return [slots, *map(code.join, list(zip(*pieces, strict=True))[1:])]

    def _finish_run(self, entry: Vars) -> None:
        slot = self.code.resize(self.code.first_lane(entry[0]), "i64")
        self.finish(self.results[0].at(slot), ONE_POINT, [entry[1:]])

    def _join_seams(self, _: Index) -> None:
        code, seams = self.code, self._seams(0)

        def one(number: Index, run: Vars) -> Vars:
            entry = _take(seams, number)
            is_new = code.compare("ne", code.first_lane(entry[0]), code.first_lane(run[0]))
            code.only_if(is_new, lambda: self._finish_run(run))
            joined = zip(entry[1:], self.combine(run[1:], entry[1:]), strict=True)
            return [entry[0], *(code.select(is_new, *pair) for pair in joined)]

        last = code.fold(1, 2 * self.pieces, _take(seams, 0), one)
        code.only_if(code.compare("ne", code.first_lane(last[0]), self.count), lambda: self._finish_run(last))


def _take(parts: Sequence[Memory], at: Index) -> Vars:
    return [part.at(at).load([0]) for part in parts]


def _put(parts: Sequence[Memory], at: Index, values: Vars) -> Vars:
    for part, value in zip(parts, values, strict=True):
        part.at(at).store(value, range(value.type.lanes))
    return []
