"""The scatters that XLA makes faster: it takes a few nanoseconds an update, and a kernel must fill a table or sort."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping

from hloreduce.ir.indexing import GATHER
from hloreduce.ir.layouts import is_layout
from hloreduce.ir.nodes import Module, Op, Value
from hloreduce.ir.ops import is_elementwise
from hloreduce.ir.types import F32, KERNEL_TYPES
from hloreduce.passes.form.segments import Scatter, as_segments, needs_wide_state
from hloreduce.passes.form.tiny_segments import is_tiny
from hloreduce.passes.laws.analysis import monoid_name
from hloreduce.placement.rules.reasons import Reason, Rule
from hloreduce.placement.target import Target

_LEAST_POINTS = 1024
_SHARED_UPDATES = 1 << 17  # from here on, threads share the updates
_LEAST_IN_A_LOOP = 4096
_LEAST_SUM_IN_A_LOOP = 1 << 15  # on one thread, a kernel adds single f32 updates no faster than XLA does
_CACHED_ELEMENTS = 1 << 15
_LONG_ROW, _LONG_GATHERED_ROW = 64, 8
_LONGEST_CHAIN = 16


def few_updates(module: Module, target: Target) -> Iterator[tuple[Op, Reason]]:
    scatters = {op: each for op in module.walk() if (each := as_segments(op)) and each.has_form}
    producers = {result: op for op in module.walk() for result in op.results} if scatters else {}
    looped = {
        inner for op in module.walk() if scatters and op.name == "stablehlo.while" for inner in op.regions[1].walk()
    }
    for op, scatter in scatters.items():
        if op.result.element not in KERNEL_TYPES:
            continue
        if op in looped and _is_cheap(op, scatter):
            yield op, Reason(Rule.SMALL)
        elif not _has_costly_guard(op, scatter) and (rule := _slower(scatter, producers)):
            yield op, Reason(rule)


def _is_cheap(op: Op, scatter: Scatter) -> bool:
    """Whether XLA takes less for it, guard and all, than a loop loses by a call and by the fusions that this cuts."""
    name, points = monoid_name(op.regions[0]), scatter.batch * (scatter.updates + scatter.count) * scatter.width
    if (name, op.result.element, scatter.width) == ("add", F32, 1) and scatter.updates >= scatter.count:
        return points < _LEAST_SUM_IN_A_LOOP
    return points < _LEAST_IN_A_LOOP and not (name == "multiply" and needs_wide_state(op, scatter.indexing))


def _has_costly_guard(op: Op, scatter: Scatter) -> bool:
    """A wide state costs XLA more than a kernel does, except in a small f32 sum."""
    updates, elements = (scatter.batch * each * scatter.width for each in (scatter.updates, scatter.count))
    is_f32_sum = (monoid_name(op.regions[0]), op.result.element) == ("add", F32)
    is_small = is_f32_sum and updates < 2 * _LEAST_POINTS and elements < _LEAST_POINTS
    return needs_wide_state(op, scatter.indexing) and not is_small


def _slower(scatter: Scatter, producers: Mapping[Value, Op]) -> Rule | None:
    updates, width = scatter.batch * scatter.updates, scatter.width
    if updates * width < _LEAST_POINTS or scatter.updates == 1:
        return Rule.FEW_UPDATES
    if is_tiny(scatter.batch, scatter.updates, scatter.count, width):
        return None
    if width == 1 and scatter.updates >= max(_SHARED_UPDATES, 2 * scatter.count):
        return None
    is_worth_fusing = width >= _LONG_GATHERED_ROW or scatter.updates >= scatter.count
    if updates >= _LEAST_POINTS and is_worth_fusing and _is_gathered(scatter.indexing.slices, producers):
        return None
    each = 1 if width >= _LONG_ROW else 4 if scatter.count * width <= _CACHED_ELEMENTS else 16  # long rows repay a sort
    return Rule.SPARSE_UPDATES if scatter.updates < each * scatter.count else None


def _is_gathered(value: Value, producers: Mapping[Value, Op]) -> bool:
    """Whether elementwise ops make `value` from the result of a gather, which XLA would store."""
    waiting = [value]
    for op in filter(None, map(producers.get, itertools.islice(waiting, _LONGEST_CHAIN))):
        if op.name == GATHER:
            return True
        if is_elementwise(op) or is_layout(op):
            waiting += (operand for operand in op.operands if operand.tensor.size == value.tensor.size)
    return False
