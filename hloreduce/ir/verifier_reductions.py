"""The constraints on `reduce`, `reduce_window` and `hloreduce.reduction`."""

from __future__ import annotations

import math
from collections.abc import Sequence

from hloreduce.ir import limits
from hloreduce.ir.attributes import ArrayAttr, Dense
from hloreduce.ir.constraints import compatible, listed, padding_pairs, positive_list
from hloreduce.ir.diagnostics import Error
from hloreduce.ir.indexing import LOOKUP
from hloreduce.ir.nodes import Op, Region, Value
from hloreduce.ir.padding import GUARD_ATTRIBUTES, PADDED_LOAD, PaddedLoad
from hloreduce.ir.reduction import Order, Reduction
from hloreduce.ir.rewrite import cone
from hloreduce.ir.shapes import padded_size, window_count, without
from hloreduce.ir.sweeps import LONGEST_FOLD, SLIDE_ATTRIBUTES, Scan, sweep_of, window_size
from hloreduce.ir.types import I64, ElementType, Kind, QuantizedType, TensorType, Type, scalar
from hloreduce.ir.views import INDEX, LOAD, View


def verify_reduce(op: Op) -> None:
    source = _verify_operands(op, "reduce", count="c3", shape="c1", element="c2")
    dimensions = op.attributes["dimensions"]
    for i, dimension in enumerate(dimensions):
        if not 0 <= dimension < source.rank:
            expected = {0: "no dimensions", 1: "0", 2: "0 or 1"}.get(source.rank, f"0 to {source.rank - 1}")
            message = f"dimension {dimension} is out of range for {source}; expected {expected} [reduce_c4]"
            raise Error(message, op.location)
        if dimension in dimensions[:i]:
            raise Error(f"dimension {dimension} is listed twice [reduce_c5]", op.location)
    elements = verify_body(op, "reduce_c6", op.operands[: len(op.results)])
    _verify_results(op, without(source.shape, dimensions), elements, "reduce_c7", "reduce_c8")


def verify_reduce_window(op: Op) -> None:
    source = _verify_operands(op, "reduce_window", count="c1", shape="c2", element="c3")
    names = "window_dimensions", "window_strides", "base_dilations", "window_dilations"
    windows, strides, bases, gaps = (positive_list(op, name, source.rank, 4 + 2 * i) for i, name in enumerate(names))
    padding = padding_pairs(op, source.rank, 12)
    limits.check_tensor(TensorType(tuple(map(padded_size, source.shape, padding, bases)), source.element), op.location)
    shape = tuple(map(window_count, source.shape, padding, windows, strides, bases, gaps))
    elements = verify_body(op, "reduce_window_c13", op.operands[: len(op.results)])
    _verify_results(op, shape, elements, "reduce_window_c15", "reduce_window_c16")


def _verify_operands(op: Op, name: str, *, count: str, shape: str, element: str) -> TensorType:
    """Returns the type of the first input, with every size that any input knows."""
    n = len(op.results)
    if n == 0 or len(op.operands) != 2 * n:
        found = f"{len(op.operands)} operands and {n} results"
        raise Error(f"expected N inputs, N init values and N results, found {found} [{name}_{count}]", op.location)
    sizes = op.operands[0].shape
    for value, init in zip(op.operands[:n], op.operands[n:], strict=True):
        if not compatible(value.shape, sizes):
            raise Error(f"the inputs {listed(op.operands[:n])} differ in shape [{name}_{shape}]", op.location)
        if init.shape:
            raise Error(f"an init value must have rank 0, not {init.type} [{name}_i2]", op.location)
        if init.element != value.element:
            message = f"the init value is {init.element}, but its input is {value.element} [{name}_{element}]"
            raise Error(message, op.location)
        if isinstance(value.element, QuantizedType) and value.element.axis is not None:
            raise Error(f"a quantized input must have one scale [{name}_i1]", op.location)
        sizes = tuple(map(max, sizes, value.shape))
    return TensorType(sizes, op.operands[0].element)


