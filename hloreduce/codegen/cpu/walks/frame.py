"""What every kernel has, however it walks: a function for each phase, which finds its buffers and its own memory."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias, TypeVar

from hloreduce.codegen.cpu.vectors import points
from hloreduce.codegen.cpu.vectors.measures import in_lines
from hloreduce.codegen.cpu.vectors.memory import Memory
from hloreduce.codegen.cpu.vectors.pack import Reader
from hloreduce.codegen.cpu.walks.walk import BEGIN, BUFFERS, END, LOCAL, Phase, Work
from hloreduce.codegen.llvm.code import I32, POINTER, VOID, Code, Index, Traits, Var, as_var, constant
from hloreduce.codegen.sizes import greatest, known
from hloreduce.ir.forms import IsForm
from hloreduce.ir.nodes import Value

_FRAME_BYTES = 6 << 10  # what does not fit here goes to the thread's local memory
_HUGE_BYTES = 32 << 20  # malloc may reuse the pages of a smaller block
_MADV_HUGEPAGE, _LARGEST_PAGE = 14, 64 << 10


class Frame:
    """The function of one phase, as it is being written."""

    def __init__(self, form: IsForm, code: Code) -> None:
        self.form, self.code = form, code

        def buffer(number: int) -> Var:
            return code.effect(POINTER, f"load ptr, {code.offset(BUFFERS, 'ptr', number)}")

        sources = {s: Memory(code, buffer(n), s.element, constant=True) for n, s in enumerate(form.sources)}
        self.reader = Reader(code, sources)
        self.results = [Memory(code, buffer(len(form.sources) + n), t.element) for n, t in enumerate(form.result_types)]
        self.frame_bytes = self.local_bytes = 0

    def allocate(self, size: int) -> Var:
        """Bytes that only this thread uses."""
        if known(size) is not None and self.frame_bytes + size <= _FRAME_BYTES:
            self.frame_bytes += size
            return self.code.allocate(int(size))
        start, self.local_bytes = self.local_bytes, self.local_bytes + in_lines(size)
        return self.code.offset(LOCAL, "i8", start)

    def arrays(self, pointer: Var, values: Sequence[Value], elements: int) -> list[Memory]:
        """An array of so many `elements` for each of some scalars, end to end."""
        starts = itertools.accumulate((elements * value.tensor.nbytes for value in values), initial=0)
        pairs = zip(values, starts, strict=False)
        return [Memory(self.code, self.code.offset(pointer, "i8", start), value.element) for value, start in pairs]

    def ask_for_huge_pages(self, unit: Index) -> None:
        """A large result is fresh memory, whose page faults would take longer than the reduction."""
        for result, type_ in zip(self.results, self.form.result_types, strict=True):
            self.use_huge_pages(result.pointer, type_.nbytes)

    def use_huge_pages(self, pointer: Var, nbytes: int) -> None:
        """If the block is large, and the system has them."""
        code = self.code
        if code.traits.huge_pages and nbytes >= _HUGE_BYTES:
            inside = code.offset(pointer, "i8", _LARGEST_PAGE - 1)
            start = code.call(POINTER, "llvm.ptrmask.p0.i64", inside, as_var(-_LARGEST_PAGE))
            length = as_var((nbytes // _LARGEST_PAGE - 1) * _LARGEST_PAGE)
            code.call(I32, "madvise", start, length, constant(I32, _MADV_HUGEPAGE), pure=False)


F = TypeVar("F", bound=Frame)

#: For each phase: its units, how many make a task, and what emits one.
Phases: TypeAlias = list[tuple[int, int, Callable[[F, Index], None]]]


def emit_work(
    form: IsForm, traits: Traits, new_frame: Callable[[Code], F], phases: Phases[F], scratch_bytes: int = 0
) -> Work:
    """Write each of the `phases` in a frame of its own."""
    declarations: set[str] = set()
    written, local_bytes, types = [], 0, form.result_types
    has_large_result = traits.huge_pages and not form.in_place and any(type_.nbytes >= _HUGE_BYTES for type_ in types)
    advice: Phases[F] = [(1, 1, Frame.ask_for_huge_pages)] if has_large_result else []
    for units, grain, body in [*advice, *phases]:
        code = Code(declarations, traits)
        frame = new_frame(code)
        code.each(BEGIN, END, partial(body, frame))
        if points.streams(traits, sum(type_.nbytes for type_ in types if type_.size == math.prod(form.sizes))):
            code.call(VOID, "llvm.x86.sse.sfence", pure=False)
        local_bytes = greatest(local_bytes, frame.local_bytes)
        written.append(Phase(code.text(), units, grain))
    return Work(tuple(written), frozenset(declarations), scratch_bytes, local_bytes)
