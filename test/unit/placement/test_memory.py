"""A producer that no kernel can compute is never stored whole where `jax.jit` would not store it."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import hloreduce

pytestmark = pytest.mark.cpu

X = np.random.default_rng(0).uniform(-0.5, 0.5, 1999).astype(np.float32)
ORDER = np.random.default_rng(1).permutation(len(X))
BOUND = 4 * len(X) ** 2 // 3


def pairs(x):
    return x[:, None] - x[::-1] * 0.5


PRODUCERS = {
    "complex abs": lambda x: abs((z := lax.complex(x, x[ORDER]))[:, None] - z[::-1]),
    "remainder": lambda x: pairs(x) % 0.3,
    "arccos": lambda x: jnp.arccos(pairs(x)),
    "flip": lambda x: jnp.flip(pairs(x)),
    "picked function": lambda x: jnp.tanh(pairs(x)),
    "gather": lambda x: x[(jnp.arange(len(x))[:, None] * jnp.arange(len(x))) % len(x)],
    "gather of columns": lambda x: pairs(x)[:, ORDER],
    "pad": lambda x: jnp.pad(jnp.sinh(pairs(x)), ((0, 0), (3, 4)), constant_values=-0.5),
    "join and slice": lambda x: jnp.hstack([jnp.sinh(pairs(x)), jnp.arctan(pairs(x))[:, ::2]])[5::2],
    "join of long and short rows": lambda x: jnp.sinh(jnp.vstack([x, pairs(x)[3:], -x, x * x, pairs(-x)[:700]])),
    "transpose and reshape": lambda x: (
        jnp.sinh(pairs(x))[1:].T.reshape(len(x), 2, -1).swapaxes(1, 2).reshape(len(x), -1)
    ),
}
REDUCTIONS = {
    "columns": lambda y: y.argmax(0),
    "all": lambda y: y.argmin(),
    "sum and maximum": lambda y: (y.sum(), y.max()),
    "count": lambda y: (y > 0.1).sum(1),
    "two stages": lambda y: (y == y.max(1, keepdims=True)).argmax(1),
    "both ways": lambda y: (y.min(0), y.argmin(1)),
}


def check(function, *, beyond_xla=False):
    ours, theirs = (each(function).lower(X).compile() for each in (hloreduce.jit, jax.jit))
    allowed = BOUND + beyond_xla * theirs.memory_analysis().temp_size_in_bytes
    assert ours.memory_analysis().temp_size_in_bytes < allowed
    for actual, expected in zip(jax.tree.leaves(ours(X)), jax.tree.leaves(theirs(X)), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-5)


@pytest.mark.parametrize("name", PRODUCERS)
def test_each_kind_of_producer(name):
    check(lambda x: PRODUCERS[name](x).argmin(1))


@pytest.mark.parametrize("name", REDUCTIONS)
def test_each_kind_of_reduction(name):
    check(lambda x: REDUCTIONS[name](jnp.exp(pairs(x))))


def test_windows_of_a_pad():
    check(lambda x: lax.reduce_window(jnp.pad(pairs(x), (3, 6)), -np.inf, lax.max, (8, 8), (8, 8), "VALID"))


@pytest.mark.parametrize("name", ["complex abs", "flip"])
def test_a_producer_that_xla_needs_too_takes_the_reduction_with_it(name):
    def nearest(x):
        y = PRODUCERS[name](x)
        return jnp.take_along_axis(y, y.argmin(1)[:, None], 1), y.argmin(0)

    check(nearest, beyond_xla=True)  # JAX 0.12 spells a complex `abs` out, and then stores it
    assert "would need 16 MB of input to be stored" in hloreduce.jit(nearest).explain(X)


def test_a_reshape_that_starts_rows_anywhere():
    check(lambda x: pairs(x)[:, :1500].reshape(1500, -1).max(0))


def test_a_short_sum_that_two_reductions_read():
    def lowest(x):
        v = x[:, None, None] * np.float32([1, 2, 3]) - x[:, None]
        u = v - v.sum(2, keepdims=True)
        return (u / u.std(1, keepdims=True)).min(0)

    check(lowest)


def test_what_a_reduction_emits_is_cut_along_its_kept_axis_alone():
    check(lambda x: jnp.fmod(pairs(x) - pairs(x).max(0), 0.3).argmin(1))


def test_what_follows_a_reduction_of_all_pairs_is_cut_too():
    check(lambda x: jnp.exp((y := pairs(x)) - y.max()).max(0))
    check(lambda x: abs(lax.complex((y := pairs(x)) * (y < 9).all(), y)).argmin(1))


def test_what_a_reduction_emits_is_cut_across_its_rows():
    def picked(x):
        y = pairs(x) * jax.nn.one_hot(pairs(x).argmax(0), len(x), axis=0)
        return abs(lax.complex(y, jnp.ones_like(y))).argmax(1)

    check(picked)


def test_a_reshape_of_rows_that_are_longer_than_a_block():
    def lowest(x):
        return (x[:5, None] * jnp.tile(x, 1100)).reshape(-1, 5).min(0)

    ours = hloreduce.jit(lowest).lower(X).compile()
    assert ours.memory_analysis().temp_size_in_bytes < 3 * BOUND
    np.testing.assert_array_equal(ours(X), lowest(X))


def test_a_costly_producer_of_two_reductions_is_computed_twice_if_it_is_huge():
    def farthest(x):
        y = abs(lax.complex(pairs(jnp.tile(x, 2)), 1.0))
        return jnp.fmod(y * (y > 0.5).all(), 3).argmax(1)

    assert hloreduce.jit(farthest).lower(X).compile().memory_analysis().temp_size_in_bytes < 3 * BOUND


@pytest.mark.parametrize("name", ["a constant", "a reshape"])
def test_pairs_of_bf16_are_not_stored(name):
    function, *shapes = {
        "a constant": (lambda a, b: jnp.tanh(jnp.log(a * b) * (a * b > 0)).argmin(1), (30, 1), (1 << 19,)),
        "a reshape": (lambda a, b: abs((a - b).reshape(3, 5000, 4000)).min(2), (4000, 1, 3), (5000, 3)),
    }[name]
    compiled = hloreduce.jit(function).lower(*(jnp.ones(shape, jnp.bfloat16) for shape in shapes)).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 3 * BOUND


def test_a_block_that_is_still_large_is_cut_again():
    check(lambda x: (x[:1500, None, None] * x[:1998].reshape(-1, 3) * x[:3]).reshape(3, 1500, -1).max(1))


@pytest.mark.parametrize("axis", [0, 1])
def test_a_bf16_argument_is_not_widened_whole(axis):
    x = np.asarray(pairs(X), jnp.bfloat16)
    compiled = hloreduce.jit(lambda x: jnp.flip(x, axis).argmax(axis)).lower(x).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < x.nbytes
    np.testing.assert_array_equal(compiled(x), np.flip(x.astype("f4"), axis).argmax(axis))


def test_the_gradient_of_one_column_is_not_stored():
    gradient, x = jax.grad(lambda x: jax.nn.log_softmax(x)[:, 3].sum()), pairs(X[:300])
    compiled = hloreduce.jit(gradient).lower(x).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < x.nbytes // 10
    np.testing.assert_allclose(compiled(x), jax.jit(gradient)(x), rtol=1e-5)


@pytest.mark.parametrize(("name", "dtype"), [("add", "float32"), ("add", "float16"), ("multiply", "float32")])
def test_a_few_windows_are_scattered_in_place(name, dtype):
    def update(table, rows, v):
        return getattr(table.at[rows, 2:5], name)(v)

    table, rows = np.ones((4000, 64), dtype), np.tile([7, 3999, 4000], 1000 if name == "add" else 10)
    v, expected = np.full((len(rows), 3), 2 if name == "multiply" else 0.1, dtype), np.float64(table)
    getattr(np, name).at(expected[:, 2:5], rows[rows < 4000], v[rows < 4000])
    compiled = hloreduce.jit(update, donate_argnums=0).lower(table, rows, v).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < table.nbytes / 2
    np.testing.assert_array_equal(compiled(jnp.array(table), rows, v), expected.astype(dtype))


@pytest.mark.parametrize(("dtype", "backend"), [("complex64", "tuned"), ("float32", "xla")])
def test_xla_scatters_a_few_windows_with_no_copy_of_the_table(dtype, backend):
    table, rows = np.ones((20_000, 64), dtype), np.tile([7, 8, 19_999, 20_000, 11_111], 200)
    v, expected = np.full((len(rows), 3), 0.1 + 0.3j if backend == "tuned" else 0.1, dtype), table.astype(complex)
    np.add.at(expected[:, 2:5], rows[rows < len(table)], v[rows < len(table)])
    update = hloreduce.jit(lambda table, rows, v: table.at[rows, 2:5].add(v), backend=backend)
    compiled = update.lower(table, rows, v).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < table.nbytes / 4
    np.testing.assert_array_equal(compiled(table, rows, v), expected.astype("complex64"))


def test_many_complex_updates_are_not_widened_in_memory():
    ids, v = np.arange(200_000) % 11, np.full(200_000, 0.1 - 0.3j, "complex64")
    table, expected = np.arange(10, dtype="complex64") * (1 + 2j), np.arange(10) * (1 + 2j)
    np.add.at(expected, ids[ids < 10], v[ids < 10])
    compiled = hloreduce.jit(lambda table, ids, v: table.at[ids].add(v)).lower(table, ids, v).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 1.6 * v.nbytes
    np.testing.assert_array_equal(compiled(table, ids, v), expected.astype("complex64"))


def test_a_running_complex_product_stores_its_short_folds_once():
    z = np.exp(1j * np.arange(1 << 15)).astype("complex64")
    compiled = hloreduce.jit(jnp.cumprod).lower(z).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 2.6 * z.nbytes
    np.testing.assert_allclose(compiled(z), np.cumprod(z.astype(complex)), rtol=1e-3)
