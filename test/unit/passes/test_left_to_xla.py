"""Scatters and scans keep their promises wherever they run."""

import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from numeric_support import everywhere, module_of
from pass_support import BACKENDS, assert_same, run

import hloreduce
from hloreduce.ir.reduction import REDUCTION, Reduction

pytestmark = pytest.mark.usefixtures("x64")

RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("dtype", "updates", "shape"),
    [
        ("float32", 400_000, (1_000_000,)),
        ("float32", 50_000, (1_000_000,)),
        ("float32", 900, (1_000_000,)),
        ("float32", 900, (3,)),
        ("float32", 900, (2000, 8)),
        ("float16", 3000, (1,)),
        ("bfloat16", 60, (5000,)),
        ("complex64", 5000, (4,)),
        ("float8_e5m2", 40, (4,)),
    ],
)
def test_no_segment_sum_stalls(dtype, updates, shape):
    ids = RNG.choice([0, shape[0] - 1, shape[0] // 2, shape[0], 2**31 - 1], updates, p=[0.8] + [0.05] * 4)
    terms = np.full((updates, *shape[1:]), 0.1 + 0.3j if dtype == "complex64" else 0.1, dtype)
    operand = RNG.integers(1, 4, shape).astype(dtype)
    wide = "complex128" if dtype == "complex64" else "float64"
    expected = operand.astype(wide)
    np.subtract.at(expected, ids[ids < shape[0]], terms[ids < shape[0]].astype(wide))
    for backend, (result,) in everywhere(lambda x, i, v: x.at[i].subtract(v), operand, ids.astype("i4"), terms):
        assert_same(result, expected.astype(dtype), backend)


def test_sums_into_windows_and_batches_do_not_stall():
    def sums(x, starts, v):
        windows = lax.scatter_add(x, starts[:, None], v, lax.ScatterDimensionNumbers((1,), (), (0,)))
        return windows, jax.vmap(lambda v: jax.ops.segment_sum(v, starts, 50_000), 1)(v)[:, :2]

    arrays = np.zeros(4, "float16"), np.arange(6000) % 2, np.ones((6000, 3), "float16")
    for backend, (windows, batches) in everywhere(sums, *arrays):
        assert (windows.tolist(), batches.tolist()) == ([3000, 6000, 6000, 3000], [[3000] * 2] * 3), backend


def test_an_exported_segment_sum_does_not_stall():
    arrays = np.ones(3000, "float16"), np.zeros(3000, "int32")
    exported = jax.export.export(hloreduce.jit(lambda v, i: jax.ops.segment_sum(v, i, 2)))(*arrays)
    assert exported.call(*arrays).tolist() == [3000, 0]


@pytest.mark.cpu
def test_sharded_sums_do_not_stall(fresh_python):
    script = """
        import jax, jax.numpy as jnp, numpy as np, hloreduce
        sharding = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), "x"), jax.P("x"))
        v, i = jax.device_put((np.ones(6000, "float16"), np.zeros(6000, "int32")), sharding)
        sums = hloreduce.jit(lambda v, i: [jax.ops.segment_sum(v, i, 2)[0], jnp.cumsum(v)[-1], (v + i).prod()])
        print(*map(float, sums(v, i)))
    """
    assert fresh_python(script, JAX_NUM_CPU_DEVICES="2").split() == ["6000.0", "6000.0", "1.0"]


def test_an_overlapping_pooling_gradient_does_not_stall():
    def gradient(x, g):
        return jax.vjp(lambda x: lax.reduce_window(x, -np.inf, lax.max, [300], [1], "VALID"), x)[1](g)

    x = (np.arange(599) == 299).astype("bfloat16")
    for backend, (result,) in everywhere(gradient, x, np.ones(300, "bfloat16")):
        assert result[299] == 300, backend


def scan(inputs, inits, body, reverse=False):
    size = jax.tree.leaves(inputs)[0].shape[-1]
    padding = [(0, 0), (0, size - 1) if reverse else (size - 1, 0)]
    return lax.reduce_window(inputs, inits, body, (1, size), (1, 1), padding)


@pytest.mark.parametrize(("dtype", "size"), [("float32", 17), ("float32", 257), ("float64", 8193), ("float32", 70_001)])
def test_a_running_sum_never_steps_down(dtype, size):
    x = (RNG.random((3, size)) * RNG.choice([0, 0, 1e-9, 1], (3, size))).astype(dtype)

    def both_ways(x):
        return [scan(x, np.array(0, dtype), lax.add, reverse) for reverse in (False, True)]

    module = module_of(both_ways, x)
    for backend in "tuned", "xla":
        forward, back = run(module, [x], backend)
        for sums, terms in (forward, x), (back[:, ::-1], x[:, ::-1]):
            steps = np.diff(sums)
            assert (steps >= 0).all() and not steps[terms[:, 1:] == 0].any(), backend
            np.testing.assert_allclose(sums, terms.cumsum(1, np.longdouble), 8 * np.finfo(dtype).eps)


def chooser(keeps_left):
    return lambda a, b: tuple(jnp.where(keeps_left(a, b), x, y) for x, y in zip(a, b, strict=True))


BODIES = {
    "restarts": chooser(lambda a, b: a[0] > b[0]),
    "passes over": chooser(lambda a, b: ~(b[0] > a[0])),
    "breaks ties": chooser(lambda a, b: (a[0] < b[0]) | ((a[0] == b[0]) & (a[1] < b[1]))),
    "sticks": lambda a, b: (jnp.maximum(a[0], b[0]), jnp.where(a[0] > b[0], a[1], b[1])),
    "sticks to the left": lambda a, b: (jnp.minimum(a[0], b[0]), jnp.where(b[0] < a[0], b[1], a[1])),
    "has no rule": lambda a, b: (a[0] - b[0] - 3, jnp.maximum(a[1], b[1])),
}


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("name", BODIES)
def test_a_running_choice_that_is_not_associative_is_the_fold_in_linear_time(name, reverse):
    x = RNG.integers(-9, 9, (4, 100)).astype("f4")
    x[1, 0] = x[2, -1] = x[3, 20:22] = x[3, 70] = np.nan

    def running(x):
        return scan((x, lax.broadcasted_iota("i4", x.shape, 1)), (np.float32(-3), np.int32(-1)), BODIES[name], reverse)

    *others, (_, expected) = everywhere(running, x)
    for backend, results in others:
        for actual, wanted in zip(results, expected, strict=True):
            assert_same(actual, wanted, backend)
    with warnings.catch_warnings(action="ignore"):
        formed = hloreduce.run_passes(module_of(running, x), "fused")
    sweeps = [Reduction.of(op).sweep for op in formed.walk() if op.name == REDUCTION]
    assert all(sweeps) or (reverse and name == "has no rule")


@pytest.mark.parametrize("backend", BACKENDS[:2])
def test_an_exact_running_sum_shares_its_work(backend):
    x = np.tile(np.float32([1e30, 1, -1e30]), (1, 100_000))
    sums = hloreduce.compile(module_of(lambda x: scan(x, np.float32(0), lax.add), x), backend=backend, exact=True)(x)
    assert_same(sums[0, 2::3], np.arange(1, 100_001, dtype="f4"))


@pytest.mark.cpu
@pytest.mark.parametrize("width", [3, 40])
def test_the_tangent_of_max_pooling_is_quiet(width):
    def tangent(x, t):
        return jax.jvp(lambda x: lax.reduce_window(x, -np.inf, lax.max, [width], [1], "SAME"), [x], [t])[1]

    x, t = RNG.standard_normal((2, 500), "f4")
    with warnings.catch_warnings(action="error"):
        assert_same(hloreduce.jit(tangent)(x, t), jax.jit(tangent)(x, t))


@pytest.mark.parametrize("exact", [False, True])
def test_a_jax_program_drops_a_window_that_does_not_fit(exact):
    def add(x, starts, v):
        return lax.scatter_add(x, starts, v, lax.ScatterDimensionNumbers((1,), (), (0,)), mode="drop")

    arrays = np.zeros(4, "f4"), np.int32([[0], [3]]), np.ones((2, 2), "f4")
    assert hloreduce.jit(add, exact=exact)(*arrays).tolist() == [1, 1, 0, 0]
