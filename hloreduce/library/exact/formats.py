"""The bit layouts of the float types that exact sums take."""

from __future__ import annotations

from dataclasses import dataclass

from hloreduce.ir.builder import Builder
from hloreduce.ir.nodes import Value
from hloreduce.ir.types import BF16, ELEMENT_TYPES, F16, F32, F64, ElementType


@dataclass(frozen=True)
class Format:
    """An IEEE-754 binary format whose significands have `precision` bits, the hidden one included."""

    element: ElementType
    precision: int

    @property
    def unsigned(self) -> ElementType:
        return ELEMENT_TYPES[f"ui{self.element.bits}"]

    @property
    def highest(self) -> int:
        """Finite values are below `2**highest`."""
        return 1 << (self.element.bits - self.precision - 1)

    @property
    def lowest(self) -> int:
        """The least subnormal is `2**lowest`."""
        return 3 - self.highest - self.precision

    @property
    def sign_bit(self) -> int:
        return 1 << (self.element.bits - 1)

    @property
    def infinity(self) -> int:
        return self.sign_bit - (1 << (self.precision - 1))

    @property
    def nan(self) -> int:
        """The one NaN that exact sums give. Which NaN an addition passes on depends on the order."""
        return self.infinity | 1 << (self.precision - 2)

    def magnitude(self, b: Builder, x: Value) -> Value:
        """The bits of `x` without its sign. XLA flushes subnormals in float ops, but cannot in these."""
        return b.apply("and", b.bitcast(x, self.unsigned), self.sign_bit - 1)


FORMATS = {element: Format(element, precision) for element, precision in ((F16, 11), (BF16, 8), (F32, 24), (F64, 53))}
