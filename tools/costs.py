"""Measures the constants of the cost model, and prints them beside those of `hloreduce/placement/rules/costs.py`.

Each program is timed under `jax.jit`, and with a kernel for every reduction. Run it on an idle machine.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

import hloreduce
from hloreduce.passes.fuse import blocks
from hloreduce.placement import Target
from hloreduce.placement.rules import costs
from tools.benchmark.timing import in_turn

_TURNS = 200


def _normal(*shape: int) -> Any:
    return jnp.asarray(np.random.default_rng(0).standard_normal(shape, np.float32))


def _times(function: Callable[..., Any], *arrays: Any, per: int = 1) -> Any:
    """Nanoseconds under XLA alone, and with kernels."""
    with (
        mock.patch.object(Target, "weighs_costs", False),
        mock.patch.object(blocks, "FRESH_BYTES", np.inf),
    ):
        compiled = [jit(function).lower(*arrays).compile() for jit in (jax.jit, hloreduce.jit)]
    return np.array(in_turn([lambda f=f: jax.block_until_ready(f(*arrays)) for f in compiled], 5)) * 1e9 / per


def _turn(reduce: Callable[[Any], Any], size: int) -> Any:
    """One turn of a loop that reduces a vector and feeds the result back into one element."""

    def loop(x: Any) -> Any:
        return lax.fori_loop(0, _TURNS, lambda _, x: x.at[0].set(reduce(x).astype(x.dtype) * 1e-6), x)

    return _times(loop, _normal(size), per=_TURNS)


def _rate(reduce: Callable[[Any], Any], small: int, large: int) -> Any:
    return (_turn(reduce, large) - _turn(reduce, small)) / (large - small)


def _busy_turn() -> Any:
    """A turn, forward and backward, of a gated recurrent layer that normalizes its 32x64 state: 4 reductions."""

    def step(weights: Any, state: Any, x: Any) -> Any:
        gate, new = jnp.split(jnp.concatenate([state, x], 1) @ weights, 2, 1)
        return jax.nn.standardize(state + jax.nn.sigmoid(gate) * jnp.tanh(new))

    def loss(weights: Any, xs: Any) -> Any:
        return lax.scan(lambda state, x: (step(weights, state, x), None), xs[0], xs)[0][0, 0]

    return _times(jax.grad(loss), _normal(128, 128) / 11, _normal(_TURNS, 32, 64), per=_TURNS)


def _stored(rows: int) -> float:
    theirs, ours = _times(lambda a, b: (a @ b).sum(1), _normal(rows, 32), _normal(32, 2048))
    return float(ours - theirs) / (rows * 2048 * 4)


def measure() -> Iterator[tuple[str, float]]:
    sums, whole, cut = _rate(jnp.sum, 512, 3584), _turn(jnp.sum, 8), _turn(jnp.sum, 512)
    yield "KERNEL", sums[1]
    yield "SUM", sums[0]
    yield "LIBRARY_SUM", _rate(jnp.sum, 8192, 65536)[0]
    yield "OTHER", np.sqrt(_rate(jnp.max, 512, 3584)[0] * _rate(jnp.argmax, 512, 3584)[0])
    yield "FUNCTION", _rate(lambda x: jnp.exp(x).sum(), 512, 3584)[0] - sums[0]
    yield "SCALAR_FUNCTION", _rate(lambda x: jnp.tan(x).sum(), 512, 3584)[0] - sums[0]
    yield "CALL", whole[1] - whole[0]
    yield "DISPATCH", (cut[0] - 504 * sums[0] - whole[0]) / 4
    theirs, ours = _busy_turn()
    yield "BUSY_CALL", (ours - theirs) / 4 + 2048 * (sums[0] - sums[1])
    yield "STORED", _stored(1024)
    yield "STORED_FRESH", _stored(8192)


def main() -> None:
    os.environ["HLOREDUCE_CACHE"] = ""
    print("| Constant | Model (ns) | Measured (ns) |\n| --- | --- | --- |")
    for name, measured in measure():
        print(f"| `{name}` | {getattr(costs, name):g} | {measured:.3g} |", flush=True)


if __name__ == "__main__":
    main()
