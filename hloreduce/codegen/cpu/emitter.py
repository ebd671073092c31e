"""A kernel's LLVM IR: the loops over tiles and blocks, the tree of blocks, and *finish*.

Blocks meet in the tree of a binary counter: block `b` is combined with one stored state for each trailing one of `b`.
A chunk of 2^k blocks is a whole subtree, so cutting the work into chunks for threads leaves the tree as it is.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from hloreduce.codegen.cpu.block import Block, Combiner, States, flatten
from hloreduce.codegen.cpu.launcher import Phase, handler_llvm
from hloreduce.codegen.cpu.memory import Memory, pick
from hloreduce.codegen.cpu.narrowing import narrow_parts
from hloreduce.codegen.cpu.nest import Nest
from hloreduce.codegen.cpu.pack import Pack, Point, Reader
from hloreduce.codegen.cpu.schedule import LANES, Loops, Schedule, ceil_div, whole_vectors
from hloreduce.codegen.llvm import I32, I64, POINTER, Code, Index, Traits, Type, Var, Vars, as_var, constant
from hloreduce.ir.nodes import Value
from hloreduce.ir.reduction import LOAD, Order, Reduction, Stage, View

_SCRATCH, _BEGIN, _END = Var(POINTER, "%scratch"), Var(I64, "%begin"), Var(I64, "%end")
_MERGE_TASK_BYTES = 1 << 20
_UNCACHED_BYTES = 1 << 20
_HUGE_BYTES = 32 << 20  # malloc may reuse the pages of a smaller block
_MADV_HUGEPAGE, _LARGEST_PAGE = 14, 64 << 10


def emit_kernel(reduction: Reduction, schedule: Schedule, traits: Traits) -> str:
    """A module whose function `handler` is the kernel's XLA FFI handler."""
    kernel = _Kernel(reduction, schedule)
    declarations: set[str] = set()
    phases, functions = [], []
    has_large_result = traits.huge_pages and any(type_.nbytes >= _HUGE_BYTES for type_ in reduction.result_types)
    advice = [(1, 1, _Function.ask_for_huge_pages)] * has_large_result
    for number, (units, grain, body) in enumerate([*advice, *kernel.phases()]):
        code = Code(declarations, traits)
        code.each(_BEGIN, _END, partial(body, _Function(kernel, code)))
        phases.append(Phase(f"phase{number}", units, grain))
        signature = f"@phase{number}(ptr %buffers, {_SCRATCH}, {_BEGIN}, {_END})"
        functions.append(f"define internal void {signature} nounwind {{\n{code.text()}\n  ret void\n}}")
    return "\n\n".join([*functions, handler_llvm(phases, kernel.scratch_bytes), *sorted(declarations)]) + "\n"


class _Kernel:
    """The sizes that follow from a schedule.

    A *slot* holds a state, or the carried values, for a whole tile: one array for each part, with `width` elements for
    each point across the tile. With chunks, scratch memory has for each tile a slot for each chunk and each stage.
    """

    def __init__(self, reduction: Reduction, schedule: Schedule) -> None:
        self.reduction, self.schedule, self.nest = reduction, schedule, Nest.of(reduction)
        self.loops = Loops.of(self.nest, inner=schedule.inner > 1, unroll=schedule.unroll > 1)
        self.tiles, self.blocks = self.loops.tiles(schedule.tile), self.loops.blocks(schedule.step, schedule.block)
        self.chunks = ceil_div(math.prod(self.blocks), schedule.chunk) if schedule.chunk else 0
        self.rows = schedule.layout == "rows"
        self.lanes = LANES if self.rows else schedule.lanes
        self.width = math.lcm(LANES, schedule.inner) if self.rows else schedule.inner
        self.slot_elements = ceil_div((schedule.tile + 1) * self.width, 64) * 64
        held = [values for stage in reduction.stages for values in (stage.map.returns, stage.map.arguments)]
        self.slot_bytes = self.slot_elements * max(sum(value.tensor.nbytes for value in values) for values in held)
        self.tile_bytes = (self.chunks + len(reduction.stages)) * self.slot_bytes
        self.scratch_bytes = math.prod(self.tiles) * self.tile_bytes if self.chunks else 0

    def phases(self) -> list[tuple[int, int, Callable[[_Function, Index], None]]]:
        """For each phase: its units, how many make a task, and what emits one."""
        tiles, grain = math.prod(self.tiles), self.schedule.grain
        if not self.reduction.result_types or not self.reduction.result_types[0].size:
            return []
        if not self.chunks:
            return [(tiles, grain or tiles, _Function.whole_tile)]
        phases: list[tuple[int, int, Callable[[_Function, Index], None]]] = []
        for number in range(len(self.reduction.stages)):
            units = tiles * self.chunks
            phases.append((units, grain or units, partial(_Function.chunk, number=number)))
            phases.append(
                (tiles, ceil_div(_MERGE_TASK_BYTES, self.tile_bytes), partial(_Function.merge, number=number))
            )
        return phases


