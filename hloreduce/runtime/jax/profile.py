"""How much of a call its kernels take, according to XLA's profiler."""

from __future__ import annotations

import itertools
import math
import re
import tempfile
import threading
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.extend.backend

from hloreduce.ir.diagnostics import Error
from hloreduce.placement.engines import KERNEL_PREFIX

_CALL = "hloreduce call"
_INSTRUCTION = re.compile(r"^ *(?:ROOT )?%?([\w.-]+) = (.*)", re.MULTILINE)
_KERNEL = f'custom_call_target="{KERNEL_PREFIX}'
#: A loop can give the profiler millions of events in a second, so only its start is watched.
_LOOP_SECONDS = 0.2


class Busy(Error):
    """JAX makes one profile at a time."""


def has_kernels(executable: Any) -> bool:
    return _KERNEL in _text(executable)


def kernel_share(call: Callable[[], object], calls: int, executable: Any = None) -> float:
    """The part of the time of `call`, which waits for its results, during which some kernel runs."""
    profile = _record(call, calls, _LOOP_SECONDS if executable and " while(" in _text(executable) else None)
    times: dict[str, list[float]] = defaultdict(list)
    ran, total, last = set(), 0.0, 0.0
    for event in (event for plane in profile.planes for line in plane.lines for event in line.events):
        if event.name not in times and "hlo_op" in dict(event.stats):
            ran.add(event.name)
        times[event.name].append(event.start_ns)
        if event.name == _CALL:
            total, last = total + event.duration_ns, max(last, event.end_ns)
    if not total:  # the profile ended before the first call did
        moments = [moment for name in ran for moment in (*times[name], *times[f"end: {name}"])]
        last = max(moments, default=0)
        total = last - min(moments, default=0) or math.inf
    kernels = _kernels_among(
        ran, [executable] if executable else jax.extend.backend.get_backend("cpu").live_executables()
    )
    # A kernel on several threads outlasts the event that starts it, so its end is an event of its own.
    spans = (zip(sorted(times[name]), sorted(times[f"end: {name}"]), strict=False) for name in kernels)
    busy, end = 0.0, 0.0
    for start, stop in sorted(itertools.chain(*spans)):
        busy, end = busy + max(min(stop, last) - max(start, end), 0), max(end, stop)
    return busy / total


def _record(call: Callable[[], object], calls: int, seconds: float | None) -> Any:
    """The profile of the calls, or of their first `seconds`."""
    options, done = jax.profiler.ProfileOptions(), threading.Event()
    options.python_tracer_level = 0

    def stop() -> None:
        done.wait(seconds)
        jax.profiler.stop_trace()

    with tempfile.TemporaryDirectory() as folder:
        try:
            jax.profiler.start_trace(folder, profiler_options=options)
        except RuntimeError:
            raise Busy("JAX's profiler is in use") from None
        stopper = threading.Thread(target=stop)
        stopper.start()
        try:
            for _ in range(calls):
                with jax.profiler.TraceAnnotation(_CALL):
                    call()
        finally:
            done.set()
            stopper.join()
        return jax.profiler.ProfileData.from_file(str(next(Path(folder).rglob("*.xplane.pb"))))


def _kernels_among(names: set[str], executables: list[Any]) -> set[str]:
    """The profiler knows an instruction only by its name, so we look in the compiled programs that have all these."""
    kernels = set()
    for executable in executables:
        instructions = dict(_INSTRUCTION.findall(_text(executable)))
        if len(executables) == 1 or names <= instructions.keys():
            kernels |= {name for name in names if _KERNEL in instructions.get(name, "")}
    return kernels


def _text(executable: Any) -> str:
    return str(executable.hlo_modules()[0].to_string())
