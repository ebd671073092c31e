"""The command line that the conformance grids share."""

from __future__ import annotations

import argparse
import random
import sys
from collections.abc import Callable
from typing import TypeVar

Case = TypeVar("Case")


def main(description: str | None, cases: Callable[[bool], list[Case]], failure: Callable[[Case], str | None]) -> int:
    """Print each failing case and a count. The exit status is 1 if any fails."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--small", action="store_true", help="use only small shapes")
    parser.add_argument("--sample", type=int, metavar="N", help="run a seeded sample of N cases")
    options = parser.parse_args()
    chosen = cases(options.small)
    if options.sample is not None:
        if not 0 < options.sample <= len(chosen):
            parser.error(f"--sample is {options.sample}; expected 1 to {len(chosen)}")
        chosen = random.Random(0).sample(chosen, options.sample)
    passed = 0
    for number, case in enumerate(chosen, 1):
        if problem := failure(case):
            print(f"FAILED {case}: {problem}", flush=True)
        passed += not problem
        if number % 100 == 0:
            print(f"{number} of {len(chosen)} run", file=sys.stderr)
    print(f"{passed} of {len(chosen)} cases pass")
    return int(passed < len(chosen))
