"""Finding the float sums of a stage, and putting accumulators in their place."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from hloreduce.ir.attributes import Dense
from hloreduce.ir.builder import Builder, build_region
from hloreduce.ir.nodes import Op, Region, Value
from hloreduce.ir.reduction import Order, Reduction, Stage
from hloreduce.ir.rewrite import cone, prune
from hloreduce.ir.types import F32, F64, I1, ElementType, Kind, scalar
from hloreduce.library.exact.bounded import BoundedSum
from hloreduce.library.exact.complex import ComplexSum
from hloreduce.library.exact.fixed import FixedPointSum
from hloreduce.library.exact.formats import FORMATS

Accumulator: TypeAlias = BoundedSum | FixedPointSum | ComplexSum

# The coarse bound saves a fifth of the time while the input is in cache. On terms of very different sizes it fails
# about once in 2**27 points, and on centred ones far more often as sums grow long.
_COARSE_LENGTH = 256
_COARSE_POINTS = 1 << 24


@dataclass(frozen=True)
class Sum:
    """A part of a state that adds floats. `term` is a value of *map*, and `rounded` one of *finish*."""

    term: Value
    init: Region | None  # has no arguments
    rounded: Value

    def accumulator(self, reduction: Reduction, *, bounded: bool) -> Accumulator:
        elements = [value.element for value in (self.rounded, self.term, *(self.init.returns if self.init else ()))]
        result, *addends = ({64: F32, 128: F64}[e.bits] if e.kind is Kind.COMPLEX else e for e in elements)
        length = reduction.length
        is_small = length <= _COARSE_LENGTH and math.prod(reduction.sizes) <= _COARSE_POINTS
        fast = BoundedSum(addends[0], result, length, coarse=is_small and F64 not in (result, *addends))
        real = fast if bounded else FixedPointSum(frozenset(addends), result, length)
        return ComplexSum(real) if self.term.element.kind is Kind.COMPLEX else real


def find_sums(stage: Stage) -> dict[int, Sum]:
    """The parts of the state that are float sums and that no other part reads, by their number."""
    combine, count = stage.combine, len(stage.identity)
    producers, users = combine.producers(), _users(combine)
    sums = {}
    for part, result in enumerate(combine.returns):
        add, operands = producers.get(result), combine.arguments[part::count]
        is_float = result.element in FORMATS or result.element.kind is Kind.COMPLEX
        is_alone = users[result] == [None] and all(users.get(operand) == [add] for operand in operands)
        if add and add.name == "stablehlo.add" and is_float and is_alone and stage.order is not Order.FOLD:
            sums[part] = _follow_sum(stage, part)
    return sums


def _users(region: Region) -> dict[Value, list[Op | None]]:
    """The ops that read each value; None stands for the region's return."""
    users: dict[Value, list[Op | None]] = {}
    for user in (*region.ops, None):
        for value in region.returns if user is None else user.uses():
            users.setdefault(value, []).append(user)
    return users


def _follow_sum(stage: Stage, part: int) -> Sum:
    """Follow the sum through *finish*, past the addition of its init and a conversion to a narrower type."""
    users = _users(stage.finish)

    def only_user(value: Value, name: str) -> Op | None:
        user, *others = users.get(value, [None])
        return user if user is not None and user.name == name and not others else None

    term = _before_widening(stage.map.returns[part], stage.map.producers())
    init, rounded = None, stage.finish.arguments[part]
    add = only_user(rounded, "stablehlo.add")
    if add and (init := _as_init(stage.finish, add.operands[add.operands[0] is rounded], term.element)):
        rounded = add.result
    convert = only_user(rounded, "stablehlo.convert")
    if convert and _is_widening(convert.result.element, rounded.element):
        rounded = convert.result
    return Sum(term, init, rounded)