def verify_body(op: Op, label: str, inputs: Sequence[Value], region: int = 0) -> list[ElementType]:
    """Returns the element types in which the body, the last region of `op`, combines `inputs`."""
    n = len(inputs)
    if len(op.regions) != region + 1:
        raise Error(f"'{op.name}' needs one region, its body, but has {len(op.regions)} [{label}]", op.location)
    body = op.regions[region]
    if len(body.arguments) != 2 * n or not all(_is_scalar(value.type) for value in body.arguments):
        raise Error(
            f"the body must take {2 * n} tensors of rank 0, not {listed(body.arguments)} [{label}]", op.location
        )
    left, right = listed(body.arguments[:n]), listed(body.arguments[n:])
    if left != right:
        raise Error(f"the body takes {left} on the left, but {right} on the right [{label}]", op.location)
    if listed(body.returns) != left:
        raise Error(f"the body must return {left}, not {listed(body.returns)} [{label}]", op.location)
    for value, argument in zip(inputs, body.arguments, strict=False):
        if not is_promotable(value.element, argument.element):
            message = f"an input of {value.element} cannot be widened to the body's {argument.element} [{label}]"
            raise Error(message, op.location)
    return [value.element for value in body.returns]


def is_promotable(narrow: ElementType, wide: ElementType) -> bool:
    if isinstance(narrow, QuantizedType) and isinstance(wide, QuantizedType) and narrow.expressed != wide.expressed:
        return False
    return (narrow.kind is wide.kind or narrow.kind | wide.kind is Kind.INTEGER) and narrow.bits <= wide.bits


def _verify_results(
    op: Op, shape: tuple[int, ...], elements: list[ElementType], shape_label: str, element_label: str
) -> None:
    for result, element in zip(op.results, elements, strict=True):
        if not compatible(result.shape, shape) or result.element != element:
            label = element_label if compatible(result.shape, shape) else shape_label
            raise Error(f"the result must be {TensorType(shape, element)}, not {result.type} [{label}]", op.location)


def _is_scalar(type_: Type) -> bool:
    return isinstance(type_, TensorType) and not type_.shape


def verify_reduction(op: Op) -> None:
    """Kernels check nothing as they run, so this is what keeps them within their buffers."""
    _verify_stage_attributes(op)
    _verify_sweep(op)
    reduction = Reduction.of(op)
    sizes, dimensions = reduction.sizes, reduction.dimensions
    if any(size < 0 for size in sizes) or math.prod(max(size, 1) for size in sizes) >= 1 << 62:
        raise Error(f"the sizes {list(sizes)} must not be negative, nor hold 2^62 points", op.location)
    if list(dimensions) != sorted(set(dimensions) & set(range(len(sizes)))):
        raise Error(f"the dimensions {list(dimensions)} must ascend, and be axes of {list(sizes)}", op.location)
    kept_sizes = tuple(1 if axis in dimensions else size for axis, size in enumerate(sizes))
    carried: list[Type] = []
    results: list[Type] = [scalar(type_.element) for type_ in reduction.result_types]
    for stage in reduction.stages:
        state: list[Type] = [part.type for part in stage.identity]
        last = results if stage is reduction.stages[-1] and reduction.emit is None else None
        for name, region, arguments, returns, box in (
            ("map", stage.map, carried, state, reduction.map_sizes),
            ("combine", stage.combine, state + state, state, None),
            ("finish", stage.finish, state + carried, last, kept_sizes),
        ):
            verify_signature(op, name, region, arguments, returns)
            verify_scalar_region(name, region, box, dimensions if name == "finish" else ())
        carried = [value.type for value in stage.finish.returns]
    if reduction.emit is not None:
        count = max(0, min(reduction.reduced_count, len(carried), len(results) - 1))
        verify_signature(op, "emit", reduction.emit, carried, results[count:])
        verify_scalar_region("emit", reduction.emit, sizes, ())
        if listed(carried[:count]) != listed(results[:count]):
            raise Error(f"finish must return {listed(results[:count])} first, not {listed(carried)}", op.location)
    for type_, axes in zip(reduction.result_types, reduction.result_axes, strict=True):
        size, each = math.prod(sizes[axis] for axis in axes), "kept point" if axes == reduction.kept else "point"
        if not type_.is_static or type_.size != size:
            raise Error(f"a result must have {size} elements, one for each {each}", op.location)


