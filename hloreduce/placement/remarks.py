"""Decisions at their places in the source: the lines of `--explain` and of `--emit=schedule`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from hloreduce.ir.diagnostics import Location, format_diagnostic
from hloreduce.ir.forms import form_of
from hloreduce.ir.locations import source_locations
from hloreduce.ir.nodes import Module, Op
from hloreduce.ir.program import PROGRAM
from hloreduce.placement.cpu import CpuKernels
from hloreduce.placement.decisions import Decision, Xla
from hloreduce.placement.relatives import REDUCTIONS
from hloreduce.placement.rules.reasons import Reason, Rule
from hloreduce.placement.target import Target

#: The name under which the text that JAX lowers a function to is parsed.
JAX_TEXT = "<jax>"

_IN_A_LOOP = "kernel: one function runs the whole loop"


class Remark(NamedTuple):
    location: Location | None
    text: str
    op: Op | None = None  # what the passes made of it


def for_each_reduction(module: Module, text: str) -> list[Remark]:
    """The same remark at every reduction of a module that no pass has changed."""
    return [Remark(op.location, text) for op in module.walk() if op.name in REDUCTIONS]


def explain(written: Module, target: Target, decisions: Mapping[Op, Decision]) -> list[Remark]:
    """A remark for each reduction of the module as it was `written`, from the decisions on what it became."""
    if "lower-to-xla" in target.passes[0]:
        return for_each_reduction(written, f"xla: {target.refusal}")
    found = []
    for op, decision in decisions.items():
        if isinstance(decision, Xla):
            text = f"xla: {decision.reason}"
        else:
            text = _IN_A_LOOP if op.name == PROGRAM else CpuKernels(target.cpu).describe(form_of(op))
            text += "; it flushes subnormals, as XLA does beside it" * (decision.flushes and not target.jax_program)
        text += "; on each device's shard" * decision.sharded
        inside = [each for each in op.regions[0].walk() if each.name in REDUCTIONS] if op.name == PROGRAM else []
        found += [Remark(location, text, op) for each in (op, *inside) for location in source_locations(each)]
    explained = {remark.location for remark in found}
    rest = for_each_reduction(written, f"xla: {Reason(Rule.IDLE)}")
    return found + [remark for remark in rest if remark.location not in explained]


def lines(remarks: Iterable[Remark], caller: Location | None = None) -> list[str]:
    """A reduction that has no line in the user's code, such as that of `jit(jnp.sum)`, gets the caller's."""
    placed = ((caller if at is None or at.file == JAX_TEXT else at, text) for at, text, _ in remarks)
    return [format_diagnostic("remark", text, at, excerpt=False) for at, text in placed]
