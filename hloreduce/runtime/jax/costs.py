"""Adding the work of kernels to `cost_analysis()`. XLA counts each figure of a custom call as -1."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import Any

from hloreduce.placement.engines import COST
from hloreduce.runtime.jax import internals

_COSTS = re.compile(rf'\b{COST} ?= ?"([\d ]+)"')  # in the text of HLO or of MLIR


@functools.cache
def install() -> None:
    for stage in ("Lowered", "Compiled") if not internals.problem() else ():
        internals.wrap_stage(f"{stage}.cost_analysis", _with_kernels)


def _with_kernels(plain: Callable[[Any], Any], stage: Any) -> Any:
    figures = plain(stage)
    for cost in _COSTS.findall(stage.as_text() or "") if figures else ():
        flops, written, *read = map(int, cost.split())
        ours = {"flops": flops, "bytes accessed": written + sum(read), "bytes accessedout{}": written}
        ours |= {f"bytes accessed{operand}{{}}": size for operand, size in enumerate(read)}
        figures = figures | {name: figures.get(name, -1) + 1 + figure for name, figure in ours.items()}
        figures.pop("optimal_seconds", None)  # which XLA gives for a CPU only as that -1
    return figures
