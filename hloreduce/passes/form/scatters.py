"""The `prepare-scatters` pass: each `scatter` and `select_and_scatter` in the plainest spelling that means the same.

The operands take the body's types, results that never meet get ops of their own, and a subtraction becomes a sum.
"""

from __future__ import annotations

from collections.abc import Sequence

from hloreduce.ir.builder import Builder, build_region, copy_region
from hloreduce.ir.indexing import POOLING, SCATTER
from hloreduce.ir.nodes import Module, Op, Region, Value
from hloreduce.ir.ops import rounds
from hloreduce.ir.parts import split_parts
from hloreduce.ir.rewrite import rewrite
from hloreduce.ir.types import TensorType, scalar
from hloreduce.library.combiners import simple_monoid


def prepare_scatters(module: Module) -> Module:
    def rule(op: Op, builder: Builder) -> Sequence[Value] | None:
        if op.name == POOLING:
            types = {value.element for value in (*op.operands, *op.regions[0].arguments, op.result)}
            return [pooling_with(builder, op, op.regions[1])] if len(types) > 1 else None
        return _scatter(builder, op) if op.name == SCATTER else None

    return rewrite(module, rule) if any(op.name in (SCATTER, POOLING) for op in module.walk()) else module


def pooling_with(builder: Builder, op: Op, body: Region) -> Value:
    """A `select_and_scatter` like `op`, but with this *scatter* body, and all in its type, which is no narrower."""
    element, select = body.returns[0].element, op.regions[0]

    def choose(b: Builder, *pair: Value) -> Sequence[Value]:
        return b.inline(select, [b.convert(x, own.element) for x, own in zip(pair, select.arguments, strict=True)])

    regions = build_region([scalar(element)] * 2, choose, select.return_location), copy_region(body)
    operands = [builder.convert(value, element) for value in op.operands]
    return builder.op(POOLING, operands, [TensorType(op.result.shape, element)], op.attributes, regions)[0]


def _scatter(b: Builder, op: Op) -> Sequence[Value] | None:
    count, (body,) = len(op.results), op.regions
    parts, results = split_parts(body), dict[int, Value]()
    is_promoted = any(x.element != result.element for x, result in zip(op.operands, op.results, strict=False))
    if len(parts) == 1 and not is_promoted and not _subtracts(body):
        return None
    for part in parts:
        inputs, updates = (
            [b.convert(op.operands[first + i], op.results[i].element) for i in part.positions]
            for first in (0, count + 1)
        )
        combine = copy_region(part.combine)
        if _subtracts(combine):
            combine, updates = simple_monoid("add", updates[0].element).combine, [b.apply("negate", *updates)]
        types = [op.results[i].type for i in part.positions]
        own = b.op(SCATTER, [*inputs, op.operands[count], *updates], types, op.attributes, [combine])
        results.update(zip(part.positions, own, strict=True))
    return [results[i] for i in range(count)]


def _subtracts(body: Region) -> bool:
    """Whether the body takes a float update from the element."""
    steps = [(op.name, op.operands, op.results) for op in body.ops]
    return steps == [("stablehlo.subtract", body.arguments, body.returns)] and rounds(body.ops[0])
