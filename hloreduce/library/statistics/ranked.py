"""Medians and quantiles of rows, by selecting the two ranks about each, or by sorting if there are many."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from hloreduce.ir.builder import Builder, build_region
from hloreduce.ir.indexing import LOOKUP
from hloreduce.ir.nodes import Value
from hloreduce.ir.selection import Selection
from hloreduce.ir.sort import Sort
from hloreduce.ir.types import F64, I1, I32, I64, scalar
from hloreduce.ir.views import View
from hloreduce.library.combiners import simple_monoid
from hloreduce.library.kinds import quantiles
from hloreduce.library.kinds.chain import Chain
from hloreduce.library.sorting import total_order_key
from hloreduce.library.statistics.named import Options
from hloreduce.library.statistics.strided import Strided, flat, observe, tabulate

_MOST_SELECTED = 8  # quantiles, each of which costs a search of the row
_LEAST_SORTED_WORK = 1 << 23  # elements times quantiles. A sort is compiled for one shape, which less would not repay.


def selecting(b: Builder, sizes: tuple[int, ...], options: Options, x: Strided, *others: Strided) -> Sequence[Value]:
    """Quantiles of the rows along the last axis. The first axis of the box, and of the result, is that of `q`."""
    sorts = sizes[0] > _MOST_SELECTED and math.prod(sizes) >= _LEAST_SORTED_WORK
    if sorts:
        sizes, (x, *rest) = (
            tuple(map(int, sizes)),
            (replace(a, strides=tuple(map(int, a.strides))) for a in (x, *others)),
        )
        others = tuple(rest)
    given, box, (result,) = dict(zip(options.operands, others, strict=True)), range(1, len(sizes)), options.results
    shares, rows = sizes[0], math.prod(sizes[1:-1])

    def element(b: Builder) -> tuple[Value, Value, Value]:
        """With whether it is a number, and whether the masks let it in."""
        chosen = given["where"].along(box).load(b) if "where" in given else b.constant(True, I1)
        if "hidden" in given:
            chosen = b.apply("and", chosen, b.apply("not", given["hidden"].along(box).load(b)))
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

    def ranked(b: Builder) -> list[Value]:
        value, is_number, chosen = element(b)
        value = b.select(b.apply("and", chosen, is_number), value, x.element.bounds[1])  # so it comes last
        return [value if sorts else total_order_key(b, value), value]

    if sorts:
        (found,) = Sort(sizes[1:], len(box) - 1, (1,), build_region((), ranked), (flat(sizes[1:], x.element),)).build(b)
    else:
        ranks, types = tabulate(b, (rows, shares, 2), rank), (flat([rows, shares, 2], x.element),)
        (found,) = Selection(ranks, sizes[1:], build_region((), ranked), types).build(b)

    def take(b: Builder, side: int, rank: Value) -> Value:
        if not sorts:
            return View(side, (2, 2 * shares)).load(b, found)
        operands = found, rank, View(0, (0, sizes[-1])).index(b, I64)
        return b.op(LOOKUP, operands, [scalar(x.element)], {"last": sizes[-1] - 1, "step": 1})[0]

    def between(b: Builder) -> list[Value]:
        at, is_defined = place(b, (0, None), (0, 1))
        low, high = (take(b, *each) for each in enumerate(quantiles.ranks_about(b, at, I32)))
        return [b.convert(quantiles.interpolate(b, low, high, at, is_defined), result)]

    return [tabulate(b, (shares, rows), between)]
