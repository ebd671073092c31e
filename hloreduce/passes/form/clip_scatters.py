"""The `clip-scatters` pass, for update windows that may lie partly outside the operand.

The specification updates the part inside, and XLA drops the whole window. With the operand padded, both agree.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from hloreduce.ir.builder import copy_region
from hloreduce.ir.indexing import SCATTER, Indexing
from hloreduce.ir.nodes import Module, Op, Value
from hloreduce.ir.rewrite import Rewriter, rewrite
from hloreduce.ir.tensors import pad, scalar_constant
from hloreduce.ir.types import I64
from hloreduce.passes.form.reducer import repeated
from hloreduce.passes.form.segments import index_components


def clip_scatters(module: Module) -> Module:
    if not any(op.name == SCATTER for op in module.walk()):
        return module
    return rewrite(module, lambda op, builder: _clipped(op, builder) if op.name == SCATTER else None)


def _clipped(op: Op, b: Rewriter) -> Sequence[Value] | None:
    count = len(op.results)
    inputs, indices, updates = op.operands[:count], op.operands[count], op.operands[count + 1 :]
    indexing = Indexing.of(replace(op, operands=(inputs[0], indices, updates[0]), results=op.results[:1]))
    if indexing is None or all(indexing.extents[axis] == 1 for axis in indexing.indexed):
        return None
    shape, margins, starts = inputs[0].shape, [0] * inputs[0].tensor.rank, []
    for axis, start in zip(indexing.indexed, index_components(b, indexing), strict=True):
        known = (one := repeated(b, start)) and scalar_constant(b.producer(one))
        is_inside = known and 0 <= int(known.array) <= shape[axis] - indexing.extents[axis]
        margins[axis] = 0 if is_inside else indexing.extents[axis] - 1
        within = b.apply("minimum", start, min(shape[axis], start.element.bounds[1]))  # so that nothing wraps
        moved = b.apply("add", b.convert(within, I64), margins[axis])
        starts.append(b.reshape(moved, (*start.shape[: indexing.vector_axis], 1, *start.shape[indexing.vector_axis :])))
    if not any(margins):
        return None
    padded = [pad(b, x, b.constant(0, x.element), margins, margins) for x in inputs]
    operands = *padded, b.concatenate(starts, indexing.vector_axis), *updates
    results = b.op(SCATTER, operands, [x.type for x in padded], op.attributes, [copy_region(op.regions[0])])
    return [b.slice(x, [range(low, low + size) for low, size in zip(margins, shape, strict=True)]) for x in results]
