"""The normal form of every reduction: the `hloreduce.reduction` op.

The op ranges over the points of a box of `sizes`, and reduces the axes in `dimensions`. For each point of the kept
axes it runs one or more stages, each of three scalar regions:

    state   = identity (+) map(carried) (+) map(carried) ...    (+) is combine, over the reduced points
    carried = finish(state, carried)

Nothing is carried into the first stage, and what the last one finishes with are the op's results. A result may have
any shape with one element for each kept point, in row-major order.

An optional last region, *emit*, takes all that the last stage finishes with and runs at every point of the box. What it
returns are further results, as large as the box; the first few of its arguments are the other results. An op with
*emit* needs no stages: it is then a plain elementwise loop.

With a *sweep*, the op is a scan or has sliding windows. It then has one stage and no `dimensions`: each point is kept,
and *finish* takes the state of the points that the sweep gives it.

The regions reach outside in only two ways, and *combine* in neither. `hloreduce.load` reads a tensor's element number
`offset + sum(strides[i] * point[i])`, counted row-major; `hloreduce.index` gives that number itself. In *finish*,
the strides of reduced axes are zero. The form has no init: a builder combines it with the state in *finish*.
"""

from __future__ import annotations

import enum
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from hloreduce.ir.attributes import ArrayAttr, Attribute, Attributes, Dense
from hloreduce.ir.builder import Builder, build_region, copy_region
from hloreduce.ir.diagnostics import Location
from hloreduce.ir.nodes import Module, Op, Region, Value
from hloreduce.ir.ops import FUSED, rounds
from hloreduce.ir.parts import Part, split_parts
from hloreduce.ir.rewrite import Rewriter, rewrite
from hloreduce.ir.sweeps import Slide, Sweep, sweep_of, window_size
from hloreduce.ir.types import TensorType
from hloreduce.ir.views import Change, View, refine_axes, refine_view, rewrite_views

REDUCTION = "hloreduce.reduction"


class Order(enum.Enum):
    """The freedom that the laws of a *combine* give."""

    ANY = "any"  # commutative and associative, at least up to rounding
    KEPT = "kept"  # associative: brackets may move, but points stay in row-major order
    FOLD = "fold"  # neither: a left fold from the identity, in row-major order


@dataclass(frozen=True)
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

    @functools.cached_property
    def parts(self) -> list[Part]:
        return split_parts(self.combine)

    @property
    def picks(self) -> bool:
        return not any(map(rounds, self.combine.ops))

    @property
    def adds_products(self) -> bool:
        """Whether it adds, in any order, products that need not be rounded first."""
        ops = self.combine.ops
        return self.order is Order.ANY and bool(ops) and all(FUSED in op.attributes for op in ops)


