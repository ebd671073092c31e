"""Integer keys stand in for floats: every pair of neighbours in the order must still come out right."""

import jax
import numpy as np
import pytest

import hloreduce
from hloreduce.ir.types import BF16, F16, F32, F64

ARGMAX = """
func.func @main(%x: tensor<Nx2xT>) -> tensor<Nxi32> {
  %i = stablehlo.iota dim = 1 : tensor<Nx2xi32>
  %v = stablehlo.constant dense<START> : tensor<T>
  %z = stablehlo.constant dense<0> : tensor<i32>
  %r:2 = stablehlo.reduce(%x init: %v), (%i init: %z) across dimensions = [1]
    : (tensor<Nx2xT>, tensor<Nx2xi32>, tensor<T>, tensor<i32>) -> (tensor<NxT>, tensor<Nxi32>)
    reducer(%a: tensor<T>, %b: tensor<T>) (%p: tensor<i32>, %q: tensor<i32>) {
      %holds = stablehlo.compare DIRECTION, %a, %b : (tensor<T>, tensor<T>) -> tensor<i1>
      %nan = stablehlo.compare NE, %a, %a : (tensor<T>, tensor<T>) -> tensor<i1>
      %keep = stablehlo.or %holds, %nan : tensor<i1>
      %value = stablehlo.select %keep, %a, %b : tensor<i1>, tensor<T>
      %index = stablehlo.select %keep, %p, %q : tensor<i1>, tensor<i32>
      stablehlo.return %value, %index : tensor<T>, tensor<i32>
    }
  return %r#1 : tensor<Nxi32>
}"""


@pytest.mark.parametrize("backend", ["tuned", "xla"])
@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize("element", [F16, BF16, F32, F64], ids=str)
def test_argmax_of_every_pair_of_edge_values(element, largest, backend):
    unsigned, sign = f"u{element.bits // 8}", 1 << element.bits - 1
    infinity = int(np.array(np.inf, element.dtype).view(unsigned))
    least = 1 if backend == "tuned" else infinity & -infinity  # XLA may flush subnormals, so start at the normals
    magnitudes = [0, least, least + 1, infinity - 1, infinity, infinity + 1, infinity + 2, sign - 2, sign - 1]
    edges = np.array([*magnitudes, *(sign + each for each in magnitudes)], unsigned)
    x = np.stack(np.meshgrid(edges, edges), -1).reshape(-1, 2).view(element.dtype)
    text = ARGMAX.replace("START", hex(infinity + sign * largest)).replace("DIRECTION", "GE" if largest else "LE")
    module = hloreduce.parse(text.replace("Nx", f"{len(x)}x").replace("T>", f"{element}>"))
    assert "bitcast_convert" in str(hloreduce.run_passes(module, "tuned"))
    with np.errstate(invalid="ignore"):
        expected = (np.argmax if largest else np.argmin)(x.astype(np.float64), axis=1)
    np.testing.assert_array_equal(hloreduce.compile(module, backend=backend)(x), expected)


@pytest.mark.parametrize("kind", ["argmax", "argmin"])
@pytest.mark.parametrize(("dtype", "length"), [("i1", 256), ("u1", 13), ("i2", 127), ("u2", 33), ("f2", 81)])
def test_short_rows_pack_value_and_index_in_one_word(dtype, length, kind):
    rng = np.random.default_rng(0)
    x = rng.integers(256, size=(300, length * np.dtype(dtype).itemsize), dtype=np.uint8).view(dtype)
    x[:100] = np.where(rng.random((100, length)) < 0.98, x[:100, :1], x[:100])  # ties
    module = hloreduce.parse(jax.jit(lambda x: getattr(x, kind)(1)).lower(x).as_text())
    assert "shift_left" in str(hloreduce.run_passes(module, "tuned"))
    np.testing.assert_array_equal(hloreduce.compile(module)(x), getattr(x, kind)(1))
