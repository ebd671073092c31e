"""What `--compare` and `--against` print."""

from __future__ import annotations

import argparse
import contextlib
from collections import defaultdict
from collections.abc import Callable, Sequence

from hloreduce.cli.common import report
from hloreduce.cli.compare.backends import BackEnds, Failure
from hloreduce.cli.compare.difference import Difference, element
from hloreduce.cli.compare.judge import Case, Judge, Verdict
from hloreduce.cli.compare.parting import parting
from hloreduce.cli.compare.reproducer import write_reproducer
from hloreduce.cli.compare.search import find, shrink
from hloreduce.cli.program import Program
from hloreduce.cli.random_inputs import NORMAL, POSITIVE, WITH_NAN
from hloreduce.cli.values import format_type
from hloreduce.ir.diagnostics import Error, Location, collected_warnings, format_diagnostic, warn
from hloreduce.ir.nodes import Module
from hloreduce.ir.symbols import entry_function, target_of
from hloreduce.ir.types import ELEMENT_OF_DTYPE, Array, TensorType

_RESULTS_SHOWN, _PLACES_SHOWN = 8, 3


class Comparison:
    """Compares the functions of one command line. The reproducer is that of the first to fail."""

    def __init__(self, options: argparse.Namespace) -> None:
        self._options, self._folder = options, options.reproducer
        names = options.backend, options.compare or options.backend
        self._judge = Judge(BackEnds(options.device, options.exact), names)

    def close(self) -> None:
        self._judge.backends.close()

    def run(
        self, sides: Sequence[tuple[Program, str]], read_inputs: Callable[[Sequence[TensorType]], Sequence[Array]]
    ) -> None:
        """Compare a function on two back ends, or two functions on one. Raises a diagnostic where they part."""
        names = [program.file for program, _ in sides] if sides[1:] else list(self._judge.names)
        if sides[1:] and self._options.pass_pipeline:  # or a file held against itself would have one name for both
            names[0] += " after the passes"
        signatures = [program.executable(name, "reference").argument_types for program, name in sides]
        types = min(signatures, key=lambda types: sum(not type_.is_static for type_ in types))
        given, error = read_inputs(types), None
        missing = types[len(given) :]
        has_kinds = any(program.draws_floats(missing) for program, _ in sides)
        self._judge.backends.borrowed.clear()
        with collected_warnings() as warnings:
            for kind in (NORMAL, POSITIVE, WITH_NAN) if has_kinds else (NORMAL,):
                draw = sides[0][0].draw(kind)
                arrays = draw.inputs(given, types)
                module, *other = (
                    each.executable(name, "reference", kind).static_module(*arrays) for each, name in sides
                )
                if other:
                    _require_same_results(module, other[0], names[1])
                if missing or has_kinds:
                    print(f"inputs: {kind}{', scaled as weights' * draw.as_weights}, seed {draw.seed}", flush=True)
                if error := self._compare(Case(module, arrays, *other), names):
                    break
        for warning in {each.location: each for each in reversed(warnings)}.values():
            warn(warning.message, warning.location)
        if error is not None:
            raise error
        self._print_unchecked()
        print("[SUCCESS] {} and {} agree, up to rounding and reordering.".format(*names))

    def _print_unchecked(self) -> None:
        places: dict[str, list[str]] = defaultdict(list)
        for name, location in self._judge.backends.borrowed if self._options.compare else ():
            places[name].append(str(location))
        for name, each in places.items():
            more = f" and {len(each) - _PLACES_SHOWN} more" * (len(each) > _PLACES_SHOWN)
            print(f"not checked: '{name}' at {', '.join(each[:_PLACES_SHOWN])}{more}; XLA ran it for the reference too")

    def _compare(self, case: Case, names: Sequence[str]) -> Error | None:
        verdict = self._judge(case)
        failure = verdict.failure
        if failure is not None and failure.error is not None and failure.backend == self._options.backend:
            return failure.error
        _print_differences(verdict.differences)
        if verdict.fault is None:
            return None
        print("[FAILED]", failure or "{} and {} disagree.".format(*names), flush=True)
        if case.other is None:
            return self._wrong_op(case, verdict)
        if failure is not None:
            return Error(str(failure))
        number = _first_wrong(verdict)
        (ours, here), (theirs, there) = parting(self._judge.backends, (case.module, case.other), case.arrays, number)
        error = Error(f"the modules part at {ours}: {self._example(case, verdict, names)}", here)
        error.add_note(format_diagnostic("note", f"the other module has {theirs} in its place", there))
        return error

    def _wrong_op(self, case: Case, verdict: Verdict) -> Error:
        finding = find(self._judge, case)
        location: Location | None
        if finding is None:
            what, location = "the function goes wrong, but no part of it does", entry_function(case.module).location
        else:
            (*before, op), case = finding
            others = f"together with the {len(before)} op{'s' * (len(before) > 1)} before it" if before else "alone"
            what, location = f"'{target_of(op)}' goes wrong {others}, on right operands", op.location
            verdict = self._judge(case)
        error = Error(f"{what}: {self._example(case, verdict, self._judge.names)}", location)
        if self._folder is not None:
            folder, self._folder = self._folder, None
            try:
                write_reproducer(folder, shrink(self._judge, case) if finding else case, str(location), self._options)
            except Error as unwritten:
                report(unwritten)
        return error

    def _example(self, case: Case, verdict: Verdict, names: Sequence[str]) -> str:
        if verdict.fault != "differs":
            return str(verdict.failure or "but not each time")
        number = _first_wrong(verdict)
        difference = verdict.differences[number]
        found, at = list(zip(names, (difference.ours, difference.theirs), strict=True)), difference.worst()
        if case.other is None and "reference" not in names:
            with contextlib.suppress(Failure):
                found.append(("reference", self._judge.backends.run(case.module, "reference", case.arrays)[number]))
        return f"in result {number} at {list(at)}, " + ", ".join(f"{name} gives {element(x, at)}" for name, x in found)


def _first_wrong(verdict: Verdict) -> int:
    return next(number for number, each in enumerate(verdict.differences) if each.wrong.any())


def _print_differences(differences: Sequence[Difference]) -> None:
    """Of many results, the wrong ones are shown first."""
    is_wrong = [bool(each.wrong.any()) for each in differences]
    order = sorted(range(len(differences)), key=lambda number: not is_wrong[number])
    for number in sorted(order[:_RESULTS_SHOWN]):
        print(f"result[{number}]: {differences[number].summary('rounding')}", flush=True)
    if rest := [is_wrong[number] for number in order[_RESULTS_SHOWN:]]:
        print(f"and {len(rest)} more, of which {sum(rest)} differ beyond rounding", flush=True)


def _require_same_results(module: Module, other: Module, name: str) -> None:
    """A quantized result is its codes, as `lower-quantized` leaves it."""
    functions = entry_function(module), entry_function(other)
    ours, theirs = (
        ", ".join(format_type(TensorType(x.shape, ELEMENT_OF_DTYPE[x.element.dtype])) for x in function.body.returns)
        for function in functions
    )
    if ours != theirs:
        raise Error(f"this function returns ({ours}), but that of {name} returns ({theirs})", functions[0].location)
