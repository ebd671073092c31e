"""`scatter` and `select_and_scatter`. The updates of one element are applied in their row-major order."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from hloreduce.ir.nodes import Op, Region
from hloreduce.ir.ops import SHORT_WINDOW
from hloreduce.ir.sweeps import Slide
from hloreduce.ir.types import ELEMENT_TYPES, F64, Array, ElementType, Kind
from hloreduce.reference.associativity import find_counterexample
from hloreduce.reference.conversions import convert, recast
from hloreduce.reference.exact import exact_sum
from hloreduce.reference.moves import coordinates, windows
from hloreduce.reference.products import product
from hloreduce.reference.regions import Body, can_evaluate
from hloreduce.reference.trees import groups, in_pairs, left_fold

_NOWHERE = np.array(-1)


def run_scatter(op: Op, operands: Sequence[Array], bodies: Sequence[Body], exact: bool) -> list[Array]:
    """Each element of an update that lies outside the operand is dropped, as the specification says."""
    count = len(op.results)
    indices, shape = operands[count], operands[-1].shape
    places, exists = np.zeros(shape, np.int64), np.True_
    parts = coordinates(op.attributes["scatter_dimension_numbers"].as_gather, indices, shape)
    for (start, offset), size in zip(parts, operands[0].shape, strict=True):
        at = start + offset
        places, exists = places * size + at, exists & (at >= 0) & (at < size)
    inputs, updates = (
        [recast(operands[i], op.operands[i].element, result.element) for i, result in enumerate(op.results, first)]
        for first in (0, count + 1)
    )
    return _updated(inputs, np.where(exists, places, _NOWHERE), updates, bodies[0], exact)


def run_select_and_scatter(op: Op, operands: Sequence[Array], bodies: Sequence[Body], exact: bool) -> list[Array]:
    """Each window is folded in row-major order: the choice stays while `select` holds. Padding is never chosen."""
    select, scatter = bodies
    operand, rank = operands[0], operands[0].ndim
    source, init = (recast(operands[i], op.operands[i].element, op.result.element) for i in (1, 2))
    result = np.broadcast_to(init, operand.shape)
    if not source.size or not operand.size:
        return [result]
    sizes, strides = (op.attributes.get(name, (1,) * rank) for name in ("window_dimensions", "window_strides"))
    lows = op.attributes["padding"].array[:, 0].tolist() if "padding" in op.attributes else [0] * rank
    rows = zip(source.shape, operand.shape, sizes, strides, lows, strict=True)
    slides = [Slide(count, extent, size, stride, low=low) for count, extent, size, stride, low in rows]
    sides = [recast(operand, op.operands[0].element, each.element).ravel() for each in select.region.arguments]

    def choose(left: list[Array], right: list[Array]) -> list[Array]:
        (chosen,), (next_,) = left, right
        (stays,) = select([sides[0][chosen], sides[1][next_]])
        return [np.where((next_ == _NOWHERE) | (stays & (chosen != _NOWHERE)), chosen, next_)]

    candidates = windows(slides, np.arange(operand.size).reshape(operand.shape), _NOWHERE)
    (places,) = left_fold(choose, None, [candidates], range(rank, 2 * rank))
    return _updated([result], places, [source], scatter, exact)


def _updated(inputs: list[Array], places: Array, updates: list[Array], body: Body, exact: bool) -> list[Array]:
    """`inputs`, after `body` has taken each update into the element whose number `places` gives."""
    results, terms = [np.array(x).reshape(-1) for x in inputs], [x.reshape(-1) for x in updates]
    arithmetic = _plain_arithmetic(body.region)

    @functools.cache
    def is_associative() -> bool:
        return can_evaluate(body.region) and find_counterexample(body.region, body.captured) is None

    for targets, members in groups(places):
        old, new = [x[targets, None] for x in results], [x[members] for x in terms]
        totals = list(old)
        if len(arithmetic) < len(results):
            order = in_pairs if members.shape[1] > SHORT_WINDOW and is_associative() else left_fold
            totals = order(lambda left, right: body(left + right), old, new, [1])
        for i, name in arithmetic.items():
            totals[i] = _rounded_once(name, old[i], new[i], body.region.returns[i].element, exact)
        for result, total in zip(results, totals, strict=True):
            result[targets] = total[:, 0]
    return [result.reshape(x.shape) for result, x in zip(results, inputs, strict=True)]


def _plain_arithmetic(body: Region) -> dict[int, str]:
    """The results that only add, subtract or multiply by their own updates in floats, each with the name of that op."""
    found, producers = {}, body.producers()
    for i, value in enumerate(body.returns):
        op, pair = producers.get(value), body.arguments[i :: len(body.returns)]
        if op is not None and value.element.kind in Kind.FLOAT | Kind.COMPLEX:
            name = op.name.removeprefix("stablehlo.")
            if (name in ("add", "multiply") and {*op.operands} == {*pair}) or (name, op.operands) == ("subtract", pair):
                found[i] = name
    return found


def _rounded_once(name: str, first: Array, terms: Array, element: ElementType, exact: bool) -> Array:
    wide = ELEMENT_TYPES["complex<f64>"] if element.kind is Kind.COMPLEX else F64
    first, terms = convert(first, wide), convert(terms, wide)
    if name == "multiply":
        return convert(product(np.hstack([first, terms])), element)
    terms = -terms if name == "subtract" else terms
    if exact:
        return exact_sum(terms, first, [1], element)
    return convert(first + np.add.reduce(terms, 1, keepdims=True, initial=None), element)
