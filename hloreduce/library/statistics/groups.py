"""Statistics of the elements that share a label."""

from __future__ import annotations

from collections.abc import Sequence

from hloreduce.ir.builder import Builder, build_region
from hloreduce.ir.nodes import Value
from hloreduce.ir.segments import Segments
from hloreduce.ir.types import ElementType
from hloreduce.library.statistics.strided import Strided, tabulate
from hloreduce.library.statistics.summaries import summary


def grouped(
    b: Builder,
    sizes: tuple[int, ...],
    dimensions: tuple[int, ...],
    result: ElementType,
    kind: str,
    ddof: float,
    x: Strided,
    labels: Strided,
    hidden: Strided | None = None,
) -> Sequence[Value]:
    """The last of the `sizes` counts the groups. In the result they take the place of the neighbouring `dimensions`."""
    kept, box = summary(kind, x.element, result, ddof), range(len(sizes) - 1)

    def finish(b: Builder, *state: Value) -> list[Value]:
        return [b.convert(kept.value(b, *state[:-1]), result)]

    stage = kept.stage(x.along(box), hidden and hidden.along(box), finish, result)
    shape = (*sizes[: dimensions[0]], sizes[-1], *sizes[dimensions[-1] + 1 : -1])
    empty = tabulate(b, shape, lambda b: finish(b, *map(b.literal, stage.identity), b.constant(0, result)))
    segment = build_region((), lambda b: [labels.along(box).load(b)])
    return Segments(empty, sizes[:-1], dimensions, segment, stage).build(b)
