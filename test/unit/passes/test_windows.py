"""Scans, sliding windows and pooling gradients as JAX writes them, against NumPy in a wider type."""

import itertools

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from jax import lax
from numpy.lib.stride_tricks import sliding_window_view
from pass_support import BACKENDS, affine, as_region, as_values, assert_same, program, run, type_of

import hloreduce
from hloreduce.ir.attributes import Dense
from hloreduce.ir.reduction import REDUCTION, Reduction
from hloreduce.ir.types import I64

pytestmark = pytest.mark.cpu


def lowered(function, *arrays):
    return hloreduce.parse(jax.jit(function).lower(*arrays).as_text())


def kernels(module):
    """The reductions that the `tuned` pipeline makes, provided that it leaves XLA nothing large to do."""
    ops = hloreduce.run_passes(module, "tuned").function("main").body.ops
    assert all(op.name in (REDUCTION, "stablehlo.reshape") or op.result.tensor.size == 1 for op in ops)
    return [Reduction.of(op) for op in ops if op.name == REDUCTION]


def every_way(module, arrays):
    """The results of each back end, and those of the printed normal form on the two that have no kernels."""
    printed = hloreduce.parse(str(hloreduce.run_passes(module, "tuned")))
    return [run(module, arrays, each) for each in BACKENDS] + [run(printed, arrays, b) for b in ("xla", "reference")]


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape).astype(np.float32)


@pytest.mark.parametrize("length", [17, 100])
@pytest.mark.parametrize("reverse", [False, True])
def test_a_product_with_a_zero_stays_zero(length, reverse):
    x = np.float32([0] + [1e30] * (length - 1))[:: -1 if reverse else 1]
    module = lowered(lambda x: lax.cumprod(x, reverse=reverse), x)
    for (result,) in [*every_way(module, [x]), run(hloreduce.run_passes(module, "sharded"), [x], "tuned")]:
        assert_same(result, np.zeros_like(x))


@pytest.mark.parametrize("backend", ["tuned", "reference"])
def test_a_cumulative_sum_never_steps_down(backend):
    rng = np.random.default_rng(0)
    x = (rng.random(1000) * rng.integers(0, 2, 1000)).astype(np.float32)
    (sums,) = run(lowered(jnp.cumsum, x), [x], backend)
    assert (np.diff(sums) >= 0).all() and not np.diff(sums)[x[1:] == 0].any()
    assert_same(sums, np.cumsum(x, dtype=np.float64).astype(np.float32))


@pytest.mark.parametrize(("length", "last"), [(16, 256), (17, 272), (32, 288)])
def test_only_a_short_window_is_folded_in_its_own_type(length, last):
    x = np.array([256] + [1] * (length - 1), ml_dtypes.bfloat16)
    for forward, reverse in every_way(lowered(lambda x: (lax.cumsum(x), lax.cumsum(x, reverse=True)), x), [x]):
        assert forward[-1] == reverse[0] == last


