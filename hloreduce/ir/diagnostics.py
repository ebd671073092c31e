"""Source locations and the messages that point at them."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TypeVar

T = TypeVar("T")
U = TypeVar("U")

_EXCERPT_COLUMNS = 160


@dataclass(frozen=True, slots=True)
class Location:
    """A place in a user's file. Lines and columns count from 1; `source` is the whole file, if we hold it."""

    file: str
    line: int
    column: int
    source: str | None = field(default=None, compare=False, repr=False)
    #: The call through which this copy of an op was inlined.
    caller: Location | None = field(default=None, compare=False, repr=False)

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"

    def excerpt(self) -> str:
        """The source line, cut around the column when it is long, over a caret."""
        lines = self.source.split("\n", self.line) if self.source is not None else []
        if not 0 < self.line <= len(lines):
            return ""
        line = lines[self.line - 1].rstrip("\r")
        start = 0 if self.column <= _EXCERPT_COLUMNS else self.column - _EXCERPT_COLUMNS // 2
        end = start + _EXCERPT_COLUMNS + 40
        cut = "..." if start else ""
        shown = "".join(c if c.isprintable() or c == "\t" else "?" for c in line[start:end])
        indent = "".join(c if c == "\t" else " " for c in cut + shown[: self.column - 1 - start])
        return f"{cut}{shown}{'...' if end < len(line) else ''}\n{indent}^"


def format_diagnostic(severity: str, message: str, location: Location | None, *, excerpt: bool = True) -> str:
    """`file:line:col: severity: message`, then the source line and a caret."""
    message = message.encode(errors="backslashreplace").decode()  # a symbol may hold bytes that are not UTF-8
    if location is None:
        return f"{severity}: {message}"
    shown = location.excerpt() if excerpt else ""
    return f"{location}: {severity}: {message}" + (f"\n{shown}" if shown else "")


class Error(Exception):
    """Every refusal by hloreduce. `str(error)` is the diagnostic, and `others` are any errors found after it."""

    others: tuple[Error, ...] = ()

    def __init__(self, message: str, location: Location | None = None) -> None:
        super().__init__(message, location)
        self.message = message
        self.location = location

    def __str__(self) -> str:
        return format_diagnostic("error", self.message, self.location)


class Errors(contextlib.AbstractContextManager["Errors"]):
    """Gathers errors that do not depend on one another. As the `with` ends, it raises the first, with the others."""

    def __init__(self) -> None:
        self.found: list[Error] = []

    def add(self, error: Error) -> None:
        self.found += (error, *error.others)

    def map(self, action: Callable[[T], U], items: Iterable[T]) -> list[U]:
        """The results of `action`, for the items on which it does not fail."""
        results = []
        for item in items:
            try:
                results.append(action(item))
            except Error as error:
                self.add(error)
        return results

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Error):
            self.add(error)
        if self.found and isinstance(error, Error | None):
            first, *others = self.found
            first.others = tuple(others)
            if first is not error:
                raise first from first.__cause__


class ProgramWarning(UserWarning):
    """Something in the user's program that runs, but perhaps not as they meant."""

    def __init__(self, message: str, location: Location | None = None) -> None:
        super().__init__(message, location)
        self.message = message
        self.location = location

    def __str__(self) -> str:
        return format_diagnostic("warning", self.message, self.location)


_collected: ContextVar[list[ProgramWarning] | None] = ContextVar("collected", default=None)


def warn(message: str, location: Location | None) -> None:
    """Issue a `ProgramWarning` through Python's `warnings`."""
    if (collected := _collected.get()) is None:
        warnings.warn(ProgramWarning(message, location), stacklevel=2)
    else:
        collected.append(ProgramWarning(message, location))


@contextlib.contextmanager
def collected_warnings() -> Iterator[list[ProgramWarning]]:
    """Hold back the warnings of this thread."""
    collected: list[ProgramWarning] = []
    token = _collected.set(collected)
    try:
        yield collected
    finally:
        _collected.reset(token)


def suggestion(name: str, known: Iterable[str]) -> str:
    """The end of a message that offers the known name nearest to `name`, or nothing."""
    import difflib  # only a failing command pays for it

    close = difflib.get_close_matches(name[:200], list(known), n=1, cutoff=0.75)
    return f"; did you mean '{close[0]}'?" if close else ""
