"""The elementwise ops, on whole arrays. Where StableHLO leaves a result open, it is XLA's."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from hloreduce.ir.nodes import Op
from hloreduce.ir.ops import OPS
from hloreduce.ir.types import Array, ElementType, QuantizedType
from hloreduce.reference.conversions import bit_patterns, bitcast, convert, dequantize, native, pointwise, quantize

#: The type that stands in for a declared one, inside a body that is run at a higher precision.
Widening = Callable[[ElementType], ElementType]


def as_declared(element: ElementType) -> ElementType:
    return element


def apply(op: Op, operands: Sequence[Array], widen: Widening = as_declared) -> Array:
    """The result of an elementwise op, whatever the shape of `operands`."""
    element = widen(op.result.element)
    if op.name == "stablehlo.bitcast_convert":
        source = op.operands[0].element
        return widened(bitcast(narrowed(operands[0], source), source, op.result.element), op.result.element, widen)
    reals = [
        dequantize(x, type_, type_.expressed) if isinstance(type_ := widen(value.element), QuantizedType) else x
        for x, value in zip(operands, op.operands, strict=True)
    ]
    real = element.expressed if isinstance(element, QuantizedType) else element
    result = pointwise(lambda *xs: convert(np.asarray(_compute(op, xs)), real), reals)
    return quantize(result, element) if isinstance(element, QuantizedType) else result


def widened(x: Array, element: ElementType, widen: Widening) -> Array:
    """`x`, whose type is `element`, in the type that stands in for it."""
    wide = widen(element)
    if wide == element:
        return x
    return dequantize(x, element, wide) if isinstance(element, QuantizedType) else convert(x, wide)


def narrowed(x: Array, element: ElementType) -> Array:
    """The inverse of `widened`."""
    if isinstance(element, QuantizedType) and x.dtype != element.dtype:
        return quantize(x, element)
    return convert(x, element)


def _compute(op: Op, operands: Sequence[Array]) -> Any:
    """The op's value, in a type that holds at least the precision of its result."""
    name = op.name.partition(".")[2]
    if name in ("convert", "uniform_quantize", "uniform_dequantize"):
        return operands[0]
    if name == "select":
        return np.where(operands[0], operands[1], operands[2])
    xs = [native(x) for x in operands]
    is_quantized = isinstance(op.operands[0].element, QuantizedType)
    if name == "compare":
        compare_type = None if is_quantized else op.attributes.get("compare_type")
        return _compare(xs[0], xs[1], op.attributes["comparison_direction"], compare_type)
    if name == "is_finite" and is_quantized:
        return np.ones(xs[0].shape, np.bool_)
    if name in _BIT_RULES:
        bits = op.result.element.bits
        return _BIT_RULES[name](bits, *(bit_patterns(x, bits) for x in xs))
    if xs[0].dtype.kind in "fc" and name not in _CORRECTLY_ROUNDED:
        xs = [x.astype(np.promote_types(x.dtype, np.float64)) for x in xs]
    ufunc = OPS[op.name].numpy
    return (_RULES[name] if name in _RULES or ufunc is None else getattr(np, ufunc))(*xs)


def _compare(left: Array, right: Array, direction: str, compare_type: str | None = None) -> Any:
    relation = getattr(operator, direction.lower())
    if left.dtype.kind == "c":
        return np.where(left.real == right.real, relation(left.imag, right.imag), relation(left.real, right.real))
    if compare_type == "TOTALORDER" and left.dtype.kind == "f":
        return relation(_total_order(left), _total_order(right))
    return relation(left, right)


def _total_order(x: Array) -> Array:
    """Integers that order as IEEE's totalOrder does the floats: -NaN, -inf, ..., -0, +0, ..., inf, NaN."""
    bits = x.view(f"i{x.itemsize}")
    return np.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)


def _extremum(left: Array, right: Array, largest: bool) -> Any:
    if left.dtype.kind == "c":
        return np.where(_compare(left, right, "GE" if largest else "LE"), left, right)
    result = np.maximum(left, right) if largest else np.minimum(left, right)
    if left.dtype.kind != "f":
        return result
    return np.where(left == right, np.where(np.signbit(left) == largest, right, left), result)


