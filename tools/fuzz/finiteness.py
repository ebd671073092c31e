"""Telling why a result is finite under `jax.jit`, where the bounds cannot say whether it must be.

The reason may be an order of addition or a last bit, which we need not share. It may be a rewrite that we decline to
follow. Or it may be another rewrite of XLA's simplifier, and then it must be finite here too. XLA itself tells which.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np

import hloreduce
from hloreduce.ir.layouts import LAYOUT_OPS
from hloreduce.ir.nodes import Op, Value
from hloreduce.ir.products import CONVOLUTION, PRODUCT
from hloreduce.ir.rewrite import Rewriter, rewrite
from hloreduce.ir.tensors import barrier
from hloreduce.ir.types import F32, F64, I1, Kind, TensorType
from hloreduce.library.combiners import simple_monoid
from hloreduce.passes.laws.analysis import monoid_name
from hloreduce.runtime.executable import Executable

#: Without fusion XLA contracts no multiply with an add, which could hide an overflow just as an order of addition can.
#: Nor does it call the library whose large maxima lose a NaN, which we promise to keep.
_UNFUSED = {"xla_disable_hlo_passes": "fusion", "xla_cpu_experimental_ynn_fusion_type": ""}
_UNSIMPLIFIED = _UNFUSED | {"xla_disable_hlo_passes": "fusion,algsimp", "xla_allow_excess_precision": False}
_WITH_BODIES = ("stablehlo.reduce", "stablehlo.reduce_window", "stablehlo.scatter")
_OVERFLOWED = np.nan, np.inf, -np.inf
_SUMS = ("stablehlo.add", "stablehlo.subtract")
#: XLA moves the constant operand of one of these ops into a user of the same family.
_FAMILIES = {"stablehlo.multiply": ("stablehlo.multiply",), **dict.fromkeys(_SUMS, _SUMS)}


def saved_by_listed_rewrites(function: Any, arguments: Sequence[Any]) -> list[Any]:
    """For each result, where it is finite without the rewrites that we decline, and not finite without any."""
    arrays = [np.asarray(each) for each in arguments]
    tree, *programs = _compiled(function, *(jax.ShapeDtypeStruct(x.shape, x.dtype) for x in arrays))
    finite = zip(*(map(_is_finite, jax.tree.leaves(program(*arrays))) for program in programs), strict=True)
    return tree.unflatten([~without & np.all(with_listed, 0) for without, *with_listed in finite])


def _is_finite(array: Any) -> Any:
    return np.isfinite(np.asarray(array).astype(np.float64))


@functools.lru_cache(maxsize=1)
def _compiled(function: Any, *shapes: jax.ShapeDtypeStruct) -> tuple[Any, ...]:
    """The tree of the results, the program without the simplifier, and with it: as written, and overflowing."""
    lowered = jax.jit(functools.partial(function), keep_unused=True).lower(*shapes)
    module = rewrite(hloreduce.run_passes(hloreduce.parse(lowered.as_text()), "inline"), _hide_from_declined)
    modules = module, *(rewrite(module, functools.partial(_in_the_worst_order, each)) for each in _OVERFLOWED)
    calls = (jax.jit(Executable(each, "stock", None, False).__call__, compiler_options=_UNFUSED) for each in modules)
    return lowered.out_tree, lowered.compile(_UNSIMPLIFIED), *calls


def _hide_from_declined(op: Op, b: Rewriter) -> Sequence[Value] | None:
    """Barriers keep XLA from regrouping divisions and constants, and from taking `x * x >= 0` as true."""
    if not op.operands or not op.results or op.regions or op.operands[0].element.kind is not Kind.FLOAT:
        return None
    sources = [_source(b, each) for each in op.operands]
    if op.name == "stablehlo.compare":
        operands = barrier(b, op.operands)
    elif op.name == "stablehlo.divide":
        is_listed = _is_mask(sources[0]) or all(each and each.name == "stablehlo.exponential" for each in sources)
        operands = op.operands if is_listed else barrier(b, op.operands)
    elif op.name in _FAMILIES:
        operands = [
            barrier(b, [value])[0] if source and source.name in _FAMILIES[op.name] and _scales(b, source) else value
            for value, source in zip(op.operands, sources, strict=True)
        ]
    else:
        return None
    b.ops.append(replace(op, operands=tuple(operands)))
    return op.results


def _in_the_worst_order(overflowed: float, op: Op, b: Rewriter) -> Sequence[Value] | None:
    """A sum is `overflowed` if any order of its terms could overflow, since XLA's order need not be ours."""
    is_sum = op.name in _WITH_BODIES and monoid_name(op.regions[0]) == "add"
    if not (is_sum or op.name in (PRODUCT, CONVOLUTION)) or op.result.element.kind is not Kind.FLOAT:
        return None
    wide = F64 if op.result.element == F64 else F32

    def size(terms: Value) -> Value:
        sizes = b.apply("abs", b.convert(terms, wide))
        return b.select(b.apply("is_finite", sizes), sizes, 0)

    operands = [size(each) if each.element.kind is Kind.FLOAT else each for each in op.operands]
    body = [simple_monoid("add", wide).combine] if is_sum else []
    (total,) = b.op(op.name, operands, [TensorType(op.result.shape, wide)], op.attributes, body)
    return [b.select(b.apply("is_finite", total), b.clone(op, {})[0], overflowed)]


def _source(b: Rewriter, value: Value) -> Op | None:
    while (op := b.producer(value)) and op.name in LAYOUT_OPS and op.operands:
        value = op.operands[0]
    return op


def _is_mask(op: Op | None) -> bool:
    return op is not None and op.name == "stablehlo.convert" and op.operands[0].element == I1


def _scales(b: Rewriter, op: Op) -> bool:
    """Whether `op` applies a constant to anything but a mask, which is still a mask when multiplied by 1."""
    sources = [_source(b, each) for each in op.operands]
    return any(each and each.name == "stablehlo.constant" for each in sources) and not any(map(_is_mask, sources))
