"""Finding the results that a sum or a square of f64 lost by overflowing on the way.

`reduce` keeps a scaled sum beside the plain one. In a window, a scan or a table of groups, that would slow all data
down. So these run again on a scaled copy, and only when the CPU has reported an overflow.
"""

from __future__ import annotations

import functools
import math
import sys

import numpy as np

from hloreduce.ir.types import Array
from hloreduce.runtime.direct.calls import Call
from hloreduce.runtime.direct.layouts import Layout

#: For each kind, the binary exponent up to which elements overflow nothing, and the degree of its result in them.
_KINDS = {"sum": (960, 1), "mean": (960, 1), "var": (508, 2), "std": (508, 1)}

#: An exponential variance outlives the huge element that set the scale, and below these it has lost bits.
_LEAST = {"var": sys.float_info.min, "std": math.sqrt(sys.float_info.min)}


def rescue(kind: str, x: Layout, again: Call) -> Call | None:
    """The `on_overflow` of a kernel, if it needs one. `again` takes the kernel's arrays in any layout."""
    return functools.partial(_rescued, kind, again) if kind in _KINDS and x.dtype == np.float64 else None


def _rescued(kind: str, again: Call, result: Array, x: Array, *others: Array) -> Array:
    limit, degree = _KINDS[kind]
    if (shift := math.frexp(_largest(x))[1] - limit) > 0:
        with np.errstate(all="ignore"):
            scaled = again(np.ldexp(x, -shift), *others)
            is_lost = ~np.isfinite(result) & ~(scaled < _LEAST.get(kind, -math.inf))
            np.ldexp(scaled, degree * shift, out=result, where=is_lost)
    return result


def _largest(x: Array) -> float:
    """The greatest finite magnitude. Ordinary data needs no temporary, for an idle lane may overflow too."""
    largest = max(np.fmax.reduce(x, None, initial=0), -np.fmin.reduce(x, None, initial=0))
    return float(largest if largest < math.inf else np.abs(x).max(initial=0, where=np.isfinite(x)))
