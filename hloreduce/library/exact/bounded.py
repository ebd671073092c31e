"""The fast way to an exact sum: add in a wider type, and prove that its errors cannot have changed the rounding."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from hloreduce.ir.attributes import Dense
from hloreduce.ir.builder import Builder
from hloreduce.ir.nodes import Value
from hloreduce.ir.types import F32, F64, UI32, UI64, ElementType
from hloreduce.library.combiners import identity_of
from hloreduce.library.exact.formats import FORMATS

# The relative error of one f64 addition, with room for the roundings in the bound itself.
_ROUNDOFF = 1.01 * 2.0**-53


@dataclass(frozen=True)
class BoundedSum:
    """A sum of `length` values of type `term`, rounded to `result`. Its state is `[head,] total, drift, least`.

    `total` is a sum in f64. An f64 result needs more: `head` is then the sum, and `total` adds up the errors of its
    additions, each found exactly. `drift` adds up the magnitude of every value that `total` takes, which bounds the
    error of `total` for whatever tree a back end or a mesh of devices chooses. `least` orders as the smallest term
    that is not zero; it shows when no addition rounded at all, which settles the halfway cases that no bound can.

    If `coarse`, `drift` is just the sum of the terms' magnitudes in f32, which no value of `total` exceeds. That costs
    less and proves less; it is for short sums with no f64 among their types. The state holds its bits, because XLA
    takes no `reduce` with floats of two widths.
    """

    term: ElementType
    result: ElementType
    length: int
    coarse: bool = False

    @property
    def identity(self) -> tuple[Dense, ...]:
        sums = [F64] * (2 if self.result == F64 else 1) + [UI32 if self.coarse else F64]
        least = identity_of("minimum", FORMATS[_carrier(self.term)].unsigned)
        return *(identity_of("add", element) for element in sums), least

    def map(self, b: Builder, term: Value) -> list[Value]:
        carried = b.convert(term, _carrier(term.element))
        magnitude = FORMATS[carried.element].magnitude(b, carried)
        if term.element == F64:
            # Hides how the term was made, or XLA may fuse that multiplication or constant into our additions.
            carried = b.select(b.compare("NE", term, term), math.nan, term)
        errors = [magnitude] if self.coarse else [b.constant(-0.0, F64)] * (len(self.identity) - 2)
        return [b.convert(carried, F64), *errors, b.apply("subtract", magnitude, 1)]  # zero wraps to the top

    def combine(self, b: Builder, left: Sequence[Value], right: Sequence[Value]) -> list[Value]:
        return [*self._add(b, left[:-1], right[:-1]), b.apply("minimum", left[-1], right[-1])]

    def finish(self, b: Builder, state: Sequence[Value], init: Value | None) -> tuple[Value, Value]:
        """The rounded sum, and whether it is proved right. An infinity or a NaN on the way leaves it unproved."""
        *sums, least = state
        addends = [(self.term, least)]
        if init is not None:
            *init_sums, init_least = self.map(b, init)
            sums = self._add(b, sums, init_sums)  # on the right: XLA would cancel (c + x) - c for a constant c
            addends.append((init.element, init_least))
        *head, total, drift = sums

        # Moving `total` by the error rounds once more.
        drift = b.bitcast(drift, F32) if self.coarse else b.apply("add", drift, b.apply("abs", total))
        # Merging two pairs takes two additions in `total`; the first is no larger than operands counted before.
        error = b.apply("multiply", drift, _ROUNDOFF * (2 if head else 1))
        flushed = max(_least_normal(self.result), *(_least_normal(element) for element, _ in addends))
        error = b.apply("add", error, 16 * (self.length + 1) * flushed)
        lossy = [_may_have_rounded(b, error, *addend) for addend in addends]
        is_lossy, is_finite = lossy[0] if init is None else b.apply("or", *lossy), b.compare("LT", error, math.inf)
        error = b.select(is_lossy, error, 0.0)
        if self.coarse:
            error = b.convert(b.apply("multiply", error, self.length + 1), F64)

        low, high = (self._round(b, head, b.apply(name, total, error)) for name in ("subtract", "add"))
        agree = b.apply("or", b.apply("not", is_lossy), b.compare("EQ", low, high))  # -0.0 + 0.0 loses the sign
        return b.bitcast(low, self.result), b.apply("and", is_finite, agree)

    def _add(self, b: Builder, left: Sequence[Value], right: Sequence[Value]) -> list[Value]:
        total, head = b.apply("add", left[-2], right[-2]), []
        if self.result == F64:
            rounded, error = _two_sum(b, left[0], right[0])
            total, head = b.apply("add", total, error), [rounded]
        if self.coarse:
            return [total, b.bitcast(b.apply("add", b.bitcast(left[-1], F32), b.bitcast(right[-1], F32)), UI32)]
        return [*head, total, b.apply("add", b.apply("add", left[-1], right[-1]), b.apply("abs", total))]

    def _round(self, b: Builder, head: Sequence[Value], total: Value) -> Value:
        """The bits of `head + total`, rounded once to the result type."""
        if head:  # a zero `total` must not change the sign of a zero `head`
            total = b.select(b.compare("EQ", total, 0.0), head[0], b.apply("add", head[0], total))
        elif self.result != F32:
            total = _round_to_odd_f32(b, total)
        return b.bitcast(b.convert(total, self.result), FORMATS[self.result].unsigned)


def _carrier(element: ElementType) -> ElementType:
    """The type that back ends compute `element` in."""
    return F64 if element == F64 else F32


def _least_normal(element: ElementType) -> float:
    """XLA may take anything smaller than this for zero."""
    layout = FORMATS[_carrier(element)]
    return 2.0 ** (layout.lowest + layout.precision - 1)


def _may_have_rounded(b: Builder, error: Value, element: ElementType, least: Value) -> Value:
    """False if addends of `element`, none smaller than `least` says, can have caused no rounding and no flush.

    They are all multiples of a power of two above `least / 2**precision`. So is every partial sum, and so would be
    its rounding error, which is impossible when `error` is less. If all are zeros, `least` reads as NaN.
    """
    floor = b.apply("multiply", error, 2.0 ** FORMATS[element].precision)
    return b.compare("GT", floor, b.convert(b.bitcast(least, _carrier(element)), error.element))


def _two_sum(b: Builder, x: Value, y: Value) -> tuple[Value, Value]:
    """Knuth's error-free addition: `x + y` rounded, and just what the rounding lost."""
    rounded = b.apply("add", x, y)
    y_part = b.apply("subtract", rounded, x)
    x_part = b.apply("subtract", rounded, y_part)
    return rounded, b.apply("add", b.apply("subtract", x, x_part), b.apply("subtract", y, y_part))


def _round_to_odd_f32(b: Builder, x: Value) -> Value:
    """`x` cut to f32, with the last bit set if anything was cut. Rounding that again is as good as rounding once."""
    cut = (1 << (FORMATS[F64].precision - FORMATS[F32].precision)) - 1
    bits = b.bitcast(x, UI64)
    sticky = b.apply("add", b.apply("and", bits, cut), cut)
    return b.convert(b.bitcast(b.apply("and", b.apply("or", bits, sticky), 2**64 - 1 - cut), F64), F32)
