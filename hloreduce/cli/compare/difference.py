"""How two arrays of one type differ, in a line of text however large they are."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from hloreduce.cli import values
from hloreduce.ir.types import Array, Kind
from hloreduce.reference.conversions import bit_patterns, native


class Difference(NamedTuple):
    """Two results, the `distance` between them, and the elements that lie too far apart."""

    ours: Array
    theirs: Array
    gap: Array
    wrong: Array

    def summary(self, bound: str) -> str:
        """`bound` is what the wrong elements are beyond."""
        type_, differing = values.type_of(self.ours), np.count_nonzero(self.gap)
        is_inexact = type_.element.kind in Kind.FLOAT | Kind.COMPLEX
        counts = f"{values.format_type(type_)}: {differing} of {self.gap.size} differ"
        if not differing:
            return counts + ", and all are NaN" * bool(is_inexact and type_.size and np.isnan(self.ours).all())
        shown, at = np.flatnonzero(self.wrong if self.wrong.any() else self.gap), self.worst()
        largest = f"{self.gap[at]:.3g} at {list(at)} ({element(self.ours, at)} against {element(self.theirs, at)})"
        if is_inexact:
            steps = _ulps(self.ours.take(shown), self.theirs.take(shown))
            steps[np.isinf(self.gap.take(shown))] = np.inf
            largest += f", {steps.max():.0f} ULP at {list(self._place(shown[steps.argmax()]))}"
        return f"{counts}, {np.count_nonzero(self.wrong)} beyond {bound}; largest error {largest}"

    def worst(self) -> tuple[int, ...]:
        """Where the error is largest. If some elements are wrong, it is one of those."""
        return self._place((np.where(self.wrong, self.gap, -1) if self.wrong.any() else self.gap).argmax())

    def _place(self, number: np.integer) -> tuple[int, ...]:
        return tuple(map(int, np.unravel_index(number, self.gap.shape)))


def distance(left: Array, right: Array) -> Array:
    """In f64: 0 between two NaNs or two zeros, and infinite between a NaN and anything else."""
    x, y = native(left), native(right)
    with np.errstate(all="ignore"):
        if x.dtype.kind in "biu":
            return np.asarray(np.maximum(x, y).astype(np.uint64) - np.minimum(x, y).astype(np.uint64), np.float64)
        gap = np.asarray(np.abs(np.subtract(x, y, dtype=np.promote_types(x.dtype, np.float64))))
    if (undefined := np.isnan(gap)).any():
        np.copyto(gap, np.inf, where=undefined)
        np.copyto(gap, 0, where=(x == y) | (np.isnan(x) & np.isnan(y)))
    return gap


def element(x: Array, at: tuple[int, ...]) -> str:
    return values.format_element(x[at], values.type_of(x).element, all_digits=True)


def _ulps(x: Array, y: Array) -> Array:
    """The bits of a magnitude count the values between it and zero."""
    if x.dtype.kind == "c":
        return np.asarray(np.maximum(_ulps(x.real, y.real), _ulps(x.imag, y.imag)))
    left, right = (bit_patterns(np.abs(each), values.type_of(x).element.bits) for each in (x, y))
    return np.where((x < 0) == (y < 0), distance(left, right), left.astype(np.float64) + right)
