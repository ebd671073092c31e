"""Runs the tests and the benchmark on a GPU, and prints one report."""

from __future__ import annotations

import argparse
import importlib.metadata
import importlib.util
import os
import re
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from tools.benchmark.engines import cores
from tools.benchmark.worker import in_new_process

ROOT = Path(__file__).parents[2]
PARTS, SUITES = ("tests", "speed", "fusions"), ("standard", "random", "family", "applications")
#: The tests whose outcome depends on the device.
TESTS = (
    "runtime/test_gpu.py",
    "passes/test_plain.py",
    "passes/test_passes.py",
    "passes/test_reduce_properties.py",
    "library/test_named.py",
    "library/test_exact.py",
)

#: Lines of Markdown, and whether all went well.
Section = tuple[list[str], bool]


def _parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m tools.gpu", description="Progress goes to stderr, and a report in Markdown to stdout."
    )
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)} (default: the first two; the last needs no card)")
    add("--suites", help=f"of {','.join(SUITES)} (default: all for fusions; standard,family for speed)")
    add("--cases", default="", metavar="REGEX", help="only the cases that match")
    add("--megabytes", type=int, default=1000, metavar="N", help="the size of each input (default: %(default)s)")
    add("--device", choices=["gpu", "cpu"], default="gpu", help="cpu is a rehearsal")
    add("--no-peers", action="store_true", help="leave PyTorch and CuPy out")
    options = parser.parse_args()
    options.parts, options.suites = options.parts or PARTS[:2], options.suites and options.suites.split(",")
    for given, known in ((options.parts, PARTS), (options.suites or (), SUITES)):
        if unknown := sorted(set(given) - set(known)):
            parser.error(f"'{unknown[0]}' is not one of {', '.join(known)}")
    if options.megabytes < 1:
        parser.error("--megabytes must be at least 1")
    try:
        options.cases = re.compile(options.cases)
    except re.error as error:
        parser.error(f"--cases: {error}")
    return options


def _table(rows: Iterable[list[str]]) -> list[str]:
    header, *body = rows
    return ["| " + " | ".join(row) + " |" for row in (header, ["---"] * len(header), *body)] + [""]


def _shown(row: list[str]) -> list[str]:
    print(*row, sep=" | ", file=sys.stderr, flush=True)
    return row


def _describe(options: argparse.Namespace) -> list[str]:
    import jax

    try:
        device = jax.devices(options.device)[0]
    except RuntimeError:
        sys.exit("error: JAX finds no GPU; see docs/reference/gpu.md")
    found = importlib.metadata.packages_distributions()
    names = [found[package][0] for package in ("jaxlib", "llvmlite", "torch", "cupy") if package in found]
    return [f"# {device.device_kind}", "", ", ".join(f"{n} {importlib.metadata.version(n)}" for n in names), ""]


def tests(options: argparse.Namespace) -> Section:
    workers = [f"--numprocesses={min(cores(), 12)}"] if importlib.util.find_spec("xdist") else []
    files = [f"test/unit/{name}" for name in TESTS]
    command = [sys.executable, "-m", "pytest", "--quiet", "--tb=short", f"--device={options.device}", *workers, *files]
    done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    print(done.stdout, file=sys.stderr)
    lines = done.stdout.splitlines()
    failures = [line for line in lines if line.startswith(("FAILED", "ERROR"))]
    return ["## Tests", "", "```text", *failures, *lines[-1:], "```", ""], done.returncode == 0


def speed(options: argparse.Namespace) -> Section:
    import jax

    from tools.gpu import programs, speed

    device, nbytes = jax.devices(options.device)[0], options.megabytes * 10**6
    copy = speed.copy_rate(device, nbytes)
    lines, is_right = ["## Speed", "", f"A copy reads and writes {copy / 1e9:.0f} GB/s.", ""], True
    for suite in (name for name in options.suites or ("standard", "family") if name != "applications"):
        cases = [case for case in programs.grown_cases(suite, nbytes) if options.cases.search(str(case))]
        results = []
        for result in speed.measure(cases, device, peers=not options.no_peers):
            _shown(speed.details(result))
            results.append(result)
        if results:
            header = ["Case, in GB/s", "Run by", *speed.ENGINES, ""]
            lines += [f"### The {suite} cases", "", *_table(speed.summary(results, copy))]
            lines += _table([header, *map(speed.details, results)])
        is_right &= not any(result.failure for result in results)
    return lines, is_right


def fusions(options: argparse.Namespace) -> Section:
    os.environ["CUDA_VISIBLE_DEVICES"] = ""  # the described card stands in for any real one
    from tools.gpu import fusions

    suites = options.suites or [name for name in SUITES if name != "random"]
    rows = list(map(_shown, fusions.table(suites, options.cases, options.megabytes * 10**6)))
    return ["## What XLA launches", "", *_table(rows)], True


def main() -> int:
    options = _parse_options()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # several libraries and processes share the card
    if set(options.parts) != {"fusions"}:
        print(*in_new_process(_describe, options), sep="\n", flush=True)
    status = 0
    for part in options.parts:
        lines, went_well = in_new_process(globals()[part], options)
        print(*lines, sep="\n", flush=True)
        status |= not went_well
    return status
