"""The pass `exact-sums`: every float sum becomes the true sum, rounded once.

A reduction becomes two. The first adds in a wide type and tries to prove each rounding; if any proof fails, an `if`
runs the second, which adds in fixed point. Both give the same bits, so it never shows which one ran.

The pass must come before consumers are fused into *finish*, where they could not be told from the init and the
final rounding.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from hloreduce.ir.attributes import Dense
from hloreduce.ir.builder import Builder, build_region
from hloreduce.ir.diagnostics import Error
from hloreduce.ir.nodes import Module, Op, Region, Value
from hloreduce.ir.reduction import LOAD, REDUCTION, Order, Reduction, Stage, View
from hloreduce.ir.rewrite import Rewriter, prune, rewrite
from hloreduce.ir.types import I1, ElementType, Kind, TensorType, scalar
from hloreduce.library.combiners import simple_monoid
from hloreduce.library.exact_bounded import BoundedSum
from hloreduce.library.exact_fixed import FixedPointSum
from hloreduce.library.exact_formats import FORMATS

Accumulator: TypeAlias = BoundedSum | FixedPointSum

_NEVER_ROUND = frozenset(
    f"stablehlo.{name}"
    for name in ("constant", "maximum", "minimum", "select", "clamp", "abs", "negate", "sign", "bitcast_convert")
)


@dataclass(frozen=True)
class _Sum:
    """A part of a state that adds floats. `term` is a value of *map*; `init` and `rounded` are values of *finish*."""

    term: Value
    init: Value | None
    rounded: Value

    def bounded(self, length: int) -> Accumulator:
        return BoundedSum(self.term.element, self.rounded.element, length)

    def fixed_point(self, length: int) -> Accumulator:
        addends = frozenset(value.element for value in (self.term, self.init) if value is not None)
        return FixedPointSum(addends, self.rounded.element, length)


def exact_sums(module: Module) -> Module:
    """Make every float sum exact, and refuse any other reduction whose result depends on where it rounds."""
    return rewrite(module, _rewrite)


def _rewrite(op: Op, b: Rewriter) -> Sequence[Value] | None:
    if op.name in ("stablehlo.reduce", "stablehlo.reduce_window"):
        _refuse_rounding(op.regions[0], op)
    if op.name != REDUCTION:
        return None
    reduction = Reduction.of(op)
    sums = [_find_sums(stage, op) for stage in reduction.stages]
    if not any(sums):
        return None
    *results, proved = _with_accumulators(reduction, sums, _Sum.bounded, proves=True).build(b)
    sure = _with_accumulators(reduction, sums, _Sum.fixed_point, proves=False)
    branches = build_region([], lambda _: results, op.location), build_region([], sure.build, op.location)
    return b.op("stablehlo.if", [_all(b, proved)], reduction.result_types, regions=branches)


def _refuse_rounding(body: Region, op: Op) -> None:
    for inner in body.walk():
        for result in inner.results:
            rounds = isinstance(result.type, TensorType) and result.element.kind not in Kind.BOOL | Kind.INTEGER
            if rounds and inner.name not in _NEVER_ROUND:
                where = f" in a '{op.name}'" if op.name == "stablehlo.reduce_window" else ""
                raise Error(
                    f"exact mode cannot make '{inner.name}' on {result.element}{where} independent of order; "
                    "it takes sums of f16, bf16, f32 and f64, and bodies that do not round",
                    op.location,
                )


def _find_sums(stage: Stage, op: Op) -> dict[int, _Sum]:
    """The parts of the state that are float sums, by their number."""
    combine, count = stage.combine, len(stage.identity)
    producers, users = combine.producers(), _users(combine)
    sums = {}
    for part, result in enumerate(combine.returns):
        add, operands = producers.get(result), combine.arguments[part::count]
        is_sum = add is not None and add.name == "stablehlo.add" and result.element in FORMATS
        is_alone = users[result] == [None] and all(users.get(operand) == [add] for operand in operands)
        if is_sum and is_alone and stage.order is not Order.FOLD:
            sums[part] = _match_sum(stage, part)
    others = tuple(result for part, result in enumerate(combine.returns) if part not in sums)
    _refuse_rounding(prune(replace(combine, returns=others)), op)
    return sums


def _users(region: Region) -> dict[Value, list[Op | None]]:
    """The ops that read each value; None stands for the region's return."""
    users: dict[Value, list[Op | None]] = {}
    for user in (*region.ops, None):
        for value in region.returns if user is None else user.uses():
            users.setdefault(value, []).append(user)
    return users


