"""Statistics with a result for each element: moving windows, exponential weights, and cumulative totals."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hloreduce.ir.types import Array, ElementType
from hloreduce.library.statistics.running import cumulative, exponential, moving
from hloreduce.runtime.direct.calls import Call, kernel_call, run
from hloreduce.runtime.direct.layouts import Layout
from hloreduce.runtime.direct.recipes import Build
from hloreduce.runtime.masks import as_numpy, is_masked, parts
from hloreduce.stats.arguments import degrees, integer, kernel_element, one_axis, result_element, shares
from hloreduce.stats.other_types import by_doubles, by_numpy
from hloreduce.stats.overflow import rescue


def move_sum(a: ArrayLike, window: int, min_count: int | None = None, axis: int = -1) -> Any:
    """The sum of the `window` that ends at each element, or NaN if it has fewer than `min_count` numbers."""
    return _moving("sum", a, window, min_count, axis)


def move_mean(a: ArrayLike, window: int, min_count: int | None = None, axis: int = -1) -> Any:
    """The mean of each window. See `move_sum`."""
    return _moving("mean", a, window, min_count, axis)


def move_min(a: ArrayLike, window: int, min_count: int | None = None, axis: int = -1) -> Any:
    """The least element of each window. See `move_sum`."""
    return _moving("min", a, window, min_count, axis)


def move_max(a: ArrayLike, window: int, min_count: int | None = None, axis: int = -1) -> Any:
    """The greatest element of each window. See `move_sum`."""
    return _moving("max", a, window, min_count, axis)


def move_argmin(a: ArrayLike, window: int, min_count: int | None = None, axis: int = -1) -> Any:
    """How far back from its end each window's minimum lies. The latest wins a tie. See `move_sum`."""
    return _moving("argmin", a, window, min_count, axis)


def move_argmax(a: ArrayLike, window: int, min_count: int | None = None, axis: int = -1) -> Any:
    """How far back from its end each window's maximum lies. The latest wins a tie. See `move_sum`."""
    return _moving("argmax", a, window, min_count, axis)


def move_var(a: ArrayLike, window: int, min_count: int | None = None, axis: int = -1, ddof: float = 0) -> Any:
    """The variance of each window, or NaN unless it has more than `ddof` numbers. See `move_sum`."""
    return _moving("var", a, window, min_count, axis, ddof)


def move_std(a: ArrayLike, window: int, min_count: int | None = None, axis: int = -1, ddof: float = 0) -> Any:
    """The square root of `move_var`."""
    return _moving("std", a, window, min_count, axis, ddof)


def move_exp_nansum(a: ArrayLike, *, alpha: ArrayLike, axis: int = -1) -> Any:
    """The sum up to each element, in which each step back multiplies the weight by `1 - alpha`."""
    return _exponential("sum", a, alpha, axis)


def move_exp_nanmean(a: ArrayLike, *, alpha: ArrayLike, axis: int = -1) -> Any:
    """The mean with the weights of `move_exp_nansum`, as pandas gives with `adjust=True`."""
    return _exponential("mean", a, alpha, axis)


def move_exp_nanvar(a: ArrayLike, *, alpha: ArrayLike, axis: int = -1) -> Any:
    """The unbiased variance with the weights of `move_exp_nansum`."""
    return _exponential("var", a, alpha, axis)


def move_exp_nanstd(a: ArrayLike, *, alpha: ArrayLike, axis: int = -1) -> Any:
    """The square root of `move_exp_nanvar`."""
    return _exponential("std", a, alpha, axis)


def nancumsum(a: ArrayLike, axis: int | None = None) -> Any:
    """The sum up to each element, with 0 for NaN. With no `axis`, the array is flattened."""
    return _cumulative("sum", a, axis)


def nancumprod(a: ArrayLike, axis: int | None = None) -> Any:
    """The product up to each element, with 1 for NaN. With no `axis`, the array is flattened."""
    return _cumulative("prod", a, axis)


def _moving(kind: str, a: Any, window: Any, min_count: Any, axis: Any, ddof: Any = 0) -> Any:
    """Floats keep even their byte order, as in bottleneck."""
    arrays = parts(a)
    result, dtype = run(_prepare_moving, arrays, kind, window, min_count, axis, ddof), arrays[0].dtype
    return result if dtype.isnative or dtype.kind not in "fc" else result.byteswap(inplace=True).view(dtype)


