"""A plan as an XLA FFI handler, which runs on XLA's thread pool. One launcher serves every handler in the process."""

from __future__ import annotations

from string import Template

from hloreduce.codegen.cpu.entry.ffi import API_VERSION, OFFSETS
from hloreduce.codegen.cpu.entry.launcher import read_llvm, threads_llvm

LAUNCH = "hloreduce_launch"


def launcher_llvm(architecture: str) -> str:
    """The module that defines `LAUNCH`."""
    names = {name.replace(".", "_"): offset for name, offset in OFFSETS.items()}
    text = Template(read_llvm("xla.ll")).substitute(names, launch=LAUNCH, major=API_VERSION[0], minor=API_VERSION[1])
    return threads_llvm(architecture) + text


def handler_llvm(scratch_bytes: int) -> str:
    """The function `handler`, which XLA calls, for a module that has a plan's `run`."""
    return f"""
declare ptr @{LAUNCH}(ptr, ptr, i64)
define ptr @handler(ptr %frame) nounwind {{
  %error = tail call ptr @{LAUNCH}(ptr %frame, ptr @run, i64 {scratch_bytes})
  ret ptr %error
}}
"""
