"""Making ops and regions, with result types inferred."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from hloreduce.ir.attributes import NO_ATTRIBUTES, Attributes, Dense, as_attribute
from hloreduce.ir.diagnostics import Location
from hloreduce.ir.nodes import Op, Region, Value
from hloreduce.ir.ops import OPS
from hloreduce.ir.records import DotDimensionNumbers
from hloreduce.ir.shapes import dot_shape, window_count, without
from hloreduce.ir.types import ELEMENT_TYPES, I1, ElementType, Kind, TensorType, Type, scalar

#: The body of a reduction: a region, a function for `build_region`, or the name of one op on two scalars.
Body: TypeAlias = Region | Callable[..., Iterable[Value]] | str

_READY = Dense, str, int


class Builder:
    """Collects the ops of one region, in order. Each new op is given `location`."""

    def __init__(self, location: Location | None = None) -> None:
        self.ops: list[Op] = []
        self.location = location

    def op(
        self,
        name: str,
        operands: Iterable[Value],
        result_types: Iterable[Type],
        attributes: Mapping[str, Any] | None = None,
        regions: Iterable[Region] = (),
    ) -> tuple[Value, ...]:
        """Append any op and return its results. Lists and NumPy arrays serve for attributes."""
        results = tuple(map(Value, result_types))
        if type(attributes) is not Attributes:
            attributes = _attributes(name, attributes, results) if attributes else NO_ATTRIBUTES
        self.ops.append(Op(name, tuple(operands), results, attributes, tuple(regions), self.location))
        return results

    def region(self, arguments: Iterable[Value], returns: Iterable[Value]) -> Region:
        """The ops collected so far, as a region."""
        return Region(tuple(arguments), tuple(self.ops), tuple(returns), self.location)

    def clone(self, op: Op, values: dict[Value, Value]) -> tuple[Value, ...]:
        """Append a copy of `op` that reads through `values`, and enter its fresh results there."""
        operands = tuple(map(values.get, op.operands, op.operands))
        regions = tuple([clone_region(region, values) for region in op.regions]) if op.regions else ()
        results = tuple([Value(value.type) for value in op.results])
        values.update(zip(op.results, results, strict=True))
        self.ops.append(Op(op.name, operands, results, op.attributes, regions, op.location or self.location))
        return results

    def inline(
        self, region: Region, arguments: Sequence[Value], captured: Mapping[Value, Value] | None = None
    ) -> tuple[Value, ...]:
        """Append a copy of the ops of `region`, applied to `arguments`, and return what it returns."""
        values = {**(captured or {}), **dict(zip(region.arguments, arguments, strict=True))}
        for op in region.ops:
            self.clone(op, values)
        return tuple(values.get(value, value) for value in region.returns)

    def literal(self, value: Dense) -> Value:
        return self.op("stablehlo.constant", (), [value.type], {"value": value})[0]

    def constant(self, value: npt.ArrayLike, element: ElementType, shape: tuple[int, ...] = ()) -> Value:
        """A tensor that holds `value`, broadcast to `shape` if one is given."""
        array = np.asarray(value, element.dtype)
        if not array.ndim:
            return self.literal(Dense.splat(array, TensorType(shape, element)))
        return self.literal(Dense.of(np.broadcast_to(array, shape) if len(shape) else array, element))

    def like(self, model: Value, value: Value | float) -> Value:
        """`value` itself, or numbers as a constant of the type of `model`."""
        return value if isinstance(value, Value) else self.constant(value, model.element, model.shape)

    def apply(self, name: str, *operands: Value | float) -> Value:
        """The elementwise op `stablehlo.<name>`. A Python number takes the type of the operands beside it."""
        model = max((value for value in operands if isinstance(value, Value)), key=lambda value: value.tensor.rank)
        element = I1 if name == "is_finite" else model.element
        if name in ("abs", "real", "imag") and element.kind is Kind.COMPLEX:
            element = ELEMENT_TYPES[f"f{element.bits // 2}"]
        elif name == "complex":
            element = ELEMENT_TYPES[f"complex<{element}>"]
        values = [self.like(model, value) for value in operands]
        return self.op(f"stablehlo.{name}", values, [TensorType(model.shape, element)])[0]

    def compare(self, direction: str, left: Value, right: Value | float) -> Value:
        """`direction` is EQ, NE, GE, GT, LE or LT."""
        operands = left, self.like(left, right)
        attributes = {"comparison_direction": direction}
        return self.op("stablehlo.compare", operands, [TensorType(left.shape, I1)], attributes)[0]

    def select(self, predicate: Value, on_true: Value | float, on_false: Value | float) -> Value:
        model = on_true if isinstance(on_true, Value) else on_false
        assert isinstance(model, Value), "one branch must say what the type is"
        operands = predicate, self.like(model, on_true), self.like(model, on_false)
        return self.op("stablehlo.select", operands, [model.type])[0]

    def convert(self, value: Value, element: ElementType) -> Value:
        return self._retype("stablehlo.convert", value, TensorType(value.shape, element))

    def bitcast(self, value: Value, element: ElementType) -> Value:
        return self._retype("stablehlo.bitcast_convert", value, TensorType(value.shape, element))

    def reshape(self, value: Value, shape: Iterable[int]) -> Value:
        """As in NumPy, a size of -1 stands for what the others leave."""
        sizes = tuple(shape)
        if -1 in sizes and value.tensor.is_static and (others := math.prod(sizes)) < 0:
            sizes = tuple(value.tensor.size // -others if size == -1 else size for size in sizes)
        return self._retype("stablehlo.reshape", value, TensorType(sizes, value.element))

    def broadcast(self, value: Value, shape: Iterable[int], dimensions: Iterable[int] = ()) -> Value:
        """Axis `i` of `value` becomes axis `dimensions[i]` of the result."""
        type_, axes = TensorType(tuple(shape), value.element), tuple(dimensions)
        if type_ == value.type and axes == tuple(range(type_.rank)):
            return value
        return self.op("stablehlo.broadcast_in_dim", [value], [type_], {"broadcast_dimensions": axes})[0]

    broadcast_in_dim = broadcast

    def transpose(self, value: Value, permutation: Iterable[int]) -> Value:
        axes = tuple(permutation)
        if axes == tuple(range(len(axes))):
            return value
        type_ = TensorType(tuple(value.shape[axis] for axis in axes), value.element)
        return self.op("stablehlo.transpose", [value], [type_], {"permutation": axes})[0]

    def slice(self, value: Value, ranges: Sequence[range]) -> Value:
        type_ = TensorType(tuple(map(len, ranges)), value.element)
        if type_ == value.type:
            return value
        attributes = {
            "start_indices": tuple(each.start for each in ranges),
            "limit_indices": tuple(each.stop for each in ranges),
            "strides": tuple(each.step for each in ranges),
        }
        return self.op("stablehlo.slice", [value], [type_], attributes)[0]

    def concatenate(self, values: Sequence[Value], axis: int = 0) -> Value:
        first, length = values[0], sum(value.shape[axis] for value in values)
        type_ = TensorType((*first.shape[:axis], length, *first.shape[axis + 1 :]), first.element)
        return self.op("stablehlo.concatenate", values, [type_], {"dimension": axis})[0]

    def iota(self, type_: TensorType, dimension: int) -> Value:
        return self.op("stablehlo.iota", (), [type_], {"iota_dimension": dimension})[0]

    def reduce(
        self, inputs: Sequence[Value], inits: Sequence[Any], dimensions: Iterable[int], body: Body
    ) -> tuple[Value, ...]:
        """An init may be a number. `body` is a region, a function for `build_region`, or a name such as "add"."""
        axes = tuple(dimensions)
        return self._reduction("reduce", inputs, inits, body, without(inputs[0].shape, axes), {"dimensions": axes})

    def reduce_window(
        self,
        inputs: Sequence[Value],
        inits: Sequence[Any],
        window_dimensions: Sequence[int],
        body: Body,
        *,
        window_strides: Sequence[int] | None = None,
        base_dilations: Sequence[int] | None = None,
        window_dilations: Sequence[int] | None = None,
        padding: Sequence[Sequence[int]] | Dense | None = None,
    ) -> tuple[Value, ...]:
        """As `reduce`. `padding` has a low and a high amount for each axis."""
        shape = inputs[0].shape
        steps = {
            "window_strides": window_strides,
            "base_dilations": base_dilations,
            "window_dilations": window_dilations,
        }
        given = {"window_dimensions": window_dimensions, **steps, "padding": padding}
        attributes = _attributes("stablehlo.reduce_window", {k: v for k, v in given.items() if v is not None}, ())
        pairs = attributes["padding"].array.tolist() if padding is not None else [(0, 0)] * len(shape)
        lists = (attributes.get(name, (1,) * len(shape)) for name in steps)
        counts = tuple(map(window_count, shape, pairs, attributes["window_dimensions"], *lists))
        return self._reduction("reduce_window", inputs, inits, body, counts, attributes)

    def _reduction(
        self,
        name: str,
        inputs: Sequence[Value],
        inits: Sequence[Any],
        body: Body,
        shape: tuple[int, ...],
        attributes: Mapping[str, Any],
    ) -> tuple[Value, ...]:
        pairs = zip(inputs, inits, strict=True)
        starts = [init if isinstance(init, Value) else self.constant(init, x.element) for x, init in pairs]
        if not isinstance(body, Region):
            combine = (lambda b, *xs, op=body: [b.apply(op, *xs)]) if isinstance(body, str) else body
            body = build_region([scalar(x.element) for x in inputs] * 2, combine, self.location)
        types = [TensorType(shape, value.element) for value in body.returns]
        return self.op(f"stablehlo.{name}", [*inputs, *starts], types, attributes, [body])

    def dot_general(
        self,
        lhs: Value,
        rhs: Value,
        dimension_numbers: DotDimensionNumbers | Sequence[Sequence[Sequence[int]]],
        element: ElementType | None = None,
    ) -> Value:
        """The numbers may be given as in JAX: the contracted axes of each side, then the batch axes of each side.

        The result has the element type of `lhs`, unless `element` is given.
        """
        numbers = dimension_numbers
        if not isinstance(numbers, DotDimensionNumbers):
            roles = zip(("contracting", "batching"), numbers, strict=True)
            numbers = DotDimensionNumbers(
                **{
                    f"{side}_{role}_dimensions": tuple(axes)
                    for role, sides in roles
                    for side, axes in zip(("lhs", "rhs"), sides, strict=True)
                }
            )
        type_ = TensorType(dot_shape(lhs.shape, rhs.shape, numbers), element or lhs.element)
        return self.op("stablehlo.dot_general", [lhs, rhs], [type_], {"dot_dimension_numbers": numbers})[0]

    def _retype(self, name: str, value: Value, type_: TensorType) -> Value:
        return value if value.type == type_ else self.op(name, [value], [type_])[0]


def _attributes(name: str, given: Mapping[str, Any], results: Sequence[Value]) -> Attributes:
    attributes = dict(given)
    for key, value in given.items():
        if isinstance(value, _READY) or (type(value) is tuple and {*map(type, value)} == {int}):
            continue
        kind = name in OPS and (OPS[name].required.get(key) or OPS[name].optional.get(key))
        if kind is Dense:  # the literal of a constant, or a padding
            value = np.asarray(value, results[0].element.dtype if name == "stablehlo.constant" else np.int64)
            value = np.broadcast_to(value, results[0].shape) if name == "stablehlo.constant" else value.reshape(-1, 2)
        attributes[key] = as_attribute(value, kind or None)
    return Attributes(attributes)


def build_region(
    argument_types: Iterable[Type], body: Callable[..., Iterable[Value]], location: Location | None = None
) -> Region:
    """The region that returns `body(builder, *arguments)`."""
    builder = Builder(location)
    arguments = tuple(map(Value, argument_types))
    return builder.region(arguments, tuple(body(builder, *arguments)))


def copy_region(region: Region) -> Region:
    """A copy of `region` with values of its own. It captures what `region` captures."""
    return clone_region(region, {})


def clone_region(region: Region, values: dict[Value, Value]) -> Region:
    """A copy of `region` with values of its own, whose captures are read through `values`."""
    builder = Builder(region.return_location)
    values.update((argument, Value(argument.type)) for argument in region.arguments)
    for op in region.ops:
        builder.clone(op, values)
    return builder.region((values[a] for a in region.arguments), (values.get(r, r) for r in region.returns))
