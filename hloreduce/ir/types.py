"""The types of IR values. `str(type)` is the MLIR spelling."""

from __future__ import annotations

import enum
import functools
import importlib
import math
import operator
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

Array: TypeAlias = npt.NDArray[Any]


class Kind(enum.Flag):
    """The family of an element type. Signless MLIR integers are `SIGNED`, as in StableHLO."""

    BOOL = enum.auto()
    SIGNED = enum.auto()
    UNSIGNED = enum.auto()
    FLOAT = enum.auto()
    COMPLEX = enum.auto()
    QUANTIZED = enum.auto()
    INTEGER = SIGNED | UNSIGNED


@dataclass(frozen=True)
class ElementType:
    """The type of one element, with the NumPy type that stores it."""

    name: str
    kind: Kind = field(compare=False, repr=False)
    bits: int = field(compare=False, repr=False)
    numpy_name: str = field(compare=False, repr=False)

    def __str__(self) -> str:
        return self.name

    def __hash__(self) -> int:
        return hash(self.name)

    @functools.cached_property
    def dtype(self) -> np.dtype[Any]:
        scalar_type: type[np.generic] = getattr(self._home, self.numpy_name)
        return np.dtype(scalar_type)

    @property
    def finfo(self) -> Any:
        """The limits of a float or complex type, as `numpy.finfo` gives them."""
        return self._home.finfo(self.dtype)

    @property
    def _home(self) -> Any:
        # Importing ml_dtypes can take seven times as long as importing NumPy, and most programs have none of its types.
        return np if hasattr(np, self.numpy_name) else importlib.import_module("ml_dtypes")

    @property
    def bounds(self) -> tuple[int | float, int | float]:
        """The least and the greatest value, infinities included where the type has them."""
        if self.kind is Kind.BOOL:
            return False, True
        if self.kind in Kind.INTEGER:
            low = -(1 << self.bits - 1) if self.kind is Kind.SIGNED else 0
            return low, low + (1 << self.bits) - 1
        if np.isinf(np.array(np.inf).astype(self.dtype)):
            return -math.inf, math.inf
        return float(self.finfo.min), float(self.finfo.max)


@dataclass(frozen=True)
class QuantizedType(ElementType):
    """`!quant.uniform`: a code `q` stands for `(q - zero_point) * scale`. Build one with `quantized`."""

    storage: ElementType
    expressed: ElementType
    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int | None
    storage_range: tuple[int, int]


def quantized(
    storage: ElementType,
    expressed: ElementType,
    scales: tuple[float, ...],
    zero_points: tuple[int, ...],
    axis: int | None = None,
    storage_range: tuple[int, int] | None = None,
) -> QuantizedType:
    """A quantized type with one scale and zero point, or one pair for each index along `axis`."""
    whole = int(storage.bounds[0]), int(storage.bounds[1])
    low, high = storage_range or whole
    name = f"{'u' if storage.kind is Kind.UNSIGNED else 'i'}{storage.bits}"
    name += "" if (low, high) == whole else f"<{low}:{high}>"
    pairs = ",".join(
        np.format_float_scientific(scale, trim="0") + (f":{zero}" if zero else "")
        for scale, zero in zip(scales, zero_points, strict=True)
    )
    name += f":{expressed}, {pairs}" if axis is None else f":{expressed}:{axis}, {{{pairs}}}"
    parameters = storage, expressed, scales, zero_points, axis, (low, high)
    return QuantizedType(f"!quant.uniform<{name}>", Kind.QUANTIZED, storage.bits, storage.numpy_name, *parameters)


@dataclass(frozen=True, slots=True)
class TensorType:
    """A ranked tensor. A size of `DYNAMIC` is spelt `?`; passes and back ends never see one."""

    shape: tuple[int, ...]
    element: ElementType

    def __post_init__(self) -> None:
        if type(self.shape) is not tuple:  # a list or an array serves too
            object.__setattr__(self, "shape", tuple(map(operator.index, self.shape)))

    def __str__(self) -> str:
        return f"tensor<{_spell_shape(self.shape)}{self.element.name}>"

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_static(self) -> bool:
        return DYNAMIC not in self.shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.element.dtype.itemsize


@functools.lru_cache(1024)
def _spell_shape(shape: tuple[int, ...]) -> str:
    return "".join("?x" if size == DYNAMIC else f"{size}x" for size in shape)


@dataclass(frozen=True, slots=True)
class TupleType:
    members: tuple[Type, ...]

    def __str__(self) -> str:
        return f"tuple<{', '.join(map(str, self.members))}>"


@dataclass(frozen=True, slots=True)
class OpaqueType:
    """A type that only foreign ops understand, kept as it was spelt."""

    text: str

    def __str__(self) -> str:
        return self.text


Type: TypeAlias = TensorType | TupleType | OpaqueType

DYNAMIC = -1
TOKEN = OpaqueType("!stablehlo.token")


def _element_types() -> dict[str, ElementType]:
    rows = [("i1", Kind.BOOL, 1, "bool"), ("bf16", Kind.FLOAT, 16, "bfloat16")]
    for bits in (2, 4, 8, 16, 32, 64):
        rows += [(f"i{bits}", Kind.SIGNED, bits, f"int{bits}"), (f"ui{bits}", Kind.UNSIGNED, bits, f"uint{bits}")]
    rows += [(f"f{bits}", Kind.FLOAT, bits, f"float{bits}") for bits in (16, 32, 64)]
    small = "4E2M1FN 6E2M3FN 6E3M2FN 8E3M4 8E4M3 8E4M3FN 8E4M3FNUZ 8E4M3B11FNUZ 8E5M2 8E5M2FNUZ 8E8M0FNU"
    rows += [(f"f{s}", Kind.FLOAT, int(s[0]), f"float{s[0]}_{s[1:].lower()}") for s in small.split()]
    rows += [(f"complex<f{bits}>", Kind.COMPLEX, 2 * bits, f"complex{2 * bits}") for bits in (32, 64)]
    return {row[0]: ElementType(*row) for row in rows}


@functools.cache
def _element_of(dtype: np.dtype[Any]) -> ElementType:
    for element in ELEMENT_TYPES.values():
        if element.numpy_name == dtype.name and element.dtype == dtype:
            return element
    raise KeyError(dtype)


class _ElementOfDtype(Mapping[np.dtype[Any], ElementType]):
    """Looks up one type without making the dtypes of all."""

    def __getitem__(self, dtype: np.dtype[Any]) -> ElementType:
        return _element_of(dtype)

    def __iter__(self) -> Iterator[np.dtype[Any]]:
        return (element.dtype for element in ELEMENT_TYPES.values())

    def __len__(self) -> int:
        return len(ELEMENT_TYPES)


ELEMENT_TYPES = _element_types()
ELEMENT_OF_DTYPE = _ElementOfDtype()

I1, I8, I16, I32, I64 = (ELEMENT_TYPES[f"i{bits}"] for bits in (1, 8, 16, 32, 64))
UI8, UI16, UI32, UI64 = (ELEMENT_TYPES[f"ui{bits}"] for bits in (8, 16, 32, 64))
F16, BF16, F32, F64 = (ELEMENT_TYPES[name] for name in ("f16", "bf16", "f32", "f64"))

#: The element types that kernels compute in. XLA runs reductions of the others.
KERNEL_TYPES = frozenset({I1, I8, I16, I32, I64, UI8, UI16, UI32, UI64, F16, BF16, F32, F64})


@functools.lru_cache(64)
def scalar(element: ElementType) -> TensorType:
    return TensorType((), element)
