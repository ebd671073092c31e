"""The ways to hand an op to XLA before the normal form. It gets a mark with the reason, and passes skip it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

from hloreduce.ir.attributes import Attributes
from hloreduce.ir.nodes import Module, Op, Value
from hloreduce.ir.ops import SHORT_WINDOW
from hloreduce.ir.reduction import REDUCTION, Reduction
from hloreduce.ir.rewrite import Rewriter, rewrite
from hloreduce.ir.tensors import LEFT_TO_XLA, barrier, left_to_xla
from hloreduce.ir.types import TensorType
from hloreduce.library.combiners import identity_of
from hloreduce.passes.form.form_reductions import form_reductions
from hloreduce.passes.form.reducer import Reducer
from hloreduce.passes.form.windows import Window
from hloreduce.passes.laws.analysis import monoid_name
from hloreduce.passes.to_xla.lower import guarded, lower_reduction
from hloreduce.placement.as_written import REDUCE, WINDOW, leave_as_written
from hloreduce.placement.rules.reasons import Grade, Reason

Leave: TypeAlias = Callable[[Module, Mapping[Op, Reason]], Module]


def as_they_are(module: Module, found: Mapping[Op, Reason]) -> Module:
    """For ops that need no guard, or get theirs when the module is bound."""
    marks = _by_result(found)

    def rule(op: Op, builder: Rewriter) -> Sequence[Value] | None:
        return _marked(op, builder, marks)

    return rewrite(module, rule)


def with_guards(module: Module, found: Mapping[Op, Reason]) -> Module:
    """A reduction whose plain form would break a promise on a CPU is formed, and lowered again at once."""
    marks, by_place = _by_result(found), {op.location: str(why) for op, why in found.items()}
    staying = {op.results[0] for op in module.walk() if op.name == REDUCTION and op not in found}

    def rule(op: Op, builder: Rewriter) -> Sequence[Value] | None:
        if op.name != REDUCTION:
            return _marked(op, builder, marks)
        if op.results[0] in staying:
            return None
        reduction = Reduction.of(op)
        reduction = replace(reduction, subnormals=reduction.subnormals or "flush")  # as the plain form would
        start, results = len(builder.ops), lower_reduction(builder, reduction, "cpu")
        mark = by_place.get(op.location, next(iter(marks.values())))
        for place, each in enumerate(builder.ops[start:], start):
            if each.name in (REDUCE, WINDOW):  # one remark is enough
                builder.ops[place], mark = left_to_xla(each, mark), ""
        return barrier(builder, results, mark) if mark else results

    return rewrite(form_reductions(leave_as_written(module, marks, "cpu"), only=marks), rule)


def if_plain_on_gpu(module: Module, found: Mapping[Op, Reason]) -> Module:
    """A reduction that needs a guard there goes on to the normal form."""
    return leave_as_written(module, _by_result(found), "cuda")


def as_windows(module: Module, found: Mapping[Op, Reason]) -> Module:
    """Each `reduce_window` stays one, with a guarded body. One that XLA would get wrong goes on to the normal form."""
    marks = _by_result(found)

    def rule(op: Op, b: Rewriter) -> Sequence[Value] | None:
        if op.name != WINDOW or op.results[0] not in marks:
            return None
        window = Window.of(op)
        reducer = Reducer.of(op, b, as_written=window.size <= SHORT_WINDOW)
        if reducer is None or not window.suits_xla(reducer) or window.is_running_sum(reducer):
            return None
        wide = reducer.enter(b, 0, reducer.inputs[0])
        identity = b.literal(identity_of(monoid_name(reducer.combine) or "", wide.element))
        types, attributes = (
            [TensorType(op.result.shape, wide.element)],
            {**op.attributes, LEFT_TO_XLA: marks[op.result]},
        )
        return reducer.conclude(b, b.op(WINDOW, [wide, identity], types, attributes, [guarded(reducer.combine)]))

    return rewrite(module, rule)


def without_slower(module: Module) -> Module:
    """Take back what an earlier run of the rules has left to XLA for speed."""

    def rule(op: Op, builder: Rewriter) -> Sequence[Value] | None:
        if LEFT_TO_XLA not in op.attributes or Reason.of_mark(op.attributes[LEFT_TO_XLA]).grade is not Grade.SLOWER:
            return None
        if op.name == "stablehlo.optimization_barrier":
            return op.operands
        kept = {name: value for name, value in op.attributes.items() if name != LEFT_TO_XLA}
        builder.ops.append(replace(op, attributes=Attributes(kept)))
        return op.results

    return rewrite(module, rule)


def _by_result(found: Mapping[Op, Reason]) -> dict[Value, str]:
    """A rewrite keeps the results of an op whose operands it changes, but not the op."""
    return {op.results[0]: str(reason) for op, reason in found.items()}


def _marked(op: Op, builder: Rewriter, marks: Mapping[Value, str]) -> Sequence[Value] | None:
    if not op.results or op.results[0] not in marks or LEFT_TO_XLA in op.attributes:
        return None
    builder.ops.append(left_to_xla(op, marks[op.results[0]]))
    return op.results
