"""What can be no kernel: a form that its walk refuses, and a reduction that no pass has made a form of."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from hloreduce.ir.forms import form_of
from hloreduce.ir.indexing import POOLING, SCATTER
from hloreduce.ir.nodes import Module, Op
from hloreduce.ir.tensors import LEFT_TO_XLA
from hloreduce.passes.form.chlo_scan import CHLO_SCAN
from hloreduce.passes.form.segments import as_segments
from hloreduce.placement.cpu import CpuKernels
from hloreduce.placement.rules.reasons import Reason, Rule
from hloreduce.placement.target import Target


def refused(module: Module, target: Target, kernels: Collection[Op]) -> Iterator[tuple[Op, Reason]]:
    engine = CpuKernels(target.cpu)
    return ((op, Reason(Rule.REFUSED, (why,))) for op in kernels if (why := engine.refusal(form_of(op))))


def why_unformed(op: Op, target: Target) -> Reason | None:
    """For an op that is no form: why, if it is or stands for a reduction."""
    if LEFT_TO_XLA in op.attributes:
        return Reason.of_mark(op.attributes[LEFT_TO_XLA]) if op.attributes[LEFT_TO_XLA] else None
    if op.name in ("stablehlo.reduce", "stablehlo.reduce_window"):
        return Reason(Rule.CAPTURES if all(value.tensor.is_static for value in op.operands) else Rule.DYNAMIC)
    if op.name in (POOLING, CHLO_SCAN):
        return target.refusal or Reason(Rule.NO_FORM)
    if op.name == SCATTER and target.has_every_walk and (scatter := as_segments(op)):
        if scatter.has_form:
            return Reason(Rule.ELEMENT_TYPE, (str(op.result.element),))
        return Reason(Rule.VAST_SCATTER if scatter.indexing.takes_whole_rows else Rule.SCATTERED_WINDOWS)
    return None
