"""The types of IR values. `str(type)` is the MLIR spelling."""

from __future__ import annotations

import enum
import math
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import ml_dtypes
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
    dtype: np.dtype[Any] = field(compare=False, repr=False)

    def __str__(self) -> str:
        return self.name

    @property
    def bounds(self) -> tuple[int | float, int | float]:
        """The least and the greatest value, infinities included where the type has them."""
        if self.kind is Kind.BOOL:
            return False, True
        if self.kind in Kind.INTEGER:
            limits = ml_dtypes.iinfo(self.dtype)
            return int(limits.min), int(limits.max)
        if np.isinf(np.array(np.inf).astype(self.dtype)):
            return -math.inf, math.inf
        finite = ml_dtypes.finfo(self.dtype)
        return float(finite.min), float(finite.max)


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
    return QuantizedType(f"!quant.uniform<{name}>", Kind.QUANTIZED, storage.bits, storage.dtype, *parameters)


@dataclass(frozen=True, slots=True)
class TensorType:
    """A ranked tensor. A size of `DYNAMIC` is spelt `?`; passes and back ends never see one."""

    shape: tuple[int, ...]
    element: ElementType

    def __str__(self) -> str:
        return f"tensor<{''.join('?x' if n == DYNAMIC else f'{n}x' for n in self.shape)}{self.element}>"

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
    rows: list[tuple[str, Kind, int, Any]] = [("i1", Kind.BOOL, 1, np.bool_)]
    for bits in (2, 4, 8, 16, 32, 64):
        home = np if bits >= 8 else ml_dtypes
        rows.append((f"i{bits}", Kind.SIGNED, bits, getattr(home, f"int{bits}")))
        rows.append((f"ui{bits}", Kind.UNSIGNED, bits, getattr(home, f"uint{bits}")))
    rows += [(f"f{bits}", Kind.FLOAT, bits, f"float{bits}") for bits in (16, 32, 64)]
    rows.append(("bf16", Kind.FLOAT, 16, ml_dtypes.bfloat16))
    small = "4E2M1FN 6E2M3FN 6E3M2FN 8E3M4 8E4M3 8E4M3FN 8E4M3FNUZ 8E4M3B11FNUZ 8E5M2 8E5M2FNUZ 8E8M0FNU"
    rows += [
        (f"f{s}", Kind.FLOAT, int(s[0]), getattr(ml_dtypes, f"float{s[0]}_{s[1:].lower()}")) for s in small.split()
    ]
    rows += [(f"complex<f{bits}>", Kind.COMPLEX, 2 * bits, f"complex{2 * bits}") for bits in (32, 64)]
    return {name: ElementType(name, kind, bits, np.dtype(dtype)) for name, kind, bits, dtype in rows}


ELEMENT_TYPES = _element_types()
ELEMENT_OF_DTYPE = {element.dtype: element for element in ELEMENT_TYPES.values()}

I1, I8, I16, I32, I64 = (ELEMENT_TYPES[f"i{bits}"] for bits in (1, 8, 16, 32, 64))
UI8, UI16, UI32, UI64 = (ELEMENT_TYPES[f"ui{bits}"] for bits in (8, 16, 32, 64))
F16, BF16, F32, F64 = (ELEMENT_TYPES[name] for name in ("f16", "bf16", "f32", "f64"))

#: The element types that kernels compute in. XLA runs reductions of the others.
KERNEL_TYPES = frozenset({I1, I8, I16, I32, I64, UI8, UI16, UI32, UI64, F16, BF16, F32, F64})


def scalar(element: ElementType) -> TensorType:
    return TensorType((), element)
