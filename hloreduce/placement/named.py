"""The passes of placement that a user can name. None depends on the machine that runs it."""

from __future__ import annotations

from functools import partial

from hloreduce.passes.pipelines import Transform
from hloreduce.placement.leave import leave
from hloreduce.placement.outline import outline_programs
from hloreduce.placement.rules import table
from hloreduce.placement.target import ANY_CPU, Target

_SHARDED = Target(cpu=ANY_CPU, sharded=True)

TRANSFORMS: dict[str, Transform] = {
    "leave-slower": partial(leave, target=Target(cpu=ANY_CPU)),
    "leave-attention": partial(leave, target=_SHARDED, rules=[table.ATTENTION]),
    "leave-windows": partial(leave, target=_SHARDED, rules=[table.WINDOWS]),
    "leave-plain": partial(leave, target=Target("cuda"), rules=[table.GPU]),
    "outline-programs": outline_programs,
}
