"""`stablehlo.reduce`, `stablehlo.reduce_window` and the normal form `hloreduce.reduction`."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import as_strided, sliding_window_view

from hloreduce.ir.diagnostics import Error, warn
from hloreduce.ir.named import reduced_shape
from hloreduce.ir.nodes import Op, Region, Value
from hloreduce.ir.reduction import INDEX, LOAD, Order, Reduction, View
from hloreduce.ir.rewrite import prune
from hloreduce.ir.types import F32, F64, Array, ElementType, Kind
from hloreduce.reference.associativity import find_counterexample
from hloreduce.reference.conversions import convert
from hloreduce.reference.elementwise import narrowed, widened
from hloreduce.reference.exact import exact_sum
from hloreduce.reference.regions import can_evaluate, evaluate_region, rounds
from hloreduce.reference.trees import in_pairs, left_fold

#: Up to this many elements, a window is folded as StableHLO's own interpreter does, rounding at every step.
SHORT_WINDOW = 32


@dataclass
class Reducer:
    """The body of one `reduce` or `reduce_window`, with its calls inlined and the values that it captures.

    `interpret` runs the body on one pair of states, for a body that holds more than owned scalar ops.
    """

    op: Op
    body: Region
    captured: Mapping[Value, Array]
    interpret: Callable[[list[Array]], list[Array]]
    exact: bool

    def run(self, operands: Sequence[Array]) -> list[Array]:
        count = len(self.op.results)
        inputs, inits = list(operands[:count]), list(operands[count:])
        if self.op.name == "stablehlo.reduce":
            dimensions = self.op.attributes["dimensions"]
        else:
            inputs = [_windows(self.op, x, init) for x, init in zip(inputs, inits, strict=True)]
            dimensions = range(inputs[0].ndim // 2, inputs[0].ndim)
        states = [self._enter(x, i) for i, x in enumerate(inputs + inits)]
        totals = self._reduce(states[count:], states[:count], dimensions)
        return [narrowed(x, r.element).reshape(r.shape) for x, r in zip(totals, self.op.results, strict=True)]

    @functools.cached_property
    def _folds_as_written(self) -> bool:
        window = self.op.attributes["window_dimensions"] if self.op.name == "stablehlo.reduce_window" else None
        short = window is not None and math.prod(window) <= SHORT_WINDOW
        return short and not self.exact and any(map(rounds, self.body.ops))

    def _accumulator(self, element: ElementType) -> ElementType:
        """The body's type is a floor: states are rounded once, at the end."""
        if element.kind is Kind.QUANTIZED:
            return F64
        widens = not self._folds_as_written and any(element == result.element for result in self.op.results)
        return F32 if widens and element.kind is Kind.FLOAT and element.bits < 32 else element

    def _enter(self, x: Array, operand: int) -> Array:
        """An input or an init, as a part of the state."""
        element = self.op.results[operand % len(self.op.results)].element
        if element.kind is Kind.QUANTIZED:
            return widened(x, self.op.operands[operand].element, self._accumulator)
        return widened(convert(x, element), element, self._accumulator)

    def _reduce(self, inits: list[Array], inputs: list[Array], dimensions: Sequence[int]) -> list[Array]:
        sums = _exact_parts(self.body, self.op) if self.exact else []
        if not can_evaluate(self.body):
            return left_fold(self._combine_one_by_one, inits, inputs, dimensions)
        counterexample = find_counterexample(self.body, self.captured)
        if counterexample is not None:
            warn(f"the body is not associative, so it runs as a left fold: {counterexample}", self.op.location)
        folds = counterexample is not None or self._folds_as_written
        totals = (left_fold if folds else in_pairs)(self._combine, inits, inputs, dimensions)
        for i in sums:
            element = self.op.results[i].element
            totals[i] = exact_sum(inputs[i], inits[i], dimensions, F64 if element.kind is Kind.QUANTIZED else element)
        return totals

    def _combine(self, left: list[Array], right: list[Array]) -> list[Array]:
        return evaluate_region(self.body, left + right, self.captured, self._accumulator)

    def _combine_one_by_one(self, left: list[Array], right: list[Array]) -> list[Array]:
        arguments = [narrowed(x, value.element) for x, value in zip(left + right, self.body.arguments, strict=True)]
        results = [np.empty(x.shape, x.dtype) for x in left]
        for point in np.ndindex(*left[0].shape):
            state = self.interpret([np.asarray(x[point]) for x in arguments])
            for result, x, value in zip(results, state, self.body.returns, strict=True):
                result[point] = widened(x, value.element, self._accumulator)
        return results


