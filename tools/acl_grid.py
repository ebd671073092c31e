"""Run the grids of Arm Compute Library's reduction tests through `hloreduce.compat.acl`, against NumPy in f64.

    python tools/acl_grid.py [--small] [--sample=N]

ReduceMean is held to ACL's tolerances. So is ReductionOperation on floats; on codes it is held to one code, and its
indices to equality.
"""

from __future__ import annotations

import itertools
import sys
from dataclasses import dataclass

import grids
import numpy as np

from hloreduce.compat import acl
from hloreduce.ir.types import Array

Quant = tuple[float, int] | None

# Shapes and axes are in ACL's order, innermost first.
SMALL_SHAPES = (7, 7, 5, 3), (27, 13, 37, 2), (2, 7, 1, 3)
LARGE_SHAPES = (128, 64, 21, 3), (1921, 1083, 1, 3), (517, 123, 13, 2)
KEPT_AXES = (0,), (1, 0), (1, 2), (0, 2), (1, 3), (0, 1, 2, 3)
DROPPED_AXES = (0,), (1,), (3,)
#: Each type with its input and output parameters, and whether ACL's test also keeps the axes for it.
TYPES: list[tuple[str, Quant, Quant, bool]] = [
    ("float32", None, None, True),
    ("float16", None, None, True),
    ("uint8", (1 / 255, 5), (1 / 255, 5), True),
    ("uint8", (1 / 255, 5), (1 / 200, 16), False),
    ("int8", (1 / 127, -10), (1 / 127, -10), True),
    ("int8", (1 / 250, -20), (1 / 127, -10), True),
    ("int8", (1 / 102, 2), (1 / 113, 10), False),
]
MEAN_TOLERANCES = {"float32": 0.001, "float16": 0.03, "uint8": 1, "int8": 2}
#: Absolute, then relative.
OPERATION_TOLERANCES = {"float32": (1e-4, 1e-4), "float16": (0.2, 0.1), "uint8": (1, 0), "int8": (1, 0)}
OPERATIONS = {
    "sum": np.sum,
    "sum_square": lambda x, axis: np.sum(x * x, axis),
    "mean_sum": np.mean,
    "prod": np.prod,
    "min": np.min,
    "max": np.max,
    "arg_idx_min": np.argmin,
    "arg_idx_max": np.argmax,
}


@dataclass(frozen=True)
class Case:
    op: str
    shape: tuple[int, ...]
    axes: tuple[int, ...]
    keep_dims: bool
    dtype: str
    quant: Quant
    out_quant: Quant


def cases(small: bool) -> list[Case]:
    found = []
    for shape, (dtype, quant, out_quant, keeps) in itertools.product(SMALL_SHAPES + LARGE_SHAPES * (not small), TYPES):
        means = [(axes, True) for axes in KEPT_AXES if keeps] + [(axes, False) for axes in DROPPED_AXES]
        found += [Case("reduce_mean", shape, axes, keep, dtype, quant, out_quant) for axes, keep in means]
        if quant == out_quant:
            grid = itertools.product(OPERATIONS, range(4), (False, True))
            found += [Case(op, shape, (axis,), keep, dtype, quant, quant) for op, axis, keep in grid]
    return found


def data(case: Case) -> Array:
    """Uniform from -1 to 1, or over the codes for that range."""
    return stored(np.random.default_rng(0).uniform(-1, 1, case.shape[::-1]), case.dtype, case.quant)


def stored(real: Array, dtype: str, quant: Quant) -> Array:
    if quant is None:
        return real.astype(dtype)
    steps = real / quant[0]
    codes = np.trunc(steps + np.copysign(0.5, steps)) + quant[1]
    return np.asarray(np.clip(codes, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype))


def step(op: str, x: Array, axis: int, quant: Quant, out_quant: Quant) -> Array:
    """One reduction as ACL's reference defines it, with the axis kept."""
    real = x.astype(np.float64) if quant is None else (x.astype(np.float64) - quant[1]) * quant[0]
    if quant is not None and quant == out_quant and op == "mean_sum":
        return np.asarray(np.trunc(x.mean(axis, keepdims=True)).astype(x.dtype))
    result = np.expand_dims(OPERATIONS[op](real, axis), axis)
    return result.astype(np.int32) if op.startswith("arg") else stored(result, x.dtype.name, out_quant)


def failure(case: Case) -> str | None:
    """What is wrong with the adapter's answer, if anything."""
    x, axes = data(case), tuple(3 - axis for axis in case.axes)
    if case.op == "reduce_mean":
        result = acl.reduce_mean(x, case.axes, keep_dims=case.keep_dims, quant=case.quant, out_quant=case.out_quant)
        expected = step("mean_sum", x, axes[0], case.quant, case.out_quant)
        for axis in axes[1:]:
            expected = step("mean_sum", expected, axis, case.out_quant, case.out_quant)
        absolute, relative = MEAN_TOLERANCES[case.dtype], 0.0
    else:
        result = acl.reduction_operation(x, case.axes[0], case.op, keep_dims=case.keep_dims, quant=case.quant)
        expected = step(case.op, x, axes[0], case.quant, case.quant)
        absolute, relative = OPERATION_TOLERANCES[case.dtype] if case.op in list(OPERATIONS)[:4] else (0, 0)
    expected = expected if case.keep_dims and not case.op.startswith("arg") else expected.squeeze(axes)
    actual = np.asarray(result)
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return f"the result is {actual.dtype}{actual.shape}, not {expected.dtype}{expected.shape}"
    error = np.abs(actual.astype(np.float64) - expected)
    within = error <= np.maximum(absolute, relative * np.abs(expected.astype(np.float64)))
    return None if within.all() else f"the error is {error.max():.3g}, over the limit of {absolute}"


if __name__ == "__main__":
    sys.exit(grids.main(__doc__, cases, failure))
