"""Making a finding's program smaller."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace

from tools.fuzz.drawing import CALLS, LARGEST_INPUT, ORDINARY
from tools.fuzz.program import Program, Value
from tools.fuzz.results import Finding


def shrink(
    finding: Finding, judge: Callable[[Program], Finding | None], may_try: Callable[[Program], bool] = lambda _: True
) -> Finding:
    """A finding of the same kind from which no single step can be taken away, or the least while `may_try` holds."""
    while True:
        verdicts = map(judge, itertools.takewhile(may_try, _smaller(finding.program)))
        found = (each for each in verdicts if each and each.kind == finding.kind)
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
            fresh = [Value(text, (), value.shape, value.dtype)] * (math.prod(value.shape) <= LARGEST_INPUT)
            for other in *fresh, *alike:
                yield program.with_replaced(value, other)
