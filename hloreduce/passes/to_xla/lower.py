"""The `lower-to-xla` pass: the normal form as plain StableHLO that keeps our promises on any compiler."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

from hloreduce.ir.attributes import Dense
from hloreduce.ir.builder import Builder, build_region, clone_region, copy_region
from hloreduce.ir.forms import FORMS, Form, form_of
from hloreduce.ir.nodes import Module, Op, Region, Value
from hloreduce.ir.parts import join_parts
from hloreduce.ir.program import PROGRAM
from hloreduce.ir.reduction import Order, Reduction, Stage
from hloreduce.ir.rewrite import Rewriter, rewrite
from hloreduce.ir.segments import Segments
from hloreduce.ir.selection import Selection
from hloreduce.ir.sort import Sort
from hloreduce.ir.tensors import barrier, interleaves, pad, slice_axis, vectorize
from hloreduce.ir.types import F64, I32, I64, Kind, TensorType, scalar
from hloreduce.ir.views import LOAD, View
from hloreduce.library.combiners import Monoid
from hloreduce.passes.encode import encode
from hloreduce.passes.encode.order_keys import order_key
from hloreduce.passes.laws.analysis import monoid_name
from hloreduce.passes.laws.order_types import only_selects
from hloreduce.passes.to_xla.plain import has_few_float_terms, needs_no_guard, with_inits_inside
from hloreduce.passes.to_xla.products import LONGEST_PLAIN_RUN, normalized, plain_monoids
from hloreduce.passes.to_xla.scatters import keep_promises
from hloreduce.passes.to_xla.sweeps import sweep_states
from hloreduce.passes.to_xla.walks import lower_segments, lower_selection, lower_sort

# A compiler may add the elements of one `reduce` in a row, so none that rounds is given more than this.
_BLOCK = 64
_MOST_UNROLLED = 32

#: Given a stage and what is carried into it, gives its states in any shape, or None.
Shortcut: TypeAlias = Callable[[Builder, Reduction, Stage, Sequence[Value]], Sequence[Value] | None]


def lower_to_xla(module: Module) -> Module:
    return rewrite(module, lower_op)


def lower_op(op: Op, builder: Rewriter) -> Sequence[Value] | None:
    if op.name == PROGRAM:
        return builder.inline(op.regions[0], op.operands)
    return lower_form(builder, form_of(op)) if op.name in FORMS else keep_promises(op, builder)


def lower_form(builder: Builder, form: Form, plain_on: str | None = None) -> Sequence[Value]:
    lowerings: dict[type, Callable[..., Sequence[Value]]] = {
        Reduction: partial(lower_reduction, plain_on=plain_on),
        Segments: lower_segments,
        Selection: lower_selection,
        Sort: lower_sort,
    }
    return lowerings[type(form)](builder, form)


def lower_reduction(
    builder: Builder, reduction: Reduction, plain_on: str | None = None, *, shortcut: Shortcut | None = None
) -> tuple[Value, ...]:
    """Append StableHLO that computes `reduction`, and return its results.

    It keeps our promises on any compiler or, if `plain_on` names a platform, has only the guards that XLA needs there.
    A `shortcut` is asked first for the states of each stage, and its output is not meant for XLA.
    """
    sizes, kept = reduction.sizes, reduction.kept
    if not math.prod(sizes[axis] for axis in kept):
        return tuple(builder.constant(0, type_.element, type_.shape) for type_ in reduction.result_types)
    kept_shape = [sizes[axis] for axis in kept]
    finish_box = [1 if axis in reduction.dimensions else size for axis, size in enumerate(sizes)]
    carried: Sequence[Value] = ()
    for stage, keyed in zip(reduction.stages, encode(reduction, order_key).stages, strict=True):
        is_plain = plain_on is not None and not reduction.sweep and needs_no_guard(plain_on, reduction, stage)
        stage = with_inits_inside(reduction, stage) if is_plain else keyed
        is_spelt_out = stage.order is Order.FOLD or (not is_plain and has_few_float_terms(reduction))
        if shortcut and (found := shortcut(builder, reduction, stage, carried)):
            state: Sequence[Value] = [builder.reshape(value, finish_box) for value in found]
        elif reduction.sweep:
            state = sweep_states(builder, reduction, stage)
        elif not reduction.length:
            state = [builder.broadcast(builder.literal(each), finish_box) for each in stage.identity]
        elif reduction.length <= _MOST_UNROLLED and (is_spelt_out or has_windows(stage, sizes)):
            state = _unroll(builder, reduction, stage, carried, finish_box)
        else:
            spread = [builder.broadcast(builder.reshape(value, kept_shape), sizes, kept) for value in carried]
            points = vectorize(builder, stage.map, spread, sizes)
            state = (_reduce_parts if is_plain else _combine_all)(builder, stage, points, reduction.dimensions)
            state = [builder.reshape(value, finish_box) for value in state]
        # The named kinds finish in f64, and their quotients must be right to the last bit.
        hides = not shortcut and (plain_on is None or any(op.result.element == F64 for op in stage.finish.ops))
        carried = vectorize(builder, stage.finish, [*state, *carried], finish_box, hide_divisors=hides)
    if reduction.emit is not None:
        spread = [builder.broadcast(builder.reshape(value, kept_shape), sizes, kept) for value in carried]
        carried = (*carried[: reduction.reduced_count], *vectorize(builder, reduction.emit, spread, sizes))
    return tuple(builder.reshape(x, type_.shape) for x, type_ in zip(carried, reduction.result_types, strict=True))


def guarded(combine: Region) -> Region:
    """`combine`, in a spelling that XLA does not hand to YNNPACK.

    Those fusions lose NaNs and the signs of zeros, race on the sum of a broadcast, and crash at high ranks.
    """
    if monoid_name(combine) is None:
        return clone_region(combine, {})

    def body(builder: Builder, left: Value, right: Value) -> list[Value]:
        (plain,) = vectorize(builder, combine, [left, right], ())
        is_float = left.element.kind is Kind.FLOAT
        return [builder.select(builder.compare("NE", left, left), left, plain) if is_float else plain]

    return build_region([value.type for value in combine.arguments], body)


def has_windows(stage: Stage, sizes: Sequence[int]) -> bool:
    return any(op.name == LOAD and interleaves(View.of(op), sizes) for op in stage.map.ops)


def _unroll(
    builder: Builder, reduction: Reduction, stage: Stage, carried: Sequence[Value], box: Sequence[int]
) -> Sequence[Value]:
    """A left fold with one step for each reduced point. Each step covers `box`, the kept points."""
    sources = stage.map.captures()
    hidden = dict(zip(sources, barrier(builder, sources), strict=True)) if sources else {}  # XLA re-brackets constants
    state: Sequence[Value] = [builder.broadcast(builder.literal(each), box) for each in stage.identity]
    for point in itertools.product(*(range(size // kept) for size, kept in zip(reduction.sizes, box, strict=True))):
        terms = vectorize(builder, clone_region(stage.map, dict(hidden)), carried, box, point)
        state = vectorize(builder, stage.combine, [*state, *terms], box)
    return state


def _combine_all(builder: Builder, stage: Stage, points: Sequence[Value], axes: Sequence[int]) -> list[Value]:
    """The state of each kept point, in row-major order but in any shape."""
    if stage.order is Order.FOLD:
        return _fold(builder, stage, [_as_rows(builder, value, axes) for value in points])
    # For many separate reduces, XLA would store the input of each.
    if stage.order is Order.ANY and len(points) > 2 and not _mixes_precisions(points):
        return list(_reduce(builder, stage.combine, stage.identity, points, axes))
    state: dict[int, Value] = {}
    for part in stage.parts:
        values: Sequence[Value] = [points[i] for i in part.positions]
        if monoids := plain_monoids(part.combine):
            values = _multiply(builder, part.combine, monoids, values, axes)
        elif (stage.order is Order.ANY or monoid_name(part.combine)) and not _mixes_precisions(values):
            values = _reduce(builder, part.combine, [stage.identity[i] for i in part.positions], values, axes)
        else:
            values = _pair_up(builder, part.combine, [_as_rows(builder, value, axes) for value in values])
        state.update(zip(part.positions, values, strict=True))
    return [state[i] for i in range(len(points))]


def _reduce_parts(builder: Builder, stage: Stage, points: Sequence[Value], axes: Sequence[int]) -> list[Value]:
    """What `_combine_all` gives, by one bare `stablehlo.reduce` for each part."""
    state: dict[int, Value] = {}
    for part in stage.parts:
        identity, values = [stage.identity[i] for i in part.positions], [points[i] for i in part.positions]
        results = reduce_once(builder, part.combine, identity, values, axes)
        state.update(zip(part.positions, results, strict=True))
    return [state[i] for i in range(len(points))]


def _mixes_precisions(values: Sequence[Value]) -> bool:
    """XLA refuses a `reduce` of such inputs."""
    return len({value.element for value in values if value.element.kind in Kind.FLOAT | Kind.COMPLEX}) > 1


def _reduce(
    builder: Builder, combine: Region, identity: Sequence[Dense], values: Sequence[Value], axes: Sequence[int]
) -> Sequence[Value]:
    """`stablehlo.reduce` from the identity, which may count any number of times; in blocks if `combine` rounds."""
    inexact = any(value.element.kind in Kind.FLOAT | Kind.COMPLEX for value in values)
    most = _BLOCK if inexact and not only_selects(combine) else values[0].tensor.size
    return _in_levels(builder, identity, values, axes, most, partial(reduce_once, builder, guarded(combine), identity))


def _multiply(
    builder: Builder, combine: Region, plain: Sequence[Monoid], values: Sequence[Value], axes: Sequence[int]
) -> Sequence[Value]:
    """A scaled product, by a plain product and a sum over each block."""
    whole = Monoid(combine, tuple(monoid.identity[0] for monoid in plain))
    body = join_parts([monoid.combine for monoid in plain])

    def level(values: Sequence[Value], axes: Sequence[int]) -> Sequence[Value]:
        return reduce_once(builder, body, whole.identity, normalized(builder, whole, values), axes)

    return normalized(builder, whole, _in_levels(builder, whole.identity, values, axes, LONGEST_PLAIN_RUN, level))


def reduce_once(
    builder: Builder, combine: Region, identity: Sequence[Dense], values: Sequence[Value], axes: Sequence[int]
) -> Sequence[Value]:
    left = tuple(size for axis, size in enumerate(values[0].shape) if axis not in axes)
    types, operands = [TensorType(left, x.element) for x in values], [*values, *map(builder.literal, identity)]
    return builder.op("stablehlo.reduce", operands, types, {"dimensions": tuple(axes)}, [copy_region(combine)])


def _in_levels(
    builder: Builder,
    identity: Sequence[Dense],
    values: Sequence[Value],
    axes: Sequence[int],
    most: int,
    level: Callable[[Sequence[Value], Sequence[int]], Sequence[Value]],
) -> Sequence[Value]:
    """Reduce `axes` by as many calls of `level(values, axes)` as it takes, none over more than `most` points."""
    while True:
        shape, axes = _merge_neighbours(values[0].shape, axes)
        values = [builder.reshape(value, shape) for value in values]
        if not axes:
            return values
        now: Sequence[int] = axes
        later: Sequence[int] = ()
        if math.prod(shape[axis] for axis in axes) > most:
            # Take the innermost reduced axis, or blocks of it: those elements are the nearest in memory.
            axis = axes[-1]
            count, block = _blocks(shape[axis], most)
            high = [count * block - size if each == axis else 0 for each, size in enumerate(shape)]
            pairs = zip(values, map(builder.literal, identity), strict=True)
            padded = [pad(builder, x, init, [0] * len(shape), high) for x, init in pairs]
            shape = [*shape[:axis], *([count] if count > 1 else []), block, *shape[axis + 1 :]]
            values = [builder.reshape(value, shape) for value in padded]
            now, later = ([axis + 1], axes) if count > 1 else ([axis], axes[:-1])
        values = level(values, now)
        if later:
            values = barrier(builder, values)  # or XLA joins the two levels again
        axes = later


def _blocks(size: int, most: int) -> tuple[int, int]:
    """How many blocks cover `size` elements, and their length: a divisor if there is a fair one, to save padding."""
    block = next((n for n in range(most, most // 8, -1) if size % n == 0), most) if size > most else size
    return -(-size // block), block


def _merge_neighbours(shape: Sequence[int], axes: Sequence[int]) -> tuple[list[int], list[int]]:
    """The shape and reduced axes after dropping sizes of 1 and merging neighbours of one kind."""
    kinds = [(axis in axes, size) for axis, size in enumerate(shape) if size != 1]
    runs = [(kind, math.prod(size for _, size in run)) for kind, run in itertools.groupby(kinds, lambda each: each[0])]
    return [size for _, size in runs], [axis for axis, (reduced, _) in enumerate(runs) if reduced]


def _as_rows(builder: Builder, value: Value, axes: Sequence[int]) -> Value:
    """A matrix with a row for each reduced point and a column for each kept one."""
    length = math.prod(value.shape[axis] for axis in axes)
    order = [*axes, *(axis for axis in range(value.tensor.rank) if axis not in axes)]
    return builder.reshape(builder.transpose(value, order), [length, value.tensor.size // length])


def _pair_up(builder: Builder, combine: Region, rows: Sequence[Value]) -> Sequence[Value]:
    """Combine neighbouring rows, level by level. Compilers take any `stablehlo.reduce` to be commutative."""
    leftovers = []
    while (length := rows[0].shape[0]) > 1:
        if length % 2:
            leftovers.append([slice_axis(builder, value, 0, range(length - 1, length)) for value in rows])
        pairs = [slice_axis(builder, value, 0, range(side, length // 2 * 2, 2)) for side in (0, 1) for value in rows]
        rows = barrier(builder, vectorize(builder, combine, pairs, pairs[0].shape))
    for later in reversed(leftovers):
        rows = vectorize(builder, combine, [*rows, *later], rows[0].shape)
    return rows


def _fold(builder: Builder, stage: Stage, rows: Sequence[Value]) -> list[Value]:
    """A `while` loop that takes in one row at a time."""
    length, width = rows[0].shape
    counter = I32 if length < 2**31 else I64
    start = [builder.broadcast(builder.literal(each), (1, width)) for each in stage.identity]
    types = [scalar(counter), *(value.type for value in start)]

    def step(b: Builder, i: Value, *state: Value) -> list[Value]:
        corner = i, b.constant(0, counter)
        row = [
            b.op("stablehlo.dynamic_slice", [value, *corner], [like.type], {"slice_sizes": (1, width)})[0]
            for value, like in zip(rows, state, strict=True)
        ]
        return [b.apply("add", i, 1), *vectorize(b, stage.combine, [*state, *row], (1, width))]

    condition = build_region(types, lambda b, i, *_: [b.compare("LT", i, length)], builder.location)
    regions = condition, build_region(types, step, builder.location)
    return list(builder.op("stablehlo.while", [builder.constant(0, counter), *start], types, regions=regions)[1:])
