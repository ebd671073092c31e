"""numbagg's statistics of the elements that share a label."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hloreduce.ir.types import Array
from hloreduce.ir.verifier_walks import MOST_PLACES
from hloreduce.library.statistics.groups import grouped
from hloreduce.runtime.direct.calls import Call, kernel_call, run
from hloreduce.runtime.direct.layouts import Layout
from hloreduce.runtime.masks import parts
from hloreduce.stats.arguments import Axes, degrees, integer, kernel_element, result_element, some_axes
from hloreduce.stats.other_types import by_doubles
from hloreduce.stats.overflow import rescue

#: A variance has so much arithmetic that it pays to gather a row of this length, whose lines all stay in the cache.
_GATHERED_ROWS = range(8, 129)
_LABELS_PER_GROUP = 32  # with fewer, a copy of the result is no longer small beside the input


def group_nansum(a: ArrayLike, labels: ArrayLike, *, axis: Axes = None, num_labels: int | None = None) -> Any:
    """The sum of the numbers with each label from 0 to `num_labels - 1`, along a new last axis.

    `labels` has the shape of the axes in `axis`, and an element with a negative label is dropped.
    """
    return _group("sum", a, labels, axis, num_labels)


def group_nancount(a: ArrayLike, labels: ArrayLike, *, axis: Axes = None, num_labels: int | None = None) -> Any:
    """How many numbers each group has. See `group_nansum`."""
    return _group("count", a, labels, axis, num_labels)


def group_nanmean(a: ArrayLike, labels: ArrayLike, *, axis: Axes = None, num_labels: int | None = None) -> Any:
    """The mean of each group, or NaN if it has no number. See `group_nansum`."""
    return _group("mean", a, labels, axis, num_labels)


def group_nanmin(a: ArrayLike, labels: ArrayLike, *, axis: Axes = None, num_labels: int | None = None) -> Any:
    """The least element of each group. See `group_nansum`."""
    return _group("min", a, labels, axis, num_labels)


def group_nanmax(a: ArrayLike, labels: ArrayLike, *, axis: Axes = None, num_labels: int | None = None) -> Any:
    """The greatest element of each group. See `group_nansum`."""
    return _group("max", a, labels, axis, num_labels)


def group_nanvar(
    a: ArrayLike, labels: ArrayLike, *, axis: Axes = None, num_labels: int | None = None, ddof: float = 1
) -> Any:
    """The variance of each group, or NaN unless it has more than `ddof` numbers. See `group_nansum`."""
    return _group("var", a, labels, axis, num_labels, ddof)


def group_nanstd(
    a: ArrayLike, labels: ArrayLike, *, axis: Axes = None, num_labels: int | None = None, ddof: float = 1
) -> Any:
    """The square root of `group_nanvar`."""
    return _group("std", a, labels, axis, num_labels, ddof)


def _group(kind: str, a: Any, labels: Any, axis: Any, num_labels: Any, ddof: Any = 0) -> Any:
    (x, *hidden), (keys, *unknown) = parts(a), parts(labels)
    if keys.dtype.kind not in "iu" and keys.size:
        raise TypeError(f"labels has type {keys.dtype}; expected integers, such as pandas.factorize gives")
    keys = np.where(unknown[0], np.int64(-1), keys.astype(np.int64)) if unknown else keys
    needed = max(int(keys.max()) + 1, 0) if keys.size else 0
    count = needed if num_labels is None else integer("num_labels", num_labels)
    if count < needed:
        raise ValueError(f"num_labels is {count}; expected at least {needed}, one more than the largest label")
    return run(_prepare, (x, keys, *hidden), kind, axis, count, ddof)


def _prepare(kind: str, axis: Any, count: int, ddof: Any, x: Layout, labels: Layout, *hidden: Layout) -> Call:
    axes, ddof = some_axes(axis, len(x.shape)), degrees(ddof)
    if labels.shape != (expected := tuple(x.shape[each] for each in axes)):
        raise ValueError(f"labels has shape {labels.shape}; expected {expected}, as a has along axis={axis}")
    if max(count, math.prod(expected)) > MOST_PLACES:
        raise ValueError(f"there are {math.prod(expected)} labels and {count} groups; expected {MOST_PLACES} at most")

    def again(*arrays: Array) -> Any:
        return run(_prepare, arrays, kind, axes, count, ddof)

    if not (source := kernel_element(x.dtype)):
        return lambda x, labels, *hidden: by_doubles(lambda x, *hidden: again(x, labels, *hidden), kind, x, *hidden)
    result, kept = result_element(kind, source), [each for each in range(len(x.shape)) if each not in axes]
    shape = (*(x.shape[each] for each in kept), count)
    if 0 in x.shape or not count:
        is_zero = kind in ("sum", "count") or result.dtype.kind in "biu"
        return lambda *_: np.full(shape, 0 if is_zero else np.nan, result.dtype)

    # The axes that lie inside all the labelled ones make up a row, which the lanes of a vector run along.
    order = x.by_memory(range(len(x.shape)))
    stop = max((order.index(each) + 1 for each in axes), default=0)
    batch, row = [each for each in order[:stop] if each in kept], order[stop:]
    if math.prod(x.shape[each] for each in batch) * max(count, math.prod(expected)) > MOST_PLACES:
        batch, row = [], batch + row
    elif kind in ("var", "std") and batch and not row:
        length = x.shape[batch[-1]]
        pieces = sorted((n for n in _GATHERED_ROWS if length % n == 0), key=lambda n: -n % 16 / n)  # fewest idle lanes
        if length in _GATHERED_ROWS:
            row = [batch.pop()]
        elif pieces and count * _LABELS_PER_GROUP <= math.prod(expected):
            return functools.partial(_in_pieces, kind, axes, count, ddof, batch[-1], pieces[0], shape)
    updates: list[int | None] = [*x.by_memory(axes)] or [None]
    box = [*batch, *updates, *row, None]
    sizes = [1 if each is None else x.shape[each] for each in box[:-1]]
    places = (axes.index(each) if each in axes else None for each in box)
    readings = [x.along(box), labels.along(places), *(each.along(box) for each in hidden)]
    layout = Layout.dense(shape, result.dtype, [*map(kept.index, batch), len(kept), *map(kept.index, row)])
    dimensions = tuple(range(len(batch), len(batch) + len(updates)))
    options = dimensions, result, kind, ddof
    return kernel_call(grouped, options, [*sizes, count], readings, layout, on_overflow=rescue(kind, x, again))


def _in_pieces(
    kind: str,
    axes: tuple[int, ...],
    count: int,
    ddof: float,
    long: int,
    piece: int,
    shape: tuple[int, ...],
    *arrays: Array,
) -> Any:
    """The call with the kept axis `long` cut into pieces, which is only another view."""
    x, labels, *hidden = arrays
    x, *hidden = (each.reshape(*x.shape[:long], -1, piece, *x.shape[long + 1 :]) for each in (x, *hidden))
    axes = tuple(each + (each > long) for each in axes)
    return run(_prepare, (x, labels, *hidden), kind, axes, count, ddof).reshape(shape)
