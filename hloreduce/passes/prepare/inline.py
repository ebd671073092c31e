"""The `inline` pass: calls and composites give way to the bodies that they name, and programs to their own."""

from __future__ import annotations

import graphlib
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace

from hloreduce.ir.attributes import symbols_in
from hloreduce.ir.diagnostics import Error, Location
from hloreduce.ir.nodes import Module, Op, Region, Value
from hloreduce.ir.program import PROGRAM

# A tree of calls can double at every level. A function is copied only while its copies stay within this many ops.
_COPIED_OPS = 20_000
_ALWAYS_COPIED_OPS = 16
# Regions nest as deep as the calls inside them do, and passes recurse on nesting.
_DEEPEST = 8

# These tell XLA where or how to run the callee, and would be lost with the call.
_PINNING = ("mhlo.frontend_attributes", "mhlo.backend_config", "no_inline")


def inline(module: Module) -> Module:
    """Inline the calls that can be, and drop the private functions that are then out of reach."""
    bodies = _inlinable(module)
    functions = {function.name: function for function in module.functions}
    pending = [function.name for function in module.functions if function.public]
    pending += [name for op in module.declarations for name in symbols_in(op.attributes)]
    pending = pending or list(functions)
    kept = {}
    while pending:
        name = pending.pop()
        if name in functions and name not in kept:
            kept[name] = replace(functions[name], body=_expand(functions[name].body, {}, bodies, None, None))
            pending += [name for op in kept[name].body.walk() for name in symbols_in(op.attributes)]
    return replace(module, functions=tuple(kept[name] for name in functions if name in kept))


def _callee(op: Op) -> str | None:
    key = {"func.call": "callee", "stablehlo.composite": "decomposition"}.get(op.name)
    if key is None or key not in op.attributes or any(name in op.attributes for name in _PINNING):
        return None
    return next(symbols_in(op.attributes[key]), None)


def _inlinable(module: Module) -> dict[str, Region]:
    bodies = {function.name: function.body for function in module.functions}
    callees = {name: [each for op in body.walk() if (each := _callee(op)) in bodies] for name, body in bodies.items()}
    calls = Counter(callee for each in callees.values() for callee in each)
    extents: dict[str | None, tuple[int, int]] = {}

    def extent(region: Region) -> tuple[int, int]:
        """How many ops the region will hold, and how deep they will nest."""
        size = depth = 0
        for op in region.ops:
            inner = [extent(each) for each in op.regions]
            own_size, own_depth = extents.get(_callee(op), (0, 0))
            size += 1 + own_size + sum(each for each, _ in inner)
            depth = max(depth, own_depth, *(each + 1 for _, each in inner))
        return size, depth

    try:
        order = list(graphlib.TopologicalSorter(callees).static_order())
    except graphlib.CycleError as cycle:
        name = cycle.args[1][0]
        raise Error(f"function '{name}' calls itself", module.function(name).location) from None
    for name in order:
        size, depth = extent(bodies[name])
        if depth <= _DEEPEST and (size <= _ALWAYS_COPIED_OPS or size * (calls[name] - 1) <= _COPIED_OPS):
            extents[name] = size, depth
    return {name: body for name, body in bodies.items() if name in extents}


def _expand(
    region: Region,
    values: dict[Value, Value],
    bodies: Mapping[str, Region],
    at: Location | None,
    caller: Location | None,
) -> Region:
    """A copy of `region` with its calls inlined. An op with no location takes `at`; any other notes `caller`."""

    def fresh(old: tuple[Value, ...], names: dict[Value, Value]) -> tuple[Value, ...]:
        names.update((value, Value(value.type)) for value in old)
        return tuple(names[value] for value in old)

    arguments = fresh(region.arguments, values)
    ops = []
    # A stack of our own, because a chain of calls may be longer than Python's.
    frames: list[tuple[Iterator[Op], dict[Value, Value], Location | None, Location | None]]
    frames = [(iter(region.ops), values, at, caller)]
    returning: list[tuple[Op, Region]] = []
    while frames:
        remaining, names, at, caller = frames[-1]
        op = next(remaining, None)
        if op is None:
            frames.pop()
            if returning:
                call, callee = returning.pop()
                frames[-1][1].update(zip(call.results, (names[value] for value in callee.returns), strict=True))
            continue
        operands, location = tuple(names[value] for value in op.operands), op.location or at
        if caller is not None and op.location is not None and op.location.caller is None:
            location = replace(op.location, caller=caller)
        body = None if (name := _callee(op)) is None else bodies.get(name)
        body = op.regions[0] if op.name == PROGRAM else body
        if body is not None and _types(body.arguments + body.returns) == _types(operands + op.results):
            given = dict(zip(body.arguments, operands, strict=True))
            frames.append((iter(body.ops), given, location, caller if op.name == PROGRAM else location))
            returning.append((op, body))
        else:
            regions = tuple(_expand(each, names, bodies, location, caller) for each in op.regions)
            ops.append(Op(op.name, operands, fresh(op.results, names), op.attributes, regions, location))
    return Region(arguments, tuple(ops), tuple(values[value] for value in region.returns), region.return_location)


def _types(values: tuple[Value, ...]) -> list[object]:
    return [value.type for value in values]
