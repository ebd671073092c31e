"""CPU kernels. A form is run by one of the `walks`, a `plan` puts walks in order, and an `entry` calls a plan."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from typing import Any

from hloreduce.codegen.cpu import machine
from hloreduce.codegen.cpu.entry.xla import handler_llvm
from hloreduce.codegen.cpu.host import host_problem
from hloreduce.codegen.cpu.machine import Cpu
from hloreduce.codegen.cpu.plan.build import plan_form, plan_loop, plan_program
from hloreduce.codegen.cpu.plan.emit import plan_llvm
from hloreduce.codegen.cpu.plan.forms import op_refusal, tuned
from hloreduce.codegen.cpu.plan.model import Plan
from hloreduce.codegen.cpu.plan.sized import SizedPlan, Sizing, sized_plan
from hloreduce.codegen.cpu.walks.table import WALKS
from hloreduce.ir.builder import Builder
from hloreduce.ir.forms import Form
from hloreduce.ir.nodes import Function, Module, Region

__all__ = [
    "Cpu",
    "Kernel",
    "Plan",
    "SizedPlan",
    "Sizing",
    "choose_schedule",
    "compile_kernel",
    "compile_loop",
    "describe",
    "host_problem",
    "idle_kernel",
    "kernel_llvm",
    "kernel_name",
    "loop_llvm",
    "loop_name",
    "op_refusal",
    "plan_llvm",
    "plan_program",
    "refusal",
    "sized_plan",
    "tuned",
]


@dataclass(frozen=True)
class Kernel:
    """An XLA FFI handler from a form's `sources` to its results."""

    name: str
    address: int


def refusal(form: Form, cpu: Cpu) -> str | None:
    """Why no kernel can be made, if so."""
    return WALKS[form.walk].refusal(form, cpu)


def choose_schedule(form: Form, cpu: Cpu) -> Any:
    return WALKS[form.walk].choose_schedule(form, cpu)


def describe(form: Form, cpu: Cpu) -> str:
    """`form` is not yet tuned, since the steps of an encoding would hide its own arithmetic."""
    schedule = choose_schedule(tuned(form), cpu)
    return f"{WALKS[form.walk].describe(form, schedule)}; schedule: {schedule}"


def kernel_llvm(form: Form, cpu: Cpu, schedule: object = None) -> str:
    """A module whose function `handler` is the kernel's XLA FFI handler."""
    return _with_handler(plan_form(form, cpu, schedule))


def _with_handler(plan: Plan) -> str:
    return plan_llvm(plan) + handler_llvm(plan.scratch_bytes)


def kernel_name(form: Form, cpu: Cpu, schedule: object = None) -> str:
    """The hash of all that its code depends on."""
    builder = Builder()
    return _name(builder.region(form.sources, form.build(builder)), cpu, schedule or choose_schedule(form, cpu))


def _name(body: Region, cpu: Cpu, choices: object) -> str:
    text = f"{cpu}\n{choices}\n{Module((Function('kernel', body),))}"
    return "hloreduce_" + hashlib.sha256(text.encode()).hexdigest()[:24]


def compile_kernel(form: Form, cpu: Cpu, schedule: object = None) -> Kernel:
    """Load the kernel into this process, which must be able to run code for `cpu`. Equal kernels are compiled once."""
    chosen = schedule or choose_schedule(form, cpu)
    name = kernel_name(form, cpu, chosen)
    return Kernel(name, machine.load(lambda: kernel_llvm(form, cpu, chosen), cpu, name))


def loop_llvm(body: Region, cpu: Cpu, *, flushes: bool) -> str:
    """As `kernel_llvm`, for the region of a program that is one loop."""
    return _with_handler(plan_loop(body, cpu, flushes=flushes))


def loop_name(body: Region, cpu: Cpu, *, flushes: bool) -> str:
    return _name(body, cpu, flushes)


def compile_loop(body: Region, cpu: Cpu, *, flushes: bool) -> Kernel:
    name = loop_name(body, cpu, flushes=flushes)
    return Kernel(name, machine.load(lambda: loop_llvm(body, cpu, flushes=flushes), cpu, name))


def idle_kernel(cpu: Cpu) -> Kernel:
    """A kernel that does nothing, whatever its operands."""
    name = "hloreduce_idle"
    return Kernel(name, machine.load(lambda: _with_handler(Plan(cpu)), cpu, name))
