"""The kinds that add or multiply."""

from __future__ import annotations

import math
from collections.abc import Sequence

from hloreduce.ir.builder import Builder
from hloreduce.ir.named_op import NamedReduction
from hloreduce.ir.nodes import Value
from hloreduce.ir.types import F16, F32, F64, I32, I64, UI64, ElementType, Kind
from hloreduce.library import products
from hloreduce.library.combiners import simple_monoid
from hloreduce.library.kinds.chain import Body
from hloreduce.library.kinds.operands import Operands

# Scaled by this, or by its inverse, no f64 whose square matters has a square that leaves the range of f64.
_NORM_SCALE = 2.0**600


def total(named: NamedReduction, operands: Operands) -> None:
    """sum, norm1 and sum_square."""
    kind = named.kind
    degree, wide = 2 if kind == "sum_square" else 1, _total_type(named, operands)
    exact = operands.exact_sum_type(degree)
    accumulator = exact if exact and (wide.kind is Kind.FLOAT or exact.bits < wide.bits) else wide
    may_be_negative = "scale" in operands.given or operands.source.kind in Kind.SIGNED | Kind.FLOAT

    def term(b: Builder) -> list[Value]:
        stored = operands.stored(b)
        x = (operands.summand if kind == "sum" else operands.centred)(b, _as_term(b, operands, stored), accumulator)
        if kind == "sum_square":
            x = b.apply("multiply", x, x)
        elif kind == "norm1" and may_be_negative:
            x = b.apply("abs", x)
        return [operands.unless_masked(b, stored, x, -0.0)]

    def finish(b: Builder, state: Value) -> list[Value]:
        initial = operands.load(b, "initial", wide) if "initial" in operands.given else b.constant(0, wide)
        initial = operands.in_output_steps(b, initial, 0)
        value = operands.centred_sum(b, state, wide) if kind == "sum" else b.convert(state, wide)
        return [operands.finish(b, b.apply("add", initial, operands.in_output_steps(b, value, degree)))]

    operands.chain.stage(term, [simple_monoid("add", accumulator)], finish)


def product(named: NamedReduction, operands: Operands) -> None:
    wide, has_initial = _total_type(named, operands), "initial" in operands.given
    held = products.accumulator("multiply", wide, named.length + has_initial)

    def term(b: Builder) -> Sequence[Value]:
        stored = operands.stored(b)
        x = operands.dequantized(b, operands.centred(b, _as_term(b, operands, stored), wide))
        return held.encode(b, operands.unless_masked(b, stored, x, 1))

    def finish(b: Builder, *given: Value) -> list[Value]:
        state = held.after(b, [operands.load(b, "initial", wide)], given) if has_initial else given
        return [operands.finish(b, operands.in_output_steps(b, held.decode(b, *state)[0], 0))]

    operands.chain.stage(term, [held.monoid], finish)


def _as_term(b: Builder, operands: Operands, stored: Value) -> Value:
    """As in NumPy, a boolean total is one of booleans, so that 1 and -1 do not cancel."""
    return b.convert(stored, operands.result) if operands.result.kind is Kind.BOOL and not operands.scaled else stored


def _total_type(named: NamedReduction, operands: Operands) -> ElementType:
    """The type in which a total meets its initial value: none of the types that the op names is wider."""
    source, asked = operands.source, [operands.result, *filter(None, [named.compute_type])]
    if operands.scaled or operands.result.kind is Kind.BOOL:
        return F64
    if any(element.kind is Kind.FLOAT for element in asked):
        return (_roomy_type if named.kind == "sum_square" else _float_type)(named, operands)
    narrow = source.kind is not Kind.FLOAT and all(element.bits <= 32 for element in (source, *asked))
    return UI64 if source == UI64 else I32 if narrow and not operands.blends else I64


