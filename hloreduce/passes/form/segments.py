"""The `form-segments` pass: a `scatter` whose body is one monoid becomes a `hloreduce.segments`."""

from __future__ import annotations

import math
from collections.abc import Sequence

from hloreduce.ir.builder import Builder, build_region, copy_region
from hloreduce.ir.indexing import SCATTER, Indexing
from hloreduce.ir.nodes import Module, Op, Region, Value
from hloreduce.ir.records import ScatterDimensionNumbers
from hloreduce.ir.reduction import Order, Stage
from hloreduce.ir.rewrite import Rewriter, rewrite
from hloreduce.ir.segments import Segments
from hloreduce.ir.tensors import LEFT_TO_XLA
from hloreduce.ir.types import ELEMENT_TYPES, F32, F64, I32, I64, KERNEL_TYPES, ElementType, Kind, TensorType, scalar
from hloreduce.ir.verifier_walks import MOST_PLACES
from hloreduce.ir.views import View
from hloreduce.library.combiners import simple_monoid
from hloreduce.library.exact.complex import ComplexSum
from hloreduce.library.exact.fixed import FixedPointSum
from hloreduce.library.exact.formats import FORMATS
from hloreduce.library.products import accumulator
from hloreduce.passes.laws.analysis import monoid_name

#: XLA may add so many terms of 32 bits in a row.
LONGEST_RUN = 256

_MANY_TIMES = 16  # a kernel sorts an update in about the time that XLA fills and reads so many states
_MANY_COMPLEX = 1 << 16  # XLA's wide copy of fewer complex updates is under 1 MB
_SHORT_SUM = 64  # so many terms lose as little in f32 as one block of a reduction does


def form_segments(module: Module, *, exact: bool = False) -> Module:
    """With `exact`, only the float sums, which add in fixed point."""

    def rule(op: Op, builder: Rewriter) -> Sequence[Value] | None:
        if not (scatter := as_segments(op)) or not scatter.has_form:
            return None
        name, element = monoid_name(op.regions[0]) or "", op.result.element
        if exact and not (name == "add" and element.kind in Kind.FLOAT | Kind.COMPLEX):
            return None
        if not exact and (element not in KERNEL_TYPES or LEFT_TO_XLA in op.attributes):
            return None
        return scatter.segments(builder, name, exact).build(builder)

    if not any(op.name == SCATTER for op in module.walk()):
        return module
    return rewrite(module if exact else rewrite(rewrite(module, _in_halves), _split_windows), rule)


def _in_halves(op: Op, b: Rewriter) -> Sequence[Value] | None:
    """A long sum of complex numbers, as those of the real and of the imaginary parts, for which there are kernels."""
    scatter = as_segments(op)
    if scatter is None or not scatter.has_form or op.result.element.kind is not Kind.COMPLEX:
        return None
    if monoid_name(op.regions[0]) != "add" or LEFT_TO_XLA in op.attributes:
        return None
    operand, indices, updates = op.operands
    if updates.tensor.size < _MANY_COMPLEX or scatter.is_few or not needs_wide_state(op, scatter.indexing):
        return None
    halves: list[Value] = []
    for name in ("real", "imag"):
        start, terms = b.apply(name, operand), b.apply(name, updates)
        body = simple_monoid("add", start.element).combine
        halves += b.op(SCATTER, [start, indices, terms], [start.type], op.attributes, [body])
    return [b.apply("complex", *halves)]


def _split_windows(op: Op, b: Rewriter) -> Sequence[Value] | None:
    scatter = as_segments(op)
    if scatter is None or op.result.element not in KERNEL_TYPES or not scatter.has_few_windows:
        return None
    return by_elements(b, op, scatter.indexing) if needs_wide_state(op, scatter.indexing) else None


