"""The kernels that compute a rounded value which XLA computes too."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from hloreduce.ir.nodes import Module, Op
from hloreduce.placement.bits import connected, sharing_values
from hloreduce.placement.rules.reasons import Reason, Rule
from hloreduce.placement.target import Target


def shared_with_xla(module: Module, target: Target, kernels: Collection[Op]) -> Iterator[tuple[Op, Reason]]:
    ties = sharing_values(module)
    lost = connected({op for tie in ties for op in tie if op not in kernels}, ties)
    return ((op, Reason(Rule.SHARED_VALUE)) for op in kernels if op in lost)
