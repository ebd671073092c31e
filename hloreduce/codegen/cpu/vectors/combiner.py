"""Combining the states of several vectors at once."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from hloreduce.codegen.llvm.code import Code, Index, Var, Vars
from hloreduce.codegen.llvm.conversion import literal
from hloreduce.codegen.llvm.elementwise import emit_region
from hloreduce.ir.nodes import Value
from hloreduce.ir.reduction import Stage

#: One state for each vector of a pack.
States: TypeAlias = Sequence[Vars]


@dataclass(frozen=True)
class Combiner:
    """A stage's *combine* on lists of states."""

    code: Code
    stage: Stage

    def identity(self, vectors: int, lanes: int) -> States:
        return [[literal(self.code, part, lanes) for part in self.stage.identity]] * vectors

    def __call__(self, left: States | None, right: States, known: Mapping[Value, Var] | None = None) -> States:
        if left is None:
            return right
        return [
            emit_region(self.code, self.stage.combine, [*a, *b], a[0].type.lanes, known=known)
            for a, b in zip(left, right, strict=True)
        ]

    def regroup(self, flat: Vars) -> States:
        parts = len(self.stage.identity)
        return [flat[start : start + parts] for start in range(0, len(flat), parts)]

    def fold(self, start: Index, stop: Index, states: States, body: Callable[[Index, States], States]) -> States:
        return self.regroup(
            self.code.fold(start, stop, flatten(states), lambda i, s: flatten(body(i, self.regroup(s))))
        )

    def when(self, condition: Var, states: States, body: Callable[[], States]) -> States:
        return self.regroup(self.code.when(condition, flatten(states), lambda _: flatten(body())))


def flatten(states: States) -> Vars:
    return [part for state in states for part in state]


def earlier_lanes(lanes: int, *, reverse: bool = False) -> list[list[int | None]]:
    """For each level of a scan across a power of two of lanes, the lane that goes before each one, if any.

    In runs of 2, 4, 8... the first half's total goes before the second.
    """
    order = list(range(lanes))[:: -1 if reverse else 1]
    levels = range(lanes.bit_length() - 1)
    return [[order[(n >> level << level) - 1] if n >> level & 1 else None for n in order] for level in levels]
