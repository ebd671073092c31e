"""Single points and elements, and loops that may not run."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from hloreduce.codegen.cpu.vectors.axes import Axis
from hloreduce.codegen.cpu.vectors.measures import LANES
from hloreduce.codegen.cpu.vectors.memory import Memory
from hloreduce.codegen.cpu.vectors.pack import ONE_POINT, Point, Reader
from hloreduce.codegen.llvm.code import Code, Index, Type, Var, Vars, as_var, vector
from hloreduce.ir.nodes import Region

LANE_NUMBERS = vector("i32", range(LANES))


def point_number(code: Code, axes: Sequence[Axis], number: Index) -> Point:
    return tuple(zip(axes, code.digits(number, [axis.size for axis in axes]), strict=True))


def at_point(reader: Reader, region: Region, point: Point) -> Vars:
    """What a region returns at one point, as vectors of one lane."""
    return reader.evaluate(region, [()], ONE_POINT, point)[0]


def read(memory: Memory, index: Index) -> Var:
    """One element, as a scalar."""
    type_ = Type(memory.scalar)
    return memory.code.effect(type_, f"load {type_}, {memory.at(index).pointer}, align 1")


def write(memory: Memory, index: Index, value: Var) -> None:
    """A scalar, or a whole vector."""
    memory.code.effect(Type("void"), f"store {value}, {memory.at(index).pointer}, align 1")


def bits_of(code: Code, mask: Var) -> Var:
    """An i64 with a bit for each lane."""
    whole = Type(f"i{mask.type.lanes}")
    return code.resize(code.pure(whole, f"bitcast {mask} to {whole}", mask), "i64")


def spread(code: Code, index: Index) -> Var:
    """An i32 in every lane."""
    return code.splat(code.resize(as_var(index), "i32"), LANES)


def loop_while(code: Code, values: Vars, holds: Callable[[Vars], Var], body: Callable[[Vars], Vars]) -> Vars:
    """`values = body(values)` for as long as `holds(values)`, which may be never."""

    def turn(current: Vars) -> tuple[Vars, Var]:
        return (following := body(current)), holds(following)

    return code.when(holds(values), values, lambda first: code.repeat(first, turn))
