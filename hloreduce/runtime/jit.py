"""`hloreduce.jit`: `jax.jit`, with the reductions of the function compiled by us."""

from __future__ import annotations

import functools
import types
import weakref
from collections.abc import Callable, Hashable, Iterable
from typing import Any

from hloreduce.ir.diagnostics import Error
from hloreduce.runtime.arrays import as_array, check_backend, is_borrowed, load_jax, wait_if_lent


def jit(fn: Callable[..., Any] | None = None, *, backend: str = "tuned", exact: bool = False, **options: Any) -> Any:
    """Like `jax.jit(fn, **options)`, and a decorator with or without arguments.

    `backend` is "tuned" or "xla". With `exact`, every float sum is the true sum, rounded once. The result also has
    `explain(*args)`, which says how each reduction of that call runs.
    """
    check_backend(backend)
    if backend == "reference":
        raise Error("backend is 'reference', which cannot run under JAX; hloreduce.jit takes 'tuned' or 'xla'")
    if fn is None:
        return functools.partial(jit, backend=backend, exact=exact, **options)
    if not callable(fn):
        raise Error(f"fn is a {type(fn).__name__}; expected a function")
    return Jitted(fn, backend, bool(exact), options)


class Jitted:
    """A function under `hloreduce.jit`. It has the methods of one under `jax.jit`, and `explain`."""

    def __init__(self, fn: Callable[..., Any], backend: str, exact: bool, options: dict[str, Any]) -> None:
        jax = load_jax()
        functools.update_wrapper(self, fn, updated=())
        self._fn, self._backend, self._exact, self._options = fn, backend, exact, dict(options)
        # Inlined, the outer `jit` would leave the marked one outermost.
        self._options |= {"inline": False} if "inline" in options else {}
        self._statics = {name: _settled(value) for name, value in options.items() if name.startswith("static_arg")}
        self._marked = _shared_mark(fn, backend, exact, self._statics)
        self._jitted = jax.jit(self._marked, **self._options | self._statics)
        self._borrows = False

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if not self._borrows:
            # Looking through every leaf would slow each call, so we wait until JAX refuses one.
            try:
                return self._jitted(*args, **kwargs)
            except TypeError:
                import jax

                if not any(map(is_borrowed, jax.tree.leaves((args, kwargs)))):
                    raise
                self._borrows = True
        return _with_borrowed(self._call_and_wait, *args, **kwargs)

    def _call_and_wait(self, /, *args: Any, **kwargs: Any) -> Any:
        import jax

        return wait_if_lent(jax.tree.leaves((args, kwargs)), self._jitted(*args, **kwargs))

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "_jitted":
            raise AttributeError(name)
        return getattr(self._jitted, name)

    def __reduce__(self) -> Any:
        return Jitted, (self._fn, self._backend, self._exact, self._options | self._statics)

    def __repr__(self) -> str:
        return f"<hloreduce.jit of {self._fn!r}>"

    def clear_cache(self) -> None:
        self._jitted.clear_cache()
        getattr(self._marked, "clear_trace", lambda: None)()

    def lower(self, /, *args: Any, **kwargs: Any) -> Any:
        return _with_borrowed(self._jitted.lower, *args, **kwargs)

    def trace(self, /, *args: Any, **kwargs: Any) -> Any:
        return _with_borrowed(self._jitted.trace, *args, **kwargs)

    def eval_shape(self, /, *args: Any, **kwargs: Any) -> Any:
        return _with_borrowed(self._jitted.eval_shape, *args, **kwargs)

    def explain(self, /, *args: Any, **kwargs: Any) -> str:
        """One remark for each reduction of this call, at its line in Python: its kernel, or why XLA runs it."""
        import jax

        from hloreduce.runtime.jax import rewriting

        fresh = jax.jit(_mark(self._fn, self._backend, self._exact, self._statics), **self._options | self._statics)
        with rewriting.explaining() as lines:
            _with_borrowed(fresh.lower, *args, **kwargs)
        return "\n".join(lines)


def _settled(option: Any) -> Any:
    """An option that two `jit`s can read, though it be an iterator."""
    return tuple(option) if isinstance(option, Iterable) and not isinstance(option, str) else option


_marks: weakref.WeakKeyDictionary[Any, dict[Hashable, Any]] = weakref.WeakKeyDictionary()


def _shared_mark(fn: Callable[..., Any], backend: str, exact: bool, statics: dict[str, Any]) -> Any:
    """JAX keeps a compiled function for as long as the function lives, so `jit(f)(x)` in a loop compiles once."""
    if not isinstance(fn, types.FunctionType):
        return _mark(fn, backend, exact, statics)
    known, key = _marks.setdefault(fn, {}), (backend, exact, repr(statics))
    return known.get(key) or known.setdefault(key, _mark(weakref.proxy(fn), backend, exact, statics))


def _mark(fn: Callable[..., Any], backend: str, exact: bool, statics: dict[str, Any]) -> Callable[..., Any]:
    from hloreduce.runtime.jax import primitive

    return primitive.mark(fn, backend, exact, **statics)


def _with_borrowed(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call `function`, with the arrays of other libraries taken over."""
    import jax

    def take(tree: Any) -> Any:
        if not any(map(is_borrowed, jax.tree.leaves(tree))):
            return tree
        return jax.tree.map(lambda leaf: as_array(leaf) if is_borrowed(leaf) else leaf, tree)

    return function(*map(take, args), **{name: take(value) for name, value in kwargs.items()})
