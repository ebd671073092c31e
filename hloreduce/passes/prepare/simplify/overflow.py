"""Pairs of ops that XLA cancels or merges, so that the value between them cannot overflow."""

from __future__ import annotations

import math
from collections.abc import Callable

from hloreduce.ir.nodes import Op, Value
from hloreduce.ir.rewrite import Rewriter
from hloreduce.ir.types import F32, Kind
from hloreduce.passes.prepare.simplify.sources import Source, are_equal, number_in, source_of

#: XLA writes these powers out as a product, a quotient or a root, so a logarithm of one keeps the NaN of a negative.
_SPELT_OUT = (2, 3, -1, 0.5)
_DEEPEST_ROOT = 4


def without_overflow(op: Op, b: Rewriter) -> Value | None:
    rule = _RULES.get(op.name)
    return rule(b, *op.operands) if rule and op.result.element.kind is Kind.FLOAT else None


def _log(b: Rewriter, x: Value, depth: int = _DEEPEST_ROOT) -> Value | None:
    """`log(exp(a))` is `a`, and `log(pow(a, c))` is `c * log|a|`. A root or a reciprocal between them is a factor."""
    source = source_of(b, x)
    if depth and (root := _as_root(b, source)) and (inner := _log(b, root[0], depth - 1)):
        return source.moved(b, b.apply("multiply", inner, root[1]))
    if operands := source.operands("exponential"):
        return source.moved(b, operands[0])
    if (operands := source.operands("power")) and number_in(b, operands[1]) not in _SPELT_OUT:
        logarithm = b.apply("log", b.apply("abs", _wide(b, operands[0])))
        return source.moved(b, b.convert(_exponent(b, logarithm, _wide(b, operands[1])), x.element))
    return None


def _as_root(b: Rewriter, source: Source) -> tuple[Value, float] | None:
    """The base and the exponent of a square root, a reciprocal or both."""
    for name, exponent in ("sqrt", 0.5), ("rsqrt", -0.5):
        if operands := source.operands(name):
            return operands[0], exponent
    operands = source.operands("divide")
    return (operands[1], -1) if operands and number_in(b, operands[0]) == 1 else None


def _power(b: Rewriter, x: Value, exponent: Value) -> Value | None:
    """`pow(exp(a), c)` is `exp(a * c)`."""
    source = source_of(b, x)
    if operands := source.operands("exponential"):
        logarithm = _exponent(b, _wide(b, source.moved(b, operands[0])), _wide(b, exponent))
        return b.convert(b.apply("exponential", logarithm), x.element)
    return _root(b, x) if number_in(b, exponent) == 0.5 else None


def _wide(b: Rewriter, x: Value) -> Value:
    """An exponent that was rounded to bf16 would put its exponential several percent off."""
    return b.convert(x, F32) if x.element.bits < 32 else x


def _exponent(b: Rewriter, logarithm: Value, power: Value) -> Value:
    """The logarithm of a power. Anything to the power 0 is 1, and so is any power of 1, infinities included."""
    is_one = b.apply("or", b.compare("EQ", logarithm, 0), b.compare("EQ", power, 0))
    return b.select(is_one, 0, b.apply("multiply", logarithm, power))


def _root(b: Rewriter, x: Value) -> Value | None:
    """`sqrt(a * a)` is `|a|`."""
    source = source_of(b, x)
    if source.op is None:
        return None
    factors, powers = source.operands("multiply"), source.operands("power")
    is_square = (
        source.op.name == "chlo.square"
        or (factors and are_equal(b, *factors))
        or (powers and number_in(b, powers[1]) == 2)
    )
    return source.moved(b, b.apply("abs", source.op.operands[0])) if is_square else None


def _of_exponentials(name: str) -> Callable[[Rewriter, Value, Value], Value | None]:
    """`exp(a) * exp(c)` is `exp(a + c)`, and likewise for a quotient."""

    def merged(b: Rewriter, a: Value, c: Value) -> Value:
        return b.convert(b.apply("exponential", b.apply(name, _wide(b, a), _wide(b, c))), a.element)

    def rule(b: Rewriter, x: Value, y: Value) -> Value | None:
        left, right = source_of(b, x), source_of(b, y)
        if not (a := left.operands("exponential")) or not (c := right.operands("exponential")):
            return None
        if left.route == right.route:
            return left.moved(b, merged(b, *a, *c))
        if min(left.value.tensor.size, right.value.tensor.size) < x.tensor.size:
            return None  # an outer product would need an exponential for each pair
        return merged(b, left.moved(b, *a), right.moved(b, *c))

    return rule


def _sum(b: Rewriter, x: Value, y: Value) -> Value | None:
    """`a * 2^k + c * 2^k` is `(a + c) * 2^k`. For a negative k that could only bring an overflow."""
    left = _scaled(b, x)
    right = left and _scaled(b, y)
    if not left or not right or left[1] != right[1]:
        return None
    return b.apply("multiply", b.apply("add", left[0], right[0]), left[1])


def _scaled(b: Rewriter, value: Value) -> tuple[Value, float] | None:
    op = b.producer(value)
    if op is None or op.name != "stablehlo.multiply":
        return None
    for term, factor in op.operands, op.operands[::-1]:
        number = number_in(b, factor)
        if number is not None and abs(number) > 1 and math.frexp(abs(number))[0] == 0.5:
            return term, number.real
    return None


_RULES: dict[str, Callable[..., Value | None]] = {
    "stablehlo.log": _log,
    "stablehlo.power": _power,
    "stablehlo.sqrt": _root,
    "stablehlo.multiply": _of_exponentials("add"),
    "stablehlo.divide": _of_exponentials("subtract"),
    "stablehlo.add": _sum,
}
