"""The ops that may become kernels. Each is a box of points with scalar regions, and they differ in how it is walked."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from hloreduce.ir.nodes import Op
from hloreduce.ir.reduction import REDUCTION, Reduction
from hloreduce.ir.segments import SEGMENTS, Segments
from hloreduce.ir.selection import SELECTION, Selection

#: All have `sizes`, `regions`, `sources`, `result_types`, `subnormals`, `refine` and `build`.
Form: TypeAlias = Reduction | Segments | Selection

FORMS: dict[str, Callable[[Op], Form]] = {REDUCTION: Reduction.of, SEGMENTS: Segments.of, SELECTION: Selection.of}


def form_of(op: Op) -> Form:
    return FORMS[op.name](op)
