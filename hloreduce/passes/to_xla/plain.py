"""Where a bare `stablehlo.reduce` keeps our promises, platform by platform.

XLA applies an init many times and takes every body to be commutative, so those guards are needed everywhere. A sum of
one operand is a tree of short runs on both platforms. A `reduce` of several operands is not always cut into runs.

On a CPU, a simple body over 4096 elements or more goes to YNNPACK. Its maxima lose NaNs and the signs of zeros, its
sums start from +0 and race on a broadcast, and it crashes at high ranks. The GPU emitters have none of these faults.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from hloreduce.ir.attributes import Dense
from hloreduce.ir.nodes import Op, Value
from hloreduce.ir.ops import LEAST_FOR_YNNPACK
from hloreduce.ir.parts import Part
from hloreduce.ir.reduction import Order, Reduction, Stage
from hloreduce.ir.rewrite import Rewriter, prune, rewrite_region
from hloreduce.ir.tensors import scalar_constant
from hloreduce.ir.types import KERNEL_TYPES, Kind
from hloreduce.ir.views import LOAD, View
from hloreduce.passes.laws.analysis import monoid_name
from hloreduce.passes.laws.order_types import only_selects

HIGHEST_RANK = 6
_FEW_TERMS = 8


def needs_no_guard(platform: str, reduction: Reduction, stage: Stage) -> bool:
    """Whether XLA on `platform` gets each part of the stage right as one `reduce` from the identity."""
    if stage.order is not Order.ANY or reduction.length < 2 or not all(map(_is_simple, stage.parts)):
        return False
    if platform != "cpu" or math.prod(reduction.sizes) < LEAST_FOR_YNNPACK:
        return True
    simple = [part for part in stage.parts if monoid_name(part.combine)]
    sums_only = all(_plus_zero(stage, part) for part in simple if part.combine.returns[0].element.kind is Kind.FLOAT)
    return not simple or (sums_only and reads_whole(reduction, stage) and len(reduction.sizes) <= HIGHEST_RANK)


def reads_whole(reduction: Reduction, stage: Stage) -> bool:
    """Whether one of the loads of *map* moves along every axis."""
    moving = [axis for axis, size in enumerate(reduction.sizes) if size > 1]
    return any(op.name == LOAD and all(View.of(op).strides[axis] for axis in moving) for op in stage.map.ops)


def broadcasts_all(reduction: Reduction) -> bool:
    """Whether it is one plain stage, all of whose terms come from smaller tensors."""
    sources = [x for stage in reduction.stages for x in stage.map.captures()]
    is_plain = len(reduction.stages) == 1 and not reduction.sweep and reduction.length > 1
    return is_plain and all(2 * x.tensor.size <= math.prod(reduction.sizes) for x in sources)


def has_few_float_terms(reduction: Reduction) -> bool:
    """Whether it is better written out term by term. For a `reduce`, XLA would first store the terms of all points."""
    is_float = any(each.type.element.kind is Kind.FLOAT for stage in reduction.stages for each in stage.identity)
    return is_float and reduction.length <= _FEW_TERMS and broadcasts_all(reduction)


def with_inits_inside(reduction: Reduction, stage: Stage) -> Stage:
    """A sum that *finish* adds to +0 starts from +0 instead, as it was written. That init may count many times."""
    if not reads_whole(reduction, stage):
        return stage  # XLA may multiply instead of adding copies, and then drops the init
    sums = {part.positions[0]: op for part in stage.parts if (op := _plus_zero(stage, part))}
    dropped = {op.result: stage.finish.arguments[position] for position, op in sums.items()}

    def rule(op: Op, _: Rewriter) -> Sequence[Value] | None:
        return [dropped[op.result]] if op.result in dropped else None

    identity = tuple(Dense.splat(0.0, each.type) if i in sums else each for i, each in enumerate(stage.identity))
    return replace(stage, finish=prune(rewrite_region(stage.finish, rule)), identity=identity)


def _is_simple(part: Part) -> bool:
    """One op, or a body that only selects. XLA refuses a `reduce` over floats of two precisions."""
    elements = {value.element for value in part.combine.returns}
    is_known = elements <= set(KERNEL_TYPES) and sum(element.kind is Kind.FLOAT for element in elements) < 2
    return is_known and (monoid_name(part.combine) is not None or only_selects(part.combine))


def _plus_zero(stage: Stage, part: Part) -> Op | None:
    """The op of *finish* that adds a float sum to +0, if nothing else reads the sum."""
    total = stage.finish.arguments[part.positions[0]]
    users = [op for op in stage.finish.ops if total in op.operands]
    if monoid_name(part.combine) != "add" or total.element.kind is not Kind.FLOAT or total in stage.finish.returns:
        return None
    if len(users) != 1 or users[0].name != "stablehlo.add":
        return None
    constants = [scalar_constant(stage.finish.producers().get(value)) for value in users[0].operands]
    return users[0] if Dense.splat(0.0, total.tensor) in constants else None
