"""The axes of a `stablehlo.dot_general`."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass

from hloreduce.ir.nodes import Op

PRODUCT = "stablehlo.dot_general"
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
        if op.name != PRODUCT or not all(x.tensor.is_static for x in op.operands + op.results):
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
