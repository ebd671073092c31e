"""Recognising argmin and argmax, however their bodies are spelt."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hloreduce import reference
from hloreduce.ir.builder import Builder
from hloreduce.ir.layouts import layout_of
from hloreduce.ir.nodes import Region, Value
from hloreduce.ir.rewrite import Rewriter
from hloreduce.ir.types import ELEMENT_TYPES, ElementType, Kind
from hloreduce.ir.views import View, compose
from hloreduce.library.combiners import first_extremum
from hloreduce.passes.laws.order_types import OrderTypes, same


@dataclass(frozen=True)
class Extremum:
    """A body on a value and an index that acts as `first_extremum` does, wherever the left index is the lower.

    It may still differ in the sign that it gives to a tie of zeros: `zeros` says which of them wins.
    """

    largest: bool
    zeros: str  # "first", "last", "positive" or "negative"

    @staticmethod
    def of(combine: Region, value: int, *, restarts: bool = False) -> Extremum | None:
        """`value` is the position of the value, 0 or 1. The index has the other.

        With `restarts`, the body must instead give its right operand wherever either value is NaN.
        """
        cases, index = OrderTypes.of(combine), 1 - value
        if cases is None:
            return None
        left, right = cases.operands(2)
        in_order = left[index] < right[index]
        if restarts:
            has_nan = (left[value] != left[value]) | (right[value] != right[value])
            if not same(cases.apply(left, right), right)[has_nan].all():
                return None
            in_order &= ~has_nan
        left, right = [each[in_order] for each in left], [each[in_order] for each in right]
        actual = cases.apply(left, right)
        elements = combine.returns[value].element, combine.returns[index].element
        for largest in (True, False):
            model = first_extremum(*elements, largest=largest).combine
            best, where = reference.evaluate_region(model, [left[value], left[index], right[value], right[index]])
            unsigned_zeros = [each.astype(np.float64) + 0.0 for each in (actual[value], best)]
            if same([unsigned_zeros[0], actual[index]], [unsigned_zeros[1], where]).all():
                a, b, chosen = (each[value].astype(np.float64) for each in (left, right, actual))
                ties = (a == 0) & (b == 0)
                a, b, chosen = (np.signbit(each[ties]) for each in (a, b, chosen))
                rules = {"first": a, "last": b, "positive": a & b, "negative": a | b}
                return Extremum(largest, next(name for name, sign in rules.items() if (sign == chosen).all()))
        return None

    def zero_rank(self, builder: Builder, value: Value, place: View, element: ElementType) -> Value:
        """A number that is greatest for the zero that wins, and holds its sign in the lowest bit."""
        bits = builder.bitcast(value, ELEMENT_TYPES[f"i{value.element.bits}"])
        rank = builder.convert(builder.compare("GE" if self.zeros == "positive" else "LT", bits, 0), element)
        if self.zeros == "last":
            rank = builder.apply("or", rank, View(0, tuple(2 * each for each in place.strides)).index(builder, element))
        return builder.select(builder.compare("EQ", value, 0.0), rank, 0)

    def with_signed_zero(self, builder: Builder, value: Value, rank: Value) -> Value:
        odd = builder.compare("NE", builder.apply("and", rank, 1), 0)
        plus, minus = builder.like(value, 0.0), builder.like(value, -0.0)
        zero = builder.select(odd, plus, minus) if self.zeros == "positive" else builder.select(odd, minus, plus)
        return builder.select(builder.compare("EQ", value, 0.0), zero, value)


def rising_index(
    rewriter: Rewriter, source: Value, view: View, sizes: Sequence[int], axes: Sequence[int]
) -> View | None:
    """What `view` sees in `source`, if that is an iota which rises with each point of the reduced `axes`."""
    most = float("inf")
    while (op := rewriter.producer(source)) is not None and source.element.kind in Kind.INTEGER:
        most = min(most, source.element.bounds[1])
        if op.name != "stablehlo.convert":
            layout = layout_of(op)
            composed = layout and compose(layout, source.shape, view, sizes)
            if not isinstance(composed, View):
                return None
            view = composed
        if not op.operands:
            reach = 0
            for axis in reversed(axes):
                if sizes[axis] > 1 and view.strides[axis] <= reach:
                    return None
                reach += view.strides[axis] * (sizes[axis] - 1)
            return view if view.last(sizes) <= most else None
        source = op.operands[0]
    return None
