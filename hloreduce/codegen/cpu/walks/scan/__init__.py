"""The walk of a scan."""

from __future__ import annotations

import math

from hloreduce.codegen.cpu.walks.scan.emit import emit_phases
from hloreduce.codegen.cpu.walks.scan.schedule import ScanSchedule, choose_schedule
from hloreduce.codegen.cpu.walks.walk import refusal
from hloreduce.codegen.cpu.walks.words import combining, counted, reduction_in_words
from hloreduce.ir.reduction import Reduction
from hloreduce.passes.encode import encode as tuned

__all__ = ["choose_schedule", "describe", "emit_phases", "refusal", "tuned"]


def describe(reduction: Reduction, schedule: ScanSchedule) -> str:
    lines = counted(math.prod(reduction.sizes) // max(reduction.length, 1), "line")
    work = f"scan of {lines} of {counted(reduction.length, 'element')} {combining(reduction.stages[0])}"
    return reduction_in_words(reduction, work, schedule.layout, schedule.grain)
