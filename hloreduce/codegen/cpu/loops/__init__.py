"""Loops over small tensors, each as one function of plain scalar and vector code.

`tensors.py` holds the values, `arithmetic.py` and `moves.py` have the ops, and `emit.py` the order of them all.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

from hloreduce.codegen.cpu.loops.emit import MOST_CARRIED, Emitter
from hloreduce.codegen.cpu.loops.tensors import Stored, Tensors, Unfit
from hloreduce.codegen.cpu.walks.walk import BUFFERS, Phase, Work
from hloreduce.codegen.llvm.code import POINTER, Code, Traits
from hloreduce.ir.nodes import Region, Value
from hloreduce.ir.program import unfit_op
from hloreduce.ir.types import BF16, F16, F64, KERNEL_TYPES, TensorType

__all__ = ["MOST_CARRIED", "Unrolled", "unroll"]

_ELEMENTS = KERNEL_TYPES - {F16, BF16}  # XLA rounds those two less often than they are written
_MOST_INSTRUCTIONS = 20_000  # with vectors of 64 bytes. Shorter ones take more of them, and more shuffles for each.


class Unrolled(NamedTuple):
    """One phase of one unit, and what the cost model needs to know of it."""

    work: Work
    instructions: int
    copied: int  # the most elements that a turn copies where it cannot work in place
    indices: int  # that its gathers and scatters take one by one


@functools.lru_cache(8)
def unroll(body: Region, traits: Traits) -> Unrolled | str:
    """The code for a closed region, or why there is none. Its buffers are the arguments and then the results."""
    if op := unfit_op(body):
        return f"no code is generated for this {op.name} in a loop"
    values = [*body.arguments, *(x for op in body.walk() for x in op.results)]
    if unfit := next((x for x in values if not _has_code(x)), None):
        return f"no code is generated for {unfit.type}"
    code, is_wide = Code(set(), traits), any(x.element == F64 and x.shape for x in values)
    lanes = traits.vector_bytes // (8 if is_wide else 4)
    tensors = Tensors(code, lanes, _MOST_INSTRUCTIONS * (64 // traits.vector_bytes) ** 2)
    buffers = [
        Stored(code.effect(POINTER, f"load ptr, {code.offset(BUFFERS, 'ptr', n)}"), x.tensor, n >= len(body.arguments))
        for n, x in enumerate(body.arguments + body.returns)
    ]
    arguments, results = buffers[: len(body.arguments)], buffers[len(body.arguments) :]
    emitter = Emitter(tensors, body.producers(), dict(zip(body.returns, results, strict=True)))
    try:
        emitter.settle(emitter.run(body, arguments, {}, frozenset()), results)
    except Unfit as reason:
        return str(reason)
    work = Work((Phase(code.text(), 1, 1),), frozenset(code.declarations), tensors.scratch_bytes, 0)
    return Unrolled(work, code.instructions, emitter.copied, emitter.indices)


def _has_code(value: Value) -> bool:
    """A size that is given at the call is no `int`."""
    is_tensor = isinstance(value.type, TensorType) and value.element in _ELEMENTS
    return is_tensor and all(isinstance(size, int) and size > 0 for size in value.shape)
