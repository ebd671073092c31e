"""Arm Compute Library's `ReductionOperation` and `ReduceMean`, with its conventions.

Axes and shapes are in ACL's order, innermost first; arrays are in NumPy's. docs/reference/compat.md lists where the
answers differ from ours.
"""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from hloreduce.compat._programs import lengths, run, scan, single
from hloreduce.ir.builder import Builder
from hloreduce.ir.diagnostics import Error
from hloreduce.ir.named_op import NamedReduction, reduced_shape, require_one_of
from hloreduce.ir.nodes import Value
from hloreduce.ir.types import F32, I8, I32, I64, UI8, ElementType, Kind, TensorType
from hloreduce.runtime.arrays import as_array
from hloreduce.runtime.reduce import element_of, normalize_axes, require_fit, require_flags, require_scale

__all__ = ["reduce_mean", "reduction_operation", "validate_reduce_mean"]

_ARITHMETIC = {"sum": "sum", "sum_square": "sum_square", "mean_sum": "mean", "prod": "prod"}
_EXTREMES = ("min", "max", "arg_idx_min", "arg_idx_max")
_LAST_AXIS = 3


def reduction_operation(
    x: Any, axis: int, op: str, *, keep_dims: bool = False, quant: tuple[float, int] | None = None
) -> Any:
    """Reduce one axis, from 0 to 3.

    `op` is "sum", "sum_square", "mean_sum", "prod", "min", "max", "arg_idx_min" or "arg_idx_max". The last two give
    int32 and never keep the axis. `quant` is `(scale, zero_point)` of uint8 or int8 data, and of the result.
    """
    require_one_of("op", op, (*_ARITHMETIC, *_EXTREMES))
    require_flags(keep_dims=keep_dims)
    x = _input(x)
    parameters = _parameters("quant", quant, x)
    if not isinstance(axis, numbers.Integral) or not 0 <= int(axis) <= _LAST_AXIS:
        raise Error(f"axis is {axis!r}; expected 0 to {_LAST_AXIS}")
    if op in ("sum", "sum_square", "prod") and x.dtype.itemsize == 1 and not parameters:
        raise Error(f"{op} of {x.dtype} data needs quant, a pair (scale, zero_point)")
    return run(_operation, (op, int(axis), keep_dims and not op.startswith("arg")), x, *parameters)[0]


def reduce_mean(
    x: Any,
    axes: int | Sequence[int],
    *,
    keep_dims: bool = False,
    quant: tuple[float, int] | None = None,
    out_quant: tuple[float, int] | None = None,
) -> Any:
    """The mean over each of `axes` in turn, stored in the type of `x` after each.

    `quant` is `(scale, zero_point)` of uint8 or int8 data, and `out_quant` that of the result, by default the same. If
    they are the same each step truncates; otherwise the whole mean is rounded once, half away from zero.
    """
    require_flags(keep_dims=keep_dims)
    x = _input(x)
    axes = _mean_axes(axes, x.shape[::-1])
    source, target = _parameters("quant", quant, x), _parameters("out_quant", out_quant, x)
    if target and not source:
        raise Error("out_quant needs quant, a pair (scale, zero_point) for x")
    return run(_mean, (axes, bool(keep_dims)), x, *(source + target if target and target != source else ()))[0]


def validate_reduce_mean(
    input_shape: Sequence[int], output_shape: Sequence[int] | None, axes: int | Sequence[int], keep_dims: bool
) -> None:
    """Raise `hloreduce.Error`, with the reason, where `NEReduceMean::validate` fails. `output_shape` may be None."""
    require_flags(keep_dims=keep_dims)
    shape = _trimmed("input_shape", input_shape)
    axes = _mean_axes(axes, shape)
    if output_shape is None:
        return
    if max(axes) > _LAST_AXIS:
        raise Error(f"axes has {max(axes)}; expected at most {_LAST_AXIS}")
    expected = reduced_shape(shape, axes, keep_dims)
    if _trimmed("output_shape", output_shape) != _trimmed("output_shape", expected):
        raise Error(f"output_shape is {tuple(output_shape)}; expected {expected or (1,)}")


def _trimmed(name: str, shape: Any) -> tuple[int, ...]:
    """`shape` as ACL sees it: outermost ones do not count, down to rank 1."""
    sizes = list(lengths(name, shape))
    while sizes and sizes[-1] == 1:
        sizes.pop()
    return tuple(sizes) or (1,)


def _mean_axes(axes: Any, shape: Sequence[int]) -> tuple[int, ...]:
    dimensions = normalize_axes("axis", axes, len(_trimmed("the shape of x", shape)))
    if not dimensions:
        raise Error("axes is empty; expected at least one axis")
    return dimensions