def verify_signature(op: Op, name: str, region: Region, arguments: list[Type], returns: list[Type] | None) -> None:
    if listed(region.arguments) != listed(arguments):
        raise Error(f"{name} must take {listed(arguments)}, not {listed(region.arguments)}", op.location)
    if returns is not None and listed(region.returns) != listed(returns):
        raise Error(f"{name} must return {listed(returns)}, not {listed(region.returns)}", op.location)


def _verify_stage_attributes(op: Op) -> None:
    orders, identities = op.attributes.get("orders"), op.attributes.get("identities")
    if not isinstance(orders, ArrayAttr) or not isinstance(identities, ArrayAttr):
        raise Error("a reduction needs the lists 'orders' and 'identities'", op.location)
    stages, emits = divmod(len(op.regions), 3)
    if not op.results or not op.regions or emits > 1 or not stages == len(orders.items) == len(identities.items):
        raise Error("a reduction needs results, and stages with an order, an identity and three regions", op.location)
    if not stages and op.attributes["dimensions"]:
        raise Error("a reduction with no stage reduces no dimensions", op.location)
    if op.attributes.get("subnormals", "keep") not in ("keep", "flush"):
        raise Error("'subnormals' is keep or flush", op.location)
    if not all(order in [known.value for known in Order] for order in orders.items):
        raise Error("the order of a stage is any, kept or fold", op.location)
    for identity in identities.items:
        parts = identity.items if isinstance(identity, ArrayAttr) else ()
        if not parts or not all(isinstance(part, Dense) and _is_scalar(part.type) for part in parts):
            raise Error("the identity of a stage is a list of literals of rank 0", op.location)


def _verify_sweep(op: Op) -> None:
    attributes, rank = op.attributes, len(op.attributes["sizes"])
    lists = [attributes.get(name) for name in SLIDE_ATTRIBUTES.values()]
    has_windows = any(each is not None for each in lists)
    if "scan" in attributes or "scan_dimension" in attributes:
        axis = attributes.get("scan_dimension")
        if attributes.get("scan") not in ("forward", "reverse") or type(axis) is not int or not 0 <= axis < rank:
            raise Error('a scan is "forward" or "reverse", along an axis of the box', op.location)
        if has_windows:
            raise Error("a scan has no windows", op.location)
    elif has_windows and not all(type(each) is tuple and len(each) == rank for each in lists):
        raise Error(f"windows need {', '.join(SLIDE_ATTRIBUTES.values())}, each for {rank} axes", op.location)
    if (sweep := sweep_of(attributes)) is None:
        return
    if len(op.regions) // 3 != 1 or attributes["dimensions"]:
        raise Error("a scan or a window has one stage, and reduces no dimensions", op.location)
    slides = sweep.slides(attributes["sizes"])
    if not all(min(s.count, s.extent, s.size, s.stride, s.dilation, s.base) > 0 for s in slides):
        raise Error("the sizes, strides and dilations of a scan or a window must be positive", op.location)
    if math.prod(max(s.reach(s.count), s.stride, s.dilation, abs(s.low), s.extent * s.base) for s in slides) >= 1 << 56:
        raise Error("a scan or a window must cover fewer than 2^56 places", op.location)
    if not isinstance(sweep, Scan) and "fold" in attributes["orders"].items and window_size(slides) > LONGEST_FOLD:
        raise Error(f"a window of order fold has at most {LONGEST_FOLD} places", op.location)


def verify_scalar_region(name: str, region: Region, box: tuple[int, ...] | None, still: tuple[int, ...]) -> None:
    """`box` holds the points at which the region runs, and views must stand `still` along some of its axes."""
    local = set(region.arguments)
    for op in region.ops:
        if op.name in (LOAD, INDEX):
            if box is None:
                raise Error(f"'{op.name}' cannot stand in {name}", op.location)
            _verify_view(op, box, still)
        reads = op.name in (LOAD, LOOKUP, PADDED_LOAD) and bool(op.operands)
        if reads and op.operands[0] in local:
            raise Error(f"'{op.name}' reads a tensor from outside the reduction", op.location)
        if op.name == LOOKUP:
            _verify_lookup(op, region, box)
        if op.name == PADDED_LOAD:
            _verify_padded_load(op, region, box)
        if not local.issuperset(op.uses()[reads:]):
            raise Error(f"{name} may reach a value outside it only through '{LOAD}'", op.location)
        if op.name in (LOAD, INDEX) and not _is_scalar(op.result.type):
            raise Error(f"'{op.name}' gives a tensor of rank 0, not {op.result.type}", op.location)
        local.update(op.results)
    if not all(_is_scalar(value.type) for value in region.returns):
        raise Error(f"{name} must return tensors of rank 0, not {listed(region.returns)}", region.return_location)
    if not local.issuperset(region.returns):
        raise Error(f"{name} may reach a value outside it only through '{LOAD}'", region.return_location)


