"""The `lower-to-portable` pass: the normal form as StableHLO that keeps our promises, for compilers other than XLA.

It has none of the guards against XLA's faults. Each `reduce` has one op for a body and one axis, and is shaped so that
a compiler which vectorizes the innermost axis, and shares out the kept ones among threads, finds both.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from hloreduce.ir.attributes import Attributes
from hloreduce.ir.builder import Builder, build_region
from hloreduce.ir.indexing import LOOKUP
from hloreduce.ir.nodes import Module, Op, Region, Value
from hloreduce.ir.ops import rounds
from hloreduce.ir.reduction import REDUCTION, Order, Reduction, Stage
from hloreduce.ir.rewrite import Rewriter, cone, rewrite
from hloreduce.ir.sweeps import Scan
from hloreduce.ir.tensors import LEFT_TO_XLA, vectorize
from hloreduce.ir.types import Kind
from hloreduce.ir.views import INDEX, LOAD, View, refine_axes, refine_region, rewrite_views
from hloreduce.library.combiners import Monoid
from hloreduce.passes.encode import encode
from hloreduce.passes.encode.order_keys import order_key
from hloreduce.passes.encode.pack_indices import index_in_word
from hloreduce.passes.laws.analysis import monoid_name
from hloreduce.passes.laws.order_types import only_selects
from hloreduce.passes.to_xla.lower import has_windows, lower_op, lower_reduction, reduce_once
from hloreduce.passes.to_xla.sweeps import Blocks

_VECTOR = 16  # IREE takes a row whose length is no multiple of this three times as slowly
_LONGEST_RUN = 256  # a compiler may add the elements of one `reduce` in a row
# The lengths of a block, best first. The first that divides an axis is taken.
_BLOCKS = *range(64, 4, -1), *range(65, _LONGEST_RUN)
_ROW_BLOCKS = *range(_LONGEST_RUN, 0, -_VECTOR), *range(_LONGEST_RUN, _VECTOR, -1)
_PRODUCTS = "stablehlo.multiply", "chlo.square"
_MOST_UNROLLED = 4
_MANY_RESULTS = 64  # enough for every thread to have some


def lower_to_portable(module: Module) -> Module:
    def rule(op: Op, builder: Rewriter) -> Sequence[Value] | None:
        if op.name != REDUCTION:
            return lower_op(op, builder)
        return lower_reduction(builder, encode(Reduction.of(op), order_key, index_in_word), shortcut=_states)

    return rewrite(rewrite(module, rule), _unmarked)


def _unmarked(op: Op, builder: Rewriter) -> Sequence[Value] | None:
    if LEFT_TO_XLA not in op.attributes:
        return None
    if op.name == "stablehlo.optimization_barrier":
        return op.operands
    builder.ops.append(replace(op, attributes=Attributes({k: v for k, v in op.attributes.items() if k != LEFT_TO_XLA})))
    return op.results


def _states(b: Builder, reduction: Reduction, stage: Stage, carried: Sequence[Value]) -> Sequence[Value] | None:
    """The states of a stage whose parts are each one op or only select, in any shape."""
    if isinstance(reduction.sweep, Scan):
        return _scan(b, reduction, stage, reduction.sweep)
    if reduction.sweep or not reduction.length or has_windows(stage, reduction.sizes):
        return None
    is_simple = all(monoid_name(part.combine) or only_selects(part.combine) for part in stage.parts)
    if stage.order is not Order.ANY or not is_simple or any(op.name == LOOKUP for op in stage.map.ops):
        return None
    view, states = View.row_major(reduction.sizes, reduction.kept), dict[int, Value]()
    whole = build_region((), lambda inner: inner.inline(stage.map, [view.load(inner, value) for value in carried]))
    for part in stage.parts:
        points = _Points(
            cone(whole, *(whole.returns[i] for i in part.positions)), reduction.sizes, reduction.dimensions
        )
        tree = _Tree(b, Monoid(part.combine, tuple(stage.identity[i] for i in part.positions)))
        states.update(zip(part.positions, tree.reduce(points), strict=True))
    return [states[i] for i in sorted(states)]


def _scan(b: Builder, reduction: Reduction, stage: Stage, scan: Scan) -> Sequence[Value] | None:
    """Compilers know a `reduce_window` over prefixes for a scan. One that does not round is given the whole axis."""
    if stage.order is not Order.ANY or not monoid_name(stage.combine):
        return None
    monoid, run = (
        Monoid(stage.combine, stage.identity),
        _LONGEST_RUN if rounds(stage.combine.ops[0]) else reduction.length,
    )
    return Blocks(b, monoid, [monoid], scan, run).scan(vectorize(b, stage.map, (), reduction.sizes))


@dataclass(frozen=True)
class _Points:
    """What a region gives over a box, whose `axes` are to be reduced.

    The box is shaped before anything is computed on it, because IREE fuses nothing across a reshape.
    """

    region: Region
    sizes: tuple[int, ...]
    axes: tuple[int, ...]

    @staticmethod
    def of(values: Sequence[Value], sizes: tuple[int, ...], axes: tuple[int, ...]) -> _Points:
        return _Points(build_region((), lambda b: [View.row_major(sizes).load(b, x) for x in values]), sizes, axes)

    def merged(self) -> _Points:
        """With no axis of size 1, and one axis for all the neighbours of one kind that every view walks as one."""
        views = [View.of(op).strides for op in self.region.ops if op.name in (LOAD, INDEX)]
        runs: list[list[int]] = []
        for axis in (axis for axis, size in enumerate(self.sizes) if size > 1):
            outer = runs[-1][-1] if runs else None
            is_alike = outer is not None and (outer in self.axes) == (axis in self.axes)
            if outer is not None and is_alike and all(each[outer] == each[axis] * self.sizes[axis] for each in views):
                runs[-1].append(axis)
            else:
                runs.append([axis])

        def read(op: Op, view: View, b: Builder) -> Value:
            return View(view.offset, tuple(view.strides[run[-1]] for run in runs)).read(b, op)

        sizes = tuple(math.prod(self.sizes[axis] for axis in run) for run in runs)
        return _Points(
            rewrite_views(self.region, read), sizes, tuple(n for n, run in enumerate(runs) if run[0] in self.axes)
        )

    def split(self, axis: int, inner: int) -> _Points:
        finer = (*self.sizes[:axis], self.sizes[axis] // inner, inner, *self.sizes[axis + 1 :])
        return _Points(refine_region(self.region, self.sizes, finer), finer, refine_axes(self.axes, self.sizes, finer))

    def cut(self, axis: int, indices: range) -> _Points:
        region = rewrite_views(self.region, lambda op, view, b: view.moved([0] * axis + [indices.start]).read(b, op))
        return replace(self, region=region, sizes=(*self.sizes[:axis], len(indices), *self.sizes[axis + 1 :]))

    def with_sources_in_shape(self, builder: Builder) -> _Points:
        """Each tensor that is read whole takes the axes of the box, so that a cut is a plain slice of it."""

        def read(op: Op, view: View, b: Builder) -> Value:
            moving = [axis for axis, stride in enumerate(view.strides) if stride]
            shape = [self.sizes[axis] for axis in moving]
            is_whole = op.name == LOAD and op.operands[0].tensor.size == math.prod(shape)
            return (
                view.load(b, builder.reshape(op.operands[0], shape))
                if is_whole and view == View.row_major(self.sizes, moving)
                else view.read(b, op)
            )

        return replace(self, region=rewrite_views(self.region, read))

    def values(self, b: Builder) -> Sequence[Value]:
        return vectorize(b, self.region, (), self.sizes)


@dataclass(frozen=True)
class _Tree:
    """Reduces by a commutative monoid, one axis after another, and each in as many steps as it takes."""

    b: Builder
    monoid: Monoid

    def reduce(self, points: _Points) -> Sequence[Value]:
        points = points.merged().with_sources_in_shape(self.b)
        sizes, axes, last = points.sizes, points.axes, len(points.sizes) - 1
        if not axes:
            return points.values(self.b)
        is_by_rows = axes[-1] == last and (sizes[last] % _VECTOR == 0 or len(axes) == 1)
        axis = last if is_by_rows else max((each for each in axes if each != last), key=sizes.__getitem__)
        values = self._step(points, axis)
        left = values[0].tensor.size * sizes[axis] // math.prod(sizes)
        return self.reduce(_Points.of(values, (*sizes[:axis], left, *sizes[axis + 1 :]), axes))

    def _step(self, points: _Points, axis: int) -> Sequence[Value]:
        """The states of a box that is shorter along `axis`, in any shape."""
        size, inner = points.sizes[axis], math.prod(points.sizes[axis + 1 :])
        may_round = any(map(rounds, self.monoid.combine.ops))
        if inner >= _VECTOR and size <= _MOST_UNROLLED:
            return self._join([points.cut(axis, range(at, at + 1)).values(self.b) for at in range(size)])
        if may_round and inner == 1 and _VECTOR < size <= _LONGEST_RUN and (odd := size % _VECTOR):
            return self._join(
                [self._once(points.cut(axis, each), axis) for each in (range(size - odd), range(size - odd, size))]
            )
        if size <= _LONGEST_RUN or (not may_round and math.prod(points.sizes) >= _MANY_RESULTS * size):
            return self._once(points, axis)
        # Odd rows are cut again, which IREE does slowly beside a broadcast.
        spreads = any(op.name == LOAD and not View.of(op).strides[axis] for op in points.region.ops)
        is_row = inner == 1 and (size % _VECTOR == 0 or (may_round and not spreads))
        block = next((n for n in (_ROW_BLOCKS if is_row else _BLOCKS) if size % n == 0), None)
        if block is None:
            odd, outer = size % _BLOCKS[0], math.prod(points.sizes[:axis])
            pieces = [self._step(points.cut(axis, each), axis) for each in (range(size - odd), range(size - odd, size))]
            boxed = (
                [self.b.reshape(x, (outer, x.tensor.size // (outer * inner), inner)) for x in each] for each in pieces
            )
            return [self.b.concatenate(pair, 1) for pair in zip(*boxed, strict=True)]
        if is_row or inner >= _VECTOR:
            return self._step(points.split(axis, block).with_sources_in_shape(self.b), axis + 1)
        # The elements of a block lie far apart, so that neighbours make up a vector.
        return self._once(points.split(axis, size // block), axis)

    def _once(self, points: _Points, axis: int) -> Sequence[Value]:
        values = [self._disguised(x) for x in points.values(self.b)]
        return reduce_once(self.b, self.monoid.combine, self.monoid.identity, values, [axis])

    def _disguised(self, x: Value) -> Value:
        """IREE takes a sum of float squares for a matrix product, at a third of the speed. No square is below 0."""
        op = self.b.ops[-1] if self.b.ops else None
        is_square = op is not None and x in op.results and op.name in _PRODUCTS and len(set(op.operands)) == 1
        return self.b.apply("maximum", x, 0.0) if is_square and x.element.kind is Kind.FLOAT else x

    def _join(self, states: Sequence[Sequence[Value]]) -> Sequence[Value]:
        return functools.reduce(lambda x, y: vectorize(self.b, self.monoid.combine, [*x, *y], x[0].shape), states)
