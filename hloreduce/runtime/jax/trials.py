"""Timing each program that JAX runs, and trying it without kernels on the arguments of its first call."""

from __future__ import annotations

import functools
import statistics
import time
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import jax
import numpy as np

from hloreduce.ir.diagnostics import Location
from hloreduce.ir.types import Array
from hloreduce.runtime.jax import hook, internals, origins, profile

#: The two versions take turns until they have had this much time or so many turns. A long program gets one turn.
_SECONDS, _TURNS = 1.5, 15
_PROFILED_SECONDS, _PROFILED_CALLS = 0.02, 10


@dataclass(frozen=True)
class Trial:
    """What the first call of a program has shown. One that we left as it was has no `plain_seconds`, and no `note`."""

    name: str
    place: Location | None
    share: float | None = 0.0  # of the kernels, unless the profiler was in use
    note: str = ""  # why it was not compared
    plain_seconds: float | None = None
    results: Sequence[tuple[Array, Array]] = ()  # with kernels and without


#: It takes the trial of a program, and returns what is to be given the time of each call.
Observer: TypeAlias = Callable[[Trial], Callable[[float], None]]


class _Followed(NamedTuple):
    tell: Callable[[float], None]
    seconds: float | None  # from the trial; without one, each call is timed


class _Rewritten(NamedTuple):
    executable: Any  # which has no weak references, and is kept so that no other gets its `id`
    compile_plain: Callable[[], Any]
    donated: frozenset[int]


_rewritten: dict[int, _Rewritten] = {}
_followed: weakref.WeakKeyDictionary[Any, _Followed] = weakref.WeakKeyDictionary()


def follow(observer: Observer) -> None:
    """Tell `observer` of all calls. They then take JAX's slow path, and each waits for its results."""
    if not internals.problem():
        hook.on_rewrite = _remember
        internals.wrap_execute(functools.partial(_call, observer))


def _remember(executable: Any, module: Any, compile_: Callable[[Any], Any]) -> None:
    _rewritten[id(executable)] = _Rewritten(executable, functools.partial(compile_, module), internals.donated(module))


def _call(observer: Observer, run: Callable[[], Any], program: Any, arguments: Sequence[Any]) -> Any:
    outcomes: list[tuple[Any, float]] = []

    def call() -> None:
        jax.block_until_ready(arguments)
        outcomes.append(_timed(lambda: jax.block_until_ready(run())))

    if program not in _followed:
        trial, seconds = _try(program, arguments, call)
        _followed[program] = _Followed(observer(trial), seconds)
    if not outcomes:
        call()
    ((results, measured),), (tell, seconds) = outcomes, _followed[program]
    tell(seconds or measured)
    return results


def _try(program: Any, arguments: Sequence[Any], call: Callable[[], None]) -> tuple[Trial, float | None]:
    """A trial, and the time with kernels if it was compared. Otherwise the program's own `call` may be profiled."""
    name, executable, has_effects = internals.describe(program)
    trial, rewritten = Trial(name, origins.caller()), _rewritten.get(id(executable))
    if rewritten is None and not profile.has_kernels(executable):
        return trial, None
    if rewritten is None:
        note = "not compared: it asks for kernels itself"
    elif has_effects:
        note = "not compared: it has effects"
    elif jax.process_count() > 1:  # each would have to take the same number of turns
        note = "not compared: it may span processes"
    else:
        return _compare(trial, rewritten, internals.buffers(program, arguments))
    return replace(trial, note=note, share=_share(executable, call, 1)), None


def _compare(trial: Trial, rewritten: _Rewritten, buffers: Sequence[Any]) -> tuple[Trial, float]:
    def spare() -> list[Any]:
        copies = (jax.device_put(x, may_alias=False) if i in rewritten.donated else x for i, x in enumerate(buffers))
        return list(jax.block_until_ready(list(copies)))

    def turn(executable: Any) -> tuple[list[Any], float]:
        return _timed(functools.partial(internals.execute, executable, spare()))

    versions = rewritten.executable, rewritten.compile_plain()
    (ours, first), (theirs, plain_first) = map(turn, versions)
    turns = min(int(_SECONDS / (first + plain_first)), _TURNS)
    times = [[turn(each)[1] for each in versions] for _ in range(turns)] or [[first, plain_first]]
    seconds, plain_seconds = map(statistics.median, zip(*times, strict=True))
    # XLA may lay the results of the two versions out over several devices in different ways.
    if any(x.shape != y.shape for x, y in zip(ours, theirs, strict=True)):
        return replace(trial, note="not compared: XLA shards its results differently", share=None), seconds
    calls = max(min(int(_PROFILED_SECONDS / seconds), _PROFILED_CALLS), 1)
    spares = [spare() for _ in range(calls)]
    share = _share(rewritten.executable, lambda: internals.execute(rewritten.executable, spares.pop()), calls)
    results = [(np.asarray(x), np.asarray(y)) for x, y in zip(ours, theirs, strict=True)]
    return replace(trial, share=share, plain_seconds=plain_seconds, results=results), seconds


def _share(executable: Any, call: Callable[[], object], calls: int) -> float | None:
    try:
        return profile.kernel_share(call, calls, executable) if profile.has_kernels(executable) else 0.0
    except profile.Busy:
        return None


def _timed(call: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return call(), time.perf_counter() - start
