"""From a program on which two back ends disagree to the op that goes wrong, as small as it still does."""

from __future__ import annotations

import bisect
import contextlib
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from hloreduce import passes, syntax
from hloreduce.cli.compare.backends import Failure
from hloreduce.cli.compare.judge import Case, Judge
from hloreduce.cli.compare.rounding import CONTROL
from hloreduce.ir.attributes import Attributes, Dense
from hloreduce.ir.builder import Builder
from hloreduce.ir.diagnostics import Error
from hloreduce.ir.nodes import Function, Module, Op, Value
from hloreduce.ir.symbols import entry_function, isolate, with_function
from hloreduce.ir.types import Array, TensorType
from hloreduce.ir.verifier import verify
from hloreduce.passes.prepare.signature import flatten_signature
from hloreduce.runtime.executable import flat_arrays

_CONSTANT = "stablehlo.constant"
#: Ops are compiled many at a time, each on operands of its own.
_BATCH_OPS, _BATCH_BYTES = 128, 256 << 20
_ITERATIONS = 8  # of a loop, in which its ops are tried alone
_SHRINKING_RUNS = 48


class Finding(NamedTuple):
    """The ops that go wrong together, most often one, and a case of just those."""

    ops: Sequence[Op]
    case: Case


class _Step(NamedTuple):
    """An op, with the reference interpreter's values for what it uses."""

    op: Op
    uses: list[Any]


class _Found(Exception):
    """Ends the interpreter's run. Its argument is the step."""


def find(judge: Judge, case: Case) -> Finding | None:
    search = _Search(judge, passes.lower(case.module, ["inline"]), case.arrays)
    steps = search.alone() or search.together()
    return Finding([step.op for step in steps], search.case([steps])) if steps else None


