"""What a call must know of an array, short of its contents and its address."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from hloreduce.ir.types import ELEMENT_OF_DTYPE, KERNEL_TYPES, Kind

#: Each type that is too narrow for a kernel, with one that holds all of its values.
_WIDER = {
    dtype: np.dtype({Kind.FLOAT: np.float32, Kind.SIGNED: np.int8, Kind.UNSIGNED: np.uint8}[element.kind])
    for dtype, element in ELEMENT_OF_DTYPE.items()
    if element not in KERNEL_TYPES and element.kind is not Kind.COMPLEX
}


class Layout(NamedTuple):
    """`strides` are in bytes."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]

    @staticmethod
    def dense(shape: Sequence[int], dtype: np.dtype[Any], order: Sequence[int]) -> Layout:
        """With no gaps, and with its axes in memory in `order`, outermost first. Those left out have size 1."""
        strides, step = [dtype.itemsize] * len(shape), dtype.itemsize
        for axis in reversed(order):
            strides[axis], step = step, step * shape[axis]
        return Layout(tuple(shape), tuple(strides), dtype)

    @property
    def readable_dtype(self) -> np.dtype[Any]:
        return _WIDER.get(self.dtype, self.dtype) if self.dtype.isnative else self.dtype.newbyteorder("=")

    @property
    def is_readable(self) -> bool:
        """Whether a kernel can read the array where it lies."""
        runs_forward = all(s >= 0 or n < 2 for n, s in zip(self.shape, self.strides, strict=True))
        return runs_forward and self.dtype == self.readable_dtype

    def by_memory(self, axes: Iterable[int]) -> list[int]:
        """Some axes, outermost first. One that does not move counts as outermost."""
        return sorted(axes, key=lambda axis: -(self.step(axis) or np.inf))

    def step(self, axis: int | None) -> int:
        return 0 if axis is None or axis < 0 or self.shape[axis] < 2 else self.strides[axis]

    def along(self, axes: Iterable[int | None], rank: int | None = None) -> Reading:
        """The array in a box with these of its axes, once it is broadcast to `rank`. It stands still along None."""
        added = 0 if rank is None else rank - len(self.shape)
        return Reading(self.dtype, tuple([0 if axis is None else self.step(axis - added) for axis in axes]))


class Reading(NamedTuple):
    """How an array is read from a box: the bytes that a step along each axis moves."""

    dtype: np.dtype[Any]
    strides: tuple[int, ...]
