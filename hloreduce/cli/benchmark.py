"""What `--benchmark` measures: whole calls, and with `--explain` each kernel."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hloreduce.cli.common import duration
from hloreduce.cli.program import Program
from hloreduce.cli.random_inputs import POSITIVE, SMALL, Draw
from hloreduce.ir.diagnostics import collected_warnings, format_diagnostic
from hloreduce.ir.forms import FORMS
from hloreduce.ir.nodes import Module
from hloreduce.ir.types import Array
from hloreduce.passes.prepare.signature import module_of_op
from hloreduce.reference.conversions import native
from hloreduce.runtime.executable import Executable, compile

_CALL_SECONDS, _KERNEL_SECONDS = 0.5, 0.05
_PROFILED_CALLS = 20


class Call(NamedTuple):
    executable: Executable
    inputs: list[Array]
    results: list[Array]


def made_finite(program: Program, name: str, backend: str, given: Sequence[Array], first: Call) -> Call:
    """`first`, or a call on tamer random values if that has more finite results. NaNs may take other paths."""
    best, faults = first, _faults(first)
    for kind in (POSITIVE, SMALL):
        if not faults:
            break
        executable = program.executable(name, backend, kind)
        inputs = program.draw(kind).inputs(given, executable.argument_types)
        call = Call(executable, inputs, executable.fetch(*inputs))
        if (fewer := _faults(call)) < faults:
            best, faults = call, fewer
    return best


def _faults(call: Call) -> int:
    return sum(x.size - int(np.count_nonzero(np.isfinite(native(x)))) for x in call.results)


def time_calls(executable: Executable, inputs: Sequence[Array], first_seconds: float, *, share: bool) -> str:
    """With `share`, the line ends with the part of a call that CPU kernels take."""
    call = _waiting_call(executable, inputs)
    times = _times(call, _CALL_SECONDS)
    median, size = statistics.median(times), sum(array.nbytes for array in inputs)
    speed = f", {size / median / 1e9:.3g} GB/s of input" if size else ""
    repeated = f"median {duration(median)}, best {duration(min(times))} over {len(times)} calls{speed}"
    line = f"{repeated}; compiling and the first call took {duration(first_seconds)}"
    if not share:
        return line
    from hloreduce.runtime.jax.profile import kernel_share  # which loads JAX

    return f"{line}; the kernels' share of the call is {kernel_share(call, min(len(times) // 3, _PROFILED_CALLS)):.0%}"


def time_kernels(module: Module, *, exact: bool, seed: int) -> Iterator[str]:
    """A remark for each CPU kernel of a static module, from calls of it alone on random operands."""
    from hloreduce import placement  # which loads LLVM

    target = placement.Target(exact=exact)
    with collected_warnings():  # the first call has given them
        module = placement.lower_for(module, target)
    for op, decision in placement.assign(module, target).items():
        if isinstance(decision, placement.Kernel) and op.name in FORMS:  # on random operands a loop may never end
            alone = compile(module_of_op(module, op), device="cpu")
            call = _waiting_call(alone, Draw(seed).inputs([], alone.argument_types))
            median = statistics.median(_times(call, _KERNEL_SECONDS))
            speed = sum(type_.nbytes for type_ in alone.argument_types + alone.result_types) / median / 1e9
            text = f"kernel time: {duration(median)} as a call of its own, {speed:.3g} GB/s of operands and results"
            yield format_diagnostic("remark", text, op.location, excerpt=False)


def _waiting_call(executable: Executable, inputs: Sequence[Array]) -> Callable[[], None]:
    """A whole call after the first, with the inputs already on the device."""
    placed = executable.place(*inputs)
    executable.fetch(*placed)

    def call() -> None:
        results = executable(*placed)
        for result in results if isinstance(results, tuple) else (results,):
            if hasattr(result, "block_until_ready"):
                result.block_until_ready()

    return call


def _times(call: Callable[[], None], seconds: float) -> list[float]:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return times
