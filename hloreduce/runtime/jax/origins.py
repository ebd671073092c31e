"""Where in the user's Python something happens, given the frames that lead there."""

from __future__ import annotations

import inspect
import itertools
import os
import sysconfig
import traceback
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import jax

from hloreduce.ir.diagnostics import Location

OUR_FOLDER = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep
_PLUMBING = os.path.dirname(jax.__file__) + os.sep, OUR_FOLDER, "<frozen "
_INSTALLED = tuple(sysconfig.get_path(name) + os.sep for name in ("stdlib", "scripts"))


class Origin(NamedTuple):
    location: Location | None
    functions: tuple[str, ...]  # from the outermost in


def origin(frames: Iterable[tuple[str, Location]], jitted: str = "") -> Origin:
    """The innermost of `frames` that is the user's own, or else the user's line that is running, or else a library's.

    The frames come innermost first. The functions are the one that is `jitted`, that of the user's frame, and the
    innermost of any library that it has called.
    """
    theirs = [(name, at) for name, at in frames if not at.file.startswith(_PLUMBING)]
    shown = [*[frame for frame in theirs if _is_users(frame[1].file)][:1], *theirs[:1]]
    names = (name.rpartition("<locals>.")[2] for name in (jitted, *(name for name, _ in shown)))
    functions = dict.fromkeys(name for name in names if name and not name.startswith("<"))
    return Origin(_nearest(itertools.chain((at for _, at in theirs), _running())), tuple(functions))


def caller() -> Location | None:
    """The innermost line of the user's Python that is running now."""
    return _nearest(_running())


def _running() -> Iterator[Location]:
    stack = traceback.walk_stack(inspect.currentframe())
    places = (Location(frame.f_code.co_filename, line, 1) for frame, line in stack)
    return (at for at in places if not at.file.startswith(_PLUMBING))


def _nearest(places: Iterable[Location]) -> Location | None:
    return min(places, key=lambda at: not _is_users(at.file), default=None)


def _is_users(file: str) -> bool:
    """Whether a file is neither in Python's own library, nor an installed package or its script."""
    return not file.startswith(_INSTALLED) and "site-packages" not in file and "dist-packages" not in file
