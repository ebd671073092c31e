"""The `fuse-reductions` pass: reductions take in their producers, their consumers, and each other.

Every value has a level: the number of groups on the longest path to it. A group takes in only what reads nothing of
its own level or above, but for its own results. So no cycle can form, and sorting by level gives a valid order.
"""

from __future__ import annotations

import functools
import math
from dataclasses import replace

from hloreduce.ir.indexing import LOOKUP
from hloreduce.ir.layouts import layout_of
from hloreduce.ir.nodes import Module, Op, Region, Value
from hloreduce.ir.padding import PADDED_LOAD
from hloreduce.ir.reduction import REDUCTION, Reduction
from hloreduce.ir.rewrite import map_bodies
from hloreduce.ir.views import LOAD, View, common_sizes, compose, refine_axes, refine_view
from hloreduce.passes.fuse.blocks import made_in_blocks
from hloreduce.passes.fuse.groups import Group
from hloreduce.passes.fuse.producers import fuse_producers, is_fusable, suits_kernel
from hloreduce.passes.prepare.canonicalize import has_effect

# These keep a kernel quick to compile, and its states in registers.
_MOST_OPS = 200
_MOST_STAGES = 6
_MOST_STATE = 6  # scalars in one stage
_SIBLINGS_TRIED = 4


def fuse_reductions(module: Module) -> Module:
    module = fuse_producers(module)
    module = map_bodies(module, _merge_all)
    return fuse_producers(module)  # for the other operands of the consumers


def _merge_all(region: Region) -> Region:
    if not any(op.name == REDUCTION for op in region.walk()):
        return region
    ops = (replace(op, regions=tuple(map(_merge_all, op.regions))) if op.regions else op for op in region.ops)
    return merge(replace(region, ops=tuple(ops)), consumers=True)


def merge(region: Region, *, consumers: bool) -> Region:
    """Merge the reductions of the region itself, and with `consumers` take the ops on their results into *finish*."""
    merger = _Merger(region, consumers)
    for op in region.ops:
        merger.add(op)
    live, ops = set(region.returns), []
    for item in reversed(merger.in_order()):
        results = [value for value in item.results if value in live]
        if results or (isinstance(item, Op) and has_effect(item)):
            ops.append(item if isinstance(item, Op) else item.build(results))
            live.update(ops[-1].uses())
    return replace(region, ops=tuple(reversed(ops)))


