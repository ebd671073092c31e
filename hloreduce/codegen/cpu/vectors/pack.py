"""A pack of vectors laid over points of a reduction, and the scalar regions evaluated on it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeAlias

from hloreduce.codegen.cpu.vectors.axes import Axis, views_in
from hloreduce.codegen.cpu.vectors.measures import LINE_BYTES, UNCACHED_BYTES
from hloreduce.codegen.cpu.vectors.memory import Memory, Offsets
from hloreduce.codegen.llvm.code import Code, Index, Var, Vars, as_var, vector
from hloreduce.codegen.llvm.conversion import register_scalar
from hloreduce.codegen.llvm.elementwise import emit_region
from hloreduce.ir.indexing import LOOKUP
from hloreduce.ir.nodes import Op, Region, Value
from hloreduce.ir.rewrite import cone
from hloreduce.ir.types import Kind
from hloreduce.ir.views import INDEX, LOAD, View

#: A point, as moves along axes, the outermost loop's first.
Point: TypeAlias = tuple[tuple[Axis, Index], ...]


@dataclass(frozen=True)
class Pack:
    """`count` points of `axis`, each with all points of `inner`, in row-major order over vectors of `lanes`.

    The last vector steps back so as to end with the last point. Only a lone vector can have lanes to spare.
    """

    axis: Axis
    count: int
    inner: Axis
    lanes: int

    @property
    def size(self) -> int:
        return self.count * self.inner.size

    @property
    def starts(self) -> list[int]:
        """The number of each vector's first lane."""
        return [max(0, min(start, self.size - self.lanes)) for start in range(0, self.size, self.lanes)]

    def offsets(self, start: int, axis_stride: int, inner_stride: int) -> Offsets:
        places = (divmod(lane, self.inner.size) for lane in range(start, start + self.lanes))
        return [major * axis_stride + minor * inner_stride if major < self.count else None for major, minor in places]

    def view_offsets(self, start: int, view: View) -> Offsets:
        return self.offsets(start, self.axis.stride(view), self.inner.stride(view))

    def extent(self, view: View) -> int:
        """The offset of the last lane."""
        return (self.count - 1) * self.axis.stride(view) + (self.inner.size - 1) * self.inner.stride(view)


ONE_POINT = Pack(Axis(1), 1, Axis(1), 1)


@dataclass(frozen=True)
class Reader:
    """Evaluates regions that load from `sources`. Each of the `saved` scalars is also stored, through a view."""

    code: Code
    sources: Mapping[Value, Memory]
    saved: Mapping[Value, tuple[Memory, View]] = field(default_factory=dict)

    def locate(self, view: View, point: Point) -> tuple[Index, int]:
        """The value of `view` at `point`, as a part that varies and a part that is known."""
        moving: Index = 0
        fixed = view.offset
        for axis, index in point:
            if isinstance(index, int):
                fixed += index * axis.stride(view)
            else:
                moving = self.code.add(moving, self.code.times(index, axis.stride(view)))
        return moving, fixed

    def memory(self, memory: Memory, view: View, point: Point) -> Memory:
        moving, fixed = self.locate(view, point)
        return memory.at(moving).at(fixed)

    def evaluate(
        self, region: Region, arguments: Sequence[Vars], pack: Pack, point: Point, turn: tuple[Axis, int] | None = None
    ) -> list[Vars]:
        """What `region` returns for each vector of `pack`.

        `turn` is a further move along an axis that is unrolled, so that its turns can share their loads.
        """
        saved = [op.result for op in region.ops if op.result in self.saved]
        whole, results = replace(region, returns=(*saved, *region.returns)), []
        lookups = [op for op in region.ops if op.name == LOOKUP]
        for start, values in zip(pack.starts, arguments, strict=True):
            known = {op.result: self._look_up(region, op, pack, start, point, turn) for op in lookups}
            read = partial(self._read, pack, start, point, turn)
            returned = emit_region(self.code, whole, values, pack.lanes, read, known)
            for value, vector_ in zip(saved, returned, strict=False):
                self.store(*self.saved[value], vector_, pack, start, point)
            results.append(returned[len(saved) :])
        return results

    def prefetch(self, region: Region, pack: Pack, point: Point) -> None:
        """Ask for what `region` would load from large tensors at a pack. Only with a lookup must that exist."""
        for op in region.ops:
            if op.name in (LOAD, LOOKUP) and op.operands[0].tensor.nbytes >= UNCACHED_BYTES:
                memory, line = self.sources[op.operands[0]], LINE_BYTES // op.result.tensor.nbytes
                view = View.of(op if op.name == LOAD else region.producers()[op.operands[2]])
                if op.name == LOOKUP:
                    memory = memory.at(self.code.first_lane(self._row(region, op, ONE_POINT, 0, point, None)))
                for offset in range(0, pack.extent(view) + 1, line) if pack.extent(view) < 8 * pack.size else ():
                    self.memory(memory, view, point).prefetch(offset, level=1)

    def store(self, memory: Memory, view: View, value: Var, pack: Pack, start: int, point: Point) -> None:
        self.memory(memory, view, point).store(value, pack.view_offsets(start, view))

    def _row(self, region: Region, op: Op, pack: Pack, start: int, point: Point, turn: tuple[Axis, int] | None) -> Var:
        """Where the rows of a lookup start."""
        code = self.code
        (row,) = emit_region(
            code, cone(region, op.operands[1]), (), pack.lanes, partial(self._read, pack, start, point, turn)
        )
        row = code.intrinsic("smax", row, 0) if op.operands[1].element.kind is Kind.SIGNED else row
        return code.binary(
            "mul", code.intrinsic("umin", code.resize(row, "i64"), op.attributes["last"]), op.attributes["step"]
        )

    def _look_up(
        self, region: Region, op: Op, pack: Pack, start: int, point: Point, turn: tuple[Axis, int] | None
    ) -> Var:
        """Lanes that share their row are a plain load from it."""
        table, column = self.sources[op.operands[0]], region.producers()[op.operands[2]]
        if any(pack.extent(view) for view in views_in([cone(region, op.operands[1])])):
            rows = self._row(region, op, pack, start, point, turn)
            return table.gather(self.code.binary("add", rows, self._read(pack, start, point, turn, column)))
        point = (*point, turn) if turn else point
        row, view = self.code.first_lane(self._row(region, op, ONE_POINT, 0, point, None)), View.of(column)
        return self.memory(table.at(row), view, point).load(
            pack.view_offsets(start, view), range(pack.extent(view) + 1)
        )

    def _read(self, pack: Pack, start: int, point: Point, turn: tuple[Axis, int] | None, op: Op) -> Var:
        code, view = self.code, View.of(op)
        axis, number = turn or (Axis(1), 0)
        shift, reach = number * axis.stride(view), (axis.size - 1) * axis.stride(view)
        offsets = [None if offset is None else offset + shift for offset in pack.view_offsets(start, view)]
        if op.name == INDEX:
            scalar = register_scalar(op.result.element)
            moving, fixed = self.locate(view, point)
            steps = vector(scalar, (fixed + (offset or 0) for offset in offsets))
            if moving == 0:
                return steps
            return code.binary("add", code.splat(code.resize(as_var(moving), scalar), pack.lanes), steps)
        interleaved = axis.stride(view) <= pack.extent(view)
        span = range(pack.extent(view) + reach + 1) if interleaved else range(shift, shift + pack.extent(view) + 1)
        return self.memory(self.sources[op.operands[0]], view, point).load(offsets, span)
