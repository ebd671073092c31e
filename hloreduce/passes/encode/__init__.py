"""Holding a part of a state in a form that is faster to combine."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from hloreduce.ir.nodes import Module
from hloreduce.ir.reduction import Reduction, rewrite_reductions
from hloreduce.ir.segments import Segments
from hloreduce.passes.encode.narrow_sums import narrow_sum
from hloreduce.passes.encode.order_keys import order_key
from hloreduce.passes.encode.pack_indices import packed_index
from hloreduce.passes.encode.recode import Rule, recode

#: Each is a pass by this name. A CPU kernel gets all, in this order.
ENCODINGS: dict[str, tuple[Rule, str]] = {
    "order-keys": (order_key, "compute float maxima and minima on integers that have the same order"),
    "pack-indices": (packed_index, "pack value and index into one integer for an argmax over short rows"),
    "narrow-sums": (narrow_sum, "accumulate a short sum of 8-bit integers in 16 bits"),
}


def encode(reduction: Reduction, *rules: Rule) -> Reduction:
    """`reduction` after these rules, or after all."""
    for rule in rules or [rule for rule, _ in ENCODINGS.values()]:
        reduction = replace(reduction, stages=tuple(recode(stage, reduction, rule) for stage in reduction.stages))
    return reduction


def encode_segments(segments: Segments) -> Segments:
    return replace(segments, stage=recode(segments.stage, segments, order_key))


def encoding_pass(rule: Rule) -> Callable[[Module], Module]:
    return lambda module: rewrite_reductions(module, lambda reduction, b: encode(reduction, rule).build(b))
