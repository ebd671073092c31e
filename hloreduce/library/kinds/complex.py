"""The kinds on complex numbers, from those on their real and imaginary parts."""

from __future__ import annotations

import math

from hloreduce.ir.builder import Builder
from hloreduce.ir.named_op import POSITIONS, TRUTHS, NamedReduction
from hloreduce.ir.nodes import Value
from hloreduce.ir.types import ELEMENT_TYPES, F64, I1, I64, Kind
from hloreduce.library.kinds.chain import Chain
from hloreduce.library.kinds.parts import Parts
from hloreduce.library.products import accumulator


def on_complex(b: Builder, named: NamedReduction, parts: Parts) -> list[Value]:
    kind, x, (result,) = named.kind, named.input, named.result_types
    real = ELEMENT_TYPES[f"f{result.element.bits // 2}"] if result.element.kind is Kind.COMPLEX else result.element
    halves = [b.apply(name, x) for name in ("real", "imag")]
    is_nan = b.apply("or", *(b.compare("NE", half, half) for half in halves))
    counts = parts.mask(is_nan)
    if kind in ("sum", "mean"):
        value = b.apply("complex", *(parts.reduce(kind, half, real, counts) for half in halves))
    elif kind in ("var", "std", "sum_square"):
        each = (parts.reduce(kind, half, F64, counts, named.ddof) for half in halves)
        value = b.apply("abs", b.apply("complex", *each)) if kind == "std" else b.apply("add", *each)
        if kind != "sum_square" and counts and named.nan == "omit":  # as numpy.nanvar does
            value = b.select(b.compare("GT", parts.reduce("sum", counts, F64), named.ddof), value, math.nan)
    elif kind == "norm2":
        value = b.apply("abs", b.apply("complex", *(parts.reduce(kind, half, F64, counts) for half in halves)))
    elif kind in ("norm1", "absmax"):
        value = parts.reduce(kind, b.apply("abs", x), real, counts)
    elif kind in TRUTHS:
        value = parts.reduce(kind, b.apply("or", *(b.convert(half, I1) for half in halves)), real, counts)
    elif kind == "prod":
        return [_product(b, named, b.select(counts, x, 1) if counts else x)]
    else:
        value = _extreme(b, named, parts, [b.select(is_nan, math.nan, half) for half in halves], counts)
    value = b.reshape(b.convert(value, result.element), result.shape)
    if initial := named.operands.get("initial"):
        axes = range(result.rank - initial.tensor.rank, result.rank)
        spread = b.broadcast(b.convert(initial, result.element), result.shape, axes)
        value = b.apply("add", spread, value)
    return [value]


def _product(b: Builder, named: NamedReduction, x: Value) -> Value:
    (result,), chain = named.result_types, Chain(b, x.shape, named.dimensions)
    wide = max(x.element, result.element, key=lambda element: element.bits)
    initial = named.operands.get("initial")
    held = accumulator("multiply", wide, named.length + bool(initial))

    def finish(b: Builder, *given: Value) -> list[Value]:
        state = held.after(b, [b.convert(chain.per_result(b, initial, result.rank), wide)], given) if initial else given
        return [b.convert(held.decode(b, *state)[0], result.element)]

    chain.stage(lambda b: held.encode(b, b.convert(chain.element(b, x), wide)), [held.monoid], finish)
    return chain.build([result])[0]


def _extreme(b: Builder, named: NamedReduction, parts: Parts, halves: list[Value], counts: Value | None) -> Value:
    """By the real parts, and among the winners by the imaginary ones. A NaN is one in both `halves`."""
    kind, (real, imaginary) = named.kind.removeprefix("arg"), halves

    def among(mask: Value | None, half: Value) -> Value:
        worst = -math.inf if kind == "max" else math.inf
        return parts.reduce(kind, b.select(mask, half, worst) if mask else half, half.element)

    best = among(counts, real)
    wins = b.apply("or", b.compare("EQ", real, parts.spread(best)), b.compare("NE", real, real))
    wins = b.apply("and", wins, counts) if counts else wins
    if named.kind in POSITIONS:
        return parts.reduce(named.kind, imaginary, I64, wins)
    value = b.apply("complex", best, among(wins, imaginary))
    return b.select(parts.reduce("any", wins, I1), value, math.nan) if counts else value
