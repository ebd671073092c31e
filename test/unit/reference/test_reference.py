"""The reference interpreter, against hand arithmetic and Python's integers and fractions."""

import itertools
import math
import warnings
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

import hloreduce
from hloreduce import reference
from hloreduce.ir.builder import build_region
from hloreduce.ir.check_ops import Check
from hloreduce.ir.diagnostics import ProgramWarning
from hloreduce.ir.nodes import Function, Module, Value
from hloreduce.ir.ops import OPS
from hloreduce.ir.types import (
    BF16,
    ELEMENT_OF_DTYPE,
    ELEMENT_TYPES,
    F16,
    F32,
    F64,
    I1,
    I8,
    I32,
    Kind,
    TensorType,
    scalar,
)

NAN, INF = math.nan, math.inf


def run(module, *arguments, foreign=None, on_check=None, exact=False):
    module = hloreduce.parse(module) if isinstance(module, str) else module
    return reference.run(module, "main", arguments, foreign=foreign, on_check=on_check, exact=exact)


def evaluate(body, *arrays):
    """`body(builder, *scalars)` at each point of `arrays`."""
    region = build_region([scalar(ELEMENT_OF_DTYPE[x.dtype]) for x in arrays], lambda *xs: [body(*xs)])
    return reference.evaluate_region(region, arrays)[0]


def apply(name, dtype, *operands):
    return evaluate(lambda b, *xs: b.apply(name, *xs), *(np.array(x, dtype) for x in operands))


def convert(values, dtype, element):
    return evaluate(lambda b, x: b.convert(x, element), np.array(values, dtype))


def reduce(body, x, init, dimensions, *, element=None, exact=False):
    """A `stablehlo.reduce` of one input, whose body is `body(builder, left, right)` on `element`."""
    source = ELEMENT_OF_DTYPE[x.dtype]
    element = element or source
    result = TensorType(tuple(n for axis, n in enumerate(x.shape) if axis not in dimensions), element)
    region = build_region([scalar(element)] * 2, lambda *xs: [body(*xs)])

    def main(b, *operands):
        return b.op("stablehlo.reduce", operands, [result], {"dimensions": tuple(dimensions)}, [region])

    module = Module((Function("main", build_region([TensorType(x.shape, source), scalar(source)], main)),))
    return run(module, x, np.array(init, x.dtype), exact=exact)[0]


def op(name):
    return lambda b, left, right: b.apply(name, left, right)


def same_bits(actual, expected):
    return actual.tobytes() == np.array(expected, actual.dtype).tobytes()


# Elementwise ops


def truncated(a, b):
    return math.trunc(Fraction(a, b))


INTEGER_RULES = {
    "add": lambda a, b, bits: a + b,
    "subtract": lambda a, b, bits: a - b,
    "multiply": lambda a, b, bits: a * b,
    "maximum": lambda a, b, bits: max(a, b),
    "divide": lambda a, b, bits: truncated(a, b) if b else -1,
    "remainder": lambda a, b, bits: a - b * truncated(a, b) if b else a,
    "power": lambda a, b, bits: pow(a, b, 2**bits) if b >= 0 else a ** (b % 2) if abs(a) == 1 else 0,
    "shift_left": lambda a, b, bits: a << b if 0 <= b < bits else 0,
    "shift_right_logical": lambda a, b, bits: a % 2**bits >> b if 0 <= b < bits else 0,
    "shift_right_arithmetic": lambda a, b, bits: wrap(a, bits, True) >> (b if 0 <= b < bits else bits),
    "not": lambda a, b, bits: ~a,
    "popcnt": lambda a, b, bits: (a % 2**bits).bit_count(),
    "count_leading_zeros": lambda a, b, bits: bits - (a % 2**bits).bit_length(),
}


def wrap(value, bits, signed):
    offset = 2 ** (bits - 1) if signed else 0
    return (value + offset) % 2**bits - offset


