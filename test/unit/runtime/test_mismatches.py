"""Where XLA, NumPy and the StableHLO specification part, and what XLA would crash on."""

import re

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from pass_support import BACKENDS, assert_same, program, reduce, run

import hloreduce
from hloreduce.ir.ops import OPS
from hloreduce.ir.types import ELEMENT_TYPES, I1, Kind, TensorType

INF, NAN = np.inf, np.nan
INTEGERS = [element for element in ELEMENT_TYPES.values() if element.kind in Kind.INTEGER]


def one_op(name, operands, result, attributes=""):
    arguments = ", ".join(f"%x{i}: {type_}" for i, type_ in enumerate(operands))
    names = ", ".join(f"%x{i}" for i in range(len(operands)))
    return hloreduce.parse(f"""func.func @main({arguments}) -> {result} {{
      %r = "stablehlo.{name}"({names}) {{{attributes}}} : ({", ".join(operands)}) -> {result}
      return %r : {result}
    }}""")


def edge_pairs(element):
    low, high = element.bounds
    values = {low, low + 1, high, 0, 1, 2, 3, 7, 31, 32, 33, 63, 64, 70, 1025, 2**33 + 5, -1, -2, -3, -64}
    values = sorted(value for value in values if low <= value <= high)
    return [(x, y) for x in values for y in values]


