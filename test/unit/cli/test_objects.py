"""Kernels ahead of time: `--emit=object`, `--emit=header`, and the listings."""

import ctypes
import platform
import re
import shutil
import subprocess
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import hloreduce
from hloreduce import placement
from hloreduce.cli.opt import main

pytestmark = pytest.mark.cpu
needs_cc = pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")

RNG = np.random.default_rng(0)
SOFTMAX = Path(__file__).parents[3] / "examples/softmax.mlir"


def normal(*shape, dtype=np.float32):
    return RNG.standard_normal(shape).astype(dtype)


def emit(source, part, output, *flags):
    assert main([str(source), f"--emit={part}", "-o", str(output), *flags]) == 0
    return output


def lowered(folder, function, *arrays):
    (folder / "f.mlir").write_text(jax.jit(function).lower(*arrays).as_text())
    return folder / "f.mlir"


def unaligned(like):
    """A copy that starts one element past a line, with a guard after it."""
    memory = np.full(like.nbytes + 256, 0xA5, np.uint8)
    start = -memory.ctypes.data % 64 + like.itemsize
    array = memory[start : start + like.nbytes].view(like.dtype).reshape(like.shape)
    array[...] = like
    return array, memory[start + like.nbytes :]


def call_object(source, arrays, like):
    """The results, which are `like` these. The call must change no argument, and nothing past the end of an array."""
    header, code = (emit(source, part, source.with_suffix(f".{part[0]}")) for part in ("header", "object"))
    library = source.with_suffix(".so")
    subprocess.run(["cc", "-shared", "-nostdlib", "-Wl,-z,defs", code, "-lm", "-o", library], check=True)
    scratch = np.zeros(int(re.search(r"HLOREDUCE_MAIN_SCRATCH_BYTES (\d+)", header.read_text())[1]), np.uint8)
    buffers, guards = zip(*map(unaligned, [*arrays, *map(np.zeros_like, like), scratch]), strict=True)
    ctypes.CDLL(str(library)).hloreduce_main(*(ctypes.c_void_p(each.ctypes.data) for each in buffers))
    assert [each.tobytes() for each in buffers[: len(arrays)]] == [each.tobytes() for each in arrays]
    assert all((guard == 0xA5).all() for guard in guards)
    return buffers[len(arrays) : -1]


PROGRAMS = {
    "softmax": (jax.nn.softmax, normal(33, 1000)),
    "long variance": (lambda x: (x.var(), x.argmax()), normal(1_000_003)),
    "columns": (lambda x: x / x.sum(0), normal(4097, 70)),
    "chained": (lambda x: x.max(2).sum(0, keepdims=True), normal(9, 17, 33)),
    "narrow": (lambda x, y: (x.sum(1), (y > 0).any(0)), normal(5, 300, dtype=jnp.bfloat16), np.int8(normal(7, 9))),
    "subnormals": (lambda x: x.sum(1), normal(3, 100) * np.float32(1e-42)),
    "too small to pay": (lambda x: x.sum(), normal(3)),
    "copies": (lambda x: (x, x.sum(1), x.sum(1), x.T, jnp.ones((9, 9)), x[:0].sum(0)), normal(5, 19)),
    "scans": (lambda x: (jnp.cumsum(x, 1), jax.lax.cummax(x, 0, reverse=True)), normal(40, 300)),
    "long scan": (jnp.cumsum, normal(1_000_003)),
    "windows": (lambda x: jax.lax.reduce_window(x, 0.0, jax.lax.add, (5, 41), (1, 2), "SAME"), normal(50, 300)),
    "segments": (lambda x, ids: jax.ops.segment_sum(x, ids, 50), normal(9000, 5), np.int32(RNG.integers(-2, 60, 9000))),
    "small top k": (lambda x: jax.lax.top_k(x, 2), normal(5)),
    "few segments": (lambda t, x, ids: t.at[ids].max(x), normal(5000, 9), normal(70, 9), np.int32(normal(70) * 99)),
    "top k": (lambda x: jax.lax.top_k(x, 5), normal(7, 5000)),
    "sorts": (lambda x: (jnp.sort(x, 0), jnp.argsort(x, descending=True), jnp.sort(x[0, :3])), normal(20, 700)),
    "middle": (lambda x: jnp.sort(x)[:, 20_000], normal(3, 40_001)),
    "weights": (lambda x: (x * np.arange(50, dtype=np.float32)).sum(1), normal(4, 50)),
}


@needs_cc
@pytest.mark.parametrize("name", PROGRAMS)
def test_an_object_gives_the_bits_of_the_same_kernels_inside_xla(name, tmp_path, monkeypatch):
    function, *arrays = PROGRAMS[name]
    source = lowered(tmp_path, function, *arrays)
    monkeypatch.setattr(placement.Target, "weighs_costs", False)
    expected = hloreduce.compile(hloreduce.load(source)).fetch(*arrays)
    assert [each.tobytes() for each in call_object(source, arrays, expected)] == [each.tobytes() for each in expected]


def layer_norm(x, scale):
    centred = (y := x * 2 + 1) - y.mean(1, keepdims=True)
    return jnp.tanh(centred * jax.lax.rsqrt(y.var(1, keepdims=True) + 1e-5) * scale) + x, jnp.exp(scale) % 0.3


