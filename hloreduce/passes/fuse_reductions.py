"""The `fuse-reductions` pass: reductions take in their producers, their consumers, and each other.

Every value has a level: the number of groups on the longest path to it. A group takes in only what reads nothing of
its own level or above, but for its own results. So no cycle can form, and sorting by level gives a valid order.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace

from hloreduce.ir.nodes import Module, Op, Region, Value
from hloreduce.ir.reduction import LOAD, REDUCTION, Reduction, View
from hloreduce.passes.canonicalize import has_effect
from hloreduce.passes.fuse_producers import fuse_producers, is_fusable, suits_kernel
from hloreduce.passes.groups import Group
from hloreduce.passes.layouts import common_sizes, compose, layout_of, refine, refine_axes, refine_view

# These keep a kernel quick to compile, and its states in registers.
_MOST_OPS = 96
_MOST_STAGES = 4
_MOST_STATE = 6
_SIBLINGS_TRIED = 4


def fuse_reductions(module: Module) -> Module:
    module = fuse_producers(module)
    module = replace(module, functions=tuple(replace(f, body=_merge(f.body)) for f in module.functions))
    return fuse_producers(module)  # for the other operands of the consumers


def _merge(region: Region) -> Region:
    if not any(op.name == REDUCTION for op in region.walk()):
        return region
    merger = _Merger()
    for op in region.ops:
        if op.regions and op.name != REDUCTION:
            op = replace(op, regions=tuple(map(_merge, op.regions)))
        merger.add(op)
    merger.items.sort(key=lambda each: (each[0], isinstance(each[1], Op)))
    live, ops = set(region.returns), []
    for _, item in reversed(merger.items):
        results = [value for value in item.results if value in live]
        if results or (isinstance(item, Op) and has_effect(item)):
            ops.append(item if isinstance(item, Op) else item.build(results))
            live.update(ops[-1].uses())
    return replace(region, ops=tuple(reversed(ops)))


class _Merger:
    """Sorts the ops of one region into groups and leftovers, each with its level."""

    def __init__(self) -> None:
        self.items: list[tuple[int, Op | Group]] = []
        self._levels: dict[Value, int] = {}
        self._owners: dict[Value, Group] = {}
        self._readers: dict[Value, list[Group]] = {}
        self._effects = 0  # the level of the last op with an effect; those keep their order

    def add(self, op: Op) -> None:
        uses = op.uses()
        level = max((self._levels.get(value, 0) for value in uses), default=0)
        owner = next((g for value in uses if (g := self._owners.get(value)) and g.level == level), None)
        if op.name == REDUCTION and suits_kernel(reduction := Reduction.of(op)):
            self._own(self._place(op, reduction, owner, level), op.results)
        elif owner and self._takes_consumer(owner, op):
            owner.add_consumer(op)
            self._own(owner, op.results)
        else:
            if has_effect(op):
                level = self._effects = max(level, self._effects)
            self.items.append((level, op))
            self._levels.update(dict.fromkeys(op.results, level))
            if owner and _keeps_order(op):
                owner.scalars[op.result] = owner.scalars[op.operands[0]]
                self._own(owner, op.results)

    def _own(self, group: Group, values: Iterable[Value]) -> None:
        for value in values:
            self._owners[value], self._levels[value] = group, group.level

    def _place(self, op: Op, reduction: Reduction, owner: Group | None, level: int) -> Group:
        """Add the reduction to the group that it depends on, to one that reads the same input, or to a new one."""
        inputs = [source for source in reduction.sources if 2 * source.tensor.size >= math.prod(reduction.sizes)]
        siblings = [group for source in inputs for group in self._readers.get(source, [])[-_SIBLINGS_TRIED:]]
        for group in [owner, *siblings] if owner else siblings:
            finer = common_sizes(group.sizes, reduction.sizes)
            if finer is not None and self._takes_reduction(group, refine(reduction, finer), group is owner):
                break
        else:
            finer, group = reduction.sizes, Group(reduction, level + 1)
            self.items.append((group.level, group))
        if finer != group.sizes:
            group.refine(finer)
        group.add_reduction(op, refine(reduction, finer))
        for source in inputs:
            self._readers.setdefault(source, []).append(group)
        return group

    def _can_read(self, group: Group, values: Iterable[Value]) -> bool:
        return all(value in group.scalars or self._levels.get(value, 0) < group.level for value in values)

    def _takes_consumer(self, group: Group, op: Op) -> bool:
        fits = is_fusable(op) and op.result.tensor.size == group.count and len(group.ops) < _MOST_OPS
        return fits and self._can_read(group, op.operands)

    def _takes_reduction(self, group: Group, reduction: Reduction, is_dependent: bool) -> bool:
        """`reduction` is over a box that refines the group's."""
        ops = [op for stage in reduction.stages for op in stage.map.ops + stage.finish.ops]
        if (
            refine_axes(group.dimensions, group.sizes, reduction.sizes) != reduction.dimensions
            or len(group.ops) + len(ops) > _MOST_OPS
            or len(group.stages) + len(reduction.stages) > _MOST_STAGES
            or group.width + sum(len(stage.identity) for stage in reduction.stages) > _MOST_STATE
            or not self._can_read(group, reduction.sources)
        ):
            return False
        loads = {(op.operands[0], View.of(op)) for op in ops if op.name == LOAD}
        at_own_point = View.row_major(reduction.sizes, reduction.kept)
        if any(source in group.scalars and view != at_own_point for source, view in loads):
            return False
        # Siblings gain only if they walk through memory in step.
        walks = {(source, view.strides) for source, view in loads if all(view.strides)}
        theirs = (op for op in group.ops if op.name == LOAD)
        return is_dependent or any(
            (op.operands[0], refine_view(View.of(op), group.sizes, reduction.sizes).strides) in walks for op in theirs
        )


def _keeps_order(op: Op) -> bool:
    """Whether the result has the elements of the operand, in the same order."""
    layout = layout_of(op)
    if layout is None or not op.operands or op.operands[0].tensor.size != op.result.tensor.size:
        return False
    line = [op.result.tensor.size]
    return line == [1] or compose(layout, op.result.shape, View(0, (1,)), line) == View(0, (1,))
