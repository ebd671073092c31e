"""The largest programs that are accepted. Each limit lies above real use, and is checked before any allocation."""

from __future__ import annotations

import math

from hloreduce.ir.diagnostics import Error, Location
from hloreduce.ir.types import TensorType

MAX_RANK = 32
MAX_TENSOR_BYTES = 1 << 40
#: Regions, tuples, lists, dictionaries and aliases within one another.
MAX_NESTING = 64
#: Brackets within one another, in text that only jaxlib reads. A location nests once for each frame of a call stack.
MAX_BRACKETS = 1024
#: Calls and regions within one another, across functions.
MAX_CALL_DEPTH = 128
#: Blocks that branch to one another in one function.
MAX_BLOCKS = 256


def check_tensor(type_: TensorType, location: Location | None = None) -> None:
    """Refuse a tensor type that is past a limit."""
    if type_.rank > MAX_RANK:
        raise Error(f"a tensor of rank {type_.rank} is past the limit of {MAX_RANK}", location)
    # An empty axis counts as one, since reducing it away leaves a tensor as large as the other axes.
    if math.prod(max(size, 1) for size in type_.shape) * type_.element.dtype.itemsize > MAX_TENSOR_BYTES:
        raise Error(f"{type_} is past the limit of {MAX_TENSOR_BYTES >> 40} TiB for one tensor", location)
