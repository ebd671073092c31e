"""The `form-pooling` pass: `stablehlo.select_and_scatter`, the gradient of max pooling, as two reductions.

The first finds the element that each window chooses. In the second, each element adds up the windows that chose it, so
no two threads write one place.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from hloreduce.ir.attributes import Dense
from hloreduce.ir.builder import Builder, build_region
from hloreduce.ir.indexing import POOLING
from hloreduce.ir.nodes import Module, Op, Region, Value
from hloreduce.ir.ops import SHORT_WINDOW
from hloreduce.ir.reduction import Order, Reduction, Stage
from hloreduce.ir.rewrite import Rewriter, rewrite, use_counts
from hloreduce.ir.sweeps import LONGEST_FOLD, Slide, Windows, window_size
from hloreduce.ir.tensors import LEFT_TO_XLA, scalar_constant
from hloreduce.ir.types import F32, I32, I64, Kind, TensorType, scalar
from hloreduce.ir.views import View
from hloreduce.library.combiners import identity_of, simple_monoid
from hloreduce.passes.form.form_windows import has_kernel_ops, has_kernel_types
from hloreduce.passes.form.windows import padding_of
from hloreduce.passes.laws.analysis import monoid_name
from hloreduce.passes.prepare.canonicalize import canonicalize, simplify

_NOBODY = -1  # the index of the padding


def form_pooling(module: Module) -> Module:
    """JAX pads the operand and slices the result. Both are taken in, where nothing else reads the result."""
    results = {op.result for op in module.walk() if op.name == POOLING}
    if not results:
        return module
    users = use_counts(module)
    slices = (op for op in module.walk() if op.name == "stablehlo.slice" and set(op.attributes["strides"]) == {1})
    sliced = {op.operands[0] for op in slices if op.operands[0] in results and users[op.operands[0]] == 1}

    def rule(op: Op, rewriter: Rewriter) -> Sequence[Value] | None:
        if op.name == POOLING and op.result not in sliced:
            return _form(rewriter, op, list(map(range, op.result.shape)))
        if op.name == "stablehlo.slice" and op.operands[0] in sliced and (whole := rewriter.producer(op.operands[0])):
            rewriter.location = whole.location
            return _form(
                rewriter, whole, list(map(range, op.attributes["start_indices"], op.attributes["limit_indices"]))
            )
        return None

    return canonicalize(rewrite(module, rule))


@dataclass(frozen=True)
class _Axis:
    """The `wanted` elements of one axis, as `groups` of `phases`, and the windows that may hold each.

    Those of group `g` are the windows `g + near[0]` to `g + near[-1]`.
    """

    slide: Slide
    wanted: range

    @property
    def phases(self) -> int:
        return min(self.slide.stride, len(self.wanted))

    @property
    def groups(self) -> int:
        return -(-len(self.wanted) // self.slide.stride)

    @property
    def near(self) -> range:
        place, slide = self.wanted.start + self.slide.low, self.slide
        last = (place + self.phases - 1) // slide.stride
        return range(min(last, -((slide.size - 1 - place) // slide.stride)), last + 1)

    @property
    def visited(self) -> Slide:
        """The windows that some group looks at, whether or not the op has them."""
        low = self.slide.low - self.near.start * self.slide.stride
        return replace(self.slide, count=self.groups + len(self.near) - 1, low=low)


def _form(b: Rewriter, op: Op, wanted: Sequence[range]) -> Sequence[Value] | None:
    (operand, source, init), (select, scatter) = op.operands, op.regions
    if LEFT_TO_XLA in op.attributes or not has_kernel_types(op) or not wanted or not all(wanted):
        return None
    if select.captures() or not has_kernel_ops(select) or monoid_name(scatter) != "add":
        return None
    windows = (op.attributes.get(name, (1,) * len(wanted)) for name in ("window_dimensions", "window_strides"))
    rows = zip(source.shape, operand.shape, *windows, padding_of(op)[0], strict=True)
    slides = [Slide(count, extent, size, stride, low=low) for count, extent, size, stride, low in rows]
    if window_size(slides) > LONGEST_FOLD or len({each.element for each in (*op.operands, op.result)}) > 1:
        return None
    filler = None if any(slide.is_padded for slide in slides) else Dense.splat(0, scalar(operand.element))
    if filler and (inner := _before_pad(b, operand, wanted)):
        operand, filler, lows = inner
        slides = [replace(s, extent=n, low=s.low + low) for s, n, low in zip(slides, operand.shape, lows, strict=True)]
        wanted = [range(each.start - low, each.stop - low) for each, low in zip(wanted, lows, strict=True)]
    axes = list(map(_Axis, slides, wanted))
    chosen = choose(b, select, operand, filler, [axis.visited for axis in axes])
    rows = zip(chosen.shape, source.shape, axes, strict=True)
    source = _padded(b, source, [Slide(count, extent, low=-axis.near.start) for count, extent, axis in rows])
    gathered = _gather(b, axes, chosen, source, init)
    return [b.slice(gathered, [range(len(each)) for each in wanted])]


def _padded(builder: Builder, source: Value, slides: Sequence[Slide]) -> Value:
    """Sums over windows of one point. A kernel makes them several times as fast as XLA pads a short last axis."""
    if all(slide.is_idle for slide in slides):
        return source
    monoid, sizes = simple_monoid("add", source.element), tuple(slide.count for slide in slides)
    map_ = build_region((), lambda b: [View.row_major(source.shape).load(b, source)])
    stage = Stage(
        map_, monoid.combine, build_region([scalar(source.element)], lambda _, x: [x]), monoid.identity, Order.ANY
    )
    return Reduction(sizes, (), (stage,), (TensorType(sizes, source.element),), sweep=Windows(tuple(slides))).build(
        builder
    )[0]


def _before_pad(b: Rewriter, operand: Value, wanted: Sequence[range]) -> tuple[Value, Dense, Sequence[int]] | None:
    """The operand of a `pad`, its filler and its low padding, if it holds all the elements that are wanted."""
    op = b.producer(operand)
    if op is None or op.name != "stablehlo.pad" or any(op.attributes["interior_padding"]) or not has_kernel_types(op):
        return None
    filler, lows = scalar_constant(b.producer(op.operands[1])), op.attributes["edge_padding_low"]
    rows = zip(wanted, lows, op.operands[0].shape, strict=True)
    is_inside = all(low <= each.start and each.stop <= low + size for each, low, size in rows)
    return (op.operands[0], filler, lows) if filler and is_inside else None


def choose(builder: Builder, select: Region, operand: Value, filler: Dense | None, slides: Sequence[Slide]) -> Value:
    """The index of each window's choice. The padding holds `filler`, or without one is passed over."""
    view, counter = View.row_major(operand.shape), I32 if operand.tensor.size < 2**30 else I64

    def combine(b: Builder, left: Value, left_index: Value, right: Value, right_index: Value) -> list[Value]:
        (keep,) = b.inline(select, [left, right])
        if filler is None:
            keep = b.apply("and", keep, b.compare("NE", left_index, _NOBODY))
            keep = b.apply("or", keep, b.compare("EQ", right_index, _NOBODY))
        return [b.select(keep, left, right), b.select(keep, left_index, right_index)]

    identity = filler or Dense.splat(0, scalar(operand.element)), Dense.splat(_NOBODY, scalar(counter))
    types, sizes = [each.type for each in identity], tuple(slide.count for slide in slides)
    map_ = build_region((), lambda b: [view.load(b, operand), view.index(b, counter)])
    finish = build_region(types, lambda _, value, index: [index])
    stage = Stage(map_, build_region(types * 2, combine), finish, identity, Order.FOLD)
    return Reduction(sizes, (), (stage,), (TensorType(sizes, counter),), sweep=Windows(tuple(slides))).build(builder)[0]


