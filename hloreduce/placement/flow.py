"""Following the bits of a value through a whole module: across moves, loops, branches and calls."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from hloreduce.ir.attributes import symbols_in
from hloreduce.ir.forms import FORMS
from hloreduce.ir.nodes import Module, Op, Region, Value
from hloreduce.ir.ops import may_differ
from hloreduce.ir.program import CONTROL_FLOW
from hloreduce.ir.symbols import target_of
from hloreduce.ir.tensors import scalar_constant

#: Ops whose regions take the operands and give the results.
_NESTING = (*CONTROL_FLOW, "sdy.manual_computation", "sdy.named_computation")
_CALLS = ("func.call", "stablehlo.composite")


def is_control(op: Op) -> bool:
    """Whether `op` only hands values to other ops and back."""
    return op.name in _NESTING or op.name in _CALLS or op.name == "stablehlo.optimization_barrier"


def is_exact(op: Op) -> bool:
    """Whether the results of `op` are made from the bits of its operands with no rounding."""
    return target_of(op) == "Sharding" or not (may_differ(op) or op.name in (*FORMS, "stablehlo.custom_call"))


def tensor_regions(module: Module) -> Iterator[Region]:
    """The bodies of the functions, and the regions of loops and branches."""
    waiting = [function.body for function in reversed(module.functions)]
    while waiting:
        yield (region := waiting.pop())
        waiting += (inner for op in region.ops if op.name in _NESTING for inner in op.regions)


def handed_on(module: Module, *, from_turns: bool = True) -> dict[Value, list[Value]]:
    """For each result of a control op, and each argument of its regions or its callee, the values that it may be.

    Without `from_turns`, what the body of a loop returns is left out.
    """
    functions = {function.name: function.body for function in module.functions}
    found: dict[Value, list[Value]] = defaultdict(list)

    def link(targets: Sequence[Value], sources: Sequence[Value]) -> None:
        for target, source in zip(targets, sources, strict=False):
            found[target].append(source)

    for op in (op for region in tensor_regions(module) for op in region.ops if is_control(op)):
        inside = [*op.regions, *(functions[name] for name in symbols_in(op.attributes) if name in functions)]
        for region in inside:
            link(region.arguments, op.operands)
            if op.name != "stablehlo.while":
                link(op.results, region.returns)
            elif from_turns:
                link(region.arguments, op.regions[1].returns)
                link(op.results, op.regions[1].returns)
        if op.name in ("stablehlo.while", "stablehlo.optimization_barrier"):
            link(op.results, op.operands)
    return dict(found)


def trace_back(module: Module, marks: Mapping[Value, int], links: Mapping[Value, Sequence[Value]]) -> dict[Value, int]:
    """`marks`, which are sets of bits, with each also on every value that its own was made from with no rounding."""
    ops = (op for region in tensor_regions(module) for op in region.ops if not is_control(op) and is_exact(op))
    origins = {**links, **{result: op.operands for op in ops for result in op.results}}
    found, waiting = dict(marks), list(marks)
    while waiting:
        value = waiting.pop()
        for origin in origins.get(value, ()):
            if found[value] & ~found.get(origin, 0):
                found[origin] = found.get(origin, 0) | found[value]
                waiting.append(origin)
    return found


def most_turns(loop: Op, producers: Mapping[Value, Op]) -> float | None:
    """How far apart the constants are that the condition compares at the start, which a counter takes to meet."""
    condition = loop.regions[0]
    compare, first = producers.get(condition.returns[0]), dict(zip(condition.arguments, loop.operands, strict=True))
    if compare is None or compare.name != "stablehlo.compare":
        return None
    left, right = (scalar_constant(producers.get(first.get(value, value))) for value in compare.operands)
    return None if left is None or right is None else float(abs(left.array.item() - right.array.item()))
