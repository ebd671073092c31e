"""The walk that finds some ranks of each row."""

from __future__ import annotations

from dataclasses import replace

from hloreduce.codegen.cpu.walks.select.emit import emit_phases
from hloreduce.codegen.cpu.walks.select.schedule import SelectionSchedule, choose_schedule
from hloreduce.codegen.cpu.walks.walk import as_it_is as tuned
from hloreduce.codegen.cpu.walks.walk import refusal
from hloreduce.codegen.cpu.walks.words import counted, fusing, gathers, op_names
from hloreduce.ir.rewrite import prune
from hloreduce.ir.selection import Selection

__all__ = ["choose_schedule", "describe", "emit_phases", "refusal", "tuned"]


def describe(selection: Selection, schedule: SelectionSchedule) -> str:
    work = f"selection of {selection.count} from each of {counted(selection.rows, 'row')} of {selection.length}"
    values = prune(replace(selection.map, returns=selection.map.returns[1:]))
    return "; ".join([work, *fusing(gathers(selection.maps) + op_names([values]))])
