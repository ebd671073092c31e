"""The sure way to an exact sum: add in a fixed-point number that spans the whole exponent range."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from hloreduce.ir.attributes import Dense
from hloreduce.ir.builder import Builder
from hloreduce.ir.nodes import Value
from hloreduce.ir.types import I1, I64, UI32, UI64, ElementType
from hloreduce.library.combiners import identity_of
from hloreduce.library.exact.formats import FORMATS, Format

# What the addends have held, beyond their finite values. A NaN counts as both infinities.
_PLUS_INFINITY, _MINUS_INFINITY, _PLUS_SIGN = 1, 2, 4


@dataclass(frozen=True)
class FixedPointSum:
    """A sum of `length` values and an init, of the types `addends`, rounded to `result`.

    The state is a word of flags, then signed limbs: limb `k` counts units of `2**(lowest + k * width)`. A term puts
    less than `2**width` into each, and `width` leaves room for all terms, so nothing carries until the end.
    """

    addends: frozenset[ElementType]
    result: ElementType
    length: int

    @property
    def width(self) -> int:
        return 63 - (self.length + 1).bit_length()

    @property
    def lowest(self) -> int:
        return min(FORMATS[element].lowest for element in self.addends)

    @property
    def limbs(self) -> int:
        return math.ceil((max(FORMATS[element].highest for element in self.addends) - self.lowest) / self.width)

    @property
    def identity(self) -> tuple[Dense, ...]:
        return identity_of("or", UI32), *[identity_of("add", I64)] * self.limbs

    def map(self, b: Builder, term: Value) -> list[Value]:
        layout = FORMATS[term.element]
        fraction_bits = layout.precision - 1
        magnitude = layout.magnitude(b, term)
        is_negative = b.compare("GE", b.bitcast(term, layout.unsigned), layout.sign_bit)
        # Subnormals have no hidden bit, and the scale of the first normal binade.
        binade = b.apply("subtract", b.apply("maximum", b.apply("shift_right_logical", magnitude, fraction_bits), 1), 1)
        significand = b.convert(b.apply("subtract", magnitude, b.apply("shift_left", binade, fraction_bits)), I64)
        position = b.apply("add", b.convert(binade, UI32), layout.lowest - self.lowest)

        # A significand lies across at most `span` limbs, so in just one of each class of limbs modulo `span`. With
        # one digit made for each class, a limb costs only a comparison and a masked addition.
        span = min(self.limbs, math.ceil(fraction_bits / self.width) + 1)
        classes = []
        for residue in range(span):
            group = _divide(b, b.apply("add", position, (span - 1 - residue) * self.width), span * self.width)
            start = b.apply("add", b.apply("multiply", group, span * self.width), residue * self.width)
            distance = b.apply("subtract", b.convert(start, I64), b.convert(position, I64))
            digit = b.apply("and", _shift_down(b, significand, distance), (1 << self.width) - 1)
            classes.append((b.convert(group, I64), b.select(is_negative, b.apply("negate", digit), digit)))
        limbs = []
        for k in range(self.limbs):
            group, digit = classes[k % span]
            limbs.append(b.select(b.compare("EQ", group, k // span), digit, 0))
        return [_flags(b, layout, magnitude, is_negative), *limbs]

    def combine(self, b: Builder, left: Sequence[Value], right: Sequence[Value]) -> list[Value]:
        limbs = (b.apply("add", x, y) for x, y in zip(left[1:], right[1:], strict=True))
        return [b.apply("or", left[0], right[0]), *limbs]

    def finish(self, b: Builder, state: Sequence[Value], init: Value | None) -> tuple[Value, Value]:
        """The rounded sum, which needs no proof."""
        flags, *limbs = state if init is None else self.combine(b, state, self.map(b, init))
        layout = FORMATS[self.result]
        is_negative, digits = self._sign_and_digits(b, limbs)
        bits = self._round(b, digits)

        def has(flag: int) -> Value:
            return b.compare("EQ", b.apply("and", flags, flag), flag)

        # With no plus sign among the addends the sum is negative, even if it is zero.
        is_negative = b.apply("or", is_negative, b.apply("not", has(_PLUS_SIGN)))
        bits = b.select(is_negative, b.apply("or", bits, layout.sign_bit), bits)
        bits = b.select(has(_PLUS_INFINITY), layout.infinity, bits)
        bits = b.select(has(_MINUS_INFINITY), layout.infinity | layout.sign_bit, bits)
        bits = b.select(has(_PLUS_INFINITY | _MINUS_INFINITY), layout.nan, bits)
        return b.bitcast(bits, self.result), b.constant(True, I1)

    def _sign_and_digits(self, b: Builder, limbs: Sequence[Value]) -> tuple[Value, list[Value]]:
        """Whether the sum is negative, and its magnitude in base `2**width`, lowest digit first."""
        zero = carry = b.constant(0, I64)
        for limb in limbs:
            carry = b.apply("shift_right_arithmetic", b.apply("add", limb, carry), self.width)
        is_negative = b.compare("LT", carry, 0)
        carry, digits = zero, []
        for limb in [*limbs, *[zero] * math.ceil((self.length + 1).bit_length() / self.width)]:
            total = b.apply("add", b.select(is_negative, b.apply("negate", limb), limb), carry)
            digits.append(b.apply("and", total, (1 << self.width) - 1))
            carry = b.apply("shift_right_arithmetic", total, self.width)
        return is_negative, digits

    def _round(self, b: Builder, digits: Sequence[Value]) -> Value:
        """The bits of the magnitude that `digits` spell, rounded to nearest even."""
        layout, zero = FORMATS[self.result], b.constant(0, I64)

        # Find the leading digit, its exponent, enough digits after it, and whether anything is set below those.
        count = math.ceil((layout.precision + 1) / self.width) + 1
        padded = [*[zero] * count, *digits]
        exponent, below, found = zero, zero, [zero] * (count + 1)
        for k, digit in enumerate(digits):
            below = b.apply("or", below, padded[k])
            leads = b.compare("NE", digit, 0)
            exponent = b.select(leads, self.lowest + k * self.width, exponent)
            here = below, *padded[k + 1 : k + count + 1]
            found = [b.select(leads, new, old) for new, old in zip(here, found, strict=True)]
        lost, *window = found

        # `last` is the exponent of the result's last place. Keep two bits more, the lower one sticky.
        above = b.apply("subtract", b.apply("add", exponent, 64), b.apply("count_leading_zeros", window[-1]))
        last = b.apply("maximum", b.apply("subtract", above, layout.precision), layout.lowest)
        kept = zero
        for depth, digit in enumerate(reversed(window)):
            distance = b.apply("add", b.apply("subtract", last, exponent), depth * self.width - 2)
            kept = b.apply("or", kept, _shift_down(b, digit, distance))
            dropped = b.apply("not", b.apply("shift_left", -1, b.apply("maximum", distance, 0)))
            lost = b.apply("or", lost, b.apply("and", digit, dropped))
        kept = b.apply("or", kept, b.apply("minimum", lost, 1))
        is_odd = b.apply("and", b.apply("shift_right_logical", kept, 2), 1)
        significand = b.apply("shift_right_logical", b.apply("add", kept, b.apply("add", is_odd, 1)), 2)

        # Adding lets the hidden bit, and a carry out of the rounding, step the exponent field.
        field = b.apply("shift_left", b.apply("subtract", last, layout.lowest), layout.precision - 1)
        bits = b.apply("minimum", b.bitcast(b.apply("add", field, significand), UI64), layout.infinity)
        return b.convert(b.select(b.compare("EQ", window[-1], 0), 0, bits), layout.unsigned)


def _divide(b: Builder, x: Value, divisor: int) -> Value:
    """`x // divisor` with no division, which vector units lack. It is exact while `x * divisor` is below 2**20."""
    return b.apply("shift_right_logical", b.apply("multiply", x, 2**20 // divisor + 1), 20)


def _shift_down(b: Builder, x: Value, distance: Value) -> Value:
    """`x / 2**distance`, cut to 64 bits, for either sign of `distance`: a shift out of range gives zero."""
    up = b.apply("shift_left", x, b.apply("negate", distance))
    return b.apply("or", b.apply("shift_right_logical", x, distance), up)


def _flags(b: Builder, layout: Format, magnitude: Value, is_negative: Value) -> Value:
    zero = b.constant(0, UI32)
    infinite = b.select(is_negative, _MINUS_INFINITY, b.constant(_PLUS_INFINITY, UI32))
    special = b.select(b.compare("EQ", magnitude, layout.infinity), infinite, _PLUS_INFINITY | _MINUS_INFINITY)
    return b.select(b.compare("GE", magnitude, layout.infinity), special, b.select(is_negative, zero, _PLUS_SIGN))
