"""Blocks that branch to one another, rebuilt as the structured control flow that XLA runs.

IREE's tests spell loops with `br` and `cond_br`. Any such graph becomes one `while` around one `case`. The loop
carries the number of the next block (0 once it is done), and a slot for each value that passes between blocks.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from hloreduce.ir import limits
from hloreduce.ir.builder import Builder, build_region
from hloreduce.ir.diagnostics import Error
from hloreduce.ir.nodes import Region, Value
from hloreduce.ir.types import I32, TensorType, TupleType, Type, scalar
from hloreduce.syntax.tuples import pack, unpack


@dataclass(frozen=True)
class BasicBlock:
    """With successors, `region.returns` are the condition, if there are two, and then the arguments of each."""

    label: str
    region: Region
    successors: tuple[str, ...]


def structure_branches(blocks: Sequence[BasicBlock]) -> Region:
    entry, location = blocks[0].region, blocks[0].region.return_location
    numbers = _verify_graph(blocks)
    exits = [block.region for block in blocks if not block.successors]
    captured = {value for block in blocks for value in block.region.captures()}
    results, counter = [Value(value.type) for value in exits[0].returns], Value(scalar(I32))
    slots = [counter, *results]
    for block in blocks[1:]:
        slots += [*block.region.arguments, *(v for op in block.region.ops for v in op.results if v in captured)]
    types = [slot.type for slot in slots]

    def leave(builder: Builder, block: BasicBlock, state: dict[Value, Value]) -> Sequence[Value]:
        """The state after the terminator of `block`."""
        passed = [state.get(value, value) for value in block.region.returns]

        def jump(builder: Builder, label: str | None) -> Sequence[Value]:
            targets = results if label is None else blocks[numbers[label]].region.arguments
            changes = {target: passed.pop(0) for target in targets}
            changes[counter] = builder.constant(0 if label is None else numbers[label], I32)
            return unpack(builder, [changes.get(slot, state[slot]) for slot in slots])

        if len(block.successors) < 2:
            return jump(builder, *block.successors or [None])
        condition = passed.pop(0)
        arms = [build_region((), lambda b, label=label: jump(b, label), location) for label in block.successors]
        return builder.op("stablehlo.if", [condition], (value.type for value in arms[0].returns), regions=arms)

    def run(builder: Builder, block: BasicBlock, flat: Sequence[Value]) -> Sequence[Value]:
        state = dict(zip(slots, pack(builder, flat, types), strict=True))
        for op in block.region.ops:
            builder.clone(op, state)
        return leave(builder, block, state)

    def step(builder: Builder, *flat: Value) -> Sequence[Value]:
        arms = [build_region((), lambda b, block=block: run(b, block, flat), location) for block in blocks[1:]]
        # Never the loop's first argument itself: XLA takes that for a loop invariant, and then never stops.
        index = builder.apply("subtract", flat[0], 1)
        return builder.op("stablehlo.case", [index], (value.type for value in flat), regions=arms)

    builder = Builder(location)
    builder.ops += entry.ops
    start = leave(builder, blocks[0], {slot: _placeholder(builder, slot.type) for slot in slots})
    flat_types = [value.type for value in start]
    unfinished = build_region(flat_types, lambda b, number, *_: [b.compare("GT", number, 0)], location)
    loop = builder.op(
        "stablehlo.while", start, flat_types, regions=[unfinished, build_region(flat_types, step, location)]
    )
    builder.location = exits[0].return_location
    return builder.region(entry.arguments, pack(builder, loop, types[: 1 + len(results)])[1:])


def _placeholder(builder: Builder, type_: Type) -> Value:
    if isinstance(type_, TupleType):
        return builder.op("stablehlo.tuple", [_placeholder(builder, member) for member in type_.members], [type_])[0]
    if not isinstance(type_, TensorType) or not type_.is_static:
        raise Error(f"a value of type {type_} cannot pass from one block to another", builder.location)
    return builder.constant(0, type_.element, type_.shape)


def _verify_graph(blocks: Sequence[BasicBlock]) -> dict[str, int]:
    """Returns the number of each block that a branch may name."""
    location = blocks[0].region.return_location
    numbers = {block.label: i for i, block in enumerate(blocks) if i}
    exits = [block.region for block in blocks if not block.successors]
    if len(blocks) > limits.MAX_BLOCKS:
        raise Error(f"{len(blocks)} blocks in one region are past the limit of {limits.MAX_BLOCKS}", location)
    if len(numbers) != len(blocks) - 1:
        raise Error("two blocks of this region have the same name", location)
    for block in blocks:
        place = block.region.return_location
        for label in block.successors:
            if label not in numbers:
                raise Error(f"there is no block '{label}' to branch to", place)
        targets = [value for label in block.successors for value in blocks[numbers[label]].region.arguments]
        passed = block.region.returns[len(block.successors) == 2 :]
        expected = targets if block.successors else exits[0].returns
        if [value.type for value in passed] != [value.type for value in expected] or (
            len(block.successors) == 2 and not block.region.returns
        ):
            raise Error(f"expected values of the types ({', '.join(str(v.type) for v in expected)}) here", place)
    if not exits:
        raise Error("no block of this region returns", location)
    captures = [set(block.region.captures()) for block in blocks]
    for avoided, block in enumerate(blocks[1:], 1):
        defined = {*block.region.arguments, *(value for op in block.region.ops for value in op.results)}
        reached = [0]
        for i in reached:
            reached += {numbers[label] for label in blocks[i].successors} - {avoided, *reached}
            if not defined.isdisjoint(captures[i]):
                message = f"this block uses a value of '{block.label}', but can be reached without passing through it"
                raise Error(message, blocks[i].region.return_location)
    return numbers
