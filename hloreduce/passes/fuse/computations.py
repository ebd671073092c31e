"""Telling when two ops do the same rounding arithmetic, whether on whole tensors or inside a reduction.

Values are numbered by the ops that made them and the tensors that those started from. All that a pass may put between
a tensor and its reader is ignored. So two numbers may be equal for different elements, but no value has two numbers.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence

from hloreduce.ir.forms import FORMS, form_of
from hloreduce.ir.indexing import GATHER, LOOKUP
from hloreduce.ir.layouts import LAYOUT_OPS
from hloreduce.ir.nodes import Op, Region, Value
from hloreduce.ir.ops import is_elementwise, may_differ
from hloreduce.ir.padding import PADDED_LOAD
from hloreduce.ir.program import CONTROL_FLOW
from hloreduce.ir.reduction import Reduction
from hloreduce.ir.tensors import is_splat
from hloreduce.ir.views import INDEX, LOAD
from hloreduce.passes.prepare.canonicalize import has_effect

_COPIES = LOAD, LOOKUP, PADDED_LOAD, GATHER, "stablehlo.pad", "stablehlo.optimization_barrier"


def computations(region: Region, outside: Mapping[Value, Op]) -> dict[Op, set[int]]:
    """For each op of the region itself, the numbers of what it computes that two engines could round differently.

    `outside` is what `seen_through` gives for the function.
    """
    numbering = _Numbering(outside)
    return {op: numbering.visit(op) for op in region.ops}


def computations_within(body: Region) -> dict[Op, set[int]]:
    """The same for a whole function, with one numbering for what is inside and outside its loops and branches."""
    return dict(_Numbering({}).visit_nested(body))


def seen_through(body: Region) -> dict[Value, Op]:
    """The constants and layouts of a function, which a reduction takes in even from a region around its own."""
    return {op.result: op for op in body.walk() if op.name in LAYOUT_OPS or op.name == "stablehlo.constant"}


class _Numbering:
    def __init__(self, outside: Mapping[Value, Op]) -> None:
        self._outside = outside
        self._known: dict[Hashable, int] = {}
        self._numbers: dict[Value, int] = {}

    def visit(self, op: Op) -> set[int]:
        found: set[int] = set()
        if op.name not in FORMS:
            self._number(op, found)
        elif not isinstance(reduction := form_of(op), Reduction):
            for region in reduction.maps:
                self._region(region, [], found)
        elif 0 not in reduction.sizes:
            carried: list[int] = []
            for stage in reduction.stages:
                self._region(stage.map, carried, found)
                state = map(self._of, stage.finish.arguments[: len(stage.identity)])
                carried = self._region(stage.finish, [*state, *carried], found)
            emitted = self._region(reduction.emit, carried, found) if reduction.emit else []
            self._numbers.update(zip(op.results, carried[: reduction.reduced_count] + emitted, strict=True))
        return found

    def visit_nested(self, region: Region) -> Iterator[tuple[Op, set[int]]]:
        for op in region.ops:
            yield op, self.visit(op)
            if op.name == "stablehlo.while":
                body = op.regions[1]
                for operand, *names, returned in zip(
                    op.operands, op.regions[0].arguments, body.arguments, body.returns, strict=True
                ):
                    self._numbers |= dict.fromkeys(names if returned is names[1] else (), self._of(operand))
            for inner in op.regions if op.name in CONTROL_FLOW else ():
                yield from self.visit_nested(inner)

    def _region(self, region: Region, arguments: Sequence[int], found: set[int]) -> list[int]:
        self._numbers.update(zip(region.arguments, arguments, strict=True))
        for op in region.ops:
            self._number(op, found)
        return list(map(self._of, region.returns))

    def _number(self, op: Op, found: set[int]) -> None:
        if op.name in (INDEX, "stablehlo.iota"):
            self._numbers[op.result] = self._of(INDEX)
        elif op.name in _COPIES or op.name in LAYOUT_OPS:
            self._numbers.update(zip(op.results, map(self._of, op.operands), strict=False))
        elif is_splat(op):
            self._numbers[op.result] = self._of((op.result.element, op.attributes["value"].data))
        elif is_elementwise(op) and 0 not in op.result.shape:
            operands = tuple(map(self._of, op.operands))
            if op.name == "stablehlo.convert" and operands[0] == self._of(INDEX):  # as a kernel spells a float iota
                self._numbers[op.result] = operands[0]
                return
            self._numbers[op.result] = self._of((op.name, op.attributes, op.result.element, operands))
            if may_differ(op):
                found.add(self._numbers[op.result])
        elif op.operands and not op.regions and not has_effect(op):  # XLA makes one of two such ops
            key = op.name, op.attributes, *map(self._of, op.operands)
            self._numbers.update((result, self._of((number, *key))) for number, result in enumerate(op.results))

    def _of(self, key: Hashable) -> int:
        while isinstance(key, Value) and key not in self._numbers and (op := self._outside.get(key)):
            if op.operands:
                key = op.operands[0]
            else:
                self._numbers[key] = self._known.setdefault(key, len(self._known))
                self._number(op, set())
        if isinstance(key, Value) and key in self._numbers:
            return self._numbers[key]
        return self._known.setdefault(key, len(self._known))
