"""Products of floats, with the exponents summed apart so that nothing overflows or underflows on the way."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hloreduce.ir.nodes import Region
from hloreduce.ir.ops import rounds
from hloreduce.ir.parts import split_parts
from hloreduce.ir.types import ELEMENT_OF_DTYPE, Array
from hloreduce.reference.conversions import convert, native, pointwise
from hloreduce.reference.trees import Combine

_BLOCK = 512  # so many fractions from 1/2 to 2 multiply within the range of f64


def product(terms: Array) -> Array:
    """The product of each row of a matrix of 64-bit numbers, as a column."""
    if terms.dtype.kind not in "fc":
        return np.asarray(terms.prod(1, keepdims=True))
    total = np.zeros((len(terms), 1), np.int64)
    while terms.shape[1] > 1:
        exponents = _exponent(terms)
        total += exponents.sum(1, keepdims=True)
        terms = np.multiply.reduceat(_scaled(terms, -exponents), np.arange(0, terms.shape[1], _BLOCK), 1)
    return _scaled(terms, total)


@dataclass(frozen=True)
class Exponents:
    """The `positions` of a state that are products. Each has an exponent, at the end of the state."""

    positions: tuple[int, ...]

    @staticmethod
    def of(body: Region) -> Exponents:
        return Exponents(tuple(part.positions[0] for part in split_parts(body) if _is_product(part.combine)))

    def enter(self, state: Sequence[Array]) -> list[Array]:
        return [*state, *(np.broadcast_to(np.int64(0), state[i].shape) for i in self.positions)]

    def around(self, combine: Combine) -> Combine:
        def scaled(left: list[Array], right: list[Array]) -> list[Array]:
            (left, these), (right, those) = self._normalized(left), self._normalized(right)
            return [*combine(left, right), *(pointwise(np.add, pair) for pair in zip(these, those, strict=True))]

        return scaled if self.positions else combine

    def leave(self, state: Sequence[Array]) -> list[Array]:
        values = list(state[: len(state) - len(self.positions)])
        for i, exponent in zip(self.positions, state[len(values) :], strict=True):
            values[i] = pointwise(_scaled, [values[i], exponent])
        return values

    def _normalized(self, state: list[Array]) -> tuple[list[Array], list[Array]]:
        values, exponents = state[: -len(self.positions)], []
        for i, exponent in zip(self.positions, state[len(values) :], strict=True):
            own = pointwise(_exponent, [values[i]])
            values[i] = pointwise(lambda x, power: _scaled(x, -power), [values[i], own])
            exponents.append(pointwise(np.add, [exponent, own]))
        return values, exponents


def _is_product(body: Region) -> bool:
    if len(body.ops) != 1 or body.returns != body.ops[0].results:
        return False
    (op,) = body.ops
    return op.name == "stablehlo.multiply" and rounds(op) and set(op.operands) == set(body.arguments)


def _exponent(x: Array) -> Array:
    size = np.maximum(abs(native(x).real), abs(native(x).imag))
    return np.asarray(np.frexp(np.where(np.isfinite(size), size, 1))[1], np.int64)


def _scaled(x: Array, exponent: Array) -> Array:
    exponent = np.clip(exponent, -(1 << 16), 1 << 16).astype(np.int32)
    if x.dtype.kind != "c":
        return convert(np.asarray(np.ldexp(native(x), exponent)), ELEMENT_OF_DTYPE[x.dtype])
    parts = np.stack([np.ldexp(x.real, exponent), np.ldexp(x.imag, exponent)], -1)
    return np.asarray(np.ascontiguousarray(parts).view(x.dtype)[..., 0])
