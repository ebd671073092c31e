"""Segments and selections stay within their buffers, scratch memory included, and give one set of bits."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from guard_support import run_form
from jax import lax
from walk_support import assert_same_bits, forms, fused

import hloreduce
from hloreduce.codegen import cpu
from hloreduce.ir.segments import Segments
from hloreduce.ir.selection import Selection

pytestmark = pytest.mark.cpu

RNG = np.random.default_rng(0)


def wild(length, count):
    anywhere = RNG.integers(-(2**31), 2**31, length, "i4")
    return np.where(RNG.random(length) < 0.2, anywhere, RNG.integers(-1, count + 1, length, "i4"))


def normal(*shape, dtype="f4"):
    return RNG.standard_normal(shape).astype(dtype)


def add(operand, ids, updates):
    numbers = lax.ScatterDimensionNumbers(tuple(range(1, updates.ndim)), (0,), (0,))
    flags = {"indices_are_sorted": True, "unique_indices": operand.dtype == "f4", "mode": "promise_in_bounds"}
    return lax.scatter_add(operand, ids[:, None], updates, numbers, **flags)


def pass_messages(operand, ids, table, rows):
    return add(operand, ids, table.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False))


def at_ranks(x, ranks):
    return jax.vmap(lambda row, at: row.at[at].get(mode="promise_in_bounds", wrap_negative_indices=False))(
        jnp.sort(x), ranks
    )


CASES = {
    "scalars": (add, normal(31), np.sort(wild(140003, 31)), normal(140003)),
    "few_scalars": (add, normal(70001, dtype=jnp.bfloat16), wild(15, 70001), normal(15, dtype=jnp.bfloat16)),
    "short_rows": (add, normal(17, 3), wild(1001, 17), normal(1001, 3)),
    "messages": (pass_messages, normal(999, 37), wild(4097, 999), normal(50, 37), wild(4097, 50)),
    "scalar_messages": (pass_messages, normal(9), wild(4097, 9), normal(50), wild(4097, 50)),
    "top_k": (lambda x: lax.top_k(x, 40), np.stack([normal(4099), np.zeros(4099, "f4"), np.full(4099, -np.nan, "f4")])),
    "short_top_k": (lambda x: lax.top_k(x, 2), normal(99, 7)),
    "last": (lambda x: jnp.sort(x, descending=True)[:, :3], normal(3, 2049)),
    "ranks": (at_ranks, normal(3, 101), wild(15, 101).reshape(3, 5)),
    "sampled_ranks": (at_ranks, normal(1, 32769), wild(8, 32769)[None]),
    "sorted_ranks": (at_ranks, normal(2, 1001), wild(60, 1001).reshape(2, 30)),
}


@pytest.mark.parametrize("name", CASES)
def test_kernels_stay_in_their_buffers(name):
    function, *arguments = CASES[name]
    module = fused(function, *arguments, first="form-all-selections")
    (form,), body = forms(module, Segments | Selection), module.functions[0].body
    inputs = hloreduce.Module(
        (hloreduce.ir.nodes.Function("main", hloreduce.ir.Region(body.arguments, body.ops, form.sources)),)
    )
    given = jax.tree.leaves(hloreduce.compile(inputs, backend="reference")(*arguments))
    arrays, host = dict(zip(form.sources, map(np.asarray, given), strict=True)), cpu.Cpu.host()
    narrow = cpu.Cpu(host.triple, "x86-64-v3") if "+avx512f" in host.features else host
    first, *others = (run_form(form, arrays, *way) for way in ((host, False), (host, True), (narrow, True)))
    for other in others:
        for actual, expected in zip(other, first, strict=True):
            assert_same_bits(actual, expected)
    right = jax.tree.leaves(hloreduce.compile(module, backend="reference")(*arguments))[0]
    np.testing.assert_allclose(first[0].astype("f8").ravel(), np.asarray(right, "f8").ravel(), rtol=2e-7)
