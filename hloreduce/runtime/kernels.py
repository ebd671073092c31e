"""Binding one `hloreduce.reduction` to what runs it on one device: a CPU kernel, or plain StableHLO."""

from __future__ import annotations

import ctypes
import functools
import threading
from collections.abc import Iterable, Sequence

import jax

from hloreduce import passes
from hloreduce.codegen import cpu
from hloreduce.ir.attributes import NO_ATTRIBUTES, ArrayAttr, Attribute, Number, Verbatim
from hloreduce.ir.builder import Builder
from hloreduce.ir.diagnostics import warn
from hloreduce.ir.nodes import Value
from hloreduce.ir.reduction import Reduction
from hloreduce.ir.types import I32, TensorType

_TYPED_FFI = Number(4, I32)

_registered: set[str] = set()
_registering = threading.Lock()


def obstacle(reduction: Reduction) -> str | None:
    """Why `reduction` gets no kernel even on a CPU."""
    return _ffi_problem() or cpu.unsupported(reduction)


def describe(reduction: Reduction, reason: str | None) -> str:
    """What `emit` does with the same arguments, for a remark."""
    reason = reason or obstacle(reduction)
    return f"xla: {reason}" if reason else f"kernel: {cpu.choose_schedule(reduction)}"


def emit(builder: Builder, reduction: Reduction, reason: str | None) -> Sequence[Value]:
    """Append a call to the reduction's kernel, unless `reason` or the reduction itself leaves it to XLA."""
    if reason or obstacle(reduction):
        return passes.lower_reduction(builder, reduction)
    kernel = cpu.compile_kernel(reduction)
    with _registering:
        if kernel.name not in _registered:
            handler = jax.ffi.pycapsule(ctypes.cast(kernel.address, ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)))
            jax.ffi.register_ffi_target(kernel.name, handler, platform="cpu")
            _registered.add(kernel.name)
    sources = reduction.sources
    attributes: dict[str, Attribute] = {
        "call_target_name": kernel.name,
        "api_version": _TYPED_FFI,
        "backend_config": NO_ATTRIBUTES,
        "operand_layouts": _row_major(source.tensor for source in sources),
        "result_layouts": _row_major(reduction.result_types),
    }
    return builder.op("stablehlo.custom_call", sources, reduction.result_types, attributes)


def _row_major(types: Iterable[TensorType]) -> ArrayAttr:
    """A layout lists the axes from the innermost out."""
    layouts = (list(reversed(range(type_.rank))) for type_ in types)
    return ArrayAttr(tuple(Verbatim(f"dense<{axes or ''}> : tensor<{len(axes)}xindex>") for axes in layouts))


@functools.cache
def _ffi_problem() -> str | None:
    problem = cpu.ffi_problem(jax.ffi.include_dir())
    if problem is not None:
        warn(f"{problem}; reductions run as on the xla back end", None)
    return problem
