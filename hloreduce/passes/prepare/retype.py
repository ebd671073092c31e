"""Copying a region with some element types exchanged for others."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from hloreduce.ir.builder import Builder
from hloreduce.ir.nodes import Op, Region, Value
from hloreduce.ir.types import ElementType, TensorType, TupleType, Type

#: Given an op as it was and the new values of its `uses()`, returns its new results; or None if only its types change.
Special: TypeAlias = Callable[[Builder, Op, Sequence[Value]], Sequence[Value] | None]


@dataclass(frozen=True)
class Retyping:
    exchange: Callable[[ElementType], ElementType]
    special: Special

    def type(self, old: Type) -> Type:
        if isinstance(old, TupleType):
            return TupleType(tuple(map(self.type, old.members)))
        return TensorType(old.shape, self.exchange(old.element)) if isinstance(old, TensorType) else old

    def region(self, old: Region, values: dict[Value, Value]) -> Region:
        """`values` stand for the captures, and gain the region's own values."""
        builder = Builder()
        values.update((argument, Value(self.type(argument.type))) for argument in old.arguments)
        for op in old.ops:
            builder.location = op.location
            uses = [values.get(value, value) for value in op.uses()]
            results = self.special(builder, op, uses)
            if results is None:
                operands = uses[: len(op.operands)]
                regions = [self.region(each, values) for each in op.regions]
                results = builder.op(op.name, operands, [self.type(x.type) for x in op.results], op.attributes, regions)
            values.update(zip(op.results, results, strict=True))
        builder.location = old.return_location
        return builder.region((values[each] for each in old.arguments), (values.get(x, x) for x in old.returns))
