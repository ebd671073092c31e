"""The location of an op that stands for several of the user's reductions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from hloreduce.ir.diagnostics import Location
from hloreduce.ir.nodes import Op


@dataclass(frozen=True, slots=True)
class _Merged(Location):
    """The location of the first reduction, which remembers those of the others."""

    others: tuple[Location, ...] = ()


def source_locations(op: Op) -> tuple[Location | None, ...]:
    """Where each of the reductions that `op` stands for was written."""
    at = op.location
    return (Location(at.file, at.line, at.column, at.source), *at.others) if isinstance(at, _Merged) else (at,)


def merged_location(ops: Sequence[Op]) -> Location | None:
    """The location for one op that does the work of `ops`."""
    places = [at for op in ops for at in source_locations(op) if at is not None]
    if len(places) < 2:
        return places[0] if places else None
    first, *others = places
    return _Merged(first.file, first.line, first.column, first.source, tuple(others))
