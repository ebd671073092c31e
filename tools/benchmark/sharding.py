"""How many bytes travel between devices as a reduced axis is spread over more of them."""

from __future__ import annotations

import argparse
import math
import re
from collections.abc import Callable, Iterator

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import hloreduce

_SHAPE = (65536, 64)
_DEVICE_COUNTS = (1, 2, 4, 8)
_COLLECTIVE = re.compile(r" = (.*?) (?:all-reduce|all-gather|all-to-all|reduce-scatter|collective-\w+)(?:-done)?\(")


def _collective_bytes(function: Callable[[jax.Array], jax.Array], x: jax.Array) -> int:
    """What one device receives from all the collectives of the compiled program, those in branches included."""
    text = jax.jit(function).lower(x).compile().as_text() or ""
    arrays = re.findall(r"[a-z]+(\d*)\[([\d,]*)\]", " ".join(_COLLECTIVE.findall(text)))
    return sum(int(bits or 8) // 8 * math.prod(map(int, re.findall(r"\d+", shape))) for bits, shape in arrays)


def sharding(options: argparse.Namespace) -> Iterator[list[str]]:
    jax.config.update("jax_num_cpu_devices", max(_DEVICE_COUNTS))
    devices = jax.devices(options.device)
    counts = [count for count in _DEVICE_COUNTS if count <= len(devices)]
    x = np.random.default_rng(0).standard_normal(_SHAPE, np.float32)
    title = f"Bytes received by a device, f32[{_SHAPE[0]}x{_SHAPE[1]}] ({x.nbytes:,} bytes) over its sharded axis 0"
    yield [title, *(f"{count} device{'s' * (count > 1)}" for count in counts)]
    shards = [jax.device_put(x, NamedSharding(Mesh(devices[:n], ("rows",)), PartitionSpec("rows"))) for n in counts]
    rows = {}
    for kind in ("sum", "argmax", "var"):
        rows[f"{kind}, `jax.jit`"] = kind, lambda x, kind=kind: getattr(x, kind)(0)
        rows[f"{kind}, `hloreduce.jit`"] = kind, hloreduce.jit(rows[f"{kind}, `jax.jit`"][1])
    rows["exact sum, with its fallback"] = "sum", hloreduce.jit(lambda x: x.sum(0), exact=True)
    for name, (kind, function) in rows.items():
        for shard in shards:
            np.testing.assert_allclose(function(shard), getattr(x.astype(np.float64), kind)(0), rtol=1e-5, atol=1e-3)
        yield [name, *(f"{_collective_bytes(function, shard):,}" for shard in shards)]
