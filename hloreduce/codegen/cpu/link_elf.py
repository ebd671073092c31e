"""Laying out an ELF object file for a place in memory, with its relocations applied."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple

MAGIC = b"\x7fELF"

_X86_64, _AARCH64 = 62, 183
_SYMTAB, _RELA, _NOBITS = 2, 4, 8
_WRITE, _ALLOC = 1, 2

#: A stub jumps to the address in the eight bytes that follow it, which are also its symbol's entry in the GOT.
_STUBS = {_X86_64: bytes.fromhex("ff2502000000cccc"), _AARCH64: bytes.fromhex("5000005800021fd6")}
_STUB_BYTES = 16


class _Section(NamedTuple):
    name: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int


class _Relocation(NamedTuple):
    """`patch(old, target, place)` gives the `size` bytes at `place`. The target is the symbol, or else its `via`."""

    size: int
    patch: Callable[[int, int, int], int]
    via: str | None = None  # "stub" or "got"


def _absolute(old: int, target: int, place: int) -> int:
    return target


def _relative(old: int, target: int, place: int) -> int:
    return target - place


def _branch(old: int, target: int, place: int) -> int:
    return old | (target - place) >> 2 & 0x3FFFFFF


def _page(old: int, target: int, place: int) -> int:
    pages = (target >> 12) - (place >> 12)
    return old | (pages & 3) << 29 | (pages >> 2 & 0x7FFFF) << 5


def _in_page(shift: int) -> Callable[[int, int, int], int]:
    return lambda old, target, place: old | (target & 0xFFF) >> shift << 10


#: What LLVM emits for position-independent code in the small code model, by the numbers of each CPU's ABI.
_RELOCATIONS = {
    _X86_64: {
        1: _Relocation(8, _absolute),
        2: _Relocation(4, _relative),
        4: _Relocation(4, _relative, "stub"),
        **dict.fromkeys((9, 41, 42), _Relocation(4, _relative, "got")),
    },
    _AARCH64: {
        257: _Relocation(8, _absolute),
        261: _Relocation(4, _relative),
        275: _Relocation(4, _page),
        **{n: _Relocation(4, _in_page(shift)) for n, shift in {277: 0, 278: 0, 284: 1, 285: 2, 286: 3, 299: 4}.items()},
        **dict.fromkeys((282, 283), _Relocation(4, _branch, "stub")),
        311: _Relocation(4, _page, "got"),
        312: _Relocation(4, _in_page(3), "got"),
    },
}


class ElfObject:
    """Its sections lie in two blocks: `constant` has code, constants and stubs, and `variable` has the rest.

    Each block must start on a multiple of 64, and they must lie within 2 GB of each other.
    """

    def __init__(self, code: bytes) -> None:
        self._code = code
        (self._machine,), (table,) = struct.unpack_from("<H", code, 18), struct.unpack_from("<Q", code, 40)
        count, names = struct.unpack_from("<HH", code, 60)
        self._sections = [_Section(*row) for row in struct.iter_unpack("<IIQQQQIIQQ", code[table : table + 64 * count])]
        (symbols,) = (section for section in self._sections if section.type == _SYMTAB)
        #: The name, section and offset of each symbol. Section 0 stands for another library.
        self._symbols = [
            (self._string(symbols.link, name), number, offset)
            for name, _, _, number, offset, _ in self._rows("<IBBHQQ", symbols)
        ]
        self.constant, self.variable = bytearray(_STUB_BYTES * len(self._symbols)), bytearray()
        self._places: dict[int, tuple[bytearray, int]] = {}
        for number, section in enumerate(self._sections):
            name = self._string(names, section.name)
            if section.flags & _ALLOC and name != ".eh_frame":  # nothing unwinds through a kernel
                is_variable = section.flags & _WRITE and not name.startswith(".data.rel.ro")
                block = self.variable if is_variable else self.constant
                block += bytes(-len(block) % (section.alignment or 1))
                self._places[number] = block, len(block)
                block += bytes(section.size) if section.type == _NOBITS else self._contents(section)

    def relocate(self, constant: int, variable: int, resolve: Callable[[str], int]) -> dict[str, int]:
        """Patch the blocks to lie at these addresses, and return those of the symbols that they define."""
        starts = {n: (constant if block is self.constant else variable) + at for n, (block, at) in self._places.items()}
        for section in self._sections:
            if section.type != _RELA or section.info not in starts:
                continue
            block, first = self._places[section.info]
            for offset, kind, symbol, addend in self._rows("<QIIq", section):
                name, number, inside = self._symbols[symbol]
                target = starts[number] + inside if number else resolve(name)
                size, patch, via = _RELOCATIONS[self._machine][kind]
                if via == "got" or (via and not number):
                    stub = _STUB_BYTES * symbol
                    self.constant[stub : stub + _STUB_BYTES] = _STUBS[self._machine] + target.to_bytes(8, "little")
                    target = constant + stub + (8 if via == "got" else 0)
                field = slice(first + offset, first + offset + size)
                value = patch(int.from_bytes(block[field], "little"), target + addend, starts[section.info] + offset)
                block[field] = (value % 256**size).to_bytes(size, "little")
        return {name: starts[number] + offset for name, number, offset in self._symbols if number in starts}

    def _contents(self, section: _Section) -> bytes:
        return self._code[section.offset : section.offset + section.size]

    def _rows(self, layout: str, section: _Section) -> Iterator[tuple[int, ...]]:
        return struct.iter_unpack(layout, self._contents(section))

    def _string(self, table: int, offset: int) -> str:
        start = self._sections[table].offset + offset
        return self._code[start : self._code.index(0, start)].decode()