@pytest.mark.parametrize("type_name", ["i4", "ui4", "i8", "ui8", "i32", "ui32", "i64", "ui64"])
@pytest.mark.parametrize("name", INTEGER_RULES)
def test_integer_ops_follow_xla(name, type_name):
    element = ELEMENT_TYPES[type_name]
    (low, high), bits, signed = element.bounds, element.bits, element.kind is Kind.SIGNED
    marks = sorted({wrap(n, bits, signed) for n in (low, low + 1, high, -3, -1, 0, 1, 2, 3, 7, bits - 1, bits)})
    left, right = zip(*itertools.product(marks, marks), strict=True)
    actual = apply(name, element.dtype, *(left, right)[: OPS[f"stablehlo.{name}"].arity])
    assert actual.dtype == element.dtype
    assert actual.tolist() == [
        wrap(INTEGER_RULES[name](a, b, bits), bits, signed) for a, b in zip(left, right, strict=True)
    ]


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
def test_float_corners(dtype):
    assert same_bits(apply("maximum", dtype, [0.0, -0.0, -0.0], [-0.0, 0.0, -0.0]), [0.0, 0.0, -0.0])
    assert same_bits(apply("minimum", dtype, [0.0, -0.0, 0.0], [-0.0, 0.0, 0.0]), [-0.0, -0.0, 0.0])
    assert np.isnan(apply("maximum", dtype, [NAN, 1], [1, NAN])).all()
    assert same_bits(apply("sign", dtype, [-0.0, 0.0, -3, INF]), [-0.0, 0.0, -1, 1])
    assert same_bits(apply("round_nearest_afz", dtype, [-2.5, -0.25, 0.5, 1.5, INF]), [-3, -0.0, 1, 2, INF])
    assert same_bits(apply("remainder", dtype, [5.5, -5.5], [-2, 2]), [1.5, -1.5])
    assert same_bits(apply("logistic", dtype, [-INF, 0, INF]), [0, 0.5, 1])


@pytest.mark.parametrize("row", [row for row in OPS.values() if row.elementwise], ids=lambda row: row.name)
def test_every_elementwise_op_gives_the_same_on_scalars_and_arrays(row):
    special = "convert", "select", "compare", "uniform_quantize", "uniform_dequantize", "bitcast_convert"
    elements = [e for e in ELEMENT_TYPES.values() if e.kind in row.kinds and not row.name.endswith(special)]
    for element in [e for e in elements if row.name != "stablehlo.complex" or e in (F32, F64)]:
        x = np.ones(3, element.dtype)

        def body(b, *xs):
            return b.op(row.name, xs, [xs[0].type])[0] if row.name == "chlo.square" else b.apply(row.name[10:], *xs)

        whole, one = evaluate(body, *[x] * row.arity), evaluate(body, *[x[0, ...]] * row.arity)
        assert (whole.shape, one.shape, one.dtype) == ((3,), (), whole.dtype)
        assert whole[1].tobytes() == one.tobytes()


def test_total_order():
    values = np.array([-NAN, -INF, -1, -0.0, 0.0, 1e-45, INF, NAN], np.float32)
    attributes = {"comparison_direction": "LT", "compare_type": "TOTALORDER"}
    less = evaluate(lambda b, *xs: b.op("stablehlo.compare", xs, [scalar(I1)], attributes)[0], values[:, None], values)
    assert (less == np.triu(np.ones((8, 8), bool), 1)).all()


@pytest.mark.parametrize("type_name", ["i4", "i8", "ui8", "i32", "i64", "ui64"])
def test_floats_saturate_into_integers(type_name):
    element = ELEMENT_TYPES[type_name]
    low, high = element.bounds
    actual = convert([NAN, INF, -INF, 1e30, -1e30, 2.9, -0.9, high + 1.0], np.float32, element)
    assert actual.tolist() == [0, high, low, high, low, 2, 0, high]


def test_narrowing_rounds_once():
    assert convert([1 + 2**-8 + 2**-40, 1 + 2**-8, 1e300], np.float64, BF16).tolist() == [1 + 2**-7, 1, INF]
    assert convert([1 + 2**-11 + 2**-40, -1 - 3 * 2**-11 + 2**-40], np.float64, F16).tolist() == [
        1 + 2**-10,
        -1 - 2**-10,
    ]
    assert convert([2**62 + 2**54 + 1, -(2**62) - 2**54], np.int64, BF16).tolist() == [2**62 + 2**55, -(2**62)]


