"""What a user of JAX's libraries gains on whole jobs, and what the first call costs."""

from __future__ import annotations

import argparse
import contextlib
import functools
import os
import statistics
import tempfile
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

import hloreduce
from tools.benchmark import everyday_jobs, jobs, loop_jobs
from tools.benchmark.job_parts import Jobs
from tools.benchmark.timing import Call, in_turn, seconds_of
from tools.benchmark.worker import first_line, in_new_process

#: Makes a function and its arguments.
Job = Callable[[], tuple[Any, Any]]


def _call(function: Any, arguments: Any, entry: str | None) -> Call:
    """The job through an entry of hloreduce, or under `jax.jit` alone."""
    jitted = (hloreduce.jit if entry == "jit" else jax.jit)(functools.partial(function))  # so that no two share a trace

    def call() -> Any:
        with hloreduce.enable() if entry == "enable" else contextlib.nullcontext():
            return jax.block_until_ready(jitted(*arguments))

    return call


def _measure(job: Job, entry: str | None, caches: str, runs: int = 0) -> tuple[float, list[float]]:
    """In a new process: the time of the first call and, given `runs`, those of later ones without and with `entry`."""
    os.environ["HLOREDUCE_CACHE"] = os.path.join(caches, "hloreduce")
    jax.config.update("jax_compilation_cache_dir", os.path.join(caches, "jax"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    function, arguments = job()
    arguments = jax.block_until_ready(jax.device_put(arguments))
    if entry == "enable":
        with hloreduce.enable():  # which imports the compiler. The time to import JAX is not counted either.
            pass
    ours = _call(function, arguments, entry)
    first = seconds_of(ours)
    if not runs:
        return first, []
    calls = _call(function, arguments, None), ours
    for expected, actual in zip(*(jax.tree.leaves(call()[0]) for call in calls), strict=True):
        slack = 1e-3 * float(np.abs(expected).max()) if expected.dtype.kind == "f" else 0
        np.testing.assert_allclose(actual, expected, rtol=0, atol=slack, equal_nan=False)
    return first, in_turn(calls, runs)


def _first_calls(job: Job, entry: str, caches: str, runs: int = 0) -> tuple[float, list[float]]:
    """As `_measure`, with the first call's time over that of `jax.jit`."""
    theirs, _ = in_new_process(_measure, job, None, caches)
    ours, later = in_new_process(_measure, job, entry, caches, runs)
    return ours / theirs, later


def applications(options: argparse.Namespace) -> Iterator[list[str]]:
    return _table(jobs.JOBS, options)


def everyday(options: argparse.Namespace) -> Iterator[list[str]]:
    return _table(everyday_jobs.JOBS, options)


def loops(options: argparse.Namespace) -> Iterator[list[str]]:
    return _table(loop_jobs.JOBS, options)


def _table(suite: Jobs, options: argparse.Namespace) -> Iterator[list[str]]:
    first_calls = ["First call, cold caches", *["First call, warm caches"] * (not options.cold)]
    yield ["Job", "`jax.jit` (ms)", f"`hloreduce.{options.entry}` (ms)", "Speed-up", *first_calls]
    rows = []
    os.environ["PYTHONHASHSEED"] = "0"  # NumPyro traces in the order of a set, so its programs would miss either cache
    for job in filter(options.cases.search, suite):
        try:
            with tempfile.TemporaryDirectory() as caches:
                cold, (theirs, ours) = _first_calls(suite[job], options.entry, caches, options.runs)
                warm = [] if options.cold else [_first_calls(suite[job], options.entry, caches)[0]]
        except Exception as error:  # one job must not end the run
            outcome = "missing" if isinstance(error, ModuleNotFoundError) else "failed"
            yield [job, "", "", *[""] * len(first_calls), f"{outcome}: {first_line(error)}"]
        else:
            rows.append((theirs / ours, cold, *warm))
            yield [job, f"{1e3 * theirs:.1f}", f"{1e3 * ours:.1f}", *(f"{each:.2f}" for each in rows[-1])]
    if rows:
        yield from summary(rows)


def summary(rows: Sequence[Sequence[float]]) -> Iterator[list[str]]:
    """The last rows of a table. Each job has its speed-up, then the ratios of its first calls."""
    gains, *starts = zip(*rows, strict=True)
    for title, average in ("**Geometric mean**", statistics.geometric_mean), ("**Median**", statistics.median):
        yield [title, "", "", *(f"{average(each):.2f}" for each in (gains, *starts))]
    yield ["Worst", "", "", f"{min(gains):.2f}", *(f"{max(each):.2f}" for each in starts)]