def integer_ops(element):
    """The specification, in Python's integers. A division by zero is as XLA documents it."""
    bits, count = element.bits, 1 << element.bits

    def quotient(x, y):
        return abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1) if y else -1

    def signed(x):
        return (x + count // 2) % count - count // 2

    return {
        "add": lambda x, y: x + y,
        "subtract": lambda x, y: x - y,
        "multiply": lambda x, y: x * y,
        "maximum": max,
        "minimum": min,
        "divide": quotient,
        "remainder": lambda x, y: x - quotient(x, y) * y,
        "power": lambda x, y: pow(x, y, count) if y >= 0 else x ** (y % 2) if abs(x) == 1 else 0,
        "shift_left": lambda x, y: x << min(y % count, bits),
        "shift_right_logical": lambda x, y: x % count >> min(y % count, bits),
        "shift_right_arithmetic": lambda x, y: signed(x) >> min(y % count, bits),
        "negate": lambda x, _: -x,
        "not": lambda x, _: ~x,
        "popcnt": lambda x, _: (x % count).bit_count(),
        "count_leading_zeros": lambda x, _: bits - (x % count).bit_length(),
    } | ({"abs": lambda x, _: abs(x), "sign": lambda x, _: (x > 0) - (x < 0)} if element.kind is Kind.SIGNED else {})


@pytest.mark.parametrize("element", INTEGERS, ids=str)
def test_integer_ops_at_their_edges(element):
    pairs, rules, low = edge_pairs(element), integer_ops(element), element.bounds[0]
    arrays = [np.array(each, element.dtype) for each in zip(*pairs, strict=True)]
    module = program(arrays, lambda b, *xs: [b.apply(name, *xs[: OPS[f"stablehlo.{name}"].arity]) for name in rules])
    for backend in "xla", "reference":
        for (name, rule), actual in zip(rules.items(), run(module, arrays, backend), strict=True):
            expected = [(rule(x, y) - low) % (1 << element.bits) + low for x, y in pairs]
            assert [int(each) for each in actual] == expected, (name, backend)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_large_exponent_in_a_reduction_and_beside_it(backend):
    def body(b, x, y):
        fixed = b.apply("power", x, 70)
        return [*reduce(b, "maximum", [b.apply("power", x, y)], [-(2**31)], [1]), fixed]

    arrays = [np.int32([[0], [3]]).repeat(5000, 1), np.int32([[64], [70]]).repeat(5000, 1)]
    fused, alone = run(program(arrays, body), arrays, backend)
    assert fused.view(np.uint32).tolist() == alone[:, 0].view(np.uint32).tolist() == [0, pow(3, 70, 2**32)]


INEXACT = [each for each in ELEMENT_TYPES.values() if each.kind in Kind.FLOAT | Kind.COMPLEX and each.bits != 6]


@pytest.mark.parametrize("element", INEXACT, ids=str)
def test_xla_runs_every_op_that_the_verifier_accepts(element):
    is_complex = element.kind is Kind.COMPLEX
    part = ELEMENT_TYPES[f"f{element.bits // 2}"] if is_complex else element
    others = {"is_finite": I1, "abs": part, "real": part, "imag": part}
    skipped = "convert", "compare", "select", "complex", "uniform_quantize"  # these need more than one type
    rows = [r for r in OPS.values() if r.elementwise and element.kind in r.kinds and not r.name.endswith(skipped)]

    def body(b, x, y):
        types = (TensorType(x.shape, others.get(row.name.partition(".")[2], element)) for row in rows)
        return [b.op(row.name, [x, y, x][: row.arity], [type_])[0] for row, type_ in zip(rows, types, strict=True)]

    arrays = [(np.array(each) * (1 + 0.25j if is_complex else 1)).astype(element.dtype) for each in ([1, 1], [1, 2])]
    module, tolerance = program(arrays, body), min(8 * float(element.finfo.eps), 1)
    for row, *pair in zip(rows, run(module, arrays, "xla"), run(module, arrays, "reference"), strict=True):
        np.testing.assert_allclose(*(each.astype(complex) for each in pair), tolerance, err_msg=row.name)


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_sign_of_a_complex_number(backend):
    x, type_ = np.complex64([3 + 4j, 0, complex(NAN, 1), complex(INF, NAN)]), "tensor<4xcomplex<f32>>"
    (signs,) = run(one_op("sign", [type_], type_), [x], backend)
    np.testing.assert_allclose(signs.view(np.float32), [0.6, 0.8, 0, 0, NAN, NAN, NAN, NAN], 1e-6)


def test_a_complex_remainder_is_refused():
    with pytest.raises(hloreduce.Error, match="not defined on elements of type complex"):
        one_op("remainder", ["tensor<complex<f32>>"] * 2, "tensor<complex<f32>>")


@pytest.mark.parametrize("groups", ["0x0", "0x1"])
def test_an_all_to_all_among_no_devices_is_refused(groups):
    attributes = "split_dimension = 0 : i64, concat_dimension = 0 : i64, split_count = 1 : i64"
    attributes += f", replica_groups = dense<> : tensor<{groups}xi64>"
    with pytest.raises(hloreduce.Error, match=r"2:\d+: error.*all_to_all"):
        run(one_op("all_to_all", ["tensor<2xf32>"], "tensor<2xf32>", attributes), [np.float32([1, 2])], "tuned")


@pytest.mark.cpu
def test_running_out_of_memory_after_the_call_has_returned(fresh_python):
    script = """
        import resource, hloreduce, jax, jax.numpy as jnp, numpy as np
        def far_apart(x):
            return jnp.sort(x * jax.lax.iota(np.float32, 1 << 30))[::1 << 20]
        module = hloreduce.parse(jax.jit(far_apart).lower(np.float32(1)).as_text())
        executable, x = hloreduce.compile(module, backend="xla"), np.float32(1)
        resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))
        try:
            executable.fetch(x)
        except hloreduce.Error as error:
            print(error)
    """
    assert re.search("out of memory|RESOURCE_EXHAUSTED", fresh_python(script), re.IGNORECASE)


@pytest.mark.parametrize("ddof", [2, 3, 5])
@pytest.mark.parametrize(("nan", "function"), [("propagate", jnp.var), ("omit", jnp.nanvar)])
def test_the_gradient_of_a_variance_with_few_degrees_of_freedom(ddof, nan, function):
    x = np.float32([1, 2, 4])
    actual = jax.grad(lambda x: hloreduce.reduce(x, "var", ddof=ddof, nan=nan))(x)
    np.testing.assert_allclose(actual, jax.jit(jax.grad(lambda x: function(x, ddof=ddof)))(x), 1e-6)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("x", [np.int8([[1, -1], [0, 0], [0, 16]]), np.float32([[1, -1], [0, INF], [1e-30, 1e-30]])])
@pytest.mark.parametrize("kind", ["sum", "prod"])
def test_a_boolean_total_is_one_of_booleans(kind, x, backend):
    x = np.tile(x, 20)
    assert_same(hloreduce.reduce(x, kind, 1, dtype=bool, backend=backend), getattr(np, kind)(x, 1, dtype=bool))


@pytest.mark.parametrize(
    ("flag", "x", "word"), [(jax.debug_nans, [INF, -INF], "nan"), (jax.debug_infs, [3e38] * 2, "inf")]
)
def test_the_search_for_a_nan_names_the_reduction_that_made_it(flag, x, word):
    function, array = hloreduce.jit(lambda x: jnp.abs(hloreduce.reduce(x, "sum"))), jnp.float32(x)
    with (
        flag(True),
        pytest.raises(FloatingPointError, match=rf"^invalid value \({word}\) encountered in hloreduce.reduce"),
    ):
        function(array)


# Quantized types


def codes(shape, parameters):
    return f"tensor<{shape}x!quant.uniform<{parameters}>>"


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("name", "dtype"), [("bf16", ml_dtypes.bfloat16), ("f16", np.float16)])
def test_each_step_of_quantizing_rounds_to_the_expressed_type(name, dtype, backend):
    x, scale = np.append(1.05, np.linspace(-30, 45, 4000)).astype(dtype), dtype(0.3)
    type_ = codes(x.size, f"u8:{name}, 0.3:100")
    (quantized,) = run(one_op("uniform_quantize", [f"tensor<{x.size}x{name}>"], type_), [x], backend)
    assert_same(quantized, np.rint((x / scale + dtype(100)).astype(float)).astype(np.uint8))
    assert quantized[0] == 104
    real = (quantized.astype(np.int32) - 100).astype(dtype) * scale
    expected = np.clip(np.rint((real * real / scale + dtype(100)).astype(float)), 0, 255).astype(np.uint8)
    assert_same(*run(one_op("multiply", [type_] * 2, type_), [quantized] * 2, backend), expected)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("name", "dtype"), [("f32", np.float32), ("f64", np.float64)])
