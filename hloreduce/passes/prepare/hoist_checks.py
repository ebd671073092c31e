"""Check ops in a compiled program: their operands come out as extra results, and the host compares them.

A check inside a branch or a loop sends its pair of operands out through each op around it. A branch that is not taken
sends a pair that passes, and a loop keeps the first pair that fails.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from hloreduce.ir.attributes import NO_ATTRIBUTES, Attributes, Dense, Symbol, symbols_in
from hloreduce.ir.builder import Builder, build_region
from hloreduce.ir.check_ops import Check
from hloreduce.ir.diagnostics import Error
from hloreduce.ir.nodes import Function, Module, Op, Region, Value
from hloreduce.ir.symbols import entry_function
from hloreduce.ir.types import ELEMENT_TYPES, F64, I1, UI64, Kind, TensorType, scalar


def hoist_checks(module: Module) -> tuple[Module, list[Op]]:
    """Take the checks out of the entry and of all that it calls, and return them in order.

    After its own results, the entry then returns the actual and the expected value of each.
    """
    hoister = _Hoister(module)
    checks = hoister.function(entry_function(module).name)
    return replace(module, functions=tuple(hoister.functions.values())), checks


def _check(op: Op) -> Check:
    check = Check.of(op)
    assert check is not None
    return check


@dataclass(frozen=True)
class _Pair:
    """Where the operands of the check `op` can be read in the region at hand."""

    op: Op
    actual: Value
    expected: Value


def _values(pairs: list[_Pair]) -> tuple[Value, ...]:
    return tuple(value for pair in pairs for value in (pair.actual, pair.expected))


def _fresh(checks: list[Op]) -> list[_Pair]:
    return [_Pair(op, *(Value(operand.type) for operand in op.operands)) for op in checks]


def _passing(builder: Builder, op: Op) -> _Pair:
    """A pair for a check that did not run: zero, beside the number that is as far from zero as the check asks."""
    type_ = op.operands[0].tensor
    parts = 2 if type_.element.kind is Kind.COMPLEX else 1
    bits = np.full(parts, _check(op).min_ulp, np.uint64).astype(f"u{type_.element.dtype.itemsize // parts}")
    actual = Dense.splat(bits.view(type_.element.dtype)[0], type_)
    return _Pair(op, builder.literal(actual), builder.constant(0, type_.element, type_.shape))


class _Hoister:
    """Gives each function that the entry reaches its extra results, once."""

    def __init__(self, module: Module) -> None:
        self.functions: dict[str, Function] = {function.name: function for function in module.functions}
        self._checks: dict[str, list[Op]] = {}

    def function(self, name: str) -> list[Op]:
        if name not in self._checks:
            function = self.functions[name]
            body, pairs = self._region(function.body)
            self._checks[name] = [pair.op for pair in pairs]
            attributes = function.result_attributes and function.result_attributes + (NO_ATTRIBUTES,) * 2 * len(pairs)
            body = replace(body, returns=body.returns + _values(pairs))
            self.functions[name] = replace(function, body=body, result_attributes=attributes)
        return self._checks[name]

    def _region(self, region: Region) -> tuple[Region, list[_Pair]]:
        builder = Builder()
        pairs = []
        for op in region.ops:
            builder.location = op.location
            pairs += self._op(builder, op)
        return replace(region, ops=tuple(builder.ops)), pairs

    def _op(self, builder: Builder, op: Op) -> list[_Pair]:
        """Append what stands for `op`, and return the pairs that it brings out."""
        if Check.of(op) is not None:
            # A failed check ends the run, so the verdict of `check.eq` is true in every run that gives results.
            for verdict in op.results:
                value = Attributes({"value": Dense.splat(True, verdict.tensor)})
                builder.ops.append(Op("stablehlo.constant", (), (verdict,), value, location=op.location))
            return [_Pair(op, *op.operands)]

        callees = [name for name in symbols_in(op.attributes) if name in self.functions]
        inner = [self._region(region) for region in op.regions]
        checks = [check for name in callees for check in self.function(name)]
        checks += [pair.op for _, pairs in inner for pair in pairs]
        outer = _fresh(checks)
        if not checks:
            pass
        elif op.name in ("func.call", "stablehlo.composite"):
            op = replace(op, name="func.call", attributes=Attributes({"callee": Symbol(callees[0])}))
        elif op.name in ("stablehlo.if", "stablehlo.case"):
            op = replace(op, regions=tuple(_branch(inner, taken) for taken in range(len(inner))))
        elif op.name == "stablehlo.while" and not inner[0][1]:
            op = _loop(builder, op, *inner[1])
        else:
            place = "the condition of a loop" if op.name == "stablehlo.while" else f"'{op.name}'"
            raise Error(
                f"a check cannot be made inside {place}; return the value and check it outside", checks[0].location
            )
        builder.ops.append(replace(op, results=op.results + _values(outer)) if checks else op)
        return outer


def _branch(branches: list[tuple[Region, list[_Pair]]], taken: int) -> Region:
    """One branch, returning a pair for each check of every branch."""
    region = branches[taken][0]
    builder = Builder(region.return_location)
    returned = [
        pair if index == taken else _passing(builder, pair.op)
        for index, (_, pairs) in enumerate(branches)
        for pair in pairs
    ]
    return replace(region, ops=region.ops + tuple(builder.ops), returns=region.returns + _values(returned))


def _loop(builder: Builder, op: Op, body: Region, pairs: list[_Pair]) -> Op:
    """The loop, carrying for each check of its body the pair of the first iteration that fails it."""
    checks = [pair.op for pair in pairs]
    start, carried = [_passing(builder, check) for check in checks], _fresh(checks)
    tail = Builder(op.location)
    kept: list[Value] = []
    for old, new in zip(carried, pairs, strict=True):
        passed = _all(tail, _matches(tail, _check(old.op), old.actual, old.expected))
        kept += tail.select(passed, new.actual, old.actual), tail.select(passed, new.expected, old.expected)
    condition = replace(op.regions[0], arguments=op.regions[0].arguments + _values(_fresh(checks)))
    arguments, returns = body.arguments + _values(carried), body.returns + tuple(kept)
    body = replace(body, arguments=arguments, ops=body.ops + tuple(tail.ops), returns=returns)
    return replace(op, operands=op.operands + _values(start), regions=(condition, body))


def _all(builder: Builder, mask: Value) -> Value:
    body = build_region([scalar(I1)] * 2, lambda b, left, right: [b.apply("and", left, right)], builder.location)
    dimensions = {"dimensions": tuple(range(mask.tensor.rank))}
    return builder.op("stablehlo.reduce", [mask, builder.constant(True, I1)], [scalar(I1)], dimensions, [body])[0]


def _matches(b: Builder, check: Check, actual: Value, expected: Value) -> Value:
    """Which elements pass. This only tells a loop which pair to keep; the host has the last word."""
    kind = actual.element.kind
    if kind is Kind.COMPLEX:
        parts = (_matches(b, check, b.apply(part, actual), b.apply(part, expected)) for part in ("real", "imag"))
        return b.apply("and", *parts)
    if kind is not Kind.FLOAT or check.comparison == "value":
        return b.compare("EQ", actual, expected)
    if check.comparison == "bits":
        attributes = {"comparison_direction": "EQ", "compare_type": "TOTALORDER"}
        return b.op("stablehlo.compare", [actual, expected], [TensorType(actual.shape, I1)], attributes)[0]

    left, right = b.convert(actual, F64), b.convert(expected, F64)
    if check.comparison == "near":
        allowed = b.apply("add", b.apply("multiply", b.apply("abs", right), check.rtol), check.atol)
        close = b.compare("LE", b.apply("abs", b.apply("subtract", left, right)), allowed)
    else:
        first, second = _rank(b, actual), _rank(b, expected)
        distance = b.apply("subtract", b.apply("maximum", first, second), b.apply("minimum", first, second))
        close = b.apply("and", b.compare("GE", distance, check.min_ulp), b.compare("LE", distance, check.max_ulp))
    finite = b.apply("and", b.apply("is_finite", left), b.apply("is_finite", right))
    both_nan = b.apply("and", b.compare("NE", left, left), b.compare("NE", right, right))
    return b.select(finite, close, b.apply("or", b.compare("EQ", left, right), both_nan))


def _rank(b: Builder, value: Value) -> Value:
    """The place of each float among those of its type, as a ui64, with one place for both zeros."""
    sign = 1 << value.element.bits - 1
    bits = b.convert(b.bitcast(value, ELEMENT_TYPES[f"ui{value.element.bits}"]), UI64)
    return b.select(
        b.compare("LT", bits, sign), b.apply("add", bits, sign), b.apply("subtract", 2 * sign % 2**64, bits)
    )
