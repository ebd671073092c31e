"""Whether kernels can run in this process at all."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import platform
from pathlib import Path

from hloreduce.codegen.cpu import machine
from hloreduce.codegen.cpu.ffi import ffi_problem


@functools.cache
def host_problem() -> str | None:
    if platform.system() == "Windows":
        return "kernels cannot be loaded on Windows"
    jaxlib = importlib.util.find_spec("jaxlib")  # which does not import it
    try:
        importlib.import_module("llvmlite.binding")
        problem = machine.loading_problem()
    except (AttributeError, ImportError, OSError, RuntimeError, TypeError) as error:
        said = str(error).strip().partition("\n")[0][:200]
        problem = f"llvmlite cannot make executable code here ({type(error).__name__}: {said})"
    return problem or ffi_problem(str(Path((jaxlib and jaxlib.origin) or "").parent / "include"))
