"""Inputs and their expected results, kept on disk from one run to the next."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hloreduce.ir.types import Array
from tools.benchmark.cases import ARG_KINDS, Case, Input

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hloreduce-benchmark"

# The cache is stale once the code that makes its arrays has changed.
_SOURCES = Path(__file__).read_text("utf-8") + Path(__file__).with_name("cases.py").read_text("utf-8")


def cached_file(key: str, write: Callable[[Any], object]) -> Path:
    """The file for `key`, made by `write(stream)` if it is not there."""
    path = CACHE / hashlib.sha256(key.encode()).hexdigest()[:32]
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        with partial.open("wb") as stream:
            write(stream)
        partial.replace(path)
    return path


def aligned_empty(nbytes: int) -> Array:
    """Bytes that start on a cache line, so that every engine reads the same kind of memory."""
    raw = np.empty(nbytes + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + nbytes]


def _generate(data: Input) -> Array:
    rng = np.random.default_rng(0)
    if data.dtype.kind in "iu":
        limits = np.iinfo(data.dtype if data.dtype.itemsize < 4 else np.int16)
        return rng.integers(limits.min, limits.max, data.shape, data.dtype, endpoint=True)
    x: Array = rng.standard_normal(data.shape, np.float64 if data.element == "f64" else np.float32)
    if data.masked:
        x[rng.random(data.shape) < 0.5] = -np.inf
    return x.astype(data.dtype)


def load_input(data: Input) -> Array:
    path = cached_file(f"{data!r}{_SOURCES}", lambda stream: _generate(data).tofile(stream))
    raw = aligned_empty(data.nbytes)
    with path.open("rb") as stream:
        stream.readinto(raw.data)
    return raw.view(data.dtype).reshape(data.shape)


def _expected(case: Case, x: Array) -> Array:
    if x.dtype.kind not in "iu":
        return np.asarray(replace(case, into=None).evaluate(np, x.astype(np.float64)))
    result = np.asarray(replace(case, into="i64" if case.kind == "sum" else None).evaluate(np, x))
    # Integer sums wrap, and jax.numpy sums in 32 bits whatever is narrower than 64.
    return result.astype(np.int32) if x.dtype.itemsize < 8 and case.kind not in ARG_KINDS else result


def mismatch(case: Case, x: Array, actual: Array, tolerance: float) -> str | None:
    """How `actual` differs from NumPy's result in f64, if by more than `tolerance` of the results' magnitude."""
    expected = np.load(cached_file(f"{case!r}{_SOURCES}", lambda stream: np.save(stream, _expected(case, x))))
    if actual.shape != expected.shape:
        return f"wrong shape {actual.shape}, expected {expected.shape}"
    if expected.dtype.kind in "iu":
        return None if np.array_equal(actual.astype(expected.dtype), expected) else "wrong result"
    # A sum of centred data may cancel to nearly nothing; its error goes with its usual size.
    length = x.size / expected.size
    usual = {"sum": length**0.5, "mean": length**-0.5}.get(case.kind, 1.0)
    error = float(np.max(np.abs(actual.astype(np.float64) - expected) / (np.abs(expected) + usual)))
    return None if error <= tolerance else f"wrong result, off by {error:.1e}"
