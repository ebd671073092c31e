"""Replacing ops by a rule: the one way in which passes change the IR."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

from hloreduce.ir.builder import Builder
from hloreduce.ir.diagnostics import Error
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
        for op in self.ops[self._entered :]:
            self._producers.update(dict.fromkeys(op.results, op))
        self._entered = len(self.ops)


#: Returns the values that stand for the op's results, built with the rewriter, or None to keep the op.
Rule: TypeAlias = Callable[[Op, Rewriter], Sequence[Value] | None]


def rewrite(module: Module, rule: Rule) -> Module:
    """Offer `rule` each op once, in order, after the ops of its regions and with its operands already replaced."""
    return replace(module, functions=tuple(replace(f, body=rewrite_region(f.body, rule)) for f in module.functions))


def rewrite_region(region: Region, rule: Rule) -> Region:
    """`rewrite` for one region. Values that the rule leaves alone keep their identity."""
    replaced: dict[Value, Value] = {}
    producers: dict[Value, Op] = {}

    def visit(region: Region) -> Region:
        rewriter = Rewriter(producers)
        for op in region.ops:
            operands = tuple(replaced.get(value, value) for value in op.operands)
            if op.regions or operands != op.operands:
                rewriter.index_ops()
                op = replace(op, operands=operands, regions=tuple(map(visit, op.regions)))
            rewriter.location = op.location
            results = rule(op, rewriter)
            if results is None:
                rewriter.ops.append(op)
            else:
                _check_types(op, results)
                replaced.update(zip(op.results, results, strict=True))
        returns = tuple(replaced.get(value, value) for value in region.returns)
        return replace(region, ops=tuple(rewriter.ops), returns=returns)

    return visit(region)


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
                op = replace(op, regions=tuple(prune(inner, has_effect) for inner in op.regions))
            live.update(op.uses())
            kept.append(op)
    return replace(region, ops=tuple(reversed(kept)))
