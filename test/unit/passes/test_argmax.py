"""The argmax and argmin of torch-mlir and TensorFlow: the left fold's answer, without the fold."""

import numpy as np
import pytest

import hloreduce
from hloreduce import ir

pytestmark = pytest.mark.filterwarnings("ignore:.*not associative")


def program(shape, axis, element="f32", direction="GE", init="0xFF800000"):
    whole, kept = ("".join(f"{size}x" for size in sizes) for sizes in (shape, np.delete(shape, axis)))
    x, i, truth = f"tensor<{element}>", "tensor<i64>", "tensor<i1>"
    return hloreduce.parse(f"""
    func.func @main(%x: tensor<{whole}{element}>) -> (tensor<{kept}{element}>, tensor<{kept}i64>) {{
      %init = stablehlo.constant dense<{init}> : {x}
      %zero = stablehlo.constant dense<0> : {i}
      %iota = stablehlo.iota dim = {axis} : tensor<{whole}i64>
      %r:2 = stablehlo.reduce(%x init: %init), (%iota init: %zero) across dimensions = [{axis}]
        : (tensor<{whole}{element}>, tensor<{whole}i64>, {x}, {i}) -> (tensor<{kept}{element}>, tensor<{kept}i64>)
        reducer(%a: {x}, %b: {x}) (%i: {i}, %j: {i}) {{
        %keep = stablehlo.compare {direction}, %a, %b : ({x}, {x}) -> {truth}
        %tie = stablehlo.compare EQ, %a, %b : ({x}, {x}) -> {truth}
        %value = stablehlo.select %keep, %a, %b : {truth}, {x}
        %lower = stablehlo.minimum %i, %j : {i}
        %chosen = stablehlo.select %keep, %i, %j : {truth}, {i}
        %index = stablehlo.select %tie, %lower, %chosen : {truth}, {i}
        stablehlo.return %value, %index : {x}, {i}
      }}
      return %r#0, %r#1 : tensor<{kept}{element}>, tensor<{kept}i64>
    }}""")


@pytest.mark.parametrize(
    ("shape", "axis", "element", "direction", "init"),
    [
        ((600, 1), 1, "f32", "GE", "0xFF800000"),
        ((600, 3), 1, "f32", "LE", "0x7F800000"),
        ((17, 300), 0, "f64", "GE", "1.0"),
        ((5, 33, 40), 1, "bf16", "LE", "0x7FC0"),
        ((40, 4097), 1, "f32", "GE", "0xFF800000"),
    ],
)
def test_two_stages_give_the_left_fold(shape, axis, element, direction, init):
    module, random = program(shape, axis, element, direction, init), np.random.default_rng(0)
    formed = hloreduce.run_passes(module, "tuned")
    assert {order for op in formed.walk() if "orders" in op.attributes for order in op.attributes["orders"].items} == {
        "any"
    }
    x = random.choice([-np.inf, -1, -0.0, 0.0, 1, np.inf], shape)
    x = np.where(random.random(shape) < 0.5, x, random.standard_normal(shape))
    x[random.random(shape) < 0.7 / shape[axis]] = np.nan
    x = x.astype(ir.ELEMENT_TYPES[element].dtype)
    expected = hloreduce.compile(module, backend="reference").fetch(x)
    assert [each.tobytes() for each in hloreduce.compile(formed).fetch(x)] == [each.tobytes() for each in expected]


def test_a_body_with_another_rule_for_zeros_stays():
    module = program((4, 50), 1, direction="GT")
    assert hloreduce.run_passes(module, "form-argmax") == module
