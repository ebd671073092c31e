"""Arrays that live outside JAX: the results that they give, and that a call lets go of them before it returns."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import hloreduce
from hloreduce.compat import acl, miopen

SIZE = 1 << 21
SUM_AND_INPUT = """
func.func @main(%x: tensor<2x1048576xf32>) -> (tensor<f32>, tensor<2x1048576xf32>) {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %sum = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [0, 1]
    : (tensor<2x1048576xf32>, tensor<f32>) -> tensor<f32>
  return %sum, %x : tensor<f32>, tensor<2x1048576xf32>
}"""


class Foreign:
    """An array of a library that speaks only DLPack."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__, self.dtype = array.__dlpack__, array.__dlpack_device__, array.dtype


def ones(past=0):
    """A buffer that starts `past` bytes after a multiple of 64."""
    memory = np.empty(SIZE * 4 + 128, np.uint8)
    buffer = memory[-memory.ctypes.data % 64 + past :][: SIZE * 4].view(np.float32)
    buffer[:] = 1
    return buffer.reshape(2, -1)


@pytest.mark.parametrize("kind", ["sum", "prod", "mean", "var", "std", "median", "min", "argmax", "any"])
@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint16, np.int32, np.uint64, np.float16, np.float32, np.float64])
@pytest.mark.parametrize("axis", [None, 1])
def test_types_are_numpys(kind, dtype, axis):
    x = np.array([[1, 0, 2], [3, 1, 1]]).astype(dtype)
    found, expected = hloreduce.reduce(x, kind, axis, backend="reference"), getattr(np, kind)(x, axis)
    assert (type(found), found.dtype) == (type(expected), expected.dtype)


@pytest.mark.parametrize("backend", ["tuned", "xla", "reference"])
def test_nothing_is_narrowed(backend):
    x = 1.7e9 + np.array([1.0, 2, 6])
    assert (x - hloreduce.reduce(x, "mean", backend=backend)).tolist() == [-2, -1, 3]
    assert hloreduce.reduce(np.full(100_000, 30_000, np.int16), "sum", backend=backend) == 3_000_000_000
    for kind in "mean", "median":
        assert hloreduce.reduce(np.full(3, 16_777_217, np.int32), kind, backend=backend).item() == 16_777_217


def test_the_input_decides_whose_array_the_result_is():
    x = np.arange(6, dtype=np.int32).reshape(2, 3)
    for given in x, x.tolist(), Foreign(x), Foreign(jnp.asarray(x, jnp.bfloat16)):
        values, indices = hloreduce.reduce(given, "max", 1, indices=True)
        assert (type(values), indices.dtype, values.flags.writeable) == (np.ndarray, np.int64, True)
        assert values.tolist() == [2, 5]
    assert type(hloreduce.reduce(x, "sum", where=jnp.asarray(x > 2))) is np.int64
    assert type(acl.reduction_operation(x, 0, "sum")) is np.ndarray
    for result in hloreduce.reduce(jnp.asarray(x), "sum"), acl.reduction_operation(jnp.asarray(x), 0, "sum"):
        assert isinstance(result, jax.Array)
        assert result.dtype == np.int32


def test_a_numpy_array_is_reduced_at_once_under_a_trace():
    lengths = np.array([1, 2], np.int32)
    assert jax.jit(lambda: jnp.zeros(hloreduce.reduce(lengths, "sum")))().shape == (3,)
    assert jax.jit(lambda first: hloreduce.reduce(lengths, "sum", initial=first))(4) == 7


def module_sum(**options):
    compiled = hloreduce.compile(hloreduce.parse(SUM_AND_INPUT), **options)
    return lambda x: compiled(x)[0]


CALLS = {
    "reduce": lambda: lambda x: hloreduce.reduce(x, "sum"),
    "reduce on xla": lambda: lambda x: hloreduce.reduce(x, "sum", backend="xla"),
    "reduce of DLPack": lambda: lambda x: hloreduce.reduce(Foreign(x), "sum"),
    "prior": lambda: lambda x: hloreduce.reduce(jnp.zeros(x.shape), "sum", (), beta=SIZE, prior=x),
    "module": module_sum,
    "module on a device": lambda: module_sum(device=jax.devices()[0]),
    "miopen": lambda: lambda x: miopen.reduce_tensor(x, (1, 1), "min", alpha=SIZE),
    "jit of DLPack": lambda: lambda x: hloreduce.jit(jnp.sum)(Foreign(x)),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_buffer_may_be_filled_again_at_once(name):
    call, buffer = CALLS[name](), ones(past=16 * (name == "module"))
    for _ in range(4):
        buffer[:] = 1
        result = call(buffer)
        buffer[-1, -1024:] = 0
        assert np.all(np.asarray(result) == SIZE)


@pytest.mark.parametrize("backend", ["tuned", "reference"])
def test_no_result_is_a_view_of_an_argument(backend):
    buffer = ones()
    _, same = hloreduce.compile(hloreduce.parse(SUM_AND_INPUT), backend=backend)(buffer)
    buffer[:] = 0
    assert np.asarray(same).all()
