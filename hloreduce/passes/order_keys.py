"""The `order-keys` pass: a float maximum or minimum becomes an integer one, on keys that keep the order.

Integer comparison is faster than IEEE `maximum` on a CPU, and no compiler gets its NaNs or zeros wrong.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hloreduce.ir.builder import Builder, build_region
from hloreduce.ir.nodes import Module, Region, Value
from hloreduce.ir.reduction import Stage, rewrite_stages
from hloreduce.ir.types import ELEMENT_TYPES, KERNEL_TYPES, ElementType, Kind
from hloreduce.library.combiners import Monoid, first_extremum, identity_of, simple_monoid
from hloreduce.passes.analysis import Part, monoid_name, split_parts


def order_keys(module: Module) -> Module:
    return rewrite_stages(module, lambda stage, _: with_order_keys(stage))


def with_order_keys(stage: Stage) -> Stage:
    """`stage`, with a key in place of each float of its state that is a plain maximum or minimum, or an argmax's."""
    parts = split_parts(stage.combine)
    keys = {part.positions[0]: key for part in parts if (key := _key_for(stage, part)) is not None}
    if not keys:
        return stage
    identity = tuple(keys[i].monoid.identity[0] if i in keys else each for i, each in enumerate(stage.identity))
    types, count = [each.type for each in identity], len(identity)

    def map_(builder: Builder, *carried: Value) -> list[Value]:
        state = builder.inline(stage.map, carried)
        return [keys[i].encode(builder, value) if i in keys else value for i, value in enumerate(state)]

    def combine(builder: Builder, *arguments: Value) -> list[Value]:
        results: dict[int, Value] = {}
        for part in parts:
            region = keys[part.positions[0]].monoid.combine if part.positions[0] in keys else part.combine
            operands = [arguments[side + i] for side in (0, count) for i in part.positions]
            results.update(zip(part.positions, builder.inline(region, operands), strict=True))
        return [results[i] for i in range(count)]

    def finish(builder: Builder, *arguments: Value) -> Sequence[Value]:
        plain = [keys[i].decode(builder, x) if i in keys else x for i, x in enumerate(arguments)]
        return builder.inline(stage.finish, plain)

    carried = [value.type for value in stage.map.arguments]
    regions = build_region(carried, map_), build_region(types * 2, combine), build_region(types + carried, finish)
    return Stage(*regions, identity, stage.order)


@dataclass(frozen=True)
class _Key:
    """Signed integers in the order of the floats of `element`, where every NaN wins.

    With `ties`, both zeros have one key and so have all NaNs, which an index needs and a value cannot afford.
    """

    element: ElementType
    largest: bool
    ties: bool
    monoid: Monoid

    @property
    def _rotation(self) -> int:
        """NaNs lie beyond both infinities. Adding this wraps those at the losing end round to the winning one."""
        nans = (1 << int(self.element.finfo.nmant)) - 1
        return -(nans + self.ties) if self.largest else nans

    def encode(self, builder: Builder, value: Value) -> Value:
        bits = builder.bitcast(value, _key_type(self.element))
        key = builder.apply("add", self._flip_negatives(builder, bits), self._rotation)
        if not self.ties:
            return key
        infinity = int(np.array(np.inf, self.element.dtype).view(bits.element.dtype))
        first_nan = (infinity + 1 if self.largest else -infinity - 1) + self._rotation
        return builder.apply("minimum" if self.largest else "maximum", key, first_nan)

    def decode(self, builder: Builder, key: Value) -> Value:
        ordered = builder.apply("subtract", key, self._rotation)
        return builder.bitcast(self._flip_negatives(builder, ordered), self.element)

    def _flip_negatives(self, builder: Builder, bits: Value) -> Value:
        """Sign and magnitude to two's complement order, and back."""
        sign = builder.apply("shift_right_arithmetic", bits, bits.element.bits - 1)
        flipped = builder.apply("xor", bits, builder.apply("and", sign, bits.element.bounds[1]))
        return builder.apply("subtract", flipped, sign) if self.ties else flipped


def _key_type(element: ElementType) -> ElementType:
    return ELEMENT_TYPES[f"i{element.bits}"]


def _key_for(stage: Stage, part: Part) -> _Key | None:
    position = part.positions[0]
    element, *others = (value.element for value in part.combine.returns)
    if element not in KERNEL_TYPES or element.kind is not Kind.FLOAT:
        return None
    for name, largest in (("maximum", True), ("minimum", False)):
        if stage.identity[position] != identity_of(name, element):
            continue
        if monoid_name(part.combine) == name:
            return _Key(element, largest, False, simple_monoid(name, _key_type(element)))
        if len(others) == 1 and others[0].kind in Kind.INTEGER and _only_compared(stage.finish, position):
            model, keyed = (first_extremum(each, others[0], largest=largest) for each in (element, _key_type(element)))
            if part.combine.structure() == model.combine.structure():
                return _Key(element, largest, True, keyed)
    return None


def _only_compared(finish: Region, position: int) -> bool:
    """Whether `finish` cannot tell one zero from the other, nor one NaN from another, in that part of the state."""
    value = finish.arguments[position]
    return value not in finish.returns and all(
        op.name == "stablehlo.compare" and op.attributes.get("compare_type") != "TOTALORDER"
        for op in finish.ops
        if value in op.operands
    )
