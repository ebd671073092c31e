"""`hloreduce-run`: run the functions of MLIR files and print, write or check their results."""

from __future__ import annotations

import argparse
import contextlib
import itertools
import math
import signal
import sys
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from hloreduce import reference, syntax
from hloreduce.cli import array_files, benchmark, values
from hloreduce.cli.common import report, run_main
from hloreduce.cli.compare.difference import Difference, distance
from hloreduce.cli.program import Program
from hloreduce.cli.random_inputs import NORMAL
from hloreduce.cli.run_options import parse_options
from hloreduce.ir.attributes import symbols_in
from hloreduce.ir.check_ops import Check
from hloreduce.ir.diagnostics import Error, Location, suggestion
from hloreduce.ir.nodes import Function, Module
from hloreduce.ir.symbols import uncalled
from hloreduce.ir.types import Array, ElementType, Kind, TensorType
from hloreduce.reference.verdicts import mismatches
from hloreduce.syntax.files import file_name

if TYPE_CHECKING:
    from hloreduce.cli.compare.command import Comparison

_SHOWN_WHOLE = 64  # elements, of a result that is not as expected


def main() -> int:
    # Python would put Ctrl-C off until XLA returns, which an endless loop never does.
    with _ctrl_c(signal.default_int_handler, signal.SIG_DFL):
        return run_main(lambda: run(sys.argv[1:]))


@contextlib.contextmanager
def _ctrl_c(usual: Any, instead: Any) -> Iterator[None]:
    """Within the block, `instead` handles Ctrl-C if `usual` did."""
    if signal.getsignal(signal.SIGINT) is not usual:
        yield
        return
    signal.signal(signal.SIGINT, instead)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)


def run(arguments: Sequence[str]) -> int:
    """Do what a command line asks, and return the exit status."""
    options = parse_options(arguments)
    with contextlib.ExitStack() as stack:
        comparison = None
        if options.compare or options.against is not None:
            from hloreduce.cli.compare.command import Comparison

            comparison = stack.enter_context(contextlib.closing(Comparison(options)))
        runner = _Runner(options, comparison)
        for path in options.files:
            with runner.going_on():
                runner.run_file(path)
    return 1 if runner.failures else 0


def _counterpart(other: Program, program: Program, name: str) -> str:
    """The function of the same name. Two modules with one entry each need not agree on its name."""
    entries, own = ([f.name for f in uncalled(each.module)] for each in (other, program))
    is_renamed = own == [name] and len(entries) == 1 and all(f.name != name for f in other.module.functions)
    return entries[0] if is_renamed else other.module.function(name).name


