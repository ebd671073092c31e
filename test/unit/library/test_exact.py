"""Exact sums on every back end, against `fractions.Fraction`."""

import jax
import numpy as np
import pytest
from exact_cases import FLOATS, assert_same_bits, hard_rows, true_sums

import hloreduce
from hloreduce.ir.types import ELEMENT_TYPES

COMPILED = ["tuned", "xla"]


def tensor(shape, element):
    return f"tensor<{''.join(f'{size}x' for size in shape)}{element}>"


def reduce_module(shape, axes, element, result=None, op="add"):
    """A `stablehlo.reduce` of the first argument, from the second."""
    kept = [size for axis, size in enumerate(shape) if axis not in axes]
    x, init, state = tensor(shape, element), tensor([], element), tensor([], result or element)
    return hloreduce.parse(f"""
        func.func @main(%x: {x}, %init: {init}) -> {tensor(kept, result or element)} {{
          %r = stablehlo.reduce(%x init: %init) across dimensions = {list(axes)}
              : ({x}, {init}) -> {tensor(kept, result or element)}
            reducer(%a: {state}, %b: {state}) {{
              %c = stablehlo.{op} %a, %b : {state}
              stablehlo.return %c : {state}
            }}
          return %r : {tensor(kept, result or element)}
        }}""")


@pytest.mark.parametrize("backend", [*COMPILED, "reference"])
@pytest.mark.parametrize("element", FLOATS)
def test_sums_are_the_true_sums_rounded_once(element, backend):
    rng, dtype = np.random.default_rng(1), ELEMENT_TYPES[element].dtype
    rows = np.concatenate([hard_rows(rng, dtype, 18) for _ in range(4)])
    # One unproved row sends all the others the slow way, so each row is also given a call to itself.
    function = hloreduce.compile(reduce_module((18,), [0], element), backend=backend, exact=True)
    for row in rows:
        assert_same_bits(function(row, dtype.type(-0.0)), true_sums(row[None], init=-0.0).reshape(()))
        init, others = row[0], np.array([*row[1:], -0.0], dtype)
        assert_same_bits(function(others, init), true_sums(row[None], init=-0.0).reshape(()))


@pytest.mark.parametrize("backend", COMPILED)
@pytest.mark.parametrize(
    ("element", "kept", "reduced", "order"),
    [
        ("f32", (64,), (4097,), (0, 1)),
        ("f32", (4, 16), (3, 11), (2, 0, 3, 1)),
        ("bf16", (64,), (81,), (1, 0)),
        ("f64", (64,), (70,), (1, 0)),
    ],
)
def test_any_axes_give_the_same_bits_after_shuffling(element, kept, reduced, order, backend):
    rng, dtype = np.random.default_rng(2), ELEMENT_TYPES[element].dtype
    length, axes = np.prod(reduced), [order.index(len(kept) + i) for i in range(len(reduced))]
    hard = np.resize(hard_rows(rng, dtype, length), (np.prod(kept), length))
    for rows in (hard, rng.standard_normal(hard.shape).astype(dtype)):
        expected = true_sums(rows).reshape(kept)
        for _ in range(2):
            x = rng.permuted(rows, axis=1).reshape(kept + reduced).transpose(order)
            assert_same_bits(hloreduce.reduce(x, "sum", tuple(axes), exact=True, backend=backend), expected)


@pytest.mark.parametrize("backend", [*COMPILED, "reference"])
class TestEdges:
    def run(self, backend, x, init, element, result=None):
        dtype = ELEMENT_TYPES[element].dtype
        module = reduce_module(np.shape(x), [0], element, result)
        return hloreduce.compile(module, backend=backend, exact=True)(np.array(x, dtype), dtype.type(init))

    def test_no_terms_give_the_init(self, backend):
        assert_same_bits(self.run(backend, np.zeros((0, 2)), -1e-45, "f32"), np.full(2, -1e-45, np.float32))

    def test_one_subnormal_term_counts(self, backend):
        assert_same_bits(self.run(backend, [1e-45], 1e-45, "f32"), np.array(3e-45, np.float32))

    def test_a_wider_body_keeps_subnormal_inputs(self, backend):
        assert_same_bits(self.run(backend, [2.0**-149, 2.0**-100], 0, "f32", "f64"), np.array(2.0**-149 + 2.0**-100))

    def test_a_constant_init_is_rounded_with_the_terms(self, backend):
        with jax.enable_x64():
            summing = jax.jit(lambda x: jax.lax.reduce(x, 1.0, jax.lax.add, [0]))
            text = summing.lower(np.zeros(2)).as_text()
        function = hloreduce.compile(hloreduce.parse(text), backend=backend, exact=True)
        assert_same_bits(function(np.array([2.0**-53, 2.0**-110])), np.array(1 + 2.0**-52))
        assert_same_bits(function(np.array([-1.0, 2.0**-60])), np.array(2.0**-60))

    def test_complex_parts_are_summed_apart(self, backend):
        x = [1e30 + 1j, 1 + 1e30j, -1e30 - 1e30j]
        assert self.run(backend, x, 1j, "complex<f32>") == 1 + 2j

    def test_a_narrower_result_is_rounded_once(self, backend):
        x = np.array([2048, 1, 2.0**-24], np.float16)  # in f32 this is a tie, which would go down
        assert hloreduce.reduce(x, "sum", exact=True, backend=backend) == 2050

    @pytest.mark.parametrize(
        ("op", "name"), [("multiply", "a float product"), ("subtract", "stablehlo.subtract on tensor<f32>")]
    )
    @pytest.mark.filterwarnings("ignore:.*not associative")
    def test_other_float_arithmetic_is_refused(self, backend, op, name):
        with pytest.raises(hloreduce.Error, match=f"<string>:3:.*{name} cannot be made exact"):
            module = reduce_module((4,), [0], "f32", op=op)
            hloreduce.compile(module, backend=backend, exact=True)(np.ones(4, np.float32), np.float32(1))


