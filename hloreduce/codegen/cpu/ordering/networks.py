"""Sorting networks: for the words of one row that fit in the registers, and for rows that lie side by side."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from hloreduce.codegen.cpu.ordering.words import Words
from hloreduce.codegen.cpu.vectors.measures import ceil_div
from hloreduce.codegen.cpu.vectors.memory import Memory, pick
from hloreduce.codegen.cpu.vectors.scalars import write
from hloreduce.codegen.llvm.code import Code, Index, Traits, Var, Vars, as_var

MOST_VECTORS = 16

#: For each lane of a vector, the place in the sorted row that it stands for.
_Wires = tuple[int, ...]


def window(words: Words, traits: Traits) -> int:
    """The most words that `sort_window` takes."""
    return MOST_VECTORS * words.lanes(traits)


def sort_window(words: Words, entries: Memory, size: int) -> None:
    """Sort a power of two of words, two at least."""

    def body(code: Code, pointer: Var) -> None:
        lanes, memory = min(words.lanes(code.traits), size // 2), words.list_at(code, pointer)
        vectors = [memory.at(start).load(range(lanes)) for start in range(0, size, lanes)]
        for number, vector in enumerate(_bitonic(code, words, vectors)):
            write(memory, number * lanes, vector)

    words.call(entries.code, f"window{size}", body, entries.pointer)


def _bitonic(code: Code, words: Words, vectors: Vars) -> Vars:
    """Neighbouring wires start in different vectors, so the steps that merges repeat most often need no shuffle."""
    bits = _bits(len(vectors) * vectors[0].type.lanes)
    merges = [(2 * top - 1, *reversed(bits[: bits.index(top)])) for top in bits if top >= len(vectors)]
    return _run(code, words, _exchange(code, words, vectors, _odd_even(len(vectors))), [*itertools.chain(*merges)])


def _bits(wires: int) -> list[int]:
    return [1 << bit for bit in range((wires - 1).bit_length())]


def _run(code: Code, words: Words, vectors: Vars, steps: Sequence[int]) -> Vars:
    """Take wires that are dealt out to the vectors in turn, and return them in order after some steps.

    A step compares each wire with the one whose number differs by a mask. No lane is moved back until the end.
    """
    count, lanes = len(vectors), vectors[0].type.lanes
    held = {tuple(range(number, count * lanes, count)): vector for number, vector in enumerate(vectors)}
    ahead = [*steps, *(bit for bit in _bits(count * lanes) if bit >= lanes)]
    for number, mask in enumerate(ahead):
        if number >= len(steps) and mask not in next(iter(held)):
            continue
        following, places = dict[_Wires, Var](), _places(held)
        for wires in _one_side(tuple(held), mask, tuple(ahead[number + 1 :]), 16 // words.nbytes):
            sides = wires, tuple(wire ^ mask for wire in wires)
            pair = [_gather(code, held, places, side) for side in sides]
            lower, upper = (tuple(map(choose, *sides)) for choose in (min, max))
            following[lower], following[upper] = words.in_order(code, *pair) if number < len(steps) else pair
        held = following
    return [_gather(code, held, _places(held), range(start, start + lanes)) for start in range(0, count * lanes, lanes)]


def _places(held: Iterable[_Wires]) -> dict[int, tuple[int, int]]:
    return {wire: (number, lane) for number, wires in enumerate(held) for lane, wire in enumerate(wires)}


def _gather(code: Code, held: dict[_Wires, Var], places: dict[int, tuple[int, int]], wires: Iterable[int]) -> Var:
    wanted = tuple(wires)
    return held.get(wanted) or pick(code, dict(enumerate(held.values())), [places[wire] for wire in wanted])


@functools.cache
def _one_side(layout: tuple[_Wires, ...], mask: int, ahead: tuple[int, ...], group: int) -> list[_Wires]:
    """The vectors that have one wire of each pair of a step.

    If partners share a vector, two vectors trade half of their lanes: the two that put the next trade off longest.
    In each `group` of lanes those of one vector come first, for which x86 has a single instruction.
    """
    top, first = 1 << mask.bit_length() - 1, layout[0]

    def traded(wires: _Wires, trade: int) -> _Wires:
        order = sorted(range(len(wires)), key=lambda lane: (lane // group, (wires[lane] ^ wires[0]) & top))
        return tuple(wires[lane] ^ (mask ^ trade) * bool(wires[lane] & top) for lane in order)

    def respite(trade: int) -> int:
        return next((number for number, later in enumerate(ahead) if later in traded(first, trade)), len(ahead))

    if mask in first:
        trade = max((bit for bit in _bits(len(layout) * len(first)) if bit not in (top, *first)), key=respite)
        layout = tuple(traded(wires, trade) for wires in layout)
    found: dict[frozenset[int], _Wires] = {}
    for wires in layout:
        found.setdefault(frozenset(min(wire, wire ^ mask) for wire in wires), wires)
    return list(found.values())


def _odd_even(count: int) -> list[tuple[int, int]]:
    """Batcher's network, depth first so that few wires are live at a time."""

    def merge(wires: range) -> Iterator[tuple[int, int]]:
        if len(wires) > 2:
            yield from (*merge(wires[::2]), *merge(wires[1::2]), *zip(wires[1:-1:2], wires[2::2], strict=True))
        else:
            yield wires[0], wires[1]

    def sort(wires: range) -> Iterator[tuple[int, int]]:
        if half := len(wires) // 2:
            yield from (*sort(wires[:half]), *sort(wires[half:]), *merge(wires))

    return [pair for pair in sort(range(1 << (count - 1).bit_length())) if pair[1] < count]


