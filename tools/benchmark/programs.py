"""Whole JAX programs, and calls too small to take any time, under hloreduce and under `jax.jit`."""

from __future__ import annotations

import argparse
import functools
import statistics
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import hloreduce
from tools.benchmark.timing import Call, in_turn


def cross_entropy(logits: jax.Array, labels: jax.Array) -> jax.Array:
    picked = jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], axis=1)
    return -picked.mean()


def layer_norm(x: jax.Array, scale: jax.Array | float = 1.0, bias: jax.Array | float = 0.0) -> jax.Array:
    mean, variance = x.mean(-1, keepdims=True), x.var(-1, keepdims=True)
    return (x - mean) * jax.lax.rsqrt(variance + 1e-5) * scale + bias


def batch_norm_statistics(x: jax.Array) -> tuple[jax.Array, jax.Array]:
    return x.mean((0, 1, 2)), x.var((0, 1, 2))


def k_means_step(points: jax.Array, centres: jax.Array) -> jax.Array:
    nearest = ((points[:, None] - centres) ** 2).sum(-1).argmin(1)
    members = jax.nn.one_hot(nearest, len(centres), dtype=points.dtype)
    return members.T @ points / jnp.maximum(members.sum(0), 1)[:, None]


def greedy_decoding(logits: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The likeliest tokens and their log-probabilities."""
    return logits.argmax(-1), logits.max(-1) - jax.nn.logsumexp(logits, -1)


def transformer_block(x: jax.Array, qkv: jax.Array, out: jax.Array, up: jax.Array, down: jax.Array) -> jax.Array:
    q, k, v = jnp.einsum("btd,dnhe->nbhte", layer_norm(x), qkv)
    weights = jax.nn.softmax(q @ k.mT / q.shape[-1] ** 0.5)
    x = x + jnp.einsum("bhte,hed->btd", weights @ v, out)
    return x + jax.nn.gelu(layer_norm(x) @ up) @ down


def _programs() -> dict[str, tuple[Callable[..., Any], list[Any]]]:
    rng = np.random.default_rng(0)

    def normal(*shape: int, scale: float = 1.0) -> Any:
        return scale * rng.standard_normal(shape, np.float32)

    classified = [normal(128, 32000), rng.integers(32000, size=128, dtype=np.int32)]
    weights = [normal(*shape, scale=0.05) for shape in ((256, 3, 8, 32), (8, 32, 256), (256, 1024), (1024, 256))]
    # Whole numbers make every distance exact, so that no near tie can fall differently.
    clustered = [np.rint(normal(count, 16, scale=20)) for count in (50000, 32)]
    return {
        "softmax cross-entropy, 128x32000": (cross_entropy, classified),
        "softmax cross-entropy and its gradient": (jax.value_and_grad(cross_entropy), classified),
        "layer norm, 8x512x768": (layer_norm, [normal(8, 512, 768), normal(768), normal(768)]),
        "batch-norm statistics, 32x56x56x64": (batch_norm_statistics, [normal(32, 56, 56, 64)]),
        "k-means step, 50000x16 into 32": (k_means_step, clustered),
        "greedy decoding, 16x128000": (greedy_decoding, [normal(16, 128000)]),
        "transformer block, 2x512x256, 8 heads": (transformer_block, [normal(2, 512, 256), *weights]),
    }


def _checked_calls(ours: Call, theirs: Call) -> list[Call]:
    """Both calls, made to wait for their results, once those have been seen to agree."""
    for actual, expected in zip(jax.tree.leaves(ours()), jax.tree.leaves(theirs()), strict=True):
        slack = 1e-4 * float(np.abs(expected).max()) if expected.dtype.kind == "f" else 0
        np.testing.assert_allclose(actual, expected, rtol=0, atol=slack)
    return [lambda: _wait(ours()), lambda: _wait(theirs())]


def _wait(result: Any) -> None:
    # `jax.block_until_ready` would add microseconds to both sides, and flatter their ratio.
    for array in result if isinstance(result, tuple) else (result,):
        array.block_until_ready()


def programs(options: argparse.Namespace) -> Iterator[list[str]]:
    yield ["Program", "`hloreduce.jit` (ms)", "`jax.jit` (ms)", "Speed-up"]
    speed_ups = []
    for name, (function, arguments) in _programs().items():
        if options.cases.search(name):
            operands = jax.device_put(arguments)
            pair = (functools.partial(jit(function), *operands) for jit in (hloreduce.jit, jax.jit))
            ours, theirs = in_turn(_checked_calls(*pair), options.runs)
            speed_ups.append(theirs / ours)
            yield [name, f"{1e3 * ours:.2f}", f"{1e3 * theirs:.2f}", f"{theirs / ours:.2f}"]
    if speed_ups:
        yield ["**Geometric mean**", "", "", f"{statistics.geometric_mean(speed_ups):.2f}"]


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
        ours, theirs = (1e6 * each for each in in_turn(_checked_calls(call, lambda: plain(x)), options.runs))
        yield [name, f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.2f}", f"{ours - theirs:.1f}"]
