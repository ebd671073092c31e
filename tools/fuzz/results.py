"""Judging the results of a program."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import hloreduce
from tools.fuzz import bounds, finiteness
from tools.fuzz.identities import PROMISES
from tools.fuzz.program import Output, Program

RUNS = {
    "jit": "results = hloreduce.jit(program)(*arguments)",
    "enable": "with hloreduce.enable():\n    results = jax.jit(program)(*arguments)",
}
_THEIRS = "theirs = jax.jit(program).lower(*arguments).compile()"
COMPILES = {
    "jit": f"{_THEIRS}\nours = hloreduce.jit(program).lower(*arguments).compile()",
    "enable": f"{_THEIRS}\nwith hloreduce.enable():\n"
    "    ours = jax.jit(lambda *xs: program(*xs)).lower(*arguments).compile()",
}


@dataclass(frozen=True)
class Finding:
    kind: str
    program: Program
    #: The lines that show it, after those of the program.
    demonstration: str
    remark: str = ""

    def reproducer(self) -> str:
        return f"{self.program.source()}{self.demonstration}\n"


@contextlib.contextmanager
def loaded(program: Program) -> Iterator[tuple[Any, list[Any]]]:
    with jax.enable_x64(program.needs_x64), np.errstate(all="ignore"):
        yield program.load()


def judge(program: Program, entry: str = "jit") -> Finding | None:
    with loaded(program) as (function, arguments):
        scope = {"jax": jax, "hloreduce": hloreduce, "program": function, "arguments": arguments}
        try:
            exec(RUNS[entry], scope)
            ours = _on_host(scope["results"])
        except Exception as error:
            _stock(function)(*arguments)  # if this raises too, the generator is at fault
            return Finding(f"raises_{type(error).__name__}", program, RUNS[entry])
        limits = functools.cache(functools.partial(_bounds, program))
        stock = _stock(function)
        for index, output in enumerate(program.outputs):
            shown = f"{RUNS[entry]}\nr = jax.tree.map(lambda each: np.asarray(each).astype(float), results[{index}])"
            if not output.holds and not np.isfinite(ours[index]).all():
                lost = np.isfinite(_on_host(stock(*arguments))[index]) & ~np.isfinite(ours[index])
                if lost.any():
                    is_sure = np.isfinite(limits()[output].magnitude)
                    lost &= is_sure | finiteness.saved_by_listed_rewrites(function, arguments)[index]
                for place in np.argwhere(lost)[:1]:
                    return Finding("finite", program, f"{shown}\nassert np.isfinite(r[{tuple(place.tolist())}])")
            if (failed := _failed_test(output, ours[index], limits)) is None:
                continue
            # XLA, too, may give one value two sets of bits. That excuses us only where it runs a reduction.
            is_promised = output.name in PROMISES or "remark: xla" not in hloreduce.jit(function).explain(*arguments)
            # Whether that fault shows depends on last bits, which a kernel before it may have changed.
            trials = [arguments] if not output.holds else [] if is_promised else [arguments, *_others(arguments)]
            allowed = functools.partial(limits, tags=not is_promised)
            if not any(_failed_test(output, _on_host(stock(*each))[index], allowed) for each in trials):
                return Finding(output.name, program, f"{shown}\nassert {failed}")
    return None


@functools.lru_cache(maxsize=1)
def _stock(function: Any) -> Any:
    """`jax.jit` alone. It has a function of its own, so that it shares no executable with `enable`."""
    return jax.jit(functools.partial(function))


def _others(arguments: list[Any]) -> Iterator[list[Any]]:
    """Ordinary data in place of the arrays."""
    (turns, *arrays), rng = arguments, np.random.default_rng(0)
    for _ in range(8):
        yield [
            turns,
            *(rng.normal(size=x.shape).astype(x.dtype) if np.dtype(x.dtype).kind in "fV" else x for x in arrays),
        ]


def _on_host(results: Any) -> Any:
    return jax.tree.map(lambda each: np.asarray(each).astype(np.float64), results)


def _failed_test(output: Output, r: Any, limits: Any) -> str | None:
    """An expression of `r` that should be true and is not."""
    if output.holds:
        return (
            None
            if np.all(eval(output.holds, {"jax": jax, "jnp": jnp, "np": np, "r": r}))
            else f"np.all({output.holds})"
        )
    low, high, _ = allowed = limits()[output]
    for place in np.argwhere(allowed.excludes(r))[:1]:
        at = tuple(place.tolist())
        return f"float('{low[at]}') <= r[{at}] <= float('{high[at]}'), r[{at}]"
    return None


def _bounds(program: Program, tags: bool = True) -> dict[Output, Any]:
    bounded = tuple(output for output in program.outputs if not output.holds)
    function, (_, *arrays) = Program(bounded, program.turns, program.devices).load()
    closed = _unrolled(function, program.turns, *(jax.ShapeDtypeStruct(each.shape, each.dtype) for each in arrays))
    return dict(zip(bounded, bounds.evaluate(closed, arrays, tags=tags), strict=True))


@functools.lru_cache(maxsize=1)
def _unrolled(function: Any, turns: int, *shapes: jax.ShapeDtypeStruct) -> Any:
    """A jaxpr without loops and branches."""
    with jax.disable_jit():
        return jax.make_jaxpr(functools.partial(function, turns))(*shapes)
