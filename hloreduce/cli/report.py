"""The table of `python -m hloreduce --report`.

Every process of the job appends to one log, a line for each program and one for each call, so a worker that is killed
loses nothing.
"""

from __future__ import annotations

import functools
import json
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from hloreduce.cli.common import duration
from hloreduce.cli.compare.difference import distance
from hloreduce.ir.types import Array
from hloreduce.reference.conversions import native

if TYPE_CHECKING:
    from hloreduce.runtime.jax.trials import Trial

#: So many of the longest functions get a row, and as many of those with kernels.
_ROWS = 8
_HEADINGS = "function", "first called at", "calls", "without kernels", "with kernels", "speed-up", "share", "difference"
_LEGEND = (
    "Times are for one call. The share is the kernels' part of it. The difference is the largest between\n"
    "the results with and without kernels, followed by the largest magnitude in those that differ."
)


class _Program(NamedTuple):
    """What a `Trial` has found. A figure that could not be measured is None."""

    name: str
    place: str
    note: str
    share: float | None
    plain_seconds: float | None
    difference: tuple[float, float] | None  # the largest, and the largest magnitude in the results that differ


class _Calls(NamedTuple):
    program: _Program
    number: int
    seconds: float

    @property
    def plain_seconds(self) -> float:
        return self.seconds if self.program.plain_seconds is None else self.number * self.program.plain_seconds


@functools.cache
def keep_log(path: str) -> None:
    """Note all that JAX runs in this process from now on."""
    from hloreduce.runtime.jax import trials

    try:
        log = os.open(path, os.O_WRONLY | os.O_APPEND)
    except FileNotFoundError:  # this worker has outlived the launcher
        return

    def write(*fields: object) -> None:
        os.write(log, f"{json.dumps(fields)}\n".encode())

    def note(trial: Trial) -> Callable[[float], None]:
        key, at = os.urandom(6).hex(), trial.place
        place = f"{os.path.basename(at.file)}:{at.line}" if at else ""
        difference = None if trial.plain_seconds is None else _difference(trial.results)
        write(key, _Program(trial.name, place, trial.note, trial.share, trial.plain_seconds, difference))
        return functools.partial(write, key)

    trials.follow(note)


def _difference(pairs: Iterable[tuple[Array, Array]]) -> tuple[float, float]:
    gap = size = 0.0
    for pair in pairs:
        if found := float(distance(*pair).max(initial=0)):
            sizes = (distance(each, np.zeros_like(each))[np.isfinite(native(each))].max(initial=0) for each in pair)
            gap, size = max(gap, found), max(size, *map(float, sizes))
    return gap, size


def table(log: Iterable[str]) -> str:
    """Programs that share a name and a place, as those for several shapes do, share a row."""
    programs, numbers, seconds = {}, defaultdict[str, int](int), defaultdict[str, float](float)
    for key, value in (json.loads(line) for line in log if line.endswith("\n")):
        if isinstance(value, list):
            programs[key] = _Program(*value)
        else:
            numbers[key] += 1
            seconds[key] += value
    groups = defaultdict(list)
    for key, number in numbers.items():
        groups[programs[key][:3]].append(_Calls(programs[key], number, seconds[key]))
    if not groups:
        return "hloreduce: the program ran no JAX function."
    ranked = sorted(groups.values(), key=lambda group: -sum(each.seconds for each in group))
    with_kernels = [group for group in ranked if any(each.program.share != 0 for each in group)][:_ROWS]
    shown = [group for place, group in enumerate(ranked) if place < _ROWS or group in with_kernels]
    rest = [each for group in ranked if group not in shown for each in group]
    rows = [_HEADINGS, *((*group[0].program[:2], *_figures(group)) for group in shown)]
    if rest:
        rows.append((f"{len(ranked) - len(shown)} more", "", str(sum(each.number for each in rest)), *[""] * 5))
    notes = ["", *(group[0].program.note for group in shown), ""]
    lines = (f"{line}  {note}".rstrip() for line, note in zip(_aligned(rows), notes, strict=False))
    return "\n".join(["", *lines, "", _total([each for group in ranked for each in group]), _LEGEND])


def _figures(group: Sequence[_Calls]) -> tuple[str, ...]:
    number, seconds = sum(each.number for each in group), sum(each.seconds for each in group)
    differences = [each.program.difference for each in group if each.program.difference is not None]
    plain = sum(each.plain_seconds for each in group)
    without = "-" if group[0].program.note else duration(plain / number)
    gain = difference = "-"
    if differences:
        gap, size = max(differences)
        gain, difference = f"{plain / seconds:.2f}x", f"{gap:.2g} in {size:.2g}" if gap else "0"
    return str(number), without, duration(seconds / number), gain, _share(group), difference


def _share(group: Sequence[_Calls]) -> str:
    if any(each.program.share is None for each in group):
        return "-"
    in_kernels = sum((each.program.share or 0) * each.seconds for each in group)
    share = in_kernels / sum(each.seconds for each in group)
    return "<1%" if 0 < share < 0.01 else f"{share:.0%}"


def _total(calls: Sequence[_Calls]) -> str:
    """The one or two sentences that say whether kernels have helped."""
    known, unknown = ([each for each in calls if bool(each.program.note) == noted] for noted in (False, True))
    sentences = []
    if known:
        seconds, plain = sum(each.seconds for each in known), sum(each.plain_seconds for each in known)
        which = "The calls that were compared" if unknown else "All calls"
        gain = f"{duration(plain)} without kernels and {duration(seconds)} with them ({plain / seconds:.2f}x)"
        sentences.append(f"{which} take {gain}.")
    if unknown:
        sentences.append(f"The calls that were not compared took {duration(sum(each.seconds for each in unknown))}.")
    return " ".join(sentences)


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """The first two columns hold words, and the others figures."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    pads = [str.ljust] * 2 + [str.rjust] * (len(widths) - 2)
    return ["  ".join(pad(cell, width) for pad, cell, width in zip(pads, row, widths, strict=True)) for row in rows]
