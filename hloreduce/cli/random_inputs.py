"""Seeded values for the inputs that a command line does not give, and for the constants that a file leaves out."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hloreduce.ir.attributes import Dense, Elided
from hloreduce.ir.nodes import Module, Op, Value
from hloreduce.ir.rewrite import Rewriter, rewrite
from hloreduce.ir.types import DYNAMIC, ELEMENT_OF_DTYPE, Array, Kind, TensorType
from hloreduce.reference.conversions import convert

#: The kinds of floats. Positive ones suit a logarithm or a root, where normal ones give NaN on every back end.
NORMAL, POSITIVE, SMALL, WITH_NAN = "normal", "positive", "small and positive", "normal with a NaN"
PRODUCTS = frozenset(f"stablehlo.{name}" for name in ("dot_general", "dot", "convolution", "dynamic_conv", "einsum"))
_DYNAMIC_SIZE = 8
_INTEGERS = 8  # so few that they are good as indices and counts


def is_elided(op: Op) -> bool:
    return isinstance(op.attributes.get("value"), Elided)


def has_products(module: Module) -> bool:
    return any(op.name in PRODUCTS for op in module.walk())


@dataclass(frozen=True)
class Draw:
    """With `as_weights`, floats are scaled as a model's weights are, so that one product after another stays finite."""

    seed: int
    kind: str = NORMAL
    as_weights: bool = False

    def inputs(self, given: Sequence[Array], types: Sequence[TensorType]) -> list[Array]:
        """`given`, and an array for each further type. A `?` takes the first such size among the given ones."""
        pairs = (pair for x, t in zip(given, types, strict=False) for pair in zip(x.shape, t.shape, strict=False))
        free = next((size for size, declared in pairs if declared == DYNAMIC), _DYNAMIC_SIZE)
        arrays = list(given)
        for type_ in types[len(given) :]:
            shape = tuple(free if size == DYNAMIC else size for size in type_.shape)
            arrays.append(self._array(TensorType(shape, type_.element), len(arrays)))
        return arrays

    def constants(self, module: Module) -> Module:
        """`module`, with values for its elided constants. Those of one type are told apart by their order."""
        seen: Counter[TensorType] = Counter()

        def rule(op: Op, builder: Rewriter) -> Sequence[Value] | None:
            if not is_elided(op):
                return None
            type_ = op.result.tensor
            seen[type_] += 1
            return [builder.literal(Dense.of(self._array(type_, 0, seen[type_], *type_.shape), type_.element))]

        return rewrite(module, rule)

    def _array(self, type_: TensorType, *number: int) -> Array:
        random, element = np.random.default_rng([self.seed, *number]), ELEMENT_OF_DTYPE[type_.element.dtype]
        shape = type_.shape
        if element.kind not in Kind.FLOAT | Kind.COMPLEX:
            drawn: Array = random.integers(0, min(_INTEGERS, int(element.bounds[1]) + 1), shape, np.uint8)
            return convert(np.asarray(drawn), element)
        parts = 2 if element.kind is Kind.COMPLEX else 1
        numbers = random.standard_normal((parts, *shape), np.float64 if element.bits == 64 * parts else np.float32)
        # Which axes a product adds over is not known here. All but the longest is right for most layers.
        terms = math.prod(sorted(shape)[:-1]) if self.as_weights and type_.size and element.bits > 8 else 1
        if self.kind in (POSITIVE, SMALL):
            np.abs(numbers, out=numbers)
            numbers /= terms * (16 if self.kind == SMALL else 1)
        else:
            numbers /= math.sqrt(terms)
        drawn = np.asarray(numbers[0] + 1j * numbers[1] if parts == 2 else numbers[0])
        if self.kind == WITH_NAN and drawn.size > 1:
            drawn.flat[random.integers(drawn.size)] = np.nan
        return convert(drawn, element)
