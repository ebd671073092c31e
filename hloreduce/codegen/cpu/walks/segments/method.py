"""What the methods for segments share."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from hloreduce.codegen.cpu.vectors.axes import Axis, axes_of
from hloreduce.codegen.cpu.vectors.measures import LANES, ceil_div
from hloreduce.codegen.cpu.vectors.memory import Memory
from hloreduce.codegen.cpu.vectors.pack import Pack, Point
from hloreduce.codegen.cpu.vectors.scalars import point_number
from hloreduce.codegen.cpu.walks.frame import Frame
from hloreduce.codegen.llvm.code import Code, Index, Var, Vars, as_var
from hloreduce.codegen.llvm.conversion import literal
from hloreduce.codegen.llvm.elementwise import emit_region
from hloreduce.codegen.sizes import divides, known, least
from hloreduce.ir.segments import Segments
from hloreduce.ir.types import I32, Kind


class Method(Frame):
    """A *slot* is the number of a segment."""

    def __init__(self, segments: Segments, code: Code) -> None:
        super().__init__(segments, code)
        self.segments, self.stage, self.count = segments, segments.stage, segments.count
        self.batch, self.updates, self.width = segments.extents
        self.batch_axes, self.update_axes, self.row_axes = (axes_of(segments.sizes, g) for g in segments.groups)
        self.lanes = int(least(LANES, 1 << (self.row_axes[-1].size - 1).bit_length()))
        self.state_bytes = sum(part.type.nbytes for part in self.stage.identity)
        #: How many vectors of updates each member of the batch has.
        self.vectors = self.updates // self.update_axes[-1].size * ceil_div(self.update_axes[-1].size, LANES)

    def combine(self, left: Vars, right: Vars) -> Vars:
        return emit_region(self.code, self.stage.combine, [*left, *right], left[0].type.lanes)

    def identity(self, lanes: int) -> Vars:
        return [literal(self.code, part, lanes) for part in self.stage.identity]

    def finish(self, result: Memory, pack: Pack, states: Sequence[Vars]) -> None:
        """The vectors of a pack may overlap, so all are read before any is written."""
        code, result = self.code, result.only(pack.mask)
        places = [pack.offsets(start, 1, 0) for start in pack.starts]
        operands = [result.load(offsets) for offsets in places]
        for offsets, state, operand in zip(places, states, operands, strict=True):
            result.store(emit_region(code, self.stage.finish, [*state, operand], pack.lanes)[0], offsets)

    def slot(self, segment: Var) -> Var:
        """Segments as i32, with `count` for all that do not exist."""
        code = self.code
        is_signed = self.segments.segment.returns[0].element.kind is Kind.SIGNED
        wide = code.resize(segment, "i64" if segment.type.bits > 32 else "i32", signed=is_signed)
        return code.resize(code.intrinsic("umin", wide, self.count), "i32")

    def slots(self, pack: Pack, point: Point) -> Var:
        return self.slot(self.reader.evaluate(self.segments.segment, [()], pack, point)[0][0])

    def new_list(self, length: int) -> list[Memory]:
        """Room for so many slots, and then for each part of as many states."""
        states = self.arrays(self.allocate(length * self.state_bytes), self.stage.map.returns, length)
        return [Memory(self.code, self.allocate(4 * length), I32), *states]

    def in_blocks(
        self, start: Index, stop: Index, size: int, values: Vars, body: Callable[[Index, Index, Vars], Vars]
    ) -> Vars:
        """`values = body(start, stop, values)` for each block of a range that is not empty."""
        code = self.code

        def one(current: Vars) -> tuple[Vars, Var]:
            end = code.intrinsic("umin", code.binary("add", current[0], size), as_var(stop))
            return [end, *body(current[0], end, current[1:])], code.compare("ne", end, as_var(stop))

        return code.repeat([as_var(start), *values], one)[1:]

    def vector_of_updates(self, member: Index, number: Index) -> tuple[Pack, Point, Index, Index]:
        """Its pack and point, the number of its first update, and how far it steps back to end with its axis."""
        code = self.code
        *outer, axis = self.update_axes
        pack = Pack(axis, min(LANES, axis.size), Axis(1), LANES)
        line, step = code.digits(number, [self.updates // axis.size, ceil_div(axis.size, LANES)])
        first = code.times(step, LANES)
        start = first if divides(LANES, axis.size) else code.at_most(first, axis.size - pack.count)
        point = (*point_number(code, self.batch_axes, member), *point_number(code, outer, line), (axis, start))
        back = 0 if start is first else code.add(first, code.times(start, -1))
        return pack, point, code.add(code.times(line, axis.size), start), back

    def vector_from(self, first: Index, axis: Axis, size: int, lanes: int) -> Pack:
        """A vector of the points from `first` on, which ends early at `size`."""
        code = self.code
        return Pack.up_to(code, axis, code.at_most(code.add(code.times(first, -1), size), lanes), lanes)

    def strips(self, values: Vars, body: Callable[[Pack, Point, Index, Index], Vars]) -> Vars:
        """`body(pack, point, line, first)` for each strip of a row. Returns what the last one does, like `values`."""
        code = self.code
        *outer, axis = self.row_axes
        vectors = 4 if len(self.stage.identity) == 1 else 1
        whole, rest = divmod(axis.size, vectors * LANES)

        def one_line(line: Index, values: Vars) -> Vars:
            def strip(pack: Pack, first: Index) -> Vars:
                return body(pack, (*point_number(code, outer, line), (axis, first)), line, first)

            def masked(number: Index, _: Vars) -> Vars:
                first = code.add(code.times(number, self.lanes), axis.size - rest)
                return strip(self.vector_from(first, axis, axis.size, self.lanes), first)

            if whole:
                full = Pack(axis, vectors * LANES, Axis(1), self.lanes)
                values = code.fold(0, whole, values, lambda n, _: strip(full, code.times(n, full.count)))
            if known(rest) is None:
                is_some, count = code.compare("ne", as_var(rest), 0), ceil_div(rest, self.lanes)
                return code.when(is_some, values, lambda before: code.fold(0, count, before, masked))
            return strip(Pack(axis, rest, Axis(1), self.lanes), axis.size - rest) if rest else values

        return code.fold(0, self.width // axis.size, values, one_line)


def regroup(values: Vars, count: int) -> list[Vars]:
    """The states of `count` vectors, from all their parts in a row."""
    size = len(values) // count
    return [values[start : start + size] for start in range(0, len(values), size)]