def _float_type(named: NamedReduction, operands: Operands) -> ElementType:
    named_types = operands.source, operands.result, named.compute_type
    return F64 if F64 in named_types or operands.source.kind is not Kind.FLOAT or operands.scaled else F32


def _roomy_type(named: NamedReduction, operands: Operands) -> ElementType:
    """A float type in which the square of an element is exact and no sum of them overflows, unless the data is f64."""
    return _float_type(named, operands) if operands.source == F16 else F64


def mean(named: NamedReduction, operands: Operands) -> None:
    def finish(b: Builder, mean: Value, _: Value) -> list[Value]:
        return [operands.finish(b, operands.in_output_steps(b, mean, 1))]

    _mean_stage(named, operands, _roomy_type(named, operands), finish)


def _mean_stage(
    named: NamedReduction, operands: Operands, wide: ElementType, then: Body, *, with_sizes: bool = False
) -> None:
    """A stage that finishes with `then(b, mean, count)`, both in f64. `with_sizes` adds the sum of the magnitudes.

    A sum of f64 can overflow, so beside it runs one of the elements scaled down.
    """
    accumulator = operands.exact_sum_type(1) or wide
    scales = [1.0, 2.0**-64] if operands.source == F64 else [1.0]
    counter, sums = I32 if named.length < 2**31 else I64, len(scales) + with_sizes

    def terms(b: Builder) -> list[Value]:
        stored = operands.stored(b)
        x = operands.unless_masked(b, stored, operands.summand(b, stored, accumulator), -0.0)
        sizes = [b.apply("abs", x)] if with_sizes else []
        counts = [b.convert(operands.mask(b, stored), counter)] if operands.masked else []
        return [x, *(b.apply("multiply", x, scale) for scale in scales[1:]), *sizes, *counts]

    def finish(b: Builder, *state: Value) -> Sequence[Value]:
        count = b.convert(state[-1], F64) if operands.masked else operands.chain.count(b, F64)
        sum_ = b.apply("add", 0.0, operands.centred_sum(b, state[0], F64))
        if len(scales) == 1:
            mean = b.apply("divide", sum_, count)
        else:
            fits = b.apply("is_finite", sum_)
            quotient = b.apply("divide", b.select(fits, sum_, state[1]), count)
            mean = b.select(fits, quotient, b.apply("multiply", quotient, 1 / scales[1]))
        return then(b, mean, count, *state[len(scales) : sums])

    monoids = [simple_monoid("add", accumulator)] * sums + [simple_monoid("add", counter)] * operands.masked
    operands.chain.stage(terms, monoids, finish)


def variance(named: NamedReduction, operands: Operands) -> None:
    """var and std: the mean, then the squared deviations from it, all in f64.

    That has room to spare for narrower data: no square leaves its range, and the mean of equal values is exact. Data of
    64 bits also sums its deviations, which takes out the error of the mean, and f64 is first scaled by a power of two.
    """
    corrects, rescales = operands.source.bits == 64, operands.source == F64

    def centre(b: Builder, mean: Value, count: Value, *sizes: Value) -> list[Value]:
        if not rescales:
            return [mean, count]
        huge, tiny = b.compare("GT", sizes[0], 2.0**400), b.compare("LT", sizes[0], 2.0**-400)
        scale = b.select(huge, 1 / _NORM_SCALE, b.select(tiny, _NORM_SCALE, b.constant(1, F64)))
        return [b.apply("multiply", mean, scale), count, scale]

    def terms(b: Builder, mean: Value, count: Value, *scale: Value) -> list[Value]:
        stored = operands.stored(b)
        x = operands.centred(b, stored, F64)
        deviation = b.apply("subtract", b.apply("multiply", x, *scale) if rescales else x, mean)
        summands = [b.apply("multiply", deviation, deviation), *[deviation] * corrects]
        return [operands.unless_masked(b, stored, each, -0.0) for each in summands]

    def finish(b: Builder, squares: Value, *rest: Value) -> list[Value]:
        _, count, *scale = rest[corrects:]
        squares, degree = b.apply("add", 0.0, squares), 1 if named.kind == "std" else 2
        if corrects:
            error = b.apply("divide", rest[0], b.apply("maximum", count, 1.0))
            squares = b.apply("maximum", b.apply("subtract", squares, b.apply("multiply", error, rest[0])), 0.0)
        freedom = b.apply("maximum", b.apply("subtract", count, named.ddof), 0.0)
        value = b.apply("divide", squares, freedom)
        if operands.omits:  # as numpy.nanvar does
            value = b.select(b.compare("EQ", freedom, 0), math.nan, value)
        value = b.apply("sqrt", value) if named.kind == "std" else value
        for each in scale * degree:
            value = b.apply("multiply", value, b.apply("divide", 1.0, each))
        return [operands.finish(b, operands.in_output_steps(b, value, degree))]

    _mean_stage(named, operands, F64, centre, with_sizes=rescales)
    operands.chain.stage(terms, [simple_monoid("add", F64)] * (1 + corrects), finish)


