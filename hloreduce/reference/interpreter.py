"""Running a function, op by op."""

from __future__ import annotations

import functools
from collections import ChainMap
from collections.abc import Callable, MutableMapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from hloreduce.ir.attributes import Number
from hloreduce.ir.check_ops import Check
from hloreduce.ir.diagnostics import Error
from hloreduce.ir.named_op import NAMED
from hloreduce.ir.nodes import Module, Op, Region, Value
from hloreduce.ir.ops import OPS, is_elementwise
from hloreduce.ir.program import PROGRAM, fits_program
from hloreduce.ir.reduction import REDUCTION
from hloreduce.ir.rewrite import Rewriter, rewrite_region
from hloreduce.ir.segments import SEGMENTS
from hloreduce.ir.selection import SELECTION
from hloreduce.ir.sort import SORT
from hloreduce.ir.types import Array, QuantizedType
from hloreduce.reference import contractions, moves
from hloreduce.reference.conversions import bitcast, convert, quantize
from hloreduce.reference.elementwise import apply
from hloreduce.reference.kinds import run_named
from hloreduce.reference.reductions import Reducer, run_reduction
from hloreduce.reference.regions import Body
from hloreduce.reference.scatters import run_scatter, run_select_and_scatter
from hloreduce.reference.sorts import run_sort
from hloreduce.reference.walks import run_segments, run_selection, run_sort_form

#: The attribute that names the function which each kind of call runs.
_CALLS = {"func.call": "callee", "stablehlo.composite": "decomposition"}
_IDENTITIES = ("stablehlo.optimization_barrier", "sdy.sharding_constraint", "sdy.reshard")

#: Given an op, the values of its `uses()`, and a function that runs it on any such values, it returns the results.
Around: TypeAlias = Callable[[Op, list[Any], Callable[[list[Any]], Sequence[Any]]], Sequence[Any]]


def run(
    module: Module,
    function: str,
    arguments: Sequence[Any],
    *,
    foreign: Callable[[Op, list[Any]], list[Any]],
    on_check: Callable[[Op, Array, Array], bool],
    exact: bool = False,
    around: Around | None = None,
) -> list[Any]:
    """The results of `function`. A value is an array, a tuple of values, or None for a token.

    `foreign` runs an op that we do not own, given the values of `op.uses()`. `on_check` is given each check with its
    actual and expected values, and says whether it holds. Results may be read-only, and may be views of arguments.
    `around` runs each op on whole tensors in its own way.
    """
    with np.errstate(all="ignore"):
        return _Interpreter(module, foreign, on_check, exact, around).call(function, arguments)


