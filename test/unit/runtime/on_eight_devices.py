"""Sharded arrays on eight virtual CPU devices. `test_sharding.py` runs this file in a process that has them."""

import functools
import math
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P

import hloreduce
from hloreduce.ir.named_op import COMBINING
from hloreduce.runtime.jax import rewriting

pytestmark = [pytest.mark.cpu, pytest.mark.filterwarnings("error::hloreduce.ir.diagnostics.ProgramWarning")]

DEVICES = np.array(jax.devices("cpu"))
MESH = jax.sharding.Mesh(DEVICES[::-1].reshape(2, 4), ("a", "b"))
X = np.random.default_rng(0).uniform(0.9, 1.1, (8, 1024)).astype(np.float32)
X[:, [300, 700]], X[:, [400, 900]] = 2, 0.5  # ties that lie on different devices


def shard(array, *spec, mesh=MESH):
    return jax.device_put(array, jax.NamedSharding(mesh, P(*spec)))


def collectives(compiled):
    """How many elements each collective of a compiled program leaves on a device."""
    results = re.findall(
        r"= (.*?) (?:all-gather|all-reduce|all-to-all|collective-permute|reduce-scatter)", compiled.as_text()
    )
    shapes = [shape for result in results for shape in re.findall(r"\w\[([\d,]*)\]", result)]
    return [math.prod(int(size) for size in shape.split(",") if size) for shape in shapes]


def run(function, *arrays, most):
    """The results of `function`, none of whose collectives may carry more than `most` elements."""
    compiled = jax.jit(function).lower(*arrays).compile()
    assert max(collectives(compiled), default=0) <= most
    return compiled(*arrays)


def assert_close(actual, expected):
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=2e-5)


def every_kind(x, backend):
    return [hloreduce.reduce(x > 1.5 if kind in ("any", "all") else x, kind, 1, backend=backend) for kind in COMBINING]


@pytest.mark.parametrize(
    ("spec", "shape", "states"),
    [
        ((None, ("a", "b")), (8, 1024), 64),
        ((("a", "b"), None), (8, 1024), 0),
        (("a", "b"), (8, 1024), 16),
        (("a", "b"), (7, 1021), 16),
    ],
    ids=["reduced", "kept", "both", "uneven"],
)
def test_each_kind_moves_only_states(spec, shape, states):
    def function(x):
        part = jax.lax.with_sharding_constraint(x[: shape[0], : shape[1]], jax.NamedSharding(MESH, P(*spec)))
        return every_kind(part, "tuned")

    results = run(function, shard(X, *spec), most=states)
    for result, expected in zip(results, every_kind(X[: shape[0], : shape[1]], "reference"), strict=True):
        assert_close(result, expected)
        if shape == X.shape:
            assert result.sharding.is_equivalent_to(jax.NamedSharding(MESH, P(spec[0])), 1)


@pytest.mark.parametrize("backend", ["tuned", "xla"])
def test_init_counts_once_and_indices_are_global(backend):
    def function(x):
        return jax.lax.reduce(jnp.ones_like(x) + x * 0, 10.0, jax.lax.add, [0, 1]), x.argmax(), x.argmin(1)

    total, flat, rows = run(hloreduce.jit(function, backend=backend), shard(X, "a", "b"), most=16)
    assert (total, flat, rows.tolist()) == (X.size + 10, 300, [400] * 8)


@pytest.mark.parametrize("backend", ["tuned", "xla"])
@pytest.mark.parametrize("spec", [("b", None), ("b", "a")])
def test_a_body_that_is_not_commutative_keeps_its_order(spec, backend):
    def compose(left, right):
        return left[0] * right[0], left[1] * right[0] + right[1]

    def function(scales, shifts):
        return jax.lax.reduce((scales, shifts), (np.uint32(1), np.uint32(0)), compose, [0, 1])[1]

    scales, shifts = np.random.default_rng(1).integers(0, 2**31, (2, 8, 128), np.uint32) * 2 + 1
    expected = 0
    for scale, shift in zip(scales.ravel().tolist(), shifts.ravel().tolist(), strict=True):
        expected = (expected * scale + shift) % 2**32
    result = run(hloreduce.jit(function, backend=backend), shard(scales, *spec), shard(shifts, *spec), most=16)
    assert result.item() == expected


