"""The lines of `--explain`."""

from __future__ import annotations

from hloreduce.ir.diagnostics import Location, format_diagnostic
from hloreduce.ir.nodes import Module
from hloreduce.ir.reduction import REDUCTION

REDUCTIONS = ("stablehlo.reduce", "stablehlo.reduce_window", "hloreduce.reduce", REDUCTION)


def remark(message: str, location: Location | None) -> str:
    return format_diagnostic("remark", message, location or Location("<unknown>", 0, 0), excerpt=False)


def for_each_reduction(module: Module, message: str) -> list[str]:
    """The same remark at every reduction of a module that no pass has changed."""
    return [remark(message, op.location) for op in module.walk() if op.name in REDUCTIONS]
