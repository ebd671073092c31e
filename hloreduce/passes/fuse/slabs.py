"""Computing a slab of a tensor, which is a run of places along one axis, without computing the rest."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from hloreduce.ir.attributes import Attribute
from hloreduce.ir.builder import Builder, build_region
from hloreduce.ir.indexing import GATHER, LOOKUP, Indexing
from hloreduce.ir.layouts import LAYOUT_OPS
from hloreduce.ir.nodes import Op, Value
from hloreduce.ir.ops import is_elementwise, is_static
from hloreduce.ir.padding import PADDED_LOAD
from hloreduce.ir.products import PRODUCT, Product
from hloreduce.ir.reduction import REDUCTION, Reduction
from hloreduce.ir.tensors import is_splat, pad
from hloreduce.ir.types import BF16, I32, I64, Kind, TensorType, scalar
from hloreduce.ir.views import LOAD, View
from hloreduce.passes.fuse.align import Aligned, align
from hloreduce.passes.fuse.producers import suits_kernel

_DEEPEST = 100
_MOST_SLACK = 4  # how many times its size a slab may take to compute
_MOST_PIECES = 16  # of a concatenation: each is computed for every slab
_PADDING = "edge_padding_low", "edge_padding_high", "interior_padding"
_FIRST_INDEX = {LOOKUP: 2, PADDED_LOAD: 1}
_MOVES = frozenset(f"stablehlo.{name}" for name in ("reverse", "pad", "concatenate", "dynamic_slice"))


@dataclass(frozen=True)
class Slab:
    """`rows` places along `axis`, from `scale * position + offset` on, where the position is known only in a loop."""

    axis: int
    rows: int
    scale: int = 1
    offset: int = 0

    def along(self, axis: int) -> Slab:
        return replace(self, axis=axis)

    def shape_in(self, shape: Sequence[int]) -> tuple[int, ...]:
        return (*shape[: self.axis], self.rows, *shape[self.axis + 1 :])


def is_pointwise(op: Op) -> bool:
    """Whether `op` is elementwise, be it ours or foreign."""
    is_foreign = op.name == "stablehlo.reduce_precision" or op.name.startswith("chlo.")
    if not is_foreign or op.regions or len(op.results) != 1:
        return is_elementwise(op)
    return bool(op.operands) and all(value.shape == op.result.shape for value in op.operands)


def has_slabs(op: Op) -> bool:
    """Whether `Slabs` knows ops of this kind."""
    if len(op.results) != 1 or not is_static(op):
        return False
    if op.name == REDUCTION:
        return not (reduction := Reduction.of(op)).sweep and not reduction.is_contraction and suits_kernel(reduction)
    is_known = op.name in LAYOUT_OPS or op.name in _MOVES or op.name in (GATHER, PRODUCT) or is_pointwise(op)
    values = op.operands + op.results
    return is_known and all(each.element.kind is not Kind.QUANTIZED and each.tensor.size for each in values)


def can_cut(aligned: Aligned, axis: int) -> bool:
    """The column of a lookup and the places of a padded load must stay bare indices, which cannot follow a slab."""
    for region in aligned.reduction.regions:
        makers = region.producers()
        bare = [x for op in region.ops for x in op.operands[_FIRST_INDEX.get(op.name, len(op.operands)) :]]
        if any(View.of(makers[index]).strides[axis] for index in bare):
            return False
    return aligned.reduction.sizes[axis] < 2**31


class Slabs:
    """Appends the ops for slabs. `maker` gives the op of a tensor that is to be computed so; any other is sliced."""

    def __init__(self, builder: Builder, position: Value, maker: Callable[[Value], Op | None], depth: int = 0) -> None:
        self._builder, self._position, self._maker = builder, position, maker
        self._known: dict[tuple[Value, Slab], Value] = {}
        self._views: dict[Value, Op] = {}
        self._depth = depth

    def of_tensor(self, value: Value, slab: Slab) -> Value:
        if (value, slab) not in self._known:
            op = self._views.get(value) or self._maker(value)
            self._depth += 1
            made = self._compute(op, slab) if op and self._depth < _DEEPEST else None
            self._depth -= 1
            self._known[value, slab] = made or self._slice(value, slab)
        return self._known[value, slab]

    def of_reduction(self, aligned: Aligned, slab: Slab) -> Reduction:
        """The reduction over a slab of its box."""
        sizes = slab.shape_in(aligned.reduction.sizes)
        parts = {
            x: self.of_tensor(x, slab.along(axes.index(slab.axis))) if slab.axis in axes else x
            for x, axes in aligned.axes.items()
        }
        start = self._start(slab)

        def local(op: Op, view: View, inner: Builder) -> Value:
            if op.name == LOAD:
                return View.whole(sizes, aligned.axes[op.operands[0]]).load(inner, parts[op.operands[0]])
            if not view.strides[slab.axis]:
                return view.read(inner, op)
            first = inner.convert(View.whole(sizes, ()).load(inner, start), op.result.element)
            stride = View(view.strides[slab.axis], (0,) * len(sizes)).read(inner, op)
            return inner.apply("add", view.read(inner, op), inner.apply("multiply", first, stride))

        return replace(aligned.reduction.with_views(local), sizes=sizes).with_box_shapes()

    def _start(self, slab: Slab) -> Value:
        start = self._position if slab.scale == 1 else self._builder.apply("multiply", self._position, slab.scale)
        return self._builder.apply("add", start, slab.offset) if slab.offset else start

    def _slice(self, value: Value, slab: Slab) -> Value:
        b, shape, start = self._builder, slab.shape_in(value.shape), self._start(slab)
        types, whole = (TensorType(shape, value.element),), View.row_major(value.shape)
        if value.element != BF16 or any(value in op.results for op in b.ops):
            corner = [start if axis == slab.axis else b.constant(0, I32) for axis in range(len(shape))]
            return b.op("stablehlo.dynamic_slice", [value, *corner], types, {"slice_sizes": shape})[0]

        def element(inner: Builder) -> Sequence[Value]:
            operands = value, View.whole(shape, ()).load(inner, start), whole.index(inner, I64)
            attributes = {"last": value.shape[slab.axis] - slab.rows, "step": whole.strides[slab.axis]}
            return inner.op(LOOKUP, operands, [scalar(BF16)], attributes)

        # XLA would widen the whole of a stored tensor to slice it, so a kernel copies the slab.
        return Reduction(shape, (), (), types, build_region((), element, b.location)).build(b)[0]

    def _compute(self, op: Op, slab: Slab) -> Value | None:
        b, type_ = self._builder, TensorType(slab.shape_in(op.result.shape), op.result.element)
        if is_splat(op):
            return b.constant(op.attributes["value"].array.flat[0], type_.element, type_.shape)
        if op.name == REDUCTION:
            return self._of_result(op, slab)
        if op.name == "stablehlo.iota" and op.attributes["iota_dimension"] == slab.axis:
            first = b.broadcast(self._start(slab), type_.shape)
            return b.convert(b.apply("add", b.iota(TensorType(type_.shape, I32), slab.axis), first), type_.element)
        if op.name == "stablehlo.pad" and any(op.attributes[each][slab.axis] for each in _PADDING):
            return self._of_padded(op, slab)
        if op.name == "stablehlo.concatenate" and op.attributes["dimension"] == slab.axis:
            return self._of_joined(op, slab)
        if op.name == "stablehlo.dynamic_slice":
            return self._of_dynamic_slice(op, slab)
        if (needs := _needs(op, slab)) is None:
            return self._of_rewrapped(op, slab) if op.name == "stablehlo.reshape" else None
        slabs, changes = needs
        operands = [self.of_tensor(x, slabs[i]) if i in slabs else x for i, x in enumerate(op.operands)]
        return b.op(op.name, operands, [type_], {**op.attributes, **changes})[0]

    def _of_padded(self, op: Op, slab: Slab) -> Value | None:
        """The nearest slab of the operand is padded, and the slab of the result is cut from that."""
        b, (operand, filling), plain = self._builder, op.operands, Slab(slab.axis, slab.rows)
        (low, high, gap), size = (op.attributes[each][slab.axis] for each in _PADDING), operand.shape[slab.axis]
        if gap or min(low, high) < 0 or slab.rows > size or low + high > _MOST_SLACK * slab.rows:
            return None
        start = self._start(slab)
        nearest = b.apply("clamp", 0, b.apply("subtract", start, low), size - slab.rows)
        part = self._at(nearest).of_tensor(operand, plain)
        type_ = TensorType(Slab(slab.axis, low + slab.rows + high).shape_in(op.result.shape), operand.element)
        (padded,) = b.op(op.name, [part, filling], [type_], op.attributes)
        return self._at(b.apply("subtract", start, nearest)).of_tensor(padded, plain)

    def _of_joined(self, op: Op, slab: Slab) -> Value | None:
        """The nearest slab of each piece is shifted into place, and takes over from where that piece starts."""
        b, axis, sizes = self._builder, slab.axis, [piece.shape[slab.axis] for piece in op.operands]
        if len(sizes) > _MOST_PIECES or sum(sizes) >= 2**30:
            return None
        start, shape, filling = self._start(slab), slab.shape_in(op.result.shape), b.constant(0, op.result.element)
        margins = [slab.rows * (each == axis) for each in range(len(shape))]
        joined, places = b.broadcast(filling, shape), b.iota(TensorType(shape, I32), axis)
        for piece, size, end in zip(op.operands, sizes, itertools.accumulate(sizes), strict=True):
            rows, inside = min(size, slab.rows), b.apply("subtract", start, end - size)
            nearest = b.apply("clamp", 0, inside, size - rows)
            padded = pad(b, self._at(nearest).of_tensor(piece, Slab(axis, rows)), filling, margins, margins)
            shifted = self._at(b.apply("subtract", inside, nearest)).of_tensor(
                padded, Slab(axis, slab.rows, 1, slab.rows)
            )
            joined = b.select(b.compare("GE", places, b.broadcast(b.apply("negate", inside), shape)), shifted, joined)
        return joined

    def _of_rewrapped(self, op: Op, slab: Slab) -> Value | None:
        """Where a reshape starts its rows at other places: the rows of the operand that cover the slab, and a cut."""
        b, (operand,), shape = self._builder, op.operands, op.result.shape
        outer, whole = math.prod(shape[: slab.axis]), math.prod(shape[slab.axis :])
        axis = _axis_after(outer, operand.shape)
        if math.prod(operand.shape[:axis]) != outer or whole >= 2**31:
            return None
        ours, theirs = whole // shape[slab.axis], whole // operand.shape[axis]
        rows = -(-slab.rows * ours // theirs) + 1
        if rows > operand.shape[axis]:
            return None
        start = b.apply("multiply", self._start(slab), ours)
        first = b.apply("minimum", b.apply("divide", start, theirs), operand.shape[axis] - rows)
        before = len(b.ops)
        cover = b.reshape(self._at(first).of_tensor(operand, Slab(axis, rows)), (outer, rows * theirs))
        # XLA fuses other ops with the cut, and so computes no more of them than the slab.
        is_stored = any(each.name in (REDUCTION, PRODUCT) for each in b.ops[before:])
        if is_stored and rows > _MOST_SLACK * slab.rows * ours // theirs:
            return None
        skipped = b.apply("subtract", start, b.apply("multiply", first, theirs))
        return b.reshape(self._at(skipped).of_tensor(cover, Slab(1, slab.rows * ours)), slab.shape_in(shape))

    def _of_dynamic_slice(self, op: Op, slab: Slab) -> Value | None:
        b, (operand, *corner), shape = self._builder, op.operands, slab.shape_in(op.result.shape)
        room, place = operand.shape[slab.axis] - op.result.shape[slab.axis], corner[slab.axis]
        if place.element not in (I32, I64) or operand.shape[slab.axis] >= 2**31:
            return None
        first = b.apply("add", b.convert(b.apply("clamp", 0, place, room), I32), self._start(slab))
        part = self._at(first).of_tensor(operand, Slab(slab.axis, slab.rows))
        return b.op(op.name, [part, *corner], [TensorType(shape, operand.element)], {"slice_sizes": shape})[0]

    def _at(self, position: Value) -> Slabs:
        return Slabs(self._builder, position, self._maker, self._depth)

    def _of_result(self, op: Op, slab: Slab) -> Value | None:
        views = Builder(op.location)
        aligned = align(views, Reduction.of(op))
        own = _reshaped(slab, op.result.shape, aligned.reduction.result_types[0].shape)
        if own is None or (axis := aligned.reduction.result_axes[0][own.axis]) not in aligned.reduction.kept:
            return None
        if not can_cut(aligned, axis):
            return None
        self._builder.ops += views.ops
        self._views |= {each.result: each for each in views.ops if has_slabs(each)}
        (result,) = self.of_reduction(aligned, own.along(axis)).build(self._builder)
        return self._builder.reshape(result, slab.shape_in(op.result.shape))


def _needs(op: Op, slab: Slab) -> tuple[dict[int, Slab], dict[str, Attribute]] | None:
    """For a slab of the result: the slab of each operand that is not needed whole, and the attributes that change."""
    axis, given, name = slab.axis, op.attributes, op.name.removeprefix("stablehlo.")
    if is_pointwise(op) or name in ("iota", "concatenate"):
        return {i: slab for i, x in enumerate(op.operands) if x.shape}, {}
    shape = op.operands[0].shape
    if name == "broadcast_in_dim":
        moving = {to: own for own, to in enumerate(given["broadcast_dimensions"]) if shape[own] > 1}
        return {0: slab.along(moving[axis])} if axis in moving else {}, {}
    if name == "transpose":
        return {0: slab.along(given["permutation"][axis])}, {}
    if name == "reshape" and (before := _reshaped(slab, op.result.shape, shape)):
        return {0: before}, {}
    if name == "reverse":
        mirrored = Slab(axis, slab.rows, -slab.scale, shape[axis] - slab.rows - slab.offset)
        return {0: mirrored if axis in given["dimensions"] else slab}, {}
    if name == "slice":
        starts, step = given["start_indices"], given["strides"][axis]
        before = Slab(axis, (slab.rows - 1) * step + 1, slab.scale * step, slab.offset * step + starts[axis])
        limits = before.shape_in(given["limit_indices"])
        return {0: before}, {"start_indices": (*starts[:axis], 0, *starts[axis + 1 :]), "limit_indices": limits}
    if name == "pad":
        return {0: slab}, {}
    if product := Product.of(op):
        return {i: slab.along(axes.index(axis)) for i, axes in enumerate(product.axes) if axis in axes}, {}
    return _of_gather(gather, slab) if op.name == GATHER and (gather := Indexing.of(op)) else None


def _of_gather(gather: Indexing, slab: Slab) -> tuple[dict[int, Slab], dict[str, Attribute]] | None:
    own = {axis: own for own, axis in gather.along.items()}
    table = {0: slab.along(own[slab.axis])} if slab.axis in own else {}
    if slab.axis in gather.index_axes:
        place = gather.index_axes.index(slab.axis)
        return {**table, 1: slab.along(place + (place >= gather.vector_axis))}, {}
    is_whole = gather.extents[table[0].axis] == gather.operand.shape[table[0].axis]
    return (table, {"slice_sizes": table[0].shape_in(gather.extents)}) if is_whole else None


def _reshaped(slab: Slab, shape: Sequence[int], other: Sequence[int]) -> Slab | None:
    """The slab with the same elements in a tensor of the `other` shape, if there is one."""
    outer, size = math.prod(shape[: slab.axis]), shape[slab.axis]
    axis = _axis_after(outer, other)
    rows, scale, offset = (divmod(each * other[axis], size) for each in (slab.rows, slab.scale, slab.offset))
    if math.prod(other[:axis]) != outer or rows[1] or scale[1] or offset[1] or other[axis] >= 2**31:
        return None
    return Slab(axis, rows[0], scale[0], offset[0])


def _axis_after(outer: int, shape: Sequence[int]) -> int:
    """The last axis whose earlier ones have at most `outer` places together."""
    return max(axis for axis in range(len(shape)) if math.prod(shape[:axis]) <= outer)
