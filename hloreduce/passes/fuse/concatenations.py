"""The `cut-joins` pass: a reduction of a concatenation or a pad reads each piece where it lies, with no temporary.

The box is cut where the pieces meet. Along a kept axis the results are then joined, and along a reduced one the states.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from hloreduce.ir.builder import Builder, build_region
from hloreduce.ir.nodes import Module, Op, Value
from hloreduce.ir.ops import rounds
from hloreduce.ir.reduction import REDUCTION, Order, Reduction, Stage
from hloreduce.ir.rewrite import Rewriter, rewrite
from hloreduce.ir.types import I32, TensorType
from hloreduce.ir.views import LOAD, Split, View, compose
from hloreduce.passes.fuse.producers import fuse_producers, suits_kernel
from hloreduce.passes.prepare.canonicalize import canonicalize

_PAD = "stablehlo.pad"
_PIECED = "stablehlo.concatenate", _PAD
_MOST_PIECES = 16  # each may be a kernel to compile
_MOST_INLINED_OPS = 12  # in a map that is copied for each piece


def cut_joins(module: Module) -> Module:
    if not _joins(module):
        return module
    module = fuse_producers(module)
    joins = _joins(module)
    while True:
        cut, opened = _cut(module, joins)
        # What anything needs whole is stored anyway. Were it also cut, nothing would show that the readers of the whole
        # and of the pieces compute the same values.
        if not (stored := opened & _joins(cut)):
            return _without_lone_slices(cut)
        joins -= stored


def _without_lone_slices(module: Module) -> Module:
    """A pad of one slice, such as the gradient of `x[:, k]`, becomes a `select`, which any kernel can compute."""
    read = {value for op in module.walk() if op.name == REDUCTION for value in op.uses()}

    def rule(op: Op, b: Rewriter) -> Sequence[Value] | None:
        if op.name != _PAD or op.result not in read or not op.result.tensor.is_static:
            return None
        (operand, filler), shape, lows = op.operands, op.result.shape, op.attributes["edge_padding_low"]
        padded = [axis for axis, size in enumerate(shape) if lows[axis] or size != operand.shape[axis]]
        if not padded or any(operand.shape[axis] != 1 or shape[axis] >= 2**31 for axis in padded):
            return None
        places = (b.compare("EQ", b.iota(TensorType(shape, I32), axis), lows[axis]) for axis in padded)
        is_inside = functools.reduce(functools.partial(b.apply, "and"), places)
        return [b.select(is_inside, b.broadcast(operand, shape, range(len(shape))), b.broadcast(filler, shape))]

    return rewrite(module, rule)


def _joins(module: Module) -> set[Value]:
    return {op.result for op in module.walk() if op.name in _PIECED}


def _cut(module: Module, joins: set[Value]) -> tuple[Module, set[Value]]:
    """The module with its reductions cut, and those of `joins` that some reduction no longer reads whole."""
    opened: set[Value] = set()

    def producer(rewriter: Rewriter, value: Value) -> Op | None:
        return rewriter.producer(value) if value in joins else None

    def rule(op: Op, rewriter: Rewriter) -> Sequence[Value] | None:
        if op.name != REDUCTION or not suits_kernel(reduction := Reduction.of(op)) or reduction.emit or reduction.sweep:
            return None
        cutter = _Cutter(functools.partial(producer, rewriter), Builder(op.location))
        if not (sizes := [x.tensor.size for x in reduction.sources if cutter.pieced(x)]):
            return None
        try:
            results = cutter.build(reduction)
        except _Uncuttable:
            return None
        # A small concatenation is cheap to store. But in a batch of one it is large, and no batch may change a tree.
        if 2 * max(sizes) < math.prod(reduction.sizes) and not cutter.changes_bits:
            return None
        rewriter.ops += cutter.builder.ops
        opened.update(cutter.opened)
        return results

    return canonicalize(rewrite(module, rule)), opened


class _Uncuttable(Exception):
    """The reduction stays as it is."""


@dataclass(frozen=True)
class _Cut:
    """Pieces of the box start at these points of `axis`."""

    axis: int
    starts: Sequence[int]


def _locate(whole: Op, view: View, sizes: Sequence[int]) -> tuple[Value, View] | Split | _Cut:
    """The operand and the view of it that stand for a load from `whole`, or what must first be done to the box."""
    shape, places = whole.result.shape, []
    for axis in range(len(shape)):
        place = compose(View.row_major(shape, [axis]), shape, view, sizes)
        if place is None:
            raise _Uncuttable
        if isinstance(place, Split):
            return place
        places.append(place)
    extents = _extents(whole)
    for source, extent in zip(whole.operands, extents, strict=False):
        pairs = list(zip(places, extent, strict=True))
        if any(place.last(sizes) < span.start or place.offset >= span.stop for place, span in pairs):
            continue
        for axis, (place, span) in enumerate(pairs):
            if place.offset not in span or place.last(sizes) not in span:
                moving, *others = (each for each, stride in enumerate(place.strides) if stride)
                if others:
                    raise _Uncuttable
                edges = (edge for each in extents for edge in (each[axis].start, each[axis].stop))
                starts = {-((place.offset - edge) // place.strides[moving]) for edge in edges}
                return _Cut(moving, sorted({0, *(start for start in starts if 0 < start < sizes[moving])}))
        steps = list(zip(places, extent, View.row_major(source.shape).strides, strict=True))
        strides = tuple(sum(place.strides[axis] * step for place, _, step in steps) for axis in range(len(sizes)))
        return source, View(sum((place.offset - span.start) * step for place, span, step in steps), strides)
    return whole.operands[1], View(0, (0,) * len(sizes))  # the filler of a pad


def _extents(whole: Op) -> list[list[range]]:
    """Where each operand lies in the result, but for a pad's filler."""
    if whole.name == _PAD:
        axes = zip(whole.attributes["edge_padding_low"], whole.operands[0].shape, strict=True)
        return [[range(low, low + size) for low, size in axes]]
    axis, spans = whole.attributes["dimension"], list(map(range, whole.result.shape))
    edges = itertools.pairwise(itertools.accumulate((value.shape[axis] for value in whole.operands), initial=0))
    return [[*spans[:axis], range(*pair), *spans[axis + 1 :]] for pair in edges]


