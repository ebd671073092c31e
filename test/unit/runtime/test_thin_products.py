"""Thin products and filters in JAX programs: which get a kernel, what it reads, and what it gives."""

import math
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import hloreduce

pytestmark = pytest.mark.cpu

RNG = np.random.default_rng(0)


def whole(*shape, dtype="f4"):
    """Small integers, whose sums no order of addition rounds."""
    return jnp.asarray(RNG.integers(-3, 4, shape).astype(dtype))


def depthwise(x, w, stride=1):
    numbers = "NHWC", "HWIO", "NHWC"
    return lax.conv_general_dilated(x, w, (stride, stride), "SAME", None, None, numbers, x.shape[-1])


def run(function, *arrays):
    """The result, how many kernels made it, and the bytes that XLA keeps for temporaries."""
    compiled = hloreduce.jit(function).lower(*arrays).compile()
    kernels = len(re.findall(r'custom_call_target="hloreduce_(?!idle)', compiled.as_text()))
    return compiled(*arrays), kernels, compiled.memory_analysis().temp_size_in_bytes


def with_gradients(x, w):
    y, pullback = jax.vjp(lambda x, w: depthwise(x, w, 2), x, w)
    return y, *pullback(y)


KERNELS = {
    "bf16": lambda: (jnp.matmul, whole(3, 500, dtype=jnp.bfloat16), whole(500, 700, dtype=jnp.bfloat16)),
    "f16 transposed": lambda: (lambda x, w: x @ w.astype("f4").T, whole(500), whole(700, 500, dtype="f2")),
    "scaled bytes": lambda: (lambda x, w, s: x @ (w * s), whole(4, 500), whole(500, 700, dtype="i1"), whole(700)),
    "bytes into i32": lambda: (
        lambda x, w: lax.dot(x, w, preferred_element_type="i4"),
        *(40 * whole(*shape, dtype="i1") for shape in ((2, 500), (500, 700))),
    ),
    "scales in groups": lambda: (
        lambda x, w, s: x @ (w.reshape(8, 64, 700) * s[:, None]).reshape(w.shape),
        *(whole(512), whole(512, 700, dtype="i1"), whole(8, 700)),
    ),
    "all pairs": lambda: (lambda a, b, v: abs(a[:, None] - b) @ v, whole(3000), whole(2000), whole(2000, 2)),
    "centred gram": lambda: (lambda x: (x - 1).T @ (x - 1), whole(30000, 5)),
    "small matrices": lambda: (lambda a, b: a @ b > a, whole(9000, 3, 3), whole(9000, 3, 3)),
    "gradients": lambda: (with_gradients, whole(2, 40, 33, 24), whole(3, 3, 1, 24)),
    "interior": lambda: (lambda x, w: jnp.convolve(x, w), whole(100000), whole(48)),
}


@pytest.mark.parametrize("name", KERNELS)
def test_a_kernel_gives_what_xla_gives_and_stores_no_operand(name):
    function, *arrays = KERNELS[name]()
    results, kernels, temporaries = run(function, *arrays)
    assert kernels == len(jax.tree.leaves(results))
    assert temporaries < 20_000
    jax.tree.map(np.testing.assert_array_equal, results, jax.jit(function)(*arrays))


@pytest.mark.parametrize(
    "shapes", [((8, 8), (8,)), ((300, 300), (300,)), ((2100, 2100), (2100,)), ((100, 300), (300, 100))], ids=str
)
def test_a_product_that_xla_is_good_at_is_left_to_it(shapes):
    assert run(jnp.matmul, *(whole(*shape) for shape in shapes))[1] == 0


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_weight_that_is_not_finite_meets_the_padding_as_under_xla(dtype):
    with jax.enable_x64():
        x, w = abs(whole(1, 30, 30, 4, dtype=dtype)) + 1, whole(3, 3, 1, 4, dtype=dtype)
        w = w.at[0, 0, 0, 0].set(np.inf).at[2, 1, 0, 1].set(np.nan)
        result, kernels, _ = run(depthwise, x, w)
        assert kernels == 1
        np.testing.assert_array_equal(result, jax.jit(depthwise)(x, w))


def test_a_sum_of_negative_zeros_is_zero():
    result, kernels, _ = run(jnp.matmul, jnp.full((3000, 3, 3), -1.0), jnp.zeros((3000, 3, 3)))
    assert kernels == 1
    assert not np.signbit(result).any()


@pytest.mark.parametrize("backend", ["tuned", "xla", "reference"])
@pytest.mark.parametrize("function", [jnp.matmul, lambda x, w: jnp.correlate(x.ravel(), w)[:: len(w)]])
def test_an_exact_product_is_rounded_once(function, backend):
    x, w = RNG.standard_normal((3, 20), np.float32), RNG.standard_normal(20, np.float32)
    x[:, 0], x[:, -1], w[-1] = 1e30, -1e30, w[0]
    module = hloreduce.parse(jax.jit(function).lower(x, w).as_text())
    expected = np.float32([math.fsum(row) for row in x.astype("f8") * w])
    np.testing.assert_array_equal(hloreduce.compile(module, backend=backend, exact=True)(x, w), expected)
