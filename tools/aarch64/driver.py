"""Running the tests here, then each kernel that they called under qemu, on the same buffers."""

from __future__ import annotations

import argparse
import collections
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from hloreduce import Error
from hloreduce.codegen import cpu
from hloreduce.codegen.cpu import machine
from hloreduce.codegen.cpu.entry.ffi import OFFSETS
from hloreduce.codegen.cpu.entry.xla import launcher_llvm
from hloreduce.codegen.cpu.named_targets import named_target
from hloreduce.ir.types import Kind
from tools.aarch64.recorder import Call, Recorder

_COMPILER, _EMULATOR = "aarch64-linux-gnu-gcc", "qemu-aarch64"
_SECONDS = 120


def _build(calls: Sequence[Call], target: cpu.Cpu, folder: Path) -> Path:
    """The harness, with the launcher and every kernel."""
    names = [f"kernel{number}" for number in range(len(calls))]
    (folder / "launcher.o").write_bytes(machine.object_file(launcher_llvm(target.architecture), target))
    for name, call in zip(names, calls, strict=True):
        text = cpu.kernel_llvm(call.form, target, call.schedule).replace("@handler(", f"@{name}(")
        (folder / f"{name}.o").write_bytes(machine.object_file(text, target))
    lines = [f"#define {name.replace('.', '_')} {offset}" for name, offset in OFFSETS.items()]
    lines += [f"void *{name}(void *);" for name in names]
    lines.append(f"static void *(*handlers[])(void *) = {{{', '.join(names)}}};")
    (folder / "kernels.h").write_text("\n".join(lines) + "\n", "utf-8")
    sources = [Path(__file__).with_name("harness.c"), *sorted(folder.glob("*.o"))]
    subprocess.run(
        [_COMPILER, "-static", "-pthread", "-I", folder, *sources, "-lm", "-o", folder / "harness"], check=True
    )
    return folder / "harness"


def _difference(command: Sequence[str], call: Call, folder: Path) -> str | None:
    """How the emulated call differs, if it does. The sign and payload of a NaN are the hardware's."""
    contents = [*call.sources, *(b"\xa5" * len(each) for each in call.results)]
    files = [folder / f"buffer{number}" for number in range(len(contents))]
    for file, data in zip(files, contents, strict=True):
        file.write_bytes(data)
    count = len(call.sources)
    files[count] = files[0 if call.in_place else count]
    try:
        subprocess.run([*command, str(count), *files], check=True, timeout=_SECONDS)
    except subprocess.SubprocessError as failure:
        return f"it ends with status {failure.returncode}" if hasattr(failure, "returncode") else "it hangs"
    for number, type_ in enumerate(call.form.result_types):
        pair = [
            np.frombuffer(each, type_.element.dtype)
            for each in (files[count + number].read_bytes(), call.results[number])
        ]
        differs = np.not_equal(*(each.view(f"u{each.itemsize}") for each in pair))
        if type_.element.kind is Kind.FLOAT:
            differs &= ~(np.isnan(pair[0]) & np.isnan(pair[1]))
        if differs.any():
            at = differs.argmax()
            return f"{differs.sum()} elements of result {number} differ; at {at} it is {pair[0][at]}, not {pair[1][at]}"
    return None


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        "python -m tools.aarch64",
        usage="%(prog)s [--cpu NAME] [--most-megabytes N] [PYTEST ARGUMENT]...",
        description="Run tests, by default those of the kernels. Then run each kernel that they called for AArch64, "
        "under qemu and on the same buffers, and compare the bits.",
        allow_abbrev=False,
    )
    parser.add_argument("--cpu", default="neoverse-n1", metavar="NAME", help="as LLVM names it (default: %(default)s)")
    parser.add_argument("--most-megabytes", type=float, default=4, metavar="N", help="skip larger calls (default: 4)")
    options, tests = parser.parse_known_args(arguments)
    if not (shutil.which(_COMPILER) and shutil.which(_EMULATOR)):
        parser.error(f"{_COMPILER} and {_EMULATOR} are needed; on Debian, install gcc-aarch64-linux-gnu and qemu-user")
    try:
        target = replace(named_target(f"aarch64-unknown-linux-gnu:{options.cpu}"), threads=3)
    except Error as error:
        parser.error(error.message)
    recorder, unit = Recorder(int(options.most_megabytes * 2**20)), Path(__file__).parents[2] / "test/unit"
    status = pytest.main(["-q", *(tests or [str(unit / "codegen")])], [recorder])
    calls, failures = recorder.calls, 0
    if not calls:
        parser.error("the tests called no kernel in this process")
    with tempfile.TemporaryDirectory() as folder:
        harness = _build(calls, target, Path(folder))
        for number, call in enumerate(calls):
            if problem := _difference([_EMULATOR, "-cpu", "max", str(harness), str(number)], call, Path(folder)):
                print(f"{call.test}: {problem}", flush=True)
                failures += 1
    kinds = collections.Counter(call.form.walk for call in calls)
    print(f"{failures} of {len(calls)} kernels differ on {options.cpu}; {recorder.too_large} more were too large")
    print(", ".join(f"{count} of the walk {kind}" for kind, count in kinds.most_common()))
    return int(bool(status or failures))
