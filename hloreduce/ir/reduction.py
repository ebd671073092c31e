"""The normal form of every reduction: the `hloreduce.reduction` op.

The op ranges over the points of a box of `sizes`, and reduces the axes in `dimensions`. For each point of the kept
axes it runs one or more stages, each of three scalar regions:

    state   = identity (+) map(carried) (+) map(carried) ...    (+) is combine, over the reduced points
    carried = finish(state, carried)

Nothing is carried into the first stage, and what the last one finishes with are the op's results. A result may have
any shape with one element for each kept point, in row-major order.

The regions reach outside in only two ways, and *combine* in neither. `hloreduce.load` reads a tensor's element number
`offset + sum(strides[i] * point[i])`, counted row-major; `hloreduce.index` gives that number itself. In *finish*,
the strides of reduced axes are zero. The form has no init: a builder combines it with the state in *finish*.
"""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from hloreduce.ir.attributes import ArrayAttr, Attribute, Dense
from hloreduce.ir.builder import Builder
from hloreduce.ir.nodes import Module, Op, Region, Value
from hloreduce.ir.rewrite import Rewriter, rewrite
from hloreduce.ir.types import ElementType, TensorType, scalar

REDUCTION = "hloreduce.reduction"
LOAD = "hloreduce.load"
INDEX = "hloreduce.index"


class Order(enum.Enum):
    """The freedom that the laws of a *combine* give."""

    ANY = "any"  # commutative and associative, at least up to rounding
    KEPT = "kept"  # associative: brackets may move, but points stay in row-major order
    FOLD = "fold"  # neither: a left fold from the identity, in row-major order


@dataclass(frozen=True, slots=True)
class View:
    """A linear function of a point: `offset + sum(strides[i] * point[i])`. Neither part is negative."""

    offset: int
    strides: tuple[int, ...]

    @staticmethod
    def of(op: Op) -> View:
        """The view of a `load` or an `index` op."""
        return View(op.attributes["offset"], op.attributes["strides"])

    @staticmethod
    def row_major(sizes: Sequence[int], axes: Iterable[int] | None = None) -> View:
        """Counts the points of `axes` (all, by default) in row-major order, and stands still along the others."""
        strides, step = [0] * len(sizes), 1
        for axis in sorted(range(len(sizes)) if axes is None else axes, reverse=True):
            strides[axis] = step
            step *= sizes[axis]
        return View(0, tuple(strides))

    def last(self, sizes: Sequence[int]) -> int:
        """The greatest value over a box that is not empty."""
        return self.offset + sum(stride * (size - 1) for stride, size in zip(self.strides, sizes, strict=True))

    def load(self, builder: Builder, source: Value) -> Value:
        return builder.op(LOAD, [source], [scalar(source.element)], self._attributes())[0]

    def index(self, builder: Builder, element: ElementType) -> Value:
        """The view's own value, as an integer that wraps if it does not fit."""
        return builder.op(INDEX, (), [scalar(element)], self._attributes())[0]

    def _attributes(self) -> dict[str, Attribute]:
        return {"offset": self.offset, "strides": self.strides}


@dataclass(frozen=True, slots=True)
class Stage:
    """One reduction of a chain. `identity` has one scalar for each part of the state."""

    map: Region  # (carried...) -> state
    combine: Region  # (left state..., right state...) -> state
    finish: Region  # (state..., carried...) -> carried, or the results
    identity: tuple[Dense, ...]
    order: Order

    @property
    def regions(self) -> tuple[Region, Region, Region]:
        return self.map, self.combine, self.finish


@dataclass(frozen=True, slots=True)
class Reduction:
    """A `hloreduce.reduction` op, taken apart. `dimensions` ascend."""

    sizes: tuple[int, ...]
    dimensions: tuple[int, ...]
    stages: tuple[Stage, ...]
    result_types: tuple[TensorType, ...]

    @staticmethod
    def of(op: Op) -> Reduction:
        """Read a verified op."""
        laws = zip(op.attributes["identities"].items, op.attributes["orders"].items, strict=True)
        stages = tuple(
            Stage(op.regions[3 * i], op.regions[3 * i + 1], op.regions[3 * i + 2], identity.items, Order(order))
            for i, (identity, order) in enumerate(laws)
        )
        types = tuple(result.tensor for result in op.results)
        return Reduction(op.attributes["sizes"], op.attributes["dimensions"], stages, types)

    def build(self, builder: Builder) -> tuple[Value, ...]:
        """Append the op and return its results."""
        attributes: dict[str, Attribute] = {
            "sizes": self.sizes,
            "dimensions": self.dimensions,
            "orders": ArrayAttr(tuple(stage.order.value for stage in self.stages)),
            "identities": ArrayAttr(tuple(ArrayAttr(stage.identity) for stage in self.stages)),
        }
        return builder.op(REDUCTION, (), self.result_types, attributes, self.regions)

    @property
    def regions(self) -> tuple[Region, ...]:
        return tuple(region for stage in self.stages for region in stage.regions)

    @property
    def kept(self) -> tuple[int, ...]:
        return tuple(axis for axis in range(len(self.sizes)) if axis not in self.dimensions)

    @property
    def length(self) -> int:
        """How many points each result combines."""
        return math.prod(self.sizes[axis] for axis in self.dimensions)

    @property
    def sources(self) -> tuple[Value, ...]:
        """The tensors that the regions load from, in order of first use: a kernel's arguments."""
        return tuple(dict.fromkeys(value for region in self.regions for value in region.captures()))


def rewrite_stages(module: Module, change: Callable[[Stage, Reduction], Stage | None]) -> Module:
    """Offer `change` each stage of each reduction. It returns the stage to run in its place, or None to keep it."""

    def rule(op: Op, rewriter: Rewriter) -> Sequence[Value] | None:
        if op.name != REDUCTION:
            return None
        reduction = Reduction.of(op)
        stages = tuple(change(stage, reduction) or stage for stage in reduction.stages)
        return replace(reduction, stages=stages).build(rewriter)

    return rewrite(module, rule)
