"""Greedy decoding from GPT-2, whose weights are downloaded from the Hugging Face hub. Activations are f32."""

from __future__ import annotations

import argparse
import json
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

import hloreduce

MODEL = "openai-community/gpt2"
PROMPT = (464, 3139, 286, 4881, 318)  # "The capital of France is"
NEW_TOKENS = 16
CONTEXT = 128
GROUP = 64
EMBEDDING = "wte.weight"

Weights = dict[str, Any]


def _download() -> tuple[dict[str, Any], Weights]:
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    config = json.loads(Path(hf_hub_download(MODEL, "config.json")).read_text("utf-8"))
    weights = load_file(hf_hub_download(MODEL, "model.safetensors"))
    return config, {name: x for name, x in weights.items() if not name.endswith(".attn.bias")}  # those are masks


def _stored_as(element: str, weights: Weights) -> Weights:
    """Each matrix that is multiplied becomes its elements and, in int8, a scale for each `GROUP` of a sum's terms."""

    def narrow(name: str, x: Any) -> Any:
        if x.ndim < 2 or name == "wpe.weight":
            return x
        if element != "int8":
            return (x.astype(jnp.dtype(element), copy=False),)
        groups = x.reshape((len(x), -1, GROUP) if name == EMBEDDING else (-1, GROUP, x.shape[1]))
        scales = abs(groups).max(2 if name == EMBEDDING else 1, keepdims=True) / 127
        return np.rint(groups / scales).astype(np.int8).reshape(x.shape), scales

    return {name: jax.device_put(narrow(name, x)) for name, x in weights.items()}


def _widened(elements: Any, scales: Any = None) -> Any:
    floats = elements.astype(jnp.float32)
    if scales is None:
        return floats
    return (floats.reshape([GROUP if size == 1 else size for size in scales.shape]) * scales).reshape(floats.shape)


def _model(config: dict[str, Any]) -> Callable[..., Any]:
    def step(weights: Weights, cache: Any, token: Any, position: Any) -> tuple[Any, Any]:
        """The likeliest next token, and the cache with this token's keys and values."""

        def norm(x: Any, name: str) -> Any:
            scaled = (x - x.mean()) * lax.rsqrt(x.var() + config["layer_norm_epsilon"])
            return scaled * weights[f"{name}.weight"] + weights[f"{name}.bias"]

        def linear(x: Any, name: str) -> Any:
            return x @ _widened(*weights[f"{name}.weight"]) + weights[f"{name}.bias"]

        x, filled = _widened(*(part[token] for part in weights[EMBEDDING])) + weights["wpe.weight"][position], []
        for number, (keys, values) in enumerate(cache):
            layer = f"h.{number}"
            query, key, value = linear(norm(x, f"{layer}.ln_1"), f"{layer}.attn.c_attn").reshape(3, len(keys), -1)
            keys, values = keys.at[:, position].set(key), values.at[:, position].set(value)
            scores = jnp.einsum("hd,htd->ht", query, keys) / query.shape[1] ** 0.5
            shares = jax.nn.softmax(jnp.where(jnp.arange(CONTEXT) <= position, scores, -jnp.inf))
            x += linear(jnp.einsum("ht,htd->hd", shares, values).ravel(), f"{layer}.attn.c_proj")
            x += linear(jax.nn.gelu(linear(norm(x, f"{layer}.ln_2"), f"{layer}.mlp.c_fc")), f"{layer}.mlp.c_proj")
            filled.append((keys, values))
        return (_widened(*weights[EMBEDDING]) @ norm(x, "ln_f")).argmax(), filled

    return step


def _decode(step: Callable[..., Any], config: dict[str, Any], weights: Weights) -> tuple[list[int], list[float]]:
    """The new tokens, and the seconds of each step."""
    shape = config["n_head"], CONTEXT, config["n_embd"] // config["n_head"]
    cache = [(jnp.zeros(shape), jnp.zeros(shape)) for _ in range(config["n_layer"])]
    tokens, seconds = list(PROMPT), []
    for position in range(len(PROMPT) + NEW_TOKENS - 1):
        start = time.perf_counter()
        token, cache = step(weights, cache, np.int32(tokens[position]), np.int32(position))
        tokens += [int(token)][: position + 2 - len(tokens)]
        seconds.append(time.perf_counter() - start)
    return tokens[len(PROMPT) :], seconds


def decoding(options: argparse.Namespace) -> Iterator[list[str]]:
    times = [f"{engine}, {figure}" for figure in ("a token (ms)", "first call (s)") for engine in ("`jax.jit`", "ours")]
    yield ["GPT-2's weights", "Speed-up", *times, "Tokens that `jax.jit` gives in f32"]
    try:
        config, downloaded = _download()
    except ImportError as error:
        yield [f"Missing: {error.name}", *[""] * 6]
        return
    in_f32 = None
    for element in ("float32", "bfloat16", "int8"):
        weights = _stored_as(element, downloaded)
        steps = [jit(_model(config), donate_argnums=1) for jit in (jax.jit, hloreduce.jit)]
        runs = [[_decode(step, config, weights) for step in steps] for _ in range(options.runs)]
        (wanted, _), (tokens, _) = runs[0]
        in_f32 = in_f32 or wanted
        theirs, ours = (statistics.median(t for _, each in own for t in each[1:]) for own in zip(*runs, strict=True))
        agreed = f"{sum(a == b for a, b in zip(tokens, in_f32, strict=True))} of {NEW_TOKENS}"
        yield [
            element,
            f"{theirs / ours:.2f}",
            *(f"{1e3 * each:.1f}" for each in (theirs, ours)),
            *(f"{seconds[0]:.1f}" for _, seconds in runs[0]),
            agreed if tokens == wanted else f"failed: {tokens}, where `jax.jit` gives {wanted} from these weights",
        ]
