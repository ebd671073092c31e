"""Choosing how a kernel sorts its rows."""

from __future__ import annotations

import math
from dataclasses import dataclass

from hloreduce.codegen.cpu.machine import Cpu
from hloreduce.codegen.cpu.vectors.axes import Axis, merge, views_in
from hloreduce.codegen.cpu.vectors.measures import LANES
from hloreduce.codegen.cpu.walks.sort.coding import Bare, coding_of
from hloreduce.codegen.cpu.walks.tasks import grain_for
from hloreduce.ir.sort import Sort
from hloreduce.ir.views import View

SHORT = 8  # rows that are not longer go side by side even if their elements are neighbours
_FEWEST_ACROSS = 6
_TILE_BYTES = 1 << 20
_SHARED_BYTES = 1 << 18  # a shorter list is sorted before several phases have woken their threads
_PIECES_PER_THREAD = 4


@dataclass(frozen=True)
class SortSchedule:
    method: str  # "across", "rows" or "pieces"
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


def choose_schedule(sort: Sort, cpu: Cpu) -> SortSchedule:
    coding, across, length = coding_of(sort), kept_axes(sort)[-1], sort.length
    row_bytes = length * coding.words.nbytes
    work = sort.rows * row_bytes * length.bit_length()
    suits = length <= SHORT or (across.stride(View.row_major(sort.sizes)) == 1 and LANES * row_bytes <= _TILE_BYTES)
    if suits and across.size >= _FEWEST_ACROSS and (isinstance(coding, Bare) or coding.is_decisive):
        return SortSchedule("across", grain_for(math.ceil(sort.rows / LANES), work, cpu.threads) or sort.rows)
    wanted = _PIECES_PER_THREAD * cpu.threads if cpu.threads > 1 else 0
    if sort.rows < wanted and sort.rows % cpu.threads and row_bytes >= _SHARED_BYTES:
        return SortSchedule("pieces", pieces=1 << (math.ceil(wanted / sort.rows) - 1).bit_length())
    return SortSchedule("rows", grain_for(sort.rows, work, cpu.threads) or sort.rows)
