"""The `form-windows` pass: scans and sliding windows become sweeps, for the kernels of a CPU.

What it passes over goes on to `form-reductions`: windows that gain nothing from a sweep, and bodies with no kernel.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import replace

from hloreduce import reference
from hloreduce.ir.attributes import Dense
from hloreduce.ir.builder import Builder, build_region
from hloreduce.ir.nodes import Module, Op, Region, Value
from hloreduce.ir.ops import OPS, SHORT_WINDOW, KernelCode, kernel_code, rounds
from hloreduce.ir.reduction import Order, Reduction, Stage
from hloreduce.ir.rewrite import Rewriter, rewrite
from hloreduce.ir.sweeps import Slide, Sweep, Windows
from hloreduce.ir.tensors import LEFT_TO_XLA, scalar_constant
from hloreduce.ir.types import F32, F64, KERNEL_TYPES, Kind, TensorType, scalar
from hloreduce.ir.views import View
from hloreduce.library.combiners import log_sum, simple_monoid
from hloreduce.passes.form.chlo_scan import CHLO_SCAN, read_scan
from hloreduce.passes.form.reducer import Reducer
from hloreduce.passes.form.sweeps import can_fold_once, folded_scan, may_skip_padding, swept
from hloreduce.passes.form.windows import Window, padding_of
from hloreduce.passes.laws.analysis import monoid_name
from hloreduce.passes.prepare.canonicalize import canonicalize

_WINDOW = "stablehlo.reduce_window"
_MOST_READS = 4  # of each element, by windows that do not share their work
_FEW = 32  # elements in a window whose padding is worth a sweep


def form_windows(module: Module, *, exact: bool = False) -> Module:
    """With `exact`, a sum is left as `exact-sums` needs it: in any order, and no wider than in a `reduce`."""
    if not any(op.name in (_WINDOW, CHLO_SCAN) for op in module.walk()):
        return module

    def rule(op: Op, rewriter: Rewriter) -> Sequence[Value] | None:
        if op.name not in (_WINDOW, CHLO_SCAN) or LEFT_TO_XLA in op.attributes:
            return None
        if not has_kernel_types(op):
            return _in_halves(op, rewriter) if op.name == _WINDOW and not exact else None
        return (_form_window if op.name == _WINDOW else _form_chlo_scan)(op, rewriter, exact)

    return canonicalize(rewrite(module, rule))


def has_kernel_types(op: Op) -> bool:
    """Whether all operands and results are tensors that a kernel can hold, and none is empty."""
    types = [value.tensor for value in op.operands + op.results]
    return all(type_.is_static and type_.size and type_.element in KERNEL_TYPES for type_ in types)


def has_kernel_ops(region: Region) -> bool:
    return all(kernel_code(op) is not KernelCode.NONE for op in region.ops) and reference.can_evaluate(region)


def _form_window(op: Op, rewriter: Rewriter, exact: bool) -> Sequence[Value] | None:
    window, may_round = Window.of(op), any(map(rounds, op.regions[0].walk()))
    as_written = window.size <= SHORT_WINDOW and may_round and not exact
    scan = window.scan
    reducer = Reducer.of(op, rewriter, as_written=as_written, wide=F64 if scan and may_round and not exact else F32)
    if reducer is None or not has_kernel_ops(reducer.combine):
        return None
    if reducer.fault is not None:
        reducer = reducer.excusing_nans() if window.shares_work else reducer
    if scan and reducer.must_fold and not reducer.has_scaled_part(window.size) and can_fold_once(reducer, scan):
        reducer.warn_of_fault(op.location)
        return folded_scan(reducer, scan).build(rewriter)
    if reducer.must_fold and not reducer.starts_from_identity:
        return None
    is_log_sum = not exact and _is_log_sum(reducer)
    skips_padding = is_log_sum or may_skip_padding(reducer, scan)

    def build(reducer: Reducer, sweep: Sweep) -> Sequence[Value]:
        return (_log_sum(reducer, sweep) if is_log_sum else swept(rewriter, reducer, sweep)).build(rewriter)

    if scan and skips_padding and not as_written:
        return build(reducer, scan)
    slides, count = window.axes, len(op.results)
    if skips_padding and count == 1 and (unpadded := _through_pad(op, rewriter, slides)):
        reducer, slides = replace(reducer, inputs=(unpadded[0], *reducer.inputs[1:])), unpadded[1]
    spares_a_copy = skips_padding and any(slide.is_padded for slide in slides)
    reads = math.prod(slide.count * slide.size / slide.reach(slide.count) for slide in slides)
    if window.size <= SHORT_WINDOW and not spares_a_copy:
        return None
    if reads <= _MOST_READS and not (spares_a_copy and window.size <= _FEW) and (plain := Reducer.of(op, rewriter)):
        return window.reduction(rewriter, plain)
    return build(reducer, Windows(slides)) if skips_padding else build(*window.padded(rewriter, reducer))


def _in_halves(op: Op, b: Rewriter) -> Sequence[Value] | None:
    """Sums of complex numbers over long windows that overlap, as those of the real and of the imaginary parts."""
    if op.results[0].element.kind is not Kind.COMPLEX or monoid_name(op.regions[0]) != "add":
        return None
    if not all(each.tensor.is_static and each.tensor.size for each in op.operands + op.results):
        return None
    window, init = Window.of(op), scalar_constant(b.producer(op.operands[1]))
    if window.size <= _FEW or not window.overlaps or init is None or init.type.element != op.operands[0].element:
        return None
    halves: list[Value] = []
    for name in ("real", "imag"):
        x = b.apply(name, op.operands[0])
        operands, types = (
            [x, b.constant(getattr(init.array, name), x.element)],
            [TensorType(op.result.shape, x.element)],
        )
        own = Builder(op.location)
        own.op(_WINDOW, operands, types, op.attributes, [simple_monoid("add", x.element).combine])
        halves += _form_window(own.ops[0], b, exact=False) or b.clone(own.ops[0], {})
    return [b.apply("complex", *halves)]


def _form_chlo_scan(op: Op, rewriter: Rewriter, exact: bool) -> Sequence[Value] | None:
    found = read_scan(op, rewriter, F32 if exact else F64)
    if found is None or not has_kernel_ops(found[0].combine):
        return None
    reducer, scan = found
    outputs = swept(rewriter, reducer, scan).build(rewriter)
    shape = outputs[0].shape
    end = 0 if scan.reverse else shape[scan.axis] - 1
    ranges = [range(end, end + 1) if axis == scan.axis else range(size) for axis, size in enumerate(shape)]
    return [*outputs, *(rewriter.reshape(rewriter.slice(x, ranges), op.results[-1].shape) for x in outputs)]


def _through_pad(op: Op, rewriter: Rewriter, slides: Sequence[Slide]) -> tuple[Value, tuple[Slide, ...]] | None:
    """The input before a `pad` with the init, and the windows over that. JAX's gradient of a pooling sum has one."""
    pad = rewriter.producer(op.operands[0])
    if pad is None or pad.name != "stablehlo.pad" or not has_kernel_types(pad):
        return None
    filler, init = (scalar_constant(rewriter.producer(x)) or x for x in (pad.operands[1], op.operands[1]))
    lows, highs, holes = (
        pad.attributes[name] for name in ("edge_padding_low", "edge_padding_high", "interior_padding")
    )
    if filler != init or any(slide.base > 1 for slide in slides):
        return None
    if min(lows + highs, default=0) < 0 and any(map(any, padding_of(op))):  # what was cut off must not come back
        return None
    rows = zip(slides, pad.operands[0].shape, lows, holes, strict=True)
    return pad.operands[0], tuple(replace(s, extent=n, low=s.low + low, base=gap + 1) for s, n, low, gap in rows)


