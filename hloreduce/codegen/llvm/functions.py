"""Which float ops take more than an instruction or two, and what they cost."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

from hloreduce.codegen.llvm import transcendental, trigonometry
from hloreduce.codegen.llvm.lanes import Lanes
from hloreduce.ir.nodes import Op, Value
from hloreduce.ir.types import Kind


class Function(NamedTuple):
    emit: Callable[..., Lanes]
    cost: int  # roughly how many instructions one vector of f32 takes


def _remainder(x: Lanes, y: Lanes) -> Lanes:
    code, name = x.code, "fmodf" if x.width == 32 else "fmod"
    (result,) = code.each_lane([x.var, y.var], 1, lambda pair: [code.call(pair[0].type, name, *pair, pure=False)])
    return Lanes(code, result)


_FUNCTIONS = {
    "exponential": Function(transcendental.exp, 28),
    "exponential_minus_one": Function(transcendental.expm1, 28),
    "log": Function(transcendental.log, 28),
    "log_plus_one": Function(transcendental.log1p, 28),
    "logistic": Function(transcendental.logistic, 28),
    "tanh": Function(transcendental.tanh, 28),
    "power": Function(transcendental.power, 130),
    "cbrt": Function(transcendental.cbrt, 40),
    "sine": Function(trigonometry.sin, 36),
    "cosine": Function(trigonometry.cos, 36),
    "tan": Function(trigonometry.tan, 64),
    "atan2": Function(trigonometry.atan2, 56),
    "remainder": Function(_remainder, 10),
}

#: By their constant exponent.
_SIMPLE_POWERS = {
    -1: Function(lambda x, _: x.like(1) / x, 1),
    0: Function(lambda x, _: x.like(1), 0),
    0.5: Function(lambda x, _: abs(x.call("sqrt")).unless(x.compare("oeq", -math.inf), math.inf), 4),
    1: Function(lambda x, _: x, 0),
    2: Function(lambda x, _: x * x, 1),
    3: Function(lambda x, _: x * x * x, 2),
}


def function_of(op: Op, producers: Mapping[Value, Op]) -> Function | None:
    """The function that computes `op`, if it has one. `producers` are those of its region."""
    name = op.name.partition(".")[2]
    if op.result.element.kind is not Kind.FLOAT:
        return None
    if name == "power" and (exponent := producers.get(op.operands[1])) and exponent.name == "stablehlo.constant":
        return _SIMPLE_POWERS.get(float(exponent.attributes["value"].elements[0]), _FUNCTIONS[name])
    return _FUNCTIONS.get(name)
