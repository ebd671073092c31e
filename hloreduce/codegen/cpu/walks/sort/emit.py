"""The kernel of a `hloreduce.sort`: each row becomes words, which are sorted and turned into the results."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from hloreduce.codegen.cpu.walks.frame import emit_work
from hloreduce.codegen.cpu.walks.sort.coding import coding_of
from hloreduce.codegen.cpu.walks.sort.counting import Counting
from hloreduce.codegen.cpu.walks.sort.rows import Pieces, Rows
from hloreduce.codegen.cpu.walks.sort.schedule import SortSchedule, kept_axes, tile_counts
from hloreduce.codegen.cpu.walks.sort.tiles import Tiles
from hloreduce.codegen.cpu.walks.walk import Work
from hloreduce.codegen.llvm.code import Code, Traits
from hloreduce.ir.sort import Sort


def emit_phases(sort: Sort, schedule: SortSchedule, traits: Traits) -> Work:
    coding = coding_of(sort)
    if schedule.method == "rows":
        return emit_work(sort, traits, partial(Rows, sort, coding), [(sort.rows, schedule.grain, Rows.one_row)])
    if schedule.method in ("across", "columns"):
        tiles, body = math.prod(tile_counts(kept_axes(sort))), getattr(Tiles, schedule.method)
        return emit_work(sort, traits, partial(Tiles, sort, coding), [(tiles, schedule.grain, body)])
    new_frame: Callable[[Code], Any] = partial(
        Pieces if schedule.method == "pieces" else Counting, sort, coding, schedule.pieces
    )
    layout = new_frame(Code(set(), traits))
    return emit_work(sort, traits, new_frame, layout.phases(), sort.rows * layout.row_bytes)
