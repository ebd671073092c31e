"""The thin products and filters that XLA runs as fast as a kernel would."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping

from hloreduce.ir.nodes import Module, Op, Value
from hloreduce.ir.ops import is_elementwise
from hloreduce.ir.products import CONVOLUTION, Convolution, Product
from hloreduce.ir.sweeps import window_size
from hloreduce.ir.types import F32, F64
from hloreduce.passes.form.products import is_memory_bound
from hloreduce.passes.fuse.unroll import is_thin
from hloreduce.placement.rules.costs import fused_before
from hloreduce.placement.rules.reasons import Reason, Rule
from hloreduce.placement.target import Target

#: With fewer terms a kernel saves a microsecond or so, and takes as long to compile as any other.
_LEAST_TERMS = 1 << 14
_FEW_PRODUCTS = 16
#: XLA's libraries take a matrix with so many rows, and more columns than this, at full speed on one thread.
_LEAST_ROWS, _SHORT_ROW = 32, 12
_LONG_ROW = 256
#: From this size a kernel's threads win for one vector. For several, the matrix must have left the cache of a core.
_VECTOR_BYTES, _MATRIX_BYTES = 1 << 20, 4 << 20
#: From this size both wait for memory.
_STREAMED_BYTES = 16 << 20
_FEW_VECTORS = 4
_FEW_INPUTS = 4


def as_fast_in_xla(module: Module, target: Target) -> Iterator[tuple[Op, Reason]]:
    candidates = list(filter(is_memory_bound, module.walk()))
    producers = {result: op for op in module.walk() for result in op.results} if candidates else {}
    # A file's few products get kernels at every size, as its reductions do, unless they are in a loop.
    is_few = not target.jax_program and len(candidates) <= _FEW_PRODUCTS
    once = {op for function in module.functions if is_few and function.public for op in function.body.ops}
    for op in candidates:
        if is_thin(op) or (_terms(op) < _LEAST_TERMS and op not in once):
            yield op, Reason(Rule.SMALL_PRODUCT)
        elif _has_many_holes(op) if op.name == CONVOLUTION else _suits_library(op, producers):
            yield op, Reason(Rule.LIBRARY)


def _terms(op: Op) -> int:
    if product := Product.of(op):
        return math.prod(product.sizes)
    each = Convolution.of(op)
    return op.result.tensor.size * each.inputs * window_size(each.slides)


def _has_many_holes(op: Op) -> bool:
    """A kernel multiplies by the zeros of a dilated input, and XLA's library for one group need not."""
    each = Convolution.of(op)
    return each.groups == 1 and each.inputs > _FEW_INPUTS and any(slide.base > 1 for slide in each.slides)


def _suits_library(op: Op, producers: Mapping[Value, Op]) -> bool:
    """Whether the larger operand is a wide matrix of f32 or f64 that XLA reads where it lies, and at full speed."""
    product = Product.of(op)
    assert product is not None
    side = int(op.operands[1].tensor.size > op.operands[0].tensor.size)
    matrix, axes, vectors, rows = op.operands[side], product.axes[side], product.uses[side], product.uses[1 - side]
    while (maker := producers.get(matrix)) and maker.name == "stablehlo.transpose":
        order = maker.attributes["permutation"]
        matrix, axes = maker.operands[0], tuple(axes[order.index(axis)] for axis in range(len(order)))
    batch = len(op.attributes["dot_dimension_numbers"].lhs_batching_dimensions)
    if matrix.element not in (F32, F64) or rows < _LEAST_ROWS or product.depth <= _SHORT_ROW:
        return False
    sums_rows = axes[-1] >= op.result.tensor.rank
    if sorted(axes[:batch]) != list(range(batch)) or (vectors > 1 and not side and not sums_rows):
        return False  # XLA would transpose it first
    nbytes, is_long = matrix.tensor.nbytes, min(rows, product.depth) >= _LONG_ROW
    steps = list(filter(is_elementwise, fused_before(matrix, producers)))
    is_widened = any(x.element.bits < matrix.element.bits for step in steps for x in step.operands)
    if is_widened or (steps and (vectors == 1 or is_long) and nbytes >= _VECTOR_BYTES):
        return False  # XLA would store what a kernel computes as it reads
    if vectors == 1:
        is_streamed = nbytes >= _STREAMED_BYTES and is_long and not batch
        return nbytes < _VECTOR_BYTES or (is_streamed if sums_rows else product.depth < _LONG_ROW <= rows)
    is_short = (product.depth if sums_rows else rows) < _LONG_ROW
    return is_short or nbytes < (_MATRIX_BYTES if vectors <= _FEW_VECTORS else _STREAMED_BYTES)
