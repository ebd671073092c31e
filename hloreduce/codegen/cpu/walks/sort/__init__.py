"""The walk that sorts each row."""

from __future__ import annotations

from hloreduce.codegen.cpu.machine import Cpu
from hloreduce.codegen.cpu.walks import walk
from hloreduce.codegen.cpu.walks.sort.emit import emit_phases
from hloreduce.codegen.cpu.walks.sort.schedule import SortSchedule, choose_schedule
from hloreduce.codegen.cpu.walks.walk import as_it_is as tuned
from hloreduce.codegen.cpu.walks.words import counted, fusing, gathers, op_names
from hloreduce.ir.sort import Sort

__all__ = ["choose_schedule", "describe", "emit_phases", "refusal", "tuned"]


def refusal(sort: Sort, cpu: Cpu) -> str | None:
    return "no code is generated for a lookup in a sort" if gathers(sort.regions) else walk.refusal(sort, cpu)


def describe(sort: Sort, schedule: SortSchedule) -> str:
    work = f"sort of {counted(sort.rows, 'row')} of {sort.length} by {counted(len(sort.keys), 'key')}"
    return "; ".join([work, *fusing(op_names(sort.regions))])
