"""The command line of `hloreduce-run`, which also takes the flags of IREE's runners, old and new."""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Sequence

from hloreduce import __version__
from hloreduce.cli.array_files import ARCHIVE
from hloreduce.cli.common import count, refuse_lost_values, report
from hloreduce.cli.plugins import known_passes
from hloreduce.driver.manager import resolve
from hloreduce.ir.diagnostics import Error, suggestion

_CPU_TARGETS = ("vmla", "vmvx", "llvm", "dylib", "interpreter", "local", "cpu")
_GPU_DEVICES = ("gpu", "cuda", "hip", "rocm")
_OTHER_DEVICES = ("vulkan", "metal", "webgpu")

_IGNORED = (
    *("iree-", "Xcompiler,", "task-", "mlir-"),
    *("print-statistics", "module-mode", "device-allocator", "trace-execution"),
)
_BACKENDS = "tuned", "xla", "stock", "reference"
_SWITCHES = {"split-input-file": True, "export-all": True, "run": True, "print-mlir": False}
_THRESHOLDS = {"f16": 1e-3, "bf16": 1e-2, "f32": 1e-4, "f64": 1e-4}


def parse_options(arguments: Sequence[str]) -> argparse.Namespace:
    """Exits with status 2 on bad usage."""
    parser = _parser()
    flags = parser._option_string_actions
    kept = []
    for argument in _expand_flag_files(arguments, parser):
        # LLVM's tools take each flag with one dash or two, and either of `-` and `_` inside it.
        name, equals, value = argument.partition("=")
        bare = name.lstrip("-").replace("_", "-")
        spelt = next((flag for flag in flags if flag.replace("_", "-") == f"--{bare}"), None)
        if not argument.startswith("-") or argument in ("-", "-h"):
            kept.append(argument)
        elif spelt is not None:
            kept.append(spelt + ("=true" if bare in _SWITCHES and not equals else equals + value))
        elif bare.startswith(_IGNORED):
            report(f"note: ignoring IREE's flag '{name}'")
        elif kept[-1:] and kept[-1] in flags and flags[kept[-1]].nargs != 0 and not argument.startswith("--"):
            kept[-1] += f"={argument}"
        elif argument != "--":  # In 2020 it stood between the compiler's flags and the runtime's.
            parser.error(f"unknown flag '{name}'{suggestion(f'--{bare}', flags)}")

    refuse_lost_values(parser, kept)
    options = parser.parse_intermixed_args(kept)
    options.files = [*options.files, *options.module] or ["-"]
    if options.files == ["-"] and "-" not in kept and sys.stdin is not None and sys.stdin.isatty():
        parser.error("name a file to run, or '-' to type one")
    if options.device == "gpu" and options.backend == "reference":
        parser.error("--backend=reference runs on the CPU only")
    if options.reproducer is not None and not options.compare:
        parser.error("--reproducer needs --compare")
    if options.compare == options.backend:
        parser.error(f"--compare={options.compare} needs another --backend")
    if options.compare and options.against is not None:
        parser.error("--against compares two modules and --compare two back ends; choose one")
    if options.against == "-" and "-" in options.files:
        parser.error("only one of the two modules can come from standard input")
    if options.backend == "stock" and options.exact:
        parser.error("--backend=stock runs none of our passes, so it has no --exact")
    known = known_passes(options.load_pass_plugin)
    try:
        options.steps = list(resolve(options.pass_pipeline, known))
    except Error as error:
        parser.error(error.message)
    for target in ",".join(options.targets).split(","):
        if target and not target.startswith(_CPU_TARGETS):
            report(f"note: there is no target '{target}' here; running on the {options.device.upper()}")
    return options


def _expand_flag_files(arguments: Sequence[str], parser: argparse.ArgumentParser) -> list[str]:
    expanded = []
    for given in arguments:
        argument = re.sub(r"^--?Xruntime,", "", given)  # iree-run-mlir hands what follows to its runtime
        name, _, path = argument.partition("=")
        if name != "--flagfile":
            expanded.append(argument)
            continue
        try:
            with open(path, encoding="utf-8-sig") as file:
                lines = [line.strip() for line in file]
        except (OSError, UnicodeError) as error:
            parser.error(f"cannot read the flag file '{path}': {error}")
        for line in lines:
            if line and not line.startswith(("#", "//")):
                name, equals, value = line.partition("=")
                expanded.append(name + equals + value.strip("\"'"))
    return expanded


def _device(text: str) -> str:
    driver = text.partition(":")[0]
    if driver in _GPU_DEVICES:
        return "gpu"
    if driver in _OTHER_DEVICES:
        report(f"note: there is no device '{driver}' here; running on the CPU")
    elif driver not in ("", "cpu", "local") and not driver.startswith("local-"):
        raise argparse.ArgumentTypeError(f"'{text}' is not cpu, gpu or local-*")
    return "cpu"


