"""Taking a loop whole, as a `hloreduce.program`, or leaving it whole to XLA.

The passes must not form the reductions of a loop that is taken, so a call stands in for it while they run.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from hloreduce.codegen.cpu.loops import unroll
from hloreduce.ir.builder import Builder
from hloreduce.ir.layouts import LAYOUT_OPS
from hloreduce.ir.nodes import Module, Op, Region, Value
from hloreduce.ir.program import BRANCHES, PROGRAM, WHILE, changing, fits_program
from hloreduce.ir.rewrite import Rewriter, rewrite
from hloreduce.ir.symbols import target_of
from hloreduce.placement import marks
from hloreduce.placement.cpu import CpuKernels
from hloreduce.placement.engines import KERNEL_PREFIX
from hloreduce.placement.rules.functions import picked_functions
from hloreduce.placement.rules.loops import free_of_xla, may_pay, pays, returned_functions
from hloreduce.placement.target import Target

_STAND_IN = f"{KERNEL_PREFIX}loop"
_SPLAT_OPS = LAYOUT_OPS | {"stablehlo.convert"}
_MOST_CONSTANTS = 4096  # elements that become a part of the code, and not an operand


def set_aside(module: Module, target: Target) -> tuple[Module, dict[str, Region]]:
    """The module with a call for each loop that is taken, and the program that each call stands for."""
    loops = [op for function in module.functions if function.public for op in _outermost(function.body)]
    if not loops or not target.weighs_costs:
        return module, {}
    producers = {result: op for op in module.walk() for result in op.results}
    loops = [op for op in loops if fits_program(op) and changing(op) and (target.alone or may_pay(op, producers))]
    picked = dict(picked_functions(module, target)) if loops and target.jax_program else {}
    agreeing = {*picked, *(returned_functions(loops, module) if target.jax_program else ())}
    # Placement is the same on every machine, so it judges the code for one width.
    traits = CpuKernels(target.cpu).target.traits._replace(vector_bytes=64)
    taken: dict[Value, tuple[Region, list[Value]]] = {}
    for loop in loops if target.alone else free_of_xla(loops, module, agreeing):
        body, given = _closed(loop, producers)
        code = unroll(body, traits)
        if not isinstance(code, str) and (target.alone or pays(loop, code)):
            taken[loop.results[0]] = body, given
    programs: dict[str, Region] = {}
    replaced: dict[Value, Value] = {}  # the results of earlier loops, which a later one may be given

    def rule(op: Op, builder: Rewriter) -> Sequence[Value] | None:
        if op.name != WHILE or not op.results or op.results[0] not in taken:
            return None
        (body, given), name = taken[op.results[0]], f"{_STAND_IN}{len(programs)}"
        programs[name], types = body, [value.type for value in body.returns]
        operands = [replaced.get(value, value) for value in given]
        results = builder.op("stablehlo.custom_call", operands, types, {"call_target_name": name})
        changed = dict(zip(changing(op), results, strict=True))
        replaced.update((value, changed.get(place, op.operands[place])) for place, value in enumerate(op.results))
        return [replaced[value] for value in op.results]

    # A loop may pick from a function that is computed before it, which the rules can no longer see.
    return (rewrite(marks.as_they_are(module, picked), rule), programs) if taken else (module, {})


def put_back(module: Module, programs: Mapping[str, Region]) -> Module:
    def rule(op: Op, builder: Rewriter) -> Sequence[Value] | None:
        if (body := programs.get(target_of(op))) is None:
            return None
        return builder.op(PROGRAM, op.operands, [value.type for value in op.results], regions=[body])

    return rewrite(module, rule) if programs else module


def _outermost(region: Region) -> Iterator[Op]:
    for op in region.ops:
        if op.name == WHILE:
            yield op
        elif op.name in BRANCHES:
            yield from itertools.chain.from_iterable(map(_outermost, op.regions))


def _closed(loop: Op, producers: Mapping[Value, Op]) -> tuple[Region, list[Value]]:
    """A program that returns what the loop changes, and the value to give for each of its arguments.

    It makes its own constants. Each carry has an argument to itself, so that it may be updated in place.
    """
    builder = Builder(loop.location)
    arguments: dict[Value, Value] = {}

    def enter(value: Value) -> Value:
        chain = [value]
        while (op := producers.get(chain[-1])) and op.name in _SPLAT_OPS and op.operands:
            chain.append(op.operands[0])
        data = op.attributes["value"] if op and op.name == "stablehlo.constant" else None
        if data is None or not (data.is_splat or value.tensor.size + data.type.size <= _MOST_CONSTANTS):
            arguments[argument := Value(value.type)] = value
            return argument
        made: dict[Value, Value] = {}
        for each in reversed(chain):
            builder.clone(producers[each], made)
        return made[value]

    operands = tuple(map(enter, loop.operands))
    inside = {value: enter(value) for value in dict.fromkeys(loop.uses()[len(operands) :])}
    results = builder.clone(replace(loop, operands=operands), inside)
    return builder.region(arguments, (results[place] for place in changing(loop))), list(arguments.values())
