"""The other ops that add floats, spelt as the `reduce`, `reduce_window` and `scatter` that can be made exact."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from hloreduce.ir.attributes import Attribute, Dense
from hloreduce.ir.builder import Builder
from hloreduce.ir.diagnostics import Error
from hloreduce.ir.indexing import POOLING, SCATTER, Indexing
from hloreduce.ir.nodes import Module, Op, Value
from hloreduce.ir.ops import is_static, rounds
from hloreduce.ir.records import ScatterDimensionNumbers
from hloreduce.ir.rewrite import Rewriter, prune, rewrite
from hloreduce.ir.sweeps import LONGEST_FOLD, Slide, window_size
from hloreduce.ir.symbols import target_of
from hloreduce.ir.types import F32, I64, TensorType
from hloreduce.library.combiners import identity_of, simple_monoid
from hloreduce.passes.form.chlo_scan import CHLO_SCAN, read_scan
from hloreduce.passes.form.pooling import choose
from hloreduce.passes.form.segments import by_elements
from hloreduce.passes.form.windows import padding_of
from hloreduce.passes.laws.analysis import monoid_name
from hloreduce.syntax.verbatim import mesh_group_size

ALL_REDUCE, REDUCE_SCATTER = _COLLECTIVES = "stablehlo.all_reduce", "stablehlo.reduce_scatter"
ADDITIONS = "stablehlo.add", "stablehlo.subtract"
#: These add with no region of their own to show it.
HIDDEN_SUMS = "stablehlo.batch_norm_training", "stablehlo.batch_norm_grad", "stablehlo.cross-replica-sum"
_UNREFINED_WINDOW = "stablehlo.dynamic_reduce_window"


def respell_sums(module: Module) -> Module:
    meshes = {op.attributes["sym_name"]: op.attributes["mesh"] for op in module.declarations if op.name == "sdy.mesh"}
    rules = _RULES | dict.fromkeys(_COLLECTIVES, functools.partial(_collective, meshes))

    def rule(op: Op, builder: Rewriter) -> Sequence[Value] | None:
        return rules[op.name](builder, op) if op.name in rules and is_static(op) and _adds_floats(op) else None

    return rewrite(module, rule) if any(op.name in rules for op in module.walk()) else module


def refuse_other_sums(module: Module) -> None:
    """Refuse any such op that is left once the forms are made. XLA would round it at every step."""
    for op in module.walk():
        name = target_of(op)
        if name == _UNREFINED_WINDOW:
            bodies = (module.function(symbol.name).body for symbol in op.attributes["called_computations"].items)
            if any(rounds(inner) for body in bodies for inner in body.walk()):
                raise Error("a window whose size is not known cannot be made exact", op.location)
        elif (name in (*_RULES, *_COLLECTIVES) and _adds_floats(op)) or (name in HIDDEN_SUMS and rounds(op)):
            raise Error(f"the float sums of this {name} cannot be made exact", op.location)


def _adds_floats(op: Op) -> bool:
    """Whether a result of `op` may be the sum of more than two floats, and so depend on their order."""
    if not op.regions or not all(value.tensor.size for value in op.operands if value.tensor.is_static):
        return False
    body = prune(op.regions[-1])
    if op.name == SCATTER:
        indexing, read = Indexing.of(op), {value for inner in body.walk() for value in inner.operands}
        is_single = indexing is not None and math.prod(indexing.index_shape) == 1
        if is_single or op.attributes.get("unique_indices") or read.isdisjoint(body.arguments[len(op.results) :]):
            return False
    return any(inner.name in ADDITIONS and rounds(inner) for inner in body.walk())


def _is_sum(op: Op) -> bool:
    return monoid_name(op.regions[-1]) == "add"


def _add_at(b: Builder, operand: Value, places: Value, terms: Value) -> Value:
    """`operand`, with each term added to the element that its place numbers. A negative place drops the term."""
    flat, count = b.reshape(operand, [operand.tensor.size]), terms.tensor.size
    numbers = ScatterDimensionNumbers(inserted_window_dims=(0,), scatter_dims_to_operand_dims=(0,), index_vector_dim=1)
    operands = flat, b.reshape(places, [count, 1]), b.reshape(terms, [count])
    body = simple_monoid("add", operand.element).combine
    (sums,) = b.op(SCATTER, operands, [flat.type], {"scatter_dimension_numbers": numbers}, [body])
    return b.reshape(sums, operand.shape)


def _sum(b: Builder, terms: Value, axis: int) -> Value:
    type_ = TensorType(terms.shape[:axis] + terms.shape[axis + 1 :], terms.element)
    operands, body = [terms, b.literal(identity_of("add", terms.element))], simple_monoid("add", terms.element).combine
    return b.op("stablehlo.reduce", operands, [type_], {"dimensions": (axis,)}, [body])[0]


def _scatter(b: Rewriter, op: Op) -> Sequence[Value] | None:
    indexing = Indexing.of(op)
    if indexing is None or indexing.takes_whole_rows or not _is_sum(op):
        return None
    return by_elements(b, op, indexing)


def _pooling(b: Rewriter, op: Op) -> Sequence[Value] | None:
    """Each window's source is added at the element that the window chooses."""
    (operand, source, init), select = op.operands, op.regions[0]
    windows = (op.attributes.get(name, (1,) * operand.tensor.rank) for name in ("window_dimensions", "window_strides"))
    rows = zip(source.shape, operand.shape, *windows, padding_of(op)[0], strict=True)
    slides = [Slide(count, extent, size, stride, low=low) for count, extent, size, stride, low in rows]
    if not _is_sum(op) or not slides or select.captures() or window_size(slides) > LONGEST_FOLD:
        return None
    start, terms = (b.convert(value, op.result.element) for value in (init, source))
    return [_add_at(b, b.broadcast(start, operand.shape), choose(b, select, operand, None, slides), terms)]


