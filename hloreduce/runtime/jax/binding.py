"""Making kernels known to XLA: as they are compiled, from the cache, or along with a serialized executable."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import pickle
import threading
from dataclasses import replace
from typing import Any, NamedTuple

import jax

from hloreduce.codegen.cpu import host_problem, idle_kernel, machine
from hloreduce.ir.diagnostics import Error, warn
from hloreduce.runtime import cache
from hloreduce.runtime.jax import costs, internals

_registered: set[str] = set()
_registering = threading.Lock()


def register(name: str, address: int, platform: str) -> None:
    with _registering:
        _ship_with_executables()
        costs.install()
        if name not in _registered:
            handler = jax.ffi.pycapsule(ctypes.cast(address, ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)))
            jax.ffi.register_ffi_target(name, handler, platform=platform)
            _registered.add(name)


@functools.cache
def _ship_with_executables() -> None:
    if not internals.problem():
        internals.wrap_serialize(_kernels_of)


@functools.cache
def rejection() -> str | None:
    """What XLA says against our handlers, if anything. The first call tries one, and warns if it is rejected."""
    if host_problem():
        return None
    with contextlib.suppress(RuntimeError):  # a handler that came before the back end would keep it from starting
        jax.local_devices(backend="cpu")
    kernel = idle_kernel(machine.Cpu.host())
    try:
        register(kernel.name, kernel.address, "cpu")
    except RuntimeError as error:
        reason = f"this jaxlib rejects our kernels ({str(error).strip().splitlines()[0]})"
        warn(f"{reason}; reductions run on XLA, without kernels", None)
        return reason
    return None


def restore(name: str, code: machine.ObjectCode) -> None:
    """Register a CPU kernel from its object code."""
    register(name, machine.load_object(name, code), "cpu")


class _Shipped(NamedTuple):
    """A kernel in a pickle. Unpickling it registers it, and imports hloreduce to do so."""

    name: str

    def __reduce__(self) -> Any:
        code = pickle.dumps(machine.object_code(self.name))  # which another version could perhaps not unpickle
        return _arrive, (self.name, code, cache.source_digest(), _kind_of_cpu())


def _kind_of_cpu() -> str:
    return repr(replace(machine.Cpu.host(), threads=1))


def _kernels_of(executable: bytes) -> list[_Shipped]:
    with _registering:
        names = sorted(_registered)
    return [_Shipped(name) for name in names if name.encode() in executable]


def _arrive(name: str, code: bytes, source: str, cpu: str) -> None:
    if name in _registered:
        return
    if source != cache.source_digest():
        problem = "from another version of hloreduce"
    elif cpu != _kind_of_cpu():
        problem = "for another kind of CPU"
    elif rejection():
        problem = "that this jaxlib rejects"
    elif (found := pickle.loads(code)) is None:
        problem = "that cannot leave the process that compiled them"
    else:
        return restore(name, found)
    raise Error(f"the executable holds kernels {problem}; compile it again here, or use jax.export")
