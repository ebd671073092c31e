"""hloreduce-opt: read MLIR, run passes on it, and print it."""

from __future__ import annotations

import argparse
import re
import sys
import time
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence

from hloreduce import __version__, passes, syntax
from hloreduce.cli.common import count, refuse_lost_values, report, run_main, write_files
from hloreduce.cli.expectations import unmet_expectations
from hloreduce.cli.plugins import known_passes
from hloreduce.cli.random_inputs import Draw
from hloreduce.driver import PASSES
from hloreduce.driver.manager import passes_of, resolve, run_steps
from hloreduce.driver.options import options_of
from hloreduce.ir.diagnostics import Error, ProgramWarning, suggestion
from hloreduce.ir.nodes import Module
from hloreduce.ir.symbols import isolate
from hloreduce.passes.pipelines import Pass
from hloreduce.syntax.files import file_name
from hloreduce.syntax.printer import elide_constants

_FOR_C = "object", "header"


def main(argv: Sequence[str] | None = None) -> int:
    return run_main(lambda: _main(_parse_options(argv)))


def _parser(known: Mapping[str, Pass]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="hloreduce-opt",
        usage="%(prog)s [FILE] [--PASS[=OPTIONS]]... [--pass-pipeline=A,B] [OPTION]... [-o FILE]",
        description="Read StableHLO, MHLO, xla_hlo or XLA's HLO, run passes on it, and print it as StableHLO.",
        allow_abbrev=False,
    )
    parser.add_argument("file", nargs="?", default="-", metavar="FILE", help="text or bytecode; the default is stdin")
    parser.add_argument("-o", dest="output", default="-", metavar="FILE", help="the default is stdout")
    parser.add_argument(
        "--pass-pipeline",
        dest="passes",
        action="append",
        default=[],
        metavar="A,B",
        help="passes and pipelines, as in inline,split{tile=128}, with or without builtin.module(...) around them",
    )
    parser.add_argument(
        "--emit",
        choices=("mlir", "schedule", "llvm", "assembly", "plan", *_FOR_C),
        default="mlir",
        help="print the module, a part of its CPU kernels, their plans, or a function as an object file for C",
    )
    add = parser.add_argument
    add("--function", metavar="NAME", help="keep only this function and what it calls")
    add("--target", metavar="TRIPLE[:CPU]", help="the CPU that --emit is for; the default is this one")
    add("--symbol", metavar="NAME", help="the name of the C function; the default is hloreduce_ and the function's")
    add("--load-pass-plugin", action="append", metavar="FILE.py", help="add the passes that the file lists in PASSES")
    for when in ("before", "after"):
        about = f"print the module on stderr {when} this pass"
        add(f"--mlir-print-ir-{when}", dest=when, action="append", default=[], metavar="PASS", help=about)
    add("--mlir-elide-elementsattrs-if-larger", dest="most", type=count, metavar="N", help="omit larger constants")
    add("--version", action="version", version=f"hloreduce {__version__}")
    for flag, text in (
        ("--split-input-file", "treat the chunks between lines of '// -----' as separate files"),
        ("--verify-diagnostics", "match diagnostics against the expected-error and expected-warning comments"),
        ("--allow-unregistered-dialect", "let ops in generic form, and types, of unknown dialects pass through"),
        ("--mlir-print-ir-before-all", "print the module on stderr before each pass"),
        ("--mlir-print-ir-after-all", "print the module on stderr after each pass"),
        ("--mlir-print-debuginfo", "print the location of each op"),
        ("--mlir-print-op-generic", "print every op within a function in generic form"),
        ("--mlir-timing", "print on stderr how long each step took"),
    ):
        parser.add_argument(flag, action="store_true", help=text)
    for title, entries in ("pipelines", passes.PIPELINES), ("passes, which run in the order given", known):
        group = parser.add_argument_group(title)
        for name, entry in entries.items():
            if f"--{name}" in parser._option_string_actions:
                raise Error(f"a plug-in has a pass '{name}', and --{name} is taken")
            about = (entry.description + _usage(name, known)).replace("%", "%%")
            group.add_argument(f"--{name}", dest="passes", action="append_const", const=name, help=about)
    return parser


def _usage(name: str, known: Mapping[str, Pass]) -> str:
    """The options of a plug-in's pass, with their defaults."""
    options = options_of(known[name].run) if name in known and name not in PASSES else {}
    spelt = " ".join(f"{option}={'VALUE' if p.default is p.empty else p.default}" for option, p in options.items())
    return f" (options: {spelt})" if options else ""