def by_elements(b: Rewriter, op: Op, indexing: Indexing) -> Sequence[Value]:
    """A scatter of windows as one of single elements. As in XLA, a window that does not fit is dropped whole."""
    operand, box = indexing.operand, TensorType(indexing.slices.shape, I64)
    starts, axes = dict(zip(indexing.indexed, index_components(b, indexing), strict=True)), range(operand.tensor.rank)
    zeros = b.constant(0, I64, box.shape)
    places = [b.iota(box, indexing.along[axis]) if axis in indexing.along else zeros for axis in axes]
    fits = b.compare("EQ", zeros, 0)
    for axis, own in starts.items():
        start = b.broadcast(b.convert(own, I64), box.shape, indexing.index_axes)
        last = operand.shape[axis] - indexing.extents[axis]
        fits = b.apply("and", fits, b.apply("and", b.compare("GE", start, 0), b.compare("LE", start, last)))
        places[axis] = b.apply("add", places[axis], start)
    places[0] = b.select(fits, places[0], -1)
    indices = b.concatenate([b.reshape(place, (box.size, 1)) for place in places], 1)
    numbers = ScatterDimensionNumbers(
        inserted_window_dims=tuple(axes), scatter_dims_to_operand_dims=tuple(axes), index_vector_dim=1
    )
    operands = operand, indices, b.reshape(indexing.slices, (box.size,))
    return b.op(SCATTER, operands, [operand.type], {"scatter_dimension_numbers": numbers}, [copy_region(op.regions[0])])


def as_segments(op: Op) -> Scatter | None:
    """How `op` counts segments, if it is a scatter whose body is one monoid."""
    indexing = Indexing.of(op) if op.name == SCATTER else None
    return Scatter(indexing) if indexing and monoid_name(op.regions[0]) else None


def index_components(builder: Rewriter, indexing: Indexing) -> list[Value]:
    """Each component of the indices, in the shape `index_shape`."""
    indices, axis, count = indexing.indices, indexing.vector_axis, len(indexing.indexed)
    joined = builder.producer(indices)
    if count == 1:
        pieces: Sequence[Value] = [indices]
    elif (
        joined
        and (joined.name, joined.attributes.get("dimension")) == ("stablehlo.concatenate", axis)
        and [piece.shape[axis] for piece in joined.operands] == [1] * count
    ):
        pieces = joined.operands
    else:
        whole = list(map(range, indices.shape))
        pieces = [builder.slice(indices, [*whole[:axis], range(n, n + 1), *whole[axis + 1 :]]) for n in range(count)]
    return [builder.reshape(piece, indexing.index_shape) for piece in pieces]


class Scatter:
    """The operand's axes from the first indexed one to the last count segments. `groups` are axes of the updates."""

    def __init__(self, indexing: Indexing) -> None:
        self.indexing, along, shape = indexing, indexing.along, indexing.slices.shape
        first, stop = min(indexing.indexed, default=0), max(indexing.indexed, default=-1) + 1
        # A segment must stand still along the row, so an axis of the batch cannot be part of that.
        stop = max([stop, *(axis + 1 for axis, other in along.items() if other in indexing.index_axes)])
        self.middle = range(first, stop)
        batch, row = (
            [along[axis] for axis in axes if axis in along]
            for axes in (range(first), range(stop, len(indexing.extents)))
        )
        self.groups = batch, [axis for axis in range(len(shape)) if axis not in batch + row], row
        self.batch, self.updates, self.width = (math.prod(shape[axis] for axis in axes) for axes in self.groups)
        self.count = math.prod(indexing.operand.shape[axis] for axis in self.middle)

    @property
    def crowd(self) -> int:
        """How many updates may meet in one element. Those of different members of a batch never do."""
        indexing = self.indexing
        return math.prod(indexing.slices.shape[a] for a in indexing.index_axes if a not in indexing.along.values())

    @property
    def has_form(self) -> bool:
        """Whether its updates are single elements or whole rows, and 32 bits can count them and the segments."""
        return self.indexing.takes_whole_rows and self.batch * max(self.updates, self.count) <= MOST_PLACES

    @property
    def is_few(self) -> bool:
        """Whether the updates can touch only a small part of the operand."""
        return _MANY_TIMES * self.indexing.slices.tensor.size <= self.indexing.operand.tensor.size

    @property
    def has_few_windows(self) -> bool:
        """Whether to take it element by element. A wide state for its windows would be a copy of the whole operand."""
        return not self.has_form and self.is_few and self.indexing.operand.tensor.size <= MOST_PLACES

    def segments(self, builder: Rewriter, name: str, exact: bool) -> Segments:
        indexing, (batch, updates, row) = self.indexing, self.groups
        sizes, element = (self.batch, self.updates, self.width), indexing.operand.element
        terms = builder.transpose(indexing.slices, batch + updates + row)
        components = dict(zip(indexing.indexed, index_components(builder, indexing), strict=True))
        shape = tuple(1 if axis in row else size for axis, size in enumerate(indexing.slices.shape))
        places = {}
        for axis in self.middle:
            if axis in components:
                places[axis] = builder.broadcast(components[axis], shape, indexing.index_axes)
            elif axis in indexing.along:
                places[axis] = builder.iota(TensorType(shape, I32), indexing.along[axis])
        places = {axis: builder.transpose(place, batch + updates + row) for axis, place in places.items()}

        def segment(b: Builder) -> list[Value]:
            loaded = {axis: View.row_major(sizes, (0, 1)).load(b, place) for axis, place in places.items()}
            if len(loaded) == 1:
                return list(loaded.values())
            number = b.constant(0, I32)
            for axis, place in loaded.items():
                size, wide = indexing.operand.shape[axis], b.convert(place, I64 if place.element.bits > 32 else I32)
                exists = b.apply(
                    "and",
                    b.compare("GE", b.apply("minimum", wide, b.convert(number, wide.element)), 0),
                    b.compare("LT", wide, size),
                )
                number = b.select(exists, b.apply("add", b.apply("multiply", number, size), b.convert(wide, I32)), -1)
            return [number]

        load = build_region((), lambda b: [View.row_major(sizes).load(b, terms)], builder.location)
        stage = _exact_sum(load, element, self.updates) if exact else scatter_stage(load, name, element, self.crowd)
        return Segments(
            indexing.operand, sizes, (1,), build_region((), segment, builder.location), stage, "keep" if exact else None
        )


