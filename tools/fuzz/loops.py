"""Nested loops and branches that index, against the reference and between guard pages.

Every value is a small whole number, so any order of a sum is exact, and the results must be equal.
"""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import numpy as np

import hloreduce
from hloreduce.codegen import cpu
from hloreduce.placement.outline import whole_function
from tools.fuzz.program import PRELUDE, Shape
from tools.fuzz.results import RUNS, Finding, loaded
from tools.guard_pages import run_guarded

_SMALL = (), (), (1,), (2,), (3,), (7,), (16,), (17,), (33,), (2, 2), (3, 5), (4, 8), (9, 3), (2, 3, 4), (5, 1, 6)
_LARGE = (20, 15), (20, 15), (131, 17)  # these stay in memory, and are only indexed and handed on
_TYPES = *[("float32", "int32")] * 3, ("float64", "int64", "float32"), ("int8", "int32")
_HELPERS = """
def wrap(x):
    return ((x.astype("int32") & 15) - 7).astype(x.dtype)


def fit(x, shape, dtype):
    return (jnp.resize(x, shape) > 0) if dtype == "bool" else jnp.resize(x, shape).astype(dtype)


def draw(seed, shape, dtype):
    return default_rng(seed).integers(-7, 8, shape).astype(dtype)

"""


@dataclass(frozen=True)
class Script:
    """It serves a finding as a `Program` does."""

    text: str
    needs_x64: bool

    def source(self) -> str:
        return PRELUDE + 'jax.config.update("jax_enable_x64", True)\n' * self.needs_x64 + _HELPERS + self.text

    def load(self) -> tuple[Any, list[Any]]:
        exec(PRELUDE + _HELPERS + self.text, scope := {})
        return scope["program"], scope["arguments"]


class _Name(NamedTuple):
    text: str
    shape: Shape
    dtype: str

    def __str__(self) -> str:
        return self.text


class _Writer:
    def __init__(self, seed: int) -> None:
        self.random, self.lines, self._numbers = random.Random(seed), list[str](), itertools.count()
        self.types = self.random.choice(_TYPES)

    def fresh(self, shape: Shape, dtype: str) -> _Name:
        return _Name(f"v{next(self._numbers)}", shape, dtype)

    def block(self, known: list[_Name], like: Sequence[_Name], depth: int) -> str:
        """Write some steps, and return the text of values with the types of `like`."""
        for _ in range(self.random.randint(2, 9 - 2 * depth)):
            if depth < 3 and self.random.random() < 0.2:
                known += self._nested(known, depth)
            else:
                text, model = self._indexing(known) if self.random.random() < 0.5 else self._arithmetic(known)
                known.append(name := self.fresh(model.shape, model.dtype))
                self._write(depth, f"{name} = {text}")
        return "".join(f"{self._like(known, each.shape, each.dtype)}, " for each in like)

    def _write(self, depth: int, line: str) -> None:
        self.lines.append("    " * (depth + 1) + line)

    def _recent(self, names: Sequence[_Name]) -> _Name:
        return names[-1 - min(int(self.random.expovariate(0.35)), len(names) - 1)]

    def _like(self, known: Sequence[_Name], shape: Shape, dtype: str) -> str:
        same = [each for each in known if (each.shape, each.dtype) == (shape, dtype)]
        if shape in _LARGE or (same and self.random.random() < 0.5):
            return self._recent(same).text
        return f"fit({self._recent([each for each in known if each.shape not in _LARGE])}, {shape}, '{dtype}')"

    def _index(self, known: Sequence[_Name], shape: Shape = ()) -> str:
        if self.random.random() < 0.25:
            return f"draw({self.random.randrange(99)}, {shape}, 'int32')"
        if shape[:1] == (3,) and self.random.random() < 0.3:
            return f"jnp.concatenate([np.int32([1, 2]), {self._like(known, (1,), 'int32')}])"
        dtype = self.random.choice(["int32"] * 4 + ["uint32"])
        return f"({self._like(known, shape, 'int32')} * {self.random.choice([1, 1, 3, 2**28])}).astype('{dtype}')"

    def _arithmetic(self, known: Sequence[_Name]) -> tuple[str, _Name]:
        x, pick = self._recent([each for each in known if each.shape not in _LARGE]), self.random.choice
        y, axis = self._like(known, x.shape, x.dtype), self.random.randrange(len(x.shape) or 1)
        mask, spread = self._like(known, pick([(), x.shape]), "bool"), self._like(known, x.shape[1:], x.dtype)
        texts = [f"{x} * {y}", f"{x} - {spread}", f"jnp.maximum({x}, {y})", f"jnp.where({mask}, {x}, {y})"]
        if x.shape:
            padding = [(pick([-1, 0, 2]), pick([1, 3]), pick([0, 0, 1])) for _ in x.shape]
            other = self._like(known, (x.shape[-1], *pick([(), (3,), (18,)])), x.dtype)
            texts += [
                f"{x}.{pick(['sum', 'max', 'min', 'argmax', 'argmin'])}({pick([axis, None])})",
                f"jnp.any({self._like(known, x.shape, 'bool')}, {axis})",
                f"jnp.clip({x}, -1, 1).prod({axis})",
                f"{x} @ {other}",
                f"jnp.tensordot({x}, {y}, ({axis}, {axis})).ravel()[:50]",
                f"lax.pad({x}, {self._like(known, (), x.dtype)}, {padding})",
                f"jnp.concatenate([{x}, {y}], {axis})",
                f"jnp.flip({x}, {axis}).T[::2]",
                f"jnp.roll(jnp.concatenate([{x}, {y}]), 1, 0)",
            ]
        result = _Name("", pick([x.shape, pick(_SMALL)]), pick([x.dtype, *self.types]))
        return f"wrap(fit({pick(texts)}, {result.shape}, '{result.dtype}'))", result

    def _indexing(self, known: Sequence[_Name]) -> tuple[str, _Name]:
        pick = self.random.choice
        x = self._recent([each for each in known if each.shape in _LARGE or (each.shape and pick([0, 1]))])
        sizes = tuple(self.random.randint(1, min(size, pick([2, 5]) if len(x.shape) > 1 else 20)) for size in x.shape)
        starts = f"[{', '.join(self._index(known) + '.astype(int)' for _ in sizes)}]"
        count, axes = pick([(), (1,), (3,), (2, 2)]), self.random.randint(1, len(x.shape))
        at, rows = ", ".join(self._index(known, count) for _ in range(axes)), count + x.shape[axes:]
        change = pick(["add", "max", "min", *["set"] * (math.prod(count) == 1)])
        return pick(
            [
                (f"wrap(lax.dynamic_slice({x}, {starts}, {sizes}))", x._replace(shape=sizes)),
                (f"lax.dynamic_update_slice({x}, {self._like(known, sizes, x.dtype)}, {starts})", x),
                (f"wrap({x}.at[{at}].get(mode='{pick(['clip', 'fill'])}', fill_value=1))", x._replace(shape=rows)),
                (f"{x}.at[{at}].{change}(wrap({self._like(known, rows, x.dtype)}), mode='drop')", x),
            ]
        )

    def _nested(self, known: list[_Name], depth: int) -> list[_Name]:
        like = [self._recent(known) for _ in range(self.random.randint(1, 3))]
        like += self.random.sample([each for each in known if each.shape in _LARGE], self.random.randint(0, 2))
        if self.random.random() < 0.5:
            return self.loop(known, like, f"{self._like(known, (), 'int32')} % 4", depth)
        branches = [self._function(known, (), like, depth) for _ in range(self.random.randint(2, 3))]
        return self._results(like, f"lax.switch({self._index(known)}.astype('int32'), [{', '.join(branches)}])", depth)

    def loop(self, known: list[_Name], like: Sequence[_Name], turns: str, depth: int) -> list[_Name]:
        parameters = [self.fresh((), "int32"), *(self.fresh(each.shape, each.dtype) for each in like)]
        body, starts = self._function(known, parameters, like, depth), "".join(f"{each}, " for each in like)
        turn = f"lambda i, state: {body}(i, *state)"
        return self._results(like, f"lax.fori_loop(np.int32(0), {turns}, {turn}, ({starts}))", depth)

    def _function(self, known: list[_Name], parameters: Sequence[_Name], like: Sequence[_Name], depth: int) -> str:
        self._write(depth, f"def {(name := f'f{next(self._numbers)}')}({', '.join(map(str, parameters))}):")
        self._write(depth + 1, f"return {self.block([*known, *parameters], like, depth + 1)}")
        return name

    def _results(self, like: Sequence[_Name], call: str, depth: int) -> list[_Name]:
        results = [self.fresh(each.shape, each.dtype) for each in like]
        self._write(depth, f"{''.join(f'{each}, ' for each in results)}= {call}")
        return results


