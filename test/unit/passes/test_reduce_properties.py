"""`tuned` and `xla` give what `reference` gives, over random shapes, axes, types, bodies, inits and special values.

The data is such that no order of evaluation rounds, so results must agree to the bit.
"""

import math
from dataclasses import dataclass

import numpy as np
import pytest
from pass_support import affine, as_region, as_values, assert_same, jax_argmax, program, reduce, run

from hloreduce.ir.attributes import Dense
from hloreduce.ir.types import ELEMENT_TYPES, I32, I64, Kind, TensorType

SIZES = (0, 1, 15, 16, 17, 18, 32, 33, 4095, 4096, 8192, 8193, 16385, 32769)
FLOATS = ("f16", "bf16", "f32", "f32", "f64")
INTEGERS = ("i8", "i16", "i32", "i64", "ui8", "ui16", "ui32", "ui64")
NUMBERS = FLOATS + INTEGERS
UNUSUAL = ("f8E5M2", "f8E4M3FN", "i4", "ui4")


def torch_argmax(b, left, left_index, right, right_index):
    """Another spelling, whose value is IEEE's maximum."""
    left_nan, right_nan = b.compare("NE", left, left), b.compare("NE", right, right)
    tie = b.apply("or", b.compare("EQ", left, right), b.apply("and", left_nan, right_nan))
    index = b.select(b.apply("or", b.compare("GT", left, right), left_nan), left_index, right_index)
    return [b.apply("maximum", left, right), b.select(tie, b.apply("minimum", left_index, right_index), index)]


def last_argmax(b, left, left_index, right, right_index):
    wins = b.compare("GT", left, right)
    return [b.select(wins, left, right), b.select(wins, left_index, right_index)]


#: name: (body, element types, how many inputs, whether the last of them is an iota)
BODIES = {
    "add": ("add", (*NUMBERS, "i1", "complex<f32>", *UNUSUAL), 1, False),
    "multiply": ("multiply", (*NUMBERS, "i1"), 1, False),
    "maximum": ("maximum", (*NUMBERS, *FLOATS, "i1", "complex<f32>", *UNUSUAL), 1, False),
    "minimum": ("minimum", (*NUMBERS, *FLOATS, "i1"), 1, False),
    "and": ("and", (*INTEGERS, "i1"), 1, False),
    "or": ("or", (*INTEGERS, "i1"), 1, False),
    "xor": ("xor", (*INTEGERS, "i1"), 1, False),
    "subtract": ("subtract", NUMBERS, 1, False),
    "first": (lambda b, left, right: [left], NUMBERS, 1, False),
    "last_nonzero": (lambda b, left, right: [b.select(b.compare("NE", right, 0), right, left)], NUMBERS, 1, False),
    "greater": (lambda b, left, right: [b.select(b.compare("GT", left, right), left, right)], NUMBERS, 1, False),
    "absmax": (lambda b, *xs: [b.apply("maximum", *(b.apply("abs", x) for x in xs))], FLOATS, 1, False),
    "add_one": (lambda b, left, right: [b.apply("add", b.apply("add", left, right), 1)], NUMBERS, 1, False),
    "sum_and_min": (lambda b, s, m, t, n: [b.apply("add", s, t), b.apply("minimum", n, m)], NUMBERS, 2, False),
    "affine": (affine, INTEGERS, 2, False),
    "argmax": (jax_argmax("GT"), (*NUMBERS, *FLOATS, "i1"), 2, True),
    "argmin": (jax_argmax("LT"), (*NUMBERS, *FLOATS), 2, True),
    "argmax_of_pairs": (jax_argmax("GT"), NUMBERS, 2, False),
    "torch_argmax": (torch_argmax, NUMBERS, 2, True),
    "last_argmax": (last_argmax, NUMBERS, 2, True),
}


def draw_values(random, shape, element, name):
    if element.kind is Kind.BOOL:
        return random.random(shape) < random.choice([0.001, 0.5, 0.999])
    if element.kind in Kind.INTEGER:
        wide = random.integers(-(2**63), 2**63, shape) >> random.choice([0, 32, 62])
        return np.asarray(wide | (name in ("multiply", "affine"))).astype(element.dtype)
    if element.kind is Kind.COMPLEX:
        return np.asarray(random.integers(-2, 3, shape) + 1j * random.integers(-2, 3, shape)).astype(element.dtype)
    pools = [[1, -1]] if name == "multiply" else [[-3, -1, -0.0, 0.0, 2, 3], [-0.0], [0.0, -0.0, -1], [0.0, -0.0, 1]]
    values = np.asarray(random.choice(pools[random.integers(len(pools))], shape), np.float64)
    special = random.random(shape) < random.choice([0, 0, 0.001, 0.2])
    return np.where(special, random.choice([np.nan, -np.nan, np.inf, -np.inf, -0.0], shape), values).astype(
        element.dtype
    )


