"""The `cse` pass: of two equal ops the first serves for both, as in MLIR. Nothing is folded or respelt."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Hashable
from dataclasses import replace

from hloreduce.ir.nodes import Module, Op, Region, Value
from hloreduce.ir.program import CONTROL_FLOW
from hloreduce.ir.rewrite import map_bodies, prune
from hloreduce.passes.prepare.canonicalize import has_effect


def cse(module: Module) -> Module:
    return map_bodies(module, lambda body: prune(_shared(body, ChainMap(), {}), has_effect))


def _shared(region: Region, known: ChainMap[Hashable, Op], replaced: dict[Value, Value]) -> Region:
    ops = []
    for op in region.ops:
        # XLA allows no captures in the body of a reduction, a sort or a scatter.
        outer = known if op.name in CONTROL_FLOW else ChainMap()
        regions = tuple(_shared(inner, outer.new_child(), replaced) for inner in op.regions)
        first = op = replace(op, operands=tuple(map(replaced.get, op.operands, op.operands)), regions=regions)
        if not has_effect(op) and op.name != "stablehlo.optimization_barrier":
            parts = *(result.type for result in op.results), *(inner.structure() for inner in regions)
            first = known.setdefault((op.name, op.operands, op.attributes, parts), op)
        if first is op:
            ops.append(op)
        else:
            replaced.update(zip(op.results, first.results, strict=True))
    return replace(region, ops=tuple(ops), returns=tuple(map(replaced.get, region.returns, region.returns)))
