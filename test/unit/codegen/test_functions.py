"""The vector forms of `exp`, `sin` and their kin, against NumPy in a wider type."""

import llvmlite.binding as llvm
import numpy as np
import pytest
from kernel_support import evaluate

from hloreduce.codegen.cpu import Cpu
from hloreduce.ir.builder import build_region
from hloreduce.ir.types import BF16, ELEMENT_OF_DTYPE, F32, F64, scalar

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
floats = pytest.mark.parametrize("dtype", [np.float32, np.float64])

COUNT = 5000
WIDER = {np.float32: np.float64, np.float64: np.longdouble}

#: The oracle, and the bound in ULP.
UNARY = {
    "exponential": (np.exp, 2),
    "exponential_minus_one": (np.expm1, 2),
    "log": (np.log, 2),
    "log_plus_one": (np.log1p, 2),
    "tanh": (np.tanh, 3),
    "logistic": (lambda x: 1 / (1 + np.exp(-x)), 4),
    "cbrt": (np.cbrt, 2),
    "sine": (np.sin, 2),
    "cosine": (np.cos, 2),
    "tan": (np.tan, 2),
}


def apply(name, *arrays):
    types = [scalar(ELEMENT_OF_DTYPE[array.dtype]) for array in arrays]
    return evaluate(build_region(types, lambda b, *operands: [b.apply(name, *operands)]), arrays)[0]


def assert_within(ulp, actual, exact, *arguments):
    """NaN and signs must be those of `exact`. Infinity counts as the float after the greatest."""
    limits, rounded = np.finfo(actual.dtype), exact.astype(actual.dtype)
    exponent = np.frexp(np.maximum(np.abs(exact), limits.tiny))[1] - 1
    beyond = np.ldexp(exact.dtype.type(1), limits.maxexp)
    error = np.clip(actual.astype(exact.dtype), -beyond, beyond) - exact
    near = (np.abs(np.ldexp(error, limits.nmant - exponent)) < ulp) | (actual == rounded)
    right = np.where(np.isnan(exact), np.isnan(actual), near & (np.signbit(actual) == np.signbit(exact)))
    assert right.all(), [each[~right][:5] for each in (*arguments, actual, exact)]


def neighbours(values, dtype):
    bits = np.asarray(values).astype(dtype).view(f"i{np.dtype(dtype).itemsize}")
    return np.add.outer(bits, np.arange(-3, 4, dtype=bits.dtype)).ravel().view(dtype)


def edges(dtype):
    limits = np.finfo(dtype)
    last_odd = 2.0 ** (limits.nmant + 1) - 1
    sizes = [0, limits.smallest_subnormal, limits.tiny, 1e-20, 0.5, 1 - limits.epsneg, 1, 1 + limits.eps, 2, 2.5, 3]
    sizes += [last_odd / 2, last_odd, last_odd + 1, 1e20, limits.max / 2, limits.max, np.inf, np.nan]
    return np.array([*sizes, *np.negative(sizes)], dtype)


def any_bits(rng, dtype):
    return np.frombuffer(rng.bytes(COUNT * np.dtype(dtype).itemsize), dtype)


def exp_range(dtype):
    limits = np.finfo(dtype)
    return np.log(np.array([limits.smallest_subnormal, limits.max], WIDER[dtype]))


def arguments(dtype):
    rng, limits = np.random.default_rng(0), np.finfo(dtype)
    low, high = exp_range(dtype)
    quarter_turn = np.arccos(np.longdouble(0))
    # A small and a huge f32, and the same in f64, that lie unusually close to a multiple of pi / 2.
    hardest = [252.89820861816406, 16367173 * 2.0**72, 45.553093477052, 6381956970095103 * 2.0**797]
    seams = [
        *hardest,
        *(np.round(2 ** rng.uniform(0, 38, 1000)) * quarter_turn / 2),
        *(np.arange(1, 2 * (limits.maxexp + limits.nmant + 4)) * np.log(np.longdouble(2)) / 2),
        *(2 ** (np.arange(-24, 80) / 2)),
    ]
    parts = [edges(dtype), neighbours(seams, dtype), -neighbours(seams, dtype), any_bits(rng, dtype)]
    ranges = [(-1, 1), (0, 3), (1.1 * low, 1.1 * high), (-(2**20), 2**20)]
    return np.concatenate([*parts, *(rng.uniform(float(a), float(b), COUNT).astype(dtype) for a, b in ranges)])


