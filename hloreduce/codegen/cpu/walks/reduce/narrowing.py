"""Parts of a state that a short loop can hold in fewer bits, or update with less work."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from hloreduce.ir.nodes import Op, Region, Value
from hloreduce.ir.reduction import Order, Stage
from hloreduce.ir.types import Kind
from hloreduce.ir.views import INDEX, View

#: An 8-bit step number, and a 16-bit sum of 8-bit values, both last this many steps.
MOST_STEPS = 256

_HOLDS_IN_ORDER = {"LT": True, "LE": True, "NE": True, "GT": False, "GE": False, "EQ": False}


@dataclass(frozen=True)
class Position:
    """An index that *combine* only compares with its twin and selects, as argmax does.

    Along a loop the left one is always less, so `verdicts` settles those comparisons, and the number of the step can
    stand in for the index.
    """

    view: View
    verdicts: dict[Value, bool]


@dataclass(frozen=True)
class ByteSum:
    """A wide integer sum of 8-bit values, which 16 bits can hold."""

    signed: bool


def narrow_parts(stage: Stage, sizes: tuple[int, ...]) -> dict[int, Position | ByteSum]:
    """The parts of the stage's state that can be narrowed, by number."""
    if stage.order is Order.FOLD:
        return {}
    producers = stage.map.producers()
    parts: dict[int, Position | ByteSum] = {}
    for number, value in enumerate(stage.map.returns):
        source = producers.get(value)
        if source is not None and value.element.kind in Kind.INTEGER:
            part = _position(stage.combine, number, source, sizes) or _byte_sum(stage.combine, number, source)
            if part is not None:
                parts[number] = part
    return parts


def part_bytes(stage: Stage, parts: Mapping[int, Position | ByteSum]) -> list[int]:
    """The size of each part of the state inside a loop. A step number is as wide as the values that it goes with."""
    sizes = [2 if n in parts else value.element.dtype.itemsize for n, value in enumerate(stage.map.returns)]
    values = [size for n, size in enumerate(sizes) if not isinstance(parts.get(n), Position)]
    return [
        min(value.element.dtype.itemsize, max(values, default=1)) if isinstance(parts.get(n), Position) else sizes[n]
        for n, value in enumerate(stage.map.returns)
    ]


def _own_ops(combine: Region, number: int) -> tuple[Op, list[Op]] | None:
    """The op that makes part `number`, and the other ops that read that part, if its new value goes nowhere else."""
    pair = combine.arguments[number :: len(combine.returns)]
    result = combine.returns[number]
    maker = combine.producers().get(result)
    others = [
        *combine.returns[:number],
        *combine.returns[number + 1 :],
        *(v for op in combine.ops for v in op.operands),
    ]
    if maker is None or set(maker.operands[-2:]) != set(pair) or result in others or set(pair) & set(combine.returns):
        return None
    return maker, [op for op in combine.ops if op is not maker and set(op.operands) & set(pair)]


def _position(combine: Region, number: int, source: Op, sizes: tuple[int, ...]) -> Position | None:
    own = _own_ops(combine, number)
    if source.name != INDEX or own is None or View.of(source).last(sizes) > source.result.element.bounds[1]:
        return None
    maker, readers = own
    left, right = combine.arguments[number :: len(combine.returns)]
    if maker.name != "stablehlo.select":
        return None
    if any(op.name != "stablehlo.compare" or set(op.operands) != {left, right} for op in readers):
        return None
    verdicts = {}
    for op in readers:
        direction = op.attributes["comparison_direction"]
        mirrored = op.operands[0] is right and direction not in ("EQ", "NE")
        verdicts[op.result] = _HOLDS_IN_ORDER[direction] != mirrored
    return Position(View.of(source), verdicts)


def _byte_sum(combine: Region, number: int, source: Op) -> ByteSum | None:
    own = _own_ops(combine, number)
    if source.name != "stablehlo.convert" or own is None or own[0].name != "stablehlo.add" or own[1]:
        return None
    narrow = source.operands[0].element
    if narrow.bits > 8 or narrow.kind is Kind.FLOAT or source.result.element.bits <= 16:
        return None
    return ByteSum(narrow.kind is Kind.SIGNED)
