"""Short programs that once went wrong, each as a user wrote it: op by op under `enable`, and under `hloreduce.jit`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import hloreduce

pytestmark = pytest.mark.cpu

COMPLEX = np.where(np.arange(600) % 250 == 249, 0, 1e3 + 2e3j).astype(np.complex64)
CASES = {
    "a product of twos and halves": (jnp.prod, [np.tile(np.float32([2, 0.5]), 2000)], 1),
    "a complex product with zeros": (jnp.prod, [COMPLEX], 0),
    "updates that multiply": (
        lambda x, i: x.at[i].multiply(1.1),
        [np.float32([0, 1e-30]), np.arange(2048) % 2],
        [0, 1e-30 * 1.1**1024],
    ),
    "one crowded segment of a million": (
        lambda i: jax.ops.segment_sum(jnp.full(i.shape, 0.1), i, 1_000_000)[0],
        [np.zeros(4_000_000, np.int32)],
        400_000,
    ),
    "a sum without its NaN": (jax.jit(lambda y: (y * ~jnp.isnan(y)).sum()), [np.float32([1, np.nan, 3, 4])], 8),
}


@pytest.mark.parametrize("name", CASES)
def test_the_right_value(name):
    function, arrays, expected = CASES[name]
    np.testing.assert_allclose(hloreduce.jit(function)(*arrays), expected, rtol=1e-4)
    with hloreduce.enable():
        np.testing.assert_allclose(function(*map(jnp.asarray, arrays)), expected, rtol=1e-4)


def test_the_nearest_of_many_complex_points_needs_no_table_of_pairs():
    nearest = jax.jit(lambda z: abs(z[:, None] - z).argmin(1))
    with hloreduce.enable():
        compiled = nearest.lower(jax.ShapeDtypeStruct((20_000,), np.complex64)).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 20e6
