"""Reading a `chlo.scan` whose body is elementwise and associative, and whose outputs are its carries."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from hloreduce.ir.attributes import Dense
from hloreduce.ir.builder import Builder
from hloreduce.ir.nodes import Op, Region, Value
from hloreduce.ir.ops import is_elementwise, rounds
from hloreduce.ir.reduction import Order
from hloreduce.ir.rewrite import Rewriter
from hloreduce.ir.sweeps import Scan
from hloreduce.ir.tensors import is_splat
from hloreduce.ir.types import F32, ElementType, scalar
from hloreduce.ir.views import View
from hloreduce.passes.form.reducer import Reducer, repeated
from hloreduce.passes.laws.analysis import assumed_laws

CHLO_SCAN = "chlo.scan"


def read_scan(op: Op, rewriter: Rewriter, wide: ElementType) -> tuple[Reducer, Scan] | None:
    """The reducer has the carry on its left. Floats accumulate in `wide`."""
    count, axis, (body,) = len(op.operands) // 2, op.attributes["dimension"], op.regions
    inputs, inits = op.operands[:count], op.operands[count:]
    if not count or op.attributes.get("is_associative") is not True or body.returns[:count] != body.returns[count:]:
        return None
    shape = inputs[0].shape
    line = (*shape[:axis], *shape[axis + 1 :])
    is_alike = [value.type for value in op.operands] == [value.type for value in op.results]
    if not is_alike or {x.shape for x in inputs} != {shape} or {x.shape for x in inits} != {line}:
        return None
    combine = _on_scalars(body, count, rewriter)
    if combine is None:
        return None
    scalars = [value for init in inits if (value := repeated(rewriter, init)) is not None]
    plain = Op(
        "stablehlo.reduce",
        (*inputs, *(scalars if len(scalars) == count else inits)),
        op.results[:count],
        regions=(combine,),
    )
    reducer = Reducer.of(plain, rewriter, wide=wide if any(map(rounds, combine.ops)) else F32)
    scan = Scan(axis, op.attributes.get("is_reverse") is True)
    # Going back, the carry would belong on the right.
    if reducer is None or reducer.must_fold or (scan.reverse and assumed_laws(reducer.combine).order is not Order.ANY):
        return None
    others = (each for each in range(len(shape)) if each != axis)
    return reducer if len(scalars) == count else replace(reducer, init_view=View.row_major(shape, others)), scan


def _on_scalars(body: Region, count: int, rewriter: Rewriter) -> Region | None:
    """The body for one element of each slice, from (carries, inputs) to the next carries."""
    builder, values = Builder(body.return_location), {each: Value(scalar(each.element)) for each in body.arguments}
    for op in [*filter(None, map(rewriter.producer, body.captures())), *body.ops]:
        operands: Sequence[Value] = [values[value] for value in op.operands if value in values]
        if len(operands) < len(op.operands):
            return None
        if is_splat(op):
            values[op.result] = builder.literal(Dense(scalar(op.result.element), op.attributes["value"].data))
        elif op.name == "stablehlo.broadcast_in_dim" and not op.operands[0].shape:
            values[op.result] = operands[0]
        elif is_elementwise(op):
            (values[op.result],) = builder.op(op.name, operands, [scalar(op.result.element)], op.attributes)
        else:
            return None
    if not values.keys() >= set(body.returns):
        return None
    arguments = [values[value] for value in body.arguments]
    return builder.region(arguments[count:] + arguments[:count], [values[value] for value in body.returns[count:]])
