"""Computing an expensive value once: the first pass over a tile stores it, and the later ones load it."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

from hloreduce.codegen.cpu.vectors.measures import op_cost
from hloreduce.ir.builder import Builder
from hloreduce.ir.nodes import Op, Region, Value
from hloreduce.ir.reduction import Reduction
from hloreduce.ir.rewrite import prune, rewrite_region
from hloreduce.ir.views import View

_LEAST_COST = 16  # a store and a load, in instructions, with room to spare


@dataclass(frozen=True)
class Stashed:
    """A scalar of one stage's *map*, and the equal ones of later maps and of *emit*."""

    first: Value
    later: list[Value]


def find_stashed(reduction: Reduction) -> list[Stashed]:
    numbers: dict[Hashable, int] = {}
    of: dict[Value, Hashable] = {}

    def number(region: Region, arguments: Sequence[Hashable]) -> list[Hashable]:
        of.update(zip(region.arguments, arguments, strict=True))
        for op in region.ops:
            key = op.name, op.attributes, op.result.type, *(of.get(value, value) for value in op.operands)
            of[op.result] = numbers.setdefault(key, len(numbers))
        return [of[value] for value in region.returns]

    found: dict[Hashable, Stashed] = {}

    def one_pass(region: Region, carried: Sequence[Hashable]) -> None:
        number(region, carried)
        needed, earlier, producers = set(region.returns), set(found), region.producers()
        # What a value costs once the expensive ops before it are stashed themselves.
        costs: dict[Value, int] = {}
        is_worthy = {}
        for op in region.ops:
            own = op_cost(op, producers)
            total = own + sum(costs.get(value, 0) for value in set(op.operands))
            costs[op.result], is_worthy[op] = 1 if own >= _LEAST_COST else total, total >= _LEAST_COST
        for op in reversed(region.ops):
            if op.result in needed and of[op.result] in earlier:
                found[of[op.result]].later.append(op.result)
            elif op.result in needed:
                needed.update(op.operands)
                if is_worthy[op]:
                    found[of[op.result]] = Stashed(op.result, [])

    carried: list[Hashable] = []
    for stage in reduction.stages:
        one_pass(stage.map, carried)
        carried = number(stage.finish, [*stage.finish.arguments[: len(stage.identity)], *carried])
    if reduction.emit is not None:
        one_pass(reduction.emit, carried)
    return [each for each in found.values() if each.later]


def load_stashed(reduction: Reduction, stashed: Sequence[Stashed], view: View) -> Reduction:
    """`reduction` with each later scalar loaded from its first one, as though that were a tensor."""
    firsts = {value: each.first for each in stashed for value in each.later}

    def rule(op: Op, builder: Builder) -> list[Value] | None:
        return [view.load(builder, firsts[op.result])] if op.result in firsts else None

    stages = tuple(replace(stage, map=prune(rewrite_region(stage.map, rule))) for stage in reduction.stages)
    return replace(reduction, stages=stages, emit=reduction.emit and prune(rewrite_region(reduction.emit, rule)))
