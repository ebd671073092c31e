"""LLVM IR to machine code, for the host or for a named CPU."""

from __future__ import annotations

import contextlib
import functools
import os
import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from hloreduce.codegen.cpu.entry.launcher import ARCHITECTURES
from hloreduce.codegen.cpu.entry.xla import LAUNCH, launcher_llvm
from hloreduce.codegen.cpu.link import link
from hloreduce.codegen.llvm.code import Traits
from hloreduce.ir.diagnostics import Error

#: The levels that `HLOREDUCE_CPU` may name, each with a feature that the host has only if it reaches that level.
_LEVELS = {"x86-64-v2": "sse4.2", "x86-64-v3": "avx2", "x86-64-v4": "avx512vl"}

_LOCK = threading.Lock()  # a target machine is not safe to share between threads
if hasattr(os, "register_at_fork"):  # a child must not inherit the lock from a thread that it does not have
    os.register_at_fork(before=_LOCK.acquire, after_in_parent=_LOCK.release, after_in_child=_LOCK.release)


def _llvm() -> Any:
    """LLVM is slow to load, and placement and schedules for a named CPU do without it."""
    import llvmlite.binding

    return llvmlite.binding


@contextlib.contextmanager
def _undisturbed() -> Iterator[None]:
    """Keep other threads out, and hold Ctrl-C back until the end. It could leave llvmlite's own lock taken."""
    handler, arrived = signal.getsignal(signal.SIGINT), list[Any]()
    holds = callable(handler) and threading.current_thread() is threading.main_thread()
    try:
        if holds:
            signal.signal(signal.SIGINT, lambda *arguments: arrived.append(arguments))
        with _LOCK:
            yield
    finally:
        if holds:
            signal.signal(signal.SIGINT, handler)
        if arrived and callable(handler):
            handler(*arrived[0])


@dataclass(frozen=True)
class Cpu:
    """A CPU to compile for, in LLVM's terms."""

    triple: str
    cpu: str
    features: str = ""
    standalone: bool = False  # whether the code is for another program, and so is never loaded here
    threads: int = 1  # that schedules share their work out for

    @staticmethod
    def host() -> Cpu:
        """This machine, held to the level that `HLOREDUCE_CPU` names if that is set."""
        return _host(os.environ.get("HLOREDUCE_CPU", ""))

    @property
    def architecture(self) -> str:
        return self.triple.partition("-")[0].replace("arm64", "aarch64")

    @property
    def converts_f16(self) -> bool:
        """Without such instructions, LLVM calls a compiler's support library, which the process may lack."""
        return self.cpu != "x86-64-v2" and "-f16c" not in self.features.split(",")

    @property
    def traits(self) -> Traits:
        is_x86 = self.architecture == "x86_64"
        is_zen = self.cpu.startswith("znver")
        is_wide = "+avx512f" in self.features.split(",") or self.cpu == "x86-64-v4"
        registers = Traits(64, 32, mask_registers=True) if is_wide else Traits(32, 16) if is_x86 else Traits(16, 32)
        registers = registers._replace(has_extrema=not is_x86)
        huge_pages = "linux" in self.triple and not self.standalone
        return registers._replace(fast_subnormals=is_zen, streaming_stores=is_zen, huge_pages=huge_pages)


@functools.cache
def _host(level: str) -> Cpu:
    with _undisturbed():
        triple, cpu, features = (
            _llvm().get_process_triple(),
            _llvm().get_host_cpu_name(),
            _llvm().get_host_cpu_features(),
        )
    if not level:
        return Cpu(triple, cpu, features.flatten(), threads=os.cpu_count() or 1)
    levels = [name for name, feature in _LEVELS.items() if features.get(feature)]
    if level not in levels:
        raise Error(f"HLOREDUCE_CPU is '{level}'; on this machine it may be {' or '.join([*levels, 'unset'])}")
    return Cpu(triple, level, threads=os.cpu_count() or 1)


@functools.cache
def _target_machine(target: Cpu) -> Any:
    _llvm().initialize_all_targets()
    _llvm().initialize_all_asmprinters()
    return (
        _llvm()
        .Target.from_triple(target.triple)
        .create_target_machine(cpu=target.cpu, features=target.features, opt=2, reloc="pic", codemodel="small")
    )


def _parse(text: str, target: Cpu, context: Any = None) -> Any:
    # A context of its own, since a context never frees the constants and types made in it.
    module = _llvm().parse_assembly(text, context or _llvm().create_context())
    module.triple = target.triple
    module.verify()
    return module


def assembly(text: str, target: Cpu) -> str:
    with _undisturbed():
        return str(_target_machine(target).emit_assembly(_parse(text, target)))


def listing(kernels: Mapping[str, str], target: Cpu, *, assembly: bool) -> str:
    """One module of the kernels, in which each `handler` has its kernel's name."""
    with _undisturbed():
        module = _parse("", target, context := _llvm().create_context())
        for name, source in kernels.items():
            kernel = _parse(source, target, context)
            kernel.get_function("handler").name = name
            module.link_in(kernel)
        return str(_target_machine(target).emit_assembly(module) if assembly else module)


def link_object(code: bytes, symbol: str) -> int:
    """The address of a function of an object file that imports only the C library."""
    with _undisturbed():
        return link(code, [symbol], {})[symbol]


def object_file(text: str, target: Cpu) -> bytes:
    with _undisturbed():
        return bytes(_target_machine(target).emit_object(_parse(text, target)))


def loading_problem() -> str | None:
    """Why no kernel can be loaded, if so. Tries each step on an empty function, and raises what they raise."""
    target = _host("")
    if target.architecture not in ARCHITECTURES:
        return f"no code is generated for {target.architecture} CPUs"
    link_object(object_file("define void @trial() { ret void }", target), "trial")
    return None


class ObjectCode(NamedTuple):
    """All that another process needs to load a kernel: two object files."""

    kernel: bytes
    launcher: bytes


@functools.cache
def _launcher(target: Cpu) -> bytes:
    return object_file(launcher_llvm(target.architecture), target)


_LOADED: dict[str, tuple[ObjectCode, int]] = {}  # XLA cannot forget a handler, so its code stays for good


def load(emit: Callable[[], str], target: Cpu, name: str) -> int:
    """The address of the function `handler` of the module that `emit` gives. `name` must tell it from all others."""
    if name in _LOADED:
        return _LOADED[name][1]
    return load_object(name, ObjectCode(object_file(emit(), target), _launcher(target)))


def load_object(name: str, code: ObjectCode) -> int:
    """`load`, for what `object_code` gave. The first launcher serves every kernel."""
    with _undisturbed():
        if LAUNCH not in _LOADED:
            _LOADED[LAUNCH] = code, link(code.launcher, [LAUNCH], {})[LAUNCH]
        if name not in _LOADED:
            first, launch = _LOADED[LAUNCH]
            address = link(code.kernel, ["handler"], {LAUNCH: launch})["handler"]
            _LOADED[name] = code._replace(launcher=first.launcher), address
        return _LOADED[name][1]


def object_code(name: str) -> ObjectCode | None:
    return _LOADED[name][0] if name in _LOADED else None