def _is_log_sum(reducer: Reducer) -> bool:
    """Whether the body is JAX's `logaddexp`, from minus infinity."""
    combine, init = reducer.combine, reducer.inits[0]
    if len(reducer.inits) != 1 or not isinstance(init, Dense) or init.array != -math.inf:
        return False

    def model(b: Builder, x: Value, y: Value) -> list[Value]:
        gap = b.apply("subtract", x, y)
        rest = b.apply("log_plus_one", b.apply("exponential", b.apply("negate", b.apply("abs", gap))))
        is_nan = b.compare("NE", gap, gap)
        return [b.select(is_nan, b.apply("add", x, y), b.apply("add", b.apply("maximum", x, y), rest))]

    return _formula(combine) == _formula(build_region([init.type] * 2, model))


def _formula(region: Region) -> Hashable:
    """What a short region returns, whatever the order of its ops."""
    terms: dict[Value, Hashable] = {value: number for number, value in enumerate(region.arguments)}
    for op in region.ops if len(region.ops) <= 16 else ():
        operands = [terms[value] for value in op.operands]
        how = op.attributes.get("comparison_direction"), op.attributes.get("compare_type") == "TOTALORDER"
        terms[op.result] = op.name, how, frozenset(operands) if OPS[op.name].monoid else tuple(operands)
    return terms.get(region.returns[0])


def _log_sum(reducer: Reducer, sweep: Sweep) -> Reduction:
    """Its *combine* takes no logarithm, and no step waits for the exponential of the one before."""
    monoid, (x,) = log_sum(), reducer.inputs
    map_ = build_region((), lambda b: [b.convert(View.row_major(x.shape).load(b, x), F64), b.constant(0, F64)])

    def finish(b: Builder, peak: Value, rest: Value) -> list[Value]:
        return reducer.leave(b, [b.apply("add", peak, b.apply("log_plus_one", rest))])

    stage = Stage(map_, monoid.combine, build_region([scalar(F64)] * 2, finish), monoid.identity, Order.ANY)
    return Reduction(reducer.result_types[0].shape, (), (stage,), reducer.result_types, sweep=sweep)