def test_bitcast_between_widths_puts_the_low_bits_first():
    text = """func.func @main(%x: tensor<2xui32>) -> (tensor<2x4xui8>, tensor<ui64>, tensor<2x8xui4>) {
      %bytes = stablehlo.bitcast_convert %x : (tensor<2xui32>) -> tensor<2x4xui8>
      %whole = stablehlo.bitcast_convert %x : (tensor<2xui32>) -> tensor<ui64>
      %nibbles = stablehlo.bitcast_convert %x : (tensor<2xui32>) -> tensor<2x8xui4>
      return %bytes, %whole, %nibbles : tensor<2x4xui8>, tensor<ui64>, tensor<2x8xui4>
    }"""
    octets, whole, nibbles = run(text, np.array([0x04030201, 0xF0], np.uint32))
    assert octets.tolist() == [[1, 2, 3, 4], [0xF0, 0, 0, 0]]
    assert whole == 0xF0_04030201
    assert nibbles.tolist() == [[1, 0, 2, 0, 3, 0, 4, 0], [0, 15, 0, 0, 0, 0, 0, 0]]


def test_quantization_per_axis_rounds_to_even_and_saturates():
    q = "tensor<2x3x!quant.uniform<i8:f32:0, {0.5:5, 2.0:-100}>>"
    text = f"""func.func @main(%x: tensor<2x3xf32>) -> ({q}, tensor<2x3xf32>) {{
      %q = stablehlo.uniform_quantize %x : (tensor<2x3xf32>) -> {q}
      %y = stablehlo.uniform_dequantize %q : ({q}) -> tensor<2x3xf32>
      return %q, %y : {q}, tensor<2x3xf32>
    }}"""
    codes, reals = run(text, np.array([[0.75, 0.25, 1000], [1, 3, -1000]], np.float32))
    assert codes.tolist() == [[6, 6, 127], [-100, -98, -128]]
    assert reals.tolist() == [[0.5, 0.5, 61], [0, 4, -56]]


# Reductions


def test_init_counts_once_on_the_left():
    assert reduce(op("add"), np.ones(33, np.float32), 10, [0]) == 43
    assert reduce(lambda b, left, right: left, np.ones((3, 5), np.int32), 7, [0, 1]) == 7
    assert reduce(op("add"), np.ones((2, 0), np.int32), 7, [1]).tolist() == [7, 7]
    assert reduce(op("add"), np.ones(2, np.int32), 7, []).tolist() == [8, 8]


@pytest.mark.parametrize("size", [1, 2, 3, 6, 7, 11, 33])
def test_elements_keep_their_row_major_order(size):
    def first_nonzero(b, left, right):
        return b.select(b.compare("NE", left, 0), left, right)

    x = np.random.default_rng(size).integers(-2 * size, 9, (3, 40, size)).clip(0)
    rows = x.transpose(1, 0, 2).reshape(40, -1)
    assert reduce(first_nonzero, x, 0, [2, 0]).tolist() == [next(filter(None, row), 0) for row in rows]


def test_narrow_floats_accumulate_in_f32_and_bodies_may_widen():
    assert reduce(op("add"), np.ones(10000, ml_dtypes.bfloat16), 0, [0]) == 9984
    assert reduce(op("add"), np.array([60000, 60000, -60000], np.float16), 0, [0]) == 60000
    assert reduce(op("add"), np.full(300, 100, np.int8), -1, [0], element=I32) == 29999


@pytest.mark.parametrize("exact", [False, True])
def test_a_splat_is_never_expanded(exact):
    ones = np.broadcast_to(np.float16(1), (10**6, 10**6 + 1, 999))
    assert set(reduce(op("add"), ones, 5, [1, 2], element=F64, exact=exact)[::9999]) == {(10**6 + 1) * 999 + 5}


def test_a_broken_body_warns_and_folds_from_the_left():
    with pytest.warns(ProgramWarning, match=r"not associative.*f\(f\(a, b\), c\) = "):
        assert reduce(op("subtract"), np.arange(6).reshape(2, 3), 100, [1, 0]) == 85


