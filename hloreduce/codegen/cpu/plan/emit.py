"""A plan as the LLVM function `run(buffers, sizes, scratch, pool)`, which every entry calls."""

from __future__ import annotations

from hloreduce.codegen.cpu.plan.model import Buffer, Plan
from hloreduce.codegen.cpu.walks.walk import BUFFERS, PARAMETERS, SCRATCH, SIZES
from hloreduce.codegen.llvm.code import POINTER, VOID, Code, Var, Vars, as_var, global_data, load_sizes

_POOL = Var(POINTER, "%pool")


def plan_llvm(plan: Plan, name: str = "run") -> str:
    """A module whose functions are all internal. `buffers` lists the arguments and then the results."""
    code, functions = Code(set(), plan.cpu.traits), dict[str, str]()
    given = {buffer: number for number, buffer in enumerate(plan.arguments + plan.results)}

    def address(buffer: Buffer) -> Var:
        if buffer in given:
            return code.pure(POINTER, f"load ptr, {code.offset(BUFFERS, 'ptr', given[buffer])}")
        if buffer.kind == "constant":
            return Var(POINTER, f"@{name}.{buffer}")
        return code.offset(SCRATCH, "i8", buffer.offset)

    buffers = code.allocate(8 * max((len(step.sources + step.results) for step in plan.steps), default=0))
    record, launch = code.allocate(8 * 8), code.pure(POINTER, f"load ptr, {_POOL}")
    for step in plan.steps:
        written = (code.offset(address(buffer), "i8", step.start) for buffer in step.results)
        code.store_words(buffers, [*map(address, step.sources), *written])
        scratch, local = (code.offset(SCRATCH, "i8", at) for at in (plan.temporary_bytes, plan.local_offset(step)))
        for phase in step.work.phases:
            function = Var(POINTER, functions.setdefault(phase.body, f"@{name}.phase{len(functions)}"))
            counts = phase.units, phase.grain, step.work.local_bytes, int(step.flushes)
            code.store_words(record, [function, buffers, SIZES, scratch, *map(as_var, counts)])
            code.effect(VOID, f"call void {launch.text}({_POOL}, {record}, {local})")
    start = load_sizes(SIZES, len(plan.trace.slots)) if plan.trace else ""
    parts = [_function(symbol, PARAMETERS, start + body) for body, symbol in functions.items()]
    parts.append(_function(f"@{name}", (BUFFERS, SIZES, SCRATCH, _POOL), start + code.text()))
    parts += [global_data(address(buffer), buffer.data) for buffer in plan.own_buffers if buffer.kind == "constant"]
    parts += sorted(frozenset[str]().union(*(step.work.declarations for step in plan.steps)))
    return "\n\n".join(parts) + "\n"


def _function(symbol: str, parameters: Vars, body: str) -> str:
    return (
        f"define internal void {symbol}({', '.join(map(str, parameters))}) nounwind {{\nentry:\n{body}\n  ret void\n}}"
    )
