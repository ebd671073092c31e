"""Reductions by key, against NumPy. Sums are of small whole numbers, so every order gives the same bits."""

import math
import operator

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import sparse
from walk_support import assert_same_bits, forms, fused, on_engines, schedules

import hloreduce
from hloreduce.ir.indexing import LOOKUP
from hloreduce.ir.reduction import Reduction
from hloreduce.ir.segments import Segments
from hloreduce.placement import Target, lower_for

pytestmark = [pytest.mark.cpu, pytest.mark.usefixtures("x64")]

UFUNCS = {"add": np.add, "max": np.maximum, "min": np.minimum, "multiply": np.multiply}
RNG = np.random.default_rng(0)


def small(shape, dtype="f4", kind="add"):
    choices = [-1, 1] if kind == "multiply" else [-2, -1, 1, 2, 3]
    return RNG.choice(choices, shape).astype(dtype)


def id_patterns(length, count, dtype):
    limits = np.iinfo(dtype)
    random = RNG.integers(0, min(count, limits.max), length).astype(dtype)
    anywhere = RNG.integers(limits.min, limits.max, length, dtype, endpoint=True)
    edges = np.array([limits.min, limits.max, -1, count, count - 1, 2**32, 2**31], object) % 2**64
    edges = RNG.choice(edges.astype("u8").astype(dtype), length)
    wild = np.choose(RNG.integers(0, 3, length), [random, anywhere, edges])
    return [random, np.sort(random), np.sort(random)[::-1].copy(), np.zeros(length, dtype), wild, np.sort(wild)]


def scatter(kind, operand, ids, updates):
    """With claims that are false, and no wrapping of negative indices."""
    numbers = lax.ScatterDimensionNumbers(tuple(range(1, updates.ndim)), (0,), (0,))
    function = getattr(lax, f"scatter_{kind[:3]}")
    return function(operand, ids[:, None], updates, numbers, indices_are_sorted=True, mode="promise_in_bounds")


def expected(kind, operand, ids, updates):
    wide = "f8" if jnp.issubdtype(operand.dtype, jnp.floating) else operand.dtype
    result, exists = operand.astype(wide), (ids >= 0) & (ids.astype("f8") < len(operand))
    UFUNCS[kind].at(result, ids[exists].astype("i8"), updates[exists].astype(wide))
    return result.astype(operand.dtype)


@pytest.mark.parametrize(
    ("kind", "dtype", "index", "length", "count", "row", "method"),
    [
        ("add", "f4", "i4", 4095, 17, (), "tables chunks=1"),
        ("add", "i4", "u1", 140001, 256, (), "tables chunks=2"),
        ("max", "f4", "i8", 8193, 1000, (), "tables"),
        ("min", "i1", "i1", 1025, 1, (), "tables"),
        ("add", jnp.bfloat16, "u8", 15, 3, (), "tables"),
        ("add", "f2", "i2", 18, 30000, (), "sort"),
        ("add", jnp.bfloat16, "i4", 33, 100000, (3,), "sort"),
        ("add", "f4", "u4", 1000, 16, (3,), "tables"),
        ("multiply", "f8", "i4", 4097, 33, (4, 17), "tables chunks=4"),
        ("max", "f4", "i4", 300, 200, (100,), "sort"),
        ("add", "f4", "i8", 8193, 5000, (81,), "sort"),
        ("max", "?", "i4", 2000, 100, (), "tables"),
        ("add", "f8", "i4", 50001, 9000, (), "runs=1"),
        ("min", "f2", "i8", 16384, 3, (), "runs=1"),
        ("multiply", "f4", "i4", 9000, 300000, (), "sort runs=1"),
    ],
)
def test_any_indices(kind, dtype, index, length, count, row, method):
    operand, updates = small((count, *row), dtype, kind), small((length, *row), dtype, kind)
    operand = np.zeros_like(operand) if dtype == "?" else operand
    patterns = id_patterns(length, count, index)
    module = fused(lambda *arrays: scatter(kind, *arrays), operand, patterns[0], updates)
    assert method in schedules(module, Segments)[0]
    kernel = hloreduce.compile(module)
    for ids in patterns:
        assert_same_bits(kernel(operand, ids, updates), expected(kind, operand, ids, updates))
    for backend, (result,) in on_engines(module, operand, patterns[4], updates):
        assert_same_bits(result, expected(kind, operand, patterns[4], updates), backend)


@pytest.mark.parametrize("place", [1, 15, 16, 17, 8191, 8192, 8193, 16380, 16389])
def test_one_update_out_of_order_is_noticed(place):
    operand, ids, updates = small(4000), np.sort(RNG.integers(1, 4000, 16390)), small(16390)
    ids[place] = 0
    assert_same_bits(_add(operand, ids, updates), expected("add", operand, ids, updates))


_add = hloreduce.jit(lambda *arrays: scatter("add", *arrays))


