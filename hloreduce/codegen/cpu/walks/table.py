"""The walks, by the name that a form asks for."""

from __future__ import annotations

from typing import Any

from hloreduce.codegen.cpu.walks import reduce, scan, segments, select, sort, window
from hloreduce.codegen.cpu.walks.walk import Walk

WALKS: dict[str, Walk[Any, Any]] = {
    "reduce": reduce,
    "scan": scan,
    "window": window,
    "segments": segments,
    "select": select,
    "sort": sort,
}
