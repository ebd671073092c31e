"""CPU kernels: `schedule` chooses how to walk a reduction, `emitter` obeys, and `launcher` runs it inside XLA."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from hloreduce.codegen.cpu import machine
from hloreduce.codegen.cpu.emitter import emit_kernel
from hloreduce.codegen.cpu.host import host_problem
from hloreduce.codegen.cpu.launcher import ARCHITECTURES, handler_llvm
from hloreduce.codegen.cpu.machine import Cpu
from hloreduce.codegen.cpu.scan_schedule import ScanSchedule, plan_scan
from hloreduce.codegen.cpu.scans import emit_scan
from hloreduce.codegen.cpu.schedule import Schedule, plan
from hloreduce.codegen.cpu.segments import SegmentSchedule, emit_segments, plan_segments
from hloreduce.codegen.cpu.selection import SelectionSchedule, emit_selection, plan_selection
from hloreduce.codegen.cpu.window_schedule import WindowSchedule, plan_windows
from hloreduce.codegen.cpu.windows import emit_windows
from hloreduce.codegen.llvm.code import Traits
from hloreduce.ir.builder import Builder
from hloreduce.ir.forms import Form
from hloreduce.ir.nodes import Function, Module
from hloreduce.ir.ops import KernelCode, kernel_code
from hloreduce.ir.reduction import Reduction
from hloreduce.ir.segments import Segments
from hloreduce.ir.sweeps import Scan
from hloreduce.ir.types import F16, KERNEL_TYPES, TensorType

__all__ = [
    "Cpu",
    "Kernel",
    "Schedule",
    "choose_schedule",
    "compile_kernel",
    "host_problem",
    "idle_kernel",
    "kernel_assembly",
    "kernel_llvm",
    "unsupported",
]

AnySchedule: TypeAlias = Schedule | ScanSchedule | WindowSchedule | SegmentSchedule | SelectionSchedule

_EMITTERS: dict[type, Callable[..., str]] = {
    Schedule: emit_kernel,
    ScanSchedule: emit_scan,
    WindowSchedule: emit_windows,
    SegmentSchedule: emit_segments,
    SelectionSchedule: emit_selection,
}


@dataclass(frozen=True)
class Kernel:
    """An XLA FFI handler from a reduction's `sources` to its results, named by its structure, schedule and target."""

    name: str
    address: int


def unsupported(reduction: Form) -> str | None:
    """Why no kernel can be made, if so."""
    target = Cpu.host()
    if target.architecture not in ARCHITECTURES:
        return f"no code is generated for {target.architecture} CPUs"
    for region in reduction.regions:
        for value in (*region.arguments, *(result for op in region.ops for result in op.results)):
            if not isinstance(value.type, TensorType) or value.shape or value.element not in KERNEL_TYPES:
                return f"no code is generated for {value.type}"
            if value.element == F16 and not target.converts_f16:
                return "no code is generated for f16 on a CPU without F16C"
        for op in region.ops:
            if kernel_code(op) is KernelCode.NONE:
                return f"no code is generated for {op.name}"
    return None


def choose_schedule(reduction: Form, target: Cpu | None = None) -> AnySchedule:
    if not isinstance(reduction, Reduction):
        return plan_segments(reduction) if isinstance(reduction, Segments) else plan_selection(reduction)
    if reduction.sweep:
        return plan_scan(reduction) if isinstance(reduction.sweep, Scan) else plan_windows(reduction)
    traits = (target or Cpu.host()).traits
    return plan(reduction, traits.registers * traits.vector_bytes)


def _emit(form: Form, schedule: AnySchedule, traits: Traits) -> str:
    return _EMITTERS[type(schedule)](form, schedule, traits)


def kernel_llvm(reduction: Form, target: Cpu | None = None, schedule: AnySchedule | None = None) -> str:
    return _emit(reduction, schedule or choose_schedule(reduction, target), (target or Cpu.host()).traits)


def kernel_assembly(reduction: Form, target: Cpu | None = None) -> str:
    return machine.assembly(kernel_llvm(reduction, target), target or Cpu.host())


_KERNELS: dict[object, Kernel] = {}


def compile_kernel(reduction: Form, schedule: AnySchedule | None = None) -> Kernel:
    """The kernel for this machine. Equal kernels are emitted and compiled once."""
    target, builder = Cpu.host(), Builder()
    body = builder.region(reduction.sources, reduction.build(builder))
    key = target, schedule, body.structure()
    if key not in _KERNELS:
        chosen, text = schedule or choose_schedule(reduction, target), Module((Function("kernel", body),))
        name = "hloreduce_" + hashlib.sha256(f"{target}\n{chosen}\n{text}".encode()).hexdigest()[:24]
        _KERNELS[key] = Kernel(name, machine.load(lambda: _emit(reduction, chosen, target.traits), target, name))
    return _KERNELS[key]


def idle_kernel() -> Kernel:
    """A kernel that does nothing, whatever its operands."""
    name = "hloreduce_idle"
    return Kernel(name, machine.load(lambda: handler_llvm([], 0, 0, flushes=False), Cpu.host(), name))
