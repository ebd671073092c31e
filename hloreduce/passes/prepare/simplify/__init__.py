"""The `simplify` pass: the rewrites of XLA's simplifier that JAX programs depend on.

We see a JAX program before XLA does, and a kernel hides its ops from XLA for good. Each of these rewrites departs from
StableHLO's meaning, so a file never gets them. The pass runs before `canonicalize`, which would fold a constant mask.
"""

from __future__ import annotations

from collections.abc import Sequence

from hloreduce.ir.nodes import Module, Op, Value
from hloreduce.ir.rewrite import Rewriter, rewrite
from hloreduce.passes.prepare.simplify.masks import Masks
from hloreduce.passes.prepare.simplify.overflow import without_overflow
from hloreduce.passes.prepare.simplify.padding import skipping_padding
from hloreduce.passes.prepare.simplify.sources import is_plain
from hloreduce.passes.prepare.simplify.widening import Widening


def simplify(module: Module) -> Module:
    masks, widening = Masks(module), Widening(module)

    def rule(op: Op, b: Rewriter) -> Sequence[Value] | None:
        if not is_plain(op):
            return None
        value = masks.select(op, b) or skipping_padding(op, b) or without_overflow(op, b) or widening.unrounded(op, b)
        masks.note(op, value or op.result)
        return None if value is None else [value]

    return rewrite(module, rule)
