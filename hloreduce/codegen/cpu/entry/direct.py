"""A plan as a function that Python calls on NumPy arrays, with the GIL released and a pool of threads of our own."""

from __future__ import annotations

import ctypes
import functools
import os
import struct
from collections.abc import Callable, Sequence
from string import Template
from typing import Any, TypeAlias

from hloreduce.codegen.cpu import machine
from hloreduce.codegen.cpu.entry.launcher import alone_llvm, read_llvm, threads_llvm
from hloreduce.codegen.cpu.machine import Cpu

#: Takes a tuple of NumPy arrays: the plan's arguments, and then its results.
Launch: TypeAlias = Callable[[tuple[Any, ...]], None]

_FE_OVERFLOW = {"x86_64": 8, "aarch64": 4}

# Asking NumPy for an address takes longer than a small kernel does, so the entry reads it from the object. A tuple's
# length and an array's address each follow the header that all objects have, as their C interfaces lay down.
_ENTRY = f"""
define internal i32 @entry(ptr %record, ptr %tuple, ptr %pool) nounwind {{
entry:
  %count.slot = getelementptr i8, ptr %tuple, i64 {object.__basicsize__}
  %items = getelementptr i8, ptr %tuple, i64 {tuple.__basicsize__}
  %count = load i64, ptr %count.slot
  %buffers = alloca ptr, i64 %count
  br label %collect
collect:
  %i = phi i64 [0, %entry], [%i.next, %collect]
  %item = getelementptr ptr, ptr %items, i64 %i
  %array = load ptr, ptr %item
  %data.slot = getelementptr i8, ptr %array, i64 {object.__basicsize__}
  %data = load ptr, ptr %data.slot
  %buffer = getelementptr ptr, ptr %buffers, i64 %i
  store ptr %data, ptr %buffer
  %i.next = add i64 %i, 1
  %more = icmp ult i64 %i.next, %count
  br i1 %more, label %collect, label %start
start:
  %head = load {{ptr, i64}}, ptr %record
  %run = extractvalue {{ptr, i64}} %head, 0
  %bytes = extractvalue {{ptr, i64}} %head, 1
  %sizes = getelementptr i64, ptr %record, i64 2
  %ran = call i1 @call(ptr %run, ptr %buffers, ptr %sizes, i64 %bytes, ptr @pool.workers, ptr @pool.schedule, ptr %pool)
  %status = zext i1 %ran to i32
  ret i32 %status
}}

@exports = constant [2 x ptr] [ptr @entry, ptr @new.pool]
"""


def object_code(plan_text: str, cpu: Cpu) -> bytes:
    """For a module that has a plan's `run`. Another process can `load` it too."""
    return machine.object_file(plan_text + "@exports = constant ptr @run\n", cpu)


def load(code: bytes) -> int:
    """The address of the plan's `run`."""
    return ctypes.c_size_t.from_address(machine.link_object(code, "exports")).value


def launcher(run: int, sizes: Sequence[int], scratch_bytes: int, *, may_share: bool, watches: bool) -> Launch:
    """Without `may_share` the calling thread does all the work, and need not ask which CPUs it may use.

    If it `watches`, the launch first takes an array of one boolean, which it sets if a float overflows in any lane.
    """
    if watches:
        run, sizes = _watching_run(), [run, *sizes]
    entry, record = _exports()[0], struct.pack(f"{2 + len(sizes)}q", run, scratch_bytes, *sizes)

    def launch(arrays: tuple[Any, ...]) -> None:
        if not entry(record, arrays, _pool(_allowed_cpus()) if may_share else None):
            raise MemoryError(f"cannot allocate {scratch_bytes} bytes of scratch memory")

    return launch


@functools.cache
def _exports() -> tuple[Any, Any]:
    cpu = Cpu.host()
    code = machine.object_file(threads_llvm(cpu.architecture) + read_llvm("pool.ll") + _ENTRY, cpu)
    entry, new_pool = (ctypes.c_size_t * 2).from_address(machine.link_object(code, "exports"))
    return (
        ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.py_object, ctypes.c_void_p)(entry),
        ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int64)(new_pool),
    )


@functools.cache
def _watching_run() -> int:
    cpu = Cpu.host()
    text = Template(read_llvm("overflow.ll")).substitute(overflow=_FE_OVERFLOW[cpu.architecture])
    return load(machine.object_file(alone_llvm(cpu.architecture) + text, cpu))


def _allowed_cpus() -> frozenset[int]:
    return frozenset(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1))


@functools.cache
def _pool(cpus: frozenset[int]) -> Any:
    """A thread inherits its affinity from the caller that starts it, so each affinity has a pool of its own."""
    return _exports()[1](len(cpus))


if hasattr(os, "register_at_fork"):  # a child has none of the threads
    os.register_at_fork(after_in_child=_pool.cache_clear)
