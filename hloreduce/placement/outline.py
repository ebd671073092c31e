"""Finding the work that needs no XLA, and putting it into `hloreduce.program` ops."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import replace

from hloreduce import passes
from hloreduce.codegen.cpu import Cpu, op_refusal
from hloreduce.ir.builder import Builder
from hloreduce.ir.diagnostics import Error
from hloreduce.ir.forms import FORMS
from hloreduce.ir.nodes import Function, Module, Op, Region, Value
from hloreduce.ir.program import PROGRAM, WHILE, fits_program
from hloreduce.ir.rewrite import map_bodies
from hloreduce.ir.symbols import entry_function, isolate, target_of
from hloreduce.ir.types import TensorType
from hloreduce.passes.prepare.signature import flatten_signature
from hloreduce.placement.assign import assign
from hloreduce.placement.decisions import Xla
from hloreduce.placement.flow import is_control
from hloreduce.placement.leave import lower_for
from hloreduce.placement.target import ANY_CPU, Target


def form_at_any_cost(module: Module) -> Module:
    """Make every form that can be made, for a caller that has no XLA to be faster."""
    return lower_for(module, Target(cpu=ANY_CPU, alone=True))


def outline_programs(module: Module, cpu: Cpu = ANY_CPU) -> Module:
    """Each run of ops that a plan can hold becomes a program, if it has a form or a loop, or is a whole function."""
    return map_bodies(module, lambda body: _whole(body) if _fits(body, cpu) else _outline(body, cpu))


def whole_function(module: Module, cpu: Cpu) -> Function:
    """The entry function, with a body that is fit to be a program's. Raises if any of it needs XLA."""
    module = flatten_signature(isolate(module, entry_function(module)))
    if not _is_static((function := entry_function(module)).body):
        raise Error(f"'{function.name}' has dynamic shapes, and an object file is made for one size", function.location)
    written, function = module, entry_function(module := form_at_any_cost(module))
    for op in function.body.ops:
        if not _is_taken(op, cpu):
            decision = assign(module, Target(cpu=cpu, alone=True)).get(op)
            reason = op_refusal(op, cpu) if fits_program(op) else isinstance(decision, Xla) and decision.reason
            reason = _why_no_loop(op, written, cpu) if op.name == WHILE else reason
            problem = f"'{target_of(op)}' is in no kernel, so it needs XLA, and an object file has none"
            raise Error(f"{problem}: {reason}" if reason else problem, op.location)
    return function


def _why_no_loop(loop: Op, written: Module, cpu: Cpu) -> str | None:
    """The passes have since formed its reductions, so the reason lies in the loop as it was before them."""
    ops = passes.lower(written, Target(cpu=cpu, alone=True).passes[0]).walk()
    return next((op_refusal(op, cpu) for op in ops if (op.name, op.location) == (WHILE, loop.location)), None)


def _is_static(body: Region) -> bool:
    return all(isinstance(x.type, TensorType) and x.type.is_static for x in body.arguments + body.returns)


def _is_taken(op: Op, cpu: Cpu) -> bool:
    return fits_program(op) and op_refusal(op, cpu) is None


def _is_work(op: Op) -> bool:
    return op.name in FORMS or op.name == WHILE


def _fits(body: Region, cpu: Cpu) -> bool:
    return _is_static(body) and all(_is_taken(op, cpu) for op in body.ops)


def _whole(body: Region) -> Region:
    builder = Builder(body.ops[0].location if body.ops else body.return_location)
    arguments = [Value(x.type) for x in body.arguments]
    results = builder.op(PROGRAM, arguments, [x.type for x in body.returns], regions=[body])
    return Region(tuple(arguments), tuple(builder.ops), results, body.return_location)


def _outline(region: Region, cpu: Cpu) -> Region:
    last_uses = {value: number for number, op in enumerate(region.ops) for value in op.uses()}
    last_uses |= dict.fromkeys(region.returns, len(region.ops))
    ops, stop = list[Op](), 0
    for is_taken, group in itertools.groupby(region.ops, lambda op: _is_taken(op, cpu)):
        stop += len(run := list(group))
        results = [value for op in run for value in op.results if last_uses.get(value, 0) >= stop]
        if is_taken and any(map(_is_work, run)):
            ops.append(_program(run, results))
        else:
            ops += [
                replace(op, regions=tuple(_outline(r, cpu) for r in op.regions)) if is_control(op) else op for op in run
            ]
    return replace(region, ops=tuple(ops))


def _program(run: Sequence[Op], results: Sequence[Value]) -> Op:
    """An op that defines the `results` of the run in its place."""
    inside, location = Region((), tuple(run), tuple(results)), next(filter(_is_work, run)).location
    builder, arguments = Builder(location), {value: Value(value.type) for value in inside.captures()}
    body = builder.region(arguments.values(), builder.inline(inside, (), arguments))
    return Op(PROGRAM, tuple(arguments), tuple(results), regions=(body,), location=location)
