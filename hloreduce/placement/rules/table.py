"""The rules in the order in which they run, at their two points: before forming, and after fusion."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import TypeAlias

from hloreduce.ir.nodes import Module, Op
from hloreduce.placement import marks
from hloreduce.placement.rules import (
    attention,
    costs,
    devices,
    forms,
    functions,
    hosts,
    memory,
    narrow,
    products,
    scatters,
    selections,
    shared,
)
from hloreduce.placement.rules.reasons import Reason
from hloreduce.placement.target import Target

Findings: TypeAlias = Iterable[tuple[Op, Reason]]


@dataclass(frozen=True)
class Early:
    """A rule that sees the program as it was written, so that XLA can get it so. `leave` spells what it finds."""

    find: Callable[[Module, Target], Findings]
    applies: Callable[[Target], bool]
    leave: marks.Leave = marks.with_guards


ATTENTION = Early(attention.fused_softmaxes, lambda t: t.backend == "tuned" and not t.is_gpu, marks.as_they_are)
WINDOWS = Early(devices.overlapping_windows, lambda t: t.sharded and not t.exact, marks.as_windows)
GPU = Early(devices.on_a_gpu, lambda t: t.is_gpu, marks.if_plain_on_gpu)

BEFORE_FORMING = (
    Early(functions.picked_functions, lambda t: t.jax_program and not t.refusal, marks.as_they_are),
    WINDOWS,
    GPU,
    Early(products.as_fast_in_xla, lambda t: t.weighs_costs, marks.as_they_are),
    ATTENTION,
    Early(costs.slower_as_kernels, lambda t: t.weighs_costs),
    Early(scatters.few_updates, lambda t: t.has_every_walk, marks.as_they_are),
    Early(selections.small_or_long, lambda t: t.has_every_walk, marks.as_they_are),
)

#: Each is given the forms that are still kernels. The last must stay last, since any other may give XLA a value.
AFTER_FUSION: tuple[Callable[[Module, Target, Collection[Op]], Findings], ...] = (
    hosts.no_kernels,
    hosts.on_shards,
    forms.refused,
    memory.stored_for_kernels,
    narrow.few_terms,
    shared.shared_with_xla,
)
