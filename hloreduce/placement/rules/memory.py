"""Where a kernel would have a large tensor stored that XLA alone never holds.

XLA computes the terms of a reduction as it goes only if the state has several parts, as that of an argmax has. So this
is about such reductions, and about what `block-products` has not been able to put in a loop.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator

from hloreduce.ir.nodes import Module, Op, Region, Value
from hloreduce.ir.products import FRESH_BYTES, PRODUCT
from hloreduce.ir.reduction import REDUCTION, Reduction
from hloreduce.passes.fuse.blocks import BLOCK_BYTES, grown
from hloreduce.passes.fuse.slabs import has_slabs
from hloreduce.placement.flow import tensor_regions
from hloreduce.placement.rules.reasons import Reason, Rule
from hloreduce.placement.target import Target


def stored_for_kernels(module: Module, target: Target, kernels: Collection[Op]) -> Iterator[tuple[Op, Reason]]:
    for region in (each for each in tensor_regions(module) if any(map(_has_pairs, each.ops))):
        yield from ((op, Reason(Rule.STORED, (nbytes / 1e6,))) for op, nbytes in _stored(region) if op in kernels)


def _stored(region: Region) -> Iterator[tuple[Op, int]]:
    of_pairs, needed, loose = grown(region), set(region.returns), set[Value]()
    for op in reversed(region.ops):
        if _is_fused(op) and op.result.tensor.nbytes > 2 * BLOCK_BYTES:
            if op.result not in needed and (op.result in of_pairs or op.result.tensor.nbytes >= FRESH_BYTES):
                loose.add(op.result)
            elif op.result in needed:
                needed.update(op.uses())
        elif not (_is_fused(op) or _has_pairs(op)):
            needed.update(op.uses())
    for op in region.ops:
        if op.name == REDUCTION and (held := loose.intersection(op.uses() + op.results)):
            yield op, max(value.tensor.nbytes for value in held)


def _is_fused(op: Op) -> bool:
    return has_slabs(op) and op.name != PRODUCT and len(op.regions) < 2


def _has_pairs(op: Op) -> bool:
    if op.name != REDUCTION or (reduction := Reduction.of(op)).sweep or reduction.emit:
        return False
    return all(len(part.positions) > 1 for stage in reduction.stages for part in stage.parts)
