"""`lower().compile()` under `enable`, where the mode may change between lowering, compiling and calling.

A compiled function is exact in a call under `exact=True`, and in every call if it was lowered and compiled under it.
For a call in the other mode it is compiled once more.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from hloreduce.ir.diagnostics import Error
from hloreduce.runtime import mode
from hloreduce.runtime.jax import embed, hook, internals, origins

_SOURCE = "_hloreduce_source"  # our attribute on JAX's `Lowered` and `Compiled`
#: An instruction of XLA's, with a float among its results, that may add.
_MAY_ADD = re.compile(
    r"= \(?(?:[^=]*, )?(?:b?f|c)\d[^=]* (?:(?:all-)?reduce(?:-window|-scatter|-start)?\(|(?:select-and-)?scatter\("
    r'|custom-call\(.*custom_call_target="hloreduce)'
)


@dataclass
class _Source:
    """The mode in which a stage was made, and how to make it in the present one."""

    made_in: mode.Mode
    again: Callable[[], Any]
    is_always_exact: bool = False
    remade: dict[mode.Mode, Any] = field(default_factory=dict)


@functools.cache
def keep_sources() -> None:
    if not internals.problem():
        internals.wrap_stage("Traced.lower", _lower)
        internals.wrap_stage("Lowered.compile", _compile)


@functools.cache
def follow_the_mode() -> None:
    """This slows each call a little, so it waits until exact sums are first asked for."""
    internals.wrap_stage("Compiled.__call__", _call)


def _lower(plain: Callable[..., Any], traced: Any, /, **options: Any) -> Any:
    source, lowered = _Source(mode.current(), functools.partial(traced.lower, **options)), plain(traced, **options)
    setattr(lowered, _SOURCE, source)
    return lowered


def _compile(plain: Callable[..., Any], lowered: Any, /, compiler_options: Any = None, **options: Any) -> Any:
    now, source = mode.current(), getattr(lowered, _SOURCE, None)
    was = mode.Mode() if source is None else source.made_in
    again = functools.partial(lowered.compile, compiler_options, **options)
    if source is not None and was.exact != now.exact and embed.has_rewritten(lowered.compiler_ir()):
        lowered = source.again()
    elif was != now:
        # Given options, JAX does not keep the executable in the lowering, which calls in the mode `was` would share.
        compiler_options = compiler_options or {}
    compiled = plain(lowered, compiler_options, **options)
    setattr(compiled, _SOURCE, _Source(now, again, was.exact and now.exact))
    return compiled


def _call(plain: Callable[..., Any], compiled: Any, /, *arguments: Any, **keywords: Any) -> Any:
    now, source = mode.current(), getattr(compiled, _SOURCE, None)
    if source is None:
        if now.exact:
            _require_exact(compiled.as_text())
            setattr(compiled, _SOURCE, _Source(now, lambda: compiled, is_always_exact=True))
    elif source.made_in.exact != now.exact and not source.is_always_exact:
        compiled = source.remade.get(now) or source.remade.setdefault(now, source.again())
    return plain(compiled, *arguments, **keywords)


def _require_exact(hlo: str | None) -> None:
    """A function that was loaded, or compiled before hloreduce was first used, cannot be compiled again."""
    if hlo is None or (hook.EXACT_SUFFIX not in hlo.partition(",")[0] and _MAY_ADD.search(hlo)):
        advice = "compile it again under enable(exact=True)"
        raise Error(f"the float sums of this compiled function cannot be made exact; {advice}", origins.caller())
