"""Running passes that are given by name or as functions."""

from __future__ import annotations

import functools
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from hloreduce.driver.options import with_options
from hloreduce.driver.table import PASSES
from hloreduce.ir.builder import copy_region
from hloreduce.ir.diagnostics import Error, Errors, Location, suggestion
from hloreduce.ir.nodes import Module, Region
from hloreduce.ir.verifier import verify
from hloreduce.passes.pipelines import PIPELINES, Pass, Transform
from hloreduce.syntax import verify_foreign

_OPTIONS = r"""\s*+\{((?:"[^"]*+"|'[^']*+'|\{[^{}]*+\}|[^{}])*+)\}"""
_TOKEN = re.compile(rf"(?:builtin\.module|func\.func)\s*+\(|([^\s,(){{}}]++)(?:{_OPTIONS})?|[(){{}}]")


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
    module: Module,
    steps: Iterable[tuple[str, Transform]],
    after_pass: Callable[[str, Module, float], None] | None = None,
    *,
    allow_unregistered: bool = False,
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
                verify_foreign(module, allow_unregistered=allow_unregistered)
                str(module)
        except Error as error:
            with Errors() as errors:
                for each in (error, *error.others):
                    errors.add(Error(f"after pass '{name}': {each.message}", each.location))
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


def resolve(
    passes: str | Iterable[str | Transform], known: Mapping[str, Pass] = PASSES
) -> Iterator[tuple[str, Transform]]:
    """Each pass that `passes` stands for, with its name."""
    for item in passes if isinstance(passes, Iterable) and not isinstance(passes, str) else [passes]:
        if callable(item):
            yield _name_of(item), item
        elif isinstance(item, str):
            for name, options in _entries(item, known):
                if name not in PASSES and name not in PIPELINES:
                    yield name, with_options(name, known[name].run, options)
                elif options.strip():
                    raise Error(f"'{name}' takes no options")
                else:
                    yield from ((each, known[each].run) for each in passes_of(name, known))
        else:
            raise Error(f"a pass must be a name or a function from module to module, not {type(item).__name__}")


def _name_of(run: Callable[..., Module]) -> str:
    """A function with keyword arguments bound is named as a pipeline would spell it."""
    if not isinstance(run, functools.partial):
        return getattr(run, "__name__", repr(run))
    options = " ".join(f"{name}={value}" for name, value in run.keywords.items())
    return _name_of(run.func) + f"{{{options}}}" * bool(options)


def passes_of(name: str, known: Mapping[str, Pass]) -> Sequence[str]:
    """The names of the passes that a pass or a pipeline runs."""
    if name not in known and name not in PIPELINES:
        every = [*known, *PIPELINES]
        raise Error(f"unknown pass '{name}'{suggestion(name, every) or '; the passes are ' + ', '.join(every)}")
    return PIPELINES[name].passes if name in PIPELINES else [name]


def _entries(pipeline: str, known: Mapping[str, Pass]) -> list[tuple[str, str]]:
    """Each name with its options. A pipeline may be nested in `builtin.module(...)` and `func.func(...)`."""
    entries, depth = [], 0
    for token in _TOKEN.finditer(pipeline):
        if token[1] is not None:
            passes_of(token[1], known)
            entries.append((token[1], token[2] or ""))
            continue
        depth += -1 if token[0] == ")" else 1
        if token[0] in "({}" or depth < 0:
            raise Error(f"unexpected '{token[0]}' in the pipeline '{pipeline}'")
    if depth:
        raise Error(f"missing ')' in the pipeline '{pipeline}'")
    return entries
