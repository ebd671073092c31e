"""Putting object code into this process's executable memory, for good.

Linux allows a process 65,530 mappings, and LLVM's linker takes three for each object. So ELF objects are linked here,
side by side in an arena that is two mappings however many it holds.
"""

from __future__ import annotations

import ctypes
import functools
import mmap
import os
from collections.abc import Mapping, Sequence
from typing import Any

from hloreduce.codegen.cpu.link_elf import MAGIC, ElfObject

_ARENA_BYTES = 32 << 20


@functools.cache
def _process() -> Any:
    library = ctypes.CDLL(None, use_errno=True)
    library.mmap.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_int64
    library.mmap.restype = ctypes.c_ssize_t
    library.mprotect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
    return library


def _checked(status: int) -> int:
    if status == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return status


class _Arena:
    """Code takes whole pages from the start, so no page is written once it may run. Variables lie at the end."""

    def __init__(self) -> None:
        self._free = range(0)

    def take(self, constant: int, variable: int) -> tuple[int, int]:
        """The addresses of two writable blocks of these sizes."""
        constant, variable = constant + -constant % mmap.PAGESIZE, variable + -variable % mmap.PAGESIZE
        if constant + variable > len(self._free):
            size, flags = max(_ARENA_BYTES, constant + variable), mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
            start = _checked(_process().mmap(None, size, mmap.PROT_READ | mmap.PROT_WRITE, flags, -1, 0))
            self._free = range(start, start + size)
        self._free = range(self._free.start + constant, self._free.stop - variable)
        return self._free.start - constant, self._free.stop


_ARENA = _Arena()


def link(code: bytes, exports: Sequence[str], imports: Mapping[str, int]) -> dict[str, int]:
    """The address of each of the `exports`. The code may use `imports` and the C library. Callers take turns."""
    if not code.startswith(MAGIC):
        return _link_by_llvm(code, exports, imports)

    def resolve(name: str) -> int:
        return imports.get(name) or ctypes.cast(_process()[name], ctypes.c_void_p).value or 0

    elf = ElfObject(code)
    constant, variable = _ARENA.take(len(elf.constant), len(elf.variable))
    symbols = elf.relocate(constant, variable, resolve)
    for address, block in (constant, elf.constant), (variable, elf.variable):
        ctypes.memmove(address, bytes(block), len(block))
    _checked(_process().mprotect(constant, len(elf.constant), mmap.PROT_READ | mmap.PROT_EXEC))
    return {name: symbols[name] for name in exports}


@functools.cache
def _llvm_linker() -> tuple[Any, list[Any]]:
    """With a list of its libraries, each of which is unloaded when nothing refers to it."""
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    return llvm.create_lljit_compiler(use_jit_link=True), []


def _link_by_llvm(code: bytes, exports: Sequence[str], imports: Mapping[str, int]) -> dict[str, int]:
    """For macOS, which has another format and no such limit."""
    import llvmlite.binding as llvm

    builder, (linker, libraries) = llvm.JITLibraryBuilder().add_object_img(code).add_current_process(), _llvm_linker()
    for name, address in imports.items():
        builder.import_symbol(name, address)
    for name in exports:
        builder.export_symbol(name)
    libraries.append(builder.link(linker, os.urandom(8).hex()))  # even a link that was interrupted uses up its name
    return {name: int(libraries[-1][name]) for name in exports}