class _Runner:
    def __init__(self, options: argparse.Namespace, comparison: Comparison | None) -> None:
        self.options, self._comparison = options, comparison
        self.failures = 0
        self._written: set[str] = set()

    @contextlib.contextmanager
    def going_on(self, location: Location | None = None) -> Iterator[None]:
        """Report a failure, at `location` if it names no place of its own, and carry on after the block."""
        try:
            yield
        except (Error, MemoryError) as error:
            failure = error if isinstance(error, Error) else Error("out of memory")
            failure.location = failure.location or location
            report(failure)
            self.failures += 1

    def run_file(self, path: str) -> None:
        options, name, chunks = self.options, file_name(path), self._chunks(path)
        failures, found = self.failures, False
        seen: list[str] = []
        others = [] if options.against is None else self._chunks(options.against)
        if others[1:] and len(others) != len(chunks):
            raise Error(f"'{options.against}' holds {len(others)} modules, and '{name}' holds {len(chunks)}")
        for (chunk, line), other in zip(chunks, itertools.cycle(others or [None])):
            with self.going_on(Location(name, line, 1)):
                program = Program(chunk, name, line, options.steps, options)
                against = Program(other[0], file_name(options.against), other[1], [], options) if other else None
                if options.print_mlir:
                    report(program.module)
                seen += (function.name for function in program.module.functions)
                for function in self._chosen(program.module, is_whole_file=len(chunks) == 1):
                    found = True
                    with self.going_on(function.location):
                        self._run_function(program, function.name, against)
        if not found and self.failures == failures:
            wanted = self.options.function
            listed = f"; it has {', '.join(seen[:10])}{', ...' if seen[10:] else ''}" if seen else ""
            missing = f"function '{wanted}'{suggestion(wanted, seen) or listed}" if wanted else "public function to run"
            raise Error(f"the file has no {missing}", Location(name, 1, 1))

    def _chunks(self, path: str) -> list[tuple[str, int]]:
        text = syntax.read(path)
        return syntax.split(text) if self.options.split_input_file else [(text, 1)]

    def _chosen(self, module: Module, *, is_whole_file: bool) -> list[Function]:
        if wanted := self.options.function:
            named = {function.name: function for function in module.functions}
            spellings = wanted, wanted.removeprefix("@"), wanted.removeprefix(f"{module.name or 'module'}.")
            return [named[spelling] for spelling in spellings if spelling in named][:1]
        public = [f for f in module.functions if f.public and not f.name.startswith("__")]
        if not public and is_whole_file and len(roots := uncalled(module)) == 1:
            public = roots
        if "mhlo.num_partitions" in module.attributes:  # a dump of JAX's, which may leave a helper public
            public = [f for f in public if f.name == "main"] or public
        if not self.options.export_all:
            public = [f for f in public if "iree.module.export" in f.attributes]
        # Hand-written files seldom mark a helper private. One that the inputs cannot be meant for is not an entry.
        called = {name for op in module.walk() for name in symbols_in(op.attributes)} if public[1:] else set()
        return [f for f in public if f.name not in called or len(f.body.arguments) == len(self.options.input)]

    def _run_function(self, program: Program, name: str, against: Program | None) -> None:
        options, compares = self.options, self._comparison is not None
        if self._comparison is not None and options.run:
            sides = [(program, name), *([(against, _counterpart(against, program, name))] if against else [])]
            print(f"EXEC @{name}", flush=True)
            self._comparison.run(sides, self._given)
            if not (options.explain or options.benchmark or options.output or options.expected_output):
                return
        start = time.perf_counter()
        executable = program.executable(name, options.backend)
        inputs = given = self._given(executable.argument_types)
        if options.benchmark or compares:
            inputs = program.draw(NORMAL).inputs(given, executable.argument_types)
        expected = array_files.read_arrays("--expected_output", options.expected_output, executable.result_types)
        flag, count = ("--expected_output", len(expected)) if expected else ("--output", len(options.output))
        if count not in (0, len(executable.result_types)):
            raise Error(f"'{name}' has {len(executable.result_types)} results, but {flag} gives {count}")

        if options.explain and options.backend == "stock":
            report("note: the stock back end leaves every reduction to XLA, as it is written")
        elif options.explain and (remarks := executable.explain(*inputs)):
            report(remarks)
        if not options.run:
            return
        if not compares:
            print(f"EXEC @{name}", flush=True)
        results = executable.fetch(*inputs)
        first_seconds = time.perf_counter() - start
        if options.benchmark and program.draws_floats(executable.argument_types[len(given) :]):
            executable, inputs, results = benchmark.made_finite(
                program, name, options.backend, given, benchmark.Call(executable, inputs, results)
            )
        if expected:
            self._compare(results, expected)
        else:
            places = options.output or ["" if compares else "-"] * len(results)
            for number, (result, where) in enumerate(zip(results, places, strict=True)):
                if options.result_lines and where == "-":
                    print(f"result[{number}]: hal.buffer_view")
                self._put(result, where)
        has_kernels = (options.backend, options.device) == ("tuned", "cpu")
        if options.benchmark:
            report(f"benchmark @{name}: {benchmark.time_calls(executable, inputs, first_seconds, share=has_kernels)}")
        if options.benchmark and options.explain and has_kernels:
            static = program.executable(name, "reference").static_module(*inputs)
            for remark in benchmark.time_kernels(static, exact=options.exact, seed=options.seed):
                report(remark)

    def _given(self, types: Sequence[TensorType]) -> list[Array]:
        return [array for array in array_files.read_arrays("--input", self.options.input, types) if array is not None]

    def _format(self, array: Array) -> str:
        options = self.options
        return values.format_value(array, all_digits=options.all_digits, limit=options.output_max_element_count)

    def _put(self, result: Array, where: str) -> None:
        if where == "-":
            print(self._format(result))
        elif where:
            path, append = where[1:], where.startswith("+")
            if path in self._written and not append:
                raise Error(f"'{path}' already holds a result; choose one --function, or append with --output=+FILE")
            with _ctrl_c(signal.SIG_DFL, signal.default_int_handler):  # so that a half-written file is removed
                array_files.write_array(path, result, append=append)
            self._written.add(path)

    def _compare(self, results: Sequence[Array], expected: Sequence[Array | None]) -> None:
        failures = []
        for index, (result, wanted) in enumerate(zip(results, expected, strict=True)):
            if wanted is None:
                continue
            types = values.type_of(result), values.type_of(wanted)
            check = self._check(types[0].element)
            if types[0] == types[1]:
                failure = reference.check_failure(check, result, wanted)
            else:
                failure = "the type is {}, but {} is expected".format(*map(values.format_type, types))
            if failure is None:
                continue
            print(f"[FAILED] result[{index}]: {failure}")
            if all(math.prod(size or 1 for size in type_.shape) <= _SHOWN_WHOLE for type_ in types):
                print(f"  expected:\n{self._format(wanted)}\n  actual:\n{self._format(result)}")
            elif types[0] == types[1]:
                difference = Difference(result, wanted, distance(result, wanted), mismatches(check, result, wanted))
                print(f"  {difference.summary('the tolerance')}")
            failures.append(f"result {index} is not the expected output: {failure}")
        if failures:
            raise Error(failures[0])
        print("[SUCCESS] all function outputs matched their expected values.")

    def _check(self, element: ElementType) -> Check:
        options = self.options
        if options.equality_mode == "exact" or element.kind not in Kind.FLOAT | Kind.COMPLEX:
            return Check("bits")
        name = f"f{element.bits // 2}" if element.kind is Kind.COMPLEX else element.name
        return Check("near", getattr(options, f"expected_{name}_threshold", 0.0), options.expected_rtol)
