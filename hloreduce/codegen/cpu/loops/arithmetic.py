"""Elementwise ops, reductions and products of small tensors. The order of a sum follows from its shape alone."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from hloreduce.codegen.cpu.loops.tensors import Small, Tensors, Unfit, bounded, compact
from hloreduce.codegen.llvm.code import Code, Var, Vars
from hloreduce.codegen.llvm.elementwise import emit_op
from hloreduce.codegen.llvm.functions import Function, function_of
from hloreduce.codegen.llvm.lanes import Lanes
from hloreduce.ir.attributes import Dense
from hloreduce.ir.builder import Builder, build_region
from hloreduce.ir.nodes import Op, Region
from hloreduce.ir.ops import may_differ
from hloreduce.ir.products import Product
from hloreduce.ir.types import ElementType, Kind, TensorType, scalar
from hloreduce.library.products import needs_scaling, scaled_product
from hloreduce.passes.laws.analysis import monoid_name, proved_laws
from hloreduce.passes.prepare.canonicalize import folded

#: Applies a scalar region at every point of some tensors.
Apply: TypeAlias = Callable[[Region, Sequence[Small]], list[Small]]

_MOST_INLINED_COST = 8
_FUNCTION_BITS = 128  # a function takes no shorter vector, since it works on floats and their bits in turn
_PARTIAL_SUMS = 16  # of a long product with few results
_MOST_CHAINS = 4  # of multiply-adds that do not wait for each other


def pointwise(tensors: Tensors, operands: Sequence[Small], element: ElementType, emit: Callable[[Vars], Var]) -> Small:
    """What the operands only repeat is computed once."""
    shape, arrays = np.broadcast_shapes(*(x.places.shape for x in operands)), compact([x.places for x in operands])
    columns = [tensors.vectors(tensors.packed(Small(own, x.element))) for own, x in zip(arrays, operands, strict=True)]
    result = tensors.of_vectors([emit(row) for row in zip(*columns, strict=True)], arrays[0].shape, element)
    return result.moved(lambda places: np.broadcast_to(places, shape))


def elementwise(tensors: Tensors, op: Op, operands: Sequence[Small]) -> Small:
    """The operands may have any one shape, so that this also serves the scalar ops of a body."""
    code, element = tensors.code, op.result.element
    if not may_differ(op) and (constant := _folded(tensors, op, operands)) is not None:
        return constant
    is_extremum = op.name in ("stablehlo.minimum", "stablehlo.maximum") and element.kind is Kind.FLOAT
    if is_extremum and not code.traits.has_extrema and all(tensors.known(x) is None for x in operands):
        return pointwise(tensors, operands, element, lambda pair: _extremum(op, *(Lanes(code, x) for x in pair)).var)
    exponent = tensors.known(operands[1]) if op.name == "stablehlo.power" else None
    builder, producers = Builder(), {}
    if exponent is not None and (exponent == exponent.flat[0]).all():
        builder.constant(exponent.flat[0], element)
        producers[op.operands[1]] = builder.ops[0]
    function = function_of(op, producers)
    if function is None or function.cost <= _MOST_INLINED_COST:
        return pointwise(tensors, operands, element, lambda values: emit_op(code, op, values, function))
    return pointwise(tensors, operands, element, lambda values: _call(code, op, values, function))


def _extremum(op: Op, x: Lanes, y: Lanes) -> Lanes:
    """The next turn may wait for it, and LLVM's takes thrice as long. One order or the other keeps a NaN or a -0."""

    def least(x: Lanes, y: Lanes) -> Lanes:
        return (y.unless(x < y, x).bits | x.unless(y < x, y).bits).floats

    return least(x, y) if op.name == "stablehlo.minimum" else -least(-x, -y)


def multiply_add(tensors: Tensors, left: Small, right: Small, term: Small) -> Small:
    """Floats round once."""
    code = tensors.code

    def emit(values: Vars) -> Var:
        if term.element.kind is Kind.FLOAT:
            return code.intrinsic("fma", *values)
        return code.binary("add", code.binary("mul", values[0], values[1]), values[2])

    return pointwise(tensors, [left, right, term], term.element, emit)


def _folded(tensors: Tensors, op: Op, operands: Sequence[Small]) -> Small | None:
    arrays = []
    for x in operands:
        if (array := tensors.known(x)) is None:
            return None
        arrays.append(array)
    shape, arrays = np.broadcast_shapes(*(array.shape for array in arrays)), compact(arrays)
    bounded(arrays[0].size)
    constants = [Dense.of(array, x.element) for array, x in zip(arrays, operands, strict=True)]
    result = folded(op, constants, TensorType(arrays[0].shape, op.result.element))
    return tensors.constant(np.broadcast_to(result.array, shape), op.result.element)


