"""What can run a reduction."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeAlias

from hloreduce.ir.attributes import NO_ATTRIBUTES, ArrayAttr, Attribute, Attributes, Number, Verbatim
from hloreduce.ir.builder import Builder
from hloreduce.ir.forms import Form
from hloreduce.ir.nodes import Op, Value
from hloreduce.ir.symbols import target_of
from hloreduce.ir.types import I32, TensorType
from hloreduce.passes import lower_form

#: Makes an FFI handler known to XLA, given its name, its address and its platform.
Register: TypeAlias = Callable[[str, int, str], None]

#: How the name of every kernel starts.
KERNEL_PREFIX = "hloreduce_"

#: The frontend attribute of a kernel's call that lists its flops, the bytes it writes, and the bytes of each operand.
COST = "hloreduce_cost"

_TYPED_FFI = Number(4, I32)


class Engine(Protocol):
    def lower(self, builder: Builder, form: Form, register: Register) -> Sequence[Value]:
        """Append ops that XLA can run, and return the results."""


@dataclass(frozen=True)
class XlaOps:
    """StableHLO for any compiler, or with only the guards that the platform `plain_on` needs. It takes everything."""

    plain_on: str | None = None

    def lower(self, builder: Builder, form: Form, register: Register) -> Sequence[Value]:
        return lower_form(builder, form, self.plain_on)


def is_kernel_call(op: Op) -> bool:
    """Whether an op of a bound module calls a kernel, or has each device call one."""
    return target_of(op).startswith(KERNEL_PREFIX) or "hloreduce.digest" in op.attributes


def call_kernel(
    builder: Builder,
    name: str,
    operands: Sequence[Value],
    types: Sequence[TensorType],
    in_place: Mapping[int, int],
    flops: int | None = None,
) -> Sequence[Value]:
    """Append a call of the FFI handler `name`. `in_place` says which results are the buffers of which operands.

    A call without `flops` does nothing.
    """
    cost = flops or 0, sum(type_.nbytes for type_ in types), *(operand.tensor.nbytes for operand in operands)
    attributes: dict[str, Attribute] = {
        "call_target_name": name,
        "api_version": _TYPED_FFI,
        "backend_config": NO_ATTRIBUTES,
        "operand_layouts": _row_major(operand.tensor for operand in operands),
        "result_layouts": _row_major(types),
        "mhlo.frontend_attributes": Attributes({COST: " ".join(str(0 if flops is None else each) for each in cost)}),
    }
    aliases = (_alias([result] * (len(types) > 1), operand) for result, operand in in_place.items())
    attributes |= {"output_operand_aliases": ArrayAttr(tuple(aliases))} if in_place else {}
    return builder.op("stablehlo.custom_call", operands, types, attributes)


def _alias(result: Sequence[int], operand: int) -> Verbatim:
    fields = f"output_tuple_indices = {result}, operand_index = {operand}, operand_tuple_indices = []"
    return Verbatim(f"#stablehlo.output_operand_alias<{fields}>")


def _row_major(types: Iterable[TensorType]) -> ArrayAttr:
    """A layout lists the axes from the innermost out."""
    layouts = (list(reversed(range(type_.rank))) for type_ in types)
    return ArrayAttr(tuple(Verbatim(f"dense<{axes or ''}> : tensor<{len(axes)}xindex>") for axes in layouts))
