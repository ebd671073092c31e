"""Deciding, when JAX lowers a call and its devices are known, how each reduction of the program runs."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.extend.backend
from jax.experimental.custom_partitioning import custom_partitioning
from jax.interpreters import mlir

from hloreduce.ir.builder import Builder, build_region
from hloreduce.ir.nodes import Module, Op, Value
from hloreduce.ir.reduction import REDUCTION, Reduction
from hloreduce.ir.rewrite import Rewriter, rewrite
from hloreduce.ir.types import I1, TensorType, scalar
from hloreduce.passes import LEFT_TO_XLA, in_small_loops, source_locations
from hloreduce.runtime import entry, kernels, partitioning
from hloreduce.runtime.remarks import REDUCTIONS, Remark

XLA_BACK_END = "the back end is xla"
_PARTLY_MANUAL = "it is inside a shard_map that leaves some mesh axes to XLA"


def device_requests() -> tuple[Any, ...]:
    """A jaxpr for the primitive to carry, which makes JAX tell its lowering the devices, if there may be several."""
    several = any(backend.device_count() > 1 for backend in jax.extend.backend.backends().values())
    return (_device_request(),) if several else ()


@functools.cache
def _device_request() -> Any:
    nothing = custom_partitioning(lambda: ())
    nothing.def_partition(None)
    return jax.make_jaxpr(nothing)().jaxpr


@dataclass(frozen=True)
class Site:
    """The place where a program is being lowered.

    `reason`, if set, says why no reduction there gets a kernel. With `splits`, each is split over the devices by
    us, and with `xla_may_split` perhaps by XLA. `call(module, backend, *arrays)` binds the primitive.
    """

    ctx: mlir.LoweringRuleContext
    backend: str
    call: Callable[..., Sequence[Any]]
    reason: str | None
    splits: bool
    xla_may_split: bool

    @staticmethod
    def of(ctx: mlir.LoweringRuleContext, backend: str, call: Callable[..., Sequence[Any]]) -> Site:
        axes, platforms = ctx.module_context.axis_context, list(ctx.platforms or ctx.module_context.platforms)
        reason, splits = None, False
        if isinstance(axes, mlir.SPMDAxisContext) and set(axes.manual_axes) != set(axes.mesh.axis_names):
            reason = _PARTLY_MANUAL
        elif ctx.module_context.lowering_parameters.for_export:
            reason = "an exported program must run in other processes"
        elif isinstance(axes, mlir.ShardingContext) and axes.num_devices > 1:
            splits = axes.device_assignment is not None
            reason = None if splits else "the mesh is abstract"
        xla_may_split = reason is not None and "cpu" in platforms
        if platforms != ["cpu"]:
            reason = f"the platform is {' and '.join(platforms)}"
        return Site(ctx, backend, call, XLA_BACK_END if backend == "xla" else reason, splits, xla_may_split)

    def bind_reductions(self, module: Module) -> Module:
        """Replace each `hloreduce.reduction` by what XLA can run."""
        per_device = self._per_device(module)
        reasons = self._reasons(module, per_device)

        def rule(op: Op, builder: Rewriter) -> Sequence[Value] | None:
            if op.name != REDUCTION:
                return None
            reduction = Reduction.of(op)
            if self.splits and op.results[0] not in per_device and partitioning.can_split(reduction):
                return partitioning.emit(self.ctx, builder, reduction, self.backend, self.call)
            return kernels.emit(builder, reduction, self.reason or reasons.get(op.results[0]))

        module = rewrite(module, rule)
        return rewrite(module, _as_pair) if self.xla_may_split or any(per_device.values()) else module

    def remarks(self, module: Module) -> list[Remark]:
        per_device = self._per_device(module)
        reasons = self._reasons(module, per_device)
        found: list[Remark] = []
        for op in module.walk():
            if op.name == REDUCTION:
                message = kernels.describe(Reduction.of(op), self.reason or reasons.get(op.results[0]))
                if self.splits and op.results[0] not in per_device:
                    message += "; on each device's shard"
            elif LEFT_TO_XLA in op.attributes:
                message = f"xla: {op.attributes[LEFT_TO_XLA]}"
            elif op.name in REDUCTIONS:
                message = "xla: its body captures a whole tensor"
            else:
                continue
            found += [(location, message) for location in source_locations(op)]
        return found

    def _reasons(self, module: Module, per_device: dict[Value, str | None]) -> dict[Value, str | None]:
        """Why single reductions are left to XLA."""
        if self.splits or self.reason:
            return per_device
        return dict.fromkeys(in_small_loops(module), "a kernel would stop XLA compiling this small loop as a whole")

    def _per_device(self, module: Module) -> dict[Value, str | None]:
        """The reductions that the program has itself put on shards, each with any reason to leave it to XLA."""
        found: dict[Value, str | None] = {}
        for op in module.walk() if self.splits else ():
            if op.name == "sdy.manual_computation":
                inside = [op.regions[0], *(function.body for function in entry.reachable(module, op.regions))]
                meshes = [
                    op.attributes["out_shardings"],
                    *(each.attributes.get("mesh") for each in module.declarations),
                ]
                reason = None if _quoted(meshes) <= _quoted(op.attributes["manual_axes"]) else _PARTLY_MANUAL
            elif entry.target_of(op) in entry.TO_SHARDS:
                inside, reason = [function.body for function in module.functions], "the program shards itself"
            else:
                continue
            found |= {each.results[0]: reason for region in inside for each in region.walk() if each.name == REDUCTION}
        return found


def _as_pair(op: Op, builder: Rewriter) -> Sequence[Value] | None:
    """Give a `reduce` of one input a second, idle one, if its body has several ops.

    XLA splits the first kind with an all-reduce, which on a CPU takes no such body. It gathers the states of a pair.
    """
    if op.name != "stablehlo.reduce" or len(op.results) > 1 or len(op.regions[0].ops) < 2:
        return None
    (x, init), (result,) = op.operands, op.results

    def body(b: Builder, left: Value, idle: Value, right: Value, other: Value) -> list[Value]:
        return [*b.inline(op.regions[0], [left, right]), b.apply("or", idle, other)]

    operands = x, builder.constant(False, I1, x.shape), init, builder.constant(False, I1)
    region = build_region([init.type, scalar(I1)] * 2, body)
    value, never = builder.op(op.name, operands, [result.type, TensorType(result.shape, I1)], op.attributes, [region])
    return [builder.select(never, builder.broadcast(init, result.shape), value)]  # XLA drops a result that is unused


def _quoted(attribute: object) -> set[str]:
    """The names of the mesh axes that an attribute mentions."""
    return set(re.findall(r'"([^"]*)"', str(attribute)))
