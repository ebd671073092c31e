"""One value, one set of bits: whatever computes the same rounded value has the same engine, in the same mode."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping

from hloreduce.ir.forms import FORMS, form_of
from hloreduce.ir.nodes import Module, Op
from hloreduce.passes.fuse.computations import computations, computations_within, seen_through
from hloreduce.placement.decisions import Decision, Kernel
from hloreduce.placement.flow import tensor_regions
from hloreduce.placement.pins import values_to_pin


def sharing_values(module: Module) -> list[list[Op]]:
    """For each rounded value that a reduction computes and some other op does too, all the ops that compute it.

    A value that is written both inside and outside a loop or a branch counts only if a reduction picks from it.
    """
    found, regions = [], list(tensor_regions(module))
    outside = {value: op for function in module.functions for value, op in seen_through(function.body).items()}
    for region in regions:
        if any(op.name in FORMS for op in region.ops):
            found += [ops for ops in _makers(computations(region, outside)) if any(op.name in FORMS for op in ops)]
    homes = {op: region for region in regions for op in region.ops} if len(regions) > len(module.functions) else {}
    picking = {op for op in homes if op.name in FORMS and form_of(op).picks}
    for function in module.functions if picking else ():
        apart = (ops for ops in _makers(computations_within(function.body)) if len({homes[op] for op in ops}) > 1)
        found += [ops for ops in apart if not picking.isdisjoint(ops)]
    return found


def _makers(computed: Mapping[Op, set[int]]) -> list[list[Op]]:
    makers = defaultdict(list)
    for op, numbers in computed.items():
        for number in numbers:
            makers[number].append(op)
    return [ops for ops in makers.values() if len(ops) > 1]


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
        ways = {way if isinstance(way := decisions.get(op), Kernel) else None for op in ops}
        assert len({way and way.flushes for way in ways}) == 1, f"{ops[0].location}: one value, two engines"
    assert not (loose := values_to_pin(bound)), f"XLA may compute {len(loose)} values again that a kernel reads"
