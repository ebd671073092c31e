"""The command line of the fuzzer."""

from __future__ import annotations

import argparse
import collections
import functools
import itertools
import math
import os
import time
import warnings
from collections.abc import Sequence
from pathlib import Path

import jax

from tools.capped import Capped, Died
from tools.fuzz import generator, loops, memory, results, speed
from tools.fuzz.program import Program
from tools.fuzz.results import Finding
from tools.fuzz.shrink import shrink

_CPU_SECONDS = 60
_MEMORY_BYTES = 4 << 30
#: A process keeps the code of every kernel, so it is replaced after this many cases.
_CASES_IN_A_PROCESS = 2000

_HUNTS = {
    "results": (generator.for_results, results.judge),
    "memory": (generator.for_memory, memory.judge),
    "speed": (generator.for_speed, speed.judge),
    "loops": (loops.scripts, loops.judge),
}


def _parse_options(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m tools.fuzz",
        description="Run seeded random JAX programs under hloreduce, and print a script for each kind of finding.",
    )
    add = parser.add_argument
    add("hunts", nargs="*", metavar="HUNT", help=f"{', '.join(_HUNTS)} (default: results and memory)")
    add("--seed", type=int, default=0, help="the first seed; each gives one program for each hunt (default: 0)")
    add("--count", type=int, help="stop after this many seeds (default: 100, or no limit with --seconds)")
    add("--seconds", type=float, help="start no case after this long")
    add("--devices", type=int, default=1, metavar="N", help="shard the inputs over N virtual CPU devices")
    add("--entry", choices=["jit", "enable"], default="jit", help="how programs get kernels (default: jit)")
    add("--shrink", type=int, default=1, metavar="N", help="shrink the first N findings of each kind (default: 1)")
    add("--reproducers", type=Path, metavar="DIR", help="write the script of every finding there, and print none")
    options = parser.parse_args(arguments)
    if unknown := sorted(set(options.hunts) - set(_HUNTS)):
        parser.error(f"'{unknown[0]}' is not one of {', '.join(_HUNTS)}")
    if not all(each is None or each > 0 for each in (options.count, options.seconds, options.devices)):
        parser.error("--count, --seconds and --devices must be positive")
    options.hunts = options.hunts or ["results", "memory"]
    options.count = options.count or (None if options.seconds else 100)
    if options.reproducers:
        try:
            options.reproducers.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            parser.error(f"--reproducers: {error}")
    return options


def _start(devices: int) -> None:
    os.environ["HLOREDUCE_CACHE"] = ""
    os.environ["HLOREDUCE_VERIFY_PLACEMENT"] = "1"
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", devices)
    warnings.simplefilter("ignore")


def _judge(process: Capped, hunt: str, entry: str, program: Program) -> Finding | None:
    """A case runs in another process, so that a crash or a hang is a finding like any other."""
    try:
        return process.call(_HUNTS[hunt][1], program, entry)
    except Died as death:
        kind, _, cause = str(death).partition(" ")
        return Finding(kind, program, results.RUNS[entry], cause)
    except RuntimeError as error:
        error.add_note(f"The fuzzer itself failed, on this program:\n{program.source()}")
        raise


def _report(seed: int, finding: Finding, folder: Path | None, *, is_new: bool) -> None:
    print(f"# seed {seed}: {finding.kind} {finding.remark}".rstrip(), flush=True)
    if folder:
        (folder / f"{finding.kind}_{seed}.py").write_text(finding.reproducer(), "utf-8")
    elif is_new:
        print(finding.reproducer(), flush=True)


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parse_options(arguments)
    end = time.monotonic() + (options.seconds or math.inf)
    seeds = itertools.islice(itertools.count(options.seed), options.count)
    seen: collections.Counter[str] = collections.Counter()
    tried = 0

    def in_time(_: object = None) -> bool:
        return time.monotonic() < end

    start = functools.partial(_start, options.devices)
    with Capped(start, _CPU_SECONDS, _MEMORY_BYTES, _CASES_IN_A_PROCESS) as process:
        for seed, hunt in itertools.takewhile(in_time, ((seed, hunt) for seed in seeds for hunt in options.hunts)):
            judge = functools.partial(_judge, process, hunt, options.entry)
            tried += 1
            programs = itertools.takewhile(in_time, _HUNTS[hunt][0](seed, options.devices))
            if finding := next(filter(None, map(judge, programs)), None):
                if isinstance(finding.program, Program) and hunt != "speed" and seen[finding.kind] < options.shrink:
                    finding = shrink(finding, judge, in_time)
                _report(seed, finding, options.reproducers, is_new=seen[finding.kind] < max(options.shrink, 1))
                seen[finding.kind] += 1
    kinds = "".join(f", {count} {kind}" for kind, count in seen.most_common())
    print(f"# {seen.total()} findings in {tried} programs{kinds}")
    return int(bool(seen))
