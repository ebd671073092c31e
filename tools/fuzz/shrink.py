"""Making a finding's program smaller."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from tools.fuzz.drawing import CALLS, ORDINARY
from tools.fuzz.program import Program, Value
from tools.fuzz.results import Finding


def shrink(finding: Finding, judge: Callable[[Program], Finding | None]) -> Finding:
    """A finding of the same kind from which no single step can be taken away."""
    while True:
        found = (each for each in map(judge, _smaller(finding.program)) if each and each.kind == finding.kind)
        if (smaller := next(found, None)) is None:
            return finding
        finding = smaller


def _smaller(program: Program) -> Iterator[Program]:
    if len(program.outputs) > 1:
        yield from (replace(program, outputs=(output,)) for output in program.outputs)
    for value in reversed(program.values):
        if value.text in CALLS:
            yield program.with_replaced(value, value.operands[1])
        elif value.operands and not value.is_fixed:
            text = ORDINARY.format(rng="default_rng(0)", shape=value.shape)
            alike = [each for each in value.operands if (each.shape, each.dtype) == (value.shape, value.dtype)]
            for other in Value(text, (), value.shape, value.dtype), *alike:
                yield program.with_replaced(value, other)
