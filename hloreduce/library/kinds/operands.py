"""The options that all named kinds share: masks and scales on the way in, alpha, beta and codes on the way out."""

from __future__ import annotations

from hloreduce.ir.builder import Builder
from hloreduce.ir.named_op import NamedReduction
from hloreduce.ir.nodes import Value
from hloreduce.ir.types import F64, I1, I16, I32, I64, ElementType, Kind, QuantizedType
from hloreduce.library.kinds.chain import Chain


class Operands:
    """Reads the operands of one named reduction inside its regions.

    Quantized data is reduced as `code - zero_point`. Only the total is scaled, by the ratio of the two scales, so that
    a result halfway between two codes is exactly that when the scales agree.
    """

    def __init__(self, builder: Builder, named: NamedReduction) -> None:
        self.chain = Chain(builder, named.input.shape, named.dimensions)
        self.given = dict(named.operands)
        source, result = named.input.element, named.result_types[0].element
        self.limits = result.storage_range if isinstance(result, QuantizedType) else None
        self.source, self.result = self._unpack(builder, source, ""), self._unpack(builder, result, "out_")
        self.input = builder.bitcast(named.input, self.source)
        self.omits = named.nan == "omit" and self.source.kind is Kind.FLOAT
        self.masked = self.omits or "where" in self.given
        self.scaled = "scale" in self.given or "out_scale" in self.given
        self.blends = "alpha" in self.given or "beta" in self.given
        self._length, self._result_rank = named.length, named.result_types[0].rank

    def _unpack(self, builder: Builder, element: ElementType, prefix: str) -> ElementType:
        """The storage of a quantized type, whose parameters become operands."""
        if not isinstance(element, QuantizedType):
            return element
        self.given[f"{prefix}scale"] = builder.constant(element.scales[0], element.expressed)
        self.given[f"{prefix}zero_point"] = builder.constant(element.zero_points[0], I64)
        return element.storage

    def load(self, b: Builder, name: str, element: ElementType) -> Value:
        """An operand that has one value for each result."""
        return b.convert(self.chain.per_result(b, self.given[name], self._result_rank), element)

    def stored(self, b: Builder) -> Value:
        """This point's element, as it is in memory."""
        return self.chain.element(b, self.input)

    def centred(self, b: Builder, stored: Value, element: ElementType) -> Value:
        """An element in `element`, less its zero point if it has one."""
        if "scale" not in self.given:
            return b.convert(stored, element)
        narrow = I16 if element.kind in Kind.INTEGER else element  # more lanes to a vector
        return b.convert(b.apply("subtract", b.convert(stored, narrow), self.load(b, "zero_point", narrow)), element)

    def summand(self, b: Builder, stored: Value, element: ElementType) -> Value:
        """A term for `centred_sum`. Where every element counts, the zero points come off the total instead."""
        return self.centred(b, stored, element) if self.masked else b.convert(stored, element)

    def centred_sum(self, b: Builder, total: Value, element: ElementType) -> Value:
        """The sum of the centred elements, from that of the summands."""
        total = b.convert(total, element)
        if self.masked or "scale" not in self.given:
            return total
        zero_points = b.apply("multiply", self.load(b, "zero_point", element), self.chain.count(b, element))
        return b.apply("subtract", total, zero_points)

    def mask(self, b: Builder, stored: Value) -> Value:
        """Whether this point counts."""
        chosen = self.chain.element(b, self.given["where"]) if "where" in self.given else None
        if not self.omits:
            return chosen or b.constant(True, I1)
        number = b.compare("EQ", stored, stored)
        return b.apply("and", chosen, number) if chosen else number

    def unless_masked(self, b: Builder, stored: Value, value: Value, otherwise: Value | float) -> Value:
        return b.select(self.mask(b, stored), value, otherwise) if self.masked else value

    def dequantized(self, b: Builder, centred: Value) -> Value:
        """A float in steps of the input's scale, as a real number."""
        return (
            b.apply("multiply", centred, self.load(b, "scale", centred.element)) if "scale" in self.given else centred
        )

    def in_output_steps(self, b: Builder, value: Value, degree: int) -> Value:
        """`value`, whose unit is the input's scale to the power `degree`, in steps of the output's scale."""
        if not self.scaled:
            return value
        scale, step = (self.load(b, n, F64) if n in self.given else b.constant(1, F64) for n in ("scale", "out_scale"))
        if degree == 0:
            return b.apply("divide", b.convert(value, F64), step)
        ratio = b.apply("divide", scale, step)
        return b.apply("multiply", b.convert(value, F64), b.apply("multiply", scale, ratio) if degree == 2 else ratio)

    def finish(self, b: Builder, value: Value) -> Value:
        """`alpha * value + beta * prior` in the result's type, rounded once."""
        quantized = "out_scale" in self.given
        if self.blends:
            terms = [self.given[name].element for name in ("alpha", "beta", "prior") if name in self.given]
            floats = quantized or any(element.kind is Kind.FLOAT for element in (value.element, self.result, *terms))
            value = self._blend(b, b.convert(value, F64 if floats else I64))
        if quantized:
            code = b.apply("add", b.convert(value, F64), self.load(b, "out_zero_point", F64))
            value = b.apply("round_nearest_even", code)
            if self.limits is not None:
                value = b.apply("clamp", self.limits[0], b.convert(value, I64), self.limits[1])
        return b.convert(value, self.result)

    def _blend(self, b: Builder, value: Value) -> Value:
        element = value.element
        if "alpha" in self.given:
            value = b.apply("multiply", value, self.load(b, "alpha", element))
        if "beta" not in self.given:
            return value
        beta, prior = self.load(b, "beta", element), self.load(b, "prior", element)
        if "out_scale" in self.given:
            prior = b.apply("subtract", prior, self.load(b, "out_zero_point", element))
        # With a beta of 0, the prior may hold anything, NaN included.
        return b.select(b.compare("EQ", beta, 0), value, b.apply("add", value, b.apply("multiply", beta, prior)))

    def exact_sum_type(self, power: int) -> ElementType | None:
        """An integer type that holds every sum of the elements raised to `power`, if there is one."""
        if self.source.kind is Kind.FLOAT:
            return None
        bound = self._length << (self.source.bits * power)
        return I32 if bound < 2**31 else I64 if bound < 2**63 else None
