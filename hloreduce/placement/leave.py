"""The `leave-slower` pass: handing to XLA what the cost model finds slower as a kernel.

It comes before the normal form and fusion, so that XLA gets those reductions and all around them as they were written.
Only one whose plain form would break a promise is formed, and lowered again at once with the guards that it needs.
"""

from __future__ import annotations

from collections.abc import Sequence

from hloreduce.ir.forms import FORMS, form_of
from hloreduce.ir.nodes import Module, Op, Value
from hloreduce.ir.products import FRESH_BYTES, Product
from hloreduce.ir.reduction import REDUCTION, Reduction
from hloreduce.ir.rewrite import Rewriter, rewrite
from hloreduce.ir.tensors import barrier, left_to_xla
from hloreduce.passes import LEFT_TO_XLA, lower, lower_reduction, pipeline
from hloreduce.passes.form.attention import leave_attention
from hloreduce.passes.form.form_reductions import form_reductions
from hloreduce.passes.fuse.unroll import is_thin
from hloreduce.passes.to_xla.leave import leave_as_written
from hloreduce.placement.costs import slower_as_kernels
from hloreduce.placement.cpu import CPU
from hloreduce.placement.subnormals import computes_floats, xla_flushes

_REDUCES = "stablehlo.reduce", "stablehlo.reduce_window"


def leave_slower_in_file(module: Module) -> Module:
    """Speed is no reason to lose the subnormals of a call that could keep them."""
    return leave_slower(module, may_keep=True)


def _keeps_subnormals(module: Module) -> bool:
    if any(Product.of(op) and computes_floats(op) and not is_thin(op) for op in module.walk()):
        return False
    names = pipeline("fused")
    module = lower(module, names[names.index("leave-attention") + 1 :])
    return not xla_flushes(module, {op for op in module.walk() if op.name in FORMS and not CPU.refusal(form_of(op))})


def leave_slower(module: Module, *, may_keep: bool = False) -> Module:
    module = leave_attention(module, alone_from=FRESH_BYTES)
    found = slower_as_kernels(module)
    if may_keep and any(map(computes_floats, found)) and _keeps_subnormals(module):
        found = {op: why for op, why in found.items() if not computes_floats(op)}
    if not found:
        return module
    reasons, by_place = (
        {op.results[0]: why for op, why in found.items()},
        {op.location: why for op, why in found.items()},
    )
    staying = {op.results[0] for op in module.walk() if op.name == REDUCTION and op not in found}

    def rule(op: Op, builder: Rewriter) -> Sequence[Value] | None:
        if op.name != REDUCTION:
            if not op.results or op.results[0] not in reasons or LEFT_TO_XLA in op.attributes:
                return None
            builder.ops.append(left_to_xla(op, reasons[op.results[0]]))
            return op.results
        if op.results[0] in staying:
            return None
        start, results = len(builder.ops), lower_reduction(builder, Reduction.of(op), "cpu")
        reason = by_place.get(op.location, next(iter(reasons.values())))
        for place, each in enumerate(builder.ops[start:], start):
            if each.name in _REDUCES:  # one remark is enough
                builder.ops[place], reason = left_to_xla(each, reason), ""
        return barrier(builder, results, reason) if reason else results

    return rewrite(form_reductions(leave_as_written(module, reasons, "cpu"), only=reasons), rule)
