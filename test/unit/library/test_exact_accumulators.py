"""The two accumulators behind exact sums, each on its own, in the interpreter."""

import numpy as np
import pytest
from exact_cases import FLOATS, assert_same_bits, hard_rows, true_sums

from hloreduce import reference
from hloreduce.ir.builder import build_region
from hloreduce.ir.types import ELEMENT_TYPES, scalar
from hloreduce.library.exact.bounded import BoundedSum
from hloreduce.library.exact.fixed import FixedPointSum

TYPE_PAIRS = [(term, result) for term in FLOATS for result in FLOATS]


def accumulate(accumulator, rows, term, rng):
    """Each row's sum and verdict, with its first term as the init and a random tree over the others."""
    state = [each.type for each in accumulator.identity]
    count = len(state)
    map_ = build_region([scalar(term)], accumulator.map)
    combine = build_region(state * 2, lambda b, *parts: accumulator.combine(b, parts[:count], parts[count:]))
    finish = build_region([*state, scalar(term)], lambda b, *parts: accumulator.finish(b, parts[:-1], parts[-1]))
    mapped = [np.broadcast_to(part, rows.shape) for part in reference.evaluate_region(map_, [rows])]
    states = [[part[:, column] for part in mapped] for column in range(1, rows.shape[1])]
    states.append([np.broadcast_to(each.array, len(rows)) for each in accumulator.identity])
    while len(states) > 1:
        left, right = (states.pop(rng.integers(len(states))) for _ in range(2))
        states.append(reference.evaluate_region(combine, [*left, *right]))
    return reference.evaluate_region(finish, [*states[0], rows[:, 0]])


def cases(term, result, rng):
    """Rows of `term` that are hard in its own type, and others that are hard in the type of the result."""
    with np.errstate(all="ignore"):
        return np.concatenate([hard_rows(rng, each.dtype, 9).astype(term.dtype) for each in [term, result] * 4])


@pytest.mark.parametrize(
    ("term", "result", "coarse"),
    [(*pair, coarse) for pair in TYPE_PAIRS for coarse in (False, True) if not (coarse and "f64" in pair)],
)
def test_a_proved_sum_is_the_true_sum(term, result, coarse):
    rng, term, result = np.random.default_rng(0), ELEMENT_TYPES[term], ELEMENT_TYPES[result]
    rows = cases(term, result, rng)
    sums, proved = accumulate(BoundedSum(term, result, 8, coarse), rows, term, rng)
    assert proved.mean() > 0.15
    assert_same_bits(sums[proved], true_sums(rows[proved], result.dtype, -0.0))


@pytest.mark.parametrize("length", [2, 3, 4, 81])
@pytest.mark.parametrize(("element", "coarse"), [*((each, False) for each in FLOATS), ("f32", True), ("bf16", True)])
def test_ordinary_sums_are_all_proved(element, coarse, length):
    rng, element = np.random.default_rng(0), ELEMENT_TYPES[element]
    shape = 40000 // length, length + 1
    normal = rng.standard_normal(shape)
    rows = np.concatenate([normal, np.maximum(normal, 0), rng.random(shape), rng.integers(-3, 4, shape)])
    _, proved = accumulate(BoundedSum(element, element, length, coarse), rows.astype(element.dtype), element, rng)
    assert proved.all()


@pytest.mark.parametrize("length", [8, 2**22, 2**40])  # the length decides the width of the limbs
@pytest.mark.parametrize(("term", "result"), TYPE_PAIRS)
def test_a_fixed_point_sum_is_the_true_sum(term, result, length):
    rng, term, result = np.random.default_rng(length), ELEMENT_TYPES[term], ELEMENT_TYPES[result]
    rows = cases(term, result, rng)
    sums, _ = accumulate(FixedPointSum(frozenset([term]), result, length), rows, term, rng)
    assert_same_bits(sums, true_sums(rows, result.dtype, -0.0))


@pytest.mark.parametrize("sign", [1, -1])
def test_the_fullest_limbs_do_not_overflow(sign):
    """One term short of a power of two, all with every bit set, at each place within a limb."""
    f64 = ELEMENT_TYPES["f64"]
    rows = np.repeat(np.ldexp(sign * (2.0**53 - 1), np.arange(64))[:, None], 1023, axis=1)
    sums, _ = accumulate(FixedPointSum(frozenset([f64]), f64, 1022), rows, f64, np.random.default_rng(0))
    assert_same_bits(sums, rows[:, 0] * 1023)
