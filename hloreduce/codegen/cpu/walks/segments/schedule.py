"""Choosing the method for segments. Shapes alone do, so threads and vector widths never change the bits."""

from __future__ import annotations

from dataclasses import dataclass

from hloreduce.codegen.cpu.machine import Cpu
from hloreduce.codegen.cpu.vectors.axes import axes_of
from hloreduce.codegen.cpu.vectors.measures import LANES
from hloreduce.codegen.cpu.walks.tasks import TASK_POINTS
from hloreduce.codegen.sizes import greatest, least
from hloreduce.ir.segments import Segments

_CACHED_TABLE_BYTES = 256 << 10
_ALL_TABLES_BYTES = 1 << 20
_MOST_CHUNKS = 64
_SPREAD = 12  # so many segments of a small table are cleared and merged in the time that one update is sorted
FEW_TABLES = 4  # so many may lie side by side, however large
FEW_PARTS = 4  # in a state; with more, as in an exact sum, combining the lanes of a vector would take too much code
_LEAST_RUN_UPDATES = 1024


@dataclass(frozen=True)
class SegmentSchedule:
    """With no `chunks`, the method is to sort. With `runs`, updates that are in order already need neither method."""

    chunks: int
    runs: bool = False

    def __str__(self) -> str:
        method = f"tables chunks={self.chunks}" if self.chunks else "sort"
        return f"segments method={method}{' runs=1' * self.runs}"


def choose_schedule(segments: Segments, cpu: Cpu) -> SegmentSchedule:
    (batch, updates, width), count = segments.extents, segments.count
    table_bytes = count * width * sum(part.type.nbytes for part in segments.stage.identity)
    line = axes_of(segments.sizes, segments.groups[1])[-1].size
    is_plain = batch == 1 and width == 1 and len(segments.stage.identity) <= FEW_PARTS
    runs = is_plain and line >= LANES and updates >= _LEAST_RUN_UPDATES
    # Sorting costs more than a short row does. It also takes 16 bytes an update, which the result must outweigh.
    each = 2 if table_bytes <= _CACHED_TABLE_BYTES else 16 if width < 32 else 2 * width
    spread = _SPREAD if width == 1 and batch * table_bytes <= _ALL_TABLES_BYTES else 2
    if (spread * updates < count) if width < 8 else (updates < each * count):
        return SegmentSchedule(0, runs)
    room = greatest(FEW_TABLES // batch, _ALL_TABLES_BYTES // (batch * table_bytes))
    # A second table repays its clearing and merging far sooner than further ones, which few machines need.
    repaid = greatest(updates // (8 * count), least(2, updates // count))
    most = least(updates * width // TASK_POINTS, repaid, room, _MOST_CHUNKS)
    return SegmentSchedule(1 << greatest(most.bit_length() - 1, 0), runs)
