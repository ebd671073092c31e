"""The schedule of a sum of products.

Its loads serve several points each, so a block holds the states of several *turns* in registers: packs that lie one
point apart along further kept axes. As in any schedule, `step` and `block` follow from the shape alone.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from hloreduce.codegen.cpu.machine import Cpu
from hloreduce.codegen.cpu.vectors.axes import Axis
from hloreduce.codegen.cpu.vectors.measures import LANES, LINE_BYTES, ceil_div, cost, whole_vectors
from hloreduce.codegen.cpu.vectors.memory import MOST_PIECES
from hloreduce.codegen.cpu.walks.reduce import interior
from hloreduce.codegen.cpu.walks.reduce.nest import SHORT_AXIS, Nest, spacing
from hloreduce.codegen.cpu.walks.reduce.schedule import CHAIN, PAGE_BYTES, Loops, Schedule, even_tile
from hloreduce.codegen.cpu.walks.tasks import THREADED_BYTES, grain_for, task_count
from hloreduce.ir.padding import Guard
from hloreduce.ir.products import FEW_USES
from hloreduce.ir.reduction import Reduction

_MOST_TURNS = 32
_SLIDING_TURNS = 4
_MOST_INNER = 64
_MOST_ROWS = 4  # that share the loads of a vector
_DISTANT_ROWS = 8  # read side by side
_TILE_BYTES = 16 << 10  # of states
_TREE_BYTES = 704 << 10
_PACK_COST = 160
_LEAST_INTERIOR = 1 << 22  # points


def choose_schedule(reduction: Reduction, cpu: Cpu) -> Schedule:
    nest, (stage,) = Nest.of(reduction), reduction.stages
    state_bytes = [part.type.nbytes for part in stage.identity]
    vector_bytes = max(32, cpu.traits.vector_bytes)
    # Three quarters of the registers hold states, or fewer if the map is so long that they would slow compilation.
    room = cpu.traits.registers * cpu.traits.vector_bytes * 3 // 4 // sum(state_bytes)
    room = min(room, LANES * max(2, _PACK_COST // max(1, cost(stage.map))))
    unroll, guards = _unrolls(nest), interior.guards_of(stage.map)
    if (loops := _as_rows(nest, unroll)) is not None:
        schedule = _rows(nest, loops, room)
    else:
        schedule = _columns(nest, unroll, min(LANES, vector_bytes // max(state_bytes)), room, bool(guards))
    schedule = replace(schedule, interior=_has_interior(nest, schedule, guards))
    schedule = _choose_tile(nest, schedule, sum(state_bytes), cpu.threads)
    return _share_out(nest, schedule, sum(state_bytes), cpu.threads)


def _unrolls(nest: Nest) -> bool:
    """Rows that fill over half a vector are not worth transposing, unless several sums then share them."""
    if not nest.reduced or nest.reduced[-1].size > SHORT_AXIS:
        return False
    is_shared = len(nest.reduced) > 1 or not all(axis.stride(nest.main) for axis in nest.kept)
    is_row = all(nest.reduced[-1].stride(stream.view) <= 1 for stream in nest.streams)
    return is_shared or not is_row or nest.reduced[-1].size <= LANES // 2


def _as_rows(nest: Nest, unroll: bool) -> Loops | None:
    """The loops, if the lanes are to run along a reduced axis."""
    plain, packed = (Loops.of(nest, inner=inner, unroll=unroll) for inner in (0, 1))
    along, across = (spacing(axis, nest.streams) for axis in (plain.along, plain.across))
    size = plain.across.size
    if plain.along.size <= (SHORT_AXIS if unroll else LANES // 2) or (size >= LANES and across <= along):
        return None
    if along < across or size == 1 or (along <= 2 and across == 1 and along != size):
        return plain
    vectors = size // math.gcd(size, LANES) * (packed.across.size if packed.across.size <= FEW_USES else 1)
    return packed if size < LANES and along <= 2 * size and vectors <= 18 and plain.along.size >= 2 * LANES else None


def _whole_turns(nest: Nest, loops: Loops, most: int) -> list[int]:
    """For each outer kept axis, all its points if they are few and read the same part of the largest input."""
    counts: list[int] = []
    for axis in reversed(loops.outer_kept):
        is_shared = axis.size <= FEW_USES and (not axis.stride(nest.main) or _is_tap(axis, nest))
        counts.append(_even(axis.size, most // math.prod(counts)) if is_shared else 1)
    return counts[::-1]


def _is_tap(axis: Axis, nest: Nest) -> bool:
    """Whether a kept axis only shifts a longer reduced one, as a tap does in the gradient of a filter's weights."""
    stride, longer = axis.stride(nest.main), (each for each in nest.reduced if each.size >= 2 * axis.size)
    return _is_still(axis, nest) and any(stride / 4 <= each.stride(nest.main) <= 4 * stride for each in longer)


