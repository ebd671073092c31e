"""Run a corpus of MLIR test files, and print how many pass in each folder.

    python tools/corpus.py CORPUS_OR_FOLDER_OR_FILE... [--backend=tuned|xla|reference] [--jobs=N]

What a file holds says how it is judged:

- A `RUN` line that pipes `iree-run-mlir` into FileCheck: the first such line passes, with `hloreduce-run` and
  `filecheck` in their places.
- A `main` with `?` dimensions: on seeded inputs it gives what jaxlib's shape refinement and XLA give.
- Anything else: `hloreduce-run FILE` exits with status 0, so every check in it holds.
"""

from __future__ import annotations

import argparse
import contextlib
import io
import itertools
import multiprocessing
import re
import shlex
import subprocess
import sys
import traceback
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np

import hloreduce
from hloreduce.cli.run import run
from hloreduce.ir.diagnostics import ProgramWarning
from hloreduce.ir.types import DYNAMIC, Array, Kind, TensorType

DYNAMIC_SIZE = 3
FILECHECK_LINE = re.compile(r"RUN: iree-run-mlir (.*?)\| *(?:Iree)?FileCheck(.*)")
DYNAMIC_MAIN = re.compile(r"@main\([^\n]*?tensor<[0-9x]*\?[^\n]*\) ->")


def judge(path: Path, backend: str) -> str | None:
    """Why the file fails, or None."""
    text = path.read_text(encoding="utf-8")
    if DYNAMIC_MAIN.search(text):
        return compare_with_xla(path, backend)
    line = FILECHECK_LINE.search(text)
    arguments = words(line[1], path) if line else [str(path)]
    output, errors = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(errors):
        status = run([*arguments, f"--backend={backend}"])
    if status != 0:
        return errors.getvalue()
    if line is None:
        return None
    command = [sys.executable, "-m", "filecheck", *words(line[2], path)]
    checked = subprocess.run(command, input=output.getvalue(), capture_output=True, text=True)
    return (checked.stderr + checked.stdout) if checked.returncode else None


def words(command: str, path: Path) -> list[str]:
    return [word.replace("%s", str(path)) for word in shlex.split(command)]


def compare_with_xla(path: Path, backend: str) -> str | None:
    module = hloreduce.load(path)
    types = [argument.tensor for argument in module.function("main").body.arguments]
    random = np.random.default_rng(0)
    sizes = list(itertools.takewhile(lambda type_: type_.rank == 0 and type_.element.kind is Kind.SIGNED, types))
    inputs = [np.array(DYNAMIC_SIZE, type_.element.dtype) for type_ in sizes]
    inputs += [random_array(type_, random) for type_ in types[len(sizes) :]]

    results = hloreduce.compile(module, "main", backend=backend)(*inputs)
    expected = run_on_xla(path.read_text(encoding="utf-8"), inputs[: len(sizes)], inputs[len(sizes) :])
    for result, wanted in zip(results if isinstance(results, tuple) else (results,), expected, strict=True):
        if (result.shape, result.dtype) != (wanted.shape, wanted.dtype):
            return f"the result is {result.dtype}{result.shape}, but XLA gives {wanted.dtype}{wanted.shape}"
        # XLA rounds narrow floats at every step, and sums in another order.
        tolerance = {"bfloat16": 2**-5, "float16": 2**-8, "float32": 1e-5, "float64": 1e-12}.get(wanted.dtype.name, 0)
        wide = np.float64 if tolerance else wanted.dtype
        np.testing.assert_allclose(np.asarray(result).astype(wide), wanted.astype(wide), tolerance, tolerance)
    return None


def random_array(type_: TensorType, random: np.random.Generator) -> Array:
    shape = [DYNAMIC_SIZE if size == DYNAMIC else size for size in type_.shape]
    inexact = type_.element.kind in Kind.FLOAT | Kind.COMPLEX
    return np.asarray(random.normal(size=shape) if inexact else random.integers(0, 3, shape)).astype(
        type_.element.dtype
    )


