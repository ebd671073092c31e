"""Changing the element type of an array: by value, by bits, or through a scale."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from hloreduce.ir.types import ELEMENT_OF_DTYPE, Array, ElementType, Kind, QuantizedType


def compact(x: Array) -> Array:
    """`x` with size 1 along each axis that only repeats, so that work on a splat is done once."""
    if all(x.strides):
        return x
    return x[tuple(slice(None) if stride else slice(1) for stride in x.strides)]


def pointwise(function: Callable[..., Array], arrays: Sequence[Array]) -> Array:
    """An elementwise `function` of `arrays`, without expanding their broadcasts."""
    result = np.asarray(function(*map(compact, arrays)))
    if all(x.shape == result.shape for x in arrays):
        return result
    return np.broadcast_to(result, np.broadcast_shapes(*(x.shape for x in arrays)))


def native(x: Array) -> Array:
    """The same values in a type that NumPy computes in: floats of at least 32 bits, integers of at least 8."""
    element = ELEMENT_OF_DTYPE[x.dtype]
    if element.kind is Kind.FLOAT and element.bits < 32:
        return x.astype(np.float32)
    if element.kind in Kind.INTEGER and element.bits < 8:
        return x.astype(np.int8 if element.kind is Kind.SIGNED else np.uint8)
    return x


def convert(x: Array, element: ElementType) -> Array:
    """`stablehlo.convert`: floats round once to nearest even, integers wrap, and floats saturate into integers."""
    if x.dtype == element.dtype:
        return x
    return pointwise(lambda x: _convert(native(x), element), [x])


def _convert(x: Array, element: ElementType) -> Array:
    if x.dtype.kind == "c" and element.kind is not Kind.COMPLEX:
        x = x.real
    if x.dtype.kind == "f" and element.kind in Kind.INTEGER:
        low, high = element.bounds
        whole = np.trunc(x.astype(np.float64))
        above, below = whole >= float(high + 1), whole < low
        inside = np.where(above | below | np.isnan(whole), 0, whole).astype(np.int64 if low else np.uint64)
        x = np.where(above, high, np.where(below, low, inside))
    elif element.kind is Kind.FLOAT and element.bits < 32 and x.dtype != np.float32:
        x = _round_to_odd(x)
    return x.astype(element.dtype)


def _round_to_odd(x: Array) -> Array:
    """`x` in f32, with the last bit set where it is inexact, so that rounding it further rounds `x` just once."""
    if x.dtype.kind in "iu" and x.itemsize == 8:
        sticky = ((x >> 11) | ((x & 0x7FF) != 0)) << 11
        x = np.where(np.abs(x.astype(np.float64)) < 2.0**53, x, sticky)
    wide = x.astype(np.float64)
    near = wide.astype(np.float32)
    inexact = (near != wide) & ~np.isnan(wide)
    toward_zero = near.view(np.uint32) - (np.abs(near) > np.abs(wide))
    return np.asarray(toward_zero | inexact).view(np.float32)


def bit_patterns(x: Array, bits: int) -> Array:
    """The low `bits` bits of each element, as an unsigned integer."""
    return np.asarray(x.view(f"u{x.itemsize}") & ((1 << bits) - 1))


def bitcast(x: Array, source: ElementType, target: ElementType) -> Array:
    """`stablehlo.bitcast_convert`. Between widths, the narrower side has one more axis, with the low bits first."""
    if source.bits == target.bits:
        return x.view(target.dtype) if source.bits >= 8 else bit_patterns(x, source.bits).view(target.dtype)
    shape = (*x.shape, source.bits // target.bits) if source.bits > target.bits else x.shape[:-1]
    octets = np.ascontiguousarray(x).reshape(-1).view(np.uint8).reshape(-1, x.itemsize)
    bits = np.unpackbits(octets, axis=1, count=source.bits, bitorder="little").reshape(-1, target.bits)
    return np.packbits(bits, axis=1, bitorder="little").view(target.dtype).reshape(shape)


def _parameters(type_: QuantizedType, rank: int, real: ElementType) -> tuple[Array, Array]:
    shape = [-1 if axis == type_.axis else 1 for axis in range(rank)]
    scales = convert(convert(np.reshape(type_.scales, shape), type_.expressed), real)
    return scales, np.reshape(type_.zero_points, shape)


def dequantize(codes: Array, type_: QuantizedType, real: ElementType) -> Array:
    """`(codes - zero_point) * scale`, computed in `real`."""
    scale, zero_point = _parameters(type_, codes.ndim, real)
    return pointwise(lambda q: convert(np.asarray(q.astype(np.int64) - zero_point), real) * scale, [codes])


def quantize(x: Array, type_: QuantizedType) -> Array:
    """The code nearest to `x / scale + zero_point`, computed in the type of `x`."""
    real = ELEMENT_OF_DTYPE[x.dtype]
    scale, zero_point = _parameters(type_, x.ndim, real)
    unrounded = np.asarray(x / scale + convert(zero_point, real)).astype(np.float64)
    return np.asarray(np.clip(np.rint(np.nan_to_num(unrounded)), *type_.storage_range)).astype(type_.dtype)


def recast(x: Array, source: ElementType, target: ElementType) -> Array:
    """`convert`, for types that may be quantized."""
    if source == target:
        return x
    x = dequantize(x, source, source.expressed) if isinstance(source, QuantizedType) else x
    return quantize(convert(x, target.expressed), target) if isinstance(target, QuantizedType) else convert(x, target)
