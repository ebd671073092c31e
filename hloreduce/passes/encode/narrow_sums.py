"""The `narrow-sums` pass: a sum of so few bytes that 16 bits hold it is widened only at the end."""

from __future__ import annotations

from hloreduce.ir.builder import Builder
from hloreduce.ir.nodes import Value
from hloreduce.ir.parts import Part
from hloreduce.ir.reduction import Reduction, Stage
from hloreduce.ir.types import ELEMENT_TYPES, KERNEL_TYPES, Kind
from hloreduce.library.combiners import Encoding, simple_monoid
from hloreduce.passes.laws.analysis import monoid_name


def narrow_sum(part: Part, stage: Stage, reduction: Reduction) -> Encoding | None:
    convert = stage.map.producers().get(stage.map.returns[0])
    if convert is None or convert.name != "stablehlo.convert" or monoid_name(stage.combine) != "add":
        return None
    source, wide = convert.operands[0].element, convert.result.element
    if source not in KERNEL_TYPES or source.kind is Kind.FLOAT or wide.kind not in Kind.INTEGER or wide.bits <= 16:
        return None
    word = ELEMENT_TYPES["i16" if source.kind is Kind.SIGNED else "ui16"]
    if not all(word.bounds[0] <= reduction.length * int(bound) <= word.bounds[1] for bound in source.bounds):
        return None

    def encode(b: Builder, value: Value) -> list[Value]:
        return [b.convert(next(op for op in b.ops if value in op.results).operands[0], word)]

    return Encoding(simple_monoid("add", word), encode, lambda b, total: [b.convert(total, wide)])
