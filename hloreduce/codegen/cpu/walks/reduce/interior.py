"""The interior of a filter: the strips whose windows meet no padding, and so need no guards."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace

from hloreduce.codegen.cpu.vectors.axes import Axis
from hloreduce.codegen.cpu.vectors.pack import Pack, Point, Reader
from hloreduce.codegen.llvm.code import Var, as_var
from hloreduce.ir.builder import Builder
from hloreduce.ir.nodes import Op, Region, Value
from hloreduce.ir.padding import PADDED_LOAD, Guard, PaddedLoad
from hloreduce.ir.reduction import Stage
from hloreduce.ir.rewrite import prune, rewrite_region


def guards_of(region: Region) -> list[Guard]:
    loads = (PaddedLoad.of(op, region.producers()) for op in region.ops if op.name == PADDED_LOAD)
    return [guard for load in loads for guard in load.guards]


def unguarded(stage: Stage) -> Stage:
    """With a plain load for each padded one that has no holes. Such a load may only run in the interior."""
    producers = stage.map.producers()
    loads = {op.result: PaddedLoad.of(op, producers) for op in stage.map.ops if op.name == PADDED_LOAD}

    def rule(op: Op, builder: Builder) -> list[Value] | None:
        load = loads.get(op.result)
        if load is None or any(guard.base > 1 for guard in load.guards):
            return None
        return [load.view.load(builder, load.source)]

    return replace(stage, map=prune(rewrite_region(stage.map, rule))) if loads else stage


def room(guard: Guard, pack: Pack, axes: Sequence[Axis]) -> int:
    """At how many places a pack, with all points of further `axes`, can start and meet no padding."""
    reach = pack.extent(guard.place) + sum((axis.size - 1) * axis.stride(guard.place) for axis in axes)
    return max(0, guard.extent - reach)


def is_inside(reader: Reader, guards: Sequence[Guard], pack: Pack, axes: Sequence[Axis], point: Point) -> Var:
    code, truths = reader.code, []
    for guard in guards:
        moving, fixed = reader.locate(guard.place, point)
        truths.append(code.compare("ult", as_var(code.add(moving, fixed - guard.low)), room(guard, pack, axes)))
    return functools.reduce(functools.partial(code.binary, "and"), truths)
