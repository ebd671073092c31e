"""A CPU kernel in plain words: what it reduces, what was fused into it, and how it is walked."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace

from hloreduce.codegen.cpu import AnySchedule
from hloreduce.ir.forms import Form
from hloreduce.ir.indexing import LOOKUP
from hloreduce.ir.nodes import Region
from hloreduce.ir.ops import is_elementwise
from hloreduce.ir.reduction import Order, Reduction, Stage
from hloreduce.ir.rewrite import prune
from hloreduce.ir.segments import Segments
from hloreduce.ir.selection import Selection
from hloreduce.ir.sweeps import Scan

_LANES = {"rows": "the lanes of a vector share a row", "columns": "each lane of a vector has a column of its own"}
#: The steps of a comparison or a widening would hide the arithmetic.
_UNSAID = "compare", "select", "convert", "bitcast_convert", "and", "or", "not"


def in_words(reduction: Form, schedule: AnySchedule) -> str:
    """The first word is that of the schedule."""
    if not isinstance(reduction, Reduction):
        return _walk(reduction)
    layout = getattr(schedule, "layout", "")
    combining = _names(stage.combine for stage in reduction.stages)  # which *finish* repeats for the init
    fused = _names([*(stage.map for stage in reduction.stages), *filter(None, [reduction.emit])])
    fused += [name for name in _names(stage.finish for stage in reduction.stages) if name not in fused + combining]
    emitted = len(reduction.result_types) - reduction.reduced_count
    clauses = [
        _work(reduction, layout),
        f"fused: {', '.join(fused)}" * bool(fused),
        f"writes {_counted(emitted, 'whole tensor')}" * bool(emitted),
        _LANES.get(layout, ""),
        "threads share the work" if getattr(schedule, "grain", 0) else "one thread",
    ]
    return "; ".join(filter(None, clauses))


def _walk(form: Segments | Selection) -> str:
    fused = ["gather"] * any(op.name == LOOKUP for region in form.maps for op in region.ops)
    if isinstance(form, Segments):
        batch, updates, width = form.extents
        what = f"{_counted(batch * updates, 'update')} of {_counted(width, 'element')} into {batch * form.count}"
        work = f"segments, {what}, reduced {_combiner(form.stage)}"
        fused += _names(form.maps) if len(form.stage.identity) == 1 else []
    else:
        work = f"selection of {form.count} from each of {_counted(form.rows, 'row')} of {form.length}"
        fused += _names([prune(replace(form.map, returns=form.map.returns[1:]))])
    return work + f"; fused: {', '.join(fused)}" * bool(fused)


def _work(reduction: Reduction, layout: str) -> str:
    points, by = math.prod(reduction.sizes), ", then ".join(map(_combiner, reduction.stages))
    if isinstance(reduction.sweep, Scan):
        length = reduction.sizes[reduction.sweep.axis]
        return f"scan of {_counted(points // max(length, 1), 'line')} of {_counted(length, 'element')} {by}"
    if reduction.sweep:
        return f"windows of {_counted(reduction.length, 'element')}, {points} in all, reduced {by}"
    if not reduction.stages:
        return f"points with no reduction, {points} in all"
    results = math.prod(reduction.sizes[axis] for axis in reduction.kept)
    return f"{layout} of {_counted(reduction.length, 'element')}, {results} in all, reduced {by}"


def _combiner(stage: Stage) -> str:
    parts = dict.fromkeys("/".join(_names([part.combine])) or "comparison" for part in stage.parts)
    return f"by {' and '.join(parts)}{' as a left fold' * (stage.order is Order.FOLD)}"


def _names(regions: Iterable[Region]) -> list[str]:
    ops = [op for region in regions for op in region.ops if is_elementwise(op)]
    names = dict.fromkeys(op.name.partition(".")[2] for op in ops)
    is_logic = len(ops) == 1 and ops[0].name.endswith((".and", ".or"))
    return [name for name in names if is_logic or name not in _UNSAID]


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
