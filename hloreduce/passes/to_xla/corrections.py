"""Other spellings for the ops that XLA gets wrong or lacks."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from hloreduce.ir.indexing import POOLING, SCATTER
from hloreduce.ir.nodes import Module, Op, Value
from hloreduce.ir.rewrite import Rewriter, rewrite
from hloreduce.ir.types import I8, Kind
from hloreduce.passes.to_xla.scatters import avoid_faults, keep_promises

_DIGIT_BITS = 5
_BASE = 1 << _DIGIT_BITS


def correct_for_xla(module: Module) -> Module:
    def rule(op: Op, builder: Rewriter) -> Sequence[Value] | None:
        result = _RULES[op.name][1](builder, *op.operands) if _is_suspect(op) else None
        return None if result is None else [result]

    if any(op.name in (SCATTER, POOLING) for op in module.walk()):
        module = rewrite(rewrite(module, keep_promises), avoid_faults)
    return rewrite(module, rule) if any(map(_is_suspect, module.walk())) else module


def _is_suspect(op: Op) -> bool:
    return op.name in _RULES and op.result.element.kind in _RULES[op.name][0] and op.result.tensor.is_static


def _power(b: Rewriter, base: Value, exponent: Value) -> Value | None:
    """XLA reads only the low six bits of an exponent, so each digit of it gets a factor of its own."""
    if base.element.bits < 8 or _is_one_digit(exponent, b):
        return None
    result, factor = b.apply("power", base, b.apply("and", exponent, _BASE - 1)), base
    for shift in range(_DIGIT_BITS, base.element.bits, _DIGIT_BITS):
        factor = b.apply("power", factor, _BASE)
        digit = b.apply("and", b.apply("shift_right_logical", exponent, shift), _BASE - 1)
        result = b.apply("multiply", result, b.apply("power", factor, digit))
    if base.element.kind is Kind.UNSIGNED:
        return result
    vanishes = b.apply("and", b.compare("LT", exponent, 0), b.compare("NE", b.apply("abs", base), 1))
    return b.select(vanishes, 0, result)


def _is_one_digit(exponent: Value, b: Rewriter) -> bool:
    source = b.producer(exponent)
    if source is not None and source.name == "stablehlo.broadcast_in_dim":
        return _is_one_digit(source.operands[0], b)
    if source is None or source.name != "stablehlo.constant":
        return False
    values = source.attributes["value"].elements
    return bool(((values >= 0) & (values <= _BASE)).all())


def _popcnt(b: Rewriter, x: Value) -> Value | None:
    """XLA would count the copies of the sign that fill the byte."""
    if x.element.bits >= 8:
        return None
    return b.convert(b.apply("popcnt", b.apply("and", b.convert(x, I8), (1 << x.element.bits) - 1)), x.element)


_RULES: dict[str, tuple[Kind, Callable[..., Value | None]]] = {
    "stablehlo.power": (Kind.INTEGER, _power),
    "stablehlo.popcnt": (Kind.SIGNED, _popcnt),
    "stablehlo.cbrt": (Kind.COMPLEX, lambda b, x: b.apply("power", x, 1 / 3)),
}
