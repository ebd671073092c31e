"""What the command-line tools share: how they end, how they warn, and how they write files."""

from __future__ import annotations

import argparse
import atexit
import gc
import io
import os
import re
import signal
import stat
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from hloreduce.ir.diagnostics import Error, ProgramWarning


def refuse_lost_values(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> None:
    """Before Python 3.13, argparse gives an empty list for the value of `--flag=--`."""
    for argument in arguments:
        if re.fullmatch(r"-[^=]+=--|-\w--", argument):
            parser.error(f"'{argument}': a value cannot be '--'")


def run_main(body: Callable[[], int]) -> int:
    """Run a tool and return its exit status. An `Error` is printed; a closed pipe or Ctrl-C ends it quietly."""
    # Looking for cycles among what JAX imports, then and again at exit, would take a quarter of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    sys.stdout = sys.stdout or open(os.devnull, "w")  # noqa: SIM115 - it was closed before we started
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a symbol may hold what the locale cannot spell
    show_other_warning = warnings.showwarning

    def show_warning(message: Warning | str, *details: Any) -> None:
        if isinstance(message, ProgramWarning):
            report(message)
        else:
            show_other_warning(message, *details)

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", ProgramWarning)
            warnings.showwarning = show_warning  # type: ignore[assignment]
            try:
                status = body()
            except Error as error:
                report(error)
                status = 1
            except MemoryError:
                report(Error("out of memory"))
                status = 1
            sys.stdout.flush()
            return status
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except OSError as error:
        with suppress(OSError):
            sys.stdout.flush()
        # Python flushes stdout again as it exits, and would complain of the same failure.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            return 128 + signal.SIGPIPE
        report(Error(str(error)))
        return 1


def count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"'{text}' is not a count")
    return int(text)


def report(message: object) -> None:
    """Print a diagnostic on stderr, after the results that came before it."""
    sys.stdout.flush()
    print(message, file=sys.stderr)


@contextmanager
def write_atomically(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` only if the block ends well."""
    try:
        mode = None
        with suppress(FileNotFoundError):
            mode = os.stat(path).st_mode
        if mode is not None and not stat.S_ISREG(mode):
            with open(path, "wb") as stream:  # a pipe or a device cannot be replaced
                yield stream
            return
        target = Path(os.path.realpath(path))
        temporary = target.with_name(f".hloreduce-{os.urandom(6).hex()}")
        try:
            with open(temporary, "xb") as stream:
                yield stream
            if mode is not None:
                temporary.chmod(stat.S_IMODE(mode))
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise Error(f"cannot write '{os.fspath(path)}': {error.strerror or error}") from None
