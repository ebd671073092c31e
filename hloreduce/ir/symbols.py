"""The functions of a module by name: which one is the entry, and what its ops call."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from hloreduce.ir.attributes import symbols_in
from hloreduce.ir.diagnostics import Error
from hloreduce.ir.nodes import Function, Module, Op, Region


def target_of(op: Op) -> str:
    """What a user would call `op`: its name, or for a custom call its target."""
    return str(op.attributes["call_target_name"]) if op.name == "stablehlo.custom_call" else op.name


def entry_function(module: Module) -> Function:
    """Where a run starts: `main`, the only public function, or the only one that nothing calls."""
    public = {function.name: function for function in module.functions if function.public}
    if "main" in public or len(public) == 1:
        return public.get("main") or public.popitem()[1]
    if not public and len(roots := uncalled(module)) == 1:
        return roots[0]
    names = ", ".join(f"'{name}'" for name in list(public)[:10]) + (", ..." if len(public) > 10 else "")
    problem = f"several public functions and no 'main'; name one of {names}" if public else "no public function"
    raise Error(f"the module has {problem}", module.location)


def uncalled(module: Module) -> list[Function]:
    called = {name for op in module.walk() for name in symbols_in(op.attributes)}
    return [function for function in module.functions if function.name not in called]


def with_function(module: Module, function: Function) -> Module:
    """`module`, with `function` in place of the one that has its name."""
    return replace(module, functions=tuple(function if f.name == function.name else f for f in module.functions))


def isolate(module: Module, entry: Function) -> Module:
    """The module whose entry is `entry`. It keeps only the functions that `entry` needs, as private ones."""
    callees = (replace(f, public=False) for f in reachable(module, [entry.body]) if f is not entry)
    return replace(module, functions=(replace(entry, public=True), *callees))


def reachable(module: Module, regions: Iterable[Region]) -> list[Function]:
    """The functions that `regions` refer to, directly or through others."""
    waiting, unseen = list(regions), {function.name: function for function in module.functions}
    found = []
    while waiting:
        for op in waiting.pop().walk():
            for name in symbols_in(op.attributes):
                if name in unseen:
                    found.append(unseen.pop(name))
                    waiting.append(found[-1].body)
    return found


def unused_name(module: Module, name: str) -> str:
    while any(function.name == name for function in module.functions):
        name += "_"
    return name
