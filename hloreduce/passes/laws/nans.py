"""Bodies that choose one of their operands, and would be associative if no NaN came, such as `a > b ? a : b`."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import numpy as np

from hloreduce.ir.nodes import Region
from hloreduce.ir.types import Kind
from hloreduce.passes.laws.order_types import OrderTypes, same


@dataclass(frozen=True)
class NanRule:
    """Where either state has a NaN at `position`, the body gives its right operand if `right_wins`, or else its left.

    If the NaN `sticks`, that position is NaN whichever operand wins, as with `maximum`.
    """

    position: int
    right_wins: bool
    sticks: bool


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
        for right_wins, sticks in itertools.product((True, False), (False, True)):
            winner = list(right if right_wins else left)
            winner[position] = np.full_like(winner[position], np.nan) if sticks else winner[position]
            if same(actual, winner)[has_nan].all() and numbers.is_associative():
                return NanRule(position, right_wins, sticks)
    return None
