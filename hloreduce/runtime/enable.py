"""`enable` and `disable`: kernels for all JAX code in this process."""

from __future__ import annotations

import contextlib
import threading
from collections import Counter
from typing import NamedTuple

from hloreduce.ir.diagnostics import Error
from hloreduce.runtime import mode
from hloreduce.runtime.arrays import load_jax


class _Options(NamedTuple):
    exact: bool
    explain: bool


class _Block(contextlib.AbstractContextManager[None]):
    """A call of `enable`. Entering it ties its options to the `with` statement, in whichever order those end."""

    def __init__(self, options: _Options) -> None:
        self.options, self.thread, self._is_standing = options, threading.get_ident(), True

    def __enter__(self) -> None:
        with mode.lock:
            if self._is_standing and _standing[self.options]:
                _standing[self.options] -= 1
            self.thread, self._is_standing = threading.get_ident(), False
            _open.append(self)
            _switch()

    def __exit__(self, *_: object) -> None:
        with mode.lock:
            if self in _open:
                _open.remove(self)
            _switch()

    def __repr__(self) -> str:
        return f"<hloreduce.enable(exact={self.options.exact}, explain={self.options.explain})>"

    def _ipython_display_(self) -> None:
        """A notebook shows the value of a cell's last line. For this one it shows nothing."""


#: The calls of `enable` that hold until `disable`, and those that hold until the end of a `with` statement.
_standing: Counter[_Options] = Counter()
_open: list[_Block] = []


def enable(*, exact: bool = False, explain: bool = False) -> contextlib.AbstractContextManager[object]:
    """Compile the reductions of every program that JAX runs on a CPU, in all threads, from now on.

    With `exact`, every float sum is the true sum, rounded once. With `explain`, each compilation says on stderr how
    its reductions run. It lasts until `disable` or, in a `with` statement, until that ends. Where calls overlap, an
    option holds while any of them asks for it.
    """
    load_jax()
    from hloreduce.runtime.jax import ahead_of_time, hook, internals

    if problem := internals.problem():
        if exact:
            raise Error(f"{problem}, so its sums cannot be made exact")
        return contextlib.nullcontext()
    options = _Options(bool(exact), bool(explain))
    with mode.lock:
        hook.install()
        ahead_of_time.keep_sources()
        if exact:
            ahead_of_time.follow_the_mode()
        _standing[options] += 1
        _switch()
    return _Block(options)


def disable() -> None:
    """Undo `enable`. The `with` statements of other threads stay in force, and `hloreduce.jit` keeps its kernels."""
    with mode.lock:
        _standing.clear()
        _open[:] = [block for block in _open if block.thread != threading.get_ident()]
        if mode.context is not None:
            _switch()


def _switch() -> None:
    asked = [*+_standing, *(block.options for block in _open)]
    mode.switch(bool(asked), any(each.exact for each in asked), any(each.explain for each in asked))
