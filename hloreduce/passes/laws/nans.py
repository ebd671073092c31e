"""Bodies that choose one of their operands, and would be associative if no NaN came, such as `a > b ? a : b`."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from hloreduce.ir.nodes import Region
from hloreduce.ir.types import Kind
from hloreduce.passes.laws.order_types import OrderTypes, same


@dataclass(frozen=True)
class NanRule:
    """What a body gives where either state has a NaN at `position`.

    One that `restarts` gives its right operand, so that a fold forgets all before a NaN. Any other gives its left
    operand, so that a fold passes over a NaN.
    """

    position: int
    restarts: bool


def nan_rule(combine: Region) -> NanRule | None:
    """None unless `combine` has such a rule, and is proved associative on all other states."""
    cases = OrderTypes.of(combine)
    if cases is None:
        return None
    left, right = cases.operands(2)
    actual = cases.apply(left, right)
    for position in (i for i, value in enumerate(combine.returns) if value.element.kind is Kind.FLOAT):
        has_nan = np.isnan(left[position]) | np.isnan(right[position])
        numbers = OrderTypes(combine, tuple(each[~np.isnan(cases.states[position])] for each in cases.states))
        for restarts, winner in (True, right), (False, left):
            if same(actual, winner)[has_nan].all() and numbers.is_associative():
                return NanRule(position, restarts)
    return None
