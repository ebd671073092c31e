"""What the specification asks of the quantized types of an owned op."""

from __future__ import annotations

import math

from hloreduce.ir.constraints import listed, refusal
from hloreduce.ir.diagnostics import Error
from hloreduce.ir.nodes import Op
from hloreduce.ir.ops import OPS
from hloreduce.ir.types import QuantizedType, TensorType

_CONVERSIONS = {f"stablehlo.{name}" for name in ("uniform_quantize", "uniform_dequantize", "bitcast_convert")}
_MOVES = {"stablehlo.transpose": "c1", "stablehlo.broadcast_in_dim": "c6", "stablehlo.reshape": "c3"}
_COPIES = {f"stablehlo.{name}" for name in ("concatenate", "pad", "dynamic_slice", "dynamic_update_slice", "gather")}
_PER_TENSOR = _COPIES | {
    f"stablehlo.{name}"
    for name in ("slice", "iota", "reduce", "reduce_window", "sort", "scatter", "select_and_scatter")
}


def verify_quantized(op: Op) -> None:
    """`op` has met its other constraints."""
    tensors = (value.type for value in (*op.operands, *op.results) if isinstance(value.type, TensorType))
    types = [tensor.element for tensor in tensors if isinstance(tensor.element, QuantizedType)]
    if not types or op.name in _CONVERSIONS:
        return
    if op.name in ("stablehlo.dot_general", "stablehlo.convolution"):
        return _verify_product(op)
    is_elementwise, axes = OPS[op.name].elementwise, {each.axis for each in types} - {None}
    storages = {(each.storage, each.storage_range) for each in types}
    if is_elementwise and op.name != "stablehlo.convert" and len(storages) > 1:
        raise Error(f"'{op.name}' needs one storage type and range for its quantized types", op.location)
    if op.name in _COPIES and len(set(types)) > 1:
        raise refusal(
            op, f"only moves codes, so it cannot mix the quantized types of {listed(op.operands + op.results)}"
        )
    if not axes:
        return
    if op.name == "stablehlo.add":
        if len(axes) > 1 or types[-1].axis is None or types[0].axis is types[1].axis is None:
            problem = "has a per-axis result if and only if an operand is per-axis, and along the same axis"
            raise Error(f"'{op.name}' {problem} [add_c5]", op.location)
    elif op.name in _MOVES:
        if not _keeps_scales(op, *types):
            label = f"{op.name.partition('.')[2]}_{_MOVES[op.name]}"
            raise Error(f"'{op.name}' cannot turn {types[0]} into {types[1]} [{label}]", op.location)
    elif is_elementwise or op.name in _PER_TENSOR:
        raise Error(f"'{op.name}' takes quantized types with one scale, not with one along an axis", op.location)


def _verify_product(op: Op) -> None:
    """All three tensors are quantized, or only the right operand is."""
    lhs, rhs, result = (value.element for value in (*op.operands, op.result))
    if not isinstance(rhs, QuantizedType) or isinstance(lhs, QuantizedType) != isinstance(result, QuantizedType):
        raise refusal(op, "needs quantized types for both operands and the result, or for the right operand alone")
    if any(getattr(each, "expressed", each) != rhs.expressed for each in (lhs, result)):
        raise refusal(op, f"needs operands and a result that all express {rhs.expressed}")
    if isinstance(lhs, QuantizedType) and (lhs.bits, lhs.axis) != (rhs.bits, None):
        raise refusal(op, f"needs a left operand with one scale, stored in {rhs.bits} bits as the right one is")
    axis = result.axis if isinstance(result, QuantizedType) else None
    if axis is not None and rhs.axis is None:
        raise refusal(op, "can have a per-axis result only if its right operand is per-axis")
    if op.name == "stablehlo.convolution":
        numbers = op.attributes["dimension_numbers"]
        if rhs.axis not in (None, numbers.kernel_axes[1]) or axis not in (None, numbers.output_axes[1]):
            raise refusal(op, "takes per-axis types only along the output features", "c29")
    elif any(rhs.zero_points):
        raise refusal(op, "needs a right operand whose zero points are 0", "c15")
    elif rhs.axis in op.attributes["dot_dimension_numbers"].rhs_contracting_dimensions:
        raise refusal(op, "cannot contract the axis along which its right operand is quantized", "c16")


def _keeps_scales(op: Op, old: QuantizedType, new: QuantizedType) -> bool:
    """Whether each code stands for the same number after the move."""
    if old.axis is None or new.axis is None or (old.storage, old.storage_range) != (new.storage, new.storage_range):
        return False
    copies = 1
    if op.name == "stablehlo.transpose":
        follows = op.attributes["permutation"][new.axis] == old.axis
    elif op.name == "stablehlo.broadcast_in_dim":
        follows = op.attributes["broadcast_dimensions"][old.axis] == new.axis
        copies = len(new.scales) if len(old.scales) == 1 else 1
    else:
        before = math.prod(op.operands[0].shape[: old.axis]), math.prod(op.result.shape[: new.axis])
        follows = before[0] == before[1] or not op.operands[0].tensor.is_static
    return bool(follows) and (old.scales * copies, old.zero_points * copies) == (new.scales, new.zero_points)
