"""`top_k` and the sorts of which little is read, against NumPy's stable sort."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from order_support import rows_of_every_kind, stable_order, total_order
from walk_support import assert_same_bits, forms, fused, on_engines, schedules

import hloreduce
from hloreduce.codegen.cpu.walks.select import emit as kernels
from hloreduce.ir.selection import Selection

pytestmark = [pytest.mark.cpu, pytest.mark.usefixtures("x64")]

RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("length", "k", "dtype"),
    [
        (33, 33, "f4"),
        (32, 1, "i4"),
        (512, 8, "f4"),
        (4095, 50, jnp.bfloat16),
        (8193, 9, "f8"),
        (32769, 200, "f4"),
        (16385, 3, "u1"),
        (6000, 256, "u8"),
    ],
)
def test_top_k(length, k, dtype):
    x = rows_of_every_kind(length, dtype)
    places = np.argsort(~total_order(x), -1, kind="stable")[:, :k]
    module = fused(lambda x: lax.top_k(x, k), x)
    assert len(forms(module, Selection)) == 1
    for backend, (values, indices) in on_engines(module, x):
        np.testing.assert_array_equal(indices, places, backend)
        if backend != "xla":  # which moves narrow floats as f32, and so quiets their NaNs
            assert_same_bits(values, np.take_along_axis(x, places, -1), backend)


@pytest.mark.parametrize(
    ("length", "dtype", "method"),
    [
        (15, "f4", "halve"),
        (32, "i2", "halve"),
        (1001, "f4", "halve"),
        (4096, "i8", "halve"),
        (32769, "f4", "sample"),
        (40000, "i1", "sample"),
        (65536, "f8", "sample"),
        (61, "f2", "sort"),
        (1001, "f4", "sort"),
        (40000, "u8", "sort"),
    ],
)
def test_any_ranks(length, dtype, method):
    x = np.tile(rows_of_every_kind(length, dtype), (2 if length < 100 else 1, 1))
    ranks = np.array([length // 2, length // 2 + 1, 0, length - 1, length // 3, length // 3, 7], "i4")
    ranks = np.append(ranks, range(0, length, length // 20)).astype("i4") if method == "sort" else ranks
    ranks = np.stack([np.roll(ranks, row) for row in range(len(x))])

    def take(x, ranks):
        return [
            jnp.take_along_axis(y, ranks, 1, mode="clip")
            for y in lax.sort_key_val(x, lax.broadcasted_iota("i4", x.shape, 1))
        ]

    module, places = fused(take, x, ranks, first="form-all-selections"), np.take_along_axis(stable_order(x), ranks, 1)
    assert method in schedules(module, Selection)[0]
    values, indices = hloreduce.compile(module)(x, ranks)
    np.testing.assert_array_equal(indices, places)
    assert_same_bits(values, np.take_along_axis(x, places, 1))


def test_a_misleading_sample_costs_only_time():
    length, stride = 10 * kernels._SAMPLE, 10
    x = RNG.standard_normal(length, "f4")
    x[[n * stride + (n * kernels._GOLDEN % 2**64 >> 32) % stride for n in range(kernels._SAMPLE)]] = 99
    assert hloreduce.jit(jnp.median)(x) == np.median(x)


SPELLINGS = {
    "median": lambda m, x: m.median(x, 1),
    "median_of_columns": lambda m, x: m.median(x, 0),
    "median_of_all": lambda m, x: m.median(x),
    "median_of_two_axes": lambda m, x: m.median(x.reshape(5, 4, 10, 10), (0, 2), keepdims=True),
    "percentiles": lambda m, x: m.percentile(x, m.array([5, 50, 97.5]), 1),
    "nanmedian": lambda m, x: m.nanmedian(m.where(x > 1, m.nan, x), 1),
    "nanquantiles": lambda m, x: m.nanquantile(m.where(x > 1, m.nan, x).reshape(4, 5, 100), m.array([0.1, 0.9]), 2),
    "median_of_nan": lambda m, x: m.median(m.where(x > 2, m.nan, x), 1),
    "first": lambda m, x: m.sort(x * 2)[:, :5],
    "last": lambda m, x: m.argsort(x, stable=True)[2:9, -7::2],
    "last_first": lambda m, x: m.argsort(x, stable=True)[:, ::-1][:, :4],
    "middle": lambda m, x: m.argsort(x.T, 0, stable=True)[48:52],
    "both_ends": lambda m, x: m.sort(x)[:, -1] - m.sort(x)[:, 0],
    "descending": lambda m, x: (jnp.argsort(x, descending=True) if m is jnp else np.argsort(-x, stable=True))[:, :6],
    "traced_place": lambda m, x: m.argsort(x, stable=True)[:, (x > 2).sum()],
    "listed_places": lambda m, x: m.sort(x)[:, ::-1][:, m.array([[3, 50], [99, 0]])],
    "mapped": lambda m, x: jax.vmap(jnp.nanmedian)(x) if m is jnp else np.median(x, 1),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_spellings(name):
    x = RNG.standard_normal((20, 100)).round(1)
    module = fused(lambda x: SPELLINGS[name](jnp, x), x)
    assert forms(module, Selection)
    assert all(op.name != "stablehlo.sort" for op in module.walk())
    for backend, (result,) in on_engines(module, x):
        np.testing.assert_allclose(result, SPELLINGS[name](np, x), rtol=1e-14, atol=1e-15, err_msg=backend)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: jnp.sort(x),
        lambda x: (y := jnp.sort(x))[:, 0] + y.cumsum(),
        lambda x: (y := jnp.sort(x))[:, y[0, 0].astype("i4")],
        lambda x: jnp.sort(x)[0],
        lambda x: jnp.lexsort((x, -x))[:, :2],
    ],
)
def test_sorts_that_stay(function):
    assert not forms(fused(function, np.zeros((1, 400), "f4")), Selection)


def test_producers_fuse_in_and_keep_one_set_of_bits():
    def sample(logits):
        scaled = jnp.tanh(logits / 0.7)
        return scaled - lax.top_k(scaled, 5)[0][:, :1]

    x = RNG.standard_normal((16, 3000), "f4")
    assert np.all(np.asarray(hloreduce.jit(sample)(x)).max(1) == 0)
    best = hloreduce.jit(lambda x: lax.top_k(x / 0.7, 5))
    assert best.lower(x).compile().memory_analysis().temp_size_in_bytes < x.nbytes / 20
