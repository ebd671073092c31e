"""Keeping a reduction as it was written, wherever XLA on a platform then keeps the promises with no guard."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence

from hloreduce.ir.attributes import Dense
from hloreduce.ir.builder import clone_region
from hloreduce.ir.layouts import layout_of
from hloreduce.ir.nodes import Module, Op, Region, Value
from hloreduce.ir.ops import LEAST_FOR_YNNPACK, SHORT_WINDOW, rounds
from hloreduce.ir.rewrite import Rewriter, rewrite, use_counts
from hloreduce.ir.tensors import LEFT_TO_XLA, scalar_constant
from hloreduce.ir.types import Kind, TensorType
from hloreduce.ir.views import View
from hloreduce.library.combiners import first_extremum
from hloreduce.passes.form.form_windows import has_kernel_types
from hloreduce.passes.form.reducer import Reducer
from hloreduce.passes.form.windows import Window
from hloreduce.passes.laws.analysis import monoid_name
from hloreduce.passes.laws.extremum import Extremum, rising_index
from hloreduce.passes.to_xla.plain import HIGHEST_RANK

REDUCE, WINDOW = "stablehlo.reduce", "stablehlo.reduce_window"
_LONGEST_RUN = 256  # XLA adds the elements of a window in a row, unless it is a scan


def leave_as_written(module: Module, reasons: Mapping[Value, str], platform: str) -> Module:
    """Mark each reduction whose first result has a reason, if XLA on `platform` keeps the promises with no guard."""
    used = use_counts(module)

    def rule(op: Op, builder: Rewriter) -> Sequence[Value] | None:
        if op.name not in (REDUCE, WINDOW) or op.results[0] not in reasons or LEFT_TO_XLA in op.attributes:
            return None
        if not has_kernel_types(op):
            return None
        reducer = Reducer.of(op, builder)
        if reducer is None:
            return None
        body = _window_body(op, reducer) if op.name == WINDOW else _body(op, reducer, builder, used)
        if body is not None and platform == "cpu":
            body = _on_cpu(op, reducer, builder, body)
        if body is None:
            return None
        inputs = [reducer.enter(builder, i, value) for i, value in enumerate(reducer.inputs)]
        inits = [reducer.init(builder, i) for i in range(len(inputs))]
        wide = [TensorType(op.results[0].shape, value.element) for value in inputs]
        attributes = {**op.attributes, LEFT_TO_XLA: reasons[op.results[0]]}
        return reducer.leave(builder, builder.op(op.name, inputs + inits, wide, attributes, [clone_region(body, {})]))

    return rewrite(module, rule)


def _body(op: Op, reducer: Reducer, builder: Rewriter, used: Collection[Value]) -> Region | None:
    """A commutative body that gives the results of the `reduce`, however often its init is applied."""
    sizes, axes = op.operands[0].shape, sorted(op.attributes["dimensions"])
    if reducer.has_scaled_part(math.prod(sizes[axis] for axis in axes)):
        return None
    if reducer.starts_from_identity:
        is_sum = monoid_name(reducer.combine) == "add" and reducer.elements[0].kind is Kind.FLOAT
        return None if is_sum and _loses_init(op, builder) else reducer.combine
    if len(op.results) != 2 or len(reducer.inputs) != 2 or reducer.elements[1] != op.operands[1].element:
        return None
    index = rising_index(builder, op.operands[1], View.row_major(sizes), sizes, axes)
    found = index and Extremum.of(reducer.combine, 0)
    if not index or not found or (op.results[0] in used and found.zeros != "first"):
        return None
    # JAX's argmax is not commutative on NaNs. Its init, at index 0, changes nothing if each row starts there.
    model = first_extremum(*(value.element for value in reducer.combine.returns), largest=found.largest)
    from_zero = index.last([size if axis not in axes else 1 for axis, size in enumerate(sizes)]) == 0
    is_idle = reducer.inits == (model.identity[0], Dense.splat(0, model.identity[1].type))
    return model.combine if from_zero and is_idle else None


def _on_cpu(op: Op, reducer: Reducer, builder: Rewriter, body: Region) -> Region | None:
    """The body for a CPU, where `plain` has the faults of YNNPACK."""
    if op.name == WINDOW and Window.of(op).is_running_sum(reducer):
        return None
    terms = op.operands[0]
    if len(op.results) > 1:  # along one axis, XLA runs it as a left fold
        return reducer.combine if len(op.attributes["dimensions"]) == 1 else body
    if terms.tensor.size < LEAST_FOR_YNNPACK:
        return body
    while (source := builder.producer(terms)) is not None and source.operands and layout_of(source):
        terms = source.operands[0]
    is_whole = terms.tensor.size >= op.operands[0].tensor.size and op.operands[0].tensor.rank <= HIGHEST_RANK
    init = reducer.inits[0]
    is_from_zero = monoid_name(body) == "add" and isinstance(init, Dense) and not any(init.data)
    return body if is_whole and (is_from_zero or terms.element.kind is not Kind.FLOAT) else None


def _loses_init(op: Op, builder: Rewriter) -> bool:
    """XLA makes a product of the sum of one element or of its copies, so that -0 never meets an init of +0."""
    terms = fewest = op.operands[0]
    while (source := builder.producer(terms)) is not None and source.operands and layout_of(source):
        terms = source.operands[0]
        fewest = min(fewest, terms, key=lambda value: value.tensor.size)
    if fewest.tensor.size == op.operands[0].tensor.size > op.result.tensor.size:
        return False
    if source is None or source.name != REDUCE or monoid_name(source.regions[0]) != "add":
        return True
    # The gradient of a broadcast sums such a sum again, which has met the init already.
    inits = {scalar_constant(builder.producer(each.operands[-1])) for each in (op, source)}
    return len(inits) > 1


def _window_body(op: Op, reducer: Reducer) -> Region | None:
    window = Window.of(op)
    if not window.suits_xla(reducer) or window.size == 1:
        return None
    if not any(map(rounds, reducer.combine.ops)):
        return reducer.combine
    if window.size <= SHORT_WINDOW:  # a left fold in the body's own types, which XLA widens if they are narrow
        return reducer.combine if reducer.elements[0].bits >= 32 else None
    is_sum = monoid_name(reducer.combine) == "add" and reducer.elements[0].kind is Kind.FLOAT
    return reducer.combine if is_sum and (window.size <= _LONGEST_RUN or window.is_scan) else None
