"""Building the normal form from a reducer: one piece of the stage for each independent part of its body."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from hloreduce.ir.attributes import Dense
from hloreduce.ir.builder import Builder, build_region
from hloreduce.ir.nodes import Region, Value
from hloreduce.ir.parts import Part, join_parts, split_parts
from hloreduce.ir.reduction import Order, Reduction, Stage
from hloreduce.ir.rewrite import Rewriter
from hloreduce.ir.types import I1, I32, I64, UI32, UI64, Kind, scalar
from hloreduce.ir.views import View
from hloreduce.library.combiners import Encoding, Monoid, first_extremum, simple_monoid
from hloreduce.passes.form.around_nans import AroundNans
from hloreduce.passes.form.reducer import Reducer
from hloreduce.passes.laws.analysis import assumed_laws
from hloreduce.passes.laws.extremum import Extremum, rising_index
from hloreduce.passes.laws.nans import NanRule
from hloreduce.passes.prepare.canonicalize import simplify


@dataclass(frozen=True)
class Box:
    """The points of a reduction, and where each input has its element for them."""

    sizes: tuple[int, ...]
    dimensions: tuple[int, ...]
    sources: Sequence[Value]
    view: View

    @property
    def length(self) -> int:
        """How many points a result combines, at most."""
        return math.prod(self.sizes[axis] for axis in self.dimensions)


@dataclass(frozen=True)
class _Piece:
    """The share of one part in a stage. `finish` turns its state into the part's results, init included."""

    positions: Sequence[int]
    map: Callable[[Builder], Sequence[Value]]
    combine: Region
    finish: Callable[[Builder, Sequence[Value]], Sequence[Value]]
    identity: tuple[Dense, ...]
    order: Order


def build_reduction(rewriter: Rewriter, reducer: Reducer, box: Box, wanted: Collection[int]) -> tuple[Value, ...]:
    """Append the normal form over a box that is not empty. Only the `wanted` results need be exact."""
    stage = build_stage(rewriter, reducer, box, wanted)
    return Reduction(box.sizes, box.dimensions, (stage,), reducer.result_types).build(rewriter)


def build_stage(rewriter: Rewriter, reducer: Reducer, box: Box, wanted: Collection[int]) -> Stage:
    maker = _Maker(rewriter, reducer, box)
    if reducer.must_fold:
        pieces = [maker.fold()]
    elif reducer.nans:
        pieces = [maker.around_nans(reducer.nans)]
    else:
        pieces = [maker.extremum(part, wanted) or maker.general(part) for part in split_parts(reducer.combine)]

    def finish(builder: Builder, *state: Value) -> list[Value]:
        results: dict[int, Value] = {}
        for piece in pieces:
            own, state = state[: len(piece.identity)], state[len(piece.identity) :]
            results.update(zip(piece.positions, piece.finish(builder, own), strict=True))
        return reducer.leave(builder, [results[i] for i in range(len(results))])

    identity = tuple(each for piece in pieces for each in piece.identity)
    return Stage(
        simplify(build_region((), lambda b: [value for piece in pieces for value in piece.map(b)], rewriter.location)),
        join_parts([piece.combine for piece in pieces]),
        simplify(build_region([each.type for each in identity], finish, rewriter.location)),
        identity,
        max((piece.order for piece in pieces), key=list(Order).index),
    )


