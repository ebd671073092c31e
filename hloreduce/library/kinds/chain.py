"""Writing a reduction in the normal form, one stage after another."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

from hloreduce.ir.builder import Builder, build_region
from hloreduce.ir.nodes import Value
from hloreduce.ir.parts import join_parts
from hloreduce.ir.reduction import Order, Reduction, Stage
from hloreduce.ir.rewrite import prune
from hloreduce.ir.types import ElementType, TensorType, Type
from hloreduce.ir.views import View, size_value
from hloreduce.library.combiners import Monoid

#: The ops of a region: called with a builder, then the region's arguments.
Body: TypeAlias = Callable[..., Sequence[Value]]


class Chain:
    """The stages of one reduction over `dimensions` of a box of `sizes`. `build` appends it to `builder`."""

    def __init__(self, builder: Builder, sizes: tuple[int, ...], dimensions: Sequence[int]) -> None:
        self.builder, self.sizes, self.dimensions = builder, sizes, tuple(sorted(dimensions))
        self._stages: list[Stage] = []
        self._carried: list[Type] = []

    def stage(self, map_: Body, monoids: Sequence[Monoid], finish: Body) -> None:
        """Add a stage whose state is those of `monoids`, side by side."""
        identity = tuple(value for monoid in monoids for value in monoid.identity)
        state: list[Type] = [value.type for value in identity]

        bodies = (self._carried, map_), (state + self._carried, finish)
        mapped, finished = (prune(build_region(types, body, self.builder.location)) for types, body in bodies)
        combined = join_parts([monoid.combine for monoid in monoids])
        self._stages.append(Stage(mapped, combined, finished, identity, Order.ANY))
        self._carried = [value.type for value in finished.returns]

    def build(self, result_types: Sequence[TensorType]) -> tuple[Value, ...]:
        return Reduction(self.sizes, self.dimensions, tuple(self._stages), tuple(result_types)).build(self.builder)

    def element(self, b: Builder, source: Value) -> Value:
        """This point's element of a tensor that broadcasts to the box."""
        return self._load(b, source, range(len(self.sizes)))

    def per_result(self, b: Builder, source: Value, result_rank: int) -> Value:
        """This point's element of a tensor that broadcasts to the result, which may keep the reduced axes."""
        keeps = result_rank == len(self.sizes)
        return self._load(b, source, [axis for axis in range(len(self.sizes)) if keeps or axis not in self.dimensions])

    def index(self, b: Builder, element: ElementType) -> Value:
        """This point's place among those reduced with it, in row-major order."""
        return View.row_major(self.sizes, self.dimensions).index(b, element)

    def count(self, b: Builder, element: ElementType) -> Value:
        """How many points each result combines."""
        return size_value(b, math.prod(self.sizes[axis] for axis in self.dimensions), element, len(self.sizes))

    def _load(self, b: Builder, source: Value, axes: Sequence[int]) -> Value:
        strides = [0] * len(self.sizes)
        own = View.row_major(source.shape).strides
        for axis, size, stride in zip(reversed(axes), reversed(source.shape), reversed(own), strict=False):
            strides[axis] = stride if size != 1 else 0
        return View(0, tuple(strides)).load(b, source)
