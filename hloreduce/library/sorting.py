"""Sorting the rows of matrices and reading places of them, in plain StableHLO."""

from __future__ import annotations

from collections.abc import Sequence

from hloreduce.ir.attributes import Attribute
from hloreduce.ir.builder import Builder, build_region
from hloreduce.ir.indexing import GATHER
from hloreduce.ir.nodes import Value
from hloreduce.ir.records import GatherDimensionNumbers
from hloreduce.ir.types import ELEMENT_TYPES, Kind, TensorType, scalar


def total_order_key(b: Builder, x: Value) -> Value:
    """Signed integers in the order of `x`. For floats that is -NaN, -inf, ..., -0, +0, ..., +inf, +NaN."""
    signed = ELEMENT_TYPES[f"i{max(x.element.bits, 8)}"]
    if x.element.kind is Kind.FLOAT:
        bits = b.bitcast(x, signed)
        sign = b.apply("shift_right_arithmetic", bits, signed.bits - 1)
        return b.apply("xor", bits, b.apply("and", sign, signed.bounds[1]))
    is_unsigned = x.element.kind is Kind.UNSIGNED
    return b.apply("xor", b.bitcast(x, signed), signed.bounds[0]) if is_unsigned else b.convert(x, signed)


def sort_rows(b: Builder, matrices: Sequence[Value]) -> Sequence[Value]:
    """Each row of the matrices, in the stable order of the first one's."""
    types = [scalar(matrix.element) for matrix in matrices for _ in range(2)]
    less = build_region(types, lambda inner, left, right, *_: [inner.compare("LT", left, right)], b.location)
    return b.op("stablehlo.sort", matrices, [x.type for x in matrices], {"dimension": 1, "is_stable": True}, [less])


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