@dataclass(frozen=True, slots=True)
class Reduction:
    """A `hloreduce.reduction` op, taken apart. `dimensions` ascend.

    `subnormals` is "keep" or "flush" once that is settled for a kernel, which keeps them unless told otherwise.
    """

    sizes: tuple[int, ...]
    dimensions: tuple[int, ...]
    stages: tuple[Stage, ...]
    result_types: tuple[TensorType, ...]
    emit: Region | None = None
    subnormals: str | None = None
    sweep: Sweep | None = None

    in_place: ClassVar[bool] = False

    @staticmethod
    def of(op: Op) -> Reduction:
        """Read a verified op."""
        laws = zip(op.attributes["identities"].items, op.attributes["orders"].items, strict=True)
        stages = tuple(
            Stage(op.regions[3 * i], op.regions[3 * i + 1], op.regions[3 * i + 2], identity.items, Order(order))
            for i, (identity, order) in enumerate(laws)
        )
        types = tuple(result.tensor for result in op.results)
        emit, subnormals = op.regions[-1] if len(op.regions) % 3 else None, op.attributes.get("subnormals")
        sizes, dimensions = op.attributes["sizes"], op.attributes["dimensions"]
        return Reduction(sizes, dimensions, stages, types, emit, subnormals, sweep_of(op.attributes))

    @staticmethod
    def copy_of(value: Value, location: Location | None = None) -> Reduction:
        """A loop with no stage that emits the elements of a tensor."""
        emit = build_region((), lambda b: [View.row_major(value.shape).load(b, value)], location)
        return Reduction(value.shape, (), (), (value.tensor,), emit)

    def build(self, builder: Builder) -> tuple[Value, ...]:
        """Append the op and return its results."""
        attributes: dict[str, Attribute] = {
            "sizes": self.sizes,
            "dimensions": self.dimensions,
            "orders": ArrayAttr(tuple(stage.order.value for stage in self.stages)),
            "identities": ArrayAttr(tuple(ArrayAttr(stage.identity) for stage in self.stages)),
        }
        attributes |= {"subnormals": self.subnormals} if self.subnormals else {}
        attributes |= self.sweep.attributes if self.sweep else {}
        return builder.op(REDUCTION, (), self.result_types, Attributes(attributes), self.regions)

    @property
    def regions(self) -> tuple[Region, ...]:
        return (*(region for stage in self.stages for region in stage.regions), *filter(None, [self.emit]))

    @property
    def walk(self) -> str:
        return self.sweep.walk if self.sweep else "reduce"

    @property
    def picks(self) -> bool:
        return bool(self.stages) and self.stages[-1].picks

    @property
    def is_contraction(self) -> bool:
        """Whether it is sums of products and no more, as a matrix product or a convolution is."""
        is_plain = len(self.stages) == 1 and self.emit is None and self.sweep is None and 0 not in self.sizes
        return is_plain and self.stages[0].adds_products

    @property
    def reduced_count(self) -> int:
        """How many of the results have an element for each kept point. The rest are emitted."""
        return len(self.result_types) - (len(self.emit.returns) if self.emit else 0)

    @property
    def result_axes(self) -> list[tuple[int, ...]]:
        """The axes of the box that each result runs along."""
        every = tuple(range(len(self.sizes)))
        return [self.kept if number < self.reduced_count else every for number in range(len(self.result_types))]

    @property
    def kept(self) -> tuple[int, ...]:
        return tuple(axis for axis in range(len(self.sizes)) if axis not in self.dimensions)

    @property
    def length(self) -> int:
        """How many points each result combines, at most."""
        return window_size(self.slides) if self.sweep else math.prod(self.sizes[axis] for axis in self.dimensions)

    @property
    def slides(self) -> tuple[Slide, ...]:
        assert self.sweep is not None
        return self.sweep.slides(self.sizes)

    @property
    def map_sizes(self) -> tuple[int, ...]:
        """The box that *map* runs over."""
        return tuple(slide.extent for slide in self.slides) if self.sweep else self.sizes

    @property
    def sources(self) -> tuple[Value, ...]:
        """The tensors that the regions load from, in order of first use: a kernel's arguments."""
        return tuple(dict.fromkeys(value for region in self.regions for value in region.captures()))

    def outputs(self) -> Region:
        """For a reduction of one stage that keeps every point: from the state to all of the results."""
        (stage,) = self.stages

        def body(builder: Builder, *state: Value) -> Sequence[Value]:
            carried = builder.inline(stage.finish, state)
            return carried[: self.reduced_count] + (builder.inline(self.emit, carried) if self.emit else ())

        return build_region([part.type for part in stage.identity], body)

    def with_views(self, rule: Callable[[Op, View, Builder], Value]) -> Reduction:
        """A copy in which each load and index is what `rule` builds from the op and its view."""

        def copy(region: Region) -> Region:
            return rewrite_views(copy_region(region), rule)

        stages = (replace(s, map=copy(s.map), combine=copy(s.combine), finish=copy(s.finish)) for s in self.stages)
        return replace(self, stages=tuple(stages), emit=self.emit and copy(self.emit))

    def with_readers(self, change: Change) -> Reduction:
        every, kept = range(len(self.sizes)), self.kept
        stages = tuple(
            replace(stage, map=change(stage.map, self.map_sizes, every), finish=change(stage.finish, self.sizes, kept))
            for stage in self.stages
        )
        return replace(self, stages=stages, emit=self.emit and change(self.emit, self.sizes, every))

    def can_refine(self, finer: tuple[int, ...]) -> bool:
        return self.sweep is None

    def refine(self, finer: tuple[int, ...]) -> Reduction:
        """The same reduction over a `finer` box, which comes from this one by splitting axes. A sweep has none."""
        if finer == self.sizes and (1 not in finer or self.sweep):
            return self
        assert self.sweep is None
        viewed = self.with_views(lambda op, view, b: refine_view(view, self.sizes, finer).read(b, op))
        return replace(viewed, sizes=finer, dimensions=refine_axes(self.dimensions, self.sizes, finer))

    def restrict(self, axis: int, points: range) -> Reduction:
        """The reduction over only these points of one axis. Its results have the shape of the kept axes."""
        viewed = self.with_views(lambda op, view, b: view.moved([0] * axis + [points.start]).read(b, op))
        return replace(viewed, sizes=(*self.sizes[:axis], len(points), *self.sizes[axis + 1 :])).with_box_shapes()

    def with_box_shapes(self) -> Reduction:
        """The same reduction, with the axes of the box for the axes of its results."""
        shapes = (tuple(self.sizes[axis] for axis in axes) for axes in self.result_axes)
        types = (TensorType(shape, type_.element) for shape, type_ in zip(shapes, self.result_types, strict=True))
        return replace(self, result_types=tuple(types))

    def in_two(self, builder: Builder, reduce: Callable[[Reduction], Sequence[Value]]) -> Sequence[Value]:
        """The results, where `reduce` runs the stages alone, and an op of its own then emits from what they give."""
        if self.emit is None:
            return reduce(self)
        emit, count, view = self.emit, self.reduced_count, View.row_major(self.sizes, self.kept)
        shape = tuple(self.sizes[axis] for axis in self.kept)
        types = (*self.result_types[:count], *(TensorType(shape, value.element) for value in emit.arguments[count:]))
        carried = reduce(replace(self, result_types=types, emit=None)) if types else ()
        alone = build_region((), lambda b: b.inline(emit, [view.load(b, value) for value in carried]), builder.location)
        rest = replace(self, dimensions=(), stages=(), result_types=self.result_types[count:], emit=alone, sweep=None)
        return (*carried[:count], *rest.build(builder))


def rewrite_reductions(module: Module, rule: Callable[[Reduction, Rewriter], Sequence[Value] | None]) -> Module:
    """`rewrite`, for the reductions alone."""
    return rewrite(module, lambda op, rewriter: rule(Reduction.of(op), rewriter) if op.name == REDUCTION else None)
