"""What a *combine* is made of, and which laws it keeps."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from hloreduce import reference
from hloreduce.ir.attributes import Dense
from hloreduce.ir.nodes import Region, Value
from hloreduce.ir.ops import OPS
from hloreduce.ir.parts import split_parts
from hloreduce.ir.reduction import Order
from hloreduce.library.combiners import identity_of
from hloreduce.passes.laws.order_types import OrderTypes


@dataclass(frozen=True)
class Laws:
    """What is known of a *combine*. `identity` is None unless it is proved."""

    order: Order
    identity: tuple[Dense, ...] | None = None


def monoid_name(combine: Region) -> str | None:
    """Such as "add", if `combine` is one commutative and associative op on its two arguments."""
    if len(combine.ops) != 1 or len(combine.arguments) != 2:
        return None
    (op,) = combine.ops
    if op.name in OPS and OPS[op.name].monoid and {*op.operands} == {*combine.arguments}:
        return op.name.removeprefix("stablehlo.") if combine.returns == op.results else None
    return None


def proved_laws(combine: Region) -> Laws | None:
    """The laws of one part, if it is proved associative."""
    name = monoid_name(combine)
    if name is not None:
        return Laws(Order.ANY, (identity_of(name, combine.returns[0].element),))
    cases = OrderTypes.of(combine)
    if cases is None or not cases.is_associative():
        return None
    return Laws(Order.ANY if cases.is_commutative() else Order.KEPT, cases.identity())


def assumed_laws(combine: Region) -> Laws:
    """The laws of one part that nothing has shown to be broken."""
    return proved_laws(combine) or Laws(Order.ANY if _is_symmetric(combine) else Order.KEPT)


def find_fault(combine: Region) -> reference.Counterexample | None:
    """A counterexample to associativity, unless that is proved or the search finds none."""
    if not combine.captures() and all(proved_laws(part.combine) for part in split_parts(combine)):
        return None
    return reference.find_counterexample(combine)


def _is_symmetric(combine: Region) -> bool:
    """Whether swapping left and right changes nothing but the operand order of commutative ops."""
    numbers: dict[Hashable, int] = {}

    def results(arguments: Sequence[Value]) -> list[int]:
        names = {value: -1 - i for i, value in enumerate(arguments)}
        for op in combine.ops:
            operands = [names[value] for value in op.operands]
            key = op.name, op.attributes, op.result.type, *(sorted(operands) if OPS[op.name].monoid else operands)
            names[op.result] = numbers.setdefault(key, len(numbers))
        return [names[value] for value in combine.returns]

    count = len(combine.returns)
    return results(combine.arguments) == results(combine.arguments[count:] + combine.arguments[:count])
