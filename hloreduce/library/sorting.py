"""Sorting the rows of matrices and reading places of them, in plain StableHLO."""

from __future__ import annotations

from collections.abc import Sequence

from hloreduce.ir.attributes import Attribute
from hloreduce.ir.builder import Builder, build_region
from hloreduce.ir.indexing import GATHER
from hloreduce.ir.nodes import Value
from hloreduce.ir.records import GatherDimensionNumbers
from hloreduce.ir.types import ELEMENT_TYPES, ElementType, Kind, TensorType, scalar


def total_order_key(b: Builder, x: Value) -> Value:
    """Signed integers in the order of `x`. For floats that is -NaN, -inf, ..., -0, +0, ..., +inf, +NaN."""
    signed = ELEMENT_TYPES[f"i{max(x.element.bits, 8)}"]
    if x.element.kind is Kind.FLOAT:
        bits = b.bitcast(x, signed)
        sign = b.apply("shift_right_arithmetic", bits, signed.bits - 1)
        return b.apply("xor", bits, b.apply("and", sign, signed.bounds[1]))
    is_unsigned = x.element.kind is Kind.UNSIGNED
    return b.apply("xor", b.bitcast(x, signed), signed.bounds[0]) if is_unsigned else b.convert(x, signed)


def directed_key(b: Builder, x: Value, direction: int) -> Value:
    """`total_order_key` for a direction of 1, and the opposite order for -1."""
    return total_order_key(b, x) if direction > 0 else b.apply("not", total_order_key(b, x))


def value_of_key(b: Builder, key: Value, element: ElementType) -> Value:
    """The inverse of `total_order_key`."""
    if element.kind is Kind.FLOAT:
        return b.bitcast(total_order_key(b, b.bitcast(key, element)), element)
    is_unsigned = element.kind is Kind.UNSIGNED
    return b.bitcast(b.apply("xor", key, key.element.bounds[0]), element) if is_unsigned else b.convert(key, element)


def sort_rows(b: Builder, tensors: Sequence[Value], axis: int = 1, keys: int = 1) -> Sequence[Value]:
    """Each row of the tensors, in the stable order of the first one's, with ties broken by the rest of the `keys`."""

    def less(inner: Builder, *sides: Value) -> list[Value]:
        *earlier, last = zip(sides[: 2 * keys : 2], sides[1::2], strict=False)
        found = inner.compare("LT", *last)
        for pair in reversed(earlier):
            found = inner.select(inner.compare("EQ", *pair), found, inner.compare("LT", *pair))
        return [found]

    comparator = build_region([scalar(x.element) for x in tensors for _ in range(2)], less, b.location)
    attributes: dict[str, Attribute] = {"dimension": axis, "is_stable": True}
    return b.op("stablehlo.sort", tensors, [x.type for x in tensors], attributes, [comparator])


def take_from_rows(b: Builder, matrix: Value, places: Value) -> Value:
    """For each row of `matrix`, its elements at that row of `places`, which are clamped."""
    numbers = GatherDimensionNumbers(
        collapsed_slice_dims=(1,),
        operand_batching_dims=(0,),
        start_indices_batching_dims=(0,),
        start_index_map=(1,),
        index_vector_dim=2,
    )
    attributes: dict[str, Attribute] = {"dimension_numbers": numbers, "slice_sizes": (1, 1)}
    return b.op(GATHER, [matrix, places], [TensorType(places.shape, matrix.element)], attributes)[0]
