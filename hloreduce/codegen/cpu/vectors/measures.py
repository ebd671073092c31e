"""The units that kernels count in: lanes, lines of the cache, and instructions."""

from __future__ import annotations

import math
from collections.abc import Mapping

from hloreduce.codegen.llvm.functions import function_of
from hloreduce.ir.nodes import Op, Region, Value
from hloreduce.ir.types import Kind

LANES = 16  # on every CPU: LLVM splits a vector that the registers cannot hold
CHEAP_COMBINE = 12  # instructions; scans and windows combine each point several times, and spare a costlier one
LINE_BYTES = 64
UNCACHED_BYTES = 1 << 20  # a smaller tensor gains nothing from prefetching


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def in_lines(size: int) -> int:
    """`size`, up to a multiple of 64."""
    return ceil_div(size, LINE_BYTES) * LINE_BYTES


def whole_vectors(inner: int, lanes: int) -> int:
    """The fewest points that fill whole vectors, when each brings `inner` lanes."""
    return lanes // math.gcd(inner, lanes)


def cost(region: Region) -> int:
    """Roughly how many instructions one vector takes."""
    producers = region.producers()
    return sum(op_cost(op, producers) for op in region.ops)


def op_cost(op: Op, producers: Mapping[Value, Op]) -> int:
    name, element = op.name.partition(".")[2], op.result.element
    if function := function_of(op, producers):
        return function.cost * (2 if element.bits == 64 else 1)
    if name in ("divide", "remainder", "power") and element.kind in Kind.INTEGER:
        return 60 if name == "power" or element.bits > 32 else 12
    return int(name != "constant")
