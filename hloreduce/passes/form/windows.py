"""`stablehlo.reduce_window`, with its init applied once to each window."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from hloreduce.ir.builder import Builder
from hloreduce.ir.nodes import Op, Value
from hloreduce.ir.ops import SHORT_WINDOW, rounds
from hloreduce.ir.reduction import Reduction
from hloreduce.ir.rewrite import Rewriter
from hloreduce.ir.sweeps import Scan, Slide, Windows, window_size
from hloreduce.ir.tensors import pad
from hloreduce.ir.views import View
from hloreduce.passes.form.normal_form import Box, build_reduction
from hloreduce.passes.form.reducer import Reducer
from hloreduce.passes.form.sweeps import can_fold_once, folded_scan, may_skip_padding, swept
from hloreduce.passes.laws.analysis import monoid_name

_FEW = 32  # elements in a window that gains nothing from doubling


def padding_of(op: Op) -> tuple[list[int], list[int]]:
    """The low and the high padding of each axis."""
    rank = op.operands[0].tensor.rank
    low, high = op.attributes["padding"].array.T.tolist() if "padding" in op.attributes else [[0] * rank] * 2
    return low, high


@dataclass(frozen=True)
class Window:
    op: Op
    axes: tuple[Slide, ...]

    @staticmethod
    def of(op: Op) -> Window:
        counts, extents = op.results[0].shape, op.operands[0].shape
        names = "window_dimensions", "window_strides", "window_dilations", "base_dilations"
        lists = (op.attributes.get(name, (1,) * len(counts)) for name in names)
        lows, _ = padding_of(op)
        return Window(op, tuple(Slide(*row) for row in zip(counts, extents, *lists, lows, strict=True)))

    @property
    def size(self) -> int:
        return window_size(self.axes)

    @property
    def overlaps(self) -> bool:
        return any(axis.count > 1 and (axis.size - 1) * axis.dilation >= axis.stride for axis in self.axes)

    @property
    def shares_work(self) -> bool:
        """Whether the windows are long, and overlap."""
        return self.size > _FEW and self.overlaps

    def form(self, rewriter: Rewriter, reducer: Reducer) -> Sequence[Value]:
        """The results, from a sweep if the windows can share their work."""
        shared = self._shared(rewriter, reducer) if self.shares_work or self.is_running_sum(reducer) else None
        return shared.build(rewriter) if shared else self.reduction(rewriter, reducer)

    def exact(self, rewriter: Rewriter, reducer: Reducer) -> Sequence[Value]:
        """The results, from a normal form that `exact-sums` can take."""
        shared = self._shared(rewriter, reducer) if self.shares_work and self.is_scan else None
        return shared.build(rewriter) if shared else self.reduction(rewriter, reducer)

    def _shared(self, rewriter: Rewriter, reducer: Reducer) -> Reduction | None:
        """The windows as a sweep, unless each needs a fold of its own."""
        reducer, scan = reducer.excusing_nans(), self.scan
        if reducer.must_fold:
            return folded_scan(reducer, scan) if scan and can_fold_once(reducer, scan) else None
        if scan and may_skip_padding(reducer, scan):
            return swept(rewriter, reducer, scan)
        return swept(rewriter, *self.padded(rewriter, reducer))

    def padded(self, builder: Builder, reducer: Reducer) -> tuple[Reducer, Windows]:
        """The reducer with the padding stored in its inputs, and the windows over those."""
        inputs = [self.pad(builder, reducer, i) for i in range(len(reducer.result_types))]
        slides = (replace(axis, extent=n, base=1, low=0) for axis, n in zip(self.axes, inputs[0].shape, strict=True))
        return replace(reducer, inputs=(*inputs, *reducer.inputs[len(inputs) :])), Windows(tuple(slides))

    def reduction(self, rewriter: Rewriter, reducer: Reducer) -> Sequence[Value]:
        """The results, from the normal form: the windows are a view of the padded inputs."""
        box = self._box(self.padded(rewriter, reducer)[0].inputs)
        return build_reduction(rewriter, reducer, box, range(len(reducer.result_types)))

    def pad(self, builder: Builder, reducer: Reducer, position: int) -> Value:
        """An input with its init in the padding and the holes. XLA's own handling of holes is not to be trusted."""
        init = self.op.operands[len(self.op.results) + position]
        return pad(builder, reducer.inputs[position], init, *padding_of(self.op), [axis.base - 1 for axis in self.axes])

    def _box(self, sources: Sequence[Value]) -> Box:
        """Each axis becomes two: a kept one that moves the window, and a reduced one that moves within it."""
        steps = zip(self.axes, View.row_major(sources[0].shape).strides, strict=True)
        strides = tuple(step * each for axis, step in steps for each in (axis.stride, axis.dilation))
        sizes = tuple(each for axis in self.axes for each in (axis.count, axis.size))
        return Box(sizes, tuple(range(1, len(sizes), 2)), sources, View(0, strides))

    def is_running_sum(self, reducer: Reducer) -> bool:
        """Whether this is a long cumulative sum of floats, which could step down in XLA's own brackets."""
        is_sum = monoid_name(reducer.combine) == "add" and rounds(reducer.combine.ops[0])
        return is_sum and self.is_scan and self.size > SHORT_WINDOW

    def suits_xla(self, reducer: Reducer) -> bool:
        """Whether XLA's own op gives the right result: one simple body, no holes, and an init that never counts."""
        is_simple = reducer.starts_from_identity and all(axis.base == 1 for axis in self.axes)
        return is_simple and not reducer.has_scaled_part(self.size)

    @property
    def scan(self) -> Scan | None:
        """The scan, if the windows are the prefixes or the suffixes of one axis."""
        sizes = [axis.count for axis in self.axes]
        scans = (Scan(n, reverse) for n, axis in enumerate(self.axes) if axis.size > 1 for reverse in (False, True))
        return next((scan for scan in scans if scan.slides(sizes) == self.axes), None)

    @property
    def is_scan(self) -> bool:
        return self.scan is not None