def _exponential(kind: str, a: Any, alpha: Any, axis: Any) -> Any:
    x, *hidden = parts(a)
    return run(_prepare_exponential, (x, shares("alpha", alpha), *hidden), kind, axis)


def _cumulative(kind: str, a: Any, axis: Any) -> Any:
    arrays = parts(a := a if type(a) is np.ndarray else as_numpy(a))
    if arrays[0].ndim == 0 or (axis is None and arrays[0].ndim > 1):
        arrays = tuple([array.reshape(-1) for array in arrays])
    result = run(_prepare_cumulative, arrays, kind, 0 if axis is None else axis)
    if type(a) is np.ndarray or not is_masked(a):
        return result
    return np.ma.array(result, mask=arrays[1].copy() if arrays[1:] else np.ma.nomask)


def _prepare_moving(kind: str, window: Any, min_count: Any, axis: Any, ddof: Any, x: Layout, *hidden: Layout) -> Call:
    window = integer("window", window)
    least = window if min_count is None else integer("min_count", min_count)
    if not x.shape or axis is None:
        raise ValueError(f"{'axis is None' if x.shape else 'a has no axes'}; a moving window needs one axis")
    axis = one_axis(axis, len(x.shape))
    if not 1 <= window <= x.shape[axis]:
        raise ValueError(f"window is {window}; expected 1 to {x.shape[axis]}, the length of the axis")
    if not 1 <= least <= window:
        raise ValueError(f"min_count is {least}; expected 1 to {window}, the window")
    options = kind, window, degrees(ddof)

    def again(*arrays: Array) -> Any:
        return run(_prepare_moving, arrays, kind, window, least, axis, ddof)

    if not (source := kernel_element(x.dtype)):
        return functools.partial(by_doubles, again, kind)
    count, result = np.array(least, np.int32), result_element("mean", source)
    on_overflow = rescue(kind, x, lambda x, _, *hidden: again(x, *hidden))
    call = _along(moving, axis, result, options, x, Layout((), (), count.dtype), *hidden, on_overflow=on_overflow)
    return lambda x, *hidden: call(x, count, *hidden)


def _prepare_exponential(kind: str, axis: Any, x: Layout, alpha: Layout, *hidden: Layout) -> Call:
    axis = one_axis(axis[0] if isinstance(axis, tuple) and len(axis) == 1 else axis, len(x.shape))
    if alpha.shape not in ((), (x.shape[axis],), x.shape):
        raise ValueError(f"alpha has shape {alpha.shape}; expected a number, {(x.shape[axis],)} or {x.shape}")

    def again(*arrays: Array) -> Any:
        return run(_prepare_exponential, arrays, kind, axis)

    if not (source := kernel_element(x.dtype)):
        return lambda x, alpha, *hidden: by_doubles(lambda x, *hidden: again(x, alpha, *hidden), kind, x, *hidden)
    if len(alpha.shape) == 1:
        later = len(x.shape) - 1 - axis
        alpha = Layout(alpha.shape + (1,) * later, alpha.strides + (0,) * later, alpha.dtype)
    result = result_element("mean", source)
    return _along(exponential, axis, result, (kind,), x, alpha, *hidden, on_overflow=rescue(kind, x, again))


def _prepare_cumulative(kind: str, axis: Any, x: Layout, *hidden: Layout) -> Call:
    axis = one_axis(axis, len(x.shape))
    if not (source := kernel_element(x.dtype)):
        return functools.partial(by_numpy, functools.partial(getattr(np, f"nancum{kind}"), axis=axis))
    return _along(cumulative, axis, result_element(kind, source), (kind,), x, *hidden)


def _along(
    build: Build,
    axis: int,
    result: ElementType,
    options: Sequence[Hashable],
    x: Layout,
    *others: Layout,
    on_overflow: Call | None = None,
) -> Call:
    """The box, like the result, has the axes of `x` in the order of memory."""
    if 0 in x.shape:
        return lambda *_: np.empty(x.shape, result.dtype)
    order = x.by_memory(range(len(x.shape)))
    sizes, readings = [x.shape[each] for each in order], [layout.along(order, len(order)) for layout in (x, *others)]
    options = order.index(axis), result, *options
    layout = Layout.dense(x.shape, result.dtype, order)
    return kernel_call(build, options, sizes, readings, layout, on_overflow=on_overflow)
