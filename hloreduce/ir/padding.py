"""`hloreduce.padded_load`, which reads a tensor as though it had been padded with zeros.

Its operands are the tensor, a column, and a place along each padded axis. All but the tensor are results of
`hloreduce.index`. It gives element number `column + sum(steps[i] * point[i])`, where `point[i]` is the point that lies
at place `i`, or zero if some place has no point.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hloreduce.ir.builder import Builder
from hloreduce.ir.nodes import Op, Value
from hloreduce.ir.types import I64, scalar
from hloreduce.ir.views import View

PADDED_LOAD = "hloreduce.padded_load"

#: The attribute for each field of a `Guard` but the first.
GUARD_ATTRIBUTES = "extents", "padding_low", "base_dilations", "steps"


class Guard(NamedTuple):
    """One padded axis: `extent` points lie `base` places apart after `low` places, and `step` elements apart."""

    place: View
    extent: int
    low: int
    base: int
    step: int


@dataclass(frozen=True)
class PaddedLoad:
    source: Value
    column: View
    guards: Sequence[Guard]

    @staticmethod
    def of(op: Op, producers: Mapping[Value, Op]) -> PaddedLoad:
        """Read a verified op. `producers` are those of its region."""
        column, *places = (View.of(producers[index]) for index in op.operands[1:])
        rows = zip(places, *(op.attributes[name] for name in GUARD_ATTRIBUTES), strict=True)
        return PaddedLoad(op.operands[0], column, [Guard(*row) for row in rows])

    def build(self, builder: Builder) -> Value:
        places, *columns = zip(*self.guards, strict=True)
        operands = self.source, *(view.index(builder, I64) for view in (self.column, *places))
        attributes = dict(zip(GUARD_ATTRIBUTES, columns, strict=True))
        return builder.op(PADDED_LOAD, operands, [scalar(self.source.element)], attributes)[0]

    @property
    def view(self) -> View:
        """What it reads where there is no padding, if there are no holes either. The offset may be negative."""
        offset, strides = self.column.offset, self.column.strides
        for guard in self.guards:
            offset += (guard.place.offset - guard.low) * guard.step
            strides = tuple(own + each * guard.step for own, each in zip(strides, guard.place.strides, strict=True))
        return View(offset, strides)