def _input(x: Any) -> Any:
    x = as_array(x)
    element = element_of("the type of x", x.dtype)
    if element not in (I8, UI8, I32) and (element.kind is not Kind.FLOAT or element.bits < 16):
        raise Error(f"the type of x is {x.dtype}; expected a float type, int32, uint8 or int8")
    if 0 in x.shape or max(x.shape, default=0) >= 2**31:
        raise Error(f"x has shape {x.shape}; expected lengths from 1 to {2**31 - 1}")
    return x


def _parameters(name: str, pair: Any, x: Any) -> tuple[Any, ...]:
    """A scale and a zero point, in the types that ACL holds them in."""
    if pair is None:
        return ()
    if x.dtype.itemsize != 1:
        raise Error(f"{name} is for uint8 or int8 data, not for {x.dtype}")
    if not isinstance(pair, tuple | list) or len(pair) != 2 or not all(isinstance(n, numbers.Real) for n in pair):
        raise Error(f"{name} is {pair!r}; expected a pair (scale, zero_point)")
    scale = single(f"the scale of {name}", pair[0])
    require_scale(name, scale)
    require_fit(f"the zero point of {name}", element_of("the type of x", x.dtype).bounds, pair[1])
    return np.float32(scale), np.int32(pair[1])


def _operation(op: str, axis: int, keep: bool, b: Builder, x: Value, *parameters: Value) -> list[Value]:
    # Every axis past the rank is there too, with length 1.
    padded = b.reshape(x, (1,) * (axis + 1 - x.tensor.rank) + x.shape)
    axes = (padded.tensor.rank - 1 - axis,)
    if op in _EXTREMES:
        result = _extreme(b, padded, axes, largest=op.endswith("max"))[op.startswith("arg")]
    elif op == "mean_sum":
        result = _mean_step(b, padded, axes)
    elif parameters:
        result = _quantize(b, _named(b, _ARITHMETIC[op], padded, axes, F32, *parameters), x.element, *parameters)
    else:
        result = _named(b, _ARITHMETIC[op], padded, axes, x.element)
    return [b.reshape(result, reduced_shape(x.shape, [x.tensor.rank - 1 - axis], keep))]


def _mean(acl_axes: tuple[int, ...], keep: bool, b: Builder, x: Value, *parameters: Value) -> list[Value]:
    axes = [x.tensor.rank - 1 - axis for axis in acl_axes]
    result = x
    if parameters:
        result = _quantize(b, _named(b, "mean", x, axes, F32, *parameters[:2]), x.element, *parameters[2:])
    elif x.shape:
        for axis in axes:
            result = _mean_step(b, result, [axis])
    return [b.reshape(result, reduced_shape(x.shape, axes, keep))]


def _named(b: Builder, kind: str, x: Value, axes: Sequence[int], element: ElementType, *parameters: Value) -> Value:
    axes = tuple(sorted(axis for axis in axes if axis >= 0))  # a scalar's one axis is not there
    result = TensorType(reduced_shape(x.shape, axes, True), element)
    operands = dict(zip(("scale", "zero_point"), parameters, strict=False))
    return NamedReduction(kind, x, axes, (result,), operands).build(b)[0]


def _mean_step(b: Builder, x: Value, axes: Sequence[int]) -> Value:
    """The mean over one axis. That of codes is truncated toward zero, whatever the zero point."""
    if x.element.kind is Kind.FLOAT:
        return _named(b, "mean", x, axes, x.element)
    return b.convert(b.apply("divide", _named(b, "sum", x, axes, I64), x.shape[axes[0]]), x.element)


def _quantize(b: Builder, real: Value, element: ElementType, scale: Value, zero_point: Value) -> Value:
    """ACL rounds half away from zero, before it adds the zero point."""
    steps = b.apply("round_nearest_afz", b.apply("divide", real, b.broadcast(scale, real.shape)))
    return b.convert(b.apply("add", steps, b.broadcast(b.convert(zero_point, F32), real.shape)), element)


def _extreme(builder: Builder, x: Value, axes: Sequence[int], *, largest: bool) -> tuple[Value, ...]:
    """ACL starts from element 0 and compares strictly, so a leading NaN stays and any other is skipped."""

    def enter(b: Builder, element: Value, index: Value) -> list[Value]:
        if element.element.kind is Kind.FLOAT:
            skipped = b.apply("and", b.compare("NE", element, element), b.compare("GT", index, 0))
            element = b.select(skipped, -math.inf if largest else math.inf, element)
        return [element, index]

    return scan(builder, x, axes, enter, largest=largest)
