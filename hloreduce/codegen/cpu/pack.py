"""A pack of vectors laid over points of a reduction, and the scalar regions evaluated on it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

from hloreduce.codegen.conversion import register_scalar
from hloreduce.codegen.cpu.memory import Memory, Offsets
from hloreduce.codegen.cpu.nest import Axis
from hloreduce.codegen.elementwise import emit_region
from hloreduce.codegen.llvm import Code, Index, Var, Vars, as_var, vector
from hloreduce.ir.nodes import Op, Region, Value
from hloreduce.ir.reduction import INDEX, View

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


@dataclass(frozen=True)
class Reader:
    """Evaluates regions that load from `sources`."""

    code: Code
    sources: Mapping[Value, Memory]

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
        return [
            emit_region(self.code, region, values, pack.lanes, partial(self._read, pack, start, point, turn))
            for start, values in zip(pack.starts, arguments, strict=True)
        ]

    def _read(self, pack: Pack, start: int, point: Point, turn: tuple[Axis, int] | None, op: Op) -> Var:
        code, view = self.code, View.of(op)
        axis, number = turn or (Axis(1, {}), 0)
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
