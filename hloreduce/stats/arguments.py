"""Reading arguments, with the errors that NumPy raises for bad ones."""

from __future__ import annotations

import numbers
import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from hloreduce.ir.named_op import POSITIONS
from hloreduce.ir.types import ELEMENT_OF_DTYPE, I64, KERNEL_TYPES, Array, ElementType
from hloreduce.runtime.reduce import default_type

Axes: TypeAlias = int | Sequence[int] | None


def kernel_element(dtype: np.dtype[Any]) -> ElementType | None:
    element = ELEMENT_OF_DTYPE.get(dtype)
    return element if element in KERNEL_TYPES else None


def result_element(kind: str, source: ElementType) -> ElementType:
    """The type that NumPy gives."""
    return I64 if kind in ("count", *POSITIONS) else default_type(kind, source, {}, x64=True, for_numpy=True)


def integer(name: str, value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{name} is {value!r}; expected an integer") from None


def one_axis(axis: Any, rank: int) -> int:
    if isinstance(axis, bool | np.bool_):
        raise TypeError(f"axis is {axis!r}; expected an integer")
    if not -rank <= (number := integer("axis", axis)) < rank:
        raise np.exceptions.AxisError(number, rank)
    return number % rank


def some_axes(axis: Any, rank: int) -> tuple[int, ...]:
    """In the order given. None stands for all."""
    if axis is None:
        return tuple(range(rank))
    axes = tuple(one_axis(each, rank) for each in (axis if isinstance(axis, tuple | list) else [axis]))
    if len(set(axes)) < len(axes):
        raise ValueError(f"axis is {axis!r}, which has a duplicate value")
    return axes


def degrees(ddof: Any) -> float:
    if not isinstance(ddof[()] if isinstance(ddof, np.ndarray) else ddof, numbers.Real):
        raise TypeError(f"ddof is {ddof!r}; expected a number")
    return float(ddof)


def shares(name: str, value: Any) -> Array:
    """Numbers from 0 to 1, in f64."""
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} is {value!r}; expected numbers from 0 to 1")
    if not (0 <= value <= 1 if type(value) is float else np.all((array >= 0) & (array <= 1))):
        raise ValueError(f"{name} is {value}; expected numbers in the range [0, 1]")
    return array.astype(np.float64, copy=False)
