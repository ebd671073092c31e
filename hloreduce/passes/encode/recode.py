"""Changing how the parts of a state are held, and nothing else about their stage."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias, TypeVar

from hloreduce.ir.builder import Builder, build_region
from hloreduce.ir.nodes import Value
from hloreduce.ir.parts import Part, join_parts
from hloreduce.ir.reduction import Reduction, Stage
from hloreduce.ir.rewrite import prune
from hloreduce.library.combiners import Encoding, Monoid

#: Gives the encoding of one part of a stage, or None to hold it as it is.
Rule: TypeAlias = Callable[[Part, Stage, Reduction], Encoding | None]
F = TypeVar("F")


def recode(stage: Stage, form: F, rule: Callable[[Part, Stage, F], Encoding | None]) -> Stage:
    found = [rule(part, stage, form) for part in stage.parts]
    if not any(found):
        return stage
    parts = [
        (part.positions, encoding or _unchanged(part, stage)) for part, encoding in zip(stage.parts, found, strict=True)
    ]
    identity = tuple(each for _, encoding in parts for each in encoding.monoid.identity)

    def map_(b: Builder, *carried: Value) -> list[Value]:
        state = b.inline(stage.map, carried)
        return [x for positions, encoding in parts for x in encoding.encode(b, *(state[i] for i in positions))]

    def finish(b: Builder, *arguments: Value) -> Sequence[Value]:
        rest, state = iter(arguments), dict[int, Value]()
        for positions, encoding in parts:
            state.update(
                zip(positions, encoding.decode(b, *(next(rest) for _ in encoding.monoid.identity)), strict=True)
            )
        return b.inline(stage.finish, [*(state[i] for i in sorted(state)), *rest])

    carried = [value.type for value in stage.map.arguments]
    others = [value.type for value in stage.finish.arguments[len(stage.identity) :]]
    return replace(
        stage,
        map=prune(build_region(carried, map_)),
        combine=join_parts([encoding.monoid.combine for _, encoding in parts]),
        finish=build_region([*(each.type for each in identity), *others], finish),
        identity=identity,
    )


def _unchanged(part: Part, stage: Stage) -> Encoding:
    return Encoding.of(Monoid(part.combine, tuple(stage.identity[i] for i in part.positions)))
