"""Restating a reduction so that each axis of each operand is an axis of its box, which is how a mesh sees arrays."""

from __future__ import annotations

from dataclasses import dataclass

from hloreduce.ir.builder import Builder
from hloreduce.ir.nodes import Op, Value
from hloreduce.ir.reduction import Reduction
from hloreduce.ir.tensors import read_view
from hloreduce.ir.views import INDEX, LOAD, View


@dataclass(frozen=True)
class Aligned:
    """A reduction whose loads each read a whole operand. `axes` gives the box axis of each axis of each operand.

    Its results have the shape of their axes.
    """

    reduction: Reduction
    axes: dict[Value, tuple[int, ...]]


def align(builder: Builder, reduction: Reduction) -> Aligned:
    """Append the reshapes and slices that the aligned reduction reads. XLA carries shardings through them."""
    while (cut := _find_cut(reduction)) is not None:
        reduction = reduction.refine(cut)
    sizes = reduction.sizes
    operands: dict[tuple[Value, View], Value] = {}
    axes: dict[Value, tuple[int, ...]] = {}

    def rule(op: Op, view: View, inner: Builder) -> Value:
        if op.name == INDEX:
            return view.read(inner, op)
        key = op.operands[0], view
        if key not in operands:
            moving = [axis for axis, size in enumerate(sizes) if size > 1 and view.strides[axis]]
            moving.sort(key=lambda axis: -view.strides[axis])
            own = View(view.offset, tuple(view.strides[axis] for axis in moving))
            tensor = read_view(builder, op.operands[0], own, [sizes[axis] for axis in moving])
            # One tensor may be read along different axes, and each reading is sharded in its own way.
            operands[key] = builder.op("stablehlo.reshape", [tensor], [tensor.type])[0] if tensor in axes else tensor
            axes[operands[key]] = tuple(moving)
        return View.whole(sizes, axes[operands[key]]).load(inner, operands[key])

    return Aligned(reduction.with_views(rule).with_box_shapes(), axes)


def _find_cut(reduction: Reduction) -> tuple[int, ...] | None:
    """Finer sizes, if a box axis runs across two axes of a source or a result."""
    loads = [op for region in reduction.regions for op in region.ops if op.name == LOAD]
    readings = [(op.operands[0].shape, View.of(op)) for op in loads]
    results = zip(reduction.result_types, reduction.result_axes, strict=True)
    readings += [(type_.shape, View.row_major(reduction.sizes, axes)) for type_, axes in results]
    for shape, view in readings:
        for axis, (size, stride) in enumerate(zip(reduction.sizes, view.strides, strict=True)):
            for edge in View.row_major(shape).strides:
                if stride < edge < stride * size and edge % stride == 0 and stride * size % edge == 0:
                    return (
                        *reduction.sizes[:axis],
                        stride * size // edge,
                        edge // stride,
                        *reduction.sizes[axis + 1 :],
                    )
    return None
