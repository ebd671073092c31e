"""Small reductions of the kinds that other compilers and libraries get wrong, on every back end."""

import ml_dtypes
import numpy as np
import pytest
from pass_support import BACKENDS, as_region, assert_same, jax_argmax, program, reduce, run

from hloreduce.ir.types import F64, I32, TensorType

INF, NAN = np.inf, np.nan
F16, BF16, F32 = np.float16, ml_dtypes.bfloat16, np.float32


def with_nan(size, dtype):
    """One row for each of several places of the NaN."""
    rows = np.ones((4, size), dtype)
    rows[range(4), [0, 1, size // 2, size - 1]] = NAN
    return rows


ZEROS = np.resize(F32([0.0, -0.0]), 4097)
RANDOM = np.random.default_rng(0).standard_normal((1, 3, 32, 64), F32)

#: name: (input, op, init, axes, result)
PLAIN = {
    "scalar": (np.int32(7), "maximum", -(2**31), [], 7),
    "no axes": (RANDOM, "add", 0, [], RANDOM),
    "empty product": (np.ones((3, 0), np.int16), "multiply", 1, [1], [1, 1, 1]),
    "empty sum": (np.ones((2, 0, 4), F32), "add", 0, [1], np.zeros((2, 4))),
    **{f"init once in {n}": (np.ones(n, F32), "add", 10, [0], n + 10) for n in (0, 1, 32, 33, 100, 8193)},
    "NaN in max": (with_nan(4096, F32)[2], "maximum", -INF, [0], NAN),
    "NaN in min": (with_nan(4096, F32)[3], "minimum", INF, [0], NAN),
    "NaN in rows": (with_nan(4096, F32), "maximum", -INF, [1], [NAN] * 4),
    "NaN in columns": (with_nan(16385, BF16).T, "minimum", INF, [0], [NAN] * 4),
    "NaN on either side": (F32([[NAN, 1], [2, NAN]]), "maximum", -INF, [1], [NAN, NAN]),
    "max of negative zeros": (np.full(8193, -0.0, F32), "maximum", -INF, [0], -0.0),
    "sum of negative zeros": (np.full(8193, -0.0, F32), "add", -0.0, [0], -0.0),
    "sum of negative zeros from +0": (np.full(8193, -0.0, F32), "add", 0.0, [0], 0.0),
    "max of zeros, +0 first": (ZEROS[:-1], "maximum", -INF, [0], 0.0),
    "max of zeros, -0 first": (ZEROS[1:], "maximum", -INF, [0], 0.0),
    "min of zeros, +0 first": (ZEROS[:-1], "minimum", INF, [0], -0.0),
    "min of zeros, -0 first": (ZEROS[1:], "minimum", INF, [0], -0.0),
    "min of infinities": (np.full(10, INF, F32), "minimum", INF, [0], INF),
    "integers wrap": (np.int32([2**31 - 1, 1]), "add", 0, [0], -(2**31)),
    "f16 sum": (np.full((1, 14, 2000), 3, F16), "add", 0, [2], np.full((1, 14), 6000)),
    "bf16 sum": (np.ones(10000, BF16), "add", 0, [0], 9984),
}


@pytest.mark.parametrize("backend", BACKENDS)
def test_plain_reductions(backend):
    def body(b, *inputs):
        pairs = zip(inputs, PLAIN.values(), strict=True)
        return [reduce(b, name, [x], [init], axes)[0] for x, (_, name, init, axes, _) in pairs]

    arrays = [np.asarray(case[0]) for case in PLAIN.values()]
    results = run(program(arrays, body), arrays, backend)
    for (name, (x, *_, expected)), actual in zip(PLAIN.items(), results, strict=True):
        assert_same(actual, np.asarray(expected, x.dtype), name)


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_first_extremum_wins(backend):
    def body(b, infinities, ties):
        least = reduce(b, jax_argmax("LT"), [infinities, b.iota(TensorType((10,), I32), 0)], [INF, 0], [0])
        greatest = reduce(b, jax_argmax("GT"), [ties, b.iota(TensorType((10,), I32), 0)], [-(2**31), 0], [0])
        return [*least, greatest[1]]

    arrays = [np.full(10, INF, F32), np.int32([2, 4, 3, 2, 4, 4, 3, 4, 4, 3])]
    assert run(program(arrays, body), arrays, backend) == [INF, 0, 1]


@pytest.mark.parametrize("backend", BACKENDS)
def test_sum_of_a_product_at_rank_7(backend):
    x, y = np.random.default_rng(0).standard_normal((2, 3, 1, 2, 2, 8, 8, 8), F32)
    module = program([x, y], lambda b, x, y: reduce(b, "add", [b.apply("multiply", x, y)], [0], [3]))
    np.testing.assert_allclose(*run(module, [x, y], backend), (x.astype(float) * y).sum(3), atol=1e-6)


@pytest.mark.parametrize("backend", BACKENDS)
def test_sum_of_a_broadcast(backend):
    x = np.arange(64, dtype=F32)
    module = program([x], lambda b, x: reduce(b, "add", [b.broadcast(x, (20000, 64), [1])], [0], [0]))
    assert_same(*run(module, [x], backend), x * 20000)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_long_sum_down_columns_keeps_growing(backend):
    x = np.ones((10_000_000, 4, 2), F32)
    module = program([x], lambda b, x: reduce(b, "add", [x], [0], [0, 1]))
    assert_same(*run(module, [x], backend), F32([4e7, 4e7]))


@pytest.mark.cpu
def test_a_cancelling_sum_has_the_same_bits_on_any_number_of_threads(fresh_python):
    script = """
        import os, sys
        if sys.argv[1] == "one" and hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        import numpy as np, hloreduce
        module = hloreduce.parse('''
          func.func @main(%x: tensor<4096000xf32>, %zero: tensor<f32>) -> tensor<f32> {
            %sum = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [0]
                : (tensor<4096000xf32>, tensor<f32>) -> tensor<f32>
            return %sum : tensor<f32>
          }''')
        x = (np.arange(4096000) - 2047999.5).astype(np.float32)
        for backend in "tuned", "xla", "reference":
            print(float(hloreduce.compile(module, backend=backend, device="cpu")(x, np.float32(0))).hex())
    """
    assert fresh_python(script, "one") == fresh_python(script, "all")


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("value", "total"), [(0.0, 0.0), (0.5, 5000.0)])
def test_a_splat_is_never_expanded(backend, value, total):
    module = program([], lambda b: reduce(b, "add", [b.constant(value, F64, (2_000_000, 100, 100))], [0], [1, 2]))
    assert_same(*run(module, [], backend), np.full(2_000_000, total))


def window(b, name, x, init, shape, **attributes):
    operands, types = [x, b.constant(init, x.element)], [TensorType(shape, x.element)]
    return b.op("stablehlo.reduce_window", operands, types, attributes, [as_region(name, [x.element])])[0]


@pytest.mark.parametrize("backend", BACKENDS)
def test_windows(backend):
    def body(b, counting, ones, halves):
        tiles, pairs = ({"window_dimensions": size, "window_strides": size} for size in [(2, 3), (2, 1)])
        return [
            window(b, "minimum", counting, 100, (2, 2), **tiles),
            window(b, "add", counting, 100, (2, 2), **tiles),
            window(b, "maximum", ones, -INF, (32, 255), **pairs, base_dilations=(1, 2)),
            window(b, "add", halves, 10, (1001,), window_dimensions=(5000,)),
        ]

    arrays = [np.arange(1, 25, dtype=F32).reshape(4, 6), np.ones((64, 128), F32), np.full(6000, 0.5, F16)]
    least, sums, dilated, moving = run(program(arrays, body), arrays, backend)
    assert_same(least, F32([[1, 4], [13, 16]]))
    assert_same(sums, F32([[130, 148], [202, 220]]))
    assert_same(dilated, np.tile(np.resize(F32([1, -INF]), 255), (32, 1)))
    assert_same(moving, np.full(1001, 2510, F16))
