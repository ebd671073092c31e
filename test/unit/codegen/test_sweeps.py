"""Kernels for scans and sliding windows, on hand-built reductions, between pages that may not be touched."""

import ctypes
import math
from dataclasses import replace

import llvmlite.binding as llvm
import numpy as np
import pytest
from kernel_support import build, kernel_assembly, run_reference, source

from hloreduce.codegen import cpu
from hloreduce.codegen.cpu.entry.ffi import OFFSETS
from hloreduce.ir.reduction import Order
from hloreduce.ir.sweeps import Scan, Slide, Windows
from hloreduce.ir.types import TensorType
from hloreduce.ir.views import View
from tools.guard_pages import guarded

SIZES = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 18, 32, 33, 65, 130, 257, 1000, 4095, 4096, 8193, 16385, 32769, 70001]
WINDOWS = [1, 1, 2, 3, 3, 5, 9, 10, 16, 17, 33, 47, 100, 163, 700]
KINDS = ["sum", "max", "fsum", "affine", "argmin", "hash"]
DTYPES = [np.uint8, np.int16, np.float32, np.float64]


def call(reduction, x, *, schedule=None, at_end=True):
    """Call the handler as XLA does, but with buffers of our own and no thread pool."""
    schedule = replace(schedule or cpu.choose_schedule(reduction, cpu.Cpu.host()), grain=0)
    results = [guarded(np.full(t.shape, 77, t.element.dtype), at_end) for t in reduction.result_types]
    frame, alive = np.zeros(32, np.uintp), []
    frame[0] = frame.nbytes
    for name, arrays in (("args", [guarded(x, at_end)]), ("rets", results)):
        buffers = np.zeros((len(arrays), 8), np.uintp)
        buffers[:, OFFSETS["Buffer.data"] // 8] = [array.ctypes.data for array in arrays]
        table = np.array([row.ctypes.data for row in buffers], np.uintp)
        frame[[OFFSETS[f"CallFrame.{name}.{field}"] // 8 for field in ("size", name)]] = len(arrays), table.ctypes.data
        alive += [arrays, buffers, table]
    handler = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(
        cpu.compile_kernel(reduction, cpu.Cpu.host(), schedule).address
    )
    assert handler(frame.ctypes.data) is None
    return results


def swept(kind, x, sweep, sizes, view=None):
    slides = sweep.slides(sizes)
    axes = [axis for axis, slide in enumerate(slides) if slide.size > 1]
    plain = build(kind, source(x), [slide.extent for slide in slides], axes, view)
    types = tuple(TensorType(tuple(sizes), type_.element) for type_ in plain.result_types)
    return replace(plain, sizes=tuple(sizes), dimensions=(), result_types=types, sweep=sweep)


def random_slide(rng, extent):
    size, (stride, dilation, base) = int(rng.choice(WINDOWS)), map(int, rng.choice([1] * 7 + [2, 2, 3], 3))
    if size == 1 and rng.random() < 0.8:
        return Slide(extent, extent)
    low, high = map(int, rng.choice([0, 0, 0, 1, -1, size // 2, size - 1, 2 * size + 70], 2))
    count = (low + (extent - 1) * base + high - (size - 1) * dilation) // stride + 1
    return Slide(max(count, 1), extent, size, stride, dilation, base, low)


def random_case(seed):
    rng = np.random.default_rng(seed)
    kind, work = KINDS[seed // 2 % len(KINDS)], math.inf
    while work > 1:
        extents = [int(size) for size in rng.choice(SIZES, rng.integers(1, 5))]
        if seed % 2:
            sweep, sizes = Scan(int(rng.integers(len(extents))), bool(rng.integers(2))), extents
            work = max(math.prod(sizes) / 300_000, sizes[sweep.axis] / 300 * (kind == "hash"))
        else:
            sweep = Windows(tuple(random_slide(rng, extent) for extent in extents))
            sizes, size = [s.count for s in sweep.axes], math.prod(s.size for s in sweep.axes)
            places = math.prod(max(s.extent, s.reach(s.count)) for s in sweep.axes)
            work = max(places / 300_000, math.prod(sizes) * size / 3e6, size / 256 * (kind == "hash"))
    view = View.whole(extents, rng.permutation(len(extents))) if rng.random() < 0.2 else View.row_major(extents)
    x = rng.integers(0, 7 if kind == "fsum" else 256, math.prod(extents)).astype(DTYPES[rng.integers(len(DTYPES))])
    return swept(kind, x, sweep, sizes, view), x


@pytest.mark.parametrize("seed", range(48))
def test_any_sweep_matches_the_reference_within_its_buffers(seed, monkeypatch):
    if seed % 5 == 0 and llvm.get_host_cpu_features().get("avx2"):
        monkeypatch.setenv("HLOREDUCE_CPU", "x86-64-v3")
    reduction, x = random_case(seed)
    expected, schedule = run_reference(reduction, x), cpu.choose_schedule(reduction, cpu.Cpu.host())
    if isinstance(reduction.sweep, Scan) and reduction.stages[0].order is not Order.FOLD and seed % 7 < 4:
        schedule = replace(schedule, block=48, split=bool(seed % 7 % 2) and reduction.length < 10_000)
    for at_end in (False, True):
        for actual, wanted in zip(call(reduction, x, schedule=schedule, at_end=at_end), expected, strict=True):
            np.testing.assert_array_equal(actual, wanted, strict=True)


@pytest.mark.parametrize(("sizes", "axis"), [((70001,), 0), ((40000, 19), 0), ((3, 33000), 1)])
@pytest.mark.parametrize("reverse", [False, True])
def test_a_sum_never_steps_down_however_it_is_shared(sizes, axis, reverse):
    rng = np.random.default_rng(0)
    x = (rng.random(sizes) * rng.integers(0, 2, sizes)).astype(np.float32)
    reduction = swept("fsum", x, Scan(axis, reverse), sizes)
    (alone,), (shared,) = (
        call(reduction, x, schedule=replace(cpu.choose_schedule(reduction, cpu.Cpu.host()), split=s)) for s in (0, 1)
    )
    np.testing.assert_array_equal(alone, shared)
    sums, terms = (np.moveaxis(each, axis, 0)[:: -1 if reverse else 1] for each in (alone, x))
    steps = np.diff(sums, axis=0)
    assert (steps >= 0).all() and not steps[terms[1:] == 0].any()


@pytest.mark.parametrize(
    ("kind", "length", "reverse"),
    [
        ("fsum", 2, False),
        ("fsum", 7, True),
        ("fsum", 12, False),
        ("affine", 6, True),
        ("hash", 5, False),
        ("max", 16, True),
    ],
)
def test_short_lines_have_the_same_bits_in_any_batch(kind, length, reverse):
    x = (100 * np.random.default_rng(0).standard_normal((101, length))).astype("f4" if kind == "fsum" else "i4")
    whole, few = (swept(kind, rows, Scan(1, reverse), rows.shape) for rows in (x, x[-1:]))
    assert cpu.choose_schedule(whole, cpu.Cpu.host()).layout == "packed"
    results = call(whole, x)
    for row in (0, 1, 50, 100):
        for result, alone in zip(results, call(few, x[row : row + 1]), strict=True):
            assert result[row].tobytes() == alone.tobytes()


@pytest.mark.parametrize("sweep", [Scan(1), Scan(0), Windows((Slide(200, 239, 40), Slide(200, 899, 700)))])
def test_same_bits_on_any_cpu(sweep, monkeypatch):
    extents = [slide.extent for slide in sweep.slides((200, 200))]
    x = np.random.default_rng(0).standard_normal(extents).astype(np.float32)
    reduction = swept("fsum", x, sweep, (200, 200))
    (native,) = call(reduction, x)
    if llvm.get_host_cpu_features().get("sse4.2"):
        monkeypatch.setenv("HLOREDUCE_CPU", "x86-64-v2")
    schedule = cpu.choose_schedule(reduction, replace(cpu.Cpu.host(), threads=64))
    np.testing.assert_array_equal(call(reduction, x, schedule=schedule)[0], native)


@pytest.mark.parametrize(
    "target", [("x86_64-unknown-linux-gnu", "x86-64-v4"), ("aarch64-unknown-linux-gnu", "generic")]
)
@pytest.mark.parametrize("seed", range(4))
def test_sweeps_compile_for_other_cpus(seed, target):
    assert "handler:" in kernel_assembly(random_case(seed)[0], cpu.Cpu(*target))
