"""Reading the comparator of a `sort` as keys that it compares in turn."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hloreduce.ir.nodes import Op, Region, Value
from hloreduce.ir.ops import is_vector_op
from hloreduce.ir.rewrite import prune
from hloreduce.ir.types import KERNEL_TYPES, Kind

_MOST_KEYS = 64  # a kernel has code for each


class Key(NamedTuple):
    """A `function` of one element of each operand, which rises along a sorted row if `direction` is 1, or falls."""

    function: Region
    direction: int


def keys_of(sort: Op) -> list[Key] | None:
    """None unless the comparator is lexicographic, in total orders."""
    comparator, keys = _Comparator(sort.regions[0]), list[Key]()
    (rest,) = sort.regions[0].returns
    while len(keys) < _MOST_KEYS:
        if last := comparator.key(rest, "LT", "GT"):
            return [*keys, last]
        found = next((step for each in comparator.steps(rest) if (step := comparator.checked(*each))), None)
        if found is None:
            break
        keys, rest = [*keys, found[0]], found[1]
    return None


@dataclass(frozen=True)
class _Comparator:
    body: Region

    def _operands(self, value: Value, name: str) -> Sequence[Value]:
        op = self.body.producers().get(value)
        return op.operands if op and op.name == f"stablehlo.{name}" else ()

    def steps(self, value: Value) -> list[tuple[Value, Value, str, Value]]:
        """Each way to read `value` as: a comparison, a test for a tie and its direction, and what breaks the tie."""
        if choice := self._operands(value, "select"):
            return [(choice[2], choice[0], "EQ", choice[1]), (choice[1], choice[0], "NE", choice[2])]
        either = self._operands(value, "or")
        pairs = [(less, self._operands(other, "and")) for less, other in zip(either, either[::-1], strict=True)]
        return [(less, tie, "EQ", rest) for less, both in pairs for tie, rest in zip(both, both[::-1], strict=True)]

    def checked(self, less: Value, tie: Value, test: str, rest: Value) -> tuple[Key, Value] | None:
        key, tied = self.key(less, "LT", "GT"), self.key(tie, test)
        return (key, rest) if key and tied and _are_alike(key.function, tied.function) else None

    def key(self, value: Value, *directions: str) -> Key | None:
        """If `value` compares one function of the two sides, in one of the `directions`."""
        body, op = self.body, self.body.producers().get(value)
        if op is None or op.name != "stablehlo.compare" or op.attributes["comparison_direction"] not in directions:
            return None
        # Without a total order a NaN ties with everything, and what comes out depends on XLA's algorithm.
        if op.operands[0].element.kind is Kind.FLOAT and op.attributes.get("compare_type") != "TOTALORDER":
            return None
        for swapped in (False, True):
            left, right = (prune(Region(body.arguments[n::2], body.ops, (op.operands[n ^ swapped],))) for n in (0, 1))
            if _is_plain(left) and _is_plain(right) and _are_alike(left, right):
                return Key(left, -1 if (op.attributes["comparison_direction"] == "GT") != swapped else 1)
        return None


def _is_plain(function: Region) -> bool:
    is_scalar = all(
        (is_vector_op(op) or op.name == "stablehlo.constant") and not op.result.shape for op in function.ops
    )
    return is_scalar and not function.captures() and function.returns[0].element in KERNEL_TYPES


def _are_alike(*functions: Region) -> bool:
    """Whatever the order of their ops, which the two sides of a comparator may share."""
    numbers: dict[object, int] = {}

    def spelt(function: Region) -> int:
        found = {value: -1 - number for number, value in enumerate(function.arguments)}
        for op in function.ops:
            spelling = op.name, op.attributes, op.result.type, *map(found.get, op.operands)
            found[op.result] = numbers.setdefault(spelling, len(numbers))
        return found[function.returns[0]]

    return len(set(map(spelt, functions))) == 1
