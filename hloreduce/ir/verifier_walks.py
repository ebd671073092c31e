"""The constraints on the forms for segments, selections and sorts, which keep their kernels within their buffers."""

from __future__ import annotations

import math

from hloreduce.ir.attributes import ArrayAttr, Dense
from hloreduce.ir.constraints import listed
from hloreduce.ir.diagnostics import Error
from hloreduce.ir.nodes import Op, Region
from hloreduce.ir.segments import Segments
from hloreduce.ir.selection import Selection
from hloreduce.ir.sort import Sort
from hloreduce.ir.types import I32, KERNEL_TYPES, Kind, Type, scalar
from hloreduce.ir.verifier_reductions import verify_scalar_region, verify_signature
from hloreduce.ir.views import INDEX, LOAD, View

#: Kernels count updates, segments and the points of a row in 32 bits.
MOST_PLACES = 2**31 - 2**16


def verify_segments(op: Op) -> None:
    sizes, dimensions, identity = _verify_box(op, regions=4), op.attributes["dimensions"], op.attributes.get("identity")
    if not dimensions or dimensions != tuple(range(len(sizes)))[dimensions[0] : dimensions[-1] + 1]:
        raise Error(f"the dimensions {list(dimensions)} must be neighbouring axes of {list(sizes)}", op.location)
    parts = identity.items if isinstance(identity, ArrayAttr) else ()
    if not parts or not all(isinstance(part, Dense) and not part.type.shape for part in parts):
        raise Error("the identity of a stage is a list of literals of rank 0", op.location)
    segments = Segments.of(op)
    (batch, updates, width), operand, stage = segments.extents, segments.operand.tensor, segments.stage
    if op.result.type != operand or not operand.is_static or not operand.size or operand.size % (batch * width):
        raise Error(f"the operand and the result must be alike, with {batch * width} elements a segment", op.location)
    if batch * max(updates, segments.count) > MOST_PLACES:
        raise Error(f"there must be at most {MOST_PLACES} updates, and as many segments", op.location)
    state: list[Type] = [part.type for part in stage.identity]
    element: list[Type] = [scalar(operand.element)]
    for name, region, arguments, returns, box in (
        ("segment", segments.segment, [], None, sizes),
        ("map", stage.map, [], state, sizes),
        ("combine", stage.combine, state + state, state, None),
        ("finish", stage.finish, state + element, element, None),
    ):
        verify_signature(op, name, region, arguments, returns)
        verify_scalar_region(name, region, box, ())
    if len(segments.segment.returns) != 1 or segments.segment.returns[0].element.kind not in Kind.INTEGER:
        raise Error(f"segment must return one integer, not {listed(segments.segment.returns)}", op.location)
    if _moves_along(segments.segment, segments.groups[2]):
        raise Error("in segment, the strides of the row's axes must be 0", op.location)


def verify_selection(op: Op) -> None:
    sizes = _verify_box(op, regions=1)
    if len(op.operands) > 1 or not op.results:
        raise Error("a selection takes its ranks or nothing, and has results", op.location)
    selection = Selection.of(op)
    verify_signature(op, "map", selection.map, [], None)
    verify_scalar_region("map", selection.map, sizes, ())
    returns, values = selection.map.returns, listed(scalar(type_.element) for type_ in selection.result_types)
    if listed(returns[1:]) != values or returns[0].element.kind is not Kind.SIGNED:
        raise Error(f"map must return a signed integer and then {values}, not {listed(returns)}", op.location)
    for value in (*op.operands, *op.results):
        if not value.tensor.is_static or not 0 < value.tensor.size == selection.rows * selection.count:
            raise Error(
                f"the ranks and the results must have as many elements for each of {selection.rows} rows", op.location
            )
    if selection.length > MOST_PLACES or (selection.ranks is None and selection.count > selection.length):
        raise Error(f"a row must have {selection.count} to {MOST_PLACES} points", op.location)
    if selection.ranks is not None and selection.ranks.element != I32:
        raise Error(f"the ranks must be i32, not {selection.ranks.element}", op.location)


def verify_sort_form(op: Op) -> None:
    sizes, sort = _verify_box(op, regions=1), Sort.of(op)
    if not 0 <= sort.dimension < len(sizes) or sort.length > MOST_PLACES:
        raise Error(f"the dimension must be an axis of {list(sizes)} with at most {MOST_PLACES} points", op.location)
    if not sort.directions or not set(sort.directions) <= {1, -1}:
        raise Error(f"the directions must be 1 or -1 for each key, not {list(sort.directions)}", op.location)
    if op.operands or not op.results or any(not x.is_static or x.size != math.prod(sizes) for x in sort.result_types):
        raise Error(f"a sort takes no operands, and has results of {math.prod(sizes)} elements", op.location)
    verify_signature(op, "map", sort.map, [], None)
    verify_scalar_region("map", sort.map, sizes, ())
    values = listed(scalar(type_.element) for type_ in sort.result_types)
    if listed(sort.values) != values or any(key.element not in KERNEL_TYPES for key in sort.keys):
        given = listed(sort.map.returns)
        raise Error(f"map must return a real key for each direction and then {values}, not {given}", op.location)


def _verify_box(op: Op, regions: int) -> tuple[int, ...]:
    sizes: tuple[int, ...] = op.attributes["sizes"]
    if not sizes or min(sizes) < 1 or math.prod(sizes) >= 1 << 62:
        raise Error(f"the sizes {list(sizes)} must be positive, and hold under 2^62 points", op.location)
    if len(op.regions) != regions:
        raise Error(f"'{op.name}' needs {regions} region{'s' * (regions > 1)}, but has {len(op.regions)}", op.location)
    if op.attributes.get("subnormals", "keep") not in ("keep", "flush"):
        raise Error('\'subnormals\' is "keep" or "flush"', op.location)
    return sizes


def _moves_along(region: Region, axes: range) -> bool:
    return any(View.of(op).strides[axis] for op in region.ops if op.name in (LOAD, INDEX) for axis in axes)
