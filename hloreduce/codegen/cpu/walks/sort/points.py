"""From the points of a sort to words, and from sorted words to the results."""

from __future__ import annotations

from collections.abc import Callable

from hloreduce.codegen.cpu.vectors import scalars
from hloreduce.codegen.cpu.vectors.axes import Axis
from hloreduce.codegen.cpu.vectors.measures import LANES, ceil_div
from hloreduce.codegen.cpu.vectors.memory import Memory
from hloreduce.codegen.cpu.vectors.pack import ONE_POINT, Pack, Point
from hloreduce.codegen.cpu.vectors.points import step_start
from hloreduce.codegen.cpu.walks.frame import Frame
from hloreduce.codegen.cpu.walks.select.ranks import list_lanes, tally, total_of
from hloreduce.codegen.cpu.walks.sort.coding import Bare, Placed
from hloreduce.codegen.cpu.walks.sort.schedule import kept_axes
from hloreduce.codegen.llvm.code import Code, Index, Type, Var, Vars, as_var, constant, vector
from hloreduce.codegen.llvm.conversion import register_scalar
from hloreduce.codegen.llvm.elementwise import emit_region
from hloreduce.ir.nodes import Op, Region
from hloreduce.ir.rewrite import cone
from hloreduce.ir.sort import Sort
from hloreduce.ir.types import I32
from hloreduce.ir.views import INDEX, View

NO_LANES = constant(Type("i1", LANES), 0)


class Points(Frame):
    """A `row` is the point at which one starts. A `scale` is what to take from a key and how far to shift it then."""

    def __init__(self, sort: Sort, coding: Bare | Placed, code: Code) -> None:
        super().__init__(sort, code)
        self.sort, self.coding, self.words, self.length = sort, coding, coding.words, sort.length
        self.axis, self.kept = Axis(sort.length, (sort.dimension,)), kept_axes(sort)
        self.along, self.view = Pack(self.axis, min(sort.length, LANES), Axis(1), LANES), View.row_major(sort.sizes)
        self.values = cone(sort.map, *sort.values)

    @property
    def has_ties(self) -> bool:
        return isinstance(self.coding, Bare) and bool(self.coding.ties.returns)

    def fold_along(self, start: Index, count: int, values: Vars, body: Callable[[Index, Vars], Vars]) -> Vars:
        """`body` for the first place of each vector of `count` places."""
        code, step = self.code, self.along.count

        def one_vector(number: Index, current: Vars) -> Vars:
            return body(code.add(start, step_start(code, count, step, number)), current)

        return code.fold(0, ceil_div(count, step), values, one_vector)

    def encode(self, pack: Pack, row: Point, place: Index, scale: Vars = ()) -> Vars:
        """The words of a vector of points, and the lanes whose values `mend` must put back."""
        code, coding, point = self.code, self.coding, (*row, (self.axis, place))
        if isinstance(coding, Bare):
            return self.reader.evaluate(coding.encode, [()], pack, point)[0]
        (key,) = self.reader.evaluate(coding.rounds[0].key, [()], pack, point)[0]
        places = code.splat(code.resize(as_var(place), self.words.scalar), LANES)
        places = code.binary("add", places, vector(self.words.scalar, range(LANES))) if pack is self.along else places
        return [self.join(key, places, scale), NO_LANES]

    def join(self, key: Var, places: Var, scale: Vars) -> Var:
        assert isinstance(self.coding, Placed)
        code = self.code
        for opcode, amount in zip(("sub", "lshr"), scale, strict=False):
            key = code.binary(opcode, key, amount if amount.type.lanes else code.splat(amount, key.type.lanes))
        word = code.binary("or", code.binary("shl", key, self.coding.place_bits), self._in_order_of_ties(places))
        return code.binary("add", word, self.words.least)

    def places_of(self, words: Var) -> Var:
        """The limit holds the lanes that have no word within the row."""
        assert isinstance(self.coding, Placed)
        given = self.code.binary("and", words, (1 << self.coding.place_bits) - 1)
        return self._in_order_of_ties(self.code.intrinsic("umin", given, self.length - 1))

    def _in_order_of_ties(self, places: Var) -> Var:
        return self.code.binary("sub", constant(places.type, self.length - 1), places) if self.sort.reverse else places

    def decode(self, words: Var, row: Point, across: Pack | None = None) -> Vars:
        """The values of some words of a row, or of one word for each row of a pack."""
        if isinstance(self.coding, Bare):
            return emit_region(self.code, self.coding.decode, [words], LANES)
        return self.at_places(self.values, row, self.places_of(words), across)

    def at_places(self, region: Region, row: Point, places: Var, across: Pack | None = None) -> Vars:
        code, lanes = self.code, places.type.lanes

        def read(op: Op) -> Var:
            view, scalar = View.of(op), register_scalar(op.result.element) if op.name == INDEX else "i64"
            offsets = vector(scalar, (each or 0 for each in (across.view_offsets(0, view) if across else [0] * lanes)))
            moves = code.binary("add", code.binary("mul", code.resize(places, scalar), self.axis.stride(view)), offsets)
            start = code.add(*self.reader.locate(view, row))
            if op.name == INDEX:
                return code.binary("add", moves, code.splat(code.resize(as_var(start), scalar), lanes))
            return self.reader.sources[op.operands[0]].at(start).gather(moves)

        return emit_region(code, region, (), lanes, read)

    def put(self, values: Vars, pack: Pack, row: Point, place: Index) -> None:
        for result, value in zip(self.results, values, strict=True):
            self.reader.store(result, self.view, value, pack, 0, (*row, (self.axis, place)))

    def mend(self, row: Point, spare: Memory) -> None:
        """Write the values that share a key with others over what their words gave. `spare` has room for a row."""
        assert isinstance(self.coding, Bare)
        code, step, listed = self.code, self.along.count, Memory(self.code, spare.pointer, I32)

        def one_key(tie: Var) -> None:
            def one_vector(number: Index, values: Vars) -> Vars:
                place = step_start(code, self.length, step, number)
                words, _ = self.encode(self.along, row, place)
                is_old = code.lanes_below(code.add(code.times(number, step), code.times(place, -1)), LANES)
                is_new = code.binary("xor", is_old, code.lanes_below(step, LANES))
                is_tie, is_less = (code.binary("and", is_new, code.compare(p, words, tie)) for p in ("eq", "slt"))
                return [list_lanes(listed, values[0], is_tie, place), tally(code, values[1], is_less)]

            zeros = [as_var(0), constant(Type("i32", LANES), 0)]
            count, less = code.fold(0, ceil_div(self.length, step), zeros, one_vector)
            first = total_of(code, less)

            def one_value(number: Index) -> None:
                entry = code.add(count, code.add(code.times(number, -1), -1)) if self.sort.reverse else number
                point = (*row, (self.axis, code.resize(scalars.read(listed, entry), "i64")))
                self.put(scalars.at_point(self.reader, self.values, point), ONE_POINT, row, code.add(first, number))

            code.only_if(code.compare("ne", count, 0), lambda: code.each(0, count, one_value))

        ties = emit_region(code, self.coding.ties, (), LANES)

        def turn(number: Index) -> None:
            tie = ties[0]
            for other, each in enumerate(ties[1:], 1):
                tie = code.select(code.compare("eq", as_var(number), other), each, tie)
            one_key(tie)

        code.each(0, len(ties), turn)
