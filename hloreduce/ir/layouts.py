"""Following a view back through the ops that only move elements about."""

from __future__ import annotations

from hloreduce.ir.nodes import Op
from hloreduce.ir.ops import is_static
from hloreduce.ir.views import View


def is_layout(op: Op) -> bool:
    return op.name in LAYOUT_OPS and is_static(op)


def layout_of(op: Op) -> View | None:
    """For each point of the result, the number of the operand's element that lands there; or an iota's own value."""
    if not is_layout(op):
        return None
    shape = op.result.shape
    if op.name == "stablehlo.iota":
        return View.row_major(shape, [op.attributes["iota_dimension"]])
    if op.name == "stablehlo.reshape":
        return View.row_major(shape)
    source = op.operands[0].shape
    strides = View.row_major(source).strides
    if op.name == "stablehlo.transpose":
        return View(0, tuple(strides[axis] for axis in op.attributes["permutation"]))
    if op.name == "stablehlo.slice":
        offset = sum(start * stride for start, stride in zip(op.attributes["start_indices"], strides, strict=True))
        return View(
            offset, tuple(step * stride for step, stride in zip(op.attributes["strides"], strides, strict=True))
        )
    moving = {axis: strides[i] for i, axis in enumerate(op.attributes["broadcast_dimensions"]) if source[i] > 1}
    return View(0, tuple(moving.get(axis, 0) for axis in range(len(shape))))


def keeps_places(op: Op) -> bool:
    """Whether `op` is a layout whose result has all the elements of its operand, in the same order."""
    view = layout_of(op)
    if view is None or [x.tensor.size for x in op.operands] != [op.result.tensor.size]:
        return False
    steps = zip(op.result.shape, view.strides, View.row_major(op.result.shape).strides, strict=True)
    return all(size == 1 or given == plain for size, given, plain in steps)


LAYOUT_OPS = frozenset(f"stablehlo.{name}" for name in ("iota", "reshape", "transpose", "slice", "broadcast_in_dim"))
