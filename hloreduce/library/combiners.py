"""The *combine* regions that named reductions and passes have in common."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from hloreduce.ir.attributes import Dense
from hloreduce.ir.builder import Builder, build_region
from hloreduce.ir.nodes import Region, Value
from hloreduce.ir.types import F64, ElementType, Kind, scalar


@dataclass(frozen=True)
class Monoid:
    """A commutative and associative *combine*, with its identity."""

    combine: Region
    identity: tuple[Dense, ...]


@dataclass(frozen=True)
class Encoding:
    """`encode` and `decode` take a builder and the values of one part. `monoid` combines the encoded ones."""

    monoid: Monoid
    encode: Callable[..., Sequence[Value]]
    decode: Callable[..., Sequence[Value]]

    @staticmethod
    def of(monoid: Monoid) -> Encoding:
        """The values as they are."""
        return Encoding(monoid, lambda _, *values: values, lambda _, *values: values)

    def after(self, b: Builder, first: Sequence[Value], state: Sequence[Value]) -> Sequence[Value]:
        """The encoded state of the plain values `first`, and then `state`."""
        return b.inline(self.monoid.combine, [*self.encode(b, *first), *state])


def identity_of(name: str, element: ElementType) -> Dense:
    """The identity of `stablehlo.<name>`, for an op whose row in the table says `monoid`."""
    value: complex
    if name in ("maximum", "minimum"):
        value = element.bounds[name == "minimum"]
        value = complex(value, value) if element.kind is Kind.COMPLEX else value
    elif name == "and":
        value = -1 if element.kind is Kind.SIGNED else element.bounds[1]
    elif name == "add" and element.kind in Kind.FLOAT | Kind.COMPLEX:
        # +0.0 would flip the sign of a sum of negative zeros.
        value = complex(-0.0, -0.0) if element.kind is Kind.COMPLEX else -0.0
    else:
        value = int(name == "multiply")
    return Dense.splat(value, scalar(element))


def simple_monoid(name: str, element: ElementType) -> Monoid:
    """One elementwise op, such as "add", on a state of one value."""
    combine = build_region([scalar(element)] * 2, lambda b, left, right: [b.apply(name, left, right)])
    return Monoid(combine, (identity_of(name, element),))


def log_sum() -> Monoid:
    """On f64 states (peak, rest), which stand for `peak + log1p(rest)`: the logarithm of a sum of exponentials."""

    def combine(b: Builder, left: Value, left_rest: Value, right: Value, right_rest: Value) -> list[Value]:
        gap = b.apply("abs", b.apply("subtract", left, right))
        share = b.apply("exponential", b.apply("negate", b.select(b.compare("NE", gap, gap), 0.0, gap)))
        left_wins = b.compare("GT", left, right)
        winner, loser = b.select(left_wins, left_rest, right_rest), b.select(left_wins, right_rest, left_rest)
        rest = b.apply("add", winner, b.apply("multiply", b.apply("add", loser, 1.0), share))
        return [b.select(b.apply("or", left_wins, b.compare("NE", left, left)), left, right), rest]

    return Monoid(build_region([scalar(F64)] * 4, combine), (identity_of("maximum", F64), Dense.splat(0, scalar(F64))))


def first_extremum(element: ElementType, index: ElementType, *, largest: bool) -> Monoid:
    """On states (value, index): the largest or least value, where NaN beats any number and the lower index wins a tie.

    The indices meet in one comparison. A kernel that knows which came first folds it, and half the body with it.
    """
    name = "maximum" if largest else "minimum"
    at_least, beyond = ("GE", "GT") if largest else ("LE", "LT")

    def holds(b: Builder, earlier: Value, later: Value) -> Value:
        return b.apply("or", b.compare(at_least, earlier, later), b.compare("NE", earlier, earlier))

    def combine(b: Builder, left: Value, left_index: Value, right: Value, right_index: Value) -> list[Value]:
        in_order = b.compare("LT", left_index, right_index)
        if element.kind is Kind.FLOAT:
            keep = b.select(in_order, holds(b, left, right), b.apply("not", holds(b, right, left)))
            value = b.select(keep, left, right)
        else:
            keep = b.apply(
                "or", b.compare(beyond, left, right), b.apply("and", in_order, b.compare(at_least, left, right))
            )
            value = b.apply(name, left, right)  # need not wait for the comparison
        return [value, b.select(keep, left_index, right_index)]

    identity = identity_of(name, element), identity_of("minimum", index)
    return Monoid(build_region([scalar(element), scalar(index)] * 2, combine), identity)
