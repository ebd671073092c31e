"""The `check-reductions` pass: warnings of what makes a reduce differ from one compiler to another."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from hloreduce import reference
from hloreduce.ir.attributes import Dense, symbols_in
from hloreduce.ir.diagnostics import warn
from hloreduce.ir.nodes import Module, Op, Region, Value
from hloreduce.ir.parts import split_parts
from hloreduce.ir.rewrite import Rewriter, rewrite
from hloreduce.ir.types import Array, ElementType, Kind
from hloreduce.passes.form.reducer import Reducer
from hloreduce.passes.laws.analysis import monoid_name, proved_laws
from hloreduce.passes.laws.order_types import OrderTypes
from hloreduce.passes.prepare.inline import inline


def check_reductions(module: Module) -> Module:
    """Warn, and return `module` as it is."""
    seen = set()

    def rule(op: Op, rewriter: Rewriter) -> Sequence[Value] | None:
        is_scalar_copy = op.name == "stablehlo.broadcast_in_dim" and not op.result.shape
        if is_scalar_copy or op.name == "stablehlo.optimization_barrier":
            return op.operands  # to see the constant behind it
        if op.name not in ("stablehlo.reduce", "stablehlo.reduce_window"):
            return None
        if any(value.element.kind is Kind.QUANTIZED for value in op.results):
            messages = ["a quantized body may round and saturate at every step, so its result depends on the order"]
        else:
            reducer = Reducer.of(op, rewriter)
            messages = list(_findings(op, reducer)) if reducer else []
        for message in messages:
            if (message, op.location) not in seen:  # a function may have been inlined many times
                seen.add((message, op.location))
                warn(message, op.location)
        return None

    # Inlining shows the inits that are passed as arguments, and the bodies that are calls.
    called = {name for op in module.walk() for name in symbols_in(op.attributes)}
    everything = replace(
        module, functions=tuple(replace(f, public=f.public or f.name not in called) for f in module.functions)
    )
    rewrite(inline(everything), rule)
    return module


def _findings(op: Op, reducer: Reducer) -> Iterator[str]:
    if reducer.fault is not None:
        yield f"the body is not associative, so its result depends on the order: {reducer.fault}"
    if reducer.must_fold:
        return
    shape = op.operands[0].shape
    sizes = op.attributes.get("window_dimensions") or [shape[axis] for axis in op.attributes.get("dimensions", ())]
    length = math.prod(sizes) if min(sizes, default=0) >= 0 else 0
    for part in split_parts(reducer.combine):
        if part.positions[-1] < len(op.results):
            yield from _check_init(part.combine, [reducer.inits[i] for i in part.positions])
        if monoid_name(part.combine) == "add":
            yield from _check_width(op.operands[part.positions[0]].element, reducer.elements[part.positions[0]], length)


def _check_init(combine: Region, inits: Sequence[Value | Dense]) -> Iterator[str]:
    risk = "a compiler may apply it any number of times, or not at all"
    constants = [init.array for init in inits if isinstance(init, Dense)]
    if len(constants) < len(inits):
        if monoid_name(combine) in ("add", "multiply", "xor"):
            yield f"the init is not a constant, so it may not be an identity of the body; {risk}"
        return
    states = _states(combine)
    changed = np.zeros(len(states[0]), bool)
    for before, after in zip(states, reference.evaluate_region(combine, [*constants, *states]), strict=True):
        # The sign of a zero is let pass: nearly every sum starts from +0.
        is_float = before.dtype.kind not in "biu"
        changed |= (
            ~np.isclose(after.astype(complex), before.astype(complex), equal_nan=True) if is_float else after != before
        )
    for init, values in zip(constants, states, strict=True) if len(states) > 1 else ():
        changed &= values != init  # the index that an argmax starts from wins a tie, and does no harm
    if changed.any():
        x = [values[changed.argmax()] for values in states]
        y = _show(reference.evaluate_region(combine, [*constants, *x]))
        yield f"the init {_show(constants)} is not an identity of the body: it turns {_show(x)} into {y}; {risk}"


def _states(combine: Region) -> list[Array]:
    """States that a reduction may well meet. Where there are several positions, the others are mostly indices."""
    plain = np.array([1, 2, 3, 0, 100, -1, -100])
    if len(combine.returns) > 1 or proved_laws(combine) is None:
        return [np.abs(plain).astype(value.element.dtype) for value in combine.returns]
    element, cases = combine.returns[0].element, OrderTypes.of(combine)
    return [np.concatenate([plain.astype(element.dtype), *(cases.states if cases else ())])]


def _check_width(source: ElementType, accumulator: ElementType, length: int) -> Iterator[str]:
    too_narrow = f"the {accumulator} accumulator is too narrow for {length} elements"
    if accumulator.kind is Kind.FLOAT:
        reach = 2 ** (int(accumulator.finfo.nmant) + 1)
        if length > reach:
            yield f"{too_narrow}: added in a row, a sum of ones stops growing at {reach}"
        elif length > reach // 8:
            yield f"{too_narrow}: added in a row, like numbers can be off by up to {50 * length // reach}%"
    elif accumulator.kind in Kind.INTEGER and source.bits <= accumulator.bits and length > accumulator.bounds[1]:
        yield f"{too_narrow}: a sum of ones wraps after {accumulator.bounds[1]}"


def _show(state: Sequence[Array]) -> str:
    parts = [f"{value.item():g}" if isinstance(value.item(), float) else str(value.item()) for value in state]
    return parts[0] if len(parts) == 1 else f"({', '.join(parts)})"
