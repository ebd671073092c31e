"""The one place that decides which engine runs each reduction."""

from __future__ import annotations

from dataclasses import dataclass, replace

from hloreduce.ir.forms import FORMS, form_of
from hloreduce.ir.indexing import POOLING
from hloreduce.ir.nodes import Module, Op
from hloreduce.ir.reduction import Reduction
from hloreduce.ir.symbols import reachable, target_of
from hloreduce.passes import LEFT_TO_XLA
from hloreduce.passes.form.chlo_scan import CHLO_SCAN
from hloreduce.passes.prepare.devices import TO_SHARDS
from hloreduce.placement.bits import connected, sharing_values
from hloreduce.placement.cpu import CpuKernels
from hloreduce.placement.engines import XLA, Engine, Xla
from hloreduce.placement.memory import stored_for_kernels
from hloreduce.placement.subnormals import xla_flushes
from hloreduce.placement.target import Target
from hloreduce.syntax.verbatim import strings_in

XLA_BACK_END = "the back end is xla"
PARTLY_MANUAL = "it is inside a shard_map that leaves some mesh axes to XLA"
_SHARED = "it computes a value that XLA computes too, and the two would round it differently"
_WHOLE = "a kernel of this kind cannot be split over devices"


@dataclass(frozen=True)
class Decision:
    engine: Engine
    reason: str | None = None  # why there is no kernel
    sharded: bool = False  # whether it is first split over the devices; each part is then assigned anew
    flushes: bool = False  # whether a kernel takes subnormals for zeros, as XLA does


def assign(module: Module, target: Target) -> dict[Op, Decision]:
    """A decision for each op that is or stands for a reduction, in order, once `target.passes` have run."""
    kernels = CpuKernels(target.cpu) if target.platform == "cpu" else None
    everywhere = target.refusal if kernels else f"the platform is {target.platform}"
    everywhere = XLA_BACK_END if target.backend == "xla" else everywhere
    per_device = on_each_device(module) if target.sharded else {}
    xla = Xla(target.platform) if target.is_gpu else XLA
    decisions, stored = {}, stored_for_kernels(module)
    for op in module.walk():
        if op.name in FORMS:
            form, is_split = form_of(op), target.sharded and op not in per_device
            can_split = isinstance(form, Reduction) and form.sweep is None
            reason = everywhere or per_device.get(op) or (_WHOLE if is_split and not can_split else None)
            reason = reason or (kernels.refusal(form) if kernels else None)
            if op in stored and not reason:
                reason, can_split = f"a kernel would have {stored[op] / 1e6:.0f} MB stored that XLA never holds", False
            engine = xla if reason or kernels is None else kernels
            decisions[op] = Decision(engine, reason, is_split and can_split)
        elif LEFT_TO_XLA in op.attributes:
            decisions |= {op: Decision(XLA, op.attributes[LEFT_TO_XLA])} if op.attributes[LEFT_TO_XLA] else {}
        elif op.name in ("stablehlo.reduce", "stablehlo.reduce_window"):
            is_static = all(value.tensor.is_static for value in op.operands)
            decisions[op] = Decision(XLA, "its body captures a whole tensor" if is_static else "its shape is dynamic")
        elif op.name in (POOLING, CHLO_SCAN):
            decisions[op] = Decision(XLA, everywhere or "no kernel is made for such bodies, sizes or shardings")
    return _one_set_of_bits(module, target, decisions, xla)


def _one_set_of_bits(module: Module, target: Target, decisions: dict[Op, Decision], xla: Xla) -> dict[Op, Decision]:
    """`decisions`, changed so that the ops which compute one rounded value do it alike."""
    kernels = [op for op, decision in decisions.items() if not isinstance(decision.engine, Xla)]
    if not kernels:
        return decisions
    ties = sharing_values(module)
    lost = connected({op for tie in ties for op in tie}.difference(kernels), ties)
    decisions |= {op: replace(decisions[op], engine=xla, reason=_SHARED) for op in kernels if op in lost}
    kernels = [op for op in kernels if op not in lost]
    told = {mode: [op for op in kernels if op.attributes.get("subnormals") == mode] for mode in ("flush", "keep")}
    flushes = target.jax_program or (not target.exact and xla_flushes(module, set(kernels)))
    flushing = (set(kernels) if flushes else connected(told["flush"], ties)) - connected(told["keep"], ties)
    return decisions | {op: replace(decisions[op], flushes=True) for op in flushing}


def on_each_device(module: Module) -> dict[Op, str | None]:
    """The ops that the program has itself put on shards, each with any reason to leave a reduction there to XLA."""
    found: dict[Op, str | None] = {}
    for op in module.walk():
        if op.name == "sdy.manual_computation":
            inside = [op.regions[0], *(function.body for function in reachable(module, op.regions))]
            meshes = op.attributes["out_shardings"], *(each.attributes for each in module.declarations)
            is_manual = set().union(*map(strings_in, meshes)) <= strings_in(op.attributes["manual_axes"])
            reason = None if is_manual else PARTLY_MANUAL
        elif target_of(op) in TO_SHARDS:
            inside, reason = [function.body for function in module.functions], "the program shards itself"
        else:
            continue
        found |= {each: reason for region in inside for each in region.walk()}
    return found
