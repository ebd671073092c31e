"""What `hloreduce-opt --emit` makes of a module's kernels: listings, plans, and object files with their headers."""

from __future__ import annotations

from dataclasses import replace

from hloreduce import placement
from hloreduce.codegen import cpu
from hloreduce.codegen.cpu import machine
from hloreduce.codegen.cpu.entry.c import CFunction, default_symbol
from hloreduce.codegen.cpu.named_targets import named_target
from hloreduce.ir.forms import form_of
from hloreduce.ir.nodes import Module, Op
from hloreduce.ir.program import PROGRAM
from hloreduce.placement.outline import form_at_any_cost, outline_programs, whole_function
from hloreduce.placement.remarks import explain, schedule


def emit(written: Module, module: Module, part: str, cpu_name: str | None, symbol: str | None = None) -> bytes:
    """`module` is what the passes made of `written`."""
    target = named_target(cpu_name) if cpu_name else cpu.Cpu.host()
    alone = replace(target, standalone=True, threads=1)
    if part in ("object", "header"):
        function = whole_function(module, alone)
        symbol = default_symbol(function.name) if symbol is None else symbol
        made = CFunction(cpu.plan_program(function.body, alone), symbol, function.location)
        return made.object_code() if part == "object" else made.header().encode()
    text = _plans(module, alone) if part == "plan" else _listing(written, module, part, target)
    return text.encode(errors="surrogateescape")


def _plans(module: Module, target: cpu.Cpu) -> str:
    programs = (op for op in outline_programs(form_at_any_cost(module), target).walk() if op.name == PROGRAM)
    return "".join(f"{op.location}: {cpu.plan_program(op.regions[0], target)}" for op in programs)


def _kernel(op: Op, decision: placement.Kernel, target: cpu.Cpu) -> tuple[str, str]:
    """Its name and its LLVM IR."""
    if op.name == PROGRAM:
        (body,), flushes = op.regions, decision.flushes
        return cpu.loop_name(body, target, flushes=flushes), cpu.loop_llvm(body, target, flushes=flushes)
    form = cpu.tuned(form_of(op))
    return cpu.kernel_name(form, target), cpu.kernel_llvm(form, target)


def _listing(written: Module, module: Module, part: str, target: cpu.Cpu) -> str:
    """The module goes the way of a call, so that this cannot disagree with `--explain`."""
    where = placement.Target(cpu=target)
    decisions = placement.assign(placement.lower_for(module, where), where)
    remarks = [schedule(each, where) for each in explain(written, where, decisions)]
    if part == "schedule":
        return "".join(f"{remark}\n" for remark in remarks)
    kernels = dict(_kernel(op, how, target) for op, how in decisions.items() if isinstance(how, placement.Kernel))
    comments = (f"{'; ' if part == 'llvm' else '# '}{line}\n" for remark in remarks for line in remark.splitlines())
    return "".join(comments) + machine.listing(kernels, target, assembly=part == "assembly")
