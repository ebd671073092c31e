"""One value, one set of bits: programs that subtract or compare what a kernel has also computed or read."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.scipy.special import erf

import hloreduce
from hloreduce import placement
from hloreduce.ir.reduction import REDUCTION, Reduction
from hloreduce.placement.bits import verify_bits

pytestmark = pytest.mark.cpu


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


X, W = normal(64, 1000), normal(1000, seed=1)


def test_a_cold_softmax_sums_to_one():
    np.testing.assert_allclose(hloreduce.jit(lambda x: jax.nn.softmax(x / 1e-6))(X).sum(1), 1, rtol=1e-6)


def test_no_log_probability_is_above_zero():
    assert hloreduce.jit(lambda x: jax.nn.log_softmax(x * 3e5))(X).max() == 0


def test_gradient_through_the_maximum_of_a_transposed_mean():
    x, w, b = normal(8, 8, 4), normal(4, seed=1), normal(8, seed=2)
    gradient = hloreduce.jit(jax.grad(lambda w: jnp.tanh((x * w).mean(-1).T + b).max(1).sum()))(w)
    scores = (x.astype("f8") * w).mean(-1).T + b
    rows, winners = np.arange(8), scores.argmax(1)
    expected = ((1 - np.tanh(scores[rows, winners]) ** 2)[:, None] * x[winners, rows]).sum(0) / 4
    np.testing.assert_allclose(gradient, expected, rtol=1e-5, atol=1e-6)


VALUES = {
    "product": lambda x, w: x * w,
    "quotient": lambda x, w: x / 3 + w,
    "tanh": lambda x, w: jnp.tanh(x * w) * 1.7,
    "foreign": lambda x, w: erf(x) * w,
    "gathered": lambda x, w: (x * w)[:, np.arange(1000) * 7 % 1000],
    "concatenated": lambda x, w: jnp.hstack([x[:, :500], x[:, 500:] * 0.3]) / 3,
    "by a folded constant": lambda x, w: x * jnp.exp(jnp.ones(x.shape) / 3),
    "chosen by a constant": lambda x, w: jnp.where(jnp.ones(x.shape, bool), x, w) * w,
    "narrowed": lambda x, w: (x * w).astype(jnp.bfloat16).astype(jnp.float32),
    "outer product": lambda x, w: x[:, :1] @ w[None],
}


def low(y):
    return y.min(1, keepdims=True)


#: Each gives the gaps of `y` above the least of its row, in any order, by a way that parts `y` from the minimum.
USES = {
    "at once": lambda y: y - low(y),
    "transposed": lambda y: (y.T - y.T.min(0)).T,
    "reshaped": lambda y: (y.reshape(64, 8, 125) - low(y)[..., None]).reshape(y.shape),
    "sorted": lambda y: jnp.sort(y - low(y)),
    "reversed": lambda y: y[:, ::-1] - low(y),
    "in halves": lambda y: jnp.hstack([y[:, :300] - low(y), y[:, 300:] - low(y)]),
    "minimum in a branch": lambda y: y - lax.cond(y[0, 0] < 99, low, lambda y: y[:, :1], y),
    "minimum in a loop": lambda y: (
        y - lax.fori_loop(0, 1, lambda _, m: jnp.minimum(m, low(y)), jnp.full((64, 1), 99.0))
    ),
    "minimum by rows": lambda y: y - lax.map(jnp.min, y)[:, None],
    "gap in a loop": lambda y: (lambda m: lax.fori_loop(0, 1, lambda _, z: z - m, y))(low(y)),
}


@pytest.mark.parametrize("use", USES)
def test_the_least_gap_is_zero(use):
    gaps = hloreduce.jit(lambda x, w: {name: USES[use](value(x, w)) for name, value in VALUES.items()})(X, W)
    assert [name for name, each in gaps.items() if np.asarray(each).min(1).any()] == []


def test_a_part_that_was_compiled_before():
    with hloreduce.enable():
        gaps = jax.jit(lambda x, w: (y := x * w) - hloreduce.reduce(y, "min", 1, keepdims=True))(X, W)
    assert not np.asarray(gaps).min(1).any()


def test_a_value_that_is_written_twice():
    assert not hloreduce.jit(lambda x, w: jnp.sort(erf(x) * w - low(erf(x) * w))[:, 0])(X, W).any()


@pytest.mark.parametrize("way", ["branch", "loop"])
def test_a_value_that_is_written_inside_and_outside(way):
    def gaps(x, w):
        least = low(x * w + w)

        def again(*_):
            return x * w + w - least

        return lax.cond(x[0, 0] < 99, again, lambda: x) if way == "branch" else lax.fori_loop(0, 3, again, x)

    assert not np.asarray(hloreduce.jit(gaps)(X, W)).min(1).any()


@pytest.mark.parametrize("value", VALUES)
def test_a_value_made_in_a_loop_of_one_turn(value):
    def gaps(x, w):
        y = lax.fori_loop(0, 1, lambda _, x: VALUES[value](x, w), x)
        return y[:, ::-1] - low(y)

    assert not np.asarray(hloreduce.jit(gaps)(X, W)).min(1).any()


@pytest.mark.parametrize("value", VALUES)
def test_a_value_made_inside_a_loop(value):
    def step(y, w):
        y = VALUES[value](y, w) * 0.3
        return jnp.cos(y), y - low(y)

    assert not np.asarray(hloreduce.jit(lambda x, w: lax.scan(step, x, w)[1])(X, normal(3, 1000))).min(2).any()


TINY = np.full((4, 1000), -95, np.float32)
TINY[:, 0] = -87
SHARES = {
    "taken in": lambda e: e / e.sum(1, keepdims=True),
    "sorted": lambda e: jnp.sort(e) / e.sum(1, keepdims=True),
    "through a product": lambda e: (jnp.tile(e, (3, 1)) @ jnp.eye(1000))[:4] / e.sum(1, keepdims=True),
    "in a loop": lambda e: (lambda s: lax.fori_loop(0, 1, lambda _, z: z / s, e))(e.sum(1, keepdims=True)),
}


@pytest.mark.parametrize("way", SHARES)
def test_shares_of_subnormal_terms_sum_to_one(way):
    shares, terms = SHARES[way], np.exp(TINY)
    file = hloreduce.compile(hloreduce.parse(jax.jit(shares).lower(terms).as_text()))
    for result in hloreduce.jit(lambda z: shares(jnp.exp(z)))(TINY), hloreduce.jit(shares)(terms), file(terms):
        np.testing.assert_allclose(np.asarray(result, "f8").sum(1), 1, rtol=1e-5)
    assert ("flushes subnormals" in file.explain()) == (way in ("through a product", "in a loop"))


def test_an_exact_sum_never_flushes():
    terms = np.exp(TINY)

    def both(e):
        total = hloreduce.reduce(e, "sum", 1, exact=True)
        return total, (e @ jnp.eye(1000)) / total[:, None]

    np.testing.assert_array_equal(hloreduce.jit(both)(terms)[0], terms.astype("f8").sum(1).astype("f4"))


def placed(function, pipeline):
    module = hloreduce.run_passes(hloreduce.parse(jax.jit(function).lower(X, W).as_text()), pipeline)
    return module, placement.assign(module, placement.Target())


def test_a_kernel_that_shares_a_value_with_xla_is_left_to_xla():
    module, decisions = placed(lambda x, w: x * w - low(x * w), "canonicalize,form-reductions,fuse-producers")
    ((op, decision),) = decisions.items()
    assert decision == placement.Xla(placement.Reason(placement.Rule.SHARED_VALUE))
    with pytest.raises(AssertionError, match="one value, two engines"):
        verify_bits(module, {op: placement.Kernel()}, module)


def test_the_check_finds_a_missing_pin():
    module, decisions = placed(lambda x, w: (y := erf(x)) @ w + y.min(1), "fused")
    bound = placement.bind(module, placement.Target(), decisions, lambda *_: None)

    def unpin(op, _):
        return op.operands if "output_operand_aliases" in op.attributes else None

    with pytest.raises(AssertionError, match="XLA may compute 1 values again"):
        verify_bits(module, decisions, hloreduce.ir.rewrite(bound, unpin))


def standardize(x, axes):
    return (x - x.mean(axes, keepdims=True)) * lax.rsqrt(x.var(axes, keepdims=True) + 1e-5)


def group_norm(x, w):
    groups = x.reshape(4, 16, 10, 100)
    mean, variance = (jnp.repeat(each((1, 3)), 100, 1)[:, None] for each in (groups.mean, groups.var))
    return ((x.reshape(4, 16, 1000) - mean) * (lax.rsqrt(variance) * w)).reshape(x.shape)


NORMS = {
    "softmax": lambda x, w: jax.nn.softmax(x * w),
    "softmax of columns": lambda x, w: jax.nn.softmax(x * w, 0),
    "log-softmax": lambda x, w: jax.nn.log_softmax(x * w),
    "layer norm": lambda x, w: standardize(x, 1) * w + w,
    "batch norm": lambda x, w: standardize(x, 0) * w + w,
    "RMS norm": lambda x, w: x * lax.rsqrt((x * x).mean(1, keepdims=True)) * w,
    "min-max scaling": lambda x, w: (x - low(x)) / (x.max(1, keepdims=True) - low(x)) * w,
    "group norm": group_norm,
}


@pytest.mark.parametrize("gradient", [False, True])
@pytest.mark.parametrize("name", NORMS)
def test_a_norm_takes_one_kernel_for_each_set_of_axes(name, gradient):
    function, arrays = NORMS[name], [X, W]
    if gradient:
        function, arrays = (
            lambda x, w, c: jax.vjp(lambda x: NORMS[name](x, w), x)[1](c)[0],
            [X, W, normal(64, 1000, seed=2)],
        )
    module = hloreduce.parse(jax.jit(function).lower(*arrays).as_text())
    ops = hloreduce.run_passes(module, "fused").function("main").body.ops
    assert all(op.name in (REDUCTION, "stablehlo.reshape") or op.result.tensor.size < X.size for op in ops)
    large = [r for op in ops if op.name == REDUCTION and np.prod((r := Reduction.of(op)).sizes) == X.size]
    assert len(large) == (3 if gradient and name == "group norm" else 1)
    expected = hloreduce.compile(module, backend="reference")(*arrays)
    np.testing.assert_allclose(hloreduce.compile(module)(*arrays), expected, rtol=1e-4, atol=1e-5)


def test_an_update_of_a_loop_variable_stays_in_place():
    module, _ = placed(lambda x, w: lax.fori_loop(0, 9, lambda _, x: x / x.sum(1, keepdims=True), x), "fused")
    assert [Reduction.of(op).emit for op in module.walk() if op.name == REDUCTION] == [None]


def test_a_pad_that_one_kernel_reads_whole_is_cut_for_no_other():
    def pool(x):
        return lax.reduce_window(x, -jnp.inf, lax.max, (2, 1, 3), (1, 1, 1), "VALID")

    def meets_its_maximum(x, cotangent):
        y = jax.vjp(pool, x)[1](cotangent)[0] / 3
        return y == y.max((0, 1))

    assert hloreduce.jit(meets_its_maximum)(normal(32, 2, 4), normal(31, 2, 2, seed=19)).any((0, 1)).all()


def test_an_elementwise_kernel_flushes_where_it_meets_a_maximum_that_xla_flushed():
    def meets_its_maximum(x):
        y = lax.reduce_window(x, -jnp.inf, lax.max, (20, 1), (1, 1), "SAME")
        return y == lax.scan(lambda each, _: (-each, each.max(0)), y, length=2)[1][0]

    assert hloreduce.jit(meets_its_maximum)(normal(16, 17) * np.float32(1e-40)).any(0).all()


@pytest.mark.parametrize("count", [200, 256])
def test_a_product_of_all_pairs_that_a_kernel_makes_from_transposed_copies(count):
    def gaps(a, b):
        y = a[:, None] * b
        return y.max(2).sum(1), y - y.max(2, keepdims=True)

    assert not np.asarray(hloreduce.jit(gaps)(normal(count, 3), normal(count, 3, seed=1))[1]).max(2).any()
