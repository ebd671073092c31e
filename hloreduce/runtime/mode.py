"""What `enable` has asked for. It is part of the keys of JAX's caches, so a change takes effect at once."""

from __future__ import annotations

import contextlib
import threading
from typing import Any, NamedTuple


class Mode(NamedTuple):
    enabled: bool = False
    exact: bool = False
    explain: bool = False
    #: Sets the programs of this exact period apart from those of an earlier one, where `for_compiling` asks for that.
    epoch: int = 0


#: JAX's user context, once there has been a need for one.
context: Any = None
#: Held while the mode changes.
lock = threading.RLock()

_epoch = 0
_ended_by: int | None = None  # the thread that last turned exact sums off, since the epoch began


def current() -> Mode:
    return Mode() if context is None else context.value


def switch(enabled: bool, exact: bool, explain: bool) -> None:
    global _ended_by
    with lock:
        if context.get_global().exact and not exact:
            _ended_by = threading.get_ident()
        context.set_global(Mode(enabled, exact, explain, _epoch if exact else 0))


def exact_in_this_thread() -> contextlib.AbstractContextManager[Any]:
    return context(current()._replace(enabled=True, exact=True, epoch=_epoch))  # type: ignore[no-any-return]


def for_compiling() -> Mode:
    """The mode in which to lower or compile now.

    JAX reads the mode for its key when a call begins. If another thread has turned exact sums off since, a program that
    is not exact will be filed as an exact one, so no later exact call may use that key.
    """
    global _epoch, _ended_by
    with lock:
        if not current().exact and _ended_by not in (None, threading.get_ident()):
            _epoch, _ended_by = _epoch + 1, None
        return current()
