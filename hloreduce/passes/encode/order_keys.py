"""The `order-keys` pass: a float maximum or minimum becomes an integer one, on keys that keep the order.

Integer comparison is faster than IEEE `maximum` on a CPU, and no compiler gets its NaNs or zeros wrong.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from hloreduce.ir.builder import Builder
from hloreduce.ir.forms import IsForm
from hloreduce.ir.nodes import Region, Value
from hloreduce.ir.parts import Part
from hloreduce.ir.reduction import Stage
from hloreduce.ir.types import ELEMENT_TYPES, F16, KERNEL_TYPES, ElementType, Kind
from hloreduce.library.combiners import Encoding, Monoid, first_extremum, identity_of, simple_monoid
from hloreduce.passes.laws.analysis import monoid_name


@dataclass(frozen=True)
class _Key:
    """Signed integers in the order of the floats of `element`, where every NaN wins.

    With `ties`, both zeros have one key and so have all NaNs, which an index needs and a value cannot afford. With
    `flushes`, the subnormals are zeros, as XLA takes them. Flushing keeps the order, so without ties only the winner
    needs it.
    """

    element: ElementType
    largest: bool
    ties: bool
    flushes: bool

    @property
    def _rotation(self) -> int:
        """NaNs lie beyond both infinities. Adding this wraps those at the losing end round to the winning one."""
        nans = (1 << int(self.element.finfo.nmant)) - 1
        return -(nans + self.ties) if self.largest else nans

    @property
    def _infinity(self) -> int:
        return int(np.array(np.inf, self.element.dtype).view(_key_type(self.element).dtype))

    def encoding(self, monoid: Monoid) -> Encoding:
        return Encoding(
            monoid, lambda b, x, *index: [self.encode(b, x), *index], lambda b, x, *index: [self.decode(b, x), *index]
        )

    def encode(self, builder: Builder, value: Value) -> Value:
        bits = builder.bitcast(value, _key_type(self.element))
        if self.flushes and self.ties:
            bits = builder.select(self._is_tiny(builder, bits), 0, bits)
        key = builder.apply("add", self._flip_negatives(builder, bits), self._rotation)
        if not self.ties:
            return key
        first_nan = (self._infinity + 1 if self.largest else -self._infinity - 1) + self._rotation
        return builder.apply("minimum" if self.largest else "maximum", key, first_nan)

    def decode(self, builder: Builder, key: Value) -> Value:
        bits = self._flip_negatives(builder, builder.apply("subtract", key, self._rotation))
        if self.flushes and not self.ties:
            sign = builder.apply("and", bits, bits.element.bounds[0])
            bits = builder.select(self._is_tiny(builder, bits), sign, bits)
        return builder.bitcast(bits, self.element)

    def _is_tiny(self, builder: Builder, bits: Value) -> Value:
        return builder.compare("EQ", builder.apply("and", bits, self._infinity), 0)

    def _flip_negatives(self, builder: Builder, bits: Value) -> Value:
        """Sign and magnitude to two's complement order, and back."""
        sign = builder.apply("shift_right_arithmetic", bits, bits.element.bits - 1)
        flipped = builder.apply("xor", bits, builder.apply("and", sign, bits.element.bounds[1]))
        return builder.apply("subtract", flipped, sign) if self.ties else flipped


def _key_type(element: ElementType) -> ElementType:
    return ELEMENT_TYPES[f"i{element.bits}"]


def order_key(part: Part, stage: Stage, form: IsForm) -> Encoding | None:
    """A key in place of the float of a plain maximum or minimum, or of an argmax."""
    position = part.positions[0]
    element, *others = (value.element for value in part.combine.returns)
    if element not in KERNEL_TYPES or element.kind is not Kind.FLOAT:
        return None
    flushes = form.subnormals == "flush" and element != F16  # XLA compares those as normal f32s
    for name, largest in (("maximum", True), ("minimum", False)):
        if stage.identity[position] != identity_of(name, element):
            continue
        if monoid_name(part.combine) == name:
            return _Key(element, largest, False, flushes).encoding(simple_monoid(name, _key_type(element)))
        if len(others) == 1 and others[0].kind in Kind.INTEGER and _only_compared(stage.finish, position):
            model, keyed = (first_extremum(each, others[0], largest=largest) for each in (element, _key_type(element)))
            if part.combine.structure() == model.combine.structure():
                identity = keyed.identity[0], stage.identity[part.positions[1]]
                return _Key(element, largest, True, flushes).encoding(Monoid(keyed.combine, identity))
    return None


def _only_compared(finish: Region, position: int) -> bool:
    """Whether `finish` cannot tell one zero from the other, nor one NaN from another, in that part of the state."""
    value = finish.arguments[position]
    return value not in finish.returns and all(
        op.name == "stablehlo.compare" and op.attributes.get("compare_type") != "TOTALORDER"
        for op in finish.ops
        if value in op.operands
    )
