"""The `form-argmax` pass, for the argmax and argmin of torch-mlir and TensorFlow.

Their body keeps `a` if `a >= b`, which is false when either is NaN. That is not associative, so its meaning is the left
fold, which forgets all that came before a NaN. Two stages in any order give the same: one finds the last NaN, and the
other the first extremum after it.
"""

from __future__ import annotations

from collections.abc import Sequence

from hloreduce.ir.builder import Builder, build_region
from hloreduce.ir.nodes import Module, Op, Value
from hloreduce.ir.ops import is_static
from hloreduce.ir.reduction import Order, Reduction, Stage
from hloreduce.ir.rewrite import Rewriter, rewrite
from hloreduce.ir.tensors import LEFT_TO_XLA
from hloreduce.ir.types import I32, I64, Kind, scalar
from hloreduce.ir.views import View
from hloreduce.library.combiners import first_extremum, simple_monoid
from hloreduce.passes.form.reducer import Reducer
from hloreduce.passes.laws.extremum import Extremum, rising_index
from hloreduce.passes.prepare.canonicalize import simplify


def form_argmax(module: Module) -> Module:
    return rewrite(module, _rule)


def _rule(op: Op, rewriter: Rewriter) -> Sequence[Value] | None:
    if op.name != "stablehlo.reduce" or len(op.results) != 2 or LEFT_TO_XLA in op.attributes:
        return None
    value, whole = int(op.results[1].element.kind is Kind.FLOAT), op.operands[0].tensor
    axes, source = tuple(sorted(op.attributes["dimensions"])), op.operands[1 - value]
    if not is_static(op) or not whole.size:
        return None
    index = rising_index(rewriter, source, View.row_major(whole.shape), whole.shape, axes)
    place = View.row_major(whole.shape, axes)
    if index is None or any(index.strides[axis] != place.strides[axis] for axis in axes if whole.shape[axis] > 1):
        return None
    # A cheap test comes first, since JAX's own argmax has this shape too, and looks for NaN by `a != a`.
    if any(len(set(each.operands)) < len(each.operands) for each in op.regions[0].ops):
        return None
    reducer = Reducer.of(op, rewriter)
    if reducer is None or reducer.fault is None or len(reducer.inputs) != 2:
        return None
    found = Extremum.of(reducer.combine, value, restarts=True)
    if found is None or found.zeros != "first" or source.element != reducer.combine.returns[1 - value].element:
        return None
    return _two_stages(reducer, value, axes, index, found).build(rewriter)


def _two_stages(reducer: Reducer, value: int, axes: tuple[int, ...], index: View, found: Extremum) -> Reduction:
    sizes, (element, declared) = (
        reducer.inputs[0].shape,
        (reducer.combine.returns[i].element for i in (value, 1 - value)),
    )
    place = View.row_major(sizes, axes)
    counter = I32 if place.last(sizes) < 2**31 - 1 else I64
    latest, best = simple_monoid("maximum", counter), first_extremum(element, counter, largest=found.largest)

    def load(b: Builder) -> Value:
        return reducer.enter(b, value, View.row_major(sizes).load(b, reducer.inputs[value]))

    def nan_place(b: Builder) -> list[Value]:
        x = load(b)
        return [b.select(b.compare("NE", x, x), place.index(b, counter), -1)]

    def start(b: Builder, last_nan: Value) -> list[Value]:
        """The first point that counts, and whether the init does. A NaN at the very end is the result."""
        return [b.apply("minimum", b.apply("add", last_nan, 1), place.last(sizes)), b.compare("LT", last_nan, 0)]

    def candidate(b: Builder, first: Value, _: Value) -> list[Value]:
        """The place stays a plain index, which a kernel knows to rise."""
        at = place.index(b, counter)
        return [b.select(b.compare("GE", at, first), load(b), b.literal(best.identity[0])), at]

    def finish(b: Builder, extreme: Value, at: Value, first: Value, has_init: Value) -> list[Value]:
        at = b.convert(b.apply("maximum", at, first), declared)  # a point that does not count wins only a tie of all
        base = View(index.offset, tuple(0 if axis in axes else stride for axis, stride in enumerate(index.strides)))
        state = [extreme, b.apply("add", base.index(b, declared), at)][:: -1 if value else 1]
        with_init = b.inline(reducer.combine, [*(reducer.init(b, i, len(sizes)) for i in range(2)), *state])
        return reducer.leave(b, [b.select(has_init, *pair) for pair in zip(with_init, state, strict=True)])

    starts = build_region([scalar(counter)], start)
    carried = [each.type for each in starts.returns]
    finishes = simplify(build_region([scalar(element), scalar(counter), *carried], finish))
    stages = (
        Stage(build_region((), nan_place), latest.combine, starts, latest.identity, Order.ANY),
        Stage(simplify(build_region(carried, candidate)), best.combine, finishes, best.identity, Order.ANY),
    )
    return Reduction(sizes, axes, stages, reducer.result_types)