@pytest.mark.parametrize(
    ("shape", "axis", "reverse"),
    [((5, 300), 1, False), ((70, 3, 9), 0, True), ((600_001,), 0, True), ((9, 7), 1, False)],
)
def test_cumulative_functions(shape, axis, reverse):
    x = normal(*shape)
    x.flat[[0, 1, -2, -1]] = -np.inf, -np.inf, -np.inf, -np.inf
    if len(shape) > 1:
        x.flat[x.size // 2], x.flat[x.size // 3] = np.nan, np.inf
    pairs = (lax.cummax, np.maximum), (lax.cummin, np.minimum), (lax.cumlogsumexp, np.logaddexp)
    module = lowered(lambda x: [function(x, axis, reverse) for function, _ in pairs], x)
    assert [bool(each.sweep) for each in kernels(module)] == [True] * 3
    flip = (lambda x: np.flip(x, axis)) if reverse else (lambda x: x)
    for actual, (_, ufunc) in zip(run(module, [x], "tuned"), pairs, strict=True):
        with np.errstate(invalid="ignore"):
            expected = flip(ufunc.accumulate(flip(x).astype(np.float64), axis))
        np.testing.assert_allclose(actual, expected, rtol=1e-7, atol=1e-6 * (shape[axis] <= 16))


def test_producers_and_consumers_join_the_kernel():
    def function(x, w):
        total = jnp.cumsum(jnp.exp(x) * w, 1)
        mean = lax.reduce_window(jnp.abs(x), 0.0, lax.add, (5, 30), (1, 1), "SAME") / 150
        return total, jnp.log(total) - x, x - mean

    x, w = normal(40, 500), np.float32(np.arange(500) + 1)
    module = lowered(function, x, w)
    assert len(kernels(module)) == 2
    total = np.cumsum(np.exp(x.astype(float)) * w, 1)
    mean = sliding_window_view(np.pad(np.abs(x).astype(float), ((2, 2), (14, 15))), (5, 30)).mean((2, 3))
    for results in every_way(module, [x, w]):
        for actual, expected in zip(results, (total, np.log(total) - x, x - mean), strict=True):
            np.testing.assert_allclose(actual, expected, rtol=2e-6, atol=2e-6)


@pytest.mark.parametrize("size", [100, 9999])
def test_a_nan_or_a_huge_value_leaves_with_its_window(size):
    x = np.ones(60_000, np.float32)
    x[15_000], x[40_000] = np.nan, 1e30
    (sums,) = run(lowered(lambda x: lax.reduce_window(x, 0.0, lax.add, (size,), (1,), "VALID"), x), [x], "tuned")
    expected = np.full(sums.shape, size, np.float32)
    expected[15_001 - size : 15_001], expected[40_001 - size : 40_001] = np.nan, 1e30
    assert_same(sums, expected)


def test_a_long_window_of_equal_terms_does_not_drift():
    x = np.full((20_000, 16), 0.1, np.float32)
    (sums,) = run(lowered(lambda x: lax.reduce_window(x, 0.0, lax.add, (10_000, 1), (1, 1), "VALID"), x), [x], "tuned")
    np.testing.assert_allclose(sums, 1000, rtol=3e-6)


@pytest.mark.parametrize("padding", [(39, 0), (0, 39), (20, 19)])
@pytest.mark.parametrize(("body", "inits"), [("add", [3]), ("maximum", [None]), (affine, [1, 0]), (affine, [3, 5])])
def test_the_init_counts_in_each_place_of_the_padding(body, inits, padding):
    def function(b, init, *inputs):
        operands = [*inputs, *as_values(b, [init if each is None else each for each in inits], inputs)]
        attributes = {"window_dimensions": (1, 40), "padding": Dense.of(np.array([(0, 0), padding]), I64)}
        region = as_region(body, [x.element for x in inputs])
        return b.op("stablehlo.reduce_window", operands, map(type_of, arrays), attributes, [region])

    arrays = list(np.random.default_rng(0).integers(0, 99, (len(inits), 3, 40), np.uint32) | 1)
    windows = [
        sliding_window_view(np.pad(x, ((0, 0), padding), constant_values=init or 60 * (init is None)), 40, 1)
        for x, init in zip(arrays, inits, strict=True)
    ]
    expected = [np.full((3, 40), 60 if init is None else init, np.uint32) for init in inits]
    for x, *y in zip(*(np.moveaxis(each, 2, 0) for each in windows), strict=True):
        ufunc = np.add if body == "add" else np.maximum
        expected = [expected[0] * x, expected[1] * x + y[0]] if y else [ufunc(expected[0], x)]
    arguments = [np.array(60, np.uint32), *arrays]
    for backend in ("tuned", "reference"):
        for pair in zip(run(program(arguments, function), arguments, backend), expected, strict=True):
            assert_same(*pair)


def scattered(x, dy, window, strides, padding, filler):
    """The gradient of max pooling by the letter of the spec. With no `filler`, the padding is passed over."""
    padded, real = np.pad(x, padding, constant_values=filler or 0), np.pad(np.ones(x.shape, bool), padding)
    dx = np.zeros(padded.shape)
    for place in np.ndindex(dy.shape):
        chosen = None
        for at in itertools.product(*(range(i * s, i * s + w) for i, s, w in zip(place, strides, window, strict=True))):
            if (filler or real[at]) and (chosen is None or not padded[chosen] >= padded[at]):
                chosen = at
        if chosen is not None:
            dx[chosen] += dy[place]
    return dx[real].reshape(x.shape).astype(x.dtype)


POOLS = [
    ((2, 12, 10, 5), (1, 3, 3, 1), (1, 2, 2, 1), ((0, 0), (1, 1), (1, 1), (0, 0))),
    ((3, 9, 41), (1, 2, 2), (1, 2, 2), ((0, 0), (0, 0), (0, 0))),
    ((14, 20), (7, 5), (1, 1), ((3, 3), (2, 2))),
    ((11, 40), (2, 3), (3, 5), ((4, 0), (1, 7))),
]


@pytest.mark.parametrize(("shape", "window", "strides", "padding"), POOLS)
def test_the_gradient_of_max_pooling_with_ties_and_nans(shape, window, strides, padding):
    def pool(x):
        return lax.reduce_window(x, -np.inf, lax.max, window, strides, padding)

    rng = np.random.default_rng(0)
    x = rng.choice(np.float32([0, 1, 2, -np.inf, -np.inf, np.nan]), shape)
    dy = rng.integers(1, 99, jax.eval_shape(pool, x).shape).astype(np.float32)
    module = lowered(lambda x, dy: jax.vjp(pool, x)[1](dy), x, dy)
    assert "select_and_scatter" not in str(hloreduce.run_passes(module, "tuned"))
    results = every_way(module, [x, dy])
    for (dx,) in results[:1] + results[3:]:
        assert_same(dx, scattered(x, dy, window, strides, padding, -np.inf))


def test_padding_of_its_own_is_never_chosen():
    module = hloreduce.parse("""
    func.func @main(%x: tensor<9x20xf32>, %dy: tensor<7x11xf32>) -> tensor<9x20xf32> {
      %zero = stablehlo.constant dense<0.0> : tensor<f32>
      %dx = "stablehlo.select_and_scatter"(%x, %dy, %zero) ({
      ^bb0(%a: tensor<f32>, %b: tensor<f32>):
        %keep = stablehlo.compare GE, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
        stablehlo.return %keep : tensor<i1>
      }, {
      ^bb0(%a: tensor<f32>, %b: tensor<f32>):
        %sum = stablehlo.add %a, %b : tensor<f32>
        stablehlo.return %sum : tensor<f32>
      }) {window_dimensions = array<i64: 3, 3>, window_strides = array<i64: 2, 2>,
          padding = dense<[[4, 2], [1, 2]]> : tensor<2x2xi64>}
        : (tensor<9x20xf32>, tensor<7x11xf32>, tensor<f32>) -> tensor<9x20xf32>
      return %dx : tensor<9x20xf32>
    }""")
    rng = np.random.default_rng(0)
    x, dy = rng.choice(np.float32([-1, -2, -np.inf, np.nan]), (9, 20)), np.float32(rng.integers(1, 99, (7, 11)))
    assert_same(*run(module, [x, dy], "tuned"), scattered(x, dy, (3, 3), (2, 2), ((4, 2), (1, 2)), None))


def test_the_gradient_of_average_pooling_makes_no_padded_copy():
    def pool(x):
        return lax.reduce_window(x, 0.0, lax.add, (1, 3, 3, 1), (1, 2, 2, 1), "SAME") / 8

    x, dy = normal(2, 11, 12, 20), np.round(normal(2, 6, 6, 20) * 9)
    module = lowered(lambda dy: jax.vjp(pool, x)[1](dy), dy)
    assert len(kernels(module)) == 1
    dx = np.zeros((2, 13, 13, 20), np.float32)
    for i, j in np.ndindex(3, 3):
        dx[:, i : i + 11 : 2, j : j + 11 : 2] += dy / 8
    assert_same(*run(module, [dy], "tuned"), dx[:, 1:-1, :-1])


@pytest.mark.parametrize("reverse", [False, True])
def test_a_chlo_scan_with_an_init_for_each_line(reverse):
    module = hloreduce.parse(f"""
    func.func @main(%x: tensor<3x50xf32>, %init: tensor<3xf32>) -> (tensor<3x50xf32>, tensor<3xf32>) {{
      %r:2 = "chlo.scan"(%x, %init) <{{dimension = 1 : i64, is_associative = true, is_reverse = {str(reverse).lower()},
          operandSegmentSizes = array<i32: 1, 1>, resultSegmentSizes = array<i32: 1, 1>}}> ({{
      ^bb0(%a: tensor<3xf32>, %carry: tensor<3xf32>):
        %sum = stablehlo.add %a, %carry : tensor<3xf32>
        stablehlo.return %sum, %sum : tensor<3xf32>, tensor<3xf32>
      }}) : (tensor<3x50xf32>, tensor<3xf32>) -> (tensor<3x50xf32>, tensor<3xf32>)
      return %r#0, %r#1 : tensor<3x50xf32>, tensor<3xf32>
    }}""")
    assert "chlo.scan" not in str(hloreduce.run_passes(module, "tuned"))
    x, init, step = normal(3, 50), np.float32([1, 20, 300]), -1 if reverse else 1
    expected = np.float32(init[:, None] + np.cumsum(x[:, ::step], 1, float))
    sums, last = run(module, [x, init], "tuned")
    assert_same(sums, expected[:, ::step])
    assert_same(last, expected[:, -1])


def test_an_exact_scan_takes_linear_time():
    """Each window on its own would take 2^37 steps."""
    x = np.tile(np.float32([1e30, 1, -1e30, 0]), 2**17)
    expected = np.float32([[1e30, 1e30, n, n] for n in range(1, 2**17 + 1)]).ravel()
    assert_same(hloreduce.jit(jnp.cumsum, exact=True)(x), expected)


def test_a_scan_or_a_window_of_a_pooling_gradient():
    def function(x, dy):
        (dx,) = jax.vjp(lambda x: lax.reduce_window(x, -np.inf, lax.max, (3,), (2,), "VALID"), x)[1](dy)
        return jnp.cumsum(dx), lax.reduce_window(dx, 0.0, lax.add, (99,), (1,), "VALID")

    x, dy = normal(100), np.arange(49, dtype=np.float32)
    dx = scattered(x, dy, (3,), (2,), ((0, 0),), None)
    sums, windows = run(lowered(function, x, dy), [x, dy], "tuned")
    assert_same(sums, np.cumsum(dx))
    assert_same(windows, sliding_window_view(dx, 99).sum(1))


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_exact_windows(dtype):
    def function(x):
        windows = (lax.reduce_window(x, 0.0, lax.add, size, (1, 1), "SAME") for size in [(3, 3), (2, 50)])
        return *windows, lax.cumsum(x, 0), lax.cumsum(x, 1, reverse=True)

    x = (normal(6, 90) * 2.0 ** np.random.default_rng(1).integers(-9, 9, (6, 90))).astype(dtype)
    module = lowered(function, x)
    ours, oracle = (hloreduce.compile(module, backend=each, exact=True)(x) for each in ("tuned", "reference"))
    for pair in zip(ours, oracle, strict=True):
        assert_same(*pair)


@pytest.mark.parametrize("reverse", [False, True])
def test_a_complex_cumulative_sum_is_two_kernels_of_floats(reverse):
    real, imaginary = np.random.default_rng(0).integers(-9, 10, (2, 3, 5000))
    x, order = (real + 1j * imaginary).astype(np.complex64), slice(None, None, -1 if reverse else 1)
    x[1, 70] = complex(1, np.inf)
    scan = hloreduce.jit(lambda x: lax.cumsum(x, 1, reverse))
    assert "remark: xla" not in scan.explain(x)
    np.testing.assert_array_equal(scan(x).view(np.float32), x[:, order].cumsum(1)[:, order].copy().view(np.float32))
