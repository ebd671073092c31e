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
    "middle": (lambda x: jnp.sort(x)[:, 20_000], normal(3, 40_001)),
    "weights": (lambda x: (x * np.arange(50, dtype=np.float32)).sum(1), normal(4, 50)),
}


@needs_cc
@pytest.mark.parametrize("name", PROGRAMS)
def test_an_object_gives_the_bits_of_the_same_kernels_inside_xla(name, tmp_path, monkeypatch):
    function, *arrays = PROGRAMS[name]
    source = lowered(tmp_path, function, *arrays)
    header, code = emit(source, "header", tmp_path / "f.h").read_text(), emit(source, "object", tmp_path / "f.o")
    subprocess.run(["cc", "-shared", "-nostdlib", "-Wl,-z,defs", code, "-lm", "-o", tmp_path / "f.so"], check=True)
    monkeypatch.setattr(placement.leave, "slower_as_kernels", lambda module: {})
    expected = hloreduce.compile(hloreduce.load(source)).fetch(*arrays)
    scratch = np.zeros(int(re.search(r"HLOREDUCE_MAIN_SCRATCH_BYTES (\d+)", header)[1]), np.uint8)
    buffers, guards = zip(*map(unaligned, [*arrays, *map(np.zeros_like, expected), scratch]), strict=True)
    ctypes.CDLL(str(tmp_path / "f.so")).hloreduce_main(*(ctypes.c_void_p(each.ctypes.data) for each in buffers))
    assert [each.tobytes() for each in buffers[:-1]] == [each.tobytes() for each in (*arrays, *expected)]
    assert all((guard == 0xA5).all() for guard in guards)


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
