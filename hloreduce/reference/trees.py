"""The orders in which states are combined. A state is a list of arrays of one shape."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from hloreduce.ir.named_op import reduced_shape
from hloreduce.ir.types import Array

Combine = Callable[[list[Array], list[Array]], list[Array]]


def in_pairs(combine: Combine, first: list[Array], states: list[Array], dimensions: Sequence[int]) -> list[Array]:
    """`first` combined with a balanced tree over `dimensions`, which stay as ones. Elements keep their order."""
    first = _spread(first, states, dimensions)
    if states[0].size == 0:
        return first
    for axis in sorted(dimensions, reverse=True):
        states = _halve(combine, states, axis)
    return combine(first, states)


def left_fold(
    combine: Combine, first: list[Array] | None, states: list[Array], dimensions: Sequence[int]
) -> list[Array]:
    """`first`, if any, combined with each element in turn, in row-major order over `dimensions`, which stay as ones."""
    total = _spread(first or [], states, dimensions)
    if states[0].size == 0:
        return total
    axes = sorted(dimensions)
    index = [slice(None)] * states[0].ndim
    for point in np.ndindex(*(states[0].shape[axis] for axis in axes)):
        for axis, at in zip(axes, point, strict=True):
            index[axis] = slice(at, at + 1)
        element = [np.asarray(x[tuple(index)]) for x in states]
        total = combine(total, element) if total else element
    return total


def groups(places: Array) -> Iterator[tuple[Array, Array]]:
    """The places that occur equally often, with a row of their occurrences for each. Negative ones are dropped."""
    order = np.argsort(places, axis=None, kind="stable")
    distinct, starts, counts = np.unique(places.ravel()[order], return_index=True, return_counts=True)
    for count in np.unique(counts[distinct >= 0]):
        chosen = (counts == count) & (distinct >= 0)
        yield distinct[chosen], order[starts[chosen, None] + np.arange(count)]


def _spread(first: list[Array], states: list[Array], dimensions: Sequence[int]) -> list[Array]:
    return [np.broadcast_to(x, reduced_shape(states[0].shape, dimensions, True)) for x in first]


def _halve(combine: Combine, states: list[Array], axis: int) -> list[Array]:
    """Combine neighbours along `axis` until one is left. Slices of a splat are splats, so one is doubled in place."""

    def take(part: slice) -> list[Array]:
        return [x[(slice(None),) * axis + (part,)] for x in states]

    tail: list[Array] = []
    while True:
        size = states[0].shape[axis]
        if size % 2:
            last = take(slice(-1, None))
            tail = combine(last, tail) if tail else last
        if size == 1:
            return tail
        states = combine(take(slice(0, size - 1, 2)), take(slice(1, size, 2)))
