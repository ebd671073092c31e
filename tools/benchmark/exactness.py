"""What an exact sum costs over a plain one."""

from __future__ import annotations

import argparse
import itertools
import math
from collections.abc import Iterator
from fractions import Fraction

import jax
import numpy as np

import hloreduce
from hloreduce.ir.types import Array
from tools.benchmark.cases import IMAGES, Input
from tools.benchmark.timing import Call, in_turn, seconds_of

_LAYOUTS = [
    *((IMAGES, axes) for axes in ((0, 1, 2, 3), (0,), (1,), (3,), (2, 3))),
    *(((4096, 8192), axes) for axes in ((0,), (1,))),
]


def _rows(x: Array, axes: tuple[int, ...]) -> Array:
    """A matrix with the terms of each result in a row."""
    return np.moveaxis(x, axes, range(-len(axes), 0)).reshape(-1, math.prod(x.shape[axis] for axis in axes))


def _generate(data: str, spec: Input, axes: tuple[int, ...]) -> Array:
    rng = np.random.default_rng(0)
    if data != "cancelling":
        return (rng.standard_normal if data == "normal" else rng.random)(spec.shape, spec.dtype)
    # Terms of every exponent, and in the same row their negatives. Only the first and the middle one are left.
    places = _rows(np.arange(math.prod(spec.shape)).reshape(spec.shape), axes)
    limits, half = np.finfo(spec.dtype), places.shape[1] // 2
    rows = np.ldexp(rng.uniform(-1, 1, places.shape), rng.integers(limits.minexp, limits.maxexp - 1, places.shape))
    rows[:, rows.shape[1] - half + 1 :] = -rows[:, 1:half]
    x = np.empty(spec.shape, spec.dtype)
    x.flat[places] = rows
    return x


def _check(x: Array, axes: tuple[int, ...], sums: Array) -> None:
    """Hold a sample of the results to the true sums: neither neighbouring float may be nearer."""
    rows = _rows(x, axes)
    for index in range(0, len(rows), len(rows) // 8 + 1):
        # Whole numbers of the least subnormal are quicker to add than fractions.
        ratios = map(float.as_integer_ratio, rows[index].tolist())
        true = Fraction(sum(top << (1075 - bottom.bit_length()) for top, bottom in ratios), 2**1074)
        result = sums.flat[index]
        errors = [abs(Fraction(float(np.nextafter(result, to))) - true) for to in (result, -math.inf, math.inf)]
        assert errors[0] == min(errors), f"result {index} is {result}, and the true sum {float(true)}"


def _summing(x: jax.Array, axes: tuple[int, ...], *, is_exact: bool) -> Call:
    return lambda: hloreduce.reduce(x, "sum", axes, exact=is_exact).block_until_ready()


def exact(options: argparse.Namespace) -> Iterator[list[str]]:
    jax.config.update("jax_enable_x64", True)
    kinds = ("normal", "uniform", "cancelling")
    yield ["Sum", "Plain (ms)", *(f"Exact over plain, {data}" for data in kinds), "First exact call (s)"]
    for element, (shape, axes) in itertools.product(("f32", "f64"), _LAYOUTS):
        spec = Input(element, shape)
        name = f"{spec} {{{','.join(map(str, axes))}}}"
        if not options.cases.search(name):
            continue
        times, first_calls = [], []
        for data in kinds:
            x = _generate(data, spec, axes)
            operand = jax.device_put(x)
            calls = [_summing(operand, axes, is_exact=each) for each in (False, True)]
            first_calls.append(seconds_of(calls[1]))
            _check(x, axes, np.asarray(calls[1]()))
            times.append(in_turn(calls, options.runs))
        ratios = (f"{ours / plain:.2f}" for plain, ours in times)
        yield [name, f"{1e3 * times[0][0]:.2f}", *ratios, f"{first_calls[0]:.1f}"]
