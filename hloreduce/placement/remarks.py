"""Decisions in words: the lines of `--explain` and of `--emit=schedule`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from hloreduce.ir.diagnostics import Location, format_diagnostic
from hloreduce.ir.forms import form_of
from hloreduce.ir.locations import source_locations
from hloreduce.ir.nodes import Module, Op
from hloreduce.placement.assign import XLA_BACK_END, Decision
from hloreduce.placement.costs import REDUCTIONS
from hloreduce.placement.target import Target

#: The name under which the text that JAX lowers a function to is parsed.
JAX_TEXT = "<jax>"


class Remark(NamedTuple):
    location: Location | None
    text: str
    op: Op | None = None  # what the passes made of it


def for_each_reduction(module: Module, text: str) -> list[Remark]:
    """The same remark at every reduction of a module that no pass has changed."""
    return [Remark(op.location, text) for op in module.walk() if op.name in REDUCTIONS]


def explain(written: Module, target: Target, decisions: Mapping[Op, Decision]) -> list[Remark]:
    """A remark for each reduction of the module as it was `written`, from the decisions on what it became."""
    if "lower-to-xla" in target.passes:
        return for_each_reduction(written, f"xla: {XLA_BACK_END}")
    found = []
    for op, decision in decisions.items():
        text = f"xla: {decision.reason}" if decision.reason else decision.engine.describe(form_of(op))
        text += "; it flushes subnormals, as XLA does beside it" * (decision.flushes and not target.jax_program)
        text += "; on each device's shard" * decision.sharded
        found += [Remark(location, text, op) for location in source_locations(op)]
    explained = {remark.location for remark in found}
    rest = for_each_reduction(written, "xla: it combines nothing, or its result is unused")
    return found + [remark for remark in rest if remark.location not in explained]


def lines(remarks: Iterable[Remark], caller: Location | None = None) -> list[str]:
    """A reduction that has no line in the user's code, such as that of `jit(jnp.sum)`, gets the caller's."""
    placed = ((caller if at is None or at.file == JAX_TEXT else at, text) for at, text, _ in remarks)
    return [format_diagnostic("remark", text, at, excerpt=False) for at, text in placed]
