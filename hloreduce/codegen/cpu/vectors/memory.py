"""Moving vectors whose lanes lie at any offsets from one address."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

from hloreduce.codegen.cpu.vectors.measures import LINE_BYTES
from hloreduce.codegen.llvm.code import POINTER, VOID, Code, Index, Type, Var, Vars, constant, vector
from hloreduce.codegen.llvm.conversion import memory_scalar
from hloreduce.ir.types import I1, ElementType

#: The offset of each lane, in elements; None marks a lane whose value does not matter.
Offsets: TypeAlias = Sequence[int | None]


MOST_PIECES = 12  # a vector spread over more loads than this is gathered


@dataclass(frozen=True)
class Memory:
    """Elements at `pointer`. Loads from `constant` memory are shared, and hoisted out of loops.

    With a `mask`, only its lanes of a vector are read or written, and the others need not exist.
    """

    code: Code
    pointer: Var
    element: ElementType
    constant: bool = False
    mask: Var | None = None

    @property
    def scalar(self) -> str:
        return memory_scalar(self.element)

    def at(self, index: Index) -> Memory:
        return replace(self, pointer=self._address(index))

    def only(self, mask: Var | None) -> Memory:
        return replace(self, mask=mask)

    def load(self, offsets: Offsets, span: range | None = None) -> Var:
        """One vector. Loads that cut the same `span`, all of which may be read, share their pieces."""
        value = self._load(offsets, span)
        if None in offsets:
            value = self.code.pure(value.type, f"freeze {value}", value)  # an unused lane must not make a division trap
        return self.code.compare("ne", value, 0) if self.element == I1 else value

    def load_where(self, mask: Var) -> Var:
        """A vector of neighbours, with zeros where `mask` does not hold. Those elements need not exist."""
        code, type_ = self.code, Type(self.scalar, mask.type.lanes)
        if code.traits.mask_registers or type_.bits >= 32:
            value = self._read_masked(type_, 0, mask)
        else:  # LLVM would branch for each lane
            is_cut = code.any_lane(code.binary("xor", mask, 1))
            spare = code.allocate(type_.lanes * type_.bits // 8)

            def one_lane(lane: Vars) -> Vars:
                address = code.select(
                    code.compare("slt", lane[0], 0), spare, self._address(code.resize(lane[0], "i64"))
                )
                return [code.effect(Type(self.scalar), f"load {self.scalar}, {address}, align 1")]

            def one_by_one(_: Vars) -> Vars:
                numbers = code.select(mask, vector(self.scalar, range(type_.lanes)), constant(type_, -1))
                return [code.select(mask, code.each_lane([numbers], 1, one_lane)[0], constant(type_, 0))]

            whole = replace(self, pointer=code.select(is_cut, spare, self.pointer))._read(type_, 0)
            (value,) = code.when(is_cut, [whole], one_by_one, rare=True)
        return code.compare("ne", value, 0) if self.element == I1 else value

    def gather(self, indices: Var) -> Var:
        """The elements at a vector of i64 indices."""
        code, type_ = self.code, Type(self.scalar, indices.type.lanes)
        addresses = code.pure(
            type_.of("ptr"), f"getelementptr {self.scalar}, {self.pointer}, {indices}", self.pointer, indices
        )
        operands = addresses, self.mask or constant(type_.of("i1"), 1), constant(type_, 0)
        value = code.call(type_, f"llvm.masked.gather.{type_.suffix}.v{type_.lanes}p0", *operands, pure=self.constant)
        return code.compare("ne", value, 0) if self.element == I1 else value

    def store(self, value: Var, offsets: Offsets) -> None:
        code = self.code
        value = code.cast("zext", value, "i8") if self.element == I1 else value
        used = [offset for offset in offsets if offset is not None]
        mask = self._mask(offsets)
        if not _are_fixed(offsets) or list(offsets[: len(used)]) != list(range(used[0], used[0] + len(used))):
            name = f"llvm.masked.scatter.{value.type.suffix}.v{len(offsets)}p0"
            code.call(VOID, name, value, self._addresses(offsets), mask, pure=False)
        elif self.mask or (code.traits.mask_registers and len(used).bit_count() > 1):
            name = f"llvm.masked.store.{value.type.suffix}.p0"
            code.call(VOID, name, value, self._address(used[0]), mask, pure=False)
        else:
            lanes, starts = _cover(len(used))
            for start in starts:
                code.effect(VOID, f"store {code.part(value, start, lanes)}, {self._address(used[0] + start)}, align 1")

    def stream(self, values: Sequence[Var]) -> None:
        """Store vectors end to end. If they fill whole lines, those go to memory without first being read from it."""
        code = self.code
        values = [code.cast("zext", value, "i8") if self.element == I1 else value for value in values]

        def store(suffix: str, nothing: Vars) -> Vars:
            for number, value in enumerate(values):
                code.effect(VOID, f"store {value}, {self._address(number * value.type.lanes)}, {suffix}")
            return nothing

        place = code.binary("and", code.cast("ptrtoint", self.pointer, "i64"), LINE_BYTES - 1)
        alignment = min(LINE_BYTES, values[0].type.lanes * self.element.dtype.itemsize)
        code.when(code.compare("eq", place, 0), [], partial(store, f"align {alignment}, !nontemporal !{{i32 1}}"))
        code.when(code.compare("ne", place, 0), [], partial(store, "align 1"))

    def prefetch(self, index: int, level: int, *, writing: bool = False) -> None:
        """Ask for the line of element `index`, which need not exist, in cache number `level`."""
        hints = (constant(Type("i32"), hint) for hint in (writing, 4 - level, 1))
        self.code.call(VOID, "llvm.prefetch.p0", self._address(index), *hints)

    def _load(self, offsets: Offsets, span: range | None) -> Var:
        code, lanes = self.code, len(offsets)
        type_ = Type(self.scalar, lanes)
        used = {lane: offset for lane, offset in enumerate(offsets) if offset is not None}
        if not _are_fixed(offsets):
            return self._gather(offsets)
        low, high = min(used.values()), max(used.values())
        span = span or range(low, high + 1)
        if low == high:
            return code.splat(self._read(Type(self.scalar), low), lanes)
        if self.mask and list(offsets) == list(range(low, low + lanes)):
            return self._read_masked(type_, low, self.mask)
        if self.mask:
            return self._gather(offsets)
        first = low - min(used)
        if all(offset == first + lane for lane, offset in used.items()) and first in span and first + lanes - 1 in span:
            return self._read(type_, first)
        if len(span) < lanes:
            return self._load_short([None if offset is None else offset - span.start for offset in offsets], span)
        # Whole vectors tile the span; the last one steps back so as to end with it.
        starts = {o: min(o - (o - span.start) % lanes, span.stop - lanes) for o in used.values()}
        if len(set(starts.values())) > MOST_PIECES:
            return self._gather(offsets)
        pieces = {start: self._read(type_, start) for start in dict.fromkeys(starts.values())}
        return pick(code, pieces, [None if o is None else (starts[o], o - starts[o]) for o in offsets])

    def _read(self, type_: Type, index: int) -> Var:
        address = self._address(index)
        instruction = f"load {type_}, {address}, align 1"
        return self.code.pure(type_, instruction, address) if self.constant else self.code.effect(type_, instruction)

    def _read_masked(self, type_: Type, index: int, mask: Var) -> Var:
        operands = self._address(index), mask, constant(type_, 0)
        return self.code.call(type_, f"llvm.masked.load.{type_.suffix}.p0", *operands, pure=self.constant)

    def _gather(self, offsets: Offsets) -> Var:
        type_ = Type(self.scalar, len(offsets))
        operands = self._addresses(offsets), self._mask(offsets), constant(type_, 0)
        return self.code.call(
            type_, f"llvm.masked.gather.{type_.suffix}.v{type_.lanes}p0", *operands, pure=self.constant
        )

    def _mask(self, offsets: Offsets) -> Var:
        return self.mask or vector("i1", (offset is not None for offset in offsets))

    def _load_short(self, places: Offsets, span: range) -> Var:
        """Elements of a span that is shorter than a vector. What lies beyond it may not exist."""
        code, type_ = self.code, Type(self.scalar, len(places))
        if code.traits.mask_registers and len(span).bit_count() > 1:
            mask = vector("i1", (lane < len(span) for lane in range(type_.lanes)))
            piece = self._read_masked(type_, span.start, mask)
            return code.shuffle(piece, piece, places)
        lanes, starts = _cover(len(span))
        pieces = [self._read(Type(self.scalar, lanes), span.start + start) for start in starts]
        return code.shuffle(pieces[0], pieces[-1], [p and (p if p < lanes else p + lanes - starts[-1]) for p in places])

    def _address(self, index: Index) -> Var:
        return self.code.offset(self.pointer, self.scalar, index)

    def _addresses(self, offsets: Offsets) -> Var:
        indices = self.code.integers("i64", [0 if offset is None else offset for offset in offsets])
        instruction = f"getelementptr {self.scalar}, {self.pointer}, {indices}"
        return self.code.pure(Type(POINTER.scalar, len(offsets)), instruction, self.pointer, indices)


def _are_fixed(offsets: Offsets) -> bool:
    return all(offset is None or isinstance(offset, int) for offset in offsets)


def _cover(count: int) -> tuple[int, list[int]]:
    """The length and the starts of the one or two vectors, a power of two long, that cover `count` elements."""
    lanes = 1 << count.bit_length() - 1
    return lanes, sorted({0, count - lanes})


def pick(code: Code, vectors: Mapping[int, Var], places: Sequence[tuple[int, int] | None]) -> Var:
    """The vector whose lanes come from `places`: each a key of `vectors` and a lane of that vector."""
    keys, lanes = sorted({place[0] for place in places if place}), len(places)
    if len(keys) <= 2:
        mask = [place and keys.index(place[0]) * lanes + place[1] for place in places]
        return code.shuffle(vectors[keys[0]], vectors[keys[-1]], mask)
    border = keys[(len(keys) + 2) // 4 * 2]
    low = pick(code, vectors, [place if place and place[0] < border else None for place in places])
    high = pick(code, vectors, [place if place and place[0] >= border else None for place in places])
    return code.shuffle(low, high, [place and lane + lanes * (place[0] >= border) for lane, place in enumerate(places)])
