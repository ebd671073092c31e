"""Arrays with missing elements: taking one apart, reducing what its mask leaves, and masking the result."""

from __future__ import annotations

import itertools
import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hloreduce.ir.builder import Builder
from hloreduce.ir.named_op import NamedReduction
from hloreduce.ir.nodes import Value
from hloreduce.ir.types import Array, Kind

_LISTS = list, tuple
_MOST_AXES = 64  # NumPy refuses lists that nest deeper


def is_masked(a: Any) -> bool:
    """Nothing can be before `numpy.ma` is imported."""
    return isinstance(a, getattr(sys.modules.get("numpy.ma"), "MaskedArray", ()))


def with_masks(a: Any) -> Array:
    """`numpy.asarray`, but a masked array for one, for lists that hold one, and for an object that converts to one."""
    if isinstance(a, _LISTS) and "numpy.ma" in sys.modules and _holds_masked(a):
        masked: Array = np.ma.array(_each(np.asarray, a), mask=_each(np.ma.getmaskarray, a))
        return masked
    array = np.asanyarray(a)
    return array if is_masked(array) else np.asarray(array)


def _holds_masked(level: Sequence[Any]) -> bool:
    for _ in range(_MOST_AXES):
        types = set(map(type, level))
        if any(issubclass(each, np.ma.MaskedArray) for each in types):
            return True
        if not any(issubclass(each, _LISTS) for each in types):
            break
        level = list(itertools.chain.from_iterable(each for each in level if isinstance(each, _LISTS)))
    return False


def _each(function: Callable[[Any], Any], a: Any) -> Any:
    return [_each(function, each) for each in a] if isinstance(a, _LISTS) else function(a)


def parts(a: Any) -> tuple[Array, ...]:
    """The elements of `a`, and then its mask if it has one."""
    if type(a) is np.ndarray:
        return (a,)
    a = as_numpy(a)
    mask = np.ma.getmask(a) if is_masked(a) else None
    return (np.asarray(a), mask) if isinstance(mask, np.ndarray) else (np.asarray(a),)


def as_numpy(a: Any) -> Array:
    """`with_masks`, with numbers where pandas would give objects: beside its own missing value, or in mixed columns."""
    array = with_masks(a)
    if array.dtype.kind == "O" and hasattr(a, "isna"):
        dtypes = a.dtypes if array.ndim > 1 else [a.dtype]
        if all(dtype.kind in "biuf" for dtype in dtypes):
            return np.asarray(a.to_numpy(np.float64, na_value=np.nan))
    return array


def masked_result(result: Any, a: Any, axes: tuple[int, ...], keepdims: bool) -> Any:
    """The `result` of reducing the masked array `a`, masked wherever all of its elements are."""
    is_empty = np.ma.getmask(a) is not np.ma.nomask and np.ma.getmask(a).all(axes, keepdims=keepdims)
    return np.ma.array(result, mask=np.broadcast_to(is_empty, np.shape(result)).copy())[()]


def build_masked(b: Builder, named: NamedReduction, hidden: Value) -> Sequence[Value]:
    """`named`, over the elements that are not `hidden`."""
    shown = {"where": b.apply("not", hidden)}
    if where := named.operands.get("where"):
        axes = range(hidden.tensor.rank - where.tensor.rank, hidden.tensor.rank)
        shown = {"where": b.apply("and", shown["where"], b.broadcast_in_dim(where, hidden.shape, axes))}
    if named.kind not in ("min", "max") or "initial" in named.operands:
        return replace(named, operands={**named.operands, **shown}).build(b)
    # These take `where` only with an `initial`, which would win ties. So a loser stands in for each hidden element.
    x, element, is_least = named.input, named.input.element, named.kind == "min"
    if named.nan == "omit" and element.kind in Kind.FLOAT | Kind.COMPLEX and np.isnan(element.dtype.type(math.nan)):
        loser: Any = math.nan
    elif element.kind is Kind.COMPLEX:
        loser = complex(*[math.inf if is_least else -math.inf] * 2)
    else:
        loser = element.bounds[is_least]
    values = replace(named, input=b.select(hidden, b.like(x, loser), x), result_types=named.result_types[:1]).build(b)
    if len(named.result_types) == 1:
        return values
    return values + replace(named, kind=f"arg{named.kind}", operands=shown, result_types=named.result_types[1:]).build(
        b
    )
