"""hloreduce-opt: read MLIR, run passes on it, and print it."""

from __future__ import annotations

import argparse
import re
import sys
import time
import warnings
from collections import defaultdict
from collections.abc import Sequence

from hloreduce import passes, syntax
from hloreduce.cli.common import report, run_main, write_atomically
from hloreduce.cli.expectations import unmet_expectations
from hloreduce.ir.diagnostics import Error, ProgramWarning, suggestion
from hloreduce.ir.nodes import Module
from hloreduce.ir.reduction import REDUCTION, Reduction
from hloreduce.syntax.files import file_name


def main(argv: Sequence[str] | None = None) -> int:
    return run_main(lambda: _main(_parse_options(argv)))


def _parse_options(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="hloreduce-opt",
        usage="%(prog)s [FILE] [--PASS]... [--pass-pipeline=A,B] [OPTION]... [-o FILE]",
        description="Read HLO-family MLIR of any era, run passes on it, and print it as today's StableHLO.",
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
        help="passes and pipelines, with or without builtin.module(...) around them",
    )
    parser.add_argument(
        "--emit",
        choices=("mlir", "schedule", "llvm", "assembly"),
        default="mlir",
        help="print the module, or this part of each CPU kernel; with no pass given, that runs the tuned pipeline",
    )
    for flag, text in (
        ("--split-input-file", "treat the chunks between lines of '// -----' as separate files"),
        ("--verify-diagnostics", "match diagnostics against the expected-error and expected-warning comments"),
        ("--mlir-print-ir-before-all", "print the module on stderr before each pass"),
        ("--mlir-print-ir-after-all", "print the module on stderr after each pass"),
        ("--mlir-print-debuginfo", "print the location of each op"),
        ("--mlir-print-op-generic", "print every op within a function in generic form"),
        ("--mlir-timing", "print on stderr how long each step took"),
    ):
        parser.add_argument(flag, action="store_true", help=text)
    for title, entries in ("pipelines", passes.PIPELINES), ("passes, which run in the order given", passes.PASSES):
        group = parser.add_argument_group(title)
        for name, entry in entries.items():
            group.add_argument(f"--{name}", dest="passes", action="append_const", const=name, help=entry.description)
    # As in mlir-opt, a long flag may have one dash.
    arguments = [re.sub(r"^-(?=[a-z][a-z-]{2,}(=|$))", "--", each) for each in (sys.argv[1:] if argv is None else argv)]
    options, unknown = parser.parse_known_args(arguments)
    if unknown:
        flags = re.findall(r"--[a-z-]+", parser.format_help())
        parser.error(f"unknown argument '{unknown[0]}'{suggestion(unknown[0].partition('=')[0], flags)}")
    if options.emit != "mlir" and not options.passes:
        options.passes = ["tuned"]
    try:
        passes.run_passes(Module(()), options.passes)
    except Error as error:
        parser.error(error.message)
    return options


def _main(options: argparse.Namespace) -> int:
    text, name = syntax.read(options.file), file_name(options.file)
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
            diagnostics += [each.message for each in caught or () if isinstance(each.message, ProgramWarning)]
            diagnostics = list(unmet_expectations(chunk, name, first_line, diagnostics))
        for diagnostic in diagnostics:
            report(diagnostic)
            failed = True
    data = "// -----\n".join(outputs).encode(errors="surrogateescape")
    if options.output == "-":
        sys.stdout.buffer.write(data)
    elif not failed:
        with write_atomically(options.output) as file:
            file.write(data)
    if options.mlir_timing:
        _report_timing(seconds)
    return int(failed)


def _process(text: str, name: str, first_line: int, options: argparse.Namespace, seconds: dict[str, float]) -> str:
    start = time.perf_counter()
    module = syntax.parse(text, name, first_line=first_line)
    seconds["Parser"] += time.perf_counter() - start

    def show(module: Module) -> str:
        generic, locations = options.mlir_print_op_generic, options.mlir_print_debuginfo
        return syntax.print_module(module, locations=locations, generic=generic)

    def after_pass(step: str, result: Module, elapsed: float) -> None:
        nonlocal module
        seconds[step] += elapsed
        if options.mlir_print_ir_before_all:
            report(f"// -----// IR Dump Before {step} //----- //\n{show(module)}")
        if options.mlir_print_ir_after_all:
            report(f"// -----// IR Dump After {step} //----- //\n{show(result)}")
        module = result

    module = passes.run_passes(module, options.passes, after_pass=after_pass)
    start = time.perf_counter()
    output = show(module) if options.emit == "mlir" else _show_kernels(module, options.emit)
    seconds["Output"] += time.perf_counter() - start
    return output


def _show_kernels(module: Module, part: str) -> str:
    from hloreduce.codegen import cpu  # LLVM takes longer to load than all the rest

    comment = {"schedule": "", "llvm": "; ", "assembly": "# "}[part]
    pieces = []
    for op in module.walk():
        if op.name == REDUCTION:
            reduction = Reduction.of(op)
            reason = cpu.unsupported(reduction)
            summary = f"xla: {reason}" if reason else f"kernel: {cpu.choose_schedule(reduction)}"
            pieces.append(f"{comment}{op.location}: {summary}\n")
            if not reason and part != "schedule":
                pieces.append((cpu.kernel_llvm if part == "llvm" else cpu.kernel_assembly)(reduction) + "\n")
    return "".join(pieces)


def _report_timing(seconds: dict[str, float]) -> None:
    total = sum(seconds.values())
    report(f"===- Execution time report -===\n  Total Execution Time: {total:.4f} seconds\n")
    report("  ----Wall Time----  ----Name----")
    for step, elapsed in (*seconds.items(), ("Total", total)):
        report(f"  {elapsed:8.4f} ({100 * elapsed / (total or 1):5.1f}%)  {step}")
