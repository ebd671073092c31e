"""Running the rules that come after fusion, which gives each reduction its decision."""

from __future__ import annotations

import functools

from hloreduce.ir.forms import FORMS
from hloreduce.ir.nodes import Module, Op
from hloreduce.ir.program import is_loop_program
from hloreduce.placement.decisions import Decision, Kernel, Xla
from hloreduce.placement.leave import counts
from hloreduce.placement.rules.forms import why_unformed
from hloreduce.placement.rules.hosts import can_split, on_each_device
from hloreduce.placement.rules.reasons import Grade, Reason
from hloreduce.placement.rules.table import AFTER_FUSION
from hloreduce.placement.subnormals import flushing, xla_flushes
from hloreduce.placement.target import Target


def assign(module: Module, target: Target) -> dict[Op, Decision]:
    """A decision for each op that is or stands for a reduction or a whole loop, in order, after `lower_for`."""
    kernels, reasons = {op for op in module.walk() if op.name in FORMS}, dict[Op, Reason]()
    for rule in AFTER_FUSION:
        keeps_subnormals = functools.cache(functools.partial(_keeps_subnormals, module, target, kernels))
        found = rule(module, target, kernels) if kernels else ()
        reasons |= {op: why for op, why in found if counts(op, why, target, keeps_subnormals)}
        kernels = kernels - reasons.keys()
    loops = {op for op in module.walk() if is_loop_program(op) and target.backend == "tuned"}
    kernels, inside = kernels | loops, {inner for op in loops for inner in op.regions[0].walk()}
    flushes, local = flushing(module, target, kernels), on_each_device(module) if target.sharded else {}
    decisions: dict[Op, Decision] = {}
    for op in (op for op in module.walk() if op not in inside):
        sharded = target.sharded and op not in local and can_split(op)
        if op in kernels:
            decisions[op] = Kernel(sharded, op in flushes)
        elif reason := reasons.get(op) or why_unformed(op, target):
            # A split would cut it off from its producers, as a kernel would have.
            decisions[op] = Xla(reason, sharded and reason.grade is not Grade.SLOWER)
    return decisions


def _keeps_subnormals(module: Module, target: Target, kernels: set[Op]) -> bool:
    return target.weighs_costs and not target.jax_program and not xla_flushes(module, kernels)
