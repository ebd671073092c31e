"""From a seed to a program."""

from __future__ import annotations

import math
import random
from dataclasses import replace

from tools.fuzz.drawing import EDGES, FLOATS, LARGEST_INPUT, Draw, like
from tools.fuzz.identities import draw_identity
from tools.fuzz.program import Output, Program, Shape, Value
from tools.fuzz.steps import (
    STEPS,
    binary,
    cancelling,
    loop,
    mask,
    multiply,
    normalise,
    rearrange,
    reduce_and_use,
    select,
    unary,
    unfused,
)

#: Around the widths of vectors, and the lengths of blocks and chunks.
_SIZES = (1, 2, 3, 4, 4, 8, 8, 15, 16, 17, 18, 32, 33, 64, 100, 1000)
_LONG_SIZES = (4095, 4096, 8192, 8193, 16385, 32769)


def _shape(draw: Draw, least: int, most: int) -> Shape:
    while True:
        shape = [draw.pick(*_SIZES) for _ in range(draw.pick(1, 2, 2, 2, 3, 3, 4))]
        if draw.chance(0.1):
            shape[draw.random.randrange(len(shape))] = draw.pick(*_LONG_SIZES)
        if least <= math.prod(shape) <= most:
            return tuple(shape)


def _all_pairs(draw: Draw, x: Value) -> Value:
    """So many pairs of short rows that a kernel computes them from transposed copies."""
    others = draw.input((draw.pick(128, 133), x.shape[1]), x.dtype)
    if draw.chance(0.3):
        return Value("{0} @ {1}.T", (x, others), (x.shape[0], others.shape[0]), x.dtype)
    return Value(f"{{0}}[:, None] {draw.pick(*'**-')} {{1}}", (x, others), (x.shape[0], *others.shape), x.dtype)


def _grow(draw: Draw, count: int, most: int, steps=STEPS) -> Value:
    """Take `count` steps, to values of at most `most` elements."""
    wanted = len(draw.values) + count
    while len(draw.values) < wanted:
        value = draw.pick(*steps)(draw, draw.recent())
        if value is not None and math.prod(value.shape) <= most and len(value.shape) <= 5:
            draw.values.append(value)
    return draw.values[-1]


def for_results(seed: int, devices: int = 1) -> list[Program]:
    """A program with an identity to keep or results to hold within bounds, on each kind of data."""
    draw = Draw(random.Random(seed), devices)
    most, is_pairs = 70000 if draw.chance(0.1) else 4000, draw.chance(0.05)
    shape = (draw.pick(130, 256), draw.pick(2, 3, 4)) if is_pairs else _shape(draw, 16, most)
    start = draw.input(shape, draw.pick(*FLOATS))
    draw.values.append(_all_pairs(draw, start) if is_pairs else start)
    most = max(most, math.prod(draw.values[0].shape))
    last = _grow(draw, draw.pick(0, 0, 1, 1, 2, 3, 4), 2 * most)
    if draw.chance(0.7):
        last = _grow(draw, 1, 2 * most, [multiply, multiply, mask, cancelling])
    if draw.chance(0.6):
        outputs = [draw_identity(draw, last)]
    else:
        used = draw.pick(reduce_and_use, normalise)(draw, last)
        outputs = [Output(draw.reduced(used, draw.pick("sum", "max"), draw.axes(used)) if draw.chance(0.3) else used)]
    if draw.chance(0.3):
        outputs.append(Output(draw.pick(*draw.values)))
    if is_pairs:
        inner = draw.reduced(last, draw.pick("max", "min", "sum"), (len(last.shape) - 1,))
        outputs.append(Output(draw.reduced(inner, draw.pick("sum", "max"), draw.axes(inner))))
    program = Program(tuple(outputs), devices=devices)
    edges = (replace(start, text=draw.data(start.shape, start.dtype, each)) for each in EDGES)
    return [program, *(program.with_replaced(start, each) for each in edges)]


def for_memory(seed: int, devices: int = 1) -> list[Program]:
    """A reduction of all pairs of two small inputs, which take gigabytes, or megabytes, if they are stored."""
    draw = Draw(random.Random(seed), devices)
    while True:
        rows, columns = draw.pick((1500, 2048), (64, 50000), (8000, 10000), (8000, 10000), (300000, 256), (30, 2**21))
        dtype, inner = draw.pick(*FLOATS), draw.pick((), (), (3,))
        pair = draw.input((rows, 1, *inner), dtype), draw.input((columns, *inner), dtype)
        draw.values = [Value(f"{{0}} {draw.pick(*'*--')} {{1}}", pair, (rows, columns, *inner), dtype)]
        steps = [unary, unary, unfused, unfused, binary, select, mask, rearrange, *[reduce_and_use] * draw.pick(0, 1)]
        last = _grow(draw, draw.pick(1, 2, 3), 2 * math.prod(draw.values[0].shape), steps)
        axis = max(range(len(last.shape)), key=lambda axis: last.shape[axis] * draw.random.random())
        kinds = draw.random.sample(["sum", "mean", "var", "max", "min", "argmin", "argmax"], draw.pick(1, 1, 2))
        outputs = (Output(draw.reduced(last, kind, (axis,))) for kind in kinds)
        program = Program(tuple(outputs), devices=devices)
        if all(value.operands or math.prod(value.shape) <= LARGEST_INPUT for value in program.values):
            return [program]


def for_speed(seed: int, devices: int = 1) -> list[Program]:
    """A program on ordinary data: a large one, or a small one in a long loop."""
    draw = Draw(random.Random(seed), devices)
    is_loop = draw.chance(0.5)
    most = draw.pick(16, 64, 512, 4096) if is_loop else draw.pick(2**10, 2**14, 2**18, 2**21)
    start = draw.input(_shape(draw, most // 8, most), draw.pick(*FLOATS))
    steps = [step for step in STEPS if not (is_loop and step is loop)]
    while True:
        draw.values = [start]
        last = _grow(draw, draw.pick(1, 2, 3, 5), 2 * most, steps)
        if not is_loop or (last.shape, last.dtype) == (start.shape, start.dtype):
            break
    last = draw.pick(reduce_and_use, normalise)(draw, last)
    if not is_loop:
        last = draw.reduced(last, "sum", draw.axes(last)) if draw.chance(0.5) else last
        return [Program((Output(last),), devices=devices)]
    turns = draw.pick(30, 300, 3000)
    # The clip keeps the state among ordinary numbers.
    text = f"lax.fori_loop(0, {draw.pick('turns', turns)}, lambda _, a: jnp.fmin(abs({{f}}(a)), 1) + {{0}}, {{0}})"
    return [Program((Output(like(start, text, last)),), turns, devices)]
