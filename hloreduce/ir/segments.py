"""A reduction by key: the `hloreduce.segments` op.

The axes of its box are those of a *batch*, then the `dimensions` that count updates, then those of a *row*. Its operand
and its result are read as [batch, segment, row]. The region *segment* says where an update goes, and stands still along
the row; an update whose segment does not exist is dropped. For each element of the result:

    state  = identity (+) map() (+) map() ...    over the updates of its segment, in any order
    result = finish(state, operand)

An element with no update may skip *finish*, so that must then give the operand.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import ClassVar

from hloreduce.ir.attributes import ArrayAttr, Attribute, Attributes
from hloreduce.ir.builder import Builder
from hloreduce.ir.nodes import Op, Region, Value
from hloreduce.ir.reduction import Order, Stage
from hloreduce.ir.types import TensorType
from hloreduce.ir.views import Change, refine_region

SEGMENTS = "hloreduce.segments"


@dataclass(frozen=True, slots=True)
class Segments:
    """A `hloreduce.segments` op, taken apart."""

    operand: Value
    sizes: tuple[int, ...]
    dimensions: tuple[int, ...]
    segment: Region
    stage: Stage
    subnormals: str | None = None

    walk: ClassVar[str] = "segments"
    in_place: ClassVar[bool] = True

    @staticmethod
    def of(op: Op) -> Segments:
        """Read a verified op."""
        (segment, map_, combine, finish), given = op.regions, op.attributes
        stage = Stage(map_, combine, finish, given["identity"].items, Order.ANY)
        return Segments(op.operands[0], given["sizes"], given["dimensions"], segment, stage, given.get("subnormals"))

    def build(self, builder: Builder) -> tuple[Value, ...]:
        attributes: dict[str, Attribute] = {"sizes": self.sizes, "dimensions": self.dimensions}
        attributes["identity"] = ArrayAttr(self.stage.identity)
        attributes |= {"subnormals": self.subnormals} if self.subnormals else {}
        return builder.op(SEGMENTS, [self.operand], self.result_types, Attributes(attributes), self.regions)

    @property
    def regions(self) -> tuple[Region, ...]:
        return self.segment, *self.stage.regions

    @property
    def maps(self) -> tuple[Region, ...]:
        """The regions that run at the points of the box."""
        return self.segment, self.stage.map

    @property
    def result_types(self) -> tuple[TensorType, ...]:
        return (self.operand.tensor,)

    @property
    def sources(self) -> tuple[Value, ...]:
        """A kernel's arguments. The first is also its result, and may come again among those that are loaded from."""
        return self.operand, *dict.fromkeys(value for region in self.maps for value in region.captures())

    @property
    def groups(self) -> tuple[range, range, range]:
        """The axes of the batch, of the updates and of the row."""
        first, stop = self.dimensions[0], self.dimensions[-1] + 1
        return range(first), range(first, stop), range(stop, len(self.sizes))

    @property
    def extents(self) -> tuple[int, ...]:
        """How many points each of the `groups` has."""
        return tuple(math.prod(self.sizes[axis] for axis in axes) for axes in self.groups)

    @property
    def count(self) -> int:
        """How many segments each member of the batch has."""
        batch, _, width = self.extents
        return self.operand.tensor.size // (batch * width)

    @property
    def picks(self) -> bool:
        return self.stage.picks

    def with_readers(self, change: Change) -> Segments:
        segment = change(self.segment, self.sizes, range(self.dimensions[-1] + 1))
        stage = replace(self.stage, map=change(self.stage.map, self.sizes, range(len(self.sizes))))
        return replace(self, segment=segment, stage=stage)

    def can_refine(self, finer: tuple[int, ...]) -> bool:
        return True

    def refine(self, finer: tuple[int, ...]) -> Segments:
        """The same op over a box in which one axis is split in two."""
        split = next(axis for axis, size in enumerate(self.sizes) if finer[axis] != size)
        first, last = self.dimensions[0], self.dimensions[-1]
        dimensions = tuple(range(first + (split < first), last + (split <= last) + 1))
        viewed = self.with_readers(lambda region, sizes, _: refine_region(region, sizes, finer))
        return replace(viewed, sizes=finer, dimensions=dimensions)
