"""A plan whose sizes are given at the call has the bits of the plan made for each size, and serves its neighbours."""

import math
import pickle
from dataclasses import replace

import numpy as np
import pytest
from kernel_support import build, reduction_of, stage

from hloreduce.codegen import cpu
from hloreduce.codegen.sizes import Trace, least, recomputed
from hloreduce.ir.builder import Builder, build_region
from hloreduce.ir.nodes import Value
from hloreduce.ir.segments import Segments
from hloreduce.ir.selection import Selection
from hloreduce.ir.sweeps import Scan, Slide, Windows
from hloreduce.ir.types import F32, I32, TensorType, scalar
from hloreduce.ir.views import View, size_value
from hloreduce.library.combiners import simple_monoid
from tools.guard_pages import run_guarded

pytestmark = pytest.mark.cpu

SUM = simple_monoid("add", F32)


def program(make):
    """`make(builder, x, sizes, view)` on a flat tensor, whose rows have a `gap` after them."""

    def region(rows, columns, gap):
        builder, x = Builder(), Value(TensorType((rows * (columns + gap) - gap,), F32))
        return builder.region([x], make(builder, x, (rows, columns), View(0, (columns + gap, 1))))

    return region


def reducing(kind, *axes):
    return program(lambda b, x, sizes, view: build(kind, x, sizes, axes, view).build(b))


def sweeping(kind, sweep):
    def make(b, x, sizes, view):
        reduction = build(kind, x, sizes, (), view)
        return replace(reduction, sweep=sweep(sizes) if callable(sweep) else sweep).build(b)

    return program(make)


def moving(axis, width):
    def windows(sizes):
        return Windows(
            tuple(Slide(n, n, width, low=width - 1) if i == axis else Slide(n, n) for i, n in enumerate(sizes))
        )

    return sweeping("fsum", windows)


def centring(axis):
    def make(b, x, sizes, view):
        def mean(b, total):
            return [b.apply("divide", total, size_value(b, sizes[axis], F32, 2))]

        def deviation(b, centre):
            return [b.apply("exponential", b.apply("subtract", view.load(b, x), centre))]

        first = stage(lambda b: [view.load(b, x)], SUM, mean)
        both = reduction_of(sizes, (axis,), first, stage(deviation, SUM, carried=[scalar(F32)]))
        emit = build_region(
            [scalar(F32)] * 2, lambda b, total, centre: [b.apply("divide", *deviation(b, centre), total)]
        )
        return replace(both, emit=emit, result_types=(*both.result_types, TensorType(sizes, F32))).build(b)

    return program(make)


def grouping(axis, count):
    def make(b, x, sizes, view):
        def segment(b):
            step = View(0, (7, 0) if axis == 0 else (0, 7)).index(b, I32)
            return [b.apply("remainder", b.apply("multiply", step, step), 5003)]

        start = b.constant(1, F32, (count(sizes[axis]) * sizes[1 - axis],))
        add = replace(stage(lambda b: [view.load(b, x)], SUM), finish=SUM.combine)
        return Segments(start, sizes, (axis,), build_region((), segment), add).build(b)

    return program(make)


def selecting(ranked):
    def make(b, x, sizes, view):
        ranks = b.iota(TensorType((sizes[0],), I32), 0) if ranked else None
        keyed = build_region((), lambda b: [b.bitcast(view.load(b, x), I32), view.load(b, x)])
        (found,) = Selection(ranks, sizes, keyed, (TensorType((sizes[0] * (1 if ranked else 3),), F32),)).build(b)
        return [b.apply("multiply", found, found)]

    return program(make)


#: A program, and shapes from each of which both sizes are stepped up.
CASES = {
    "row sums": (reducing("fsum", 1), (1, 70), (30, 1500), (3, 100_000)),
    "column sums": (reducing("fsum", 0), (300, 200), (5, 1000), (4000, 130)),
    "all": (reducing("fsum", 0, 1), (40, 300)),
    "argmin": (reducing("argmin", 1), (20, 200)),
    "in order": (reducing("affine", 1), (20, 300)),
    "fold": (reducing("hash", 1), (200, 40)),
    "centred rows": (centring(1), (21, 300), (2, 200_000)),
    "centred columns": (centring(0), (100, 500)),
    "scan": (sweeping("fsum", Scan(1)), (3, 100), (1, 1_200_000)),
    "scan back": (sweeping("fsum", Scan(1, reverse=True)), (2, 40_000)),
    "scan down": (sweeping("fsum", Scan(0)), (50, 100)),
    "scan as a fold": (sweeping("hash", Scan(1)), (9, 100)),
    "windows": (moving(1, 50), (1, 500), (5, 20_000)),
    "windows down": (moving(0, 12), (200, 300)),
    "segments": (grouping(1, lambda n: 40), (1, 200_000), (20, 300)),
    "segments of rows": (grouping(0, lambda n: n // 8), (3000, 70)),
    "sorted segments": (grouping(0, lambda n: 5000), (300, 20), (300, 1)),
    "first": (selecting(False), (20, 3000)),
    "ranks": (selecting(True), (20, 500), (2, 40_000)),
}


def run(text, body, target, x, scratch_bytes, sizes=()):
    results = run_guarded(text, target, [x], [value.tensor for value in body.returns], scratch_bytes, sizes)
    return [each.tobytes() for each in results]


@pytest.mark.parametrize(("name", "shape"), [(name, shape) for name, (_, *shapes) in CASES.items() for shape in shapes])
def test_the_bits_are_those_of_a_plan_for_that_size(name, shape):
    region, rng = CASES[name][0], np.random.default_rng(0)
    target, plans = replace(cpu.Cpu.host(), threads=4), []
    for step in range(24):
        numbers = shape[0] + step * (shape[0] > 5), shape[1] + step * (shape[1] > 1), 5 * (name != "all")
        if not any(plan.sizing(numbers) for plan in plans):
            plans.append(pickle.loads(pickle.dumps(cpu.sized_plan(region, numbers, target))))
        if step in (12, 23):
            body, (plan, *_) = region(*numbers), (plan for plan in plans if plan.sizing(numbers))
            x, fixed = rng.standard_normal(body.arguments[0].shape, np.float32), cpu.plan_program(body, target)
            sizes, scratch_bytes = plan.sizing(numbers)
            expected = run(cpu.plan_llvm(fixed), body, target, x, fixed.scratch_bytes)
            assert run(plan.llvm, body, target, x, scratch_bytes, sizes) == expected
    assert len(plans) <= 3


def halves(pair):
    return "odd" if pair[0] % 2 else "even", pair[0] // 2 + pair[1]


def test_looking_at_a_size_is_a_condition_and_arithmetic_is_not():
    trace = Trace([100, 3, 8])
    length, width, other = trace.given
    area, (parity, half) = math.prod([least(length, 150), len(range(width))]), recomputed(halves, (other, 1))
    assert length > 16 and parity == "even"
    formulas = trace.formulas([area, half])
    assert [formulas(each) for each in ([100, 3, 8], [200, 3, 20])] == [[300, 5], [450, 11]]
    assert [formulas(each) for each in ([16, 3, 8], [100, 4, 8], [100, 3, 9])] == [None] * 3
