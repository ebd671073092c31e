"""Expanding a `hloreduce.reduce` op into the normal form, by its kind."""

from __future__ import annotations

from collections.abc import Callable

from hloreduce.ir.builder import Builder
from hloreduce.ir.named_op import EXTREMES, POSITIONS, QUANTILES, TOTALS, TRUTHS, NamedReduction
from hloreduce.ir.nodes import Op, Value
from hloreduce.ir.types import I1, I16, Kind, TensorType
from hloreduce.library.combiners import simple_monoid
from hloreduce.library.kinds import extremes, sums
from hloreduce.library.kinds.complex import on_complex
from hloreduce.library.kinds.operands import Operands
from hloreduce.library.kinds.parts import Parts
from hloreduce.library.kinds.quantiles import quantile


def expand(builder: Builder, op: Op) -> tuple[Value, ...]:
    """Append ops that do what `op` names, and return the values that stand for its results."""
    return expand_named(builder, NamedReduction.of(op))


def expand_named(builder: Builder, named: NamedReduction) -> tuple[Value, ...]:
    """A kind that combines real numbers is one `hloreduce.reduction`."""
    if named.kind in QUANTILES or named.input.element.kind is Kind.COMPLEX:
        build = quantile if named.kind in QUANTILES else on_complex
        return tuple(build(builder, named, Parts(builder, named, expand_named)))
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
    "prod": sums.product,
    **dict.fromkeys(EXTREMES + POSITIONS, extremes.extreme),
    **dict.fromkeys(TRUTHS, _truth),
    "mean": sums.mean,
    **dict.fromkeys(("var", "std"), sums.variance),
    "norm2": sums.norm2,
    "logsumexp": sums.logsumexp,
}
