"""The `unroll-products` pass: a thin product, or a short reduction over all pairs, goes into the *map* of the next.

Each becomes a loop with no stage, in which the few terms of an element are written out. A reduction takes such a loop
in as it does any producer, so `(a @ b.T).max(1)` never holds the matrix.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence

from hloreduce.ir.builder import Builder, build_region
from hloreduce.ir.nodes import Module, Op, Region, Value
from hloreduce.ir.products import Product
from hloreduce.ir.reduction import REDUCTION, Order, Reduction
from hloreduce.ir.rewrite import Rewriter, map_bodies, rewrite_region
from hloreduce.ir.tensors import barrier, pad, read_view
from hloreduce.ir.types import KERNEL_TYPES, Kind
from hloreduce.ir.views import LOAD, View, rewrite_views
from hloreduce.passes.form.products import of_product
from hloreduce.passes.fuse.producers import fuse_producers, stored_values, suits_kernel
from hloreduce.passes.prepare.canonicalize import simplify

_MOST_TERMS = 16
_MOST_OPS = 48  # for one element, loads apart
_LEAST_ELEMENTS = 1 << 14  # a smaller result stays in the cache
_LEAST_GROWTH = 4  # of the result over what it is made from


def is_thin(op: Op) -> bool:
    """Whether `op` is a matrix product that is cheaper to compute again than to store."""
    product = Product.of(op)
    if product is None or not 0 < product.depth <= _MOST_TERMS:
        return False
    elements = {value.element for value in (*op.operands, op.result)}
    kinds = {element.kind is Kind.FLOAT for element in elements}
    is_plain = elements <= set(KERNEL_TYPES) and len(kinds) == 1 and all(e.kind is not Kind.BOOL for e in elements)
    return is_plain and _grows(op.result.tensor.size, op.operands)


def _grows(size: int, sources: Sequence[Value], growth: float = _LEAST_GROWTH) -> bool:
    return size >= max(_LEAST_ELEMENTS, growth * sum(value.tensor.size for value in sources))


def unroll_products(module: Module) -> Module:
    unrolled = map_bodies(module, _unroll_all)
    is_same = all(new.body is old.body for new, old in zip(unrolled.functions, module.functions, strict=True))
    return module if is_same else fuse_producers(unrolled)


def _unroll_all(body: Region) -> Region:
    """What reductions read once for each point, and nothing needs whole."""
    reductions = [op for op in body.walk() if op.name == REDUCTION]
    wanted = {x for op in reductions for x in op.uses() if x.tensor.size == math.prod(op.attributes["sizes"])}
    found = {op.results[0]: each for op in body.walk() if not wanted.isdisjoint(op.results) and (each := _as_short(op))}
    if not found:
        return body
    regions = [body, *(inner for op in body.walk() if op.name != REDUCTION for inner in op.regions)]
    stored = set().union(*map(stored_values, regions))

    def rule(op: Op, builder: Rewriter) -> Sequence[Value] | None:
        if not op.results or op.results[0] not in found or op.result in stored:
            return None
        return _unroll(builder, _as_short(op) or found[op.result]).build(builder)

    return simplify(rewrite_region(body, rule))


def _as_short(op: Op) -> Reduction | None:
    if is_thin(op):
        return of_product(op, Order.FOLD)
    if op.name != REDUCTION or len(op.results) > 1 or not suits_kernel(reduction := Reduction.of(op)):
        return None
    if len(reduction.stages) != 1 or reduction.emit or reduction.subnormals or reduction.sweep:
        return None
    (stage,) = reduction.stages
    steps = sum(each.name not in (LOAD, "stablehlo.constant") for each in stage.map.ops + stage.combine.ops)
    is_short = reduction.length <= _MOST_TERMS and reduction.length * steps <= _MOST_OPS
    # A kernel of its own would spend its time on combining lanes, so even a little growth is enough.
    return reduction if is_short and _grows(op.result.tensor.size, reduction.sources, 1.5) else None


def _unroll(builder: Builder, short: Reduction) -> Reduction:
    (stage,), kept = _transposed(builder, short).stages, short.kept
    extents = (range(size if axis in short.dimensions else 1) for axis, size in enumerate(short.sizes))

    def at(region: Region, point: Sequence[int]) -> Region:
        def rule(op: Op, view: View, b: Builder) -> Value:
            return View(view.moved(point).offset, tuple(view.strides[axis] for axis in kept)).read(b, op)

        return rewrite_views(region, rule)

    def emit(b: Builder) -> Sequence[Value]:
        terms = [b.inline(at(stage.map, point), ()) for point in itertools.product(*extents)]
        terms[:0] = [tuple(map(b.literal, stage.identity))] * (stage.order is Order.FOLD)
        return b.inline(at(stage.finish, ()), functools.reduce(lambda x, y: b.inline(stage.combine, x + y), terms))

    sizes = tuple(short.sizes[axis] for axis in kept)
    return Reduction(sizes, (), (), short.result_types, build_region((), emit, builder.location))


def _transposed(builder: Builder, short: Reduction) -> Reduction:
    """`short`, reading copies in which each term's elements lie side by side, so that a vector is one load."""
    copies: dict[tuple[Value, View], tuple[Value, View]] = {}

    def rule(op: Op, view: View, b: Builder) -> Value:
        moving = [axis for axis, stride in enumerate(view.strides) if stride and short.sizes[axis] > 1]
        outer, inner = ([axis for axis in moving if axis in axes] for axes in (short.dimensions, short.kept))
        row = math.prod(short.sizes[axis] for axis in inner)
        if op.name != LOAD or not outer or not inner or not _grows(short.result_types[0].size, [op.operands[0]]):
            return view.read(b, op)
        if (key := (op.operands[0], view)) not in copies:
            own = View(view.offset, tuple(view.strides[axis] for axis in outer + inner))
            shape = math.prod(short.sizes[axis] for axis in outer), row
            rows = builder.reshape(read_view(builder, key[0], own, [short.sizes[a] for a in outer + inner]), shape)
            # Rows a power of two apart would share a set of the cache.
            gap = 16 * (row % 256 == 0)
            rows = pad(builder, rows, builder.constant(0, rows.element), [0, 0], [0, gap])
            strides = zip(View.whole(short.sizes, outer).strides, View.whole(short.sizes, inner).strides, strict=True)
            copies[key] = barrier(builder, [rows])[0], View(0, tuple(a * (row + gap) + b for a, b in strides))
        return copies[key][1].load(b, copies[key][0])

    return short.with_views(rule)
