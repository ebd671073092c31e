"""Passes from a user's Python file, which lists them as `PASSES = {"name": function}`."""

from __future__ import annotations

import contextlib
import re
import runpy
import traceback
from collections.abc import Iterator, Mapping

from hloreduce.ir.diagnostics import Error, Location
from hloreduce.ir.nodes import Module
from hloreduce.passes.pipelines import Pass, Transform


def load_plugin(path: str) -> dict[str, Pass]:
    with _diagnosed(path, f"cannot load the plug-in '{path}'"):
        table = runpy.run_path(path).get("PASSES")
    if not isinstance(table, Mapping) or not all(map(callable, table.values())):
        raise Error(f"the plug-in '{path}' must define PASSES = {{\"name\": function}}")
    for name in table:
        if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][\w-]*", name):
            raise Error(f"the plug-in '{path}' calls a pass {name!r}; a name has letters, digits, '-' and '_'")
    return {name: _as_pass(path, name, function) for name, function in table.items()}


def _as_pass(path: str, name: str, function: Transform) -> Pass:
    def run(module: Module) -> Module:
        with _diagnosed(path, f"pass '{name}' failed"):
            return function(module)

    return Pass(run, (function.__doc__ or f"from {path}").strip().partition("\n")[0])


@contextlib.contextmanager
def _diagnosed(path: str, what: str) -> Iterator[None]:
    """An exception becomes a diagnostic, at the last line of the plug-in that ran."""
    try:
        yield
    except Error as error:
        raise Error(f"{what}: {error.message}", error.location) from None
    except Exception as error:
        lines = [frame.lineno or 1 for frame in traceback.extract_tb(error.__traceback__) if frame.filename == path]
        raise Error(
            f"{what}: {type(error).__name__}: {error}", Location(path, lines[-1], 1) if lines else None
        ) from None