def _switch(text: str) -> bool:
    if text.lower() not in ("true", "false", "1", "0"):
        raise argparse.ArgumentTypeError(f"'{text}' is not true or false")
    return text.lower() in ("true", "1")


def _tolerance(text: str) -> float:
    if not float(text) >= 0:
        raise argparse.ArgumentTypeError(f"'{text}' is not zero or more")
    return float(text)


def _output(text: str) -> str:
    if text not in ("", "-") and not (text.startswith(("@", "+")) and text[1:]):
        raise argparse.ArgumentTypeError(f"'{text}' is not @FILE, +FILE, - or empty")
    if ARCHIVE.fullmatch(text):
        raise argparse.ArgumentTypeError(f"'{text}': that format is only read; write each result to a .npy file")
    return text


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="hloreduce-run",
        usage="%(prog)s FILE... [--function=NAME] [--input=VALUE]... [options]",
        description="Run the functions of StableHLO, MHLO or XLA HLO files, with a kernel made for each reduction.",
        epilog="A VALUE is '2x3xf32=[1 2 3][4 5 6]', '@array.npy', '@arrays.npz', '@arrays.safetensors' or "
        "'2x3xf32=@raw.bin'. The flags of iree-run-mlir, today's and those of 2020, work too. "
        "Exit status: 0 done, 1 bad input or a failed check, 2 bad usage.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("files", nargs="*", metavar="FILE", help="MLIR, classic HLO or a jax.export file; - is standard input")
    add("--function", metavar="NAME", help="the function to run (default: each public one, in order)")
    add("--input", action="append", default=[], metavar="VALUE", help="the next argument")
    about = "tuned: kernels and XLA (default); xla: XLA with our guarantees; stock: XLA alone; reference: NumPy"
    add("--backend", choices=_BACKENDS, default="tuned", help=about)
    add("--device", type=_device, default="cpu", metavar="{cpu,gpu}", help="where to run (default: cpu)")
    add("--exact", action="store_true", help="round each float sum once, from its true value")
    add("--explain", action="store_true", help="say how each reduction is run")
    add("--benchmark", action="store_true", help="time repeated calls; inputs not given are random")
    add("--version", action="version", version=f"hloreduce {__version__}")

    add = parser.add_argument_group("finding a wrong op").add_argument
    add("--compare", choices=_BACKENDS, help="run on this back end too, and name the op on which they differ")
    add("--against", metavar="OTHER", help="run this file too, on the same inputs, and say where results differ")
    add("--seed", type=count, default=0, metavar="N", help="for the inputs that are not given (default: 0)")
    add("--reproducer", metavar="DIR", help="write the failing op to DIR, shrunk, with inputs and a script")

    add = parser.add_argument_group("passes, which run on FILE first").add_argument
    add("--pass-pipeline", action="append", default=[], metavar="A,B", help="as for hloreduce-opt")
    about = "add the passes that the file lists in PASSES"
    add("--load-pass-plugin", action="append", default=[], metavar="FILE.py", help=about)

    add = parser.add_argument_group("results").add_argument
    add("--result-lines", action="store_true", help="print IREE's 'result[0]: hal.buffer_view' before each")
    add("--all-digits", action="store_true", help="print floats so that they read back exactly (default: 6 digits)")
    add("--output_max_element_count", type=count, default=1024, metavar="N", help="print at most N (default: 1024)")
    where = "write (@FILE), append (+FILE), print (-) or drop (empty) the next result; raw bytes unless FILE is .npy"
    add("--output", action="append", default=[], type=_output, metavar="WHERE", help=where)
    add("--expected_output", action="append", default=[], metavar="VALUE", help="the next result, or (ignored)")
    for name, default in _THRESHOLDS.items():
        about = f"absolute tolerance for {name} (default: {default})"
        add(f"--expected_{name}_threshold", type=_tolerance, default=default, metavar="X", help=about)
    add("--expected_rtol", type=_tolerance, default=1e-5, metavar="X", help="relative tolerance (default: 1e-05)")
    modes = "absolute", "approximate", "exact"
    add("--equality_mode", choices=modes, default="absolute", help="exact compares bytes; the others are the same")

    hidden = argparse.SUPPRESS
    add("--module", "--module_file", action="append", default=[], help=hidden)
    add("--entry_function", dest="function", help=hidden)
    add("--input-value", "--function-input", dest="input", action="append", help=hidden)
    targets = "--iree-hal-target-backends", "--iree-hal-local-target-device-backends", "--iree-hal-target-device"
    add(*targets, "--driver", dest="targets", action="append", default=[], help=hidden)
    for name, state in _SWITCHES.items():
        add(f"--{name}", type=_switch, default=state, help=hidden)
    return parser
