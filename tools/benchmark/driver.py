"""The command line of the benchmark."""

from __future__ import annotations

import argparse
import importlib
import importlib.metadata
import json
import os
import platform
import re
import shlex
import sys
from pathlib import Path
from unittest import mock

from tools.benchmark import cases, chart, data, family, family_shapes, products, report, sorts, timing
from tools.benchmark.cases import Case
from tools.benchmark.engines import AVX2, ENGINES, cores, processor
from tools.benchmark.family import FamilyCase
from tools.benchmark.worker import Worker, in_new_process

GPU_INPUT_BYTES = 10**9

#: Cases, each after the name of its suite.
Selection = list[tuple[str, Case | FamilyCase]]

#: Suites that run every engine.
CASE_SUITES = {
    "standard": lambda options: cases.standard_cases(),
    "masked": lambda options: cases.masked_cases(),
    "field": lambda options: cases.field_cases(),
    "random": lambda options: cases.random_cases(options.seed, options.count),
    "family": lambda options: family.family_cases(),
    "shapes": lambda options: family_shapes.shape_cases(options.seed, options.count),
    "sparse": lambda options: family_shapes.sparse_cases(),
    "sorts": lambda options: sorts.sort_cases(),
    "products": lambda options: products.product_cases(),
}

#: Suites that make a table of their own, by the function of that name in a module of this package.
TABLE_SUITES = {
    "applications": "applications",
    "everyday": "applications",
    "loops": "applications",
    "calls": "calls",
    "stats": "stats",
    "stats_costs": "stats",
    "exact": "exactness",
    "decoding": "decoding",
    "sharding": "sharding",
    "startup": "commands",
    "parsing": "commands",
}


def _parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m tools.benchmark",
        description="Time hloreduce beside its peers and the speed of memory. Progress goes to stderr, and a report "
        "in Markdown to stdout.",
        epilog=f"Inputs, expected results and IREE's modules are kept in {data.CACHE}, which is safe to delete.",
    )
    suites = [*CASE_SUITES, *TABLE_SUITES, "all"]
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"{', '.join(suites)} (default: standard)")
    add("--engines", default=".*", metavar="REGEX,...", help=f"which of {', '.join(ENGINES)}; the limit always runs")
    add(
        "--cases",
        default="",
        metavar="REGEX",
        help="only the cases or jobs that match, such as 'argmax f32' or 'scan:'",
    )
    add("--runs", type=int, default=1, metavar="N", help="take the median of N runs, with the engines in turn")
    add("--device", choices=["cpu", "gpu"], default="cpu")
    add("--avx2", action="store_true", help="hold hloreduce and its peers to AVX2")
    add("--entry", choices=["enable", "jit"], default="enable", help="how whole jobs get kernels (default: enable)")
    add("--cold", action="store_true", help="do not start each whole job again with warm caches")
    add("--seed", type=int, default=0, help="of the random and shapes suites")
    add("--count", type=int, default=40, help="how many random cases (default: %(default)s)")
    add("--details", action="store_true", help="also report each case")
    add("--save", type=Path, metavar="FILE.json", help="keep the results")
    add("--load", type=Path, metavar="FILE.json", help="report saved results, and measure nothing")
    add("--chart", type=Path, metavar="FILE.svg", help="draw the first suite of cases, or else the whole jobs")
    options = parser.parse_args()
    if unknown := sorted(set(options.suites) - set(suites)):
        parser.error(f"'{unknown[0]}' is not one of {', '.join(suites)}")
    if min(options.runs, options.count) < 1:
        parser.error("--runs and --count must be at least 1")
    try:
        options.cases, patterns = re.compile(options.cases), list(map(re.compile, options.engines.split(",")))
    except re.error as error:
        parser.error(f"'{error.pattern}' is not a regular expression: {error}")
    options.engines = {"limit"}
    for pattern in patterns:
        if not (names := set(filter(pattern.fullmatch, ENGINES))):
            parser.error(f"'{pattern.pattern}' is not one of {', '.join(ENGINES)}")
        options.engines |= names
    for path in (options.load, *(output.parent for output in (options.save, options.chart) if output)):
        if path and not path.exists():
            parser.error(f"{path} does not exist")
    options.suites = suites[:-1] if "all" in options.suites else options.suites or ["standard"]
    return options


def _version(package: str) -> str:
    try:
        return f"{package} {importlib.metadata.version(package)}"
    except importlib.metadata.PackageNotFoundError:  # CuPy and OpenCV have several distributions, and a checkout none
        names = importlib.metadata.packages_distributions().get(package)
        return _version(names[0]) if names else package


def _gpu_name() -> str | None:
    import jax

    return next((device.device_kind for device in jax.devices() if device.platform == "gpu"), None)


def _describe_machine(device: str) -> dict[str, str]:
    hardware = f"{cores()} cores of {processor()}"
    if device == "gpu":
        hardware = in_new_process(_gpu_name) or sys.exit("error: JAX finds no GPU; install hloreduce[cuda]")
    elif "HLOREDUCE_CPU" in os.environ:
        hardware += f", kernels built for {os.environ['HLOREDUCE_CPU']}"
    return {"Command": shlex.join(["python", "-m", "tools.benchmark", *sys.argv[1:]]), "Hardware": hardware}


