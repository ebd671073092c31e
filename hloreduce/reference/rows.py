"""Quantiles, and the kinds on complex numbers: each result from a list of the elements that count."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from hloreduce.ir.diagnostics import Error
from hloreduce.ir.named_op import NamedReduction
from hloreduce.ir.nodes import Op
from hloreduce.ir.types import F64, Array, Kind
from hloreduce.reference.conversions import convert
from hloreduce.reference.exact import exact_sum
from hloreduce.reference.products import product


def run_row_by_row(op: Op, named: NamedReduction, operands: list[Array], exact: bool) -> Array:
    if exact and named.kind == "prod":
        raise Error("a float product cannot be made exact: its result depends on the order", op.location)
    given, (result,) = dict(zip(named.operands, operands[1:], strict=True)), named.result_types
    is_complex = named.input.element.kind is Kind.COMPLEX
    x = operands[0].astype(np.complex128) if is_complex else convert(operands[0], F64)
    mask = np.broadcast_to(given.get("where", True), x.shape) & ((x == x) | (named.nan != "omit"))
    count = math.prod(size for axis, size in enumerate(x.shape) if axis not in named.dimensions)
    last = range(-len(named.dimensions), 0)

    def as_rows(array: Array) -> Array:
        return np.moveaxis(array, named.dimensions, last).reshape(count, named.length)

    x, mask = as_rows(x), as_rows(mask)
    if not is_complex:
        shares = convert(given.get("q", np.array(0.5)), F64).ravel()
        ordered = [np.sort(row[counts]) for row, counts in zip(x, mask, strict=True)]
        return convert(np.array([[_quantile(row, q) for row in ordered] for q in shares]), result.element).reshape(
            result.shape
        )
    if named.kind == "prod":
        first = np.broadcast_to(given.get("initial", 1), result.shape).reshape(count, 1)
        return convert(product(np.hstack([np.where(mask, x, 1), first])), result.element).reshape(result.shape)
    rows = zip(x, mask, strict=True)
    values = np.array([_of_complex(named, row[counts], np.flatnonzero(counts), exact) for row, counts in rows])
    values = values.reshape(result.shape)
    if "initial" in given:
        values = given["initial"].astype(np.complex128) + values
    return np.asarray(values).astype(result.element.dtype)


def _quantile(ordered: Array, q: float) -> float:
    if not len(ordered) or np.isnan(ordered[-1]) or not 0 <= q <= 1:
        return math.nan
    place = q * (len(ordered) - 1)
    low, high, share = ordered[math.floor(place)], ordered[math.ceil(place)], place % 1
    if not share or not np.isfinite(high - low):
        return float(low * (1 - share) + high * share if share else low)
    return float(low + (high - low) * share if share < 0.5 else high - (high - low) * (1 - share))


def _of_complex(named: NamedReduction, x: Array, places: Array, exact: bool) -> Any:
    kind, count, element = named.kind, np.float64(len(x)), named.result_types[0].element
    if kind in ("var", "std"):
        freedom = np.maximum(count - named.ddof, 0)
        shifted = x - x[:1]
        spread = np.hypot.reduce(abs(shifted - (shifted / count).sum()), initial=0)
        deviation = spread / np.sqrt(freedom) if freedom or named.nan != "omit" else np.float64(math.nan)
        return deviation if kind == "std" else deviation**2
    if kind in ("min", "max", "argmin", "argmax"):
        if not len(x):
            return -1 if kind.startswith("arg") else complex(math.nan)
        first = np.argmin(x) if kind.endswith("min") else np.argmax(x)
        return places[first] if kind.startswith("arg") else x[first]
    rules: dict[str, Callable[[], Any]] = {
        "sum": lambda: exact_sum(x, np.zeros((), x.dtype), [0], element)[0] if exact else x.sum(),
        "mean": lambda: x.sum() / count,
        "norm1": lambda: abs(x).sum(),
        "norm2": lambda: np.hypot.reduce(abs(x), initial=0),
        "sum_square": lambda: (x.real**2 + x.imag**2).sum(),
        "absmax": lambda: abs(x).max(initial=0),
        "any": x.any,
        "all": x.all,
    }
    return rules[kind]()
