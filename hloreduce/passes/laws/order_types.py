"""Proofs about bodies that only compare and select.

Such a body sees nothing of its operands but how they are ordered. So a law about three operands holds everywhere if
it holds on a few values that can be ordered in every way: with ties, zeros of both signs, the bounds and NaN.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hloreduce import reference
from hloreduce.ir.attributes import Dense
from hloreduce.ir.nodes import Region, Value
from hloreduce.ir.types import I1, KERNEL_TYPES, Array, ElementType, Kind

_MOST_STATES = 50  # associativity is tried on the cube of this
_LOGIC = frozenset(f"stablehlo.{name}" for name in ("and", "or", "xor", "not", "select", "compare", "constant"))
_CHOICE = frozenset(f"stablehlo.{name}" for name in ("select", "compare", "maximum", "minimum"))


@dataclass(frozen=True)
class OrderTypes:
    """A *combine*, with enough states to stand for all: one array for each position."""

    combine: Region
    states: tuple[Array, ...]

    @staticmethod
    def of(combine: Region) -> OrderTypes | None:
        """None if `combine` does more than compare and select, or has too large a state."""
        if not only_selects(combine):
            return None
        samples = [_samples(value.element) for value in combine.returns]
        if math.prod(map(len, samples)) > _MOST_STATES:
            return None
        return OrderTypes(combine, tuple(grid.ravel() for grid in np.meshgrid(*samples, indexing="ij")))

    def operands(self, count: int) -> list[list[Array]]:
        """Every choice of `count` states."""
        picks = np.indices([len(self.states[0])] * count).reshape(count, -1)
        return [[values[pick] for values in self.states] for pick in picks]

    def apply(self, left: Sequence[Array], right: Sequence[Array]) -> list[Array]:
        return reference.evaluate_region(self.combine, [*left, *right])

    def is_associative(self) -> bool:
        a, b, c = self.operands(3)
        return bool(same(self.apply(self.apply(a, b), c), self.apply(a, self.apply(b, c))).all())

    def is_commutative(self) -> bool:
        a, b = self.operands(2)
        return bool(same(self.apply(a, b), self.apply(b, a)).all())

    def identity(self) -> tuple[Dense, ...] | None:
        unit, other = self.operands(2)
        neutral = same(self.apply(unit, other), other) & same(self.apply(other, unit), other)
        found = np.flatnonzero(neutral.reshape(len(self.states[0]), -1).all(axis=1))
        if not found.size:
            return None
        pairs = zip(self.states, self.combine.returns, strict=True)
        return tuple(Dense.splat(values[found[0]], result.tensor) for values, result in pairs)


def only_selects(combine: Region) -> bool:
    """Whether each position is compared with, and chosen from, only the same position of the other state."""
    count = len(combine.returns)
    # Truth values may mix freely. Any other value is a copy of some position.
    origin: dict[Value, int | None] = {
        value: None if value.element == I1 else i % count for i, value in enumerate(combine.arguments)
    }
    if any(value.element not in KERNEL_TYPES for value in combine.arguments):
        return False
    for op in combine.ops:
        if op.name not in _LOGIC | _CHOICE or any(value not in origin for value in op.operands) or op.result.shape:
            return False
        positions = {origin[value] for value in op.operands} - {None}
        if positions:
            if len(positions) > 1 or op.name not in _CHOICE or op.attributes.get("compare_type") == "TOTALORDER":
                return False
        elif op.result.element != I1:
            return False
        origin[op.result] = None if op.result.element == I1 else positions.pop()
    pairs = zip(combine.returns, combine.arguments, strict=False)
    return all(origin.get(result, -1) == origin[argument] for result, argument in pairs)


def same(left: Sequence[Array], right: Sequence[Array]) -> Array:
    """Where two states agree in every position: zeros by their sign too, and any NaN with any other."""
    agree = np.ones(len(left[0]), bool)
    for a, b in zip(left, right, strict=True):
        x, y = a.astype(np.float64), b.astype(np.float64)
        agree &= ((x == y) & (np.signbit(x) == np.signbit(y))) | (np.isnan(x) & np.isnan(y))
    return agree


def _samples(element: ElementType) -> Array:
    low, high = element.bounds
    if element.kind is Kind.FLOAT:
        return np.array([low, -1.0, -0.0, 0.0, 1.0, high, math.nan]).astype(element.dtype)
    return np.array([low, high] if element.kind is Kind.BOOL else [low, 1, high], element.dtype)