def _facts(case: Case | FamilyCase) -> report.Record:
    read = sum(each.nbytes for each in case.inputs)
    moved = case.nbytes if isinstance(case, Case) else read + data.result_bytes(case)
    return {"row": case.row, "kind": case.kind, "bytes": moved, "input_bytes": read}


def _measure_cases(selected: Selection, options: argparse.Namespace, results: report.Results) -> list[str]:
    """Fill in `results` for cases of one type, and return the engines that ran."""
    able = [name for name, engine in ENGINES.items() if isinstance(selected[0][1], engine.takes)]
    names = [name for name in able if name in options.engines and options.device in ENGINES[name].devices]
    workers = {name: Worker(name, options.device) for name in names}
    for name in names:
        if reason := workers[name].start():
            results["machine"][f"Missing, {ENGINES[name].title}"] = reason
            print(f"{name} is missing: {reason}", file=sys.stderr)
            workers.pop(name).process.shutdown()
    for run in range(options.runs):
        for name, worker in workers.items():
            for number, (suite, case) in enumerate(selected, 1):
                record = results["cases"].setdefault(suite, {}).setdefault(str(case), {**_facts(case), "engines": {}})
                measured = record["engines"].setdefault(name, {"seconds": []})
                if "failure" in measured or min(measured["seconds"], default=0) > timing.SLOW_SECONDS:
                    continue
                figures = worker.measure(case)
                outcome = figures.get("failure")
                if outcome is None:
                    measured["seconds"].append(figures.pop("seconds"))
                    outcome = f"{1e3 * measured['seconds'][-1]:8.3f} ms"
                    outcome += "".join(f" {each:6.2f} x limit" for each in report.ratios([record], name))
                measured.update(figures)
                progress = f"run {run + 1}/{options.runs} {name} {number:2}/{len(selected)}"
                print(f"{progress} {case!s:64} {outcome}", file=sys.stderr, flush=True)
    for worker in workers.values():
        worker.process.shutdown()
    return list(workers)


def _measure_table(suite: str, options: argparse.Namespace) -> report.Table:
    """Runs in a process of its own. A suite yields its header, then each row as it is measured."""
    table = []
    for row in getattr(importlib.import_module(f"tools.benchmark.{TABLE_SUITES[suite]}"), suite)(options):
        print(f"{suite}: {' | '.join(row)}", file=sys.stderr, flush=True)
        table.append(row)
    return table


def _measure(options: argparse.Namespace) -> report.Results:
    # Several processes share a GPU, and on a CPU run none should take it.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    os.environ["HLOREDUCE_CACHE"] = ""  # or an earlier run would shorten the times to compile
    if options.avx2:
        os.environ.update(AVX2)
    if options.device == "cpu":
        os.environ["JAX_PLATFORMS"] = "cpu"
    results: report.Results = {"machine": _describe_machine(options.device), "cases": {}, "tables": {}}
    selected = [
        (suite, case.grown(GPU_INPUT_BYTES) if options.device == "gpu" and isinstance(case, Case) else case)
        for suite in options.suites
        if suite in CASE_SUITES
        for case in CASE_SUITES[suite](options)
        if options.cases.search(str(case))
    ]
    if not selected and not any(suite in TABLE_SUITES for suite in options.suites):
        sys.exit(f"error: no case matches '{options.cases.pattern}'")
    engines = []
    for type_, environment in ((Case, {}), (FamilyCase, family.ALLOCATOR)):
        if part := [(suite, case) for suite, case in selected if isinstance(case, type_)]:
            with mock.patch.dict(os.environ, environment):
                engines += _measure_cases(part, options, results)
    packages = dict.fromkeys(package for name in ("hloreduce", *engines) for package in ENGINES[name].packages)
    results["machine"]["Versions"] = ", ".join([f"Python {platform.python_version()}", *map(_version, packages)])
    try:
        for suite in options.suites:
            if suite in TABLE_SUITES:
                results["tables"][suite] = in_new_process(_measure_table, suite, options)
    finally:  # a late failure must not lose minutes of measurements
        if options.save:
            options.save.write_text(json.dumps(results, indent=1) + "\n", "utf-8")
    return results


def main() -> int:
    options = _parse_options()
    results = json.loads(options.load.read_text("utf-8")) if options.load else _measure(options)
    print(report.markdown(results, details=options.details))
    if options.chart:
        if not (results["cases"] or results["tables"].keys() & chart.JOBS):
            sys.exit(f"error: --chart needs one of the suites {', '.join([*CASE_SUITES, *chart.JOBS])}")
        chart.draw(results, options.chart)
    has_failed_row = any(row[-1].startswith("failed") for table in results["tables"].values() for row in table)
    return int(has_failed_row or any(engine == "hloreduce" for engine, _, _ in report.failures(results)))
