"""One plan for many sizes. It does the arithmetic of the plan that is made for each, so it gives the same bits."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from hloreduce.codegen.cpu.machine import Cpu
from hloreduce.codegen.cpu.plan.build import plan_program
from hloreduce.codegen.cpu.plan.emit import plan_llvm
from hloreduce.codegen.sizes import Formulas, Trace
from hloreduce.ir.nodes import Region


class Sized(NamedTuple):
    """What `run` needs for one call: its array of `sizes`, and so much scratch memory."""

    sizes: tuple[int, ...]
    scratch_bytes: int


@dataclass(frozen=True)
class Sizing:
    """From the numbers of a call to what the plan needs for it, or to None if they need another plan. It pickles."""

    formulas: Formulas

    def __call__(self, numbers: Sequence[int]) -> Sized | None:
        results = self.formulas(numbers)
        return None if results is None else Sized(tuple(results[1:]), results[0])


class SizedPlan(NamedTuple):
    llvm: str
    sizing: Sizing


def sized_plan(build: Callable[..., Region], numbers: Sequence[int], cpu: Cpu) -> SizedPlan:
    """The plan for the program `build(*numbers)`, which also serves other numbers that lead to the same choices.

    `build` is given a `Size` for each number. To compute with one in a region, use `size_value`.
    """
    trace = Trace(numbers)
    plan = replace(plan_program(build(*trace.given), cpu), trace=trace)
    llvm = plan_llvm(plan)
    return SizedPlan(llvm, Sizing(trace.formulas([plan.scratch_bytes, *trace.slots])))
