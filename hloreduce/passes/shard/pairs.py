"""The `pair-reduces` pass, for plain StableHLO that XLA itself may split over CPU devices."""

from __future__ import annotations

from collections.abc import Sequence

from hloreduce.ir.builder import Builder, build_region
from hloreduce.ir.nodes import Module, Op, Value
from hloreduce.ir.rewrite import Rewriter, rewrite
from hloreduce.ir.types import I1, TensorType, scalar


def pair_reduces(module: Module) -> Module:
    return rewrite(module, _as_pair)


def _as_pair(op: Op, builder: Rewriter) -> Sequence[Value] | None:
    """Give a `reduce` of one input a second, idle one, if its body has several ops.

    XLA splits the first kind with an all-reduce, which on a CPU takes no such body. It gathers the states of a pair.
    """
    if op.name != "stablehlo.reduce" or len(op.results) > 1 or len(op.regions[0].ops) < 2:
        return None
    (x, init), (result,) = op.operands, op.results

    def body(b: Builder, left: Value, idle: Value, right: Value, other: Value) -> list[Value]:
        return [*b.inline(op.regions[0], [left, right]), b.apply("or", idle, other)]

    operands = x, builder.constant(False, I1, x.shape), init, builder.constant(False, I1)
    region = build_region([init.type, scalar(I1)] * 2, body)
    value, never = builder.op(op.name, operands, [result.type, TensorType(result.shape, I1)], op.attributes, [region])
    return [builder.select(never, builder.broadcast(init, result.shape), value)]  # XLA drops a result that is unused
