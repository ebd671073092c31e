"""The reference's products, gathers, scatters, sorts and pads: against XLA where it is right, and by hand elsewhere."""

import functools

import jax
import ml_dtypes
import numpy as np
import pytest
from jax import lax

import hloreduce
from hloreduce import reference

BF16 = ml_dtypes.bfloat16


def run(text, *arrays, exact=False):
    """No op may go to XLA."""
    module = hloreduce.parse(text)
    return reference.run(module, "main", list(map(np.asarray, arrays)), foreign=None, on_check=None, exact=exact)


def whole(*shape, dtype=np.float32, below=5):
    """Small whole numbers, whose sums are the same in any order."""
    return np.random.default_rng(sum(shape)).integers(-below, below, shape).astype(dtype)


def conv(layouts, **options):
    return functools.partial(lax.conv_general_dilated, dimension_numbers=layouts, **options)


def dot(contracting, batch=((), ()), result=None):
    return lambda x, y: lax.dot_general(x, y, (contracting, batch), preferred_element_type=result)


def pooled(window, strides, padding):
    def gradient(x):
        y, back = jax.vjp(lambda x: lax.reduce_window(x, -np.inf, lax.max, window, strides, padding), x)
        return back(np.arange(y.size, dtype=np.float32).reshape(y.shape))[0]

    return gradient


WILD = np.float32([3, np.nan, -0.0, 0.0, -np.inf, 3, -np.nan, 1, 0.0, -0.0, np.inf])
IMAGES, BY_ROWS = ("NHWC", "HWIO", "NHWC"), ("CWN", "OIW", "WNC")
CASES = {
    "dot": (dot(((3, 0), (1, 2)), ((2,), (0,))), whole(2, 3, 4, 5), whole(4, 5, 2, 6)),
    "outer": (dot(((), ())), whole(3), whole(2)),
    "dot of nothing": (dot(((1,), (0,))), whole(3, 0), whole(0, 2)),
    "dot that wraps": (dot(((1,), (0,))), *(whole(*s, dtype=np.int32, below=2**31) for s in ((3, 9), (9, 2)))),
    "dot into i32": (dot(((1,), (0,)), result=np.int32), *(whole(9, 9, dtype=np.int8, below=128),) * 2),
    "dot of truths": (dot(((1,), (0,))), whole(4, 3) > 1, whole(3, 4) > 1),
    "complex dot": (dot(((0,), (0,))), np.complex64(whole(3, 2) * (1 + 2j)), np.complex64(whole(3, 4) * (2 - 1j))),
    "conv": (conv(IMAGES, window_strides=(2, 1), padding="SAME"), whole(2, 7, 6, 3), whole(3, 2, 3, 4)),
    "dilated conv": (
        conv(BY_ROWS, window_strides=(2,), padding=[(-1, 4)], lhs_dilation=(3,), rhs_dilation=(2,)),
        whole(2, 6, 3),
        whole(4, 2, 3),
    ),
    "feature groups": (
        conv(IMAGES, window_strides=(1, 1), padding="VALID", feature_group_count=3),
        whole(2, 4, 4, 6),
        whole(2, 2, 2, 9),
    ),
    "batch groups": (
        conv(IMAGES, window_strides=(1, 1), padding="VALID", batch_group_count=2),
        whole(6, 4, 3, 2),
        whole(2, 2, 2, 4),
    ),
    "conv with no spatial axis": (conv(("NC", "IO", "NC"), window_strides=(), padding=()), whole(2, 3), whole(3, 4)),
    "gather": (lambda x, i, j: x.at[i, :, j].get(mode="clip"), whole(4, 3, 5), *(whole(2, 3, dtype=np.int32),) * 2),
    "batched gather": (
        jax.vmap(lambda x, i: lax.dynamic_slice(x, (i, 1 - i), (2, 3)), in_axes=(1, 0)),
        whole(5, 4, 6),
        whole(4, dtype=np.int32),
    ),
    "scatter": (lambda x, i, y: x.at[:, i].add(y), whole(2, 4), whole(9, dtype=np.int32, below=7), whole(2, 9)),
    "long scatter": (lambda x, i, y: x.at[i].max(y), *(whole(n, dtype=np.int32, below=n) for n in (3, 99, 99))),
    "batched scatter": (
        jax.vmap(lambda x, i, y: x.at[i].multiply(y), in_axes=(1, 0, 0)),
        whole(4, 3),
        whole(3, 5, dtype=np.int32),
        whole(3, 5),
    ),
    "pooling": (pooled((2, 3), (1, 2), "SAME"), whole(5, 8, below=2)),
    "sort": (lambda x: lax.sort_key_val(x, np.arange(len(WILD))), WILD),
    "sort by two keys": (lambda *xs: lax.sort(xs, 1, num_keys=2), whole(2, 37, 3, below=2), whole(2, 37, 3)),
    "sort of nothing": (lax.sort, whole(3, 0)),
    "pad": (lambda x: lax.pad(x, np.float32(9), [(-1, 2, 1), (2, -3, 2), (0, 1, 0)]), whole(3, 4, 2)),
    "pad that keeps nothing": (lambda x: lax.pad(x, np.float32(9), [(-3, 2, 0)]), whole(3)),
    "concatenate": (lambda *xs: lax.concatenate(xs, 1), whole(2, 3), whole(2, 1)),
    "dynamic slice": (lambda x, i: lax.dynamic_slice(x, (i, i - 7), (2, 3)), whole(4, 9), np.int32(9)),
    "dynamic update": (lambda x, y, i: lax.dynamic_update_slice(x, y, (i, i)), whole(4, 9), whole(2, 3), np.int32(3)),
}


