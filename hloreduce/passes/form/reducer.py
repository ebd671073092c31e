"""The body and inits of a `reduce` or a `reduce_window`, made ready to combine with."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from hloreduce import reference
from hloreduce.ir.attributes import Dense
from hloreduce.ir.builder import Builder, build_region
from hloreduce.ir.diagnostics import Location, warn
from hloreduce.ir.nodes import Op, Region, Value
from hloreduce.ir.parts import Part, split_parts
from hloreduce.ir.rewrite import Rewriter, rewrite_region
from hloreduce.ir.tensors import is_splat, scalar_constant, vectorize
from hloreduce.ir.types import F32, ElementType, Kind, TensorType
from hloreduce.ir.views import View
from hloreduce.library.combiners import Encoding, identity_of
from hloreduce.library.products import needs_scaling, scaled_product
from hloreduce.passes.laws.analysis import find_fault, monoid_name
from hloreduce.passes.laws.nans import NanRule, nan_rule
from hloreduce.passes.laws.order_types import only_selects
from hloreduce.passes.prepare.canonicalize import simplify
from hloreduce.passes.prepare.retype import Retyping

_SPREADERS = "stablehlo.broadcast_in_dim", "stablehlo.reshape", "stablehlo.transpose"


@dataclass(frozen=True)
class Reducer:
    """`combine` is closed, and works in the types that accumulate.

    Each run-time value that the body captured is one more input and init, which `combine` passes on unchanged.
    """

    combine: Region
    inputs: tuple[Value, ...]
    inits: tuple[Value | Dense, ...]  # a constant one is in the type that accumulates
    elements: tuple[ElementType, ...]  # of the body as it was written
    result_types: tuple[TensorType, ...]
    fault: reference.Counterexample | None
    must_fold: bool
    init_view: View | None = None  # where the inits are whole tensors
    nans: NanRule | None = None  # how to give a fold's result without one, where only NaN breaks the body

    @staticmethod
    def of(op: Op, rewriter: Rewriter, *, as_written: bool = False, wide: ElementType = F32) -> Reducer | None:
        """None if the body captures more than scalars. `as_written` asks for a left fold in the body's own types.

        Otherwise floats accumulate in `wide` at least.
        """
        count = len(op.results)
        body = _with_own_constants(op.regions[0], rewriter)
        captured = body.captures()
        if any(not isinstance(value.type, TensorType) or value.shape for value in captured):
            return None
        closed = _pass_on(body, captured)
        combine = closed if as_written else _widen(closed, {value.element for value in body.returns}, wide)
        elements = tuple(value.element for value in closed.returns)
        inits: list[Value | Dense] = []
        for init, element, state in zip((*op.operands[count:], *captured), elements, combine.returns, strict=True):
            constant = scalar_constant(rewriter.producer(init))
            inits.append(Dense.splat(constant.array.astype(element.dtype), state.tensor) if constant else init)
        types = tuple(result.tensor for result in op.results)
        fault = find_fault(body)
        # A body with foreign ops cannot be searched, so it is given no more freedom than a broken one.
        must_fold = as_written or fault is not None or not reference.can_evaluate(combine)
        return Reducer(combine, (*op.operands[:count], *captured), tuple(inits), elements, types, fault, must_fold)

    @property
    def starts_from_identity(self) -> bool:
        """Whether the body is one simple op, and the init its identity, but perhaps for the sign of a zero."""
        name, init = monoid_name(self.combine), self.inits[0]
        if name is None or not isinstance(init, Dense):
            return False
        return bool(init.array == identity_of(name, init.type.element).array)

    def scaled(self, part: Part, length: int) -> Encoding | None:
        """How to hold a part that multiplies its init and so many floats, unless it is something else or too short."""
        init, element = self.inits[part.positions[0]], part.combine.returns[0].element
        terms = length + (not isinstance(init, Dense) or bool(init.array != 1))
        return scaled_product(element, terms) if needs_scaling(monoid_name(part.combine), element, terms) else None

    def has_scaled_part(self, length: int) -> bool:
        return any(self.scaled(part, length) for part in split_parts(self.combine))

    def warn_of_fault(self, location: Location | None) -> None:
        if self.fault is not None:
            warn(f"the body is not associative, so it runs as a left fold: {self.fault}", location)

    def excusing_nans(self) -> Reducer:
        """This reducer without its fault, if that shows only on NaN, and in a way that has a rule."""
        rule = nan_rule(self.combine) if self.fault is not None else None
        return replace(self, fault=None, must_fold=False, nans=rule) if rule else self

    def enter(self, builder: Builder, position: int, value: Value) -> Value:
        """An input or an init, in the type that accumulates."""
        return builder.convert(builder.convert(value, self.elements[position]), self.combine.returns[position].element)

    def init(self, builder: Builder, position: int, rank: int | None = None) -> Value:
        """An init that has entered, for the regions of a reduction of `rank`, or else for use outside."""
        init = self.inits[position]
        if isinstance(init, Dense):
            return builder.literal(init)
        view = self.init_view or View(0, (0,) * (rank or 0))
        return self.enter(builder, position, init if rank is None else view.load(builder, init))

    def leave(self, builder: Builder, state: Sequence[Value]) -> list[Value]:
        """The results, rounded once."""
        return [builder.convert(value, type_.element) for value, type_ in zip(state, self.result_types, strict=False)]

    def conclude(self, builder: Builder, state: Sequence[Value]) -> Sequence[Value]:
        """The results, from whole tensors of states that lack only the init."""
        shape, count = state[0].shape, len(state)
        given = [i for i, init in enumerate(self.inits) if isinstance(init, Value)]

        def finish(b: Builder, *arguments: Value) -> Sequence[Value]:
            inits = [arguments[count + given.index(i)] if i in given else self.init(b, i) for i in range(count)]
            return self.leave(b, b.inline(self.combine, [*inits, *arguments[:count]]))

        types = [value.type for value in self.combine.returns]
        region = build_region(types + [types[i] for i in given], finish, builder.location)
        spread = [builder.broadcast(self.init(builder, i), shape) for i in given]
        return vectorize(builder, region, [*state, *spread], shape)


def repeated(rewriter: Rewriter, value: Value) -> Value | None:
    """The scalar that fills `value`, if it is known to be one."""
    while (op := rewriter.producer(value)) is not None and op.name in _SPREADERS:
        value = op.operands[0]
    if value.shape and op is not None and is_splat(op):
        return rewriter.literal(Dense.of(op.attributes["value"].elements.reshape(()), value.element))
    return rewriter.reshape(value, ()) if value.tensor.size == 1 else None


def _with_own_constants(body: Region, rewriter: Rewriter) -> Region:
    """`body` with copies of the constants that it captures, and without barriers, which only hide its laws."""

    def copy(builder: Builder, *arguments: Value) -> Sequence[Value]:
        values: dict[Value, Value] = {}
        for producer in map(rewriter.producer, body.captures()):
            if producer is not None and producer.name == "stablehlo.constant":
                builder.clone(producer, values)
        return builder.inline(body, arguments, values)

    own = build_region([value.type for value in body.arguments], copy, body.return_location)
    return simplify(
        rewrite_region(own, lambda op, _: op.operands if op.name.endswith(".optimization_barrier") else None)
    )


def _pass_on(body: Region, captured: Sequence[Value]) -> Region:
    """`body`, with a position of the state for each value that it captures."""
    count = len(body.returns)

    def closed(builder: Builder, *arguments: Value) -> list[Value]:
        left, right = arguments[: count + len(captured)], arguments[count + len(captured) :]
        values = dict(zip(captured, left[count:], strict=True))
        return [*builder.inline(body, left[:count] + right[:count], values), *left[count:]]

    return build_region([value.type for value in (*body.returns, *captured)] * 2, closed, body.return_location)


def _widen(combine: Region, states: Collection[ElementType], least: ElementType) -> Region:
    """`combine` with `least` for each narrower float among `states`, unless it never rounds."""
    narrow = {element for element in states if element.kind is Kind.FLOAT and element.bits < least.bits}
    if not narrow or not reference.can_evaluate(combine) or all(only_selects(p.combine) for p in split_parts(combine)):
        return combine

    def wide(element: ElementType) -> ElementType:
        return least if element in narrow else element

    def special(builder: Builder, op: Op, operands: Sequence[Value]) -> list[Value] | None:
        if op.name not in ("stablehlo.constant", "stablehlo.bitcast_convert"):
            return None
        declared = [builder.convert(new, old.element) for new, old in zip(operands, op.operands, strict=True)]
        (result,) = builder.op(op.name, declared, [op.result.type], op.attributes)
        return [builder.convert(result, wide(result.element))]

    return simplify(Retyping(wide, special).region(combine, {}))
