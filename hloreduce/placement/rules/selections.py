"""The sorts and the `top_k`s that no kernel can run, or that XLA runs faster."""

from __future__ import annotations

import math
from collections.abc import Iterator

from hloreduce.ir.nodes import Module, Op
from hloreduce.passes.form.comparators import keys_of
from hloreduce.passes.form.selection import MOST_FIRST, SORT, TOP_K, suits_selection
from hloreduce.placement.rules.reasons import Reason, Rule
from hloreduce.placement.target import Target

_LEAST_FOR_TOP_K, _LEAST_FOR_SORT = 256, 32
_FEW_FIRST, _PAIRS_PER_POINT = 64, 12  # a kernel compares each of the first k with the others


def small_or_long(module: Module, target: Target) -> Iterator[tuple[Op, Reason]]:
    for op in (op for op in module.walk() if op.name in (SORT, TOP_K) and suits_selection(op)):
        x = op.operands[0]
        most = min(MOST_FIRST, max(_FEW_FIRST, math.isqrt(_PAIRS_PER_POINT * x.shape[-1])))
        if op.name == SORT and keys_of(op) is None:
            yield op, Reason(Rule.COMPARATOR)
        elif x.tensor.size < (_LEAST_FOR_TOP_K if op.name == TOP_K else _LEAST_FOR_SORT):
            yield op, Reason(Rule.SMALL_INPUT if op.name == TOP_K else Rule.SMALL_SORT)
        elif op.name == TOP_K and op.attributes.get("k", 0) > most:
            yield op, Reason(Rule.LARGE_K)
