"""Views and scalar regions, spelt as ops on whole tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from hloreduce.ir.attributes import Attributes, Dense, Number
from hloreduce.ir.builder import Builder
from hloreduce.ir.indexing import LOOKUP
from hloreduce.ir.nodes import Op, Region, Value
from hloreduce.ir.ops import is_elementwise, rounds
from hloreduce.ir.padding import PADDED_LOAD, PaddedLoad
from hloreduce.ir.records import GatherDimensionNumbers
from hloreduce.ir.rewrite import cone, prune
from hloreduce.ir.types import (
    BF16,
    ELEMENT_TYPES,
    I1,
    I32,
    I64,
    KERNEL_TYPES,
    UI64,
    ElementType,
    Kind,
    TensorType,
    scalar,
)
from hloreduce.ir.views import INDEX, LOAD, View

#: The attribute that says, for `--explain`, why a reduction at this op gets no kernel. Passes leave such an op alone.
#: It is empty where another op of the same reduction says why.
LEFT_TO_XLA = "hloreduce.xla"


def left_to_xla(op: Op, reason: str) -> Op:
    return replace(op, attributes=Attributes({**op.attributes, LEFT_TO_XLA: reason}))


def is_splat(op: Op) -> bool:
    """Whether `op` is a constant whose elements are all the same."""
    return op.name == "stablehlo.constant" and bool(op.attributes["value"].is_splat)


def scalar_constant(op: Op | None) -> Dense | None:
    """The value of `op`, if it is a constant of rank 0."""
    if op is None or op.name != "stablehlo.constant" or op.result.shape:
        return None
    value: Dense = op.attributes["value"]
    return value


def read_view(builder: Builder, source: Value, view: View, sizes: Sequence[int]) -> Value:
    """The tensor of shape `sizes` that `view` sees in `source`."""
    if not math.prod(sizes):
        return builder.constant(0, source.element, tuple(sizes))
    moving = [axis for axis, size in enumerate(sizes) if size > 1 and view.strides[axis]]
    outermost_first = sorted(moving, key=lambda axis: -view.strides[axis])
    steps = [(sizes[axis], view.strides[axis]) for axis in outermost_first]
    if interleaves(view, sizes):
        counter = I32 if source.tensor.size < 2**31 else I64
        own_view = View(view.offset, tuple(stride for _, stride in steps))
        seen = _gather(builder, source, index_view(builder, counter, own_view, [size for size, _ in steps]))
    else:
        seen = _slice(builder, source, view.offset, steps) or _cut(builder, source, view.offset, steps)
    return builder.broadcast(builder.transpose(seen, map(outermost_first.index, moving)), sizes, moving)


def interleaves(view: View, sizes: Sequence[int]) -> bool:
    """Whether the axes of the view fail to nest, as those of overlapping windows do. No slice can express that."""
    reach = 0
    for stride, size in sorted(zip(view.strides, sizes, strict=True)):
        if size > 1 and 0 < stride <= reach:
            return True
        reach += (size - 1) * stride
    return False


def index_view(builder: Builder, element: ElementType, view: View, sizes: Sequence[int]) -> Value:
    """The tensor of shape `sizes` that holds the view's own values."""
    # An index that does not fit is counted in 64 bits, and wraps as it is narrowed.
    counter = element if view.last(sizes) <= element.bounds[1] and 0 not in sizes else I64
    type_ = TensorType(tuple(sizes), counter)
    terms = [builder.constant(view.offset, counter, type_.shape)] if view.offset else []
    for axis, stride in enumerate(view.strides):
        if stride and sizes[axis] > 1:
            iota = builder.iota(type_, axis)
            terms.append(iota if stride == 1 else builder.apply("multiply", iota, stride))
    total = terms[0] if terms else builder.constant(0, counter, type_.shape)
    for term in terms[1:]:
        total = builder.apply("add", total, term)
    return builder.convert(total, element)


