"""How long the commands take to start, and how reading a file scales with its size."""

from __future__ import annotations

import argparse
import functools
import os
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import hloreduce
from tools.benchmark.data import CACHE
from tools.benchmark.timing import peak_bytes, seconds_of
from tools.benchmark.worker import in_new_process

_ONE_REDUCE = """
func.func @main() -> tensor<2xf32> {
  %x = stablehlo.constant dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]> : tensor<2x3xf32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %sums = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [1]
      : (tensor<2x3xf32>, tensor<f32>) -> tensor<2xf32>
  return %sums : tensor<2xf32>
}
"""
_BARE_JAX = "import jax, numpy; print(jax.jit(lambda x: x.sum(1))(numpy.ones((2, 3), 'float32')))"
_HEAVY_IMPORTS = ("jax", "llvmlite")


def _run(*command: str) -> str:
    # An installed package has its bytecode, even where the environment forbids a checkout to write any.
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(CACHE / "bytecode")}
    return subprocess.run(command, check=True, capture_output=True, text=True, env=environment).stderr


def startup(options: argparse.Namespace) -> Iterator[list[str]]:
    yield ["Command, on a file of one reduce", "Time (ms)", "Baseline", "Time (ms)", "Ratio", "Imports"]
    rows = [
        (["hloreduce-opt"], "`import numpy`", "import numpy"),
        (["hloreduce-run", "--backend=reference"], "`import numpy`", "import numpy"),
        (["hloreduce-run"], "a script that jits one sum", _BARE_JAX),
    ]
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "sum.mlir")
        file.write_text(_ONE_REDUCE)
        for (name, *flags), baseline, script in rows:
            command = [shutil.which(name, path=sysconfig.get_path("scripts")) or name, *flags, str(file)]
            calls = [functools.partial(_run, sys.executable, *each) for each in (command, ["-c", script])]
            rounds = [[seconds_of(call) for call in calls] for _ in range(1 + max(options.runs, 5))]
            ours, theirs = map(statistics.median, zip(*rounds[1:], strict=True))
            log = _run(sys.executable, "-X", "importtime", *command)
            imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
            heavy = ", ".join(each for each in _HEAVY_IMPORTS if each in imported) or "neither jax nor llvmlite"
            times = f"{1e3 * ours:.0f}", baseline, f"{1e3 * theirs:.0f}", f"{ours / theirs:.2f}"
            yield [f"`{' '.join([name, *flags])}`", *times, heavy]


def _hex_constant(megabytes: float) -> str:
    count = int(megabytes * 1e6) // 8
    digits, type_ = np.random.default_rng(0).random(count, np.float32).tobytes().hex(), f"tensor<{count}xf32>"
    constant = f'%0 = stablehlo.constant dense<"0x{digits}"> : {type_}'
    return f"func.func @main() -> {type_} {{\n  {constant}\n  return %0 : {type_}\n}}\n"


def _chain_of_ops(count: int) -> str:
    type_ = "tensor<4xf32>"
    ops = "".join(f"  %v{i + 1} = stablehlo.add %v{i}, %v0 : {type_}\n" for i in range(count))
    return f"func.func @main(%v0: {type_}) -> {type_} {{\n{ops}  return %v{count} : {type_}\n}}\n"


def _parsing_costs(text: str, runs: int) -> tuple[float, int | None]:
    hloreduce.parse(_ONE_REDUCE)
    parse = functools.partial(hloreduce.parse, text)
    peak = peak_bytes(parse)
    return statistics.median(seconds_of(parse) for _ in range(runs)), peak


def parsing(options: argparse.Namespace) -> Iterator[list[str]]:
    """The last two columns stay level when the cost is linear."""
    yield ["File", "Parse (s)", "Peak memory (MB)", "Time per byte (ns)", "Memory per byte"]
    files = [(f"a {size} MB hex constant", functools.partial(_hex_constant, size)) for size in (12.5, 25, 50)]
    files += [(f"{count:,} ops", functools.partial(_chain_of_ops, count)) for count in (12500, 25000, 50000)]
    for name, make in files:
        text = make()
        seconds, peak = in_new_process(_parsing_costs, text, options.runs)
        memory = ("", "") if peak is None else (f"{peak / 1e6:.0f}", f"{peak / len(text):.1f}")
        yield [name, f"{seconds:.2f}", memory[0], f"{1e9 * seconds / len(text):.1f}", memory[1]]