def test_many_results_are_merged_in_shares():
    def last_positive(x):
        return jax.lax.reduce(x, 0.0, lambda left, right: jnp.where(right > 0, right, left), [0])

    x = np.random.default_rng(3).standard_normal((8, 1027), np.float32)
    function = hloreduce.jit(lambda x: (last_positive(x), x.argmax(0), x.var(0)))
    last, indices, variances = run(function, shard(x, ("b", "a")), most=1032)
    assert last.tolist() == [next((each for each in column[::-1] if each > 0), 0) for column in x.T]
    assert indices.tolist() == x.argmax(0).tolist()
    assert_close(variances, x.var(0, dtype=np.float64))


@pytest.mark.parametrize(("spec", "rows", "most"), [(("b", None), 29, 4), (("a", "b"), 32, 128)])
def test_a_body_that_is_not_associative_is_still_a_left_fold(spec, rows, most):
    def function(x):
        part = jax.lax.with_sharding_constraint(x[:rows], jax.NamedSharding(MESH, P(*spec)))
        return jax.lax.reduce(part, np.uint32(5), lambda total, x: 3 * total + x, [0, 1])

    x = np.arange(256, dtype=np.uint32).reshape(32, 8)
    expected = functools.reduce(lambda total, x: (3 * total + x) % 2**32, x[:rows].ravel().tolist(), 5)
    with pytest.warns(UserWarning, match="not associative"):
        assert run(hloreduce.jit(function), shard(x, *spec), most=most).item() == expected


def test_collective_sums_are_exact():
    mesh = jax.sharding.Mesh(np.array(DEVICES), "all")
    x = np.outer([1e30, 1, -1e30, 2, 1e20, 0, -1e20, 4], 2.0 ** np.arange(8)).astype(np.float32)

    @functools.partial(jax.shard_map, mesh=mesh, in_specs=jax.P("all"), out_specs=(jax.P(), jax.P("all")))
    def sums(row):
        return jax.lax.psum(row[0], "all"), jax.lax.psum_scatter(row[0], "all", tiled=True)

    for result in hloreduce.jit(sums, exact=True)(x):
        assert result.tolist() == [7 * 2**n for n in range(8)]


def test_exact_sums_have_the_same_bits_on_any_number_of_devices():
    rng = np.random.default_rng(2)
    half = (rng.standard_normal((2, 4096)) * 2.0 ** rng.integers(-60, 60, (2, 4096))).astype(np.float32)
    x = rng.permuted(np.concatenate([half, -half], 1), axis=1)
    x[:, 0] = 1
    expected = np.float32([math.fsum(row.tolist()) for row in x])
    for count in (1, 2, 4, 8):
        sharded = shard(x, None, "x", mesh=jax.sharding.Mesh(DEVICES[:count], "x"))
        result = run(lambda x: hloreduce.reduce(x, "sum", 1, exact=True), sharded, most=512)
        assert np.asarray(result).tobytes() == expected.tobytes()


def test_eager_calls_take_sharded_arrays_and_keep_wide_types():
    with jax.enable_x64(True):
        x = shard(X.astype(np.float64), "a", "b")
        module = hloreduce.parse(jax.jit(lambda x: x.sum(1)).lower(X.astype(np.float64)).as_text())
    for result in hloreduce.compile(module)(x), hloreduce.reduce(x, "sum", 1):
        np.testing.assert_allclose(result, X.sum(1, dtype=np.float64), rtol=1e-14)
        assert result.sharding.is_equivalent_to(jax.NamedSharding(MESH, P("a")), 1)


