"""A JAX program as a graph of Python expressions. What runs is its source, so a reproducer is what was tested."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

Shape = tuple[int, ...]

PRELUDE = """\
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.random import default_rng

import hloreduce
"""


@dataclass(frozen=True, eq=False)
class Value:
    """The expression `text`, in which `{0}`, `{1}`... are the operands. Without operands it is an input, in NumPy.

    If the text has `{f}`, that is the function which computes operand 1 from operand 0.
    """

    text: str
    operands: tuple[Value, ...]
    shape: Shape
    dtype: str
    #: It is a part of an identity, which would not hold without it.
    is_fixed: bool = False
    #: The axis of an input that is split over the devices.
    sharded_axis: int | None = None

    @property
    def has_function(self) -> bool:
        return "{f}" in self.text

    @functools.cached_property
    def history(self) -> tuple[Value, ...]:
        """All that this is computed from, in order, and last itself."""
        return (*history_of(self.operands), self)


def history_of(values: Iterable[Value]) -> tuple[Value, ...]:
    return tuple(dict.fromkeys(each for value in values for each in value.history))


@dataclass(frozen=True)
class Output:
    """A result. An identity gives a tuple, and `holds` is true of it, as NumPy arrays `r` in f64."""

    value: Value
    name: str = "bounds"
    holds: str | None = None


@dataclass(frozen=True)
class Program:
    outputs: tuple[Output, ...]
    #: A trip count that the program learns only when it runs.
    turns: int = 2
    devices: int = 1

    @functools.cached_property
    def values(self) -> tuple[Value, ...]:
        return history_of(output.value for output in self.outputs)

    @property
    def needs_x64(self) -> bool:
        return any(value.dtype == "float64" for value in self.values)

    def with_replaced(self, old: Value, new: Value) -> Program:
        now = {old: new}
        for value in self.values:
            if value is not old and old in value.history:
                now[value] = replace(value, operands=tuple(now.get(each, each) for each in value.operands))
        return replace(self, outputs=tuple(replace(o, value=now.get(o.value, o.value)) for o in self.outputs))

    @functools.cached_property
    def _inputs(self) -> list[Value]:
        return [value for value in self.values if not value.operands]

    def _function_text(self) -> str:
        names = {value: f"{'v' if value.operands else 'x'}{i}" for i, value in enumerate(self.values)}
        results = [output.value for output in self.outputs]
        body = [*_body(results, set(self._inputs), names), f"return [{', '.join(map(names.get, results))}]"]
        return "\n    ".join([f"def program({', '.join(['turns', *map(names.get, self._inputs)])}):", *body])

    def _arguments_text(self) -> str:
        mesh = 'mesh = jax.sharding.Mesh(jax.devices(), "d")\n' * (self.devices > 1)
        arguments = [f"np.int32({self.turns})", *map(_argument, self._inputs)]
        return mesh + "arguments = [\n" + "".join(f"    {each},\n" for each in arguments) + "]"

    def source(self) -> str:
        """A script that defines `program` and its `arguments`."""
        settings = 'jax.config.update("jax_enable_x64", True)\n' * self.needs_x64
        settings += f'jax.config.update("jax_num_cpu_devices", {self.devices})\n' * (self.devices > 1)
        return f"{PRELUDE}\n{settings}\n{self._function_text()}\n\n\n{self._arguments_text()}\n"

    def load(self) -> tuple[Any, list[Any]]:
        """The function and its arguments. The caller sees to JAX's settings."""
        return _defined(self._function_text())["program"], _defined(self._arguments_text())["arguments"]


@functools.lru_cache(maxsize=8)  # programs that differ only in their data then share a function, compiled once
def _defined(text: str) -> dict[str, Any]:
    scope: dict[str, Any] = {}
    exec(compile(PRELUDE + text, "<program>", "exec"), scope)
    return scope


def _argument(value: Value) -> str:
    array = f"np.asarray({value.text}).astype(jnp.{value.dtype})"
    if value.sharded_axis is None:
        return array
    return f"jax.device_put({array}, jax.NamedSharding(mesh, jax.P({'None, ' * value.sharded_axis}'d')))"


def _body(results: Iterable[Value], known: set[Value], names: dict[Value, str]) -> Iterator[str]:
    """The lines that compute `results` from the `known` values, which they join."""
    for value in results:
        if value in known:
            continue
        name = names[value]
        if value.has_function:
            parameter, result, *others = value.operands
            inside = {each for each in result.history if parameter in each.history} - {parameter}
            captured = [operand for each in result.history if each in inside for operand in each.operands]
            yield from _body(
                [parameter, *others, *(each for each in [*captured, result] if each not in inside)], known, names
            )
            yield f"def f{name[1:]}({names[parameter]}):"
            yield from (f"    {line}" for line in _body([result], known - inside, names))
            yield f"    return {names[result]}"
        else:
            yield from _body(value.operands, known, names)
        yield f"{name} = {value.text.format(*map(names.get, value.operands), f=f'f{name[1:]}')}"
        known.add(value)
