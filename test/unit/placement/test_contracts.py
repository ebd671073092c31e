"""A JAX program keeps JAX's subnormals and the bits of XLA's functions. A file keeps its subnormals if it can."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.scipy.stats import dirichlet

import hloreduce

pytestmark = pytest.mark.cpu

X = np.random.default_rng(0).standard_normal((64, 1000), np.float32)
FUNCTIONS = {
    "tanh": jnp.tanh,
    "exp": jnp.exp,
    "log": lambda x: jnp.log(abs(x)),
    "sin": lambda x: 3 * jnp.sin(x),
    "rsqrt": lambda x: lax.rsqrt(abs(x)),
    "power": lambda x: abs(x) ** 0.3,
}


def test_a_guard_against_zero_still_guards():
    def loss(z):
        p = jax.nn.softmax(z)
        return jnp.log(jnp.where(p > 0, p, 1)).mean()

    z = np.float32([0, -95, -1])
    np.testing.assert_allclose(hloreduce.jit(jax.grad(loss))(z), jax.jit(jax.grad(loss))(z), rtol=1e-5)


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16, jnp.float16])
def test_a_subnormal_counts_as_it_does_for_xla(dtype):
    def facts(x):
        return (x > 0).sum(), x.argmax(), (-x).argmin(), x.sum(), x.max() > 0

    x = np.zeros(40, dtype)
    x[7] = float(jnp.finfo(dtype).tiny) / 4
    assert [float(each) for each in hloreduce.jit(facts)(x)] == [float(each) for each in jax.jit(facts)(x)]


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.float64, jnp.bfloat16, jnp.float16])
def test_a_subnormal_winner_is_what_xla_makes_of_it(dtype):
    def winners(x, ids):
        return {
            "max": x.max(1),
            "min": x.min(0),
            "negative": (-x).min(1),
            "cummax": lax.cummax(x, 1),
            "pool": lax.reduce_window(x, -np.inf, lax.max, (2, 2), (2, 2), "VALID"),
            "sliding": lax.reduce_window(-x, np.inf, lax.min, (1, 20), (1, 1), "SAME"),
            "segments": jax.ops.segment_max(x, ids, 4),
        }

    with jax.enable_x64(dtype == jnp.float64):
        x, ids = np.full((64, 48), float(jnp.finfo(dtype).tiny) / 4, dtype), np.arange(64) % 4
        x[3, 5] = jnp.finfo(dtype).tiny
        ours, theirs = (each(winners)(x, ids) for each in (hloreduce.jit, jax.jit))
    if dtype == jnp.bfloat16:  # of all these, JAX 0.12 keeps only the subnormal of a bf16 scatter; 0.10.2 keeps none
        theirs["segments"] = np.zeros((4, 48), dtype)
        theirs["segments"][3, 5] = x[3, 5]
    assert [name for name in ours if np.asarray(ours[name]).tobytes() != np.asarray(theirs[name]).tobytes()] == []


def test_a_subnormal_winner_is_flushed_behind_a_guard_too():
    x, rows = np.full((8, 5000), 1e-40, np.float32), hloreduce.jit(lambda x: x.max(1))
    exported = jax.export.export(rows)(x)
    assert not np.asarray(exported.call(x)).view("u4").any()


def test_a_count_agrees_with_another_program():
    x = jnp.float32([0, 1e-40, 1])
    with hloreduce.enable():
        assert jnp.count_nonzero(x) == len(x[x != 0]) == 1


def test_a_half_precision_density_of_a_softmax_is_finite():
    def density(x):
        return dirichlet.logpdf(jax.nn.softmax(x, 0), jnp.full(16, 2, x.dtype))

    # A column is -inf unless its sum rounds to exactly 1, which fails for one in seven under `jax.jit` too.
    # JAX 0.10.2 fails in more and in other columns, since it multiplies by an f16 reciprocal where we divide.
    x = np.random.default_rng(0).standard_normal((16, 8192)).astype(np.float16)
    assert np.isinf(hloreduce.jit(density)(x)).sum() <= 1.01 * np.isinf(jax.jit(density)(x)).sum()


def sums(count, first="%r0"):
    row, types = "tensor<8xf32>", ", ".join(["tensor<f32>"] * count)
    lines = "".join(
        f"%r{n} = stablehlo.reduce(%x{n} init: %z) applies stablehlo.add across dimensions = [0]"
        f" : ({row}, tensor<f32>) -> tensor<f32>\n"
        for n in range(count)
    )
    text = f"""func.func @main({", ".join(f"%x{n}: {row}" for n in range(count))}) -> ({types}) {{
      %z = stablehlo.constant dense<0.0> : tensor<f32>
      {lines}
      %e = chlo.erf %r0 : tensor<f32> -> tensor<f32>
      return {", ".join(f"%r{n}" for n in range(count))} : {types}
    }}"""
    return hloreduce.compile(hloreduce.parse(text.replace("return %r0", f"return {first}")))


@pytest.mark.parametrize("count", [16, 17, 40])
def test_the_number_of_sums_in_a_file_does_not_change_them(count):
    x = np.full(8, 1e-40, np.float32)
    np.testing.assert_array_equal(sums(count)(*[x] * count), [x.sum()] * count)


def test_a_file_in_which_xla_does_arithmetic_flushes_throughout():
    np.testing.assert_array_equal(sums(2, first="%e")(*[np.full(8, 1e-40, np.float32)] * 2), [0, 0])


def test_a_picked_function_has_the_bits_of_xla():
    def picks(x):
        values = {name: function(x) for name, function in FUNCTIONS.items()}
        winners = {name: jnp.take_along_axis(x, y.argmax(1)[:, None], 1)[:, 0] for name, y in values.items()}
        return {name: FUNCTIONS[name](winners[name]) == y.max(1) for name, y in values.items()}

    assert [name for name, same in hloreduce.jit(picks)(X).items() if not same.all()] == []


def test_a_winner_is_found_again_in_another_program():
    @jax.custom_vjp
    def peak(x):
        return jnp.exp(x).max(1)

    def backward(saved, cotangent):
        x, m = saved
        return (jnp.where(jnp.exp(x) == m[:, None], (cotangent * m)[:, None], 0),)

    peak.defvjp(lambda x: (m := jnp.exp(x).max(1), (x, m)), backward)
    with hloreduce.enable():
        gradient = jax.grad(jax.jit(lambda x: peak(x).sum()))(X)
    np.testing.assert_array_equal(np.asarray(gradient).argmax(1), X.argmax(1))
    assert np.asarray(gradient).any(1).all()


@pytest.mark.parametrize(
    "function",
    [
        lambda x: jnp.tanh(x).sum(1),
        lambda x: jax.nn.softmax(jnp.tanh(x)).argmax(1),
        lambda x: jax.nn.logsumexp(jnp.sin(x), 1),
        lambda x: jax.nn.standardize(x) > 0,
    ],
)
def test_a_function_that_ends_in_a_sum_or_a_norm_stays_in_the_kernel(function):
    text = hloreduce.jit(function).lower(X).as_text()
    assert not any(f"stablehlo.{name}" in text for name in ("tanh", "exponential", "sine", "rsqrt"))


def test_a_product_with_a_narrower_result_narrows_last():
    def largest(a, b):
        return lax.dot(a, b, preferred_element_type=jnp.float32).max(1)

    with jax.enable_x64(True):
        result = hloreduce.jit(largest)(np.tile([1e8 + 1, -1e8], (256, 1)), np.ones((2, 256)))
    np.testing.assert_array_equal(result, 1)


def test_a_function_that_meets_a_step_has_the_bits_of_xla():
    def counts(k, powers):
        return (
            jnp.floor(jnp.exp(jnp.log(k))).sum(),
            jnp.ceil(jnp.log2(powers)).sum(),
            jnp.cbrt(k**3).astype(int).sum(),
            jnp.sign(jnp.tanh(k / 200) - 1).sum(),
        )

    arrays = np.arange(1, 2000, dtype=np.float32), np.float32(2.0 ** np.arange(-100, 100))
    np.testing.assert_array_equal(hloreduce.jit(counts)(*arrays), jax.jit(counts)(*arrays))
