"""The engine of CPU kernels."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from hloreduce.codegen import cpu
from hloreduce.codegen.cpu.loops import MOST_CARRIED
from hloreduce.ir.builder import Builder
from hloreduce.ir.diagnostics import warn
from hloreduce.ir.forms import FORMS, Form, form_of
from hloreduce.ir.nodes import Op, Region, Value
from hloreduce.ir.ops import is_elementwise
from hloreduce.ir.reduction import Reduction
from hloreduce.placement.engines import Register, call_kernel


@dataclass(frozen=True)
class CpuKernels:
    """Kernels for the CPU that is `named`, or else for this machine."""

    named: cpu.Cpu | None = None

    @property
    def target(self) -> cpu.Cpu:
        return self.named or cpu.Cpu.host()

    def refusal(self, form: Form) -> str | None:
        return cpu.refusal(cpu.tuned(form), self.target)

    def describe(self, form: Form) -> str:
        return cpu.describe(form, self.target)

    def lower(self, builder: Builder, form: Form, register: Register) -> Sequence[Value]:
        flops, form = _flops(form), cpu.tuned(form)
        kernel = cpu.compile_kernel(form, self.target)
        register(kernel.name, kernel.address, "cpu")
        return call_kernel(
            builder, kernel.name, form.sources, form.result_types, {0: 0} if form.in_place else {}, flops
        )

    def lower_loop(self, builder: Builder, program: Op, register: Register, *, flushes: bool) -> Sequence[Value]:
        """A large carry is updated where it lies."""
        (body,), types = program.regions, [value.tensor for value in program.results]
        kernel = cpu.compile_loop(body, self.target, flushes=flushes)
        register(kernel.name, kernel.address, "cpu")
        starts = dict(zip(body.ops[-1].results, body.ops[-1].operands, strict=True))
        in_place = {
            place: body.arguments.index(starts[value])
            for place, value in enumerate(body.returns)
            if value.tensor.size > MOST_CARRIED and starts[value] in body.arguments
        }
        return call_kernel(builder, kernel.name, program.operands, types, in_place, _flops_in(body))

    def pin(self, builder: Builder, value: Value, register: Register) -> Value:
        """XLA for a CPU drops an `optimization_barrier` before it fuses, in jaxlib 0.10.2."""
        kernel = cpu.idle_kernel(self.target)
        register(kernel.name, kernel.address, "cpu")
        return call_kernel(builder, kernel.name, [value], [value.tensor], {0: 0})[0]


CPU = CpuKernels()


def _flops(form: Form) -> int:
    """One for each elementwise op at each point, but a reduction finishes only once for each result."""
    points = math.prod(form.sizes)
    flops = points * sum(map(_flops_in, form.regions))
    if isinstance(form, Reduction) and form.sweep is None:
        flops -= (points - points // max(form.length, 1)) * sum(_flops_in(stage.finish) for stage in form.stages)
    return flops


def _flops_in(region: Region) -> int:
    """Like XLA, we count one turn of a loop."""
    forms = sum(_flops(form_of(op)) if op.name in FORMS else sum(map(_flops_in, op.regions)) for op in region.ops)
    return forms + sum(op.results[0].tensor.size for op in region.ops if is_elementwise(op))


def host_obstacle() -> str | None:
    """Why this process can run no kernel, if so. The first time, that is also a warning."""
    problem = cpu.host_problem()
    if problem is not None:
        _warn_once(problem)
    return problem


@functools.cache
def _warn_once(problem: str) -> None:
    warn(f"{problem}; reductions run on XLA, without kernels", None)
