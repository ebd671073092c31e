"""`python -m hloreduce`: run a Python program under `hloreduce.enable`."""

from __future__ import annotations

import argparse
import importlib.abc
import importlib.machinery
import os
import runpy
import sys
from collections.abc import Callable
from typing import Any

import hloreduce


class _AfterJax(importlib.abc.MetaPathFinder):
    """Calls `then` once the program has imported JAX. JAX reads its settings then, and the program may set them."""

    def __init__(self, then: Callable[[], object]) -> None:
        self._then = then

    def find_spec(self, name: str, *details: Any) -> importlib.machinery.ModuleSpec | None:
        if name != "jax":
            return None
        specs = (finder.find_spec(name, *details) for finder in sys.meta_path if finder is not self)
        spec: Any = next(filter(None, specs), None)
        if spec is not None:
            execute = spec.loader.exec_module

            def execute_and_enable(module: Any) -> None:
                execute(module)
                self._then()

            spec.loader.exec_module = execute_and_enable
        return spec  # type: ignore[no-any-return]


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m hloreduce",
        usage="%(prog)s [--exact] [--explain] (SCRIPT | -m MODULE) [ARG]...",
        description="Run a Python program, with kernels for the reductions of all its JAX code.",
        allow_abbrev=False,
    )
    parser.add_argument("--exact", action="store_true", help="make every float sum the true sum, rounded once")
    parser.add_argument("--explain", action="store_true", help="say on stderr how each reduction runs")
    parser.add_argument("-m", dest="is_module", action="store_true", help="run a module, as python -m does")
    parser.add_argument("program", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    options = parser.parse_args()
    sys.argv = options.program[options.program[:1] == ["--"] :]
    if not sys.argv:
        parser.error("name a script, or a module after -m")

    def enable() -> None:
        hloreduce.enable(exact=options.exact, explain=options.explain)

    if "jax" in sys.modules:
        enable()
    else:
        sys.meta_path.insert(0, _AfterJax(enable))

    name = sys.argv[0]
    try:
        if options.is_module:
            runpy.run_module(name, run_name="__main__", alter_sys=True)
        else:
            if not sys.flags.safe_path:
                sys.path[0] = os.path.dirname(os.path.realpath(name))
            runpy.run_path(name, run_name="__main__")
    except Exception as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_globals.get("__spec__") in (__spec__, runpy.__spec__):
            frames = frames.tb_next
        if frames is None and isinstance(error, ImportError | OSError):
            parser.exit(2, f"error: cannot run '{name}': {getattr(error, 'strerror', error)}\n")
        sys.excepthook(type(error), error.with_traceback(frames), frames)
        sys.exit(1)


if __name__ == "__main__":
    main()