def _gather(builder: Rewriter, axes: Sequence[_Axis], chosen: Value, source: Value, init: Value) -> Value:
    """Each axis becomes three: its groups, their phases, and the windows near a group."""
    element = source.element
    wide = F32 if element.kind is Kind.FLOAT and element.bits < 32 else element
    steps, units = View.row_major(chosen.shape).strides, View.row_major([axis.slide.extent for axis in axes]).strides
    sizes = tuple(size for axis in axes for size in (axis.groups, axis.phases, len(axis.near)))
    window = View(0, tuple(stride for step in steps for stride in (step, 0, step)))
    own = View(
        sum(axis.wanted.start * unit for axis, unit in zip(axes, units, strict=True)),
        tuple(n for axis, unit in zip(axes, units, strict=True) for n in (axis.slide.stride * unit, unit, 0)),
    )

    def term(b: Builder, at: View = window) -> list[Value]:
        is_chosen = b.compare("EQ", at.load(b, chosen), own.index(b, chosen.element))
        return [b.select(is_chosen, b.convert(at.load(b, source), wide), b.literal(identity_of("add", wide)))]

    def finish(b: Builder, *terms: Value) -> list[Value]:
        first = b.convert(View(0, (0,) * len(sizes)).load(b, init), wide)
        return [b.convert(functools.reduce(functools.partial(b.apply, "add"), terms, first), element)]

    types = (TensorType(tuple(axis.groups * axis.phases for axis in axes), element),)
    dimensions = tuple(range(2, len(sizes), 3))
    if math.prod(sizes[2::3]) > SHORT_WINDOW:
        monoid = simple_monoid("add", wide)
        regions = build_region((), term), monoid.combine, build_region([scalar(wide)], finish)
        return Reduction(sizes, dimensions, (Stage(*regions, monoid.identity, Order.ANY),), types).build(builder)[0]
    corners = itertools.product(*(range(size if axis in dimensions else 1) for axis, size in enumerate(sizes)))
    emit = build_region((), lambda b: finish(b, *(term(b, window.moved(corner))[0] for corner in corners)))
    sizes = tuple(1 if axis in dimensions else size for axis, size in enumerate(sizes))
    return Reduction(sizes, (), (), types, simplify(emit)).build(builder)[0]