def needs_wide_state(op: Op, indexing: Indexing) -> bool:
    """Whether taking in the updates one by one, in the operand's type, could cost more than the last bits."""
    name, element, crowd = monoid_name(op.regions[0]), op.result.element, Scatter(indexing).crowd
    if crowd < 2 or op.attributes.get("unique_indices") or element.kind not in Kind.FLOAT | Kind.COMPLEX:
        return False
    return name == "multiply" or _state_type(name, element, crowd if crowd > LONGEST_RUN else 1) != element


def _state_type(name: str | None, element: ElementType, length: int) -> ElementType:
    """A segment may have all the updates, and they meet one by one, so a long sum needs more than f32."""
    is_long = name == "add" and length > _SHORT_SUM
    if element.kind is Kind.COMPLEX:
        return ELEMENT_TYPES["complex<f64>"] if is_long else element
    if element.kind is not Kind.FLOAT or name not in ("add", "multiply") or element == F64:
        return element
    return F64 if is_long else F32


def scatter_stage(load: Region, name: str, element: ElementType, length: int) -> Stage:
    """For at most `length` updates to an element, which `load` gives. *finish* takes the state and that element."""
    wide = _state_type(name, element, length)
    held = accumulator(name, wide, length + 1)

    def finish(b: Builder, *values: Value) -> list[Value]:
        return [b.convert(held.decode(b, *held.after(b, [b.convert(values[-1], wide)], values[:-1]))[0], element)]

    map_, identity = (
        build_region((), lambda b: held.encode(b, b.convert(b.inline(load, ())[0], wide))),
        held.monoid.identity,
    )
    finished = build_region([*(each.type for each in identity), scalar(element)], finish)
    return Stage(map_, held.monoid.combine, finished, identity, Order.ANY)


def _exact_sum(load: Region, element: ElementType, length: int) -> Stage:
    is_complex = element.kind is Kind.COMPLEX
    held = element if is_complex or element in FORMATS else F32
    part = {64: F32, 128: F64}[element.bits] if is_complex else held
    real = FixedPointSum(frozenset([part]), part, length)
    total = ComplexSum(real) if is_complex else real
    state, count = [each.type for each in total.identity], len(total.identity)

    def finish(b: Builder, *values: Value) -> list[Value]:
        return [b.convert(total.finish(b, values[:count], b.convert(values[count], held))[0], element)]

    map_ = build_region((), lambda b: total.map(b, b.convert(b.inline(load, ())[0], held)))
    combine = build_region(state * 2, lambda b, *values: total.combine(b, values[:count], values[count:]))
    return Stage(map_, combine, build_region([*state, scalar(element)], finish), total.identity, Order.ANY)
