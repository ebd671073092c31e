"""Sweeps: a stage that gives each point of its box a state of its own, from a run of points that others share."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

from hloreduce.ir.attributes import Attribute

#: The most points in a window of order `fold`. Each is a step of its own.
LONGEST_FOLD = 256

#: The attribute for each field of a `Slide` that the box does not give.
SLIDE_ATTRIBUTES = {
    "extent": "extents",
    "size": "window_dimensions",
    "stride": "window_strides",
    "dilation": "window_dilations",
    "base": "base_dilations",
    "low": "padding_low",
}


@dataclass(frozen=True)
class Slide:
    """Along one axis: `count` windows, `stride` apart, each of `size` places that are `dilation` apart.

    `extent` points lie `base` places apart, after `low` places of padding.
    """

    count: int
    extent: int
    size: int = 1
    stride: int = 1
    dilation: int = 1
    base: int = 1
    low: int = 0

    def reach(self, windows: int) -> int:
        """How many places so many windows cover, from the first to the last."""
        return (windows - 1) * self.stride + (self.size - 1) * self.dilation + 1

    @property
    def high(self) -> int:
        """The padding after the last point. It is negative if no window gets that far."""
        return self.reach(self.count) - self.low - max((self.extent - 1) * self.base + 1, 0)

    @property
    def is_padded(self) -> bool:
        return self.low > 0 or self.high > 0 or self.base > 1

    @property
    def is_idle(self) -> bool:
        """Whether each window is just the point at its own place."""
        return self == Slide(self.count, self.count)


@dataclass(frozen=True)
class Scan:
    """A point's state combines those up to it along `axis`, or with `reverse` those from it on, in the axis's order.

    A fold starts from the identity, at the end where the scan does.
    """

    axis: int
    reverse: bool = False

    walk: ClassVar[str] = "scan"

    @property
    def attributes(self) -> dict[str, Attribute]:
        return {"scan": "reverse" if self.reverse else "forward", "scan_dimension": self.axis}

    def slides(self, sizes: Sequence[int]) -> tuple[Slide, ...]:
        """The windows that hold the same points."""
        return tuple(
            Slide(n, n, n, low=0 if self.reverse else n - 1) if axis == self.axis else Slide(n, n)
            for axis, n in enumerate(sizes)
        )


@dataclass(frozen=True)
class Windows:
    """A point's state combines a window, in row-major order. *map* runs over a box of its own, the extents.

    A place with no point holds the identity. A fold starts with the window's first place.
    """

    axes: tuple[Slide, ...]

    walk: ClassVar[str] = "window"

    @property
    def attributes(self) -> dict[str, Attribute]:
        return {name: tuple(getattr(axis, field) for axis in self.axes) for field, name in SLIDE_ATTRIBUTES.items()}

    def slides(self, sizes: Sequence[int]) -> tuple[Slide, ...]:
        return self.axes


Sweep: TypeAlias = Scan | Windows


def sweep_of(attributes: Mapping[str, Any]) -> Sweep | None:
    """Read the attributes of a verified reduction."""
    if "scan" in attributes:
        return Scan(attributes["scan_dimension"], attributes["scan"] == "reverse")
    if "extents" not in attributes:
        return None
    columns = (attributes[name] for name in ("sizes", *SLIDE_ATTRIBUTES.values()))
    return Windows(tuple(Slide(*row) for row in zip(*columns, strict=True)))


def window_size(slides: Sequence[Slide]) -> int:
    return math.prod(slide.size for slide in slides)
