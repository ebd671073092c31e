"""Building and reading ops as the author of a pass does."""

import numpy as np
import pytest

import hloreduce
from hloreduce import ir
from hloreduce.ir.nodes import Function

F32, F64, I32 = (ir.ELEMENT_TYPES[name] for name in ("f32", "f64", "i32"))
X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


def built(body):
    """What `body(b, x)` gives for `X`, once its ops have been verified, printed and parsed."""
    module = hloreduce.Module((Function("main", ir.build_region([ir.TensorType([2, 3, 4], F32)], body)),))
    assert hloreduce.parse(str(hloreduce.run_passes(module, [lambda same: same]))) == module
    return hloreduce.compile(module, backend="reference")(X)


def wide_sum():
    return ir.build_region([ir.TensorType([], F64)] * 2, lambda b, x, y: [b.apply("add", x, y)])


ROWS = ir.GatherDimensionNumbers(
    offset_dims=[1, 2], collapsed_slice_dims=[0], start_index_map=np.array([0]), index_vector_dim=1
)
CASES = {
    "reduce": (lambda b, x: b.reduce([x], [5], np.array([0, 2]), "add"), X.sum((0, 2)) + 5),
    "reduce with a wider body": (lambda b, x: b.reduce([x], [0], [1], wide_sum()), X.sum(1, np.float64)),
    "reduce of two": (
        lambda b, x: b.reduce(
            [x, x], [0, 9], [2], lambda b, p, q, r, s: [b.apply("add", p, r), b.apply("minimum", q, s)]
        )[1:],
        np.minimum(X.min(2), 9),
    ),
    "reduce_window": (
        lambda b, x: b.reduce_window(
            [x], [-1], [1, 1, 2], "maximum", window_strides=[1, 2, 2], padding=[[0, 0], [0, 0], [1, 0]]
        ),
        X[:, ::2, ::2],
    ),
    "dot_general": (lambda b, x: [b.dot_general(x, x, (([2], [2]), ([0], [0])))], X @ X.swapaxes(1, 2)),
    "dot_general by numbers": (
        lambda b, x: [
            b.dot_general(
                x, x, ir.DotDimensionNumbers(lhs_contracting_dimensions=[0], rhs_contracting_dimensions=[0]), F64
            )
        ],
        np.tensordot(X, X, (0, 0)).astype(np.float64),
    ),
    "reshape": (lambda b, x: [b.reshape(x, [-1, 4])], X.reshape(6, 4)),
    "transpose": (lambda b, x: [b.transpose(x, np.argsort([2, 0, 1]))], X.transpose(1, 2, 0)),
    "broadcast_in_dim": (lambda b, x: [b.broadcast_in_dim(x, [2, 5, 3, 4], [0, 2, 3])], np.repeat(X[:, None], 5, 1)),
    "an array as an operand": (lambda b, x: [b.apply("add", x, np.arange(4))], X + np.float32([0, 1, 2, 3])),
    "a list as a constant": (lambda b, x: [b.constant([[1, 2], [3, 4]], I32)], np.int32([[1, 2], [3, 4]])),
    "an array as a literal": (
        lambda b, x: b.op("stablehlo.constant", [], [ir.TensorType(np.array([2]), F32)], {"value": np.array([1, 2])}),
        np.float32([1, 2]),
    ),
    "lists as attributes": (
        lambda b, x: b.op(
            "stablehlo.gather",
            [x, b.constant([1], I32)],
            [ir.TensorType([1, 3, 4], F32)],
            {
                "dimension_numbers": ROWS,
                "slice_sizes": [np.int64(1), 3, 4],
                "my.notes": {"by": ["a", 1.5], "n": np.int8(1)},
            },
        ),
        X[1:],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_builder_infers_the_type(name):
    body, expected = CASES[name]
    np.testing.assert_array_equal(built(body), expected, strict=True)


def test_parsed_attributes():
    (op,) = hloreduce.parse("""func.func @f(%x: tensor<1x4x2xf32>, %k: tensor<3x2x2xf32>) {
      %y = stablehlo.convolution(%x, %k) dim_numbers = [b, 0, f]x[o, i, 0]->[f, b, 0], window = {reverse = [true]}
        {batch_group_count = 1, feature_group_count = 1, precision_config = [#stablehlo<precision HIGH>]}
        : (tensor<1x4x2xf32>, tensor<3x2x2xf32>) -> tensor<3x1x3xf32>
      return
    }""").walk()
    numbers = op.attributes["dimension_numbers"]
    assert isinstance(numbers, ir.ConvDimensionNumbers)
    assert (numbers.input_feature_dimension, numbers.kernel_spatial_dimensions, numbers.output_batch_dimension) == (
        2,
        (2,),
        1,
    )
    assert (op.attributes["window_reversal"], op.attributes["precision_config"].items) == ((True,), ("HIGH",))
