"""The launcher, which runs the phases of a plan: on the calling thread alone, or on a pool of threads too.

`run` hands each phase to the first word of its `pool`, a function `(pool, phase, local)` that returns when all units
are done. `phase` is a `%phase` of `alone.ll`, and `local` is the calling thread's own memory.
"""

from __future__ import annotations

from pathlib import Path

# XLA's threads flush subnormals to zero. These choose whether to, and go back to the old mode.
_FLOAT_MODES = {
    "x86_64": """
define internal i64 @choose.subnormals(i64 %flushes) {
  %slot = alloca i32
  call void @llvm.x86.sse.stmxcsr(ptr %slot)
  %mode = load i32, ptr %slot
  %old = zext i32 %mode to i64
  %kept = and i64 %old, -32833
  %flush = mul i64 %flushes, 32832
  %new = or i64 %kept, %flush
  call void @set.float.mode(i64 %new)
  ret i64 %old
}
define internal void @set.float.mode(i64 %wide) {
  %slot = alloca i32
  %mode = trunc i64 %wide to i32
  store i32 %mode, ptr %slot
  call void @llvm.x86.sse.ldmxcsr(ptr %slot)
  ret void
}""",
    "aarch64": """
define internal i64 @choose.subnormals(i64 %flushes) {
  %old = call i64 @llvm.aarch64.get.fpcr()
  %kept = and i64 %old, -17301505
  %flush = mul i64 %flushes, 16777216
  %new = or i64 %kept, %flush
  call void @set.float.mode(i64 %new)
  ret i64 %old
}
define internal void @set.float.mode(i64 %mode) {
  call void @llvm.aarch64.set.fpcr(i64 %mode)
  ret void
}""",
}

ARCHITECTURES = tuple(_FLOAT_MODES)


def read_llvm(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


def alone_llvm(architecture: str) -> str:
    """Defines `@no.pool`, which needs nothing of the system."""
    return read_llvm("alone.ll") + _FLOAT_MODES[architecture] + "\n"


def threads_llvm(architecture: str) -> str:
    """Defines `@call`, which finds a plan its scratch memory and runs it on any pool of threads."""
    return alone_llvm(architecture) + read_llvm("memory.ll") + read_llvm("threads.ll")
