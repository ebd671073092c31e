"""Ops that move elements. With indices that are not constants they go through memory, and never leave a buffer."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from hloreduce.codegen.cpu.loops.arithmetic import Apply
from hloreduce.codegen.cpu.loops.tensors import Small, Stored, Tensor, Tensors, Unfit, bounded
from hloreduce.codegen.llvm.code import Index, Var
from hloreduce.ir.indexing import GATHER, SCATTER, Indexing
from hloreduce.ir.layouts import keeps_places, layout_of
from hloreduce.ir.nodes import Op
from hloreduce.ir.ops import rounds
from hloreduce.ir.types import Array, Kind
from hloreduce.ir.views import View
from hloreduce.passes.laws.analysis import monoid_name

SLICE, UPDATE = "stablehlo.dynamic_slice", "stablehlo.dynamic_update_slice"


def _positions(view: View, shape: Sequence[int]) -> Array:
    """The view's value at each point. It only repeats along the axes on which the view stands still."""
    sizes = [size if stride else 1 for size, stride in zip(shape, view.strides, strict=True)]
    bounded(math.prod(sizes))
    terms = (axis * stride for axis, stride in zip(np.indices(sizes, sparse=True), view.strides, strict=True))
    return np.broadcast_to(sum(terms, np.int64(view.offset)), shape)


def layout(tensors: Tensors, op: Op, operands: Sequence[Tensor]) -> Tensor:
    view, type_ = layout_of(op), op.result.tensor
    assert view is not None
    if not operands:
        return tensors.constant(_positions(view, type_.shape), type_.element)
    (x,) = operands
    if isinstance(x, Stored):
        return x._replace(type=type_) if keeps_places(op) else tensors.read(x, 0, _positions(view, type_.shape))
    if op.name == "stablehlo.broadcast_in_dim":
        axes = op.attributes["broadcast_dimensions"]
        new = tuple(axis for axis in range(type_.rank) if axis not in axes)
        return x.moved(lambda own: np.broadcast_to(np.expand_dims(own.transpose(np.argsort(axes)), new), type_.shape))
    bounded(x.places.size)
    if op.name == "stablehlo.reshape":
        return x.moved(lambda own: own.reshape(type_.shape))
    if op.name == "stablehlo.transpose":
        return x.moved(lambda own: own.transpose(op.attributes["permutation"]))
    return x.at(tuple(map(slice, *(op.attributes[name] for name in ("start_indices", "limit_indices", "strides")))))


def pad(op: Op, x: Small, filler: Small) -> Small:
    places = np.full(bounded(op.result.tensor.size), filler.places).reshape(op.result.shape)
    amounts = zip(x.places.shape, op.attributes["edge_padding_low"], op.attributes["interior_padding"], strict=True)
    targets = [low + np.arange(size) * (gap + 1) for size, low, gap in amounts]
    kept = [(each >= 0) & (each < size) for each, size in zip(targets, places.shape, strict=True)]
    places[np.ix_(*(each[mask] for each, mask in zip(targets, kept, strict=True)))] = x.places[np.ix_(*kept)]
    return Small(places, x.element)


