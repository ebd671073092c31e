"""Sparing a large NumPy array the copy that XLA makes unless its address is a multiple of 64.

Most of NumPy's are not, and the copy takes ten times as long as a reduction. So XLA is handed a flat array that starts
at the multiple of 64 just before, which lies in the same page, and the kernels skip the elements that are not ours.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from hloreduce.ir.forms import FORMS
from hloreduce.ir.nodes import Module, Op, Value
from hloreduce.ir.rewrite import Rewriter, rewrite_region
from hloreduce.ir.symbols import entry_function, with_function
from hloreduce.ir.types import KERNEL_TYPES, Array, TensorType
from hloreduce.ir.views import LOAD, View
from hloreduce.placement import Target, Xla, assign

_ALIGNMENT = 64
#: Each new offset costs a kernel, which the copies of a smaller array would take too long to repay.
LEAST_BYTES = 1 << 20


def readable_in_place(module: Module) -> list[int]:
    """The positions of the large arguments of a lowered function that only kernels read."""
    function, decisions = entry_function(module), assign(module, Target())
    others = set(function.body.returns)
    for op in function.body.walk():
        if op.name in FORMS and isinstance(decisions[op], Xla):
            others.update(op.uses())
        elif op.name != LOAD:
            others.update(op.operands, *(region.returns for region in op.regions))
    return [
        position
        for position, value in enumerate(function.body.arguments)
        if value not in others and value.element in KERNEL_TYPES and value.tensor.nbytes >= LEAST_BYTES
    ]


def elements_before(array: Any) -> int:
    """How far `array` lies past an aligned address, or 0 if starting there would not help."""
    if type(array) is not np.ndarray or not (array.flags.c_contiguous and array.flags.aligned):
        return 0
    return array.ctypes.data % _ALIGNMENT // array.itemsize


def extend(array: Array, before: int) -> Array:
    """The memory of `array`, flat, with `before` more elements in front. Those must not be used."""
    memory, extra = array.reshape(-1).view(np.uint8), before * array.itemsize
    start = as_strided(memory, (extra + 1,), (-1,), writeable=False)[extra:]
    return as_strided(start, (extra + memory.size,), (1,), writeable=False).view(array.dtype)


def skip_elements(module: Module, skips: Sequence[tuple[int, int]]) -> Module:
    """Make the entry take extended arrays: for each pair, at that position and by that many elements."""
    entry = entry_function(module)
    arguments, extended = list(entry.body.arguments), {}
    for position, before in skips:
        old = arguments[position]
        arguments[position] = Value(TensorType((before + old.tensor.size,), old.element))
        extended[old] = arguments[position], before

    def rule(op: Op, builder: Rewriter) -> list[Value] | None:
        if op.name != LOAD or op.operands[0] not in extended:
            return None
        (source, before), view = extended[op.operands[0]], View.of(op)
        return [replace(view, offset=view.offset + before).load(builder, source)]

    body = replace(rewrite_region(entry.body, rule), arguments=tuple(arguments))
    return with_function(module, replace(entry, body=body))
