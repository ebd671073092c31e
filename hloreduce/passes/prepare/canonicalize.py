"""The `canonicalize` pass: one spelling for each value, and no op that nothing needs."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace

from hloreduce import reference
from hloreduce.ir.attributes import Attributes, Dense
from hloreduce.ir.builder import Builder, build_region
from hloreduce.ir.check_ops import Check
from hloreduce.ir.locations import merged_location
from hloreduce.ir.nodes import Module, Op, Region, Value
from hloreduce.ir.ops import OPS, is_elementwise
from hloreduce.ir.products import PRODUCT
from hloreduce.ir.records import DotDimensionNumbers
from hloreduce.ir.rewrite import Rewriter, map_bodies, prune, rewrite_region
from hloreduce.ir.tensors import scalar_constant
from hloreduce.ir.types import ELEMENT_TYPES, I1, KERNEL_TYPES, TensorType
from hloreduce.library.combiners import simple_monoid

_LARGEST_FOLDED = 1024

_EFFECTFUL = frozenset(
    f"stablehlo.{name}"
    for name in (
        *("infeed", "outfeed", "send", "recv", "rng", "composite"),
        *("all_reduce", "all_gather", "all_to_all", "reduce_scatter", "collective_permute", "collective_broadcast"),
    )
)


def canonicalize(module: Module) -> Module:
    return map_bodies(module, simplify)


def simplify(region: Region) -> Region:
    """Fold, share and prune. Values are shared within one region only, so no region gains a capture."""
    known: dict[Hashable, Op] = {}
    by_regions: dict[Op, dict[Hashable, Op]] = {}  # for a known op, those that only their regions may tell from it
    twins: dict[Value, list[Op]] = {}  # the reductions that were dropped for the one with this first result

    def rule(op: Op, rewriter: Rewriter) -> Sequence[Value] | None:
        op = _as_dot_general(op) if op.name == "stablehlo.dot" else op
        if op.name not in OPS or op.name == "stablehlo.optimization_barrier" or op.name == "stablehlo.custom_call":
            return None
        same = _same_as(op, rewriter)
        if same is not None:
            return [same]
        if op.name == "stablehlo.bitcast_convert" and (spelt := _bitcast_of_truths(op, rewriter)):
            return [spelt]
        op = _respelled(op, rewriter)
        first = op
        if not has_effect(op):
            # Most ops are told apart without their regions, which are slow to compare.
            key = rewriter, op.name, op.uses(), op.attributes, *[result.type for result in op.results]
            first = known.setdefault(key, op)
            if first is not op and op.regions:
                alike = by_regions.get(first) or by_regions.setdefault(first, {_structures(first): first})
                first = alike.setdefault(_structures(op), op)
        if first is op:
            rewriter.ops.append(op)
        elif op.regions:
            twins.setdefault(first.results[0], []).append(op)
        return first.results

    def remember(op: Op, rewriter: Rewriter) -> Sequence[Value] | None:
        if not op.results or op.results[0] not in twins:
            return None
        rewriter.ops.append(replace(op, location=merged_location([op, *twins[op.results[0]]])))
        return op.results

    region = prune(rewrite_region(region, rule), has_effect)
    return rewrite_region(region, remember) if twins else region


def _as_dot_general(op: Op) -> Op:
    """The older spelling of a product of vectors and matrices. XLA says what is wrong with one that stays."""
    types = [x.type for x in op.operands + op.results if isinstance(x.type, TensorType) and x.type.is_static]
    if (len(op.operands), len(op.results), len(types)) != (2, 1, 3) or op.regions:
        return op
    lhs, rhs, result = types
    is_plain = lhs.element == rhs.element and {lhs.element, result.element} <= KERNEL_TYPES
    fits = {lhs.rank, rhs.rank} <= {1, 2} and (lhs.shape[-1], result.shape) == (
        rhs.shape[0],
        lhs.shape[:-1] + rhs.shape[1:],
    )
    if not (is_plain and fits):
        return op
    numbers = DotDimensionNumbers(lhs_contracting_dimensions=(lhs.rank - 1,), rhs_contracting_dimensions=(0,))
    return replace(op, name=PRODUCT, attributes=Attributes({**op.attributes, "dot_dimension_numbers": numbers}))


def _structures(op: Op) -> Hashable:
    return tuple(region.structure() for region in op.regions)


def has_effect(op: Op) -> bool:
    """Whether `op` must run even if nothing reads its results."""
    if op.name == "stablehlo.custom_call":
        return bool(op.attributes.get("has_side_effect")) or not op.results or Check.of(op) is not None
    if op.name in _EFFECTFUL or not op.name.startswith(("stablehlo.", "chlo.", "hloreduce.")):
        return True
    return bool(op.regions) and any(has_effect(inner) for region in op.regions for inner in region.ops)


def _same_as(op: Op, rewriter: Rewriter) -> Value | None:
    """The operand that `op` merely passes on."""
    if op.name == "stablehlo.select":
        predicate = scalar_constant(rewriter.producer(op.operands[0]))
        chosen = None if predicate is None else op.operands[1 if predicate.array else 2]
        return chosen if chosen is not None and chosen.type == op.result.type else None
    if op.name == "stablehlo.get_tuple_element":
        whole = rewriter.producer(op.operands[0])
        index = op.attributes["index"]
        is_built_here = whole is not None and whole.name == "stablehlo.tuple"
        return whole.operands[getattr(index, "value", index)] if whole and is_built_here else None
    if op.name in ("stablehlo.broadcast_in_dim", "stablehlo.transpose"):
        axes = op.attributes.get("permutation", op.attributes.get("broadcast_dimensions"))
        if axes != tuple(sorted(axes)):
            return None
    elif op.name not in ("stablehlo.reshape", "stablehlo.slice", "stablehlo.convert", "stablehlo.bitcast_convert"):
        return None
    return op.operands[0] if op.operands[0].type == op.result.type and op.result.tensor.is_static else None


def _bitcast_of_truths(op: Op, builder: Builder) -> Value | None:
    """A bitcast between a word and its bits, lowest first, as shifts. XLA takes an i1 for a whole byte."""
    word, truths = sorted((op.operands[0], op.result), key=lambda value: -value.element.bits)
    unsigned = ELEMENT_TYPES.get(f"ui{word.element.bits}")
    if truths.element != I1 or unsigned is None or not truths.tensor.is_static:
        return None
    last = word.tensor.rank
    places = builder.iota(TensorType(truths.shape, unsigned), last)
    if truths is op.result:
        spread = builder.broadcast(builder.bitcast(word, unsigned), truths.shape, range(last))
        return builder.compare("NE", builder.apply("and", builder.apply("shift_right_logical", spread, places), 1), 0)
    operands = builder.apply("shift_left", builder.convert(truths, unsigned), places), builder.constant(0, unsigned)
    types, body = [TensorType(word.shape, unsigned)], simple_monoid("or", unsigned).combine
    return builder.bitcast(
        builder.op("stablehlo.reduce", operands, types, {"dimensions": (last,)}, [body])[0], word.element
    )


def _respelled(op: Op, rewriter: Rewriter) -> Op:
    if op.name == "chlo.square":
        op = replace(op, name="stablehlo.multiply", operands=op.operands * 2)
    first = rewriter.producer(op.operands[0]) if op.operands else None
    if first is None or first.name != "stablehlo.constant":
        return op
    if not is_elementwise(op) or not op.result.tensor.is_static or op.result.tensor.size > _LARGEST_FOLDED:
        return op
    producers = map(rewriter.producer, op.operands)
    constants = [each.attributes["value"] for each in producers if each and each.name == "stablehlo.constant"]
    if len(constants) < len(op.operands):
        return op
    builder = Builder(op.location)
    builder.literal(folded(op, constants, op.result.tensor))
    return builder.ops[0]


def folded(op: Op, constants: Sequence[Dense], type_: TensorType) -> Dense:
    """What an elementwise op gives for `constants`."""
    types = [constant.type for constant in constants]
    alone = build_region(types, lambda b, *arguments: b.op(op.name, arguments, [type_], op.attributes))
    (result,) = reference.evaluate_region(alone, [constant.array for constant in constants])
    return Dense.of(result, type_.element)
