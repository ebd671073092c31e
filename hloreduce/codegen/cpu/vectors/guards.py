"""Loading a vector from a tensor that stands for a padded one, without touching what lies outside it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from hloreduce.codegen.cpu.vectors.memory import Memory, pick
from hloreduce.codegen.llvm.code import POINTER, Code, Index, Var, as_var, constant, vector
from hloreduce.ir.padding import Guard, PaddedLoad
from hloreduce.ir.views import View

_ZERO_BYTES = 2048
_ZEROS = Var(POINTER, "@zeros")
_MOST_PIECES = 4  # a vector spread over more masked loads is gathered


class Located(NamedTuple):
    """The values of a view in the lanes of a vector: each is `moving + fixed + offsets[lane]`."""

    moving: Index
    fixed: int
    offsets: Sequence[int]


class _Edge(NamedTuple):
    """A guard on which the lanes differ. A lane's point is `first + points[lane]`."""

    first: Var
    points: Sequence[int]
    extent: int


def load_padded(memory: Memory, load: PaddedLoad, locate: Callable[[View], Located], mask: Var | None) -> Var:
    """A guard that holds for all lanes or for none chooses between the address and that of some zeros."""
    code, (moving, fixed, offsets) = memory.code, locate(load.column)
    truths, edges, filled = list[Var](), list[_Edge](), list[Var]()
    for guard in load.guards:
        start, shift, places = locate(guard.place)
        place = as_var(code.add(start, shift - guard.low))
        if guard.base == 1:
            first = place
            moving, fixed = code.add(moving, code.times(start, guard.step)), fixed + (shift - guard.low) * guard.step
        else:
            first, is_point = _past_holes(code, guard, place, places)
            moving = code.add(moving, code.times(first, guard.step))
            (filled if any(places) else truths).append(is_point)
        points = [each // guard.base for each in places]
        offsets = [offset + point * guard.step for offset, point in zip(offsets, points, strict=True)]
        if any(points):
            edges.append(_Edge(first, points, guard.extent))
        else:
            truths.append(code.compare("ult", first, guard.extent))
    value = _load(memory.at(moving).at(fixed).only(mask), offsets, truths, edges)
    return code.select(_all(code, filled), value, constant(value.type, 0)) if filled else value


def _past_holes(code: Code, guard: Guard, place: Var, places: Sequence[int]) -> tuple[Var, Var]:
    """The first point from `place` on, and which lanes are on points. Those are `places // base` points further."""
    whole = guard.low // guard.base + 1
    positive = code.binary("add", place, whole * guard.base)
    first = code.binary("sub", code.binary("udiv", code.binary("add", positive, guard.base - 1), guard.base), whole)
    phase = code.binary("urem", positive, guard.base)
    if not any(places):
        return first, code.compare("eq", phase, 0)
    wanted = code.integers("i64" if guard.base >> 31 else "i32", [-each % guard.base for each in places])
    return first, code.compare("eq", code.splat(code.resize(phase, wanted.type.scalar), len(places)), wanted)


def _load(memory: Memory, offsets: Sequence[int], truths: Sequence[Var], edges: Sequence[_Edge]) -> Var:
    code, lanes, itemsize = memory.code, len(offsets), memory.element.dtype.itemsize
    lane_at = {offset: lane for lane, offset in enumerate(offsets)}
    starts = sorted({offset - offset % lanes for offset in offsets})
    is_near = (starts[-1] + lanes) * itemsize <= _ZERO_BYTES
    if truths and is_near:
        code.declarations.add(f"{_ZEROS.text} = internal constant [{_ZERO_BYTES} x i8] zeroinitializer, align 64")
        memory, truths = replace(memory, pointer=code.select(_all(code, truths), memory.pointer, _ZEROS)), ()
    if not truths and not edges:
        return memory.load(offsets)

    def inside(chosen: Sequence[int | None]) -> Var:
        """Whether these lanes have a point."""
        masks = [*(_within(code, edge, chosen) for edge in edges), *filter(None, [memory.mask])]
        return _all(code, [*masks, *(code.splat(truth, lanes) for truth in truths)])

    agree = all(edge.points[lane] == edge.points[lane_at[at]] for edge in edges for lane, at in enumerate(offsets))
    if memory.mask or not edges or not agree or len(starts) > _MOST_PIECES:
        return memory.only(inside(range(lanes))).gather(vector("i64", offsets))
    pieces = {at: memory.at(at).load_where(inside([lane_at.get(at + n) for n in range(lanes)])) for at in starts}
    if list(offsets) == list(range(lanes)):
        return pieces[0]
    return pick(code, pieces, [(offset - offset % lanes, offset % lanes) for offset in offsets])


def _within(code: Code, edge: _Edge, chosen: Sequence[int | None]) -> Var:
    """One unsigned comparison tests both ends. It fails where no lane is chosen."""
    scalar = "i64" if edge.extent >> 30 or max(edge.points) >> 30 else "i32"
    first = edge.first
    if scalar == "i32":
        first = code.resize(code.intrinsic("smin", code.intrinsic("smax", first, -1 << 30), 1 << 30), scalar)
    points = vector(scalar, (0 if lane is None else edge.points[lane] for lane in chosen))
    limits = vector(scalar, (0 if lane is None else edge.extent for lane in chosen))
    return code.compare("ult", code.binary("add", code.splat(first, len(chosen)), points), limits)


def _all(code: Code, truths: Sequence[Var]) -> Var:
    return functools.reduce(functools.partial(code.binary, "and"), truths)