def vectorize(
    builder: Builder,
    region: Region,
    arguments: Sequence[Value],
    sizes: Sequence[int],
    corner: Sequence[int] = (),
    *,
    hide_divisors: bool = False,
) -> tuple[Value, ...]:
    """Apply a scalar region at every point of a box of `sizes`, the shape of `arguments`, that starts at `corner`.

    XLA multiplies by the rounded reciprocal of a constant or a broadcast. `hide_divisors` stores them to prevent that.
    """
    shape = tuple(sizes)
    values = dict(zip(region.arguments, arguments, strict=True))
    for op in region.ops:
        if op.name in (LOAD, INDEX):
            view = View.of(op).moved(corner)
            if op.name == LOAD:
                values[op.result] = read_view(builder, op.operands[0], view, shape)
            else:
                values[op.result] = index_view(builder, op.result.element, view, shape)
    for op in (op for op in region.ops if op.name == LOOKUP):
        row, column = vectorize(builder, cone(region, *op.operands[1:]), (), shape, corner)
        row = builder.apply("minimum", builder.convert(builder.apply("maximum", row, 0), UI64), op.attributes["last"])
        start = builder.apply("multiply", builder.convert(row, I64), op.attributes["step"])
        values[op.result] = _gather(builder, op.operands[0], builder.apply("add", start, column))
    for op in (op for op in region.ops if op.name == PADDED_LOAD):
        load = PaddedLoad.of(op, region.producers())
        values[op.result] = _gather_padded(builder, load, *(values[index] for index in op.operands[1:]))
    ops = [op for op in region.ops if op.name not in (LOAD, INDEX, LOOKUP, PADDED_LOAD)]
    if not all(scalar_constant(op) or (is_elementwise(op) and not op.result.shape) for op in ops):
        return _map(builder, replace(region, arguments=tuple(values), ops=tuple(ops)), list(values.values()), shape)
    zeros = set()
    for op in ops:
        constant, operands = scalar_constant(op), [values[value] for value in op.operands]
        if constant is not None:
            values[op.result] = builder.broadcast(builder.literal(constant), shape)
            if op.result.element in KERNEL_TYPES and op.result.element.kind is Kind.FLOAT and not any(constant.data):
                zeros.add(op.result)
        elif op.name == "stablehlo.add" and not zeros.isdisjoint(op.operands):
            values[op.result] = _plus_zero(builder, operands[op.operands[0] in zeros])
        elif op.name in ("stablehlo.maximum", "stablehlo.minimum") and op.result.element.kind is Kind.COMPLEX:
            values[op.result] = _lexicographic(builder, "GT" if op.name == "stablehlo.maximum" else "LT", *operands)
        else:
            if hide_divisors and op.name == "stablehlo.divide" and op.result.element.kind is Kind.FLOAT:
                operands[1:] = barrier(builder, operands[1:])
            (values[op.result],) = builder.op(op.name, operands, [TensorType(shape, op.result.element)], op.attributes)
            if op.result.element == BF16 and rounds(op):
                values[op.result] = rounded_to_bf16(builder, values[op.result])
    return tuple(values[value] for value in region.returns)


def pad(
    builder: Builder, value: Value, filler: Value, low: Sequence[int], high: Sequence[int], holes: Sequence[int] = ()
) -> Value:
    """`stablehlo.pad`, where it changes anything."""
    holes = tuple(holes) or (0,) * len(low)
    if not any((*low, *high, *holes)):
        return value
    edges = zip(value.shape, low, high, holes, strict=True)
    shape = tuple(before + size + max(size - 1, 0) * gap + after for size, before, after, gap in edges)
    attributes = {"edge_padding_low": tuple(low), "edge_padding_high": tuple(high), "interior_padding": holes}
    return builder.op("stablehlo.pad", [value, filler], [TensorType(shape, value.element)], attributes)[0]


def barrier(builder: Builder, values: Sequence[Value], reason: str | None = None) -> list[Value]:
    """With a `reason`, the barrier also stands for a reduction that was spelt out as other ops."""
    attributes = {LEFT_TO_XLA: reason} if reason else {}
    return list(builder.op("stablehlo.optimization_barrier", values, [value.type for value in values], attributes))


def slice_axis(builder: Builder, value: Value, axis: int, indices: range) -> Value:
    tight = range(indices.start, indices[-1] + 1, indices.step)
    return builder.slice(value, [tight if each == axis else range(size) for each, size in enumerate(value.shape)])


def _lexicographic(builder: Builder, direction: str, left: Value, right: Value) -> Value:
    """A complex maximum or minimum. XLA would compare the real parts alone."""
    (a, b), (c, d) = ([builder.apply(part, value) for part in ("real", "imag")] for value in (left, right))
    on_tie = builder.apply("and", builder.compare("EQ", a, c), builder.compare(direction[0] + "E", b, d))
    return builder.select(builder.apply("or", builder.compare(direction, a, c), on_tie), left, right)


def rounded_to_bf16(builder: Builder, value: Value) -> Value:
    """XLA computes bf16 in f32, and would skip the rounding between one op and the next."""
    widths = {"exponent_bits": Number(8, I32), "mantissa_bits": Number(7, I32)}
    return builder.op("stablehlo.reduce_precision", [value], [value.type], widths)[0]


