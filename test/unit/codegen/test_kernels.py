"""Kernels on hand-built reductions: every layout, the promise of the same bits, and the launcher."""

import math
import platform
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import jax
import llvmlite.binding as llvm
import ml_dtypes
import numpy as np
import pytest
from kernel_support import build, compiled, kernel_assembly, reduction_of, run_kernel, run_reference, source, stage

import hloreduce
from hloreduce.codegen import cpu
from hloreduce.codegen.cpu.entry.xla import launcher_llvm
from hloreduce.codegen.cpu.machine import assembly
from hloreduce.ir.types import F32, UI32, scalar
from hloreduce.ir.views import View
from hloreduce.library.combiners import simple_monoid

SIZES = [1, 2, 3, 3, 4, 5, 6, 7, 8, 9, 12, 15, 16, 17, 18, 32, 33, 81, 130, 257, 1000, 4095, 4096, 8193, 32769, 300001]
DTYPES = [np.uint8, np.int8, np.int16, np.float32, np.float64, np.float16, ml_dtypes.bfloat16, np.bool_]
KINDS = ["sum", "fsum", "max", "argmin", "affine", "hash", "chain", "mixed"]
LAYOUTS = [
    ((70001,), (0,)),
    ((37, 5000), (1,)),
    ((5000, 81), (1,)),
    ((90000, 3), (1,)),
    ((90000, 3), (0,)),
    ((700, 1000), (0,)),
    ((40, 300, 33), (0, 2)),
    ((20, 3, 100, 81), (0, 2)),
]


def random_view(rng, sizes):
    """Padded, strided, permuted or broadcast."""
    strides, step = [0] * len(sizes), int(rng.choice([1, 1, 2]))
    for axis in rng.permutation(len(sizes)) if rng.random() < 0.5 else reversed(range(len(sizes))):
        if rng.random() > 0.15:
            strides[axis] = step
            step *= sizes[axis] + int(rng.choice([0, 0, 1]))
    return View(int(rng.integers(3)), tuple(strides))


def random_case(seed):
    rng = np.random.default_rng(seed)
    kind, sizes = KINDS[seed % len(KINDS)], (math.inf,)
    while math.prod(sizes) > (2000 if kind in ("hash", "mixed") else 600_000):
        sizes = tuple(int(size) for size in rng.choice(SIZES, rng.integers(1, 5)))
    axes = tuple(axis for axis in range(len(sizes)) if rng.random() < 0.5)
    view = random_view(rng, sizes) if rng.random() < 0.4 else View.row_major(sizes)
    dtype = DTYPES[rng.integers(len(DTYPES))]
    # Small whole numbers have one f32 sum in any order.
    x = rng.integers(0, 7 if kind == "fsum" else 256, view.last(sizes) + 1)
    x = (x < 2 if dtype is np.bool_ else x).astype(dtype)
    return build(kind, source(x), sizes, axes, view), x


