"""The states of all prefixes, or all suffixes, of an axis."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from hloreduce.ir.sweeps import Scan, Slide
from hloreduce.ir.types import Array
from hloreduce.reference.trees import Combine


def cumulative_axis(slides: Sequence[Slide]) -> Scan | None:
    """The scan whose windows these are, if any."""
    sizes = [slide.count for slide in slides]
    scans = (Scan(axis, reverse) for axis, slide in enumerate(slides) if slide.size > 1 for reverse in (False, True))
    return next((scan for scan in scans if 0 not in sizes and scan.slides(sizes) == tuple(slides)), None)


def running(
    combine: Combine, states: list[Array], scan: Scan, first: list[Array] | None = None, *, folds: bool = False
) -> list[Array]:
    """The state at each point, after `first` if there is one. If it `folds`, no bracket moves."""

    def onwards(earlier: list[Array], later: list[Array]) -> list[Array]:
        return combine(later, earlier) if scan.reverse else combine(earlier, later)

    step = -1 if scan.reverse else 1
    lines = [np.array(np.moveaxis(x, scan.axis, 0)[::step]) for x in states]

    def update(earlier: list[Array], later: slice) -> None:
        for line, x in zip(lines, onwards(earlier, [x[later] for x in lines]), strict=True):
            line[later] = x

    if first is not None:
        update(first, slice(1))
    if not folds:
        _in_halves(onwards, lines)
    else:
        for i in range(1, len(lines[0])):
            update([x[i - 1 : i] for x in lines], slice(i, i + 1))
    return [np.moveaxis(x[::step], 0, scan.axis) for x in lines]


def _in_halves(combine: Combine, lines: list[Array]) -> None:
    """In blocks of 2, 4, 8... points, the last state of the first half goes before each of the second, in place."""
    places = np.arange(len(lines[0]))
    for level in range((len(places) - 1).bit_length()):
        later = places[places >> level & 1 == 1]
        last = (later >> level << level) - 1
        for line, x in zip(lines, combine([x[last] for x in lines], [x[later] for x in lines]), strict=True):
            line[later] = x
