"""Which ops read each value of a region, kept true while a rule rewrites it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from hloreduce.ir.nodes import Op, Region, Value


class Readers:
    """The end of a region counts as an op named "return".

    A rewrite only notes its changes. They are worked in when a question comes, so a pass that asks none pays nothing.
    """

    def __init__(self, region: Region) -> None:
        self._changes: list[tuple[Any, ...]] = [(Readers._add_region, region, None)]
        self._readers: dict[Value, dict[Op, None]] = {}
        self._ranks: dict[Op, int] = {}
        self._ends: dict[Region, Op] = {}
        self._successors: dict[Value, Value] = {}
        #: The op that a rule is looking at, the list to which it appends, and where the ops not yet seen start there.
        self.offered: tuple[Op, list[Op], int] | None = None

    def __iter__(self) -> Iterator[Value]:
        self._catch_up()
        return iter(self._readers)

    def __contains__(self, value: Value) -> bool:
        self._catch_up()
        return value in self._readers

    def of(self, value: Value) -> list[Op]:
        """The ops that read `value`, or what has replaced it, in order. Their operands are those of this moment."""
        found = self._readers[self._now(value)] if value in self else ()
        return [self._updated(op) for op in sorted(found, key=self._ranks.__getitem__)]

    def note_swapped(self, old: Op | Region, new: Op | Region) -> None:
        """`new` is `old` with its operands replaced, or with changes inside that have been noted."""
        self._changes.append((Readers._swap, old, new))

    def note_replaced(self, op: Op, ops: Sequence[Op], results: Sequence[Value]) -> None:
        self._changes.append((Readers._replace, op, ops, results))

    def _catch_up(self) -> None:
        changes, self._changes = self._changes, []
        for change, *arguments in changes:
            change(self, *arguments)
        if self.offered is not None:
            op, ops, start = self.offered
            self._add_ops(ops[start:], op)
            self.offered = op, ops, len(ops)

    def _now(self, value: Value) -> Value:
        return self._successors.get(value, value)

    def _updated(self, op: Op) -> Op:
        if self._successors.keys().isdisjoint(op.operands):
            return op
        return replace(op, operands=tuple(map(self._successors.get, op.operands, op.operands)))

    def _add_ops(self, ops: Iterable[Op], before: Op) -> None:
        for op in ops:
            self._add(op, self._ranks[before])

    def _add_region(self, region: Region, rank: int | None) -> None:
        for value in region.arguments:
            self._readers.setdefault(value, {})
        end = self._ends.setdefault(region, Op("return", region.returns, (), location=region.return_location))
        for op in (*region.ops, end):
            self._add(op, rank)

    def _add(self, op: Op, rank: int | None) -> None:
        """New ops share the rank of the op that they stand for. Without one, ops are ranked as they come."""
        self._link(op, len(self._ranks) if rank is None else rank)
        for region in op.regions:
            self._add_region(region, rank)

    def _link(self, op: Op, rank: int) -> None:
        self._ranks[op] = rank
        for value in op.operands:
            self._readers.setdefault(self._now(value), {})[op] = None
        for value in op.results:
            self._readers.setdefault(value, {})

    def _unlink(self, op: Op) -> None:
        for value in op.operands:
            self._readers[self._now(value)].pop(op, None)

    def _remove(self, op: Op) -> None:
        self._unlink(op)
        for region in op.regions:
            for inner in (*region.ops, self._ends[region]):
                self._remove(inner)

    def _swap(self, old: Op | Region, new: Op | Region) -> None:
        if isinstance(old, Region) and isinstance(new, Region):
            self._ends[new] = self._ends[old]
        elif isinstance(old, Op) and isinstance(new, Op):
            self._unlink(old)
            self._link(new, self._ranks[old])

    def _replace(self, op: Op, ops: Sequence[Op], results: Sequence[Value]) -> None:
        self._remove(op)
        self._add_ops(ops, op)
        for old, new in zip(op.results, results, strict=True):
            if old is not new:
                self._successors[old] = new
                self._readers.setdefault(new, {}).update(self._readers[old])


#: Those of the region that this thread is rewriting.
REWRITING: ContextVar[Readers | None] = ContextVar("rewriting", default=None)
