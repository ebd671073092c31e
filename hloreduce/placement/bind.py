"""Carrying decisions out: each reduction gives way to what its engine makes of it."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

from hloreduce.ir.builder import Builder
from hloreduce.ir.forms import FORMS, form_of
from hloreduce.ir.nodes import Module, Op, Value
from hloreduce.ir.program import PROGRAM
from hloreduce.ir.reduction import Reduction
from hloreduce.ir.rewrite import Rewriter, rewrite
from hloreduce.passes.encode import encode
from hloreduce.passes.shard.pairs import pair_reduces
from hloreduce.passes.to_xla.corrections import correct_for_xla
from hloreduce.placement.bits import verify_bits
from hloreduce.placement.cpu import CpuKernels
from hloreduce.placement.decisions import Decision, Kernel, Xla
from hloreduce.placement.engines import Engine, Register, XlaOps, is_kernel_call
from hloreduce.placement.pins import values_to_pin
from hloreduce.placement.rules.hosts import on_each_device
from hloreduce.placement.target import Target

#: An environment variable, set by the tests and the fuzzer, that has each placement checked.
VERIFY = "HLOREDUCE_VERIFY_PLACEMENT"

Split: TypeAlias = Callable[[Builder, Reduction], Sequence[Value]]


def bind(
    module: Module,
    target: Target,
    decisions: Mapping[Op, Decision],
    register: Register,
    split: Split | None = None,
) -> Module:
    """A module that XLA can run. A sharded target needs `split`, which appends a reduction for several devices."""
    by_result = {op.results[0]: decision for op, decision in decisions.items()}
    kernels, xla = CpuKernels(target.cpu), XlaOps(target.platform if target.is_gpu else None)
    guards_flush = target.jax_program and target.platform == "cpu"  # a guard may compare bits, which XLA never flushes

    def rule(op: Op, builder: Rewriter) -> Sequence[Value] | None:
        if op.name == PROGRAM and isinstance(whole := by_result.get(op.results[0]), Kernel):
            return kernels.lower_loop(builder, op, register, flushes=whole.flushes)
        if op.name not in FORMS:
            return None
        form, decision = form_of(op), by_result[op.results[0]]
        flushes = decision.flushes if isinstance(decision, Kernel) else guards_flush and not form.subnormals
        form = replace(form, subnormals="flush") if flushes else form
        can_split = math.prod(form.sizes) > 1 and any(source.tensor.size > 1 for source in form.sources)
        if split and decision.sharded and can_split and isinstance(form, Reduction):
            return split(builder, encode(form))
        engine: Engine = kernels if isinstance(decision, Kernel) else xla
        return engine.lower(builder, form, register)

    placed, module = module, rewrite(module, rule)
    has_older = target.has_every_walk and any(map(is_kernel_call, placed.walk()))  # in a part that was compiled before
    if has_older or any(isinstance(each, Kernel) for each in decisions.values()):
        module = _pin(module, kernels, register, split if target.sharded else None)
        if os.environ.get(VERIFY):
            verify_bits(placed, decisions, module)
    module = module if target.backend == "stock" else correct_for_xla(module)
    on_shards = target.sharded and any(isinstance(each, Xla) and not each.sharded for each in decisions.values())
    xla_may_split = "cpu" in target.platform and (target.obstacle is not None or on_shards)
    return pair_reduces(module) if xla_may_split else module


def _pin(module: Module, kernels: CpuKernels, register: Register, split: Split | None) -> Module:
    """XLA would gather a sharded array for a call that it does not know, so there a copy stands for the pin."""
    loose = values_to_pin(module)
    local = {value for op in on_each_device(module) for value in op.results} if split and loose else set()

    def pinned(builder: Builder, value: Value) -> Value:
        if split and value not in local and value.tensor.size > 1:
            return split(builder, Reduction.copy_of(value))[0]
        return kernels.pin(builder, value, register)

    def rule(op: Op, builder: Rewriter) -> Sequence[Value] | None:
        if loose.isdisjoint(op.results):
            return None
        builder.ops.append(op)
        return [pinned(builder, value) if value in loose else value for value in op.results]

    return rewrite(module, rule) if loose else module