def _call(code: Code, op: Op, values: Vars, function: Function) -> Var:
    """A function is written once for each width, which keeps the time to compile low."""
    lanes, least = values[0].type.lanes, _FUNCTION_BITS // values[0].type.bits
    if lanes < least:
        repeated = [lane % max(lanes, 1) for lane in range(least)]
        values = [code.shuffle(x, x, repeated) if lanes else code.splat(x, least) for x in values]
    result = code.outline(op.name, values, lambda inner, *operands: emit_op(inner, op, operands, function))
    return code.part(result, 0, lanes) if lanes else code.lane(result, 0)


def reduce(op: Op, operands: Sequence[Small], apply: Apply) -> list[Small]:
    """A tree, which meets the init once and on the left."""
    body, axes = op.regions[0], sorted(op.attributes["dimensions"])
    terms, inits = list(operands[: len(op.results)]), list(operands[len(op.results) :])
    if [x.element for x in operands] != [x.element for x in body.arguments]:
        raise Unfit("the body of a reduction has other types than its operands")
    name, element = monoid_name(body), terms[0].element
    length = bounded(terms[0].places.size) // op.results[0].tensor.size
    if name is None:
        if body.captures() or proved_laws(body) is None:
            raise Unfit("the body of a reduction is not proved to be associative")
        order = [*axes, *(axis for axis in range(terms[0].places.ndim) if axis not in axes)]
        rows = [x.moved(lambda places: places.transpose(order).reshape(length, *op.results[0].shape)) for x in terms]
        return apply(body, inits + _in_order(body, rows, apply))
    if not needs_scaling(name, element, length + 1):
        return apply(body, inits + _in_halves(body, terms, axes, apply))
    encoding = scaled_product(element, length + 1)
    encode, combine = build_region([scalar(element)], encoding.encode), encoding.monoid.combine
    state = apply(combine, apply(encode, inits) + _in_halves(combine, apply(encode, terms), axes, apply))
    return apply(build_region([x.type for x in combine.returns], encoding.decode), state)


def _in_halves(body: Region, state: list[Small], axes: Sequence[int], apply: Apply) -> list[Small]:
    """What lies beyond a power of two is folded onto the start, so that most steps take whole vectors."""
    for axis in axes:
        outer = (slice(None),) * axis
        while (length := state[0].places.shape[axis]) > 1:
            half = 1 << (length - 1).bit_length() - 1
            left, rest, right = (
                [x.at((*outer, slice(*ends))) for x in state]
                for ends in ((length - half,), (length - half, half), (half, length))
            )
            state = [joined(pair, axis) for pair in zip(apply(body, left + right), rest, strict=True)]
    return [x.moved(lambda places: places.squeeze(tuple(axes))) for x in state]


def _in_order(body: Region, rows: list[Small], apply: Apply) -> list[Small]:
    """Neighbours along the first axis are combined."""
    while (length := len(rows[0].places)) > 1:
        left, right = ([x.at(slice(first, length & ~1, 2)) for x in rows] for first in (0, 1))
        pairs = zip(apply(body, left + right), rows, strict=True)
        rows = [joined([new, old.at(slice(length & ~1, None))], 0) for new, old in pairs]
    return [x.at(0) for x in rows]


def joined(parts: Sequence[Small], axis: int) -> Small:
    bounded(sum(x.places.size for x in parts))
    return Small(np.concatenate([x.places for x in parts], axis), parts[0].element)


def product(tensors: Tensors, op: Op, operands: Sequence[Small], apply: Apply) -> Small:
    """Steps of multiply-adds. The lanes of a step are the results, or where those are few, their partial sums."""
    box, element = Product.of(op), op.result.element
    if box is None or "algorithm" in op.attributes or {x.element for x in operands} != {element} or element.bits == 1:
        raise Unfit("a product has mixed types, or names its algorithm")
    results, depth = op.result.tensor.size, box.depth
    bounded(results * depth // _PARTIAL_SUMS)
    is_long = results == 1 or results < _PARTIAL_SUMS <= depth
    width = min(depth, _PARTIAL_SUMS) if is_long else 1
    terms = np.arange(depth + -depth % width).reshape(-1, 1, width)
    zero = tensors.constant(np.zeros(()), element)

    def in_steps(x: Small, axes: Sequence[int]) -> Small:
        spread = np.expand_dims(x.places.transpose(np.argsort(axes)), tuple(set(range(len(box.sizes))) - set(axes)))
        rows = np.broadcast_to(spread, box.sizes).reshape(results, depth)
        steps = tensors.packed(Small(rows[np.arange(results)[:, None], np.minimum(terms, depth - 1)], element))
        return steps.moved(lambda places: np.where(terms < depth, places, zero.places))

    left, right = map(in_steps, operands, box.axes)
    sums = [zero] * max(1, min(_MOST_CHAINS, len(terms) // 4, 128 // (results * width)))
    for step in range(len(terms)):
        chain = step % len(sums)
        sums[chain] = multiply_add(tensors, left.at(step), right.at(step), sums[chain])
    add = build_region([scalar(element)] * 2, lambda b, x, y: [b.apply("add", x, y)])
    while len(sums) > 1:
        sums = [*sums[2:], *apply(add, sums[:2])]
    return _in_halves(add, sums, [1], apply)[0].moved(lambda places: places.reshape(op.result.shape))
