"""Replacing ops by a rule: the one way in which passes change the IR."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

from hloreduce.ir.builder import Builder
from hloreduce.ir.diagnostics import Error, Errors
from hloreduce.ir.nodes import Module, Op, Region, Value


class Rewriter(Builder):
    """The builder that a rule is handed. It also knows which op made each value seen so far."""

    def __init__(self, producers: dict[Value, Op]) -> None:
        super().__init__()
        self._producers = producers
        self._entered = 0

    def producer(self, value: Value) -> Op | None:
        """The op that defines `value`, or None for an argument."""
        self.index_ops()
        return self._producers.get(value)

    def index_ops(self) -> None:
        while self._entered < len(self.ops):
            op = self.ops[self._entered]
            for result in op.results:
                self._producers[result] = op
            self._entered += 1


#: Returns the values that stand for the op's results, built with the rewriter, or None to keep the op.
Rule: TypeAlias = Callable[[Op, Rewriter], Sequence[Value] | None]


def rewrite(module: Module, rule: Rule) -> Module:
    """Offer `rule` each op once, in order, after the ops of its regions and with its operands already replaced."""
    return map_bodies(module, lambda body: rewrite_region(body, rule))


def map_bodies(module: Module, change: Callable[[Region], Region]) -> Module:
    with Errors() as errors:
        return replace(module, functions=tuple(errors.map(lambda f: replace(f, body=change(f.body)), module.functions)))


def users(module: Module) -> dict[Value, list[Op]]:
    """The ops that have each value as an operand, in order. The end of a region counts as an op named "return"."""
    found: dict[Value, list[Op]] = defaultdict(list)

    def visit(region: Region) -> None:
        for op in (*region.ops, Op("return", region.returns, (), location=region.return_location)):
            for value in dict.fromkeys(op.operands):
                found[value].append(op)
            for inner in op.regions:
                visit(inner)

    for function in module.functions:
        visit(function.body)
    return found


def use_counts(module: Module) -> Counter[Value]:
    """How often each value is an operand, or is returned."""
    used = [value for function in module.functions for value in function.body.returns]
    for op in module.walk():
        used += op.operands
        for region in op.regions:
            used += region.returns
    return Counter(used)


def direct_users(region: Region) -> dict[Value, list[Op | None]]:
    """The ops of the region itself that use or capture each value. None stands for the end of the region."""
    found: dict[Value, list[Op | None]] = defaultdict(list, {value: [None] for value in region.returns})
    for op in region.ops:
        for value in set(op.uses()):
            found[value].append(op)
    return found


def rewrite_region(region: Region, rule: Rule) -> Region:
    """`rewrite` for one region. Values, ops and regions that the rule leaves alone keep their identity."""
    replaced: dict[Value, Value] = {}
    producers: dict[Value, Op] = {}

    def visit(region: Region) -> Region:
        rewriter = Rewriter(producers)
        for op in region.ops:
            if op.regions or not replaced.keys().isdisjoint(op.operands):
                rewriter.index_ops()
                op = _changed(op, tuple(map(replaced.get, op.operands, op.operands)), tuple(map(visit, op.regions)))
            rewriter.location = op.location
            results = rule(op, rewriter)
            if results is None:
                rewriter.ops.append(op)
            elif results is not op.results:
                _check_types(op, results)
                replaced.update(zip(op.results, results, strict=True))
        return _refilled(region, tuple(rewriter.ops), tuple(map(replaced.get, region.returns, region.returns)))

    return visit(region)


# These two stand for `dataclasses.replace`, which was a tenth of the passes' time.


def _changed(op: Op, operands: tuple[Value, ...], regions: tuple[Region, ...]) -> Op:
    is_same = operands == op.operands and regions == op.regions
    return op if is_same else Op(op.name, operands, op.results, op.attributes, regions, op.location)


def _refilled(region: Region, ops: tuple[Op, ...], returns: tuple[Value, ...]) -> Region:
    is_same = ops == region.ops and returns == region.returns
    return region if is_same else Region(region.arguments, ops, returns, region.return_location)


def _check_types(op: Op, replacements: Sequence[Value]) -> None:
    if [value.type for value in replacements] != [value.type for value in op.results]:
        given, wanted = (", ".join(str(value.type) for value in values) for values in (replacements, op.results))
        raise Error(f"a rule replaced '{op.name}' by ({given}); expected ({wanted})", op.location)


def prune(region: Region, has_effect: Callable[[Op], bool] = lambda op: False) -> Region:
    """`region` without the ops that neither its returns nor an op with an effect depend on."""
    live = set(region.returns)
    kept = []
    for op in reversed(region.ops):
        if not live.isdisjoint(op.results) or has_effect(op):
            if op.regions:
                op = _changed(op, op.operands, tuple([prune(inner, has_effect) for inner in op.regions]))
            live.update(op.uses())
            kept.append(op)
    return _refilled(region, tuple(reversed(kept)), region.returns)


def cone(region: Region, *values: Value) -> Region:
    """The ops of `region` that `values` depend on, returning those. It captures the arguments that it needs."""
    return prune(Region((), region.ops, values))