def norm2(named: NamedReduction, operands: Operands) -> None:
    """The root of a sum of squares. For f64, scaled sums of the huge and of the tiny elements run beside it."""
    accumulator = operands.exact_sum_type(2) or _roomy_type(named, operands)
    rescales = operands.source == F64

    def squares(b: Builder) -> list[Value]:
        stored = operands.stored(b)
        x = operands.unless_masked(b, stored, operands.centred(b, stored, accumulator), 0)
        terms = [x]
        if rescales:
            size = b.apply("abs", x)
            terms.append(b.select(b.compare("GT", size, 2.0**300), b.apply("multiply", x, 1 / _NORM_SCALE), 0))
            terms.append(b.select(b.compare("LT", size, 2.0**-300), b.apply("multiply", x, _NORM_SCALE), 0))
        return [b.apply("multiply", term, term) for term in terms]

    def finish(b: Builder, plain: Value, *scaled: Value) -> list[Value]:
        def root(sum_: Value) -> Value:
            return b.apply("sqrt", b.apply("add", 0.0, b.convert(sum_, F64)))

        if rescales:
            huge, tiny = b.compare("EQ", plain, math.inf), b.compare("LT", plain, 2.0**-800)
            unit = b.select(huge, _NORM_SCALE, b.select(tiny, 1 / _NORM_SCALE, b.constant(1, F64)))
            value = b.apply("multiply", root(b.select(huge, scaled[0], b.select(tiny, scaled[1], plain))), unit)
        else:
            value = root(plain)
        return [operands.finish(b, operands.in_output_steps(b, value, 1))]

    operands.chain.stage(squares, [simple_monoid("add", accumulator)] * (3 if rescales else 1), finish)


def logsumexp(named: NamedReduction, operands: Operands) -> None:
    """The largest element, then the exponentials of the distances below it."""
    accumulator = _float_type(named, operands)

    def element(b: Builder) -> list[Value]:
        stored = operands.stored(b)
        x = operands.dequantized(b, operands.centred(b, stored, accumulator))
        return [operands.unless_masked(b, stored, x, -math.inf)]

    def exponential(b: Builder, shift: Value) -> list[Value]:
        return [b.apply("exponential", b.apply("subtract", *element(b), shift))]

    def finish(b: Builder, sum_: Value, shift: Value) -> list[Value]:
        return [operands.finish(b, operands.in_output_steps(b, b.apply("add", b.apply("log", sum_), shift), 0))]

    def shift(b: Builder, largest: Value) -> list[Value]:
        # An infinite shift would turn the infinities into NaN.
        return [b.select(b.apply("is_finite", largest), largest, 0)]

    operands.chain.stage(element, [simple_monoid("maximum", accumulator)], shift)
    operands.chain.stage(exponential, [simple_monoid("add", accumulator)], finish)
