"""`hloreduce.stats` beside NumPy, bottleneck and numbagg: its speed on large arrays, and what a call costs."""

from __future__ import annotations

import argparse
import functools
import importlib
import os
import statistics
import subprocess
import sys
import tempfile
import timeit
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from hloreduce import stats as ours
from tools.benchmark.timing import in_turn, peak_bytes, seconds_of

CUBE = 1460, 50, 100  # days, latitudes, longitudes
PEERS = "numpy", "bottleneck", "numbagg"
FUNCTIONS = (
    *("nansum", "nanmean", "nanstd", "nanmax", "nanargmax", "nanmedian", "nanquantile", "nancumsum"),
    *("move_mean", "move_std", "move_max", "move_exp_nanmean", "move_exp_nanstd"),
    *("group_nanmean", "group_nanstd", "group_nanmax"),
)
#: Each makes an array of the same values, whose first axis is time.
LAYOUTS: dict[str, Callable[[Any], Any]] = {
    "C": lambda x: x,
    "Fortran": np.asfortranarray,
    "slice": lambda x: np.pad(x, ((0, 0), (5, 5), (14, 14)))[:, 5:-5, 14:-14],
    "series": np.ravel,
}
INPUTS = {f"{name} {layout}": (dtype, layout) for name, dtype in (("f64", "f8"), ("f32", "f4")) for layout in LAYOUTS}


@functools.cache
def temperatures(dtype: str, layout: str) -> Any:
    random = np.random.default_rng(0)
    x = np.where(random.random(CUBE) < 0.1, np.nan, random.normal(280, 10, CUBE))
    return LAYOUTS[layout](x.astype(dtype))


def call_of(library: Any, name: str, x: Any) -> Callable[[], Any]:
    function = functools.partial(getattr(library, name), x, axis=0)
    if name.startswith("group"):
        return functools.partial(function, np.arange(len(x)) % 365 * 12 // 365)  # the month of each day
    if name.startswith("move"):
        options = {"alpha": 0.1} if "exp" in name else {"window": 30, "min_count": 15}
        return functools.partial(function, **options)
    if name == "nanquantile":
        return functools.partial(function, [0.1, 0.9])
    return functools.partial(function, ddof=0) if name == "nanstd" else function


def stats(options: argparse.Namespace) -> Iterator[list[str]]:
    try:
        peers = list(map(importlib.import_module, PEERS))
    except ImportError as error:
        yield from (["Speed over the best peer", ""], ["All", f"missing: {error.name}"])
        return
    yield ["Speed over the best peer", *INPUTS]
    ratios: dict[str, list[float]] = {column: [] for column in INPUTS}
    for name in filter(options.cases.search, FUNCTIONS):
        rivals = [peer for peer in peers if hasattr(peer, name)]
        for column, (dtype, layout) in INPUTS.items():
            x = temperatures(dtype, layout)
            calls = [call_of(library, name, x) for library in (ours, *rivals)]
            found, expected = calls[0](), call_of(rivals[0], name, x.astype("f8"))()
            if name == "move_exp_nanstd":  # for one number alone, numbagg's rounding sometimes gives 0 and not NaN
                expected[np.cumsum(~np.isnan(x), 0) < 2] = np.nan
            if not np.allclose(found, expected, 1e-5, 1e-5, equal_nan=True):
                yield [name, *[""] * (len(INPUTS) - 1), f"failed: another result for {column}"]
                return
            with warnings.catch_warnings(action="ignore"):
                for call in calls:
                    call()  # numbagg compiles
                own, *others = in_turn(calls, options.runs)
            ratios[column].append(min(others) / own)
        yield [f"`{name}`", *(f"{column[-1]:.1f}" for column in ratios.values())]
    if all(ratios.values()):
        yield ["Geometric mean", *(f"{statistics.geometric_mean(column):.1f}" for column in ratios.values())]


def stats_costs(options: argparse.Namespace) -> Iterator[list[str]]:
    yield [
        "Function",
        "100 elements: time over NumPy's",
        "A new length (ms)",
        "Import and first call (s)",
        "The same from the disk cache (s)",
        "Most extra memory (MB)",
    ]
    series = temperatures("f8", "series")
    for name in filter(options.cases.search, FUNCTIONS):
        small = "" if not hasattr(np, name) else f"{_small(ours, name, series) / _small(np, name, series):.2f}"
        lengths = [seconds_of(call_of(ours, name, series[:length])) for length in range(5000, 5200)]
        extra = max(_extra_bytes(call_of(ours, name, temperatures(*each))) for each in INPUTS.values())
        with tempfile.TemporaryDirectory() as folder:
            starts = [f"{_start(name, folder):.2f}" for _ in range(2)]
        yield [f"`{name}`", small, f"{1e3 * statistics.mean(lengths[100:]):.2f}", *starts, f"{extra / 1e6:.1f}"]


def _small(library: Any, name: str, series: Any) -> float:
    return min(timeit.repeat(call_of(library, name, series[:100]), number=200, repeat=9))


def _extra_bytes(call: Callable[[], Any]) -> int:
    result = call().nbytes
    return max((peak_bytes(call) or 0) - result, 0)


def _start(name: str, folder: str) -> float:
    """NumPy's own import is part of it."""
    call = call_of(ours, name, np.ones(100))
    assert isinstance(call, functools.partial)
    arguments = ", ".join(f"np.array({np.asarray(each).tolist()})" for each in call.args)
    script = f"""if True:
        import time
        start = time.perf_counter()
        import numpy as np
        from hloreduce import stats
        stats.{name}({arguments}, **{call.keywords})
        print(time.perf_counter() - start)"""
    return float(subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"HLOREDUCE_CACHE": folder}))
