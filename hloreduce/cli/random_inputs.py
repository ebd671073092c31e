"""Seeded values for the inputs that a command line does not give."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from hloreduce.ir.types import DYNAMIC, ELEMENT_OF_DTYPE, Array, Kind, TensorType
from hloreduce.reference.conversions import convert

#: Of floats. The second suits a logarithm or a root, where the first gives NaN on every back end.
KINDS = "normal", "positive", "normal with a NaN"
_DYNAMIC_SIZE = 8
_INTEGERS = 8  # so few that they are good as indices and counts


def with_random_inputs(
    given: Sequence[Array], types: Sequence[TensorType], seed: int, kind: str = KINDS[0]
) -> list[Array]:
    """`given`, and an array for each further type. A `?` takes the first such size among the given ones."""
    pairs = (pair for x, type_ in zip(given, types, strict=False) for pair in zip(x.shape, type_.shape, strict=False))
    free = next((size for size, declared in pairs if declared == DYNAMIC), _DYNAMIC_SIZE)
    arrays = list(given)
    for type_ in types[len(given) :]:
        random, element = np.random.default_rng([seed, len(arrays)]), ELEMENT_OF_DTYPE[type_.element.dtype]
        shape = tuple(free if size == DYNAMIC else size for size in type_.shape)
        if element.kind not in Kind.FLOAT | Kind.COMPLEX:
            drawn: Array = random.integers(0, min(_INTEGERS, int(element.bounds[1]) + 1), shape, np.uint8)
        else:
            parts = 2 if element.kind is Kind.COMPLEX else 1
            numbers = random.standard_normal((parts, *shape), np.float64 if element.bits == 64 * parts else np.float32)
            numbers = np.abs(numbers) if kind == KINDS[1] else numbers
            drawn = np.asarray(numbers[0] + 1j * numbers[1] if parts == 2 else numbers[0])
            if kind == KINDS[2] and drawn.size > 1:
                drawn.flat[random.integers(drawn.size)] = np.nan
        arrays.append(convert(np.asarray(drawn), element))
    return arrays