@dataclass(frozen=True)
class _Tile:
    """One stage at work on one tile: where the tile is, and the slots for what is carried in and on."""

    stage: Stage
    point: Point
    carried_in: Var
    carried_on: Var | None


class _Function:
    """Emits one phase."""

    def __init__(self, kernel: _Kernel, code: Code) -> None:
        self.kernel, self.code, self.schedule, self.loops = kernel, code, kernel.schedule, kernel.loops
        reduction = kernel.reduction

        def buffer(number: int) -> Var:
            return code.effect(POINTER, f"load ptr, {code.offset(Var(POINTER, '%buffers'), 'ptr', number)}")

        sources = {s: Memory(code, buffer(n), s.element, constant=True) for n, s in enumerate(reduction.sources)}
        self.reader = Reader(code, sources)
        self.results = [Memory(code, buffer(len(sources) + n), t.element) for n, t in enumerate(reduction.result_types)]

    def ask_for_huge_pages(self, unit: Index) -> None:
        """A large result is fresh memory, whose page faults would take longer than the reduction."""
        code = self.code
        for result, type_ in zip(self.results, self.kernel.reduction.result_types, strict=True):
            if type_.nbytes >= _HUGE_BYTES:
                inside = code.offset(result.pointer, "i8", _LARGEST_PAGE - 1)
                start = code.call(POINTER, "llvm.ptrmask.p0.i64", inside, as_var(-_LARGEST_PAGE))
                length = as_var((type_.nbytes // _LARGEST_PAGE - 1) * _LARGEST_PAGE)
                code.call(I32, "madvise", start, length, constant(I32, _MADV_HUGEPAGE), pure=False)

    def whole_tile(self, unit: Index) -> None:
        blocks = math.prod(self.kernel.blocks)
        stack, total, carried = self._stack(blocks), self._stack(1), self._stack(1 << len(self.kernel.reduction.stages))
        for number in range(len(self.kernel.reduction.stages)):
            tile = self._tile(unit, number, carried)
            if tile.stage.order is Order.FOLD or (blocks == 1 and not self.kernel.rows):
                self._each_strip(self.schedule.strip, partial(self._whole_strip, tile))
            else:
                self._reduce_blocks(tile, 0, blocks, stack, total)
                self._finish(tile, total)

    def chunk(self, unit: Index, number: int) -> None:
        code, kernel, size = self.code, self.kernel, self.schedule.chunk
        if number % 2:  # start with what the stage before left in the cache
            unit = code.add(code.times(unit, -1), math.prod(kernel.tiles) * kernel.chunks - 1)
        outer, chunk, across = code.digits(unit, [math.prod(kernel.tiles[:-1]), kernel.chunks, kernel.tiles[-1]])
        index = code.add(code.times(outer, kernel.tiles[-1]), across)
        scratch = code.offset(_SCRATCH, "i8", code.times(index, kernel.tile_bytes))
        count = code.at_most(code.add(code.times(chunk, -size), math.prod(kernel.blocks)), size)
        tile = self._tile(index, number, self._slot(scratch, kernel.chunks))
        self._reduce_blocks(tile, code.times(chunk, size), count, self._stack(size), self._slot(scratch, chunk))

    def merge(self, unit: Index, number: int) -> None:
        code, kernel = self.code, self.kernel
        scratch = code.offset(_SCRATCH, "i8", code.times(unit, kernel.tile_bytes))
        tile = self._tile(unit, number, self._slot(scratch, kernel.chunks))
        stack, total, combine = self._stack(kernel.chunks), self._stack(1), Combiner(code, tile.stage)

        def one_chunk(chunk: Index) -> None:
            push = self._tree(combine, chunk, kernel.chunks, stack, total)

            def one_vector(index: Index) -> None:
                at = code.times(index, kernel.lanes)
                push(self._load(self._slot(scratch, chunk), tile.stage.map.returns, at, [0], kernel.lanes), at, [0])

            code.each(0, ceil_div(self.schedule.tile * kernel.width, kernel.lanes), one_vector)

        code.each(0, kernel.chunks, one_chunk)
        self._finish(tile, total)

    def _stack(self, count: int) -> Var:
        """Slots enough for the tree of `count` states."""
        return self.code.allocate(max(1, (count - 1).bit_length()) * self.kernel.slot_bytes)

    def _slot(self, slots: Var, number: Index) -> Var:
        return self.code.offset(slots, "i8", self.code.times(number, self.kernel.slot_bytes))

    def _parts(self, slot: Var, values: Sequence[Value], at: Index) -> list[Memory]:
        starts = itertools.accumulate((self.kernel.slot_elements * value.tensor.nbytes for value in values), initial=0)
        return [
            Memory(self.code, self.code.offset(slot, "i8", start), value.element).at(at)
            for value, start in zip(values, starts, strict=False)
        ]

    def _load(self, slot: Var, values: Sequence[Value], at: Index, starts: Sequence[int], lanes: int) -> States:
        parts = self._parts(slot, values, at)
        return [[part.load(range(start, start + lanes)) for part in parts] for start in starts]

    def _store(self, slot: Var, values: Sequence[Value], at: Index, starts: Sequence[int], states: States) -> None:
        parts = self._parts(slot, values, at)
        for start, state in zip(starts, states, strict=True):
            for part, value in zip(parts, state, strict=True):
                part.store(value, range(start, start + value.type.lanes))

    def _tile(self, index: Index, number: int, carried: Var) -> _Tile:
        code, loops, stages = self.code, self.loops, self.kernel.reduction.stages
        *outer, across = code.digits(index, self.kernel.tiles)
        origin = code.at_most(code.times(across, self.schedule.tile), loops.across.size - self.schedule.tile)
        point = (*zip(loops.outer_kept, outer, strict=True), (loops.across, origin))
        carried_on = self._slot(carried, number + 1) if number + 1 < len(stages) else None
        return _Tile(stages[number], point, self._slot(carried, number), carried_on)

    def _each_strip(self, strip: int, body: Callable[[Index], None]) -> None:
        """`body` for the first point of each strip of a tile. The last strip steps back so as to end with the tile."""
        code, tile = self.code, self.schedule.tile

        def one(number: Index) -> None:
            first = code.times(number, strip)
            body(code.at_most(first, tile - strip) if tile % strip else first)

        code.each(0, ceil_div(tile, strip), one)

    @property
    def _pack(self) -> Pack:
        loops, schedule = self.loops, self.schedule
        if self.kernel.rows:
            return Pack(loops.along, min(schedule.step, loops.along.size), loops.inner, schedule.lanes)
        return Pack(loops.across, schedule.strip, loops.inner, schedule.lanes)

    def _block(self, tile: _Tile, number: Index, across: Index, states: States | None = None) -> States:
        """`states`, combined with one block of the strip that starts at `across`."""
        code, kernel, loops, pack, stage = self.code, self.kernel, self.loops, self._pack, tile.stage
        *outer, middle, along = code.digits(number, kernel.blocks)
        point = (*tile.point, *zip(loops.outer_reduced, outer, strict=True), (loops.across, across))
        parts = self._parts(tile.carried_in, stage.map.arguments, code.times(across, loops.inner.size))
        places = [pack.offsets(start, 0 if kernel.rows else loops.inner.size, 1) for start in pack.starts]
        carried = [[part.load(offsets) for part in parts] for offsets in places]
        combine, narrow = Combiner(code, stage), narrow_parts(stage, kernel.reduction.sizes)
        block = Block(self.reader, combine, self.schedule, loops, pack, carried, narrow, partial(self._prefetch, tile))
        states = block.emit(point, middle, along, states)
        return self._shorten(combine, states) if kernel.rows else states

    def _reduce_blocks(self, tile: _Tile, first: Index, count: Index, stack: Var, total: Var) -> None:
        """Combine `count` blocks into the slot `total`."""
        code, width = self.code, self.kernel.width
        starts = range(0, width, LANES) if self.kernel.rows else self._pack.starts

        def one_block(number: Index) -> None:
            push = self._tree(Combiner(code, tile.stage), number, count, stack, total)
            block = code.add(first, number)
            self._each_strip(
                self.schedule.strip, lambda at: push(self._block(tile, block, at), code.times(at, width), starts)
            )

        code.each(0, count, one_block)

    def _whole_strip(self, tile: _Tile, across: Index) -> None:
        """A strip of columns from its first point to its results, with no tree and so with nothing in memory."""
        combine, pack = Combiner(self.code, tile.stage), self._pack
        states = combine.identity(len(pack.starts), pack.lanes)
        if self.kernel.reduction.length and tile.stage.order is Order.FOLD:
            blocks = math.prod(self.kernel.blocks)
            states = combine.fold(0, blocks, states, lambda number, before: self._block(tile, number, across, before))
        elif self.kernel.reduction.length:
            states = self._block(tile, 0, across)
        self._finish_strip(tile, pack, across, states)

    def _prefetch(self, tile: _Tile, point: Point) -> None:
        """A stage that reads from memory asks for what it needs soon; one that reads the cache, for the next tile."""
        stages, loops, schedule, pack = self.kernel.reduction.stages, self.loops, self.schedule, self._pack
        cached = tile.stage is not stages[0] and not self.kernel.chunks
        if not (schedule.next_tile and tile.stage is stages[-1] if cached else schedule.prefetch):
            return
        for op in tile.stage.map.ops:
            if op.name != LOAD or op.operands[0].tensor.nbytes < _UNCACHED_BYTES:
                continue
            view, itemsize = View.of(op), op.result.element.dtype.itemsize
            ahead = schedule.tile * loops.across.stride(view) if cached else schedule.prefetch // itemsize
            if cached and loops.outer_kept and self.kernel.tiles[-1] == 1:
                ahead = loops.outer_kept[-1].stride(view)
            if 0 < pack.extent(view) < 8 * pack.size:
                moving, fixed = self.reader.locate(view, point)
                memory, line = self.reader.sources[op.operands[0]].at(moving), 64 // itemsize
                for offset in range(fixed - fixed % line, fixed - fixed % line + pack.extent(view) + 1, line):
                    memory.prefetch(ahead + offset, level=2 if cached else 1)

    def _shorten(self, combine: Combiner, states: States) -> States:
        """A row's vectors, combined lane by lane until they are `width` long."""
        starts = range(0, self.schedule.lanes, LANES)
        if len(starts) > 1:
            states = [[self.code.part(v, at, LANES) for v in state] for state in states for at in starts]
        while len(states) * LANES > self.kernel.width:
            states = combine(states[: len(states) // 2], states[len(states) // 2 :])
        return states

    def _tree(
        self, combine: Combiner, number: Index, count: Index, stack: Var, total: Var
    ) -> Callable[[States, Index, Sequence[int]], None]:
        """A function that enters vectors of state `number` of `count` in the tree. The last ends up in `total`."""
        code, values = self.code, combine.stage.map.returns
        if count == 1:
            return lambda states, at, starts: self._store(total, values, at, starts, states)

        def trailing_zeros(bits: Var) -> Var:
            return code.intrinsic("cttz", bits, constant(Type("i1"), 1))

        following = as_var(code.add(number, 1))
        is_last = code.compare("eq", following, count)
        carries = code.binary("and", as_var(number), code.binary("xor", as_var(number), following))
        levels = code.select(is_last, as_var(number), carries)
        target = code.select(is_last, total, self._slot(stack, trailing_zeros(following)))

        def push(states: States, at: Index, starts: Sequence[int]) -> None:
            def one_level(current: Vars) -> tuple[Vars, Var]:
                earlier = self._load(
                    self._slot(stack, trailing_zeros(current[0])), values, at, starts, self.kernel.lanes
                )
                rest = code.binary("and", current[0], code.binary("sub", current[0], 1))
                return [rest, *flatten(combine(earlier, combine.regroup(current[1:])))], code.compare("ne", rest, 0)

            def climb() -> States:
                return combine.regroup(code.repeat([levels, *flatten(states)], one_level)[1:])

            self._store(target, values, at, starts, combine.when(code.compare("ne", levels, 0), states, climb))

        return push

    def _halve_rows(self, combine: Combiner, total: Var) -> None:
        """Combine neighbouring lanes, over the whole tile at once, until each kept point has one state."""
        code, width, inner = self.code, self.kernel.width, self.schedule.inner
        values, starts = combine.stage.map.returns, range(0, width, LANES)

        def side(loaded: States, odd: int) -> States:
            sources = [(lane // inner * 2 + odd) * inner + lane % inner for lane in range(width)]
            parts = [dict(enumerate(vectors)) for vectors in zip(*loaded, strict=True)]
            return [
                [pick(code, part, [divmod(s, LANES) for s in sources[at : at + LANES]]) for part in parts]
                for at in starts
            ]

        def one_pair(pair: Index) -> None:
            loaded = self._load(total, values, code.times(pair, 2 * width), range(0, 2 * width, LANES), LANES)
            self._store(total, values, code.times(pair, width), starts, combine(side(loaded, 0), side(loaded, 1)))

        def one_level(level: Index) -> None:
            last = 0 if self.schedule.tile <= 2 else code.binary("lshr", as_var((self.schedule.tile - 1) // 2), level)
            code.each(0, code.add(last, 1), one_pair)

        code.each(0, (width // inner).bit_length() - 1, one_level)

    def _finish(self, tile: _Tile, total: Var) -> None:
        code, kernel, loops, stage = self.code, self.kernel, self.loops, tile.stage
        if kernel.rows:
            self._halve_rows(Combiner(code, stage), total)
        count = min(self.schedule.tile, whole_vectors(loops.inner.size, kernel.lanes))
        pack = Pack(loops.across, count, loops.inner, kernel.lanes)

        def one_strip(across: Index) -> None:
            states = self._load(total, stage.map.returns, code.times(across, loops.inner.size), pack.starts, pack.lanes)
            self._finish_strip(tile, pack, across, states)

        self._each_strip(count, one_strip)

    def _finish_strip(self, tile: _Tile, pack: Pack, across: Index, states: States) -> None:
        stage, output = tile.stage, self.kernel.nest.output
        at, point = self.code.times(across, pack.inner.size), (*tile.point, (pack.axis, across))
        carried = self._load(tile.carried_in, stage.map.arguments, at, pack.starts, pack.lanes)
        arguments = [[*state, *values] for state, values in zip(states, carried, strict=True)]
        finished = self.reader.evaluate(stage.finish, arguments, pack, point)
        if tile.carried_on is not None:
            self._store(tile.carried_on, stage.finish.returns, at, pack.starts, finished)
            return
        for start, values in zip(pack.starts, finished, strict=True):
            for result, value in zip(self.results, values, strict=True):
                self.reader.memory(result, output, point).store(value, pack.view_offsets(start, output))
