"""Calling `enable` for a program that knows nothing of us. Nothing heavy is imported before the program imports JAX."""

from __future__ import annotations

import importlib.machinery
import sys
from collections.abc import Callable
from typing import Any

import hloreduce


def enable_after_jax(options: dict[str, bool]) -> None:
    """Enable once JAX is imported, here and in each worker of `multiprocessing`. Until then its settings may change."""

    def tell_workers(spawn: Any) -> None:
        plain = spawn.get_preparation_data
        spawn.get_preparation_data = lambda name: plain(name) | {"hloreduce": _InWorker(options)}

    _after_import("jax", lambda _: hloreduce.enable(**options))
    _after_import("multiprocessing.spawn", tell_workers)


class _InWorker:
    """A worker that is not forked unpickles this before it imports the program."""

    def __init__(self, options: dict[str, bool]) -> None:
        self._options = options

    def __reduce__(self) -> Any:
        return enable_after_jax, (self._options,)


def _after_import(name: str, then: Callable[[Any], object]) -> None:
    if name in sys.modules:
        then(sys.modules[name])
    else:
        sys.meta_path.insert(0, _Watcher(name, then))


class _Watcher:
    """A finder that leaves the finding to the others, and calls `then` with the module once that has run."""

    def __init__(self, name: str, then: Callable[[Any], object]) -> None:
        self._name, self._then = name, then

    def find_spec(self, name: str, *details: Any) -> importlib.machinery.ModuleSpec | None:
        if name != self._name:
            return None
        specs = (finder.find_spec(name, *details) for finder in sys.meta_path if finder is not self)
        spec: Any = next(filter(None, specs), None)
        if spec is not None:
            execute = spec.loader.exec_module

            def execute_and_tell(module: Any) -> None:
                execute(module)
                if module.__name__ == name:  # the loader of a zip file serves many modules
                    self._then(module)

            spec.loader.exec_module = execute_and_tell
        return spec  # type: ignore[no-any-return]
