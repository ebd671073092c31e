"""Statistics with a result at every point: moving windows, exponential weights, and cumulative totals."""

from __future__ import annotations

import math
from collections.abc import Sequence

from hloreduce.ir.attributes import Dense
from hloreduce.ir.builder import Builder, build_region
from hloreduce.ir.nodes import Value
from hloreduce.ir.reduction import Order, Reduction, Stage
from hloreduce.ir.sweeps import Scan, Slide, Sweep, Windows
from hloreduce.ir.types import F64, I32, I64, ElementType, Kind, scalar
from hloreduce.ir.views import View
from hloreduce.library.combiners import simple_monoid
from hloreduce.library.statistics.strided import Strided, flat, observe
from hloreduce.library.statistics.summaries import age_of_extreme, moments_of, on_doubles, pool, summary, weigh, zeros

_LEAST_DECAY = 2.0**-1000  # which keeps a long gap clear of subnormals, as they are slow on many CPUs
_SPENT_DECAY = 2.0**-960  # a long gap settles at the least decay over alpha, which stands for 0


def moving(
    b: Builder,
    sizes: tuple[int, ...],
    axis: int,
    result: ElementType,
    kind: str,
    window: int,
    ddof: float,
    x: Strided,
    least: Strided,
    hidden: Strided | None = None,
) -> Sequence[Value]:
    """Over the `window` that ends at each point. One with fewer than `least` elements gives NaN."""
    if kind in ("argmin", "argmax"):
        view, index = View.row_major(sizes, [axis]), I32 if sizes[axis] < 2**31 else I64
        kept = age_of_extreme(x.element, lambda b: view.index(b, index), index, kind == "argmax")
    else:
        kept = summary(kind, x.element, result, ddof)

    def finish(b: Builder, count: Value, *rest: Value) -> list[Value]:
        is_enough = b.compare("GE", count, b.convert(least.load(b), count.element))
        return [b.select(is_enough, b.convert(kept.value(b, count, *rest), result), math.nan)]

    slides = (Slide(n, n, window, low=window - 1) if i == axis else Slide(n, n) for i, n in enumerate(sizes))
    return _sweep(b, sizes, kept.stage(x, hidden, finish), Windows(tuple(slides)))


def exponential(
    b: Builder,
    sizes: tuple[int, ...],
    axis: int,
    result: ElementType,
    kind: str,
    x: Strided,
    alpha: Strided,
    hidden: Strided | None = None,
) -> Sequence[Value]:
    """A sum, mean, var or std in which each step takes `alpha` off the weight of all that came before.

    A state is the decay since the last element, the weight at that element, and then a sum or a *bias* with moments.
    The decay of a gap waits for the next element, so a mean outlasts a gap of any length.
    """
    spreads = kind in ("var", "std")
    size = 6 if spreads else 3

    def map_(b: Builder) -> list[Value]:
        value, present = observe(b, x, hidden)
        value = b.select(present, b.convert(value, F64), 0)
        rest = [b.constant(0, F64), *moments_of(b, value)] if spreads else [value]
        return [b.apply("subtract", 1, b.convert(alpha.load(b), F64)), b.convert(present, F64), *rest]

    def combine(b: Builder, *state: Value) -> list[Value]:
        (waiting, weight, *old), (step, added, *new) = state[:size], state[size:]
        # Each step waits for the one before, and weights of 0 and 1 take less time than a select does.
        absent = b.apply("subtract", 1, added)
        factor = b.apply("add", b.apply("multiply", _decay(b, waiting), b.apply("multiply", step, added)), absent)
        restart = b.apply("add", added, _LEAST_DECAY)
        waiting = b.apply("add", b.apply("multiply", waiting, b.apply("multiply", step, absent)), restart)
        weight, left, right = weigh(b, b.apply("multiply", weight, factor), added)
        if not spreads:
            return [waiting, weight, b.apply("add", _scaled(b, old[0], factor), new[0])]
        # One less the sum of the squares of all shares, with no subtraction.
        bias = b.apply(
            "multiply", left, b.apply("add", b.apply("multiply", old[0], left), b.apply("add", right, right))
        )
        # One alpha for all steps has no use for these selects, which take a tenth of the time: at 1 it gives only NaN.
        moments = [_if_weighted(b, part, factor) for part in old[1:]] if alpha.strides[axis] else old[1:]
        return [waiting, weight, bias, *pool(b, moments, new[1:], left, right)]

    def finish(b: Builder, waiting: Value, weight: Value, *rest: Value) -> list[Value]:
        if kind == "sum":
            value = b.select(b.compare("GT", weight, 0), _scaled(b, rest[0], _decay(b, waiting)), math.nan)
        else:
            value = b.apply("divide", *((rest[-1], rest[0]) if spreads else (rest[0], weight)))
        return [b.convert(b.apply("sqrt", value) if kind == "std" else value, result)]

    identity = Dense.splat(1, scalar(F64)), *zeros(size - 1)
    stage = Stage(build_region((), map_), on_doubles(2 * size, combine), on_doubles(size, finish), identity, Order.FOLD)
    return _sweep(b, sizes, stage, Scan(axis))


def _decay(b: Builder, waiting: Value) -> Value:
    return b.select(b.compare("GT", waiting, _SPENT_DECAY), waiting, 0)


def _scaled(b: Builder, total: Value, factor: Value) -> Value:
    return _if_weighted(b, b.apply("multiply", total, factor), factor)


def _if_weighted(b: Builder, part: Value, factor: Value) -> Value:
    """With no weight left, even an infinity is gone."""
    return b.select(b.compare("GT", factor, 0), part, 0)


def cumulative(
    b: Builder,
    sizes: tuple[int, ...],
    axis: int,
    result: ElementType,
    kind: str,
    x: Strided,
    hidden: Strided | None = None,
) -> Sequence[Value]:
    """A sum or a prod. A float product is a fold, so that a zero stays a zero."""
    is_float, is_product = result.kind is Kind.FLOAT, kind == "prod"
    wide = F64 if is_float else result
    monoid = simple_monoid("multiply" if is_product else "add", wide)

    def map_(b: Builder) -> list[Value]:
        value, present = observe(b, x, hidden)
        return [b.select(present, b.convert(value, wide), int(is_product))]

    finish = build_region([scalar(wide)], lambda b, total: [b.convert(total, result)])
    order = Order.FOLD if is_float and is_product else Order.ANY
    return _sweep(b, sizes, Stage(build_region((), map_), monoid.combine, finish, monoid.identity, order), Scan(axis))


def _sweep(b: Builder, sizes: tuple[int, ...], stage: Stage, sweep: Sweep) -> Sequence[Value]:
    return Reduction(sizes, (), (stage,), (flat(sizes, stage.finish.returns[0].element),), sweep=sweep).build(b)
