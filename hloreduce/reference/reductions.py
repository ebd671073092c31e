"""`stablehlo.reduce`, `stablehlo.reduce_window` and the normal form `hloreduce.reduction`."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import as_strided

from hloreduce.ir.diagnostics import Error, warn
from hloreduce.ir.indexing import LOOKUP
from hloreduce.ir.named_op import reduced_shape
from hloreduce.ir.nodes import Op, Region, Value
from hloreduce.ir.ops import SHORT_WINDOW, rounds
from hloreduce.ir.padding import GUARD_ATTRIBUTES, PADDED_LOAD
from hloreduce.ir.reduction import Order, Reduction
from hloreduce.ir.rewrite import cone, prune
from hloreduce.ir.sweeps import Scan, Slide
from hloreduce.ir.types import F32, F64, Array, ElementType, Kind
from hloreduce.ir.views import INDEX, LOAD, View
from hloreduce.reference.associativity import find_counterexample
from hloreduce.reference.conversions import convert
from hloreduce.reference.elementwise import narrowed, widened
from hloreduce.reference.exact import exact_sum
from hloreduce.reference.moves import raw, windows
from hloreduce.reference.products import Exponents
from hloreduce.reference.regions import can_evaluate, evaluate_region
from hloreduce.reference.scans import cumulative_axis, running
from hloreduce.reference.trees import in_pairs, left_fold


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
        elif self._scan is None:
            inputs = [windows(_slides(self.op), x, init) for x, init in zip(inputs, inits, strict=True)]
            dimensions = range(inputs[0].ndim // 2, inputs[0].ndim)
        states = [self._enter(x, i) for i, x in enumerate(inputs + inits)]
        inits, inputs = self._exponents.enter(states[count:]), self._exponents.enter(states[:count])
        totals = self._exponents.leave(
            self._accumulate(inits, inputs, self._scan) if self._scan else self._reduce(inits, inputs, dimensions)
        )
        return [narrowed(x, r.element).reshape(r.shape) for x, r in zip(totals, self.op.results, strict=True)]

    @functools.cached_property
    def _exponents(self) -> Exponents:
        return Exponents.of(self.body) if can_evaluate(self.body) else Exponents(())

    @functools.cached_property
    def _folds_as_written(self) -> bool:
        window = self.op.attributes["window_dimensions"] if self.op.name == "stablehlo.reduce_window" else None
        short = window is not None and math.prod(window) <= SHORT_WINDOW
        return short and not self.exact and any(map(rounds, self.body.ops))

    @functools.cached_property
    def _scan(self) -> Scan | None:
        """The scan that the windows make up, if they may share their work."""
        is_exact_sum = self.exact and any(map(rounds, self.body.ops))
        if self.op.name == "stablehlo.reduce" or self._folds_as_written or is_exact_sum or not can_evaluate(self.body):
            return None
        scan = cumulative_axis(_slides(self.op))
        return scan if scan and find_counterexample(self.body, self.captured) is None else None

    def _accumulate(self, inits: list[Array], inputs: list[Array], scan: Scan) -> list[Array]:
        """Each window holds a run of the inputs, and as many inits as there are elements left over."""
        axis, shape = scan.axis, inputs[0].shape
        line = tuple(size if each == axis else 1 for each, size in enumerate(shape))
        powers = running(self._combine, [np.broadcast_to(x, line) for x in inits], Scan(axis))
        runs = running(self._combine, inputs, scan)
        if not scan.reverse:
            return self._combine([np.flip(x, axis) for x in powers], runs)
        unpadded = self._combine(inits, runs)
        padded = self._combine(unpadded, [np.roll(x, 1, axis) for x in powers])
        is_first = np.arange(shape[axis]).reshape(line) == 0
        return [np.where(is_first, *pair) for pair in zip(unpadded, padded, strict=True)]

    def _accumulator(self, element: ElementType) -> ElementType:
        """The body's type is a floor: states are rounded once, at the end."""
        if element.kind is Kind.QUANTIZED:
            return F64
        return self._wider.get(element, element)

    @functools.cached_property
    def _wider(self) -> dict[ElementType, ElementType]:
        """The accumulator of each result type that is too narrow to be its own."""
        wide = F64 if self._scan and any(map(rounds, self.body.ops)) else F32
        elements = [] if self._folds_as_written else [result.element for result in self.op.results]
        return {element: wide for element in elements if element.kind is Kind.FLOAT and element.bits < wide.bits}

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
        def plain(left: list[Array], right: list[Array]) -> list[Array]:
            return evaluate_region(self.body, left + right, self.captured, self._accumulator)

        return self._exponents.around(plain)(left, right)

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


