"""The passes that a command can name: ours, and those that a user's Python file lists in `PASSES`."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import sys
import traceback
import types
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import hloreduce
from hloreduce.driver import PASSES
from hloreduce.ir.diagnostics import Error, Location
from hloreduce.ir.nodes import Module
from hloreduce.passes.pipelines import PIPELINES, Pass, Transform


def known_passes(plugins: Iterable[str]) -> dict[str, Pass]:
    known = dict(PASSES)
    for path in {os.path.realpath(path): path for path in plugins}.values():
        for name, function in _load(path).items():
            if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][\w-]*", name):
                raise Error(f"the plug-in '{path}' calls a pass {name!r}; a name has letters, digits, '-' and '_'")
            if name in known or name in PIPELINES:
                raise Error(f"the plug-in '{path}' has a pass '{name}', and --{name} is taken")
            about = (function.__doc__ or f"from {path}").strip().partition("\n")[0]
            known[name] = Pass(_diagnosed(path, name, function), about)
    return known


def _load(path: str) -> Mapping[str, Transform]:
    """Run the file as Python runs a script, with its folder first on the path, but not as `__main__`."""
    try:
        source = Path(path).read_bytes()
    except OSError as error:
        raise Error(f"cannot load the plug-in '{path}': {error.strerror}") from None
    module = types.ModuleType(f"hloreduce_plugin_{Path(path).stem}")
    module.__file__, sys.modules[module.__name__] = path, module
    sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    with _with_traceback(path, f"cannot load the plug-in '{path}'"):
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    table = getattr(module, "PASSES", None)
    if not isinstance(table, Mapping) or not all(map(callable, table.values())):
        raise Error(f"the plug-in '{path}' must define PASSES = {{\"name\": function}}")
    return table


def _diagnosed(path: str, name: str, function: Transform) -> Transform:
    @functools.wraps(function)
    def run(module: Module, /, **options: Any) -> Module:
        with _with_traceback(path, f"pass '{name}' failed"):
            return function(module, **options)

    return run


@contextlib.contextmanager
def _with_traceback(path: str, what: str) -> Iterator[None]:
    """An exception becomes a diagnostic at the plug-in's last line, followed by the traceback without our frames."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        trace, ours = traceback.TracebackException.from_exception(error), os.path.dirname(hloreduce.__file__) + os.sep
        trace.stack[:] = [frame for frame in trace.stack[1:] if not frame.filename.startswith(ours)]
        places = [Location(path, frame.lineno or 1, 1) for frame in trace.stack if frame.filename == path]
        if isinstance(error, Error) and error.location is not None:  # it speaks of the program, at one of its ops
            if places:
                error.add_note(f"note: {what} at {trace.stack[-1].filename}:{trace.stack[-1].lineno}")
            raise
        problem = error.message if isinstance(error, Error) else f"{type(error).__name__}: {error}"
        diagnostic = Error(f"{what}: {problem}", places[-1] if places else None)
        diagnostic.add_note("".join(trace.format()).rstrip())
        raise diagnostic from None
