"""What a walk offers to the rest of the compiler."""

from __future__ import annotations

from typing import NamedTuple, Protocol, TypeVar

from hloreduce.codegen.cpu.entry.launcher import ARCHITECTURES
from hloreduce.codegen.cpu.machine import Cpu
from hloreduce.codegen.llvm.code import I64, POINTER, Traits, Var
from hloreduce.ir.forms import IsForm
from hloreduce.ir.ops import KernelCode, kernel_code
from hloreduce.ir.types import F16, KERNEL_TYPES, TensorType

BUFFERS, SIZES, SCRATCH, LOCAL = (Var(POINTER, f"%{name}") for name in ("buffers", "sizes", "scratch", "local"))
BEGIN, END = Var(I64, "%begin"), Var(I64, "%end")

#: What the function of a phase takes: the addresses of the form's sources and results, the sizes that are given at the
#: call, memory that lasts from phase to phase, memory that only this thread uses, and the units to do.
PARAMETERS = BUFFERS, SIZES, SCRATCH, LOCAL, BEGIN, END


class Phase(NamedTuple):
    """The `body` of an LLVM function over `units` that are independent. A thread claims `grain` of them at a time."""

    body: str
    units: int
    grain: int


class Work(NamedTuple):
    """Phases that run one after another, what their bodies refer to, and the memory that they need."""

    phases: tuple[Phase, ...]
    declarations: frozenset[str]
    scratch_bytes: int
    local_bytes: int


_Form = TypeVar("_Form")
_Schedule = TypeVar("_Schedule")


class Walk(Protocol[_Form, _Schedule]):
    """The package of each walk has these functions. A schedule is a frozen value that prints."""

    def tuned(self, form: _Form, /) -> _Form:
        """The form with the encodings that suit a kernel."""

    def refusal(self, form: _Form, cpu: Cpu, /) -> str | None:
        """Why no kernel can be made, if so."""

    def choose_schedule(self, form: _Form, cpu: Cpu, /) -> _Schedule: ...

    def emit_phases(self, form: _Form, schedule: _Schedule, traits: Traits, /) -> Work:
        """Obey the schedule."""

    def describe(self, form: _Form, schedule: _Schedule, /) -> str:
        """The kernel in plain words, of which the first is that of the schedule."""


def as_it_is(form: _Form) -> _Form:
    """The `tuned` of a walk that has no encodings."""
    return form


def refusal(form: IsForm, cpu: Cpu) -> str | None:
    """What no walk can compile: a type or an op in the regions that has no code on this CPU."""
    if cpu.architecture not in ARCHITECTURES:
        return f"no code is generated for {cpu.architecture} CPUs"
    for region in form.regions:
        for value in (*region.arguments, *(result for op in region.ops for result in op.results)):
            if not isinstance(value.type, TensorType) or value.shape or value.element not in KERNEL_TYPES:
                return f"no code is generated for {value.type}"
            if value.element == F16 and not cpu.converts_f16:
                return "no code is generated for f16 on a CPU without F16C"
        for op in region.ops:
            if kernel_code(op) is KernelCode.NONE:
                return f"no code is generated for {op.name}"
    return None
