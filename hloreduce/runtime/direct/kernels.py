"""Finding the machine code for a recipe and its numbers: in this process, on disk, or by compiling it."""

from __future__ import annotations

import functools
import os
import sys
import threading
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from hloreduce.codegen import cpu
from hloreduce.codegen.cpu.entry import direct
from hloreduce.codegen.cpu.host import code_problem
from hloreduce.codegen.cpu.plan.sized import Sized, Sizing
from hloreduce.ir.diagnostics import warn
from hloreduce.ir.nodes import Region
from hloreduce.ir.types import F16, KERNEL_TYPES, Array, ElementType
from hloreduce.runtime import cache
from hloreduce.runtime.direct.recipes import Recipe, interpret

_LEAST_SHARED_POINTS = 1 << 14
_MOST_STORED = 64  # variants of one recipe


class _Variant(NamedTuple):
    """The code of a recipe for all the numbers that its `sizing` accepts."""

    sizing: Sizing
    code: bytes


def obstacle(elements: Collection[ElementType]) -> str | None:
    """Why this process can run no kernel on arrays of these types, if so."""
    if problem := _code_problem():
        return problem
    lacking = set(elements) - (KERNEL_TYPES if cpu.Cpu.host().converts_f16 else KERNEL_TYPES - {F16})
    return f"no code is generated for {min(map(str, lacking))} on this CPU" if lacking else None


def launch_for(recipe: Recipe, numbers: tuple[int, ...], points: int, *, watches: bool) -> direct.Launch:
    """Where there can be no kernel, the reference interpreter stands in. `direct.launcher` explains `watches`."""
    if problem := obstacle([operand.element for operand in recipe.operands]):
        _warn_once(problem)
        return functools.partial(_interpret_watched if watches else interpret, recipe.region(*numbers))
    with _lock():
        variant, (sizes, scratch_bytes) = _find(recipe, numbers, cpu.Cpu.host())
        may_share = points >= _LEAST_SHARED_POINTS
        return direct.launcher(_load(variant.code), sizes, scratch_bytes, may_share=may_share, watches=watches)


def _interpret_watched(region: Region, arrays: Sequence[Array]) -> None:
    """The interpreter cannot rule an overflow out."""
    arrays[0].fill(True)
    interpret(region, arrays[1:])


def _find(recipe: Recipe, numbers: tuple[int, ...], host: cpu.Cpu) -> tuple[_Variant, Sized]:
    variants = _variants(recipe, host)
    for place, variant in enumerate(variants):
        if (sized := variant.sizing(numbers)) is not None:
            variants[: place + 1] = [variant, *variants[:place]]
            return variant, sized
    plan = cpu.sized_plan(recipe.region, numbers, host)
    variants.insert(0, _Variant(plan.sizing, direct.object_code(plan.llvm, host)))
    if entry := _entry(recipe, host):
        cache.write(entry, variants[:_MOST_STORED])
    return _find(recipe, numbers, host)


@functools.cache
def _variants(recipe: Recipe, host: cpu.Cpu) -> list[_Variant]:
    """Those used most lately come first."""
    entry = _entry(recipe, host)
    return (entry and cache.read(entry)) or []


def _entry(recipe: Recipe, host: cpu.Cpu) -> Path | None:
    return cache.entry(sys.modules["llvmlite"].__version__, host, recipe)


@functools.cache
def _warn_once(problem: str) -> None:
    warn(f"{problem}; statistics run in the interpreter, which is slow", None)


_code_problem = functools.cache(code_problem)
_load = functools.cache(direct.load)


@functools.cache
def _lock() -> threading.Lock:
    """Threads that need the same kernel wait for one of them to compile it."""
    return threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_lock.cache_clear)