def test_quantizing_truly_divides_beside_a_tie(name, dtype, backend):
    scales = dtype([0.3, 0.7, 0.11])
    ties = (np.arange(-100, 100, dtype=dtype)[:, None] + 0.5) * scales
    x = np.concatenate([ties, np.nextafter(ties, INF), np.nextafter(ties, -INF)])
    for element, scale in ((f"i8:{name}, 0.3", scales[0]), (f"i8:{name}:1, {{0.3, 0.7, 0.11}}", scales)):
        (quantized,) = run(one_op("uniform_quantize", [f"tensor<600x3x{name}>"], codes("600x3", element)), [x], backend)
        assert_same(quantized, np.clip(np.rint(x / scale), -128, 127).astype(np.int8))


@pytest.mark.parametrize("backend", BACKENDS)
def test_codes_are_finite_and_compare_as_floats(backend):
    type_, x, y = codes(2, "i8:f16, 1000.0"), np.int8([-2, 127]), np.int8([-1, 3])
    assert run(one_op("is_finite", [type_], "tensor<2xi1>"), [x], backend)[0].all()
    for kind in "SIGNED", "UNSIGNED", "TOTALORDER":
        attributes = "comparison_direction = #stablehlo<comparison_direction LT>"
        attributes += f", compare_type = #stablehlo<comparison_type {kind}>"
        module = one_op("compare", [type_] * 2, "tensor<2xi1>", attributes)
        assert run(module, [x, y], backend)[0].tolist() == [True, False]


ROWS, COLUMNS = codes("2x2", "i8:f32:0, {0.5, 2.0}"), codes("2x2", "i8:f32:1, {0.5, 2.0}")
WHOLE = codes("2x2", "i8:f32, 0.5")
SWAP, KEEP = "permutation = array<i64: 1, 0>", "broadcast_dimensions = array<i64: 0, 1>"
ALL = "start_indices = array<i64: 0, 0>, limit_indices = array<i64: 2, 2>, strides = array<i64: 1, 1>"


@pytest.mark.parametrize(
    ("op", "message"),
    [
        (("multiply", [ROWS] * 2, ROWS), "with one scale"),
        (("negate", [WHOLE], ROWS), "with one scale"),
        (("slice", [ROWS], ROWS, ALL), "with one scale"),
        (("add", [ROWS, COLUMNS], ROWS), "add_c5"),
        (("add", [ROWS, WHOLE], WHOLE), "add_c5"),
        (("add", [WHOLE] * 2, ROWS), "add_c5"),
        (("add", [WHOLE, codes("2x2", "u8:f32, 0.5")], WHOLE), "one storage type"),
        (("abs", [WHOLE], codes("2x2", "i8<-127:127>:f32, 0.5")), "one storage type"),
        (("transpose", [ROWS], ROWS, SWAP), "transpose_c1"),
        (("transpose", [ROWS], WHOLE, SWAP), "transpose_c1"),
        (("broadcast_in_dim", [ROWS], ROWS.replace("2.0", "3.0"), KEEP), "broadcast_in_dim_c6"),
        (("reshape", [ROWS], COLUMNS), "reshape_c3"),
    ],
)
def test_a_quantized_op_that_breaks_a_constraint_is_refused(op, message):
    with pytest.raises(hloreduce.Error, match=message):
        one_op(*op)


@pytest.mark.parametrize(
    ("op", "expected"),
    [
        (("add", [ROWS, WHOLE], ROWS), [[8, 16], [15, 20]]),
        (("transpose", [ROWS], COLUMNS, SWAP), [[4, 12], [8, 16]]),
        (("broadcast_in_dim", [ROWS], ROWS, KEEP), [[4, 8], [12, 16]]),
        (("reshape", [ROWS], codes("1x2x2", "i8:f32:1, {0.5, 2.0}")), [[[4, 8], [12, 16]]]),
    ],
)
def test_the_ops_that_take_a_scale_along_an_axis(op, expected):
    assert run(one_op(*op), [np.int8([[4, 8], [12, 16]])] * len(op[1]), "tuned")[0].tolist() == expected


@pytest.mark.cpu
@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32])
def test_a_kernel_divides_integers_just_short_of_a_multiple(dtype):
    low, high, rng = np.iinfo(dtype).min, np.iinfo(dtype).max, np.random.default_rng(0)
    y = rng.integers(low, high, (64, 100), endpoint=True) >> rng.integers(np.iinfo(dtype).bits, size=(64, 100))
    y += y == 0
    x = np.clip(rng.choice([low, high], y.shape) // y * y + rng.integers(-1, 2, y.shape), low, high)
    rest = np.fmod(x, y)
    sums = hloreduce.jit(lambda *both: [f(*both).sum(1, dtype=dtype) for f in (jax.lax.div, jax.lax.rem)])
    arrays = x.astype(dtype), y.astype(dtype)
    assert not re.search(r" (divide|remainder)\(| reduce\(", sums.lower(*arrays).compile().as_text())
    np.testing.assert_array_equal(sums(*arrays), np.sum([(x - rest) // y, rest], 2).astype(dtype))
