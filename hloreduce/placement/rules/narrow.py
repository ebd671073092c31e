"""The reductions of a few broadcast terms for each place of a short innermost axis, such as a one-hot sum of two.

A kernel would fill few lanes of each vector there. XLA runs a short integer reduction as one loop with its producers,
and a float one too if its terms are written out.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator

from hloreduce.ir.nodes import Module, Op
from hloreduce.ir.reduction import REDUCTION, Reduction
from hloreduce.ir.types import Kind
from hloreduce.passes.to_xla.plain import broadcasts_all, has_few_float_terms
from hloreduce.placement.rules.reasons import Reason, Rule
from hloreduce.placement.target import Target

_LEAST_POINTS = 1 << 15
_SHORT_AXIS, _SHORT_FLOAT_AXIS = 128, 16
_FUSED_TERMS = 32  # XLA stores the terms of a longer reduction


def few_terms(module: Module, target: Target, kernels: Collection[Op]) -> Iterator[tuple[Op, Reason]]:
    large = (op for op in kernels if op.name == REDUCTION and math.prod(op.attributes["sizes"]) >= _LEAST_POINTS)
    for op in large if target.weighs_costs else ():
        if _is_narrow(Reduction.of(op)):
            yield op, Reason(Rule.FEW_TERMS)


def _is_narrow(reduction: Reduction) -> bool:
    size, axis = next((size, axis) for axis, size in reversed(list(enumerate(reduction.sizes))) if size > 1)
    if axis not in reduction.kept or reduction.emit or not broadcasts_all(reduction):
        return False
    if has_few_float_terms(reduction):
        return size < _SHORT_FLOAT_AXIS
    is_integer = [each.type.element.kind in Kind.INTEGER for each in reduction.stages[0].identity] == [True]
    return is_integer and size < _SHORT_AXIS and reduction.length <= _FUSED_TERMS
