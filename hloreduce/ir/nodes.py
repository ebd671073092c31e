"""The immutable graph: values, ops, regions, functions and modules."""

from __future__ import annotations

import importlib
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

from hloreduce.ir.attributes import NO_ATTRIBUTES, Attributes
from hloreduce.ir.diagnostics import Error, Location, suggestion
from hloreduce.ir.types import ElementType, TensorType, Type


@dataclass(frozen=True, eq=False, slots=True)
class Value:
    """An SSA value. It is equal only to itself, and is defined once in its function."""

    type: Type

    @property
    def tensor(self) -> TensorType:
        assert isinstance(self.type, TensorType), f"{self.type} is not a tensor type"
        return self.type

    @property
    def shape(self) -> tuple[int, ...]:
        return self.tensor.shape

    @property
    def element(self) -> ElementType:
        return self.tensor.element


@dataclass(frozen=True, eq=False, slots=True)
class Op:
    """One operation, named as today's StableHLO names it. Properties and attributes share `attributes`."""

    name: str
    operands: tuple[Value, ...]
    results: tuple[Value, ...]
    attributes: Attributes = NO_ATTRIBUTES
    regions: tuple[Region, ...] = ()
    location: Location | None = None

    @property
    def result(self) -> Value:
        (only,) = self.results
        return only

    def uses(self) -> tuple[Value, ...]:
        """The operands, then the outer values that the regions capture."""
        if not self.regions:
            return self.operands
        return self.operands + tuple(value for region in self.regions for value in region.captures())


@dataclass(frozen=True, eq=False, slots=True)
class Region:
    """A single block. `returns` are the operands of its terminator, which stands at `return_location`."""

    arguments: tuple[Value, ...]
    ops: tuple[Op, ...]
    returns: tuple[Value, ...]
    return_location: Location | None = None
    _captures: tuple[Value, ...] | None = field(default=None, init=False, repr=False)

    def walk(self) -> Iterator[Op]:
        """Every op, each before those in its own regions."""
        for op in self.ops:
            yield op
            for region in op.regions:
                yield from region.walk()

    def captures(self) -> tuple[Value, ...]:
        """The values used here but defined outside, in order of first use."""
        captures = self._captures
        if captures is None:
            defined = {*self.arguments, *[result for op in self.ops for result in op.results]}
            used = [value for op in self.ops for value in op.uses()] + list(self.returns)
            captures = tuple(dict.fromkeys([value for value in used if value not in defined]))
            object.__setattr__(self, "_captures", captures)
        return captures

    def producers(self) -> dict[Value, Op]:
        """The op that defines each result, in nested regions too."""
        return {result: op for op in self.walk() for result in op.results}

    def structure(self, numbers: dict[Value, Hashable] | None = None) -> Hashable:
        """A key that is equal for regions that differ only in locations and in the identity of their own values.

        A captured value stands for itself. `numbers` names the values of the regions around a nested one.
        """
        names = {} if numbers is None else numbers
        for value in self.arguments:
            names[value] = len(names)
        key: list[Hashable] = [tuple([value.type for value in self.arguments])]
        for op in self.ops:
            regions = tuple([region.structure(names) for region in op.regions]) if op.regions else ()
            key.append((op.name, tuple(map(names.get, op.operands, op.operands)), op.attributes, regions))
            for value in op.results:
                names[value] = len(names)
                key.append(value.type)
        return tuple(key), tuple(map(names.get, self.returns, self.returns))


@dataclass(frozen=True, eq=False, slots=True)
class Function:
    """A `func.func`. `argument_attributes` and `result_attributes` are empty, or have one entry for each."""

    name: str
    body: Region
    public: bool = True
    attributes: Attributes = NO_ATTRIBUTES
    argument_attributes: tuple[Attributes, ...] = ()
    result_attributes: tuple[Attributes, ...] = ()
    location: Location | None = None

    def structure(self) -> Hashable:
        decorations = [each if any(each) else () for each in (self.argument_attributes, self.result_attributes)]
        return self.name, self.body.structure(), self.public, self.attributes, *decorations


@dataclass(frozen=True, eq=False)
class Module:
    """A whole program. `str(module)` is its MLIR text; modules that differ only in locations are equal.

    `declarations` are the ops beside the functions, such as a device mesh.
    """

    functions: tuple[Function, ...]
    name: str | None = None
    attributes: Attributes = NO_ATTRIBUTES
    declarations: tuple[Op, ...] = ()
    location: Location | None = None
    prints_locations: bool = False

    def __str__(self) -> str:
        # The one call from this layer to a later one, made late so that `str` works on a module from anywhere.
        return str(importlib.import_module("hloreduce.syntax").print_module(self, locations=self.prints_locations))

    def __repr__(self) -> str:
        return f"<hloreduce.Module with {', '.join('@' + f.name for f in self.functions) or 'no functions'}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Module) and self._structure() == other._structure()

    def __hash__(self) -> int:
        return hash((self.name, *(function.name for function in self.functions)))

    def _structure(self) -> Hashable:
        functions = tuple(function.structure() for function in self.functions)
        return self.name, self.attributes, Region((), self.declarations, ()).structure(), functions

    def function(self, name: str) -> Function:
        for function in self.functions:
            if function.name == name:
                return function
        hint = suggestion(name, (function.name for function in self.functions))
        raise Error(f"the module has no function '{name}'{hint}", self.location)

    def walk(self) -> Iterator[Op]:
        """Every op of every function, nested ones included."""
        for function in self.functions:
            yield from function.body.walk()
