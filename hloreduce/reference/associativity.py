"""A seeded search for three states on which a reduce body is not associative.

Each part of the state is tried on values that suit its use. A part that float arithmetic reads gets moderate values,
since no such body is associative where it overflows or cancels; one that makes a divisor is a count or a weight, and
gets values of at least 1. Every other part gets ties, extremes, NaN, signed zeros and the body's own constants.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hloreduce.ir.nodes import Region, Value
from hloreduce.ir.ops import rounds
from hloreduce.ir.types import ELEMENT_TYPES, F64, Array, ElementType, Kind
from hloreduce.reference.conversions import convert, native
from hloreduce.reference.elementwise import narrowed, widened
from hloreduce.reference.regions import can_evaluate, evaluate_region
from hloreduce.reference.verdicts import format_element

_TRIALS = 2048
# Floats are computed in f64, so this leaves room only for the rounding of a body's f32 constants.
_TOLERANCE = 1e-6
_THRESHOLD_OPS = ("stablehlo.compare", "stablehlo.maximum", "stablehlo.minimum", "stablehlo.clamp")


@dataclass(frozen=True)
class Counterexample:
    """Three states, and what the two ways to bracket them give. Each is the text of a value or of a tuple."""

    a: str
    b: str
    c: str
    left_first: str
    right_first: str

    def __str__(self) -> str:
        return (
            f"for a = {self.a}, b = {self.b}, c = {self.c}, "
            f"f(f(a, b), c) = {self.left_first} but f(a, f(b, c)) = {self.right_first}"
        )


def find_counterexample(body: Region, known: Mapping[Value, Array] | None = None) -> Counterexample | None:
    """States that show `body` not to be associative, by more than rounding error.

    Captured values are sampled too, unless `known` gives them. A body that fails `can_evaluate` yields None.
    """
    if not can_evaluate(body):
        return None
    with np.errstate(all="ignore"):
        sampler = _Sampler(body, known or {})
        count = len(body.returns)
        parts = [body.arguments[i::count] for i in range(count)]
        a, b, c = ([sampler.draw(part) for part in parts] for _ in range(3))
        captured = {value: narrowed(sampler.draw([value]), value.element) for value in body.captures()}
        captured.update(known or {})

        def f(left: list[Array], right: list[Array]) -> list[Array]:
            return evaluate_region(body, left + right, captured, _widest)

        left_first, right_first = f(f(a, b), c), f(a, f(b, c))
        differs = np.zeros(_TRIALS, bool)
        for part, x, y in zip(parts, left_first, right_first, strict=True):
            if x.dtype.kind in "fc" and not sampler.rounded.isdisjoint([*part, *body.returns]):
                # NaN and infinity compare false here, which passes over trials that left the body's domain.
                differs |= np.abs(x - y) > _TOLERANCE * (np.abs(x) + np.abs(y) + sampler.scale)
            else:
                differs |= _distinct(native(x), native(y))
        if not differs.any():
            return None
        trial = int(differs.argmax())
        return Counterexample(*(_format_state(state, trial) for state in (a, b, c, left_first, right_first)))


def _widest(element: ElementType) -> ElementType:
    if element.kind is Kind.COMPLEX:
        return ELEMENT_TYPES["complex<f64>"]
    return F64 if element.kind in Kind.FLOAT | Kind.QUANTIZED else element


def _distinct(x: Array, y: Array) -> Array:
    signs = np.signbit(x) != np.signbit(y) if x.dtype.kind == "f" else False
    return np.asarray(((x != y) | signs) & ((x == x) | (y == y)))


def _format_state(state: Sequence[Array], trial: int) -> str:
    parts = [f"{x[trial]:.8g}" if x.dtype.kind in "fc" else format_element(x[trial]) for x in state]
    return parts[0] if len(parts) == 1 else f"({', '.join(parts)})"


def _sources(body: Region, values: Iterable[Value]) -> set[Value]:
    """`values` and all that they are computed from, other than through a comparison."""
    found = set(values)
    for op in reversed(body.ops):
        if op.name != "stablehlo.compare" and not found.isdisjoint(op.results):
            found.update(op.operands)
    return found


class _Sampler:
    """Draws one value for each trial. The first trials hold the plainest values, which make the clearest message."""

    def __init__(self, body: Region, known: Mapping[Value, Array]) -> None:
        self.random = np.random.default_rng(0)
        self.rounded = _sources(body, (result for op in body.ops if rounds(op) for result in op.results))
        self.divisors = _sources(body, (op.operands[1] for op in body.ops if op.name == "stablehlo.divide"))
        constants = {op.result: op.attributes["value"].array for op in body.ops if op.name == "stablehlo.constant"}
        self.constants = {v: widened(x, v.element, _widest) for v, x in {**constants, **known}.items()}
        # A body that saturates or switches at some constant shows it only on values of that size.
        limits = _sources(body, (value for op in body.ops if op.name in _THRESHOLD_OPS for value in op.operands))
        sizes = [abs(x.item()) for value, x in self.constants.items() if value in limits]
        self.scale = self.random.choice([1.0, 10.0, *(size / 2 for size in sizes if 1e-30 < size < 1e39)], _TRIALS)
        self.scale[: _TRIALS // 4] = 1

    def draw(self, uses: Sequence[Value]) -> Array:
        """Values for one part of the state, which the body knows as `uses`."""
        element = _widest(uses[0].element)
        if element.kind is Kind.BOOL:
            return self.random.random(_TRIALS) < 0.5
        if self.rounded.isdisjoint(uses):
            return self._awkward(uses[0].element) if element.kind in Kind.INTEGER else self._special(element)
        x = self._moderate() + 1j * self._moderate() if element.kind is Kind.COMPLEX else self._moderate()
        if not self.divisors.isdisjoint(uses) or element.kind is Kind.UNSIGNED:
            x = 1 + np.abs(x)
        return convert(x, element)

    def _moderate(self) -> Array:
        # Never twice the same, and never a round number: rounding could make or break a tie.
        return np.asarray(self.random.uniform(-3, 3, _TRIALS) * self.scale)

    def _special(self, element: ElementType) -> Array:
        if element.kind is Kind.COMPLEX:
            return np.asarray(self.random.integers(-2, 3, _TRIALS) + 1j * self.random.integers(-2, 3, _TRIALS))
        constants = [x.item() for x in self.constants.values() if x.dtype.kind == "f"]
        specials = self.random.choice([np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0, *constants], _TRIALS)
        return self._mix(self.random.integers(-2, 3, _TRIALS).astype(np.float64), specials, self._moderate())

    def _awkward(self, element: ElementType) -> Array:
        low, high = map(int, element.bounds)
        marks = [0, low, high, high // 2]
        marks += [int(x.item()) for x in self.constants.values() if x.dtype == element.dtype]
        near = self.random.choice(np.array([mark % 2**64 for mark in marks], np.uint64), _TRIALS).view(np.int64)
        near += self.random.integers(-1, 2, _TRIALS)
        anything = self.random.integers(-(2**63), 2**63, _TRIALS) >> self.random.integers(
            64 - element.bits, 64, _TRIALS
        )
        small = self.random.integers(0, 4, _TRIALS) - (element.kind is Kind.SIGNED)
        return convert(self._mix(small, near, anything), element)

    def _mix(self, plain: Array, *others: Array) -> Array:
        """A quarter of the trials are plain, a quarter of the next kind, and the rest of any."""
        choice = self.random.integers(0, 1 + len(others), _TRIALS)
        choice[: _TRIALS // 2] = np.arange(_TRIALS // 2) // (_TRIALS // 4)
        return np.asarray(np.choose(choice, [plain, *others]))
