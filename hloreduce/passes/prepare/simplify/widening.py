"""Arithmetic in a narrow float is done in f32, and a conversion to a wide float takes the result before it is rounded.

A rounding that the program asks for with a conversion of its own stays, and so does one between two narrow ops.
"""

from __future__ import annotations

from hloreduce.ir.nodes import Op, Value
from hloreduce.ir.ops import is_elementwise, rounds
from hloreduce.ir.products import PRODUCT
from hloreduce.ir.rewrite import Rewriter
from hloreduce.ir.types import BF16, F32, Kind, TensorType


class Widening:
    """The rule for one module."""

    def __init__(self) -> None:
        self._wide: dict[Value, Value] = {}  # for a narrow result, the same before its rounding

    def unrounded(self, op: Op, b: Rewriter) -> Value | None:
        if _widens(op):
            wide = self._wide.get(op.operands[0])
            return wide and b.convert(wide, op.result.element)
        narrow = op.result.element
        if narrow.kind is not Kind.FLOAT or narrow.bits >= 32 or not op.operands or not _is_widened(op.result, b):
            return None
        if op.name in (PRODUCT, "stablehlo.convolution") and "algorithm" not in op.attributes:
            operands = op.operands
        elif (is_elementwise(op) and rounds(op)) or _is_special_function(op):
            operands = tuple(map({each: b.convert(each, F32) for each in op.operands}.__getitem__, op.operands))
        else:
            return None
        (wide,) = b.op(op.name, operands, [TensorType(op.result.shape, F32)], op.attributes)
        self._wide[rounded := b.convert(wide, narrow)] = wide
        return rounded


def _is_widened(value: Value, b: Rewriter) -> bool:
    """XLA skips the rounding of a bf16 value even if another op reads it rounded, but not that of an f16 value."""
    widenings = [_widens(user) for user in b.users(value)]
    return any(widenings) and (value.element == BF16 or all(widenings))


def _widens(op: Op) -> bool:
    if op.name != "stablehlo.convert":
        return False
    source, result = op.operands[0].element, op.result.element
    return source.kind is result.kind is Kind.FLOAT and source.bits < 32 <= result.bits


def _is_special_function(op: Op) -> bool:
    """Such as `chlo.erf`. `chlo.next_after` alone depends on the width of its type."""
    is_map = all(each.type == op.result.type for each in op.operands) and not op.regions and not op.attributes
    return op.name.startswith("chlo.") and op.name != "chlo.next_after" and is_map
