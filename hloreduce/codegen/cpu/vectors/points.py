"""The loops of *emit*: every point of a tile, in the order of the results in memory.

A last step that would run past the end of its axis steps back, and so writes some elements twice, with the same bits.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from hloreduce.codegen.cpu.vectors.axes import Axis
from hloreduce.codegen.cpu.vectors.measures import LANES, LINE_BYTES, UNCACHED_BYTES, ceil_div, cost, whole_vectors
from hloreduce.codegen.cpu.vectors.memory import Memory
from hloreduce.codegen.cpu.vectors.pack import Pack, Point, Reader
from hloreduce.codegen.llvm.code import Code, Index, Traits, Vars
from hloreduce.codegen.sizes import divides, known, least
from hloreduce.ir.nodes import Region
from hloreduce.ir.views import LOAD, View

_STREAMED_BYTES = 11 << 20  # with its input, such a result would not stay in the cache for its next user
_L1_BYTES = 32 << 10
_LINES_AHEAD = 32
_MOST_VECTORS = 4
_PACK_COST = 64  # instructions in a pack, beyond which more vectors only slow compilation


def step_start(code: Code, size: int, step: int, number: Index) -> Index:
    """The first point of step `number` along `size` points. The last steps back so as to end with them."""
    first = code.times(number, step)
    return first if divides(step, size) else code.at_most(first, size - step)


def steps(code: Code, size: int, step: int, body: Callable[[Index], None]) -> None:
    """`body` for the first point of each step."""
    code.each(0, ceil_div(size, step), lambda number: body(step_start(code, size, step, number)))


def cut(axes: Sequence[Axis], pieces: int) -> tuple[list[int], int]:
    """For about so many pieces: how many each of the outermost axes is cut into, and the points of the last one's."""
    counts: list[int] = []
    for axis in axes[:-1]:
        if axis.size >= pieces:
            break
        counts.append(axis.size)
        pieces = ceil_div(pieces, axis.size)
    size = axes[len(counts)].size
    count = ceil_div(size, pieces)
    count = least(size, ceil_div(count, LANES) * LANES if count > LANES else count)
    return [*counts, ceil_div(size, count)], count


def piece(code: Code, axes: Sequence[Axis], pieces: int, number: Index) -> tuple[list[Axis], Point]:
    """The axes of one piece of a box, and where it starts."""
    counts, count = cut(axes, pieces)
    (*outer, last), (axis, *inner) = code.digits(number, counts), axes[len(counts) - 1 :]
    start = code.at_most(code.times(last, count), axis.size - count)
    return [replace(axis, size=count), *inner], (*zip(axes, outer, strict=False), (axis, start))


def streams(traits: Traits, emitted_bytes: int) -> bool:
    """Whether the results pass the cache by. A phase must then end with a fence."""
    return traits.streaming_stores and emitted_bytes >= _STREAMED_BYTES


@dataclass(frozen=True)
class Writer:
    """Evaluates a `region`, and stores what it returns in `results`, over a box of `sizes`."""

    reader: Reader
    region: Region
    results: Sequence[Memory]
    sizes: tuple[int, ...]
    row: int = 0  # the points that packs run along, if known. Few of them could stream where rows start within a line.

    def cover(self, axes: Sequence[Axis], point: Point) -> None:
        """Write the part of the box that has `axes` and starts at `point`."""
        code = self.reader.code
        *outer, axis = [axis for axis in axes if axis.size > 1] or [Axis(1)]
        inner = Axis(1)
        if axis.size < LANES and outer:
            axis, inner = outer.pop(), axis
        fewest = whole_vectors(inner.size, LANES)
        vectors = max(1, min(_MOST_VECTORS, _PACK_COST // (1 + cost(self.region))) * LANES // (fewest * inner.size))
        count = fewest * min(vectors, 2)
        if known(axis.size) is None:
            count = count if axis.size >= count else min(fewest, axis.size)
        elif axis.size <= fewest * vectors:
            count = axis.size
        pack = Pack(axis, count, inner, LANES)

        # A load that crosses the rows of its tensor uses the rest of each line before it moves on.
        views = [View.of(op) for op in self.region.ops if op.name == LOAD and op.operands[0].tensor.nbytes >= _L1_BYTES]
        near = (each for each in outer for view in views if each.stride(view) == 1 and axis.stride(view) >= LANES)
        down = next(near, Axis(1))
        depth, pack = (
            least(down.size, 2 * LANES),
            replace(pack, count=min(fewest, pack.count)) if down.size > 1 else pack,
        )

        writer = replace(self, row=outer[-1].stride(View.row_major(self.sizes)) if outer else axis.size * inner.size)

        def column(here: Point) -> None:
            code.each(0, depth, lambda index: writer.write(pack, (*here, (down, index))))

        def row(here: Point) -> None:
            steps(code, axis.size, pack.count, lambda first: column((*here, (axis, first))))

        def walk(rest: Sequence[Axis], here: Point) -> None:
            if rest:
                code.each(0, rest[0].size, lambda index: walk(rest[1:], (*here, (rest[0], index))))
            else:
                steps(code, down.size, depth, lambda first: row((*here, (down, first))))

        walk([each for each in outer if each is not down], point)

    def write(self, pack: Pack, point: Point, arguments: Sequence[Vars] = ()) -> None:
        """Write one pack. A region with arguments needs them for each vector."""
        reader, view = self.reader, View.row_major(self.sizes)
        emitted = reader.evaluate(self.region, arguments or [()] * len(pack.starts), pack, point)
        nbytes = math.prod(self.sizes) * sum(result.element.dtype.itemsize for result in self.results)
        is_dense, row = pack.extent(view) + 1 == pack.size and not pack.mask, self.row % math.prod(self.sizes)
        for result, values in zip(self.results, zip(*emitted, strict=True), strict=True):
            memory, line = reader.memory(result, view, point), LINE_BYTES // result.element.dtype.itemsize
            if is_dense and streams(reader.code.traits, nbytes) and not (pack.size % max(line, LANES) or row % line):
                memory.stream(values)
                continue
            for offset in range(0, pack.size, line) if is_dense and nbytes >= UNCACHED_BYTES else ():
                memory.prefetch(offset + _LINES_AHEAD * line, level=1, writing=True)
            for start, value in zip(pack.starts, values, strict=True):
                memory.only(pack.mask).store(value, pack.view_offsets(start, view))
