"""The one mode that a call has for subnormals.

XLA on a CPU takes them for zeros. A kernel that counted terms which XLA beside it takes for zeros would give shares
that do not add up to 1, so a call keeps subnormals only if kernels do all of its float arithmetic.
"""

from __future__ import annotations

from collections.abc import Collection

from hloreduce.ir.check_ops import Check
from hloreduce.ir.layouts import LAYOUT_OPS
from hloreduce.ir.nodes import Module, Op
from hloreduce.ir.ops import MOVERS
from hloreduce.ir.symbols import target_of
from hloreduce.ir.types import Kind, TensorType
from hloreduce.placement.bits import connected, sharing_values
from hloreduce.placement.engines import is_kernel_call
from hloreduce.placement.flow import is_control, tensor_regions
from hloreduce.placement.target import Target

#: These never look at the value of a float.
_BLIND = MOVERS | LAYOUT_OPS | {"Sharding"} | {
    f"stablehlo.{name}"
    for name in ("select", "bitcast_convert", "negate", "real", "imag", "complex", "tuple", "get_tuple_element")
}  # fmt: skip


def flushing(module: Module, target: Target, kernels: set[Op]) -> set[Op]:
    """The kernels that flush. A form that names its own mode has it, and so has what shares a value with that form."""
    if not kernels:
        return set()
    keep, flush = ([op for op in kernels if op.attributes.get("subnormals") == mode] for mode in ("keep", "flush"))
    ties = sharing_values(module) if keep or flush else []
    throughout = target.jax_program or (not (target.exact or target.alone) and xla_flushes(module, kernels))
    return (kernels if throughout else connected(flush, ties)) - connected(keep, ties)


def xla_flushes(module: Module, kernels: Collection[Op]) -> bool:
    """Whether XLA does float arithmetic, if it runs all ops but the `kernels`."""
    return any(op not in kernels and computes_floats(op) for region in tensor_regions(module) for op in region.ops)


def computes_floats(op: Op) -> bool:
    if op.name == "stablehlo.sort":  # a total order compares bits
        return any(computes_floats(x) and x.attributes.get("compare_type") != "TOTALORDER" for x in op.regions[0].ops)
    if target_of(op) in _BLIND or is_control(op) or is_kernel_call(op) or Check.of(op):
        return False
    return any(isinstance(x.type, TensorType) and x.element.kind in Kind.FLOAT | Kind.COMPLEX for x in op.uses())