def noise(shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def float_sum(x, axes, **changes):
    reduction = build("fsum", source(x), x.shape, axes)
    return run_kernel(reduction, x, schedule=replace(cpu.choose_schedule(reduction, cpu.Cpu.host()), **changes))[0]


@pytest.mark.parametrize("seed", range(200))
def test_any_layout_matches_the_reference(seed, vector_cpu):
    reduction, x = random_case(seed)
    for actual, expected in zip(run_kernel(reduction, x), run_reference(reduction, x), strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.fixture
def vector_cpu(seed, monkeypatch):
    """Every third case is compiled for 256-bit vectors, where the host can run those."""
    if seed % 3 == 0 and llvm.get_host_cpu_features().get("avx2"):
        monkeypatch.setenv("HLOREDUCE_CPU", "x86-64-v3")


@pytest.mark.parametrize(("sizes", "axes", "expected"), [((3, 0), (1,), [7, 7, 7]), ((0, 3), (1,), []), ((), (), 222)])
def test_boxes_with_no_points_or_no_axes(sizes, axes, expected):
    x = np.full(sizes, 5, np.uint32)
    assert run_kernel(build("hash", source(x), sizes, axes), x)[0].tolist() == expected


@pytest.mark.parametrize(("dtype", "value"), [(np.uint8, 255), (np.int8, -128), (np.int8, 127)])
@pytest.mark.parametrize(("shape", "axis"), [((100_000,), 0), ((5000, 64), 0), ((30_000, 3), 0)])
def test_byte_sums_do_not_overflow_their_narrow_accumulators(dtype, value, shape, axis):
    x = np.full(shape, value, dtype)
    assert (run_kernel(build("sum", source(x), shape, (axis,)), x)[0] == value * shape[axis]).all()


@pytest.mark.parametrize(("shape", "axes"), LAYOUTS)
def test_same_bits_however_the_work_is_shared(shape, axes):
    x = noise(shape)
    alone = float_sum(x, axes, chunk=0, grain=0)
    np.testing.assert_allclose(alone, x.sum(axes, np.float64), atol=2e-4, rtol=1e-6)
    for chunk in (1, 4, 32):
        assert float_sum(x, axes, chunk=chunk, grain=1).tobytes() == alone.tobytes()


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the widths are those of x86")
@pytest.mark.parametrize(("shape", "axes"), LAYOUTS)
def test_same_bits_at_every_vector_width(shape, axes, monkeypatch):
    x, features = noise(shape), llvm.get_host_cpu_features()
    expected = float_sum(x, axes)
    for name, feature, register in [("v2", "sse4.2", "xmm"), ("v3", "avx2", "ymm"), ("v4", "avx512vl", "zmm")]:
        target = cpu.Cpu("x86_64-unknown-linux-gnu", f"x86-64-{name}")
        assert f"%{register}" in kernel_assembly(build("fsum", source(x), shape, axes), target)
        if features[feature]:
            monkeypatch.setenv("HLOREDUCE_CPU", target.cpu)
            assert float_sum(x, axes).tobytes() == expected.tobytes()


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the levels are those of x86")
def test_f16_goes_to_xla_on_a_cpu_that_cannot_convert_it(monkeypatch):
    monkeypatch.setenv("HLOREDUCE_CPU", "x86-64-v2")
    x, total = np.ones(5000, np.float16), hloreduce.jit(lambda x: x.sum())
    with jax.default_device(jax.devices("cpu")[0]):
        assert total(x) == 5000
        assert "without F16C" in total.explain(x)


def test_a_level_that_the_host_lacks_is_refused(monkeypatch):
    monkeypatch.setenv("HLOREDUCE_CPU", "x86-64-v9")
    with pytest.raises(hloreduce.Error, match="HLOREDUCE_CPU is 'x86-64-v9'"):
        float_sum(noise((40,)), (0,))


@pytest.mark.parametrize("row", [(3,), (9,), (17,), (81,), (1025,), (5, 7), (40_000,)])
def test_a_row_gives_the_same_bits_in_any_batch(row):
    x, axes = noise((50, *row)), tuple(range(1, 1 + len(row)))
    whole = float_sum(x, axes)
    for count in (1, 3, 17):
        assert float_sum(x[-count:], axes).tobytes() == whole[-count:].tobytes()


def test_a_row_of_an_outer_product_gives_the_same_bits_in_any_batch():
    x, y = noise((40,)), noise((1000,))
    row_sums = hloreduce.jit(lambda x, y: (x[:, None] * y).sum(1))
    with jax.default_device(jax.devices("cpu")[0]):
        assert np.asarray(row_sums(x[:1], y)).tobytes() == np.asarray(row_sums(x, y))[:1].tobytes()


def test_a_sum_beside_a_left_fold_keeps_its_tree():
    x = np.full(1 << 20, 0.1, np.float32)
    fold, total = (build(kind, value, x.shape, (0,)) for value in [source(x)] for kind in ("hash", "fsum"))
    after_fold = stage(
        lambda b, _: b.inline(total.stages[0].map, []), simple_monoid("add", F32), carried=[scalar(UI32)]
    )
    (result, _) = run_kernel(reduction_of(x.shape, (0,), fold.stages[0], after_fold), x)
    np.testing.assert_allclose(result, x.sum(dtype=np.float64), rtol=1e-6)


@pytest.mark.parametrize(("shape", "axes"), LAYOUTS)
def test_subnormals_count(shape, axes):
    x = np.ones(shape, np.uint32).view(np.float32)
    assert (float_sum(x, axes).view(np.uint32) == math.prod(shape[axis] for axis in axes)).all()


@pytest.mark.parametrize("seed", range(14))
def test_kernels_compile_for_aarch64(seed):
    target = cpu.Cpu("aarch64-unknown-linux-gnu", "neoverse-n1")
    assert "hloreduce_launch" in kernel_assembly(random_case(seed)[0], target)


def test_the_launcher_compiles_for_aarch64():
    assert "FPCR" in assembly(launcher_llvm("aarch64"), cpu.Cpu("aarch64-unknown-linux-gnu", "generic"))


def test_a_result_large_enough_for_huge_pages_is_whole():
    x = np.arange(2 * 8_400_001, dtype=np.int32).reshape(2, -1)
    np.testing.assert_array_equal(hloreduce.reduce(x, "sum", 0), x[0] + x[1])


@pytest.mark.parametrize("rows", [1001, 1007])
def test_distant_rows_end_in_a_short_block(rows):
    x = np.random.default_rng(rows).integers(-(2**20), 2**20, (rows, 300), np.int32)
    x[-1, ::2] = -(2**20) - 1
    np.testing.assert_array_equal(run_kernel(build("sum", source(x), x.shape, (0,)), x)[0], x.sum(0))
    np.testing.assert_array_equal(run_kernel(build("argmin", source(x), x.shape, (0,)), x)[1], x.argmin(0))


def test_many_callers_at_once():
    shape = (64, 20_000)
    inputs = [np.full(shape, number, np.int32) for number in range(8)]
    reduction = build("chain", source(inputs[0]), shape, (0,))
    function = compiled(reduction, replace(cpu.choose_schedule(reduction, cpu.Cpu.host()), chunk=1, grain=1))

    def call_often(x):
        with jax.enable_x64(True):
            x = jax.device_put(x, jax.devices("cpu")[0])
            return {int(value) for _ in range(40) for value in np.unique(function(x)[0])}

    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(call_often, inputs))
    assert results == [{sum(64 * number * number ^ row for row in range(64))} for number in range(8)]
