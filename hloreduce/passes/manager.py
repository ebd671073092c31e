"""Running passes that are given by name or as functions."""

from __future__ import annotations

import functools
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace

from hloreduce.ir.builder import copy_region
from hloreduce.ir.diagnostics import Error, Location, suggestion
from hloreduce.ir.nodes import Module, Region
from hloreduce.ir.verifier import verify
from hloreduce.passes.pipelines import PASSES, PIPELINES, Pass, Transform
from hloreduce.syntax import verify_foreign


def run_passes(
    module: Module,
    passes: str | Iterable[str | Transform],
    *,
    after_pass: Callable[[str, Module, float], None] | None = None,
) -> Module:
    """Run passes in order, verifying the module after each.

    `passes` is a pipeline such as `"canonicalize,fuse-reductions"`, or a list of pipelines and of functions from
    module to module. `after_pass` is called with each pass's name, its result and the seconds that it took.
    """
    if not isinstance(module, Module):
        raise Error(f"module must be a hloreduce.Module, not {type(module).__name__}; see hloreduce.parse")
    return run_steps(module, list(resolve(passes)), after_pass)


def run_steps(
    module: Module, steps: Iterable[tuple[str, Transform]], after_pass: Callable[[str, Module, float], None] | None
) -> Module:
    for name, run in steps:
        start, given = time.perf_counter(), module
        module = run(given)
        if not isinstance(module, Module):
            raise Error(f"pass '{name}' returned {type(module).__name__}, not a hloreduce.Module")
        try:
            module = module if module is given else _settled(module)
            verify(module)
            if name not in PASSES or run is not PASSES[name].run:  # ours are tested, and jaxlib is slow to load
                verify_foreign(module)
                str(module)
        except Error as error:
            raise Error(f"after pass '{name}': {error.message}", error.location) from None
        except (AssertionError, AttributeError, LookupError, TypeError, ValueError) as error:
            problem = "an op holds something that is no value, type, attribute or region"
            raise Error(f"after pass '{name}': {problem} ({type(error).__name__}: {error})") from error
        if after_pass is not None:
            after_pass(name, module, time.perf_counter() - start)
    return module


def _settled(module: Module) -> Module:
    """`module`, with a copy of each region that stands twice, and the place of its owner for an op that has none."""
    seen: set[Region] = set()

    def visit(region: Region, outer: Location | None) -> Region:
        region = copy_region(region) if region in seen else region
        seen.add(region)
        ops = []
        for op in region.ops:
            at = op.location or outer
            is_settled = op.location is at and not op.regions
            ops.append(op if is_settled else replace(op, regions=tuple(visit(r, at) for r in op.regions), location=at))
        return replace(region, ops=tuple(ops), return_location=region.return_location or outer)

    return replace(module, functions=tuple(replace(f, body=visit(f.body, f.location)) for f in module.functions))


def lower(module: Module, passes: Iterable[str | Transform]) -> Module:
    """Run passes. Nothing is verified: a program is waiting to run."""
    return functools.reduce(lambda current, each: each[1](current), resolve(passes), module)


def resolve(
    passes: str | Iterable[str | Transform], known: Mapping[str, Pass] = PASSES
) -> Iterator[tuple[str, Transform]]:
    """Each pass that `passes` stands for, with its name."""
    for item in passes if isinstance(passes, Iterable) and not isinstance(passes, str) else [passes]:
        if callable(item):
            yield getattr(item, "__name__", repr(item)), item
        elif isinstance(item, str):
            for name in _names(item, known):
                yield from (
                    (each, known[each].run) for each in (PIPELINES[name].passes if name in PIPELINES else [name])
                )
        else:
            raise Error(f"a pass must be a name or a function from module to module, not {type(item).__name__}")


def _names(pipeline: str, known: Mapping[str, Pass]) -> list[str]:
    """The names in a pipeline, which may be nested in `builtin.module(...)` and `func.func(...)` as MLIR's are."""
    names, depth = [], 0
    for token in re.findall(r"(?:builtin\.module|func\.func)\s*\(|[()]|[^\s,()]+", pipeline):
        if token == ")" or token.endswith("("):
            depth += -1 if token == ")" else 1
            if token == "(" or depth < 0:
                raise Error(f"unexpected '{token}' in the pipeline '{pipeline}'")
        elif token in known or token in PIPELINES:
            names.append(token)
        else:
            every = [*known, *PIPELINES]
            raise Error(f"unknown pass '{token}'{suggestion(token, every) or '; the passes are ' + ', '.join(every)}")
    if depth:
        raise Error(f"missing ')' in the pipeline '{pipeline}'")
    return names