def draw_shape(random):
    shape = [int(size) for size in random.choice([1, 1, 2, 2, 3, 4, 5, 7], random.integers(0, 9))]
    if shape and random.random() < 0.6:
        shape[random.integers(len(shape))] = int(random.choice(SIZES))
    while math.prod(shape) > 70_000:
        shape[max(range(len(shape)), key=lambda axis: shape[axis] * (shape[axis] < 15))] = 1
    return tuple(shape)


def draw_window(random, shape):
    """The attributes of a `reduce_window`, and the shape of its result."""
    rank = len(shape)
    sizes, strides, dilations, bases = (
        tuple(random.choice(choices, rank).tolist()) for choices in ([1, 2, 3, 5], [1, 2, 3], [1, 1, 2], [1, 1, 1, 2])
    )
    padding = random.choice([0, 0, 0, 1, 2, -1], (rank, 2)) * (np.array(shape) > 1).reshape(-1, 1)
    lengths = [max((n - 1) * base + 1, 0) + sum(pads) for n, base, pads in zip(shape, bases, padding, strict=True)]
    rows = zip(lengths, sizes, dilations, strides, strict=True)
    result = tuple(int(max((n - (size - 1) * dilation - 1) // stride + 1, 0)) for n, size, dilation, stride in rows)
    attributes = {"window_dimensions": sizes, "window_strides": strides, "window_dilations": dilations}
    return {**attributes, "base_dilations": bases, "padding": Dense.of(padding, I64)}, result


@dataclass
class Case:
    name: str
    inputs: list
    inits: list
    constant_inits: bool
    axes: tuple
    window: tuple | None

    @staticmethod
    def draw(random, name, windowed):
        _, types, count, has_iota = BODIES[name]
        element = ELEMENT_TYPES[random.choice(types)]
        shape = tuple(random.integers(1, 12, random.integers(1, 4)).tolist()) if windowed else draw_shape(random)
        axes = tuple(int(axis) for axis in random.permutation(len(shape)) if random.random() < 0.6)
        inputs = [draw_values(random, shape, element, name) for _ in range(count - has_iota)]
        inits = [draw_values(random, (), each, name) for each in [element] * len(inputs) + [I32] * has_iota]
        window = draw_window(random, shape) if windowed else None
        return Case(name, inputs, [np.asarray(init) for init in inits], random.random() < 0.5, axes, window)

    def __str__(self):
        return f"{self.name} of {self.inputs[0].dtype}{self.inputs[0].shape}, {self.window or self.axes}, {self.inits}"

    def build(self, b, arguments):
        body, _, _, has_iota = BODIES[self.name]
        inputs, inits = [next(arguments) for _ in self.inputs], [next(arguments) for _ in self.inits]
        if has_iota:
            shape = inputs[0].shape
            inputs.append(b.reshape(b.iota(TensorType((math.prod(shape),), I32), 0), shape))
        inits = self.inits if self.constant_inits else inits
        if self.window is None:
            return reduce(b, body, inputs, inits, self.axes)
        attributes, shape = self.window
        types = [TensorType(shape, value.element) for value in inputs]
        region = as_region(body, [value.element for value in inputs])
        return b.op("stablehlo.reduce_window", inputs + as_values(b, inits, inputs), types, attributes, [region])


def check(cases):
    """One program holds all the cases, because starting XLA's compiler is most of the cost."""
    arrays = [array for case in cases for array in case.inputs + case.inits]
    labels = [str(case) for case in cases for _ in case.inits]

    def body(b, *arguments):
        remaining = iter(arguments)
        return [result for case in cases for result in case.build(b, remaining)]

    module = program(arrays, body)
    expected = run(module, arrays, "reference")
    for backend in ("tuned", "xla"):
        for label, actual, wanted in zip(labels, run(module, arrays, backend), expected, strict=True):
            assert_same(actual, wanted, f"{backend}: {label}")


@pytest.mark.parametrize("seed", range(4))
def test_reduce_agrees_with_the_reference(seed):
    random = np.random.default_rng(seed)
    check([Case.draw(random, name, windowed=False) for name in BODIES])


@pytest.mark.parametrize("seed", range(2))
def test_reduce_window_agrees_with_the_reference(seed):
    random = np.random.default_rng(seed)
    check([Case.draw(random, name, windowed=True) for name in BODIES])
