"""The kernel of a `hloreduce.segments`: one method for updates in any order, and perhaps `Runs` before it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from hloreduce.codegen.cpu.walks.frame import emit_work
from hloreduce.codegen.cpu.walks.segments.method import Method
from hloreduce.codegen.cpu.walks.segments.runs import Runs, if_ordered
from hloreduce.codegen.cpu.walks.segments.schedule import SegmentSchedule
from hloreduce.codegen.cpu.walks.segments.sort import Sort
from hloreduce.codegen.cpu.walks.segments.tables import Tables
from hloreduce.codegen.cpu.walks.walk import Work
from hloreduce.codegen.llvm.code import Code, Index, Traits
from hloreduce.codegen.sizes import greatest
from hloreduce.ir.segments import Segments


def emit_phases(segments: Segments, schedule: SegmentSchedule, traits: Traits) -> Work:
    def new_frame(code: Code) -> Tables | Sort:
        return Tables(segments, code, schedule.chunks) if schedule.chunks else Sort(segments, code)

    method = new_frame(Code(set(), traits))
    if not schedule.runs:
        return emit_work(segments, traits, new_frame, method.phases(), method.scratch_bytes)
    new_runs = partial(Runs, segments, method.scratch_bytes)
    runs = new_runs(Code(set(), traits))

    def otherwise(body: Callable[[Any, Index], None], frame: Method, unit: Index) -> None:
        if_ordered(frame.code, runs.verdict_at, lambda: body(frame, unit), ordered=False)

    rest = [(units, grain, partial(otherwise, body)) for units, grain, body in method.phases()]
    first, second = (
        emit_work(segments, traits, new_runs, runs.phases()),
        emit_work(segments, traits, new_frame, [*rest]),
    )
    local_bytes = greatest(first.local_bytes, second.local_bytes)
    return Work(first.phases + second.phases, first.declarations | second.declarations, runs.scratch_bytes, local_bytes)
