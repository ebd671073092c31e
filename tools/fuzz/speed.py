"""Judging the speed of a program against that of `jax.jit`."""

from __future__ import annotations

import textwrap

from tools.fuzz.program import Program
from tools.fuzz.results import COMPILES, Finding, loaded

LEAST_SPEED = 0.95
#: Noise seldom repeats itself, so a program is slow only if it is so in each of this many rounds.
_ROUNDS = 5

_TIMING = textwrap.dedent("""
    arguments = jax.device_put(arguments)


    def speed():
        import time

        times, end = [], time.perf_counter() + 0.05
        while len(times) < 10 or time.perf_counter() < end:
            for function in ours, theirs:
                start = time.perf_counter()
                jax.block_until_ready(function(*arguments))
                times.append(time.perf_counter() - start)
        return np.median(times[1::2]) / np.median(times[::2])

    """)


def judge(program: Program, entry: str = "jit") -> Finding | None:
    with loaded(program) as (function, arguments):
        scope = {**function.__globals__, "arguments": arguments}
        exec(COMPILES[entry] + _TIMING, scope)
        speeds = []
        for _ in range(_ROUNDS):
            speeds.append(scope["speed"]())
            if speeds[-1] >= LEAST_SPEED:
                return None
    kind = "slow_loop" if "fori_loop" in program.outputs[0].value.text else "slow"
    check = f"assert (ratio := speed()) >= {LEAST_SPEED}, ratio  # it was {max(speeds):.2f} at best"
    return Finding(kind, program, f"{COMPILES[entry]}{_TIMING}\n{check}", f"{max(speeds):.2f} of jax.jit's speed")
