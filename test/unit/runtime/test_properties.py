"""Compiled reductions agree with the reference, on shapes and values that hypothesis searches and shrinks."""

import itertools
import math

import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pass_support import assert_same

import hloreduce

#: Around the widths of vectors, and the lengths of blocks and chunks.
SIZES = (0, 1, 15, 16, 17, 18, 32, 33, 4095, 4096, 8192, 8193, 16385, 32769)
DTYPES = (np.float32, np.float16, ml_dtypes.bfloat16, np.int8, np.uint8, np.int32)
EXTREMES = ("max", "min", "argmax", "argmin")


@st.composite
def shapes_and_axes(draw):
    """Up to eight axes, of which one is from the grid."""
    shape = draw(st.lists(st.sampled_from([2, 1, 3]), max_size=8))
    if shape:
        fitting = [size for size in SIZES if size * math.prod(shape) <= 200_000]
        shape[draw(st.integers(0, len(shape) - 1))] = draw(st.sampled_from(fitting))
    return tuple(shape), tuple(axis for axis in range(len(shape)) if not draw(st.booleans()))


@pytest.mark.parametrize("backend", ["tuned", "xla"])
@settings(max_examples=10)
@given(layout=shapes_and_axes(), dtype=st.sampled_from(DTYPES), extreme=st.sampled_from(EXTREMES))
def test_any_shape_agrees_with_the_reference(backend, layout, dtype, extreme):
    """Small whole numbers have one sum in any order."""
    shape, axes = layout
    x = np.random.default_rng(0).integers(-9, 10, shape).astype(dtype) if shape else np.ones((), dtype)
    kinds = ["sum", *[extreme] * all(shape[axis] for axis in axes)]
    actual = hloreduce.jit(lambda x: [hloreduce.reduce(x, kind, axes) for kind in kinds], backend=backend)(x)
    for kind, result in zip(kinds, actual, strict=True):
        assert_same(result, hloreduce.reduce(jnp.asarray(x), kind, axes, backend="reference"), kind)


@pytest.mark.cpu
@pytest.mark.parametrize(("shape", "axis"), [((3, 33), 1), ((18, 17), 0), ((8193,), 0)])
@settings(max_examples=30)
@given(data=st.data())
def test_extremes_of_any_floats_agree_with_the_reference(shape, axis, data):
    """With ties, both zeros, subnormals, infinities and NaN, at any place."""
    x = data.draw(arrays(np.float32, shape))
    for kind, array in itertools.product(EXTREMES, (x, jnp.asarray(x))):
        assert_same(hloreduce.reduce(array, kind, axis), hloreduce.reduce(array, kind, axis, backend="reference"), kind)


@pytest.mark.cpu
@settings(max_examples=30)
@given(x=arrays(np.float32, 4095))
def test_an_exact_sum_of_any_floats_agrees_with_the_reference(x):
    assert_same(hloreduce.reduce(x, "sum", exact=True), hloreduce.reduce(x, "sum", exact=True, backend="reference"))


@pytest.mark.cpu
@settings(max_examples=30)
@given(x=arrays(np.float32, 32769, elements=st.floats(-(2.0**100), 2.0**100, width=32)))
def test_the_error_of_a_sum_grows_with_the_log_of_its_length(x):
    """A lane rounds at most 33 times in a row, and the rest is a tree."""
    roundings = 33 + math.ceil(math.log2(x.size))
    error = abs(float(hloreduce.reduce(x, "sum")) - math.fsum(x.tolist()))
    assert error <= roundings * 2.0**-24 * math.fsum(abs(x).tolist())