@dataclass
class _Cutter:
    producer: Callable[[Value], Op | None]
    builder: Builder
    pieces: int = 1
    changes_bits: bool = False
    opened: set[Value] = field(default_factory=set)

    def pieced(self, value: Value) -> Op | None:
        op = self.producer(value)
        if op is None or any(op.attributes.get("interior_padding", ())):
            return None
        return op if all(each.tensor.is_static for each in (*op.operands, value)) else None

    def build(self, whole: Reduction) -> Sequence[Value]:
        reduction, cut = self._resolve(whole)
        if cut is None:
            return reduction.build(self.builder)
        self.pieces += len(cut.starts) - 1
        if self.pieces > _MOST_PIECES:
            raise _Uncuttable
        spans = [range(*pair) for pair in itertools.pairwise([*cut.starts, reduction.sizes[cut.axis]])]
        return (self._join_results if cut.axis in reduction.kept else self._join_states)(reduction, cut.axis, spans)

    def _resolve(self, reduction: Reduction) -> tuple[Reduction, _Cut | None]:
        """The reduction with each load from a single piece led to that piece, and a cut for any other."""
        needs: list[Split | _Cut] = []

        def rule(op: Op, view: View, b: Builder) -> Value:
            if op.name != LOAD:
                return view.read(b, op)
            source = op.operands[0]
            while whole := self.pieced(source):
                if not isinstance(found := _locate(whole, view, reduction.sizes), tuple):
                    needs.append(found)
                    break
                self.opened.add(source)
                source, view = found
            return view.load(b, source)

        resolved, need = reduction.with_views(rule), next(iter(needs), None)
        return self._resolve(resolved.refine(need.sizes)) if isinstance(need, Split) else (resolved, need)

    def _join_results(self, reduction: Reduction, axis: int, spans: Sequence[range]) -> list[Value]:
        pieces = [self.build(reduction.restrict(axis, span)) for span in spans]
        return [
            self.builder.reshape(self.builder.concatenate(operands, reduction.kept.index(axis)), type_.shape)
            for type_, *operands in zip(reduction.result_types, *pieces, strict=True)
        ]

    def _join_states(self, reduction: Reduction, axis: int, spans: Sequence[range]) -> Sequence[Value]:
        """One last reduction, of a single point, combines the states of the pieces and finishes."""
        stage, *later = reduction.stages
        is_rounded = any(map(rounds, stage.combine.ops))
        if later or stage.order is not Order.ANY or (is_rounded and not self._may_rebracket(stage, axis)):
            raise _Uncuttable
        self.changes_bits |= is_rounded
        types = tuple(each.type for each in stage.identity)
        unfinished = replace(stage, finish=build_region(types, lambda _, *state: state))
        partial = replace(reduction, stages=(unfinished,), result_types=types)
        sizes = tuple(1 if each in reduction.dimensions else size for each, size in enumerate(reduction.sizes))
        b, states = Builder(self.builder.location), []
        for span in spans:
            piece, cut = self._resolve(partial.restrict(axis, span))
            if cut is None and piece.sizes == sizes and len(stage.map.ops) <= _MOST_INLINED_OPS:
                states.append(b.inline(piece.stages[0].map, ()))
            else:
                states.append(tuple(View.row_major(sizes, reduction.kept).load(b, x) for x in self.build(piece)))
        map_ = b.region((), functools.reduce(lambda left, right: b.inline(stage.combine, left + right), states))
        return self.build(replace(reduction, sizes=sizes, stages=(replace(stage, map=map_),)))

    def _may_rebracket(self, stage: Stage, axis: int) -> bool:
        """Whether a cut that changes bits is worth making in any batch, and spares the tree of an exact sum's bound."""
        sources = [op.operands[0] for op in stage.map.ops if op.name == LOAD and View.of(op).strides[axis]]
        return len(stage.identity) == 1 and all(map(self.pieced, sources))
