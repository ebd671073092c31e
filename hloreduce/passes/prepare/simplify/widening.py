"""Arithmetic in a narrow float is done in f32, and a conversion to a wide float takes the result before it is rounded.

A rounding that the program asks for with a conversion of its own stays, and so does one between two narrow ops,
except among the terms of a large bf16 sum, which XLA's library computes in f32 throughout.
"""

from __future__ import annotations

from collections.abc import Sequence

from hloreduce.ir.layouts import LAYOUT_OPS
from hloreduce.ir.nodes import Module, Op, Value
from hloreduce.ir.ops import LEAST_FOR_YNNPACK, is_elementwise, rounds
from hloreduce.ir.products import PRODUCT
from hloreduce.ir.rewrite import Rewriter
from hloreduce.ir.types import BF16, F32, Kind, TensorType
from hloreduce.passes.laws.analysis import monoid_name
from hloreduce.passes.prepare.simplify.sources import is_plain

#: None of these can make a NaN or an infinity of a small change in its operands, as a root or a quotient can.
_STEADY = LAYOUT_OPS | {
    f"stablehlo.{name}" for name in ("add", "subtract", "multiply", "negate", "abs", "maximum", "minimum")
}


class Widening:
    """The rule for one module."""

    def __init__(self, module: Module) -> None:
        self._summed = _only_summed(module)
        self._wide: dict[Value, Value] = {}  # for a narrow result, the same before its rounding

    def unrounded(self, op: Op, b: Rewriter) -> Value | None:
        if _widens(op):
            wide = self._wide.get(op.operands[0])
            return wide and b.convert(wide, op.result.element)
        if op.result in self._summed and (rounds(op) or not self._wide.keys().isdisjoint(op.operands)):
            wide_operands = {each: self._wide.get(each) or b.convert(each, F32) for each in op.operands}
            return self._in_f32(op, b, [wide_operands[each] for each in op.operands])
        narrow = op.result.element
        if narrow.kind is not Kind.FLOAT or narrow.bits >= 32 or not op.operands or not _is_widened(op.result, b):
            return None
        if op.name in (PRODUCT, "stablehlo.convolution") and "algorithm" not in op.attributes:
            operands = op.operands
        elif (is_elementwise(op) and rounds(op)) or _is_special_function(op):
            operands = tuple(map({each: b.convert(each, F32) for each in op.operands}.__getitem__, op.operands))
        else:
            return None
        return self._in_f32(op, b, operands)

    def _in_f32(self, op: Op, b: Rewriter, operands: Sequence[Value]) -> Value:
        (wide,) = b.op(op.name, operands, [TensorType(op.result.shape, F32)], op.attributes)
        self._wide[rounded := b.convert(wide, op.result.element)] = wide
        return rounded


def _only_summed(module: Module) -> set[Value]:
    """The large bf16 results that reach nothing but wide sums, and those only through steady ops."""
    found, needed = set[Value](), {value for function in module.functions for value in function.body.returns}
    ops = list(module.walk())
    needed.update(value for op in ops for region in op.regions for value in region.returns)
    for op in reversed(ops):
        if op.name == "stablehlo.reduce" and monoid_name(op.regions[0]) == "add" and op.operands[0].element != BF16:
            continue
        is_open = is_plain(op) and op.result not in needed and op.result.tensor.size >= LEAST_FOR_YNNPACK
        if is_open and op.name in _STEADY and op.result.element == BF16:
            found.add(op.result)
        elif not (is_open and _widens(op)):
            needed.update(op.operands)
    return found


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
