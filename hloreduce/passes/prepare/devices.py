"""Which devices a module is written for, and freeing it from a mesh that it only mentions."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from hloreduce.ir.attributes import Attributes, Dense, Number
from hloreduce.ir.nodes import Module, Op, Value
from hloreduce.ir.rewrite import Rewriter, rewrite
from hloreduce.ir.symbols import target_of

_ANNOTATION_OPS = ("sdy.sharding_constraint", "sdy.reshard", "sdy.sharding_group", "sdy.propagation_barrier")
#: The calls with which programs older than `sdy.manual_computation` go from whole arrays to shards.
TO_SHARDS = ("SPMDFullToShardShape", "xla.sdy.GlobalToLocalShape")
_PER_DEVICE = (*TO_SHARDS, "sdy.manual_computation", "stablehlo.partition_id", "stablehlo.replica_id")


def devices_needed(module: Module) -> tuple[int, Op | None]:
    """How many devices the module is written for, with an op that shows it. Annotations alone need only one."""
    declared = declared_count(module, "partitions") * declared_count(module, "replicas")
    needed: tuple[int, Op | None] = 1, None
    for op in module.walk():
        groups = op.attributes.get("replica_groups", op.attributes.get("source_target_pairs"))
        if groups is not None or target_of(op) in _PER_DEVICE:
            count = max(declared, int(np.max(groups.elements, initial=0)) + 1 if isinstance(groups, Dense) else 1)
            if count > needed[0] or needed[1] is None:
                needed = count, op
    return needed


def declared_count(module: Module, of: str) -> int:
    """How many "partitions" or "replicas" the module says that it has."""
    count = module.attributes.get(f"mhlo.num_{of}", 1)
    count = count.value if isinstance(count, Number) else count
    return count if isinstance(count, int) else 1


def drop_sharding(module: Module) -> Module:
    """Remove the annotations that tie a module to one mesh. It then runs wherever its arguments are."""

    def is_annotation(name: str) -> bool:
        return "sharding" in name or name.startswith("mhlo.num_") or name == "mhlo.frontend_attributes"

    def clean(attributes: Attributes) -> Attributes:
        return Attributes({name: value for name, value in attributes.items() if not is_annotation(name)})

    def rule(op: Op, builder: Rewriter) -> tuple[Value, ...] | None:
        target = target_of(op)
        if target in _ANNOTATION_OPS or target == "Sharding" or target.startswith("xla.sdy."):
            return op.operands[: len(op.results)]
        if not any(map(is_annotation, op.attributes)):
            return None
        builder.ops.append(replace(op, attributes=clean(op.attributes)))
        return op.results

    functions = tuple(replace(f, argument_attributes=(), result_attributes=()) for f in module.functions)
    return rewrite(replace(module, functions=functions, attributes=clean(module.attributes), declarations=()), rule)
