"""The `portable` pipeline gives the reference's results, by reduces that any compiler gets right."""

import math
import random

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from numeric_support import module_of
from pass_support import assert_same, run

import hloreduce
from hloreduce.ir.ops import rounds

SIZES = 0, 1, 2, 3, 4, 15, 16, 17, 33, 81, 256, 257, 280, 521, 4096, 8193
KINDS = {
    "sum": lambda x, axes: lax.reduce(x, np.array(10, x.dtype), lax.add, axes),
    "squares": lambda x, axes: (x * x).sum(axes),
    "spread": lambda x, axes: (x - x.max(axes, keepdims=True, initial=-2)).sum(axes),
    "min": lambda x, axes: x.min(axes, initial=1),
    "argmax": lambda x, axes: jnp.pad(x, 1).argmax(axes[0]),
    "argmin": lambda x, axes: jnp.append(x, 0).argmin(),
    "transposed": lambda x, axes: (x.T + 1).sum(axes),
    "prod": lambda x, axes: jnp.where(x < 0, -1, 1).astype(x.dtype).prod(axes),
    "cumsum": lambda x, axes: lax.cumsum(x, axes[0], reverse=len(axes) > 1),
    "cummax": lambda x, axes: lax.cummax(x, axes[0]),
}


@pytest.mark.parametrize("kind", KINDS)
def test_any_shape_and_axes(kind):
    """The terms are small whole numbers, so every order gives the same bits."""
    choose, rng = random.Random(kind), np.random.default_rng(0)
    for _ in range(10):
        while math.prod(shape := choose.choices(SIZES, k=choose.randint(1, 4))) > 100_000:
            pass
        axes = tuple(sorted(choose.sample(range(len(shape)), choose.randint(1, len(shape)))))
        x = rng.integers(-2, 3, shape).astype(choose.choice(["f4", "f4", "i4"]))
        if x.size and x.dtype.kind == "f":
            x.flat[rng.integers(0, x.size, 3)] = -0.0, -0.0, choose.choice([np.nan, 1])
        module = module_of(lambda x, axes=axes: KINDS[kind](x, axes), x)
        portable = hloreduce.run_passes(module, "portable")
        assert_same(*run(portable, [x], "reference"), *run(module, [x], "reference"), f"{shape} {axes}")
        for op in portable.walk():
            assert not op.name.startswith("hloreduce.")
            if op.name == "stablehlo.reduce" and any(map(rounds, op.regions[0].ops)):
                assert op.operands[0].tensor.size <= 256 * op.results[0].tensor.size