@pytest.mark.parametrize("is_current", [False, True])
def test_explicit_meshes_keep_the_kept_axes_sharded(is_current):
    mesh = jax.make_mesh((2, 4), ("a", "b"), (jax.sharding.AxisType.Explicit,) * 2, devices=DEVICES)
    x = shard(X, "a", "b", mesh=mesh)
    module = hloreduce.parse(jax.jit(lambda x: x.max(1)).lower(X).as_text())
    functions = hloreduce.compile(module), hloreduce.jit(lambda x: x.max(1)), lambda x: hloreduce.reduce(x, "max", 1)
    with jax.set_mesh(mesh if is_current else None):
        for function in functions:
            for result in function(x), run(lambda x: function(x) * 1, x, most=16):  # noqa: B023
                assert_close(result, X.max(1))
                assert result.sharding.is_equivalent_to(jax.NamedSharding(mesh, P("a")), 1)
        gradient = jax.grad(lambda x: hloreduce.reduce(hloreduce.reduce(x, "mean", 1), "sum"))(x) if is_current else x
    assert gradient.sharding.is_equivalent_to(x.sharding, 2)


def test_bodies_of_several_ops_get_kernels_under_an_explicit_mesh():
    mesh = jax.make_mesh((2, 4), ("a", "b"), (jax.sharding.AxisType.Explicit,) * 2, devices=DEVICES)
    x, function = shard(X, "a", "b", mesh=mesh), hloreduce.jit(lambda x: (x.T * 2).argmax(0))
    with jax.set_mesh(mesh):
        assert "remark: kernel" in function.explain(x)
        assert run(function, x, most=16).tolist() == [300] * 8


def test_views_loops_and_gradients_move_only_states():
    def function(x, w):
        groups = x.reshape(8, 2, 512).var(2)  # cuts one mesh axis in two
        total = jax.lax.fori_loop(0, 2, lambda _, total: total + (x[:, None] * total).max(), 1.0)
        return groups, total, jax.grad(lambda w: jax.nn.logsumexp(x * w, 1).sum())(w), x[::2].T.sum(0)

    results = run(hloreduce.jit(function), shard(X, None, "b"), shard(X[0], "b"), most=64)
    for result, expected in zip(results, jax.jit(function)(X, X[0]), strict=True):
        assert_close(result, expected)


def test_reduced_axes_may_be_read_in_another_order():
    x = shard(X, "a", "b")
    assert_close(run(hloreduce.jit(lambda x: x.T.sum()), x, most=8), X.sum())
    assert run(hloreduce.jit(lambda x: x.T.argmax()), x, most=8) == X.T.argmax()


def test_overlapping_windows_exchange_only_their_edges():
    def function(x):
        return jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (3, 3), (2, 2), "SAME"), x.cumsum(0)

    results = run(hloreduce.jit(function), shard(X, None, "b"), most=16)
    for result, expected in zip(results, jax.jit(function)(X), strict=True):
        assert_close(result, expected)


def test_the_text_that_jax_caches_by_tells_reductions_apart():
    def text(kind):
        lowered = jax.jit(lambda x: hloreduce.reduce(x, kind, 1)).lower(shard(X, None, "b"))
        return re.sub(r'backend_config = "\d+"', "", lowered.as_text())

    assert text("max") == text("max") != text("min")


def test_shard_map_inside_and_outside():
    def local(x):
        return x.sum(1, keepdims=True) + hloreduce.reduce(x, "max", 1, keepdims=True)

    def on_shards(function, **options):
        return jax.shard_map(function, mesh=MESH, in_specs=P("a"), out_specs=P("a"), **options)

    x, expected = shard(X, "a"), X.sum(1, keepdims=True) + 2
    for options in ({}, {"axis_names": {"a"}}):
        assert_close(run(on_shards(hloreduce.jit(local), **options), x, most=0), expected)
        assert_close(run(hloreduce.jit(on_shards(local, **options)), x, most=0), expected)
    assert "xla" not in hloreduce.jit(on_shards(local)).explain(x).replace(__file__, "")


