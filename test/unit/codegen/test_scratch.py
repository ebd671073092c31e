"""Scratch memory is given back, stays in step with the result, and may run out."""

import mmap
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pytest
from kernel_support import build, run_kernel, source
from walk_support import forms, fused

import hloreduce
from hloreduce.codegen import cpu
from hloreduce.codegen.cpu.plan.build import plan_form
from hloreduce.ir.segments import Segments
from hloreduce.ir.sweeps import Scan, Slide, Windows
from hloreduce.ir.views import View

pytestmark = pytest.mark.cpu


def swept(kind, x, sweep):
    return replace(build(kind, source(x), x.shape, (), View.row_major(x.shape)), sweep=sweep)


def rolling_maximum(x, width):
    return run_kernel(swept("max", x, Windows((Slide(x.size, x.size, width, low=width - 1),))), x)[0]


@pytest.mark.skipif(not Path("/proc/self/statm").exists(), reason="resident memory is read from /proc")
def test_a_wide_window_keeps_nothing():
    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE

    x = np.arange(100, dtype=np.float32)
    rolling_maximum(x, 50)
    before = resident()
    np.testing.assert_array_equal(rolling_maximum(x, 30_000_000), x)
    assert resident() - before < 40 << 20  # the window has 120 MB


def test_running_out_of_memory_is_an_error():
    x = np.arange(100, dtype=np.float32)
    with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match="ran out of host memory"):
        rolling_maximum(x, 1 << 58)
    np.testing.assert_array_equal(rolling_maximum(x, 50), x)


def test_a_large_batch_of_segments_shares_its_tables():
    function = jax.vmap(lambda values, ids: jax.ops.segment_sum(values, ids, 2))
    rng = np.random.default_rng(0)
    values, ids = rng.integers(0, 99, (20_000, 13)).astype(np.float32), rng.integers(0, 2, (20_000, 13), np.int32)
    (form,) = forms(fused(function, values, ids), Segments)
    assert plan_form(form, cpu.Cpu.host()).scratch_bytes <= 1 << 16
    expected = np.stack([(values * (ids == segment)).sum(1) for segment in (0, 1)], 1)
    for exact in (False, True):
        np.testing.assert_array_equal(hloreduce.jit(function, exact=exact)(values, ids), expected)


def test_a_kernel_is_for_one_number_of_threads():
    scan = swept("fsum", np.empty((4, 1 << 20), np.float32), Scan(1))
    few, many = (replace(cpu.Cpu.host(), threads=threads) for threads in (2, 64))
    assert [cpu.choose_schedule(scan, target).split for target in (few, many)] == [False, True]
    assert str(few) != str(many)  # which is what the cache on disk has in its key
