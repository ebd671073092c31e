"""The `prepare-sparse` pass: JAX's products of a sparse matrix as a gather, a multiplication and a scatter, which fuse.

For a BCOO matrix JAX multiplies by a `dot_general` that adds nothing, and takes the rows and the columns out of its
indices by a `gather`. For a BCSR matrix it calls a library, which takes several times as long as the kernels do.
"""

from __future__ import annotations

from collections.abc import Sequence

from hloreduce import reference
from hloreduce.ir.builder import Builder
from hloreduce.ir.indexing import GATHER, SCATTER, Indexing
from hloreduce.ir.layouts import is_layout
from hloreduce.ir.nodes import Module, Op, Value
from hloreduce.ir.ops import is_elementwise, is_static
from hloreduce.ir.products import Product
from hloreduce.ir.records import ScatterDimensionNumbers
from hloreduce.ir.rewrite import Rewriter, rewrite
from hloreduce.ir.tensors import slice_axis
from hloreduce.ir.types import F32, F64, I32, Array, TensorType
from hloreduce.ir.verifier_walks import MOST_PLACES
from hloreduce.library.combiners import simple_monoid
from hloreduce.passes.prepare.canonicalize import canonicalize

CSR_PRODUCT = "cpu_csr_sparse_dense_ffi"
_LEAST_ENTRIES = 4096  # with fewer, one call to the library is quicker than several kernels
_FEW_INDICES = 8
_DEEPEST_CONSTANT = 6


def prepare_sparse(module: Module) -> Module:
    if not any(op.name == SCATTER or _is_csr_product(op) for op in module.walk()):
        return module
    changed: list[Op] = []

    def rule(op: Op, b: Rewriter) -> Sequence[Value] | None:
        respell = {SCATTER: _scatter_of_product, "stablehlo.slice": _slice_of_gather}.get(op.name)
        results = _csr_product(op, b) if _is_csr_product(op) else respell and respell(op, b)
        changed.extend([op] if results else [])
        return results

    rewritten = rewrite(module, rule)
    return canonicalize(rewritten) if changed else module


def _scatter_of_product(op: Op, b: Rewriter) -> Sequence[Value] | None:
    dot = b.producer(op.operands[2]) if len(op.results) == 1 else None
    product = Product.of(dot) if dot else None
    if dot is None or product is None or product.sizes != dot.result.shape or "algorithm" in dot.attributes:
        return None
    if {x.element for x in dot.operands} != {dot.result.element}:
        return None
    factors = (b.broadcast(x, product.sizes, axes) for x, axes in zip(dot.operands, product.axes, strict=True))
    operands = *op.operands[:2], b.apply("multiply", *factors)
    return b.op(SCATTER, operands, [op.result.type], op.attributes, op.regions)


def _slice_of_gather(op: Op, b: Rewriter) -> Sequence[Value] | None:
    """One column of a matrix whose columns were gathered in a known order."""
    source = b.producer(op.operands[0])
    gather = Indexing.of(source) if source and source.name == GATHER else None
    if gather is None or (gather.indexed, gather.index_axes, gather.along) != ((1,), (1,), {0: 0}):
        return None
    is_column = gather.operand.tensor.rank == 2 and op.result.shape == (gather.operand.shape[0], 1)
    if not is_column or (columns := _known(b, gather.indices)) is None:
        return None
    column = min(max(int(columns.flat[op.attributes["start_indices"][1]]), 0), gather.operand.shape[1] - 1)
    return [slice_axis(b, gather.operand, 1, range(column, column + 1))]


def _known(b: Rewriter, value: Value) -> Array | None:
    """The elements of a small tensor that is made of constants alone."""
    alone, copies = Builder(), dict[Value, Value]()

    def copy(x: Value, depth: int) -> bool:
        op = b.producer(x)
        if op is None or not depth or not x.tensor.is_static or x.tensor.size > _FEW_INDICES:
            return False
        is_plain = op.name == "stablehlo.constant" or is_layout(op) or is_elementwise(op)
        return is_plain and all(copy(each, depth - 1) for each in op.operands) and bool(alone.clone(op, copies))

    return (
        reference.evaluate_region(alone.region((), [copies[value]]), [])[0] if copy(value, _DEEPEST_CONSTANT) else None
    )


def _is_csr_product(op: Op) -> bool:
    return op.name == "stablehlo.custom_call" and op.attributes["call_target_name"] == CSR_PRODUCT


def _csr_product(op: Op, b: Rewriter) -> Sequence[Value] | None:
    """An entry's row is the number of rows that start at or before it, less one. That drops the padding at the end."""
    if len(op.operands) != 4 or len(op.results) != 1 or not is_static(op):
        return None
    (values, starts, columns, dense), result = op.operands, op.result
    entries, row = values.tensor.size, dense.shape[1:]
    shapes = values.shape, columns.shape, result.shape
    if shapes != ((entries,), (entries,), (starts.tensor.size - 1, *row)) or not dense.shape or not dense.tensor.size:
        return None
    if {values.element, dense.element, result.element} not in ({F32}, {F64}):
        return None
    if not _LEAST_ENTRIES <= entries <= MOST_PLACES or not result.tensor.size:
        return None
    marks = _added_up(b, entries, starts, b.constant(1, I32, starts.shape))
    (begun,) = b.reduce_window([marks], [0], (entries,), "add", padding=[(entries - 1, 0)])
    attributes = {"dimension_numbers": _by_rows(len(row)).as_gather, "slice_sizes": (1, *row)}
    (taken,) = b.op(GATHER, [dense, columns], [TensorType((entries, *row), dense.element)], attributes)
    terms = b.apply("multiply", b.broadcast(values, taken.shape, (0,)), taken)
    return [_added_up(b, result.shape[0], b.apply("subtract", begun, 1), terms)]


def _by_rows(row_rank: int) -> ScatterDimensionNumbers:
    window = tuple(range(1, row_rank + 1))
    return ScatterDimensionNumbers(
        update_window_dims=window, inserted_window_dims=(0,), scatter_dims_to_operand_dims=(0,), index_vector_dim=1
    )


def _added_up(b: Builder, count: int, indices: Value, terms: Value) -> Value:
    zeros, add = b.constant(0, terms.element, (count, *terms.shape[1:])), simple_monoid("add", terms.element)
    attributes = {"scatter_dimension_numbers": _by_rows(terms.tensor.rank - 1)}
    return b.op(SCATTER, [zeros, indices, terms], [zeros.type], attributes, [add.combine])[0]
