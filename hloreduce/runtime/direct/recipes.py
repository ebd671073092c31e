"""A computation on arrays, apart from its sizes and strides."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from hloreduce import reference
from hloreduce.ir.builder import Builder
from hloreduce.ir.nodes import Function, Module, Region, Value
from hloreduce.ir.types import ELEMENT_OF_DTYPE, ELEMENT_TYPES, Array, ElementType, TensorType
from hloreduce.ir.views import View
from hloreduce.library.statistics.strided import Strided
from hloreduce.runtime.direct.layouts import Reading

#: A builder of `library.statistics`.
Build: TypeAlias = Callable[..., Sequence[Value]]


class _Operand(NamedTuple):
    element: ElementType
    unit: ElementType  # what its strides count
    moves: tuple[bool, ...]  # along each axis of the box


class Recipe(NamedTuple):
    """Its *numbers* are the sizes of the box, and then each stride that is not 0."""

    build: Build
    options: tuple[Hashable, ...]
    operands: tuple[_Operand, ...]

    @staticmethod
    def of(
        build: Build, options: tuple[Hashable, ...], sizes: Sequence[int], readings: Sequence[Reading]
    ) -> tuple[Recipe, tuple[int, ...]]:
        operands, numbers = [], list(sizes)
        for dtype, strides in readings:
            element, width = ELEMENT_OF_DTYPE[dtype], math.gcd(dtype.itemsize, *strides)
            unit = element if width == dtype.itemsize else ELEMENT_TYPES[f"ui{8 * width}"]
            operands.append(_Operand(element, unit, tuple(map(bool, strides))))
            numbers += [stride // width for stride in strides if stride]
        return Recipe(build, options, tuple(operands)), tuple(numbers)

    def __str__(self) -> str:
        return f"{self.build.__module__}.{self.build.__name__}{self.options}{self.operands}"

    def region(self, *numbers: int) -> Region:
        """It takes each array as a flat tensor, from its first element to its last."""
        rank, builder, arrays = len(self.operands[0].moves), Builder(), []
        sizes, given = numbers[:rank], iter(numbers[rank:])
        for element, unit, moves in self.operands:
            view = View(element.bits // unit.bits - 1, tuple([next(given) if each else 0 for each in moves]))
            arrays.append(Strided(Value(TensorType((view.last(sizes) + 1,), unit)), view.strides, element))
        results = self.build(builder, sizes, *self.options, *arrays)
        return builder.region([array.source for array in arrays], results)


def interpret(region: Region, arrays: Sequence[Array]) -> None:
    """Do what a kernel would: `arrays` are the arguments and then the results."""

    def memory(array: Array, value: Value) -> Array:
        block = (ctypes.c_char * value.tensor.nbytes).from_address(array.ctypes.data)
        return np.frombuffer(memoryview(block), value.element.dtype)

    flat, count = list(map(memory, arrays, region.arguments + region.returns)), len(region.arguments)
    for target, result in zip(flat[count:], evaluate(Module((Function("call", region),)), flat[:count]), strict=True):
        target[:] = result.reshape(-1)


def evaluate(module: Module, arguments: Sequence[Array], exact: bool = False) -> list[Array]:
    """The results of the one function of a module that we built, by the reference interpreter."""

    def unreachable(*_: Any) -> Any:
        raise AssertionError("our builders make no foreign op and no check")

    name = module.functions[0].name
    return reference.run(module, name, arguments, foreign=unreachable, on_check=unreachable, exact=exact)