WITH_ARITHMETIC = {
    "median": (lambda x: jnp.median(x, 1), normal(8, 1000)),
    "median down": (lambda x: jnp.nanmedian(x, 0), np.where(normal(100, 7) > 1, np.nan, normal(100, 7))),
    "short median": (jnp.median, normal(5)),
    "deviation": (lambda x: jnp.median(jnp.abs(x - jnp.median(x))), normal(500)),
    "quantiles": (lambda x: jnp.quantile(x, jnp.array([0.1, 0.5, 0.9]), axis=1), normal(8, 300)),
    "norm": (layer_norm, normal(16, 250), normal(250)),
    "stacked": (lambda x: (jnp.stack([x.mean(0), x.std(0)], 1), jnp.hstack([x.T, x[:0].T, x[:3].T])), normal(30, 9)),
    "reversed": (lambda x: (jnp.sort(x)[..., -3:], x[::-1], x[:, ::-1, ::-1] * 2, x[:0, ::-1]), normal(3, 5, 70)),
    "no reduction": (lambda x: (x * jnp.arange(7.0) + 1, x.astype(jnp.bfloat16).T), normal(3, 7)),
}


@needs_cc
@pytest.mark.parametrize("name", WITH_ARITHMETIC)
def test_an_object_does_the_arithmetic_round_its_kernels(name, tmp_path):
    function, *arrays = WITH_ARITHMETIC[name]
    source = lowered(tmp_path, function, *arrays)
    expected = hloreduce.compile(hloreduce.load(source), backend="reference").fetch(*arrays)
    for actual, wanted in zip(call_object(source, arrays, expected), expected, strict=True):
        np.testing.assert_allclose(actual.astype("f8"), wanted.astype("f8"), rtol=1e-5, atol=2e-6)


CALLER = """
#include "sums.h"
#include "tops.h"
int main(void) {
  static char scratch[SUMS_SCRATCH_BYTES + TOPS_SCRATCH_BYTES];
  float x[3] = {1, 5, 2}, sum, top;
  sums(x, &sum, scratch), tops(x, &top, scratch);
  return sum != 8 || top != 5;
}
"""


@needs_cc
def test_objects_link_together_and_only_with_their_own_headers(tmp_path):
    def make(symbol, function, *parts):
        source = lowered(tmp_path, function, normal(3))
        return [emit(source, part, tmp_path / f"{symbol}.{part[0]}", f"--symbol={symbol}") for part in parts]

    (tmp_path / "main.c").write_text(CALLER)
    objects = make("sums", jnp.sum, "object", "header")[0], make("tops", jnp.max, "object", "header")[0]
    link = ["cc", "-Wall", "-Werror", tmp_path / "main.c", *objects, "-lm", "-o", tmp_path / "main"]
    subprocess.run(link, check=True)
    subprocess.run(tmp_path / "main", check=True)
    make("tops", jnp.median, "header")
    assert re.search(r"tops_[0-9a-f]{16}", subprocess.run(link, capture_output=True, text=True).stderr)


def test_a_large_result_asks_nothing_of_the_system(tmp_path):
    source = lowered(tmp_path, jax.nn.softmax, jax.ShapeDtypeStruct((4096, 4096), np.float32))
    assert not re.search(rb"madvise|pthread|malloc", emit(source, "object", tmp_path / "f.o").read_bytes())


@pytest.mark.parametrize(
    ("target", "start"),
    [
        ("aarch64-linux-gnu:neoverse-n1", rb"\x7fELF.{14}\xb7"),
        ("x86_64-linux-gnu", rb"\x7fELF.{14}\x3e"),
        ("arm64-apple-macos", rb"\xcf\xfa\xed\xfe"),
    ],
)
def test_another_cpu(target, start, tmp_path):
    assert re.match(start, emit(SOFTMAX, "object", tmp_path / "f.o", f"--target={target}").read_bytes(), re.DOTALL)


@pytest.mark.parametrize(
    ("function", "flags", "message"),
    [
        (lambda x: jnp.linalg.cholesky(x).sum(), [], "needs XLA"),
        (lambda x: (x @ x).T @ x, [], r"f.mlir:3:\d+: error: 'stablehlo.dot_general' is in no kernel, so it needs XLA"),
        (lambda x: x.astype(jnp.float16).sum(), ["--target=x86_64-linux-gnu:nehalem"], "without F16C"),
        (jnp.sum, ["--target=x86_64-linux-gnu:zen9"], "no 64-bit CPU 'zen9'"),
        (jnp.sum, ["--target=riscv64-linux-gnu"], "is not like x86_64"),
        (jnp.sum, ["--symbol=a b"], "is no C name"),
        (jnp.sum, ["--symbol=fmodf"], "already has a meaning"),
        (lambda x: jnp.abs(jax.lax.complex(x, x)), [], "no code is generated for tensor<complex<f32>>"),
        (jnp.sum, ["--function=mian"], "did you mean 'main'"),
    ],
)
def test_refusals_leave_no_file(function, flags, message, tmp_path, capfd):
    source = lowered(tmp_path, function, normal(64, 64))
    assert main([str(source), "--emit=object", "-o", str(tmp_path / "f.o"), *flags]) == 1
    assert re.search(message, capfd.readouterr().err)
    assert not (tmp_path / "f.o").exists()


@needs_cc
@pytest.mark.skipif(platform.system() != "Linux", reason="the assembler's syntax may differ")
def test_the_assembly_of_two_kernels_assembles(tmp_path):
    source = lowered(tmp_path, lambda x, y: (x.sum(1), y.max(0)), normal(64, 256), normal(300, 64))
    listing = emit(source, "assembly", tmp_path / "f.s")
    assert len(re.findall(r"(?m)^hloreduce_\w+:", listing.read_text())) == 2
    subprocess.run(["cc", "-c", listing, "-o", tmp_path / "f.o"], check=True)
