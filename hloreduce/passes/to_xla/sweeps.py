"""Scans and sliding windows, spelt as ops on whole tensors."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hloreduce.ir.attributes import Attribute, Dense
from hloreduce.ir.builder import Builder, build_region, copy_region
from hloreduce.ir.nodes import Region, Value
from hloreduce.ir.ops import SHORT_WINDOW
from hloreduce.ir.reduction import Order, Reduction, Stage
from hloreduce.ir.sweeps import Scan, Slide
from hloreduce.ir.tensors import LEFT_TO_XLA, barrier, pad, slice_axis, vectorize
from hloreduce.ir.types import I32, I64, Kind, TensorType, scalar
from hloreduce.library.combiners import Monoid
from hloreduce.passes.laws.analysis import monoid_name
from hloreduce.passes.to_xla.products import normalized, plain_monoids

_MOST_UNROLLED = 32
_SIMPLE_SCANS = "add", "or"  # the parts of sums, exact ones included
_LONG_SCAN = 4096  # below this, n log n steps on whole tensors are as fast as blocks


def sweep_states(builder: Builder, reduction: Reduction, stage: Stage) -> Sequence[Value]:
    """The state at each point of a reduction that has a sweep."""
    slides, points = reduction.slides, vectorize(builder, stage.map, (), reduction.map_sizes)
    if stage.order is Order.FOLD and isinstance(reduction.sweep, Scan):
        return _fold(builder, stage, barrier(builder, points), reduction.sweep)  # XLA re-brackets constants
    if stage.order is not Order.FOLD:
        states: dict[int, Value] = {}
        for part in stage.parts:
            own: Sequence[Value] = [points[i] for i in part.positions]
            identity = [stage.identity[i] for i in part.positions]
            whole = Monoid(part.combine, tuple(identity))
            monoids = [whole] if _is_simple(part.combine, reduction.length) else plain_monoids(part.combine)
            if isinstance(reduction.sweep, Scan) and monoids:
                own = Blocks(builder, whole, monoids, reduction.sweep, SHORT_WINDOW).scan(own)
            else:
                own = _pad(builder, own, identity, slides)
                for number in reversed(range(len(slides))):  # innermost first keeps a window in row-major order
                    own = _double(builder, part.combine, own, number, slides[number])
            states.update(zip(part.positions, own, strict=True))
        return barrier(builder, [states[i] for i in sorted(states)])
    padded = barrier(builder, _pad(builder, points, stage.identity, slides))
    state: Sequence[Value] = ()
    for corner in itertools.product(*(range(0, s.size * s.dilation, s.dilation) for s in slides)):
        ranges = [range(at, at + (s.count - 1) * s.stride + 1, s.stride) for at, s in zip(corner, slides, strict=True)]
        place = [builder.slice(value, ranges) for value in padded]
        state = vectorize(builder, stage.combine, [*state, *place], reduction.sizes) if state else place
    return state


def _is_simple(combine: Region, length: int) -> bool:
    """Whether XLA's own op is to take the short folds of a scan. A float maximum comes here as one of integer keys."""
    name, is_exact = monoid_name(combine), combine.returns[0].element.kind in Kind.BOOL | Kind.INTEGER
    return name in _SIMPLE_SCANS or (name is not None and is_exact and length >= _LONG_SCAN)


def _pad(builder: Builder, points: Sequence[Value], identity: Sequence[Dense], slides: Sequence[Slide]) -> list[Value]:
    edges = [slide.low for slide in slides], [slide.high for slide in slides], [slide.base - 1 for slide in slides]
    return [pad(builder, x, builder.literal(each), *edges) for x, each in zip(points, identity, strict=True)]


@dataclass(frozen=True)
class Blocks:
    """A scan of a commutative monoid, in linear time: short folds over the points, then over their totals, and so on.

    A point's state is `... + (second + first)`, with one term from each level. The last state of a block is then the
    very start of the next, so a sum of terms that are not negative never steps down. The short folds take each position
    of the state by its own op, from `plain`.
    """

    b: Builder
    whole: Monoid
    plain: Sequence[Monoid]
    sweep: Scan
    run: int  # the points in a short fold

    def scan(self, points: Sequence[Value]) -> Sequence[Value]:
        return self._turned(*self._terms(self._turned(points), is_first=True))

    def _turned(self, state: Sequence[Value]) -> Sequence[Value]:
        if not self.sweep.reverse:
            return state
        return [self.b.op("stablehlo.reverse", [x], [x.type], {"dimensions": (self.sweep.axis,)})[0] for x in state]

    def _terms(self, points: Sequence[Value], *, is_first: bool) -> list[Sequence[Value]]:
        """The terms of each point, which leave out the point itself. On the first level: their sum, with the point."""
        b, axis, shape = self.b, self.sweep.axis, points[0].shape
        before, size, after = shape[:axis], shape[axis], shape[axis + 1 :]
        count = -(-size // self.run)
        if count == 1:
            local = self._normalized(self._fold(points, axis))
            return [local if is_first else self._pad(local, axis, 1, -1)]
        padded, blocks = self._pad(points, axis, 0, -size % self.run), (*before, count, self.run, *after)
        folds = self._fold([b.reshape(x, blocks) for x in padded], axis + 1)
        # Each use is normalized by itself, or XLA would store the folds a second time.
        last = self._normalized([slice_axis(b, x, axis + 1, range(self.run - 1, self.run)) for x in folds])
        local = self._normalized(folds)
        others = [each for each in range(len(blocks)) if each != axis + 1]
        terms = [local if is_first else self._pad(local, axis + 1, 1, -1)]
        for upper in self._terms([b.reshape(x, (*before, count, *after)) for x in last], is_first=False):
            spread = [b.broadcast(x, blocks, others) for x in barrier(b, upper)]
            terms = [vectorize(b, self.whole.combine, [*spread, *terms[0]], blocks)] if is_first else [*terms, spread]
        return [[slice_axis(b, b.reshape(x, padded[0].shape), axis, range(size)) for x in term] for term in terms]

    def _fold(self, state: Sequence[Value], axis: int) -> Sequence[Value]:
        b, shape = self.b, state[0].shape
        window = tuple(size if each == axis else 1 for each, size in enumerate(shape))
        padding = Dense.of(np.array([(size - 1, 0) for size in window]), I64)
        attributes: dict[str, Attribute] = {"window_dimensions": window, "padding": padding, LEFT_TO_XLA: ""}
        folds: list[Value] = []
        for x, monoid in zip(self._normalized(state), self.plain, strict=True):
            operands, body = [x, b.literal(*monoid.identity)], copy_region(monoid.combine)
            folds += b.op("stablehlo.reduce_window", operands, [x.type], attributes, [body])
        return folds

    def _normalized(self, state: Sequence[Value]) -> Sequence[Value]:
        return normalized(self.b, self.whole, state) if len(state) > 1 else state

    def _pad(self, state: Sequence[Value], axis: int, low: int, high: int) -> Sequence[Value]:
        edges = [[edge * (each == axis) for each in range(state[0].tensor.rank)] for edge in (low, high)]
        return [
            pad(self.b, x, self.b.literal(each), *edges) for x, each in zip(state, self.whole.identity, strict=True)
        ]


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
