"""Kernels for thin products and filters give the reference's sums, within their buffers and with one set of bits."""

import random
from dataclasses import replace

import numpy as np
import pytest
from guard_support import run_guarded

import hloreduce
from hloreduce import reference
from hloreduce.codegen import cpu
from hloreduce.codegen.cpu.plan.build import plan_program
from hloreduce.ir.builder import build_region
from hloreduce.ir.nodes import Function, Module
from hloreduce.ir.records import ConvDimensionNumbers
from hloreduce.ir.shapes import window_count
from hloreduce.ir.types import ELEMENT_TYPES, TensorType
from hloreduce.passes.form.products import is_memory_bound

pytestmark = pytest.mark.cpu

TYPES = [("f32", "f32")] * 4 + [("bf16", "f32"), ("f16", "f16"), ("f64", "f64"), ("i8", "i32"), ("ui8", "ui8")]
PASSES = ["form-products", "fuse-producers", "fuse-factors"]


def laid_out(draw, sizes):
    """A shape with these sizes, mostly in one of the two usual orders, and where each of them went."""
    rest = list(range(2, len(sizes)))
    order = draw.choice([[0, 1, *rest], [0, *rest, 1], [0, *rest, 1], draw.sample(range(len(sizes)), len(sizes))])
    return tuple(sizes[role] for role in order), [order.index(role) for role in range(len(sizes))]


def convolution(draw, element, result):
    rank = draw.choice([1, 2, 2, 2, 3])
    groups, inputs, outputs = draw.choice([1, 1, 3, 16, 37]), draw.choice([1, 1, 1, 3, 20]), draw.choice([1, 1, 2, 7])
    image = [draw.choice([1, 2, 7, 19, 40, 300][: 8 - 2 * rank + (rank > 1)]) for _ in range(rank)]
    by_batch = draw.random() < 0.3  # as in the gradient of the weights, where the window is an image too
    window = [size if by_batch else draw.choice([1, 2, 3, 3, 5, 7, 40][: 9 - 2 * rank]) for size in image]
    strides, bases, dilations = ([draw.choice([1, 1, 1, 1, 2, 3]) for _ in image] for _ in range(3))
    padding = [[draw.choice([0, 1, 1, 2, 3, -1]) for _ in range(2)] for _ in image]
    for pair, size, taps, base, dilation in zip(padding, image, window, bases, dilations, strict=True):
        pair[1] += max(0, (taps - 1) * dilation - (size - 1) * base - sum(pair))
    counts = map(window_count, image, padding, window, strides, bases, dilations)
    batch, counted = draw.choice([1, 1, 2, 3]), (groups, 1) if by_batch else (1, groups)
    shapes = [batch * counted[0], inputs * counted[1], *image], [inputs, outputs * groups, *window]
    laid = [laid_out(draw, sizes) for sizes in (*shapes, [batch, outputs * groups, *counts])]
    axes = [each for _, (first, second, *rest) in laid for each in (first, second, rest)]
    attributes = {
        "dimension_numbers": ConvDimensionNumbers(**dict(zip(ConvDimensionNumbers.__annotations__, axes, strict=True))),
        "batch_group_count": counted[0],
        "feature_group_count": counted[1],
        "window_strides": strides,
        "lhs_dilation": bases,
        "rhs_dilation": dilations,
        "window_reversal": tuple(draw.random() < 0.1 for _ in image),
        "padding": padding,
    }
    *types, type_ = (TensorType(shape, e) for (shape, _), e in zip(laid, (element, element, result), strict=True))
    return build_region(types, lambda b, *xs: b.op("stablehlo.convolution", xs, [type_], attributes))


def product(draw, element, result):
    few, long = lambda: draw.choice([1, 1, 2, 3, 4, 6, 7, 8]), lambda: draw.choice([13, 16, 54, 130, 1000, 2049])
    thin, tall, small = (
        (few(), few(), long(), long()),
        (1, few(), few(), 40 * long()),
        (long(), few(), few(), few() + 1),
    )
    sizes = dict(zip("bmnk", draw.choice([thin, (1, *thin[1:]), tall, small]), strict=True))
    left, right = (draw.choice([each, "b" + each[:0:-1], "".join(draw.sample(each, 3))]) for each in ("bmk", "bkn"))
    if draw.random() < 0.5:
        left, right = right, left
    types = [TensorType(tuple(map(sizes.get, each)), element) for each in (left, right)]
    numbers = [[[each.index(role)] for each in (left, right)] for role in "kb"]
    return build_region(types, lambda b, *xs: [b.dot_general(*xs, numbers, result)])


def drawn(make, seed, types=TYPES):
    draw = random.Random(seed)
    bodies = (make(draw, *map(ELEMENT_TYPES.get, draw.choice(types))) for _ in range(100))
    return Module((Function("main", next(body for body in bodies if is_memory_bound(body.ops[0]))),))


def run_kernels(module, arrays, target, at_end):
    body = hloreduce.run_passes(module, PASSES).function("main").body
    plan = plan_program(body, target)
    types = [value.tensor for value in body.returns]
    return run_guarded(cpu.plan_llvm(plan), target, arrays, types, plan.scratch_bytes, at_end=at_end)[0]


def arguments(module, numbers):
    return [numbers(x.shape).astype(x.element.dtype) for x in module.function("main").body.arguments]


def narrower(target):
    """Another number of threads, and no AVX-512."""
    return replace(target, threads=7, **({"cpu": "x86-64-v3", "features": ""} if target.traits.mask_registers else {}))


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize("make", [convolution, product])
def test_a_kernel_gives_the_sums_of_the_reference(make, seed):
    module, rng = drawn(make, seed), np.random.default_rng(seed)
    arrays = arguments(module, lambda shape: rng.integers(-3, 4, shape))  # so that no order of addition rounds
    target = narrower(cpu.Cpu.host()) if seed % 2 else cpu.Cpu.host()
    (expected,) = reference.run(module, "main", arrays, foreign=None, on_check=None)
    for at_end in (False, True):
        np.testing.assert_array_equal(run_kernels(module, arrays, target, at_end), expected, strict=True)


@pytest.mark.parametrize("seed", range(100, 108))
@pytest.mark.parametrize("make", [convolution, product])
def test_the_bits_do_not_follow_the_machine(make, seed):
    module, host = drawn(make, seed, TYPES[:1]), cpu.Cpu.host()
    arrays = arguments(module, np.random.default_rng(seed).standard_normal)
    first, second = (run_kernels(module, arrays, target, True) for target in (host, narrower(host)))
    assert first.tobytes() == second.tobytes()


@pytest.mark.parametrize("seed", range(8))
def test_a_guarded_load_means_the_same_in_print_in_the_reference_and_under_xla(seed):
    module, rng = drawn(convolution, seed), np.random.default_rng(seed)
    arrays = arguments(module, lambda shape: rng.integers(-3, 4, shape))
    formed = hloreduce.parse(str(hloreduce.run_passes(module, PASSES)))
    expected = hloreduce.compile(module, backend="reference")(*arrays)
    for backend in ("reference", "xla"):
        np.testing.assert_array_equal(hloreduce.compile(formed, backend=backend)(*arrays), expected)
