"""The lines of `--explain`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeAlias

from hloreduce.ir.diagnostics import Location, format_diagnostic
from hloreduce.ir.nodes import Module
from hloreduce.ir.reduction import REDUCTION

REDUCTIONS = ("stablehlo.reduce", "stablehlo.reduce_window", "hloreduce.reduce", REDUCTION)
#: The name under which the text that JAX lowers a function to is parsed.
JAX_TEXT = "<jax>"

Remark: TypeAlias = tuple[Location | None, str]


def for_each_reduction(module: Module, message: str) -> list[Remark]:
    """The same remark at every reduction of a module that no pass has changed."""
    return [(op.location, message) for op in module.walk() if op.name in REDUCTIONS]


def for_the_rest(module: Module, found: Iterable[Remark], message: str) -> list[Remark]:
    """`for_each_reduction`, but for those that have a remark already."""
    explained = {at for at, _ in found}
    return [(at, text) for at, text in for_each_reduction(module, message) if at not in explained]


def lines(remarks: Iterable[Remark], caller: Location | None = None) -> list[str]:
    """A reduction that has no line in the user's code, such as that of `jit(jnp.sum)`, gets the caller's."""
    placed = ((caller if at is None or at.file == JAX_TEXT else at, text) for at, text in remarks)
    return [format_diagnostic("remark", text, at, excerpt=False) for at, text in placed]
