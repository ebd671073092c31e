"""Choosing how a kernel walks a scan.

Where *combine* rounds, the layout, the `lanes` of rows and `block` fix the brackets, and follow from the shape alone.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from hloreduce.codegen.cpu.machine import Cpu
from hloreduce.codegen.cpu.vectors.axes import Axis, merge_kept
from hloreduce.codegen.cpu.vectors.measures import CHEAP_COMBINE, LANES, ceil_div, cost, whole_vectors
from hloreduce.codegen.cpu.walks.tasks import grain_for
from hloreduce.codegen.sizes import greatest, least
from hloreduce.ir.ops import rounds
from hloreduce.ir.reduction import Order, Reduction
from hloreduce.ir.sweeps import Scan

_BLOCK = 1 << 14
_MOST_BLOCKS = 256  # each block of a split line combines the totals of all before it
_STATES_BYTES = 16 << 10  # for the columns of a tile
_LEAST_RUN_BYTES = 1 << 10


@dataclass(frozen=True)
class ScanSchedule:
    """The choices that the emitter of scans obeys. Counts are of points."""

    #: "rows": lanes run along the scanned axis; "columns": each lane has a line of its own; "packed": the short lines
    #: of a tile lie end to end in a few vectors
    layout: str
    lanes: int
    tile: int  # lines that advance together
    block: int  # points of a line that are scanned apart, and then follow the total of those before
    split: bool  # whether threads share a line: one phase finds the totals of its blocks, and the next scans them
    grain: int  # units in a task; 0 if the calling thread does them all

    def __str__(self) -> str:
        sizes = f"lanes={self.lanes} tile={self.tile} block={self.block} split={int(self.split)} grain={self.grain}"
        return f"scan {self.layout} {sizes}"


@dataclass(frozen=True)
class Lines:
    """The part that each axis plays. Tiles cut `across`, which has size 1 for rows."""

    outer: tuple[Axis, ...]
    across: Axis
    along: Axis
    is_inner: bool  # whether `across` lies inside `along` in the results

    @staticmethod
    def of(reduction: Reduction, *, rows: bool) -> Lines:
        assert isinstance(reduction.sweep, Scan)
        axis, sizes = reduction.sweep.axis, reduction.sizes
        after = merge_kept(reduction, range(axis + 1, len(sizes)))
        others = [*merge_kept(reduction, range(axis)), *after]
        across = others.pop() if others and not rows else Axis(1)
        return Lines(tuple(others), across, Axis(sizes[axis], (axis,)), bool(after))

    def tiles(self, tile: int) -> list[int]:
        """The box of tiles."""
        return [*(axis.size for axis in self.outer), ceil_div(self.across.size, tile)]


def _packed_lines(length: int) -> int:
    """So many lines fill two vectors or more."""
    return max(whole_vectors(length, LANES), 2 * LANES // length * (LANES % length == 0))


def choose_schedule(reduction: Reduction, cpu: Cpu) -> ScanSchedule:
    (stage,), lines = reduction.stages, Lines.of(reduction, rows=False)
    width, length, threads = lines.across.size, lines.along.size, cpu.threads
    is_costly, folds = cost(stage.combine) > CHEAP_COMBINE, stage.order is Order.FOLD
    rows = not (lines.is_inner or folds or (is_costly and width > 2))
    sizes = [value.tensor.nbytes for value in stage.map.returns]
    work = math.prod(reduction.sizes) * max(8, sum(map(cost, reduction.regions)) // 2)
    if not (lines.is_inner or is_costly) and 1 < length <= LANES and width >= (tile := _packed_lines(int(length))):
        grain = grain_for(math.prod(lines.tiles(tile)), work, threads)
        return ScanSchedule("packed", LANES, tile, length, False, grain)
    if rows:
        lines, most = Lines.of(reduction, rows=True), LANES // 4 if is_costly else LANES
    else:  # distant lines may share one set of the cache
        most = max(LANES, 64 // max(sizes)) if lines.is_inner else 8 if is_costly else 4
    lanes = int(least(most, 1 << ((length if rows else width) - 1).bit_length()))
    block = length if folds else least(length, greatest(_BLOCK, ceil_div(length, _MOST_BLOCKS * LANES) * LANES))
    tile = 1 if rows else min(lanes, width)
    if lines.is_inner:
        shares = ceil_div(threads, math.prod(axis.size for axis in lines.outer))
        narrowest = _LEAST_RUN_BYTES // max(type_.element.dtype.itemsize for type_ in reduction.result_types)
        count = greatest(ceil_div(width * sum(sizes), _STATES_BYTES), least(shares, width // narrowest))
        tile = least(width, ceil_div(width, count * lanes) * lanes)
    units = math.prod(lines.tiles(tile))
    split = 2 * units <= threads and length >= 4 * block and work >= 4 << 20
    if not split and not any(map(rounds, stage.combine.ops)):
        block = length
    grain = grain_for(units * (ceil_div(length, block) if split else 1), work, threads)
    return ScanSchedule("rows" if rows else "columns", lanes, tile, block, split, grain)
