"""Writing a scan or sliding windows in the normal form, with a sweep."""

from __future__ import annotations

from hloreduce import reference
from hloreduce.ir.attributes import Dense
from hloreduce.ir.builder import build_region
from hloreduce.ir.parts import split_parts
from hloreduce.ir.reduction import Order, Reduction, Stage
from hloreduce.ir.rewrite import Rewriter
from hloreduce.ir.sweeps import Scan, Sweep
from hloreduce.ir.views import View
from hloreduce.passes.form.normal_form import Box, build_stage
from hloreduce.passes.form.reducer import Reducer
from hloreduce.passes.laws.analysis import assumed_laws, monoid_name

_IDEMPOTENT = "maximum", "minimum", "and", "or"


def swept(rewriter: Rewriter, reducer: Reducer, sweep: Sweep) -> Reduction:
    """Each point combines its init, once, with the points that the sweep gives it."""
    sizes, extents = reducer.result_types[0].shape, reducer.inputs[0].shape
    axes = tuple(axis for axis, slide in enumerate(sweep.slides(sizes)) if slide.size > 1)
    box = Box(extents, axes, reducer.inputs, View.row_major(extents))
    stage = build_stage(rewriter, reducer, box, range(len(reducer.inits)))
    return Reduction(sizes, (), (stage,), reducer.result_types, sweep=sweep)


def can_fold_once(reducer: Reducer, scan: Scan) -> bool:
    """Whether the left fold of each window is a step of one fold along the axis."""
    return not scan.reverse and reference.can_evaluate(reducer.combine) and _inits_are_idempotent(reducer)


def folded_scan(reducer: Reducer, scan: Scan) -> Reduction:
    """A left fold from the inits, which are constants."""
    sizes, inits = reducer.inputs[0].shape, tuple(init for init in reducer.inits if isinstance(init, Dense))
    view = View.row_major(sizes)
    map_ = build_region((), lambda b: [reducer.enter(b, i, view.load(b, x)) for i, x in enumerate(reducer.inputs)])
    finish = build_region([init.type for init in inits], lambda b, *state: reducer.leave(b, state))
    stage = Stage(map_, reducer.combine, finish, inits, Order.FOLD)
    return Reduction(sizes, (), (stage,), reducer.result_types, sweep=scan)


def _inits_are_idempotent(reducer: Reducer) -> bool:
    """Whether any number of inits in a row combine to one."""
    inits = [init.array for init in reducer.inits if isinstance(init, Dense)]
    if len(inits) < len(reducer.inits):
        return False
    twice = reference.evaluate_region(reducer.combine, inits * 2)
    return all(a.tobytes() == b.tobytes() for a, b in zip(inits, twice, strict=True))


def may_skip_padding(reducer: Reducer, scan: Scan | None) -> bool:
    """Whether the inits in the padding add nothing to the one that each window starts with."""
    if monoid_name(reducer.combine) in _IDEMPOTENT:
        return True
    if not _inits_are_idempotent(reducer):
        return False
    laws = ((part, assumed_laws(part.combine)) for part in split_parts(reducer.combine))
    return (scan is not None and not scan.reverse) or all(
        each.order is Order.ANY or each.identity == tuple(reducer.inits[i] for i in part.positions)
        for part, each in laws
    )
