"""How far rounding and reordering can move a program's results.

Each op that rounds has an allowance. The reference interpreter runs the program with every such result moved by a few
times its allowance, and again with the signs reversed. So an error grows, or tips a comparison, just as a back end's
would, and no op needs a rule for passing errors on.

A narrow float is computed in f32, and then either rounded or kept as it is. Two back ends thus part by one step of its
type at most, and that is all that it moves by: a few steps of bf16 would hide a fault of several percent.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence, Set
from typing import Any

import numpy as np

from hloreduce.cli.compare.backends import BackEnds, Failure
from hloreduce.cli.random_inputs import PRODUCTS
from hloreduce.ir.diagnostics import Error
from hloreduce.ir.nodes import Module, Op, Value
from hloreduce.ir.ops import SHORT_WINDOW, is_elementwise, may_differ
from hloreduce.ir.products import Product
from hloreduce.ir.types import ELEMENT_OF_DTYPE, Array, ElementType, Kind, TensorType
from hloreduce.reference.conversions import convert, native


def _names(text: str) -> frozenset[str]:
    return frozenset(name if "." in name else f"stablehlo.{name}" for name in text.split())


#: Ops that only run other ops.
CONTROL = _names("while if case composite func.call")
_EXACT = _names("floor ceil round_nearest_even round_nearest_afz iota reduce_precision") | CONTROL
_ROUNDED_ONCE = _names("multiply divide sqrt convert chlo.square")
INEXACT = Kind.FLOAT | Kind.COMPLEX
F32_EPS, _BF16_EPS = 2.0**-23, 2.0**-7


def is_narrow(element: ElementType) -> bool:
    return element.kind is Kind.FLOAT and element.bits < 32


def spacing(size: Array, element: ElementType) -> Array:
    """The step from each magnitude to the next value of the type."""
    limits = element.finfo
    return np.asarray(np.ldexp(float(limits.eps), np.frexp(np.maximum(size, float(limits.tiny)))[1] - 1))


def disturbed_runs(
    backends: BackEnds, module: Module, arrays: Sequence[Array], rounded: Set[ElementType], *, narrow_sums: bool
) -> Iterator[tuple[list[Array], list[Array]]]:
    """The plain results, with those of one disturbed run after another. Only values of the `rounded` types move.

    With `narrow_sums`, a long sum may accumulate in a type narrower than f32.
    """
    counted = itertools.count()

    def count(op: Op, uses: list[Any], evaluate: Callable[[list[Any]], Sequence[Any]]) -> Sequence[Any]:
        next(counted)
        return evaluate(uses)

    plain = backends.interpret(module, arrays, count)
    most = 4 * next(counted) + 100
    for number in itertools.count():
        try:
            yield plain, backends.interpret(module, arrays, _Disturbance(number, most, rounded, narrow_sums))
        except (Error, Failure):
            yield plain, plain


class _Disturbance:
    """Runs `2 * n` and `2 * n + 1` move each element in opposite ways. Equal elements move alike, so ties stay."""

    def __init__(self, number: int, most_ops: int, rounded: Set[ElementType], narrow_sums: bool) -> None:
        self._seed, self._sign = number // 2, (-1) ** number
        self._ops_left, self._rounded, self._narrow_sums = most_ops, rounded, narrow_sums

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
        if not isinstance(value.type, TensorType) or value.element.kind not in INEXACT | Kind.QUANTIZED:
            return x
        element, wide = value.element, _wide(x)
        if element.kind is Kind.QUANTIZED:
            return convert(np.asarray(wide + np.sign(self._noise(wide))), ELEMENT_OF_DTYPE[x.dtype])
        if element not in self._rounded:
            return x
        size = finite_size(x)
        magnitude = None if magnitude is None else np.fmax(size, np.abs(_wide(magnitude)))
        allowance = _allowance(op, uses, element, size, magnitude)
        if is_narrow(element):
            # Narrow results are often equal where the values before rounding, which XLA may keep, are not.
            noise = self._noise(wide, *(uses if is_elementwise(op) else [] if magnitude is None else [magnitude]))
            steps = spacing(size, element)
            if magnitude is not None and op.name not in PRODUCTS and (self._narrow_sums or _terms(op) <= SHORT_WINDOW):
                steps = steps + _narrow_sum_error(op, element, size, magnitude)
            step = allowance * noise + np.copysign(steps, noise)
        else:
            step = allowance * self._noise(wide) * (1 + 1j if element.kind is Kind.COMPLEX else 1)
        return convert(np.where(np.isinf(allowance), np.where(np.isnan(wide), 0, np.nan), wide + step), element)

    def _noise(self, *keys: Array) -> Array:
        """From 2 to 5 in size, of either sign, and equal wherever all the keys are."""
        mixed: Any = np.uint64((self._seed + 1) * (2**61 // 7))
        for key in keys:
            mixed = mixed + np.array(_wide(key).real, np.float64, ndmin=1).view(np.uint64)
            for _ in range(2):
                mixed = (mixed ^ mixed >> np.uint64(31)) * np.uint64(0x9E3779B97F4A7C15)
        uniform = (mixed.view(np.int64) / 2.0**63).reshape(np.shape(keys[0]))
        return np.asarray(self._sign * (np.copysign(2, uniform) + 3 * uniform))


def _is_sum(op: Op) -> bool:
    return op.name in PRODUCTS or op.name.startswith("hloreduce.")


def _sums_of_magnitudes(op: Op, uses: list[Any], evaluate: Callable[[list[Any]], Sequence[Any]]) -> Sequence[Any]:
    """What `op` gives for the magnitudes of its finite terms."""
    chooses = op.name == "stablehlo.select_and_scatter"
    terms = [
        convert(finite_size(x), value.element)
        if isinstance(value.type, TensorType) and value.element.kind in INEXACT and not (chooses and number == 0)
        else x
        for number, (value, x) in enumerate(zip(op.uses(), uses, strict=True))
    ]
    return evaluate(terms)


def _allowance(op: Op, uses: list[Any], element: ElementType, size: Array, magnitude: Array | None) -> Array:
    """How far a right back end may be from each element of a result, before it is rounded to a narrow type.

    `size` holds the absolute values of the result.
    """
    limits = element.finfo
    eps = min(float(limits.eps), F32_EPS)
    if magnitude is not None:
        error = _roundings(_terms(op)) * eps * magnitude
    elif op.name in ("stablehlo.add", "stablehlo.subtract"):  # a fused multiply-add does not round its product
        error = eps * (finite_size(uses[0]) + finite_size(uses[1]))
    elif op.name in _ROUNDED_ONCE and element.kind is Kind.FLOAT:
        error = 0 * size
    elif is_elementwise(op) or op.name.startswith("chlo."):
        error = 8 * eps * size
    else:  # such as an FFT or a factorization, whose error is small only against the whole result
        error = 32 * eps * size.max(initial=0) + 0 * size
    flushed = float(limits.tiny) if float(limits.tiny) < 1e-30 else 0  # XLA flushes the subnormals of f32 and f64
    return np.asarray(error + np.where(size < flushed, size, eps * size))


def _roundings(terms: int) -> float:
    return min(terms, 16 + math.sqrt(terms) / 2) / 2


def _narrow_sum_error(op: Op, element: ElementType, size: Array, magnitude: Array) -> Array:
    """What accumulating in a narrow type may add. In bf16 it is held to about 2%, since more is worth a report."""
    eps, terms = float(element.finfo.eps), _terms(op)
    is_even = op.name.endswith(".reduce") or "window_dimensions" in op.attributes
    usual = max(terms if is_even else terms // (size.size or 1), 1)  # a scatter shares its terms out
    unluckiest = min(3, 1 + math.log2(size.size or 1) / 4)  # the more sums, the further off the worst of them is
    partial_sums = np.fmin(magnitude, size + 3 * magnitude / math.sqrt(usual))  # terms of both signs cancel
    return np.asarray(min(2 * _roundings(terms) * eps, unluckiest * max(eps, _BF16_EPS)) * partial_sums)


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


def finite_size(x: Array) -> Array:
    """The absolute values in f64, with 0 for what is not finite."""
    size = np.asarray(np.abs(native(np.asarray(x))), np.float64)
    np.copyto(size, 0, where=~np.isfinite(size))
    return size
