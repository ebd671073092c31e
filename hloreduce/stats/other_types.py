"""Arrays of a type that no kernel reads, such as complex numbers, `longdouble` and objects."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from hloreduce.ir.types import ELEMENT_OF_DTYPE, Array, Kind


def by_numpy(function: Callable[..., Any], neutral: float, x: Array, hidden: Array | None = None) -> Any:
    """What one of NumPy's own functions gives. A masked element becomes NaN, or `neutral` in a type without one."""
    element = ELEMENT_OF_DTYPE.get(x.dtype)
    if element and element.kind is Kind.FLOAT and not issubclass(x.dtype.type, np.floating):
        x = x.astype(np.float32)  # NumPy does not look for NaN in the types of ml_dtypes
    if hidden is not None:
        missing = np.array("NaT", x.dtype) if x.dtype.kind in "mM" else np.nan if x.dtype.kind in "fcO" else neutral
        x = np.where(hidden, missing, x)
    return function(x)


def by_doubles(call: Callable[..., Array], kind: str, x: Array, hidden: Array | None = None) -> Array:
    """What `call`, which takes an array and perhaps a mask, gives for real numbers that stand for `x`."""
    if x.dtype.kind == "c" and kind in ("count", "sum", "mean", "var", "std"):
        missing = np.isnan(x) if hidden is None else np.isnan(x) | hidden
        real, imaginary = call(x.real, missing), call(x.imag, missing)
        if kind not in ("sum", "mean"):
            return real if kind == "count" else (np.hypot if kind == "std" else np.add)(real, imaginary)
        joined = real.astype(x.dtype)
        joined.imag = imaginary
        return joined
    if x.dtype.kind == "c" or not (x.dtype.kind in "fO" or x.dtype in ELEMENT_OF_DTYPE):
        raise TypeError(f"a has type {x.dtype}; expected real numbers")
    result = call(x.astype(np.float64), *[hidden] * (hidden is not None))
    return result.astype(x.dtype) if x.dtype.kind == "f" and kind != "count" else result
