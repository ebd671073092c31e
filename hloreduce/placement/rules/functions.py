"""In a JAX program, a function whose value is picked or compared is XLA's.

Our `exp`, `tanh` and their kin differ from XLA's in the last bit. A program may compute one twice, even in two
programs, and look for the maximum of the one among the values of the other. A sum has no bits that anyone can count
on, so a function that feeds only sums, or is scaled by a sum over its own box, stays ours.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from hloreduce.ir.forms import FORMS, form_of
from hloreduce.ir.layouts import LAYOUT_OPS
from hloreduce.ir.nodes import Module, Op, Region, Value
from hloreduce.ir.ops import MOVERS, is_static, rounds
from hloreduce.ir.program import FMA
from hloreduce.ir.types import Kind
from hloreduce.passes.fuse.producers import is_fusable
from hloreduce.passes.fuse.slabs import is_pointwise
from hloreduce.placement.flow import handed_on, tensor_regions, trace_back
from hloreduce.placement.rules.reasons import Reason, Rule
from hloreduce.placement.target import Target

FUNCTIONS = frozenset(
    f"stablehlo.{name}"
    for name in (
        *("exponential", "exponential_minus_one", "log", "log_plus_one", "logistic", "tanh"),
        *("sine", "cosine", "tan", "atan2", "power", "cbrt", "rsqrt"),
    )
)
_COMBINING = frozenset(f"stablehlo.{name}" for name in ("reduce", "reduce_window", "scatter")) | {"chlo.scan"}
#: Each compares its operand with whole numbers, so the last bit of `log10(1000)` decides between 2 and 3.
_STEPS = frozenset(
    f"stablehlo.{name}" for name in ("floor", "ceil", "round_nearest_afz", "round_nearest_even", "sign", "remainder")
)
_ORDERING = "stablehlo.sort", "chlo.top_k", "stablehlo.select_and_scatter"


def picked_functions(module: Module, target: Target) -> Iterator[tuple[Op, Reason]]:
    ops = [op for region in tensor_regions(module) for op in region.ops if is_static(op)]
    functions = [op for op in ops if op.name in FUNCTIONS and is_fusable(op) and rounds(op)]
    if not functions:
        return
    producers, links = {result: op for op in ops for result in op.results}, handed_on(module)
    returned = trace_back(module, {x: 1 for function in module.functions for x in function.body.returns}, links)
    shifts, normalized = {op for op in _shifts(ops, producers) if op.result not in returned}, _normalized(ops)
    origins = {**links, **{x: op.operands for op in ops if _hands_on(op) and op not in normalized for x in op.results}}
    origins |= {op.result: op.operands for op in shifts}
    picked = set(waiting := [value for op in ops if op not in shifts for value in _picked_by(op, producers)])
    while waiting:
        waiting += (new := set(origins.get(waiting.pop(), ())) - picked)
        picked |= new
    # JAX's `log2` and `log10` end in a division, which XLA may make a product.
    logarithms = {op.result for op in functions if op.name == "stablehlo.log"}
    functions += (op for op in ops if op.name == "stablehlo.divide" and op.operands[0] in logarithms)
    yield from ((op, Reason(Rule.PICKED_FUNCTION)) for op in functions if op.result in picked)


def _picked_by(op: Op, producers: Mapping[Value, Op]) -> Sequence[Value]:
    """The tensors whose last bits may decide what `op` picks."""
    if op.name == "stablehlo.compare":
        tests_class = op.operands[0] is op.operands[1] or any(_is_infinite(x, producers) for x in op.operands)
        return () if tests_class else op.operands
    if op.name in _STEPS or (op.name == "stablehlo.convert" and op.result.element.kind in Kind.INTEGER | Kind.BOOL):
        return op.operands
    if op.name in _ORDERING or (op.name in _COMBINING and not any(map(_rounds, op.regions))):
        return op.operands
    return op.uses() if op.name in FORMS and form_of(op).picks else ()


def _shifts(ops: Sequence[Op], producers: Mapping[Value, Op]) -> Iterator[Op]:
    """The maxima that are subtracted from their own terms on the way to an `exp`, as in a softmax."""
    for op in ops:
        difference = producers.get(op.operands[0]) if op.name == "stablehlo.exponential" else None
        if difference is not None and difference.name == "stablehlo.subtract":
            terms, waiting = difference.operands[0], [difference.operands[1]]
            for maker in filter(None, map(producers.get, waiting)):
                if maker.name == "stablehlo.reduce" and maker.operands[0] is terms and len(maker.results) == 1:
                    yield maker
                elif maker.name in LAYOUT_OPS or maker.name in ("stablehlo.maximum", "stablehlo.select"):
                    waiting += (value for value in maker.operands if value not in waiting)


def _normalized(ops: Sequence[Op]) -> set[Op]:
    """The ops that meet, at each point of a box, a statistic that was summed over that box."""
    boxes: dict[Value, int] = {}
    found = set()
    for op in ops:
        if op.name == "stablehlo.reduce" and _rounds(op.regions[0]):
            boxes |= dict.fromkeys(op.results, op.operands[0].tensor.size)
        elif op.name in FORMS and not (form := form_of(op)).picks:
            boxes |= dict.fromkeys(op.results, math.prod(form.sizes))
        elif _hands_on(op) and (sizes := [boxes[value] for value in op.operands if value in boxes]):
            if op.name in LAYOUT_OPS or op.results[0].tensor.size < max(sizes):
                boxes |= dict.fromkeys(op.results, max(sizes))
            elif op.results[0].tensor.size in sizes and rounds(op) and op.name not in MOVERS:
                found.add(op)
    return found


def _hands_on(op: Op) -> bool:
    return op.name in LAYOUT_OPS or op.name in MOVERS or op.name == FMA or is_pointwise(op)


def _rounds(region: Region) -> bool:
    return any(map(rounds, region.walk()))


def _is_infinite(value: Value, producers: Mapping[Value, Op]) -> bool:
    while (op := producers.get(value)) and op.name in LAYOUT_OPS and op.operands:
        value = op.operands[0]
    is_constant = op is not None and op.name == "stablehlo.constant" and value.element.kind is Kind.FLOAT
    return op is not None and is_constant and bool(np.isinf(op.attributes["value"].elements).all())
