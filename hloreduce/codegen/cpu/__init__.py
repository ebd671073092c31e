"""CPU kernels: `schedule` chooses how to walk a reduction, `emitter` obeys, and `launcher` runs it inside XLA."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass

from hloreduce.codegen.cpu import machine
from hloreduce.codegen.cpu.emitter import emit_kernel
from hloreduce.codegen.cpu.launcher import ARCHITECTURES, ffi_problem
from hloreduce.codegen.cpu.machine import Target
from hloreduce.codegen.cpu.schedule import Schedule, plan
from hloreduce.ir.ops import Code, kernel_code
from hloreduce.ir.reduction import Reduction
from hloreduce.ir.types import F16, KERNEL_TYPES, TensorType

__all__ = [
    "Kernel",
    "Schedule",
    "Target",
    "choose_schedule",
    "compile_kernel",
    "ffi_problem",
    "kernel_assembly",
    "kernel_llvm",
    "unsupported",
]


@dataclass(frozen=True)
class Kernel:
    """An XLA FFI handler that takes a reduction's `sources` and gives its results. `name` is a hash of its code."""

    name: str
    address: int


def unsupported(reduction: Reduction) -> str | None:
    """Why no kernel can be made, if so."""
    target = Target.host()
    if target.architecture not in ARCHITECTURES:
        return f"no code is generated for {target.architecture} CPUs"
    for region in reduction.regions:
        for value in (*region.arguments, *(result for op in region.ops for result in op.results)):
            if not isinstance(value.type, TensorType) or value.shape or value.element not in KERNEL_TYPES:
                return f"no code is generated for {value.type}"
            if value.element == F16 and not target.converts_f16:
                return "no code is generated for f16 on a CPU without F16C"
        for op in region.ops:
            if kernel_code(op) is Code.NONE:
                return f"no code is generated for {op.name}"
    return None


def choose_schedule(reduction: Reduction, target: Target | None = None) -> Schedule:
    traits = (target or Target.host()).traits
    return plan(reduction, traits.registers * traits.vector_bytes)


def kernel_llvm(reduction: Reduction, target: Target | None = None) -> str:
    return emit_kernel(reduction, choose_schedule(reduction, target), (target or Target.host()).traits)


def kernel_assembly(reduction: Reduction, target: Target | None = None) -> str:
    return machine.assembly(kernel_llvm(reduction, target), target or Target.host())


def compile_kernel(reduction: Reduction, schedule: Schedule | None = None) -> Kernel:
    """The kernel for this machine. Equal kernels are compiled once."""
    target = Target.host()
    text = emit_kernel(reduction, schedule or choose_schedule(reduction, target), target.traits)
    name = "hloreduce_" + hashlib.sha256(f"{target}\n{text}".encode()).hexdigest()[:24]
    return Kernel(name, machine.load(text, target, name))
