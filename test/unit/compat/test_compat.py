"""The MIOpen and ACL adapters: a sample of each library's grid, and each convention in which it differs from ours."""

import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from hloreduce import Error
from hloreduce.compat import acl, miopen

TOOLS = Path(__file__).resolve().parents[3] / "tools"
NAN, INF = math.nan, math.inf
MOST = float(np.finfo(np.float32).max)


def bits(values):
    """f32 values as text, in which NaN equals NaN and the zeros differ."""
    return str(np.asarray(values, np.float32).ravel().tolist())


@pytest.mark.parametrize("tool", ["miopen_grid.py", "acl_grid.py"])
def test_a_sample_of_the_grid(tool):
    done = subprocess.run([sys.executable, TOOLS / tool, "--small", "--sample=30"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "30 of 30 cases pass\n"), done.stderr


ROWS = np.array([[1, NAN, 3, NAN], [NAN] * 4, [-INF] * 4, [INF] * 4, [-0.0, 0, 0, 0], [2, -7, 7, -7]], np.float32)


@pytest.mark.parametrize(
    ("op", "propagate_nan", "values", "indices"),
    [
        ("max", False, [3, -MOST, -MOST, INF, -0.0, 7], [2, 0, 0, 0, 0, 2]),
        ("max", True, [NAN, NAN, -MOST, INF, -0.0, 7], [3, 3, 0, 0, 0, 2]),
        ("min", False, [1, MOST, -INF, MOST, -0.0, -7], [0, 0, 0, 0, 0, 1]),
        ("amax", False, [3, 0, INF, INF, 0, 7], [2, 0, 0, 0, 0, 1]),
    ],
)
def test_miopen_starts_finite_and_reports_the_last_nan(op, propagate_nan, values, indices):
    actual, positions = miopen.reduce_tensor(ROWS, (6, 1), op, propagate_nan=propagate_nan, indices=True)
    assert bits(actual) == bits(values)
    assert (positions.dtype, positions.shape, np.ravel(positions).tolist()) == (np.int32, (6, 1), indices)


def test_miopen_sums_keep_nan_and_have_no_indices():
    values, indices = miopen.reduce_tensor(ROWS, (6, 1), "add", indices=True)
    assert (bits(values), indices) == (bits([NAN, NAN, -INF, INF, 0, -5]), None)


def test_miopen_holds_alpha_in_f32():
    assert float(miopen.reduce_tensor(np.ones(1), (1,), "add", alpha=0.1)[0]) == float(np.float32(0.1))


@pytest.mark.parametrize(
    ("shape", "out_shape", "options", "message"),
    [
        ((1,) * 7, (1,) * 7, {}, "expected 1 to 6 axes"),
        ((2, 3), (1,), {}, "expected 2 lengths"),
        ((2, 3), (1, 2), {}, "length 2 on axis 1; expected 1 or 3"),
        ((2, 3), (2, 3), {}, "expected a length of 1"),
        ((2, 3), (2, 1), {"op": "sum"}, "op is 'sum'; expected one of 'add'"),
        ((2, 3), (2, 1), {"comp_type": np.int32}, "comp_type is int32"),
        ((2, 3), (2, 1), {"alpha": "half"}, "alpha is 'half'"),
        ((2, 3), (2, 1), {"alpha": 1e300}, "expected a number that float32 can hold"),
        ((2, 3), (2, 1), {"beta": 1, "prior": np.ones(2)}, r"prior must be an array of shape \(2, 1\)"),
    ],
)
def test_miopen_refusals(shape, out_shape, options, message):
    with pytest.raises(Error, match=message):
        miopen.reduce_tensor(np.ones(shape, np.float32), out_shape, **{"op": "add", **options})


@pytest.mark.parametrize(
    ("input_shape", "output_shape", "axes", "keep_dims", "reason"),
    [
        ((27, 3, 16, 2), (27, 3, 1, 2), [4], True, "axis 4 is out of range for rank 4"),
        ((27, 3, 16, 2), (27, 3, 1, 2), [0, 2], True, r"expected \(1, 3, 1, 2\)"),
        ((32, 16, 16, 2), (32, 16, 1, 2), [2], True, None),
        ((228, 19, 2, 2), (19,), [3, 2, 0], False, None),
        ((228, 19, 2, 1), (19,), [3, 2, 0], False, "axis 3 is out of range for rank 3"),
        ((4, 5, 6), (4, 5), [-1], True, None),
        ((4, 5), (1,), [0, 1], False, None),
        ((4, 5), None, [], False, "axes is empty"),
        ((2, 2, 2, 2, 2), (2, 2, 2, 2), [4], False, "expected at most 3"),
    ],
)
def test_acl_validation(input_shape, output_shape, axes, keep_dims, reason):
    if reason is None:
        assert acl.validate_reduce_mean(input_shape, output_shape, axes, keep_dims) is None
    else:
        with pytest.raises(Error, match=reason):
            acl.validate_reduce_mean(input_shape, output_shape, axes, keep_dims)


def test_acl_counts_axes_from_the_innermost():
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    assert acl.reduction_operation(x, 0, "sum").tolist() == [3, 12]
    assert acl.reduction_operation(x, 1, "sum", keep_dims=True).tolist() == [[3, 5, 7]]
    assert acl.reduction_operation(x, 3, "sum_square").tolist() == (x * x).tolist()


def test_acl_keeps_only_a_leading_nan():
    x = np.array([[NAN, 5, 1], [1, NAN, 5], [-INF, NAN, -INF], [-0.0, 0, 0]], np.float32)
    assert bits(acl.reduction_operation(x, 0, "max")) == bits([NAN, 5, -INF, -0.0])
    assert acl.reduction_operation(x, 0, "arg_idx_max", keep_dims=True).tolist() == [0, 2, 0, 0]


def test_acl_truncates_a_mean_of_codes_axis_by_axis():
    assert acl.reduction_operation(np.int8([[1, 2], [-1, -2]]), 0, "mean_sum", quant=(0.5, 5)).tolist() == [1, -1]
    x = np.uint8([[0, 1], [1, 2]])
    assert acl.reduce_mean(x, [0, 1], quant=(0.5, 5), out_quant=(0.5, 5)) == 0


def test_acl_rounds_half_away_before_the_zero_point():
    x = np.int8([[1, 2], [-1, -2], [2, 3]])
    assert acl.reduce_mean(x, [0], quant=(0.5, 0), out_quant=(0.5, 5)).tolist() == [7, 3, 8]


@pytest.mark.parametrize(
    ("dtype", "axis", "op", "quant", "message"),
    [
        (np.float32, 4, "sum", None, "axis is 4; expected 0 to 3"),
        (np.float32, 0, "mean", None, "op is 'mean'; expected one of"),
        (np.float32, 0, "sum", (1.0, 0), "quant is for uint8 or int8"),
        (np.uint8, 0, "sum", None, "needs quant"),
        (np.uint8, 0, "sum", (0.0, 0), "scale of quant"),
        (np.uint8, 0, "sum", (1e-60, 0), "scale of quant is 0.0"),
        (np.uint8, 0, "sum", (10**400, 0), "expected a number that float32 can hold"),
        (np.uint8, 0, "sum", (1.0, -1), "zero point of quant"),
    ],
)
def test_acl_refusals(dtype, axis, op, quant, message):
    with pytest.raises(Error, match=message):
        acl.reduction_operation(np.ones((2, 3), dtype), axis, op, quant=quant)
