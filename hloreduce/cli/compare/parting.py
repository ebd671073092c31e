"""Where two modules part, on the way to a result in which they differ."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from hloreduce import passes
from hloreduce.cli.compare.backends import BackEnds, Failure
from hloreduce.cli.compare.difference import distance
from hloreduce.cli.compare.rounding import finite_size
from hloreduce.ir.diagnostics import Location
from hloreduce.ir.nodes import Module, Op, Value
from hloreduce.ir.symbols import entry_function, target_of
from hloreduce.ir.types import Array

_SAMPLE = 4096  # elements that are kept of each value


def parting(
    backends: BackEnds, modules: Sequence[Module], arrays: Sequence[Array], result: int
) -> list[tuple[str, Location | None]]:
    """What makes the result in each module, and where.

    The walk goes back from the result for as long as both have the same op, each time to the operand that differs most.
    """
    inlined = [passes.lower(module, ["inline"]) for module in modules]
    samples = _samples(backends, inlined[0], arrays), _samples(backends, inlined[1], arrays)
    functions = list(map(entry_function, inlined))
    producers = functions[0].body.producers(), functions[1].body.producers()

    def apart(pair: Sequence[Value]) -> float:
        x, y = (side.get(value) for side, value in zip(samples, pair, strict=True))
        if x is None or y is None or not x.size:
            return 0
        return float(distance(x, y).max() / (finite_size(x).max() or 1))

    pair: Sequence[Value] = [function.body.returns[result] for function in functions]
    while True:
        left, right = (side.get(value) for side, value in zip(producers, pair, strict=True))
        if left is None or right is None or _signature(left) != _signature(right):
            break
        operands = max(zip(left.uses(), right.uses(), strict=True), key=apart, default=None)
        if operands is None or not apart(operands):
            break
        pair = operands
    return [
        (f"'{target_of(op)}'", op.location) if op else (f"argument {f.body.arguments.index(value)}", f.location)
        for op, value, f in zip((left, right), pair, functions, strict=True)
    ]


def _signature(op: Op) -> Hashable:
    uses = op.uses()
    regions = [region.structure({value: number for number, value in enumerate(uses)}) for region in op.regions]
    return op.name, op.attributes, *regions, *(value.type for value in uses + op.results)


def _samples(backends: BackEnds, module: Module, arrays: Sequence[Array]) -> dict[Value, Array]:
    samples: dict[Value, Array] = {}

    def keep(op: Op, uses: list[Any], evaluate: Callable[[list[Any]], Sequence[Any]]) -> Sequence[Any]:
        for value, x in zip(op.uses(), uses, strict=True):
            if isinstance(x, np.ndarray) and value not in samples:
                samples[value] = x.flat[:: x.size // _SAMPLE | 1]
        return evaluate(uses)

    with contextlib.suppress(Failure):
        backends.interpret(module, arrays, keep)
    return samples
