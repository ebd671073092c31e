"""median and quantile, as a sort of which two places are read for each. On a CPU that becomes a selection."""

from __future__ import annotations

import math

from hloreduce.ir.builder import Builder
from hloreduce.ir.named_op import NamedReduction
from hloreduce.ir.nodes import Value
from hloreduce.ir.reduction import Reduction
from hloreduce.ir.types import F32, F64, I1, I32, I64, KERNEL_TYPES, ElementType, Kind
from hloreduce.library.kinds.parts import Parts
from hloreduce.library.sorting import sort_rows, take_from_rows, total_order_key


def quantile(b: Builder, named: NamedReduction, parts: Parts) -> list[Value]:
    x, (result,), q = named.input, named.result_types, named.operands.get("q") or b.constant(0.5, F64)
    if not result.size or not named.length:
        return [b.broadcast(b.convert(b.constant(math.nan, F64), result.element), result.shape)]
    x = x if x.element in KERNEL_TYPES else b.convert(x, F32)
    is_nan = b.compare("NE", x, x) if x.element.kind is Kind.FLOAT else None
    counts, rows = parts.mask(is_nan), x.tensor.size // named.length
    shape, counter = (rows, q.tensor.size), I32 if named.length < 2**31 else I64

    def for_each_row(value: Value) -> Value:
        return b.broadcast(b.reshape(value, [rows]), shape, [0])

    count = for_each_row(parts.reduce("sum", counts, counter)) if counts else b.constant(named.length, counter, shape)
    q = b.broadcast(b.reshape(b.convert(q, F64), shape[1:]), shape, [1])
    place, is_defined = place_of(b, q, count)
    if is_nan and named.nan != "omit":
        is_defined = b.apply("and", is_defined, b.apply("not", for_each_row(parts.reduce("any", is_nan, I1, counts))))

    x = b.select(counts, x, x.element.bounds[1]) if counts else x  # what does not count comes last
    kept = [axis for axis in range(x.tensor.rank) if axis not in named.dimensions]
    x = b.reshape(b.transpose(x, [*kept, *named.dimensions]), (rows, named.length))
    _, ordered = sort_rows(b, [total_order_key(b, x), x])
    low, high = (take_from_rows(b, ordered, rank) for rank in ranks_about(b, place, counter))
    value = interpolate(b, low, high, place, is_defined)
    # In a kernel, the last steps keep subnormals.
    (value,) = Reduction.copy_of(b.convert(value, result.element), b.location).build(b)
    return [b.reshape(b.transpose(value, (1, 0)), result.shape)]


def place_of(b: Builder, q: Value, count: Value) -> tuple[Value, Value]:
    """Where a quantile lies among `count` sorted elements, in f64, and whether it exists."""
    is_defined = b.apply("and", b.compare("GT", count, 0), b.compare("EQ", b.apply("clamp", 0, q, 1), q))
    return b.apply("multiply", q, b.convert(b.apply("subtract", count, 1), F64)), is_defined


def ranks_about(b: Builder, place: Value, counter: ElementType) -> list[Value]:
    return [b.convert(b.apply(name, place), counter) for name in ("floor", "ceil")]


def interpolate(b: Builder, low: Value, high: Value, place: Value, is_defined: Value) -> Value:
    """In f64 and from the nearer end, as NumPy does; by weights where the gap is not finite."""
    low, high, share = b.convert(low, F64), b.convert(high, F64), b.apply("subtract", place, b.apply("floor", place))
    gap, rest = b.apply("subtract", high, low), b.apply("subtract", 1, share)
    up, down = (
        b.apply("add", low, b.apply("multiply", gap, share)),
        b.apply("subtract", high, b.apply("multiply", gap, rest)),
    )
    weighed = b.apply("add", b.apply("multiply", low, rest), b.apply("multiply", high, share))
    inside = b.select(b.apply("is_finite", gap), b.select(b.compare("LT", share, 0.5), up, down), weighed)
    return b.select(is_defined, b.select(b.compare("EQ", share, 0), low, inside), math.nan)
