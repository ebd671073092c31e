"""Expanding a `hloreduce.reduce` op into the normal form, by its kind."""

from __future__ import annotations

from collections.abc import Callable

from hloreduce.ir.builder import Builder
from hloreduce.ir.named import EXTREMES, POSITIONS, TOTALS, TRUTHS, NamedReduction
from hloreduce.ir.nodes import Op, Value
from hloreduce.ir.types import I1, I16, TensorType
from hloreduce.library import extremes, sums
from hloreduce.library.combiners import simple_monoid
from hloreduce.library.operands import Operands


def expand(builder: Builder, op: Op) -> tuple[Value, ...]:
    """Append one `hloreduce.reduction` that does what `op` names, and return the values that stand for its results."""
    named = NamedReduction.of(op)
    operands = Operands(builder, named)
    _STAGES[named.kind](named, operands)
    declared, *indices = named.result_types
    first, *others = operands.chain.build([TensorType(declared.shape, operands.result), *indices])
    return builder.bitcast(first, declared.element), *others


def _truth(named: NamedReduction, operands: Operands) -> None:
    """any and all."""
    name = "or" if named.kind == "any" else "and"

    def element(b: Builder) -> list[Value]:
        stored = operands.stored(b)
        x = operands.centred(b, stored, I16 if "scale" in operands.given else stored.element)
        return [operands.unless_masked(b, stored, b.convert(x, I1), named.kind == "all")]

    def finish(b: Builder, state: Value) -> list[Value]:
        if "initial" in operands.given:
            state = b.apply(name, operands.load(b, "initial", I1), state)
        return [b.convert(state, operands.result)]

    operands.chain.stage(element, [simple_monoid(name, I1)], finish)


_STAGES: dict[str, Callable[[NamedReduction, Operands], None]] = {
    **dict.fromkeys(TOTALS, sums.total),
    **dict.fromkeys(EXTREMES + POSITIONS, extremes.extreme),
    **dict.fromkeys(TRUTHS, _truth),
    "mean": sums.mean,
    "var": sums.variance,
    "norm2": sums.norm2,
    "logsumexp": sums.logsumexp,
}
