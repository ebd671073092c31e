"""A few places of a sorted row: the `hloreduce.selection` op.

A *row* runs along the last axis of the box, from its end if `reverse` is set. At each point, *map* gives a key, which
is a signed integer, and then one value for each result. Points are ranked by ascending key, and ties by their place in
the row. A result holds, for each row in turn, the values of the points of some ranks: of those that the operand lists
for that row, clamped to it, or with no operand of the first few.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import ClassVar

from hloreduce.ir.attributes import Attribute, Attributes
from hloreduce.ir.builder import Builder
from hloreduce.ir.nodes import Op, Region, Value
from hloreduce.ir.types import TensorType
from hloreduce.ir.views import Change, refine_region

SELECTION = "hloreduce.selection"


@dataclass(frozen=True, slots=True)
class Selection:
    """A `hloreduce.selection` op, taken apart."""

    ranks: Value | None
    sizes: tuple[int, ...]
    map: Region
    result_types: tuple[TensorType, ...]
    reverse: bool = False
    subnormals: str | None = None

    walk: ClassVar[str] = "select"
    in_place: ClassVar[bool] = False
    picks: ClassVar[bool] = True

    @staticmethod
    def of(op: Op) -> Selection:
        """Read a verified op."""
        ranks, types, given = next(iter(op.operands), None), tuple(each.tensor for each in op.results), op.attributes
        return Selection(ranks, given["sizes"], op.regions[0], types, given["reverse"], given.get("subnormals"))

    def build(self, builder: Builder) -> tuple[Value, ...]:
        attributes: dict[str, Attribute] = {"sizes": self.sizes, "reverse": self.reverse}
        attributes |= {"subnormals": self.subnormals} if self.subnormals else {}
        return builder.op(
            SELECTION, filter(None, [self.ranks]), self.result_types, Attributes(attributes), self.regions
        )

    @property
    def regions(self) -> tuple[Region, ...]:
        return (self.map,)

    maps = regions

    @property
    def sources(self) -> tuple[Value, ...]:
        """A kernel's arguments."""
        return tuple(dict.fromkeys([*filter(None, [self.ranks]), *self.map.captures()]))

    @property
    def rows(self) -> int:
        return math.prod(self.sizes[:-1])

    @property
    def length(self) -> int:
        return self.sizes[-1]

    @property
    def count(self) -> int:
        """How many ranks are taken of each row."""
        return self.result_types[0].size // self.rows

    def with_readers(self, change: Change) -> Selection:
        return replace(self, map=change(self.map, self.sizes, range(len(self.sizes))))

    def can_refine(self, finer: tuple[int, ...]) -> bool:
        return finer[-1] == self.length

    def refine(self, finer: tuple[int, ...]) -> Selection:
        """The same op over a box in which an axis is split, other than the last."""
        return replace(self, sizes=finer, map=refine_region(self.map, self.sizes, finer))
