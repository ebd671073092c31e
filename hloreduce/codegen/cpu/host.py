"""Whether kernels can run in this process at all."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import platform
from pathlib import Path

from hloreduce.codegen.cpu import machine
from hloreduce.codegen.cpu.entry.ffi import ffi_problem


@functools.cache
def host_problem() -> str | None:
    """Why XLA can call no kernel, if so."""
    jaxlib = importlib.util.find_spec("jaxlib")  # which does not import it
    return code_problem() or ffi_problem(str(Path((jaxlib and jaxlib.origin) or "").parent / "include"))


def code_problem() -> str | None:
    """Why no machine code can be made and loaded, if so."""
    if platform.system() == "Windows":
        return "kernels cannot be loaded on Windows"
    try:
        importlib.import_module("llvmlite.binding")
        return machine.loading_problem()
    except (AttributeError, ImportError, OSError, RuntimeError, TypeError) as error:
        said = str(error).strip().partition("\n")[0][:200]
        return f"no executable code can be made here ({type(error).__name__}: {said})"
