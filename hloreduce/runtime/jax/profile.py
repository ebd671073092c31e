"""How much of a call its kernels take, according to XLA's profiler."""

from __future__ import annotations

import itertools
import re
import tempfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import jax
import jax.extend.backend

from hloreduce.placement.engines import KERNEL_PREFIX

_CALL = "hloreduce call"
_INSTRUCTION = re.compile(r"^ *(?:ROOT )?%?([\w.-]+) = (.*)", re.MULTILINE)


def kernel_share(call: Callable[[], object], calls: int) -> float:
    """The part of the time of `call`, which waits for its results, during which some kernel runs."""
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder, profiler_options=options):
            for _ in range(calls):
                with jax.profiler.TraceAnnotation(_CALL):
                    call()
        profile = jax.profiler.ProfileData.from_file(str(next(Path(folder).rglob("*.xplane.pb"))))
    times: dict[str, list[float]] = defaultdict(list)
    ran, total = set(), 0.0
    for event in (event for plane in profile.planes for line in plane.lines for event in line.events):
        if event.name not in times and "hlo_op" in dict(event.stats):
            ran.add(event.name)
        times[event.name].append(event.start_ns)
        total += event.duration_ns * (event.name == _CALL)
    # A kernel on several threads outlasts the event that starts it, so its end is an event of its own.
    spans = (zip(sorted(times[name]), sorted(times[f"end: {name}"]), strict=False) for name in _kernels_among(ran))
    busy, end = 0.0, 0.0
    for start, stop in sorted(itertools.chain(*spans)):
        busy, end = busy + max(stop - max(start, end), 0), max(end, stop)
    return busy / total


def _kernels_among(names: set[str]) -> set[str]:
    """The profiler knows an instruction only by its name, so we look in the compiled programs that have all these."""
    kernels = set()
    for executable in jax.extend.backend.get_backend("cpu").live_executables():
        instructions = dict(_INSTRUCTION.findall(executable.hlo_modules()[0].to_string()))
        if names <= instructions.keys():
            kernels |= {name for name in names if f'custom_call_target="{KERNEL_PREFIX}' in instructions[name]}
    return kernels
