"""Tensors while a loop is being written: small ones element by element in registers, and large ones in memory.

A small tensor is an array of *places*, each a source and a position in it. So an op that only moves elements costs
nothing, and the op that reads them has them shuffled into its vectors.
"""

from __future__ import annotations

import hashlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from hloreduce.codegen.cpu.vectors.measures import in_lines
from hloreduce.codegen.cpu.walks.walk import SCRATCH
from hloreduce.codegen.llvm.code import I32, POINTER, VOID, Code, Index, Type, Var, Vars, global_data, vector
from hloreduce.codegen.llvm.conversion import literal, memory_scalar, register_scalar
from hloreduce.ir.attributes import Dense
from hloreduce.ir.types import I1, Array, ElementType, TensorType

MOST_ELEMENTS = 1 << 16  # of a tensor that an op reads or computes whole
_POSITIONS = 1 << 44  # a place is its source's number times this, plus its position
_MOST_HOISTED = 10  # vectors of one source that stay in registers from turn to turn
_MOST_UNROLLED = 4  # vectors of a copy or a fill


class Unfit(Exception):
    """Says why no code is made."""


class Small(NamedTuple):
    places: Array
    element: ElementType

    def moved(self, move: Callable[[Array], Array]) -> Small:
        return Small(np.asarray(move(self.places)), self.element)

    def at(self, index: Any) -> Small:
        return self.moved(lambda places: places[index])


class Stored(NamedTuple):
    """A row-major array. What is read from a `mutable` one is loaded at once, since it may be overwritten."""

    pointer: Var
    type: TensorType
    mutable: bool


Tensor: TypeAlias = Small | Stored


class _Span(NamedTuple):
    """Memory of which `extent` elements may be read."""

    pointer: Var
    extent: int
    mutable: bool


#: A register, and for each lane that it gives to a vector, its own lane.
_Piece: TypeAlias = tuple[Var, dict[int, int]]


def compact(arrays: Sequence[Array]) -> list[Array]:
    """The arrays in one shape, with a single element along each axis on which all of them only repeat."""
    arrays = np.broadcast_arrays(*arrays) if len({each.shape for each in arrays}) > 1 else arrays
    cut = [slice(None if any(steps) else 1) for steps in zip(*(each.strides for each in arrays), strict=True)]
    return [each[(*cut, ...)] for each in arrays]


def bounded(size: int) -> int:
    if size > MOST_ELEMENTS:
        raise Unfit(f"it works on {size} elements at once")
    return size


