"""A softmax between two matrix products stays as it was written.

XLA runs product, softmax and product as one fusion that never stores the scores. A kernel would cut it, and so would
the guarded bodies of `lower-to-xla`. In this one pattern, the faults that those guard against cannot show: the maximum
is only subtracted on the way to the sum, which brings back a lost NaN and is blind to the sign of a zero.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from hloreduce.ir.layouts import layout_of
from hloreduce.ir.nodes import Module, Op, Value
from hloreduce.ir.ops import is_elementwise
from hloreduce.ir.products import FRESH_BYTES, PRODUCT
from hloreduce.ir.rewrite import use_counts
from hloreduce.ir.types import F32
from hloreduce.ir.views import View, compose
from hloreduce.passes.laws.analysis import monoid_name
from hloreduce.placement.rules.reasons import Reason, Rule
from hloreduce.placement.target import Target

_LEAST_SCORES = 1 << 18  # fewer stay in cache, where a kernel costs nothing
_HIGHEST_RANK = 6  # XLA's fusion crashes above this
_MOST_STEPS = 32


def fused_softmaxes(module: Module, target: Target) -> Iterator[tuple[Op, Reason]]:
    """The reduces of each softmax of a product that goes into another, or that would take fresh pages on one CPU."""
    alone_from = FRESH_BYTES if target.weighs_costs else math.inf
    products = [op for op in module.walk() if op.name == PRODUCT]
    if not products:
        return
    graph = _Graph({result: op for op in module.walk() for result in op.results}, use_counts(module))
    quotients = (op.result for op in module.walk() if op.name == "stablehlo.divide" and op.result.tensor.is_static)
    weights = [x for op in products for x in op.operands] + [x for x in quotients if x.tensor.nbytes >= alone_from]
    yield from ((op, Reason(Rule.ATTENTION)) for value in weights for op in graph.softmax(value))


@dataclass(frozen=True)
class _Graph:
    producers: dict[Value, Op]
    users: Counter[Value]

    def softmax(self, weights: Value) -> list[Op]:
        """The two reduces, if `weights` is the softmax of a product's rows, and no step of it has another use."""
        if not (divide := self._made_by(weights, "divide")) or weights.element != F32:
            return []
        if weights.tensor.size < _LEAST_SCORES or weights.tensor.rank > _HIGHEST_RANK or not weights.tensor.is_static:
            return []
        powers, totals = divide.operands
        exponential = self._made_by(powers, "exponential", uses=2)
        subtract = exponential and self._made_by(exponential.operands[0], "subtract")
        if not subtract:
            return []
        scores, peaks = subtract.operands
        total, peak = self._of_rows(totals, powers, "add", 0), self._of_rows(peaks, scores, "maximum", -math.inf)
        return [peak, total] if peak and total and self._comes_from_product(scores) else []

    def _made_by(self, value: Value, name: str, uses: int = 1) -> Op | None:
        op = self.producers.get(value)
        return op if op and op.name == f"stablehlo.{name}" and self.users[value] == uses else None

    def _of_rows(self, spread: Value, rows: Value, name: str, init: float) -> Op | None:
        """The reduce, if `spread` holds the reduction of each of the `rows` at every place of that row."""
        view: object = View.row_major(rows.shape)
        while (op := self.producers.get(spread)) and self.users[spread] == 1 and isinstance(view, View):
            if op.name == "stablehlo.reduce":
                last = rows.tensor.rank - 1
                is_plain = monoid_name(op.regions[0]) == name and self._is_filled(op.operands[1], init)
                kept = View.row_major(rows.shape, (axis for axis in range(last) if rows.shape[axis] > 1))
                over_rows = op.operands[0] is rows and op.attributes["dimensions"] == (last,) and view == kept
                return op if is_plain and over_rows else None
            if op.name == f"stablehlo.{name}" and self._is_filled(op.operands[0], init):
                spread = op.operands[1]  # JAX applies `initial` once more
            elif (layout := layout_of(op)) and op.operands:
                spread, view = op.operands[0], compose(layout, spread.shape, view, rows.shape)
            else:
                break
        return None

    def _is_filled(self, value: Value, number: float) -> bool:
        while (op := self.producers.get(value)) and op.name == "stablehlo.broadcast_in_dim":
            value = op.operands[0]
        return bool(op and op.name == "stablehlo.constant" and (op.attributes["value"].elements == number).all())

    def _comes_from_product(self, scores: Value) -> bool:
        pending = [scores]
        for _ in range(_MOST_STEPS):
            op = self.producers.get(pending.pop(0)) if pending else None
            if op and op.name == PRODUCT:
                return True
            if op and (is_elementwise(op) or layout_of(op)):
                pending += [value for value in op.operands if value.tensor.size == scores.tensor.size]
        return False