def _exchange(code: Code, words: Words, vectors: Vars, pairs: Iterable[tuple[int, int]]) -> Vars:
    held = list(vectors)
    for low, high in pairs:
        held[low], held[high] = words.in_order(code, held[low], held[high])
    return held


def sort_across(words: Words, entries: Memory, length: int) -> None:
    """Sort each lane of `length` whole vectors. One more vector follows them, to stand for all that would."""
    code = entries.code
    if length <= code.traits.registers:
        return _exchange_at(words, entries, range(length), _odd_even(length))
    lanes, deepest = words.lanes(code.traits), code.traits.registers.bit_length() - 2
    write(entries, length * lanes, words.padding(lanes))

    def sweep(kind: str, depth: int, stride: int) -> None:
        operands = entries.pointer, length, stride, ceil_div(length, stride << depth)
        words.call(code, f"{kind}{depth}", partial(_sweep, words, kind, depth), *operands)

    sweep("sort", deepest, 1)
    for steps in range(deepest + 1, (length - 1).bit_length() + 1):
        rest = (steps - 1) // deepest * deepest
        sweep("mirror", steps - rest, 1 << rest)
        for below in range(rest - deepest, -1, -deepest):
            sweep("merge", deepest, 1 << below)
    return None


def _sweep(
    words: Words, kind: str, depth: int, code: Code, pointer: Var, length: Var, stride: Var, blocks: Var
) -> None:
    """Several steps of a bitonic merge in one reading, on 2^`depth` vectors at a time that lie `stride` apart."""
    count = 1 << depth
    masks = [count - 1 if kind == "mirror" else count // 2, *(count >> shift for shift in range(2, depth + 1))]
    merge = [(wire, wire ^ mask) for mask in masks for wire in range(count) if wire < wire ^ mask]

    def one_group(block: Index, offset: Index) -> None:
        start, opposite = code.binary("mul", stride, code.times(block, count)), code.binary("sub", stride, offset)
        offsets = offset, code.add(opposite, -1) if kind == "mirror" else offset
        places = [code.add(code.add(start, offsets[2 * n // count]), code.times(stride, n)) for n in range(count)]
        inside = [code.intrinsic("umin", as_var(place), length) for place in places]
        _exchange_at(words, words.list_at(code, pointer), inside, _odd_even(count) if kind == "sort" else merge)

    code.each(0, blocks, lambda block: code.each(0, 1 if kind == "sort" else stride, partial(one_group, block)))


def _exchange_at(words: Words, entries: Memory, places: Sequence[Index], pairs: Iterable[tuple[int, int]]) -> None:
    code, lanes = entries.code, words.lanes(entries.code.traits)
    homes = [entries.at(code.times(place, lanes)) for place in places]
    for home, vector in zip(homes, _exchange(code, words, [x.load(range(lanes)) for x in homes], pairs), strict=True):
        write(home, 0, vector)


def transpose(words: Words, source: tuple[Memory, int], target: tuple[Memory, int]) -> None:
    """Copy a square of whole vectors, turned. Each side is given with the distance from one vector to the next."""

    def body(code: Code, given: Var, step: Var, wanted: Var, other_step: Var) -> None:
        lanes = words.lanes(code.traits)
        vectors = [words.list_at(code, given).at(code.times(step, n)).load(range(lanes)) for n in range(lanes)]
        for number, vector in enumerate(_run(code, words, vectors, ())):
            write(words.list_at(code, wanted), code.times(other_step, number), vector)

    words.call(source[0].code, "transpose", body, source[0].pointer, source[1], target[0].pointer, target[1])