def _exact_parts(combine: Region, op: Op) -> list[int]:
    """The parts of the state that are float sums. Any other float arithmetic depends on the order, and is refused."""
    count, producers = len(combine.returns), combine.producers()
    sums = [
        i
        for i, value in enumerate(combine.returns)
        if (add := producers.get(value))
        and add.name == "stablehlo.add"
        and rounds(add)
        and set(add.operands) == set(combine.arguments[i::count])
    ]
    rest = prune(replace(combine, returns=tuple(value for i, value in enumerate(combine.returns) if i not in sums)))
    for inner in rest.walk():
        if rounds(inner):
            what = (
                "a float product"
                if inner.name == "stablehlo.multiply"
                else f"a body with {inner.name} on {inner.results[0].type}"
            )
            raise Error(f"{what} cannot be made exact: its result depends on the order", op.location)
    return sums


def _windows(op: Op, x: Array, init: Array) -> Array:
    """The windows over `x`: the result's axes, then those of one window. Padding and holes hold `init`."""
    shape, window = op.results[0].shape, op.attributes["window_dimensions"]
    if 0 in shape or not shape:
        return np.broadcast_to(init if shape else x, shape + window)
    strides, bases, dilations = (
        op.attributes.get(name, (1,) * x.ndim) for name in ("window_strides", "base_dilations", "window_dilations")
    )
    padding = op.attributes["padding"].array.tolist() if "padding" in op.attributes else [(0, 0)] * x.ndim
    for axis, (base, (low, high)) in enumerate(zip(bases, padding, strict=True)):
        if (base, low, high) != (1, 0, 0):
            size = low + max((x.shape[axis] - 1) * base + 1, 0) + high
            places = low + base * np.arange(x.shape[axis])
            inside = (places >= 0) & (places < size)
            padded = np.full((*x.shape[:axis], size, *x.shape[axis + 1 :]), init)
            padded[(slice(None),) * axis + (places[inside],)] = x.compress(inside, axis)
            x = padded
    spans = tuple((size - 1) * dilation + 1 for size, dilation in zip(window, dilations, strict=True))
    return sliding_window_view(_raw(x), spans).view(x.dtype)[
        tuple(slice(None, None, step) for step in strides + dilations)
    ]


def run_reduction(op: Op, sources: Mapping[Value, Array], exact: bool) -> list[Array]:
    """The results of a `hloreduce.reduction`. Its types are taken as they stand: its builder chose the accumulators."""
    reduction = Reduction.of(op)
    dimensions = reduction.dimensions
    kept = reduced_shape(reduction.sizes, dimensions, True)

    def over(box: tuple[int, ...], region: Region, arguments: list[Array]) -> list[Array]:
        known = {each.result: _view(each, sources, box) for each in region.ops if each.name in (LOAD, INDEX)}
        return [np.broadcast_to(x, box) for x in evaluate_region(region, arguments, known)]

    carried: list[Array] = []
    for stage in reduction.stages:

        def combine(left: list[Array], right: list[Array], region: Region = stage.combine) -> list[Array]:
            return evaluate_region(region, left + right)

        states, identity = over(reduction.sizes, stage.map, carried), [value.array for value in stage.identity]
        totals = (left_fold if stage.order is Order.FOLD else in_pairs)(combine, identity, states, dimensions)
        for i in _exact_parts(stage.combine, op) if exact else []:
            totals[i] = exact_sum(states[i], identity[i], dimensions, stage.identity[i].type.element)
        carried = over(kept, stage.finish, totals + carried)
    return [x.reshape(result.shape) for x, result in zip(carried, op.results, strict=True)]


def _view(op: Op, sources: Mapping[Value, Array], box: tuple[int, ...]) -> Array:
    """What a `load` or an `index` gives at each point of `box`."""
    view, element = View.of(op), op.result.element
    if 0 in box:
        return np.empty(box, element.dtype)
    if op.name == INDEX:
        axes = np.indices([size if stride else 1 for size, stride in zip(box, view.strides, strict=True)], sparse=True)
        numbers = view.offset + sum(stride * axis for stride, axis in zip(view.strides, axes, strict=True))
        return convert(np.asarray(numbers), element)
    flat = sources[op.operands[0]].reshape(-1)[view.offset :]
    strides = [stride * flat.strides[0] for stride in view.strides]
    return as_strided(_raw(flat), box, strides, writeable=False).view(flat.dtype)


def _raw(x: Array) -> Array:
    """`x` as bytes, for the stride tricks, which know only NumPy's own types."""
    return x.view(f"V{x.itemsize}")
