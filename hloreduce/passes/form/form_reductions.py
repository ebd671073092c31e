"""The `form-reductions` pass: `stablehlo.reduce` and `stablehlo.reduce_window` give way to the normal form."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence

from hloreduce import library
from hloreduce.ir.diagnostics import Error, warn
from hloreduce.ir.nodes import Module, Op, Value
from hloreduce.ir.ops import SHORT_WINDOW, is_static, rounds
from hloreduce.ir.rewrite import Rewriter, rewrite, use_counts
from hloreduce.ir.tensors import LEFT_TO_XLA, barrier, vectorize
from hloreduce.ir.views import View
from hloreduce.passes.form.normal_form import Box, build_reduction, build_stage
from hloreduce.passes.form.reducer import Reducer, repeated
from hloreduce.passes.form.windows import Window

_WINDOW = "stablehlo.reduce_window"
#: The mark on what is left of a reduction of equal elements, which needs no kernel.
DOUBLED = "doubled"

# A kernel gets through fewer copies of one value than this in no time, and keeps subnormals as XLA does not.
_LONG_SPLAT = 1 << 24


def expand_named(module: Module) -> Module:
    """The `expand-named` pass."""

    def rule(op: Op, rewriter: Rewriter) -> Sequence[Value] | None:
        if op.name != "hloreduce.reduce":
            return None
        if not is_static(op):
            raise Error("a named reduction needs static shapes to be expanded; run the file to give them", op.location)
        return library.expand(rewriter, op)

    return rewrite(module, rule)


def form_reductions(module: Module, *, exact: bool = False, only: Collection[Value] | None = None) -> Module:
    """With `exact`, a body that rounds takes no short cut, so that `exact-sums` finds it in the normal form.

    `only` holds the first results of the reductions to form, if not all.
    """
    used = use_counts(module)

    def rule(op: Op, rewriter: Rewriter) -> Sequence[Value] | None:
        if op.name not in ("stablehlo.reduce", _WINDOW) or (LEFT_TO_XLA in op.attributes and not exact):
            return None
        if only is not None and op.results[0] not in only:
            return None
        window = Window.of(op) if op.name == _WINDOW else None
        may_round = any(map(rounds, op.regions[0].walk()))
        # StableHLO's own tests hold a short window to a left fold in the body's types, as XLA runs it.
        as_written = window is not None and window.size <= SHORT_WINDOW and may_round and not exact
        reducer = Reducer.of(op, rewriter, as_written=as_written)
        if reducer is None or not is_static(op):
            cause = "a dynamic shape" if reducer else "a body that captures a whole tensor"
            warn(f"this reduction has {cause}; it is left as it is, without hloreduce's guarantees", op.location)
            return None
        (reducer.excusing_nans() if window else reducer).warn_of_fault(op.location)
        if not reducer.result_types[0].size:
            return [rewriter.constant(0, type_.element, type_.shape) for type_ in reducer.result_types]
        normal = exact and may_round
        if window is not None:
            return window.exact(rewriter, reducer) if normal else window.form(rewriter, reducer)
        wanted = [i for i, result in enumerate(op.results) if result in used]
        return _form(rewriter, reducer, tuple(sorted(op.attributes["dimensions"])), wanted, normal)

    return rewrite(module, rule)


def _form(
    rewriter: Rewriter, reducer: Reducer, axes: tuple[int, ...], wanted: Collection[int], normal: bool
) -> Sequence[Value]:
    sizes, shape = reducer.inputs[0].shape, reducer.result_types[0].shape
    length = math.prod(sizes[axis] for axis in axes)
    if not math.prod(sizes):
        inits = [reducer.init(rewriter, i) for i in range(len(reducer.result_types))]
        return [rewriter.broadcast(value, shape) for value in reducer.leave(rewriter, inits)]
    # Any other init takes arithmetic, in which XLA would flush a subnormal.
    if length == 1 and reducer.starts_from_identity and not normal:
        alone = [rewriter.reshape(x, shape) if x.shape else rewriter.broadcast(x, shape) for x in reducer.inputs]
        return reducer.conclude(rewriter, [reducer.enter(rewriter, i, value) for i, value in enumerate(alone)])
    if math.prod(sizes) >= _LONG_SPLAT and not normal and not reducer.must_fold:
        scalars = [each for value in reducer.inputs if (each := repeated(rewriter, value)) is not None]
        if len(scalars) == len(reducer.inputs):
            return [rewriter.broadcast(value, shape) for value in _double(rewriter, reducer, scalars, length)]
    return build_reduction(rewriter, reducer, Box(sizes, axes, reducer.inputs, View.row_major(sizes)), wanted)


def _double(rewriter: Rewriter, reducer: Reducer, scalars: Sequence[Value], length: int) -> Sequence[Value]:
    """The results for `length` equal elements, in about as many steps as `length` has bits."""
    stage = build_stage(rewriter, reducer, Box((length,), (0,), scalars, View(0, (0,))), range(len(scalars)))
    one = state = vectorize(rewriter, stage.map, (), (1,))
    for bit in f"{length:b}"[1:]:
        state = vectorize(rewriter, stage.combine, state + state, (1,))
        if bit == "1":
            state = vectorize(rewriter, stage.combine, state + one, (1,))
    results = vectorize(rewriter, stage.finish, barrier(rewriter, state, DOUBLED), (1,))
    return [rewriter.reshape(value, ()) for value in results]
