"""A reduction that is still growing, held as one graph of scalars until it is cut into stages."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

from hloreduce.ir.builder import Builder, clone_region
from hloreduce.ir.locations import merged_location
from hloreduce.ir.nodes import Op, Region, Value
from hloreduce.ir.parts import join_parts
from hloreduce.ir.reduction import Reduction, Stage
from hloreduce.ir.rewrite import prune
from hloreduce.ir.types import scalar
from hloreduce.ir.views import INDEX, LOAD, View, refine_axes, refine_view


@dataclass(frozen=True)
class _Member:
    """One stage of a reduction that joined: it combines `terms` over the reduced points, giving `state`."""

    stage: Stage
    terms: tuple[Value, ...]
    state: tuple[Value, ...]


class Group:
    """Reductions over one box, and the elementwise ops on their results.

    `scalars` has, for each tensor that the group can give, its element at one kept point or, if it is `emitted`, at
    one point.
    """

    def __init__(self, reduction: Reduction, level: int) -> None:
        self.sizes, self.dimensions = reduction.sizes, reduction.dimensions
        self.level, self.subnormals, self.sweep = level, reduction.subnormals, reduction.sweep
        self.emitted: set[Value] = set()
        self.scalars: dict[Value, Value] = {}
        self.results: list[Value] = []
        self.ops: list[Op] = []
        self.stages: list[list[_Member]] = []
        self._joined: list[Op] = []
        self._known: dict[Hashable, Value] = {}
        self._after: dict[Value, int] = {}  # how many stages must have run before a scalar is known

    @property
    def kept_view(self) -> View:
        return View.row_major(self.sizes, (axis for axis in range(len(self.sizes)) if axis not in self.dimensions))

    @property
    def count(self) -> int:
        """How many elements each result has."""
        return math.prod(size for axis, size in enumerate(self.sizes) if axis not in self.dimensions)

    @property
    def width(self) -> int:
        """How many scalars the largest state holds."""
        return max((sum(len(member.state) for member in members) for members in self.stages), default=0)

    def walks(self) -> set[tuple[int, ...]]:
        """The strides of the loads that move along every axis."""
        views = (View.of(op) for op in self.ops if op.name == LOAD)
        return {
            v.strides
            for v in views
            if all(stride or size == 1 for stride, size in zip(v.strides, self.sizes, strict=True))
        }

    def refine(self, finer: tuple[int, ...]) -> None:
        for number, op in enumerate(self.ops):
            if op.name in (LOAD, INDEX):
                builder = Builder(op.location)
                refine_view(View.of(op), self.sizes, finer).read(builder, op)
                self.ops[number] = replace(builder.ops[0], results=op.results)
        self.sizes, self.dimensions = finer, refine_axes(self.dimensions, self.sizes, finer)
        self._known = {_key(op): op.result for op in self.ops}

    def add_reduction(self, op: Op, reduction: Reduction) -> None:
        """Each stage goes to one that has its order and runs after all that it reads: the first that adds no load."""
        if reduction.stages and not self.stages:
            self.dimensions, self._joined = reduction.dimensions, []
        if reduction.stages or not self._joined:
            self._joined.append(op)
        self.subnormals = self.subnormals or reduction.subnormals
        carried: tuple[Value, ...] = ()
        for stage in reduction.stages:
            terms = self._inline(stage.map, carried)
            places = range(max(self._after[value] for value in terms), len(self.stages))
            fitting, loads = [i for i in places if self.stages[i][0].stage.order is stage.order], self._loads(terms)
            free = (i for i in fitting if loads <= self._loads([x for member in self.stages[i] for x in member.terms]))
            place = next(free, fitting[0] if fitting else len(self.stages))
            if place == len(self.stages):
                self.stages.append([])
            state = tuple(Value(value.type) for value in terms)
            self.stages[place].append(_Member(stage, terms, state))
            self._after.update(dict.fromkeys(state, place + 1))
            carried = self._inline(stage.finish, state + carried)
        if reduction.emit is not None:
            carried = carried[: reduction.reduced_count] + self._inline(reduction.emit, carried)
            self.emitted.update(op.results[reduction.reduced_count :])
        self.scalars.update(zip(op.results, carried, strict=True))
        self.results += op.results

    def add_alias(self, alias: Value, result: Value) -> None:
        self.scalars[alias] = self.scalars[result]
        if result in self.emitted:
            self.emitted.add(alias)

    def add_consumer(self, op: Op) -> None:
        """Take in an elementwise op whose result has an element for each kept point."""
        builder, still = Builder(op.location), View(0, (0,) * len(self.sizes))
        operands = [(self.kept_view if value.shape else still).load(builder, value) for value in op.operands]
        element = builder.op(op.name, operands, [scalar(op.result.element)], op.attributes)
        (self.scalars[op.result],) = self._inline(builder.region((), element), ())
        self.results.append(op.result)

    def build(self, results: Sequence[Value]) -> Op:
        """The op that defines `results`, with only the stages that they need."""
        results = sorted(results, key=lambda value: value in self.emitted)
        wanted = [self.scalars[value] for value in results if value not in self.emitted]
        varying, emit = self._varying(), None

        def is_known(place: int, value: Value) -> bool:
            return 0 < self._after.get(value, 0) <= place and value not in varying

        if len(wanted) < len(results):
            is_carried = functools.partial(is_known, len(self.stages))
            emit = self._cone([self.scalars[value] for value in results[len(wanted) :]], is_carried)
            wanted += [value for value in emit.captures() if is_carried(value) and value not in wanted]
            # A scalar may be several results, or one that emit computes for itself.
            taken = (Value(x.type) if x in wanted[:i] or not is_carried(x) else x for i, x in enumerate(wanted))
            emit = clone_region(replace(emit, arguments=tuple(taken)), {})
        stages: list[Stage] = []
        for place, members in reversed(list(enumerate(self.stages if wanted else ()))):
            is_carried = functools.partial(is_known, place)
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
        dimensions, types = self.dimensions if stages else (), tuple(value.tensor for value in results)
        sweep = self.sweep if stages else None
        Reduction(self.sizes, dimensions, tuple(stages), types, emit, self.subnormals, sweep).build(builder)
        return replace(builder.ops[0], results=tuple(results))

    def _varying(self) -> set[Value]:
        """The scalars that differ from one reduced point to the next."""
        found: set[Value] = set()
        for op in self.ops:
            moves = op.name in (LOAD, INDEX) and any(View.of(op).strides[axis] for axis in self.dimensions)
            if moves or not found.isdisjoint(op.operands):
                found.add(op.result)
        return found

    def _loads(self, terms: Sequence[Value]) -> set[Value]:
        """The tensors about as large as the box that `terms` are computed from, within one stage."""
        varying = self._varying()
        cone = self._cone(terms, lambda value: value not in varying)
        return {
            x for op in cone.ops if op.name == LOAD for x in op.operands if 2 * x.tensor.size >= math.prod(self.sizes)
        }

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
        return self._known[_key(op)]


def _key(op: Op) -> Hashable:
    return op.name, op.operands, op.attributes, op.result.type
