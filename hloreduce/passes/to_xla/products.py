"""Short runs of a scaled product, which need no scaling on the way. XLA is many times faster without it."""

from __future__ import annotations

from collections.abc import Sequence

from hloreduce.ir.builder import Builder, build_region
from hloreduce.ir.nodes import Region, Value
from hloreduce.ir.tensors import vectorize
from hloreduce.ir.types import I32, I64, Kind
from hloreduce.library.combiners import Monoid, simple_monoid
from hloreduce.library.products import scaled_by
from hloreduce.passes.prepare.canonicalize import simplify

#: So many normalized fractions multiply within the range of f32.
LONGEST_PLAIN_RUN = 32


def plain_monoids(combine: Region) -> list[Monoid] | None:
    """If `combine` is that of a scaled product: the one op for each position that will do for a short run."""
    element, *others = (value.element for value in combine.returns)
    if others not in ([I32], [I64]) or element.bits < 32 or element.kind not in Kind.FLOAT | Kind.COMPLEX:
        return None
    is_scaled = simplify(combine).structure() == simplify(scaled_by(element, *others).monoid.combine).structure()
    return [simple_monoid("multiply", element), simple_monoid("add", *others)] if is_scaled else None


def normalized(builder: Builder, monoid: Monoid, state: Sequence[Value]) -> Sequence[Value]:
    """Tensors of states, combined with the identity. That brings the fraction of a product back near 1."""

    def body(b: Builder, *own: Value) -> Sequence[Value]:
        return b.inline(monoid.combine, [*map(b.literal, monoid.identity), *own])

    return vectorize(builder, build_region([each.type for each in monoid.identity], body), state, state[0].shape)
