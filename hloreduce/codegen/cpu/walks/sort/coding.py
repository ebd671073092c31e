"""How the points of a sort become words.

If the results are the key itself, a word is the key alone. Otherwise it is a key and then the point's place, which
makes all words differ and the sort stable. Keys for which a word has no room are left for further *rounds*.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from hloreduce.codegen.cpu.ordering.words import FLOATING, NARROW, WIDE, Words
from hloreduce.ir.attributes import Dense
from hloreduce.ir.builder import Builder, build_region
from hloreduce.ir.nodes import Region, Value
from hloreduce.ir.rewrite import cone, prune
from hloreduce.ir.sort import Sort
from hloreduce.ir.tensors import scalar_constant
from hloreduce.ir.types import ELEMENT_TYPES, ElementType, scalar
from hloreduce.library.sorting import directed_key, value_of_key


@dataclass(frozen=True)
class Bare:
    """Words that are keys. `encode` gives a point's word and whether `decode` fails to get its value back from that.

    That can only be so for the words that `ties` returns: JAX gives all zeros one key, and all NaNs another.
    """

    words: Words
    encode: Region
    decode: Region
    ties: Region


@dataclass(frozen=True)
class Round:
    """`key` gives an unsigned integer of so many `bits`."""

    key: Region
    bits: int


@dataclass(frozen=True)
class Placed:
    """Words that end in a place."""

    words: Words
    place_bits: int
    rounds: tuple[Round, ...]

    @property
    def room(self) -> int:
        """The bits of a key that one word holds."""
        return self.words.bits - self.place_bits

    @property
    def is_decisive(self) -> bool:
        """Whether the first words settle the order."""
        return len(self.rounds) == 1 and self.rounds[0].bits <= self.room


def coding_of(sort: Sort) -> Bare | Placed:
    stand_ins = _stand_ins(sort)
    return _placed(sort) if stand_ins is None else _bare(sort, stand_ins)


def _stand_ins(sort: Sort) -> list[Dense] | None:
    """If the one key is the one value, or else a constant: those constants."""
    (key, *others), producers, found = sort.keys, sort.map.producers(), list[Dense]()
    while not others and set(sort.values) != {key}:
        op = producers.get(key)
        given = scalar_constant(producers.get(op.operands[1])) if op and op.name == "stablehlo.select" else None
        if op is None or given is None:
            return None
        key, found = op.operands[2], [*found, given]
    return None if others else found


def _bare(sort: Sort, stand_ins: Sequence[Dense]) -> Bare:
    element, (direction,) = sort.keys[0].element, sort.directions
    words, signed = WIDE if element.bits > 32 else NARROW, ELEMENT_TYPES[f"i{_bits(element)}"]

    def word(b: Builder, key: Value) -> Value:
        return b.convert(directed_key(b, key, direction), words.element)

    def encode(b: Builder) -> list[Value]:
        key, value = b.inline(cone(sort.map, sort.keys[0], sort.values[0]), ())
        return [word(b, key), b.compare("NE", *(x if element.bits < 8 else b.bitcast(x, signed) for x in (key, value)))]

    def decode(b: Builder, given: Value) -> list[Value]:
        key = b.convert(given, signed)
        return [value_of_key(b, key if direction > 0 else b.apply("not", key), element)] * len(sort.values)

    ties = build_region((), lambda b: [word(b, b.literal(each)) for each in stand_ins])
    return Bare(words, build_region((), encode), build_region([scalar(words.element)], decode), ties)


def _placed(sort: Sort) -> Placed:
    """Keys that fit in one word together share a round."""
    place_bits, widths = (sort.length - 1).bit_length(), [_bits(key.element) for key in sort.keys]
    words = NARROW if sum(widths) + place_bits <= NARROW.bits else FLOATING
    groups = [[0]]
    for number in range(1, len(widths)):
        has_room = sum(widths[groups[-1][0] : number + 1]) + place_bits <= words.bits
        groups[-1:] = [[*groups[-1], number]] if has_room else [groups[-1], [number]]

    def joined(numbers: Sequence[int], b: Builder) -> list[Value]:
        keys = b.inline(cone(sort.map, *(sort.keys[number] for number in numbers)), ())
        total: Value | None = None
        for number, key in zip(numbers, keys, strict=True):
            signed = directed_key(b, key, sort.directions[number])
            unsigned = b.bitcast(b.apply("xor", signed, signed.element.bounds[0]), ELEMENT_TYPES[f"ui{widths[number]}"])
            wide = b.convert(unsigned, ELEMENT_TYPES[f"ui{words.element.bits}"])
            total = wide if total is None else b.apply("or", b.apply("shift_left", total, widths[number]), wide)
        assert total is not None
        return [total]

    rounds = (Round(prune(build_region((), partial(joined, each))), sum(widths[n] for n in each)) for each in groups)
    return Placed(words, place_bits, tuple(rounds))


def _bits(element: ElementType) -> int:
    return max(element.bits, 8)