def _plus_zero(builder: Builder, value: Value) -> Value:
    """`value + 0.0`, which turns -0 into +0. XLA would drop the addition."""
    bits = _as_bits(builder, value)
    return builder.select(builder.compare("EQ", bits, bits.element.bounds[0]), 0.0, value)


def _map(builder: Builder, region: Region, arguments: Sequence[Value], shape: tuple[int, ...]) -> tuple[Value, ...]:
    """Foreign ops have no form on whole tensors that we know of, so XLA applies the region point by point."""
    # XLA refuses a map over floats of two precisions, so they enter as bits.
    inputs = [
        _as_bits(builder, x) if x.element in KERNEL_TYPES and x.element.kind is Kind.FLOAT else x for x in arguments
    ]
    results: list[Value] = []
    for value in region.returns:
        inner, scalars = Builder(builder.location), [Value(scalar(each.element)) for each in inputs]
        elements = [inner.bitcast(bits, each.element) for bits, each in zip(scalars, arguments, strict=True)]
        body = inner.region(scalars, inner.inline(prune(replace(region, returns=(value,))), elements))
        attributes = {"dimensions": tuple(range(len(shape)))}
        results += builder.op("stablehlo.map", inputs, [TensorType(shape, value.element)], attributes, [body])
    return tuple(results)


def _as_bits(builder: Builder, value: Value) -> Value:
    return builder.bitcast(value, ELEMENT_TYPES[f"i{value.element.bits}"])


def _slice(builder: Builder, source: Value, offset: int, steps: Sequence[tuple[int, int]]) -> Value | None:
    """What `_cut` gives, if one slice along the source's own axes is enough."""
    ranges, rest = [], list(steps)
    for length, unit in zip(source.shape, View.row_major(source.shape).strides, strict=True):
        size, stride = rest.pop(0) if rest and rest[0][1] >= unit and length > 1 else (1, unit)
        start = offset // unit % length
        ranges.append(range(start, start + (size - 1) * (stride // unit) + 1, stride // unit))
        if stride % unit or ranges[-1].stop > length:
            return None
    return None if rest else builder.reshape(builder.slice(source, ranges), (size for size, _ in steps))


def _cut(builder: Builder, source: Value, offset: int, steps: Sequence[tuple[int, int]]) -> Value:
    """Reshape and slice `source` down to `steps`: pairs of a size and a stride, each nested in the one before."""
    extents = [1 + sum((size - 1) * stride for size, stride in steps[i + 1 :]) for i in range(len(steps))]
    outer: list[int] = []
    length = source.tensor.size
    # The source is read as `outer` rows of `length` elements. Each step cuts the rows into shorter ones.
    for (size, stride), extent in [*zip(steps, extents, strict=True), ((1, 1), 1)]:
        if length % stride or offset % stride + extent > stride:
            rows, quiet = builder.reshape(source, (*outer, length)), [0] * len(outer)
            rows = slice_axis(builder, rows, len(outer), range(offset, min(length, offset + size * stride)))
            missing = size * stride - rows.shape[-1]
            source = pad(builder, rows, builder.constant(0, source.element), [*quiet, 0], [*quiet, missing])
            offset, length = 0, size * stride
        start, offset = divmod(offset, stride)
        if size * stride < length:
            rows = builder.reshape(source, (*outer, length // stride, stride))
            source = slice_axis(builder, rows, len(outer), range(start, start + size))
        outer.append(size)
        length = stride
    return builder.reshape(source, outer[:-1])


def _gather_padded(b: Builder, load: PaddedLoad, number: Value, *places: Value) -> Value:
    inside = b.constant(True, I1, number.shape)
    for guard, place in zip(load.guards, places, strict=True):
        offset = b.apply("subtract", place, guard.low)
        point = b.apply("clamp", 0, b.apply("divide", offset, guard.base), guard.extent - 1)
        inside = b.apply("and", inside, b.compare("EQ", b.apply("multiply", point, guard.base), offset))
        number = b.apply("add", number, b.apply("multiply", point, guard.step))
    return b.select(inside, _gather(b, load.source, number), 0)


def _gather(builder: Builder, source: Value, indices: Value) -> Value:
    numbers = GatherDimensionNumbers(
        collapsed_slice_dims=(0,), start_index_map=(0,), index_vector_dim=indices.tensor.rank
    )
    operands = builder.reshape(source, [source.tensor.size]), indices
    type_ = TensorType(indices.shape, source.element)
    return builder.op("stablehlo.gather", operands, [type_], {"dimension_numbers": numbers, "slice_sizes": (1,)})[0]
