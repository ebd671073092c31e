"""`stablehlo.reduce_window`, with its init applied once to each window."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from hloreduce.ir.builder import Builder
from hloreduce.ir.nodes import Module, Op, Value
from hloreduce.ir.reduction import View
from hloreduce.ir.rewrite import Rewriter, rewrite
from hloreduce.ir.types import Kind, TensorType
from hloreduce.library.combiners import identity_of
from hloreduce.passes.analysis import monoid_name
from hloreduce.passes.lower_to_xla import guarded
from hloreduce.passes.normal_form import Box, build_reduction
from hloreduce.passes.reducer import Reducer
from hloreduce.passes.views import LEFT_TO_XLA, barrier, pad, slice_axis, vectorize
from hloreduce.reference.reductions import SHORT_WINDOW

# Below this, n log n steps on whole tensors are as fast as XLA's own scan.
_LONG_SCAN = 4096


@dataclass(frozen=True)
class Axis:
    """Along one axis: `count` windows, `stride` apart, each of `size` elements that are `dilation` apart."""

    count: int
    stride: int
    size: int
    dilation: int
    low: int
    high: int
    holes: int


@dataclass(frozen=True)
class Window:
    op: Op
    axes: tuple[Axis, ...]

    @staticmethod
    def of(op: Op) -> Window:
        counts = op.results[0].shape
        names = "window_strides", "window_dimensions", "window_dilations", "base_dilations"
        strides, sizes, dilations, bases = (op.attributes.get(name, (1,) * len(counts)) for name in names)
        padding = op.attributes["padding"].array.tolist() if "padding" in op.attributes else [(0, 0)] * len(counts)
        rows = zip(counts, strides, sizes, dilations, padding, bases, strict=True)
        return Window(
            op, tuple(Axis(n, step, w, gap, low, high, base - 1) for n, step, w, gap, (low, high), base in rows)
        )

    @property
    def size(self) -> int:
        return math.prod(axis.size for axis in self.axes)

    @property
    def overlaps(self) -> bool:
        return any(axis.count > 1 and (axis.size - 1) * axis.dilation >= axis.stride for axis in self.axes)

    def form(self, rewriter: Rewriter, reducer: Reducer) -> Sequence[Value]:
        """The results, by the fastest way that the body allows."""
        is_small = self.size <= SHORT_WINDOW or not self.overlaps
        captures = len(reducer.inputs) > len(reducer.result_types)
        if is_small or captures or reducer.must_fold:
            return self.reduction(rewriter, reducer)
        if self._is_scan() and self.suits_xla(reducer):
            return self.leave(rewriter, reducer, "XLA takes a long scan in linear time")
        padded = [self._pad(rewriter, reducer, i) for i in range(len(reducer.inputs))]
        state: Sequence[Value] = [reducer.enter(rewriter, i, value) for i, value in enumerate(padded)]
        for number in reversed(range(len(self.axes))):  # innermost first keeps each window in row-major order
            state = self._slide(rewriter, reducer, state, number)
        return reducer.conclude(rewriter, barrier(rewriter, state, "overlapping windows share their partial results"))

    def reduction(self, rewriter: Rewriter, reducer: Reducer) -> Sequence[Value]:
        """The results, from the normal form: the windows are a view of the padded inputs."""
        padded = [self._pad(rewriter, reducer, i) for i in range(len(reducer.result_types))]
        box = self._box([*padded, *reducer.inputs[len(padded) :]])
        return build_reduction(rewriter, reducer, box, range(len(padded)))

    def _pad(self, builder: Builder, reducer: Reducer, position: int) -> Value:
        """An input with its init in the padding and the holes. XLA's own handling of holes is not to be trusted."""
        init = self.op.operands[len(self.op.results) + position]
        low, high, holes = ([getattr(axis, name) for axis in self.axes] for name in ("low", "high", "holes"))
        return pad(builder, reducer.inputs[position], init, low, high, holes)

    def _box(self, sources: Sequence[Value]) -> Box:
        """Each axis becomes two: a kept one that moves the window, and a reduced one that moves within it."""
        steps = zip(self.axes, View.row_major(sources[0].shape).strides, strict=True)
        strides = tuple(step * each for axis, step in steps for each in (axis.stride, axis.dilation))
        sizes = tuple(each for axis in self.axes for each in (axis.count, axis.size))
        return Box(sizes, tuple(range(1, len(sizes), 2)), sources, View(0, strides))

    def _slide(self, builder: Builder, reducer: Reducer, runs: Sequence[Value], number: int) -> Sequence[Value]:
        """Overlapping windows share their work: runs of 1, 2, 4... elements, joined as the size's bits say."""
        axis = self.axes[number]

        def cut(values: Sequence[Value], start: int, count: int, step: int = 1) -> list[Value]:
            return [slice_axis(builder, value, number, range(start, start + count * step, step)) for value in values]

        def combine(left: Sequence[Value], right: Sequence[Value]) -> Sequence[Value]:
            return vectorize(builder, reducer.combine, [*left, *right], left[0].shape)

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

    def suits_xla(self, reducer: Reducer) -> bool:
        """Whether XLA's own op gives the right result: one simple body, no holes, and an init that never counts."""
        return reducer.starts_from_identity and not any(axis.holes for axis in self.axes)

    def leave(self, builder: Builder, reducer: Reducer, reason: str) -> Sequence[Value]:
        """The results, from XLA's own op."""
        wide = reducer.enter(builder, 0, reducer.inputs[0])
        type_ = TensorType(reducer.result_types[0].shape, wide.element)
        identity = builder.literal(identity_of(monoid_name(reducer.combine) or "", wide.element))
        attributes = {**self.op.attributes, LEFT_TO_XLA: reason}
        state = builder.op(self.op.name, [wide, identity], [type_], attributes, [guarded(reducer.combine)])
        return reducer.conclude(builder, state)

    def _is_scan(self) -> bool:
        """Whether the windows are the prefixes, or the suffixes, of one long axis."""
        long = [axis for axis in self.axes if axis.size > 1 or axis.low or axis.high]
        return (
            len(long) == 1
            and long[0].size == long[0].count >= _LONG_SCAN
            and sorted((long[0].low, long[0].high)) == [0, long[0].size - 1]
            and all(axis.stride == axis.dilation == 1 for axis in self.axes)
        )


def leave_windows(module: Module) -> Module:
    """The `leave-windows` pass, for a sharded program: a view of overlapping windows cannot be split over devices."""

    def rule(op: Op, rewriter: Rewriter) -> Sequence[Value] | None:
        if op.name != "stablehlo.reduce_window" or not all(x.tensor.is_static for x in op.operands + op.results):
            return None
        window = Window.of(op)
        if not window.overlaps or op.results[0].element.kind is Kind.QUANTIZED or not op.results[0].tensor.size:
            return None
        reducer = Reducer.of(op, rewriter, as_written=window.size <= SHORT_WINDOW)
        if reducer is None or not window.suits_xla(reducer):
            return None
        return window.leave(rewriter, reducer, "XLA exchanges the edges of overlapping windows between devices")

    return rewrite(module, rule)
