"""What placement decides for a reduction. With `sharded`, it is first split, and each device's part is placed anew."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

from hloreduce.placement.rules.reasons import Reason


@dataclass(frozen=True)
class Kernel:
    sharded: bool = False
    flushes: bool = False  # whether it takes subnormals for zeros, as XLA does


@dataclass(frozen=True)
class Xla:
    reason: Reason
    sharded: bool = False


Decision: TypeAlias = Kernel | Xla
