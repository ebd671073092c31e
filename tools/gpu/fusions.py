"""The kernels that XLA would launch on an H100, and the bytes that they would move. No card is needed.

Traffic counts each kernel's operands and results once. The body of a loop or a branch counts once too.
"""

from __future__ import annotations

import functools
import math
import os
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
from jax.experimental import topologies

import hloreduce
from tools.benchmark.engines import cores
from tools.benchmark.jobs import JOBS
from tools.benchmark.worker import first_line
from tools.gpu import programs

_MOST_TRAFFIC = 1.05

_H100 = """
platform_name: "CUDA"  device_description_str: "NVIDIA H100 80GB HBM3"
dnn_version_info { major: 9 minor: 22 }  runtime_version { major: 13 }
gpu_device_info {
  cuda_compute_capability { major: 9 }  core_count: 132  fpus_per_core: 128  clock_rate_ghz: 1.98
  threads_per_warp: 32  threads_per_block_limit: 1024  threads_per_core_limit: 2048
  registers_per_block_limit: 65536  registers_per_core_limit: 65536
  shared_memory_per_block: 49152  shared_memory_per_block_optin: 232448  shared_memory_per_core: 233472
  block_dim_limit_x: 2147483647  block_dim_limit_y: 65535  block_dim_limit_z: 65535
  l2_cache_size: 52428800  device_memory_size: 84825604096  memory_bandwidth: 3352320000000
}"""
_OPTIONS = {"xla_gpu_autotune_level": "0"}

_INSTRUCTION = re.compile(r"^\s+(?:ROOT )?(%\S+) = (.*?) ([a-z][\w-]*)\((.*?)\)(.*)$", re.MULTILINE)
_NO_KERNEL = {"parameter", "constant", "bitcast", "tuple", "get-tuple-element", "opt-barrier"}


class Cost(NamedTuple):
    kernels: int
    nbytes: int


def cost_of(hlo: str) -> Cost:
    """`hlo` is the text of a module after XLA's passes."""
    bodies = dict(re.findall(r"^(ENTRY|%\S+) [^\n]*\{\n(.*?)^\}", hlo, re.MULTILINE | re.DOTALL))
    kernels, moved, pending = 0, 0, ["ENTRY"]
    while pending:
        sizes: dict[str, int] = {}
        for name, types, op, operands, rest in _INSTRUCTION.findall(bodies[pending.pop()]):
            arrays = re.findall(r"\b[a-z]+(\d*)\w*\[([\d,]*)\]", types)
            sizes[name] = sum(int(bits or 8) * math.prod(map(int, re.findall(r"\d+", n))) for bits, n in arrays) // 8
            if op in ("while", "conditional", "call"):
                pending += [callee for callee in re.findall(r"%[\w.-]+", rest) if callee in bodies]
            elif op not in _NO_KERNEL:
                kernels += 1
                moved += sizes[name] + sum(sizes[each] for each in set(re.findall(r"%[\w.-]+", operands)))
    return Cost(kernels, moved)


def _described_card() -> Any:
    os.environ["JAX_SKIP_CUDA_CONSTRAINTS_CHECK"] = "1"
    try:
        return topologies.get_topology_desc("h100", "cuda", target_config=_H100, topology="1x1x1").devices[0]
    except Exception as error:  # JAX raises several kinds
        raise SystemExit(f"error: XLA's GPU compiler is missing ({error}); see docs/reference/gpu.md") from None


def _job(name: str, jit: Callable[..., Any], device: Any) -> Any:
    function, arguments = JOBS[name]()
    there = jax.sharding.SingleDeviceSharding(device)
    shapes = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=there), arguments)
    return jit(function).lower(*shapes).compile(_OPTIONS)


def table(suites: list[str], pattern: re.Pattern[str], nbytes: int) -> Iterator[list[str]]:
    """A header, then a row for each program. The last cell says whether hloreduce asks more of the card."""
    device = _described_card()
    compilers = {}
    for suite in suites:
        if suite == "applications":
            compilers |= {name: functools.partial(_job, name, device=device) for name in JOBS}
        else:
            for case in programs.grown_cases(suite, nbytes):
                compilers[str(case)] = functools.partial(programs.compiled, case=case, device=device, **_OPTIONS)

    def row(name: str) -> list[str]:
        try:
            theirs, ours = (cost_of(compilers[name](jit).as_text()) for jit in (jax.jit, hloreduce.jit))
        except ModuleNotFoundError as error:
            return [name, "", "", "", f"needs {error.name}"]
        except RuntimeError as error:  # JAX lowers a Python callback only for a card that is there
            return [name, "", "", "", f"not compiled: {first_line(error)}"]
        traffic = ours.nbytes / theirs.nbytes
        is_worse = ours.kernels > theirs.kernels or traffic > _MOST_TRAFFIC
        return [name, str(theirs.kernels), str(ours.kernels), f"{traffic:.2f}", "more" if is_worse else ""]

    yield ["Program", "Kernels, `jax.jit`", "Kernels, `hloreduce.jit`", "Traffic over `jax.jit`'s", ""]
    with ThreadPoolExecutor(cores()) as pool:
        yield from pool.map(row, filter(pattern.search, compilers))
