"""Work that needs no XLA: the `hloreduce.program` op.

Its one region takes the operands and returns the results, like a function, and uses no value from outside. It holds
forms, constants, elementwise ops, and ops that only move elements, all on tensors of static shape.
"""

from __future__ import annotations

from hloreduce.ir.constraints import listed
from hloreduce.ir.diagnostics import Error
from hloreduce.ir.forms import FORMS
from hloreduce.ir.layouts import LAYOUT_OPS
from hloreduce.ir.nodes import Op
from hloreduce.ir.ops import is_elementwise
from hloreduce.ir.types import TensorType
from hloreduce.ir.verifier_reductions import verify_signature

PROGRAM = "hloreduce.program"
CONCATENATE, REVERSE = "stablehlo.concatenate", "stablehlo.reverse"

_HELD = frozenset({*FORMS, *LAYOUT_OPS, CONCATENATE}) | {
    f"stablehlo.{name}" for name in ("constant", "bitcast_convert", "optimization_barrier")
}


def fits_program(op: Op) -> bool:
    return _is_static(op) and (op.name in _HELD or is_elementwise(op) or _is_reverse(op))


def _is_reverse(op: Op) -> bool:
    """The op is foreign, so no verifier has vouched for it."""
    if op.name != REVERSE or len(op.results) != 1 or [x.type for x in op.operands] != [op.result.type]:
        return False
    axes = op.attributes.get("dimensions")
    return isinstance(axes, tuple) and len(set(axes) & set(range(op.result.tensor.rank))) == len(axes)


def _is_static(op: Op) -> bool:
    return all(isinstance(value.type, TensorType) and value.type.is_static for value in op.operands + op.results)


def verify_program(op: Op) -> None:
    if len(op.regions) != 1:
        raise Error(f"'{PROGRAM}' needs 1 region, but has {len(op.regions)}", op.location)
    if not _is_static(op):
        given = f"{listed(op.operands)} -> {listed(op.results)}"
        raise Error(f"a program takes and returns tensors of static shape, not {given}", op.location)
    (body,) = op.regions
    verify_signature(op, "the program", body, [x.type for x in op.operands], [x.type for x in op.results])
    if body.captures():
        raise Error("a program uses a value from outside; make that an operand", op.location)
    for inner in body.ops:
        if not fits_program(inner):
            held = "forms, constants, and elementwise and layout ops of static shape"
            raise Error(f"a program cannot hold this '{inner.name}', only {held}", inner.location or op.location)
