"""Choosing the method for segments. Shapes alone do, so threads and vector widths never change the bits."""

from __future__ import annotations

from dataclasses import dataclass

from hloreduce.codegen.cpu.machine import Cpu
from hloreduce.codegen.cpu.walks.tasks import TASK_POINTS
from hloreduce.codegen.sizes import greatest, least
from hloreduce.ir.segments import Segments

_CACHED_TABLE_BYTES = 256 << 10
_ALL_TABLES_BYTES = 1 << 20
_MOST_CHUNKS = 64
FEW_TABLES = 4  # so many may lie side by side, however large


@dataclass(frozen=True)
class SegmentSchedule:
    """With no `chunks`, the method is to sort."""

    chunks: int

    def __str__(self) -> str:
        return f"segments method=tables chunks={self.chunks}" if self.chunks else "segments method=sort"


def choose_schedule(segments: Segments, cpu: Cpu) -> SegmentSchedule:
    (batch, updates, width), count = segments.extents, segments.count
    table_bytes = count * width * sum(part.type.nbytes for part in segments.stage.identity)
    # Sorting costs more than a short row does. It also takes 16 bytes an update, which the result must outweigh.
    each = 2 if table_bytes <= _CACHED_TABLE_BYTES else 16 if width < 32 else 2 * width
    if 2 * updates < (count if width < 8 else 2 * each * count):
        return SegmentSchedule(0)
    room = greatest(FEW_TABLES // batch, _ALL_TABLES_BYTES // (batch * table_bytes))
    most = least(updates * width // TASK_POINTS, updates // (8 * count), room, _MOST_CHUNKS)
    return SegmentSchedule(1 << greatest(most.bit_length() - 1, 0))
