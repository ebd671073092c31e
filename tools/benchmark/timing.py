"""Measuring the time and the memory of one call."""

from __future__ import annotations

import ctypes
import re
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

WINDOW_SECONDS = 0.1
#: A call that takes this long gains nothing from being warm, and is timed only once.
SLOW_SECONDS = 0.3
_SET_THP_DISABLE = 41

Call = Callable[[], object]


def waited(result: Any) -> Any:
    """A JAX array or a sequence of them, once ready. `jax.block_until_ready` would add microseconds of its own."""
    for array in result if isinstance(result, tuple | list) else (result,):
        array.block_until_ready()
    return result


def seconds_of(call: Call) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def median_seconds(call: Call, warm_calls: int = 2) -> float:
    """The median of the calls that fit in a tenth of a second, after the warm ones."""
    for _ in range(warm_calls):
        if (seconds := seconds_of(call)) > SLOW_SECONDS:
            return seconds
    end = time.perf_counter() + WINDOW_SECONDS
    times = [seconds_of(call)]
    while time.perf_counter() + times[-1] < end:
        times.append(seconds_of(call))
    return statistics.median(times)


def in_turn(calls: Sequence[Call], runs: int) -> list[float]:
    """For each call, the median of `runs` measurements, taken in turn so that a noisy spell hits all alike."""
    rounds = [[median_seconds(call) for call in calls] for _ in range(runs)]
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


def peak_bytes(call: Call) -> int | None:
    """How far the resident memory rises during `call`, or None where the system cannot say."""

    def status(field: str) -> int:
        return int(re.findall(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())[0]) * 1024

    try:
        libc = ctypes.CDLL(None)
        libc.malloc_trim(0)  # or freed memory would be used again unseen
        Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    except (AttributeError, OSError, TypeError):
        return None
    before = status("VmRSS")
    libc.prctl(_SET_THP_DISABLE, 1, 0, 0, 0)  # a huge page would round the figure up by megabytes
    call()
    libc.prctl(_SET_THP_DISABLE, 0, 0, 0, 0)
    return status("VmHWM") - before
