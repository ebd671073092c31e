"""Lowering with only the guards that a platform needs, and leaving reductions as they are written on a GPU."""

import jax
import jax.extend.backend
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from pass_support import affine, assert_same, program, reduce, run

import hloreduce
from hloreduce import passes
from hloreduce.ir.reduction import rewrite_reductions

RANDOM = np.random.default_rng(0)


def module_of(function, *arrays):
    return hloreduce.parse(jax.jit(function).lower(*arrays).as_text())


def lowered(module, platform, pipeline="fused"):
    formed = hloreduce.run_passes(module, pipeline)
    plain = rewrite_reductions(formed, lambda reduction, b: passes.lower_reduction(b, reduction, platform))
    return hloreduce.run_passes(plain, "canonicalize")


def on_xla_alone(module, *arrays):
    """None of our passes sees the module again."""
    backend = jax.extend.backend.get_backend()
    options = jax.extend.backend.get_compile_options(num_replicas=1, num_partitions=1)
    executable = backend.compile_and_load(str(module), backend.local_devices()[:1], options)
    return [np.asarray(result) for result in executable.execute([jnp.asarray(x) for x in arrays])]


def special(shape, dtype=np.float32):
    """Rows of small whole numbers, of negative zeros, of both zeros, of -inf, and with NaNs."""
    x = RANDOM.integers(-3, 4, shape).astype(dtype)
    x[1], x[2], x[3] = -0.0, RANDOM.choice([0.0, -0.0], shape[1]), -np.inf
    x[4, [shape[1] // 3, -1]] = np.nan
    return x


FUNCTIONS = {
    "sum": lambda x: x.sum(1),
    "sum from -0": lambda x: lax.reduce(x, np.array(-0.0, x.dtype), lambda a, b: b + a, (1,)),
    "sum from 5": lambda x: lax.reduce(x, np.array(5, x.dtype), lax.add, (1,)),
    "sum of one": lambda x: lax.reduce_sum(x[:, :1], (1,)),
    "sum of a broadcast": lambda x: lax.reduce_sum(jnp.broadcast_to(x[:, :1], x.shape), (1,)),
    "extrema": lambda x: (x.max(1), x.min(1)),
    "argmax": lambda x: (x.argmax(1), x.argmin(1)),
    "cumsum": lambda x: lax.reduce_window(x, np.array(0, x.dtype), lax.add, (1, 40), (1, 1), ((0, 0), (39, 0))),
}


@pytest.mark.parametrize(("length", "dtype"), [(50, np.float32), (1024, np.float32), (1024, jnp.bfloat16)])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_plain_form_keeps_the_promises(name, length, dtype):
    x = special((6, length), dtype)
    module = module_of(FUNCTIONS[name], x)
    plain = lowered(module, "cpu" if jax.default_backend() == "cpu" else "cuda")
    for actual, expected in zip(on_xla_alone(plain, x), run(module, [x], "reference"), strict=True):
        assert_same(actual, expected)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_what_is_left_as_written_has_the_same_meaning(name):
    x = special((6, 50), jnp.bfloat16)
    module = module_of(FUNCTIONS[name], x)
    left = hloreduce.run_passes(module, "gpu")
    for actual, expected in zip(run(left, [x], "reference"), run(module, [x], "reference"), strict=True):
        assert_same(actual, expected)


@pytest.mark.parametrize(
    ("platform", "length", "name", "is_bare"),
    [("cpu", 50, "max", True), ("cpu", 5000, "max", False), ("cpu", 5000, "sum", True), ("cuda", 5000, "max", True)],
)
def test_a_reduce_that_needs_no_guard_is_one_op(platform, length, name, is_bare):
    module = lowered(module_of(lambda x: getattr(x, name)(1), np.ones((3, length), np.float32)), platform)
    names = {op.name.removeprefix("stablehlo.") for op in module.functions[0].body.ops}
    assert (names <= {"constant", "reshape", "reduce"}) == is_bare


def test_an_order_is_kept_on_every_platform():
    arrays = [RANDOM.integers(-9, 9, (3, 70), np.int32) for _ in range(2)]
    module = program(arrays, lambda b, *inputs: reduce(b, affine, inputs, [1, 0], [1]))
    assert not any(op.name == "stablehlo.reduce" for op in lowered(module, "cuda", "gpu").walk())


@pytest.mark.parametrize(
    ("name", "is_left"),
    [
        ("sum", True),
        ("argmax", True),
        ("cumsum", True),
        ("sum from 5", False),
        ("sum of one", False),
        ("sum of a broadcast", False),
    ],
)
def test_only_an_idle_init_is_left_to_a_gpu(name, is_left):
    module = hloreduce.run_passes(module_of(FUNCTIONS[name], np.ones((6, 50), np.float32)), "gpu")
    assert any(passes.LEFT_TO_XLA in op.attributes for op in module.walk()) == is_left
