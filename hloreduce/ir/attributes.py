"""The constant values that ops carry.

| Python | MLIR |
| --- | --- |
| `bool`, `int`, `float`, `str` | `true`, `1 : i64`, `1.0 : f64`, `"text"` |
| `tuple[int, ...]` | `array<i64: 0, 1>` |
| `tuple[bool, ...]` | `array<i1: true, false>` |
| `Number` | a number of any other type: `1 : i32` |
| `Symbol` | `@name` |
| `Dense` | `dense<...> : tensor<...>` |
| `ArrayAttr`, `Attributes` | `[...]`, `{name = ...}` |
| a `Record` | `#stablehlo.dot<...>` and the other dimension numbers |
| `Verbatim` | anything else, as it was spelt; `Verbatim("unit")` is a name with no value |
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias, cast

import numpy as np
import numpy.typing as npt

from hloreduce.ir.records import Record
from hloreduce.ir.types import ELEMENT_OF_DTYPE, Array, ElementType, TensorType


@dataclass(frozen=True, slots=True)
class Number:
    value: int | float
    element: ElementType


@dataclass(frozen=True, slots=True)
class Symbol:
    name: str


@dataclass(frozen=True, slots=True)
class Verbatim:
    text: str


@dataclass(frozen=True, slots=True)
class ArrayAttr:
    items: tuple[Attribute, ...]


@dataclass(frozen=True, slots=True)
class Dense:
    """A tensor literal: row-major bytes in the element's NumPy type, or one element's worth for a splat.

    Build one with `of` or `splat`, which store equal elements once, so that equal literals compare equal.
    """

    type: TensorType
    data: bytes

    @staticmethod
    def of(array: Array, element: ElementType) -> Dense:
        type_ = TensorType(array.shape, element)
        if array.size and not any(array.strides):
            return Dense.splat(array.flat[0], type_)
        data = array.astype(element.dtype, copy=False).tobytes()
        width = element.dtype.itemsize
        return Dense(type_, data[:width] if data.startswith(memoryview(data)[width:]) else data)

    @staticmethod
    def splat(value: npt.ArrayLike, type_: TensorType) -> Dense:
        return Dense(type_, np.asarray(value, type_.element.dtype).tobytes() if type_.size else b"")

    @property
    def is_splat(self) -> bool:
        return len(self.data) == self.type.element.dtype.itemsize

    @property
    def elements(self) -> Array:
        """The stored elements, flat: just one for a splat."""
        return np.frombuffer(self.data, self.type.element.dtype)

    @property
    def array(self) -> Array:
        """The whole tensor, read-only. A splat has zero strides and takes no memory."""
        if self.is_splat:
            return np.broadcast_to(self.elements.reshape(()), self.type.shape)
        return self.elements.reshape(self.type.shape)

    def __repr__(self) -> str:
        return f"Dense({self.type}, {self.elements!r})"


class Elided(Dense):
    """A literal whose data was left out when its file was printed. It holds zeros."""

    __slots__ = ()

    @staticmethod
    def of_type(type_: TensorType) -> Elided:
        return Elided(type_, Dense.splat(0, type_).data)


class Attributes(Mapping[str, Any]):
    """An immutable dictionary of `Attribute`s. The verifier vouches for their types on owned ops."""

    __slots__ = ("_hash", "_items")

    def __init__(self, items: Mapping[str, Attribute] | None = None) -> None:
        self._items = dict(items or {})
        self._hash: int | None = None

    def __getitem__(self, name: str) -> Any:
        return self._items[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash(frozenset(self._items.items()))
        return self._hash

    def __reduce__(self) -> Any:
        return Attributes, (self._items,)  # a hash holds in one process only

    # `Mapping` has these two as well, at five times the cost.

    def __contains__(self, name: object) -> bool:
        return name in self._items

    def __eq__(self, other: object) -> bool:
        return self._items == (other._items if isinstance(other, Attributes) else other)

    def __repr__(self) -> str:
        return repr(self._items)


Attribute: TypeAlias = (
    bool | int | float | str | tuple[int, ...] | Number | Symbol | Dense | ArrayAttr | Attributes | Record | Verbatim
)

NO_ATTRIBUTES = Attributes()


def as_attribute(value: Any, kind: type | None = None) -> Attribute:
    """`value`, with lists, dictionaries and NumPy's types made the attributes that they stand for.

    Integers in a row become a tuple, and other arrays a literal, unless the op wants another `kind`.
    """
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, dict):
        return Attributes({name: as_attribute(item) for name, item in value.items()})
    if not isinstance(value, list | tuple | range | np.ndarray):
        return cast(Attribute, value)
    if not isinstance(value, np.ndarray):
        items = tuple(map(as_attribute, value))
        if all(isinstance(item, int) for item in items):
            return ArrayAttr(items) if kind is ArrayAttr else cast(tuple[int, ...], items)
        if not all(type(item) is tuple for item in items):
            return ArrayAttr(items)
        value = np.asarray(value)
    if kind is not Dense and value.ndim == 1 and value.dtype.kind in "biu":
        return tuple(value.tolist())
    return Dense.of(value, ELEMENT_OF_DTYPE[value.dtype])


def symbols_in(attribute: Attribute) -> Iterator[str]:
    """The names of the symbols that an attribute refers to."""
    if isinstance(attribute, Symbol):
        yield attribute.name
    elif isinstance(attribute, ArrayAttr | Attributes):
        for item in attribute.items if isinstance(attribute, ArrayAttr) else attribute.values():
            yield from symbols_in(item)
