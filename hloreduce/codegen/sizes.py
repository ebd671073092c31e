"""Sizes that are given at the call.

A kernel is written for one example, with a `Size` in place of each number that may change. A `Size` acts as that
number, so the rules and emitters that serve fixed shapes run on it unchanged, and its `Trace` keeps what they did.
Arithmetic is kept as a step to do again for other numbers. Looking at the value, by a comparison or by `int`, is kept
as a condition. Any numbers that meet the conditions would have led to the same code, which reads its sizes from an
array.

Code that looks needlessly is still right, and only serves fewer sizes. The functions here do without looking.
"""

from __future__ import annotations

import functools
import io
import numbers
import operator
import pickle
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, cast


class _Step(NamedTuple):
    """`values[place] = function(*operands)`, where operands are places. A condition has an `expected` result."""

    place: int
    function: Callable[..., Any]
    operands: tuple[int, ...]
    expected: object = None


@dataclass(frozen=True)
class Formulas:
    """What a trace found: from the numbers of a call to some results, or to None if a condition fails."""

    constants: tuple[Any, ...]
    steps: tuple[_Step, ...]
    results: tuple[int, ...]

    def __call__(self, given: Sequence[int]) -> list[int] | None:
        values = [*given, *self.constants]
        find = values.__getitem__
        for place, function, operands, expected in self.steps:
            values[place] = function(*map(find, operands))
            if expected is not None and values[place] != expected:
                return None
        return list(map(find, self.results))


class Trace:
    """`given` stands for the numbers of the example. `slots` are the sizes that code reads, each with its index."""

    def __init__(self, example: Sequence[int]) -> None:
        self._values: list[Any] = list(example)
        self._steps: list[_Step] = []
        self._found: dict[Hashable, Any] = {}
        self.given = tuple(cast(int, Size(self, place, value)) for place, value in enumerate(example))
        self.slots: dict[Size, int] = {}

    def apply(self, function: Callable[..., Any], *operands: object, looks: bool = False) -> Any:
        """The result as a `Size`, or with `looks` its value, which is then a condition."""
        key = function, tuple(map(self._place, operands)), looks
        if key not in self._found:
            self._values.append(value := function(*(self._values[place] for place in key[1])))
            self._steps.append(_Step(len(self._values) - 1, function, key[1], value if looks else None))
            self._found[key] = value if looks else Size(self, len(self._values) - 1, value)
        return self._found[key]

    def _place(self, operand: object) -> int:
        if isinstance(operand, Size):
            assert operand.trace is self, "a size has outlived its trace"
            return operand.place
        if (key := (type(operand), operand)) not in self._found:
            self._found[key] = len(self._values)
            self._values.append(operand)
        return int(self._found[key])

    def formulas(self, results: Sequence[object]) -> Formulas:
        """The conditions so far, and the steps that they and the `results` need."""
        places = tuple(map(self._place, results))
        needed, steps = set(places), list[_Step]()
        for step in reversed(self._steps):
            if step.place in needed or step.expected is not None:
                needed.update(step.operands)
                steps.append(step)
        return Formulas(tuple(self._values[len(self.given) :]), tuple(reversed(steps)), places)


def _arithmetic(function: Callable[[Any, Any], Any]) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """The method for an operator, and that for its reflection."""

    def method(left: object, right: object) -> Any:
        if not isinstance(left, Size | numbers.Real) or not isinstance(right, Size | numbers.Real):
            return NotImplemented
        return _simplified(function, settled(left), settled(right))

    return method, lambda right, left: method(left, right)


