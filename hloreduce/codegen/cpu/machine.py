"""LLVM IR to machine code, for the host or for a named CPU."""

from __future__ import annotations

import functools
import os
import threading
from dataclasses import dataclass
from typing import Any

import llvmlite.binding as llvm

from hloreduce.codegen.cpu.launcher import LAUNCH, launcher_llvm
from hloreduce.codegen.llvm import Traits
from hloreduce.ir.diagnostics import Error

#: The levels that `HLOREDUCE_CPU` may name, each with a feature that the host has only if it reaches that level.
_LEVELS = {"x86-64-v2": "sse4.2", "x86-64-v3": "avx2", "x86-64-v4": "avx512vl"}

_LOCK = threading.Lock()  # a target machine is not safe to share between threads


@dataclass(frozen=True)
class Target:
    """A CPU to compile for, in LLVM's terms."""

    triple: str
    cpu: str
    features: str = ""

    @staticmethod
    def host() -> Target:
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
        is_wide = "+avx512f" in self.features.split(",") or self.cpu == "x86-64-v4"
        registers = Traits(64, 32, mask_registers=True) if is_wide else Traits(32, 16) if is_x86 else Traits(16, 32)
        return registers._replace(fast_subnormals=self.cpu.startswith("znver"), huge_pages="linux" in self.triple)


@functools.cache
def _host(level: str) -> Target:
    features = llvm.get_host_cpu_features()
    if not level:
        return Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), features.flatten())
    levels = [name for name, feature in _LEVELS.items() if features.get(feature)]
    if level not in levels:
        raise Error(f"HLOREDUCE_CPU is '{level}'; on this machine it may be {' or '.join([*levels, 'unset'])}")
    return Target(llvm.get_process_triple(), level)


@functools.cache
def _target_machine(target: Target) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu, features=target.features, opt=2, reloc="pic", codemodel="small"
    )


def _parse(text: str, target: Target) -> Any:
    # A context of its own, since a context never frees the constants and types made in it.
    module = llvm.parse_assembly(text, llvm.create_context())
    module.triple = target.triple
    module.verify()
    return module


def assembly(text: str, target: Target) -> str:
    with _LOCK:
        return str(_target_machine(target).emit_assembly(_parse(text, target)))


@functools.cache
def _linker() -> Any:
    return llvm.create_lljit_compiler(_target_machine(_host("")), use_jit_link=True)


def _link(text: str, target: Target, name: str, symbol: str, imports: dict[str, int]) -> Any:
    builder = llvm.JITLibraryBuilder().add_object_img(_target_machine(target).emit_object(_parse(text, target)))
    for imported, address in imports.items():
        builder.import_symbol(imported, address)
    return builder.add_current_process().export_symbol(symbol).link(_linker(), name)


@functools.cache
def _launcher() -> Any:
    return _link(launcher_llvm(_host("").architecture), _host(""), LAUNCH, LAUNCH, {})


_LOADED: dict[str, Any] = {}  # XLA cannot forget a handler, so its code stays for good


def load(text: str, target: Target, name: str) -> int:
    """The address of the function `handler` of a kernel's module. `name` must tell the module from all others."""
    with _LOCK:
        if name not in _LOADED:
            _LOADED[name] = _link(text, target, name, "handler", {LAUNCH: _launcher()[LAUNCH]})
        return int(_LOADED[name]["handler"])
