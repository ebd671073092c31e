"""Scans and sliding windows, spelt as ops on whole tensors."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from hloreduce.ir.builder import Builder, build_region
from hloreduce.ir.nodes import Region, Value
from hloreduce.ir.reduction import Order, Reduction, Stage
from hloreduce.ir.sweeps import Scan, Slide
from hloreduce.ir.tensors import barrier, pad, slice_axis, vectorize
from hloreduce.ir.types import I32, I64, TensorType, scalar

_MOST_UNROLLED = 32


def sweep_states(builder: Builder, reduction: Reduction, stage: Stage) -> Sequence[Value]:
    """The state at each point of a reduction that has a sweep."""
    slides, points = reduction.slides, vectorize(builder, stage.map, (), reduction.map_sizes)
    if stage.order is Order.FOLD and isinstance(reduction.sweep, Scan):
        return _fold(builder, stage, barrier(builder, points), reduction.sweep)  # XLA re-brackets constants
    edges = [slide.low for slide in slides], [slide.high for slide in slides], [slide.base - 1 for slide in slides]
    padded = [pad(builder, x, builder.literal(each), *edges) for x, each in zip(points, stage.identity, strict=True)]
    if stage.order is not Order.FOLD:
        return barrier(builder, double(builder, stage.combine, padded, slides))
    padded = barrier(builder, padded)
    state: Sequence[Value] = ()
    for corner in itertools.product(*(range(0, s.size * s.dilation, s.dilation) for s in slides)):
        ranges = [range(at, at + (s.count - 1) * s.stride + 1, s.stride) for at, s in zip(corner, slides, strict=True)]
        place = [builder.slice(value, ranges) for value in padded]
        state = vectorize(builder, stage.combine, [*state, *place], reduction.sizes) if state else place
    return state


def double(builder: Builder, combine: Region, states: Sequence[Value], slides: Sequence[Slide]) -> Sequence[Value]:
    """The windows over states that are padded already. Innermost first keeps each window in row-major order."""
    for number in reversed(range(len(slides))):
        states = _double(builder, combine, states, number, slides[number])
    return states


def _double(builder: Builder, body: Region, runs: Sequence[Value], number: int, axis: Slide) -> Sequence[Value]:
    """Overlapping windows share their work: runs of 1, 2, 4... elements, joined as the size's bits say."""

    def cut(values: Sequence[Value], start: int, count: int, step: int = 1) -> list[Value]:
        return [slice_axis(builder, value, number, range(start, start + count * step, step)) for value in values]

    def combine(left: Sequence[Value], right: Sequence[Value]) -> Sequence[Value]:
        return vectorize(builder, body, [*left, *right], left[0].shape)

    state: Sequence[Value] = ()
    for bit in range(axis.size.bit_length()):
        span = 1 << bit
        if bit:
            shift = span // 2 * axis.dilation
            count = runs[0].shape[number] - shift
            runs = combine(cut(runs, 0, count), cut(runs, shift, count))
            runs = barrier(builder, runs) if bit % 2 == 0 else runs  # or XLA recomputes each run for each use
        if axis.size & span:
            piece = cut(runs, axis.size % span * axis.dilation, axis.count, axis.stride)
            state = combine(state, piece) if state else piece
    return state


def _fold(builder: Builder, stage: Stage, points: Sequence[Value], scan: Scan) -> Sequence[Value]:
    """One slice of the axis at a time. A long one takes a `while` loop."""
    shape, parts = points[0].shape, len(points)
    length, line = shape[scan.axis], (*shape[: scan.axis], 1, *shape[scan.axis + 1 :])
    start = [builder.broadcast(builder.literal(each), line) for each in stage.identity]

    def onwards(b: Builder, state: Sequence[Value], own: Sequence[Value]) -> Sequence[Value]:
        return vectorize(b, stage.combine, [*own, *state] if scan.reverse else [*state, *own], line)

    if length <= _MOST_UNROLLED:
        order = -1 if scan.reverse else 1
        slices = [[slice_axis(builder, x, scan.axis, range(i, i + 1)) for x in points] for i in range(length)]
        states: list[Sequence[Value]] = [barrier(builder, start)]
        for own in slices[::order]:
            states.append(onwards(builder, states[-1], own))
        return [builder.concatenate(part[::order], scan.axis) for part in zip(*states[1:], strict=True)]
    counter = I32 if length < 2**31 else I64
    types = [scalar(counter), *(value.type for value in (*start, *points, *points))]

    def step(b: Builder, i: Value, *rest: Value) -> list[Value]:
        state, terms, results = rest[:parts], rest[parts : 2 * parts], rest[2 * parts :]
        at = b.apply("subtract", length - 1, i) if scan.reverse else i
        corner = [at if axis == scan.axis else b.constant(0, counter) for axis in range(len(shape))]
        own = [
            b.op("stablehlo.dynamic_slice", [x, *corner], [TensorType(line, x.element)], {"slice_sizes": line})[0]
            for x in terms
        ]
        after = onwards(b, state, own)
        pairs = zip(results, after, strict=True)
        written = [b.op("stablehlo.dynamic_update_slice", [x, new, *corner], [x.type])[0] for x, new in pairs]
        return [b.apply("add", i, 1), *after, *terms, *written]

    condition = build_region(types, lambda b, i, *_: [b.compare("LT", i, length)], builder.location)
    regions = condition, build_region(types, step, builder.location)
    operands = builder.constant(0, counter), *start, *points, *points
    return builder.op("stablehlo.while", operands, types, regions=regions)[-parts:]
