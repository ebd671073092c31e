"""One value, one set of bits: whatever computes the same rounded value has the same engine, in the same mode."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from hloreduce.ir.forms import FORMS
from hloreduce.ir.nodes import Module, Op
from hloreduce.passes.fuse.computations import computations, seen_through
from hloreduce.placement.engines import Xla
from hloreduce.placement.flow import tensor_regions
from hloreduce.placement.pins import values_to_pin

if TYPE_CHECKING:
    from hloreduce.placement.assign import Decision


def sharing_values(module: Module) -> list[list[Op]]:
    """For each rounded value that a reduction computes and some other op does too, all the ops that compute it."""
    found = []
    outside = {value: op for function in module.functions for value, op in seen_through(function.body).items()}
    for region in tensor_regions(module):
        if any(op.name in FORMS for op in region.ops):
            makers = defaultdict(list)
            for op, numbers in computations(region, outside).items():
                for number in numbers:
                    makers[number].append(op)
            found += [ops for ops in makers.values() if len(ops) > 1 and any(op.name in FORMS for op in ops)]
    return found


def connected(start: Iterable[Op], ties: Iterable[Iterable[Op]]) -> set[Op]:
    """`start`, and every op that a chain of ties leads to."""
    neighbours: dict[Op, list[list[Op]]] = defaultdict(list)
    for tie in map(list, ties):
        for op in tie:
            neighbours[op].append(tie)
    found = set(waiting := list(start))
    while waiting:
        for tie in neighbours.pop(waiting.pop(), ()):
            waiting += (op for op in tie if op not in found)
            found.update(tie)
            tie.clear()
    return found


def verify_bits(module: Module, decisions: Mapping[Op, Decision], bound: Module) -> None:
    """Assert the promise of a placed module and of what `bind` made of it."""
    for ops in sharing_values(module):
        kernels = [decisions[op] for op in ops if op in decisions and not isinstance(decisions[op].engine, Xla)]
        ways = {(decision.engine, decision.flushes) for decision in kernels}
        assert not kernels or (len(kernels), len(ways)) == (len(ops), 1), f"{ops[0].location}: one value, two engines"
    assert not (loose := values_to_pin(bound)), f"XLA may compute {len(loose)} values again that a kernel reads"
