"""Building one named reduction out of simpler ones over the same axes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from hloreduce.ir.builder import Builder
from hloreduce.ir.named_op import NamedReduction, reduced_shape
from hloreduce.ir.nodes import Value
from hloreduce.ir.types import ElementType, TensorType


@dataclass(frozen=True)
class Parts:
    builder: Builder
    whole: NamedReduction
    expand: Callable[[Builder, NamedReduction], Sequence[Value]]

    def reduce(self, kind: str, x: Value, element: ElementType, where: Value | None = None, ddof: float = 0) -> Value:
        """The reduced axes stay as ones."""
        types = (TensorType(reduced_shape(x.shape, self.whole.dimensions, True), element),)
        operands, compute_type = {"where": where} if where else {}, self.whole.compute_type
        named = NamedReduction(kind, x, self.whole.dimensions, types, operands, ddof=ddof, compute_type=compute_type)
        return self.expand(self.builder, named)[0]

    def spread(self, value: Value) -> Value:
        """`value` broadcast to the input, as NumPy would."""
        shape = self.whole.input.shape
        return self.builder.broadcast(value, shape, range(len(shape) - value.tensor.rank, len(shape)))

    def mask(self, is_nan: Value | None) -> Value | None:
        """Which elements count, unless all do."""
        b, where = self.builder, self.whole.operands.get("where")
        chosen = where and self.spread(where)
        if is_nan is None or self.whole.nan != "omit":
            return chosen
        return b.apply("and", chosen, b.apply("not", is_nan)) if chosen else b.apply("not", is_nan)
