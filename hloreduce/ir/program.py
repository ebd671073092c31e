"""Work that needs no XLA: the `hloreduce.program` op.

Its one region takes the operands and returns the results, like a function, and uses no value from outside. It holds
forms, constants, elementwise ops, and ops that only move elements, all on tensors of static shape. It also holds loops
and branches of those with no form, in which a `reduce`, a `scatter` or a product stands as it was written.
"""

from __future__ import annotations

from hloreduce.ir.constraints import listed
from hloreduce.ir.diagnostics import Error
from hloreduce.ir.forms import FORMS
from hloreduce.ir.layouts import LAYOUT_OPS
from hloreduce.ir.nodes import Op, Region
from hloreduce.ir.ops import KernelCode, is_elementwise, is_static, kernel_code
from hloreduce.ir.types import I1, I32, Kind, Type, scalar
from hloreduce.ir.verifier_reductions import verify_signature

PROGRAM = "hloreduce.program"
CONCATENATE, REVERSE = "stablehlo.concatenate", "stablehlo.reverse"
WHILE, BRANCHES = "stablehlo.while", ("stablehlo.if", "stablehlo.case")
CONTROL_FLOW = WHILE, *BRANCHES
FMA = "stablehlo.fma"

_HELD = frozenset({*FORMS, *LAYOUT_OPS, CONCATENATE}) | {
    f"stablehlo.{name}" for name in ("constant", "bitcast_convert", "optimization_barrier")
}

#: No walk runs these, so a program holds them only as code that is unrolled over small tensors.
UNROLLED = frozenset({*CONTROL_FLOW, FMA}) | {
    f"stablehlo.{name}"
    for name in ("pad", "dynamic_slice", "dynamic_update_slice", "gather", "scatter", "dot_general", "reduce")
}
_IN_LOOPS = (_HELD | UNROLLED) - {*FORMS, "stablehlo.bitcast_convert"}


def fits_program(op: Op) -> bool:
    if op.name == PROGRAM:
        return is_loop_program(op)
    if op.name in UNROLLED:
        return unfit_op(Region((), (op,), ())) is None
    return is_static(op) and (op.name in _HELD or is_elementwise(op) or _is_reverse(op))


def is_loop_program(op: Op) -> bool:
    """Whether it is a program that ends in a loop and has no form, so that it is one step of a plan."""
    ops = op.regions[0].ops if op.name == PROGRAM and len(op.regions) == 1 else ()
    return bool(ops) and ops[-1].name == WHILE and unfit_op(op.regions[0]) is None


def unfit_op(region: Region, *, on_scalars: bool = False) -> Op | None:
    """The first op that a loop of a program cannot hold. The body of a reduction is elementwise, `on_scalars`."""
    for op in region.ops:
        if not is_static(op) or (on_scalars and any(value.shape for value in op.operands + op.results)):
            return op
        if is_elementwise(op) and kernel_code(op) is not KernelCode.NONE:
            continue
        if op.name != "stablehlo.constant" if on_scalars else not (op.name in _IN_LOOPS or _is_reverse(op)):
            return op
        if not _is_well_typed(op):
            return op
        for inner in op.regions:
            if found := unfit_op(inner, on_scalars=op.name not in CONTROL_FLOW):
                return found
    return None


def changing(loop: Op) -> list[int]:
    """The positions of the carries that a turn does not just hand on."""
    body = loop.regions[1]
    return [place for place, (old, new) in enumerate(zip(body.arguments, body.returns, strict=True)) if old is not new]


def _is_well_typed(op: Op) -> bool:
    """Loops, branches and `fma` are foreign, so no verifier has vouched for them."""
    given, results = ([value.type for value in values] for values in (op.operands, op.results))
    found = [([x.type for x in region.arguments], [x.type for x in region.returns]) for region in op.regions]
    truth: list[Type] = [scalar(I1)]
    if op.name == WHILE:
        return given == results and found == [(given, truth), (given, given)]
    if op.name == "stablehlo.if":
        return given == truth and found == [([], results)] * 2
    if op.name == "stablehlo.case":
        return given == [scalar(I32)] and found == [([], results)] * max(1, len(found))
    return op.name != FMA or (len(results) == 1 and given == results * 3 and op.result.element.kind is Kind.FLOAT)


def _is_reverse(op: Op) -> bool:
    """The op is foreign, so no verifier has vouched for it."""
    if op.name != REVERSE or len(op.results) != 1 or [x.type for x in op.operands] != [op.result.type]:
        return False
    axes = op.attributes.get("dimensions")
    return isinstance(axes, tuple) and len(set(axes) & set(range(op.result.tensor.rank))) == len(axes)


def verify_program(op: Op) -> None:
    if len(op.regions) != 1:
        raise Error(f"'{PROGRAM}' needs 1 region, but has {len(op.regions)}", op.location)
    if not is_static(op):
        given = f"{listed(op.operands)} -> {listed(op.results)}"
        raise Error(f"a program takes and returns tensors of static shape, not {given}", op.location)
    (body,) = op.regions
    verify_signature(op, "the program", body, [x.type for x in op.operands], [x.type for x in op.results])
    if body.captures():
        raise Error("a program uses a value from outside; make that an operand", op.location)
    for inner in body.ops:
        if not fits_program(inner):
            held = "forms, loops, constants, and elementwise, layout and indexing ops of static shape"
            raise Error(f"a program cannot hold this '{inner.name}', only {held}", inner.location or op.location)
