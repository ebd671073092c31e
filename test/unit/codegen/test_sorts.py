"""Whole sorts, against NumPy's stable sort. Kernels run between pages that nothing may touch."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from guard_support import run_form
from jax import lax
from order_support import rows_of_every_kind, stable_order
from walk_support import assert_same_bits, forms, fused, on_engines

import hloreduce
from hloreduce import stats
from hloreduce.codegen import cpu
from hloreduce.codegen.cpu.ordering import quicksort
from hloreduce.codegen.cpu.plan.build import plan_form
from hloreduce.ir.sort import Sort

pytestmark = [pytest.mark.cpu, pytest.mark.usefixtures("x64")]

RNG = np.random.default_rng(0)


def target_of(level):
    host = replace(cpu.Cpu.host(), threads=3)
    return replace(host, cpu="x86-64-v3", features="") if level == "narrow" and "+avx512f" in host.features else host


def run_kernel(function, arrays, level, method):
    module = fused(function, *arrays)
    (form,), target = forms(module, Sort), target_of(level)
    assert cpu.choose_schedule(form, target).method == method
    given = dict(zip(module.functions[0].body.arguments, arrays, strict=True))
    results, again = (run_form(form, given, target, at_end) for at_end in (False, True))
    for result, other in zip(results, again, strict=True):
        assert_same_bits(result, other)
    return results


def order_along(x, axis, descending):
    x = np.moveaxis(x, axis, -1)
    order = x.shape[-1] - 1 - stable_order(x[..., ::-1])[..., ::-1] if descending else stable_order(x)
    return np.moveaxis(order, -1, axis)


def shaped(length, dtype, axis):
    rows = rows_of_every_kind(length, "u1") % 2 == 1 if dtype == "?" else rows_of_every_kind(length, dtype)
    rows = np.concatenate([rows, rows[:9, ::-1]]) if length < 5000 else rows
    return np.ascontiguousarray(rows.T) if axis == 0 else rows


SHAPES = [
    (2, "f4", 1, "across", "host"),
    (7, jnp.bfloat16, 1, "across", "narrow"),
    (8, "?", 1, "across", "host"),
    (23, "f4", 0, "across", "host"),
    (100, "u2", 0, "across", "narrow"),
    (411, "f4", 0, "across", "host"),
    (4099, "f4", 0, "columns", "host"),
    (1031, "f8", 0, "columns", "narrow"),
    (9, "f8", 1, "rows", "host"),
    (33, "f2", 1, "rows", "narrow"),
    (128, "i8", 1, "rows", "host"),
    (257, "f4", 1, "rows", "host"),
    (3001, "f8", 1, "rows", "narrow"),
    (2500, "i4", 1, "rows", "narrow"),
    (20001, "u8", 0, "rows", "host"),
    (70001, "f4", 1, "pieces", "host"),
    (65539, "f4", 1, "pieces", "narrow"),
    (40003, "f8", 1, "pieces", "narrow"),
]


@pytest.mark.parametrize(("length", "dtype", "axis", "method", "level"), SHAPES)
def test_sort(length, dtype, axis, method, level):
    x, descending = shaped(length, dtype, axis), length % 4 == 3
    (found,) = run_kernel(lambda x: jnp.sort(x, axis, descending=descending), [x], level, method)
    expected = np.take_along_axis(x, order_along(x, axis, False), axis)
    assert_same_bits(found, np.flip(expected, axis) if descending else expected)


@pytest.mark.parametrize(("length", "dtype", "axis", "method", "level"), SHAPES)
def test_argsort(length, dtype, axis, method, level):
    x, descending = shaped(length, dtype, axis), length % 4 == 1
    (found,) = run_kernel(lambda x: jnp.argsort(x, axis, descending=descending), [x], level, method)
    np.testing.assert_array_equal(found, order_along(x, axis, descending))


@pytest.mark.parametrize(("length", "dtype", "rows"), [(140001, "i1", 1), (70003, "?", 2), (270001, jnp.bfloat16, 1)])
def test_narrow_keys_are_counted(length, dtype, rows):
    x = shaped(length // 10, dtype, 1).reshape(rows, -1) if dtype != "?" else RNG.random((rows, length)) < 0.3
    (found,) = run_kernel(jnp.sort, [x], "host", "count")
    assert_same_bits(found, np.take_along_axis(x, stable_order(x), 1))


@pytest.mark.parametrize(
    ("shape", "axis", "dtypes", "method"),
    [
        ((3, 40, 21), 1, ("?", "i1", "f2"), "across"),
        ((70, 19), 0, ("i8", "f4"), "columns"),
        ((5, 300), 0, ("f8", "i8"), "rows"),
        ((1, 50001), 1, ("u1", "f4", "i8", "f8"), "pieces"),
    ],
)
def test_several_keys_with_payloads(shape, axis, dtypes, method):
    def key(dtype):
        """Wide keys come in clusters that only their last bits tell apart."""
        near = RNG.integers(-2, 3, shape)
        return (near + RNG.integers(-1, 2, shape) * 2 ** (62 if dtype == "i8" else 51) * (dtype[-1] == "8")).astype(
            dtype
        )

    keys, payloads = list(map(key, dtypes)), [RNG.standard_normal(shape).astype(jnp.bfloat16), RNG.random(shape) < 0.5]
    found = run_kernel(lambda *xs: lax.sort(xs, axis, num_keys=len(keys)), keys + payloads, "host", method)
    order = np.lexsort(keys[::-1], axis)
    for result, x in zip(found, keys + payloads, strict=True):
        assert_same_bits(result, np.take_along_axis(x, order, axis))


def test_the_worst_pivots_cost_only_a_few_passes(monkeypatch):
    """Each sample is the first word of its part. With no guard, this order would recurse until the stack ran out."""
    monkeypatch.setattr(quicksort, "_GOLDEN", 0)
    x = np.tile(np.arange(300_000, dtype="i8")[::-1], (3, 1))
    x[1], x[2, ::2] = x[1] << 40, 7
    assert_same_bits(run_kernel(jnp.sort, [x], "host", "rows")[0], np.sort(x))


@pytest.mark.parametrize(
    ("shape", "axis", "dtype"),
    [((1 << 22,), 0, "u1"), ((1 << 21,), 0, "f2"), ((2, 1 << 20), 1, "f4"), ((1 << 17, 17), 0, "f8")],
)
@pytest.mark.parametrize("function", [jnp.sort, jnp.argsort])
def test_scratch_is_at_most_twice_the_operands(function, shape, axis, dtype):
    x, target = jax.ShapeDtypeStruct(shape, dtype), target_of("host")
    (form,) = forms(fused(lambda x: function(x, axis), x), Sort)
    work = plan_form(form, target).steps[0].work
    operands = x.size * (x.dtype.itemsize + 4 * (function is jnp.argsort))
    assert work.scratch_bytes + target.threads * work.local_bytes <= 2 * operands + (1 << 16)


def test_every_engine_gives_the_form_one_meaning():
    x, y = shaped(40, "f4", 1), RNG.integers(0, 3, (19, 40), "u1")
    x = np.where(np.abs(x) < 1e-37, np.copysign(0, x), x).astype("f4")  # XLA takes a subnormal for zero

    def orders(x, y):
        return jnp.argsort(x, descending=True), jnp.lexsort((x, y)), jnp.argsort(y.reshape(-1, 10).T, 0)

    expected = order_along(x, 1, True), np.lexsort((x, y)), order_along(y.reshape(-1, 10).T, 0, False)
    module = fused(orders, x, y)
    assert len(forms(module, Sort)) == 3
    for backend, results in on_engines(module, x, y):
        for result, order in zip(results, expected, strict=True):
            np.testing.assert_array_equal(result, order, backend)


def neighbours(x):
    points = x.reshape(-1, 3).round(1)
    return jnp.argsort(jnp.abs(points[:, None] - points[None]).max(-1), 1)


PROGRAMS = {
    "unique": lambda x: jnp.unique(x.round(1), return_inverse=True, return_counts=True, size=99),
    "permutation": lambda x: jax.random.permutation(jax.random.key(1), x),
    "ranks": lambda x: jnp.argsort(jnp.argsort(x)),
    "neighbours": neighbours,
    "top_half": lambda x: lax.top_k(x, 300),
    "subnormals_tie_with_zero": lambda x: (jnp.sort(x), jnp.argsort(x)),
    "gradient": jax.grad(lambda x: jnp.sort(x) @ jnp.arange(len(x), dtype=x.dtype)),
    "in_a_loop": lambda x: lax.scan(lambda c, row: (jnp.sort(row - c), c), x[:100], x.reshape(-1, 100))[1],
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_programs_give_what_jax_gives(name):
    function, x = PROGRAMS[name], RNG.standard_normal(600).astype("f4")
    x[::7] *= np.float32(1e-41)
    assert forms(fused(function, x), Sort)
    for found, expected in zip(*(jax.tree.leaves(jit(function)(x)) for jit in (hloreduce.jit, jax.jit)), strict=True):
        assert_same_bits(found, expected)


@pytest.mark.parametrize("length", [5, 500])
def test_a_file_orders_subnormals_by_their_values(length):
    x = RNG.permutation(np.arange(length, dtype="u4")).view("f4")
    module = hloreduce.parse(jax.jit(jnp.argsort).lower(x).as_text())
    np.testing.assert_array_equal(hloreduce.compile(module)(x), np.argsort(x.view("u4")))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_many_quantiles_sort_once(dtype):
    x, q = RNG.standard_normal((1460, 20)).round(2).astype(dtype), np.linspace(0, 1, 101)
    expected = np.quantile(x.astype("f8"), q, 0)

    def quantiles(x):
        return jnp.quantile(x, q, 0)

    assert len(forms(fused(quantiles, x), Sort)) == 1
    for found in (hloreduce.jit(quantiles)(x), hloreduce.reduce(x, "quantile", 0, q=q), stats.nanquantile(x, q, 0)):
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-6)
