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
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

from hloreduce.ir.diagnostics import Error, ProgramWarning

#: The bytes of a file, or a function that writes them.
Contents: TypeAlias = bytes | Callable[[BinaryIO], object]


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
    _prepare_streams()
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
                return body()
            except Error as error:
                report(error)
            except MemoryError:
                report(Error("out of memory"))
            finally:
                sys.stdout.flush()
            return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except OSError as error:
        with suppress(OSError):
            sys.stdout.flush()
        # Python flushes stdout again as it exits, and would complain of the same failure.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            return 128 + signal.SIGPIPE
        report(Error(str(error) if error.filename else f"cannot write the output: {error.strerror or error}"))
        return 1


def count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"'{text}' is not a count")
    return int(text)


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "us")
    return f"{seconds * scale:.1f} {unit}" if seconds * scale >= 10 else f"{seconds * scale:.2f} {unit}"


def report(message: object) -> None:
    """Print a diagnostic on stderr, after the results that came before it."""
    sys.stdout.flush()
    print(message, *getattr(message, "__notes__", ()), sep="\n", file=sys.stderr)
    for other in message.others if isinstance(message, Error) else ():
        report(other)


def write_files(files: Mapping[str, Contents]) -> None:
    """No file takes the place of an old one until all of them are on the disk."""
    with ExitStack() as stack:
        for path, contents in files.items():
            file = stack.enter_context(write_atomically(path))
            file.write(contents) if isinstance(contents, bytes) else contents(file)
            file.flush()
            if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                os.fsync(file.fileno())  # some file systems find out only now that they are full


@contextmanager
def write_atomically(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only if the block ends well."""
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


def _prepare_streams() -> None:
    """Make every write to standard output either succeed whole or raise."""
    # Python gives None for a stream that was closed before it started, and `print` then drops the text.
    sys.stdout = sys.stdout or open(os.open(os.devnull, os.O_RDONLY), "w")  # noqa: SIM115
    sys.stderr = sys.stderr or open(os.devnull, "w")  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        if sys.stdout is sys.__stdout__ and isinstance(sys.stdout.buffer, io.RawIOBase):
            # Under PYTHONUNBUFFERED, the rest of a short write would be dropped.
            sys.stdout = open(sys.stdout.fileno(), "w", 1, sys.stdout.encoding, closefd=False)  # noqa: SIM115
        sys.stdout.reconfigure(errors="backslashreplace")  # a symbol may hold what the locale cannot spell
