"""`enable` and `disable`: kernels for all JAX code in this process."""

from __future__ import annotations

import contextlib
import threading

from hloreduce.ir.diagnostics import Error
from hloreduce.runtime import mode
from hloreduce.runtime.arrays import load_jax

_switching = threading.Lock()


def enable(*, exact: bool = False, explain: bool = False) -> contextlib.AbstractContextManager[object]:
    """Compile the reductions of every program that JAX runs on one CPU device, in all threads, from now on.

    With `exact`, every float sum is the true sum, rounded once. With `explain`, each compilation says on stderr how
    its reductions run. Used in a `with` statement, it ends by putting back what held before.
    """
    jax = load_jax()
    from hloreduce.runtime.jax import hook, internals

    undo = contextlib.ExitStack()
    if problem := internals.problem():
        if exact:
            raise Error(f"{problem}, so its sums cannot be made exact")
        return undo
    with _switching:
        if mode.context is None:
            internals.wrap_compile(hook.compile_program)
            mode.context = jax.make_user_context(mode.Mode())
        undo.callback(mode.context.set_global, mode.current())
        mode.context.set_global(mode.Mode(True, bool(exact), bool(explain)))
    return undo


def disable() -> None:
    """Undo `enable`. Functions under `hloreduce.jit` keep their kernels."""
    if mode.context is not None:
        mode.context.set_global(mode.Mode())
