"""The `form-products` pass: a `dot_general` or a `convolution` that is bound by memory becomes a reduction.

The reduction adds products of two loads. A convolution loads its input through a `pad`, which `fuse-factors` later
turns into guarded loads.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from hloreduce.ir.attributes import Dense
from hloreduce.ir.builder import Builder, build_region
from hloreduce.ir.nodes import Module, Op, Value
from hloreduce.ir.ops import FUSED
from hloreduce.ir.products import CONVOLUTION, FEW_USES, PRODUCT, SKIPS_PADDING, Convolution, Product
from hloreduce.ir.program import REVERSE
from hloreduce.ir.reduction import Order, Reduction, Stage
from hloreduce.ir.rewrite import Rewriter, rewrite
from hloreduce.ir.sweeps import window_size
from hloreduce.ir.tensors import LEFT_TO_XLA, pad
from hloreduce.ir.types import F32, F64, I1, Kind, scalar
from hloreduce.ir.views import View
from hloreduce.library.combiners import identity_of
from hloreduce.passes.form.form_windows import has_kernel_types

_FEW_ROWS = 8
_FEW_CHANNELS = 4
_FEW_TAPS = 48  # over all channels


def form_products(module: Module, *, exact: bool = False) -> Module:
    """With `exact`, only floats are formed, and multiplied in f64, where narrower ones do not round."""
    if not any(op.name in (PRODUCT, CONVOLUTION) for op in module.walk()):
        return module

    def rule(op: Op, builder: Rewriter) -> Sequence[Value] | None:
        if not is_memory_bound(op) or (
            op.result.element.kind is not Kind.FLOAT if exact else LEFT_TO_XLA in op.attributes
        ):
            return None
        if op.name == PRODUCT:
            return of_product(op, Order.ANY, exact=exact).build(builder)
        return _of_convolution(builder, op, exact).build(builder)

    return rewrite(module, rule)


def is_memory_bound(op: Op) -> bool:
    """Whether `op` is a thin product or a filter: one that uses each element of its larger operand only a few times."""
    if op.name not in (PRODUCT, CONVOLUTION) or not has_kernel_types(op) or "algorithm" in op.attributes:
        return False
    kinds = [value.element.kind for value in (*op.operands, op.result)]
    if Kind.BOOL in kinds or (Kind.FLOAT in kinds and kinds[-1] is not Kind.FLOAT):
        return False
    if product := Product.of(op):
        return product.depth > 1 and (min(product.uses) <= _FEW_ROWS or max(product.uses) <= FEW_USES)
    each = Convolution.of(op)
    # In the gradient of the weights, the batch stands for the inputs, and the result for the window.
    forward, backward = (each.inputs, window_size(each.slides)), (each.batch, math.prod(s.count for s in each.slides))
    channels, taps = min(forward, backward, key=lambda pair: pair[1])
    if each.groups > 1:
        return each.outputs <= FEW_USES
    if channels <= _FEW_CHANNELS:
        return each.outputs <= _FEW_ROWS or channels * taps <= _FEW_TAPS
    return each.outputs <= _FEW_CHANNELS


def of_product(op: Op, order: Order, *, exact: bool = False) -> Reduction:
    """A product, over the box of its result's axes and then the contracted ones."""
    product = Product.of(op)
    assert product is not None
    factors = [(x, View.whole(product.sizes, axes)) for x, axes in zip(op.operands, product.axes, strict=True)]
    return _contraction(op.result, product.sizes, op.result.tensor.rank, factors, order, exact)


def _of_convolution(b: Builder, op: Op, exact: bool) -> Reduction:
    """The box has the axes of the result, with the features split into groups, and then the window and the inputs."""
    (image, weights), numbers, each = op.operands, op.attributes["dimension_numbers"], Convolution.of(op)
    flags = op.attributes.get("window_reversal", ())
    if flipped := tuple(axis for axis, flag in zip(numbers.kernel_spatial_dimensions, flags, strict=False) if flag):
        (weights,) = b.op(REVERSE, [weights], [weights.type], {"dimensions": flipped})
    edges = {axis: (s.low, s.high, s.base - 1) for axis, s in zip(numbers.input_axes[2:], each.slides, strict=True)}
    amounts = list(zip(*(edges.get(axis, (0, 0, 0)) for axis in range(image.tensor.rank)), strict=True))
    padded = pad(b, image, b.constant(0, image.element), *amounts)
    batch, feature, *places = (View.row_major(padded.shape).strides[axis] for axis in numbers.input_axes)
    inward, outward, *taps = (View.row_major(weights.shape).strides[axis] for axis in numbers.kernel_axes)
    group = batch * each.batch if op.attributes["batch_group_count"] > 1 else feature * each.inputs

    # Each axis of the box is a size, a stride in the image and a stride in the weights.
    by_role = [
        [(each.batch, batch, 0)],
        [(each.groups, group, outward * each.outputs), (each.outputs, 0, outward)],
        *([(slide.count, place * slide.stride, 0)] for slide, place in zip(each.slides, places, strict=True)),
    ]
    kept = [axis for number in range(len(by_role)) for axis in by_role[numbers.output_axes.index(number)]]
    window = [(s.size, place * s.dilation, tap) for s, place, tap in zip(each.slides, places, taps, strict=True)]
    kept, reduced = (
        [axis for axis in axes if axis[0] > 1] for axes in (kept, [*window, (each.inputs, feature, inward)])
    )
    sizes, *strides = zip(*kept, *(reduced or [(1, 0, 0)]), strict=True)
    factors, mask = [(x, View(0, own)) for x, own in zip((padded, weights), strides, strict=True)], None
    if SKIPS_PADDING in op.attributes and padded is not image:
        mask = pad(b, b.broadcast(b.constant(True, I1), image.shape), b.constant(False, I1), *amounts)
    return _contraction(op.result, sizes, len(kept), factors, Order.ANY, exact, mask)


def _contraction(
    result: Value,
    sizes: tuple[int, ...],
    kept: int,
    factors: Sequence[tuple[Value, View]],
    order: Order,
    exact: bool,
    mask: Value | None = None,
) -> Reduction:
    """The sums over all but the first `kept` axes. A `mask` has the first factor's view, and picks the terms."""
    wide = element = result.element
    if element.kind is Kind.FLOAT:
        wide = F64 if exact or F64 in (element, *(x.element for x, _ in factors)) else F32
    state = [scalar(wide)]

    def term(b: Builder) -> list[Value]:
        left, right = (b.convert(view.load(b, x), wide) for x, view in factors)
        return [b.apply("multiply", left, b.select(factors[0][1].load(b, mask), right, 0) if mask else right)]

    # A fold starts from zero itself. Any other sum meets that zero at the end, and so never gives -0.
    starts_from_zero = order is Order.FOLD or element.kind is not Kind.FLOAT

    def finish(b: Builder, total: Value) -> list[Value]:
        return [b.convert(total if starts_from_zero else b.apply("add", total, 0), element)]

    identity = Dense.splat(0, scalar(wide)) if starts_from_zero else identity_of("add", wide)
    add = build_region(state * 2, lambda b, *both: b.op("stablehlo.add", both, state, {FUSED: True}))
    stage = Stage(build_region((), term), add, build_region(state, finish), (identity,), order)
    return Reduction(sizes, tuple(range(kept, len(sizes))), (stage,), (result.tensor,))
