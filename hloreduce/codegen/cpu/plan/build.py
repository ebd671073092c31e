"""Making a plan: a buffer for each value of a program, and a step for each form."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

from hloreduce.codegen.cpu.loops import unroll
from hloreduce.codegen.cpu.machine import Cpu
from hloreduce.codegen.cpu.plan.forms import as_forms, is_renaming, is_unrolled, sources_of, tuned, unrolled_region
from hloreduce.codegen.cpu.plan.model import Buffer, Plan, Step
from hloreduce.codegen.cpu.vectors.measures import in_lines
from hloreduce.codegen.cpu.walks.table import WALKS
from hloreduce.ir.forms import Form, form_of
from hloreduce.ir.nodes import Op, Region, Value
from hloreduce.ir.program import CONCATENATE, WHILE
from hloreduce.ir.reduction import Reduction
from hloreduce.ir.types import ELEMENT_TYPES, TensorType


def plan_form(form: Form, cpu: Cpu, schedule: object = None) -> Plan:
    """One form as it is, from its `sources`. If it works in place, the caller gives the one buffer twice."""
    arguments = _given(form.sources, "argument")
    results = tuple(Buffer("result", number, type_) for number, type_ in enumerate(form.result_types))
    return Plan(cpu, arguments, results, (_step(form, arguments, results, cpu, schedule),))


def plan_loop(body: Region, cpu: Cpu, *, flushes: bool) -> Plan:
    """The region of a program as one step of unrolled code. A carry's argument and result may be one buffer."""
    arguments, results = _given(body.arguments, "argument"), _given(body.returns, "result")
    return Plan(cpu, arguments, results, (_unrolled(body, arguments, results, cpu, flushes=flushes),))


def _given(values: Sequence[Value], kind: Literal["argument", "result"]) -> tuple[Buffer, ...]:
    return tuple(Buffer(kind, number, value.tensor) for number, value in enumerate(values))


def plan_program(body: Region, cpu: Cpu) -> Plan:
    """The plan for the region of a program, of whose ops none has an `op_refusal`."""
    body = as_forms(body)
    origins: dict[Value, Value] = {}
    for op in filter(is_renaming, body.ops):
        origins |= {new: origins.get(old, old) for new, old in zip(op.results, op.operands, strict=True)}
    ops, returns = [op for op in body.ops if not is_renaming(op)], [origins.get(x, x) for x in body.returns]
    last_uses = {origins.get(x, x): op for op in ops for x in (*op.uses(), *op.results)}
    arguments, results = _given(body.arguments, "argument"), _given(body.returns, "result")
    # A step writes a result where the caller wants it.
    places = dict(zip(returns, results, strict=True)) | dict(zip(body.arguments, arguments, strict=True))
    scratch, steps, constants = _Scratch(), list[Step](), itertools.count()
    for op in ops:
        if op.name == "stablehlo.constant":
            data = op.attributes["value"].array.tobytes()
            places[op.result] = Buffer("constant", next(constants), op.result.tensor, data)
            continue
        places |= {value: scratch.take(value.tensor) for value in op.results if value not in places}
        if any(value.tensor.size for value in op.results):
            steps += _steps_of(op, {x: places[origins.get(x, x)] for x in (*op.uses(), *op.results)}, cpu)
        for value in dict.fromkeys(origins.get(x, x) for x in (*op.uses(), *op.results)):
            if last_uses[value] is op and places[value].kind == "temporary":
                scratch.give_back(places[value])
    for value, result in zip(returns, results, strict=True):
        steps += [] if places[value] is result else _copies([places[value]], result, cpu)
    return Plan(cpu, arguments, results, tuple(steps), scratch.nbytes)


def _steps_of(op: Op, places: Mapping[Value, Buffer], cpu: Cpu) -> list[Step]:
    results = [places[value] for value in op.results]
    if op.name == CONCATENATE:
        return _copies([places[value] for value in op.operands], results[0], cpu)
    if is_unrolled(op):
        return [_unrolled(unrolled_region(op), [places[x] for x in sources_of(op)], results, cpu, flushes=False)]
    form = tuned(form_of(op))
    sources = [places[value] for value in form.sources]
    if form.in_place:
        return [*_copies(sources[:1], results[0], cpu), _step(form, results + sources[1:], results, cpu)]
    return [_step(form, sources, results, cpu)]


class _Scratch:
    """A temporary takes the place of one of its size that no step will read again, or else a new one."""

    def __init__(self) -> None:
        self.nbytes, self._numbers = 0, itertools.count()
        self._free: dict[int, list[int]] = defaultdict(list)

    def take(self, type_: TensorType) -> Buffer:
        free = self._free[size := in_lines(type_.nbytes)]
        if not free:
            free.append(self.nbytes)
            self.nbytes += size
        return Buffer("temporary", next(self._numbers), type_, offset=free.pop())

    def give_back(self, buffer: Buffer) -> None:
        self._free[in_lines(buffer.type.nbytes)].append(buffer.offset)


def _step(form: Form, sources: Sequence[Buffer], results: Sequence[Buffer], cpu: Cpu, schedule: object = None) -> Step:
    walk = WALKS[form.walk]
    schedule = schedule or walk.choose_schedule(form, cpu)
    work = walk.emit_phases(form, schedule, cpu.traits)
    return Step(form.walk, form.subnormals == "flush", schedule, tuple(sources), tuple(results), work)


def _unrolled(body: Region, sources: Sequence[Buffer], results: Sequence[Buffer], cpu: Cpu, *, flushes: bool) -> Step:
    code = unroll(body, cpu.traits)
    assert not isinstance(code, str), code
    name = "loop" if any(op.name == WHILE for op in body.walk()) else "unrolled"
    return Step(name, flushes, f"{code.instructions} instructions", tuple(sources), tuple(results), code.work)


def _copies(sources: Sequence[Buffer], target: Buffer, cpu: Cpu) -> list[Step]:
    """Steps that lay the sources end to end. Elements move as integers, so that they may be of any type."""
    steps, start, width = [], 0, min(target.type.element.dtype.itemsize, 8)
    for source in (each for each in sources if each.type.size):
        words = Value(TensorType((source.type.nbytes // width,), ELEMENT_TYPES[f"ui{8 * width}"]))
        steps.append(replace(_step(Reduction.copy_of(words), [source], [target], cpu), name="copy", start=start))
        start += source.type.nbytes
    return steps
