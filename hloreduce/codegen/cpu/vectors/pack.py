"""A pack of vectors laid over points of a reduction, and the scalar regions evaluated on it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeAlias

from hloreduce.codegen.cpu.vectors.axes import Axis, views_in
from hloreduce.codegen.cpu.vectors.guards import Located, load_padded
from hloreduce.codegen.cpu.vectors.measures import LINE_BYTES, UNCACHED_BYTES
from hloreduce.codegen.cpu.vectors.memory import MOST_PIECES, Memory, Offsets
from hloreduce.codegen.llvm.code import Code, Index, Var, Vars, as_var
from hloreduce.codegen.llvm.conversion import register_scalar
from hloreduce.codegen.llvm.elementwise import emit_region
from hloreduce.codegen.sizes import known
from hloreduce.ir.indexing import LOOKUP
from hloreduce.ir.nodes import Op, Region, Value
from hloreduce.ir.padding import PADDED_LOAD, PaddedLoad
from hloreduce.ir.rewrite import cone, prune
from hloreduce.ir.types import Kind
from hloreduce.ir.views import INDEX, LOAD, View

#: A point, as moves along axes, the outermost loop's first.
Point: TypeAlias = tuple[tuple[Axis, Index], ...]

#: Further moves from a point, along axes that are unrolled whole, so that the turns can share their loads.
Turn: TypeAlias = tuple[tuple[Axis, int], ...]


@dataclass(frozen=True)
class Pack:
    """`count` points of `axis`, each with all points of `inner`, in row-major order over vectors of `lanes`.

    The last vector steps back so as to end with the last point. Only a lone vector can have lanes to spare,
    or a `mask` of the lanes whose points exist, which has the first.
    """

    axis: Axis
    count: int
    inner: Axis
    lanes: int
    mask: Var | None = None

    @staticmethod
    def up_to(code: Code, axis: Axis, count: Index, lanes: int) -> Pack:
        """One vector of `count` points, which are at least one and no more than it has lanes."""
        if (fixed := known(count)) is not None:
            return Pack(axis, fixed, Axis(1), lanes)
        return Pack(axis, lanes, Axis(1), lanes, code.lanes_below(count, lanes))

    def __post_init__(self) -> None:
        object.__setattr__(self, "count", int(self.count))  # code is written for one shape of a pack
        int(self.inner.size)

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
        if not self.inner.parts:
            return self.offsets(start, *self._strides(view))
        within, stride = self.inner.offsets(view), self.axis.stride(view)
        places = (divmod(lane, self.inner.size) for lane in range(start, start + self.lanes))
        return [major * stride + within[minor] if major < self.count else None for major, minor in places]

    def extent(self, view: View) -> int:
        """The offset of the last lane."""
        axis_stride, inner_stride = self._strides(view)
        within = self.inner.offsets(view)[-1] if self.inner.parts else (self.inner.size - 1) * inner_stride
        return (self.count - 1) * axis_stride + within

    def span(self, view: View, first: int = 0, beyond: int = 0) -> range | None:
        """The elements that its lanes lie among, and so many more, if that is known."""
        start, stop = known(first), known(first + self.extent(view) + beyond + 1)
        return None if start is None or stop is None else range(start, stop)

    def _strides(self, view: View) -> list[int]:
        """Lanes that lie near each other are shuffled out of whole vectors, by code that is for one stride."""
        strides = self.axis.stride(view) * (self.count > 1), self.inner.stride(view)
        return [int(stride) if stride <= MOST_PIECES else stride for stride in strides]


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
        fixed = 0
        for term in (view.offset, *(self.code.times(index, axis.stride(view)) for axis, index in point)):
            if (value := known(term)) is None:
                moving = self.code.add(moving, term)
            else:
                fixed += value
        return moving, fixed

    def memory(self, memory: Memory, view: View, point: Point) -> Memory:
        moving, fixed = self.locate(view, point)
        return memory.at(moving).at(fixed)

    def evaluate(
        self, region: Region, arguments: Sequence[Vars], pack: Pack, point: Point, turn: Turn = ()
    ) -> list[Vars]:
        """What `region` returns for each vector of `pack`."""
        saved = [op.result for op in region.ops if op.result in self.saved]
        whole, results = replace(region, returns=(*saved, *region.returns)), []
        lookups = [op for op in region.ops if op.name == LOOKUP]
        padded = {op.result: PaddedLoad.of(op, region.producers()) for op in region.ops if op.name == PADDED_LOAD}
        if padded:  # whose indices are needed as views alone
            whole = prune(replace(whole, ops=tuple(op for op in whole.ops if op.result not in padded)))
        for start, values in zip(pack.starts, arguments, strict=True):
            found = {op.result: self._look_up(region, op, pack, start, point, turn) for op in lookups}
            for value, load in padded.items():
                is_shared = not any(pack.extent(guard.place) for guard in load.guards)
                locate = partial(self._located, pack, start, (*point, *turn), is_shared)
                found[value] = load_padded(self.sources[load.source], load, locate, pack.mask)
            read = partial(self._read, pack, start, point, turn)
            returned = emit_region(self.code, whole, values, pack.lanes, read, found)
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
                    memory = memory.at(self.code.first_lane(self._row(region, op, ONE_POINT, 0, point, ())))
                for offset in range(0, pack.extent(view) + 1, line) if pack.extent(view) < 8 * pack.size else ():
                    self.memory(memory, view, point).prefetch(offset, level=1)

    def store(self, memory: Memory, view: View, value: Var, pack: Pack, start: int, point: Point) -> None:
        self.memory(memory, view, point).only(pack.mask).store(value, pack.view_offsets(start, view))

    def _row(self, region: Region, op: Op, pack: Pack, start: int, point: Point, turn: Turn) -> Var:
        """Where the rows of a lookup start."""
        code = self.code
        (row,) = emit_region(
            code, cone(region, op.operands[1]), (), pack.lanes, partial(self._read, pack, start, point, turn)
        )
        row = code.intrinsic("smax", row, 0) if op.operands[1].element.kind is Kind.SIGNED else row
        return code.binary(
            "mul", code.intrinsic("umin", code.resize(row, "i64"), op.attributes["last"]), op.attributes["step"]
        )

    def _located(self, pack: Pack, start: int, point: Point, is_shared: bool, view: View) -> Located:
        """Vectors that share their guards share an address too. Any other has its own, as has one that it overlaps."""
        (moving, fixed), offsets = self.locate(view, point), pack.view_offsets(start, view)
        least = min(offset for offset in offsets if offset is not None)
        first = 0 if is_shared else least
        return Located(moving, fixed + first, [(least if offset is None else offset) - first for offset in offsets])

    def _look_up(self, region: Region, op: Op, pack: Pack, start: int, point: Point, turn: Turn) -> Var:
        """Lanes that share their row are a plain load from it."""
        table, column = self.sources[op.operands[0]].only(pack.mask), region.producers()[op.operands[2]]
        if any(pack.extent(view) for view in views_in([cone(region, op.operands[1])])):
            rows = self._row(region, op, pack, start, point, turn)
            return table.gather(self.code.binary("add", rows, self._read(pack, start, point, turn, column)))
        point = (*point, *turn)
        row, view = self.code.first_lane(self._row(region, op, ONE_POINT, 0, point, ())), View.of(column)
        return self.memory(table.at(row), view, point).load(pack.view_offsets(start, view), pack.span(view))

    def _read(self, pack: Pack, start: int, point: Point, turn: Turn, op: Op) -> Var:
        code, view = self.code, View.of(op)
        shift = first = reach = 0
        for axis, number in turn:
            stride = axis.stride(view)
            if known(stride) is None and stride > min(pack.extent(view), MOST_PIECES):
                point = (*point, (axis, number))
                continue
            stride = int(stride)
            shift += number * stride
            if stride <= pack.extent(view):  # the turns interleave, and cut one span
                reach += (axis.size - 1) * stride
            else:
                first += number * stride
        offsets = [None if offset is None else offset + shift for offset in pack.view_offsets(start, view)]
        if op.name == INDEX:
            scalar = register_scalar(op.result.element)
            moving, fixed = self.locate(view, point)
            steps = code.integers(scalar, [fixed if offset is None else fixed + offset for offset in offsets])
            if known(moving) == 0:
                return steps
            return code.binary("add", code.splat(code.resize(as_var(moving), scalar), pack.lanes), steps)
        span = pack.span(view, first, reach)
        return self.memory(self.sources[op.operands[0]], view, point).only(pack.mask).load(offsets, span)
