"""Each case's time on one device, beside a copy, `jax.jit`, PyTorch and CuPy. All read the same memory."""

from __future__ import annotations

import functools
import importlib
import math
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import hloreduce
from tools.benchmark.cases import Case, Input
from tools.benchmark.engines import Torch, cores
from tools.benchmark.family import FamilyCase
from tools.benchmark.worker import first_line
from tools.gpu import programs

ENGINES = "hloreduce", "`jax.jit`", "PyTorch", "CuPy"
_BATCH_SECONDS, _BATCHES = 0.01, 3
_TOLERANCE = 1e-3


class Result(NamedTuple):
    case: Case | FamilyCase
    nbytes: int  # of its inputs and results
    has_kernel: bool
    seconds: dict[str, float]
    failure: str | None


def seconds_of(call: Callable[[], Any], wait: Callable[[Any], object]) -> float:
    """Calls are queued one behind another, so the host's share of each is hidden. The median of a few batches."""

    def batch(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            result = call()
        wait(result)
        return (time.perf_counter() - start) / count

    batch(1)
    once = batch(1)
    count = min(50, int(_BATCH_SECONDS / once))
    return statistics.median(batch(count) for _ in range(_BATCHES)) if count else once


def copy_rate(device: Any, nbytes: int) -> float:
    """The bytes read and written in a second by a copy that moves `nbytes`, or twice as many: the better."""
    copy, rates = jax.jit(jnp.copy), []
    for count in (nbytes // 8, nbytes // 4):
        x = generate(Input("f32", (count,)), device)
        rates.append(2 * x.nbytes / seconds_of(functools.partial(copy, x), jax.block_until_ready))
    return max(rates)


@functools.cache
def _generator(data: Input, device: Any) -> Any:
    def make(key: Any) -> Any:
        if data.dtype.kind in "iu":
            x = jax.random.randint(key, (math.prod(data.shape),), 0, data.below or 128).astype(data.dtype)
            return (jnp.sort(x) if data.ordered else x).reshape(data.shape)
        x = jax.random.normal(key, (math.prod(data.shape),), np.float32).reshape(data.shape)
        return (jnp.rint(x / data.step) * data.step if data.step else x).astype(data.dtype)

    with jax.enable_x64(data.dtype.itemsize == 8), jax.default_device(device):
        key = jax.random.key(data.seed)
        return functools.partial(jax.jit(make).lower(key).compile(), key)


def generate(data: Input, device: Any) -> Any:
    with jax.enable_x64(data.dtype.itemsize == 8):
        return _generator(data, device)()


def _agree(actual: Any, expected: Any) -> Any:
    """That both engines did the same work. The tests hold hloreduce to the reference."""

    def agree(a: Any, b: Any) -> Any:
        if a.dtype.kind in "iu":
            return (a == b).all()
        size = jnp.sqrt(jnp.where(jnp.isfinite(b), b * b, 0).mean())
        return ((a == b) | (abs(a - b) <= max(_TOLERANCE, 2 * jnp.finfo(a.dtype).eps) * (abs(b) + size))).all()

    return jax.tree.leaves(jax.tree.map(agree, actual, expected))


def _peers(case: Case | FamilyCase, arrays: Sequence[Any], device: Any) -> Iterator[tuple[str, Any, Any]]:
    """For each peer that is installed, what makes its call, and how to wait for that."""
    on_gpu = device.platform == "gpu"
    if torch := _optional("torch"):
        engine = Torch("cpu")  # whose functions do not wait

        def in_torch() -> Any:
            function = engine.function(case) if isinstance(case, Case) else engine.family_function(case)
            return functools.partial(function, *map(torch.from_dlpack, arrays))

        yield "PyTorch", in_torch, lambda _: on_gpu and torch.cuda.synchronize()
        if on_gpu and torch.cuda.is_available():
            torch.cuda.empty_cache()
    if on_gpu and isinstance(case, Case) and (cupy := _optional("cupy")):

        def in_cupy() -> Any:
            return functools.partial(case.evaluate, cupy, cupy.from_dlpack(arrays[0]))

        yield "CuPy", in_cupy, lambda _: cupy.cuda.Device().synchronize()
        cupy.get_default_memory_pool().free_all_blocks()


@functools.cache
def _optional(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        return None


def measure(cases: Sequence[Case | FamilyCase], device: Any, *, peers: bool = True) -> Iterator[Result]:
    """All is compiled first, on every core, so that nothing else runs during a timing."""

    def compile_(case: Case | FamilyCase) -> tuple[Any, Any, Any]:
        ours, theirs = (programs.compiled(jit, case, device) for jit in (hloreduce.jit, jax.jit))
        with jax.enable_x64(case.inputs[0].dtype.itemsize == 8):
            return ours, theirs, jax.jit(_agree).lower(theirs.out_info, theirs.out_info).compile()

    with ThreadPoolExecutor(cores()) as pool:
        list(pool.map(lambda data: _generator(data, device), {data for case in cases for data in case.inputs}))
        compiled = list(pool.map(compile_, cases))
    arrays_of = functools.lru_cache(1)(lambda inputs: [generate(data, device) for data in inputs])
    for case, (ours, theirs, agree) in zip(cases, compiled, strict=True):
        arrays = arrays_of(case.inputs)
        with jax.enable_x64(case.inputs[0].dtype.itemsize == 8):
            failure = None if all(agree(ours(*arrays), theirs(*arrays))) else "differs from `jax.jit`"
            calls = {
                name: functools.partial(each, *arrays) for name, each in zip(ENGINES, (ours, theirs), strict=False)
            }
            seconds = {name: seconds_of(call, jax.block_until_ready) for name, call in calls.items()}
        for name, make_call, wait in _peers(case, arrays, device) if peers else ():
            try:
                seconds[name] = seconds_of(make_call(), wait)
            except Exception as error:  # each peer has errors of its own, and one case must not end the run
                print(f"{name} did not run {case}: {first_line(error)}", file=sys.stderr)
        written = sum(math.prod(each.shape) * each.dtype.itemsize for each in jax.tree.leaves(theirs.out_info))
        nbytes = written + sum(data.nbytes for data in case.inputs)
        yield Result(case, nbytes, 'custom_call_target="hloreduce_' in ours.as_text(), seconds, failure)


def summary(results: Sequence[Result], copy: float) -> Iterator[list[str]]:
    """Geometric means for each row of the benchmark, and over all: bandwidth as a share of the copy's."""

    def shares(group: Sequence[Result], engine: str) -> list[float]:
        return [each.nbytes / each.seconds[engine] / copy for each in group if engine in each.seconds]

    def row(title: str, group: Sequence[Result], mean: Callable[[list[float]], float]) -> list[str]:
        cells = [f"{mean(found):.0%}" if (found := shares(group, engine)) else "" for engine in ENGINES]
        gain = mean([each.seconds[ENGINES[1]] / each.seconds[ENGINES[0]] for each in group])
        return [title, f"{sum(each.has_kernel for each in group)} of {len(group)}", *cells, f"{gain:.2f}"]

    yield ["Cases", "With a kernel", *ENGINES, "Speed-up over `jax.jit`"]
    for title in dict.fromkeys(each.case.row for each in results):
        yield row(title, [each for each in results if each.case.row == title], statistics.geometric_mean)
    yield row("**Geometric mean**", results, statistics.geometric_mean)
    yield row("Worst", results, min)


def details(result: Result) -> list[str]:
    """The case, who runs it, each engine's GB/s, and any failure."""
    rates = (f"{result.nbytes / result.seconds[name] / 1e9:.0f}" if name in result.seconds else "" for name in ENGINES)
    return [str(result.case), "kernel" if result.has_kernel else "XLA", *rates, result.failure or ""]
