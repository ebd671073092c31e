"""Guards for a `scatter` or a `select_and_scatter` that XLA runs.

XLA takes in one update after another, in the operand's type, so a sum stalls and a product leaves its range.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from hloreduce.ir.builder import Builder, build_region, copy_region
from hloreduce.ir.indexing import POOLING, SCATTER, Indexing
from hloreduce.ir.nodes import Op, Value
from hloreduce.ir.rewrite import Rewriter
from hloreduce.ir.tensors import pad, slice_axis, vectorize
from hloreduce.ir.types import F32, Kind
from hloreduce.ir.views import View
from hloreduce.library.combiners import simple_monoid
from hloreduce.passes.form.scatters import pooling_with
from hloreduce.passes.form.segments import Scatter, by_elements, needs_wide_state, scatter_stage
from hloreduce.passes.laws.analysis import monoid_name
from hloreduce.passes.to_xla.walks import is_sparse, lower_segments, scatter_states


def keep_promises(op: Op, b: Rewriter) -> Sequence[Value] | None:
    """A rule that gives a float sum or product the state that a kernel would hold."""
    if op.name == POOLING:
        return _wide_pooling(op, b)
    indexing = Indexing.of(op) if op.name == SCATTER else None
    name = monoid_name(op.regions[0]) if indexing else None
    if indexing is None or name is None or not needs_wide_state(op, indexing):
        return None
    scatter, (operand, indices, updates) = Scatter(indexing), op.operands
    if scatter.has_few_windows and is_sparse(1, updates.tensor.size, operand.tensor.size, 1):
        by_elements(b, op, indexing)
        return keep_promises(b.ops.pop(), b)
    if scatter.has_form and is_sparse(scatter.batch, scatter.updates, scatter.count, scatter.width):
        return lower_segments(b, scatter.segments(b, name, exact=False))
    load = build_region((), lambda inner: [View.row_major(updates.shape).load(inner, updates)])
    stage = scatter_stage(load, name, operand.element, scatter.crowd)
    terms = vectorize(b, stage.map, (), updates.shape)
    states = scatter_states(b, stage, operand.shape, indices, terms, op.attributes)
    return vectorize(b, stage.finish, [*states, operand], operand.shape)


def _wide_pooling(op: Op, b: Builder) -> Sequence[Value] | None:
    element, sizes = op.result.element, op.attributes.get("window_dimensions", ())
    strides = op.attributes.get("window_strides", (1,) * len(sizes))
    overlaps = any(size > stride for size, stride in zip(sizes, strides, strict=False))
    if not overlaps or element.kind is not Kind.FLOAT or element.bits >= 32 or monoid_name(op.regions[1]) != "add":
        return None
    return [b.convert(pooling_with(b, op, simple_monoid("add", F32).combine), element)]


def avoid_faults(op: Op, b: Rewriter) -> Sequence[Value] | None:
    """A rule that gives the operands one more axis, where XLA would get a scatter wrong.

    XLA applies only one of the updates whose index vectors are empty, so those get an index along the new axis. It
    updates equal operands in one buffer, so each gets a second place along that axis, with a filler of its own.
    """
    if op.name != SCATTER or not all(value.tensor.is_static and value.tensor.size for value in op.results):
        return None
    count, numbers = len(op.results), op.attributes["scatter_dimension_numbers"]
    inputs, indices, updates = op.operands[:count], op.operands[count], op.operands[count + 1 :]
    may_be_equal, has_no_index = len({x.type for x in inputs}) < count, not numbers.scatter_dims_to_operand_dims
    if not may_be_equal and not has_no_index:
        return None
    if has_no_index:
        shape = (1 if axis == numbers.index_vector_dim else size for axis, size in enumerate(indices.shape))
        indices = b.constant(0, indices.element, tuple(shape))

    def moved(axes: Sequence[int]) -> tuple[int, ...]:
        return tuple(axis + 1 for axis in axes)

    def taller(x: Value, number: int) -> Value:
        filler, quiet = b.constant(sum(each.type == x.type for each in inputs[:number]), x.element), [0] * len(x.shape)
        return pad(b, b.reshape(x, (1, *x.shape)), filler, [0, *quiet], [int(may_be_equal), *quiet])

    numbers = replace(
        numbers,
        inserted_window_dims=(0, *moved(numbers.inserted_window_dims)),
        input_batching_dims=moved(numbers.input_batching_dims),
        scatter_dims_to_operand_dims=moved(numbers.scatter_dims_to_operand_dims) or (0,),
    )
    tall = [taller(x, number) for number, x in enumerate(inputs)]
    attributes, body = {**op.attributes, "scatter_dimension_numbers": numbers}, copy_region(op.regions[0])
    results = b.op(SCATTER, [*tall, indices, *updates], [x.type for x in tall], attributes, [body])
    return [b.reshape(slice_axis(b, x, 0, range(1)), x.shape[1:]) for x in results]
