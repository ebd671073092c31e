"""The `order-keys` pass: a float maximum or minimum becomes an integer one, on keys that keep the order.

Integer comparison is faster than IEEE `maximum` on a CPU, and no compiler gets its NaNs or zeros wrong.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import ml_dtypes

from hloreduce.ir.builder import Builder, build_region
from hloreduce.ir.nodes import Module, Op, Value
from hloreduce.ir.reduction import REDUCTION, Reduction, Stage
from hloreduce.ir.rewrite import Rewriter, rewrite
from hloreduce.ir.types import ELEMENT_TYPES, KERNEL_TYPES, ElementType, Kind
from hloreduce.library.combiners import identity_of, simple_monoid
from hloreduce.passes.analysis import monoid_name, split_parts


def order_keys(module: Module) -> Module:
    def rule(op: Op, rewriter: Rewriter) -> Sequence[Value] | None:
        if op.name != REDUCTION:
            return None
        reduction = Reduction.of(op)
        return replace(reduction, stages=tuple(map(with_order_keys, reduction.stages))).build(rewriter)

    return rewrite(module, rule)


def with_order_keys(stage: Stage) -> Stage:
    """`stage`, with a key in place of each float of its state that is a plain maximum or minimum."""
    parts = split_parts(stage.combine)
    keyed: dict[int, str] = {}
    for part in parts:
        name, element = monoid_name(part.combine), part.combine.returns[0].element
        is_ieee = element in KERNEL_TYPES and element.kind is Kind.FLOAT
        if (
            is_ieee
            and name in ("maximum", "minimum")
            and stage.identity[part.positions[0]] == identity_of(name, element)
        ):
            keyed[part.positions[0]] = name
    if not keyed:
        return stage
    floats = [value.element for value in stage.combine.returns]
    monoids = {i: simple_monoid(name, _key_type(floats[i])) for i, name in keyed.items()}
    identity = tuple(monoids[i].identity[0] if i in keyed else each for i, each in enumerate(stage.identity))
    types, count = [each.type for each in identity], len(identity)

    def map_(builder: Builder, *carried: Value) -> list[Value]:
        state = builder.inline(stage.map, carried)
        return [_encode(builder, value, keyed[i]) if i in keyed else value for i, value in enumerate(state)]

    def combine(builder: Builder, *arguments: Value) -> list[Value]:
        results: dict[int, Value] = {}
        for part in parts:
            region = monoids[part.positions[0]].combine if part.positions[0] in keyed else part.combine
            operands = [arguments[side + i] for side in (0, count) for i in part.positions]
            results.update(zip(part.positions, builder.inline(region, operands), strict=True))
        return [results[i] for i in range(count)]

    def finish(builder: Builder, *arguments: Value) -> Sequence[Value]:
        plain = [_decode(builder, x, keyed[i], floats[i]) if i in keyed else x for i, x in enumerate(arguments)]
        return builder.inline(stage.finish, plain)

    carried = [value.type for value in stage.map.arguments]
    regions = build_region(carried, map_), build_region(types * 2, combine), build_region(types + carried, finish)
    return Stage(*regions, identity, stage.order)


def _key_type(element: ElementType) -> ElementType:
    return ELEMENT_TYPES[f"i{element.bits}"]


def _flip_negatives(builder: Builder, bits: Value) -> Value:
    """Sign and magnitude to two's complement order, and back."""
    sign = builder.apply("shift_right_arithmetic", bits, bits.element.bits - 1)
    return builder.apply("xor", bits, builder.apply("shift_right_logical", sign, 1))


def _rotation(name: str, element: ElementType) -> int:
    """NaNs lie beyond both infinities. Adding this wraps those at the losing end round to the winning one."""
    mantissa_mask = (1 << int(ml_dtypes.finfo(element.dtype).nmant)) - 1
    return -mantissa_mask if name == "maximum" else mantissa_mask


def _encode(builder: Builder, value: Value, name: str) -> Value:
    ordered = _flip_negatives(builder, builder.bitcast(value, _key_type(value.element)))
    return builder.apply("add", ordered, _rotation(name, value.element))


def _decode(builder: Builder, key: Value, name: str, element: ElementType) -> Value:
    ordered = builder.apply("subtract", key, _rotation(name, element))
    return builder.bitcast(_flip_negatives(builder, ordered), element)
