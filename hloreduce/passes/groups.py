"""A reduction that is still growing, held as one graph of scalars until it is cut into stages."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

from hloreduce.ir.builder import Builder, clone_region
from hloreduce.ir.nodes import Op, Region, Value
from hloreduce.ir.reduction import INDEX, LOAD, Reduction, Stage, View
from hloreduce.ir.rewrite import prune
from hloreduce.ir.types import scalar
from hloreduce.passes.analysis import join_parts
from hloreduce.passes.layouts import refine_axes, refine_op
from hloreduce.passes.locations import merged_location


@dataclass(frozen=True)
class _Member:
    """One stage of a reduction that joined: it combines `terms` over the reduced points, giving `state`."""

    stage: Stage
    terms: tuple[Value, ...]
    state: tuple[Value, ...]


class Group:
    """Reductions over one box, and the elementwise ops on their results.

    `scalars` has, for each tensor that the group can give, its element at one kept point.
    """

    def __init__(self, reduction: Reduction, level: int) -> None:
        self.sizes, self.dimensions = reduction.sizes, reduction.dimensions
        self.level = level
        self.scalars: dict[Value, Value] = {}
        self.results: list[Value] = []
        self.ops: list[Op] = []
        self.stages: list[list[_Member]] = []
        self._joined: list[Op] = []
        self._known: dict[Hashable, Value] = {}
        self._after: dict[Value, int] = {}  # how many stages must have run before a scalar is known
        self._varying: set[Value] = set()  # the scalars that differ from one reduced point to the next

    @property
    def kept_view(self) -> View:
        return View.row_major(self.sizes, (axis for axis in range(len(self.sizes)) if axis not in self.dimensions))

    @property
    def count(self) -> int:
        """How many elements each result has."""
        return math.prod(size for axis, size in enumerate(self.sizes) if axis not in self.dimensions)

    @property
    def width(self) -> int:
        """How many scalars all the states hold."""
        return sum(len(member.state) for members in self.stages for member in members)

    def refine(self, finer: tuple[int, ...]) -> None:
        self.ops = [refine_op(op, self.sizes, finer) for op in self.ops]
        self.sizes, self.dimensions = finer, refine_axes(self.dimensions, self.sizes, finer)
        self._known = {_key(op): op.result for op in self.ops}

    def add_reduction(self, op: Op, reduction: Reduction) -> None:
        """Each stage joins the first one that has its order, among those that run after all that it reads."""
        self._joined.append(op)
        carried: tuple[Value, ...] = ()
        for stage in reduction.stages:
            terms = self._inline(stage.map, carried)
            places = range(max(self._after[value] for value in terms), len(self.stages))
            place = next((i for i in places if self.stages[i][0].stage.order is stage.order), len(self.stages))
            if place == len(self.stages):
                self.stages.append([])
            state = tuple(Value(value.type) for value in terms)
            self.stages[place].append(_Member(stage, terms, state))
            self._after.update(dict.fromkeys(state, place + 1))
            carried = self._inline(stage.finish, state + carried)
        self.scalars.update(zip(op.results, carried, strict=True))
        self.results += op.results

    def add_consumer(self, op: Op) -> None:
        """Take in an elementwise op whose result has an element for each kept point."""
        builder, still = Builder(op.location), View(0, (0,) * len(self.sizes))
        operands = [(self.kept_view if value.shape else still).load(builder, value) for value in op.operands]
        element = builder.op(op.name, operands, [scalar(op.result.element)], op.attributes)
        (self.scalars[op.result],) = self._inline(builder.region((), element), ())
        self.results.append(op.result)

    def build(self, results: Sequence[Value]) -> Op:
        """The op that defines `results`, with only the stages that they need."""
        wanted = [self.scalars[value] for value in results]
        stages: list[Stage] = []
        for place, members in reversed(list(enumerate(self.stages))):

            def is_carried(value: Value, place: int = place) -> bool:
                return 0 < self._after.get(value, 0) <= place and value not in self._varying

            finish = self._cone(wanted, is_carried)
            read = set(finish.captures())
            needed = [member for member in members if not read.isdisjoint(member.state)]
            if not needed and (place or stages):
                continue
            members = needed or members
            map_ = self._cone([value for member in members for value in member.terms], is_carried)
            wanted = list(filter(is_carried, dict.fromkeys(map_.captures() + finish.captures())))
            state = [value for member in members for value in member.state]
            stage = Stage(
                clone_region(replace(map_, arguments=tuple(wanted)), {}),
                join_parts([member.stage.combine for member in members]),
                clone_region(replace(finish, arguments=(*state, *wanted)), {}),
                tuple(each for member in members for each in member.stage.identity),
                members[0].stage.order,
            )
            stages.insert(0, stage)
        builder = Builder(merged_location(self._joined))
        Reduction(self.sizes, self.dimensions, tuple(stages), tuple(value.tensor for value in results)).build(builder)
        return replace(builder.ops[0], results=tuple(results))

    def _cone(self, returns: Sequence[Value], is_given: Callable[[Value], bool]) -> Region:
        return prune(Region((), tuple(op for op in self.ops if not is_given(op.result)), tuple(returns)))

    def _inline(self, region: Region, arguments: Sequence[Value]) -> tuple[Value, ...]:
        values = dict(zip(region.arguments, arguments, strict=True))
        for op in region.ops:
            is_own = op.name == LOAD and op.operands[0] in self.scalars
            values[op.result] = self.scalars[op.operands[0]] if is_own else self._add(op, values)
        return tuple(values[value] for value in region.returns)

    def _add(self, op: Op, values: Mapping[Value, Value]) -> Value:
        op = replace(op, operands=tuple(values.get(value, value) for value in op.operands))
        if _key(op) not in self._known:
            self.ops.append(op)
            self._known[_key(op)] = op.result
            self._after[op.result] = max((self._after.get(value, 0) for value in op.operands), default=0)
            moves = op.name in (LOAD, INDEX) and any(View.of(op).strides[axis] for axis in self.dimensions)
            if moves or not self._varying.isdisjoint(op.operands):
                self._varying.add(op.result)
        return self._known[_key(op)]


def _key(op: Op) -> Hashable:
    return op.name, op.operands, op.attributes, op.result.type
