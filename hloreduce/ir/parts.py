"""The parts of a state that its *combine* keeps apart."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from hloreduce.ir.builder import Builder, build_region
from hloreduce.ir.nodes import Region, Value
from hloreduce.ir.rewrite import prune


@dataclass(frozen=True)
class Part:
    """Some positions of a state, and the *combine* of those alone."""

    positions: tuple[int, ...]
    combine: Region


def split_parts(combine: Region) -> list[Part]:
    """The finest division of the state into parts that never meet."""
    count = len(combine.returns)
    reads = {argument: frozenset([i % count]) for i, argument in enumerate(combine.arguments)}
    for op in combine.ops:
        reads.update(dict.fromkeys(op.results, frozenset().union(*(reads.get(value, ()) for value in op.uses()))))
    groups: list[frozenset[int]] = []
    for position, value in enumerate(combine.returns):
        group = reads.get(value, frozenset()) | {position}
        joined = group.union(*(other for other in groups if other & group))
        groups = [other for other in groups if not other & group] + [joined]
    parts = []
    for positions in sorted(tuple(sorted(group)) for group in groups):
        arguments = tuple(combine.arguments[side + i] for side in (0, count) for i in positions)
        returns = tuple(combine.returns[i] for i in positions)
        parts.append(Part(positions, prune(replace(combine, arguments=arguments, returns=returns))))
    return parts


def join_parts(combines: Sequence[Region]) -> Region:
    """The *combine* of the states of `combines`, laid end to end."""
    types = [value.type for combine in combines for value in combine.returns]

    def body(builder: Builder, *arguments: Value) -> list[Value]:
        results: list[Value] = []
        for combine in combines:
            start, stop = len(results), len(results) + len(combine.returns)
            results += builder.inline(combine, arguments[start:stop] + arguments[len(types) :][start:stop])
        return results

    return build_region(types * 2, body)