@pytest.mark.parametrize("element", [F16, BF16, F32, F64], ids=str)
def test_exact_sums_round_once(element):
    info = ml_dtypes.finfo(element.dtype)
    eps, most, least = float(info.eps), float(info.max), float(info.smallest_subnormal)
    cases = [
        ([1, eps / 2, 0, 0], 1),
        ([1, eps / 2, least, 0], 1 + eps),
        ([-1 - eps, -eps / 2, least, 0], -1 - eps),
        ([most, most, least, -most], most),
        ([most, least, -most, least], 2 * least),
        ([most, most, 0, 0], INF),
        ([most, most, -INF, 0], -INF),
        ([INF, -INF, 0, 0], NAN),
        ([-0.0] * 4, -0.0),
        ([-1, 1, -0.0, -0.0], 0.0),
    ]
    rows, sums = zip(*cases, strict=True)
    assert same_bits(reduce(op("add"), np.array(rows).astype(element.dtype), -0.0, [1], exact=True), sums)
    assert reduce(op("add"), np.array([most, 1], element.dtype), -most, [0], exact=True) == 1


def test_exact_sums_the_parts_of_complex_numbers():
    assert (
        reduce(op("add"), np.complex64([2**40 + 1j, 1 + 2**40 * 1j, -(2**40) * (1 + 1j)]), 1j, [0], exact=True)
        == 1 + 2j
    )


def test_exact_refuses_a_float_product():
    with pytest.raises(hloreduce.Error, match="float product"):
        reduce(op("multiply"), np.ones(3), 1, [0], exact=True)


def test_windows_hold_init_in_padding_and_holes():
    text = """func.func @main(%x: tensor<4xi32>, %init: tensor<i32>) -> tensor<3xi32> {
      %r = "stablehlo.reduce_window"(%x, %init) ({
      ^bb0(%a: tensor<i32>, %b: tensor<i32>):
        %s = stablehlo.add %a, %b : tensor<i32>
        stablehlo.return %s : tensor<i32>
      }) {window_dimensions = array<i64: 2>, window_strides = array<i64: 2>, base_dilations = array<i64: 2>,
          window_dilations = array<i64: 3>, padding = dense<[[-1, 2]]> : tensor<1x2xi64>}
        : (tensor<4xi32>, tensor<i32>) -> tensor<3xi32>
      return %r : tensor<3xi32>
    }"""
    # The padded input is _ 2 _ 3 _ 4 _ _, and the windows take places 0 and 3, 2 and 5, 4 and 7.
    assert run(text, np.array([1, 2, 3, 4], np.int32), np.array(100, np.int32))[0].tolist() == [203, 204, 300]


@pytest.mark.parametrize(("type_name", "size", "total"), [("f8E5M2", 16, 8), ("f8E5M2", 40, 40), ("f32", 32, 32)])
def test_only_short_windows_round_at_every_step(type_name, size, total):
    element = ELEMENT_TYPES[type_name]
    region = build_region([scalar(element)] * 2, single("add"))

    def main(b, *xs):
        return b.op(
            "stablehlo.reduce_window", xs, [TensorType((1,), element)], {"window_dimensions": (size,)}, [region]
        )

    module = Module((Function("main", build_region([TensorType((size,), element), scalar(element)], main)),))
    assert run(module, np.ones(size, element.dtype), np.zeros((), element.dtype))[0].tolist() == [total]


def test_bodies_may_call_capture_and_sit_inside_loops():
    text = """
    func.func private @add(%a: tensor<i32>, %b: tensor<i32>) -> tensor<i32> {
      %s = stablehlo.add %a, %b : tensor<i32>
      return %s : tensor<i32>
    }
    func.func @main(%x: tensor<3xi32>, %fee: tensor<i32>, %limit: tensor<i32>) -> tensor<i32> {
      %total = "stablehlo.while"(%fee) ({
      ^bb0(%t: tensor<i32>):
        %more = stablehlo.compare LT, %t, %limit : (tensor<i32>, tensor<i32>) -> tensor<i1>
        stablehlo.return %more : tensor<i1>
      }, {
      ^bb0(%t: tensor<i32>):
        %r = "stablehlo.reduce"(%x, %t) ({
        ^bb0(%a: tensor<i32>, %b: tensor<i32>):
          %s = func.call @add(%a, %b) : (tensor<i32>, tensor<i32>) -> tensor<i32>
          %u = stablehlo.add %s, %fee : tensor<i32>
          stablehlo.return %u : tensor<i32>
        }) {dimensions = array<i64: 0>} : (tensor<3xi32>, tensor<i32>) -> tensor<i32>
        stablehlo.return %r : tensor<i32>
      }) : (tensor<i32>) -> tensor<i32>
      return %total : tensor<i32>
    }"""
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert run(text, np.array([1, 2, 3], np.int32), np.array(10, np.int32), np.array(100, np.int32)) == [118]


