"""Finding the reductions whose kernels would cost a small loop its speed.

XLA compiles a loop over a few numbers as one function, unless the loop calls a kernel. Then it dispatches each op of
each turn, which takes up to thirty times as long.
"""

from __future__ import annotations

import math
from collections.abc import Mapping

from hloreduce.ir.nodes import Module, Op, Value
from hloreduce.ir.reduction import REDUCTION
from hloreduce.ir.types import Kind, TensorType

_LEAST_TURNS = 1000  # a shorter loop loses under a third of a millisecond, which keeping subnormals is worth
_MOST_ELEMENTS = 32
_IN_PLACE = "stablehlo.dynamic_update_slice", "stablehlo.constant", "stablehlo.while"


def in_small_loops(module: Module) -> set[Value]:
    """The results of the reductions inside loops that count to a large constant and touch little in a turn."""
    loops = [op for op in module.walk() if op.name == "stablehlo.while"]
    producers = {result: op for op in module.walk() for result in op.results} if loops else {}
    found: set[Value] = set()
    for loop in loops:
        condition, body = loop.regions
        if _bound(condition.returns[0], producers) >= _LEAST_TURNS and all(map(_is_small, body.walk())):
            found.update(result for op in body.walk() if op.name == REDUCTION for result in op.results)
    return found


def _bound(goes_on: Value, producers: Mapping[Value, Op]) -> int:
    """`n`, if the condition is `i < n`."""
    compare = producers.get(goes_on)
    if compare is None or compare.name != "stablehlo.compare" or compare.attributes["comparison_direction"] != "LT":
        return 0
    limit = producers.get(compare.operands[1])
    is_count = limit and limit.name == "stablehlo.constant" and limit.result.element.kind in Kind.INTEGER
    return int(limit.attributes["value"].elements[0]) if limit and is_count else 0


def _is_small(op: Op) -> bool:
    if op.name == REDUCTION:
        return math.prod(op.attributes["sizes"]) <= _MOST_ELEMENTS
    sizes = (value.type.size for value in op.results if isinstance(value.type, TensorType) and value.type.is_static)
    return op.name in _IN_PLACE or max(sizes, default=0) <= _MOST_ELEMENTS
