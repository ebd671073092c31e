"""Turning the ops of a program into the forms that steps run."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from hloreduce.codegen.cpu.loops import unroll
from hloreduce.codegen.cpu.machine import Cpu
from hloreduce.codegen.cpu.walks.table import WALKS
from hloreduce.codegen.cpu.walks.walk import refusal
from hloreduce.codegen.sizes import known
from hloreduce.ir.builder import Builder, build_region
from hloreduce.ir.forms import FORMS, Form, form_of
from hloreduce.ir.indexing import LOOKUP
from hloreduce.ir.layouts import keeps_places, layout_of
from hloreduce.ir.nodes import Op, Region, Value
from hloreduce.ir.ops import is_elementwise
from hloreduce.ir.program import CONCATENATE, PROGRAM, REVERSE, UNROLLED
from hloreduce.ir.reduction import Reduction
from hloreduce.ir.rewrite import Rewriter, rewrite_region
from hloreduce.ir.types import I64, KERNEL_TYPES, scalar
from hloreduce.ir.views import View
from hloreduce.passes.fuse.producers import pull, stored_values

_MOST_SPLAT_BYTES = 256


def tuned(form: Form) -> Form:
    """A form gets its encodings once it is known to be a kernel. They would slow XLA down."""
    encoded: Form = WALKS[form.walk].tuned(form)
    return encoded


def op_refusal(op: Op, cpu: Cpu) -> str | None:
    """Why no plan can hold an op that a program may, if so."""
    if op.name in FORMS:
        form = tuned(form_of(op))
        return WALKS[form.walk].refusal(form, cpu)
    if is_unrolled(op):
        return code if isinstance(code := unroll(unrolled_region(op), cpu.traits), str) else None
    if op.name == CONCATENATE:
        return refusal(Reduction.copy_of(op.result), cpu)
    if is_renaming(op) or _is_data(op):
        return None
    if op.name == "stablehlo.bitcast_convert" and not is_elementwise(op):
        return f"no code is generated for {op.result.type}"
    return refusal(_loop_of(op), cpu)


def is_unrolled(op: Op) -> bool:
    return op.name in UNROLLED or op.name == PROGRAM


def sources_of(op: Op) -> tuple[Value, ...]:
    """What stands for the arguments of `unrolled_region`."""
    return op.operands if op.name == PROGRAM else tuple(dict.fromkeys(op.uses()))


def unrolled_region(op: Op) -> Region:
    return op.regions[0] if op.name == PROGRAM else Region(sources_of(op), (op,), op.results)


def is_renaming(op: Op) -> bool:
    """Whether the results of `op` are the memory of its operands."""
    if op.name == "stablehlo.bitcast_convert":
        return min(op.operands[0].element.bits, op.result.element.bits) >= 8
    return op.name in ("stablehlo.reshape", "stablehlo.optimization_barrier") or keeps_places(op)


def as_forms(body: Region) -> Region:
    """`body`, with nothing but forms, unrolled ops, renamings, constants, and concatenations of whole blocks of memory.

    Each other value that these need is a loop with no stage, which computes what only it reads.
    """
    body = rewrite_region(body, _join_outermost)
    producers, stored, needed = body.producers(), stored_values(body), set(body.returns)
    kept: list[Op] = []
    for op in reversed(body.ops):
        if needed.isdisjoint(op.results):
            continue
        if not (op.name in FORMS or op.name == CONCATENATE or is_unrolled(op) or is_renaming(op) or _is_data(op)):
            builder = Builder(op.location)
            if op.result.tensor.size:
                pull(_loop_of(op), producers.get, lambda x, is_repeated: not (is_repeated or x in stored)).build(
                    builder
                )
            else:
                builder.constant(0, op.result.element, op.result.shape)
            op = replace(builder.ops[0], results=op.results)
        needed.update(op.uses())
        kept.append(op)
    return replace(body, ops=tuple(reversed(kept)))


def _is_data(op: Op) -> bool:
    """Whether it is a constant that the object file should hold whole."""
    if op.name != "stablehlo.constant":
        return False
    nbytes = known(op.result.tensor.nbytes)
    is_large = nbytes is None or nbytes > _MOST_SPLAT_BYTES
    return not (is_large and op.attributes["value"].is_splat and op.result.element in KERNEL_TYPES)


def _join_outermost(op: Op, builder: Rewriter) -> Sequence[Value] | None:
    if op.name != CONCATENATE or math.prod(op.result.shape[: (axis := op.attributes["dimension"])]) == 1:
        return None
    order = [axis, *(other for other in range(op.result.tensor.rank) if other != axis)]
    joined = builder.concatenate([builder.transpose(piece, order) for piece in op.operands])
    return [builder.transpose(joined, map(order.index, range(len(order))))]


def _loop_of(op: Op) -> Reduction:
    """A splat, a layout, a `reverse` or an elementwise op, as a loop over the points of its result."""
    type_, view = op.result.tensor, layout_of(op)

    def element(b: Builder) -> Sequence[Value]:
        if op.name == "stablehlo.constant":
            return [b.constant(op.attributes["value"].elements[0], type_.element)]
        if op.name == REVERSE:
            return _reversed(b, op.operands[0], op.attributes["dimensions"])
        if view is not None and not op.operands:
            return [b.convert(view.index(b, I64), type_.element)]
        if view is not None:
            return [view.load(b, op.operands[0])]
        loads = [(View.row_major(x.shape) if x.shape else View(0, (0,) * type_.rank)).load(b, x) for x in op.operands]
        return b.op(op.name, loads, [scalar(type_.element)], op.attributes)

    return Reduction(type_.shape, (), (), (type_,), build_region((), element, op.location))


def _reversed(b: Builder, x: Value, axes: Sequence[int]) -> Sequence[Value]:
    """No stride is negative, so the reversed axes give the row of a lookup, and the others its column."""
    strides = View.row_major(x.shape).strides
    turned = View(0, tuple(stride * (axis in axes) for axis, stride in enumerate(strides)))
    others = View(0, tuple(stride * (axis not in axes) for axis, stride in enumerate(strides)))
    last = turned.last(x.shape)
    operands = x, b.apply("subtract", last, turned.index(b, I64)), others.index(b, I64)
    return b.op(LOOKUP, operands, [scalar(x.element)], {"last": last, "step": 1})
