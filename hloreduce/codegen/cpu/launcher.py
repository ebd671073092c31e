"""The XLA FFI handler around a kernel: it finds the buffers, and shares the work out on XLA's thread pool.

A kernel is a list of phases that run one after another. Each is a function `(buffers, scratch, begin, end)` over a
range of independent units, which threads claim `grain` at a time. One launcher serves every kernel in the process.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from string import Template
from typing import NamedTuple

LAUNCH = "hloreduce_launch"

API_VERSION = 0, 3

#: Where `xla/ffi/api/c_api.h` puts the fields that we use, in bytes.
OFFSETS = {
    "CallFrame.extension_start": 8,
    "CallFrame.api": 16,
    "CallFrame.ctx": 24,
    "CallFrame.args.size": 56,
    "CallFrame.args.args": 72,
    "CallFrame.rets.size": 96,
    "CallFrame.rets.rets": 112,
    "Buffer.data": 24,
    "Metadata_Extension.metadata": 24,
    "Metadata.api_version.struct_size": 8,
    "Metadata.api_version.major_version": 24,
    "Metadata.api_version.minor_version": 28,
    "Api.XLA_FFI_Error_Create": 48,
    "Api.XLA_FFI_Error_Destroy": 64,
    "Api.XLA_FFI_ThreadPool_Schedule": 136,
    "Api.XLA_FFI_ThreadPool_NumThreads": 144,
}

# XLA's threads flush subnormals to zero. These turn that off and back on.
_FLOAT_MODES = {
    "x86_64": """
define internal i64 @keep_subnormals() {
  %slot = alloca i32
  call void @llvm.x86.sse.stmxcsr(ptr %slot)
  %mode = load i32, ptr %slot
  %old = zext i32 %mode to i64
  %new = and i64 %old, -32833
  call void @set_float_mode(i64 %new)
  ret i64 %old
}
define internal void @set_float_mode(i64 %wide) {
  %slot = alloca i32
  %mode = trunc i64 %wide to i32
  store i32 %mode, ptr %slot
  call void @llvm.x86.sse.ldmxcsr(ptr %slot)
  ret void
}""",
    "aarch64": """
define internal i64 @keep_subnormals() {
  %old = call i64 @llvm.aarch64.get.fpcr()
  %new = and i64 %old, -17301505
  call void @set_float_mode(i64 %new)
  ret i64 %old
}
define internal void @set_float_mode(i64 %mode) {
  call void @llvm.aarch64.set.fpcr(i64 %mode)
  ret void
}""",
}

ARCHITECTURES = tuple(_FLOAT_MODES)


class Phase(NamedTuple):
    function: str
    units: int
    grain: int


def launcher_llvm(architecture: str) -> str:
    """The module that defines `LAUNCH`."""
    names = {name.replace(".", "_"): offset for name, offset in OFFSETS.items()}
    template = Template(Path(__file__).with_name("launcher.ll").read_text(encoding="utf-8"))
    return (
        template.substitute(names, launch=LAUNCH, major=API_VERSION[0], minor=API_VERSION[1])
        + _FLOAT_MODES[architecture]
    )


def handler_llvm(phases: Sequence[Phase], scratch_bytes: int) -> str:
    """The function `handler`, which XLA calls: it hands a kernel's phases to the launcher."""
    rows = [f"{{ptr, i64, i64}} {{ptr @{p.function}, i64 {p.units}, i64 {p.grain}}}" for p in phases]
    return f"""@phases = private constant [{len(rows)} x {{ptr, i64, i64}}] [{", ".join(rows)}]
declare ptr @{LAUNCH}(ptr, ptr, i64, i64)
define ptr @handler(ptr %frame) nounwind {{
  %error = tail call ptr @{LAUNCH}(ptr %frame, ptr @phases, i64 {len(rows)}, i64 {scratch_bytes})
  ret ptr %error
}}"""


def ffi_problem(include_dir: str) -> str | None:
    """Why the FFI of the jaxlib whose headers are in `include_dir` cannot be trusted with our handlers, if so."""
    header = Path(include_dir, "xla", "ffi", "api", "c_api.h")
    found = header.is_file() and re.search(r"#define XLA_FFI_API_MAJOR (\d+)", header.read_text(encoding="utf-8"))
    if not found:
        return "this jaxlib does not say which version of the XLA FFI it has"
    if int(found[1]) != API_VERSION[0]:
        return f"this jaxlib has version {found[1]} of the XLA FFI, and kernels are made for version {API_VERSION[0]}"
    return None
