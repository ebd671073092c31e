"""Terms that are hard to add, and their true sums."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np

FLOATS = ["f16", "bf16", "f32", "f64"]


def true_sum(terms, dtype):
    """The sum of `terms` rounded once to nearest even, in rational arithmetic."""
    terms, limits = [float(term) for term in terms], ml_dtypes.finfo(dtype)
    if not all(map(math.isfinite, terms)):
        special = sum(term for term in terms if not math.isfinite(term))
        return math.nan if math.isnan(special) else special
    ratios = map(float.as_integer_ratio, terms)  # over one denominator they add much faster
    total = Fraction(sum(top << (1075 - bottom.bit_length()) for top, bottom in ratios), 2**1074)
    if total == 0:
        return -0.0 if all(math.copysign(1, term) < 0 for term in terms) else 0.0
    exponent = total.numerator.bit_length() - total.denominator.bit_length()  # the denominator is a power of two
    unit = Fraction(2) ** (max(exponent, limits.minexp) - limits.nmant)
    size = round(abs(total) / unit) * unit
    return (math.inf if size >= 2**limits.maxexp else float(size)) * (-1 if total < 0 else 1)


def true_sums(rows, dtype=None, init=0.0):
    return np.array([true_sum([init, *row], dtype or rows.dtype) for row in rows]).astype(dtype or rows.dtype)


def assert_same_bits(actual, expected):
    actual = np.asarray(actual)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    unsigned = f"u{expected.itemsize}"
    wrong = actual.view(unsigned) != expected.view(unsigned)
    assert not wrong.any(), f"at {np.flatnonzero(wrong)}: {actual[wrong]}, expected {expected[wrong]}"


def hard_rows(rng, dtype, length):
    """Shuffled rows of `length` terms, at least eight, of each kind that a sum may get wrong."""
    limits = ml_dtypes.finfo(dtype)
    low, high, precision = limits.minexp - limits.nmant, limits.maxexp - 1, limits.nmant + 1
    tiny, huge = 2.0**low, float(limits.max)

    def between(first, last, count):
        return np.ldexp(rng.uniform(-1, 1, count), rng.integers(first, last + 1, count)).astype(dtype).astype(float)

    def among_pairs(terms, first, last):
        """`terms`, hidden among others that cancel."""
        noise = between(first, last, (length - len(terms)) // 2)
        return [*terms, *noise, *-noise]

    def halfway(exponent, nudge):
        whole = float(rng.integers(2 ** (precision - 1), 2**precision)) * rng.choice([-1, 1])
        return [math.ldexp(whole, exponent), math.ldexp(rng.choice([-1, 1]), exponent - 1), nudge]

    half_step = 2.0 ** (high - precision)
    rows = [
        rng.standard_normal(length),
        rng.random(length),
        rng.integers(-9, 9, length),
        between(low, high, length),
        between(low, low + precision, length),
        among_pairs([], low, high),
        among_pairs([tiny], low, high),
        among_pairs([-tiny], 0, 2),
        [float(limits.tiny), -tiny],
        [huge] * length,
        [huge, huge, -huge],
        [-huge, -half_step],
        [huge, half_step, -tiny],
        [-0.0],
        [-0.0, 0.0],
        [1.0, -1.0],
        [math.inf, -huge, -huge],
        [-math.inf, 1.0],
        [math.inf, -math.inf],
        [-math.nan, 1.0],
    ]
    for exponent in [0, *rng.integers(low + 2, high - precision, 3).tolist()]:
        for nudge in (0.0, tiny, -tiny, 2.0 ** max(low, exponent - int(rng.integers(2, 70)))):
            rows.append(halfway(exponent, nudge))
            rows.append(among_pairs(halfway(exponent, nudge), exponent, min(high, exponent + int(rng.integers(80)))))
    padded = np.array([[*row, *[-0.0] * (length - len(row))] for row in rows])
    return rng.permuted(padded, axis=1).astype(dtype)
