"""Trying cases, in a process whose time and memory are capped."""

from __future__ import annotations

import contextlib
import io
import os
import traceback
from pathlib import Path

from hloreduce import Error, syntax
from hloreduce.cli import opt, run, values
from hloreduce.cli.common import run_main
from hloreduce.ir.types import ELEMENT_TYPES, TensorType
from tools.fuzz_readers.cases import Case

#: A program with a larger tensor, or with a loop, may rightly take any time.
_MOST_ELEMENTS = 1 << 16


def start() -> None:
    os.environ |= {"HLOREDUCE_CACHE": "", "JAX_PLATFORMS": "cpu"}
    for descriptor in range(3):
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)


def fault_in(folder: str, case: Case) -> str | None:
    with contextlib.chdir(folder):
        return fault(case)


def fault(case: Case) -> str | None:
    """What is wrong with the way that the tool ends, in the current folder."""
    try:
        status, said = _call(case.tool, case.arguments)
        if case.runs and not status:
            for arguments in _small_calls(case.arguments[0]):
                said += _call("run", arguments)[1]
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        last = next((frame for frame in frames[::-1] if "hloreduce" in Path(frame.filename).parts), frames[-1])
        return f"{type(error).__name__} in {Path(last.filename).name}:{last.name}"
    if "error: after pass '" in said and "is past the limit" not in said:  # a temporary may be larger than any input
        return "a pass breaks the module"
    if status and "error: " not in said:
        return f"status {status} with no diagnostic"
    return "a file is left half written" if any(Path().glob(".hloreduce-*")) else None


def _call(tool: str, arguments: tuple[str, ...]) -> tuple[object, str]:
    said = io.StringIO()
    with contextlib.redirect_stderr(said):
        try:
            status: object = opt.main(arguments) if tool == "opt" else run_main(lambda: run.run(arguments))
        except SystemExit as exit_:
            status = exit_.code
    return status, said.getvalue()


def _small_calls(path: str) -> list[tuple[str, ...]]:
    """The command line that runs the first function on ones, if that must soon end."""
    try:
        with contextlib.redirect_stderr(io.StringIO()):
            module = syntax.load(path)
    except Error:
        return []
    types = [result.type for op in module.walk() for result in op.results]
    if any(isinstance(each, TensorType) and (not each.is_static or each.size > _MOST_ELEMENTS) for each in types):
        return []
    if not module.functions or any(op.name == "stablehlo.while" for op in module.walk()):
        return []
    function, inputs = module.functions[0], []
    for type_ in (argument.type for argument in function.body.arguments):
        plain = isinstance(type_, TensorType) and type_.element in ELEMENT_TYPES.values()
        if not plain or not type_.is_static or type_.size > _MOST_ELEMENTS:
            return []
        inputs.append(f"--input={values.format_type(type_)}=1")
    return [(path, f"--function={function.name}", *inputs)]
