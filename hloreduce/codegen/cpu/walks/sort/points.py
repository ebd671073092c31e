"""From the points of a sort to words, and from sorted words to the results."""

from __future__ import annotations

from collections.abc import Callable

from hloreduce.codegen.cpu.vectors.axes import Axis
from hloreduce.codegen.cpu.vectors.measures import LANES, ceil_div
from hloreduce.codegen.cpu.vectors.pack import Pack, Point
from hloreduce.codegen.cpu.vectors.points import step_start
from hloreduce.codegen.cpu.walks.frame import Frame
from hloreduce.codegen.cpu.walks.sort.coding import Bare, Placed
from hloreduce.codegen.cpu.walks.sort.schedule import kept_axes
from hloreduce.codegen.llvm.code import Code, Index, Type, Var, Vars, as_var, constant, vector
from hloreduce.codegen.llvm.conversion import register_scalar
from hloreduce.codegen.llvm.elementwise import emit_region
from hloreduce.ir.nodes import Op, Region
from hloreduce.ir.rewrite import cone
from hloreduce.ir.sort import Sort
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
    def tie_count(self) -> int:
        """How many words stand for several values."""
        return len(self.coding.ties.returns) if isinstance(self.coding, Bare) else 0

    def fold_along(self, start: Index, count: int, values: Vars, body: Callable[[Index, Vars], Vars]) -> Vars:
        """`body` for the first place of each vector of `count` places."""
        code, step = self.code, self.along.count

        def one_vector(number: Index, current: Vars) -> Vars:
            return body(code.add(start, step_start(code, count, step, number)), current)

        return code.fold(0, ceil_div(count, step), values, one_vector)

    def encode(self, pack: Pack, row: Point, place: Index, scale: Vars = ()) -> Vars:
        """The words of a vector of points, and the lanes whose values those lose."""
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
