"""The engine of CPU kernels."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from hloreduce.codegen import cpu
from hloreduce.codegen.cpu import machine
from hloreduce.ir.builder import Builder
from hloreduce.ir.diagnostics import warn
from hloreduce.ir.forms import Form
from hloreduce.ir.nodes import Value
from hloreduce.ir.reduction import Reduction
from hloreduce.ir.segments import Segments
from hloreduce.passes import encode
from hloreduce.passes.encode.one_pass import one_pass
from hloreduce.placement.engines import Register, call_kernel
from hloreduce.placement.words import in_words


class CpuKernels:
    """A reduction gets its encodings here, once it is known to be a kernel. They would slow XLA down."""

    def refusal(self, form: Form) -> str | None:
        return cpu.unsupported(_tuned(form))

    def describe(self, form: Form) -> str:
        schedule = cpu.choose_schedule(_tuned(form))
        return f"kernel: {in_words(form, schedule)}; schedule: {schedule}"

    def lower(self, builder: Builder, form: Form, register: Register) -> Sequence[Value]:
        form = _tuned(form)
        kernel = cpu.compile_kernel(form)
        register(kernel.name, kernel.address, "cpu")
        return call_kernel(builder, kernel.name, form.sources, form.result_types, in_place=isinstance(form, Segments))

    def pin(self, builder: Builder, value: Value, register: Register) -> Value:
        """XLA for a CPU drops an `optimization_barrier` before it fuses, in jaxlib 0.10.2."""
        kernel = cpu.idle_kernel()
        register(kernel.name, kernel.address, "cpu")
        return call_kernel(builder, kernel.name, [value], [value.tensor], in_place=True)[0]


CPU = CpuKernels()


def _tuned(form: Form) -> Form:
    return encode(one_pass(form)) if isinstance(form, Reduction) else form


def host_obstacle() -> str | None:
    """Why this process can run no kernel, if so. The first time, that is also a warning."""
    problem = None if machine.is_ahead_of_time() else cpu.host_problem()
    if problem is not None:
        _warn_once(problem)
    return problem


@functools.cache
def _warn_once(problem: str) -> None:
    warn(f"{problem}; reductions run on XLA, without kernels", None)