@pytest.mark.parametrize("backend", COMPILED)
def test_fused_neighbours_round_as_they_are_written(backend):
    rng = np.random.default_rng(3)
    x, y, z = rng.standard_normal((3, 16, 16)).astype(np.float32)
    x[0, :2], y[0, :2] = (1e30, -1e30), 1
    function = hloreduce.jit(lambda x, y, z: (x * y).sum(1) + z, backend=backend, exact=True)
    for first in (x, y):  # the slow way, then the fast
        assert_same_bits(function(first, y, z[0]), true_sums(first * y) + z[0])


@pytest.mark.parametrize("backend", COMPILED)
def test_cumulative_sums_are_exact(backend):
    x = np.tile(np.array([1e30, 1, -1e30], np.float32), 12)
    expected = np.array([true_sums(x[None, : i + 1])[0] for i in range(len(x))])
    assert_same_bits(hloreduce.jit(jax.numpy.cumsum, backend=backend, exact=True)(x), expected)


@pytest.mark.parametrize("kind", ["mean", "norm1", "norm2", "sum_square", "var", "logsumexp"])
def test_kinds_built_on_sums_do_not_depend_on_the_order(kind):
    rng = np.random.default_rng(4)
    x = np.ldexp(rng.standard_normal(1000), rng.integers(-20, 5, 1000)).astype(np.float32)
    first = np.asarray(hloreduce.reduce(x, kind, exact=True))
    np.testing.assert_allclose(first, hloreduce.reduce(x.astype(np.float64), kind, backend="reference"), rtol=3e-7)
    for _ in range(5):
        assert_same_bits(hloreduce.reduce(rng.permutation(x), kind, exact=True), first)


def test_a_mean_survives_cancellation():
    assert hloreduce.reduce(np.array([1e30, 3, -1e30], np.float32), "mean", exact=True) == 1


@pytest.mark.cpu
@pytest.mark.parametrize(("threads", "device_counts"), [(1, [1]), (2, [1, 2, 4, 8])])
def test_threads_and_devices_do_not_change_the_bits(threads, device_counts, fresh_python, tmp_path):
    rng = np.random.default_rng(5)
    hard = hard_rows(rng, np.dtype(np.float32), 8200)
    inputs = np.stack([hard, rng.standard_normal(hard.shape, np.float32)])
    np.save(tmp_path / "inputs.npy", inputs)
    script = """
        import os, sys
        folder, threads, *counts = sys.argv[1], *map(int, sys.argv[2:])
        if hasattr(os, "sched_setaffinity"):  # XLA has a thread for each core that it may use
            os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
        import jax, numpy as np, hloreduce
        jax.config.update("jax_num_cpu_devices", max(counts))
        sums = []
        for count in counts:
            mesh = jax.sharding.Mesh(jax.devices("cpu")[:count], ["terms"])
            for x in np.load(f"{folder}/inputs.npy"):
                x = np.random.default_rng(count).permuted(x, axis=1)
                shards = jax.device_put(x, jax.NamedSharding(mesh, jax.P(None, "terms")))
                sums.append(hloreduce.reduce(shards, "sum", 1, exact=True))
        np.save(f"{folder}/sums.npy", sums)
    """
    fresh_python(script, tmp_path, threads, *device_counts)
    expected = [true_sums(rows) for rows in inputs]
    assert_same_bits(np.load(tmp_path / "sums.npy"), np.array(expected * len(device_counts)))