def test_xla_can_split_the_sums_that_are_left_to_it():
    def variance(x):
        return hloreduce.reduce(x, "var", 1)

    def on_rows(function):
        return jax.shard_map(function, mesh=MESH, in_specs=P("a"), out_specs=P("a"), axis_names={"a"})

    x, exported = shard(X, "a", "b"), jax.export.export(hloreduce.jit(variance))(X)
    for function in on_rows(variance), hloreduce.jit(on_rows(variance)), exported.call:
        assert_close(run(function, x, most=16), X.var(1))


def test_vmap_keeps_the_mapped_axis_sharded():
    def total(row):
        return jax.lax.with_sharding_constraint(row, jax.NamedSharding(MESH, P("b"))).sum()

    sums = jax.vmap(hloreduce.jit(total), spmd_axis_name="a")(X)
    assert_close(sums, X.sum(1))
    assert sums.sharding.spec == P("a")

    mesh = jax.make_mesh((2, 4), ("a", "b"), (jax.sharding.AxisType.Explicit,) * 2, devices=DEVICES)
    module = hloreduce.compile(hloreduce.parse(jax.jit(jnp.sum).lower(X[0]).as_text()))
    assert_close(run(jax.vmap(module), shard(X, "a", mesh=mesh), most=0), X.sum(1))


def test_a_module_written_for_several_devices_runs_on_them():
    total = jax.shard_map(lambda x: jax.lax.psum(x.sum(0), "b"), mesh=MESH, in_specs=P("b"), out_specs=P())
    module = hloreduce.parse(jax.jit(total).lower(shard(X, "b")).as_text())
    assert_close(hloreduce.compile(module)(X), X.sum(0))


def test_a_call_runs_on_the_device_of_its_arguments_or_the_one_named():
    module = hloreduce.parse(jax.jit(lambda x: x.max(1)).lower(X).as_text())
    x = jax.device_put(X, DEVICES[3])
    assert hloreduce.compile(module)(x).devices() == hloreduce.reduce(x, "max").devices() == {DEVICES[3]}
    for argument in (x, X):
        assert hloreduce.compile(module, device=DEVICES[5])(argument).devices() == {DEVICES[5]}


def test_an_eager_backward_pass_gets_kernels_on_shards():
    terms = np.zeros(X.shape, np.float32)
    terms[:, [0, 1, 64]] = 1e30, 1, -1e30  # XLA would lose the 1, and a kernel has the other two in one lane
    _, backward = jax.vjp(hloreduce.jit(lambda w: jnp.broadcast_to(w[:, None], X.shape)), shard(X[:, 0], ("a", "b")))
    assert backward(shard(terms, ("a", "b")))[0].tolist() == [1] * len(X)


def test_lowering_for_an_abstract_mesh():
    for count, remark in (8, "kernel"), (16, "xla: sum of f32[8,1024] over axis 1: the mesh is abstract"):
        sharding = jax.NamedSharding(jax.sharding.AbstractMesh((count,), ("x",)), P(None, "x"))
        traced = hloreduce.jit(lambda x: x.sum(1)).trace(jax.ShapeDtypeStruct(X.shape, X.dtype, sharding=sharding))
        with rewriting.explaining() as lines:
            traced.lower(lowering_platforms=("cpu",))
        assert f"remark: {remark}" in lines[0]


def test_enable_leaves_several_devices_to_xla_with_one_warning():
    x = shard(X, "a", "b")
    with hloreduce.enable(), pytest.warns(UserWarning, match="it is for several devices") as caught:
        assert_close(x.sum(1), X.sum(1))
        assert_close(x.max(0), X.max(0))
    assert len(caught) == 1
    with hloreduce.enable(exact=True):
        assert x.max() == 2
        assert hloreduce.jit(jnp.sum)(x) == np.float32(math.fsum(X.ravel().tolist()))
        with pytest.raises(hloreduce.Error, match="cannot be made exact: it is for several devices"):
            x.sum()


