"""What `--benchmark` measures: whole calls, and with `--explain` each kernel."""

from __future__ import annotations

import statistics
import time
from collections.abc import Iterator, Sequence

from hloreduce import passes
from hloreduce.cli.random_inputs import with_random_inputs
from hloreduce.ir.diagnostics import collected_warnings, format_diagnostic
from hloreduce.ir.nodes import Module
from hloreduce.ir.types import Array
from hloreduce.passes.prepare.signature import module_of_op
from hloreduce.runtime.executable import Executable, compile

_CALL_SECONDS, _KERNEL_SECONDS = 0.5, 0.05


def time_calls(executable: Executable, inputs: Sequence[Array], first_seconds: float) -> str:
    times = _times(executable, inputs, _CALL_SECONDS)
    median, size = statistics.median(times), sum(array.nbytes for array in inputs)
    speed = f", {size / median / 1e9:.3g} GB/s of input" if size else ""
    repeated = f"median {_duration(median)}, best {_duration(min(times))} over {len(times)} calls{speed}"
    return f"{repeated}; compiling and the first call took {_duration(first_seconds)}"


def time_kernels(module: Module, *, exact: bool, seed: int) -> Iterator[str]:
    """A remark for each CPU kernel of a static module, from calls of it alone on random operands."""
    from hloreduce import placement  # which loads LLVM

    target = placement.Target(exact=exact)
    with collected_warnings():  # the first call has given them
        module = passes.lower(module, target.passes)
    for op, decision in placement.assign(module, target).items():
        if decision.reason is None:
            alone = compile(module_of_op(module, op), device="cpu")
            median = statistics.median(
                _times(alone, with_random_inputs([], alone.argument_types, seed), _KERNEL_SECONDS)
            )
            speed = sum(type_.nbytes for type_ in alone.argument_types + alone.result_types) / median / 1e9
            text = f"kernel time: {_duration(median)} as a call of its own, {speed:.3g} GB/s of operands and results"
            yield format_diagnostic("remark", text, op.location, excerpt=False)


def _times(executable: Executable, inputs: Sequence[Array], seconds: float) -> list[float]:
    """Of whole calls after the first, with the inputs already on the device."""
    placed = executable.place(*inputs)
    executable.fetch(*placed)
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        results = executable(*placed)
        for result in results if isinstance(results, tuple) else (results,):
            if hasattr(result, "block_until_ready"):
                result.block_until_ready()
        times.append(time.perf_counter() - start)
    return times


def _duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "us")
    return f"{seconds * scale:.1f} {unit}" if seconds * scale >= 10 else f"{seconds * scale:.2f} {unit}"
