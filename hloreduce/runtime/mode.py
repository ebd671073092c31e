"""What `enable` has asked for. It is part of the keys of JAX's caches, so a change takes effect at once."""

from __future__ import annotations

from typing import Any, NamedTuple


class Mode(NamedTuple):
    enabled: bool = False
    exact: bool = False
    explain: bool = False


#: JAX's user context, once there has been a need for one.
context: Any = None


def current() -> Mode:
    return Mode() if context is None else context.value