def test_a_foreign_op_in_a_body_goes_to_the_caller():
    def body(b, left, right):
        return b.op("other.digits", [left, right], [left.type])[0]

    region = build_region([scalar(I32)] * 2, lambda *xs: [body(*xs)])
    types = [TensorType((2, 3), I32), scalar(I32)]
    main = build_region(
        types, lambda b, *xs: b.op("stablehlo.reduce", xs, [TensorType((2,), I32)], {"dimensions": (1,)}, [region])
    )
    arguments = np.array([[1, 2, 3], [4, 5, 6]], np.int32), np.array(9, np.int32)
    (result,) = run(Module((Function("main", main),)), *arguments, foreign=lambda op, xs: [xs[0] * 10 + xs[1]])
    assert result.tolist() == [9123, 9456]


# The search for a counterexample


def logaddexp(b, x, y):
    gap = b.apply("negate", b.apply("abs", b.apply("subtract", x, y)))
    return [b.apply("add", b.apply("maximum", x, y), b.apply("log_plus_one", b.apply("exponential", gap)))]


def affine(b, scale, shift, next_scale, next_shift):
    return [b.apply("multiply", scale, next_scale), b.apply("add", b.apply("multiply", shift, next_scale), next_shift)]


def welford(b, count, mean, squares, other_count, other_mean, other_squares):
    total, delta = b.apply("add", count, other_count), b.apply("subtract", other_mean, mean)
    share = b.apply("divide", b.convert(other_count, F32), b.apply("maximum", b.convert(total, F32), 1))
    step = b.apply("multiply", delta, share)
    spread = b.apply("multiply", b.apply("multiply", delta, step), b.convert(count, F32))
    return [total, b.apply("add", mean, step), b.apply("add", b.apply("add", squares, other_squares), spread)]


def online_softmax(b, top, total, other_top, other_total):
    new = b.apply("maximum", top, other_top)
    pairs = (top, total), (other_top, other_total)
    terms = [b.apply("multiply", s, b.apply("exponential", b.apply("subtract", m, new))) for m, s in pairs]
    return [new, b.apply("add", *terms)]


def jax_argmax(b, x, i, y, j):
    pick = b.apply("or", b.compare("GT", x, y), b.compare("NE", x, x))
    tie = b.apply("and", b.compare("EQ", x, y), b.compare("LT", i, j))
    return [b.select(pick, x, y), b.select(b.apply("or", pick, tie), i, j)]


def subtract_on_ties(b, x, i, y, j):
    index = b.select(b.compare("EQ", x, y), b.apply("subtract", i, j), b.select(b.compare("GT", x, y), i, j))
    return [b.apply("maximum", x, y), index]


def saturating_add(b, x, y):
    low, high = x.element.bounds
    wide = [b.convert(each, ELEMENT_TYPES["i64"]) for each in (x, y)]
    return [b.convert(b.apply("clamp", low, b.apply("add", *wide), high), x.element)]


def greater(b, x, y):
    return [b.select(b.compare("GT", x, y), x, y)]


def wraps_to_larger(b, x, y):
    return [b.select(b.compare("GT", b.apply("subtract", x, y), 0), x, y)]


def single(name):
    return lambda b, x, y: [b.apply(name, x, y)]