@dataclass
class _Interpreter:
    module: Module
    foreign: Callable[[Op, list[Any]], list[Any]]
    on_check: Callable[[Op, Array, Array], bool]
    exact: bool
    around: Around | None
    _last_uses: dict[Region, dict[Op, list[Value]]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._bodies = {function.name: function.body for function in self.module.functions}

    def call(self, name: str, arguments: Sequence[Any]) -> list[Any]:
        return self._region(self._bodies.get(name) or self.module.function(name).body, arguments, ChainMap())

    def _region(self, region: Region, arguments: Sequence[Any], outer: ChainMap[Value, Any]) -> list[Any]:
        values = outer.new_child(dict(zip(region.arguments, arguments, strict=True)))
        if region not in self._last_uses:
            self._last_uses[region] = _last_uses(region)
        for op in region.ops:
            try:
                if self.around is None:
                    results = self._op(op, [values[value] for value in op.operands], values)
                else:
                    results = self.around(op, [values[value] for value in op.uses()], functools.partial(self._on, op))
            except MemoryError:
                raise Error(f"the reference interpreter ran out of memory in {op.name}", op.location) from None
            values.update(zip(op.results, results, strict=True))
            _forget(values.maps[0], self._last_uses[region].get(op, ()))
        return [values[value] for value in region.returns]

    def _on(self, op: Op, uses: list[Any]) -> Sequence[Any]:
        on_scalars = op.regions and op.name in OPS and op.name != PROGRAM
        interpreter = replace(self, around=None) if on_scalars else self
        return interpreter._op(op, uses[: len(op.operands)], ChainMap(dict(zip(op.uses(), uses, strict=True))))

    def _op(self, op: Op, operands: list[Any], values: ChainMap[Value, Any]) -> Sequence[Any]:
        if is_elementwise(op):
            return [apply(op, operands)]
        if op.name in _CALLS:
            return self.call(op.attributes[_CALLS[op.name]].name, operands)
        if op.name in _IDENTITIES or op.attributes.get("call_target_name") == "Sharding":
            return operands
        if op.name in _RULES:
            return [_RULES[op.name](op, *operands)]
        if Check.of(op) is not None:
            holds = self.on_check(op, *operands)
            return [np.full(result.shape, holds) for result in op.results]
        match op.name:
            case "stablehlo.reduce" | "stablehlo.reduce_window":
                body = self._body(op.regions[0], values)
                return Reducer(op, body.region, body.captured, body.interpret, self.exact).run(operands)
            case "stablehlo.dot_general":
                return [contractions.dot_general(op, *operands, exact=self.exact)]
            case "stablehlo.convolution":
                return [contractions.convolution(op, *operands, exact=self.exact)]
            case "stablehlo.while":
                while self._region(op.regions[0], operands, values)[0]:
                    operands = self._region(op.regions[1], operands, values)
                return operands
            case "hloreduce.program":
                return self._region(op.regions[0], operands, values)
            case "stablehlo.reverse" if fits_program(op):  # XLA says what is wrong with any other
                return [np.flip(operands[0], op.attributes["dimensions"])]
            case "stablehlo.if":
                return self._region(op.regions[0 if operands[0] else 1], (), values)
            case "stablehlo.case":
                index = int(operands[0])
                return self._region(op.regions[index if 0 <= index < len(op.regions) else -1], (), values)
        if op.name == REDUCTION:
            return run_reduction(op, values, self.exact)
        if op.name in _WALKS:
            return _WALKS[op.name](op, values)
        if op.name in _WITH_BODIES:
            return _WITH_BODIES[op.name](op, operands, [self._body(each, values) for each in op.regions], self.exact)
        if op.name == NAMED:
            return run_named(op, operands, self.exact)
        assert op.name not in OPS or op.name == "stablehlo.custom_call", f"{op.name} has no rule"
        return self.foreign(op, [values[value] for value in op.uses()])

    def _body(self, region: Region, values: ChainMap[Value, Any]) -> Body:
        region = rewrite_region(region, self._inline_call)
        captured = {value: values[value] for value in region.captures()}
        return Body(region, captured, lambda arguments: self._region(region, arguments, values))

    def _inline_call(self, op: Op, rewriter: Rewriter) -> Sequence[Value] | None:
        if op.name not in _CALLS:
            return None
        body = self._bodies[op.attributes[_CALLS[op.name]].name]
        return rewriter.inline(rewrite_region(body, self._inline_call), op.operands)


def _last_uses(region: Region) -> dict[Op, list[Value]]:
    """The values that are needed no longer once each op has run."""
    last = {value: op for op in region.ops for value in (*op.uses(), *op.results)}
    _forget(last, region.returns)
    dying: dict[Op, list[Value]] = {}
    for value, op in last.items():
        dying.setdefault(op, []).append(value)
    return dying


def _forget(table: MutableMapping[Value, Any], values: Sequence[Value]) -> None:
    for value in values:
        table.pop(value, None)


def _iota(op: Op) -> Array:
    shape, element, axis = op.result.shape, op.result.element, op.attributes["iota_dimension"]
    steps = np.arange(shape[axis] if op.result.tensor.size else 0).reshape((-1,) + (1,) * (len(shape) - axis - 1))
    if not steps.size:
        return np.empty(shape, element.dtype)
    if isinstance(element, QuantizedType):
        return quantize(np.broadcast_to(convert(steps, element.expressed), shape), element)
    return np.broadcast_to(convert(steps, element), shape)


def _broadcast(op: Op, x: Array) -> Array:
    axes = op.attributes["broadcast_dimensions"]
    new = tuple(axis for axis in range(op.result.tensor.rank) if axis not in axes)
    return np.broadcast_to(np.expand_dims(x.transpose(np.argsort(axes)), new), op.result.shape)


def _slice(op: Op, x: Array) -> Array:
    bounds = (op.attributes[name] for name in ("start_indices", "limit_indices", "strides"))
    return np.asarray(x[tuple(map(slice, *bounds))])


def _tuple_element(op: Op, members: tuple[Any, ...]) -> Any:
    index = op.attributes["index"]
    return members[int(index.value if isinstance(index, Number) else index)]


#: The ops with one result and no region, other than the elementwise ones.
_RULES: dict[str, Callable[..., Any]] = {
    "stablehlo.constant": lambda op: op.attributes["value"].array,
    "stablehlo.iota": _iota,
    "stablehlo.reshape": lambda op, x: x.reshape(op.result.shape),
    "stablehlo.broadcast_in_dim": _broadcast,
    "stablehlo.transpose": lambda op, x: x.transpose(op.attributes["permutation"]),
    "stablehlo.slice": _slice,
    "stablehlo.concatenate": lambda op, *xs: np.concatenate(xs, op.attributes["dimension"]),
    "stablehlo.pad": moves.pad,
    "stablehlo.dynamic_slice": moves.dynamic_slice,
    "stablehlo.dynamic_update_slice": moves.dynamic_update_slice,
    "stablehlo.gather": moves.gather,
    "stablehlo.bitcast_convert": lambda op, x: bitcast(x, op.operands[0].element, op.result.element),
    "stablehlo.tuple": lambda op, *members: members,
    "stablehlo.get_tuple_element": _tuple_element,
    "stablehlo.create_token": lambda op: None,
    "stablehlo.after_all": lambda op, *tokens: None,
}

_WITH_BODIES: dict[str, Callable[[Op, Sequence[Array], Sequence[Body], bool], list[Array]]] = {
    "stablehlo.scatter": run_scatter,
    "stablehlo.select_and_scatter": run_select_and_scatter,
    "stablehlo.sort": run_sort,
}
_WALKS = {SEGMENTS: run_segments, SELECTION: run_selection, SORT: run_sort_form}
