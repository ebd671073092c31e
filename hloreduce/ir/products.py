"""The axes of a `stablehlo.dot_general` and of a `stablehlo.convolution`."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass

from hloreduce.ir.nodes import Op
from hloreduce.ir.ops import is_static
from hloreduce.ir.sweeps import Slide

PRODUCT, CONVOLUTION = "stablehlo.dot_general", "stablehlo.convolution"
#: An attribute of a convolution: a weight that meets the padding adds nothing, even if it is not finite.
SKIPS_PADDING = "hloreduce.skips_padding"
#: So many products can share an element while it is in a register.
FEW_USES = 16
#: malloc takes a buffer of this size from the system at each call, and each of its pages then faults.
FRESH_BYTES = 32 << 20


@dataclass(frozen=True)
class Product:
    """A sum over a box of `sizes`: the result's axes, then the contracted ones."""

    sizes: tuple[int, ...]
    axes: tuple[tuple[int, ...], ...]  # for each operand, the axes of the box that it has
    depth: int  # how many terms each element of the result adds

    @staticmethod
    def of(op: Op) -> Product | None:
        if op.name != PRODUCT or not is_static(op):
            return None
        numbers = op.attributes["dot_dimension_numbers"]
        batching = numbers.lhs_batching_dimensions, numbers.rhs_batching_dimensions
        contracting = numbers.lhs_contracting_dimensions, numbers.rhs_contracting_dimensions
        free, places = itertools.count(len(batching[0])), []
        for x, batch, summed in zip(op.operands, batching, contracting, strict=True):
            given = {a: i for i, a in enumerate(batch)} | {a: op.result.tensor.rank + i for i, a in enumerate(summed)}
            places.append(tuple(given[axis] if axis in given else next(free) for axis in range(x.tensor.rank)))
        sizes = (*op.result.shape, *(op.operands[0].shape[axis] for axis in contracting[0]))
        return Product(sizes, tuple(places), math.prod(sizes[op.result.tensor.rank :]))

    @property
    def uses(self) -> list[int]:
        """For each operand, how many terms have each of its elements."""
        return [math.prod(self.sizes) // math.prod(self.sizes[axis] for axis in axes) for axes in self.axes]


@dataclass(frozen=True)
class Convolution:
    """`groups` convolutions side by side, each of a `batch` of images, from `inputs` features to `outputs`."""

    groups: int
    batch: int
    inputs: int
    outputs: int
    slides: tuple[Slide, ...]

    @staticmethod
    def of(op: Op) -> Convolution:
        """Read a verified op with static shapes."""
        attributes, numbers = op.attributes, op.attributes["dimension_numbers"]
        _, _, *image = (op.operands[0].shape[axis] for axis in numbers.input_axes)
        inputs, _, *window = (op.operands[1].shape[axis] for axis in numbers.kernel_axes)
        batch, features, *counts = (op.result.shape[axis] for axis in numbers.output_axes)
        steps = (attributes.get(name, (1,) * len(image)) for name in ("window_strides", "rhs_dilation", "lhs_dilation"))
        lows = attributes["padding"].array[:, 0].tolist() if "padding" in attributes else [0] * len(image)
        groups = attributes["batch_group_count"] * attributes["feature_group_count"]
        slides = tuple(Slide(*row) for row in zip(counts, image, window, *steps, lows, strict=True))
        return Convolution(groups, batch, inputs, features // groups, slides)
