"""Kernels that write whole tensors: every layout, however the work is shared, within their buffers."""

import re
import threading
from dataclasses import replace

import numpy as np
import pytest
from kernel_support import build, reduction_of, run_kernel, run_reference, source, stage
from test_kernels import LAYOUTS, noise, random_case, vector_cpu  # noqa: F401
from test_sweeps import call

from hloreduce.codegen import cpu
from hloreduce.ir.builder import build_region
from hloreduce.ir.reduction import Reduction
from hloreduce.ir.types import F32, I1, I32, I64, TensorType
from hloreduce.ir.views import LOAD, View
from hloreduce.library.combiners import simple_monoid

pytestmark = pytest.mark.cpu


def with_emit(reduction, body, reduced):
    """`reduction` with its first `reduced` results, and what `body` gives at each point."""
    emit = build_region([value.type for stage in reduction.stages[-1:] for value in stage.finish.returns], body)
    emitted = (TensorType(reduction.sizes, value.element) for value in emit.returns)
    return replace(reduction, result_types=(*reduction.result_types[:reduced], *emitted), emit=emit)


@pytest.mark.parametrize("seed", range(64))
def test_any_layout_matches_the_reference(seed, vector_cpu):  # noqa: F811
    reduction, x = random_case(1000 + seed)
    load = next(op for region in reduction.regions for op in region.ops if op.name == LOAD)
    if seed % 5 == 0:
        reduction = Reduction(reduction.sizes, (), (), ())

    def body(b, *carried):
        total = b.apply(
            "add", b.convert(View.of(load).read(b, load), I64), View.row_major(reduction.sizes).index(b, I64)
        )
        for value in carried:
            total = b.apply("xor", total, b.convert(value, I64))
        return [b.convert(total, I32), b.convert(b.apply("and", total, 4), I1)]

    reduction = with_emit(reduction, body, seed % 2)
    for actual, expected in zip(call(reduction, x, at_end=seed % 4 > 0), run_reference(reduction, x), strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)


def shares(x, axes):
    value = source(x)

    def power(b):
        return b.apply("exponential", View.row_major(x.shape).load(b, value))

    total = reduction_of(x.shape, axes, stage(lambda b: [power(b)], simple_monoid("add", F32)))
    return with_emit(total, lambda b, total: [b.apply("divide", power(b), total)], 1)


@pytest.mark.parametrize(("shape", "axes"), [*LAYOUTS, ((2100, 1008), (1,)), ((3, 21, 34_000), (1,))])
def test_same_bits_with_a_stash_or_in_pieces(shape, axes):
    x = noise(shape)
    reduction = shares(x, axes)
    usual, expected = cpu.choose_schedule(reduction, cpu.Cpu.host()), np.exp(x.astype(np.float64))
    _, first = run_kernel(reduction, x)
    np.testing.assert_allclose(first, expected / expected.sum(axes, keepdims=True), rtol=2e-6)
    for changes in {"chunk": 0, "pieces": 0}, {"chunk": 2, "pieces": 7}:
        assert call(reduction, x, schedule=replace(usual, stash=0, **changes))[1].tobytes() == first.tobytes()


def test_an_expensive_value_is_computed_once_where_the_row_fits():
    def multiply_adds(length):
        return len(
            re.findall("llvm.fma.*%", cpu.kernel_llvm(shares(np.empty((64, length), np.float32), (1,)), cpu.Cpu.host()))
        )

    assert 0 < multiply_adds(1 << 12) < multiply_adds(1 << 20)
    assert cpu.choose_schedule(shares(np.empty((64, 1 << 12), np.float32), (1,)), cpu.Cpu.host()).stash == 1


@pytest.mark.parametrize(("sizes", "axes"), [((3, 0), (1,)), ((0, 3), (1,)), ((), ()), ((1, 1), (0,))])
def test_boxes_with_no_points_or_one(sizes, axes):
    x = np.full(sizes, 5, np.int32)
    reduction = with_emit(build("sum", source(x), sizes, axes), lambda b, total: [b.apply("add", total, 1)], 1)
    for actual, expected in zip(run_kernel(reduction, x), run_reference(reduction, x), strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)


def test_a_kernel_with_much_scratch_runs_on_a_small_stack():
    x, results = noise((2, 100_000)), []
    reduction = shares(x, (1,))
    schedule = replace(cpu.choose_schedule(reduction, cpu.Cpu.host()), chunk=0, pieces=0, stash=1, grain=0)
    cpu.compile_kernel(reduction, cpu.Cpu.host(), schedule)
    usual = threading.stack_size(128 << 10)
    try:
        (thread := threading.Thread(target=lambda: results.extend(call(reduction, x, schedule=schedule)))).start()
    finally:
        threading.stack_size(usual)
    thread.join()
    np.testing.assert_allclose(results[1].sum(1, np.float64), 1, rtol=1e-6)