@pytest.mark.parametrize("name", CASES)
def test_it_agrees_with_xla(name):
    function, *arrays = CASES[name]
    lowered = jax.jit(function).lower(*arrays)
    expected = jax.tree.leaves(lowered.compile()(*arrays))
    for actual, wanted in zip(run(lowered.as_text(), *arrays), expected, strict=True):
        np.testing.assert_array_equal(actual, np.asarray(wanted), strict=True)


def scatter(inputs, indices, updates, body, lines, numbers=None, count=1):
    """`count` operands of one type. The body calls its arguments %a0, ... and %b0, ..., and its results %r0, ..."""
    numbers = numbers or "inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1"
    types = [f"tensor<{each}>" for each in (*[inputs] * count, indices, *[updates] * count)]
    result, scalar = f"tensor<{inputs.rpartition('x')[0]}x{body}>", f"tensor<{body}>"

    def each(text):
        return ", ".join(text.replace("N", str(n)) for n in range(count))

    return f"""func.func @main({", ".join(f"%x{n}: {type_}" for n, type_ in enumerate(types))}) -> ({each(result)}) {{
      %y:{count} = "stablehlo.scatter"({", ".join(f"%x{n}" for n in range(len(types)))}) ({{
      ^bb0({each(f"%aN: {scalar}")}, {each(f"%bN: {scalar}")}):
        {" ".join(f"%r{n} = stablehlo.{line} : {scalar}" for n, line in enumerate(lines))}
        stablehlo.return {each("%rN")} : {each(scalar)}
      }}) {{scatter_dimension_numbers = #stablehlo.scatter<{numbers}>}} : ({", ".join(types)}) -> ({each(result)})
      return {each("%y#N")} : {each(result)}
    }}"""


def test_a_scatter_works_in_the_type_of_its_body():
    text = scatter("1xi8", "4xi32", "4xi8", "i32", ["add %a0, %b0"])
    assert run(text, np.int8([0]), np.zeros(4, np.int32), np.int8([100] * 4))[0].tolist() == [400]


def test_each_result_of_a_scatter_rounds_once():
    text = scatter("1xbf16", "1000xi32", "1000xbf16", "bf16", ["add %a0, %b0", "subtract %a1, %b1"], count=2)
    zero, ones = np.zeros(1, BF16), np.ones(1000, BF16)
    assert [x.tolist() for x in run(text, zero, zero, np.zeros(1000, np.int32), ones, ones)] == [[1000], [-1000]]


def test_a_scatter_keeps_the_order_of_its_updates():
    text = scatter("2xi32", "40xi32", "40xi32", "i32", ["subtract %b0, %a0", "maximum %b1, %b1"], count=2)
    start, updates = np.int32([1, 2]), whole(40, dtype=np.int32)
    differences, last = run(text, start, start, np.zeros(40, np.int32), updates, updates)
    assert (differences.tolist(), last.tolist()) == ([1 + sum(updates[1::2]) - sum(updates[::2]), 2], [updates[-1], 2])


def test_a_scatter_through_index_vectors_of_length_zero():
    text = scatter(
        "1xi32", "4x0xi32", "4xi32", "i32", ["add %a0, %b0"], "inserted_window_dims = [0], index_vector_dim = 1"
    )
    assert run(text, np.int32([100]), np.zeros((4, 0), np.int32), np.int32([2, 3, 4, 5]))[0].tolist() == [114]


