"""The `fuse-users` pass: the elementwise ops around a reduction become its *emit*, or a loop of their own.

XLA contracts multiply-adds and has its own `exp`, so what a kernel rounds, XLA must not compute again. Whatever needs
such a value is taken from XLA, as far as the next tensor that lies in memory anyway. So is whatever uses a reduction's
result at every point of its box, which the kernel can do while the row is in the cache.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from hloreduce.ir.builder import Builder
from hloreduce.ir.forms import FORMS, form_of
from hloreduce.ir.layouts import is_layout, layout_of
from hloreduce.ir.nodes import Function, Module, Op, Region, Value
from hloreduce.ir.ops import may_differ
from hloreduce.ir.reduction import REDUCTION, Reduction
from hloreduce.passes.fuse.computations import computations, seen_through
from hloreduce.passes.fuse.producers import is_fusable, operand_size, pull, stored_values, suits_kernel
from hloreduce.passes.fuse.reductions import merge
from hloreduce.passes.prepare.canonicalize import has_effect

_DONATED = frozenset(["tf.aliasing_output", "jax.buffer_donor"])
_PARTS = "stablehlo.gather", "stablehlo.dynamic_slice"
_LONGEST_CHAIN = 32  # after so many ops a value is stored, and XLA has the rest


def fuse_users(module: Module) -> Module:
    def fuse(f: Function) -> Function:
        arguments = zip(f.body.arguments, f.argument_attributes, strict=False)
        donated = [value for value, attributes in arguments if not _DONATED.isdisjoint(attributes)]
        return replace(f, body=_fuse(f.body, seen_through(f.body), donated))

    return replace(module, functions=tuple(map(fuse, module.functions)))


def _fuse(region: Region, outside: Mapping[Value, Op], reused: Sequence[Value]) -> Region:
    """XLA writes results over the `reused` arguments."""

    def inside(op: Op) -> Op:
        regions = (_fuse(each, outside, each.arguments if op.name == "stablehlo.while" else ()) for each in op.regions)
        return replace(op, regions=tuple(regions)) if _holds_reductions(op) else op

    region = before = replace(region, ops=tuple(map(inside, region.ops)))
    # A new loop may load a value that another one computes, which the next round then takes too.
    while (users := _Users(region, outside, reused)).taken:
        region = users.take()
    return region if region is before else merge(region, consumers=False)


def _holds_reductions(op: Op) -> bool:
    return op.name not in FORMS and any(inner.name in FORMS for region in op.regions for inner in region.walk())


def _better_in_xla(region: Region, reused: Sequence[Value]) -> set[Value]:
    """The values on the way to what a kernel would have to store, and XLA need not.

    That is a result which XLA writes over its source, or the operand of an op that XLA fuses with its producers.
    """
    ops, updated = [op for op in region.ops if is_fusable(op) or is_layout(op)], set(reused)
    for op in ops if reused else ():
        if any(value in updated and value.tensor.size == op.result.tensor.size for value in op.operands):
            updated.add(op.result)
    found = updated.intersection(region.returns)
    found.update(op.operands[0] for op in region.ops if op.name in _PARTS or op.name == "chlo.erf")
    for op in reversed(ops):
        found.update(op.operands if op.result in found else ())
    return found


class _Users:
    """`taken` has the values that XLA must give up, each with the length of the chain that led to it."""

    def __init__(self, region: Region, outside: Mapping[Value, Op], reused: Sequence[Value]) -> None:
        self._region, self._outside = region, outside
        self.taken: dict[Value, int] = {}
        self._origins: dict[Value, Op] = {}  # the one reduction that a value comes from, until it fills the box
        kernels = [op for op in region.ops if op.name in FORMS and suits_kernel(form_of(op))]
        if not kernels:
            return
        self._stored, computed = stored_values(region), computations(region, outside)
        self._left = _better_in_xla(region, reused)
        in_kernels = set().union(*(computed[op] for op in kernels))
        for op in (op for op in kernels if op.name == REDUCTION):
            self._origins.update(dict.fromkeys(op.results[: Reduction.of(op).reduced_count], op))
        for op in region.ops:
            if (is_fusable(op) or layout_of(op)) and op.result.tensor.size:
                self._visit(op, not in_kernels.isdisjoint(computed[op]))

    def _visit(self, op: Op, is_in_kernel: bool) -> None:
        size = op.result.tensor.size
        chains = [self.taken[value] for value in op.operands if value in self.taken and value not in self._stored]
        origins = {self._origins[value] for value in op.operands if value in self._origins}
        boxes = {math.prod(origin.attributes["sizes"]) for origin in origins}
        fills_box = size in boxes and is_fusable(op) and op.result not in self._left
        if is_in_kernel or fills_box or (chains and size <= operand_size(op)):
            self.taken[op.result] = max(chains, default=0) + is_fusable(op)
            if self.taken[op.result] >= _LONGEST_CHAIN:
                self._stored.add(op.result)
        if len(origins) == 1 and size + is_fusable(op) <= min(boxes):
            (self._origins[op.result],) = origins

    def take(self) -> Region:
        """The region with a loop for each taken value that is still needed."""
        producers = {**self._outside, **{result: op for op in self._region.ops for result in op.results}}
        in_xla = set(self._region.returns)
        for op in reversed(self._region.ops):
            if self.taken.keys().isdisjoint(op.results) and (has_effect(op) or not in_xla.isdisjoint(op.results)):
                in_xla.update(op.uses())

        def loop(op: Op) -> Op:
            def is_wanted(source: Value, is_repeated: bool) -> bool:
                # A statistic that has been spread over some axes is not there yet when its own kernel emits.
                origin = self._origins.get(source)
                if source is op.result or (origin and source.tensor.size > origin.results[0].tensor.size):
                    return True
                is_free = source in self.taken or source not in in_xla or not may_differ(producers[source])
                return is_free and not is_repeated and source not in self._stored

            builder = Builder(op.location)
            pull(Reduction.copy_of(op.result, op.location), producers.get, is_wanted).build(builder)
            return replace(builder.ops[0], results=op.results)

        needed, ops = set(self._region.returns), []
        for op in reversed(self._region.ops):
            if has_effect(op) or not needed.isdisjoint(op.results):
                ops.append(op if self.taken.keys().isdisjoint(op.results) else loop(op))
                needed.update(ops[-1].uses())
        return replace(self._region, ops=tuple(reversed(ops)))
