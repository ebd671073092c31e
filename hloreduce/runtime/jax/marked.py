"""A JAX function whose reductions are ours: a nested `jax.jit`, marked by its name.

JAX transforms it as it does any `jit`, and the name stays on every part that comes of that, such as a backward pass.
Only its lowering differs: JAX lowers it into a module of its own, which we rewrite and put in its place.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
from jax.extend.source_info_util import register_exclusion
from jax.interpreters import mlir
from jaxlib.mlir import ir

from hloreduce.ir.diagnostics import Error, warn
from hloreduce.ir.nodes import Module
from hloreduce.placement import Target
from hloreduce.runtime import mode
from hloreduce.runtime.arrays import BACKENDS
from hloreduce.runtime.jax import embed, hook, internals, origins, reading, rewriting

# JAX then gives an op the line that called us, as it does for its own libraries.
register_exclusion(origins.OUR_FOLDER)

_NAMES = {(backend, exact): f"hloreduce.{backend}{'.exact' * exact}" for backend in BACKENDS for exact in (False, True)}
_MARKS = {name: options for options, name in _NAMES.items()}


def mark(fn: Callable[..., Any], backend: str, exact: bool, **statics: Any) -> Callable[..., Any]:
    """`fn` with the mark. JAX lowers no outermost `jit` by a rule, so the result must go under another."""

    @functools.wraps(fn, updated=())
    def named(*args: Any, **kwargs: Any) -> Any:
        # What `fn` computes at once as it is traced, such as `reduce` of a NumPy array, must be exact too.
        with mode.exact_in_this_thread() if exact else contextlib.nullcontext():
            return fn(*args, **kwargs)

    if problem := internals.problem():
        _refuse_exact(problem, exact)
        return named
    if exact:
        hook.install()
    named.__name__ = _NAMES[backend, exact]
    nested = jax.jit(named, **statics)

    @functools.wraps(fn, updated=())
    def marked(*args: Any, **kwargs: Any) -> Any:
        if exact and jax.config.jax_disable_jit:  # type: ignore[attr-defined]
            with jax.disable_jit(False):
                return compiled(*args, **kwargs)
        return nested(*args, **kwargs)

    compiled = jax.jit(functools.wraps(fn, updated=())(lambda *a, **k: nested(*a, **k)), **statics) if exact else nested
    marked.clear_trace = nested.clear_cache  # type: ignore[attr-defined]
    return marked


@dataclass(frozen=True)
class Host:
    """A marked function that JAX is lowering into `module`. What is ours inside it becomes a part of it."""

    module: Any
    backend: str
    exact: bool
    guests: list[Module] = field(default_factory=list)


_host: contextvars.ContextVar[Host | None] = contextvars.ContextVar("host", default=None)


def host_of(ctx: mlir.LoweringRuleContext) -> Host | None:
    host = _host.get()
    return host if host is not None and host.module is internals.module_of(ctx) else None


@functools.cache
def install(split: Callable[..., Any]) -> None:
    """Take over the lowering of marked functions. `split(ctx, backend, builder, reduction)` shards a reduction."""
    if not internals.problem():
        internals.wrap_nested_jit(functools.partial(_lower, split))
        internals.wrap_eager_jit(_evaluate)


def _evaluate(run: Callable[..., Any], bind: Callable[..., Any], *arguments: Any, **given: Any) -> Any:
    """An exact part must be lowered inside another `jit`, even as a backward pass under `disable_jit`."""
    if not _MARKS.get(given["name"], ("", False))[1]:
        return run(*arguments, **given)
    with jax.disable_jit(False):
        return jax.jit(functools.partial(bind, **given))(*arguments)


def _lower(split: Callable[..., Any], rule: Any, ctx: mlir.LoweringRuleContext, *arguments: Any, **given: Any) -> Any:
    """The lowering of every nested `jit`, whose own `rule` serves those with no mark."""
    if given["name"] not in _MARKS:
        return rule(ctx, *arguments, **given)
    (backend, exact), host = _MARKS[given["name"]], host_of(ctx)
    exact = exact or mode.for_compiling().exact
    if host is not None and (host.exact or not exact):
        return rule(ctx, *arguments, **given)
    if internals.site(ctx).has_symbolic_shapes:
        _give_way("the function is exported with symbolic shapes", exact)
        return rule(ctx, *arguments, **given)

    target = rewriting.target_at(ctx, backend if host is None else host.backend, exact)
    is_reported = hook.on_rewrite and mode.current().enabled and not rewriting.is_collecting()
    if is_reported and target == Target(exact=mode.current().exact):
        return rule(ctx, *arguments, **given)  # `enable` will do the same, and `--report` can then compare the two
    key = target, given["jaxpr"], internals.site(ctx)
    if key not in internals.memo(ctx):
        host = Host(ir.Module.create(), target.backend, exact)
        token = _host.set(host)
        try:
            internals.lower_apart(ctx, functools.partial(rule, **given), host.module)
        finally:
            _host.reset(token)
        module, written = internals.refined(ctx, host.module), None
        source = reading.Lowered(module, host.guests, internals.name_of(internals.module_of(ctx)))
        try:
            if source.reduces or (exact and hook.adds_floats(module)):
                module = source.parse(rewriting.rewrite(source, target, functools.partial(split, ctx, target.backend)))
                written = source.written
        except reading.Unreadable as error:
            _give_way(error.message, exact)
            # Once more, so that no placeholder stands for the programs of ours inside it.
            internals.lower_apart(ctx, functools.partial(rule, **given), module := ir.Module.create())
        internals.memo(ctx)[key] = embed.merge(ctx, module, exact, written)
    return internals.call(ctx, internals.memo(ctx)[key], [*arguments, *internals.platform_index(ctx)])


def _refuse_exact(obstacle: str, exact: bool) -> None:
    if exact:
        raise Error(f"{obstacle}, so it must run through jax.jit, whose sums are not exact")


def _give_way(obstacle: str, exact: bool) -> None:
    _refuse_exact(obstacle, exact)
    warn(f"{obstacle}, so it runs through jax.jit and its reductions get no kernels", None)
