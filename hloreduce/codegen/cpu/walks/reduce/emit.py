"""The phases of a reduction: the loops over tiles and blocks, the tree of blocks, *finish* and *emit*.

Blocks meet in the tree of a binary counter: block `b` is combined with one stored state for each trailing one of `b`.
A chunk of 2^k blocks is a whole subtree, so cutting the work into chunks for threads leaves the tree as it is.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from hloreduce.codegen.cpu.vectors import points
from hloreduce.codegen.cpu.vectors.axes import Axis, merge, views_in
from hloreduce.codegen.cpu.vectors.combiner import Combiner, States, flatten
from hloreduce.codegen.cpu.vectors.measures import (
    LANES,
    LINE_BYTES,
    UNCACHED_BYTES,
    ceil_div,
    cost,
    in_lines,
    whole_vectors,
)
from hloreduce.codegen.cpu.vectors.memory import Memory, pick
from hloreduce.codegen.cpu.vectors.pack import Pack, Point, Reader, Turn
from hloreduce.codegen.cpu.vectors.scalars import point_number
from hloreduce.codegen.cpu.walks.frame import Frame, Phases, emit_work
from hloreduce.codegen.cpu.walks.reduce import interior
from hloreduce.codegen.cpu.walks.reduce.block import Block
from hloreduce.codegen.cpu.walks.reduce.narrowing import narrow_parts
from hloreduce.codegen.cpu.walks.reduce.nest import Nest
from hloreduce.codegen.cpu.walks.reduce.schedule import Loops, Schedule
from hloreduce.codegen.cpu.walks.reduce.stash import find_stashed, load_stashed
from hloreduce.codegen.cpu.walks.walk import SCRATCH, Work
from hloreduce.codegen.llvm.code import POINTER, Code, Index, Traits, Type, Var, Vars, as_var, constant
from hloreduce.codegen.sizes import greatest, known
from hloreduce.ir.builder import build_region
from hloreduce.ir.nodes import Region, Value
from hloreduce.ir.reduction import Order, Reduction, Stage
from hloreduce.ir.views import LOAD, View

_MERGE_TASK_BYTES = 1 << 20
_MOST_FINISHING = 64  # instructions


def emit_phases(reduction: Reduction, schedule: Schedule, traits: Traits) -> Work:
    kernel = _Kernel(reduction, schedule)
    return emit_work(reduction, traits, partial(_Function, kernel), kernel.phases(), kernel.scratch_bytes)


class _Kernel:
    """The sizes that follow from a schedule.

    A *slot* holds a state, or the carried values, for a whole tile: one array for each part, with `width` elements for
    each point across the tile, and a *layer* of those for each point of the `jammed` axes. With chunks,
    scratch memory has for each tile a slot for each chunk and each pass.
    `passes` is the reduction with the stashed values loaded where they would be computed again.
    """

    def __init__(self, reduction: Reduction, schedule: Schedule) -> None:
        self.reduction, self.schedule, self.nest = reduction, schedule, Nest.of(reduction)
        self.loops = Loops.under(self.nest, schedule)
        self.tiles = self.loops.tiles(schedule.tile, schedule.jam)
        self.blocks = self.loops.blocks(schedule.step, schedule.block)
        self.jammed, self.layers = self.loops.jammed(schedule), math.prod(schedule.jam)
        self.chunks = ceil_div(math.prod(self.blocks), schedule.chunk) if schedule.chunk else 0
        self.rows = schedule.layout == "rows"
        self.lanes = LANES if self.rows else schedule.lanes
        self.width = math.lcm(LANES, schedule.inner) if self.rows else schedule.inner
        self.layer_elements = in_lines((schedule.tile + 1) * self.width)
        self.slot_elements = self.layers * self.layer_elements
        held = [(), *(values for stage in reduction.stages for values in (stage.map.returns, stage.finish.returns))]
        if reduction.emit is None:
            held.pop()
        self.slot_bytes = self.slot_elements * max(sum(value.tensor.nbytes for value in values) for values in held)
        self.pass_count = len(reduction.stages) + (reduction.emit is not None)
        self.tile_bytes = (self.chunks + self.pass_count) * self.slot_bytes
        self.scratch_bytes = math.prod(self.tiles) * self.tile_bytes if self.chunks else 0
        self.stashed = find_stashed(reduction)[: schedule.stash] if schedule.stash else []
        self.stash_view = self.loops.tile_view(reduction.sizes, schedule, reduced=True)
        self.passes = load_stashed(reduction, self.stashed, self.stash_view) if self.stashed else reduction

    @cached_property
    def groups(self) -> list[dict[Turn, int]]:
        """The turns of a strip, in the groups that go through a block together, each with its place in a slot."""
        axes, steps = self.jammed, View.row_major([axis.size for axis in self.jammed]).strides
        steps = tuple(step * self.layer_elements for step in steps)
        if self.rows and self.schedule.strip > 1:
            axes, steps = [*axes, replace(self.loops.across, size=self.schedule.strip)], (*steps, self.width)
        turns = [
            (tuple(zip(axes, numbers, strict=True)), sum(map(operator.mul, numbers, steps)))
            for numbers in itertools.product(*(range(axis.size) for axis in axes))
        ]
        held = self.schedule.held or len(turns)
        return [dict(turns[start : start + held]) for start in range(0, len(turns), held)]

    @cached_property
    def emit_axes(self) -> list[Axis]:
        """The axes of a tile, in the order of the emitted results."""
        reduction, loops, output = self.passes, self.loops, View.row_major(self.reduction.sizes)
        free = reduction.dimensions if reduction.stages else reduction.kept
        views = views_in(filter(None, [reduction.emit])) | {output}
        axes = merge((Axis(reduction.sizes[n], (n,)) for n in free if reduction.sizes[n] > 1), views)
        across = replace(loops.across, size=self.schedule.tile)
        return sorted([*axes, across, loops.inner], key=lambda axis: -axis.stride(output))

    def phases(self) -> Phases[_Function]:
        tiles, grain = math.prod(self.tiles), self.schedule.grain
        if not any(type_.size for type_ in self.reduction.result_types):
            return []
        if not self.schedule.pieces and not self.chunks:
            return [(tiles, grain or tiles, _Function.whole_tile)]
        phases: Phases[_Function] = []
        for number in range(len(self.reduction.stages)):
            units = tiles * self.chunks
            phases.append((units, grain or units, partial(_Function.chunk, number=number)))
            merged = ceil_div(_MERGE_TASK_BYTES, self.tile_bytes) if grain else tiles
            phases.append((tiles, merged, partial(_Function.merge, number=number)))
        if self.reduction.emit is not None:
            phases.append((tiles * self.pieces, 1 if grain else tiles * self.pieces, _Function.emit_piece))
        return phases

    @property
    def pieces(self) -> int:
        return math.prod(points.cut(self.emit_axes, self.schedule.pieces or 1)[0])


@dataclass(frozen=True)
class _Tile:
    """One stage at work on one tile: where the tile is, and the slots for what is carried in and on."""

    stage: Stage
    reader: Reader
    point: Point
    carried_in: Var
    carried_on: Var | None


class _Function(Frame):
    """Emits one phase."""

    def __init__(self, kernel: _Kernel, code: Code) -> None:
        super().__init__(reduction := kernel.reduction, code)
        self.kernel, self.schedule, self.loops = kernel, kernel.schedule, kernel.loops
        count = reduction.length * self.schedule.tile * self.schedule.inner
        self.stashes = {each.first: self.allocate(count * each.first.tensor.nbytes) for each in kernel.stashed}

    def whole_tile(self, unit: Index) -> None:
        blocks = math.prod(self.kernel.blocks)
        stack, total, carried = self._stack(blocks), self._stack(1), self._stack(1 << self.kernel.pass_count)
        for number in range(len(self.kernel.reduction.stages)):
            tile = self._tile(unit, number, carried)
            if tile.stage.order is Order.FOLD or (
                blocks == 1 and not self.kernel.rows and self._finishes_at_once(tile.stage)
            ):
                self._each_strip(self.schedule.strip, partial(self._whole_strip, tile))
            else:
                self._reduce_blocks(tile, 0, blocks, stack, total)
                self._finish(tile, total)
        if self.kernel.reduction.emit is not None and self.kernel.reduction.length:
            self._emit(unit, carried, self.kernel.emit_axes, ())

    def _finishes_at_once(self, stage: Stage) -> bool:
        """Whether there can be a copy of *finish* for each turn."""
        return (self.kernel.layers - 1) * cost(stage.finish) <= _MOST_FINISHING

    def emit_piece(self, unit: Index) -> None:
        code, kernel, tiles = self.code, self.kernel, math.prod(self.kernel.tiles)
        if len(kernel.reduction.stages) % 2:
            unit = code.add(code.times(unit, -1), tiles * kernel.pieces - 1)
        index, number = code.digits(unit, [tiles, kernel.pieces])
        carried = self._slot(code.offset(SCRATCH, "i8", code.times(index, kernel.tile_bytes)), kernel.chunks)
        self._emit(index, carried, *points.piece(code, kernel.emit_axes, self.schedule.pieces or 1, number))

    def chunk(self, unit: Index, number: int) -> None:
        code, kernel, size = self.code, self.kernel, self.schedule.chunk
        if number % 2:  # start with what the stage before left in the cache
            unit = code.add(code.times(unit, -1), math.prod(kernel.tiles) * kernel.chunks - 1)
        outer, chunk, across = code.digits(unit, [math.prod(kernel.tiles[:-1]), kernel.chunks, kernel.tiles[-1]])
        index = code.add(code.times(outer, kernel.tiles[-1]), across)
        scratch = code.offset(SCRATCH, "i8", code.times(index, kernel.tile_bytes))
        count = code.at_most(code.add(code.times(chunk, -size), math.prod(kernel.blocks)), size)
        tile = self._tile(index, number, self._slot(scratch, kernel.chunks))
        self._reduce_blocks(tile, code.times(chunk, size), count, self._stack(size), self._slot(scratch, chunk))

    def merge(self, unit: Index, number: int) -> None:
        code, kernel = self.code, self.kernel
        scratch = code.offset(SCRATCH, "i8", code.times(unit, kernel.tile_bytes))
        tile = self._tile(unit, number, self._slot(scratch, kernel.chunks))
        stack, total, combine = self._stack(kernel.chunks), self._stack(1), Combiner(code, tile.stage)

        def one_chunk(chunk: Index) -> None:
            push = self._tree(combine, chunk, kernel.chunks, stack, total)

            def one_vector(index: Index) -> None:
                at = code.times(index, kernel.lanes)
                push(self._load(self._slot(scratch, chunk), tile.stage.map.returns, at, [0], kernel.lanes), at, [0])

            elements = (kernel.layers - 1) * kernel.layer_elements + self.schedule.tile * kernel.width
            code.each(0, ceil_div(elements, kernel.lanes), one_vector)

        code.each(0, kernel.chunks, one_chunk)
        self._finish(tile, total)

    def _stack(self, count: int) -> Var:
        """Slots enough for the tree of `count` states."""
        return self.allocate(greatest(1, (count - 1).bit_length()) * self.kernel.slot_bytes)

    def _slot(self, slots: Var, number: Index) -> Var:
        return self.code.offset(slots, "i8", self.code.times(number, self.kernel.slot_bytes))

    def _parts(self, slot: Var, values: Sequence[Value], at: Index) -> list[Memory]:
        return [part.at(at) for part in self.arrays(slot, values, self.kernel.slot_elements)]

    def _load(self, slot: Var, values: Sequence[Value], at: Index, starts: Sequence[int], lanes: int) -> States:
        parts = self._parts(slot, values, at)
        return [[part.load(range(start, start + lanes)) for part in parts] for start in starts]

    def _store(self, slot: Var, values: Sequence[Value], at: Index, starts: Sequence[int], states: States) -> None:
        parts = self._parts(slot, values, at)
        for start, state in zip(starts, states, strict=True):
            for part, value in zip(parts, state, strict=True):
                part.store(value, range(start, start + value.type.lanes))

    def _origin(self, index: Index) -> Point:
        code, loops = self.code, self.loops
        *outer, across = code.digits(index, self.kernel.tiles)
        origin = code.at_most(code.times(across, self.schedule.tile), loops.across.size - self.schedule.tile)
        for number, (axis, count) in enumerate(zip(loops.outer_kept, self.schedule.jam, strict=False)):
            outer[number] = points.step_start(code, axis.size, count, outer[number])
        return (*zip(loops.outer_kept, outer, strict=True), (loops.across, origin))

    def _tile(self, index: Index, number: int, carried: Var) -> _Tile:
        point = self._origin(index)
        carried_on = self._slot(carried, number + 1) if number + 1 < self.kernel.pass_count else None
        return _Tile(
            self.kernel.passes.stages[number], self._reader(point), point, self._slot(carried, number), carried_on
        )

    def _reader(self, origin: Point) -> Reader:
        """The reader for one pass over a tile."""
        view = self.kernel.stash_view
        stashes = {x: self._settled(Memory(self.code, at, x.element), view, origin) for x, at in self.stashes.items()}
        return Reader(self.code, {**self.reader.sources, **stashes}, {x: (each, view) for x, each in stashes.items()})

    def _settled(self, memory: Memory, view: View, origin: Point) -> Memory:
        """A tile's own memory, for a view from the whole box. Its loads may move up as far as here, and no further."""
        moving, fixed = self.reader.locate(view, origin)
        pointer = memory.at(self.code.times(moving, -1)).at(-fixed).pointer
        return replace(memory, pointer=self.code.effect(POINTER, f"getelementptr i8, {pointer}, i64 0"), constant=True)

    def _each_strip(self, strip: int, body: Callable[[Index], None]) -> None:
        points.steps(self.code, self.schedule.tile, strip, body)

    @property
    def _pack(self) -> Pack:
        return self.loops.pack(self.schedule)

    def _block(
        self, tile: _Tile, across: Index, turns: Sequence[Turn], number: Index, states: States | None = None
    ) -> States:
        """`states`, combined with one block of some `turns` of the strip that starts at `across`."""
        code, kernel, loops, pack, stage = self.code, self.kernel, self.loops, self._pack, tile.stage
        *outer, middle, along = code.digits(number, kernel.blocks)
        point = (*tile.point, *zip(loops.outer_reduced, outer, strict=True), (loops.across, across))
        parts = self._parts(tile.carried_in, stage.map.arguments, code.times(across, loops.inner.size))
        places = [pack.offsets(start, 0 if kernel.rows else loops.inner.size, 1) for start in pack.starts]
        carried = [[part.load(offsets) for part in parts] for offsets in places]
        combine, narrow = Combiner(code, stage), narrow_parts(stage, kernel.reduction.sizes)
        plain = interior.unguarded(stage)
        prefetch = partial(self._prefetch, tile, plain.map)
        block = Block(tile.reader, combine, self.schedule, loops, pack, carried, narrow, prefetch, turns)
        if self.schedule.interior:
            corner, axes = (*tile.point, (loops.across, across)), [*kernel.jammed, *kernel.nest.reduced]
            is_inside = interior.is_inside(self.reader, interior.guards_of(stage.map), pack, axes, corner)
            versions = replace(block, combine=Combiner(code, plain)), block
            first, second = (partial(each.emit, point, middle, along, states) for each in versions)
            states = combine.when(is_inside, combine.identity(len(turns) * len(pack.starts), pack.lanes), first)
            states = combine.when(code.binary("xor", is_inside, 1), states, second)
        else:
            states = block.emit(point, middle, along, states)
        if not kernel.rows:
            return states
        return [state for each in _in_pieces(states, len(turns)) for state in self._shorten(combine, each)]

    def _reduce_blocks(self, tile: _Tile, first: Index, count: Index, stack: Var, total: Var) -> None:
        """Combine `count` blocks into the slot `total`."""
        code, width = self.code, self.kernel.width
        starts = range(0, width, LANES) if self.kernel.rows else self._pack.starts

        def one_block(number: Index) -> None:
            push = self._tree(Combiner(code, tile.stage), number, count, stack, total)
            block = code.add(first, number)

            def one_strip(at: Index) -> None:
                for group in self.kernel.groups:
                    places = [place + start for place in group.values() for start in starts]
                    push(self._block(tile, at, list(group), block), code.times(at, width), places)

            self._each_strip(self.schedule.strip, one_strip)

        code.each(0, count, one_block)

    def _whole_strip(self, tile: _Tile, across: Index) -> None:
        """A strip of columns from its first point to its results, with no tree and so with nothing in memory."""
        combine, pack = Combiner(self.code, tile.stage), self._pack
        for turns in map(list, self.kernel.groups):
            states = combine.identity(len(turns) * len(pack.starts), pack.lanes)
            block = partial(self._block, tile, across, turns)
            if self.kernel.reduction.length and tile.stage.order is Order.FOLD:
                states = combine.fold(0, math.prod(self.kernel.blocks), states, block)
            elif self.kernel.reduction.length:
                states = block(0)
            for turn, own in zip(turns, _in_pieces(states, len(turns)), strict=True):
                self._finish_strip(replace(tile, point=(*tile.point, *turn)), pack, across, own)

    def _prefetch(self, tile: _Tile, map_: Region, point: Point) -> None:
        """A stage that reads from memory asks for what it needs soon; one that reads the cache, for the next tile."""
        stages, loops, schedule, pack = self.kernel.passes.stages, self.loops, self.schedule, self._pack
        cached = tile.stage is not stages[0] and not self.kernel.chunks
        if not (schedule.next_tile and tile.stage is stages[-1] if cached else schedule.prefetch):
            return
        for op in map_.ops:
            if op.name != LOAD or op.operands[0].tensor.nbytes < UNCACHED_BYTES:
                continue
            view, itemsize = View.of(op), op.result.element.dtype.itemsize
            ahead = schedule.tile * loops.across.stride(view) if cached else schedule.prefetch // itemsize
            if cached and loops.outer_kept and self.kernel.tiles[-1] == 1:
                ahead = loops.outer_kept[-1].stride(view)
            if 0 < pack.extent(view) < 8 * pack.size:
                moving, fixed = self.reader.locate(view, point)
                memory, line = self.reader.sources[op.operands[0]].at(moving), LINE_BYTES // itemsize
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

    def _halve_rows(self, combine: Combiner, total: Var, layer: Index) -> None:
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
            source, target = (code.add(layer, code.times(pair, step)) for step in (2 * width, width))
            loaded = self._load(total, values, source, range(0, 2 * width, LANES), LANES)
            self._store(total, values, target, starts, combine(side(loaded, 0), side(loaded, 1)))

        def one_level(level: Index) -> None:
            last = (self.schedule.tile - 1) // 2
            code.each(0, 1 if known(last) == 0 else code.add(code.binary("lshr", as_var(last), level), 1), one_pair)

        code.each(0, (width // inner).bit_length() - 1, one_level)

    def _finish(self, tile: _Tile, total: Var) -> None:
        def one_layer(number: Index) -> None:
            point = (*tile.point, *point_number(self.code, self.kernel.jammed, number))
            self._finish_layer(replace(tile, point=point), total, self.code.times(number, self.kernel.layer_elements))

        self.code.each(0, self.kernel.layers, one_layer)

    def _finish_layer(self, tile: _Tile, total: Var, layer: Index) -> None:
        code, kernel, loops, stage = self.code, self.kernel, self.loops, tile.stage
        if kernel.rows:
            self._halve_rows(Combiner(code, stage), total, layer)
        count = min(whole_vectors(self.schedule.inner, kernel.lanes), self.schedule.tile)
        count = self.schedule.strip if self.schedule.held and not kernel.rows and self.schedule.inner > 1 else count
        if self.schedule.inner == 1 and count > 1:
            pack = Pack.up_to(code, loops.across, count, kernel.lanes)
        else:
            pack = Pack(loops.across, count, loops.inner, kernel.lanes)

        def one_strip(across: Index) -> None:
            at = code.add(layer, code.times(across, loops.inner.size))
            states = self._load(total, stage.map.returns, at, pack.starts, pack.lanes)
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
        if stage is self.kernel.passes.stages[-1]:
            for start, values in zip(pack.starts, finished, strict=True):
                for result, value in zip(self.results[: self.kernel.reduction.reduced_count], values, strict=False):
                    self.reader.store(result, output, value, pack, start, point)

    def _emit(self, index: Index, carried: Var, axes: Sequence[Axis], start: Point) -> None:
        """*emit* over a box within one tile. It loads what the stages finished with, as though from tensors."""
        reduction, point = self.kernel.passes, self._origin(index)
        emit, results = reduction.emit, self.results[reduction.reduced_count :]
        assert emit is not None
        view = self.loops.tile_view(reduction.sizes, self.schedule, reduced=False)
        parts = self._parts(self._slot(carried, len(reduction.stages)), emit.arguments, 0)
        slots = {value: self._settled(part, view, point) for value, part in zip(emit.arguments, parts, strict=True)}
        reader = Reader(self.code, {**self._reader(point).sources, **slots})
        region = build_region((), lambda b: b.inline(emit, [view.load(b, value) for value in emit.arguments]))
        points.Writer(reader, region, results, reduction.sizes).cover(axes, (*point, *start))


def _in_pieces(states: States, count: int) -> list[States]:
    size = len(states) // count
    return [states[start : start + size] for start in range(0, len(states), size)]
