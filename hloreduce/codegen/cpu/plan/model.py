"""A plan: the buffers of a program, the steps that fill them, and the scratch memory that all of it takes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from hloreduce.codegen.cpu.machine import Cpu
from hloreduce.codegen.cpu.vectors.measures import in_lines
from hloreduce.codegen.cpu.walks.walk import Work
from hloreduce.codegen.sizes import Trace, greatest, least
from hloreduce.ir.types import TensorType

_MOST_BYTES = 1 << 62  # which no allocation gets, and no sum with it wraps


@dataclass(frozen=True, eq=False)
class Buffer:
    """The caller gives arguments and results. A constant has `data`, and a temporary an `offset` in scratch memory."""

    kind: Literal["argument", "result", "constant", "temporary"]
    number: int
    type: TensorType
    data: bytes = b""
    offset: int = 0

    def __str__(self) -> str:
        return f"{self.kind}{self.number}"


@dataclass(frozen=True)
class Step:
    """A walk, a copy or unrolled code. A form that works in place finds its operand already in its result."""

    name: str
    flushes: bool  # whether it takes subnormals for zeros
    schedule: object
    sources: tuple[Buffer, ...]
    results: tuple[Buffer, ...]
    work: Work
    start: int = 0  # the byte of its result from which a copy writes

    def __str__(self) -> str:
        sources, results = (", ".join(map(str, buffers)) for buffers in (self.sources, self.results))
        flushes = "; flushes subnormals" * self.flushes
        results += f" from byte {self.start}" * bool(self.start)
        return f"{results} = {self.name}({sources}): {self.schedule}{flushes}"


@dataclass(frozen=True)
class Plan:
    """Scratch memory has the temporaries, then what the phases of one step share, then the calling thread's own."""

    cpu: Cpu
    arguments: tuple[Buffer, ...] = ()
    results: tuple[Buffer, ...] = ()
    steps: tuple[Step, ...] = ()
    temporary_bytes: int = 0
    trace: Trace | None = None  # if some of its sizes are given at the call

    @property
    def own_buffers(self) -> list[Buffer]:
        """The constants and the temporaries."""
        used = dict.fromkeys(buffer for step in self.steps for buffer in step.sources + step.results)
        return [buffer for buffer in used if buffer.kind in ("constant", "temporary")]

    def local_offset(self, step: Step) -> int:
        return self.temporary_bytes + in_lines(step.work.scratch_bytes)

    @property
    def scratch_bytes(self) -> int:
        """From the border of a cache line on."""
        needs = (self.local_offset(step) + step.work.local_bytes for step in self.steps)
        return least(greatest(0, *needs), _MOST_BYTES)

    def __str__(self) -> str:
        lines = [
            f"buffer {buffer}: {buffer.type}" + f" at {buffer.offset}" * (buffer.kind == "temporary")
            for buffer in (*self.arguments, *self.results, *self.own_buffers)
        ]
        lines += [f"step {step}" for step in self.steps]
        lines.append(f"scratch {self.scratch_bytes} bytes")
        return f"plan for {self.cpu.triple}:{self.cpu.cpu}\n" + "".join(f"  {line}\n" for line in lines)
