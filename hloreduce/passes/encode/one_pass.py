"""The `one-pass` pass: a mean, and the squared deviations from it, in one reading of memory.

With `c` the first term of a row and `d = t - c`, all in f64:

    sum((t - m)^2) = sum(d^2) - sum(d)^2 / n + n * (sum(d) / n - (m - c))^2

`c` is one of the terms, so `sum(d^2)` is at most `n + 1` times the result. That cancellation costs less than the 29
bits that f64 has over f32, and the result is more accurate than that of two passes in f32.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from hloreduce.ir.builder import Builder, build_region
from hloreduce.ir.nodes import Op, Region, Value
from hloreduce.ir.parts import Part, join_parts
from hloreduce.ir.reduction import Order, Reduction, Stage
from hloreduce.ir.rewrite import cone
from hloreduce.ir.tensors import scalar_constant
from hloreduce.ir.types import F32, F64, Kind
from hloreduce.ir.views import INDEX, LOAD, View, rewrite_views, size_value
from hloreduce.library.combiners import simple_monoid
from hloreduce.passes.laws.analysis import monoid_name

# Below these counts of elements, the second pass finds its input in the cache, and is the faster way.
_LONG_ROW = 1 << 23
_LONG_COLUMN = 1 << 11
_LONGEST = 1 << 27

_KEEP_INFINITY = frozenset(f"stablehlo.{name}" for name in ("add", "multiply", "divide", "convert"))


def one_pass(reduction: Reduction) -> Reduction:
    stages = reduction.stages
    if reduction.subnormals == "keep" or math.prod(reduction.sizes) < _LONG_ROW:
        return reduction
    for number, (first, second) in enumerate(itertools.pairwise(stages)):
        found = _deviation(second) if first.order is second.order is Order.ANY else None
        if found and _is_narrow(found[0], reduction) and _leaves_cache(found[0], reduction):
            for part in first.parts:
                if _is_mean(first, part, found[1]) and _term(first, part).structure() == found[0].structure():
                    both = _joined(reduction, first, second, part, found[1])
                    return replace(reduction, stages=(*stages[:number], both, *stages[number + 2 :]))
    return reduction


def _term(stage: Stage, part: Part) -> Region:
    return cone(stage.map, stage.map.returns[part.positions[0]])


def _deviation(stage: Stage) -> tuple[Region, int] | None:
    """What computes `t`, and the position of `m` among the arguments, if the stage only sums `(t - m)^2`."""
    producers = stage.map.producers()
    square = producers.get(stage.map.returns[0]) if monoid_name(stage.combine) == "add" else None
    if square is None or square.name != "stablehlo.multiply" or square.operands[0] is not square.operands[1]:
        return None
    difference = producers.get(square.operands[0])
    if difference is None or difference.name != "stablehlo.subtract":
        return None
    term, centre = difference.operands
    if centre not in stage.map.arguments or term.element.kind is not Kind.FLOAT:
        return None
    return cone(stage.map, term), stage.map.arguments.index(centre)


def _is_mean(stage: Stage, part: Part, centre: int) -> bool:
    """Whether the stage finishes, at `centre`, with the sum in `part`, shifted and scaled by constants.

    An infinite term then makes the centre that infinity too. Only so do both ways give NaN.
    """
    producers, value = stage.finish.producers(), stage.finish.returns[centre]
    while (op := producers.get(value)) and op.result.element.kind is Kind.FLOAT:
        constants = {x: each for x in op.operands if (each := _constant(x, producers)) is not None}
        others = [x for x in op.operands if x not in constants]
        if len(others) != 1 or op.name not in _KEEP_INFINITY or not all(map(math.isfinite, constants.values())):
            return False
        if op.name != "stablehlo.add" and min(constants.values(), default=1) <= 0:
            return False
        if op.name == "stablehlo.divide" and op.operands[0] in constants:
            return False
        (value,) = others
    return monoid_name(part.combine) == "add" and value is stage.finish.arguments[part.positions[0]]


def _constant(value: Value, producers: Mapping[Value, Op]) -> float | None:
    """Of a size that is given at the call, only the sign."""
    op = producers.get(value)
    source = producers.get(op.operands[0]) if op and op.name == "stablehlo.convert" else None
    if source and source.name == INDEX and not any(View.of(source).strides):
        return float(View.of(source).offset > 0)
    return float(literal.array) if (literal := scalar_constant(op)) else None


def _is_narrow(term: Region, reduction: Reduction) -> bool:
    """Whether f64 has the bits to spare."""
    elements = [x.element for x in term.captures()] + [type_.element for type_ in reduction.result_types]
    return term.returns[0].element == F32 or (
        term.returns[0].element == F64 and all(element.bits <= 32 for element in elements)
    )


def _leaves_cache(term: Region, reduction: Reduction) -> bool:
    """For rows the answer follows from their length alone, so that a row has the same bits in any batch."""
    strides = (enumerate(View.of(op).strides) for op in term.ops if op.name == LOAD)
    moves = [(stride, axis) for each in strides for axis, stride in each if stride and reduction.sizes[axis] > 1]
    if not moves or min(moves)[1] in reduction.dimensions:
        return _LONG_ROW <= reduction.length <= _LONGEST
    return _LONG_COLUMN <= reduction.length <= _LONGEST and math.prod(reduction.sizes) >= 2 * _LONG_ROW


def _joined(reduction: Reduction, first: Stage, second: Stage, total: Part, centre: int) -> Stage:
    (position,), wide = total.positions, simple_monoid("add", F64)
    others = [part for part in first.parts if part is not total]
    kept = [i for part in others for i in part.positions]
    element, carried = first.identity[position].type.element, [value.type for value in first.map.arguments]

    def at_first_point(op: Op, view: View, b: Builder) -> Value:
        strides = (0 if axis in reduction.dimensions else stride for axis, stride in enumerate(view.strides))
        return View(view.offset, tuple(strides)).read(b, op)

    def shift(b: Builder) -> Value:
        return b.convert(b.inline(rewrite_views(_term(first, total), at_first_point), ())[0], F64)

    def map_(b: Builder, *given: Value) -> list[Value]:
        state = b.inline(first.map, given)
        term = b.convert(state[position], F64)
        deviation = b.apply("subtract", term, shift(b))
        return [term, b.apply("multiply", deviation, deviation), *(state[i] for i in kept)]

    def finish(b: Builder, terms: Value, squares: Value, *rest: Value) -> Sequence[Value]:
        state = {position: b.convert(terms, element), **dict(zip(kept, rest, strict=False))}
        between = b.inline(first.finish, [*(state[i] for i in sorted(state)), *rest[len(kept) :]])
        origin, count = shift(b), size_value(b, reduction.length, F64, len(reduction.sizes))
        offset = b.apply("divide", b.apply("subtract", terms, b.apply("multiply", origin, count)), count)
        gap = b.apply("subtract", offset, b.apply("subtract", b.convert(between[centre], F64), origin))
        excess, bias = (b.apply("multiply", b.apply("multiply", x, x), count) for x in (offset, gap))
        spread = b.apply("add", b.apply("maximum", b.apply("subtract", squares, excess), 0.0), bias)
        return b.inline(second.finish, [b.convert(spread, element), *between])

    identity = (*wide.identity * 2, *(first.identity[i] for i in kept))
    combine = join_parts([wide.combine, wide.combine, *(part.combine for part in others)])
    finished = build_region([*(each.type for each in identity), *carried], finish)
    return Stage(build_region(carried, map_), combine, finished, identity, Order.ANY)
