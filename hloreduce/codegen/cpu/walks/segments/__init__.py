"""The walk of a reduction by key."""

from __future__ import annotations

from hloreduce.codegen.cpu.walks.segments.emit import emit_phases
from hloreduce.codegen.cpu.walks.segments.schedule import SegmentSchedule, choose_schedule
from hloreduce.codegen.cpu.walks.walk import refusal
from hloreduce.codegen.cpu.walks.words import combining, counted, fusing, gathers, op_names
from hloreduce.ir.segments import Segments
from hloreduce.passes.encode import encode_segments as tuned

__all__ = ["choose_schedule", "describe", "emit_phases", "refusal", "tuned"]


def describe(segments: Segments, schedule: SegmentSchedule) -> str:
    batch, updates, width = segments.extents
    what = f"{counted(batch * updates, 'update')} of {counted(width, 'element')} into {batch * segments.count}"
    fused = gathers(segments.maps) + (op_names(segments.maps) if len(segments.stage.identity) == 1 else [])
    return "; ".join([f"segments, {what}, reduced {combining(segments.stage)}", *fusing(fused)])
