"""Products of floats that neither overflow nor underflow on the way.

A state is a fraction near 1 and an integer exponent. Scaling by a power of two is exact, so the bits are those of the
plain product wherever that stays in range. Zeros, infinities and NaNs stay in the fraction, and meet as they would.
"""

from __future__ import annotations

from dataclasses import dataclass

from hloreduce.ir.attributes import Dense
from hloreduce.ir.builder import Builder, build_region
from hloreduce.ir.nodes import Value
from hloreduce.ir.types import ELEMENT_TYPES, F16, I32, I64, KERNEL_TYPES, ElementType, Kind, scalar
from hloreduce.library.combiners import Encoding, Monoid, simple_monoid


def accumulator(name: str, element: ElementType, terms: int) -> Encoding:
    """How to hold the state of the monoid `stablehlo.<name>` over at most so many terms."""
    return (
        scaled_product(element, terms)
        if needs_scaling(name, element, terms)
        else Encoding.of(simple_monoid(name, element))
    )


def needs_scaling(name: str | None, element: ElementType, terms: int) -> bool:
    is_inexact = element.kind is Kind.COMPLEX or (element.kind is Kind.FLOAT and element in KERNEL_TYPES)
    return name == "multiply" and is_inexact and terms > 2


def scaled_product(element: ElementType, terms: int) -> Encoding:
    scaling = _Scaling(element)
    reach = terms * (scaling.bias + scaling.digits + 4)
    return scaled_by(element, I32 if scaling.real.bits <= 32 and reach < 2**31 else I64)


def scaled_by(element: ElementType, counter: ElementType) -> Encoding:
    """The scaled product whose exponents are of the type `counter`."""
    scaling = _Scaling(element)

    def normalized(b: Builder, x: Value, *exponents: Value) -> list[Value]:
        fraction, total = scaling.split(b, x, counter)
        for exponent in exponents:
            total = b.apply("add", exponent, total)
        return [fraction, total]

    def encode(b: Builder, x: Value) -> list[Value]:
        # A subnormal comes out below 1, and in f16 two of those would still underflow.
        return normalized(b, *normalized(b, x)) if element == F16 else normalized(b, x)

    def combine(b: Builder, left: Value, left_exponent: Value, right: Value, right_exponent: Value) -> list[Value]:
        return normalized(b, b.apply("multiply", left, right), right_exponent, left_exponent)

    identity = Dense.splat(1, scalar(element)), Dense.splat(0, scalar(counter))
    monoid = Monoid(build_region([each.type for each in identity] * 2, combine), identity)
    return Encoding(monoid, encode, lambda b, *state: [scaling.join(b, *state)])


@dataclass(frozen=True)
class _Scaling:
    """Multiplying by powers of two. A complex number has one exponent, that of its larger part."""

    element: ElementType

    @property
    def real(self) -> ElementType:
        return ELEMENT_TYPES[f"f{self.element.bits // 2}"] if self.element.kind is Kind.COMPLEX else self.element

    @property
    def word(self) -> ElementType:
        return ELEMENT_TYPES[f"i{self.real.bits}"]

    @property
    def digits(self) -> int:
        return int(self.real.finfo.nmant)

    @property
    def bias(self) -> int:
        return int(self.real.finfo.maxexp) - 1

    def split(self, b: Builder, x: Value, counter: ElementType) -> tuple[Value, Value]:
        """A fraction from 1/2 to 8, unless `x` is subnormal, and the exponent that makes `x` of it.

        The scale has the inverted exponent field of `x`, with 01 for the last two bits. So it is never 0 or infinite.
        """
        upper = (2 * self.bias - 2) << self.digits
        fields = [b.apply("and", b.apply("not", b.bitcast(part, self.word)), upper) for part in self._parts(b, x)]
        scale = b.apply("or", b.apply("minimum", *fields) if fields[1:] else fields[0], 1 << self.digits)
        exponent = b.apply("subtract", self.bias, b.apply("shift_right_logical", scale, self.digits))
        return self._times(b, x, scale), b.convert(exponent, counter)

    def join(self, b: Builder, fraction: Value, exponent: Value) -> Value:
        """Each half of the exponent gives a normal scale, and only the second product can round."""
        within = b.apply("maximum", b.apply("minimum", exponent, 2 * self.bias), 2 - 2 * self.bias)
        fields = b.convert(b.apply("add", within, 2 * self.bias), self.word)
        half = b.apply("shift_right_logical", fields, 1)
        for field in half, b.apply("subtract", fields, half):
            fraction = self._times(b, fraction, b.apply("shift_left", field, self.digits))
        return fraction

    def _parts(self, b: Builder, x: Value) -> list[Value]:
        return [x] if self.element == self.real else [b.apply("real", x), b.apply("imag", x)]

    def _times(self, b: Builder, x: Value, scale_bits: Value) -> Value:
        scale = b.bitcast(scale_bits, self.real)
        parts = [b.apply("multiply", part, scale) for part in self._parts(b, x)]
        return b.apply("complex", *parts) if parts[1:] else parts[0]
