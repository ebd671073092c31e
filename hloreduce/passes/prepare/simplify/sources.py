"""Finding the op that computed a value, behind the ops that only move it or pass it on."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

from hloreduce.ir.builder import Builder
from hloreduce.ir.layouts import LAYOUT_OPS
from hloreduce.ir.nodes import Op, Value
from hloreduce.ir.ops import is_elementwise
from hloreduce.ir.rewrite import Rewriter
from hloreduce.ir.tensors import is_splat
from hloreduce.ir.types import ElementType, Kind, TensorType
from hloreduce.passes.laws.analysis import monoid_name

#: The second operand with which an op gives its first.
_NEUTRAL = {
    "stablehlo.add": 0,
    "stablehlo.subtract": 0,
    "stablehlo.multiply": 1,
    "stablehlo.divide": 1,
    "stablehlo.power": 1,
}
_LONGEST_PATH = 32  # so that a long chain of layouts is not walked from each of its links


def is_plain(op: Op) -> bool:
    """Whether `op` has one result, and all its values are static tensors that are not quantized."""
    return len(op.results) == 1 and all(
        isinstance(value.type, TensorType) and value.type.is_static and value.type.element.kind is not Kind.QUANTIZED
        for value in op.operands + op.results
    )


@dataclass(frozen=True)
class Source:
    """`value`, which `op` made, reaches its user through `layouts`, in order. An argument has no `op`."""

    value: Value
    op: Op | None
    layouts: tuple[Op, ...]

    def operands(self, name: str) -> tuple[Value, ...]:
        """The operands, if `stablehlo.<name>` made the value."""
        return self.op.operands if self.op and self.op.name == f"stablehlo.{name}" else ()

    @property
    def route(self) -> Hashable:
        """Equal for two sources whose elements go the same way."""
        return self.value.shape, *((op.name, op.attributes, op.result.shape) for op in self.layouts)

    def moved(self, b: Builder, value: Value) -> Value:
        """`value`, which has the source's shape, taken through the same layouts."""
        for op in self.layouts:
            if op.name in LAYOUT_OPS:
                (value,) = b.op(op.name, [value], [TensorType(op.result.shape, value.element)], op.attributes)
            else:
                value = b.reshape(value, op.result.shape)
        return value


def source_of(b: Rewriter, value: Value) -> Source:
    layouts: list[Op] = []
    for _ in range(_LONGEST_PATH):
        op = b.producer(value)
        if op is None or not is_plain(op):
            break
        if (op.name in LAYOUT_OPS and op.operands) or _adds_one_term(b, op):
            layouts.append(op)
            value = op.operands[0]
        elif (same := passed_on(b, op)) is not None:
            value = same
        else:
            return Source(value, op, tuple(reversed(layouts)))
    return Source(value, None, tuple(reversed(layouts)))


def passed_on(b: Rewriter, op: Op) -> Value | None:
    """The operand that an elementwise op leaves as it is, such as `x` in `x * 1`."""
    if op.name == "stablehlo.convert":
        return op.operands[0] if op.operands[0].type == op.result.type else None
    if op.name not in _NEUTRAL:
        return None
    left, right = op.operands
    if number_in(b, right) == _NEUTRAL[op.name]:
        return left
    commutes = op.name in ("stablehlo.add", "stablehlo.multiply")
    return right if commutes and number_in(b, left) == _NEUTRAL[op.name] else None


def number_in(b: Rewriter, value: Value) -> complex | None:
    """The one number that fills `value`, if it is such a constant."""
    elements: list[ElementType] = []
    for _ in range(_LONGEST_PATH):
        op = b.producer(value)
        if op is None or not is_plain(op):
            break
        if is_splat(op):
            number = op.attributes["value"].elements[0].item()
            is_kept = all(each.kind in Kind.FLOAT | Kind.COMPLEX and _holds(each, number) for each in elements)
            return complex(number) if is_kept else None
        if op.name == "stablehlo.convert":
            elements.append(op.result.element)
        elif op.name not in LAYOUT_OPS or not op.operands:
            break
        value = op.operands[0]
    return None


def _holds(element: ElementType, number: complex) -> bool:
    return number.imag == 0 and abs(number) <= float(element.finfo.max) and element.dtype.type(number.real) == number


def are_equal(b: Rewriter, left: Value, right: Value) -> bool:
    """Whether two values are one computation, written twice."""
    pending, seen = [(left, right)], set()
    while pending:
        pair = pending.pop()
        if pair[0] is pair[1] or pair in seen:
            continue
        seen.add(pair)
        one, other = map(b.producer, pair)
        if not (one and other and is_plain(one) and one.name == other.name and pair[0].type == pair[1].type):
            return False
        is_pure = is_elementwise(one) or one.name in LAYOUT_OPS or one.name == "stablehlo.constant"
        if not is_pure or one.attributes != other.attributes:
            return False
        pending += zip(one.operands, other.operands, strict=True)
    return True


def _adds_one_term(b: Rewriter, op: Op) -> bool:
    return (
        op.name == "stablehlo.reduce"
        and op.operands[0].element == op.result.element
        and op.operands[0].tensor.size == op.result.tensor.size
        and number_in(b, op.operands[1]) == 0
        and monoid_name(op.regions[0]) == "add"
    )
