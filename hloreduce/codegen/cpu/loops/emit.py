"""A region on tensors as the body of one function: its ops in order, with its loops and branches."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

from hloreduce.codegen.cpu.loops import arithmetic, moves
from hloreduce.codegen.cpu.loops.tensors import Small, Stored, Tensor, Tensors
from hloreduce.codegen.llvm.code import Var, Vars
from hloreduce.ir.indexing import GATHER, SCATTER, Indexing
from hloreduce.ir.layouts import LAYOUT_OPS
from hloreduce.ir.nodes import Op, Region, Value
from hloreduce.ir.ops import is_elementwise
from hloreduce.ir.products import PRODUCT
from hloreduce.ir.program import BRANCHES, CONCATENATE, CONTROL_FLOW, FMA, REVERSE, WHILE, changing
from hloreduce.ir.types import TensorType

MOST_CARRIED = 2048  # elements of a tensor that goes from turn to turn as vectors
_MOST_HANDED_ON = 256  # the same for one that goes into an inner loop, or comes out of a branch

Values: TypeAlias = Mapping[Value, Tensor]
#: The addresses of mutable tensors whose elements are still needed. Any other may be overwritten.
Needed: TypeAlias = frozenset[Var]


def _addresses(tensors: Iterable[Tensor]) -> Needed:
    return frozenset(x.pointer for x in tensors if isinstance(x, Stored) and x.mutable)


class Emitter:
    """`homes` has the memory in which the caller wants some values."""

    def __init__(self, tensors: Tensors, producers: Mapping[Value, Op], homes: Mapping[Value, Stored]) -> None:
        self._tensors, self._code, self._producers, self._homes = tensors, tensors.code, producers, homes
        self._loops = 0
        self.copied = self.indices = 0

    def run(self, region: Region, arguments: Sequence[Tensor], outer: Values, needed: Needed) -> list[Tensor]:
        values = {x: outer[x] for x in region.captures()} | dict(zip(region.arguments, arguments, strict=True))
        last_uses = {value: number for number, op in enumerate(region.ops) for value in op.uses()}
        last_uses |= dict.fromkeys(region.returns, len(region.ops))
        for number, op in enumerate(region.ops):
            later = needed
            if op.regions or op.name == moves.UPDATE:
                later |= _addresses(x for value, x in values.items() if last_uses.get(value, 0) > number)
            values.update(zip(op.results, self._op(op, values, later), strict=True))
        return [values[value] for value in region.returns]

    def _op(self, op: Op, values: Values, needed: Needed) -> Sequence[Tensor]:
        tensors, operands = self._tensors, [values[value] for value in op.operands]

        def apply(body: Region, arguments: Sequence[Small]) -> list[Small]:
            shape = np.broadcast_shapes(*(x.places.shape for x in arguments))
            results = map(tensors.small, self.run(body, arguments, values, needed))
            return [x.moved(lambda places: np.broadcast_to(places, shape)) for x in results]

        def writable() -> Stored:
            self.settle(operands[:1], [home := self._home(op.result, operands[0], needed)])
            return home

        if op.name == "stablehlo.constant":
            return [tensors.constant(op.attributes["value"].array, op.result.element)]
        if op.name == WHILE:
            return self._while(op, values, needed)
        if op.name in BRANCHES:
            return self._branches(op, values, needed)
        if op.name == "stablehlo.optimization_barrier":
            return operands
        if op.name in LAYOUT_OPS:
            return [moves.layout(tensors, op, operands)]
        if (found := Indexing.of(op)) and found.index_shape and tensors.known(operands[1]) is None:
            self.indices += math.prod(found.index_shape)
        if op.name in (moves.SLICE, GATHER):
            return [moves.read_windows(tensors, op, operands)]
        if op.name in (moves.UPDATE, SCATTER):
            return [moves.write_windows(tensors, op, operands, apply, writable)]
        smalls = [tensors.small(x) for x in operands]
        if is_elementwise(op):
            return [arithmetic.elementwise(tensors, op, smalls)]
        if op.name == FMA:
            return [arithmetic.multiply_add(tensors, *smalls)]
        if op.name == CONCATENATE:
            return [arithmetic.joined(smalls, op.attributes["dimension"])]
        if op.name == REVERSE:
            return [smalls[0].moved(lambda places: np.flip(places, op.attributes["dimensions"]))]
        if op.name == "stablehlo.pad":
            return [moves.pad(op, *smalls)]
        if op.name == PRODUCT:
            return [arithmetic.product(tensors, op, smalls, apply)]
        assert op.name == "stablehlo.reduce", f"a program cannot hold {op.name}"
        return arithmetic.reduce(op, smalls, apply)

    def _home(self, value: Value, start: Tensor, needed: Needed) -> Stored:
        """Memory in which `value` may be built from `start`: that of `start` itself, if nothing else needs it."""
        if value in self._homes:
            return self._homes[value]
        is_free = isinstance(start, Stored) and start.mutable and start.pointer not in needed
        return start if is_free and isinstance(start, Stored) else self._tensors.allocate(value.tensor)

    def settle(self, sources: Sequence[Tensor], homes: Sequence[Stored | None]) -> list[Var]:
        """Put each tensor in its home, all at once. Returns the vectors of those that have none."""
        tensors, pairs = self._tensors, list(zip(sources, homes, strict=True))
        vectors = [each for x, home in pairs if home is None for each in tensors.vectors(tensors.small(x))]
        moving = [(x, home) for x, home in pairs if home and not (isinstance(x, Stored) and x.pointer == home.pointer)]
        overwritten = _addresses(home for _, home in moving)
        for number, (x, home) in enumerate(moving):
            if isinstance(x, Stored) and self._loops:
                self.copied = max(self.copied, x.type.size)
            if isinstance(x, Stored) and x.pointer in overwritten:
                tensors.assign(saved := tensors.allocate(x.type), x)
                moving[number] = saved, home
        for x, home in moving:
            tensors.assign(home, x)
        return vectors

    def _settled(self, vectors: Vars, values: Sequence[Value], homes: Sequence[Stored | None]) -> list[Tensor]:
        """The tensors that `settle` was given, from what it returned."""
        rest, tensors = iter(vectors), self._tensors

        def held(type_: TensorType) -> Small:
            own = list(itertools.islice(rest, -(-type_.size // tensors.lanes)))
            return tensors.of_vectors(own, type_.shape, type_.element)

        return [home or held(value.tensor) for value, home in zip(values, homes, strict=True)]

    def _while(self, op: Op, values: Values, needed: Needed) -> list[Tensor]:
        (condition, body), starts, moving = op.regions, [values[value] for value in op.operands], changing(op)
        fixed = [x for place, x in enumerate(starts) if place not in moving]
        needed |= _addresses([*fixed, *(values[value] for region in op.regions for value in region.captures())])
        homes: list[Stored | None] = []
        for place in moving:
            taken = needed | _addresses(filter(None, homes))
            is_stored = self._stays_in_memory(body.arguments[place], body)
            homes.append(self._home(op.results[place], starts[place], taken) if is_stored else None)

        def carried(vectors: Vars) -> list[Tensor]:
            own = dict(zip(moving, self._settled(vectors, [op.results[i] for i in moving], homes), strict=True))
            return [own.get(place, x) for place, x in enumerate(starts)]

        def holds(state: Sequence[Tensor]) -> Small:
            return self._tensors.small(self.run(condition, state, values, needed | _addresses(state))[0])

        def turn(vectors: Vars) -> tuple[Vars, Var]:
            self._loops += 1
            results = self.run(body, carried(vectors), values, needed)
            vectors = self.settle([results[place] for place in moving], homes)
            again = self._tensors.vectors(holds(carried(vectors)))[0]
            self._loops -= 1
            return vectors, again

        enters = holds(starts)
        first, repeat = self.settle([starts[place] for place in moving], homes), partial(self._code.repeat, body=turn)
        if self._tensors.known(enters):  # without a test before it, what it hoists can leave the loops round it too
            return carried(repeat(first))
        return carried(self._code.when(self._tensors.vectors(enters)[0], first, repeat))

    def _stays_in_memory(self, carry: Value, body: Region) -> bool:
        size = carry.tensor.size
        for op in body.walk():
            if carry in op.operands[:1] and not all(self._is_fixed(op.operands[i]) for i in moves.indices_of(op)):
                return True
            if op.name in CONTROL_FLOW and size > _MOST_HANDED_ON and carry in op.uses():
                return True
        return size > MOST_CARRIED

    def _is_fixed(self, value: Value, depth: int = 6) -> bool:
        """Whether a few ops make it of constants."""
        op = self._producers.get(value)
        return bool(op and depth and not op.regions and all(self._is_fixed(x, depth - 1) for x in op.operands))

    def _branches(self, op: Op, values: Values, needed: Needed) -> list[Tensor]:
        """The first branch chooses where large results lie, so that it need not copy them."""
        tensors, code, homes = self._tensors, self._code, list[Stored | None]()
        (chosen,) = tensors.vectors(tensors.small(values[op.operands[0]]))
        if op.name == "stablehlo.if":
            conditions = [chosen, code.binary("xor", chosen, 1)]
        else:
            last = len(op.regions) - 1
            conditions = [*(code.compare("eq", chosen, i) for i in range(last)), code.compare("uge", chosen, last)]

        def branch(region: Region, _: Vars) -> Vars:
            results = self.run(region, (), values, needed)
            for value, x in list(zip(op.results, results, strict=True))[len(homes) :]:
                taken = needed | _addresses(filter(None, homes))
                homes.append(self._home(value, x, taken) if value.tensor.size > _MOST_HANDED_ON else None)
            return self.settle(results, homes)

        held = (value for value in op.results if value.tensor.size <= _MOST_HANDED_ON)
        vectors: Vars = [v for x in held for v in tensors.vectors(tensors.constant(np.zeros(x.shape), x.element))]
        for condition, region in zip(conditions, op.regions, strict=True):
            vectors = code.when(condition, vectors, partial(branch, region))
        return self._settled(vectors, op.results, homes)