def _is_still(axis: Axis, nest: Nest) -> bool:
    """Whether some load serves all points of `axis`."""
    return any(not axis.stride(stream.view) for stream in nest.streams)


def _even(size: int, most: int) -> int:
    """The least count that cuts `size` into as few pieces as `most` does."""
    return ceil_div(size, ceil_div(size, max(1, most)))


def _block(loops: Loops, step: int, chain: int) -> tuple[int, int]:
    steps = max(1, chain // loops.unrolled.size)
    return _even(loops.middle.size, steps // ceil_div(loops.along.size, step)), steps


def _rows(nest: Nest, loops: Loops, room: int) -> Schedule:
    inner, size = loops.inner.size, loops.across.size
    step = whole_vectors(inner, LANES)
    fit, jam = max(1, room // (step * inner)), _whole_turns(nest, loops, _MOST_TURNS // (size if size <= 8 else 1))
    is_whole = size <= 8 and _is_still(loops.across, nest)
    strip = size if is_whole else _even(size, min(_MOST_ROWS, fit // math.prod(jam)))
    held = _even(math.prod(jam) * strip, fit)
    block = _block(loops, step, CHAIN)
    # A CPU cannot follow several rows within one page, so short rows ask for those of a later tile.
    pitch = loops.across.stride(nest.main) * nest.itemsize
    prefetch = min(max(LANES * pitch, PAGE_BYTES), 4 * PAGE_BYTES) if pitch <= PAGE_BYTES else 1024
    schedule = Schedule("rows", LANES, inner, loops.unrolled.size, strip, step, block, 1, prefetch=prefetch)
    return replace(schedule, jam=tuple(jam), held=held)


def _inner_axes(nest: Nest, unroll: bool) -> int:
    """How many short kept axes the lanes span. A long sum gains more from turns, unless they leave most lanes idle."""
    count, size = 0, 1
    for axis, outer in zip(nest.kept[:-3:-1], nest.kept[-2::-1], strict=False):
        is_short = axis.size < LANES if unroll else axis.size * size <= 4
        is_near = all(outer.stride(each.view) <= MOST_PIECES * axis.size * size for each in nest.streams)
        if not is_short or not is_near or axis.size * size > _MOST_INNER or axis.size % 8 == 0 == count:
            break
        count, size = count + 1, axis.size * size
    return count


def _columns(nest: Nest, unroll: bool, lanes: int, room: int, is_guarded: bool) -> Schedule:
    loops = Loops.of(nest, inner=_inner_axes(nest, unroll), unroll=unroll)
    width, inner, itemsize = loops.across.size, loops.inner.size, nest.itemsize
    while lanes > 4 and lanes >= 2 * width * inner:
        lanes, room = lanes // 2, room // 2
    pitch = spacing(loops.along, nest.streams) * itemsize
    is_filter = any(_is_tap(axis, nest) for axis in loops.outer_kept) or is_guarded
    is_distant = 8 * LINE_BYTES < pitch < math.inf and not unroll and not is_filter
    block = _block(loops, 1, _DISTANT_ROWS * (2 if itemsize < 4 and pitch > PAGE_BYTES else 1) if is_distant else CHAIN)
    fit, jam = max(1, room // lanes), _whole_turns(nest, loops, FEW_USES)
    is_whole, sliding = math.prod(jam) > 1, _sliding_axis(nest, loops)
    if sliding is not None and not is_whole:
        most = _SLIDING_TURNS * (2 if width * inner <= lanes else 1)
        jam[sliding] = _even(loops.outer_kept[sliding].size, min(most, fit))
    is_light = is_distant and itemsize * lanes >= LINE_BYTES and math.prod(jam) == 1
    vectors = min(4 if is_light or (unroll and loops.along.size < LANES) else 8, fit // math.prod(jam))
    if is_guarded and is_whole:
        vectors = 4  # which share the guards of a turn, though the turns must then go in groups
    elif unroll and sliding is not None and not is_whole:
        vectors = min(vectors, 3 * fit // 2 // (2 * jam[sliding] + 1))  # the loads that turns share need registers too
    strip = _strip(width, inner, lanes, max(1, vectors))
    held = _even(math.prod(jam), fit // ceil_div(strip * inner, lanes))
    if is_distant:  # a light loop runs far enough ahead by itself, and short rows ask for the next block
        prefetch = 0 if is_light else int(pitch) * block[1] if pitch <= PAGE_BYTES else 512
    elif is_whole or sliding is None:
        prefetch = PAGE_BYTES // 2
    else:  # a sliding filter asks for the next tile, unless it has too many taps to wait for memory
        prefetch = 2 * PAGE_BYTES if nest.length <= CHAIN else 0
    schedule = Schedule("columns", lanes, inner, loops.unrolled.size, strip, 1, block, 1, prefetch=prefetch)
    return replace(schedule, jam=tuple(jam), held=held)


def _sliding_axis(nest: Nest, loops: Loops) -> int | None:
    """The outer kept axis along which neighbours share most: the largest input if possible, or else the weights."""
    shared = [number for number, axis in enumerate(loops.outer_kept) if _is_still(axis, nest)]
    return min(reversed(shared), key=lambda n: bool(loops.outer_kept[n].stride(nest.main)), default=None)


def _strip(width: int, inner: int, lanes: int, vectors: int) -> int:
    """The points of about so many vectors that leave the fewest lanes idle."""
    if inner > 1:
        counts = range(1, min(width, max(1, max(vectors, 3) * lanes // inner)) + 1)
        return max(counts, key=lambda count: (count / ceil_div(count * inner, lanes), count))
    needed = ceil_div(width, lanes)
    counts = range(vectors, vectors // 2, -1)
    return min(width, lanes * min(counts, key=lambda count: ceil_div(needed, count) * (count + 1 / 4)))


def _has_interior(nest: Nest, schedule: Schedule, guards: Sequence[Guard]) -> bool:
    """Whether so much of the work meets no padding that a second copy of the loops is worth compiling."""
    if not guards or schedule.layout == "rows" or nest.points < _LEAST_INTERIOR or any(g.base > 1 for g in guards):
        return False
    loops = Loops.under(nest, schedule)
    pack, axes = loops.pack(schedule), [*loops.jammed(schedule), *nest.reduced]
    return math.prod(interior.room(guard, pack, axes) / guard.extent for guard in guards) > 1 / 2


def _slot_bytes(schedule: Schedule, state_bytes: int) -> int:
    """The states of one point across a tile."""
    width = math.lcm(LANES, schedule.inner) if schedule.layout == "rows" else schedule.inner
    return math.prod(schedule.jam) * width * state_bytes


def _bytes(nest: Nest, state_bytes: int) -> int:
    """The work, as the bytes that a plain sum would read in the same time."""
    moved = sum(stream.nbytes for stream in nest.streams) + 2 * nest.points // nest.length * state_bytes
    return max(moved, nest.points * state_bytes // 3)


def _choose_tile(nest: Nest, schedule: Schedule, state_bytes: int, threads: int) -> Schedule:
    loops, each = Loops.under(nest, schedule), _slot_bytes(schedule, state_bytes)
    blocks = math.prod(loops.blocks(schedule.step, schedule.block))
    # Many blocks have their states in the second cache anyway, and gain from reading long runs of each row.
    tile = _TREE_BYTES // (each * (blocks.bit_length() + 1)) if blocks > 8 else _TILE_BYTES // each
    if schedule.layout == "rows":
        tile = min(tile, LANES if blocks > 1 else 16 * LANES)
    total, others = _bytes(nest, state_bytes), math.prod(loops.tiles(loops.across.size, schedule.jam))
    if total >= THREADED_BYTES and (blocks < 4 * threads or schedule.layout == "rows"):
        tile = min(tile, ceil_div(loops.across.size * others, 4 * threads))  # too few blocks to share out
    return replace(schedule, tile=even_tile(loops.across.size, tile, schedule.strip))


def _share_out(nest: Nest, schedule: Schedule, state_bytes: int, threads: int) -> Schedule:
    loops, total = Loops.under(nest, schedule), _bytes(nest, state_bytes)
    if total < THREADED_BYTES:
        return schedule
    tiles = math.prod(loops.tiles(schedule.tile, schedule.jam))
    blocks = math.prod(loops.blocks(schedule.step, schedule.block))
    read, states = sum(each.nbytes for each in nest.streams), tiles * schedule.tile * _slot_bytes(schedule, state_bytes)
    chunks = min(ceil_div(min(task_count(total, threads), 8 * threads), tiles), max(read // 24, 1 << 19) // states)
    chunk = 1 << (ceil_div(blocks, chunks) - 1).bit_length() if chunks > 1 and tiles < 4 * threads else blocks
    if chunk >= blocks:
        return replace(schedule, grain=grain_for(tiles, total, threads))
    return replace(schedule, chunk=chunk, grain=grain_for(tiles * ceil_div(blocks, chunk), total, threads))
