"""The sorts and the `top_k`s that no kernel can run, or that XLA runs faster."""

from __future__ import annotations

from collections.abc import Iterator

from hloreduce.ir.nodes import Module, Op
from hloreduce.passes.form.comparators import keys_of
from hloreduce.passes.form.selection import SORT, TOP_K, most_first, suits_selection
from hloreduce.placement.rules.reasons import Reason, Rule
from hloreduce.placement.target import Target

_LEAST_FOR_TOP_K, _LEAST_FOR_SORT = 256, 8
_HEAP_SHARE = 128  # XLA's heap is faster than a whole sort for less than one in so many of a row


def small_or_long(module: Module, target: Target) -> Iterator[tuple[Op, Reason]]:
    for op in (op for op in module.walk() if op.name in (SORT, TOP_K) and suits_selection(op)):
        x = op.operands[0]
        if op.name == SORT and keys_of(op) is None:
            yield op, Reason(Rule.COMPARATOR)
        elif x.tensor.size < (_LEAST_FOR_TOP_K if op.name == TOP_K else _LEAST_FOR_SORT):
            yield op, Reason(Rule.SMALL_INPUT if op.name == TOP_K else Rule.SMALL_SORT)
        elif op.name == TOP_K and most_first(x.shape[-1]) < op.attributes.get("k", 0) < x.shape[-1] // _HEAP_SHARE:
            yield op, Reason(Rule.LARGE_K)
