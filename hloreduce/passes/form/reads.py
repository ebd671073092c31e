"""Which places of a sorted tensor a program reads: by slices, by gathers, or by counting what no order changes."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from hloreduce.ir.builder import Builder
from hloreduce.ir.indexing import GATHER, Indexing
from hloreduce.ir.layouts import layout_of
from hloreduce.ir.nodes import Op, Region, Value
from hloreduce.ir.program import REVERSE
from hloreduce.ir.rewrite import Rewriter, direct_users
from hloreduce.ir.types import I32, I64, UI64, Kind, TensorType
from hloreduce.ir.views import View, compose
from hloreduce.passes.form.segments import index_components
from hloreduce.passes.laws.analysis import monoid_name
from hloreduce.passes.prepare.canonicalize import has_effect


@dataclass(frozen=True)
class Read:
    """An op's `result`, which holds `count` ranks of each row of the sorted `value`.

    `ranks` builds an i32 tensor of them, with the kept axes and then one more, and `arrange` makes the result from such
    a tensor of their elements. They are either `known`, or follow from `source_of_ranks` and the values in `needs`.
    """

    result: Value
    value: Value
    count: int
    ranks: Callable[[Rewriter], Value]
    arrange: Callable[[Builder, Value], Value]
    known: range | None = None
    source_of_ranks: object = None
    needs: tuple[Value, ...] = ()


class Reads:
    """All the reads of one sort. In `region`, whatever their ranks need comes before the sort."""

    def __init__(self, region: Region, sort: Op, axis: int) -> None:
        self.region, self.axis, self._sort = region, axis, sort
        shape = sort.operands[0].shape
        self.length, self._kept = shape[axis], [each for each in range(len(shape)) if each != axis]
        self.kept_shape = tuple(shape[each] for each in self._kept)
        self.reads: list[Read] = []
        self._counts: dict[Op, Op] = {}
        self._producers = region.producers()
        self._users = direct_users(region)

    @staticmethod
    def of(region: Region, sort: Op) -> Reads | None:
        """None if something needs the whole of a result."""
        axis, rank = sort.attributes.get("dimension", -1), sort.operands[0].tensor.rank
        types = [value.type for value in sort.operands]
        is_sound = types == [value.type for value in sort.results] and len({x.shape for x in sort.operands}) == 1
        if not is_sound or not isinstance(axis, int) or not -rank <= axis < rank:
            return None
        reads = Reads(region, sort, axis % rank)
        is_all_known = all(reads._follow(value, value, flipped=False) for value in sort.results)
        return reads if is_all_known and reads.reads and reads._hoist() else None

    def _follow(self, value: Value, seen: Value, *, flipped: bool) -> bool:
        """Note the users of `seen`, which is `value` or its reverse."""
        for op in self._users[seen]:
            if op is None or op.regions or op.operands[0] is not seen or len(op.results) != 1:
                return False
            if op.name == REVERSE and op.attributes.get("dimensions") == (self.axis,):
                if not self._follow(value, op.result, flipped=not flipped):
                    return False
            elif op.name == "stablehlo.compare" and {*op.operands} == {seen} and self._only_counts(op):
                unsorted = self._sort.operands[self._sort.results.index(value)]
                self._counts[op] = replace(op, operands=(unsorted, unsorted))
            elif op.result.tensor.size > 0 and op.name in _READERS and (read := _READERS[op.name](self, op, value)):
                self.reads.append(self._flipped(read) if flipped else read)
            else:
                return False
        return True

    def _only_counts(self, op: Op | None) -> bool:
        """Whether truths are only reduced along the sorted axis, as `nanmedian` counts the numbers."""
        if op is not None and op.name == "stablehlo.reduce":
            return self.axis in op.attributes["dimensions"] and monoid_name(op.regions[0]) is not None
        passes_on = op is not None and (len({*op.operands}) == 1 and op.name in _ON_TRUTHS)
        return op is not None and passes_on and all(map(self._only_counts, self._users[op.result]))

    def _flipped(self, read: Read) -> Read:
        last, known = self.length - 1, read.known
        return replace(
            read,
            ranks=lambda b: b.apply("subtract", last, read.ranks(b)),
            known=known and range(last - known.start, last - known.stop, -known.step),
            source_of_ranks=None if known else (read.source_of_ranks, REVERSE),
        )

    def _in_place(self, b: Builder, found: Value) -> Value:
        """Selected elements, with their axis where the sorted one was."""
        last = len(self._kept)
        return b.transpose(found, [*range(self.axis), last, *range(self.axis, last)])

    def _clamped(self, b: Builder, index: Value, size: int = 1) -> Value:
        wide = b.convert(index, UI64 if index.element == UI64 else I64) if index.element != I32 else index
        return b.convert(b.apply("clamp", 0, wide, self.length - size), I32)

    def _counter(self, b: Builder, count: int) -> Value:
        return b.iota(TensorType((*self.kept_shape, count), I32), len(self._kept))

    def _slice(self, op: Op, value: Value) -> Read | None:
        ranges = list(map(range, *(op.attributes[name] for name in ("start_indices", "limit_indices", "strides"))))
        known = ranges[self.axis]
        ranges[self.axis] = range(len(known))

        def ranks(b: Builder) -> Value:
            return b.apply(
                "add", b.apply("multiply", self._counter(b, len(known)), min(known.step, self.length)), known.start
            )

        return Read(
            op.result, value, len(known), ranks, lambda b, found: b.slice(self._in_place(b, found), ranges), known
        )

    def _dynamic_slice(self, op: Op, value: Value) -> Read | None:
        starts, shape = op.operands[1:], op.result.shape
        is_sound = len(starts) == len(shape) == len(value.shape) and shape[self.axis] <= self.length
        if not is_sound or any(x.shape or x.element.kind not in Kind.INTEGER for x in starts):
            return None
        if tuple(shape[axis] for axis in self._kept) != self.kept_shape:
            return None
        start, count = starts[self.axis], shape[self.axis]

        def ranks(b: Builder) -> Value:
            return b.apply(
                "add", self._counter(b, count), b.broadcast(self._clamped(b, start, count), (*self.kept_shape, count))
            )

        return Read(op.result, value, count, ranks, self._in_place, None, (start, count), (start,))

    def _gather(self, op: Op, value: Value) -> Read | None:
        indexing = Indexing.of(op)
        if indexing is None or not indexing.takes_whole_rows or self.axis not in indexing.indexed:
            return None
        # Each kept axis must be an axis of the result: as a window, as a batch, or by an index that counts along one.
        builder, along = Rewriter(dict(self._producers)), dict(indexing.along)
        for axis, component in zip(indexing.indexed, index_components(builder, indexing), strict=True):
            if axis != self.axis and value.shape[axis] > 1:
                counted = _counted_axis(builder.producer, component)
                if counted is None or component.shape[counted] != value.shape[axis]:
                    return None
                along[axis] = indexing.index_axes[counted]
        shape, kept = op.result.shape, [along[axis] for axis in self._kept if axis in along]
        if len(set(kept)) < len(kept):
            return None
        order = [*kept, *(axis for axis in range(len(shape)) if axis not in kept)]
        count = math.prod(shape) // math.prod(self.kept_shape)

        def ranks(b: Rewriter) -> Value:
            component = self._clamped(b, index_components(b, indexing)[indexing.indexed.index(self.axis)])
            spread = b.transpose(b.broadcast(component, shape, indexing.index_axes), order)
            return b.reshape(spread, (*self.kept_shape, count))

        def arrange(b: Builder, found: Value) -> Value:
            return b.transpose(b.reshape(found, (shape[axis] for axis in order)), map(order.index, range(len(shape))))

        return Read(
            op.result, value, count, ranks, arrange, None, (indexing.indices, op.attributes), (indexing.indices,)
        )

    def _hoist(self) -> bool:
        """Move what the ranks need to before the sort, unless it needs the sort or has an effect."""
        ops = [self._counts.get(op, op) for op in self.region.ops]
        place = ops.index(self._sort)
        needed, early = {value for read in self.reads for value in read.needs}, set()
        for op in reversed(ops[place:]):
            if not needed.isdisjoint(op.results):
                early.add(op)
                needed.update(op.uses())
        ops[place:] = sorted(ops[place:], key=lambda op: op not in early)
        self.region = replace(self.region, ops=tuple(ops))
        return self._sort not in early and not any(map(has_effect, early))


_ON_TRUTHS = "stablehlo.compare", "stablehlo.not", "stablehlo.convert"
_READERS: Mapping[str, Callable[[Reads, Op, Value], Read | None]] = {
    "stablehlo.slice": Reads._slice,
    "stablehlo.dynamic_slice": Reads._dynamic_slice,
    GATHER: Reads._gather,
}


def _counted_axis(producer: Callable[[Value], Op | None], value: Value) -> int | None:
    """The axis along which `value` counts from 0, if it is an iota, perhaps behind JAX's wrap of negative indices."""
    sizes, view = value.shape, View.row_major(value.shape)
    while op := producer(value):
        if op.name == "stablehlo.select" and _is_negative(producer, *op.operands[::2]):
            value = op.operands[2]
            continue
        if op.name == "stablehlo.convert" and value.element in (I32, I64) and op.operands[0].element in (I32, I64):
            value = op.operands[0]
            continue
        layout = layout_of(op)
        composed = layout and compose(layout, value.shape, view, sizes)
        if not isinstance(composed, View):
            return None
        if not op.operands:
            counters: Sequence[int] = [n for n in range(len(sizes)) if composed == View.row_major(sizes, [n])]
            return counters[0] if counters and sizes[counters[0]] <= min(value.element.bounds[1], 2**31) else None
        value, view = op.operands[0], composed
    return None


def _is_negative(producer: Callable[[Value], Op | None], truth: Value, value: Value) -> bool:
    """Whether `truth` is `value < 0`."""
    compare = producer(truth)
    if compare is None or compare.attributes.get("comparison_direction") != "LT" or compare.operands[0] is not value:
        return False
    zero = producer(compare.operands[1])
    while zero is not None and zero.operands and layout_of(zero):
        zero = producer(zero.operands[0])
    return zero is not None and zero.name == "stablehlo.constant" and not any(zero.attributes["value"].data)
