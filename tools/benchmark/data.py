"""Inputs and their expected results, kept on disk from one run to the next."""

from __future__ import annotations

import functools
import hashlib
import math
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hloreduce.ir.types import Array
from tools.benchmark.cases import Case, Input
from tools.benchmark.family import FamilyCase

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hloreduce-benchmark"

_HERE = Path(__file__)
# The cache is stale once the code that makes its arrays has changed.
_SOURCES = "".join(
    path.read_text("utf-8") for path in (_HERE, _HERE.with_stem("cases"), *sorted(_HERE.parent.glob("*_numpy.py")))
)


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
    rng = np.random.default_rng(data.seed)
    if data.below is not None:
        indices = rng.integers(0, data.below, data.shape, data.dtype)
        return np.sort(indices) if data.ordered else indices
    if data.distinct:
        return rng.permutation(math.prod(data.shape)).reshape(data.shape).astype(data.dtype)
    if data.dtype.kind in "iu":
        limits = np.iinfo(data.dtype if data.dtype.itemsize < 4 else np.int16)
        return rng.integers(limits.min, limits.max, data.shape, data.dtype, endpoint=True)
    x: Array = rng.standard_normal(data.shape, np.float64 if data.element == "f64" else np.float32)
    if data.step:
        x = np.rint(x / data.step) * data.step
    if data.masked:
        x[rng.random(data.shape) < 0.5] = -np.inf
    return x.astype(data.dtype)


def load_input(data: Input) -> Array:
    path = cached_file(f"{data!r}{_SOURCES}", lambda stream: _generate(data).tofile(stream))
    raw = aligned_empty(data.nbytes)
    with path.open("rb") as stream:
        stream.readinto(raw.data)
    return raw.view(data.dtype).reshape(data.shape)


def _compute(case: Case | FamilyCase) -> Sequence[Array]:
    arrays = [x if x.dtype.kind in "iu" else x.astype(np.float64) for x in map(load_input, case.inputs)]
    if isinstance(case, FamilyCase):
        results = case.written_in("numpy")(*case.operands_in("numpy", arrays))
        return results if isinstance(results, tuple) else [results]
    (x,) = arrays
    is_integer_sum = x.dtype.kind in "iu" and case.kind == "sum"
    result = np.asarray(replace(case, into="i64" if is_integer_sum else None).evaluate(np, x))
    # Integer sums wrap, and jax.numpy sums in 32 bits whatever is narrower than 64.
    return [result.astype(np.int32) if is_integer_sum and x.dtype.itemsize < 8 else result]


def expected_results(case: Case | FamilyCase) -> list[Array]:
    """What NumPy gives in f64."""
    with np.load(cached_file(f"{case!r}{_SOURCES}", lambda stream: np.savez(stream, *_compute(case)))) as saved:
        return list(saved.values())


@functools.cache
def result_bytes(case: FamilyCase) -> int:
    """JAX gives 32-bit results where NumPy gives 64, unless the input has 64."""
    return sum(each.size * min(each.itemsize, max(4, case.inputs[0].dtype.itemsize)) for each in expected_results(case))


def mismatch(case: Case | FamilyCase, results: Sequence[Array], tolerance: float) -> str | None:
    """How `results` differ from the expected ones, if by more than `tolerance` of their magnitude."""
    for actual, expected in zip(results, expected_results(case), strict=True):
        if actual.shape != expected.shape:
            return f"wrong shape {actual.shape}, expected {expected.shape}"
        if actual.dtype.name == "bfloat16":
            actual, tolerance = actual.astype(np.float32), max(tolerance, 2**-8)
        if expected.dtype.kind == "f" and not (is_finite := np.isfinite(expected)).all():  # empty segments
            if not np.array_equal(actual[~is_finite], expected[~is_finite]):
                return "wrong result"
            actual, expected = actual[is_finite], expected[is_finite]
        if expected.dtype.kind in "iu":
            if not np.array_equal(actual.astype(expected.dtype), expected):
                return "wrong result"
        elif (
            not (error := np.max(np.abs(actual - expected) / (np.abs(expected) + _usual(case, expected)))) <= tolerance
        ):
            return f"wrong result, off by {error:.1e}"
    return None


def _usual(case: Case | FamilyCase, expected: Array) -> float:
    """A sum of centred data may cancel to nearly nothing; its error goes with its usual size."""
    if isinstance(case, FamilyCase):
        return float(np.sqrt(np.mean(expected**2)))
    length = math.prod(case.input.shape) / expected.size
    return {"sum": length**0.5, "mean": length**-0.5}.get(case.kind, 1.0)