def run_on_xla(text: str, sizes: list[Array], arrays: list[Array]) -> list[Array]:
    """Call the file's `main` from one with static arguments, refine its shapes and run it, without hloreduce."""
    import jax
    import jax.extend
    from jax._src.interpreters.mlir import refine_polymorphic_shapes
    from jax.interpreters import mlir
    from jaxlib.mlir import ir
    from jaxlib.mlir.dialects import func, stablehlo

    with mlir.make_ir_context(), ir.Location.unknown(), jax.enable_x64():
        module = ir.Module.parse(text)
        inner = ir.SymbolTable(module.operation)["main"]
        inner.attributes["sym_name"] = ir.StringAttr.get("dynamic_main")
        inner.attributes["sym_visibility"] = ir.StringAttr.get("private")
        static = [ir.RankedTensorType.get(array.shape, mlir.dtype_to_ir_type(array.dtype)) for array in arrays]
        with ir.InsertionPoint(module.body):
            main = func.FuncOp("main", (static, inner.type.results))
        with ir.InsertionPoint(main.add_entry_block()):
            operands = [stablehlo.constant(ir.DenseElementsAttr.get(size)) for size in sizes]
            operands += map(stablehlo.convert, inner.type.inputs[len(sizes) :], main.arguments)
            func.ReturnOp(func.CallOp(inner, operands).results)
        refined = refine_polymorphic_shapes(module)
        backend = jax.extend.backend.get_backend("cpu")
        executable = backend.compile_and_load(str(refined), backend.devices()[:1])
        return [np.asarray(result) for result in executable.execute([jax.device_put(array) for array in arrays])]


def serve(connection: Connection, backend: str) -> None:
    warnings.simplefilter("ignore", ProgramWarning)
    with contextlib.suppress(EOFError):
        for path in iter(connection.recv, None):
            try:
                connection.send(judge(path, backend))
            except (hloreduce.Error, AssertionError) as error:
                connection.send(str(error) or traceback.format_exc())
            except (Exception, SystemExit):
                connection.send(traceback.format_exc())


def judge_all(paths: Iterator[Path], options: argparse.Namespace) -> dict[Path, str | None]:
    """Judge files in a process of their own, which is replaced only when one of them crashes or hangs it."""
    context = multiprocessing.get_context("spawn")
    failures: dict[Path, str | None] = {}
    worker = None
    for path in paths:
        if worker is None:
            connection, theirs = context.Pipe()
            worker = context.Process(target=serve, args=(theirs, options.backend), daemon=True)
            worker.start()
            theirs.close()
        try:
            connection.send(path)
            if not connection.poll(options.timeout):
                raise TimeoutError
            failures[path] = connection.recv()
        except (EOFError, OSError) as error:
            worker.kill()
            worker.join()
            hung = isinstance(error, TimeoutError)
            failures[path] = f"no answer in {options.timeout} s" if hung else f"crashed with status {worker.exitcode}"
            worker = None
        if (failure := failures[path]) is not None:
            lines = failure.strip().splitlines()
            cause = next((line for line in lines if "error:" in line), lines[-1])
            print(f"FAIL {path}\n  {failure if options.verbose else cause[:300]}", file=sys.stderr, flush=True)
    return failures


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="a file, or a folder to search for .mlir")
    parser.add_argument("--backend", choices=("tuned", "xla", "reference"), default="tuned")
    parser.add_argument("--jobs", type=int, default=1, help="how many files run at once")
    parser.add_argument("--timeout", type=float, default=120, help="seconds for each file")
    parser.add_argument("--verbose", action="store_true", help="print all that a failing file prints")
    options = parser.parse_args()
    files = sorted(file for path in options.paths for file in ([path] if path.is_file() else path.rglob("*.mlir")))
    if not files:
        parser.error("there is no .mlir file there")

    queue = iter(files)
    with ThreadPoolExecutor(options.jobs) as pool:
        shares = list(pool.map(lambda _: judge_all(queue, options), range(options.jobs)))
    failed = {path for share in shares for path, failure in share.items() if failure is not None}
    for folder in sorted({file.parent for file in files}):
        passed = [file not in failed for file in files if file.parent == folder]
        print(f"{folder.resolve().name:24} {sum(passed):4} of {len(passed):4}  {100 * sum(passed) / len(passed):5.1f}%")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
