"""What `--compare` prints, and what `--reproducer` writes."""

from __future__ import annotations

import argparse
import contextlib
import os
import shlex
from collections.abc import Callable, Sequence

import numpy as np

from hloreduce.cli import array_files, values
from hloreduce.cli.common import report, write_files
from hloreduce.cli.compare.backends import BackEnds, Failure
from hloreduce.cli.compare.judge import Case, Difference, Judge, Verdict
from hloreduce.cli.compare.rounding import distance
from hloreduce.cli.compare.search import find, shrink
from hloreduce.cli.random_inputs import KINDS, with_random_inputs
from hloreduce.ir.diagnostics import Error, collected_warnings, warn
from hloreduce.ir.nodes import Module
from hloreduce.ir.symbols import entry_function, target_of
from hloreduce.ir.types import Array, Kind, TensorType
from hloreduce.reference.conversions import bit_patterns
from hloreduce.runtime.executable import compile
from hloreduce.syntax.printer import quote


class Comparison:
    """Compares the functions of one command line. The reproducer is that of the first to fail."""

    def __init__(self, options: argparse.Namespace) -> None:
        self._options, self._folder = options, options.reproducer
        self._judge = Judge(BackEnds(options.device, options.exact), (options.backend, options.compare))

    def close(self) -> None:
        self._judge.backends.close()

    def run(self, module: Module, name: str, read_inputs: Callable[[Sequence[TensorType]], Sequence[Array]]) -> None:
        """Raises a diagnostic at the op that goes wrong, if one does."""
        executable = compile(module, name, backend="reference", exact=self._options.exact)
        given = read_inputs(executable.argument_types)
        missing = executable.argument_types[len(given) :]
        has_floats = any(type_.element.kind in Kind.FLOAT | Kind.COMPLEX for type_ in missing)
        own = [op for op in module.function(name).body.walk() if op.name.startswith("hloreduce.")]
        if own and self._options.compare == "stock":
            raise Error(f"XLA cannot read '{own[0].name}', so there is no stock back end for it", own[0].location)
        with collected_warnings() as warnings:
            for kind in KINDS if has_floats else KINDS[:1]:
                arrays = with_random_inputs(given, executable.argument_types, self._options.seed, kind)
                case = Case(executable.static_module(*arrays), arrays)
                if missing:
                    print(f"inputs: {kind}, seed {self._options.seed}", flush=True)
                error = self._compare(case)
                if error is not None:
                    break
        for warning in {each.location: each for each in reversed(warnings)}.values():
            warn(warning.message, warning.location)
        if error is not None:
            raise error
        print("[SUCCESS] {} and {} agree, up to rounding and reordering.".format(*self._judge.names))

    def _compare(self, case: Case) -> Error | None:
        verdict = self._judge(case)
        failure = verdict.failure
        if failure is not None and failure.error is not None and failure.backend == self._options.backend:
            return failure.error
        for number, difference in enumerate(verdict.differences):
            print(f"result[{number}]: {_summary(difference)}", flush=True)
        if verdict.fault is None:
            return None
        print("[FAILED]", failure or "{} and {} disagree.".format(*self._judge.names), flush=True)
        finding = find(self._judge, case)
        if finding is None:
            what, location = "the function goes wrong, but no part of it does", entry_function(case.module).location
        else:
            (*before, op), case = finding
            others = f"together with the {len(before)} op{'s' * (len(before) > 1)} before it" if before else "alone"
            what, location = f"'{target_of(op)}' goes wrong {others}, on right operands", op.location
            verdict = self._judge(case)
        error = Error(f"{what}: {self._example(case, verdict)}", location)
        if self._folder is not None:
            folder, self._folder = self._folder, None
            try:
                self._write(folder, case if finding is None else shrink(self._judge, case), str(location))
            except Error as unwritten:
                report(unwritten)
        return error

    def _example(self, case: Case, verdict: Verdict) -> str:
        if verdict.failure is not None:
            return str(verdict.failure)
        for number, (ours, theirs, wrong) in enumerate(verdict.differences):
            if wrong.any():
                at = _place(np.where(wrong, distance(ours, theirs), -1))
                found = dict(zip(self._judge.names, (ours, theirs), strict=True))
                with contextlib.suppress(Failure):
                    found["reference"] = self._judge.backends.run(case.module, "reference", case.arrays)[number]
                gives = ", ".join(f"{name} gives {_element(x, at)}" for name, x in found.items())
                return f"in result {number} at {list(at)}, {gives}"
        return "but not each time"

    def _write(self, folder: str, case: Case, origin: str) -> None:
        try:
            os.makedirs(folder, exist_ok=True)
        except OSError as error:
            raise Error(f"cannot write '{folder}': {error.strerror}") from None
        options, inputs = self._options, [f"input{number}.npy" for number in range(len(case.arrays))]
        flags = [f"--backend={options.backend}", f"--compare={options.compare}", *["--exact"] * options.exact]
        flags += [f"--function={entry_function(case.module).name}", *["--device=gpu"] * (options.device == "gpu")]
        command = shlex.join(["hloreduce-run", "reproducer.mlir", *flags, *(f"--input=@{name}" for name in inputs)])
        texts = {
            "reproducer.mlir": f"// From {quote(origin)}\n{case.module}",
            "run.sh": f'#!/bin/sh\ncd "$(dirname "$0")" && exec {command}\n',
        }
        files = {name: array_files.contents(name, array) for name, array in zip(inputs, case.arrays, strict=True)}
        files |= {name: text.encode(errors="surrogateescape") for name, text in texts.items()}
        write_files({os.path.join(folder, name): contents for name, contents in files.items()})
        report(f"note: wrote a reproducer; run it with: sh {shlex.quote(os.path.join(folder, 'run.sh'))}")


def _summary(difference: Difference) -> str:
    ours, theirs, wrong = difference
    gap, type_ = distance(ours, theirs), values.type_of(ours)
    counts = f"{values.format_type(type_)}: {np.count_nonzero(gap)} of {gap.size} differ"
    if not gap.any():
        return counts
    # Where some are wrong, those are the ones to see.
    shown = wrong if wrong.any() else gap > 0
    at = _place(np.where(shown, gap, -1))
    largest = f"largest error {gap[at]:.3g} at {list(at)} ({_element(ours, at)} against {_element(theirs, at)})"
    if type_.element.kind in Kind.FLOAT | Kind.COMPLEX:
        steps = np.where(shown, np.where(np.isinf(gap), np.inf, _ulps(ours, theirs)), -1)
        largest += f", {steps.max():.0f} ULP at {list(_place(steps))}"
    return f"{counts}, {np.count_nonzero(wrong)} beyond rounding; {largest}"


def _ulps(x: Array, y: Array) -> Array:
    """The bits of a magnitude count the values between it and zero."""
    if x.dtype.kind == "c":
        return np.asarray(np.maximum(_ulps(x.real, y.real), _ulps(x.imag, y.imag)))
    bits = values.type_of(x).element.bits
    left, right = (bit_patterns(np.asarray(np.abs(each)), bits).astype(np.uint64) for each in (x, y))
    return np.where((x < 0) == (y < 0), distance(left, right), left.astype(np.float64) + right)


def _place(sizes: Array) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(sizes.argmax(), sizes.shape)))


def _element(x: Array, at: tuple[int, ...]) -> str:
    return values.format_element(x[at], values.type_of(x).element, all_digits=True)
