"""How far rounding and reordering can move a program's results.

Each op that rounds has an allowance. The reference interpreter runs the program with every such result moved by one to
three times its allowance, and again with the signs reversed. So an error grows, or tips a comparison, just as a back
end's would, and no op needs a rule for passing errors on.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from hloreduce.cli.compare.backends import BackEnds, Failure
from hloreduce.ir.diagnostics import Error
from hloreduce.ir.nodes import Module, Op, Value
from hloreduce.ir.ops import SHORT_WINDOW, is_elementwise, may_differ
from hloreduce.ir.products import Product
from hloreduce.ir.symbols import entry_function
from hloreduce.ir.types import ELEMENT_OF_DTYPE, Array, ElementType, Kind, TensorType
from hloreduce.reference.conversions import convert, native


def _names(text: str) -> frozenset[str]:
    return frozenset(name if "." in name else f"stablehlo.{name}" for name in text.split())


#: Ops that only run other ops.
CONTROL = _names("while if case composite func.call")
_EXACT = _names("floor ceil round_nearest_even round_nearest_afz iota reduce_precision") | CONTROL
_ROUNDED_ONCE = _names("multiply divide sqrt convert chlo.square")
_PRODUCTS = _names("dot_general dot convolution einsum")
_INEXACT = Kind.FLOAT | Kind.COMPLEX
_F32_EPS = 2.0**-23


def distance(left: Array, right: Array) -> Array:
    """In f64: 0 between two NaNs or two zeros, and infinite between a NaN and anything else."""
    x, y = native(left), native(right)
    with np.errstate(all="ignore"):
        if x.dtype.kind in "biu":
            return np.asarray(np.maximum(x, y).astype(np.uint64) - np.minimum(x, y).astype(np.uint64), np.float64)
        gap = np.abs(_wide(x) - _wide(y))
    return np.where((x == y) | (np.isnan(x) & np.isnan(y)), 0.0, np.where(np.isnan(gap), np.inf, gap))


def spreads(backends: BackEnds, module: Module, arrays: Sequence[Array], *, narrow: bool) -> Iterator[list[Array]]:
    """For one disturbed run after another, how far each element of each result moved.

    With `narrow`, a long sum may accumulate in a type narrower than f32.
    """
    counted = itertools.count()

    def count(op: Op, uses: list[Any], evaluate: Callable[[list[Any]], Sequence[Any]]) -> Sequence[Any]:
        next(counted)
        return evaluate(uses)

    plain = backends.interpret(module, arrays, count)
    most, returns = 4 * next(counted) + 100, entry_function(module).body.returns
    for number in itertools.count():
        try:
            moved = backends.interpret(module, arrays, _Disturbance(number, most, narrow))
        except (Error, Failure):
            moved = plain
        gaps = map(distance, plain, moved)
        # An integer that moves at all hangs on a near tie, and a back end may tip that either way.
        yield [
            gap if value.element.kind in _INEXACT | Kind.QUANTIZED else np.where(gap > 0, np.inf, 0)
            for gap, value in zip(gaps, returns, strict=True)
        ]


class _Disturbance:
    """Runs `2 * n` and `2 * n + 1` move each element in opposite ways. Equal elements move alike, so ties stay."""

    def __init__(self, number: int, most_ops: int, narrow: bool) -> None:
        self._seed, self._sign = number // 2, (-1) ** number
        self._ops_left, self._narrow = most_ops, narrow

    def __call__(self, op: Op, uses: list[Any], evaluate: Callable[[list[Any]], Sequence[Any]]) -> Sequence[Any]:
        self._ops_left -= 1
        if self._ops_left < 0:
            raise Error("a disturbed loop need not end")
        results, inner = evaluate(uses), [each for region in op.regions for each in region.walk()]
        if op.name in _EXACT or not any(map(may_differ, inner or [op])):
            return results
        sizes = _sums_of_magnitudes(op, uses, evaluate) if inner or _is_sum(op) else [None] * len(results)
        return [self._moved(op, uses, *each) for each in zip(op.results, results, sizes, strict=True)]

    def _moved(self, op: Op, uses: list[Any], value: Value, x: Any, magnitude: Array | None) -> Any:
        if not isinstance(value.type, TensorType) or value.element.kind not in _INEXACT | Kind.QUANTIZED:
            return x
        element, wide = value.element, _wide(x)
        if element.kind is Kind.QUANTIZED:
            return convert(np.asarray(wide + np.sign(self._noise(wide))), ELEMENT_OF_DTYPE[x.dtype])
        allowance = _allowance(op, uses, element, _finite_size(x), magnitude, narrow=self._narrow)
        step = allowance * self._noise(wide.real) * (1 + 1j if element.kind is Kind.COMPLEX else 1)
        return convert(np.where(np.isinf(allowance), np.where(np.isnan(wide), 0, np.nan), wide + step), element)

    def _noise(self, x: Array) -> Array:
        mixed = np.array(x, np.float64, ndmin=1).view(np.uint64) + np.uint64(self._seed + 1) * np.uint64(2**61 // 7)
        for _ in range(2):
            mixed = (mixed ^ mixed >> np.uint64(31)) * np.uint64(0x9E3779B97F4A7C15)
        uniform = (mixed.view(np.int64) / 2.0**63).reshape(np.shape(x))
        return np.asarray(self._sign * (np.copysign(1, uniform) + 2 * uniform))


def _is_sum(op: Op) -> bool:
    return op.name in _PRODUCTS or op.name.startswith("hloreduce.")


def _sums_of_magnitudes(op: Op, uses: list[Any], evaluate: Callable[[list[Any]], Sequence[Any]]) -> Sequence[Any]:
    """What `op` gives for the magnitudes of its finite terms."""
    chooses = op.name == "stablehlo.select_and_scatter"
    terms = [
        convert(_finite_size(x), value.element)
        if isinstance(value.type, TensorType) and value.element.kind in _INEXACT and not (chooses and number == 0)
        else x
        for number, (value, x) in enumerate(zip(op.uses(), uses, strict=True))
    ]
    return evaluate(terms)


def _allowance(
    op: Op, uses: list[Any], element: ElementType, size: Array, magnitude: Array | None, *, narrow: bool
) -> Array:
    """How far a right back end may be from each element of a result, whose absolute values are `size`."""
    limits = element.finfo
    eps = float(limits.eps)
    inner_eps = min(eps, _F32_EPS)
    if magnitude is not None:
        terms = _terms(op)
        is_narrow = op.name not in _PRODUCTS and (narrow or terms <= SHORT_WINDOW)
        roundings = min(terms, 16 + math.sqrt(terms) / 2) / 2
        error = roundings * (eps if is_narrow else inner_eps) * np.fmax(size, np.abs(_wide(magnitude)))
    elif op.name in ("stablehlo.add", "stablehlo.subtract"):  # a fused multiply-add does not round its product
        error = eps * (_finite_size(uses[0]) + _finite_size(uses[1]))
    elif op.name in _ROUNDED_ONCE and element.kind is Kind.FLOAT:
        error = 0 * size
    elif is_elementwise(op) or op.name.startswith("chlo."):
        error = 8 * inner_eps * size
    else:  # such as an FFT or a factorization, whose error is small only against the whole result
        error = 32 * inner_eps * size.max(initial=0) + 0 * size
    if float(limits.tiny) > 1e-30:  # XLA may skip the rounding to such a type, and so its underflow
        return np.asarray(error + eps * size + float(limits.smallest_subnormal))
    return np.asarray(error + np.where(size < float(limits.tiny), size, eps * size))  # it flushes subnormals


def _terms(op: Op) -> int:
    """How many terms an element of the result may add."""
    if (product := Product.of(op)) is not None:
        return product.depth
    if "window_dimensions" in op.attributes:
        return int(math.prod(op.attributes["window_dimensions"]))
    largest = max((value.tensor.size for value in op.uses() if isinstance(value.type, TensorType)), default=1)
    return largest // max(op.results[0].tensor.size, 1) if op.name.endswith(".reduce") else largest


def _wide(x: Array) -> Array:
    return np.asarray(native(np.asarray(x)), np.complex128 if x.dtype.kind == "c" else np.float64)


def _finite_size(x: Array) -> Array:
    return np.asarray(np.nan_to_num(np.abs(_wide(x)), posinf=0))
