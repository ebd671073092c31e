"""Telling XLA's partitioner how a reduction splits over devices, so that it never gathers the input."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental.custom_partitioning import ArrayMapping, SdyShardingRule, custom_partitioning
from jax.extend.sharding import GSPMDSharding
from jax.interpreters import mlir
from jaxlib.mlir import ir

from hloreduce.ir.builder import Builder
from hloreduce.ir.nodes import Module, Value
from hloreduce.ir.reduction import Order, Reduction
from hloreduce.ir.symbols import entry_function
from hloreduce.passes.fuse.align import align
from hloreduce.passes.shard.device_program import Tiling, shard_module
from hloreduce.runtime.jax import internals, reading


def emit(
    ctx: mlir.LoweringRuleContext, backend: str, call: Callable[..., Any], builder: Builder, reduction: Reduction
) -> list[Value]:
    """Append an op that XLA replaces by a program for each device, once it has worked out the shardings.

    `call(module)(*arrays)` runs a module under a trace.
    """
    aligned = align(builder, reduction)
    whole, operand_axes = aligned.reduction, list(aligned.axes.values())
    result_axes = whole.result_axes
    # Devices take turns at a left fold, which they can do only along its outermost axis.
    is_fold = any(stage.order is Order.FOLD for stage in whole.stages)
    unsplit = [axis for axis in whole.dimensions if whole.sizes[axis] > 1][1:] if is_fold else []

    def running(module: Module) -> Callable[..., Sequence[Any]]:
        return lambda *arrays: tuple(call(module)(*arrays))

    def partition(mesh: Any, operands: Sequence[Any], results: Sequence[Any]) -> Any:
        arrays = sorted(zip(operands, operand_axes, strict=True), key=lambda pair: -pair[0].size)
        arrays += zip(results, result_axes, strict=True)
        devices, tiling = _choose_tiling(len(whole.sizes), [(a.sharding, axes) for a, axes in arrays], unsplit)
        shardings = [tuple(_sharding(devices, tiling, axes) for axes in each) for each in (result_axes, operand_axes)]
        return mesh, running(shard_module(aligned, tiling)), *shardings

    def factors(mappings: Sequence[Sequence[int]]) -> tuple[ArrayMapping, ...]:
        return tuple(ArrayMapping(*(f"a{axis}" for axis in axes)) for axes in mappings)

    # XLA wants these in the order in which the operands first name them.
    read = tuple(dict.fromkeys(f"a{axis}" for axes in operand_axes for axis in axes if axis in whole.dimensions))
    rule = SdyShardingRule(factors(operand_axes), factors(result_axes), reduction_factors=() if whole.emit else read)
    uncut = shard_module(aligned, Tiling(np.zeros((1, len(whole.sizes)), np.int64)))
    function = custom_partitioning(running(uncut))
    function.def_partition(partition, decode_shardings=False, sharding_rule=rule)
    avals, module = [jax.core.ShapedArray(x.shape, x.element.dtype) for x in aligned.axes], ir.Module.create()
    with jax.enable_x64(True):
        internals.lower_apart(internals.with_devices(ctx, avals), mlir.lower_fun(function), module)
    (op,) = (op for op in entry_function(reading.Lowered(module).written()).body.ops if op.name.endswith("custom_call"))
    # The op holds only the address of `partition`, so JAX's cache on disk could take one reduction for another.
    digest = hashlib.sha256(f"{backend}\n{uncut}".encode()).hexdigest()
    results = builder.op(op.name, aligned.axes, whole.result_types, {**op.attributes, "hloreduce.digest": digest})
    return [builder.reshape(value, type_.shape) for value, type_ in zip(results, reduction.result_types, strict=True)]


def _choose_tiling(
    rank: int, arrays: Sequence[tuple[Any, Sequence[int]]], unsplit: Sequence[int]
) -> tuple[list[Any], Tiling]:
    """Cut each box axis as the first of `arrays` that cuts it does, unless that clashes with an earlier choice."""
    devices = list(arrays[0][0].devices_indices_map((arrays[0][0].num_devices,) * len(arrays[0][1])))
    tiles = np.zeros((len(devices), rank), np.int64)
    for sharding, axes in arrays:
        # Any count of tiles divides the count of devices, which the array's real sizes need not.
        regions = sharding.devices_indices_map((len(devices),) * len(axes))
        for position, axis in enumerate(axes):
            if axis not in unsplit and not tiles[:, axis].any():
                _, tiles[:, axis] = np.unique(
                    [regions[each][position].start or 0 for each in devices], return_inverse=True
                )
                if not Tiling(tiles).is_regular():
                    tiles[:, axis] = 0
    return devices, Tiling(tiles)


def _sharding(devices: Sequence[Any], tiling: Tiling, axes: Sequence[int]) -> Any:
    """The sharding of an array whose axes are these axes of the box."""
    layout = tiling.devices(axes)
    if layout.shape[-1] == len(devices):
        return GSPMDSharding.get_replicated(devices)
    return GSPMDSharding(devices, internals.tile_assignment(layout))