def test_runs_along_lines_that_end_within_a_vector():
    ids, updates = np.sort(RNG.integers(0, 3000, 300 * 37)), small((300, 40))
    function = hloreduce.jit(lambda i, x: jnp.zeros(3000, "f4").at[i].add(x[:, :37]))
    assert_same_bits(
        function(ids.reshape(300, 37), updates), expected("add", np.zeros(3000, "f4"), ids, updates[:, :37].ravel())
    )


@pytest.mark.parametrize(
    ("kind", "dtype", "index", "length", "count"),
    [("add", "i4", "i1", 2, 200), ("max", "f4", "i8", 8, 10), ("add", "f2", "u4", 3, 4), ("min", "f8", "u8", 12, 17)],
)
def test_a_batch_of_tiny_scatters_is_a_reduction(kind, dtype, index, length, count):
    operands, updates = small((600, count), dtype), small((600, length), dtype)
    ids = id_patterns(600 * length, count, index)[4].reshape(600, length)
    module = fused(jax.vmap(lambda *arrays: scatter(kind, *arrays)), operands, ids, updates)
    assert (len(forms(module, Reduction)), forms(module, Segments)) == (1, [])
    wanted = np.stack([expected(kind, *member) for member in zip(operands, ids, updates, strict=True)])
    for backend, (result,) in on_engines(module, operands, ids, updates):
        assert_same_bits(result, wanted, backend)


@pytest.mark.parametrize(("form", "row"), [("BCOO", ()), ("BCOO", (5,)), ("BCSR", ()), ("BCSR", (5,))])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_sparse_product_looks_up_its_own_terms(form, row, dtype):
    """The matrix has empty rows at both ends, and padding after its entries."""
    dense, x = small((500, 300), dtype) * (RNG.random((500, 300)) < 0.04), small((300, *row), dtype)
    dense[:3] = dense[-2:] = 0
    matrix = getattr(sparse, form).fromdense(dense, nse=7001)
    (segments,) = forms(fused(operator.matmul, matrix, x), Segments)
    assert any(op.name == LOOKUP for op in segments.stage.map.ops)
    np.testing.assert_array_equal(hloreduce.jit(operator.matmul)(matrix, x), dense @ x)


def _two_indices(x, i, j):
    return jnp.zeros((7, 9)).at[i - 1, j].add(x[:, 0], mode="drop", wrap_negative_indices=False)