def pairs(dtype):
    """Arguments for `power` and for `atan2`."""
    rng, limits = np.random.default_rng(0), np.finfo(dtype)
    low, high = exp_range(dtype)

    def uniform(a, b):
        return rng.uniform(float(a), float(b), COUNT).astype(dtype)

    cases = [np.meshgrid(edges(dtype), edges(dtype)), (any_bits(rng, dtype), any_bits(rng, dtype))]
    cases += [(uniform(-3, 3), uniform(-3, 3)), (uniform(-9, 9), uniform(-30, 30).round())]
    cases += [(uniform(-1, 1) * size, uniform(-1, 1) * size) for size in (limits.max, 4 * limits.tiny)]
    for base in (uniform(0.68, 0.73), uniform(1.38, 1.44), uniform(0.9999, 1.0001), abs(any_bits(rng, dtype))):
        cases += [(base, logarithm / np.log(base)) for logarithm in (uniform(1.1 * low, 1.1 * high), high)]
    return [np.concatenate([np.ravel(each) for each in side]).astype(dtype) for side in zip(*cases, strict=True)]


@floats
@pytest.mark.parametrize("name", [*UNARY, "power", "atan2"])
def test_functions_keep_their_bounds(name, dtype):
    oracle, ulp = UNARY.get(name) or (np.power if name == "power" else np.arctan2, 2)
    operands = [arguments(dtype)] if name in UNARY else pairs(dtype)
    exact = oracle(*(each.astype(WIDER[dtype]) for each in operands))
    assert_within(ulp, apply(name, *operands), exact, *operands)


@floats
def test_exact_values_come_out_exact(dtype):
    assert (apply("exponential", np.array([0.0, -0.0], dtype)) == 1).all()
    roots = np.arange(-255, 256, dtype=dtype)
    np.testing.assert_array_equal(apply("cbrt", roots * roots * roots), roots)
    exact = [(a, n, a**n) for a in range(-99, 100) for n in range(53) if abs(a**n) < 2 ** (np.finfo(dtype).nmant + 1)]
    exact += [(a * a, 0.5, a) for a in range(2000)] + [(2, n, 2.0**n) for n in range(-149, 128)]
    base, exponent, expected = (np.array(column, dtype) for column in zip(*exact, strict=True))
    np.testing.assert_array_equal(apply("power", base, exponent), expected)


@pytest.mark.parametrize("element", [BF16, F32, F64], ids=str)
def test_powers_with_a_constant_exponent(element):
    exponents, dtype = [-1, 0, 0.5, 1, 2, 3, -0.5, 1.5], np.float64 if element == F64 else np.float32
    x = arguments(dtype).astype(element.dtype)
    region = build_region([scalar(element)], lambda b, value: [b.apply("power", value, y) for y in exponents])
    for y, actual in zip(exponents, evaluate(region, [x]), strict=True):
        # With a scalar exponent NumPy takes a square root, which differs at -0 and -inf.
        exact = np.power(x.astype(WIDER[dtype]), np.full(x.shape, y, WIDER[dtype]))
        if element == BF16:
            np.testing.assert_array_equal(actual.astype(dtype), exact.astype(dtype).astype(element.dtype).astype(dtype))
        else:
            assert_within(2, actual, exact, x)


@floats
@pytest.mark.parametrize(("name", "huge"), [("exponential", 1e3), ("sine", 1e30), ("cosine", 1e30), ("tan", 1e30)])
def test_a_slow_path_leaves_the_other_lanes_alone(name, huge, dtype):
    x = np.random.default_rng(0).uniform(-50, 50, COUNT).astype(dtype)
    usual = np.arange(COUNT) % 7 != 0
    np.testing.assert_array_equal(apply(name, np.where(usual, x, huge))[usual], apply(name, x)[usual])


@floats
@pytest.mark.parametrize("name", ["exponential", "logistic", "power"])
def test_the_bits_are_the_same_whether_or_not_subnormals_are_fast(name, dtype, monkeypatch):
    operands, traits = [arguments(dtype)] if name in UNARY else pairs(dtype), Cpu.host().traits
    results = []
    for fast in (False, True):
        monkeypatch.setattr(Cpu, "traits", traits._replace(fast_subnormals=fast))
        results.append(apply(name, *operands))
    np.testing.assert_array_equal(*results)


@floats
@pytest.mark.skipif(not llvm.get_host_cpu_features().get("avx2"), reason="needs two levels of x86-64")
def test_the_bits_are_the_same_on_another_cpu(dtype, monkeypatch):
    operands = [np.resize(each, 10 * COUNT) for each in (arguments(dtype), *pairs(dtype))]

    def everything(b, x, y, z):
        return [*(b.apply(name, x) for name in UNARY), b.apply("power", y, z), b.apply("atan2", y, z)]

    region = build_region([scalar(ELEMENT_OF_DTYPE[np.dtype(dtype)])] * 3, everything)
    results = []
    for cpu in ("", "x86-64-v3"):
        monkeypatch.setenv("HLOREDUCE_CPU", cpu)
        results.append(evaluate(region, operands))
    np.testing.assert_array_equal(*results)
