"""XLA runs a convolution in f64 as a plain loop, in which a weight that meets the padding is left out.

So an infinite weight gives no NaN at the edges, as it does in the narrower floats.
"""

from __future__ import annotations

from hloreduce.ir.nodes import Op, Value
from hloreduce.ir.products import CONVOLUTION, SKIPS_PADDING
from hloreduce.ir.rewrite import Rewriter
from hloreduce.ir.types import F64


def skipping_padding(op: Op, b: Rewriter) -> Value | None:
    if op.name != CONVOLUTION or op.result.element != F64 or SKIPS_PADDING in op.attributes:
        return None
    return b.op(op.name, op.operands, [op.result.type], {**op.attributes, SKIPS_PADDING: True})[0]
