"""Choosing how a kernel sorts its rows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from hloreduce.codegen.cpu.machine import Cpu
from hloreduce.codegen.cpu.ordering.networks import window
from hloreduce.codegen.cpu.vectors.axes import Axis, merge, views_in
from hloreduce.codegen.cpu.vectors.measures import LANES, ceil_div
from hloreduce.codegen.cpu.walks.sort.coding import Bare, coding_of
from hloreduce.codegen.cpu.walks.tasks import grain_for
from hloreduce.ir.sort import Sort
from hloreduce.ir.views import View

SHORT = 8  # rows that are not longer go side by side even if their elements are neighbours
_FEWEST_ACROSS = 6
_WINDOWS_ACROSS = 16  # a network takes n log² n steps, so on longer rows a quicksort wins
_POINTS_PER_COUNT = 2
_TILE_BYTES = 1 << 20
_SHARED_BYTES = 1 << 18  # a shorter list is sorted before several phases have woken their threads
_PIECES_PER_THREAD = 8


@dataclass(frozen=True)
class SortSchedule:
    method: str  # "across", "columns", "rows", "pieces" or "count"
    grain: int = 1
    pieces: int = 0

    def __str__(self) -> str:
        return f"sort method={self.method} " + (f"pieces={self.pieces}" if self.pieces else f"grain={self.grain}")


def kept_axes(sort: Sort) -> list[Axis]:
    """The axes that count rows. The last is the one along which rows go side by side."""
    numbers = (number for number, size in enumerate(sort.sizes) if size > 1 and number != sort.dimension)
    views = views_in(sort.regions) | {View.row_major(sort.sizes)}
    axes = list(merge((Axis(sort.sizes[number], (number,)) for number in numbers), views)) or [Axis(1)]
    return axes if axes[-1].size >= _FEWEST_ACROSS else sorted(axes, key=lambda axis: axis.size)


def tile_counts(kept: Sequence[Axis]) -> list[int]:
    return [*(axis.size for axis in kept[:-1]), ceil_div(kept[-1].size, LANES)]


def table_size(sort: Sort) -> int:
    """How many keys there are of the first one's type."""
    return 1 << 8 * sort.keys[0].tensor.nbytes


def choose_schedule(sort: Sort, cpu: Cpu) -> SortSchedule:
    coding, kept, length = coding_of(sort), kept_axes(sort), sort.length
    side, row_bytes, tiles = kept[-1], length * coding.words.nbytes, math.prod(tile_counts(kept))
    work, is_dense = sort.rows * row_bytes * length.bit_length(), side.stride(View.row_major(sort.sizes)) == 1
    fits_network = length <= SHORT or (is_dense and length <= _WINDOWS_ACROSS * window(coding.words, cpu.traits))
    if fits_network and side.size >= _FEWEST_ACROSS and (isinstance(coding, Bare) or coding.is_decisive):
        return SortSchedule("across", grain_for(tiles, work, cpu.threads) or tiles)
    tables = length // (_POINTS_PER_COUNT * table_size(sort)) if isinstance(coding, Bare) else 0
    if tables and row_bytes >= _SHARED_BYTES:
        return SortSchedule("count", pieces=min(tables, ceil_div(cpu.threads, sort.rows), row_bytes // _SHARED_BYTES))
    if is_dense and min(side.size, length) >= LANES and (sort.rows >= 4 * LANES or LANES * row_bytes <= _TILE_BYTES):
        return SortSchedule("columns", grain_for(tiles, work, cpu.threads) or tiles)
    wanted = _PIECES_PER_THREAD * cpu.threads
    if sort.rows < wanted and sort.rows % cpu.threads and row_bytes >= _SHARED_BYTES:
        return SortSchedule("pieces", pieces=1 << (ceil_div(wanted, sort.rows) - 1).bit_length())
    return SortSchedule("rows", grain_for(sort.rows, work, cpu.threads) or sort.rows)
