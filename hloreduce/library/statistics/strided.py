"""An array as a view of a flat tensor."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from hloreduce.ir.builder import Builder, build_region
from hloreduce.ir.nodes import Value
from hloreduce.ir.reduction import Reduction
from hloreduce.ir.rewrite import prune
from hloreduce.ir.types import ELEMENT_TYPES, I1, ElementType, Kind, TensorType
from hloreduce.ir.views import View
from hloreduce.library.kinds.chain import Body


@dataclass(frozen=True)
class Strided:
    """`strides` count elements of `source`. Those may be pieces of an `element`, as for a field of packed records."""

    source: Value
    strides: tuple[int, ...]
    element: ElementType

    def load(self, b: Builder) -> Value:
        """This point's element."""
        if self.source.element == self.element:
            return View(0, self.strides).load(b, self.source)
        word, bits = ELEMENT_TYPES[f"ui{self.element.bits}"], self.source.element.bits
        pieces = (
            b.apply("shift_left", b.convert(View(number, self.strides).load(b, self.source), word), number * bits)
            for number in range(word.bits // bits)
        )
        return b.bitcast(functools.reduce(functools.partial(b.apply, "or"), pieces), self.element)

    def along(self, axes: Iterable[int | None]) -> Strided:
        """The array in a box with these of its axes. It stands still along an axis that is None."""
        return replace(self, strides=tuple(0 if axis is None else self.strides[axis] for axis in axes))


def observe(b: Builder, x: Strided, hidden: Strided | None) -> tuple[Value, Value]:
    """This point's element, and whether it is present: neither NaN nor hidden by a mask."""
    value = x.load(b)
    present = b.compare("EQ", value, value) if x.element.kind is Kind.FLOAT else b.constant(True, I1)
    return value, b.apply("and", present, b.apply("not", hidden.load(b))) if hidden else present


def flat(sizes: Sequence[int], element: ElementType) -> TensorType:
    return TensorType((math.prod(sizes),), element)


def tabulate(b: Builder, sizes: tuple[int, ...], body: Body) -> Value:
    """A flat tensor of what `body` returns at each point of a box."""
    emit = prune(build_region((), body))
    return Reduction(sizes, (), (), (flat(sizes, emit.returns[0].element),), emit).build(b)[0]