def scripts(seed: int, devices: int = 1) -> Iterator[Script]:
    writer = _Writer(seed)
    pick, large = writer.random.choice, (writer.random.choice(_LARGE), writer.random.choice(writer.types))
    inputs = [writer.fresh(*large) for _ in range(2)]
    inputs += [writer.fresh(pick(_SMALL), pick(writer.types)) for _ in range(4)]
    results = writer.loop(inputs, [pick(inputs[:2]) for _ in range(2)] + inputs[2:], "turns", 0)
    head = f"def program(turns, {', '.join(map(str, inputs))}):"
    arguments = ", ".join(f"draw({seed + n}, {each.shape}, '{each.dtype}')" for n, each in enumerate(inputs))
    lines = [head, *writer.lines, f"    return [{', '.join(map(str, results))}]\n\n"]
    lines.append(f"arguments = [np.int32({pick([0, 1, 2, 3, 3, 5, 5])}), {arguments}]\n")
    yield Script("\n".join(lines), "float64" in writer.types)


def judge(script: Any, entry: str = "jit") -> Finding | None:
    """As an object file would hold it, with the widest and with short vectors; and then as a JAX program."""
    with loaded(script) as (function, arguments):
        module = hloreduce.parse(jax.jit(function, keep_unused=True).lower(*arguments).as_text())
        expected = hloreduce.compile(module, backend="reference")(*arguments)
        host = cpu.Cpu.host()
        narrow = replace(host, cpu="x86-64-v3", features="") if host.traits.mask_registers else host
        runs = {}
        for target, at_end in (host, True), (narrow, False):
            plan = cpu.plan_program(whole_function(module, target).body, target)
            text, types = cpu.plan_llvm(plan), [buffer.type for buffer in plan.results]
            given = list(map(np.asarray, arguments))
            runs[f"guarded on {target.cpu}"] = run_guarded(text, target, given, types, plan.scratch_bytes, (), at_end)
        exec(RUNS[entry], scope := {"jax": jax, "hloreduce": hloreduce, "program": function, "arguments": arguments})
        for way, results in {**runs, f"through {entry}": scope["results"]}.items():
            if not all(map(np.array_equal, results, expected)):
                return Finding("loop", script, RUNS[entry], f"differs from the reference {way}")
    return None
