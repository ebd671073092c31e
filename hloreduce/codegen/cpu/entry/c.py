"""A plan as one C function in an object file, which needs no XLA, no threads and no heap."""

from __future__ import annotations

import hashlib
import re
from dataclasses import dataclass

from hloreduce.codegen.cpu import machine
from hloreduce.codegen.cpu.entry.launcher import alone_llvm
from hloreduce.codegen.cpu.plan.emit import plan_llvm
from hloreduce.codegen.cpu.plan.model import Buffer, Plan
from hloreduce.codegen.cpu.vectors.measures import LINE_BYTES
from hloreduce.codegen.cpu.walks.walk import SCRATCH
from hloreduce.codegen.llvm.code import POINTER, VOID, Code, Var
from hloreduce.ir.diagnostics import Error, Location
from hloreduce.ir.types import Kind

_KEYWORDS = """alignas alignof and asm auto bool break case catch char class const constexpr continue default delete do
double else enum explicit export extern false float for friend goto if inline int long main mutable namespace new not
nullptr operator or private protected public register restrict return short signed sizeof static struct switch template
this throw true try typedef typename typeof union unsigned using virtual void volatile while xor"""
#: LLVM may call these in libm, for a double or with an `f` for a float.
_LIBM = r"(fmod|fma|floor|ceil|trunc|rint|nearbyint|round|roundeven|sqrt|fmin|fmax)f?"


def default_symbol(function: str) -> str:
    return "hloreduce_" + re.sub(r"\W", "_", function, flags=re.ASCII)


@dataclass(frozen=True)
class CFunction:
    """`location` is that of the function that the plan was made of."""

    plan: Plan
    symbol: str
    location: Location | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z_]\w*", self.symbol, re.ASCII):
            raise Error(f"the symbol {self.symbol!r} is no C name; use letters, digits and '_', and no digit first")
        if self.symbol in _KEYWORDS.split() or re.fullmatch(_LIBM, self.symbol):
            raise Error(f"the symbol {self.symbol!r} already has a meaning in C or C++")
        for buffer in self._buffers:
            element = buffer.type.element
            if element.kind is Kind.COMPLEX or (element.bits < 8 and element.kind is not Kind.BOOL):
                raise Error(f"a C function cannot take or return {buffer.type}", self.location)

    @property
    def _buffers(self) -> tuple[Buffer, ...]:
        return self.plan.arguments + self.plan.results

    @property
    def _checked_symbol(self) -> str:
        """The name that the header calls it by, which only an object with the same plan defines."""
        return f"{self.symbol}_{hashlib.sha256(str(self.plan).encode()).hexdigest()[:16]}"

    def header(self) -> str:
        upper, cpu = self.symbol.upper(), self.plan.cpu
        parameters = ",\n    ".join([*map(_parameter, self._buffers), "void *scratch"])
        return f"""/* Made by hloreduce-opt for {cpu.triple}, CPU {cpu.cpu}. */
#ifndef {self._checked_symbol.upper()}_H
#define {self._checked_symbol.upper()}_H

#include <stdbool.h>
#include <stdint.h>

#define {upper}_SCRATCH_BYTES {self.plan.scratch_bytes + LINE_BYTES}

/* Only the object file that matches this header has the longer name, so no other links. */
#define {self.symbol} {self._checked_symbol}

#ifdef __cplusplus
extern "C" {{
#endif

/* Arrays are row-major, and no result may overlap another array. Calls that run at once need a scratch each. */
void {self.symbol}(
    {parameters});

#ifdef __cplusplus
}}
#endif

#endif
"""

    def object_code(self) -> bytes:
        code, cpu = Code(set(), self.plan.cpu.traits), self.plan.cpu
        pointers = [Var(POINTER, f"%{buffer}") for buffer in self._buffers]
        scratch = code.effect(POINTER, f"call ptr @next.line({SCRATCH})")
        code.store_words(buffers := code.allocate(8 * len(pointers)), pointers)
        code.effect(VOID, f"call void @plan.run({buffers}, ptr null, {scratch}, ptr @no.pool)")
        parameters = ", ".join(map(str, [*pointers, SCRATCH]))
        entries = (
            f"define void @{symbol}({parameters}) nounwind {{\nentry:\n{code.text()}\n  ret void\n}}"
            for symbol in (self.symbol, self._checked_symbol)
        )
        text = "\n".join([alone_llvm(cpu.architecture), plan_llvm(self.plan, "plan.run"), *entries])
        return machine.object_file(text, cpu)


def _parameter(buffer: Buffer) -> str:
    """A type that C lacks is given as its bits."""
    element = buffer.type.element
    integer = f"{'' if element.kind is Kind.SIGNED else 'u'}int{element.bits}_t"
    c_type = {"f32": "float", "f64": "double", "i1": "bool"}.get(element.name, integer)
    return f"{'const ' * (buffer.kind == 'argument')}{c_type} *{buffer} /* {buffer.type} */"