def _verify_lookup(op: Op, region: Region, box: tuple[int, ...] | None) -> None:
    (table, row, column), producers = op.operands, region.producers()
    counter, last, step = producers.get(column), op.attributes["last"], op.attributes["step"]
    if box is None or counter is None or counter.name != INDEX or column.element != I64:
        raise Error(f"the column of '{LOOKUP}' must be an i64 from '{INDEX}'", op.location)
    needed = cone(region, row)
    is_direct = set(needed.captures()).isdisjoint(region.arguments) and all(each.name != LOOKUP for each in needed.ops)
    if row.shape or row.element.kind not in Kind.INTEGER or not is_direct:
        raise Error(f"the row of '{LOOKUP}' must be an integer that needs no argument and no other lookup", op.location)
    if not table.tensor.is_static or op.result.type != scalar(table.element) or min(last, step) < 0:
        raise Error(f"'{LOOKUP}' reads an element of a tensor with known sizes, in that tensor's type", op.location)
    if (reach := last * step + View.of(counter).last(box)) >= table.tensor.size and all(box):
        raise Error(f"this lookup reaches element {reach}, but {table.type} has {table.tensor.size}", op.location)


def _verify_padded_load(op: Op, region: Region, box: tuple[int, ...] | None) -> None:
    producers, indices = region.producers(), op.operands[1:]
    if box is None or len(indices) < 2 or any(x not in producers or producers[x].name != INDEX for x in indices):
        raise Error(f"'{PADDED_LOAD}' needs a tensor, and then a column and places from '{INDEX}'", op.location)
    for name, least in zip(GUARD_ATTRIBUTES, (1, 0, 1, 0), strict=True):
        if len(op.attributes[name]) != len(indices) - 1 or not all(least <= n < 1 << 61 for n in op.attributes[name]):
            raise Error(f"'{name}' needs a number for each place, which is at least {least}", op.location)
    load, source = PaddedLoad.of(op, producers), op.operands[0].tensor
    if not source.is_static or [value.type for value in op.results] != [scalar(source.element)]:
        raise Error(
            f"'{PADDED_LOAD}' reads an element of a tensor with known sizes, in that tensor's type", op.location
        )
    if any(x.element != I64 for x in indices) or any(guard.place.last(box) >= 1 << 61 for guard in load.guards):
        raise Error(f"the column and the places of '{PADDED_LOAD}' must be i64s below 2^61", op.location)
    reach = load.column.last(box) + sum((guard.extent - 1) * guard.step for guard in load.guards)
    if reach >= source.size and all(box):
        raise Error(f"this load reaches element {reach}, but {source} has {source.size}", op.location)


def _verify_view(op: Op, box: tuple[int, ...], still: tuple[int, ...]) -> None:
    view = View.of(op)
    if len(view.strides) != len(box) or not all(0 <= part < 1 << 63 for part in (view.offset, *view.strides)):
        raise Error(f"a view needs an offset and {len(box)} strides, none of them negative", op.location)
    if any(view.strides[axis] for axis in still):
        raise Error("in finish, the strides of the reduced axes must be 0", op.location)
    if op.name == INDEX:
        if op.result.element.kind not in Kind.INTEGER:
            raise Error(f"'{INDEX}' gives an integer, not {op.result.element}", op.location)
        return
    source = op.operands[0].tensor
    if not source.is_static or op.result.element != source.element:
        raise Error(f"'{LOAD}' reads an element of a tensor with known sizes, in that tensor's type", op.location)
    if all(box) and view.last(box) >= source.size:
        raise Error(f"this view reaches element {view.last(box)}, but {source} has {source.size}", op.location)
