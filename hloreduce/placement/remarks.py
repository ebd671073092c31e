"""Decisions at their places in the source: the lines of `--explain` and of `--emit=schedule`."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from hloreduce.ir.diagnostics import Location, format_diagnostic
from hloreduce.ir.forms import form_of
from hloreduce.ir.locations import source_locations
from hloreduce.ir.nodes import Module, Op
from hloreduce.ir.program import PROGRAM
from hloreduce.placement.cpu import CpuKernels
from hloreduce.placement.decisions import Decision, Xla
from hloreduce.placement.relatives import REDUCTIONS, RELATIVES
from hloreduce.placement.rules.reasons import Reason, Rule
from hloreduce.placement.subjects import Subject, subject_of
from hloreduce.placement.target import Target

#: The name under which the text that JAX lowers a function to is parsed.
JAX_TEXT = "<jax>"


class Remark(NamedTuple):
    location: Location | None
    engine: str  # "kernel", "xla" or "reference"
    subject: Subject
    notes: tuple[str, ...]  # why there is no kernel, and all else that is to be said
    functions: tuple[str, ...] = ()  # that it lies in, from the outermost in
    op: Op | None = None  # what the passes made of it


def for_each_reduction(module: Module, engine: str, note: str) -> list[Remark]:
    """The same remark at every reduction of a module that no pass has changed."""
    return [each._replace(engine=engine, notes=(note,)) for each in _written(module, REDUCTIONS)]


def _written(module: Module, names: Sequence[str]) -> list[Remark]:
    ops = ((op, function.name) for function in module.functions for op in function.body.walk() if op.name in names)
    return [Remark(op.location, "", subject_of(op, name), (), (f"@{name}",) * bool(op.location)) for op, name in ops]


def explain(written: Module, target: Target, decisions: Mapping[Op, Decision]) -> list[Remark]:
    """A remark for each reduction of the module as it was `written`, from the decisions on what it became."""
    if "lower-to-xla" in target.passes[0]:
        return for_each_reduction(written, "xla", str(target.refusal))
    originals = defaultdict(list)
    for each in _written(written, (*REDUCTIONS, *RELATIVES, "stablehlo.dot_general", "stablehlo.while")):
        originals[each.location].append(each)
    found = []
    for op, decision in decisions.items():
        if isinstance(decision, Xla):
            engine, notes = "xla", [str(decision.reason)]
        else:
            flushes = decision.flushes and not target.jax_program
            engine, notes = "kernel", ["one function runs the whole loop"] * (op.name == PROGRAM)
            notes += ["it flushes subnormals, as XLA does beside it"] * flushes
        notes += ["on each device's shard"] * decision.sharded
        inside = [each for each in op.regions[0].walk() if each.name in REDUCTIONS] if op.name == PROGRAM else []
        for placed, at in ((each, at) for each in (op, *inside) for at in source_locations(each)):
            there = originals[at]
            subject = there[0].subject if len({each.subject for each in there}) == 1 else subject_of(placed)
            found.append(Remark(at, engine, subject, tuple(notes), there[0].functions if there else (), op))
    explained = {remark.location for remark in found}
    rest = for_each_reduction(written, "xla", str(Reason(Rule.IDLE)))
    return found + [remark for remark in rest if remark.location not in explained]


def schedule(remark: Remark, target: Target) -> str:
    """The line of `--emit=schedule`, which says how a kernel works."""
    op = remark.op if remark.engine == "kernel" else None
    how = [CpuKernels(target.cpu).describe(form_of(op))] if op and op.name != PROGRAM else []
    return f"{remark.location}: {remark.engine}: {'; '.join([*how, *remark.notes])}"


def lines(remarks: Iterable[Remark], caller: Location | None = None) -> list[str]:
    """The lines of `--explain`, in the order of the source. Remarks that differ only in their shapes share a line.

    A reduction that has no line in the user's code, such as that of `jit(jnp.sum)`, gets the caller's.
    """
    groups = defaultdict(list)
    for each in remarks:
        at = caller if each.location is None or each.location.file == JAX_TEXT else each.location
        shares = each.engine == "kernel" and each.op is not None and len(source_locations(each.op)) > 1
        groups[at, each.engine, each.subject.name, each.notes, each.functions].append((each.subject, shares))
    found = []
    for (at, engine, _, notes, functions), members in groups.items():
        subjects, shared = zip(*members, strict=True)
        where = f" in {' > '.join(functions)}" if functions else ""
        said = "; ".join([*["it shares a kernel with other reductions"] * all(shared), *notes])
        found.append((at, f"{engine}: {_folded(subjects, where)}{': ' * bool(said)}{said}"))
    found.sort(key=lambda pair: (pair[0].file, pair[0].line, pair[0].column) if pair[0] else ("", 0, 0))
    return [format_diagnostic("remark", text, at, excerpt=False) for at, text in found]


def _folded(subjects: Sequence[Subject], where: str) -> str:
    """The largest stands for all."""
    largest = max(subjects, key=lambda each: math.prod(filter(None, each.shape)))
    shapes = len({each.array for each in subjects})
    repeats = f" ({len(subjects)} times{f', in {shapes} shapes' * (shapes > 1)})" * (len(subjects) > 1)
    return f"{largest}{where}{repeats}"
