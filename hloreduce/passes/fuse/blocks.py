"""The `block-products` pass: a large tensor that only kernels read, and that they cannot compute, is made in blocks.

The tensor's producers and the reduction go into a loop over one axis of the box. A block stays in the cache. The whole
tensor would be fresh memory at each call, and may be thousands of times as large as the program's arguments.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from hloreduce.ir.builder import Builder, build_region, copy_region
from hloreduce.ir.layouts import is_layout
from hloreduce.ir.nodes import Module, Op, Region, Value
from hloreduce.ir.ops import is_vector_op
from hloreduce.ir.products import FRESH_BYTES, PRODUCT
from hloreduce.ir.reduction import REDUCTION, Order, Reduction
from hloreduce.ir.rewrite import Rewriter, map_bodies, prune, rewrite_region
from hloreduce.ir.tensors import is_splat
from hloreduce.ir.types import I32, TensorType, scalar
from hloreduce.ir.views import View
from hloreduce.passes.fuse.align import Aligned, align
from hloreduce.passes.fuse.producers import suits_kernel
from hloreduce.passes.fuse.slabs import Slab, Slabs, can_cut, has_slabs, is_pointwise
from hloreduce.passes.prepare.canonicalize import simplify

BLOCK_BYTES = 2 << 20
_PRODUCT_BLOCK_BYTES = 8 << 20
_LEAST_ROWS = 128  # of a product: with fewer, XLA spends its time on packing the other operand again
_LEAST_GROWTH = 4
_SHORT = 32
_FEWEST_STATES = 4
_WIDEST = 16  # the bytes of an element


def block_products(module: Module) -> Module:
    return map_bodies(module, _block)


def _block(region: Region) -> Region:
    if not any(_is_root(op) for op in region.walk()):
        return region
    region = replace(region, ops=tuple(map(_inside, region.ops)))
    transient = _transient(region)

    def rule(op: Op, builder: Rewriter) -> Sequence[Value] | None:
        if not _is_root(op) or op.results[0] in transient or transient.isdisjoint(op.uses()):
            return None
        return _in_blocks(builder, Reduction.of(op), transient)

    return simplify(rewrite_region(region, rule)) if transient else region


def _inside(op: Op) -> Op:
    return replace(op, regions=tuple(map(_block, op.regions))) if op.regions else op


def _is_root(op: Op) -> bool:
    if op.name != REDUCTION or not _exceeds_a_block(math.prod(op.attributes["sizes"])):
        return False
    reduction = Reduction.of(op)
    return not (reduction.sweep or reduction.is_contraction) and bool(reduction.stages) and suits_kernel(reduction)


def grown(region: Region) -> set[Value]:
    """The tensors with several times as many elements as any that they are made from, such as those of all pairs."""
    basis: dict[Value, int] = {}
    for op in filter(has_slabs, region.ops):
        basis[op.result] = max((basis.get(value, value.tensor.size) for value in op.uses()), default=0)
    return {value for value, size in basis.items() if value.tensor.size >= _LEAST_GROWTH * size}


def made_in_blocks(region: Region) -> set[Value]:
    """The large tensors of all pairs that nothing needs whole."""
    large = {value for value in grown(region) if value.tensor.nbytes > 2 * BLOCK_BYTES}
    return large and large & _transient(region)


def _transient(region: Region) -> set[Value]:
    """The tensors that nothing needs whole. One that several reductions read must be cheap to compute again."""
    whole: set[Op | None] = {None}  # stands for any user that needs all of a tensor
    roots = {value: set(whole) for value in region.returns}
    found, large = set[Value](), grown(region)
    for op in reversed(region.ops):
        needers: set[Op | None] = {op if _is_root(op) else None}
        users = roots.get(op.result, whole) if has_slabs(op) else whole
        if None not in users and _is_worth_cutting(op, op.result in large):
            beats_fresh_pages = is_pointwise(op) and op.result.tensor.nbytes >= FRESH_BYTES
            is_cheap = op.result in large and (is_vector_op(op) or _is_light(op) or beats_fresh_pages)
            if len(users) == 1 or is_cheap or is_layout(op):
                found.add(op.result)
                needers = users
        for value in op.uses():
            roots.setdefault(value, set()).update(needers)
    return found


def _is_light(op: Op) -> bool:
    """Whether `op` is a reduction whose result XLA would compute where it is read: it emits, or its rows are short."""
    return op.name == REDUCTION and ((reduction := Reduction.of(op)).emit is not None or reduction.length <= _SHORT)


def _is_worth_cutting(op: Op, has_grown: bool) -> bool:
    """XLA stores most products and reductions too, so those are cut only where the pages would be fresh."""
    if op.name == PRODUCT or (len(op.regions) > 1 and not (has_grown and _is_light(op))):
        return op.result.tensor.nbytes >= FRESH_BYTES
    return _exceeds_a_block(op.result.tensor.size)


def _exceeds_a_block(elements: int) -> bool:
    """Whether so many elements, of the widest type, would fill more than two blocks."""
    return _WIDEST * elements > 2 * BLOCK_BYTES


def _in_blocks(builder: Rewriter, reduction: Reduction, transient: set[Value]) -> Sequence[Value] | None:
    views = Builder(builder.location)
    aligned = align(views, reduction)
    own = {op.result: op for op in views.ops if has_slabs(op)}

    def maker(value: Value) -> Op | None:
        op = own.get(value) or builder.producer(value)
        return op if op and (value in transient or value in own or _is_free(op)) else None

    def stored(values: Sequence[Value]) -> int:
        return max(
            (x.tensor.nbytes for x in _cone(values, maker) if x in transient and _takes_room(maker(x))), default=0
        )

    nbytes = stored(list(aligned.axes))
    if nbytes <= 2 * max(BLOCK_BYTES, *(type_.nbytes for type_ in reduction.result_types)):
        return None
    has_product = any(op and op.name == PRODUCT for op in map(maker, _cone(list(aligned.axes), maker)))
    for slab in _slabs(aligned, nbytes, has_product):
        loop = Builder(builder.location)
        results = _loop(loop, aligned, slab, maker)
        if 2 * stored([x for op in loop.ops for x in op.uses() if x in transient or x in own]) <= nbytes:
            builder.ops += views.ops + list(map(_inside, loop.ops))  # a block that is still large is cut again
            return [builder.reshape(x, type_.shape) for x, type_ in zip(results, reduction.result_types, strict=True)]
    return None


def _is_free(op: Op) -> bool:
    """Whether a slab of the result takes no arithmetic."""
    return is_splat(op) or (has_slabs(op) and is_layout(op))


def _cone(values: Sequence[Value], maker: Callable[[Value], Op | None]) -> set[Value]:
    found = set(waiting := list(values))
    while waiting:
        if op := maker(waiting.pop()):
            waiting += (new := set(op.uses()) - found)
            found |= new
    return found


def _takes_room(op: Op | None) -> bool:
    return op is not None and op.name != "stablehlo.reshape"


def _slabs(aligned: Aligned, nbytes: int, has_product: bool) -> Iterator[Slab]:
    """The ways to cut the box, the best first: along the outermost axis of the largest source that is long enough."""
    whole, order = aligned.reduction, aligned.axes[max(aligned.axes, key=lambda value: value.tensor.size)]
    wanted = -(-nbytes // (_PRODUCT_BLOCK_BYTES if has_product else BLOCK_BYTES))
    most_states = max(_FEWEST_STATES, BLOCK_BYTES // (8 * math.prod(whole.sizes) // whole.length))

    def rank(axis: int) -> tuple[int, ...]:
        if has_product:
            return axis in whole.dimensions, -whole.sizes[axis]
        return max(0, wanted - whole.sizes[axis]), axis in whole.dimensions and wanted > most_states, order.index(axis)

    for axis in sorted(order, key=rank):
        count = min(wanted, whole.sizes[axis] // (_LEAST_ROWS if has_product else 1))
        count = count if axis in whole.kept else min(count, most_states)
        if count > 1 and can_cut(aligned, axis) and (axis in whole.kept or _may_split(whole, axis)):
            yield Slab(axis, -(-whole.sizes[axis] // count))


def _may_split(reduction: Reduction, axis: int) -> bool:
    """Whether the states of the blocks along a reduced axis can be combined afterwards."""
    order, outermost = reduction.stages[0].order, next(a for a in reduction.dimensions if reduction.sizes[a] > 1)
    is_free = order is Order.ANY or (order is Order.KEPT and axis == outermost)
    return is_free and len(reduction.stages) == 1 and reduction.emit is None


def _loop(builder: Builder, aligned: Aligned, slab: Slab, maker: Callable[[Value], Op | None]) -> Sequence[Value]:
    """The last block steps back so as to end with the axis. Along a reduced axis, each block gives a state."""
    whole, axis = aligned.reduction, slab.axis
    size, is_kept = whole.sizes[axis], axis in whole.kept
    count = -(-size // slab.rows)
    box = tuple(count if a == axis else 1 if a in whole.dimensions else n for a, n in enumerate(whole.sizes))
    types = whole.result_types if is_kept else [TensorType(box, x.element) for x in whole.stages[0].map.returns]
    axes = whole.result_axes if is_kept else [tuple(range(len(box)))] * len(types)

    def step(b: Builder, turn: Value, *results: Value) -> list[Value]:
        position = b.apply("multiply", turn, slab.rows)
        start = b.apply("minimum", position, size - slab.rows)
        block = Slabs(b, start, maker).of_reduction(aligned, slab)
        if not is_kept:
            block = _states(block, axis, b.apply("subtract", position, start) if size % slab.rows else None)
        place = start if is_kept else turn
        corners = ([place if each == axis else b.constant(0, I32) for each in own] for own in axes)
        updates = (
            b.op("stablehlo.dynamic_update_slice", [result, part, *corner], [result.type])[0]
            for result, part, corner in zip(results, block.build(b), corners, strict=True)
        )
        return [b.apply("add", turn, 1), *updates]

    carried = [scalar(I32), *types]
    condition = build_region(carried, lambda b, turn, *_: [b.compare("LT", turn, count)])
    regions = condition, prune(build_region(carried, step, builder.location))
    first = [builder.constant(0, type_.element, type_.shape) for type_ in carried]
    results = builder.op("stablehlo.while", first, carried, regions=regions)[1:]
    if is_kept:
        return results
    loads = build_region((), lambda b: [View.row_major(box).load(b, state) for state in results], builder.location)
    stage = replace(whole.stages[0], map=loads, combine=copy_region(whole.stages[0].combine))
    return replace(whole, sizes=box, stages=(stage,)).build(builder)


def _states(block: Reduction, axis: int, repeated: Value | None) -> Reduction:
    """`block` with its states for results. The first `repeated` places along `axis` were in the block before."""
    (stage,), sizes = block.stages, block.sizes

    def fresh(b: Builder) -> Sequence[Value]:
        terms = b.inline(stage.map, ())
        if repeated is None:
            return terms
        is_new = b.compare("GE", View.whole(sizes, [axis]).index(b, I32), View.whole(sizes, ()).load(b, repeated))
        return [b.select(is_new, term, b.literal(each)) for term, each in zip(terms, stage.identity, strict=True)]

    shape = tuple(1 if each in block.dimensions else size for each, size in enumerate(sizes))
    finish = build_region([each.type for each in stage.identity], lambda _, *state: state)
    stages = (replace(stage, map=build_region((), fresh), finish=finish),)
    return replace(block, stages=stages, result_types=tuple(TensorType(shape, x.element) for x in stage.map.returns))
