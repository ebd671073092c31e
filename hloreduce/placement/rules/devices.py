"""The reductions that XLA is to get as they were written, on a GPU and on several devices."""

from __future__ import annotations

from collections.abc import Iterator

from hloreduce.ir.nodes import Module, Op
from hloreduce.ir.ops import is_static
from hloreduce.ir.types import Kind
from hloreduce.passes.form.windows import Window
from hloreduce.placement.as_written import REDUCE, WINDOW
from hloreduce.placement.rules.reasons import Reason, Rule
from hloreduce.placement.target import Target


def on_a_gpu(module: Module, target: Target) -> Iterator[tuple[Op, Reason]]:
    """XLA then fuses the program as it does under `jax.jit`."""
    return ((op, Reason(Rule.GPU)) for op in module.walk() if op.name in (REDUCE, WINDOW))


def overlapping_windows(module: Module, target: Target) -> Iterator[tuple[Op, Reason]]:
    """A view of overlapping windows cannot be split over devices."""
    for op in module.walk():
        if op.name == WINDOW and is_static(op):
            result = op.results[0]
            if Window.of(op).overlaps and result.element.kind is not Kind.QUANTIZED and result.tensor.size:
                yield op, Reason(Rule.SHARDED_WINDOWS)
