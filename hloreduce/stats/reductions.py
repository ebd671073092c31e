"""NumPy's reductions that pass over NaN."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hloreduce.ir.named_op import POSITIONS
from hloreduce.ir.types import Array
from hloreduce.library.statistics.named import Options
from hloreduce.runtime.direct.calls import Call, run
from hloreduce.runtime.direct.layouts import Layout
from hloreduce.runtime.direct.named import can_call, named_call
from hloreduce.runtime.masks import as_numpy, is_masked, masked_result, parts
from hloreduce.stats.arguments import Axes, degrees, kernel_element, one_axis, result_element, shares, some_axes
from hloreduce.stats.other_types import by_numpy


def nansum(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Any:
    """The sum of the elements that are not NaN, or 0 if there is none."""
    return _reduce("sum", a, axis, keepdims)


def nanprod(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Any:
    """The product of the elements that are not NaN, or 1 if there is none."""
    return _reduce("prod", a, axis, keepdims)


def nanmean(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Any:
    """The mean of the elements that are not NaN, or NaN if there is none."""
    return _reduce("mean", a, axis, keepdims)


def nanvar(a: ArrayLike, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    """The variance of the elements that are not NaN, or NaN unless there are more than `ddof`."""
    return _reduce("var", a, axis, keepdims, ddof)


def nanstd(a: ArrayLike, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    """The square root of `nanvar`."""
    return _reduce("std", a, axis, keepdims, ddof)


def nanmin(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Any:
    """The least element that is not NaN, or NaN if there is none."""
    return _reduce("min", a, axis, keepdims)


def nanmax(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Any:
    """The greatest element that is not NaN, or NaN if there is none."""
    return _reduce("max", a, axis, keepdims)


def nanargmin(a: ArrayLike, axis: int | None = None, *, keepdims: bool = False) -> Any:
    """The index of the first least element. A slice that is all NaN raises `ValueError`."""
    return _found(_reduce("argmin", a, axis, keepdims))


def nanargmax(a: ArrayLike, axis: int | None = None, *, keepdims: bool = False) -> Any:
    """The index of the first greatest element. A slice that is all NaN raises `ValueError`."""
    return _found(_reduce("argmax", a, axis, keepdims))


def nanmedian(a: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Any:
    """The median of the elements that are not NaN, or NaN if there is none."""
    return _reduce("median", a, axis, keepdims)


def nanquantile(a: ArrayLike, q: ArrayLike, axis: Axes = None, *, keepdims: bool = False) -> Any:
    """Quantiles of the elements that are not NaN, by linear interpolation. The axes of `q` come first in the result."""
    given = shares("q", q)
    result = _reduce("quantile", a, axis, keepdims, 0, given if given.ndim < 2 else given.ravel())
    return result if given.ndim < 2 else result.reshape(given.shape + result.shape[1:])


def _reduce(kind: str, a: Any, axis: Any, keepdims: Any, ddof: Any = 0, *q: Array) -> Any:
    if type(a) is np.ndarray:
        return run(_prepare, (a, *q), kind, axis, keepdims, ddof)
    x, *hidden = parts(a := as_numpy(a))
    result = run(_prepare, (x, *q, *hidden), kind, axis, keepdims, ddof)
    if not is_masked(a):
        return result
    return masked_result(result, a, some_axes(axis, x.ndim) if x.ndim else (), bool(keepdims))


def _found(indices: Any) -> Any:
    if (indices < 0).any() if indices.ndim else indices < 0:
        raise ValueError("All-NaN slice encountered")
    return indices


def _prepare(kind: str, axis: Any, keepdims: Any, ddof: Any, x: Layout, *others: Layout) -> Call:
    rank, ddof, keepdims = len(x.shape), degrees(ddof), bool(keepdims)
    if rank == 0 and type(axis) is int and axis in (0, -1):  # which NumPy allows
        axis = None
    dimensions = (one_axis(axis, rank),) if kind in POSITIONS and axis is not None else some_axes(axis, rank)
    names = ("q", "hidden")[kind != "quantile" :][: len(others)]
    source, length = kernel_element(x.dtype), math.prod(x.shape[each] for each in dimensions)
    if source and not any(0 in each.shape for each in (x, *others)) and can_call(kind, length):
        result = result_element(kind, source)
        return named_call(Options(kind, (result,), names, ddof=ddof), tuple(sorted(dimensions)), keepdims, x, *others)
    options = {"axis": tuple(axis) if isinstance(axis, list) else axis, "keepdims": keepdims}
    options |= {"ddof": ddof} if ddof else {}

    def call(x: Array, *others: Array) -> Any:
        given = dict(zip(names, others, strict=True))
        hidden = given.pop("hidden", None)
        return by_numpy(functools.partial(getattr(np, f"nan{kind}"), **options, **given), x, hidden)

    return call