def _slides(op: Op) -> list[Slide]:
    rank = op.operands[0].tensor.rank
    names = "window_dimensions", "window_strides", "window_dilations", "base_dilations"
    lows = op.attributes["padding"].array[:, 0].tolist() if "padding" in op.attributes else [0] * rank
    columns = op.results[0].shape, op.operands[0].shape, *(op.attributes.get(name, (1,) * rank) for name in names), lows
    return [Slide(*row) for row in zip(*columns, strict=True)]


def run_reduction(op: Op, sources: Mapping[Value, Array], exact: bool) -> list[Array]:
    """The results of a `hloreduce.reduction`. Its types are taken as they stand: its builder chose the accumulators."""
    reduction = Reduction.of(op)
    dimensions = reduction.dimensions
    kept = reduced_shape(reduction.sizes, dimensions, True)
    over = functools.partial(over_box, sources=sources)

    carried: list[Array] = []
    for stage in reduction.stages:

        def combine(left: list[Array], right: list[Array], region: Region = stage.combine) -> list[Array]:
            return evaluate_region(region, left + right)

        states, identity = over(reduction.map_sizes, stage.map, carried), [value.array for value in stage.identity]
        sums, folds = _exact_parts(stage.combine, op) if exact else [], stage.order is Order.FOLD
        if isinstance(reduction.sweep, Scan) and not sums:
            totals = running(combine, states, reduction.sweep, identity, folds=folds)
        else:
            if reduction.sweep:
                states = [windows(reduction.slides, *pair) for pair in zip(states, identity, strict=True)]
                dimensions = tuple(range(len(kept), 2 * len(kept)))
            first = None if reduction.sweep else identity
            totals = (
                left_fold(combine, first, states, dimensions)
                if folds
                else in_pairs(combine, identity, states, dimensions)
            )
        for i in sums:
            totals[i] = exact_sum(states[i], identity[i], dimensions, stage.identity[i].type.element)
        carried = over(kept, stage.finish, [x.reshape(kept) for x in totals] + carried)
    if reduction.emit is not None:
        carried = carried[: reduction.reduced_count] + over(reduction.sizes, reduction.emit, carried)
    return [x.reshape(result.shape) for x, result in zip(carried, op.results, strict=True)]


def over_box(
    box: tuple[int, ...], region: Region, arguments: list[Array], sources: Mapping[Value, Array]
) -> list[Array]:
    """What a region returns at each point of `box`."""
    known = {each.result: _view(each, sources, box) for each in region.ops if each.name in (LOAD, INDEX)}
    for op in (each for each in region.ops if each.name == LOOKUP):
        row, column = evaluate_region(cone(region, *op.operands[1:]), [], known)
        row = np.minimum(np.maximum(row, 0).astype(np.uint64), op.attributes["last"]).astype(np.int64)
        known[op.result] = np.asarray(sources[op.operands[0]].reshape(-1)[row * op.attributes["step"] + column])
    for op in (each for each in region.ops if each.name == PADDED_LOAD):
        known[op.result] = _padded(op, sources[op.operands[0]], *(known[index] for index in op.operands[1:]))
    return [np.broadcast_to(x, box) for x in evaluate_region(region, arguments, known)]


def _padded(op: Op, source: Array, number: Array, *places: Array) -> Array:
    inside = np.asarray(True)
    for place, extent, low, base, step in zip(places, *(op.attributes[name] for name in GUARD_ATTRIBUTES), strict=True):
        point, hole = np.divmod(place - low, base)
        inside, number = inside & (point >= 0) & (point < extent) & (hole == 0), number + point * step
    return np.where(inside, source.reshape(-1)[np.where(inside, number, 0)], np.zeros((), source.dtype))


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
    return as_strided(raw(flat), box, strides, writeable=False).view(flat.dtype)
