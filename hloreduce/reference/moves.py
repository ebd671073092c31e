"""The ops that move elements to places which attributes or index tensors give."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hloreduce.ir.nodes import Op
from hloreduce.ir.records import GatherDimensionNumbers
from hloreduce.ir.sweeps import Slide
from hloreduce.ir.types import Array
from hloreduce.reference.conversions import native

#: Past every tensor, and far enough from the limit of an i64 for an offset to be added.
_FAR = 1 << 62


def pad(op: Op, x: Array, filler: Array) -> Array:
    steps = [gap + 1 for gap in op.attributes["interior_padding"]]
    return _spread(x, filler, op.attributes["edge_padding_low"], steps, op.result.shape)


def _spread(x: Array, filler: Array, lows: Sequence[int], steps: Sequence[int], shape: Sequence[int]) -> Array:
    """An array of `shape` that holds element `i` of `x` at `low + i * step`, where that exists."""
    taken, placed = [], []
    for size, low, step, room in zip(x.shape, lows, steps, shape, strict=True):
        kept = range(max(-(low // step), 0), min((room - 1 - low) // step + 1, size))
        if not kept:
            return np.broadcast_to(filler, shape)
        taken.append(slice(kept.start, kept.stop))
        placed.append(slice(low + kept.start * step, low + kept[-1] * step + 1, step))
    part = np.asarray(x[tuple(taken)])
    if part.shape == tuple(shape):
        return part
    result = np.full(shape, filler)
    result[tuple(placed)] = part
    return result


def windows(slides: Sequence[Slide], x: Array, filler: Array) -> Array:
    """The windows over `x`: the axes that count them, then those of one window. Padding and holes hold `filler`."""
    shape, window = tuple(slide.count for slide in slides), tuple(slide.size for slide in slides)
    if 0 in shape or not shape:
        return np.broadcast_to(filler if shape else x, shape + window)
    spans = tuple((slide.size - 1) * slide.dilation + 1 for slide in slides)
    reach = [(slide.count - 1) * slide.stride + span for slide, span in zip(slides, spans, strict=True)]
    x = _spread(x, filler, [slide.low for slide in slides], [slide.base for slide in slides], reach)
    steps = [slide.stride for slide in slides] + [slide.dilation for slide in slides]
    return sliding_window_view(raw(x), spans).view(x.dtype)[tuple(slice(None, None, step) for step in steps)]


def raw(x: Array) -> Array:
    """`x` as bytes, for the stride tricks, which know only NumPy's own types."""
    return x.view(f"V{x.itemsize}")


def dynamic_slice(op: Op, x: Array, *corner: Array) -> Array:
    return np.asarray(x[_clamped_box(corner, op.result.shape, x.shape)])


def dynamic_update_slice(op: Op, x: Array, update: Array, *corner: Array) -> Array:
    result = np.array(x)
    result[_clamped_box(corner, update.shape, x.shape)] = update
    return result


def _clamped_box(corner: Sequence[Array], sizes: Sequence[int], shape: Sequence[int]) -> tuple[slice, ...]:
    starts = [min(max(int(at), 0), room - size) for at, size, room in zip(corner, sizes, shape, strict=True)]
    return tuple(slice(start, start + size) for start, size in zip(starts, sizes, strict=True))


def gather(op: Op, x: Array, indices: Array) -> Array:
    shape, sizes = op.result.shape, op.attributes["slice_sizes"]
    if not x.size or 0 in shape:  # the specification leaves open what a slice of nothing holds
        return np.zeros(shape, x.dtype)
    parts = coordinates(op.attributes["dimension_numbers"], indices, shape)
    at = [
        np.clip(start, 0, room - max(size, 1)) + offset
        for (start, offset), size, room in zip(parts, sizes, x.shape, strict=True)
    ]
    return np.broadcast_to(x[tuple(at)], shape)


def coordinates(numbers: GatherDimensionNumbers, indices: Array, shape: Sequence[int]) -> list[tuple[Array, Array]]:
    """Where the elements of slices of `shape` lie along each axis of the operand: a slice's start, and an offset.

    Both broadcast to `shape`.
    """
    vector, window = numbers.index_vector_dim, numbers.offset_dims
    indices = native(indices)
    indices = np.minimum(indices, _FAR) if indices.dtype == np.uint64 else indices
    indices = np.asarray(np.clip(indices.astype(np.int64), -_FAR, _FAR))
    components = np.moveaxis(indices, vector, 0) if vector < indices.ndim else indices[None]
    starts = dict(zip(numbers.start_index_map, (np.expand_dims(each, window) for each in components), strict=True))
    grid, outer = np.indices(shape, sparse=True), [axis for axis in range(len(shape)) if axis not in window]
    batch = zip(numbers.operand_batching_dims, numbers.start_indices_batching_dims, strict=True)
    offsets = {axis: grid[outer[other - (other > vector)]] for axis, other in batch}
    axes = range(len(window + numbers.collapsed_slice_dims) + len(offsets))
    sliced = [axis for axis in axes if axis not in offsets and axis not in numbers.collapsed_slice_dims]
    offsets |= {axis: grid[other] for axis, other in zip(sliced, window, strict=True)}
    zero = np.zeros((), np.int64)
    return [(starts.get(axis, zero), offsets.get(axis, zero)) for axis in axes]
