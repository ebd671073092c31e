"""The XLA FFI handler around a kernel: it finds the buffers, and shares the work out on XLA's thread pool.

A kernel is a list of phases that run one after another. Each is a function `(buffers, scratch, local, begin,
end)` over a range of independent units, which threads claim `grain` at a time. `scratch` belongs to the call, and
`local` to the thread. One launcher serves every kernel in the process.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from string import Template
from typing import NamedTuple

from hloreduce.codegen.cpu.ffi import API_VERSION, OFFSETS

LAUNCH = "hloreduce_launch"

# XLA's threads flush subnormals to zero. These choose whether to, and go back to the old mode.
_FLOAT_MODES = {
    "x86_64": """
define internal i64 @choose_subnormals(i64 %flushes) {
  %slot = alloca i32
  call void @llvm.x86.sse.stmxcsr(ptr %slot)
  %mode = load i32, ptr %slot
  %old = zext i32 %mode to i64
  %kept = and i64 %old, -32833
  %flush = mul i64 %flushes, 32832
  %new = or i64 %kept, %flush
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
define internal i64 @choose_subnormals(i64 %flushes) {
  %old = call i64 @llvm.aarch64.get.fpcr()
  %kept = and i64 %old, -17301505
  %flush = mul i64 %flushes, 16777216
  %new = or i64 %kept, %flush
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
    return template.substitute(names, launch=LAUNCH, major=API_VERSION[0], minor=API_VERSION[1]) + float_modes_llvm(
        architecture
    )


def float_modes_llvm(architecture: str) -> str:
    return _FLOAT_MODES[architecture]


def handler_llvm(phases: Sequence[Phase], scratch_bytes: int, local_bytes: int, *, flushes: bool) -> str:
    """The function `handler`, which XLA calls: it hands a kernel's phases to the launcher."""
    type_, shared = "{ptr, i64, i64, i64, i64}", f"i64 {local_bytes}, i64 {int(flushes)}"
    rows = [f"{type_} {{ptr @{p.function}, i64 {p.units}, i64 {p.grain}, {shared}}}" for p in phases]
    return f"""@phases = private constant [{len(rows)} x {type_}] [{", ".join(rows)}]
declare ptr @{LAUNCH}(ptr, ptr, i64, i64, i64)
define ptr @handler(ptr %frame) nounwind {{
  %error = tail call ptr @{LAUNCH}(ptr %frame, ptr @phases, i64 {len(rows)}, i64 {scratch_bytes}, i64 {local_bytes})
  ret ptr %error
}}"""


def memory_needed(kernel: str) -> int:
    """The bytes of scratch and of local memory that the `handler` in a kernel's LLVM IR asks for."""
    (call,) = re.findall(rf"call ptr @{LAUNCH}\(.*, i64 (\d+), i64 (\d+)\)", kernel)
    return sum(map(int, call))
