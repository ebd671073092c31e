"""Words: the integers that a sort moves about, and the routines that work on lists of them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from hloreduce.codegen.cpu.vectors.memory import Memory
from hloreduce.codegen.llvm.code import VOID, Code, Index, Traits, Type, Var, Vars, as_var, constant
from hloreduce.ir.types import I32, I64, ElementType


@dataclass(frozen=True)
class Words:
    """Signed integers of which only 2^`bits`, from `least` on, are used."""

    name: str
    element: ElementType
    bits: int
    least: int

    @property
    def greatest(self) -> int:
        return self.least + (1 << self.bits) - 1

    @property
    def scalar(self) -> str:
        return f"i{self.element.bits}"

    @property
    def nbytes(self) -> int:
        return self.element.dtype.itemsize

    def lanes(self, traits: Traits) -> int:
        """How many fill a register."""
        return traits.vector_bytes // self.nbytes

    def padding(self, lanes: int) -> Var:
        return constant(Type(self.scalar, lanes), self.greatest)

    def list_at(self, code: Code, pointer: Var) -> Memory:
        return Memory(code, pointer, self.element)

    def in_order(self, code: Code, left: Var, right: Var) -> tuple[Var, Var]:
        """The lesser and the greater of each lane."""
        if self is not FLOATING:
            return code.intrinsic("smin", left, right), code.intrinsic("smax", left, right)
        x, y = (code.cast("bitcast", each, "double") for each in (left, right))
        low, high = (code.select(code.compare(predicate, x, y), x, y) for predicate in ("olt", "ogt"))
        return code.cast("bitcast", low, "i64"), code.cast("bitcast", high, "i64")

    def call(
        self, code: Code, name: str, body: Callable[..., Var | None], *operands: Index, result: Type = VOID
    ) -> Var:
        """`body(code, *operands)` as a routine, which the module holds once for each `name`. It may call itself."""
        symbol, given = f"@sort.{self.name}.{name}", [as_var(each) for each in operands]
        if f"; {symbol}" not in code.declarations:
            code.declarations.add(f"; {symbol}")
            inner = Code(code.declarations, code.traits)
            parameters = [Var(each.type, f"%x{number}") for number, each in enumerate(given)]
            returned = body(inner, *parameters) or VOID
            head = f"define internal {result} {symbol}({_listed(parameters)}) nounwind"
            code.declarations.add(f"{head} {{\nentry:\n{inner.text()}\n  ret {returned}\n}}")
        return code.effect(result, f"call {result} {symbol}({_listed(given)})")


def _listed(operands: Vars) -> str:
    return ", ".join(map(str, operands))


NARROW, WIDE = Words("narrow", I32, 32, -(1 << 31)), Words("wide", I64, 64, -(1 << 63))
#: Their bits are also positive normal floats, in the same order. Most CPUs have a minimum for those, and none for i64.
FLOATING = Words("floating", I64, 62, 1 << 61)
