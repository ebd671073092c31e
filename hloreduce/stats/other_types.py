"""Arrays of a type that no kernel reads, such as complex numbers, `longdouble` and objects."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from hloreduce.ir.types import Array


def by_numpy(function: Callable[..., Any], x: Array, hidden: Array | None = None) -> Any:
    """What one of NumPy's own functions gives. A masked element becomes NaN."""
    if hidden is not None and x.size:
        x = np.where(hidden, np.array("NaT", x.dtype) if x.dtype.kind in "mM" else np.nan, x)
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
    if x.dtype.kind not in "fO":
        raise TypeError(f"a has type {x.dtype}; expected real numbers")
    result = call(x.astype(np.float64), *[hidden] * (hidden is not None))
    return result.astype(x.dtype) if x.dtype.kind == "f" and kind != "count" else result