def _match_sum(stage: Stage, part: int) -> _Sum:
    """Follow the sum through *finish*, past the addition of its init and a conversion to a narrower type."""
    producers, users = stage.finish.producers(), _users(stage.finish)

    def only_user(value: Value, name: str) -> Op | None:
        user, *others = users.get(value, [None])
        return user if user is not None and user.name == name and not others else None

    init, rounded = None, stage.finish.arguments[part]
    if add := only_user(rounded, "stablehlo.add"):
        other = _before_widening(add.operands[add.operands[0] is rounded], producers)
        if _is_given(other, producers):
            init, rounded = other, add.result
    convert = only_user(rounded, "stablehlo.convert")
    if convert and _is_widening(convert.result.element, rounded.element):
        rounded = convert.result
    return _Sum(_before_widening(stage.map.returns[part], stage.map.producers()), init, rounded)


def _is_given(value: Value, producers: dict[Value, Op]) -> bool:
    """Whether `value` is a constant or an operand's element, converted or not."""
    while (op := producers.get(value)) and op.name == "stablehlo.convert":
        value = op.operands[0]
    return op is not None and op.name in ("stablehlo.constant", LOAD)


def _is_widening(source: ElementType, target: ElementType) -> bool:
    return source in FORMATS and target in FORMATS and source.bits < target.bits


def _before_widening(value: Value, producers: dict[Value, Op]) -> Value:
    """`value` in its narrowest type, which needs fewer limbs and has no subnormal flushed yet."""
    while (op := producers.get(value)) and op.name == "stablehlo.convert":
        if not _is_widening(op.operands[0].element, value.element):
            break
        value = op.operands[0]
    return value


def _with_accumulators(
    reduction: Reduction, sums: Sequence[dict[int, _Sum]], choose: Callable[[_Sum, int], Accumulator], *, proves: bool
) -> Reduction:
    """`reduction` with an accumulator for each sum. If it `proves`, a last result says where all roundings are sure."""
    stages = []
    for number, (stage, found) in enumerate(zip(reduction.stages, sums, strict=True)):
        accumulators = {part: choose(each, reduction.length) for part, each in found.items()}
        stages.append(_StageBuilder(stage, found, accumulators, proves and number > 0, proves).build())
    verdicts = [TensorType(tuple(reduction.sizes[axis] for axis in reduction.kept), I1)] * proves
    return replace(reduction, stages=tuple(stages), result_types=(*reduction.result_types, *verdicts), xla_reason=None)


@dataclass(frozen=True)
class _StageBuilder:
    """Rebuilds a stage with the parts of an accumulator in the place of each sum.

    The verdict on the roundings so far travels from stage to stage as the last carried value.
    """

    stage: Stage
    sums: dict[int, _Sum]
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
            init = None if each.init is None else b.inline(prune(Region((), region.ops, (each.init,))), [])[0]
            values[each.rounded], proved = self.accumulators[part].finish(b, state[part], init)
            verdict = b.apply("and", verdict, proved)
        remaining = tuple(op for op in region.ops if values.keys().isdisjoint(op.results))
        return [*b.inline(Region((), remaining, region.returns), [], values), *[verdict] * self.gives_verdict]


def _all(b: Builder, verdicts: Value) -> Value:
    shape, monoid = verdicts.shape, simple_monoid("and", I1)
    if verdicts.tensor.size == 1:
        return b.reshape(verdicts, ())
    map_ = build_region([], lambda inner: [View.row_major(shape).load(inner, verdicts)])
    stage = Stage(map_, monoid.combine, build_region([scalar(I1)], lambda _, x: [x]), monoid.identity, Order.ANY)
    return Reduction(shape, tuple(range(len(shape))), (stage,), (scalar(I1),)).build(b)[0]