def _simplified(function: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    """The laws that let an emitter see a plain number, or one size where there would be two."""
    if function in (operator.add, operator.mul) and _rank(left) < _rank(right):
        left, right = right, left
    if (function, known(right)) in _NEUTRAL:
        return left
    if (function, known(right)) in ((operator.mul, 0), (operator.mod, 1)) or (
        function is operator.sub and left is right
    ):
        return 0
    if function in (operator.floordiv, operator.mod) and known(left) == 0:
        return 0
    return compute(function, left, right)


_NEUTRAL = (operator.add, 0), (operator.sub, 0), (operator.mul, 1), (operator.floordiv, 1)


def _rank(value: object) -> int:
    return value.place if isinstance(value, Size) else -1


def _comparison(function: Callable[[Any, Any], bool]) -> Callable[[Size, object], bool]:
    def method(size: Size, other: object) -> bool:
        if not isinstance(other, Size | numbers.Real):
            return cast(bool, NotImplemented)
        left, right = settled(size), settled(other)
        if left is right or not (isinstance(left, Size) or isinstance(right, Size)):
            return function(0, 0) if left is right else function(left, right)
        holds = bool(size.trace.apply(function, left, right, looks=True))
        if function is (operator.eq if holds else operator.ne) and not isinstance(right, Size):
            size.is_fixed = True
        return holds

    return method


class Size:
    """An integer that is known only at the call. It is no `int`, so that nothing can look at it unseen.

    As a key it stands for itself alone, whatever its value in the example.
    """

    __slots__ = ("is_fixed", "place", "trace", "value")

    def __init__(self, trace: Trace, place: int, value: Any) -> None:
        self.trace, self.place, self.value = trace, place, value
        self.is_fixed = False  # whether a condition allows only this value

    def __index__(self) -> int:
        self.is_fixed = True
        return int(self.trace.apply(operator.index, self, looks=True))

    def __bool__(self) -> bool:
        return self != 0

    def __repr__(self) -> str:
        return str(int(self))

    def __hash__(self) -> int:
        return hash((self.place, -1))

    def __neg__(self) -> int:
        return compute(operator.neg, self)

    def __divmod__(self, other: int) -> tuple[int, int]:
        return self // other, self % other

    def __rdivmod__(self, other: int) -> tuple[int, int]:
        return other // self, other % self

    def bit_length(self) -> int:
        return compute(int.bit_length, self)

    __add__, __radd__ = _arithmetic(operator.add)
    __sub__, __rsub__ = _arithmetic(operator.sub)
    __mul__, __rmul__ = _arithmetic(operator.mul)
    __floordiv__, __rfloordiv__ = _arithmetic(operator.floordiv)
    __mod__, __rmod__ = _arithmetic(operator.mod)
    __lshift__, __rlshift__ = _arithmetic(operator.lshift)
    __rshift__, __rrshift__ = _arithmetic(operator.rshift)
    __eq__, __ne__, __lt__, __le__, __gt__, __ge__ = map(
        _comparison, (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)
    )


def settled(value: Any) -> Any:
    """The plain number for a size that can have no other value."""
    return value.value if isinstance(value, Size) and value.is_fixed else value


def known(value: object) -> int | None:
    """The value, if it is an integer that the code is being written for."""
    return value if isinstance(value := settled(value), int) else None


def divides(step: int, size: int) -> bool:
    """Whether `size` is known to be a multiple of `step`."""
    return known(size % step) == 0


def compute(function: Callable[..., int], *operands: object) -> int:
    """`function` of some numbers, which each call works out anew if any is a `Size`. It must be fit for `pickle`."""
    operands = tuple(map(settled, operands))
    size = next((each for each in operands if isinstance(each, Size)), None)
    return function(*operands) if size is None else cast(int, size.trace.apply(function, *operands))


def least(first: int, *others: int) -> int:
    return compute(min, first, *others) if any(each is not first for each in others) else first


def greatest(first: int, *others: int) -> int:
    return compute(max, first, *others) if any(each is not first for each in others) else first


def recomputed(function: Callable[..., tuple[Any, ...]], *arguments: object) -> tuple[Any, ...]:
    """`compute`, for a rule of many cases whose arguments hold sizes at any depth.

    Each integer that it returns becomes a `Size`, and any other item a condition.
    """
    sizes: dict[Size, int] = {}

    class Pickler(pickle.Pickler):
        def persistent_id(self, each: object) -> int | None:
            return sizes.setdefault(each, len(sizes)) if isinstance(each, Size) else None

    Pickler(pickled := io.BytesIO()).dump(arguments)
    if not sizes:
        return function(*arguments)
    trace = next(iter(sizes)).trace
    whole = trace.apply(_call_pickled, function, pickled.getvalue(), *sizes)
    return tuple(
        trace.apply(operator.getitem, whole, number, looks=type(item) is not int)
        for number, item in enumerate(whole.value)
    )


@functools.lru_cache(32)  # a caller tries one trace after another, and most of them ask the same
def _call_pickled(function: Callable[..., Any], arguments: bytes, *sizes: int) -> Any:
    unpickler = _Unpickler(io.BytesIO(arguments))
    unpickler.sizes = sizes
    return function(*unpickler.load())


class _Unpickler(pickle.Unpickler):
    sizes: Sequence[int]

    def persistent_load(self, number: int) -> int:
        return self.sizes[number]
