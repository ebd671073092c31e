"""The walk of a reduction with no sweep, and of a plain loop over points."""

from __future__ import annotations

import math

from hloreduce.codegen.cpu.machine import Cpu
from hloreduce.codegen.cpu.walks.reduce import contractions
from hloreduce.codegen.cpu.walks.reduce import schedule as plain
from hloreduce.codegen.cpu.walks.reduce.emit import emit_phases
from hloreduce.codegen.cpu.walks.reduce.schedule import Schedule
from hloreduce.codegen.cpu.walks.walk import refusal
from hloreduce.codegen.cpu.walks.words import combining, counted, reduction_in_words
from hloreduce.ir.reduction import Reduction
from hloreduce.passes.encode import encode
from hloreduce.passes.encode.one_pass import one_pass

__all__ = ["choose_schedule", "describe", "emit_phases", "refusal", "tuned"]


def tuned(reduction: Reduction) -> Reduction:
    return encode(one_pass(reduction))


def choose_schedule(reduction: Reduction, cpu: Cpu) -> Schedule:
    choose = contractions.choose_schedule if reduction.is_contraction else plain.choose_schedule
    return choose(reduction, cpu)


def describe(reduction: Reduction, schedule: Schedule) -> str:
    results = math.prod(reduction.sizes[axis] for axis in reduction.kept)
    if reduction.stages:
        by = ", then ".join(map(combining, reduction.stages))
        work = f"{schedule.layout} of {counted(reduction.length, 'element')}, {results} in all, reduced {by}"
    else:
        work = f"points with no reduction, {math.prod(reduction.sizes)} in all"
    return reduction_in_words(reduction, work, schedule.layout, schedule.grain)
