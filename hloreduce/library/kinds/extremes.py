"""The kinds that pick an element: min, max and absmax, with or without indices, and argmin and argmax."""

from __future__ import annotations

import math

from hloreduce.ir.builder import Builder
from hloreduce.ir.named_op import POSITIONS, NamedReduction
from hloreduce.ir.nodes import Value
from hloreduce.ir.types import ELEMENT_TYPES, F64, I1, I16, I32, I64, UI64, Kind
from hloreduce.library.combiners import first_extremum, simple_monoid
from hloreduce.library.kinds.operands import Operands


def extreme(named: NamedReduction, operands: Operands) -> None:
    picker = _Picker(named, operands)
    if named.kind in POSITIONS or len(named.result_types) == 2:
        picker.with_index()
    else:
        picker.value_alone()


class _Picker:
    def __init__(self, named: NamedReduction, operands: Operands) -> None:
        self.named, self.operands = named, operands
        self.largest = named.kind not in ("min", "argmin")
        self.has_initial = "initial" in operands.given
        source, result = operands.source, operands.result
        # The absmax of nothing but NaN is NaN, and that of nothing is 0, so one more state tells if `where` chose any.
        tracks = operands.omits and "where" in operands.given and named.kind == "absmax" and not self.has_initial
        self.chosen = [simple_monoid("or", I1)] * tracks
        # Elements are compared as they are stored, unless they must meet an initial value of another type.
        self.domain = source
        if self.has_initial and (operands.scaled or result != source):
            floats = operands.scaled or Kind.FLOAT in source.kind | result.kind
            self.domain = F64 if floats else UI64 if source == UI64 else I64
        elif named.kind == "absmax" and "scale" in operands.given:
            self.domain = I16
        self.key = self.domain
        if named.kind == "absmax" and self.domain.kind is Kind.SIGNED:
            self.key = ELEMENT_TYPES[f"ui{self.domain.bits}"]  # holds the magnitude of the least integer too

    def value_alone(self) -> None:
        name, operands = "maximum" if self.largest else "minimum", self.operands
        monoids = [simple_monoid(name, self.key), *[simple_monoid("or", I1)] * operands.omits, *self.chosen]

        def element(b: Builder) -> list[Value]:
            stored = operands.stored(b)
            key = operands.unless_masked(b, stored, self._key(b, stored), b.literal(monoids[0].identity[0]))
            return [key, operands.mask(b, stored), *self._is_chosen(b)] if operands.omits else [key]

        def finish(b: Builder, key: Value, any_counted: Value | None = None, *any_chosen: Value) -> list[Value]:
            value = self._value(b, key)
            if self.has_initial:
                initial = self._initial(b)
                both = b.apply(name, initial, value)
                if any_counted is not None:
                    both = b.select(any_counted, b.select(b.compare("NE", initial, initial), value, both), initial)
                return [self._result(b, both)]
            if self.named.kind == "absmax" and value.element.kind is Kind.FLOAT:
                value = b.apply("maximum", value, 0)
            if any_counted is not None:
                value = b.select(any_counted, value, self._of_nothing(b, value, *any_chosen))
            return [self._result(b, value)]

        operands.chain.stage(element, monoids, finish)

    def with_index(self) -> None:
        named, operands = self.named, self.operands
        counter = I32 if named.length < 2**31 else I64
        monoid = first_extremum(self.key, counter, largest=self.largest)

        def element(b: Builder) -> list[Value]:
            stored = operands.stored(b)
            state = self._key(b, stored), operands.chain.index(b, counter)
            pairs = zip(state, monoid.identity, strict=True)
            parts = [operands.unless_masked(b, stored, part, b.literal(identity)) for part, identity in pairs]
            return parts + self._is_chosen(b)

        def finish(b: Builder, key: Value, index: Value, *any_chosen: Value) -> list[Value]:
            value = self._value(b, key)
            if operands.masked or not named.length:
                nothing = b.compare("EQ", index, b.literal(monoid.identity[1]))
                index = b.select(nothing, -1, index)
                value = b.select(nothing, self._of_nothing(b, value, *any_chosen), value)
            if self.has_initial:
                initial = self._initial(b)
                _, winner = b.inline(monoid.combine, [initial, b.like(index, -1), value, index])
                if operands.omits:
                    winner = b.select(b.compare("NE", initial, initial), index, winner)
                index = b.select(b.compare("LT", index, 0), index, winner)
                value = b.select(b.compare("LT", index, 0), initial, value)
            index = b.convert(index, named.result_types[-1].element)
            return [index] if named.kind in POSITIONS else [self._result(b, value), index]

        operands.chain.stage(element, [monoid, *self.chosen], finish)

    def _is_chosen(self, b: Builder) -> list[Value]:
        return [self.operands.chain.element(b, self.operands.given["where"]) for _ in self.chosen]

    def _of_nothing(self, b: Builder, like: Value, any_chosen: Value | None = None) -> Value:
        """The value when no element counts."""
        value = b.like(like, math.nan if self.operands.omits and self.named.length else 0)
        return value if any_chosen is None else b.select(any_chosen, value, 0)

    def _key(self, b: Builder, stored: Value) -> Value:
        x = stored if self.domain == stored.element else self.operands.centred(b, stored, self.domain)
        return self._magnitude(b, x)

    def _magnitude(self, b: Builder, x: Value) -> Value:
        if self.named.kind != "absmax" or x.element.kind not in Kind.SIGNED | Kind.FLOAT:
            return x
        return b.convert(b.apply("abs", x), self.key)

    def _value(self, b: Builder, key: Value) -> Value:
        """What the winning key stands for. A scale is positive, so codes are in the order of their values."""
        if "scale" in self.operands.given and self.domain == self.operands.source:
            key = self.operands.centred(b, key, F64)
        return self.operands.in_output_steps(b, key, 1)

    def _initial(self, b: Builder) -> Value:
        return self.operands.in_output_steps(b, self._magnitude(b, self.operands.load(b, "initial", self.domain)), 0)

    def _result(self, b: Builder, value: Value) -> Value:
        result = self.operands.result
        if self.named.kind == "absmax" and value.element.kind is Kind.UNSIGNED and result.kind in Kind.INTEGER:
            value = b.apply("minimum", value, min(value.element.bounds[1], result.bounds[1]))
        return self.operands.finish(b, value)
