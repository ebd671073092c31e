"""Sorting a list of words of any length in place, a vector at a time.

A part of the list carries bounds on its words. It is done when they meet, and once pivots from samples have had their
share of the depth, the pivot is the middle of the bounds. So no order of the words costs more than a pass for each bit.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

from hloreduce.codegen.cpu.ordering.networks import MOST_VECTORS, sort_window, window
from hloreduce.codegen.cpu.ordering.words import Words
from hloreduce.codegen.cpu.vectors import scalars
from hloreduce.codegen.cpu.vectors.memory import Memory
from hloreduce.codegen.cpu.vectors.scalars import read, write
from hloreduce.codegen.llvm.code import I64, POINTER, Code, Index, Type, Var, Vars, as_var, constant

MARGIN = 256  # words after a list that may be read
_IN_STEP = 4  # vectors that are read from one end of a part before the end is chosen again
_GOLDEN = 0x9E3779B9  # multiples of it spread evenly, and fall in step with no period of the input


@dataclass(frozen=True)
class Quicksort:
    words: Words

    def sort(self, entries: Memory, count: Index) -> None:
        self.words.call(entries.code, "list", self._list, entries.pointer, count)

    def halve(self, entries: Memory, count: Var, low_bits: int) -> Var:
        """Put the lesser half of the words first, about, and count them. None are parted by their `low_bits` alone."""
        code, size = entries.code, window(self.words, entries.code.traits)

        def split(_: Vars) -> Vars:
            sample = self.words.list_at(code, code.allocate(size * self.words.nbytes))
            code.each(0, size, lambda number: write(sample, number, _draw(entries, count, number)))
            sort_window(self.words, sample, size)
            return [self._split(entries, count, code.binary("or", read(sample, size // 2), (1 << low_bits) - 1))]

        def long(_: Vars) -> Vars:
            return code.when(self._falls(entries, count), [count if low_bits else code.binary("lshr", count, 1)], split)

        return code.when(code.compare("ugt", count, size), [count], long)[0]

    def _falls(self, entries: Memory, count: Var) -> Var:
        """Whether any word of a long list is above the next. The search stops at the first."""
        code, lanes = entries.code, self.words.lanes(entries.code.traits)
        last = code.binary("sub", count, lanes + 1)

        def look(values: Vars) -> tuple[Vars, Var]:
            here = entries.at(code.intrinsic("umin", values[0], last))
            falls = code.any_lane(code.compare("sgt", here.load(range(lanes)), here.at(1).load(range(lanes))))
            goes_on = code.select(falls, 0, code.compare("ult", values[0], last))
            return [code.binary("add", values[0], lanes), falls], goes_on

        return code.repeat([as_var(0), constant(Type("i1"), 0)], look)[1]

    def _list(self, code: Code, pointer: Var, count: Var) -> None:
        words, entries = self.words, self.words.list_at(code, pointer)
        lanes, size = words.lanes(code.traits), window(words, code.traits)

        def short() -> None:
            copy = words.list_at(code, code.allocate(size * words.nbytes))
            rounded = code.binary("lshr", as_var(-1), leading_zeros(code, code.binary("sub", count, 1)))
            vectors = code.add(code.intrinsic("umax", code.binary("udiv", rounded, lanes), 1), 1)

            def move(number: Index, *, back: bool) -> None:
                start = code.times(number, lanes)
                exists = code.lanes_below(code.binary("sub", count, start), lanes)
                if back:
                    entries.at(start).only(exists).store(copy.at(start).load(range(lanes)), range(lanes))
                else:
                    write(copy, start, code.select(exists, entries.at(start).load(range(lanes)), words.padding(lanes)))

            code.each(0, vectors, partial(move, back=False))
            self._finish(copy, count, copy.at(size).pointer)
            code.each(0, vectors, partial(move, back=True))

        def long() -> None:
            bounds = (constant(Type(words.scalar), bound) for bound in (words.least, words.greatest))
            depth = code.times(code.binary("sub", as_var(64), leading_zeros(code, count)), 2)
            words.call(code, "part", self._part, pointer, count, *bounds, depth, entries.at(count).pointer)

        code.only_if(code.compare("ult", code.binary("sub", count, 2), size - 2), short)
        code.only_if(code.compare("uge", count, size), lambda: code.only_if(self._falls(entries, count), long))

    def _part(self, code: Code, pointer: Var, count: Var, low: Var, high: Var, depth: Var, end: Var) -> None:
        words, size = self.words, window(self.words, code.traits)

        def is_long(values: Vars) -> Var:
            return code.binary("and", code.compare("ugt", values[1], size), code.compare("ne", values[2], high))

        def cut(values: Vars) -> Vars:
            pointer, count, low, depth = values
            entries, depth = words.list_at(code, pointer), code.binary("sub", depth, 1)
            drawn = [_draw(entries, count, number) for number in range(9)]
            typical = _median(code, *(_median(code, *drawn[first::3]) for first in range(3)))
            middle = code.binary("add", low, code.binary("lshr", code.binary("sub", high, low), 1))
            below_high = code.intrinsic("smin", typical, code.binary("sub", high, 1))
            pivot = code.select(code.compare("slt", depth, 0), middle, below_high)
            left = self._split(entries, count, pivot)
            words.call(code, "part", self._part, pointer, left, low, pivot, depth, end)
            return [entries.at(left).pointer, code.binary("sub", count, left), code.binary("add", pivot, 1), depth]

        pointer, count, low, _ = scalars.loop_while(code, [pointer, count, low, depth], is_long, cut)
        code.only_if(code.compare("ne", low, high), lambda: self._finish(words.list_at(code, pointer), count, end))

    def _finish(self, entries: Memory, count: Var, end: Var) -> None:
        """Sort a window that holds the part and stops at `end`. Its other words are in order with those of the part."""
        code, lanes, shorter = entries.code, self.words.lanes(entries.code.traits), 1
        for size in (lanes << shift for shift in range(1, MOST_VECTORS.bit_length())):
            last = code.offset(end, self.words.scalar, -size)
            start = self.words.list_at(
                code, code.select(code.compare("ult", last, entries.pointer), last, entries.pointer)
            )
            fits = code.compare("ult", code.binary("sub", count, shorter + 1), size - shorter)
            code.only_if(fits, partial(sort_window, self.words, start, size))
            shorter = size

    def _split(self, entries: Memory, count: Var, pivot: Var) -> Var:
        """Put the words up to `pivot` first, and count them. There are more words than a window has."""
        return self.words.call(entries.code, "split", self._split_body, entries.pointer, count, pivot, result=I64)

    def _split_body(self, code: Code, pointer: Var, count: Var, pivot: Var) -> Var:
        """Taking a block from each end makes room to write in. Each later one comes from the end that has less.

        A block is dealt out only after the next has been read, so that no load waits for the last block's counts.
        """
        entries, lanes = self.words.list_at(code, pointer), self.words.lanes(code.traits)
        block, pivots = _IN_STEP * lanes, code.splat(pivot, lanes)
        aside = self.words.list_at(code, code.allocate(3 * block * self.words.nbytes))

        def read_block(start: Index) -> Vars:
            return [entries.at(start).at(offset).load(range(lanes)) for offset in range(0, block, lanes)]

        def set_aside(number: int, vectors: Vars) -> None:
            for offset, vector in zip(range(0, block, lanes), vectors, strict=True):
                write(aside, number * block + offset, vector)

        def deal(ends: Vars, vector: Var, given: Var | None = None) -> Vars:
            """Both ends get the whole vector, and move on by their share of its first `given` lanes."""
            is_above = code.compare("sgt", vector, pivots)
            is_above = code.binary("and", is_above, code.lanes_below(given, lanes)) if given else is_above
            parted, above = _parted(code, vector, is_above), code.intrinsic("ctpop", scalars.bits_of(code, is_above))
            write(entries, ends[0], parted)
            write(entries.at(-lanes), ends[1], parted)
            return [
                code.binary("sub", code.binary("add", ends[0], given or lanes), above),
                code.binary("sub", ends[1], above),
            ]

        def one_block(_: Index, values: Vars) -> Vars:
            first, last, *ends = values[:4]
            from_left, lower = (
                code.compare("ule", code.binary("sub", first, ends[0]), block),
                code.binary("sub", last, block),
            )
            following = read_block(code.select(from_left, first, lower))
            for vector in values[4:]:
                ends = list(deal(ends, vector))
            unread = (
                code.select(from_left, code.binary("add", first, block), first),
                code.select(from_left, last, lower),
            )
            return [*unread, *ends, *following]

        set_aside(0, read_block(last := code.binary("sub", count, block)))
        start = [as_var(block), last, as_var(0), count, *read_block(0)]
        first, _, left, right, *held = code.fold(2, code.divide(count, block), start, one_block)
        set_aside(1, held)
        set_aside(2, read_block(first))
        whole = code.add(code.divide(code.binary("urem", count, block), lanes), 2 * _IN_STEP)

        def vector(number: Index) -> Var:
            return aside.at(code.times(number, lanes)).load(range(lanes))

        ends = list(deal([left, right], vector(whole), code.binary("urem", count, lanes)))
        return code.fold(0, whole, ends, lambda number, current: deal(current, vector(number)))[0]


def _parted(code: Code, vector: Var, is_above: Var) -> Var:
    """The other lanes in their order, and then those of the mask."""
    type_, lanes = vector.type, vector.type.lanes
    if lanes > 8:
        compress = partial(code.call, type_, f"llvm.experimental.vector.compress.{type_.suffix}", vector)
        above = compress(is_above, Var(type_, "poison"))
        return compress(code.binary("xor", is_above, 1), code.shuffle(above, above, range(lanes)[::-1]))
    # A table has the order for each mask, in the units of the one instruction that permutes a vector of this size.
    units = Type("i8", 16) if code.traits.vector_bytes == 16 else Type(f"i{code.traits.vector_bytes}", 8)
    each, name = units.lanes // lanes, f"@sort.orders{lanes}"
    orders = (sorted(range(units.lanes), key=lambda unit: mask >> unit // each & 1) for mask in range(1 << lanes))
    table = "".join(f"\\{unit:02x}" for order in orders for unit in order)
    code.declarations.add(f'{name} = private constant [{units.lanes << lanes} x i8] c"{table}"')
    row = code.offset(Var(POINTER, name), "i8", code.times(scalars.bits_of(code, is_above), units.lanes))
    order = code.resize(code.effect(units.of("i8"), f"load {units.of('i8')}, {row}, align 1"), units.scalar)
    source, result, unit = code.effect(units, f"bitcast {vector} to {units}"), Var(units, "poison"), Type(units.scalar)
    for lane in range(units.lanes):
        item = code.effect(unit, f"extractelement {source}, {code.effect(unit, f'extractelement {order}, i32 {lane}')}")
        result = code.effect(units, f"insertelement {result}, {item}, i32 {lane}")
    return code.effect(type_, f"bitcast {result} to {type_}")


def _draw(entries: Memory, count: Var, number: Index) -> Var:
    code, turns = entries.code, entries.code.times(entries.code.add(number, 1), _GOLDEN)
    fraction = code.binary("urem", turns, 1 << 32) if isinstance(turns, Var) else turns % (1 << 32)
    return read(entries, code.binary("lshr", code.binary("mul", count, fraction), 32))


def _median(code: Code, a: Var, b: Var, c: Var) -> Var:
    return code.intrinsic("smax", code.intrinsic("smin", a, b), code.intrinsic("smin", code.intrinsic("smax", a, b), c))


def leading_zeros(code: Code, number: Var) -> Var:
    return code.intrinsic("ctlz", number, constant(Type("i1"), 0))