ASSOCIATIVE = {
    **{f"{n} {e}": ([e], single(n)) for n in ("add", "multiply", "maximum") for e in (F16, F32, F64, I8, I1)},
    "complex product": ([ELEMENT_TYPES["complex<f32>"]], single("multiply")),
    "logaddexp": ([BF16], logaddexp),
    "affine floats": ([F32, F32], affine),
    "affine integers": ([I32, I32], affine),
    "welford": ([F32, F32, F32], welford),
    "welford with an integer count": ([I32, F32, F32], welford),
    "online softmax": ([F32, F32], online_softmax),
    "argmax": ([F32, I32], jax_argmax),
    "greater integer": ([I32], greater),
    "unsigned saturating add": ([ELEMENT_TYPES["ui8"]], saturating_add),
    "hypot": ([F32], lambda b, *xs: [b.apply("sqrt", b.apply("add", *(b.apply("multiply", x, x) for x in xs)))]),
}
BROKEN = {
    **{f"{n} {e}": ([e], single(n)) for n in ("subtract", "divide", "power") for e in (F16, F64, I8)},
    "average": ([F32], lambda b, x, y: [b.apply("multiply", b.apply("add", x, y), 0.5)]),
    "slow decay": ([F32], lambda b, x, y: [b.apply("add", b.apply("multiply", x, 0.9999), y)]),
    "absolute sum": ([F32], lambda b, x, y: [b.apply("abs", b.apply("add", x, y))]),
    "sum of squares": ([F32], lambda b, x, y: [b.apply("add", x, b.apply("multiply", y, y))]),
    "float sum with a far ceiling": ([F32], lambda b, x, y: [b.apply("minimum", b.apply("add", x, y), 1e9)]),
    "integer sum with a far ceiling": ([I32], lambda b, x, y: [b.apply("minimum", b.apply("add", x, y), 123456)]),
    "saturating i8": ([I8], saturating_add),
    "saturating i32": ([I32], saturating_add),
    "greater float": ([F32], greater),
    "greater float beside a sum": ([F32, F32], lambda b, x, s, y, t: [*greater(b, x, y), b.apply("add", s, t)]),
    "comparison that overflows": ([ELEMENT_TYPES["i64"]], wraps_to_larger),
    "only on ties": ([F32, I32], subtract_on_ties),
    "nand": ([I1], lambda b, x, y: [b.apply("not", b.apply("and", x, y))]),
}


@pytest.mark.parametrize("name", [*ASSOCIATIVE, *BROKEN])
def test_the_search_tells_associative_bodies_from_broken_ones(name):
    elements, body = (ASSOCIATIVE | BROKEN)[name]
    found = reference.find_counterexample(build_region(list(map(scalar, elements)) * 2, body))
    assert (found is not None) == (name in BROKEN), found


def test_the_search_samples_captured_values_unless_they_are_known():
    factor = Value(scalar(I32))
    body = build_region([scalar(I32)] * 2, lambda b, x, y: [b.apply("add", b.apply("multiply", x, factor), y)])
    assert reference.find_counterexample(body) is not None
    assert reference.find_counterexample(body, {factor: np.array(1, np.int32)}) is None


# Checks


@pytest.mark.parametrize(
    ("check", "actual", "expected", "holds"),
    [
        (Check("value"), -0.0, 0.0, True),
        (Check("value"), NAN, NAN, False),
        (Check("bits"), -0.0, 0.0, False),
        (Check("bits"), NAN, NAN, True),
        (Check("near", atol=0.1), 1.0625, 1, True),
        (Check("near", atol=0.1), 1.125, 1, False),
        (Check("near", rtol=0.1), 108, 100, True),
        (Check("near", rtol=0.1), 1, INF, False),
        (Check("near"), NAN, -NAN, True),
        (Check("near"), -INF, -INF, True),
        (Check("ulp", max_ulp=1), 1 + 2**-10, 1, True),
        (Check("ulp", max_ulp=1), 1 + 2**-9, 1, False),
        (Check("ulp", max_ulp=2), 2**-24, -(2**-24), True),
        (Check("ulp", max_ulp=1), 2**-24, -(2**-24), False),
        (Check("ulp", max_ulp=3), 65504, INF, False),
        (Check("ulp", min_ulp=1, max_ulp=3), 1, 1, False),
    ],
)
def test_checks(check, actual, expected, holds):
    assert (reference.check_failure(check, np.float16(actual), np.float16(expected)) is None) == holds


def test_a_failed_check_names_the_first_difference():
    actual = np.array([[1, 1, 1], [1, 2.5, 3]], np.float32)
    failure = reference.check_failure(Check("near", atol=1e-3), actual, np.broadcast_to(np.float32(1), (2, 3)))
    assert failure == "at index [1, 1]: got 2.5, expected 1.0 within 0.001"
