"""Making XLA compute once what a kernel reads.

XLA copies a producer into the loop of each of its users, and may round each copy in its own way: `y - min(y)` becomes
a fused multiply-add that never sees the `y` that the kernel read. A *pin* is a call that does nothing to its operand,
in place. XLA cannot see through it, so all users read the one buffer.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from hloreduce.ir.nodes import Module, Op, Value
from hloreduce.ir.products import Product
from hloreduce.ir.rewrite import direct_users
from hloreduce.ir.types import TensorType
from hloreduce.placement.engines import is_kernel_call
from hloreduce.placement.flow import handed_on, is_control, is_exact, most_turns, tensor_regions, trace_back

#: XLA runs these once, into memory. A pin on an update would make it copy the whole operand.
_UPDATE = "stablehlo.dynamic_update_slice"
_WRITTEN = ("stablehlo.custom_call", "stablehlo.convolution", "stablehlo.scatter", "stablehlo.fft")


def values_to_pin(module: Module) -> set[Value]:
    """The values of a bound module that XLA rounds, that a kernel reads, and that XLA could compute twice."""
    regions = list(tensor_regions(module))
    read = {value: 1 for region in regions for op in region.ops if is_kernel_call(op) for value in op.operands}
    if not read:
        return set()
    # What a turn of a loop gives is in memory with or without a kernel, and a pin would cost a small loop its speed.
    read, pinned = trace_back(module, read, handed_on(module, from_turns=False)), set[Value]()
    producers = {result: op for region in regions for op in region.ops for result in op.results}
    for region in regions:
        users = direct_users(region)
        loose: set[Value] = set()  # not yet in memory
        for op in region.ops:
            if _is_written(op, producers) or (is_exact(op) and not is_control(op) and loose.isdisjoint(op.operands)):
                continue
            for value in op.results:
                if value in read and isinstance(value.type, TensorType) and value.type.is_static and value.tensor.size:
                    (pinned if _may_be_repeated(value, users) else loose).add(value)
    return pinned


def _may_be_repeated(value: Value, users: Mapping[Value, Sequence[Op | None]]) -> bool:
    """None is the user of a returned value. XLA may inline a loop, a branch or a call, which may hold many users."""
    for user in filter(None, users[value]):
        if is_control(user) or (user.name == _UPDATE and any(users[user.result])):
            return True
    return len(users[value]) > 1 and not all(user and is_kernel_call(user) for user in users[value])


def _is_written(op: Op, producers: Mapping[Value, Op]) -> bool:
    if op.name == "stablehlo.while":
        turns = most_turns(op, producers)
        return turns is None or turns > 1  # or XLA may drop the loop
    if product := Product.of(op):
        return product.depth > 1
    return op.name == _UPDATE or (op.name in _WRITTEN and not is_exact(op))