def _scan(b: Rewriter, op: Op) -> Sequence[Value] | None:
    """A cumulative sum of the init and the input, joined. JAX writes `cumsum` as a `chlo.scan` for a GPU."""
    found = read_scan(op, b, F32)
    if found is None or monoid_name(found[0].combine) != "add":
        return None
    (x, init), (axis, reverse) = op.operands, (found[1].axis, found[1].reverse)
    length, rank = x.shape[axis], x.tensor.rank
    first = b.reshape(init, [1 if each == axis else size for each, size in enumerate(x.shape)])
    terms = b.concatenate([x, first] if reverse else [first, x], axis)
    edges = [0, length - 1] if reverse else [length - 1, 0]
    attributes: dict[str, Attribute] = {
        "window_dimensions": tuple(length + 1 if each == axis else 1 for each in range(rank)),
        "padding": Dense.of(np.array([edges if each == axis else [0, 0] for each in range(rank)]), I64),
    }
    operands, body = [terms, b.literal(identity_of("add", x.element))], simple_monoid("add", x.element).combine
    (sums,) = b.op("stablehlo.reduce_window", operands, [x.type], attributes, [body])
    end = 0 if reverse else length - 1
    last = b.slice(sums, [range(end, end + 1) if each == axis else range(size) for each, size in enumerate(x.shape)])
    return [sums, b.reshape(last, init.shape)]


def _group_size(groups: Attribute | None, meshes: Mapping[str, Attribute]) -> int | None:
    """How many devices each group has. Groups are rows of a table or, from newer JAX, whole axes of a mesh."""
    if isinstance(groups, Dense):
        return groups.type.shape[-1] if (groups.array >= 0).all() else None
    return None if groups is None else mesh_group_size(groups, meshes)


def _collective(meshes: Mapping[str, Attribute], b: Rewriter, op: Op) -> Sequence[Value] | None:
    """Each device collects the terms of its results from all devices, and adds them itself."""
    count = _group_size(op.attributes.get("replica_groups"), meshes)
    lists_devices = "use_global_device_ids" in op.attributes or "channel_handle" not in op.attributes
    if not _is_sum(op) or not count or not lists_devices:
        return None
    shared = "replica_groups", "channel_handle", *["use_global_device_ids"] * (op.name == ALL_REDUCE)
    attributes = {name: op.attributes[name] for name in shared if name in op.attributes}
    if op.name == REDUCE_SCATTER:
        (x,), axis = op.operands, op.attributes["scatter_dimension"]
        axis = getattr(axis, "value", axis)
        attributes |= {"split_dimension": axis, "concat_dimension": axis, "split_count": count}
        (terms,) = b.op("stablehlo.all_to_all", [x], [x.type], attributes)
        shape = *x.shape[:axis], count, *op.result.shape[axis:]
        return [_sum(b, b.convert(b.reshape(terms, shape), op.result.element), axis)]
    attributes["all_gather_dim"] = 0
    sums = []
    for x, result in zip(op.operands, op.results, strict=True):
        type_ = TensorType((count, *x.shape), x.element)
        (terms,) = b.op("stablehlo.all_gather", [b.reshape(x, (1, *x.shape))], [type_], attributes)
        sums.append(_sum(b, b.convert(terms, result.element), 0))
    return sums


_RULES: dict[str, Callable[[Rewriter, Op], Sequence[Value] | None]] = {
    SCATTER: _scatter,
    POOLING: _pooling,
    CHLO_SCAN: _scan,
}
