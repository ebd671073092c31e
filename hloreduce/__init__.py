"""A compiler for reductions in HLO-family MLIR. `__all__` is the public interface; everything else is internal."""

import importlib
import threading
from typing import TYPE_CHECKING

__version__ = "0.3.0"

__all__ = [
    "Error",
    "Executable",
    "Module",
    "compile",
    "disable",
    "enable",
    "jit",
    "load",
    "load_ipython_extension",
    "parse",
    "reduce",
    "run_passes",
]


def load_ipython_extension(shell: object) -> None:
    """What `%load_ext hloreduce` calls. It enables kernels as soon as the session has imported JAX."""
    from hloreduce.cli.startup.sitecustomize import enable_after_jax

    enable_after_jax()


if TYPE_CHECKING:
    from hloreduce.driver import run_passes
    from hloreduce.ir.diagnostics import Error
    from hloreduce.ir.nodes import Module
    from hloreduce.runtime.enable import disable, enable
    from hloreduce.runtime.executable import Executable, compile
    from hloreduce.runtime.jit import jit
    from hloreduce.runtime.reduce import reduce
    from hloreduce.syntax import load, parse
else:
    # A name is imported when it is first used, so that each command loads only the layers that it needs.
    # Under `python -m hloreduce`, a script can then still set the environment that NumPy reads.
    _HOMES = {
        "Error": "ir.diagnostics",
        "Module": "ir.nodes",
        "parse": "syntax",
        "load": "syntax",
        "run_passes": "driver",
        "compile": "runtime.executable",
        "Executable": "runtime.executable",
        "enable": "runtime.enable",
        "disable": "runtime.enable",
        "jit": "runtime.jit",
        "reduce": "runtime.reduce",
    }

    # Two threads that enter one package by different files would each wait for the other, and one would fail.
    _IMPORTING = threading.RLock()

    def __getattr__(name):
        if name in ("compat", "ir", "stats"):
            return importlib.import_module(f"hloreduce.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'hloreduce' has no attribute {name!r}")
        with _IMPORTING:
            globals()[name] = getattr(importlib.import_module(f"hloreduce.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__():
        return [*__all__, "compat", "stats"]
