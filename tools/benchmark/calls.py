"""Calls too small to take any time, under hloreduce and under `jax.jit`."""

from __future__ import annotations

import argparse
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np

import hloreduce
from tools.benchmark.timing import Call, in_turn, waited


def calls(options: argparse.Namespace) -> Iterator[list[str]]:
    yield ["Sum of f32[8x16] over axis 1", "Call (µs)", "Jitted `jnp.sum` (µs)", "Ratio", "Difference (µs)"]
    x = jax.device_put(np.arange(128, dtype=np.float32).reshape(8, 16))
    plain, jitted = jax.jit(lambda x: jnp.sum(x, 1)), hloreduce.jit(lambda x: jnp.sum(x, 1))
    compiled = hloreduce.compile(hloreduce.parse(plain.lower(x).as_text()))
    rows: dict[str, Call] = {
        "`hloreduce.reduce`": lambda: hloreduce.reduce(x, "sum", 1),
        "`hloreduce.jit`": lambda: jitted(x),
        "`hloreduce.compile`": lambda: compiled(x),
    }
    for name, call in rows.items():
        np.testing.assert_array_equal(call(), np.asarray(x).sum(1))
        pair = [lambda call=call: waited(call()), lambda: waited(plain(x))]
        ours, theirs = (1e6 * each for each in in_turn(pair, options.runs))
        yield [name, f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.2f}", f"{ours - theirs:.1f}"]
