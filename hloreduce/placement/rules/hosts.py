"""Where the program that would call a kernel cannot: for its back end, its platform or its devices."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from hloreduce.ir.forms import FORMS, form_of
from hloreduce.ir.nodes import Module, Op
from hloreduce.ir.symbols import reachable, target_of
from hloreduce.passes.prepare.devices import TO_SHARDS
from hloreduce.placement.rules.reasons import Reason, Rule
from hloreduce.placement.target import Target
from hloreduce.syntax.verbatim import strings_in


def no_kernels(module: Module, target: Target, kernels: Collection[Op]) -> Iterator[tuple[Op, Reason]]:
    if reason := target.refusal:
        yield from ((op, reason) for op in kernels)


def on_shards(module: Module, target: Target, kernels: Collection[Op]) -> Iterator[tuple[Op, Reason]]:
    local = on_each_device(module) if target.sharded else {}
    for op in kernels if target.sharded else ():
        if rule := local[op] if op in local else None if can_split(op) else Rule.UNSPLITTABLE:
            yield op, Reason(rule)


def can_split(op: Op) -> bool:
    return op.name in FORMS and form_of(op).walk == "reduce"


def on_each_device(module: Module) -> dict[Op, Rule | None]:
    """The ops that the program has itself put on shards, each with any rule that leaves a reduction there to XLA."""
    found: dict[Op, Rule | None] = {}
    for op in module.walk():
        if op.name == "sdy.manual_computation":
            inside = [op.regions[0], *(function.body for function in reachable(module, op.regions))]
            meshes = op.attributes["out_shardings"], *(each.attributes for each in module.declarations)
            is_manual = set().union(*map(strings_in, meshes)) <= strings_in(op.attributes["manual_axes"])
            rule = None if is_manual else Rule.PARTLY_MANUAL
        elif target_of(op) in TO_SHARDS:
            inside, rule = [function.body for function in module.functions], Rule.SHARDS_ITSELF
        else:
            continue
        found |= {each: rule for region in inside for each in region.walk()}
    return found
