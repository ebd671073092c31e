"""The named kinds, reading their operands where those lie. The kept axes of the box come first."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

from hloreduce.ir.builder import Builder, build_region
from hloreduce.ir.named_op import NamedReduction
from hloreduce.ir.nodes import Op, Value
from hloreduce.ir.rewrite import rewrite_region
from hloreduce.ir.types import ElementType, TensorType
from hloreduce.ir.views import LOAD, View
from hloreduce.library.kinds.table import expand_named
from hloreduce.library.statistics.strided import Strided


class Options(NamedTuple):
    """A `NamedReduction` without its shapes. Among the `operands`, "hidden" leaves elements out of "where"."""

    kind: str
    results: tuple[ElementType, ...]
    operands: tuple[str, ...] = ()
    nan: str = "omit"
    ddof: float = 0
    compute_type: ElementType | None = None


def combining(
    b: Builder, sizes: tuple[int, ...], kept: int, options: Options, x: Strided, *others: Strided
) -> Sequence[Value]:
    """The kind is expanded on tensors that stand in for the arrays, and then each load of one reads its array."""
    whole = Value(TensorType(sizes, x.element))
    arrays, operands = {whole: [("", x)]}, dict[str, Value]()
    for name, array in zip(options.operands, others, strict=True):
        is_mask, is_converted = name in ("where", "hidden"), name == "initial" and "out_scale" not in options.operands
        value = Value(
            TensorType(sizes if is_mask else sizes[:kept], options.results[0] if is_converted else array.element)
        )
        arrays.setdefault(operands.setdefault("where" if is_mask else name, value), []).append((name, array))

    def read(op: Op, b: Builder) -> list[Value] | None:
        if op.name != LOAD or op.operands[0] not in arrays:
            return None
        axes, values = [axis if stride else None for axis, stride in enumerate(View.of(op).strides)], []
        for name, array in arrays[op.operands[0]]:
            value = array.along(axes).load(b)
            values.append(b.apply("not", value) if name == "hidden" else b.convert(value, op.result.element))
        return [functools.reduce(functools.partial(b.apply, "and"), values)]

    types = tuple(TensorType(sizes[:kept], element) for element in options.results)
    dimensions = tuple(range(kept, len(sizes)))
    named = NamedReduction(options.kind, whole, dimensions, types, operands, *options[3:])
    return b.inline(rewrite_region(build_region((), lambda b: expand_named(b, named)), read), ())
