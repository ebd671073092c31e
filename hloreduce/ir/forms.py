"""The ops that may become kernels. Each is a box of points with scalar regions, and they differ in how it is walked."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol, Self, TypeAlias

from hloreduce.ir.builder import Builder
from hloreduce.ir.nodes import Op, Region, Value
from hloreduce.ir.reduction import REDUCTION, Reduction
from hloreduce.ir.segments import SEGMENTS, Segments
from hloreduce.ir.selection import SELECTION, Selection
from hloreduce.ir.sort import SORT, Sort
from hloreduce.ir.types import TensorType
from hloreduce.ir.views import Change


class IsForm(Protocol):
    """What may be asked of a form without knowing which it is."""

    @property
    def sizes(self) -> tuple[int, ...]: ...

    @property
    def regions(self) -> tuple[Region, ...]: ...

    @property
    def sources(self) -> tuple[Value, ...]:
        """The tensors that it reads: a kernel's arguments."""

    @property
    def result_types(self) -> tuple[TensorType, ...]: ...

    @property
    def subnormals(self) -> str | None: ...

    @property
    def walk(self) -> str:
        """How a kernel goes over the box: "reduce", "scan", "window", "segments", "select" or "sort"."""

    @property
    def in_place(self) -> bool:
        """Whether a kernel updates its first source, which is then its one result."""

    @property
    def picks(self) -> bool:
        """Whether it ends in a choice among its terms, as against a sum or a product of them."""

    def with_readers(self, change: Change) -> Self:
        """A copy with what `change` gives for each region that may load from a tensor."""

    def can_refine(self, finer: tuple[int, ...]) -> bool:
        """Whether the box may be split so. A sweep keeps its box, and the row of a selection stays one axis."""

    def refine(self, finer: tuple[int, ...]) -> Self: ...

    def build(self, builder: Builder) -> tuple[Value, ...]: ...


Form: TypeAlias = Reduction | Segments | Selection | Sort

FORMS: dict[str, Callable[[Op], Form]] = {
    REDUCTION: Reduction.of,
    SEGMENTS: Segments.of,
    SELECTION: Selection.of,
    SORT: Sort.of,
}


def form_of(op: Op) -> Form:
    return FORMS[op.name](op)
