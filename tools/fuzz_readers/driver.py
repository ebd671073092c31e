"""The command line of the readers' fuzzer."""

from __future__ import annotations

import argparse
import collections
import itertools
import shlex
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from tools.capped import Capped, Died
from tools.fuzz_readers import trial
from tools.fuzz_readers.cases import TESTS, Case, draw, programs

_CPU_SECONDS = 20
_MEMORY_BYTES = 4 << 30
#: A process keeps the code of every kernel, so it is replaced after this many cases.
_CASES_IN_A_PROCESS = 20_000


def _write(case: Case, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, data in case.files.items():
        (folder / name).write_bytes(data)


def faults(cases: Iterable[Case]) -> Iterator[tuple[Case, str | None]]:
    """Each case with what went wrong. They run in another process, so that a crash is a finding like any other."""
    with Capped(trial.start, _CPU_SECONDS, _MEMORY_BYTES, _CASES_IN_A_PROCESS) as process:
        for case in cases:
            with tempfile.TemporaryDirectory() as folder:
                _write(case, Path(folder))
                try:
                    fault = process.call(trial.fault_in, folder, case)
                except Died as death:
                    fault = str(death)
            yield case, fault


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        "python -m tools.fuzz_readers",
        description="Give the tools damaged programs, values, .npy files and flags.",
    )
    add = parser.add_argument
    add("--seed", type=int, default=0, help="that of the first input; the next has the next (default: 0)")
    add("--count", type=int, default=10**9, help="stop after this many inputs")
    add("--seconds", type=float, default=60, help="stop after this long (default: %(default)s)")
    add("--reproducers", type=Path, metavar="DIR", help="write the files and the command of each finding to DIR/SEED")
    add("--corpus", type=Path, default=TESTS, metavar="DIR", help="start from its .mlir files (default: the tests')")
    options = parser.parse_args(arguments)
    if not programs(options.corpus):
        parser.error(f"--corpus: {options.corpus} holds no short .mlir program")
    end = time.monotonic() + options.seconds
    seeds = itertools.takewhile(lambda _: time.monotonic() < end, range(options.seed, options.seed + options.count))
    tried: collections.Counter[str] = collections.Counter()
    found = 0
    for seed, (case, fault) in enumerate(faults(draw(seed, options.corpus) for seed in seeds), options.seed):
        tried[case.reader] += 1
        if fault:
            found += 1
            print(f"seed {seed}: {case.reader}: {fault}", flush=True)
            if options.reproducers:
                folder = options.reproducers / str(seed)
                _write(case, folder)
                command = shlex.join([f"hloreduce-{case.tool}", *case.arguments])
                (folder / "command").write_text(command + "\n", "utf-8", "surrogateescape")
    print(f"{found} findings in {tried.total()} inputs: {', '.join(f'{n} {name}' for name, n in tried.most_common())}")
    return int(found > 0)
