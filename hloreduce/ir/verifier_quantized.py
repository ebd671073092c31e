"""What the specification asks of the quantized types of an owned op."""

from __future__ import annotations

import math

from hloreduce.ir.diagnostics import Error
from hloreduce.ir.nodes import Op
from hloreduce.ir.ops import OPS
from hloreduce.ir.types import QuantizedType, TensorType

_CONVERSIONS = {f"stablehlo.{name}" for name in ("uniform_quantize", "uniform_dequantize", "bitcast_convert")}
_MOVES = {"stablehlo.transpose": "c1", "stablehlo.broadcast_in_dim": "c6", "stablehlo.reshape": "c3"}
_PER_TENSOR = {f"stablehlo.{name}" for name in ("slice", "iota", "reduce", "reduce_window")}


def verify_quantized(op: Op) -> None:
    """`op` has met its other constraints."""
    tensors = (value.type for value in (*op.operands, *op.results) if isinstance(value.type, TensorType))
    types = [tensor.element for tensor in tensors if isinstance(tensor.element, QuantizedType)]
    if not types or op.name in _CONVERSIONS:
        return
    is_elementwise, axes = OPS[op.name].elementwise, {each.axis for each in types} - {None}
    storages = {(each.storage, each.storage_range) for each in types}
    if is_elementwise and op.name != "stablehlo.convert" and len(storages) > 1:
        raise Error(f"'{op.name}' needs one storage type and range for its quantized types", op.location)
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