def _as_init(finish: Region, value: Value, term: ElementType) -> Region | None:
    """The ops that make `value`, unless it depends on the state."""
    init = cone(finish, _before_widening(value, finish.producers()))
    if not set(init.captures()).isdisjoint(finish.arguments):
        return None
    if init.ops[-1].name == "stablehlo.constant":
        number = init.ops[-1].attributes["value"].array
        with np.errstate(all="ignore"):
            narrow = number.astype(term.dtype)
        if narrow.astype(number.dtype) == number:  # a wider type would only add limbs
            return build_region((), lambda b: [b.constant(narrow, term)])
    return init


def _is_widening(source: ElementType, target: ElementType) -> bool:
    return source in FORMATS and target in FORMATS and source.bits < target.bits


def _before_widening(value: Value, producers: dict[Value, Op]) -> Value:
    """`value` in its narrowest type, which needs fewer limbs and has no subnormal flushed yet."""
    while (op := producers.get(value)) and op.name == "stablehlo.convert":
        if not _is_widening(op.operands[0].element, value.element):
            break
        value = op.operands[0]
    return value


@dataclass(frozen=True)
class StageBuilder:
    """Rebuilds a stage with the parts of an accumulator in the place of each sum.

    The verdict on the roundings so far travels from stage to stage as the last carried value.
    """

    stage: Stage
    sums: dict[int, Sum]
    accumulators: dict[int, Accumulator]
    takes_verdict: bool
    gives_verdict: bool

    def build(self) -> Stage:
        identity = tuple(itertools.chain.from_iterable(self._identities()))
        state = [each.type for each in identity]
        carried = [value.type for value in self.stage.map.arguments] + [scalar(I1)] * self.takes_verdict
        bodies = (carried, self._map), (state * 2, self._combine), (state + carried, self._finish)
        map_, combine, finish = (prune(build_region(types, body)) for types, body in bodies)
        return Stage(map_, combine, finish, identity, self.stage.order)

    def _identities(self) -> list[tuple[Dense, ...]]:
        parts = enumerate(self.stage.identity)
        return [self.accumulators[part].identity if part in self.sums else (each,) for part, each in parts]

    def _take_state(self, values: Iterator[Value]) -> list[list[Value]]:
        """The next values, grouped by the part of the old state that they stand for."""
        return [[next(values) for _ in identity] for identity in self._identities()]

    def _map(self, b: Builder, *carried: Value) -> Iterator[Value]:
        region = self.stage.map
        returns = tuple(self.sums[part].term if part in self.sums else v for part, v in enumerate(region.returns))
        for part, value in enumerate(b.inline(replace(region, returns=returns), carried[: len(region.arguments)])):
            yield from self.accumulators[part].map(b, value) if part in self.sums else [value]

    def _combine(self, b: Builder, *arguments: Value) -> Iterator[Value]:
        values = iter(arguments)
        left, right = self._take_state(values), self._take_state(values)
        # The old additions are inlined on stand-ins, and pruned: nothing else reads them.
        for part, value in enumerate(b.inline(self.stage.combine, [group[0] for group in left + right])):
            yield from self.accumulators[part].combine(b, left[part], right[part]) if part in self.sums else [value]

    def _finish(self, b: Builder, *arguments: Value) -> list[Value]:
        region, rest = self.stage.finish, iter(arguments)
        state = self._take_state(rest)
        carried = list(rest)
        verdict = carried.pop() if self.takes_verdict else b.constant(True, I1)
        values = dict(zip(region.arguments, [group[0] for group in state] + carried, strict=True))
        for part, each in self.sums.items():
            init = None if each.init is None else b.inline(each.init, [])[0]
            values[each.rounded], proved = self.accumulators[part].finish(b, state[part], init)
            verdict = b.apply("and", verdict, proved)
        remaining = tuple(op for op in region.ops if values.keys().isdisjoint(op.results))
        return [*b.inline(Region((), remaining, region.returns), [], values), *[verdict] * self.gives_verdict]
