"""Products and variances are found wherever the result can be represented."""

import math
from fractions import Fraction

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from numeric_support import everywhere
from pass_support import assert_same

import hloreduce

pytestmark = pytest.mark.usefixtures("x64")

RNG = np.random.default_rng(0)
TYPES = "float16", "bfloat16", "float32", "float64", "complex64", "complex128"


def big(dtype):
    """A power of two whose square overflows."""
    return 2.0 ** (jnp.finfo(dtype).maxexp * 3 // 4)


def multiply(x, init, axes):
    return lax.reduce(x, init, lambda a, b: a * b, axes)


@pytest.mark.parametrize("dtype", TYPES)
def test_a_product_is_found_in_any_order(dtype):
    turn = 1j if "complex" in dtype else -1
    terms = np.array([big(dtype) * turn, 1 / big(dtype)] * 2000)
    x = np.stack([terms, np.sort(terms), RNG.permutation(terms), np.sort(terms), abs(terms) + 2]).astype(dtype)
    x[:, -1] *= np.array(3, dtype)
    x[3:, 600] = 0
    short = np.array([big(dtype)] * 2 + [1 / big(dtype)], dtype)

    def products(x, columns, short):
        return (
            multiply(x, np.array(1, dtype), [1]),
            multiply(columns, np.array(1, dtype), [0]),
            multiply(short[:2], short[2], [0]),
        )

    for backend, (rows, columns, with_init) in everywhere(products, x, x.T.copy(), short):
        assert rows.tolist() == columns.tolist() == [3, 3, 3, 0, 0], backend
        assert with_init == short[0], backend


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_ends_of_the_range_and_special_values(dtype):
    limits, inf, nan = np.finfo(dtype), math.inf, math.nan
    top, tiny = limits.max, limits.tiny
    rows = [
        [top, 4, 0.25],
        [top, 2, 1],
        [-tiny, tiny, tiny],
        [inf, tiny, -tiny],
        [inf, 0, 1],
        [nan, 0, 1],
        [top, top, -0.0],
        [tiny, tiny, 1 / tiny],
    ]
    for backend, (result,) in everywhere(lambda x: x.prod(1), np.array(rows, dtype)):
        assert_same(result, np.array([top, inf, -0.0, -inf, nan, nan, -0.0, tiny], dtype), backend)


@pytest.mark.cpu
@pytest.mark.parametrize("dtype", TYPES[:4])
def test_a_kernel_multiplies_subnormals(dtype):
    least, half = float(jnp.finfo(dtype).smallest_subnormal), 2.0 ** (jnp.finfo(dtype).maxexp - 1)
    x = np.array([[3 * least, 5 * least, half, half], [3 * least, 0.25, 0.5, 8]], dtype)
    assert_same(hloreduce.reduce(x, "prod", 1), np.array([15 * (least * half) ** 2, 3 * least], dtype))


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128"])
def test_a_named_product_takes_in_its_initial_value(dtype, backend):
    x = np.array([[big(dtype)] * 3 + [1 / big(dtype)] * 2 + [math.nan]] * 2, dtype)
    x[1, :5] = 1 / x[1, :5]
    initial = np.array([3 / big(dtype), 5 * big(dtype)], dtype)
    assert hloreduce.reduce(x, "prod", 1, initial=initial, nan="omit", backend=backend).tolist() == [3, 5]


@pytest.mark.parametrize(("dtype", "width"), [("float16", 4), ("float32", 4), ("float64", 24), ("float32", 200)])
def test_windows_and_scans_come_back_into_range(dtype, width):
    exponents = np.tile([1] * (width // 2) + [-1] * (width // 2), 3)

    def products(x):
        windows = lax.reduce_window(x, np.array(1, dtype), lax.mul, [width], [1], "VALID")
        scans = (
            lax.reduce_window(x, np.array(1, dtype), lax.mul, [len(x)], [1], [pad])
            for pad in [(len(x) - 1, 0), (0, len(x) - 1)]
        )
        return windows, *scans

    with np.errstate(over="ignore"):
        expected = [(big(dtype) ** sums).astype(dtype) for sums in (exponents.cumsum(), exponents[::-1].cumsum()[::-1])]
    for backend, (windows, forward, back) in everywhere(products, (big(dtype) ** exponents).astype(dtype)):
        assert (windows == 1).all(), backend
        assert_same(forward, expected[0], backend)
        assert_same(back, expected[1], backend)


def test_a_long_splat_meets_its_init_in_range():
    for backend, (result,) in everywhere(
        lambda x, init: multiply(jnp.full(1 << 25, x), init, [0]), *np.float32([2, 0])
    ):
        assert result == 0, backend


@pytest.mark.parametrize(("dtype", "count"), [("float32", 2), ("float64", 100_000), ("bfloat16", 2), ("complex64", 2)])
def test_a_scattered_product_counts_its_operand(dtype, count):
    operand = np.full(count, 7, dtype)
    operand[:2] = 0, 1 / big(dtype)
    updates = np.repeat([big(dtype)] * 65 + [1 / big(dtype)] * 64, 2).astype(dtype)
    for backend, (result,) in everywhere(lambda x, i, v: x.at[i].multiply(v), operand, np.arange(258) % 2, updates):
        assert result.tolist() == [0, 1] + [7] * (count - 2), backend


def test_a_product_in_a_small_loop_stays_in_range():
    def loop(x):
        return lax.fori_loop(0, 3, lambda _, total: total + jnp.prod(x * total), np.float32(1))

    x = np.float32([2**100, 2**100, 2**-100, 2**-100])
    assert hloreduce.jit(loop)(x) == 2 + 2**4 + 18**4


def test_a_variance_that_can_be_represented_is_found(backend):
    sizes = np.array([1e153, 1e300, 1.7e308, 1e-150, 1e-200, 1])
    x = sizes[:, None] * np.tile([1, -1], 500)
    lone = np.zeros((1, 1000))
    lone[0, 3] = 1e155
    with np.errstate(over="ignore"):
        variances = [*sizes**2, float(Fraction(1e155) ** 2 * 999 / 10**6)]
    np.testing.assert_allclose(hloreduce.reduce(np.vstack([x, lone]), "var", 1, backend=backend), variances, 1e-14)
    np.testing.assert_allclose(hloreduce.reduce(x, "std", 1, backend=backend), sizes, 1e-14)
    np.testing.assert_allclose(hloreduce.reduce(x[1] * (0.6 + 0.8j), "std", backend=backend), 1e300, 1e-14)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "complex128", "int64"])
def test_equal_values_have_no_variance(dtype, backend):
    top = np.iinfo(dtype).max if dtype == "int64" else np.finfo(dtype).max
    values = np.array([0.1, 1 / 3, 1234.567, top / 3, top / 1.1, *RNG.random(8)]).astype(dtype)
    x = np.repeat(values[:, None], 16385, 1)
    counts = np.array([3, 1000, 16385])[:, None, None] > np.arange(16385)
    assert not hloreduce.reduce(x, "var", 1, backend=backend).any()
    assert not hloreduce.reduce(np.broadcast_to(x, (3, *x.shape)), "std", 2, where=counts, backend=backend).any()
