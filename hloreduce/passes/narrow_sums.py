"""The `narrow-sums` pass: a sum of so few bytes that 16 bits hold it is widened only at the end."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from hloreduce.ir.builder import Builder, build_region
from hloreduce.ir.nodes import Module, Value
from hloreduce.ir.reduction import Reduction, Stage, rewrite_stages
from hloreduce.ir.rewrite import prune
from hloreduce.ir.types import ELEMENT_TYPES, KERNEL_TYPES, Kind, scalar
from hloreduce.library.combiners import simple_monoid
from hloreduce.passes.analysis import monoid_name


def narrow_sums(module: Module) -> Module:
    return rewrite_stages(module, _narrow)


def _narrow(stage: Stage, reduction: Reduction) -> Stage | None:
    convert = stage.map.producers().get(stage.map.returns[0])
    if convert is None or convert.name != "stablehlo.convert" or monoid_name(stage.combine) != "add":
        return None
    source, wide = convert.operands[0].element, convert.result.element
    if source not in KERNEL_TYPES or source.kind is Kind.FLOAT or wide.kind not in Kind.INTEGER or wide.bits <= 16:
        return None
    word = ELEMENT_TYPES["i16" if source.kind is Kind.SIGNED else "ui16"]
    if not all(word.bounds[0] <= reduction.length * int(bound) <= word.bounds[1] for bound in source.bounds):
        return None

    def map_(b: Builder, *carried: Value) -> list[Value]:
        terms = replace(stage.map, returns=convert.operands)
        return [b.convert(b.inline(prune(terms), carried)[0], word)]

    def finish(b: Builder, state: Value, *carried: Value) -> Sequence[Value]:
        return b.inline(stage.finish, [b.convert(state, wide), *carried])

    monoid, carried = simple_monoid("add", word), [value.type for value in stage.map.arguments]
    regions = build_region(carried, map_), monoid.combine, build_region([scalar(word), *carried], finish)
    return Stage(*regions, monoid.identity, stage.order)