def _divide(left: Array, right: Array) -> Any:
    if left.dtype.kind in "fc":
        return left / right
    return np.where(right == 0, ~np.zeros_like(left), (left - np.fmod(left, right)) // right)


def _remainder(left: Array, right: Array) -> Any:
    return np.fmod(left, right) if left.dtype.kind == "f" else np.where(right == 0, left, np.fmod(left, right))


def _power(base: Array, exponent: Array) -> Any:
    if base.dtype.kind == "f":  # NumPy takes a root for a repeated exponent of 0.5, which is wrong for -0 and -inf
        return np.power(np.where((exponent == 0.5) & ((base == 0) | np.isinf(base)), np.abs(base), base), exponent)
    if base.dtype.kind != "i":
        return np.power(base, exponent)
    reciprocal = np.where(np.abs(base) == 1, np.power(base, exponent & 1), 0)
    return np.where(exponent < 0, reciprocal, np.power(base, np.maximum(exponent, 0)))


def _sign(x: Array) -> Any:
    if x.dtype.kind != "c":
        return np.where(x == 0, x, np.sign(x))
    length = np.where(np.isnan(x), np.nan, np.abs(x))
    return np.where(x == 0, x, _complex(x.real / length, x.imag / length))


def _atan2(y: Array, x: Array) -> Any:
    return -1j * np.log((x + 1j * y) / np.sqrt(x * x + y * y)) if x.dtype.kind == "c" else np.arctan2(y, x)


def _round_half_away(x: Array) -> Any:
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) == 0.5, whole + np.sign(x), np.rint(x))


def _logistic(x: Array) -> Any:
    return np.where(x.real < 0, np.exp(x) / (1 + np.exp(x)), 1 / (1 + np.exp(-x)))


def _complex(real: Array, imaginary: Array) -> Array:
    # `real + 1j * imaginary` would turn an infinite imaginary part into a NaN real one.
    result = np.empty(np.broadcast_shapes(real.shape, imaginary.shape), np.complex128)
    result.real, result.imag = real, imaginary
    return result


def _shift_right_arithmetic(bits: int, x: Array, amount: Array) -> Any:
    unused = 8 * x.itemsize - bits
    signed = np.asarray(x << unused).view(f"i{x.itemsize}") >> unused
    return signed >> np.minimum(amount, bits - 1).astype(signed.dtype)


def _count_leading_zeros(bits: int, x: Array) -> Any:
    for shift in (1, 2, 4, 8, 16, 32):
        x = x | (x >> shift)
    return bits - np.bitwise_count(x)


#: Ops that NumPy rounds correctly in f32. The others are computed in f64.
_CORRECTLY_ROUNDED = frozenset({"add", "subtract", "multiply", "divide", "maximum", "minimum", "negate", "abs"})

_RULES: dict[str, Callable[..., Any]] = {
    "maximum": lambda left, right: _extremum(left, right, True),
    "minimum": lambda left, right: _extremum(left, right, False),
    "clamp": lambda low, x, high: _extremum(np.asarray(_extremum(x, low, True)), high, False),
    "divide": _divide,
    "remainder": _remainder,
    "power": _power,
    "atan2": _atan2,
    "cbrt": lambda x: x ** (1 / 3) if x.dtype.kind == "c" else np.cbrt(x),
    "sign": _sign,
    "round_nearest_afz": _round_half_away,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "logistic": _logistic,
    "complex": _complex,
}

#: Rules on unsigned bit patterns, given the width. NumPy shifts everything out when the amount is too large.
_BIT_RULES: dict[str, Callable[..., Any]] = {
    "shift_left": lambda bits, x, amount: x << amount,
    "shift_right_logical": lambda bits, x, amount: x >> amount,
    "shift_right_arithmetic": _shift_right_arithmetic,
    "popcnt": lambda bits, x: np.bitwise_count(x),
    "count_leading_zeros": _count_leading_zeros,
}
