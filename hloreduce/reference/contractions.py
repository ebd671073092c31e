"""`dot_general` and `convolution`. Floats are multiplied and added in f64, and rounded once. Integers wrap.

With `exact`, the products of real floats are added exactly.
"""

from __future__ import annotations

import math

import numpy as np

from hloreduce.ir.nodes import Op
from hloreduce.ir.sweeps import Slide
from hloreduce.ir.types import Array, ElementType, Kind, QuantizedType
from hloreduce.reference.conversions import compact, convert, dequantize, native, pointwise, quantize
from hloreduce.reference.exact import exact_sum
from hloreduce.reference.moves import windows

_TERMS_AT_ONCE = 1 << 20


def dot_general(op: Op, lhs: Array, rhs: Array, *, exact: bool) -> Array:
    def stacked(x: Array, batch: tuple[int, ...], summed: tuple[int, ...]) -> Array:
        """`x` with three axes: the batch, the free ones and the contracted ones."""
        free = tuple(axis for axis in range(x.ndim) if axis not in batch + summed)
        shape = [math.prod(x.shape[axis] for axis in axes) for axes in (batch, free, summed)]
        return x.transpose(batch + free + summed).reshape(shape)

    numbers = op.attributes["dot_dimension_numbers"]
    lhs, rhs = _factors(op, lhs, rhs)
    lhs = stacked(lhs, numbers.lhs_batching_dimensions, numbers.lhs_contracting_dimensions)
    rhs = stacked(rhs, numbers.rhs_batching_dimensions, numbers.rhs_contracting_dimensions)
    total = _exactly(lhs, rhs.swapaxes(1, 2), op) if _is_exact(op, exact) else lhs @ rhs.swapaxes(1, 2)
    return _result(total.reshape(op.result.shape), op.result.element)


def convolution(op: Op, lhs: Array, rhs: Array, *, exact: bool) -> Array:
    """One matrix product for each place in the kernel."""
    numbers, attributes = op.attributes["dimension_numbers"], op.attributes
    by_batch, by_feature = attributes["batch_group_count"], attributes["feature_group_count"]
    lhs, rhs = _factors(op, lhs, rhs)
    lhs, rhs = lhs.transpose(numbers.input_axes), rhs.transpose(numbers.kernel_axes)
    rhs = np.flip(rhs, tuple(axis for axis, flag in enumerate(attributes.get("window_reversal", ()), 2) if flag))
    batch, outputs, *counts = (op.result.shape[axis] for axis in numbers.output_axes)
    (inputs, _, *window), image, groups = rhs.shape, lhs.shape[2:], by_batch * by_feature
    total = np.zeros((groups, batch * math.prod(counts), outputs // groups), lhs.dtype)
    if total.size and inputs:
        # The axes of the input become group, batch, image and feature; those of the kernel window, group, in and out.
        lhs = lhs.reshape(by_batch, batch, by_feature, inputs, *image).swapaxes(1, 2)
        lhs = np.ascontiguousarray(np.moveaxis(lhs.reshape(groups, batch, inputs, *image), 2, -1))
        rhs = np.moveaxis(rhs.reshape(inputs, groups, -1, *window), (1, 0, 2), (-3, -2, -1))
        steps = (attributes.get(name, (1,) * len(image)) for name in ("window_strides", "rhs_dilation", "lhs_dilation"))
        lows = attributes["padding"].array[:, 0].tolist() if "padding" in attributes else [0] * len(image)
        slides = [Slide(*row) for row in zip(counts, image, window, *steps, lows, strict=True)]
        slides = [Slide(groups, groups), Slide(batch, batch), *slides, Slide(inputs, inputs)]
        views = np.moveaxis(windows(slides, lhs, np.zeros((), lhs.dtype)), range(len(slides)), range(-len(slides), 0))
        pairs = ((views[0, 0, *place, 0].reshape(groups, -1, inputs), rhs[place]) for place in np.ndindex(*window))
        if _is_exact(op, exact):
            rows, columns = zip(*pairs, strict=True)
            total = _exactly(np.concatenate(rows, 2), np.concatenate(columns, 1), op)
        else:
            total = sum((row @ np.ascontiguousarray(column) for row, column in pairs), total)
    total = np.moveaxis(total.reshape(groups, batch, *counts, outputs // groups), (0, -1), (1, 2))
    total = total.reshape(batch, outputs, *counts).transpose(np.argsort(numbers.output_axes))
    return _result(total, op.result.element)


def _is_exact(op: Op, exact: bool) -> bool:
    kinds = [value.element.kind for value in op.operands]
    is_empty = not all(value.tensor.size for value in (*op.operands, op.result))
    return exact and op.result.element.kind is Kind.FLOAT and Kind.COMPLEX not in kinds and not is_empty


def _exactly(lhs: Array, rhs: Array, op: Op) -> Array:
    """A batch of matrix products, a few rows at a time, since each term becomes an integer of Python's."""
    pieces = np.array_split(lhs, min(lhs.shape[1], lhs.size * rhs.shape[2] // _TERMS_AT_ONCE + 1), 1)
    sums = (exact_sum(rows[..., None] * rhs[:, None], np.zeros(()), [2], op.result.element) for rows in pieces)
    return np.concatenate([each[:, :, 0] for each in sums], 1).astype(np.float64)


def _factors(op: Op, *operands: Array) -> list[Array]:
    """The operands, in one type in which NumPy's matrix product is exact for integers."""
    xs = [
        native(dequantize(x, type_, type_.expressed) if isinstance(type_ := value.element, QuantizedType) else x)
        for x, value in zip(operands, op.operands, strict=True)
    ]
    dtype = np.result_type(np.float64, *xs)
    if op.result.element.kind in Kind.INTEGER and all(x.dtype.kind in "biu" for x in xs):
        # Only floats get a fast product, and they hold every integer up to 2^53.
        largest = [max(int(x.max(initial=0)), -int(x.min(initial=0))) for x in map(compact, xs)]
        dtype = dtype if math.prod(largest) * min(x.size for x in xs) < 2**53 else np.dtype(np.int64)
    return [pointwise(lambda x: x.astype(dtype), [x]) for x in xs]


def _result(total: Array, element: ElementType) -> Array:
    if isinstance(element, QuantizedType):
        return quantize(convert(total, element.expressed), element)
    return convert(total.real.astype(np.int64) if element.kind in Kind.INTEGER else total, element)
