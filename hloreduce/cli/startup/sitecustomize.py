"""Calling `enable` for a program that knows nothing of us, and for each Python process that it starts.

Python imports a `sitecustomize` as it starts, so a process that inherits our folder in `PYTHONPATH` runs this file.
That may be any Python, so the file stands alone, and imports hloreduce only once the program has imported JAX.
"""

from __future__ import annotations

import importlib
import os
import sys

TYPE_CHECKING = False  # importing `typing` would double the time in which Python starts
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

#: The environment variable for each option. An empty or missing one is off.
_VARIABLES = {
    "exact": "HLOREDUCE_LAUNCHED_EXACT",
    "explain": "HLOREDUCE_LAUNCHED_EXPLAIN",
    "log": "HLOREDUCE_LAUNCHED_LOG",
}
_FOLDER = os.path.dirname(__file__)


def pass_on(exact: bool, explain: bool, log: str) -> None:
    """Have the processes that this one starts call `enable_after_jax`. The options of an outer launcher stay on."""
    for option, value in {"exact": "1" * exact, "explain": "1" * explain, "log": log}.items():
        if value:
            os.environ[_VARIABLES[option]] = value
    others = os.environ["PYTHONPATH"].split(os.pathsep) if os.environ.get("PYTHONPATH") else []
    os.environ["PYTHONPATH"] = os.pathsep.join([_FOLDER, *(each for each in others if each != _FOLDER)])


def enable_after_jax(exact: bool = False, explain: bool = False, log: str = "") -> None:
    """Until JAX is imported, the program may still change its settings. `log` is the file behind `--report`."""

    def enable() -> None:
        try:
            import hloreduce
        except ModuleNotFoundError:
            problem = f"python -m hloreduce has started {sys.executable}, which has no hloreduce"
            if exact:
                raise RuntimeError(f"{problem}, so its sums cannot be made exact") from None
            print(f"warning: {problem}, so its reductions get no kernels", file=sys.stderr)
            return
        hloreduce.enable(exact=exact, explain=explain)
        if log:
            from hloreduce.cli.report import keep_log

            keep_log(log)

    if "jax" in sys.modules:
        enable()
    else:
        sys.meta_path.insert(0, _Watcher("jax", enable))


class _Watcher:
    """A finder that leaves the finding to those after it, and calls `then` once the module has run."""

    def __init__(self, name: str, then: Callable[[], None]) -> None:
        self._name, self._then = name, then

    def find_spec(self, name: str, *details: Any) -> Any:
        if name != self._name:
            return None
        specs = (finder.find_spec(name, *details) for finder in sys.meta_path[sys.meta_path.index(self) + 1 :])
        spec: Any = next(filter(None, specs), None)
        if spec is not None:
            execute = spec.loader.exec_module

            def execute_and_tell(module: Any) -> None:
                execute(module)
                if module.__name__ == name:  # the loader of a zip file serves many modules
                    self._then()

            spec.loader.exec_module = execute_and_tell
        return spec


def _start() -> None:
    exact, explain, log = (os.environ.get(name, "") for name in _VARIABLES.values())
    enable_after_jax(bool(exact), bool(explain), log)
    # The `sitecustomize` that this one hides must still run.
    sys.path[:] = [each for each in sys.path if each != _FOLDER]
    ours = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
        sys.modules[__name__] = ours


if __name__ == "sitecustomize":
    _start()
