"""The `block-products` pass: a large matrix product that only one reduction reads is made a few rows at a time.

The two go into a loop over blocks of a kept axis. A block stays in the cache, where the whole product would be fresh
memory at each call, whose page faults take longer than the product.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from hloreduce.ir.builder import Builder, build_region
from hloreduce.ir.nodes import Module, Op, Value
from hloreduce.ir.products import FRESH_BYTES, Product
from hloreduce.ir.reduction import REDUCTION, Reduction
from hloreduce.ir.rewrite import Rewriter, rewrite
from hloreduce.ir.types import I32, TensorType, scalar
from hloreduce.ir.views import INDEX, LOAD, View
from hloreduce.passes.fuse.producers import suits_kernel
from hloreduce.passes.prepare.canonicalize import canonicalize
from hloreduce.passes.shard.align import Aligned, align

_BLOCK_BYTES = 8 << 20
_LEAST_ROWS = 128  # with fewer, XLA spends its time on packing the other operand again


def block_products(module: Module) -> Module:
    products = {op.result for op in module.walk() if Product.of(op) and op.result.tensor.nbytes >= FRESH_BYTES}
    if not products:
        return module
    regions = [f.body for f in module.functions] + [
        r for op in module.walk() if op.name != REDUCTION for r in op.regions
    ]
    users = Counter(value for region in regions for op in region.ops for value in set(op.uses()))
    users.update(value for region in regions for value in region.returns)

    def rule(op: Op, builder: Rewriter) -> Sequence[Value] | None:
        read = [x for x in op.uses() if x in products and users[x] == 1] if op.name == REDUCTION else []
        product = builder.producer(read[0]) if len(read) == 1 else None
        if product is None or not suits_kernel(reduction := Reduction.of(op)) or reduction.emit or not reduction.kept:
            return None
        if reduction.sweep:
            return None
        own = Builder(op.location)
        aligned, sizes = align(own, reduction), reduction.sizes
        axis = max(reduction.kept, key=lambda axis: sizes[axis])
        count = max(1, min(read[0].tensor.nbytes // _BLOCK_BYTES, sizes[axis] // _LEAST_ROWS))
        rows = -(-sizes[axis] // count)
        is_whole = aligned.reduction.sizes == sizes == read[0].shape and all(read[0] not in x.operands for x in own.ops)
        if not is_whole or aligned.axes[read[0]] != tuple(range(len(sizes))) or count == 1 or sizes[axis] >= 2**31:
            return None
        builder.ops += own.ops
        results = _loop(builder, product, aligned, axis, rows)
        return [builder.reshape(x, type_.shape) for x, type_ in zip(results, reduction.result_types, strict=True)]

    return canonicalize(rewrite(module, rule))


def _loop(builder: Builder, product: Op, aligned: Aligned, axis: int, rows: int) -> Sequence[Value]:
    """The last block steps back so as to end with the axis."""
    whole, box = aligned.reduction, Product.of(product)
    assert box is not None
    sizes = (*whole.sizes[:axis], rows, *whole.sizes[axis + 1 :])

    def step(b: Builder, position: Value, *results: Value) -> list[Value]:
        start = b.apply("minimum", position, whole.sizes[axis] - rows)

        def corner(axes: Sequence[int]) -> list[Value]:
            return [start if each == axis else b.constant(0, I32) for each in axes]

        def cut(x: Value, axes: Sequence[int]) -> Value:
            shape = tuple(rows if each == axis else size for each, size in zip(axes, x.shape, strict=True))
            types, attributes = [TensorType(shape, x.element)], {"slice_sizes": shape}
            return b.op("stablehlo.dynamic_slice", [x, *corner(axes)], types, attributes)[0] if axis in axes else x

        operands, type_ = map(cut, product.operands, box.axes), TensorType(sizes, product.result.element)
        blocks = {x: cut(x, axes) for x, axes in aligned.axes.items() if x is not product.result}
        (blocks[product.result],) = b.op(product.name, list(operands), [type_], product.attributes)

        def local(op: Op, view: View, inner: Builder) -> Value:
            if op.name == LOAD:
                return View.whole(sizes, aligned.axes[op.operands[0]]).load(inner, blocks[op.operands[0]])
            assert op.name == INDEX
            if not view.strides[axis]:
                return view.read(inner, op)
            first = inner.convert(View.whole(sizes, ()).load(inner, start), op.result.element)
            stride = View(view.strides[axis], (0,) * len(sizes)).read(inner, op)
            return inner.apply("add", view.read(inner, op), inner.apply("multiply", first, stride))

        parts = replace(whole.with_views(local), sizes=sizes).with_box_shapes().build(b)
        updates = (
            b.op("stablehlo.dynamic_update_slice", [result, part, *corner(whole.kept)], [result.type])[0]
            for result, part in zip(results, parts, strict=True)
        )
        return [b.apply("add", position, rows), *updates]

    types = [scalar(I32), *whole.result_types]
    condition = build_region(types, lambda b, position, *_: [b.compare("LT", position, whole.sizes[axis])])
    first = [builder.constant(0, type_.element, type_.shape) for type_ in types]
    return builder.op(
        "stablehlo.while", first, types, regions=[condition, build_region(types, step, builder.location)]
    )[1:]
