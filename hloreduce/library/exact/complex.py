"""An exact complex sum, as two real ones."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from hloreduce.ir.attributes import Dense
from hloreduce.ir.builder import Builder
from hloreduce.ir.nodes import Value
from hloreduce.library.exact.bounded import BoundedSum
from hloreduce.library.exact.fixed import FixedPointSum

_COMPONENTS = ("real", "imag")


@dataclass(frozen=True)
class ComplexSum:
    """The state interleaves two states of `real`."""

    real: BoundedSum | FixedPointSum

    @property
    def identity(self) -> tuple[Dense, ...]:
        return tuple(each for each in self.real.identity for _ in _COMPONENTS)

    def map(self, b: Builder, term: Value) -> list[Value]:
        return _interleave(*(self.real.map(b, b.apply(name, term)) for name in _COMPONENTS))

    def combine(self, b: Builder, left: Sequence[Value], right: Sequence[Value]) -> list[Value]:
        return _interleave(*(self.real.combine(b, left[i::2], right[i::2]) for i in range(2)))

    def finish(self, b: Builder, state: Sequence[Value], init: Value | None) -> tuple[Value, Value]:
        inits = [None if init is None else b.apply(name, init) for name in _COMPONENTS]
        sums, proofs = zip(*(self.real.finish(b, state[i::2], inits[i]) for i in range(2)), strict=True)
        return b.apply("complex", *sums), b.apply("and", *proofs)


def _interleave(first: Sequence[Value], second: Sequence[Value]) -> list[Value]:
    return [value for pair in zip(first, second, strict=True) for value in pair]
