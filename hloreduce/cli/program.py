"""A module of a file, as `hloreduce-run` runs it: with values for the constants left out, and after the passes."""

from __future__ import annotations

import argparse
import functools
from collections.abc import Sequence

from hloreduce import syntax
from hloreduce.cli.random_inputs import NORMAL, Draw, has_products, is_elided
from hloreduce.driver.manager import run_steps
from hloreduce.ir.diagnostics import Error, warn
from hloreduce.ir.nodes import Module
from hloreduce.ir.symbols import isolate
from hloreduce.ir.types import Kind, TensorType
from hloreduce.passes.pipelines import Transform
from hloreduce.runtime.executable import Executable


class Program:
    def __init__(
        self, text: str, file: str, line: int, steps: list[tuple[str, Transform]], options: argparse.Namespace
    ) -> None:
        self.file, self._options = file, options
        prints_true_results = options.run and not (options.benchmark or options.compare or options.against)
        allow_elided = not (prints_true_results or options.expected_output)
        self._written = syntax.parse(text, file, first_line=line, allow_elided=allow_elided)
        self._as_weights = has_products(self._written)
        self._elided = [op for op in self._written.walk() if is_elided(op)]
        if self._elided:
            others = f" and of {len(self._elided) - 1} more" * (len(self._elided) > 1)
            warn(f"seeded values stand in for the data of this constant{others}", self._elided[0].location)
        self._of_kind = functools.cache(lambda kind: run_steps(self.draw(kind).constants(self._written), steps))
        self.module: Module = self._of_kind(NORMAL)

    def draw(self, kind: str) -> Draw:
        return Draw(self._options.seed, kind, self._as_weights)

    def draws_floats(self, missing: Sequence[TensorType]) -> bool:
        """Whether the kind of a draw matters, if inputs of these types are not given."""
        return bool(self._elided) or any(type_.element.kind in Kind.FLOAT | Kind.COMPLEX for type_ in missing)

    def executable(self, name: str, backend: str, kind: str = NORMAL) -> Executable:
        options, module = self._options, self._of_kind(kind) if self._elided else self.module
        module = isolate(module, module.function(name))
        own = next((op for op in module.walk() if op.name.startswith("hloreduce.")), None)
        if own is not None and "stock" in (backend, options.compare):
            raise Error(f"XLA cannot read '{own.name}', so there is no stock back end for it", own.location)
        return Executable(module, backend, "cpu" if backend == "reference" else options.device, options.exact)
