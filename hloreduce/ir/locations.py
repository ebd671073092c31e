"""The location of an op that stands for several of the user's reductions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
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
    if isinstance(at, _Merged):
        return Location(at.file, at.line, at.column, at.source, at.caller), *at.others
    return (at,)


def with_callers(location: Location | None) -> Iterator[Location]:
    """A location, and those of the calls through which its op was inlined, from the innermost out."""
    while location is not None:
        yield location
        location = location.caller


def merged_location(ops: Sequence[Op]) -> Location | None:
    """The location for one op that does the work of `ops`."""
    places = [at for op in ops for at in source_locations(op) if at is not None]
    if len(places) < 2:
        return places[0] if places else None
    first, *others = places
    return _Merged(first.file, first.line, first.column, first.source, first.caller, tuple(others))
