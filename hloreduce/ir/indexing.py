"""How a `gather` or a `scatter` lays its slices over its operand, and the `hloreduce.lookup` that stands for a gather.

`hloreduce.lookup(table, row, column)` is element number `clamp(0, row, last) * step + column` of the table. `column` is
the result of a `hloreduce.index`, so the verifier can tell that the element exists.
"""

from __future__ import annotations

from dataclasses import dataclass

from hloreduce.ir.nodes import Op, Value
from hloreduce.ir.shapes import without

GATHER, SCATTER, LOOKUP = "stablehlo.gather", "stablehlo.scatter", "hloreduce.lookup"
POOLING = "stablehlo.select_and_scatter"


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
        """None unless `op` is a gather or a scatter of one tensor in one type, with sizes that are known and not 0."""
        if op.name not in (GATHER, SCATTER) or len(op.results) != 1:
            return None
        values = *op.operands, *op.results
        operand, indices, slices = values[:3]
        if (
            any(min(x.shape, default=1) <= 0 for x in values)
            or not operand.element == slices.element == op.result.element
        ):
            return None
        is_gather = op.name == GATHER
        numbers = (
            op.attributes["dimension_numbers"] if is_gather else op.attributes["scatter_dimension_numbers"].as_gather
        )
        batched, vector_axis, rank = numbers.operand_batching_dims, numbers.index_vector_dim, operand.tensor.rank
        index_axes = without(range(slices.tensor.rank), numbers.offset_dims)
        windowed = without(range(rank), numbers.collapsed_slice_dims + batched)
        along = dict(zip(windowed, numbers.offset_dims, strict=True))
        extents = tuple(slices.shape[along[axis]] if axis in along else 1 for axis in range(rank))
        pairs = zip(batched, numbers.start_indices_batching_dims, strict=True)
        along |= {axis: index_axes[other - (other > vector_axis)] for axis, other in pairs}
        if is_gather and op.attributes["slice_sizes"] != extents:  # a slice of size 0 along an axis that it drops
            return None
        return Indexing(operand, indices, slices, numbers.start_index_map, extents, along, index_axes, vector_axis)

    @property
    def index_shape(self) -> tuple[int, ...]:
        return tuple(self.slices.shape[axis] for axis in self.index_axes)

    @property
    def takes_whole_rows(self) -> bool:
        """Whether a slice is one element long where it is indexed, and spans each other axis of the operand."""
        covered = (self.slices.shape[self.along[a]] if a in self.along else 1 for a in range(len(self.extents)))
        wanted = (1 if axis in self.indexed else size for axis, size in enumerate(self.operand.shape))
        return tuple(covered) == tuple(wanted)
