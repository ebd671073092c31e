"""What `--reproducer` writes: a module, its inputs, and the command that shows its fault."""

from __future__ import annotations

import argparse
import os
import shlex

from hloreduce.cli import array_files
from hloreduce.cli.common import report, write_files
from hloreduce.cli.compare.judge import Case
from hloreduce.ir.diagnostics import Error
from hloreduce.ir.symbols import entry_function
from hloreduce.syntax.formats import quote


def write_reproducer(folder: str, case: Case, origin: str, options: argparse.Namespace) -> None:
    try:
        os.makedirs(folder, exist_ok=True)
    except OSError as error:
        raise Error(f"cannot write '{folder}': {error.strerror}") from None
    inputs = {f"input{number}.npy": array for number, array in enumerate(case.arrays)}
    flags = [f"--backend={options.backend}", f"--compare={options.compare}", *["--exact"] * options.exact]
    flags += [f"--function={entry_function(case.module).name}", *["--device=gpu"] * (options.device == "gpu")]
    command = shlex.join(["hloreduce-run", "reproducer.mlir", *flags, *(f"--input=@{name}" for name in inputs)])
    texts = {
        "reproducer.mlir": f"// From {quote(origin)}\n{case.module}",
        "run.sh": f'#!/bin/sh\ncd "$(dirname "$0")" && exec {command}\n',
    }
    files = {name: array_files.contents(name, array) for name, array in inputs.items()}
    files |= {name: text.encode(errors="surrogateescape") for name, text in texts.items()}
    write_files({os.path.join(folder, name): contents for name, contents in files.items()})
    report(f"note: wrote a reproducer; run it with: sh {shlex.quote(os.path.join(folder, 'run.sh'))}")