@pytest.mark.parametrize("spec", [("a", "b"), (("a", "b"), None), (None, "b")], ids=["both", "kept", "reduced"])
def test_one_value_has_one_set_of_bits_on_shards(spec):
    def gaps(x):
        computed, read = x * 3.3, (x * 3.3)[:, :, None] @ np.float32([1.1])
        lows = (y - y.min(1, keepdims=True) for y in (computed, read))
        return *lows, read.T - read.min(1), jax.nn.softmax(x / 1e-6)

    *lows, shares = run(hloreduce.jit(gaps), x := shard(X, *spec), most=64)
    assert not np.min([*lows[:2], lows[2].T], 2).any()
    assert_close(np.sum(shares, 1), np.ones(8))
    assert all(result.sharding.is_equivalent_to(x.sharding, 2) for result in (*lows[:2], shares))


def kernels_in(function, *arrays):
    return function.lower(*arrays).compile().as_text().count('custom_call_target="hloreduce_')


def on_blocks(function, axes=("a", "b")):
    return jax.shard_map(function, mesh=MESH, in_specs=P(*axes), out_specs=P(*axes), axis_names=set(axes))


def test_enable_gives_kernels_to_the_body_of_pmap():
    def chain(x):
        total = jax.lax.fori_loop(0, 3, lambda _, total: (x * total).var() + jax.lax.psum(x.sum(), "i"), x[0])
        return total, x.cumsum() + jax.lax.axis_index("i")

    function, x = jax.pmap(chain, "i"), np.tile(X, 64)
    expected = function(x)
    with hloreduce.enable():
        assert kernels_in(function, x) >= 2
        for result, plain in zip(function(x), expected, strict=True):
            assert_close(result, plain)
            assert result.sharding == plain.sharding


def test_enable_gives_kernels_to_each_shard_map_over_the_whole_mesh():
    rows = jax.jit(lambda x: x.var(1, keepdims=True))  # one function, in the module, for all that call it
    nested = on_blocks(jax.shard_map(rows, in_specs=P(None, "b"), out_specs=P(None, "b"), axis_names={"b"}), ["a"])

    def function(x):
        return on_blocks(rows)(x), nested(x), jax.grad(lambda x: on_blocks(rows)(x)[0, 0])(x)

    expected = jax.jit(function)(x := shard(X, "a", "b"))
    with hloreduce.enable():
        assert kernels_in(jax.jit(nested), x) == 1 < kernels_in(jax.jit(function), x)
        for result, plain in zip(jax.jit(function)(x), expected, strict=True):
            np.testing.assert_allclose(result, plain, rtol=1e-4, atol=1e-8)


def test_enable_gathers_nothing_for_what_lies_round_a_body():
    def function(x):
        gaps = on_blocks(lambda y: y - jax.lax.optimization_barrier(y.min(1, keepdims=True)))(x * 3.3)
        return gaps, gaps.sum(0), on_blocks(lambda y: y.max(1), ["a"])(x)

    with hloreduce.enable(), pytest.warns(UserWarning, match="part of a program goes to XLA"):
        gaps, sums, largest = run(function, shard(X, "a", "b"), most=256)
    assert not np.reshape(gaps, (8, 4, 256)).min(2).any()  # the kernel and XLA have read the same products
    assert_close(sums, np.sum(gaps, 0))
    assert_close(largest, X.max(1))


def test_the_sums_of_a_body_are_exact_and_those_round_it_are_refused():
    x = np.float32([[1e30, 1, -1e30]] * 6 + [[2.0**100, 0, 0], [-(2.0**100), 0, 0]])[[6, 0, 1, 2, 3, 4, 5, 7]]
    with hloreduce.enable(exact=True):
        assert np.asarray(jax.pmap(lambda x: jax.lax.psum(x.sum(), "i"), "i")(x)).tolist() == [6] * 8
        whole = on_blocks(lambda x: x.sum(1, keepdims=True))
        for function in lambda x: whole(x).sum(), on_blocks(lambda x: x.sum(1), ["a"]):
            with pytest.raises(hloreduce.Error, match="cannot be made exact: it is for several devices"):
                jax.jit(function)(shard(X, "a", "b"))
