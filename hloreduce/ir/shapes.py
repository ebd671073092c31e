"""The shapes that follow from an op's operands and attributes. Builders declare them, and the verifier expects them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from hloreduce.ir.records import DotDimensionNumbers
from hloreduce.ir.types import DYNAMIC


def without(shape: Sequence[int], axes: Iterable[int]) -> tuple[int, ...]:
    dropped = set(axes)
    return tuple(size for axis, size in enumerate(shape) if axis not in dropped)


def padded_size(size: int, padding: Sequence[int], base: int = 1) -> int:
    """The length of an axis whose elements are set `base` apart, and then padded. Negative padding may exceed it."""
    return max((size - 1) * base + 1, 0) + sum(padding)


def window_count(size: int, padding: Sequence[int], window: int, stride: int, base: int = 1, dilation: int = 1) -> int:
    """How many windows lie along an axis."""
    if DYNAMIC in (size, window):
        return DYNAMIC
    padded, span = padded_size(size, padding, base), (window - 1) * dilation + 1
    return max((padded - span) // stride + 1, 0)


def dot_shape(lhs: Sequence[int], rhs: Sequence[int], numbers: DotDimensionNumbers) -> tuple[int, ...]:
    """The batch, then the free axes of each side."""
    return (
        *(lhs[axis] for axis in numbers.lhs_batching_dimensions),
        *without(lhs, numbers.lhs_batching_dimensions + numbers.lhs_contracting_dimensions),
        *without(rhs, numbers.rhs_batching_dimensions + numbers.rhs_contracting_dimensions),
    )