@dataclass(frozen=True)
class _Maker:
    rewriter: Rewriter
    reducer: Reducer
    box: Box

    def loads(self, builder: Builder, positions: Sequence[int]) -> list[Value]:
        still = View(0, (0,) * len(self.box.sizes))
        views = [self.box.view if i < len(self.reducer.result_types) else still for i in positions]
        pairs = zip(positions, views, strict=True)
        return [self.reducer.enter(builder, i, view.load(builder, self.box.sources[i])) for i, view in pairs]

    def after_init(self, builder: Builder, part: Part, state: Sequence[Value]) -> Sequence[Value]:
        inits = [self.reducer.init(builder, i, len(self.box.sizes)) for i in part.positions]
        return builder.inline(part.combine, [*inits, *state])

    def general(self, part: Part) -> _Piece:
        if held := self.reducer.scaled(part, self.box.length):
            return self._product(part, held)
        laws, count = assumed_laws(part.combine), len(part.positions)
        neutral = laws.identity == tuple(self.reducer.inits[i] for i in part.positions)

        def finish(builder: Builder, state: Sequence[Value]) -> Sequence[Value]:
            return state if neutral else self.after_init(builder, part, state[:count])

        def map_(builder: Builder) -> list[Value]:
            return self.loads(builder, part.positions) + ([] if laws.identity else [builder.constant(True, I1)])

        combine, identity = (part.combine, laws.identity) if laws.identity else _lift(part.combine)
        return _Piece(part.positions, map_, combine, finish, identity, laws.order)

    def _product(self, part: Part, held: Encoding) -> _Piece:
        (position,) = part.positions

        def finish(b: Builder, state: Sequence[Value]) -> Sequence[Value]:
            is_neutral = self.reducer.inits[position] == held.monoid.identity[0]
            init = self.reducer.init(b, position, len(self.box.sizes))
            return held.decode(b, *(state if is_neutral else held.after(b, [init], state)))

        def map_(b: Builder) -> Sequence[Value]:
            return held.encode(b, *self.loads(b, part.positions))

        return _Piece(part.positions, map_, held.monoid.combine, finish, held.monoid.identity, Order.ANY)

    def around_nans(self, rule: NanRule) -> _Piece:
        held, positions = AroundNans(self.reducer.combine, rule), range(len(self.reducer.inits))

        def finish(b: Builder, state: Sequence[Value]) -> Sequence[Value]:
            return held.fold(b, [self.reducer.init(b, i, len(self.box.sizes)) for i in positions], state)

        return _Piece(
            positions,
            lambda b: held.point(b, self.loads(b, positions)),
            held.combine,
            finish,
            held.identity,
            Order.KEPT,
        )

    def fold(self) -> _Piece:
        """A body that may not be re-bracketed meets its init at the first point."""
        whole = Part(tuple(range(len(self.reducer.inits))), self.reducer.combine)
        if self.reducer.starts_from_identity:
            return replace(self.general(whole), order=Order.FOLD)  # such an init does the same at either end

        held = self.reducer.scaled(whole, self.box.length) or Encoding.of(Monoid(whole.combine, ()))

        def map_(builder: Builder) -> list[Value]:
            plain = held.encode(builder, *self.loads(builder, whole.positions))
            inits = [self.reducer.init(builder, i, len(self.box.sizes)) for i in whole.positions]
            place = View.row_major(self.box.sizes, self.box.dimensions)
            first = builder.compare("EQ", place.index(builder, I32 if place.last(self.box.sizes) < 2**31 else I64), 0)
            pairs = zip(held.after(builder, inits, plain), plain, strict=True)
            return [*(builder.select(first, *pair) for pair in pairs), builder.constant(True, I1)]

        combine, identity = _lift(held.monoid.combine)
        return _Piece(
            whole.positions, map_, combine, lambda b, state: held.decode(b, *state[:-1]), identity, Order.FOLD
        )

    def extremum(self, part: Part, wanted: Collection[int]) -> _Piece | None:
        """An argmin or argmax over an iota, in a commutative form whose indices come from the loop itself."""
        box = self.box
        for value in range(2) if len(part.positions) == 2 else ():
            source = box.sources[part.positions[1 - value]]
            if source.element == part.combine.returns[1 - value].element:
                index = rising_index(self.rewriter, source, box.view, box.sizes, box.dimensions)
                found = index and Extremum.of(part.combine, value)
                if index and found:
                    return self._first_extremum(part, value, index, found, part.positions[value] in wanted)
        return None

    def _first_extremum(self, part: Part, value: int, index: View, found: Extremum, value_wanted: bool) -> _Piece:
        element, index_element = (part.combine.returns[i].element for i in (value, 1 - value))
        monoids = [first_extremum(element, index_element, largest=found.largest)]
        tracks_zeros = value_wanted and found.zeros != "first" and element.kind is Kind.FLOAT
        place = View.row_major(self.box.sizes, self.box.dimensions)
        rank_element = UI32 if place.last(self.box.sizes) < 2**31 else UI64
        if tracks_zeros:
            monoids.append(simple_monoid("maximum", rank_element))

        def map_(builder: Builder) -> list[Value]:
            state = [*self.loads(builder, [part.positions[value]]), index.index(builder, index_element)]
            return [*state, found.zero_rank(builder, state[0], place, rank_element)] if tracks_zeros else state

        def finish(builder: Builder, state: Sequence[Value]) -> Sequence[Value]:
            best = found.with_signed_zero(builder, state[0], state[2]) if tracks_zeros else state[0]
            return self.after_init(builder, part, [state[1], best] if value else [best, state[1]])

        identity = tuple(each for monoid in monoids for each in monoid.identity)
        combine = join_parts([monoid.combine for monoid in monoids])
        return _Piece(part.positions, map_, combine, finish, identity, Order.ANY)


def _lift(combine: Region) -> tuple[Region, tuple[Dense, ...]]:
    """Give `combine` an identity: the state gains a flag, which is false until it holds something."""
    types = [*(value.tensor for value in combine.returns), scalar(I1)]

    def lifted(builder: Builder, *arguments: Value) -> list[Value]:
        (*left, has_left), (*right, has_right) = arguments[: len(types)], arguments[len(types) :]
        triples = zip(builder.inline(combine, left + right), left, right, strict=True)
        state = [builder.select(has_left, builder.select(has_right, both, a), b) for both, a, b in triples]
        return [*state, builder.apply("or", has_left, has_right)]

    return build_region(types * 2, lifted), tuple(Dense.splat(0, type_) for type_ in types)
