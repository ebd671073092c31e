"""Python's operators on the vectors of a function being written, so that a formula reads as one.

Each operator is one instruction and rounds once. Nothing is contracted or reordered.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from hloreduce.codegen.llvm.code import Code, Var, constant


@dataclass(frozen=True)
class Lanes:
    """A vector of f32, f64, signed integers or truths. A number beside it stands for that value in every lane."""

    code: Code
    var: Var

    @property
    def width(self) -> int:
        return self.var.type.bits

    @property
    def mantissa(self) -> int:
        """The bits of a float of this width that follow its exponent."""
        return 23 if self.width == 32 else 52

    @property
    def bias(self) -> int:
        return 127 if self.width == 32 else 1023

    @property
    def bits(self) -> Lanes:
        return self.cast("bitcast", f"i{self.width}")

    @property
    def floats(self) -> Lanes:
        return self.cast("bitcast", "float" if self.width == 32 else "double")

    @property
    def high_word(self) -> Lanes:
        """The top 32 bits of an integer. AVX2 can neither convert a wider one to a float nor shift in its sign."""
        return (self >> self.width - 32).cast("trunc", "i32")

    def like(self, value: Lanes | float) -> Lanes:
        return value if isinstance(value, Lanes) else Lanes(self.code, constant(self.var.type, value))

    def cast(self, opcode: str, scalar: str) -> Lanes:
        return Lanes(self.code, self.code.cast(opcode, self.var, scalar))

    def call(self, intrinsic: str, *others: Lanes | float) -> Lanes:
        return Lanes(self.code, self.code.intrinsic(intrinsic, self.var, *(self.like(each).var for each in others)))

    def compare(self, predicate: str, other: Lanes | float) -> Lanes:
        return Lanes(self.code, self.code.compare(predicate, self.var, self.like(other).var))

    def unless(self, condition: Lanes, other: Lanes | float) -> Lanes:
        """`other` where `condition` holds, and this elsewhere."""
        return Lanes(self.code, self.code.select(condition.var, self.like(other).var, self.var))

    def unless_rare(self, condition: Lanes, other: Callable[[], Lanes]) -> Lanes:
        """As `unless`, but `other` runs only if some lane needs it."""
        code, needed = self.code, self.code.any_lane(condition.var)
        (result,) = code.when(needed, [self.var], lambda _: [self.unless(condition, other()).var], rare=True)
        return Lanes(code, result)

    def at_least(self, low: float) -> Lanes:
        """NaN stays NaN."""
        return self.unless(self < low, low)

    def at_most(self, high: float) -> Lanes:
        """NaN stays NaN."""
        return self.unless(self > high, high)

    def fma(self, factor: Lanes | float, term: Lanes | float) -> Lanes:
        return self.call("fma", factor, term)

    def exact_product(self, other: Lanes | float) -> tuple[Lanes, Lanes]:
        """The product, and what its rounding lost."""
        product = self * other
        return product, self.fma(other, -product)

    def exact_sum(self, other: Lanes) -> tuple[Lanes, Lanes]:
        """The sum, and what its rounding lost. This must be the larger term, or a multiple of the other's ULP."""
        total = self + other
        return total, (self - total) + other

    def nearest_integer(self, factor: float, bias: int = 0) -> tuple[Lanes, Lanes]:
        """The integer nearest to this times `factor`: as a float, and plus `bias` in the low bits of an integer."""
        rounder = 1.5 * 2.0**self.mantissa + bias
        shifted = self.fma(factor, rounder)
        return shifted - rounder, shifted.bits

    def polynomial(self, coefficients: Sequence[float]) -> Lanes:
        """By Horner's rule. The constant term comes first."""
        result = self.like(coefficients[-1])
        for coefficient in reversed(coefficients[:-1]):
            result = result.fma(self, coefficient)
        return result

    def binary(self, opcode: str, other: Lanes | float) -> Lanes:
        opcode = f"f{opcode}" if self.var.type.is_float else opcode
        return Lanes(self.code, self.code.binary(opcode, self.var, self.like(other).var))

    def __add__(self, other: Lanes | float) -> Lanes:
        return self.binary("add", other)

    def __sub__(self, other: Lanes | float) -> Lanes:
        return self.binary("sub", other)

    def __rsub__(self, other: float) -> Lanes:
        return self.like(other) - self

    def __mul__(self, other: Lanes | float) -> Lanes:
        return self.binary("mul", other)

    def __truediv__(self, other: Lanes | float) -> Lanes:
        return self.binary("div", other)

    def __and__(self, other: Lanes | int) -> Lanes:
        return self.binary("and", other)

    def __or__(self, other: Lanes | int) -> Lanes:
        return self.binary("or", other)

    def __xor__(self, other: Lanes | int) -> Lanes:
        return self.binary("xor", other)

    def __lshift__(self, count: int) -> Lanes:
        return self.binary("shl", count)

    def __rshift__(self, count: Lanes | int) -> Lanes:
        """Zeros come in from the left."""
        return self.binary("lshr", count)

    def __lt__(self, other: Lanes | float) -> Lanes:
        return self.compare("olt" if self.var.type.is_float else "slt", other)

    def __gt__(self, other: Lanes | float) -> Lanes:
        return self.compare("ogt" if self.var.type.is_float else "sgt", other)

    def __neg__(self) -> Lanes:
        return Lanes(self.code, self.code.pure(self.var.type, f"fneg {self.var}", self.var))

    def __abs__(self) -> Lanes:
        return self.call("fabs")