@dataclass(frozen=True)
class _Windows:
    """The windows of an operand that an op reads or writes. The first axis of each array counts them.

    `starts` has a row for each component of an index, which may reach its `limit`, and moves a window by its `stride`.
    """

    starts: Sequence[Small]
    limits: Sequence[int]
    strides: Sequence[int]
    positions: Array  # of the elements of each window, if it starts at 0
    order: Array  # of those elements among the slices
    are_points: bool  # whether each is one element long wherever it is indexed

    @staticmethod
    def of(op: Op, operands: Sequence[Tensor], tensors: Tensors) -> _Windows:
        shape = op.operands[0].shape
        strides = View.row_major(shape).strides
        if op.name in (SLICE, UPDATE):
            extents = (op.result if op.name == SLICE else op.operands[1]).shape
            starts = [tensors.small(x).moved(np.ravel) for x in operands[len(operands) - len(shape) :]]
            positions = _positions(View(0, strides), extents).reshape(1, -1)
            limits = [size - extent for size, extent in zip(shape, extents, strict=True)]
            return _Windows(starts, limits, strides, positions, np.arange(positions.size)[None], are_points=False)
        if (found := Indexing.of(op)) is None:
            raise Unfit(f"a '{op.name}' has several operands, or mixed types")
        slices, count = found.slices.shape, math.prod(found.index_shape)
        steps = {other: strides[axis] for axis, other in found.along.items()}
        numbers = np.arange(bounded(math.prod(slices))).reshape(slices)
        order = np.moveaxis(numbers, found.index_axes, range(len(found.index_axes))).reshape(count, -1)
        positions = _positions(View(0, tuple(steps.get(axis, 0) for axis in range(len(slices)))), slices).ravel()[order]
        indices = tensors.small(operands[1])
        if found.vector_axis < indices.places.ndim:
            indices = indices.moved(lambda places: np.moveaxis(places, found.vector_axis, 0))
        rows = indices.places.reshape(len(found.indexed), count)
        return _Windows(
            [Small(row, indices.element) for row in rows],
            [shape[axis] - found.extents[axis] for axis in found.indexed],
            [strides[axis] for axis in found.indexed],
            positions,
            order,
            all(found.extents[axis] == 1 for axis in found.indexed),
        )

    def known(self, tensors: Tensors) -> tuple[Array, bool] | None:
        """If the indices are constants: the clamped position of each element, and whether no index was clamped."""
        positions, is_inside = self.positions, True
        for row, limit, stride in zip(self.starts, self.limits, self.strides, strict=True):
            if (starts := tensors.known(row)) is None:
                return None
            clamped = [min(max(start, 0), limit) for start in starts.tolist()]
            positions = positions + np.array(clamped)[:, None] * stride
            is_inside &= clamped == starts.tolist()
        return positions, is_inside

    def start(self, tensors: Tensors, window: int) -> tuple[Index, Var | bool]:
        """The clamped position at which a window starts, and whether no index was clamped."""
        code, conditions = tensors.code, list[Var]()
        total: Index = 0
        is_possible = True
        for row, limit, stride in zip(self.starts, self.limits, self.strides, strict=True):
            if (known := tensors.known(row.at(window))) is not None:
                total = code.add(total, min(max(int(known), 0), limit) * stride)
                is_possible &= 0 <= int(known) <= limit
                continue
            signed = row.element.kind is Kind.SIGNED
            index = code.resize(tensors.vectors(row.at(window))[0], "i64", signed=signed)
            conditions.append(code.compare("ule", index, limit))
            index = code.intrinsic("umin", code.intrinsic("smax", index, 0) if signed else index, limit)
            total = code.add(total, code.times(index, stride))
        while len(conditions) > 1:
            conditions.append(code.binary("and", conditions.pop(), conditions.pop()))
        return total, conditions[0] if conditions and is_possible else is_possible


def read_windows(tensors: Tensors, op: Op, operands: Sequence[Tensor]) -> Small:
    """A `dynamic_slice` or a `gather`."""
    windows, x = _Windows.of(op, operands, tensors), operands[0]
    places = np.empty(windows.order.size, np.int64)
    if known := windows.known(tensors):
        places[windows.order] = x.places.flat[known[0]] if isinstance(x, Small) else tensors.read(x, 0, known[0]).places
    else:
        x = tensors.stored(x)
        for window, (order, positions) in enumerate(zip(windows.order, windows.positions, strict=True)):
            places[order] = tensors.read(x, windows.start(tensors, window)[0], positions).places
    return Small(places.reshape(op.result.shape), op.result.element)


def write_windows(
    tensors: Tensors, op: Op, operands: Sequence[Tensor], apply: Apply, writable: Callable[[], Stored]
) -> Tensor:
    """A `dynamic_update_slice`, which clamps, or a `scatter`, which drops. `writable` gives the operand to update."""
    windows, x, drops = _Windows.of(op, operands, tensors), operands[0], op.name == SCATTER
    updates = tensors.small(operands[1 + drops]).moved(lambda places: places.ravel()[windows.order])
    if drops and {each.element for each in op.regions[0].arguments} != {updates.element}:
        raise Unfit("the body of a scatter has other types than its operands")
    known = windows.known(tensors)
    is_inside = known is not None and (known[1] or not drops)
    if known and is_inside and isinstance(x, Small) and np.unique(known[0]).size == known[0].size:
        places = x.places.reshape(bounded(x.places.size)).copy()
        new = apply(op.regions[0], [Small(places[known[0]], x.element), updates])[0] if drops else updates
        places[known[0]] = new.places
        return Small(places.reshape(op.result.shape), x.element)
    if drops and not (is_inside or windows.are_points):
        raise Unfit("a window of a scatter may lie partly outside its operand")
    if drops and len(windows.order) > 1 and monoid_name(op.regions[0]) == "multiply" and rounds(op):
        raise Unfit("a scatter multiplies floats, which may overflow on the way")
    target = writable()

    def write(window: int, start: Index) -> None:
        new, positions = updates.at(window), windows.positions[window]
        new = apply(op.regions[0], [tensors.read(target, start, positions), new])[0] if drops else new
        tensors.write(new.moved(lambda places: np.broadcast_to(places, positions.shape)), target, start, positions)

    for window in range(len(windows.order)):
        start, fits = windows.start(tensors, window)
        tensors.code.only_if(fits if drops else True, partial(write, window, start))
    return target


def indices_of(op: Op) -> Sequence[int]:
    """Which operands of `op` are indices into its first."""
    first = {SLICE: 1, UPDATE: 2}.get(op.name, len(op.operands))
    return [1] if op.name in (GATHER, SCATTER) else range(first, len(op.operands))
