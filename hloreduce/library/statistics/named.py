"""The named kinds, reading their operands where those lie. The kept axes of the box come first."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from hloreduce.ir.builder import Builder, build_region
from hloreduce.ir.named_op import NamedReduction
from hloreduce.ir.nodes import Op, Value
from hloreduce.ir.rewrite import rewrite_region
from hloreduce.ir.selection import Selection
from hloreduce.ir.types import F64, I1, I32, ElementType, TensorType
from hloreduce.ir.views import LOAD, View
from hloreduce.library.combiners import simple_monoid
from hloreduce.library.kinds import quantiles
from hloreduce.library.kinds.chain import Chain
from hloreduce.library.kinds.table import expand_named
from hloreduce.library.sorting import total_order_key
from hloreduce.library.statistics.strided import Strided, flat, observe, tabulate


class Options(NamedTuple):
    """A `NamedReduction` without its shapes. Among the `operands`, "hidden" is the opposite of "where"."""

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
    arrays, operands = {whole: ("", x)}, {}
    for name, array in zip(options.operands, others, strict=True):
        is_mask, is_converted = name in ("where", "hidden"), name == "initial" and "out_scale" not in options.operands
        value = Value(
            TensorType(sizes if is_mask else sizes[:kept], options.results[0] if is_converted else array.element)
        )
        arrays[value], operands["where" if is_mask else name] = (name, array), value

    def read(op: Op, b: Builder) -> list[Value] | None:
        if op.name != LOAD or op.operands[0] not in arrays:
            return None
        name, array = arrays[op.operands[0]]
        value = array.along(axis if stride else None for axis, stride in enumerate(View.of(op).strides)).load(b)
        return [b.apply("not", value) if name == "hidden" else b.convert(value, op.result.element)]

    types = tuple(TensorType(sizes[:kept], element) for element in options.results)
    dimensions = tuple(range(kept, len(sizes)))
    named = NamedReduction(options.kind, whole, dimensions, types, operands, *options[3:])
    return b.inline(rewrite_region(build_region((), lambda b: expand_named(b, named)), read), ())


def selecting(b: Builder, sizes: tuple[int, ...], options: Options, x: Strided, *others: Strided) -> Sequence[Value]:
    """Quantiles of the rows along the last axis. The first axis of the box, and of the result, is that of `q`."""
    given, box, (result,) = dict(zip(options.operands, others, strict=True)), range(1, len(sizes)), options.results
    shares, rows = sizes[0], math.prod(sizes[1:-1])

    def element(b: Builder) -> tuple[Value, Value, Value]:
        """With whether it is a number, and whether the masks let it in."""
        chosen = given["where"].along(box).load(b) if "where" in given else b.constant(True, I1)
        chosen = b.apply("not", given["hidden"].along(box).load(b)) if "hidden" in given else chosen
        return *observe(b, x.along(box), None), chosen

    def tally(b: Builder) -> list[Value]:
        _, is_number, chosen = element(b)
        spoils = b.constant(False, I1) if options.nan == "omit" else b.apply("and", chosen, b.apply("not", is_number))
        return [b.convert(b.apply("and", chosen, is_number), I32), spoils]

    chain = Chain(b, sizes[1:], [len(box) - 1])
    chain.stage(tally, [simple_monoid("add", I32), simple_monoid("or", I1)], lambda b, n, bad: [b.select(bad, 0, n)])
    (counts,) = chain.build([flat([rows], I32)])

    def place(b: Builder, by_share: Sequence[int | None], by_row: tuple[int, ...]) -> tuple[Value, Value]:
        q = b.convert(given["q"].along(by_share).load(b), F64) if "q" in given else b.constant(0.5, F64)
        return quantiles.place_of(b, q, View(0, by_row).load(b, counts))

    def rank(b: Builder) -> list[Value]:
        low, high = quantiles.ranks_about(b, place(b, (None, 0, None), (1, 0, 0))[0], I32)
        return [b.select(b.compare("EQ", View(0, (0, 0, 1)).index(b, I32), 0), low, high)]

    def key(b: Builder) -> list[Value]:
        value, is_number, chosen = element(b)
        value = b.select(b.apply("and", chosen, is_number), value, x.element.bounds[1])  # so it comes last
        return [total_order_key(b, value), value]

    ranks, types = tabulate(b, (rows, shares, 2), rank), (flat([rows, shares, 2], x.element),)
    (pairs,) = Selection(ranks, sizes[1:], build_region((), key), types).build(b)

    def between(b: Builder) -> list[Value]:
        low, high = (View(side, (2, 2 * shares)).load(b, pairs) for side in (0, 1))
        return [b.convert(quantiles.interpolate(b, low, high, *place(b, (0, None), (0, 1))), result)]

    return [tabulate(b, (shares, rows), between)]
