"""How a `gather` or a `scatter` lays its slices over its operand, and the `hloreduce.lookup` that stands for a gather.

`hloreduce.lookup(table, row, column)` is element number `clamp(0, row, last) * step + column` of the table. `column` is
the result of a `hloreduce.index`, so the verifier can tell that the element exists.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

from hloreduce.ir.nodes import Op, Value
from hloreduce.ir.types import Kind, TensorType

GATHER, SCATTER, LOOKUP = "stablehlo.gather", "stablehlo.scatter", "hloreduce.lookup"

_FIELDS = {
    GATHER: "offset_dims collapsed_slice_dims operand_batching_dims start_indices_batching_dims start_index_map",
    SCATTER: "update_window_dims inserted_window_dims input_batching_dims scatter_indices_batching_dims "
    "scatter_dims_to_operand_dims",
}


@dataclass(frozen=True)
class Indexing:
    """The *slices* are a gather's result or a scatter's updates.

    `indexed` has the axis of the operand for each component of an index, and `extents` the size of one slice along each
    axis of the operand. `along` takes an axis of the operand to the axis of the slices that runs along it, as a window
    or as a batch. `index_axes` are the axes of the slices that the indices run along, but for their `vector_axis`.
    """

    operand: Value
    indices: Value
    slices: Value
    indexed: tuple[int, ...]
    extents: tuple[int, ...]
    along: dict[int, int]
    index_axes: tuple[int, ...]
    vector_axis: int

    @staticmethod
    def of(op: Op) -> Indexing | None:
        """None unless `op` is a well-formed gather or scatter of one tensor, with sizes that are known and not 0."""
        if op.name not in _FIELDS or (len(op.operands), len(op.results)) != (2 + (op.name == SCATTER), 1):
            return None
        values = *op.operands, *op.results
        if not all(isinstance(each.type, TensorType) and min(each.shape, default=1) > 0 for each in values):
            return None
        numbers = op.attributes.get("dimension_numbers" if op.name == GATHER else "scatter_dimension_numbers")
        text = getattr(numbers, "text", "")
        given = {name: tuple(map(int, re.findall(r"-?\d+", x))) for name, x in re.findall(_FIELD, text)}
        windows, collapsed, batched, index_batched, indexed = (given.get(n, ()) for n in _FIELDS[op.name].split())
        operand, indices, slices = values[:3]
        rank, vector_axis = operand.tensor.rank, (*given.get("index_vector_dim", ()), 0)[0]
        own_axes = [axis for axis in range(indices.tensor.rank) if axis != vector_axis]
        index_axes = tuple(axis for axis in range(slices.tensor.rank) if axis not in windows)
        windowed = [axis for axis in range(rank) if axis not in collapsed + batched]
        if not (
            indices.element.kind in Kind.INTEGER
            and operand.element == slices.element
            and 0 <= vector_axis <= indices.tensor.rank
            and len(indexed) == (*indices.shape, 1)[vector_axis]
            and _are_axes(windows, slices.tensor.rank)
            and windows == tuple(sorted(windows))
            and _are_axes(collapsed + batched, rank)
            and _are_axes(indexed + batched, rank)
            and _are_axes((*index_batched, vector_axis), indices.tensor.rank + 1)
            and (len(windows), len(batched)) == (len(windowed), len(index_batched))
            and [indices.shape[axis] for axis in own_axes] == [slices.shape[axis] for axis in index_axes]
            and [operand.shape[axis] for axis in batched] == [(*indices.shape, 0)[axis] for axis in index_batched]
        ):
            return None
        along = dict(zip(windowed, windows, strict=True))
        extents = tuple(slices.shape[along[axis]] if axis in along else 1 for axis in range(rank))
        along |= {a: index_axes[own_axes.index(b)] for a, b in zip(batched, index_batched, strict=True)}
        declared = op.attributes.get("slice_sizes") == extents if op.name == GATHER else op.result.type == operand.type
        if not declared or any(extent > size for extent, size in zip(extents, operand.shape, strict=True)):
            return None
        return Indexing(operand, indices, slices, indexed, extents, along, index_axes, vector_axis)

    @property
    def index_shape(self) -> tuple[int, ...]:
        return tuple(self.slices.shape[axis] for axis in self.index_axes)

    @property
    def takes_whole_rows(self) -> bool:
        """Whether a slice is one element long where it is indexed, and spans each other axis of the operand."""
        covered = (self.slices.shape[self.along[a]] if a in self.along else 1 for a in range(len(self.extents)))
        wanted = (1 if axis in self.indexed else size for axis, size in enumerate(self.operand.shape))
        return tuple(covered) == tuple(wanted)


_FIELD = r"(\w+)\s*=\s*(\[[^\]]*\]|-?\d+)"


def _are_axes(axes: tuple[int, ...], rank: int) -> bool:
    return len(set(axes)) == len(axes) and all(0 <= axis < rank for axis in axes)
