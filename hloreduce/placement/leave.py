"""Running the rules that come before forming. Each `leave-` pass runs some of them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable

from hloreduce import passes
from hloreduce.ir.forms import FORMS
from hloreduce.ir.nodes import Module, Op
from hloreduce.ir.products import Product
from hloreduce.ir.tensors import LEFT_TO_XLA
from hloreduce.passes.form.products import is_memory_bound
from hloreduce.passes.fuse.unroll import is_thin
from hloreduce.placement import marks
from hloreduce.placement.loops import put_back, set_aside
from hloreduce.placement.rules import table
from hloreduce.placement.rules.forms import refused
from hloreduce.placement.rules.reasons import Grade, Reason
from hloreduce.placement.subnormals import computes_floats, xla_flushes
from hloreduce.placement.target import Target


def lower_for(module: Module, target: Target) -> Module:
    """What `assign` is to see of a module."""
    before, after = target.passes
    module = passes.lower(module, before)
    if not after:
        return module
    module, loops = set_aside(module, target)
    return put_back(passes.lower(leave(module, target), after), loops)


def leave(module: Module, target: Target, rules: Iterable[table.Early] = table.BEFORE_FORMING) -> Module:
    module = marks.without_slower(module) if target.alone else module
    keeps_subnormals = functools.cache(functools.partial(_keeps_subnormals, module, target))
    for rule in (each for each in rules if each.applies(target)):
        found = {
            op: reason
            for op, reason in rule.find(module, target)
            if LEFT_TO_XLA not in op.attributes and counts(op, reason, target, keeps_subnormals)
        }
        module = rule.leave(module, found) if found else module
    return module


def counts(op: Op, reason: Reason, target: Target, keeps_subnormals: Callable[[], bool]) -> bool:
    """Speed is no reason where there is no XLA, nor to lose the subnormals of a call that could keep them."""
    return reason.grade is not Grade.SLOWER or not (target.alone or (computes_floats(op) and keeps_subnormals()))


def _keeps_subnormals(module: Module, target: Target) -> bool:
    """Whether this is a file of which kernels could do all float arithmetic. That takes a trial of the passes."""
    if target.jax_program or not target.weighs_costs:
        return False
    if any(Product.of(op) and computes_floats(op) and not (is_thin(op) or is_memory_bound(op)) for op in module.walk()):
        return False
    module = passes.lower(module, target.passes[1])
    forms = {op for op in module.walk() if op.name in FORMS}
    return not xla_flushes(module, forms.difference(op for op, _ in refused(module, target, forms)))
