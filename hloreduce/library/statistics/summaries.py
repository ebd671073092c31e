"""What a window or a group keeps of its elements. Nothing is ever subtracted from it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from hloreduce.ir.attributes import Dense
from hloreduce.ir.builder import Builder, build_region
from hloreduce.ir.nodes import Region, Value
from hloreduce.ir.parts import join_parts
from hloreduce.ir.reduction import Order, Stage
from hloreduce.ir.rewrite import prune
from hloreduce.ir.types import F64, I32, ElementType, Kind, scalar
from hloreduce.library.combiners import Monoid, first_extremum, identity_of, simple_monoid
from hloreduce.library.kinds.chain import Body
from hloreduce.library.statistics.strided import Strided, observe


@dataclass(frozen=True)
class Summary:
    """The first part of the state counts the elements. `single` gives the state of one, and `value` takes a state."""

    monoids: Sequence[Monoid]
    single: Callable[[Builder, Value], Sequence[Value]]
    value: Callable[..., Value]

    def stage(self, x: Strided, hidden: Strided | None, finish: Body, *more: ElementType) -> Stage:
        """`finish` takes a state, and then scalars of `more` types."""
        identity = tuple(part for monoid in self.monoids for part in monoid.identity)

        def map_(b: Builder) -> list[Value]:
            value, present = observe(b, x, hidden)
            parts = zip(self.single(b, value), identity, strict=True)
            return [b.select(present, part, b.literal(nothing)) for part, nothing in parts]

        finished = prune(build_region([*(part.type for part in identity), *map(scalar, more)], finish))
        combine = join_parts([monoid.combine for monoid in self.monoids])
        return Stage(prune(build_region((), map_)), combine, finished, identity, Order.ANY)


def summary(kind: str, source: ElementType, result: ElementType, ddof: float) -> Summary:
    """For count, sum, mean, min, max, var or std. The value is NaN where a float has none, and 0 for an integer."""
    if kind in ("var", "std"):
        return _spread(kind, ddof)
    if kind == "count":
        return Summary([_COUNT], lambda b, _: [b.constant(1, I32)], lambda b, count: count)
    is_extreme = kind in ("min", "max")
    held = source if is_extreme else F64 if result.kind is Kind.FLOAT else result

    def value(b: Builder, count: Value, part: Value) -> Value:
        if is_extreme:
            return b.select(b.compare("GT", count, 0), part, math.nan if held.kind is Kind.FLOAT else 0)
        return b.apply("divide", part, b.convert(count, F64)) if kind == "mean" else b.apply("add", part, 0)

    monoid = _extreme(kind, held) if is_extreme else simple_monoid("add", held)
    return Summary([_COUNT, monoid], lambda b, x: [b.constant(1, I32), b.convert(x, held)], value)


def age_of_extreme(
    source: ElementType, place: Callable[[Builder], Value], index: ElementType, largest: bool
) -> Summary:
    """How many places back the extreme lies. The latest wins a tie, so it has the lowest index."""
    return Summary(
        [_COUNT, first_extremum(source, index, largest=largest)],
        lambda b, x: [b.constant(1, I32), x, b.apply("negate", place(b))],
        lambda b, count, extreme, negated: b.apply("add", place(b), negated),
    )


_COUNT = simple_monoid("add", I32)


def _extreme(kind: str, element: ElementType) -> Monoid:
    """No NaN comes this far, so one comparison does."""

    def combine(b: Builder, left: Value, right: Value) -> list[Value]:
        return [b.select(b.compare("GT" if kind == "max" else "LT", left, right), left, right)]

    return Monoid(build_region([scalar(element)] * 2, combine), (identity_of(f"{kind}imum", element),))


def _spread(kind: str, ddof: float) -> Summary:
    def combine(b: Builder, *state: Value) -> Sequence[Value]:
        left, right = state[0], state[4]
        total, *shares = weigh(b, left, right)
        return [total, *pool(b, state[1:4], state[5:], *shares)]

    def value(b: Builder, count: Value, pivot: Value, offset: Value, variance: Value) -> Value:
        if ddof:
            variance = b.apply("multiply", variance, b.apply("divide", count, b.apply("subtract", count, ddof)))
        variance = b.select(b.compare("GT", count, max(ddof, 0)), variance, math.nan)
        return b.apply("sqrt", variance) if kind == "std" else variance

    monoid = Monoid(on_doubles(8, combine), zeros(4))
    return Summary([monoid], lambda b, x: [b.constant(1, F64), *moments_of(b, x)], value)


def moments_of(b: Builder, x: Value) -> list[Value]:
    """The *moments* of one element: a pivot, the mean less that pivot, and the variance.

    The pivot is always one of the elements, so what they have in common never reaches a rounding.
    """
    x = b.convert(x, F64)
    zero = b.apply("subtract", x, x)  # NaN for an infinity
    return [x, zero, zero]


def weigh(b: Builder, left: Value, right: Value) -> tuple[Value, Value, Value]:
    """The sum of two weights, which is 0 or at least 1, and the share of each in it."""
    total = b.apply("add", left, right)
    inverse = b.apply("divide", 1, b.select(b.compare("GT", total, 0), total, 1))
    return total, b.apply("multiply", left, inverse), b.apply("multiply", right, inverse)


def pool(
    b: Builder, left: Sequence[Value], right: Sequence[Value], left_share: Value, right_share: Value
) -> list[Value]:
    """The moments of two sets together. Those of an empty set are zeros, and every term of the variance is positive."""
    pivot = b.select(b.compare("GT", right_share, 0), right[0], left[0])
    gap = b.apply("add", b.apply("subtract", pivot, left[0]), b.apply("subtract", right[1], left[1]))
    back, forth = b.apply("multiply", gap, left_share), b.apply("multiply", gap, right_share)
    within = b.apply("add", b.apply("multiply", left[2], left_share), b.apply("multiply", right[2], right_share))
    return [pivot, b.apply("subtract", right[1], back), b.apply("add", within, b.apply("multiply", back, forth))]


def on_doubles(count: int, body: Body) -> Region:
    return prune(build_region([scalar(F64)] * count, body))


def zeros(count: int) -> tuple[Dense, ...]:
    return (Dense.splat(0, scalar(F64)),) * count
