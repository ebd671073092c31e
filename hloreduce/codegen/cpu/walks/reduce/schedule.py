"""Choosing how a kernel walks its reduction, by rules about sizes and strides.

A kernel loads a *pack* of vectors at a time: `strip` kept points, by `step` reduced points, by all `inner` points of a
short kept axis. It combines a *block* of packs in registers, and the blocks in a balanced tree. The strips of one
*tile* go through each block together, and through all stages before the next tile starts.

*emit* then goes over the tile once more, or with chunks is a phase of its own.

`step` and `block` fix the tree. Where a stage rounds, they follow from the shape alone, and for rows from the reduced
sizes and the map alone. All else may follow the machine.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from hloreduce.codegen.cpu.machine import Cpu
from hloreduce.codegen.cpu.vectors.axes import Axis
from hloreduce.codegen.cpu.vectors.measures import LANES, ceil_div, cost, whole_vectors
from hloreduce.codegen.cpu.vectors.pack import Pack
from hloreduce.codegen.cpu.walks.reduce import narrowing
from hloreduce.codegen.cpu.walks.reduce.nest import SHORT_AXIS, Nest, spacing
from hloreduce.codegen.cpu.walks.reduce.stash import find_stashed
from hloreduce.codegen.cpu.walks.tasks import TASK_BYTES, TASKS_PER_THREAD, THREADED_BYTES, task_count
from hloreduce.codegen.sizes import greatest, recomputed
from hloreduce.ir.nodes import Region
from hloreduce.ir.ops import rounds
from hloreduce.ir.reduction import Order, Reduction
from hloreduce.ir.views import LOAD, View

UNROLL_COST = 480  # the most instructions in an unrolled loop

_MOST_VECTORS = 7  # in a pack that spans a short kept axis
CHAIN = 32  # the most roundings one after another, before the tree takes over
_FEW_TERMS = 4
_STREAMS = 8  # distant rows read side by side
_PACK_COST = 160  # instructions in a pack's map, beyond which more vectors only slow compilation
PAGE_BYTES = 4 << 10
_RUN_BYTES = 16 << 10  # read from a row before moving to the next
_CACHE_BYTES = 256 << 10  # a tile that stays in L2 from one stage to the next
_SHARED_CACHE_BYTES = 4 << 20  # and one that stays in L3
_STACK_BYTES = 256 << 10
_STASH_BYTES = 640 << 10
_RARE = "pieces", "stash", "jam", "held", "interior"
_COUNTS = "tile", "chunk", "grain", "prefetch", "pieces"  # which one kernel can take at the call


@dataclass(frozen=True)
class Schedule:
    """The choices that the emitter obeys. Counts are of points unless they say otherwise."""

    layout: str  # "rows": lanes run along a reduced axis; "columns": along a kept one; "points": no stages
    lanes: int
    inner: int  # the size of the innermost kept axis if every pack spans it, else 1
    unroll: int  # the size of the innermost reduced axis if each lane walks it, else 1
    strip: int
    step: int
    block: tuple[int, int]  # points of the next reduced axis out, and steps
    tile: int
    chunk: int = 0  # blocks in a unit of work, a power of two; 0 if a unit is a whole tile
    grain: int = 0  # units in a task; 0 if the calling thread does them all
    prefetch: int = 0  # bytes ahead
    next_tile: bool = False  # whether the last of several stages prefetches the next tile
    pieces: int = 0  # about how many units of work a tile's emit is cut into; 0 if it follows the stages at once
    stash: int = 0  # how many expensive values are stored for the later passes over a tile
    jam: tuple[int, ...] = ()  # for each outer kept axis, how many of its points a tile has; none stands for 1 of each
    held: int = 0  # how many turns go through a block together; 0 stands for all
    interior: bool = False  # whether the strips that meet no padding have code of their own

    def __str__(self) -> str:
        values = {field.name: getattr(self, field.name) for field in fields(self)[1:]}
        values |= {"block": "x".join(map(str, self.block)), "next_tile": int(self.next_tile)}
        values |= {"jam": "x".join(map(str, self.jam)), "interior": int(self.interior)}
        shown = ("lanes", "pieces") if self.layout == "points" else [n for n in values if values[n] or n not in _RARE]
        return " ".join([self.layout, *(f"{name}={values[name]}" for name in shown)])


@dataclass(frozen=True)
class Loops:
    """The part that each axis plays under a schedule, outermost first. A missing axis has size 1."""

    outer_kept: tuple[Axis, ...]
    outer_reduced: tuple[Axis, ...]
    across: Axis  # kept, cut into tiles and strips
    middle: Axis  # reduced, cut into blocks
    along: Axis  # reduced, cut into blocks and steps
    unrolled: Axis
    inner: Axis

    @staticmethod
    def of(nest: Nest, *, inner: int, unroll: bool) -> Loops:
        """`inner` counts the kept axes that every pack spans."""
        kept, reduced = list(nest.kept), list(nest.reduced)

        def take(axes: list[Axis], wanted: bool = True) -> Axis:
            return axes.pop() if axes and wanted else Axis(1)

        innermost, unrolled = Axis.of([take(kept) for _ in range(inner)][::-1]), take(reduced, unroll)
        across, along, middle = take(kept), take(reduced), take(reduced)
        return Loops(tuple(kept), tuple(reduced), across, middle, along, unrolled, innermost)

    @staticmethod
    def under(nest: Nest, schedule: Schedule) -> Loops:
        inner = 0 if schedule.inner == 1 else 1 if schedule.inner == nest.kept[-1].size else 2
        return Loops.of(nest, inner=inner, unroll=schedule.unroll > 1)

    def tiles(self, tile: int, jam: Sequence[int] = ()) -> list[int]:
        """The box of tiles."""
        pairs = zip(self.outer_kept, jam or [1] * len(self.outer_kept), strict=True)
        return [
            *(axis.size if n == 1 else ceil_div(axis.size, n) for axis, n in pairs),
            ceil_div(self.across.size, tile),
        ]

    def blocks(self, step: int, block: tuple[int, int]) -> list[int]:
        """The box of blocks. Points left over from whole steps go with the last block of their row."""
        counts = ceil_div(self.middle.size, block[0]), greatest(1, ceil_div(self.along.size // step, block[1]))
        return [*(axis.size for axis in self.outer_reduced), *counts]

    def pack(self, schedule: Schedule) -> Pack:
        if schedule.layout == "rows":
            return Pack(self.along, min(schedule.step, self.along.size), self.inner, schedule.lanes)
        return Pack(self.across, schedule.strip, self.inner, schedule.lanes)

    def jammed(self, schedule: Schedule) -> list[Axis]:
        """The outer kept axes of which a tile has several points, each with so many."""
        return [replace(axis, size=n) for axis, n in zip(self.outer_kept, schedule.jam, strict=False) if n > 1]

    def tile_view(self, sizes: Sequence[int], schedule: Schedule, *, reduced: bool) -> View:
        """Counts the kept points of a tile, or with `reduced` all of its points, in the order of the packs."""
        nest = [*self.outer_reduced, self.middle, self.along, self.unrolled] * reduced
        across = [(self.across.numbers[-1], schedule.tile)] if self.across.numbers else []
        within = [(number, sizes[number]) for axis in nest for number in axis.numbers]
        order = across + within if schedule.layout == "rows" else within + across
        strides, step = [0] * len(sizes), 1
        for number, size in reversed(order + [(number, sizes[number]) for number in self.inner.numbers]):
            strides[number], step = step, step * size
        return View(0, tuple(strides))


@dataclass(frozen=True)
class _Work:
    """What the rules need to know of the regions, and of the CPU."""

    rounds: bool
    chained: bool
    cost: int  # instructions for one vector, in the most expensive stage
    loop_bytes: int  # a lane's state in registers
    widest_bytes: int  # its widest part, or the main input's element if that is wider
    state_bytes: int  # a lane's state in memory
    itemsize: int
    terms: int  # the most loads from one tensor in a map that move along a reduced axis
    stash_bytes: int  # what one point would stash
    emit_bytes: int  # the work of emit at one point, as the bytes that a plain sum would read in the same time
    register_bytes: int  # in all vector registers together
    threads: int

    @staticmethod
    def of(reduction: Reduction, nest: Nest, cpu: Cpu) -> _Work:
        stages = reduction.stages
        parts = [narrowing.part_bytes(stage, narrowing.narrow_parts(stage, reduction.sizes)) for stage in stages]
        itemsize = nest.itemsize
        return _Work(
            rounds=any(rounds(op) for stage in stages for op in stage.combine.ops),
            chained=len(stages) + bool(reduction.emit) > 1,
            cost=max(1, *(cost(stage.map) + cost(stage.combine) for stage in stages)),
            loop_bytes=max(map(sum, parts)),
            widest_bytes=max(itemsize, *map(max, parts)),
            state_bytes=max(sum(part.type.nbytes for part in stage.identity) for stage in stages),
            itemsize=itemsize,
            terms=max(_terms(stage.map, reduction.dimensions) for stage in stages),
            stash_bytes=sum(each.first.tensor.nbytes for each in find_stashed(reduction)),
            emit_bytes=_emit_bytes(reduction),
            register_bytes=cpu.traits.registers * cpu.traits.vector_bytes,
            threads=cpu.threads,
        )


def _terms(map_: Region, reduced: Sequence[int]) -> int:
    loads = (op for op in map_.ops if op.name == LOAD and any(View.of(op).strides[axis] for axis in reduced))
    return max(Counter(op.operands[0] for op in loads).values(), default=0)


def _emit_bytes(reduction: Reduction) -> int:
    if reduction.emit is None:
        return 0
    return max(3 * sum(value.tensor.nbytes for value in reduction.emit.returns), cost(reduction.emit) // 2)


def choose_schedule(reduction: Reduction, cpu: Cpu) -> Schedule:
    if not reduction.stages:
        total = math.prod(reduction.sizes) * _emit_bytes(reduction)
        pieces = task_count(total, cpu.threads) if total >= THREADED_BYTES else 1
        return Schedule("points", LANES, 1, 1, 1, 1, (1, 1), 1, grain=int(pieces > 1), pieces=pieces)
    nest = Nest.of(reduction)
    choices, *counts = recomputed(_choose, nest, _Work.of(reduction, nest, cpu))
    schedule: Schedule = replace(choices, **dict(zip(_COUNTS, counts, strict=True)))
    return _choose_stash(reduction, Loops.under(nest, schedule), schedule)


def _choose(nest: Nest, work: _Work) -> tuple[object, ...]:
    """The schedule without its `_COUNTS`, and then those."""
    rows, loops = _choose_layout(nest, work)
    schedule = (_rows if rows else _columns)(nest, loops, work)
    for refine in (_choose_tile, _share_out, _choose_prefetch):
        schedule = refine(nest, loops, work, schedule)
    zeros: dict[str, Any] = dict.fromkeys(_COUNTS, 0)
    return replace(schedule, **zeros), *(getattr(schedule, name) for name in _COUNTS)


def _choose_layout(nest: Nest, work: _Work) -> tuple[bool, Loops]:
    """Lay the lanes along whichever axes are nearest in memory."""
    unroll = bool(nest.reduced) and nest.reduced[-1].size <= SHORT_AXIS
    plain, packed = (Loops.of(nest, inner=inner, unroll=unroll) for inner in (False, True))
    along = spacing(plain.along, nest.streams)
    can_spread = nest.order is not Order.FOLD and plain.along.size > SHORT_AXIS
    # A row must round alike in any batch, so only an input that holds the whole batch has a say against it.
    deciding = [s for s in nest.streams if not work.rounds or plain.along.stride(s.view) * plain.across.stride(s.view)]
    if can_spread and (
        not deciding or spacing(plain.along, deciding) < spacing(plain.across, deciding) or not nest.kept
    ):
        return True, plain
    size = packed.inner.size
    if size >= LANES or size // math.gcd(size, LANES) > _MOST_VECTORS:
        return False, plain
    if nest.order is Order.ANY and plain.along.size >= LANES and along <= spacing(packed.across, nest.streams):
        return True, packed
    return False, packed if packed.across.size > 1 else plain


def _lanes(work: _Work, extent: int) -> int:
    """A cache line of narrow elements, if the axis is that long."""
    lanes = max(LANES, 64 // work.widest_bytes)
    while lanes > LANES and lanes > extent:
        lanes //= 2
    return lanes


def _most_vectors(work: _Work, lanes: int, unroll: int) -> int:
    return max(1, min(work.register_bytes // 2 // (work.loop_bytes * lanes), _PACK_COST // (work.cost * unroll)))


def _rows(nest: Nest, loops: Loops, work: _Work) -> Schedule:
    length, inner, unroll = loops.along.size, loops.inner.size, loops.unrolled.size
    fixed = work.rounds or nest.order is Order.KEPT
    lanes = LANES if fixed else _lanes(work, length)
    step = whole_vectors(inner, lanes)
    if nest.order is Order.KEPT:
        vectors, least_steps = 4 if unroll == 1 else 1, 1  # each pack ends in a tree across its lanes
    elif work.rounds:
        vectors, least_steps = 2 if unroll == 1 else 1, 4
    else:
        vectors, least_steps = min(4, _most_vectors(work, lanes, unroll)), 8
    while 2 * step * inner <= vectors * lanes and 2 * step * least_steps <= length:
        step *= 2
    steps = (CHAIN if work.rounds else narrowing.MOST_STEPS) // unroll
    if work.terms > _FEW_TERMS:  # a thin product, whose one operand the rows of a tile should share in L1
        steps = max(1, min(steps, _RUN_BYTES // (work.terms * work.itemsize * step * unroll)))
    middle = min(_STREAMS, steps // ceil_div(length, step), loops.middle.size)
    return Schedule("rows", lanes, inner, unroll, 1, step, (max(1, middle), steps), 1)


def _columns(nest: Nest, loops: Loops, work: _Work) -> Schedule:
    width, inner, unroll = loops.across.size, loops.inner.size, loops.unrolled.size
    lanes = _lanes(work, width * inner)
    least = whole_vectors(inner, lanes)
    most = max(1, min(6, _most_vectors(work, lanes, unroll)) * lanes // (least * inner))
    if work.chained and width * inner <= 4 * lanes and 4 * work.cost * unroll <= _PACK_COST:
        most = max(most, 4 // inner)  # whole short rows, though the largest state of the chain may spill
    if loops.along.size == 1:
        most = 1  # nothing accumulates, so there is no latency to hide
    steps, pitch = CHAIN, spacing(loops.along, nest.streams) * work.itemsize
    if spacing(loops.along, nest.streams) > 8 * LANES:
        # A CPU follows distant rows best when each has load instructions of its own, so their loop must unroll.
        steps = _STREAMS * (4 if work.state_bytes >= 4 * work.itemsize and not work.rounds else 1)
        # Rows a power of two apart share a set of the cache, which has no room for those of a second input.
        if sum(stream.nbytes >= nest.points for stream in nest.streams) > 1 and pitch % (PAGE_BYTES // 2) == 0:
            steps //= 2
        steps = loops.along.size if loops.along.size <= 2 * _STREAMS else steps
        most = max(1, min(most, UNROLL_COST * lanes // (_STREAMS * work.cost * least * inner)))
        most = 1 if work.loop_bytes >= 4 * work.itemsize >= 16 else most  # so wide a state hides latency by itself
    steps = max(1, steps // unroll)
    block = max(1, min(min(steps, _STREAMS) // loops.along.size, loops.middle.size)), steps
    needed = ceil_div(width, least)
    vectors = 1 << min(4, most).bit_length() - 1 if needed > 4 * most else ceil_div(needed, ceil_div(needed, most))
    strip = least * vectors
    return Schedule("columns", lanes, inner, unroll, min(strip, width), 1, block, 1)


def _choose_tile(nest: Nest, loops: Loops, work: _Work, schedule: Schedule) -> Schedule:
    rows = schedule.layout == "rows"
    pitch = spacing(loops.across, nest.streams)
    point_bytes = work.itemsize * (schedule.inner if math.isinf(pitch) else int(pitch))
    column_bytes = nest.length * schedule.inner * work.itemsize
    slots = math.prod(loops.blocks(schedule.step, schedule.block)).bit_length() + 1
    slot_bytes = work.state_bytes * (math.lcm(LANES, schedule.inner) if rows else schedule.inner)
    tile = min(_RUN_BYTES // point_bytes, _STACK_BYTES // (slots * slot_bytes), _RUN_BYTES // slot_bytes)
    if work.chained and _CACHE_BYTES // column_bytes * point_bytes >= 512:
        tile = min(tile, _CACHE_BYTES // column_bytes)
    elif work.chained and ceil_div(4096, point_bytes) * column_bytes <= _SHARED_CACHE_BYTES:
        tile = min(tile, ceil_div(4096, point_bytes))
    if rows and 0 < nest.length * work.stash_bytes <= _STASH_BYTES:
        tile = min(tile, max(1, _CACHE_BYTES // (nest.length * work.stash_bytes)))
    if nest.length < 8 * _least_chunk(work, schedule):
        # Too few rows to share out, so the threads must share the columns.
        share = 0 if rows else nest.points // max(1, nest.length) * work.itemsize // (4 * work.threads)
        run = min(max(share, PAGE_BYTES // 2), 2 * PAGE_BYTES)
        tile = min(tile, max(run // point_bytes, _task_bytes(nest, work) // column_bytes))
    return replace(
        schedule, tile=even_tile(loops.across.size, tile, LANES if rows and tile >= LANES else schedule.strip)
    )


def even_tile(size: int, most: int, multiple: int) -> int:
    """A tile of up to `most` points that wastes least, given that the last one steps back to end with the axis."""
    if size <= max(most, multiple):
        return size
    most = max(1, most // multiple)
    candidates = (count * multiple for count in range(most, most // 2, -1))
    return min(candidates, key=lambda tile: ceil_div(size, tile) * (tile + most * multiple / 128))


def _least_chunk(work: _Work, schedule: Schedule) -> int:
    """The fewest points whose partial state is small beside them."""
    return 128 * max(1, work.state_bytes // work.itemsize) * (LANES if schedule.layout == "rows" else 1)


def _bytes(nest: Nest, work: _Work) -> int:
    """The work of the whole kernel, as the bytes that a plain sum would read in the same time."""
    each = max(work.itemsize, work.cost // 2) + work.emit_bytes
    return nest.points * each + nest.points // nest.length * work.state_bytes


def _task_bytes(nest: Nest, work: _Work) -> int:
    return max(TASK_BYTES, _bytes(nest, work) // (TASKS_PER_THREAD * work.threads))


def _share_out(nest: Nest, loops: Loops, work: _Work, schedule: Schedule) -> Schedule:
    total, task = _bytes(nest, work), _task_bytes(nest, work)
    if total < THREADED_BYTES:
        return schedule
    tiles, blocks = math.prod(loops.tiles(schedule.tile)), math.prod(loops.blocks(schedule.step, schedule.block))
    tile_bytes = nest.length * schedule.tile * schedule.inner * work.itemsize
    stays_in_cache = work.chained and tile_bytes <= _SHARED_CACHE_BYTES and tiles >= 4 * work.threads
    chunk = 0
    if total // tiles > 2 * task and nest.order is not Order.FOLD and not stays_in_cache:
        chunk = max(blocks * tiles * task // total, ceil_div(_least_chunk(work, schedule) * blocks, nest.length))
        chunk = 1 << (chunk - 1).bit_length()
        chunk = chunk if 2 * chunk <= blocks else 0
    units = tiles * (ceil_div(blocks, chunk) if chunk else 1)
    pieces = (
        ceil_div(task_count(nest.points * work.emit_bytes, work.threads), tiles) if chunk and work.emit_bytes else 0
    )
    return replace(schedule, chunk=chunk, grain=max(1, units * task // total), pieces=pieces)


def _choose_prefetch(nest: Nest, loops: Loops, work: _Work, schedule: Schedule) -> Schedule:
    pitch = spacing(loops.along if loops.along.size > 1 else loops.unrolled, nest.streams) * work.itemsize
    block_bytes = pitch * (min(schedule.block[1], loops.along.size) if loops.along.size > 1 else schedule.unroll)
    if schedule.layout == "rows":
        prefetch = 1024 if schedule.block[0] > 1 else 4096
    elif pitch <= PAGE_BYTES and block_bytes <= _STREAMS * PAGE_BYTES:
        # A CPU cannot follow several rows within one page. Ask for the same strip of a later block.
        prefetch = int(block_bytes * math.ceil(2 * PAGE_BYTES / block_bytes))
    else:
        prefetch = 1024 if work.cost > 4 else 0  # a light loop runs far enough ahead by itself
    # A light stage that reads from L2 has no bandwidth to spare, unless the wait for memory is the greater cost.
    in_l1 = nest.length * schedule.tile * schedule.inner * work.itemsize <= _RUN_BYTES
    from_memory = nest.points * work.itemsize > 8 * _SHARED_CACHE_BYTES
    next_tile = work.chained and not schedule.chunk and (in_l1 or from_memory or work.cost > 16)
    return replace(schedule, prefetch=prefetch, next_tile=next_tile)


def _choose_stash(reduction: Reduction, loops: Loops, schedule: Schedule) -> Schedule:
    """As many values as fit, if every pass finds them side by side."""
    sizes = reduction.sizes
    last = max((axis for axis, size in enumerate(sizes) if size > 1), default=None)
    if schedule.chunk or schedule.unroll > 1 or last is None:
        return schedule
    if reduction.emit is not None and loops.tile_view(sizes, schedule, reduced=True).strides[last] != 1:
        return schedule
    points = reduction.length * schedule.tile * schedule.inner
    totals = itertools.accumulate(points * each.first.tensor.nbytes for each in find_stashed(reduction))
    return replace(schedule, stash=sum(total <= _STASH_BYTES for total in totals))
