"""A stable sort of the numbers 0, 1, 2... by small keys, digit by digit, in a kernel's scratch memory."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from hloreduce.codegen.cpu.vectors import scalars
from hloreduce.codegen.cpu.vectors.measures import LANES, ceil_div, in_lines
from hloreduce.codegen.cpu.vectors.memory import Memory
from hloreduce.codegen.cpu.vectors.scalars import read, write
from hloreduce.codegen.cpu.walks.walk import SCRATCH
from hloreduce.codegen.llvm.code import Code, Index, Type, Var, Vars, as_var, constant
from hloreduce.codegen.sizes import greatest, known, least
from hloreduce.ir.types import I32, I64

_NO_KEY = -1 << 32
_IN_STEP = 6


@dataclass(frozen=True)
class Radix:
    """Sorts `total` entries with keys of up to `largest`. An entry is an i64: its key, then its number.

    Scratch memory has a line that says which list is the sorted one, two lists, and the counts of a digit. Before the
    sorted list, and `padding` times after it, stands the number 0 with a key above all others.
    """

    total: int
    largest: int
    padding: int

    @property
    def passes(self) -> int:
        """There are never many more counts than entries, so that a few entries take little time whatever their keys."""
        return ceil_div(self.largest.bit_length(), least(greatest(self.total.bit_length() + 1, 6), 17))

    @property
    def digit_bits(self) -> int:
        return ceil_div(self.largest.bit_length(), self.passes)

    @property
    def _list_length(self) -> int:
        return in_lines(self.total + max(self.padding, LANES) + 1)

    @property
    def scratch_bytes(self) -> int:
        return 8 * (8 + 2 * self._list_length) + 4 * greatest(LANES, 1 << self.digit_bits)

    def _list(self, code: Code, number: Index) -> Memory:
        return Memory(code, SCRATCH, I64).at(code.add(code.times(number, self._list_length), 8))

    def enter(self, code: Code, first: Index, keys: Var, count: int) -> None:
        """Give keys to the `count` numbers from `first` on."""
        numbers = code.resize(code.binary("add", scalars.spread(code, first), scalars.LANE_NUMBERS), "i64")
        entries = code.binary("or", code.binary("shl", code.resize(keys, "i64"), 32), numbers)
        self._list(code, 0).at(first).store(entries, [lane if lane < count else None for lane in range(LANES)])

    def sort(self, code: Code) -> None:
        for entries in (self._list(code, 0), self._list(code, 1)):
            write(entries, -1, as_var(_NO_KEY))
            write(entries, self.total, constant(Type("i64", max(self.padding, LANES)), _NO_KEY))

        def falls(number: Index, found: Vars) -> Vars:
            here = self._list(code, 0).at(code.times(number, LANES))
            return [code.binary("or", found[0], code.compare("ugt", *(here.at(n).load(range(LANES)) for n in (0, 1))))]

        def all_passes(_: Vars) -> Vars:
            for number in range(self.passes):
                self._pass(code, number)
            return [as_var(self.passes % 2)]

        (found,) = code.fold(0, ceil_div(self.total, LANES), [constant(Type("i1", LANES), 0)], falls)
        write(Memory(code, SCRATCH, I64), 0, code.when(code.any_lane(found), [as_var(0)], all_passes)[0])

    def _pass(self, code: Code, number: int) -> None:
        source, target = self._list(code, number % 2), self._list(code, 1 - number % 2)
        counts, shift = Memory(code, self._list(code, 2).pointer, I32), number * self.digit_bits
        digits = least(1 << self.digit_bits, (self.largest >> shift) + 1)

        def each_entry(*, move: bool) -> None:
            """A load may wait until the addresses of all earlier stores are known, so a few entries go in step."""

            def some(first: Index, count: int) -> None:
                entries, places = [read(source, code.add(first, n)) for n in range(count)], []
                for entry in entries:
                    digit = code.binary("and", code.binary("lshr", entry, 32 + shift), (1 << self.digit_bits) - 1)
                    places.append(read(counts, digit))
                    write(counts, digit, code.binary("add", places[-1], 1))
                for entry, place in zip(entries, places, strict=True) if move else ():
                    write(target, code.resize(place, "i64"), entry)

            whole, rest = divmod(self.total, _IN_STEP)
            if whole:
                code.each(0, whole, lambda number: some(code.times(number, _IN_STEP), _IN_STEP))
            if known(rest) is None:
                is_some = code.compare("ne", as_var(rest), 0)
                code.only_if(is_some, lambda: code.each(self.total - rest, self.total, partial(some, count=1)))
            else:
                some(self.total - rest, rest)

        def accumulate(digit: Index, before: Vars) -> Vars:
            total = code.binary("add", before[0], read(counts, digit))
            write(counts, digit, before[0])
            return [total]

        zeros = constant(Type("i32", LANES), 0)
        code.each(0, ceil_div(digits, LANES), lambda vector: write(counts, code.times(vector, LANES), zeros))
        each_entry(move=False)
        code.fold(0, digits, [constant(Type("i32"), 0)], accumulate)
        each_entry(move=True)

    def sorted(self, code: Code) -> tuple[Callable[[Index], Var], Callable[[Index], Var]]:
        """Functions that give the key and the number at a place of the sorted list."""
        entries = self._list(code, read(Memory(code, SCRATCH, I64), 0))
        return (
            lambda place: code.binary("lshr", read(entries, place), 32),
            lambda place: code.binary("and", read(entries, place), (1 << 32) - 1),
        )
