"""Small programs for the tests of the passes, and the ways to run them."""

import warnings

import numpy as np

import hloreduce
from hloreduce.ir.builder import build_region
from hloreduce.ir.diagnostics import ProgramWarning
from hloreduce.ir.nodes import Function, Module
from hloreduce.ir.types import ELEMENT_OF_DTYPE, TensorType, scalar

BACKENDS = ("tuned", "xla", "reference")


def type_of(array):
    return TensorType(array.shape, ELEMENT_OF_DTYPE[array.dtype])


def program(arrays, body):
    """The module whose @main takes `arrays` and returns `body(builder, *arguments)`."""
    return Module((Function("main", build_region(map(type_of, arrays), body)),))


def reduce(builder, body, inputs, inits, axes, elements=None):
    """A `stablehlo.reduce`. `body` is the name of an op, or a function of a builder and two states."""
    elements = elements or [value.element for value in inputs]
    shape = tuple(size for axis, size in enumerate(inputs[0].shape) if axis not in axes)
    types = [TensorType(shape, element) for element in elements]
    operands = [*inputs, *as_values(builder, inits, inputs)]
    return builder.op("stablehlo.reduce", operands, types, {"dimensions": tuple(axes)}, [as_region(body, elements)])


def as_values(builder, inits, inputs):
    pairs = zip(inits, inputs, strict=True)
    return [init if hasattr(init, "tensor") else builder.constant(init, x.element) for init, x in pairs]


def as_region(body, elements):
    function = (lambda b, left, right: [b.apply(body, left, right)]) if isinstance(body, str) else body
    return build_region([scalar(element) for element in elements] * 2, function)


def jax_argmax(direction):
    """The body that JAX prints for argmax ("GT") and argmin ("LT")."""

    def body(b, left, left_index, right, right_index):
        wins = b.apply("or", b.compare(direction, left, right), b.compare("NE", left, left))
        tie = b.apply("and", b.compare("EQ", left, right), b.compare("LT", left_index, right_index))
        return [b.select(wins, left, right), b.select(b.apply("or", wins, tie), left_index, right_index)]

    return body


def affine(b, scale, shift, later_scale, later_shift):
    """Composing maps `x -> scale * x + shift`: associative on integers, and far from commutative."""
    moved = b.apply("multiply", shift, later_scale)
    return [b.apply("multiply", scale, later_scale), b.apply("add", moved, later_shift)]


def run(module, arrays, backend):
    """The results, as a list of NumPy arrays. Warnings of broken bodies are not shown."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ProgramWarning)
        results = hloreduce.compile(module, backend=backend)(*arrays)
    return [np.asarray(result) for result in (results if isinstance(results, tuple) else [results])]


def assert_same(actual, expected, label=""):
    """Equal in type, shape and value. Zeros must have the same sign; any NaN will do for another."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), label
    if actual.dtype.kind in "biuc":
        np.testing.assert_array_equal(actual, expected, err_msg=label)
    else:
        actual, expected = actual.astype(np.float64), expected.astype(np.float64)
        np.testing.assert_array_equal(actual, expected, err_msg=label)
        zeros = expected == 0
        np.testing.assert_array_equal(np.signbit(actual[zeros]), np.signbit(expected[zeros]), err_msg=label)
