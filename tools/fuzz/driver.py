"""The command line of the fuzzer."""

from __future__ import annotations

import argparse
import collections
import functools
import itertools
import multiprocessing
import os
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

import jax

from tools.fuzz import generator, results, speed
from tools.fuzz.results import Finding
from tools.fuzz.shrink import shrink

#: A process keeps the code of every kernel, so it is replaced after this many programs.
_PROGRAMS_IN_A_PROCESS = 500

_HUNTS = {"results": (generator.for_results, results.judge), "speed": (generator.for_speed, speed.judge)}


def _parse_options(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m tools.fuzz",
        description="Run seeded random JAX programs under hloreduce, and print a script for each kind of finding.",
    )
    add = parser.add_argument
    add("hunt", nargs="?", choices=list(_HUNTS), default="results", help="wrong results (the default), or slowdowns")
    add("--seed", type=int, default=0, help="that of the first program; the next has the next (default: 0)")
    add("--count", type=int, default=100, help="how many programs (default: %(default)s)")
    add("--devices", type=int, default=1, metavar="N", help="shard the inputs over N virtual CPU devices")
    add("--entry", choices=["jit", "enable"], default="jit", help="how programs get kernels (default: jit)")
    add("--shrink", type=int, default=1, metavar="N", help="shrink the first N wrong results of each kind (default: 1)")
    add("--reproducers", type=Path, metavar="DIR", help="write the script of every finding there, and print none")
    options = parser.parse_args(arguments)
    if min(options.count, options.devices) < 1:
        parser.error("--count and --devices must be at least 1")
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


def _try(seed: int, options: argparse.Namespace, seen: collections.Counter[str]) -> Finding | None:
    generate, judge = _HUNTS[options.hunt]
    judge = functools.partial(judge, entry=options.entry)
    finding = next(filter(None, map(judge, generate(seed, options.devices))), None)
    if finding and options.hunt == "results" and seen[finding.kind] < options.shrink:
        return shrink(finding, judge)
    return finding


def _findings(options: argparse.Namespace, seen: collections.Counter[str]) -> Iterator[tuple[int, Finding]]:
    """Programs run in another process, so that a crash is a finding like any other."""
    seeds = iter(range(options.seed, options.seed + options.count))
    while first := list(itertools.islice(seeds, 1)):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _start, (options.devices,)) as process:
            for seed in itertools.chain(first, itertools.islice(seeds, _PROGRAMS_IN_A_PROCESS - 1)):
                try:
                    if finding := process.submit(_try, seed, options, seen).result():
                        yield seed, finding
                except BrokenProcessPool:
                    program, *_ = _HUNTS[options.hunt][0](seed, options.devices)
                    yield seed, Finding("crash", program, results.RUNS[options.entry])
                    break
                except Exception as error:
                    error.add_note(f"The fuzzer itself failed, on seed {seed}.")
                    raise


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parse_options(arguments)
    seen: collections.Counter[str] = collections.Counter()
    for seed, finding in _findings(options, seen):
        print(f"# seed {seed}: {finding.kind} {finding.remark}".rstrip(), flush=True)
        if options.reproducers:
            (options.reproducers / f"{finding.kind}_{seed}.py").write_text(finding.reproducer(), "utf-8")
        elif seen[finding.kind] < max(options.shrink, 1):
            print(finding.reproducer(), flush=True)
        seen[finding.kind] += 1
    kinds = "".join(f", {count} {kind}" for kind, count in seen.most_common())
    print(f"# {seen.total()} findings in {options.count} programs{kinds}")
    return int(bool(seen))
