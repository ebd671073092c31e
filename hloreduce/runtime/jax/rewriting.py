"""The one way from a module to kernels, which `jit`, `enable`, `compile` and `reduce` all take."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import gc
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, Protocol

import jax
import llvmlite
from jax.interpreters import mlir

from hloreduce import placement
from hloreduce.codegen.cpu import host_problem, machine
from hloreduce.ir.diagnostics import Error, Location, collected_warnings, warn
from hloreduce.ir.nodes import Module
from hloreduce.placement import Reason, Rule, Target, remarks
from hloreduce.placement.bind import VERIFY
from hloreduce.runtime import cache, mode
from hloreduce.runtime.jax import binding, embed, internals, origins, reading


class Source(Protocol):
    """A module on its way to XLA."""

    def key(self, target: Target) -> str:
        """A text that decides what `read` gives."""

    def read(self, target: Target) -> tuple[Module, Module]:
        """The module as it was written, and after `lower_for`."""

    def origin(self, location: Location | None) -> origins.Origin:
        """The place in the user's code for a location in those modules."""

    def spell(self, location: Location | None) -> str:
        """What stands for such a location in the text for XLA, which the disk cache may keep."""


def target_at(ctx: mlir.LoweringRuleContext, backend: str, exact: bool) -> Target:
    site, obstacle = internals.site(ctx), _of_host(internals.problem())
    if site.is_partly_manual:
        obstacle = Reason(Rule.PARTLY_MANUAL)
    elif site.is_export:
        obstacle = Reason(Rule.EXPORTED)
    elif site.devices > 1 and not _has_devices(site.platforms, site.devices):
        obstacle = Reason(Rule.ABSTRACT_MESH)
    return Target(" and ".join(site.platforms), backend, exact, site.devices > 1 and not obstacle, obstacle)


def _of_host(problem: str | None) -> Reason | None:
    return Reason(Rule.HOST, (problem,)) if problem else None


def _has_devices(platforms: tuple[str, ...], count: int) -> bool:
    try:
        return len(platforms) == 1 and jax.device_count(platforms[0]) >= count
    except RuntimeError:
        return False


def rewrite(source: Source, target: Target, split: Callable[..., Any] | None = None) -> str:
    """The text of a module that XLA can run. Its kernels are registered, and its contract is that of its source."""
    target = replace(target, jax_program=isinstance(source, reading.Lowered))
    is_explaining, entry = is_collecting() or mode.current().explain, None
    # A split reduction holds the address of a Python function, and a GPU's kernels depend on the card.
    if target.platform == "cpu" and not target.sharded and cache.folder() and not host_problem():
        entry = cache.entry(_versions(), machine.Cpu.host(), os.environ.get(VERIFY), target, source.key(target))
    if entry and not is_explaining and (found := cache.read(entry)):
        text, kernels = found
        for name, code in kernels.items():
            binding.restore(name, code)
        return str(text)

    kernels = {}
    if (target.platform, target.backend, target.obstacle) == ("cpu", "tuned", None) and binding.rejection():
        target, entry = replace(target, obstacle=_of_host(binding.rejection())), None

    def register(name: str, address: int, platform: str) -> None:
        binding.register(name, address, platform)
        kernels[name] = machine.object_code(name)

    try:
        with collected_warnings() as warnings, _without_collector():
            written, module = source.read(target)
            decisions = placement.assign(module, target)
            text = embed.print_for_jax(placement.bind(module, target, decisions, register, split), source.spell)
    except Error as error:
        raise type(error)(error.message, source.origin(error.location).location) from None
    for warning in warnings:
        warn(warning.message, source.origin(warning.location).location)
    if is_explaining:
        found = remarks.explain(written, target, decisions)
        report(_in_python(each, source) if target.jax_program else each for each in found)
    if entry and not warnings and None not in kernels.values():
        cache.write(entry, (text, kernels))
    return text


def _in_python(remark: remarks.Remark, source: Source) -> remarks.Remark:
    location, functions = source.origin(remark.location)
    return remark._replace(location=location, functions=functions)


@contextlib.contextmanager
def _without_collector() -> Iterator[None]:
    """Passes make many objects and few cycles. Python's search for cycles would take a third of their time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@functools.cache
def _versions() -> list[str]:
    return [llvmlite.__version__, *(sys.modules[name].__version__ for name in ("jax", "jaxlib", "numpy", "ml_dtypes"))]


_explained: contextvars.ContextVar[list[str] | None] = contextvars.ContextVar("explained", default=None)


@contextlib.contextmanager
def explaining() -> Iterator[list[str]]:
    """Collect the remarks on all that is rewritten meanwhile. JAX lowers only what its caches do not hold."""
    lines: list[str] = []
    token = _explained.set(lines)
    try:
        yield lines
    finally:
        _explained.reset(token)


def is_collecting() -> bool:
    return _explained.get() is not None


def report(found: Iterable[remarks.Remark]) -> None:
    if (explained := _explained.get()) is not None:
        explained += remarks.lines(found, origins.caller())
    elif mode.current().explain:
        sys.stderr.write("".join(f"{line}\n" for line in remarks.lines(found, origins.caller())))
