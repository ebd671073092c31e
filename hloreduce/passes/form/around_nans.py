"""An associative state that gives the left fold of a body which only NaN breaks."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from hloreduce.ir.attributes import Dense
from hloreduce.ir.builder import Builder, build_region
from hloreduce.ir.nodes import Region, Value
from hloreduce.ir.types import I1, scalar
from hloreduce.passes.laws.nans import NanRule


@dataclass(frozen=True)
class AroundNans:
    """The state of a run is the body's, then whether it holds anything, and whether the run has had a NaN.

    Where a NaN sticks and the right operand wins, the values of the run's last point follow.
    """

    body: Region
    rule: NanRule

    @property
    def _keeps_last(self) -> bool:
        return self.rule.sticks and self.rule.right_wins

    @property
    def identity(self) -> tuple[Dense, ...]:
        own = [value.tensor for value in self.body.returns]
        return tuple(Dense.splat(0, each) for each in (*own, scalar(I1), scalar(I1), *own * self._keeps_last))

    @property
    def combine(self) -> Region:
        return build_region([each.type for each in self.identity] * 2, self._combine)

    def point(self, b: Builder, values: Sequence[Value], *, is_init: bool = False) -> list[Value]:
        """Where the left operand wins, a NaN adds nothing to a run. The init always counts."""
        key = values[self.rule.position]
        holds = b.constant(True, I1) if is_init or self.rule.right_wins else b.compare("EQ", key, key)
        return [*values, holds, b.compare("NE", key, key), *(values if self._keeps_last else ())]

    def fold(self, b: Builder, inits: Sequence[Value], state: Sequence[Value]) -> list[Value]:
        """What the body gives from `inits`, over the run."""
        count, total = len(inits), self._combine(b, *self.point(b, inits, is_init=True), *state)
        values, had_nan, last = total[:count], total[count + 1], total[count + 2 :]
        values = _choose(b, had_nan, last, values) if last else values
        if self.rule.sticks:
            values[self.rule.position] = b.select(had_nan, math.nan, values[self.rule.position])
        return values

    def _combine(self, b: Builder, *arguments: Value) -> list[Value]:
        count, size = len(self.body.returns), len(arguments) // 2
        left, right = arguments[:count], arguments[size:][:count]
        (left_holds, left_had, *left_last), (right_holds, right_had, *right_last) = (
            arguments[count:size],
            arguments[size + count :],
        )
        if self.rule.sticks and not self.rule.right_wins:  # nothing after a NaN counts
            right_holds = b.apply("and", right_holds, b.apply("not", left_had))
        if self.rule.right_wins and not self.rule.sticks:  # nothing before a NaN counts
            left_holds = b.apply("and", left_holds, b.apply("not", right_had))
        both = _choose(b, right_holds, b.inline(self.body, [*left, *right]), left)
        flags = b.apply("or", left_holds, right_holds), b.apply("or", left_had, right_had)
        return [*_choose(b, left_holds, both, right), *flags, *_choose(b, right_holds, right_last, left_last)]


def _choose(b: Builder, condition: Value, these: Sequence[Value], those: Sequence[Value]) -> list[Value]:
    return [b.select(condition, *pair) for pair in zip(these, those, strict=True)]
