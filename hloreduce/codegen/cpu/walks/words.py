"""The phrases that walks describe their kernels in."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from hloreduce.ir.indexing import LOOKUP
from hloreduce.ir.nodes import Region
from hloreduce.ir.ops import is_elementwise
from hloreduce.ir.reduction import Order, Reduction, Stage

_LANES = {"rows": "the lanes of a vector share a row", "columns": "each lane of a vector has a column of its own"}
#: The steps of a comparison or a widening would hide the arithmetic.
_UNSAID = "compare", "select", "convert", "bitcast_convert", "and", "or", "not"


def combining(stage: Stage) -> str:
    parts = dict.fromkeys("/".join(op_names([part.combine])) or "comparison" for part in stage.parts)
    return f"by {' and '.join(parts)}{' as a left fold' * (stage.order is Order.FOLD)}"


def op_names(regions: Iterable[Region]) -> list[str]:
    ops = [op for region in regions for op in region.ops if is_elementwise(op)]
    names = dict.fromkeys(op.name.partition(".")[2] for op in ops)
    is_logic = len(ops) == 1 and ops[0].name.endswith((".and", ".or"))
    return [name for name in names if is_logic or name not in _UNSAID]


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def fusing(names: Sequence[str]) -> list[str]:
    return [f"fused: {', '.join(names)}"] if names else []


def gathers(maps: Iterable[Region]) -> list[str]:
    return ["gather"] * any(op.name == LOOKUP for region in maps for op in region.ops)


def reduction_in_words(reduction: Reduction, work: str, layout: str, grain: int) -> str:
    """`work`, then what was fused into it and how it is walked."""
    combined = op_names(stage.combine for stage in reduction.stages)  # which *finish* repeats for the init
    fused = op_names([*(stage.map for stage in reduction.stages), *filter(None, [reduction.emit])])
    fused += [name for name in op_names(stage.finish for stage in reduction.stages) if name not in fused + combined]
    emitted = len(reduction.result_types) - reduction.reduced_count
    clauses = [
        work,
        *fusing(fused),
        f"writes {counted(emitted, 'whole tensor')}" * bool(emitted),
        _LANES.get(layout, ""),
        "threads share the work" if grain else "one thread",
    ]
    return "; ".join(filter(None, clauses))