class Tensors:
    """The sources of one function's small tensors, and its scratch memory. A full vector has `lanes` elements."""

    def __init__(self, code: Code, lanes: int, most_instructions: int) -> None:
        self.code, self.lanes, self.scratch_bytes = code, lanes, 0
        self._most_instructions = most_instructions
        self._sources: list[Var | _Span | Array] = []

    def _source(self, source: Var | _Span | Array) -> int:
        if self.code.instructions > self._most_instructions:
            raise Unfit("its tensors are too large to unroll")
        self._sources.append(source)
        return (len(self._sources) - 1) * _POSITIONS

    def _origins(self, x: Small) -> list[Var | _Span | Array]:
        return [self._sources[number] for number in np.unique(compact([x.places])[0] // _POSITIONS).tolist()]

    def constant(self, array: Array, element: ElementType) -> Small:
        (own,) = compact([array])
        places = self._source(own.astype(element.dtype).ravel()) + np.arange(bounded(own.size)).reshape(own.shape)
        return Small(np.broadcast_to(places, array.shape), element)

    def known(self, x: Tensor) -> Array | None:
        """Its elements, if all are constants."""
        if isinstance(x, Stored) or not isinstance(self._sources[x.places.flat[0] // _POSITIONS], np.ndarray):
            return None
        numbers, positions = np.divmod(compact([x.places])[0].ravel(), _POSITIONS)
        elements = np.empty(numbers.shape, x.element.dtype)
        for number in np.unique(numbers).tolist():
            if not isinstance(source := self._sources[number], np.ndarray):
                return None
            elements[numbers == number] = source[positions[numbers == number]]
        return np.broadcast_to(elements.reshape(compact([x.places])[0].shape), x.places.shape)

    def of_vectors(self, vectors: Vars, shape: tuple[int, ...], element: ElementType) -> Small:
        """The inverse of `vectors`."""
        starts = np.array([self._source(each) for each in vectors])
        places = (starts[:, None] + np.arange(self.lanes)).ravel()[: int(np.prod(shape))]
        return Small(places.reshape(shape), element)

    def vectors(self, x: Small) -> list[Var]:
        """The elements in row-major order. The last vector may be shorter, or a scalar."""
        places = x.places.reshape(bounded(x.places.size)).tolist()
        return [self._vector(places[at : at + self.lanes], x.element) for at in range(0, len(places), self.lanes)]

    def small(self, x: Tensor) -> Small:
        return x if isinstance(x, Small) else self.read(x, 0, np.arange(bounded(x.type.size)).reshape(x.type.shape))

    def read(self, x: Stored, start: Index, positions: Array) -> Small:
        """The elements at `start + positions`. All of them, and all from `start` on between them, must exist."""
        (own,), element = compact([positions]), x.type.element
        span = _Span(self._address(x.pointer, element, start), int(own.max()) + 1, x.mutable)
        found = Small(np.asarray(self._source(span) + own), element)
        found = self.of_vectors(self.vectors(found), own.shape, element) if x.mutable else found
        return found.moved(lambda places: np.broadcast_to(places, positions.shape))

    def write(self, x: Small, target: Stored, start: Index, positions: Array) -> None:
        """The inverse of `read`."""
        scalar, positions = memory_scalar(x.element), positions.ravel()
        pointer, places = self.code.offset(target.pointer, scalar, start), x.places.ravel().tolist()
        breaks = [0, *(np.flatnonzero(np.diff(positions) != 1) + 1).tolist(), len(places)]
        for first, stop in itertools.pairwise(breaks):
            for at in range(first, stop, self.lanes):
                run = places[at : min(stop, at + self.lanes)]
                value = self._vector(run, x.element)
                value = self.code.part(value, 0, len(run)) if value.type.lanes else value
                self._store(value, self.code.offset(pointer, scalar, int(positions[at])))

    def allocate(self, type_: TensorType) -> Stored:
        """Memory that nothing else in the function uses."""
        with self.code.outside(0):
            pointer = self.code.offset(SCRATCH, "i8", self.scratch_bytes)
        self.scratch_bytes += in_lines(type_.nbytes)
        return Stored(pointer, type_, mutable=True)

    def assign(self, target: Stored, x: Tensor) -> None:
        """If `x` is in memory, it is either the target itself or apart from it."""
        code, size, element = self.code, target.type.size, target.type.element
        if isinstance(x, Stored):

            def copy(at: Index, count: int) -> Var:
                return self._load(code.offset(x.pointer, memory_scalar(element), at), element, count, hoists=False)

            if x.pointer != target.pointer:
                code.only_if(code.compare("ne", x.pointer, target.pointer), lambda: self._fill(target, copy))
        elif size > _MOST_UNROLLED * self.lanes and compact([x.places])[0].size == 1:
            self._fill(target, lambda _, count: self._vector([int(x.places.flat[0])] * count, element))
        else:
            self.write(x, target, 0, np.arange(bounded(size)))

    def stored(self, x: Tensor) -> Stored:
        """`x` in memory, to be read. It is put there outside every loop that it does not depend on."""
        if isinstance(x, Stored):
            return x
        type_ = TensorType(x.places.shape, x.element)
        bounded(type_.size)
        if (elements := self.known(x)) is not None:
            return Stored(self._data(elements), type_, mutable=False)

        def spill() -> Var:
            self.assign(target := self.allocate(type_), x)
            return target.pointer

        return Stored(self._once(x, spill), type_, mutable=False)

    def packed(self, x: Small) -> Small:
        """`x`, copied into its order before the loop if it lies scattered in memory that no turn changes."""
        if bounded(x.places.size) <= _MOST_UNROLLED * self.lanes:
            return x
        (span, *others), code, scalar = self._origins(x), self.code, memory_scalar(x.element)
        if others or not isinstance(span, _Span) or not code.is_invariant(span.pointer):
            return x
        positions = x.places.ravel() % _POSITIONS
        if np.count_nonzero(np.diff(positions) >> 1) * self.lanes < 2 * positions.size or span.extent >= 2**31:
            return x

        def pack() -> Var:
            table, target = self._data(positions.astype(np.int32)), self.allocate(type_)

            def one(at: Index) -> None:
                position = code.effect(I32, f"load i32, {code.offset(table, 'i32', at)}")
                value = self._load(code.offset(span.pointer, scalar, position), x.element, 1, hoists=False)
                self._store(value, code.offset(target.pointer, scalar, at))

            code.each(0, positions.size, one)
            return target.pointer

        type_ = TensorType(x.places.shape, x.element)
        return self.small(Stored(self._once(x, pack), type_, mutable=False))

    def _once(self, x: Small, make: Callable[[], Var]) -> Var:
        origins = (each.pointer if isinstance(each, _Span) else each for each in self._origins(x))
        key = hashlib.sha256(np.ascontiguousarray(x.places).tobytes()).hexdigest()
        return self.code.once(key, make, *(each for each in origins if isinstance(each, Var)))

    def _data(self, elements: Array) -> Var:
        data = np.ascontiguousarray(elements).tobytes()
        address = Var(POINTER, f"@data.{hashlib.sha256(data).hexdigest()[:24]}")
        self.code.declarations.add(global_data(address, data))
        return address

    def _fill(self, target: Stored, values: Callable[[Index, int], Var]) -> None:
        """`values` gives so many elements from a position on. The last vector overlaps the one before it."""
        code, size, scalar = self.code, target.type.size, memory_scalar(target.type.element)
        count = min(size, self.lanes)

        def one(number: Index) -> None:
            at = code.at_most(code.times(number, count), size - count)
            self._store(values(at, count), code.offset(target.pointer, scalar, at))

        code.each(0, -(-size // count), one)

    def _address(self, pointer: Var, element: ElementType, position: Index) -> Var:
        """To load from. It is as deep as `pointer`, so that no load leaves the loop that fills the memory."""
        address = self.code.offset(pointer, memory_scalar(element), position)
        return address._replace(depth=max(address.depth, pointer.depth))

    def _load(self, pointer: Var, element: ElementType, count: int, *, hoists: bool) -> Var:
        type_ = Type(memory_scalar(element), count if count > 1 else 0)
        text = f"load {type_}, {pointer}, align 1"
        value = self.code.pure(type_, text, pointer) if hoists else self.code.effect(type_, text)
        return self.code.compare("ne", value, 0) if element == I1 else value

    def _store(self, value: Var, pointer: Var) -> None:
        value = self.code.cast("zext", value, "i8") if value.type.scalar == "i1" else value
        self.code.effect(VOID, f"store {value}, {pointer}, align 1")

    def _vector(self, places: list[int], element: ElementType) -> Var:
        """A power of two of lanes. The spare ones hold real values too, since a function may branch on any lane."""
        count, (number, position) = len(places), divmod(places[0], _POSITIONS)
        width, first = 1 << (count - 1).bit_length(), self._sources[number]
        is_run = position == 0 and places == list(range(places[0], places[0] + count))
        if is_run and isinstance(first, Var) and first.type.lanes == width * (width > 1):
            return first
        wanted: dict[int, dict[int, int]] = {}
        for lane, place in enumerate(places + places[-1:] * (width - count)):
            wanted.setdefault(place // _POSITIONS, {})[lane] = place % _POSITIONS
        pieces = [piece for each, lanes in wanted.items() for piece in self._pieces(each, lanes, element, width)]
        if width > 1:
            return self._blend(pieces, width)
        value, lanes = pieces[0]
        return self.code.lane(value, lanes[0]) if value.type.lanes else value

    def _pieces(self, number: int, lanes: dict[int, int], element: ElementType, width: int) -> Iterator[_Piece]:
        source = self._sources[number]
        if isinstance(source, Var):
            yield source, lanes
        elif isinstance(source, _Span):
            hoists = not source.mutable and source.extent <= _MOST_HOISTED * self.lanes
            while lanes:
                low = min(lanes.values())
                near = {lane: at for lane, at in lanes.items() if at < low + self.lanes}
                count = min(1 << (max(near.values()) - low).bit_length(), source.extent)
                low = min(low, source.extent - count)
                pointer = self._address(source.pointer, element, low)
                yield self._load(pointer, element, count, hoists=hoists), {lane: at - low for lane, at in near.items()}
                lanes = {lane: at for lane, at in lanes.items() if lane not in near}
        else:
            elements = source[[lanes.get(lane, next(iter(lanes.values()))) for lane in range(width)]]
            bits = elements.view(f"u{element.dtype.itemsize}").tolist()
            if len(set(bits)) == 1:
                value = literal(self.code, Dense.of(elements[0, ...], element), width * (width > 1))
            else:
                value = self.code.cast("bitcast", vector(f"i{element.bits}", bits), register_scalar(element))
            yield value, {lane: lane for lane in lanes}

    def _blend(self, pieces: Sequence[_Piece], width: int) -> Var:
        code, in_place = self.code, {lane: lane for lane in range(width)}

        def placed(value: Var, lanes: dict[int, int]) -> _Piece:
            own = {lane: lane for lane in lanes}
            if not value.type.lanes:
                return code.splat(value, width), own
            if value.type.lanes != width or lanes != own:
                value = code.shuffle(value, value, [*map(lanes.get, in_place)])
            return value, own

        def both(left: _Piece, right: _Piece) -> _Piece:
            if left[0].type != right[0].type or not left[0].type.lanes:
                left, right = (x if x[0].type.lanes == width else placed(*x) for x in (left, right))
            lanes = left[1] | {lane: at + left[0].type.lanes for lane, at in right[1].items()}
            return code.shuffle(left[0], right[0], [*map(lanes.get, in_place)]), {lane: lane for lane in lanes}

        while len(pieces) > 1:
            pieces = [*map(both, pieces[::2], pieces[1::2]), *pieces[len(pieces) & ~1 :]]
        return placed(*pieces[0])[0]
