"""Judging the memory of a program against that of `jax.jit`."""

from __future__ import annotations

import functools
import math

import jax

from tools.benchmark.timing import peak_bytes
from tools.fuzz.program import Program
from tools.fuzz.results import COMPILES, Finding, loaded

#: A program may need this many times the memory of `jax.jit`, inputs and results included, and `_SLACK` bytes more.
_FACTOR = 2
_SLACK = 8 << 20
#: A program that has no larger value also runs, because XLA's figures leave out what a kernel allocates.
_MOST_ELEMENTS_RUN = 1 << 22

_PLANNED = """

def planned(compiled):
    sizes = compiled.memory_analysis()
    return sizes.argument_size_in_bytes + sizes.output_size_in_bytes + sizes.temp_size_in_bytes

"""


def judge(program: Program, entry: str = "jit") -> Finding | None:
    with loaded(program) as (function, arguments):
        scope = {**function.__globals__, "arguments": arguments}
        try:
            exec(script := COMPILES[entry] + _PLANNED, scope)
        except Exception as error:
            jax.jit(functools.partial(function)).lower(*arguments).compile()  # or the generator is at fault
            return Finding(f"raises_{type(error).__name__}", program, COMPILES[entry])
        ours, theirs = scope["ours"], scope["theirs"]
        needed, allowed = scope["planned"](ours), _FACTOR * scope["planned"](theirs) + _SLACK
        check = f"assert planned(ours) <= {_FACTOR} * planned(theirs) + {_SLACK}, (planned(ours), planned(theirs))"
        if needed > allowed:
            return Finding("memory", program, f"{script}\n{check}", _remark(needed, allowed))
        if max(math.prod(value.shape) for value in program.values) <= _MOST_ELEMENTS_RUN:
            arguments = jax.device_put(arguments)
            rise = peak_bytes(lambda: jax.block_until_ready(ours(*arguments))) or 0
            if rise > allowed:
                run = f"results = ours(*arguments)  # resident memory rose by {rise} bytes"
                return Finding("scratch", program, f"{COMPILES[entry]}\n{run}", _remark(rise, allowed))
    return None


def _remark(needed: int, allowed: int) -> str:
    return f"of {needed / 1e6:.0f} MB, where {allowed / 1e6:.0f} MB are allowed"