def _parse_options(argv: Sequence[str] | None) -> argparse.Namespace:
    # As in mlir-opt, a long flag may have one dash.
    arguments = [
        re.sub(r"^-(?=[a-z][a-z0-9-]{2,}(=|$))", "--", each) for each in (sys.argv[1:] if argv is None else argv)
    ]
    early = argparse.ArgumentParser("hloreduce-opt", add_help=False, allow_abbrev=False)
    early.add_argument("--load-pass-plugin", action="append", default=[], metavar="FILE.py")
    refuse_lost_values(early, arguments)
    known = known_passes(early.parse_known_args(arguments)[0].load_pass_plugin)
    parser = _parser(known)
    for number, (flag, equals, rest) in enumerate(argument.partition("=") for argument in arguments):
        if equals and flag.startswith("--") and (flag[2:] in known or flag[2:] in passes.PIPELINES):
            arguments[number] = f"--pass-pipeline={flag[2:]}{{{rest}}}"
    options, unknown = parser.parse_known_args(arguments)
    if unknown:
        flags = re.findall(r"--[a-z-]+", parser.format_help())
        parser.error(f"unknown argument '{unknown[0]}'{suggestion(unknown[0].partition('=')[0], flags)}")
    if options.target is not None and options.emit == "mlir":
        parser.error("--target needs an --emit of kernels")
    if options.symbol is not None and options.emit not in _FOR_C:
        parser.error("--symbol needs --emit=object or --emit=header")
    if options.emit in _FOR_C and options.split_input_file:
        parser.error(f"--emit={options.emit} takes one module, so not --split-input-file")
    if options.emit == "object" and options.output == "-" and sys.stdout.isatty():
        parser.error("--emit=object needs -o FILE")
    try:
        options.steps = list(resolve(options.passes, known))
        options.before, options.after = (
            {step for name in ",".join(names).split(",") if name for step in passes_of(name.strip(), known)}
            for names in (options.before, options.after)
        )
    except Error as error:
        parser.error(error.message)
    return options


def _main(options: argparse.Namespace) -> int:
    text, name = syntax.read(options.file, locations=options.mlir_print_debuginfo), file_name(options.file)
    seconds: dict[str, float] = defaultdict(float)
    outputs, failed = [], False
    for chunk, first_line in syntax.split(text) if options.split_input_file else [(text, 1)]:
        diagnostics: list[Error | ProgramWarning] = []
        with warnings.catch_warnings(record=options.verify_diagnostics) as caught:
            try:
                outputs.append(_process(chunk, name, first_line, options, seconds))
            except Error as error:
                diagnostics.append(error)
        if options.verify_diagnostics:
            diagnostics += [other for each in diagnostics if isinstance(each, Error) for other in each.others]
            diagnostics += [each.message for each in caught or () if isinstance(each.message, ProgramWarning)]
            diagnostics = list(unmet_expectations(chunk, name, first_line, diagnostics))
        for diagnostic in diagnostics:
            report(diagnostic)
            failed = True
    data = b"// -----\n".join(outputs)
    if options.output == "-":
        sys.stdout.buffer.write(data)
    elif not failed:
        write_files({options.output: data})
    if options.mlir_timing:
        _report_timing(seconds)
    return int(failed)


def _process(text: str, name: str, first_line: int, options: argparse.Namespace, seconds: dict[str, float]) -> bytes:
    start = time.perf_counter()
    unregistered, is_listing = options.allow_unregistered_dialect, options.emit not in ("mlir", *_FOR_C)
    flags = {"use_locations": options.mlir_print_debuginfo, "allow_unregistered": unregistered}
    module = syntax.parse(text, name, first_line=first_line, allow_elided=is_listing, **flags)
    module = Draw(0).constants(module) if is_listing else module  # a listing shows no data
    module = written = isolate(module, module.function(options.function)) if options.function else module
    seconds["Parser"] += time.perf_counter() - start

    def show(module: Module) -> str:
        generic, locations = options.mlir_print_op_generic, options.mlir_print_debuginfo
        module = module if options.most is None else elide_constants(module, options.most)
        return syntax.print_module(module, locations=locations, generic=generic)

    for step, run in options.steps:
        if options.mlir_print_ir_before_all or step in options.before:
            report(f"// -----// IR Dump Before {step} //----- //\n{show(module)}")
        start = time.perf_counter()
        module = run_steps(module, [(step, run)], allow_unregistered=unregistered)
        seconds[step] += time.perf_counter() - start
        if options.mlir_print_ir_after_all or step in options.after:
            report(f"// -----// IR Dump After {step} //----- //\n{show(module)}")
    start = time.perf_counter()
    if options.emit == "mlir":
        output = show(module).encode(errors="surrogateescape")
    else:
        from hloreduce.cli.emit import emit  # LLVM takes longer to load than all the rest

        output = emit(written, module, options.emit, options.target, options.symbol)
    seconds["Output"] += time.perf_counter() - start
    return output


def _report_timing(seconds: dict[str, float]) -> None:
    total = sum(seconds.values())
    report(f"===- Execution time report -===\n  Total Execution Time: {total:.4f} seconds\n")
    report("  ----Wall Time----  ----Name----")
    for step, elapsed in (*seconds.items(), ("Total", total)):
        report(f"  {elapsed:8.4f} ({100 * elapsed / (total or 1):5.1f}%)  {step}")
