"""`sort`, which is always stable here."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from hloreduce.ir.nodes import Op
from hloreduce.ir.types import Array
from hloreduce.reference.conversions import native
from hloreduce.reference.regions import Body

#: Given places in each row, whether the elements at the first come before those at the second.
_Less = Callable[[Array, Array], Array]


def run_sort(op: Op, operands: Sequence[Array], bodies: Sequence[Body], exact: bool) -> list[Array]:
    axis = op.attributes.get("dimension", -1)
    if not operands[0].size:
        return list(operands)
    moved = [np.moveaxis(x, axis, -1) for x in operands]
    rows = [x.reshape(-1, x.shape[-1]) for x in moved]

    def less(left: Array, right: Array) -> Array:
        return bodies[0]([np.take_along_axis(x, places, 1) for x in rows for places in (left, right)])[0]

    order = next((guess for guess in _guesses(native(rows[0])) if _is_stable_order(guess, less)), None)
    order = _merge_sort(rows[0].shape, less) if order is None else order
    return [np.moveaxis(np.take_along_axis(x, order, 1).reshape(moved[0].shape), -1, axis) for x in rows]


def _guesses(keys: Array) -> Iterator[Array]:
    """Most sorts go up or down their first input. To check that is far quicker than to sort by the comparator."""
    yield np.argsort(keys, 1, kind="stable")
    yield keys.shape[1] - 1 - np.argsort(keys[:, ::-1], 1, kind="stable")[:, ::-1]


def _is_stable_order(order: Array, less: _Less) -> bool:
    first, second = order[:, :-1], order[:, 1:]
    return not less(second, first).any() and bool((less(first, second) | (first < second)).all())


def _merge_sort(shape: tuple[int, ...], less: _Less) -> Array:
    """All pairs of runs merge at once: each element of a right run finds its place in the left one by bisection."""
    at = np.arange(shape[1])
    order, width = np.broadcast_to(at, shape), 1
    while width < len(at):
        is_right = at // width % 2 == 1
        right, start = order[:, is_right], at[is_right] // (2 * width) * (2 * width)
        ahead, step = np.zeros(right.shape, np.int64), width
        while step:
            more = np.minimum(ahead + step, width)
            ahead = np.where(less(right, np.take_along_axis(order, start + more - 1, 1)), ahead, more)
            step //= 2
        # The running maximum keeps the result a permutation even if the comparator is no order.
        places = np.maximum.accumulate(start + ahead, 1) + at[is_right] % width
        merged, is_taken = np.empty(shape, np.int64), np.zeros(shape, bool)
        np.put_along_axis(is_taken, places, True, 1)
        merged[is_taken], merged[~is_taken] = right.ravel(), order[:, ~is_right].ravel()
        order, width = merged, 2 * width
    return order
