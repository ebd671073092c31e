"""Our verifier against jaxlib's, on valid ops in which a number or an element type has been changed at random."""

import random
import re

import pytest
from jaxlib.mlir import ir

import hloreduce
from hloreduce.syntax.jaxlib_bridge import new_context

ADD = "{^bb0(%p: tensor<f32>, %q: tensor<f32>): stablehlo.return %p : tensor<f32>}"
LESS = """{^bb0(%p: tensor<f32>, %q: tensor<f32>):
  %less = stablehlo.constant dense<true> : tensor<i1>  stablehlo.return %less : tensor<i1>}"""
QUANTIZED = "!quant.uniform<i8:f32, 0.5>"

#: For each op, what follows its operands, and the types of those and of its result. `xf32` is a scalar.
VALID = {
    "concatenate": ("{dimension = 1}", "2x3xf32 2x1xf32 2x4xf32"),
    "pad": (
        "{edge_padding_low = array<i64: 1, -1>, edge_padding_high = array<i64: 0, 2>, "
        "interior_padding = array<i64: 1, 0>}",
        "2x3xf32 xf32 4x4xf32",
    ),
    "dynamic_slice": ("{slice_sizes = array<i64: 1, 3>}", "2x3xf32 xi32 xi32 1x3xf32"),
    "dynamic_update_slice": ("", "2x3xf32 1x3xf32 xi32 xi32 2x3xf32"),
    "sort": (f"({LESS}) {{dimension = 1}}", "2x3xf32 2x3xf32"),
    "gather": (
        "{dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [1], "
        "operand_batching_dims = [0], start_indices_batching_dims = [1], start_index_map = [2, 1], "
        "index_vector_dim = 2>, slice_sizes = array<i64: 1, 1, 2>}",
        "3x2x4xf32 1x3x2xi32 1x2x3xf32",
    ),
    "scatter": (
        f"({ADD}) {{scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1], "
        "inserted_window_dims = [1], input_batching_dims = [0], scatter_indices_batching_dims = [1], "
        "scatter_dims_to_operand_dims = [2, 1], index_vector_dim = 2>}",
        "3x2x4xf32 1x3x2xi32 1x2x3xf32 3x2x4xf32",
    ),
    "select_and_scatter": (
        f"({LESS}, {ADD}) {{window_dimensions = array<i64: 1, 3>, window_strides = array<i64: 1, 2>, "
        "padding = dense<[[0, 0], [1, 0]]> : tensor<2x2xi64>}",
        "2x4xf32 2x2xf32 xf32 2x4xf32",
    ),
    "dot_general": (
        "{dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = [0], rhs_batching_dimensions = [1], "
        "lhs_contracting_dimensions = [2], rhs_contracting_dimensions = [0]>}",
        "2x1x3xf32 3x2x4xf32 2x1x4xf32",
    ),
    "convolution": (
        "{dimension_numbers = #stablehlo.conv<[b, 0, f]x[0, i, o]->[b, 0, f]>, window_strides = array<i64: 2>, "
        "padding = dense<[[1, 0]]> : tensor<1x2xi64>, lhs_dilation = array<i64: 1>, rhs_dilation = array<i64: 2>, "
        "feature_group_count = 2, batch_group_count = 1}",
        "2x4x2xf32 2x1x4xf32 2x2x4xf32",
    ),
}
NUMBER = re.compile(r"(?<=[ \[<x])-?\d(?=[,\]>x}])")
ELEMENT = re.compile(r"(?<=[<x])(f32|i32)")


def changed(text, rng):
    if rng.random() < 0.25:
        new, old = rng.choice(["f64", "bf16", "i8", "ui32", "i1", QUANTIZED]), rng.choice(["f32", "i32"])
        share = rng.choice([0.3, 1])
        return ELEMENT.sub(lambda match: new if match[0] == old and rng.random() < share else match[0], text)
    at = rng.choice(list(NUMBER.finditer(text)))
    choices = ["?", "0", "1", "2", "4", "1x2"] if text[at.end()] == "x" else ["-1", "0", "1", "2", "3", "0, 1"]
    return text[: at.start()] + rng.choice(choices) + text[at.end() :]


def function(name, text):
    rest, _, types = text.partition("|")
    *operands, result = (f"tensor<{each}>" for each in types.strip().replace(", ", ",").split())
    names = [f"%x{n}" for n in range(len(operands))]
    return f"""func.func @f({", ".join(map("{}: {}".format, names, operands))}) {{
      %y = "stablehlo.{name}"({", ".join(names)}) {rest} : ({", ".join(operands)}) -> {result}
      return
    }}"""


def refusal(parse, text, kind):
    try:
        parse(text)
    except kind as error:
        return str(error)


@pytest.mark.parametrize("name", VALID)
def test_we_take_what_jaxlib_takes(name):
    rng, context, verdicts = random.Random(name), new_context(), set()
    for trial in range(150):
        text = valid = "{}| {}".format(*VALID[name])
        for _ in range(trial % 3):
            text = changed(text, rng)
        # jaxlib lets the floats of a scatter's body differ in width in ways that the specification does not.
        may_be_stricter = "scatter" in name and ELEMENT.findall(text) != ELEMENT.findall(valid)
        text = function(name, text).replace("<x", "<")
        ours = refusal(hloreduce.parse, text, hloreduce.Error)
        theirs = refusal(lambda text: ir.Module.parse(text, context), text, ir.MLIRError)
        verdicts.add(ours is None)
        assert bool(ours) == bool(theirs) or (ours and may_be_stricter), f"{text}\n{ours or theirs}"
    assert verdicts == {True, False}
