"""The walk of sliding windows."""

from __future__ import annotations

import math

from hloreduce.codegen.cpu.walks.walk import refusal
from hloreduce.codegen.cpu.walks.window.emit import emit_phases
from hloreduce.codegen.cpu.walks.window.schedule import WindowSchedule, choose_schedule
from hloreduce.codegen.cpu.walks.words import combining, counted, reduction_in_words
from hloreduce.ir.reduction import Reduction
from hloreduce.passes.encode import encode as tuned

__all__ = ["choose_schedule", "describe", "emit_phases", "refusal", "tuned"]


def describe(reduction: Reduction, schedule: WindowSchedule) -> str:
    windows, by = math.prod(reduction.sizes), combining(reduction.stages[0])
    work = f"windows of {counted(reduction.length, 'element')}, {windows} in all, reduced {by}"
    return reduction_in_words(reduction, work, "", schedule.grain)
