"""Checks are evaluated wherever they stand, and a failed one says where and how."""

import numpy as np
import pytest

import hloreduce

pytestmark = pytest.mark.parametrize("backend", ["tuned", "xla", "reference"])

T = "tensor<2xf32>"
EQUAL = f"check.expect_eq %x, %y : {T}"


def compiled(body, backend, helpers=""):
    text = f"func.func @main(%x: {T}, %y: {T}, %n: tensor<i32>) {{\n{body}\nreturn\n}}\n{helpers}"
    executable = hloreduce.compile(hloreduce.parse(text), "main", backend=backend)

    def failure(x, y, n=0):
        try:
            executable(np.float32(x), np.float32(y), np.int32(n))
        except hloreduce.Error as error:
            assert "check failed" in str(error)
            return str(error).splitlines()[0]
        return None

    return failure


def test_a_failure_names_the_place_the_index_and_the_values(backend):
    failure = compiled(f"check.expect_eq %x, %x : {T}\n{EQUAL}", backend)
    assert failure([5, 6], [5, 6]) is None
    message = failure([5, 6.5], [5, 7.5])
    assert message.startswith("<string>:3:1: error:") and all(part in message for part in ("[1]", "6.5", "7.5"))


def test_check_eq_gives_its_verdict(backend):
    text = f"""func.func @main(%x: {T}, %y: {T}) -> tensor<i1> {{
      %same = stablehlo.custom_call @check.eq(%x, %y) : ({T}, {T}) -> tensor<i1>
      return %same : tensor<i1>
    }}"""
    executable = hloreduce.compile(hloreduce.parse(text), backend=backend)
    assert executable(np.float32([1, 2]), np.float32([1, 2.00001]))
    with pytest.raises(hloreduce.Error, match="check failed"):
        executable(np.float32([1, 2]), np.float32([1, 3]))


def test_only_the_branch_that_is_taken_counts(backend):
    far = f"check.expect_close %x, %y, min_ulp_difference = 2, max_ulp_difference = 3 : {T}, {T}"
    branches = ", ".join(f"{{\n{check}\nstablehlo.return %n : tensor<i32>\n}}" for check in (EQUAL, far, ""))
    failure = compiled(f'%r = "stablehlo.case"(%n) ({branches}) : (tensor<i32>) -> tensor<i32>', backend)
    assert failure([1, 1], [1, 1], 0) is None and failure([1, 1], [1, 2], 2) is None
    assert failure([1, 1], [1, 2], 0).startswith("<string>:3:")
    assert failure([1, 1], [1, 1], 1).startswith("<string>:6:")


def loop(body):
    return f"""%zero = stablehlo.constant dense<0> : tensor<i32>
    %one = stablehlo.constant dense<1> : tensor<i32>
    %r:2 = "stablehlo.while"(%zero, %x) ({{
    ^bb0(%i: tensor<i32>, %a: {T}):
      %more = stablehlo.compare LT, %i, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>
      stablehlo.return %more : tensor<i1>
    }}, {{
    ^bb0(%i: tensor<i32>, %a: {T}):
      %second = stablehlo.compare EQ, %i, %one : (tensor<i32>, tensor<i32>) -> tensor<i1>
      %b = stablehlo.select %second, %y, %a : tensor<i1>, {T}
      {body}
      %j = stablehlo.add %i, %one : tensor<i32>
      stablehlo.return %j, %a : tensor<i32>, {T}
    }}) : (tensor<i32>, {T}) -> (tensor<i32>, {T})"""


@pytest.mark.parametrize(
    ("check", "x", "passing", "failing"),
    [
        (f"check.expect_eq %a, %b : {T}", [0, 1], [-0.0, 1], [0, np.nan]),
        (f"check.expect_eq(%a, %b) : {T}", [0, np.nan], [0, np.nan], [-0.0, np.nan]),
        (f"check.expect_almost_eq %a, %b : {T}", [1, np.nan], [1.00005, np.nan], [1.0002, np.nan]),
        (
            f"check.expect_close %a, %b, max_ulp_difference = 1 : {T}, {T}",
            [-1, 0],
            [-1 - 2**-23, -0.0],
            [-1 - 2**-22, 0],
        ),
    ],
)
def test_one_iteration_in_the_middle_of_a_loop_can_fail(backend, check, x, passing, failing):
    failure = compiled(loop(check), backend)
    assert failure(x, passing, 4) is None and failure(x, failing, 0) is None and failure(x, failing, 1) is None
    assert failure(x, failing, 4) is not None


def test_a_check_in_a_callee(backend):
    helper = f"func.func private @same(%x: {T}, %y: {T}) {{\n{EQUAL}\nreturn\n}}"
    failure = compiled(loop(f"func.call @same(%a, %b) : ({T}, {T}) -> ()"), backend, helper)
    assert failure([1, 2], [1, 2], 3) is None and failure([1, 2], [1, 3], 3) is not None


def test_a_check_in_a_comparator_is_made_by_the_reference_alone(backend):
    body = f"""%r = "stablehlo.sort"(%x) ({{
    ^bb0(%a: tensor<f32>, %b: tensor<f32>):
      check.expect_eq %a, %b : tensor<f32>
      %less = stablehlo.compare LT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>
      stablehlo.return %less : tensor<i1>
    }}) {{dimension = 0 : i64}} : ({T}) -> {T}"""
    module = hloreduce.parse(f"func.func @main(%x: {T}) {{\n{body}\nreturn\n}}")
    message = "check failed" if backend == "reference" else "inside 'stablehlo.sort'"
    with pytest.raises(hloreduce.Error, match=f"<string>:4:.*{message}"):
        hloreduce.compile(module, backend=backend)(np.float32([1, 2]))
