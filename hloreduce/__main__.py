"""`python -m hloreduce`: run a Python program as `python` would, under `hloreduce.enable`.

`runpy.run_path` does not do: it puts the old `__main__` back before threads and `atexit` handlers have run.
"""

from __future__ import annotations

import argparse
import atexit
import builtins
import importlib.machinery
import os
import pkgutil
import runpy
import sys
import types
from typing import Any

import hloreduce
from hloreduce.cli.startup.sitecustomize import enable_after_jax, pass_on


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m hloreduce",
        usage="%(prog)s [--exact] [--explain] [--report] (SCRIPT | -m MODULE | -c CODE | -) [ARG]...",
        description="Run a Python program, with kernels for the reductions of all its JAX code.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"hloreduce {hloreduce.__version__}")
    parser.add_argument("--exact", action="store_true", help="make every float sum the true sum, rounded once")
    parser.add_argument("--explain", action="store_true", help="say on stderr how each reduction runs")
    parser.add_argument("--report", action="store_true", help="end with each function's time with and without kernels")
    parser.add_argument("-m", metavar="MODULE", help="run a module, as python -m does")
    parser.add_argument("-c", metavar="CODE", help="run a string of code, as python -c does")
    own, way, program = _split(sys.argv[1:])
    options = parser.parse_args(own)
    if not program:
        parser.error("name a script, a module after -m, or code after -c")
    if options.exact and (sys.flags.ignore_environment or sys.flags.no_site):
        parser.error(
            "--exact cannot reach the workers of a Python that runs with -I, -E or -S, so their sums would not be"
            " exact; drop that flag, or have the program call hloreduce.enable(exact=True) in each process"
        )

    mode = options.exact, options.explain, _report_at_exit() if options.report else ""
    enable_after_jax(*mode)
    pass_on(*mode)
    try:
        _run(way, program)
    except SystemExit:
        raise
    except BaseException:
        _hide_our_frames()
        raise  # Python then sets the exit status, which after Ctrl-C is that of the signal


def _report_at_exit() -> str:
    """Make the log of `--report`, and return its path. Its table comes after the program's own `atexit` handlers."""
    import tempfile  # which loads `random`, of which a program may have its own

    descriptor, path = tempfile.mkstemp(prefix="hloreduce-report-")
    launcher = os.getpid()

    def report() -> None:
        if os.getpid() == launcher:  # and not a fork of it
            os.unlink(path)
            from hloreduce.cli.report import table  # which loads NumPy

            with open(descriptor) as log:
                print(table(log), file=sys.stderr)

    atexit.register(report)
    return path


def _split(arguments: list[str]) -> tuple[list[str], str, list[str]]:
    """Our options; "-m", "-c" or nothing; and the program with its arguments, which may look like ours."""
    for index, argument in enumerate(arguments):
        own, rest = arguments[:index], arguments[index + 1 :]
        if argument.startswith(("-m", "-c")):
            return own, argument[:2], [argument[2:], *rest] if argument[2:] else rest
        if argument == "--":
            return own, "", rest
        if argument == "-" or not argument.startswith("-"):
            return own, "", [argument, *rest]
    return arguments, "", []


def _run(way: str, program: list[str]) -> None:
    name, module = program[0], types.ModuleType("__main__")
    names = vars(module)
    names.update(__builtins__=builtins, __loader__=importlib.machinery.BuiltinImporter)
    if sys.version_info < (3, 14):
        names["__annotations__"] = {}
    sys.modules["__main__"], sys.argv = module, [way or name, *program[1:]]
    path = os.getcwd() if name == "." else os.path.join(os.getcwd(), name)
    run_as_main: Any = runpy._run_module_as_main  # type: ignore[attr-defined]  # what the interpreter itself calls

    if way == "-m":
        run_as_main(name)
    elif way == "-c":
        _search_first("")
        exec(compile(name, "<string>", "exec", dont_inherit=True), names)
    elif name == "-":
        _search_first("")
        names.update(__file__="<stdin>", __cached__=None)
        exec(compile(sys.stdin.buffer.read(), "<stdin>", "exec", dont_inherit=True), names)
    elif pkgutil.get_importer(path) is not None:  # a folder or a zip file
        sys.path[: not sys.flags.safe_path] = [path]
        run_as_main("__main__", alter_argv=False)
    else:
        _search_first(os.path.dirname(os.path.realpath(path)))
        names["__loader__"], code = _load(path)
        names.update(__file__=path, __cached__=None)
        exec(code, names)


def _search_first(folder: str) -> None:
    """Put `folder` where `python -m` has put the working directory."""
    if not sys.flags.safe_path:
        sys.path[0] = folder


def _load(path: str) -> tuple[Any, Any]:
    """The loader and the code of a script."""
    try:
        if path.endswith(".pyc"):
            loader = importlib.machinery.SourcelessFileLoader("__main__", path)
            return loader, loader.get_code("__main__")
        with open(path, "rb") as file:
            source = file.read()
    except OSError as error:
        print(f"error: cannot run '{sys.argv[0]}': {error.strerror}", file=sys.stderr)
        sys.exit(2)
    return importlib.machinery.SourceFileLoader("__main__", path), compile(source, path, "exec", dont_inherit=True)


def _hide_our_frames() -> None:
    """Have the traceback that is about to be reported start in the program."""
    report = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, frames: types.TracebackType | None) -> None:
        sys.excepthook, walk = report, frames
        while walk is not None:
            if walk.tb_frame.f_globals is globals():
                frames = walk.tb_next
            walk = walk.tb_next
        sys.last_traceback = frames
        report(kind, error.with_traceback(frames), frames)

    sys.excepthook = hook


if __name__ == "__main__":
    main()
