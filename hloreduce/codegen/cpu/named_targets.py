"""The CPU that a user names as `TRIPLE[:CPU]`."""

from __future__ import annotations

import functools
import os
import re
import subprocess
import sys

from hloreduce.codegen.cpu.entry.launcher import ARCHITECTURES
from hloreduce.codegen.cpu.machine import Cpu
from hloreduce.ir.diagnostics import Error

_DEFAULT_CPUS = {"x86_64": "x86-64-v2", "aarch64": "generic"}
_PROBE = """
import sys, llvmlite.binding as llvm
llvm.initialize_all_targets(), llvm.initialize_all_asmprinters()
machine = llvm.Target.from_triple(sys.argv[1]).create_target_machine(sys.argv[2], reloc="pic", codemodel="small")
text = '''define <16 x float> @f(<16 x half> %x) {
  %y = fpext <16 x half> %x to <16 x float>
  ret <16 x float> %y
}'''
machine.emit_object(llvm.parse_assembly(text))
print(machine.target_data, machine.emit_assembly(llvm.parse_assembly(text)))
"""


@functools.cache
def named_target(name: str) -> Cpu:
    """LLVM lists no CPUs, and aborts on some that it does not know. So another process tries this one first."""
    triple, _, cpu = name.partition(":")
    architecture = Cpu(triple, cpu).architecture
    if architecture not in ARCHITECTURES or not re.fullmatch(r"[\w.-]+(:[\w.-]+)?", name, re.ASCII):
        raise Error(f"the target {name!r} is not like x86_64-linux-gnu:x86-64-v3 or aarch64-linux-gnu:neoverse-n1")
    cpu, environment = cpu or _DEFAULT_CPUS[architecture], os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-P", "-c", _PROBE, triple, cpu]
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    if done.returncode or "not a recognized processor" in done.stderr or "-p:32:" in done.stdout:
        raise Error(f"LLVM has no 64-bit CPU '{cpu}' for {triple}; 'clang --print-supported-cpus' lists the names")
    if architecture != "x86_64":
        return Cpu(triple, cpu)
    return Cpu(triple, cpu, "+avx512f" if "%zmm" in done.stdout else "" if "vcvtph2ps" in done.stdout else "-f16c")
