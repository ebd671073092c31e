"""What JAX's transformations need of a named reduction: a form to differentiate, and a form with a batch axis."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp

from hloreduce.ir.named_op import POSITIONS, QUANTILES, TRUTHS, NamedReduction, reduced_shape
from hloreduce.ir.nodes import Value
from hloreduce.ir.types import Kind, TensorType


def batch(
    named: NamedReduction,
    compile_: Callable[[NamedReduction], Callable[..., Sequence[Any]]],
    arrays: Sequence[Any],
    mapped: Sequence[bool],
) -> Sequence[Any] | None:
    """One reduction with one more kept axis, for arrays of which those `mapped` have a new leading axis."""
    if not mapped[0] or any(name == "q" and each for name, each in zip(named.operands, mapped[1:], strict=True)):
        return None
    x, *operands = arrays
    for i, name in enumerate(named.operands):
        if mapped[i + 1]:
            rank = named.input.tensor.rank if name == "where" else named.result_types[0].rank
            operands[i] = jnp.expand_dims(operands[i], range(1, rank + 2 - operands[i].ndim))
    front = len(named.leading)
    values = zip(named.operands.items(), operands, strict=True)
    larger = replace(
        named,
        input=Value(TensorType(x.shape, named.input.element)),
        dimensions=tuple(axis + 1 for axis in named.dimensions),
        result_types=tuple(
            TensorType((*t.shape[:front], x.shape[0], *t.shape[front:]), t.element) for t in named.result_types
        ),
        operands={name: Value(TensorType(array.shape, value.element)) for (name, value), array in values},
    )
    results = compile_(larger)(x, *operands)
    return [jnp.moveaxis(results[0], 1, 0)] if front else results


def in_jax_numpy(named: NamedReduction, x: Any, *arrays: Any) -> list[Any]:
    """The same function as `named`, for its derivative alone. Results that have none are zeros."""
    results = [jnp.zeros(type_.shape, type_.element.dtype) for type_ in named.result_types]
    result = named.result_types[0]
    if result.element.kind not in Kind.FLOAT | Kind.COMPLEX or named.kind in POSITIONS + TRUTHS:
        return results
    is_complex = named.input.element.kind is Kind.COMPLEX
    real: Any = jnp.float64 if 64 in (result.element.bits, named.input.element.bits) else jnp.float32
    real = x.dtype if is_complex else real
    kept = reduced_shape(x.shape, named.dimensions, True)
    given = dict(zip(named.operands, arrays, strict=True))
    mask: Any = jax.lax.broadcast_to_rank(given.pop("where"), x.ndim) if "where" in given else True
    q = given.pop("q", 0.5)
    given = {name: jnp.broadcast_to(value.astype(real), result.shape).reshape(kept) for name, value in given.items()}

    x = x.astype(real)
    if "scale" in given:
        x = (x - given["zero_point"]) * given["scale"]
    if named.nan == "omit":
        mask = mask & ~jnp.isnan(x)
    if named.kind in QUANTILES:
        value = _quantile(named, x, mask, q)
    elif is_complex and named.kind in ("min", "max"):
        value = _complex_extreme(named, x, mask)
    else:
        is_of_sizes = is_complex and named.kind in ("norm1", "norm2", "sum_square", "absmax")
        value = _value(
            named,
            jnp.abs(x if mask is True else jnp.where(mask, x, 0)) if is_of_sizes else x,
            mask,
            given.get("initial"),
        )
    if "alpha" in given:
        value = value * given["alpha"]
    if "beta" in given:
        unread = (given["beta"] == 0) & ~jnp.isfinite(given["prior"])
        value = value + given["beta"] * jnp.where(unread, 0, given["prior"])
    return [value.reshape(result.shape).astype(result.element.dtype), *results[1:]]


def _quantile(named: NamedReduction, x: Any, mask: Any, q: Any) -> Any:
    if not named.length:
        return jnp.full(named.result_types[0].shape, jnp.nan)
    return jnp.nanquantile(jnp.where(mask, x, jnp.nan), jnp.asarray(q, x.dtype), named.dimensions)


def _complex_extreme(named: NamedReduction, x: Any, mask: Any) -> Any:
    for part in (x.real, x.imag):
        key = jnp.where(mask, part if named.kind == "max" else -part, -jnp.inf)
        mask = mask & (key == key.max(named.dimensions, keepdims=True))
    return jnp.mean(x, named.dimensions, where=mask)


def _value(named: NamedReduction, x: Any, mask: Any, initial: Any) -> Any:
    kind, axes = named.kind, named.dimensions

    def filled(values: Any, fill: float) -> Any:
        return values if mask is True else jnp.where(mask, values, fill)

    def total(values: Any) -> Any:
        return jnp.sum(values, axes, keepdims=True)

    def largest(values: Any) -> Any:
        return jnp.max(filled(values, -jnp.inf), axes, keepdims=True, initial=-jnp.inf)

    if kind == "logsumexp":
        return jax.nn.logsumexp(filled(x, -jnp.inf), axes, keepdims=True)
    if kind == "prod":
        return jnp.prod(filled(x, 1), axes, keepdims=True) * (1 if initial is None else initial)
    if kind in ("min", "max", "absmax"):
        sign = -1 if kind == "min" else 1
        key: Callable[[Any], Any] = jnp.abs if kind == "absmax" else lambda values: sign * values
        if initial is None:
            return sign * largest(key(x))
        start = jnp.where(jnp.isnan(initial), -jnp.inf, key(initial))
        return sign * jnp.maximum(largest(key(x)), start)

    x = filled(x, 0)
    if kind == "norm2":
        scale = jax.lax.stop_gradient(largest(jnp.abs(x)))
        least = float(jnp.finfo(x.dtype).tiny) ** 0.625  # no nearer the ends of the range than the squares need
        zero = scale <= 0  # the norm has no derivative there; 0 is the usual choice
        scale = jnp.where(zero, 1, jnp.clip(scale, least, 1 / least))
        return jnp.where(zero, 0, scale * jnp.sqrt(jnp.where(zero, 1, total(jnp.square(x / scale)))))
    if kind in ("mean", "var", "std"):
        count = named.length if mask is True else total(jnp.broadcast_to(mask, x.shape).astype(x.real.dtype))
        mean = total(x) / jnp.maximum(count, 1.0)
        if kind == "mean":
            return mean
        deviations = filled(x - mean, 0)
        freedom = count - named.ddof  # where there is none, the derivative is that of jnp.var or jnp.nanvar
        divisor = jnp.where(freedom > 0, freedom, 1) if named.nan == "omit" else freedom
        variance = jnp.where(freedom > 0, total((deviations * deviations.conj()).real) / divisor, jnp.nan)
        return jnp.sqrt(variance) if kind == "std" else variance
    terms = x if kind == "sum" else jnp.abs(x) if kind == "norm1" else jnp.square(x)
    return total(terms) + (0 if initial is None else initial)
