"""Following a view back through the ops that only move elements about."""

from __future__ import annotations

from hloreduce.ir.nodes import Op
from hloreduce.ir.views import View


def is_layout(op: Op) -> bool:
    return op.name in LAYOUT_OPS and all(value.tensor.is_static for value in op.operands + op.results)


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


LAYOUT_OPS = frozenset(f"stablehlo.{name}" for name in ("iota", "reshape", "transpose", "slice", "broadcast_in_dim"))
