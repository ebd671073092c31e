"""Programs for a GPU: they hold no CPU kernel, and run where their arguments live."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import hloreduce
from hloreduce.ir.named_op import COMBINING

SUMS = ["sum", "mean", "norm1", "norm2", "sum_square", "var"]
X = np.random.default_rng(0).standard_normal((5, 300), np.float32)


def custom_calls(function, platform):
    text = jax.jit(function).trace(X).lower(lowering_platforms=(platform,)).as_text()
    assert "hloreduce.reduc" not in text
    return re.findall(r"custom_call @([\w.]+)", text)


@pytest.mark.parametrize(("kind", "exact"), [(kind, False) for kind in COMBINING] + [(kind, True) for kind in SUMS])
def test_no_kind_leaves_a_cpu_kernel_in_a_program_for_cuda(kind, exact):
    assert custom_calls(lambda x: hloreduce.reduce(x, kind, 1, exact=exact), "cuda") == []


def test_the_same_program_has_kernels_only_on_a_cpu():
    function = hloreduce.jit(lambda x: jnp.argmax(x, 1))
    assert custom_calls(function, "cuda") == custom_calls(function, "rocm") == []
    assert custom_calls(function, "cpu") != []


@pytest.mark.gpu
def test_a_call_runs_where_its_arguments_live(device):
    module = hloreduce.parse(jax.jit(lambda x: x.max(1)).lower(X).as_text())
    functions = hloreduce.compile(module), hloreduce.jit(lambda x: x.max(1)), lambda x: hloreduce.reduce(x, "max", 1)
    for home in (device, jax.local_devices(backend="cpu")[0]):
        x = jax.device_put(X, home)
        for function in functions:
            with jax.transfer_guard("disallow"):
                result = function(x)
            assert result.devices() == {home}
            np.testing.assert_array_equal(result, X.max(1))


@pytest.mark.gpu
def test_a_named_device_draws_the_arguments_to_it(device):
    module = hloreduce.parse(jax.jit(lambda x: x.max(1)).lower(X).as_text())
    host = jax.local_devices(backend="cpu")[0]
    assert hloreduce.compile(module, device="gpu")(jax.device_put(X, host)).devices() == {device}
    assert hloreduce.compile(module, device="cpu")(jax.device_put(X, device)).devices() == {host}
    assert ": on a GPU it keeps" in hloreduce.compile(module, device="gpu").explain()
