"""MIOpen's `miopenReduceTensor`, with its conventions. docs/reference/compat.md lists where they differ from ours."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from hloreduce.compat._programs import lengths, run, scan, single
from hloreduce.ir.builder import Builder
from hloreduce.ir.diagnostics import Error
from hloreduce.ir.named_op import require_one_of
from hloreduce.ir.nodes import Value
from hloreduce.ir.types import F64, ElementType, Kind
from hloreduce.runtime.arrays import as_array
from hloreduce.runtime.reduce import element_of, reduce, require_flags

__all__ = ["reduce_tensor"]

_ARITHMETIC = {"add": "sum", "mul": "prod", "avg": "mean", "norm1": "norm1", "norm2": "norm2"}
_EXTREMES = ("min", "max", "amax")
_MAX_RANK = 6


def reduce_tensor(
    x: Any,
    out_shape: Sequence[int],
    op: str,
    *,
    comp_type: Any = None,
    propagate_nan: bool = False,
    indices: bool = False,
    alpha: float = 1,
    beta: float = 0,
    prior: Any = None,
) -> Any:
    """`alpha * op(x) + beta * prior`, over the axes on which `out_shape` is 1.

    `op` is "add", "mul", "min", "max", "amax", "avg", "norm1" or "norm2". `comp_type` is the least float type to
    compute in. min, max and amax skip NaN unless `propagate_nan` is set, and then report the last. With `indices`, the
    result is `(values, indices)`, where an int32 index counts the reduced axes in row-major order. The other ops have
    no indices, and give `(values, None)`.
    """
    require_one_of("op", op, (*_ARITHMETIC, *_EXTREMES))
    require_flags(propagate_nan=propagate_nan, indices=indices)
    x = as_array(x)
    out_shape = lengths("out_shape", out_shape)
    axes = _reduced_axes(x.shape, out_shape)
    element = _float_type("the type of x", x.dtype)
    compute = element if comp_type is None else _float_type("comp_type", comp_type)
    alpha, beta = single("alpha", alpha), single("beta", beta)
    prior = _prior(prior, out_shape, beta)

    if op in _ARITHMETIC:
        kind = _ARITHMETIC[op]
        values = reduce(x, kind, axes, keepdims=True, compute_dtype=comp_type, alpha=alpha, beta=beta, prior=prior)
        return (values, None) if indices else values
    if math.prod(x.shape[axis] for axis in axes) >= 2**31:
        raise Error(f"out_shape reduces more elements of {x.shape} than {op}'s 32-bit index can count")
    scales = [np.float32(alpha), *([np.float32(beta), prior] if beta else [])]
    values, positions = run(_extreme, (op, axes, bool(propagate_nan), compute), x, *scales)
    return (values, positions) if indices else values


def _float_type(name: str, dtype: Any) -> ElementType:
    element = element_of(name, dtype)
    if element.kind is not Kind.FLOAT or element.bits < 16:
        raise Error(f"{name} is {element.dtype}; expected float16, bfloat16, float32 or float64")
    return element


def _reduced_axes(shape: tuple[int, ...], out_shape: tuple[int, ...]) -> tuple[int, ...]:
    if not 1 <= len(shape) <= _MAX_RANK or 0 in shape:
        raise Error(f"x has shape {shape}; expected 1 to {_MAX_RANK} axes, none of them empty")
    if len(out_shape) != len(shape):
        raise Error(f"out_shape is {out_shape!r}; expected {len(shape)} lengths, one for each axis of x")
    for axis, (length, whole) in enumerate(zip(out_shape, shape, strict=True)):
        if length not in (1, whole):
            raise Error(f"out_shape has length {length!r} on axis {axis}; expected 1 or {whole}")
    if 1 not in out_shape:
        raise Error(f"out_shape is {out_shape!r}; expected a length of 1 on at least one axis")
    return tuple(axis for axis, length in enumerate(out_shape) if length == 1)


def _prior(prior: Any, shape: tuple[int, ...], beta: float) -> Any:
    if beta == 0:
        return None
    prior = None if prior is None else as_array(prior)
    if prior is None or prior.shape != shape:
        raise Error(f"beta is not 0, so prior must be an array of shape {shape}")
    element_of("the type of prior", prior.dtype)
    return prior


def _extreme(
    op: str,
    axes: tuple[int, ...],
    propagate_nan: bool,
    compute: ElementType,
    builder: Builder,
    x: Value,
    *scales: Value,
) -> list[Value]:
    """MIOpen starts from a finite value at index 0, and takes only an element that beats it strictly."""
    finite = max(float(element.finfo.max) for element in (x.element, compute))
    start = {"min": finite, "max": -finite, "amax": 0.0}[op]
    largest = op != "min"

    def enter(b: Builder, element: Value, index: Value) -> list[Value]:
        element = b.apply("abs", element) if op == "amax" else element
        is_nan = b.compare("NE", element, element)
        if propagate_nan:  # the complement of an index puts the last NaN first
            return [element, b.select(is_nan, b.apply("not", index), index)]
        return [b.select(is_nan, -math.inf if largest else math.inf, element), index]

    winner, index = scan(builder, x, axes, enter, largest=largest)
    b, value = builder, builder.convert(winner, F64)
    unbeaten = b.compare("LE" if largest else "GE", value, start)
    index = b.select(unbeaten, 0, b.apply("maximum", index, b.apply("not", index)))
    alpha, *blend = (b.broadcast(b.convert(each, F64), value.shape, range(each.tensor.rank)) for each in scales)
    value = b.apply("multiply", alpha, b.select(unbeaten, start, value))
    if blend:
        value = b.apply("add", value, b.apply("multiply", *blend))
    return [b.convert(value, x.element), index]
