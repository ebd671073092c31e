"""Run the grid of MIOpen's reduction test through `hloreduce.compat.miopen`, against NumPy in f64.

    python tools/miopen_grid.py [--small] [--sample=N]

Beyond MIOpen's own test, it runs min and max, puts NaN in the input, blends with a prior that is not zero, and holds
f16 to one unit in the last place and min, max and amax to equality.
"""

from __future__ import annotations

import functools
import itertools
import math
import sys
from dataclasses import dataclass

import grids
import numpy as np

from hloreduce.compat import miopen
from hloreduce.ir.types import Array

SHAPES = {"float16": (4, 3, 60, 50), "float32": (64, 3, 280, 81), "float64": (64, 3, 280, 81)}
SMALL_SHAPE = (4, 3, 10, 9)
AXES = (0,), (1,), (2,), (3,), (0, 1), (0, 3), (0, 2), (2, 3), (0, 1, 3), (1, 2, 3), (0, 1, 2, 3)
EXTREMES = "min", "max", "amax"
#: MIOpen's limits on the error, in units of 2 ** -23.
TOLERANCES = {"add": 800, "mul": 24000, "avg": 800, "norm1": 800, "norm2": 800, **dict.fromkeys(EXTREMES, 0)}


@dataclass(frozen=True)
class Case:
    dtype: str
    shape: tuple[int, ...]
    op: str
    has_nan: bool
    axes: tuple[int, ...]
    propagate_nan: bool
    indices: bool
    scales: tuple[float, float]


def cases(small: bool) -> list[Case]:
    flags = False, True
    grid = itertools.product(SHAPES, TOLERANCES, flags, AXES, flags, flags, [(1.0, 0.0), (0.5, 0.5)])
    every = [Case(dtype, SMALL_SHAPE if small else SHAPES[dtype], *rest) for dtype, *rest in grid]
    return [case for case in every if case.op in EXTREMES or not case.indices]


@functools.lru_cache(1)
def data(dtype: str, shape: tuple[int, ...], op: str, has_nan: bool) -> Array:
    """MIOpen's test pattern for `op`, in which values repeat, so that indices have ties to break."""
    point = np.indices(shape, sparse=True)
    modulus = 3 if op.startswith("norm") else ((111, 41) if op == "mul" else (999, 13))[dtype == "float16"]
    r = (173 + sum(weight * i for weight, i in zip((613, 547, 701, 877), point, strict=True))) % modulus
    sign = 1 - 2 * (sum(point) % 2)
    generator = np.random.default_rng(0)
    if op in ("add", "avg"):
        x = sign * r / modulus + 0.01
    elif op == "mul":
        x = ((r + modulus) / (r + modulus + 1)) ** sign
    else:
        x = sign * (r + 0.5 * (op == "amax")) * (generator.random(shape) if op.startswith("norm") else 1.0)
    if has_nan:
        x[1, :, 2, :] = np.nan  # whole slices, for some of the axes
        x.flat[generator.integers(0, x.size, 5)] = np.nan
    return np.asarray(x, dtype)


@functools.lru_cache(1)
def expectation(x_key: tuple[str, tuple[int, ...], str, bool], axes: tuple[int, ...], propagate: bool) -> list[Array]:
    """The flat values, and indices if the op has them."""
    x, op = data(*x_key), x_key[2]
    rows = np.moveaxis(x, axes, range(-len(axes), 0)).astype(np.float64, order="C")
    rows = rows.reshape(-1, math.prod(x.shape[axis] for axis in axes))
    if op not in EXTREMES:
        order = {"norm1": 1, "norm2": 2}.get(op)
        return [
            np.linalg.norm(rows, order, 1) if order else {"add": np.sum, "mul": np.prod, "avg": np.mean}[op](rows, 1)
        ]
    keys = np.abs(rows) if op == "amax" else -rows if op == "min" else rows
    nans = np.isnan(keys)
    keys = np.where(nans, 0 if op == "amax" else np.finfo(x.dtype).min, keys)
    values, indices = keys.max(1) * (-1 if op == "min" else 1), keys.argmax(1)
    poisoned = nans.any(1) & propagate
    return [
        np.where(poisoned, np.nan, values),
        np.where(poisoned, keys.shape[1] - 1 - nans[:, ::-1].argmax(1), indices),
    ]


def failure(case: Case) -> str | None:
    """What is wrong with the adapter's answer, if anything."""
    key = case.dtype, case.shape, case.op, case.has_nan
    shape = tuple(1 if axis in case.axes else size for axis, size in enumerate(case.shape))
    alpha, beta = case.scales
    prior = (np.random.default_rng(1).uniform(-2, 2, shape) if beta else np.full(shape, np.nan)).astype(case.dtype)
    options = {"propagate_nan": case.propagate_nan, "indices": case.indices}
    comp_type = np.float32 if case.dtype == "float16" and case.op not in EXTREMES else case.dtype
    result = miopen.reduce_tensor(
        data(*key), shape, case.op, comp_type=comp_type, alpha=alpha, beta=beta, prior=prior, **options
    )
    actual = np.asarray(result[0] if case.indices else result)
    if (actual.shape, actual.dtype) != (shape, case.dtype):
        return f"the result is {actual.dtype}{actual.shape}"

    values, *indices = expectation(key, case.axes, case.propagate_nan and case.op in EXTREMES)
    if case.indices and (result[1].dtype != np.int32 or not np.array_equal(np.ravel(result[1]), indices[0])):
        return "the indices differ"
    expected = alpha * values + (beta * prior.ravel().astype(np.float64) if beta else 0)
    got, expected = actual.ravel().astype(np.float64), expected.astype(case.dtype).astype(np.float64)
    finite = np.isfinite(expected)
    if not np.array_equal(got[~finite], expected[~finite], equal_nan=True):
        return "NaN or infinity is missing"
    got, expected = got[finite], expected[finite]
    if np.array_equal(got, expected):
        return None
    error = np.sqrt(np.mean(np.square(got - expected))) / max(np.abs(got).max(), np.abs(expected).max())
    limit = 2.0**-10 if case.dtype == "float16" and case.op not in EXTREMES else TOLERANCES[case.op] * 2.0**-23
    return None if error <= limit else f"the error is {error:.3g}, over the limit of {limit:.3g}"


if __name__ == "__main__":
    sys.exit(grids.main(__doc__, cases, failure))
