"""Whole rows in order: the `hloreduce.sort` op.

A *row* runs along axis `dimension` of the box. At each point, *map* gives a key for each of the `directions`, and then
one value for each result. Points are ranked by their first key, then by the next, rising for a direction of 1 and
falling for -1. Floats are in IEEE 754's total order. Points that tie keep their order, or swap it if `reverse` is set.
A result has the elements of the box in row-major order, with the values of each row by rank.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import ClassVar

from hloreduce.ir.attributes import Attribute
from hloreduce.ir.builder import Builder
from hloreduce.ir.nodes import Op, Region, Value
from hloreduce.ir.types import TensorType
from hloreduce.ir.views import Change, refine_axes, refine_region

SORT = "hloreduce.sort"


@dataclass(frozen=True, slots=True)
class Sort:
    """A `hloreduce.sort` op, taken apart."""

    sizes: tuple[int, ...]
    dimension: int
    directions: tuple[int, ...]
    map: Region
    result_types: tuple[TensorType, ...]
    reverse: bool = False
    subnormals: str | None = None

    walk: ClassVar[str] = "sort"
    in_place: ClassVar[bool] = False
    picks: ClassVar[bool] = True

    @staticmethod
    def of(op: Op) -> Sort:
        """Read a verified op."""
        given, types = op.attributes, tuple(each.tensor for each in op.results)
        box = given["sizes"], given["dimension"], given["directions"]
        return Sort(*box, op.regions[0], types, given["reverse"], given.get("subnormals"))

    def build(self, builder: Builder) -> tuple[Value, ...]:
        attributes: dict[str, Attribute] = {"sizes": self.sizes, "dimension": self.dimension}
        attributes |= {"directions": self.directions, "reverse": self.reverse}
        attributes |= {"subnormals": self.subnormals} if self.subnormals else {}
        return builder.op(SORT, (), self.result_types, attributes, self.regions)

    @property
    def regions(self) -> tuple[Region, ...]:
        return (self.map,)

    maps = regions

    @property
    def sources(self) -> tuple[Value, ...]:
        return tuple(self.map.captures())

    @property
    def keys(self) -> tuple[Value, ...]:
        return self.map.returns[: len(self.directions)]

    @property
    def values(self) -> tuple[Value, ...]:
        return self.map.returns[len(self.directions) :]

    @property
    def length(self) -> int:
        return self.sizes[self.dimension]

    @property
    def rows(self) -> int:
        return math.prod(self.sizes) // self.length

    def with_readers(self, change: Change) -> Sort:
        return replace(self, map=change(self.map, self.sizes, range(len(self.sizes))))

    def can_refine(self, finer: tuple[int, ...]) -> bool:
        return len(refine_axes([self.dimension], self.sizes, finer)) == 1

    def refine(self, finer: tuple[int, ...]) -> Sort:
        """The same op over a box in which an axis is split, other than that of the rows."""
        (dimension,) = refine_axes([self.dimension], self.sizes, finer)
        return replace(self, sizes=finer, dimension=dimension, map=refine_region(self.map, self.sizes, finer))
