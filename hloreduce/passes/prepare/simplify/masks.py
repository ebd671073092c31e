"""A product with a converted boolean is a `select`, so that NaN times False is 0."""

from __future__ import annotations

import functools

from hloreduce.ir.layouts import LAYOUT_OPS
from hloreduce.ir.nodes import Module, Op, Value
from hloreduce.ir.ops import is_elementwise
from hloreduce.ir.products import PRODUCT, Product
from hloreduce.ir.rewrite import Rewriter
from hloreduce.ir.tensors import is_splat
from hloreduce.ir.types import I1, Kind
from hloreduce.passes.prepare.simplify.sources import Source, passed_on, source_of

#: XLA divides by the result of one of these by multiplying, as it does for a broadcast.
_INVERTED = frozenset(f"stablehlo.{name}" for name in ("constant", "sqrt", "rsqrt", "power", "exponential"))


class Masks:
    """The rule for one module.

    XLA finds a mask behind a broadcast only if the other factor is a broadcast too, as a gradient often is. Otherwise
    a NaN survives under `jax.jit`, and so it does here.
    """

    def __init__(self, module: Module) -> None:
        self._module = module
        self._distinct: dict[Value, int] = {}  # for a broadcast, how many elements it is made of

    def note(self, op: Op, result: Value) -> None:
        """Learn whether `result`, which stands for that of `op`, is a broadcast."""
        if is_splat(op):
            self._distinct[result] = 1
        elif op.name == "stablehlo.iota":
            self._distinct[result] = result.shape[op.attributes["iota_dimension"]]
        elif op.name in LAYOUT_OPS or is_elementwise(op):
            self._distinct[result] = min(max(map(self._count, op.operands)), result.tensor.size)

    def select(self, op: Op, b: Rewriter) -> Value | None:
        if op.name not in ("stablehlo.multiply", "stablehlo.divide", PRODUCT):
            return None
        if op.result.element.kind not in Kind.FLOAT | Kind.COMPLEX or passed_on(b, op) is not None:
            return None
        if op.name == PRODUCT:
            return self._inner_product(op, b)
        left, right = op.operands
        if op.name == "stablehlo.divide":
            truths = self._truths(b, left, right) if self._is_inverted(b, right) else None
            return truths and b.select(truths, b.apply("divide", 1, right), 0)
        for mask, factor in (right, left), (left, right):
            if truths := self._truths(b, mask, factor):
                return b.select(truths, factor, 0)
        return None

    def _inner_product(self, op: Op, b: Rewriter) -> Value | None:
        """XLA spells a product whose operands have the same axes as a `multiply` and a sum."""
        product = Product.of(op)
        if product is None or sorted(product.axes[0]) != sorted(product.axes[1]):
            return None
        operands = list(op.operands)
        for mask, factor in (1, 0), (0, 1):
            if truths := self._truths(b, operands[mask], operands[factor]):
                aligned = b.transpose(truths, map(product.axes[mask].index, product.axes[factor]))
                operands[factor] = b.select(aligned, operands[factor], 0)
                return b.op(op.name, operands, [op.result.type], op.attributes)[0]
        return None

    def _count(self, value: Value) -> int:
        return self._distinct.get(value, value.tensor.size)

    def _is_inverted(self, b: Rewriter, divisor: Value) -> bool:
        op = source_of(b, divisor).op
        return self._count(divisor) < divisor.tensor.size or bool(op and op.name in _INVERTED)

    def _truths(self, b: Rewriter, mask: Value, factor: Value) -> Value | None:
        """The booleans that `mask` was converted from, in its shape, if XLA would find them from beside `factor`."""
        path: list[Source] = []
        value, converted_to = mask, None
        while value.element != I1:
            path.append(source := source_of(b, value))
            if operands := source.operands("convert"):
                value, converted_to = operands[0], value.element
            elif source.op is None and source.value in self._invariants:
                value = self._invariants[source.value]
            else:
                return None
        # A chain of conversions counts if it comes back to the type that it began with, or ends in a complex one.
        if converted_to != mask.element and mask.element.kind is not Kind.COMPLEX:
            return None
        if self._count(factor) > value.tensor.size:
            return None
        for source in reversed(path):
            value = source.moved(b, value)
        return value

    @functools.cached_property
    def _invariants(self) -> dict[Value, Value]:
        """For each argument that a loop carries unchanged, its value outside. JAX passes a closure's values so."""
        return {
            argument: outside
            for op in self._module.walk()
            if op.name == "stablehlo.while"
            for region in op.regions
            for argument, outside, given, returned in zip(
                region.arguments, op.operands, op.regions[1].arguments, op.regions[1].returns, strict=True
            )
            if given is returned
        }
