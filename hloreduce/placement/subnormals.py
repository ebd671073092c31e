"""Which kernels must flush subnormals, as XLA does on a CPU.

A sum that counts them, over terms that XLA takes for zeros, would give shares that do not add up to 1. So a kernel
flushes where its result meets what XLA's arithmetic has made of a value that the kernel read or wrote.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from hloreduce.ir.forms import form_of
from hloreduce.ir.layouts import LAYOUT_OPS
from hloreduce.ir.nodes import Module, Op, Value
from hloreduce.ir.ops import MOVERS
from hloreduce.ir.reduction import Reduction
from hloreduce.ir.types import Kind, TensorType
from hloreduce.placement.flow import handed_on, is_control, tensor_regions, trace_back

# Each value has three bits for each kernel: it holds terms of that kernel, XLA's arithmetic on them, or its result.
_TERM, _FLUSHED, _RESULT = 1, 2, 4
_BLIND = MOVERS | LAYOUT_OPS | {"stablehlo.select", "stablehlo.bitcast_convert"}


def find_flushing(module: Module, kernels: Sequence[Op]) -> tuple[set[Op], list[tuple[Op, Op]]]:
    """The kernels that must flush, and the pairs that must do alike, as one uses the other's terms and result."""
    shifts = {op: 3 * number for number, op in enumerate(kernels)}
    every_term, links = sum(_TERM << shift for shift in shifts.values()), handed_on(module)
    marks: dict[Value, int] = defaultdict(int)
    roles = {op: _roles(op) for op in kernels}
    for op, (terms, _, _) in roles.items():
        for value in filter(_is_float, terms):
            marks[value] |= _TERM << shifts[op]
    marks |= {value: mark for value, mark in trace_back(module, marks, links).items() if _is_float(value)}

    met, alike, changed = 0, {}, True

    def joint(values: Iterable[Value]) -> int:
        mark = 0
        for value in values:
            mark |= marks[value]
        return mark

    def spread(values: Iterable[Value], mark: int) -> None:
        nonlocal changed
        for value in values:
            if mark & ~marks[value]:
                marks[value] |= mark
                changed = True

    ops = [op for region in tensor_regions(module) for op in region.ops]
    while changed:
        for op in ops:
            if is_control(op):
                for result in op.results:
                    spread([result], joint(links.get(result, ())))
                continue
            mark = joint(op.uses())
            if op in shifts:
                _, late, reduced = roles[op]
                alike[op] = mark & mark >> 2 & every_term
                met |= joint(late) & _FLUSHED << shifts[op]
                mark &= ~every_term
                spread(reduced, _RESULT << shifts[op])
            elif op.name not in _BLIND:
                mark = mark & ~every_term | (mark & every_term) << 1
            met |= mark & mark >> 1 & every_term << 1
            spread(op.results, mark)
        changed = False  # one sweep settles all but what control ops hand on
        for value, origins in links.items():
            spread([value], joint(origins))
    pairs = [(op, kernels[bit // 3]) for op, mark in alike.items() for bit in _bits(mark)]
    return {kernels[bit // 3] for bit in _bits(met)}, pairs


def _roles(op: Op) -> tuple[Sequence[Value], Sequence[Value], Sequence[Value]]:
    """The tensors that hold a kernel's terms, those that meet its totals, and its results that are totals."""
    form = form_of(op)
    if not isinstance(form, Reduction):
        return [value for region in form.maps for value in region.captures()], op.operands, op.results
    read = [value for stage in form.stages for value in stage.map.captures()]
    late = [*(stage.finish for stage in form.stages), *filter(None, [form.emit])]
    met = [value for region in late for value in region.captures()]
    # An op with no stage does what was XLA's arithmetic, and so must see all that it reads as XLA does.
    return [*(read if form.stages else met), *op.results[form.reduced_count :]], met, op.results[: form.reduced_count]


def _is_float(value: Value) -> bool:
    return isinstance(value.type, TensorType) and value.element.kind is Kind.FLOAT


def _bits(mark: int) -> Iterable[int]:
    while mark:
        yield (bit := mark.bit_length() - 1)
        mark ^= 1 << bit