SPELLINGS = {
    "bincount": lambda x, i, j: jnp.bincount(i, length=6),
    "weighted": lambda x, i, j: jnp.bincount(i, x[:, 0] * 2, length=20),
    "histogram": lambda x, i, j: jnp.histogram(x, jnp.arange(-2.5, 3))[0],
    "two_indices": _two_indices,
    "parted_indices": lambda x, i, j: jnp.ones((9, 24, 11)).at[i, :, j].max(x),
    "columns": lambda x, i, j: jnp.ones((24, 10)).at[:, i].add(x.T),
    "mapped": lambda x, i, j: jax.vmap(lambda v, k: jax.ops.segment_sum(v, k, 8))(
        x.reshape(3, -1, 24), i.reshape(3, -1)
    ),
    "mapped_terms": lambda x, i, j: jax.vmap(lambda v: jax.ops.segment_min(v, i, 12), 1)(x),
    "mapped_sparse": lambda x, i, j: jax.vmap(lambda v, k: jax.ops.segment_sum(v, k * 9, 100))(
        x.reshape(4, -1, 72), i[:400].reshape(4, -1)
    ),
    "embedding_gradient": lambda x, i, j: jax.grad(lambda t: (t[i.reshape(30, 40)] * x[:30, None]).sum())(x[:10]),
    "heads": lambda x, i, j: jax.ops.segment_sum(x.reshape(-1, 4, 6)[j] * x[:, :4, None], i * 100, 1000),
    "short_lines": lambda x, i, j: jnp.zeros(9).at[i.reshape(-1, 5)].add(x[:240, :1]),
    "scalar_lookup": lambda x, i, j: jax.ops.segment_max(x[:, 0][j * 200 - 500], i, 10),
    "looked_up_segment": lambda x, i, j: jax.ops.segment_sum(x, i[j], 10),
    "own_rows": lambda x, i, j: x.at[i * 99].add(x[j * 99]),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_spellings(name):
    """Small whole numbers leave XLA no room for error, so here it can say what the spelling means."""
    arrays = small((1200, 24), "f8"), *RNG.integers(0, 10, (2, 1200), "i4")
    module = fused(SPELLINGS[name], *arrays)
    assert len(forms(module, Segments)) == 1
    (written,) = jax.tree.leaves(jax.jit(SPELLINGS[name])(*arrays))
    for backend, (result,) in on_engines(module, *arrays):
        np.testing.assert_array_equal(result, written, backend)


@pytest.mark.parametrize("spelling", [lambda x: x, lambda x: x * 1, lambda x: x.reshape(-1, 8, 8)])
def test_operand_that_is_also_read_keeps_its_old_rows(spelling):
    x, (i, j) = small((1000, 64)), RNG.integers(0, 1000, (2, 5000), "i4")

    def steps(x, i, j):
        return lax.fori_loop(0, 2, lambda _, x: spelling(x).at[i].add(spelling(x[j])).reshape(x.shape), x + 1)

    once = expected("add", x + 1, i, (x + 1)[j])
    assert_same_bits(hloreduce.jit(steps, donate_argnums=0)(jnp.array(x), i, j), expected("add", once, i, once[j]))


@pytest.mark.parametrize(
    "reduce",
    [
        lambda a, b: (a * b).sum(-1),
        lambda a, b: a.sum(0),
        lambda a, b: a.reshape(30, 10, 37).max(1),
        lambda a, b: a.argmax(1),
        lambda a, b: b.var(1),
        lambda a, b: a - a.min(1, keepdims=True) * b,
    ],
)
def test_a_reduction_looks_up_rows(reduce):
    x, (i, j) = small((50, 37), "f8"), RNG.integers(-70, 70, (2, 300))
    module = fused(lambda x, i, j: reduce(*(x.take(k, 0, mode="clip") for k in (i, j))), x, i, j)
    assert all(op.name != "stablehlo.gather" for op in module.walk())
    for backend, (result,) in on_engines(module, x, i, j):
        np.testing.assert_allclose(
            result, reduce(*(x.take(k, 0, mode="clip") for k in (i, j))), 1e-13, 0, err_msg=backend
        )


def test_message_passing_stores_no_edges():
    def messages(x, weights, senders, receivers):
        return jax.ops.segment_sum(jnp.tanh(x[senders]) * weights[:, None], receivers, len(x))

    arrays = small((500, 64)), small(20000), *RNG.integers(0, 500, (2, 20000), "i4")
    assert hloreduce.jit(messages).lower(*arrays).compile().memory_analysis().temp_size_in_bytes < 20000 * 16


@pytest.mark.parametrize("backend", ["tuned", "reference"])
@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("row", [(), (20,)])
def test_narrow_sum_goes_past_256(backend, exact, row):
    ones, ids = np.ones((1000, *row), jnp.bfloat16), np.zeros(1000, "i4")
    text = jax.jit(lambda x, ids: jax.ops.segment_sum(x, ids, 5000 if row else 1)).lower(ones, ids).as_text()
    assert np.all(
        np.asarray(hloreduce.compile(hloreduce.parse(text), backend=backend, exact=exact)(ones, ids))[0] == 1000
    )


def test_long_segment_does_not_stall():
    count = hloreduce.jit(lambda id_: jax.ops.segment_sum(jnp.ones(30_000_000, "f4"), jnp.full(30_000_000, id_), 1))
    assert count(np.int32(0))[0] == 3e7


@pytest.mark.parametrize(("dtype", "backend"), [("f4", "tuned"), ("f4", "xla"), ("f2", "tuned"), ("f8", "reference")])
def test_exact_sums(dtype, backend):
    x = (RNG.standard_normal(600) * 2.0 ** RNG.integers(-12, 10, 600)).astype(dtype)
    x, ids = np.concatenate([x * 8, x[:300], -x * 8]), RNG.integers(-1, 5, 600, "i4")
    ids = np.concatenate([ids, ids[:300], ids])
    text = jax.jit(lambda x, ids: jax.ops.segment_sum(x, ids, 6)).lower(x, ids).as_text()
    right = np.array([math.fsum(x[ids == n].tolist()) for n in range(6)]).astype(dtype)
    assert_same_bits(hloreduce.compile(hloreduce.parse(text), backend=backend, exact=True)(x, ids), right)


def test_product_runs_under_exact():
    x, ids = small(2000, kind="multiply"), RNG.integers(0, 3, 2000, "i4")
    product = hloreduce.jit(lambda x, ids: jax.ops.segment_prod(x, ids, 3), exact=True)
    assert_same_bits(product(x, ids), expected("multiply", np.ones(3, "f4"), ids, x))


def test_segment_maximum_sees_the_bits_that_xla_does():
    def below_top(x, w, ids):
        y = jnp.exp(x * w)
        return y - jax.ops.segment_max(y, ids, 50)[ids]

    (x, w), ids = RNG.standard_normal((2, 5000), "f4"), np.arange(5000, dtype="i4") % 50
    assert np.all(np.asarray(hloreduce.jit(below_top)(x, w, ids)).reshape(-1, 50).max(0) == 0)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, i: x.at[i[:3]].add(1),
        lambda x, i: x.at[i[:200]].add(1),
        lambda x, i: x.ravel().at[i].max(1),
        lambda x, i: x.at[i].set(1),
        lambda x, i: x.at[i[:200], 2:5].add(1),
        lambda x, i: x.at[i, 2:5].max(1),
    ],
)
def test_scatters_that_stay_as_written(function):
    text = jax.jit(function).lower(small((4000, 64)), np.zeros(4000, "i4")).as_text()
    module = lower_for(hloreduce.parse(text), Target(jax_program=True))
    assert not forms(module, Segments)
    assert sum(op.name == "stablehlo.scatter" for op in module.walk()) == 1