@pytest.mark.parametrize(
    ("indices", "expected"), [(np.int64([-1, 2]), [2, 0, 3]), (np.uint64([2**64 - 1, 2]), [0, 0, 3])]
)
def test_a_scatter_drops_only_the_elements_outside(indices, expected):
    numbers = "update_window_dims = [1], scatter_dims_to_operand_dims = [0], index_vector_dim = 1"
    text = scatter("3xi32", f"2x{'u' * (indices.dtype.kind == 'u')}i64", "2x2xi32", "i32", ["add %a0, %b0"], numbers)
    assert run(text, np.zeros(3, np.int32), indices, np.int32([[1, 2], [3, 4]]))[0].tolist() == expected


def test_an_exact_scatter():
    text = scatter("1xf32", "3xi32", "3xf32", "f32", ["add %a0, %b0"])
    assert run(text, np.float32([0]), np.zeros(3, np.int32), np.float32([1e30, 1, -1e30]), exact=True)[0] == 1


@pytest.mark.parametrize(
    ("padding", "operand", "expected"),
    [
        (0, [0, 9, 0, 0], [0, 257, 0, 0]),
        (0, [5, 5, 5, 5], [256, 1, 0, 0]),  # the first of equal elements wins
        (2, [-1, -1, -1, -1], [257, 0, 0, 0]),  # padding never does
        (3, [0, 9, 0, 0], [1, 0, 0, 0]),  # and a window of padding alone is dropped
    ],
)
def test_select_and_scatter(padding, operand, expected):
    text = f"""func.func @main(%x: tensor<4xbf16>, %source: tensor<2xbf16>, %init: tensor<bf16>) -> tensor<4xf32> {{
      %y = "stablehlo.select_and_scatter"(%x, %source, %init) ({{
      ^bb0(%a: tensor<bf16>, %b: tensor<bf16>):
        %keep = stablehlo.compare GE, %a, %b : (tensor<bf16>, tensor<bf16>) -> tensor<i1>
        stablehlo.return %keep : tensor<i1>
      }}, {{
      ^bb0(%a: tensor<f32>, %b: tensor<f32>):
        %sum = stablehlo.add %a, %b : tensor<f32>
        stablehlo.return %sum : tensor<f32>
      }}) {{window_dimensions = array<i64: 3>, padding = dense<[[{padding}, {-padding}]]> : tensor<1x2xi64>}}
        : (tensor<4xbf16>, tensor<2xbf16>, tensor<bf16>) -> tensor<4xf32>
      return %y : tensor<4xf32>
    }}"""
    assert run(text, np.array(operand, BF16), np.array([256, 1], BF16), np.zeros((), BF16))[0].tolist() == expected


def test_a_product_rounds_once():
    text = """func.func @main(%x: tensor<2xf64>, %y: tensor<2xf64>) -> tensor<f32> {
      %z = stablehlo.dot_general %x, %y, contracting_dims = [0] x [0] : (tensor<2xf64>, tensor<2xf64>) -> tensor<f32>
      return %z : tensor<f32>
    }"""
    assert run(text, np.float64([1e8 + 1, -1e8]), np.ones(2))[0] == 1


def test_a_reversed_window():
    text = """func.func @main(%x: tensor<1x3x1xi32>, %k: tensor<2x1x1xi32>) -> tensor<1x2x1xi32> {
      %y = stablehlo.convolution(%x, %k) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {reverse = [true]}
        {batch_group_count = 1 : i64, feature_group_count = 1 : i64}
        : (tensor<1x3x1xi32>, tensor<2x1x1xi32>) -> tensor<1x2x1xi32>
      return %y : tensor<1x2x1xi32>
    }"""
    assert run(text, np.int32([[[1], [2], [3]]]), np.int32([[[1]], [[10]]]))[0].ravel().tolist() == [12, 23]


@pytest.mark.parametrize("direction", ["LT", "GT", "GE"])
def test_a_sort_by_any_comparator_is_a_permutation(direction):
    text = f"""func.func @main(%x: tensor<50xf32>) -> tensor<50xf32> {{
      %y = "stablehlo.sort"(%x) ({{
      ^bb0(%a: tensor<f32>, %b: tensor<f32>):
        %less = stablehlo.compare {direction}, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
        stablehlo.return %less : tensor<i1>
      }}) : (tensor<50xf32>) -> tensor<50xf32>
      return %y : tensor<50xf32>
    }}"""
    x = whole(50)
    np.testing.assert_array_equal(run(text, x)[0], np.sort(x)[:: 1 if direction == "LT" else -1])
    x[::7] = np.nan
    np.testing.assert_array_equal(np.sort(run(text, x)[0]), np.sort(x))
