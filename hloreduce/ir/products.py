"""The axes of a `stablehlo.dot_general`."""

from __future__ import annotations

import itertools
import math
import re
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
        if op.name != PRODUCT or len(op.operands) != 2 or not all(x.tensor.is_static for x in op.operands + op.results):
            return None
        lists = dict(
            re.findall(r"(\w+)_dimensions\s*=\s*\[([^\]]*)\]", str(op.attributes.get("dot_dimension_numbers")))
        )
        batching, contracting = (
            tuple(tuple(map(int, re.findall(r"\d+", lists.get(f"{side}_{role}", "")))) for side in ("lhs", "rhs"))
            for role in ("batching", "contracting")
        )
        if any(
            len({*batch, *summed} & {*range(x.tensor.rank)}) != len(batch) + len(summed)
            for x, batch, summed in zip(op.operands, batching, contracting, strict=True)
        ):
            return None
        free, places = itertools.count(len(batching[0])), []
        for x, batch, summed in zip(op.operands, batching, contracting, strict=True):
            given = {a: i for i, a in enumerate(batch)} | {a: op.result.tensor.rank + i for i, a in enumerate(summed)}
            places.append(tuple(given[axis] if axis in given else next(free) for axis in range(x.tensor.rank)))
        sizes = (*op.result.shape, *(op.operands[0].shape[axis] for axis in contracting[0]))
        fits = all(
            x.shape == tuple(sizes[axis] if axis < len(sizes) else -1 for axis in axes)
            for x, axes in zip(op.operands, places, strict=True)
        )
        return Product(sizes, tuple(places), math.prod(sizes[op.result.tensor.rank :])) if fits else None
