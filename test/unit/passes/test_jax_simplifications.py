"""JAX programs that are right only because of XLA's simplifier are right under `enable` and `hloreduce.jit`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import hloreduce

ROWS, COLUMNS = 64, 500


def _enabled(function):
    def call(*arguments):
        with hloreduce.enable():
            return jax.jit(lambda *xs: function(*xs))(*arguments)

    return call


@pytest.fixture(params=[_enabled, hloreduce.jit], ids=["enable", "jit"])
def ours(request):
    return request.param


def normal(seed=0):
    return np.random.default_rng(seed).standard_normal((ROWS, COLUMNS), np.float32)


def test_masked_sums(ours):
    x = normal()
    keep = x < 1
    holed = np.where(keep, x, np.float32("nan"))

    def sums(y, p):
        weights = p.astype(y.dtype)
        return {
            "isnan": (y * ~jnp.isnan(y)).sum(1),
            "left": (p * y).sum(1),
            "times one": (y * (p * 1.0)).sum(1),
            "reshaped": (y.ravel() * weights.ravel()).reshape(y.shape).sum(1),
            "transposed": (y.T * weights.T).sum(0),
            "nested": jax.jit(lambda a, b: (a * b).sum(1))(y, jax.jit(lambda q: q.astype(y.dtype))(p)),
            "complex": (y.astype(jnp.complex64) * p).sum(1).real,
            "inner product": jnp.einsum("ij,ji->i", y, weights.T),
            "loop": jax.lax.fori_loop(0, 2, lambda _, total: total + (y * weights).sum(1) / 2, jnp.zeros(ROWS)),
            "branch": jax.lax.cond(p.any(), lambda: (y * p).sum(1), lambda: y[:, 0]),
        }

    for name, found in ours(sums)(holed, keep).items():
        np.testing.assert_allclose(found, np.where(keep, x, 0).sum(1, np.float64), atol=1e-4, err_msg=name)


def test_masks_beside_a_reduction(ours):
    def program(x, keep):
        empty = x > 100
        return x.sum(1) * keep, (empty / empty.sum(1, keepdims=True)).max(1)

    x, keep = normal(), np.arange(ROWS) % 2 == 0
    x[~keep, 0] = -np.inf
    totals, shares = ours(program)(x, keep)
    np.testing.assert_allclose(totals, np.where(keep, x.sum(1, np.float64), 0), atol=1e-4)
    np.testing.assert_array_equal(shares, np.zeros(ROWS))


def test_a_nan_that_jax_keeps_is_kept(ours):
    def sums(y, p):
        return (y * p[0]).sum(), (y * jnp.where(p, 1.0, 0.0)).sum(), (y * p.astype(int)).sum(), (p / y).sum()

    arguments = np.full((ROWS, COLUMNS), np.nan, np.float32), np.zeros((ROWS, COLUMNS), bool)
    assert np.isnan(jax.jit(sums)(*arguments)).all()
    assert np.isnan(ours(sums)(*arguments)).all()


def test_cross_entropy_of_masked_logits(ours):
    logits, labels = normal(), np.arange(ROWS)
    logits[:, 400:] = -np.inf

    def loss(logits):
        return -(jax.nn.one_hot(labels, COLUMNS) * jax.nn.log_softmax(logits)).sum(1).mean()

    value, gradient = ours(jax.value_and_grad(loss))(logits)
    weights = np.exp(logits.astype(np.float64))
    weights /= weights.sum(1, keepdims=True)
    np.testing.assert_allclose(value, -np.log(weights[labels, labels]).mean(), rtol=1e-6)
    np.testing.assert_allclose(gradient, (weights - np.eye(ROWS, COLUMNS)) / ROWS, atol=1e-8)


def test_gradient_of_a_mean_over_an_empty_mask(ours):
    def means(x, p):
        return (x * p).sum() / p.sum() + (x * p[:, :1]).sum() / p[:, 0].sum()

    gradient = ours(jax.grad(means))(normal(), np.zeros((ROWS, COLUMNS), bool))
    np.testing.assert_array_equal(gradient, np.zeros((ROWS, COLUMNS)))


def test_tangent_of_a_maximum_ignores_the_losers(ours):
    x = np.tile(np.arange(COLUMNS, dtype=np.float32), (ROWS, 1))
    tangent = ours(lambda x: jax.jvp(lambda x: jnp.sqrt(x).max(1), [x], [jnp.ones_like(x)])[1])(x)
    np.testing.assert_allclose(tangent, np.full(ROWS, 0.5 / np.sqrt(COLUMNS - 1)), rtol=1e-6)


def test_no_overflow_on_the_way(ours):
    x = np.random.default_rng(0).integers(100, 600, (ROWS, COLUMNS)).astype(np.float32)

    def sums(x, huge):
        terms = [
            jnp.log(jnp.exp(x)),
            jnp.log(jnp.exp(x).T).T,
            jnp.exp(x) * jnp.exp(1 - x),
            jnp.exp(x) / jnp.exp(x - 1),
            jnp.exp(x) ** (1 / x),
            jnp.log(x**x),
            jnp.sqrt((huge - x) * (huge - x)) / 1e35,
            jnp.abs(huge) * 1024 + -huge * 1024,
        ]
        return jnp.stack([each.sum(1) for each in terms])

    wide, e = x.astype(np.float64), np.full(x.shape, np.e)
    expected = np.stack([wide, wide, e, e, e, wide * np.log(wide), wide, 0 * wide]).sum(2)
    np.testing.assert_allclose(ours(sums)(x, x * np.float32(1e35)), expected, rtol=1e-6)


def test_powers_of_one_and_to_zero_stay_one(ours):
    a, c = np.float32([[-np.inf, 0, np.inf]] * 999).T, np.float32([[0, np.inf, 0]] * 999).T
    found = ours(lambda a, c, base: ((jnp.exp(a) ** c).sum(1), jnp.log(base**c).sum(1)))(a, c, np.exp(a))
    np.testing.assert_array_equal(found, [[999] * 3, [0] * 3])


@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float16])
def test_narrow_squares_are_not_rounded_before_they_are_widened(ours, dtype):
    x = (100 + 3 * normal()).astype(dtype)

    def program(x, wide):
        variance = (x * x).astype(jnp.float32).mean(1) - x.astype(jnp.float32).mean(1) ** 2
        return variance, (wide.astype(dtype).astype(jnp.float32) - wide).max(1), (x @ x.T).astype(jnp.float32).max(1)

    wide = normal(1)
    variance, lost, products = ours(program)(x, wide)
    np.testing.assert_allclose(variance, x.astype(np.float64).var(1), atol=0.01)
    np.testing.assert_array_equal(lost, (wide.astype(dtype).astype(np.float32) - wide).max(1))
    np.testing.assert_allclose(products, (x.astype(np.float64) @ x.T.astype(np.float64)).max(1), rtol=1e-5)


@pytest.mark.cpu
def test_a_file_keeps_the_meaning_of_stablehlo():
    x = np.full((ROWS, COLUMNS), np.nan, np.float32)
    text = jax.jit(lambda y: (y * ~jnp.isnan(y)).sum(1)).lower(x).as_text()
    assert np.isnan(hloreduce.compile(hloreduce.parse(text))(x)).all()


def test_merged_exponents_of_narrow_floats_are_not_rounded(ours):
    a, c = (20 + normal(0)).astype(jnp.bfloat16), (normal(1) / 16).astype(jnp.bfloat16)
    found = ours(lambda a, c: (jnp.exp(a) * jnp.exp(c)).max(1))(a, c)
    np.testing.assert_allclose(np.float64(found), np.exp(np.float64(a) + np.float64(c)).max(1), rtol=2**-7)


def test_the_terms_of_a_large_bf16_sum_are_not_rounded(ours):
    x = (100 + 3 * normal()).astype(jnp.bfloat16)

    def means(x, wide):
        return (
            (x * x).reshape(ROWS, 2, -1).astype(wide).mean((1, 2)),
            (x * x).T.astype(wide).mean(0),
            abs(-(x * x)).astype(wide).mean(1),
            (x * x - 9984).astype(wide).mean(1),
        )

    np.testing.assert_allclose(ours(lambda x: means(x, "f4"))(x), means(np.float64(x), "f8"), atol=0.01)


def test_a_bf16_term_that_is_needed_elsewhere_is_rounded(ours):
    def program(x):
        squares = x * x
        return squares, (squares - 9984).astype(jnp.float32).sum(1)

    squares, sums = ours(program)((100 + 2 * normal()).astype(jnp.bfloat16))
    np.testing.assert_array_equal(sums, (np.float64(squares) - 9984).sum(1))


def test_a_logarithm_finds_an_exponential_behind_roots(ours):
    def sums(x):
        powers = jnp.exp(x)
        return [jnp.log(y).sum(1) for y in (jnp.sqrt(powers), 1 / powers, jax.lax.rsqrt(powers), 1 / jnp.sqrt(powers))]

    x = 300 + normal()
    np.testing.assert_allclose(ours(sums)(x), np.outer([0.5, -1, -0.5, -0.5], x.sum(1, np.float64)), rtol=1e-6)
