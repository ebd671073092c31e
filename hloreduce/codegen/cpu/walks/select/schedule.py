"""Choosing how a kernel finds the ranks of a selection."""

from __future__ import annotations

from dataclasses import dataclass

from hloreduce.codegen.cpu.machine import Cpu
from hloreduce.codegen.cpu.vectors.measures import LANES, ceil_div
from hloreduce.ir.selection import Selection

_BLOCK = 2048
_MOST_SEARCHES = 8  # more would take longer than to sort the keys
_LONGEST_WHOLE = 1 << 15  # a row whose keys are searched with no sample


@dataclass(frozen=True)
class SelectionSchedule:
    method: str  # "first", "halve", "sample" or "sort"
    block: int
    groups: int = 0

    def __str__(self) -> str:
        return f"selection method={self.method} block={self.block}" + f" groups={self.groups}" * bool(self.groups)


def choose_schedule(selection: Selection, cpu: Cpu) -> SelectionSchedule:
    length = selection.length
    if selection.ranks is not None and selection.count > _MOST_SEARCHES:
        return SelectionSchedule("sort", length)
    if selection.ranks is not None:
        return SelectionSchedule("halve", length) if length <= _LONGEST_WHOLE else SelectionSchedule("sample", _BLOCK)
    groups = ceil_div(2 * selection.count, LANES) * LANES
    if length <= 2 * groups:
        return SelectionSchedule("first", length)
    return SelectionSchedule("first", min(length, ceil_div(_BLOCK, groups) * groups), groups)