@dataclass
class _Search:
    judge: Judge
    module: Module
    arrays: Sequence[Array]

    def __post_init__(self) -> None:
        # XLA compiles an op in another way when an operand, such as an init, is a constant.
        self._constants = {op.result for op in self.module.walk() if op.name == _CONSTANT}

    def alone(self) -> list[_Step]:
        """The first op that goes wrong by itself."""
        waiting: list[_Step] = []
        visits: Counter[Op] = Counter()

        def around(op: Op, uses: list[Any], evaluate: Callable[[list[Any]], Sequence[Any]]) -> Sequence[Any]:
            visits[op] += 1
            if op.results and op.name != _CONSTANT and op.name not in CONTROL and visits[op] <= _ITERATIONS:
                waiting.append(_Step(op, uses))
                held = sum(x.nbytes for step in waiting for x in flat_arrays(tuple(step.uses)))
                if len(waiting) >= _BATCH_OPS or held >= _BATCH_BYTES:
                    self._raise_first(waiting)
                    waiting.clear()
            return evaluate(uses)

        try:
            with contextlib.suppress(Failure):  # of the last op that is waiting
                self.judge.backends.interpret(self.module, self.arrays, around)
            self._raise_first(waiting)
        except _Found as found:
            return [found.args[0]]
        return []

    def _raise_first(self, steps: Sequence[_Step]) -> None:
        if steps and self.judge(self.case([[step] for step in steps]), is_chain=False).fault:
            if len(steps) == 1:
                raise _Found(steps[0])
            self._raise_first(steps[: len(steps) // 2])
            self._raise_first(steps[len(steps) // 2 :])

    def together(self) -> list[_Step]:
        """A short run of ops that goes wrong, as when the fault is in their fusion."""
        outermost, steps = set(entry_function(self.module).body.ops), []

        def around(op: Op, uses: list[Any], evaluate: Callable[[list[Any]], Sequence[Any]]) -> Sequence[Any]:
            if op in outermost and op.name != _CONSTANT:
                steps.append(_Step(op, uses))
            return evaluate(uses)

        def fails(part: Sequence[_Step]) -> bool:
            return bool(part) and self.judge(self.case([part])).fault is not None

        with contextlib.suppress(Failure):
            self.judge.backends.interpret(self.module, self.arrays, around)
        if not fails(steps):
            return []
        del steps[bisect.bisect(range(len(steps)), False, key=lambda end: fails(steps[:end])) :]
        needed, feeding = set(steps[-1].op.results), []
        for step in reversed(steps):
            if not needed.isdisjoint(step.op.results):
                needed.update(step.op.uses())
                feeding.append(step)
        steps = feeding[::-1] if fails(feeding[::-1]) else steps
        return steps[bisect.bisect(range(1, len(steps)), False, key=lambda start: not fails(steps[start:])) :]

    def case(self, groups: Sequence[Sequence[_Step]]) -> Case:
        """A module that runs each group of ops on arguments of its own, and returns what the group leaves unused."""
        builder, arguments, arrays, returns = Builder(), [], [], []
        entry = entry_function(self.module)
        for group in groups:
            values: dict[Value, Value] = {}
            used = {value for step in group for value in step.op.uses()}.difference(entry.body.returns)
            for op, uses in group:
                builder.location = op.location
                for value, x in zip(op.uses(), uses, strict=True):
                    if value in self._constants and value not in values:
                        values[value] = builder.literal(Dense.of(x, value.element))
                    elif value not in values:
                        values[value] = Value(value.type)
                        arguments.append(values[value])
                        arrays += flat_arrays(x)
                returns += [
                    new for new, old in zip(builder.clone(op, values), op.results, strict=True) if old not in used
                ]
        function = Function(entry.name, builder.region(arguments, returns), location=builder.location)
        # The module's other attributes speak of the arguments that it had.
        devices = Attributes({name: each for name, each in self.module.attributes.items() if ".num_" in name})
        return Case(flatten_signature(isolate(replace(self.module, attributes=devices), function)), arrays)


def shrink(judge: Judge, case: Case) -> Case:
    """Cut ends off the axes, in ever smaller steps, while the fault stays."""
    body = entry_function(case.module).body
    is_chain = sum(op.name != _CONSTANT for op in body.ops) > 1 or body.ops[-1].name in CONTROL
    fault, runs, labels = judge(case, is_chain=is_chain).fault, 0, _labels(case.module)
    parts = {
        label: range(size) for value, names in labels.items() for label, size in zip(names, value.shape, strict=True)
    }
    smallest = case

    def keeps_fault(trial: dict[Hashable, range]) -> bool:
        nonlocal runs, smallest, parts
        try:
            smaller = _cut(case, labels, trial)
            verify(smaller.module)
            syntax.verify_foreign(smaller.module)
        except Error:  # an attribute holds the size
            return False
        runs += 1
        if runs > _SHRINKING_RUNS or judge(smaller, is_chain=is_chain).fault != fault:
            return False
        smallest, parts = smaller, trial
        return True

    for label in sorted(parts, key=lambda label: len(parts[label])):
        step = len(parts[label]) // 2
        while step:
            if not any(keeps_fault(parts | {label: rest}) for rest in (parts[label][:-step], parts[label][step:])):
                step //= 2
            step = min(step, len(parts[label]) // 2)
    return smallest


def _labels(module: Module) -> dict[Value, tuple[Hashable, ...]]:
    """Axes with one label are cut alike. They are those of one size, but a lone `reduce` tells its own apart."""
    body = entry_function(module).body
    values = [*body.arguments, *(result for op in body.ops for result in op.results)]
    labels: dict[Value, tuple[Hashable, ...]] = {v: v.shape for v in values if isinstance(v.type, TensorType)}
    ops = [op for op in body.ops if op.name != _CONSTANT]
    if [op.name for op in ops] == ["stablehlo.reduce"]:
        (op,) = ops
        axes = {axis: f"axis {axis}" for axis in range(op.operands[0].tensor.rank)}
        kept = tuple(name for axis, name in axes.items() if axis not in op.attributes["dimensions"])
        labels |= dict.fromkeys(op.operands[: len(op.results)], tuple(axes.values())) | dict.fromkeys(op.results, kept)
    return labels


def _cut(case: Case, labels: dict[Value, tuple[Hashable, ...]], parts: dict[Hashable, range]) -> Case:
    function, builder = entry_function(case.module), Builder()

    def smaller(value: Value) -> Value:
        if value not in labels:
            return Value(value.type)
        return Value(TensorType(tuple(len(parts[label]) for label in labels[value]), value.element))

    def sliced(value: Value, x: Array) -> Array:
        return np.asarray(x[tuple(slice(parts[label].start, parts[label].stop) for label in labels[value])])

    values = {value: smaller(value) for value in function.body.arguments}
    for op in function.body.ops:
        builder.location = op.location
        if op.name == _CONSTANT:
            results: Sequence[Value] = [
                builder.literal(Dense.of(sliced(op.result, op.attributes["value"].array), op.result.element))
            ]
        else:
            results = builder.clone(replace(op, results=tuple(map(smaller, op.results))), values)
        values.update(zip(op.results, results, strict=True))
    body = builder.region(*(map(values.__getitem__, each) for each in (function.body.arguments, function.body.returns)))
    arrays = list(map(sliced, function.body.arguments, case.arrays))
    return Case(with_function(case.module, replace(function, body=body)), arrays)
