"""Time the 64 standard cases on IREE's CPU back end, after the pipeline `upgrade` and after another one.

    python -m tools.iree_speed [--pipeline=portable] [--cases=0:64] [--match=argmax]

It needs the `benchmark` extra. The two programs are timed in turn, three times, and each counts with its least median.
The second must give the right result.
"""

from __future__ import annotations

import argparse
import statistics
import sys
from functools import partial

import hloreduce
from tools.benchmark import data, timing
from tools.benchmark.cases import Case, standard_cases
from tools.benchmark.engines import Iree, program_text

_RUNS = 3
_TOLERANCE = 1e-5


def measure(engine: Iree, case: Case, pipeline: str) -> tuple[list[float], str | None]:
    """The seconds of a call after `upgrade` and after `pipeline`, and what is wrong with the latter's result."""
    module, x = hloreduce.parse(program_text(case)), engine.put(data.load_input(case.input))
    calls = [partial(engine.compile(str(hloreduce.run_passes(module, name))), x) for name in ("upgrade", pipeline)]
    rounds = [[timing.median_seconds(call) for call in calls] for _ in range(_RUNS)]
    return [min(each) for each in zip(*rounds, strict=True)], data.mismatch(
        case, [engine.fetch(calls[1]())], _TOLERANCE
    )


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.iree_speed", description=__doc__.partition("\n")[0])
    parser.add_argument("--pipeline", default="portable")
    parser.add_argument("--cases", default=":", metavar="FIRST:STOP", help="only these, counted from 0")
    parser.add_argument("--match", default="", metavar="TEXT", help="only the cases whose names have this text")
    options = parser.parse_args()
    chosen = slice(*(int(each) if each else None for each in options.cases.split(":")))
    cases = [case for case in standard_cases()[chosen] if options.match in str(case)]
    if not cases:
        parser.error("no case is chosen")
    engine, gains, failures = Iree("cpu"), [], 0
    print(f"{'case':44} {'upgrade, us':>12} {options.pipeline + ', us':>14} {'gain':>6}")
    for case in cases:
        (before, after), problem = measure(engine, case, options.pipeline)
        gains.append(before / after)
        failures += problem is not None
        print(f"{case!s:44} {before * 1e6:12.0f} {after * 1e6:14.0f} {gains[-1]:6.2f} {problem or ''}", flush=True)
    mean, median = statistics.geometric_mean(gains), statistics.median(gains)
    print(f"{len(gains)} cases: geometric mean {mean:.2f}, median {median:.2f}, least {min(gains):.2f}")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
