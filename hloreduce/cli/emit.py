"""What `hloreduce-opt --emit` makes of a module's kernels: listings, and object files with their headers."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from hloreduce import passes, placement
from hloreduce.codegen.cpu import machine
from hloreduce.codegen.cpu.named_targets import named_target
from hloreduce.codegen.cpu.standalone import Standalone, is_renaming
from hloreduce.ir.builder import Builder, build_region
from hloreduce.ir.diagnostics import Error
from hloreduce.ir.layouts import layout_of
from hloreduce.ir.nodes import Module, Op, Value
from hloreduce.ir.ops import is_elementwise
from hloreduce.ir.reduction import Reduction
from hloreduce.ir.rewrite import Rewriter, rewrite
from hloreduce.ir.symbols import entry_function, isolate, target_of
from hloreduce.ir.types import KERNEL_TYPES, Kind, scalar
from hloreduce.ir.views import View
from hloreduce.passes.form.segments import form_segments
from hloreduce.passes.form.selection import form_selection
from hloreduce.passes.pipelines import Transform
from hloreduce.passes.prepare.signature import flatten_signature
from hloreduce.placement.engines import Xla
from hloreduce.placement.remarks import explain

#: What stands for each pass that would hand work to XLA only because it is faster there.
_AT_ANY_COST: dict[str, list[Transform]] = {
    "leave-attention": [],
    "block-products": [],
    "form-segments": [functools.partial(form_segments, always=True)],
    "form-selection": [functools.partial(form_selection, least=0)],
}


def emit(written: Module, module: Module, part: str, cpu: str | None) -> bytes:
    """`module` is what the passes made of `written`."""
    with machine.ahead_of_time(named_target(cpu) if cpu else machine.Cpu.host()) as target:
        if part in ("object", "header"):
            standalone = Standalone(entry_function(_all_kernels(module)), target)
            return standalone.object_code() if part == "object" else standalone.header().encode()
        return _listing(written, module, part, target).encode(errors="surrogateescape")


def _listing(written: Module, module: Module, part: str, target: machine.Cpu) -> str:
    decisions = placement.assign(module, placement.Target())
    remarks = [f"{each.location}: {each.text}" for each in explain(written, placement.Target(), decisions)]
    if part == "schedule":
        return "".join(f"{remark}\n" for remark in remarks)
    names: list[str] = []
    placement.bind(module, placement.Target(), decisions, lambda name, *_: names.append(name))
    comments = (f"{'; ' if part == 'llvm' else '# '}{line}\n" for remark in remarks for line in remark.splitlines())
    kernels = {name: machine.source_of(name) for name in names}
    return "".join(comments) + machine.listing(kernels, target, assembly=part == "assembly")


def _all_kernels(module: Module) -> Module:
    """The entry function, as calls of kernels. Raises if any of it needs XLA."""
    module = flatten_signature(isolate(module, entry_function(module)))
    function = entry_function(module)
    if not all(value.tensor.is_static for value in function.body.arguments + function.body.returns):
        raise Error(f"'{function.name}' has dynamic shapes, and an object file is made for one size", function.location)
    module = passes.lower(
        module, [each for name in passes.pipeline("fused") for each in _AT_ANY_COST.get(name, [name])]
    )
    outermost = {op.results for op in entry_function(module).body.ops}
    module = rewrite(module, lambda op, builder: _as_kernel(op, builder) if op.results in outermost else None)
    decisions = placement.assign(module, placement.Target())
    for op in entry_function(module).body.ops:
        if op in decisions and isinstance(decisions[op].engine, Xla):
            raise Error(f"this reduction needs XLA, and an object file has none: {decisions[op].reason}", op.location)
        if op not in decisions and op.name != "stablehlo.constant" and not is_renaming(op):
            raise Error(f"'{target_of(op)}' is in no kernel, so it needs XLA, and an object file has none", op.location)
    return placement.bind(module, placement.Target(), decisions, lambda *_: None)


def _as_kernel(op: Op, builder: Rewriter) -> Sequence[Value] | None:
    """An op that moves elements or works on integers, as a kernel of its own. XLA would give it the same bits."""
    view = layout_of(op)
    is_splat = op.name == "stablehlo.constant" and op.attributes["value"].is_splat and op.result.tensor.size > 1
    if is_renaming(op) or not (view or is_splat or is_elementwise(op)):
        return None
    type_ = op.result.tensor
    if not type_.size:
        return [builder.constant(0, type_.element, type_.shape)]
    if op.name == "stablehlo.broadcast_in_dim" and op.operands[0].tensor.size == type_.size and _ascends(op):
        return [builder.reshape(op.operands[0], type_.shape)]
    moves = is_splat or op.name == "stablehlo.select" or (view is not None and bool(op.operands))
    elements = {value.element for value in op.operands + op.results}
    if not elements.issubset(KERNEL_TYPES) or (not moves and any(each.kind is Kind.FLOAT for each in elements)):
        return None

    def element(b: Builder) -> Sequence[Value]:
        if is_splat:
            return [b.constant(op.attributes["value"].elements[0], type_.element)]
        if view is not None:
            return [view.load(b, op.operands[0]) if op.operands else view.index(b, type_.element)]
        loads = [(View.row_major(x.shape) if x.shape else View(0, (0,) * type_.rank)).load(b, x) for x in op.operands]
        return b.op(op.name, loads, [scalar(type_.element)], op.attributes)

    return Reduction(type_.shape, (), (), (type_,), build_region((), element, op.location)).build(builder)


def _ascends(op: Op) -> bool:
    return list(op.attributes["broadcast_dimensions"]) == sorted(op.attributes["broadcast_dimensions"])
