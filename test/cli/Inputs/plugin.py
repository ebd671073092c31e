"""Passes with options, for the tests of both commands."""

from __future__ import annotations

import sys
from dataclasses import dataclass

import factors

from hloreduce import ir


@dataclass
class Scale:
    percent: float

    def __call__(self, op, b):
        if op.name != "stablehlo.reduce":
            return None
        (total,) = b.op(op.name, op.operands, [op.result.type], op.attributes, op.regions)
        factor = b.constant(factors.factor_of(self.percent), total.element, total.shape)
        return [b.apply("multiply", total, factor)]


def scale(module, percent: float):
    """make each reduce too large"""
    return ir.rewrite(module, Scale(percent))


def show(module, *, tile_size=64, axes: tuple[int, ...] = (), label="", strict: bool = False):
    print("options:", tile_size, axes, repr(label), strict, file=sys.stderr)
    return module


def fail(module):
    return ir.rewrite(module, lambda op, b: factors.refuse("not today"))


PASSES = {"scale": scale, "show": show, "fail": fail}
