"""The pass `exact-sums`: every float sum becomes the true sum, rounded once.

A reduction becomes two. The first adds in a wide type and tries to prove each rounding; if any proof fails, an `if`
runs the second, which adds in fixed point. Both give the same bits, so it never shows which one ran.

The pass takes the normal form. It must come before consumers are fused into *finish*, where they could not be told
from the init and the final rounding.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from hloreduce.ir.builder import Builder, build_region
from hloreduce.ir.diagnostics import Error
from hloreduce.ir.nodes import Module, Op, Region, Value
from hloreduce.ir.ops import rounds
from hloreduce.ir.reduction import REDUCTION, Order, Reduction, Stage
from hloreduce.ir.rewrite import Rewriter, prune, rewrite
from hloreduce.ir.types import I1, TensorType, scalar
from hloreduce.ir.views import View
from hloreduce.library.combiners import simple_monoid
from hloreduce.passes.form.exact_spellings import refuse_other_sums
from hloreduce.passes.form.exact_stages import StageBuilder, Sum, find_sums


def exact_sums(module: Module) -> Module:
    """Make every float sum exact, and refuse any other reduction whose result depends on where it rounds."""
    refuse_other_sums(module)
    return rewrite(module, _make_exact)


def _make_exact(op: Op, rewriter: Rewriter) -> Sequence[Value] | None:
    if op.name in ("stablehlo.reduce", "stablehlo.reduce_window") and any(map(rounds, op.regions[0].walk())):
        raise Error("exact mode needs static shapes, and a body that captures nothing but scalars", op.location)
    if op.name != REDUCTION:
        return None
    reduction = Reduction.of(op)
    sums = [find_sums(stage) for stage in reduction.stages]
    for stage, found in zip(reduction.stages, sums, strict=True):
        others = tuple(result for part, result in enumerate(stage.combine.returns) if part not in found)
        _refuse_rounding(prune(replace(stage.combine, returns=others)), op)
    if not any(sums):
        return None
    return reduction.in_two(rewriter, lambda stages: _two_ways(rewriter, replace(stages, subnormals="keep"), sums))


def _two_ways(builder: Builder, reduction: Reduction, sums: Sequence[dict[int, Sum]]) -> Sequence[Value]:
    *results, proved = _with_accumulators(reduction, sums, bounded=True).build(builder)
    sure = _with_accumulators(reduction, sums, bounded=False)
    branches = [build_region([], body, builder.location) for body in (lambda _: results, sure.build)]
    return builder.op("stablehlo.if", [_all(builder, proved)], reduction.result_types, regions=branches)


def _refuse_rounding(body: Region, op: Op) -> None:
    for inner in filter(rounds, body.walk()):
        what = (
            "a float product"
            if inner.name == "stablehlo.multiply"
            else f"a body with {inner.name} on {inner.results[0].type}"
        )
        raise Error(f"{what} cannot be made exact: its result depends on the order", op.location)


def _with_accumulators(reduction: Reduction, sums: Sequence[dict[int, Sum]], *, bounded: bool) -> Reduction:
    """`reduction` with an accumulator for each sum. If `bounded`, a last result says which roundings are proved."""
    stages = []
    for number, (stage, found) in enumerate(zip(reduction.stages, sums, strict=True)):
        accumulators = {part: each.accumulator(reduction, bounded=bounded) for part, each in found.items()}
        stages.append(StageBuilder(stage, found, accumulators, bounded and number > 0, bounded).build())
    verdicts = [TensorType(tuple(reduction.sizes[axis] for axis in reduction.kept), I1)] * bounded
    return replace(reduction, stages=tuple(stages), result_types=(*reduction.result_types, *verdicts))


def _all(b: Builder, verdicts: Value) -> Value:
    shape, monoid = verdicts.shape, simple_monoid("and", I1)
    if verdicts.tensor.size == 1:
        return b.reshape(verdicts, ())
    map_ = build_region([], lambda inner: [View.row_major(shape).load(inner, verdicts)])
    stage = Stage(map_, monoid.combine, build_region([scalar(I1)], lambda _, x: [x]), monoid.identity, Order.ANY)
    return Reduction(shape, tuple(range(len(shape))), (stage,), (scalar(I1),)).build(b)[0]
