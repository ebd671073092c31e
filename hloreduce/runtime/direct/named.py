"""The call of a named kind."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from hloreduce.ir.named_op import QUANTILES, reduced_shape
from hloreduce.ir.types import Array
from hloreduce.ir.verifier_walks import MOST_PLACES
from hloreduce.library.statistics.named import Options, combining
from hloreduce.library.statistics.ranked import selecting
from hloreduce.runtime.direct.calls import Call, kernel_call, run
from hloreduce.runtime.direct.layouts import Layout, Reading

_MASKS = "", "where", "hidden"  # with the input itself: those that broadcast to the input, and not to the result


def can_call(kind: str, length: int) -> bool:
    """Whether a kernel can count the elements of one result."""
    return kind not in QUANTILES or length <= MOST_PLACES


def named_call(options: Options, dimensions: tuple[int, ...], keepdims: bool, x: Layout, *others: Layout) -> Call:
    """For options that are known to make sense, on an input that is not empty. The result lies as the input does."""
    rank, given = len(x.shape), dict(zip(("", *options.operands), (x, *others), strict=True))
    remaining = [axis for axis in range(rank) if keepdims or axis not in dimensions]
    kept = x.by_memory(axis for axis in range(rank) if axis not in dimensions)
    order, shape = list(map(remaining.index, kept)), reduced_shape(x.shape, dimensions, keepdims)
    if options.kind in QUANTILES:
        leading = given["q"].shape if "q" in given else ()
        order = [*range(len(leading)), *(len(leading) + axis for axis in order)]
        result = Layout.dense(leading + shape, options.results[0].dtype, order)
        call = _quantile_call(options, given, kept, x.by_memory(dimensions), result)
        return call or _gathered(options, dimensions, keepdims, x.shape, kept)
    readings = [
        layout.along([*kept, *dimensions], rank)
        if name in _MASKS
        else layout.along([*order, *[None] * len(dimensions)], len(shape))
        for name, layout in given.items()
    ]
    sizes = [x.shape[axis] for axis in (*kept, *dimensions)]
    results = (Layout.dense(shape, element.dtype, order) for element in options.results)
    return kernel_call(combining, (len(kept), options), sizes, readings, *results)


def _quantile_call(
    options: Options, given: dict[str, Layout], kept: Sequence[int], reduced: Sequence[int], result: Layout
) -> Call | None:
    """None unless the `reduced` axes run on as one row in each array."""
    shape, row = given[""].shape, [axis for axis in reduced if given[""].shape[axis] > 1]
    axes: list[int | None] = [None, *kept, *[None] * (not kept), row[-1] if row else None]
    readings, shares = list[Reading](), 1
    for name, layout in given.items():
        if name == "q":
            shares = math.prod(layout.shape)
            readings.append(layout.along([0, *[None] * (len(axes) - 1)], 1))
            continue
        steps = zip(row, layout.along(row, len(shape)).strides, strict=True)
        if any(outer != inner * shape[axis] for (_, outer), (axis, inner) in itertools.pairwise(steps)):
            return None
        readings.append(layout.along(axes, len(shape)))
    sizes = [shares, *([shape[axis] for axis in kept] or [1]), math.prod(shape[axis] for axis in row)]
    return kernel_call(selecting, (options,), sizes, readings, result)


def _gathered(
    options: Options, dimensions: tuple[int, ...], keepdims: bool, shape: tuple[int, ...], kept: Sequence[int]
) -> Call:
    """A call that first copies each row into one piece of memory."""
    order = [*kept, *dimensions]

    def gather(name: str, array: Array) -> Array:
        if name not in _MASKS:
            return array
        return np.ascontiguousarray(np.broadcast_to(array, shape).transpose(order)).transpose(np.argsort(order))

    def call(*arrays: Array) -> Any:
        return run(named_call, tuple(map(gather, ("", *options.operands), arrays)), options, dimensions, keepdims)

    return call