class _Merger:
    """Sorts the ops of one region into groups and leftovers, each with its level."""

    def __init__(self, region: Region, consumers: bool) -> None:
        self._in_blocks = functools.cache(functools.partial(made_in_blocks, region))
        self._consumers = consumers
        self._groups: dict[Group, None] = {}
        self._leftovers: dict[Op, int] = {}
        self._levels: dict[Value, int] = {}
        self._owners: dict[Value, Group] = {}
        self._readers: dict[Value, list[Group]] = {}
        self._awaited: set[Group] = set()  # those that something else reads, so that their level is settled
        self._effects = 0  # the level of the last op with an effect; those keep their order

    def in_order(self) -> list[Op | Group]:
        """The longest chain of a level comes first, so that in a later round its siblings can choose their stages."""
        groups = [((group.level, -len(group.stages)), group) for group in self._groups]
        ops = [((max([level, *map(self._level, op.results)]), 1), op) for op, level in self._leftovers.items()]
        items: list[tuple[tuple[int, int], Op | Group]] = [*groups, *ops]
        return [item for _, item in sorted(items, key=lambda each: each[0])]

    def add(self, op: Op) -> None:
        uses = op.uses()
        level = max(map(self._level, uses), default=0)
        owners = [group for group in dict.fromkeys(map(self._owners.get, uses)) if group and group.level == level]
        owner = owners[0] if owners else None
        is_kernel = op.name == REDUCTION and suits_kernel(Reduction.of(op))
        if owner and (is_kernel or (self._consumers and is_fusable(op))):
            for other in owners[1:]:
                self._absorb(owner, other)
        if is_kernel:
            owner = self._place(op, Reduction.of(op), owner, level)
        elif owner and self._consumers and self._takes_consumer(owner, op):
            owner.add_consumer(op)
        else:
            if has_effect(op):
                level = self._effects = max(level, self._effects)
            self._leftovers[op] = level
            if owner and _keeps_order(op):
                owner.add_alias(op.result, op.operands[0])
            else:
                owner = None
                self._levels.update(dict.fromkeys(op.results, level))
        self._awaited.update(group for group in map(self._owners.get, uses) if group and group is not owner)
        if owner:
            self._owners.update(dict.fromkeys(op.results, owner))

    def _level(self, value: Value) -> int:
        return self._owners[value].level if value in self._owners else self._levels.get(value, 0)

    def _place(self, op: Op, reduction: Reduction, owner: Group | None, level: int) -> Group:
        """Add the reduction to the group that it depends on, to one that reads the same input, or to a new one."""
        inputs = [source for source in reduction.sources if 2 * source.tensor.size >= math.prod(reduction.sizes)]
        inputs = inputs or sorted(reduction.sources, key=lambda source: source.tensor.size)[-1:]  # as for all pairs
        siblings = [group for source in inputs for group in self._readers.get(source, [])[-_SIBLINGS_TRIED:]]
        for group in [owner, *siblings] if owner else siblings:
            finer = common_sizes(group.sizes, reduction.sizes)
            if group not in self._groups or finer is None or reduction.sweep:
                continue
            if group.sweep and (reduction.stages or finer != group.sizes):
                continue
            # What a reduction emits can be cut only between its rows, which may not suit those who read it.
            if group.stages and not reduction.stages and op.results[0] in self._in_blocks():
                continue
            # A sibling that nothing reads yet can wait for what this one needs.
            needs = max((self._level(x) + 1 for x in reduction.sources if x not in group.scalars), default=0)
            may_wait = group is not owner and group not in self._awaited and bool(reduction.stages)
            if (may_wait or needs <= group.level) and self._takes(group, reduction.refine(finer), group is owner):
                group.level = max(group.level, needs)
                break
        else:
            finer, group = reduction.sizes, Group(reduction, level + 1)
            self._groups[group] = None
        if finer != group.sizes:
            group.refine(finer)
        group.add_reduction(op, reduction.refine(finer))
        for source in inputs:
            self._readers.setdefault(source, []).append(group)
        return group

    def _absorb(self, group: Group, other: Group) -> None:
        """Make one of two groups of a level whose results meet, if they walk their inputs alike."""
        if (group.sizes, group.dimensions, group.walks()) != (other.sizes, other.dimensions, other.walks()):
            return
        if group.sweep or other.sweep:
            return
        if not self._takes(group, reduction := Reduction.of(op := other.build(other.results)), True):
            return
        group.add_reduction(op, reduction)
        results = {(other.scalars[value], value in other.emitted): value for value in other.results}
        for alias in other.scalars.keys() - other.results:
            group.add_alias(alias, results[other.scalars[alias], alias in other.emitted])
        self._owners.update(dict.fromkeys(other.scalars, group))
        self._awaited.add(group)
        del self._groups[other]

    def _takes_consumer(self, group: Group, op: Op) -> bool:
        fits = is_fusable(op) and op.result.tensor.size == group.count and len(group.ops) < _MOST_OPS
        can_read = all(value in group.scalars or self._level(value) < group.level for value in op.operands)
        return fits and can_read and group.emitted.isdisjoint(op.operands)

    def _takes(self, group: Group, reduction: Reduction, is_dependent: bool) -> bool:
        """`reduction` is over a box that refines the group's."""
        regions = [region for stage in reduction.stages for region in (stage.map, stage.finish)]
        ops = [op for region in (*regions, *filter(None, [reduction.emit])) for op in region.ops]
        dimensions = refine_axes(group.dimensions, group.sizes, reduction.sizes)
        width = max((len(stage.identity) for stage in reduction.stages), default=0)
        if (
            (group.stages and reduction.stages and dimensions != reduction.dimensions)
            # A sum of products has a schedule of its own, which nothing else may share.
            or {*(each[0].stage.adds_products for each in group.stages), *_kinds(reduction)} == {True, False}
            or (reduction.is_contraction and (is_dependent or bool(group.emitted)))
            or len({group.subnormals, reduction.subnormals} - {None}) > 1
            or len(group.ops) + len(ops) > _MOST_OPS
            or len(group.stages) + len(reduction.stages) > _MOST_STAGES
            or (width and group.width + width > _MOST_STATE)
        ):
            return False
        loads = {(op.operands[0], View.of(op)) for op in ops if op.name == LOAD}
        kept = (axis for axis in range(len(reduction.sizes)) if axis not in dimensions)
        at_kept_point, at_point = View.row_major(reduction.sizes, kept), View.row_major(reduction.sizes)
        if any(x in group.scalars and view != (at_point if x in group.emitted else at_kept_point) for x, view in loads):
            return False
        if any(op.name in (LOOKUP, PADDED_LOAD) and op.operands[0] in group.scalars for op in ops):
            return False
        # In finish, only the first point of each row is at hand.
        if any(not group.emitted.isdisjoint(stage.finish.captures()) for stage in reduction.stages):
            return False
        if is_dependent:
            return True
        # Siblings gain only if they walk through memory in step: what both load must move along every axis.
        theirs = (op for op in group.ops if op.name == LOAD)
        shared = {(op.operands[0], refine_view(View.of(op), group.sizes, reduction.sizes).strides) for op in theirs}
        walks = [view.strides for source, view in loads if (source, view.strides) in shared]
        return bool(walks) and all(map(any, zip(*walks, strict=True)))


def _kinds(reduction: Reduction) -> list[bool]:
    """For each of its passes over the box, whether it adds products."""
    return [stage.adds_products for stage in reduction.stages] + [False] * (reduction.emit is not None)


def _keeps_order(op: Op) -> bool:
    """Whether the result has the elements of the operand, in the same order."""
    layout = layout_of(op)
    if layout is None or not op.operands or op.operands[0].tensor.size != op.result.tensor.size:
        return False
    line = [op.result.tensor.size]
    return line == [1] or compose(layout, op.result.shape, View(0, (1,)), line) == View(0, (1,))
