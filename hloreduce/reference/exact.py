"""True sums of floats, in Python's integers."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from hloreduce.ir.types import ELEMENT_TYPES, Array, ElementType, Kind
from hloreduce.reference.conversions import compact, convert, pointwise
from hloreduce.reference.trees import in_pairs


def exact_sum(x: Array, first: Array, dimensions: Sequence[int], element: ElementType) -> Array:
    """The sum of `first` and of `x` over `dimensions`, which stay as ones, rounded once into `element`."""
    if element.kind is Kind.COMPLEX:
        part = ELEMENT_TYPES[f"f{element.bits // 2}"]
        result = exact_sum(x.real, first.real, dimensions, part).astype(element.dtype)
        result.imag = exact_sum(x.imag, first.imag, dimensions, part)
        return result

    # Every finite term is a whole multiple of 2 ** unit.
    unit = min(int(np.frexp(_finite(compact(terms)))[1].min(initial=0)) for terms in (x, first)) - 53

    def multiples(terms: Array) -> Array:
        fraction, exponent = np.frexp(_finite(terms))
        significands = np.asarray(fraction * 2.0**53).astype(np.int64).astype(object)
        return np.asarray(significands << np.asarray(exponent - 53 - unit).astype(object), object)

    def specials(terms: Array) -> Array:
        """Terms whose plain sum is the answer, where that is NaN, an infinity or a zero."""
        wide = terms.astype(np.float64)
        return np.where(np.isfinite(wide) & (wide != 0), 0.0, wide)

    def add(left: list[Array], right: list[Array]) -> list[Array]:
        return [
            pointwise(lambda p, q: np.asarray(p + q, p.dtype), pair)  # a sum of 0-d objects would become an int64
            for pair in zip(left, right, strict=True)
        ]

    def rounded(total: int, special: float) -> float:
        if not math.isfinite(special):
            return special if special == special else math.nan  # one NaN, whatever the order
        return _to_float(int(total), unit, odd=element.bits < 64) if total else special

    first_state, states = ([pointwise(split, [terms]) for split in (multiples, specials)] for terms in (first, x))
    totals = in_pairs(add, first_state, states, dimensions)
    return convert(pointwise(np.vectorize(rounded, [np.float64]), totals), element)


def _finite(terms: Array) -> Array:
    return np.asarray(np.nan_to_num(terms.astype(np.float64), posinf=0, neginf=0))


def _to_float(total: int, unit: int, *, odd: bool) -> float:
    """`total * 2 ** unit` in f64. Rounding to `odd` keeps what a second rounding, to a narrower type, needs."""
    if odd and (extra := total.bit_length() - 52) > 0:
        total = ((total >> extra) | (total % (1 << extra) != 0)) << extra
    try:
        return total / (1 << -unit)
    except OverflowError:
        return math.inf if total > 0 else -math.inf
