"""Replacing ops by a rule: the one way in which passes change the IR."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NoReturn, TypeAlias

from hloreduce.ir.builder import Builder
from hloreduce.ir.diagnostics import Error, Errors, warn
from hloreduce.ir.nodes import Module, Op, Region, Value
from hloreduce.ir.readers import REWRITING, Readers


class _RefusedOp(Error):
    """Ends a rule's work on one op. The rewrite goes on, to find any other errors."""


class Rewriter(Builder):
    """The builder that a rule is handed. It also knows which op made each value seen so far, and which read it."""

    def __init__(self, producers: dict[Value, Op], readers: Readers | None = None) -> None:
        super().__init__()
        self._producers, self._readers = producers, readers or Readers(Region((), (), ()))
        self._entered = 0

    def users(self, value: Value) -> list[Op]:
        """The ops that read `value` now, in order: with all that rules have built and replaced so far.

        The end of a region counts as an op named "return".
        """
        return self._readers.of(value)

    def warn(self, op: Op, text: str) -> None:
        warn(text, op.location)

    def error(self, op: Op, text: str) -> NoReturn:
        """Report an error at `op` and leave the rule. The pass fails once the other ops have been offered."""
        raise _RefusedOp(text, op.location)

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


def users(module: Module) -> Mapping[Value, list[Op]]:
    """The ops that have each value as an operand, in order. The end of a region counts as an op named "return".

    Inside a rule it answers as `Rewriter.users` does. Elsewhere, a value that `module` does not hold is an error.
    """
    return _Users(module)


class _Users(Mapping[Value, list[Op]]):
    def __init__(self, module: Module) -> None:
        self._readers: dict[Value, Readers] = {}
        for function in module.functions:
            readers = Readers(function.body)
            self._readers |= dict.fromkeys(readers, readers)

    def _source(self, value: object) -> Readers | None:
        if not isinstance(value, Value):
            return None
        current = REWRITING.get()
        return current if current is not None and value in current else self._readers.get(value)

    def __getitem__(self, value: Value) -> list[Op]:
        if (source := self._source(value)) is None:
            raise Error("users() was given a module that does not hold this value; call it on the module that does")
        return source.of(value)

    def __contains__(self, value: object) -> bool:
        return self._source(value) is not None

    def __iter__(self) -> Iterator[Value]:
        return iter(self._readers)

    def __len__(self) -> int:
        return len(self._readers)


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
    readers, errors = Readers(region), Errors()

    def visit(region: Region) -> Region:
        rewriter = Rewriter(producers, readers)
        ops = rewriter.ops
        for op in region.ops:
            if op.regions or not replaced.keys().isdisjoint(op.operands):
                rewriter.index_ops()
                written, operands = op, tuple(map(replaced.get, op.operands, op.operands))
                op = _changed(op, operands, tuple(map(visit, op.regions)))
                readers.note_swapped(written, op)
            rewriter.location, start = op.location, len(ops)
            readers.offered = op, ops, start
            try:
                results = rule(op, rewriter)
            except _RefusedOp as error:
                results = None
                errors.add(Error(error.message, error.location))
            if results is None:
                ops.append(op)
                if len(ops) == start + 1:
                    continue
            elif results is not op.results:
                _check_types(op, results)
                replaced.update(zip(op.results, results, strict=True))
            readers.note_replaced(op, ops[start:], op.results if results is None else results)
        new = _refilled(region, tuple(ops), tuple(map(replaced.get, region.returns, region.returns)))
        readers.note_swapped(region, new)
        return new

    token = REWRITING.set(readers)
    try:
        with errors:
            return visit(region)
    finally:
        REWRITING.reset(token)


# These two stand for `dataclasses.replace`, which was a tenth of the passes' time.


def _changed(op: Op, operands: tuple[Value, ...], regions: tuple[Region, ...]) -> Op:
    is_same = operands == op.operands and regions == op.regions
    return op if is_same else Op(op.name, operands, op.results, op.attributes, regions, op.location)


def _refilled(region: Region, ops: tuple[Op, ...], returns: tuple[Value, ...]) -> Region:
    is_same = ops == region.ops and returns == region.returns
    return region if is_same else Region(region.arguments, ops, returns, region.return_location)


def _check_types(op: Op, replacements: Sequence[Value]) -> None:
    if isinstance(replacements, Value | Op):
        raise Error(f"a rule must return a list of values or None, not {type(replacements).__name__}", op.location)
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
