"""The passes and pipelines by name, and the loop that runs them."""

from __future__ import annotations

import functools
import re
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

from hloreduce.ir.diagnostics import Error, suggestion
from hloreduce.ir.nodes import Module
from hloreduce.ir.verifier import verify
from hloreduce.passes.attention import leave_attention
from hloreduce.passes.canonicalize import canonicalize
from hloreduce.passes.check_reductions import check_reductions
from hloreduce.passes.exact_sums import exact_sums
from hloreduce.passes.form_reductions import expand_named, form_reductions
from hloreduce.passes.fuse_producers import fuse_producers
from hloreduce.passes.fuse_reductions import fuse_reductions
from hloreduce.passes.inline import inline
from hloreduce.passes.joins import cut_joins
from hloreduce.passes.lower_quantized import lower_quantized
from hloreduce.passes.lower_to_xla import lower_to_xla
from hloreduce.passes.narrow_sums import narrow_sums
from hloreduce.passes.order_keys import order_keys
from hloreduce.passes.pack_indices import pack_indices
from hloreduce.passes.windows import leave_windows

Transform: TypeAlias = Callable[[Module], Module]


@dataclass(frozen=True)
class Pass:
    run: Transform
    description: str


@dataclass(frozen=True)
class Pipeline:
    passes: tuple[str, ...]
    description: str


def _exact_sums(module: Module) -> Module:
    # Producers are fused first, or the two ways to the sum would share their terms through a temporary.
    return exact_sums(fuse_producers(form_reductions(expand_named(module), exact=True)))


PASSES = {
    "inline": Pass(inline, "inline calls and composites, and drop the private functions left unused"),
    "canonicalize": Pass(canonicalize, "fold small constants, share equal values and drop unused ops"),
    "expand-named": Pass(expand_named, "turn each hloreduce.reduce into the normal form"),
    "lower-quantized": Pass(lower_quantized, "replace quantized types by their codes, and compute on them in floats"),
    "leave-attention": Pass(leave_attention, "leave a softmax between matrix products to XLA, which fuses all three"),
    "leave-windows": Pass(leave_windows, "leave overlapping windows to XLA, which can split them over devices"),
    "exact-sums": Pass(_exact_sums, "make every float sum exact, and refuse any other reduction that rounds"),
    "form-reductions": Pass(form_reductions, "turn each reduce and reduce_window into map, combine and finish"),
    "cut-joins": Pass(cut_joins, "reduce a concatenation or a pad piece by piece, with no temporary"),
    "fuse-reductions": Pass(fuse_reductions, "move producers, consumers and related reductions into one op"),
    "order-keys": Pass(order_keys, "take float maxima and minima as integer ones, on keys that keep the order"),
    "pack-indices": Pass(pack_indices, "take an argmax over short rows as a maximum of value and index in one word"),
    "narrow-sums": Pass(narrow_sums, "add a few bytes in 16 bits, and widen only their sum"),
    "lower-to-xla": Pass(lower_to_xla, "turn the normal form into plain StableHLO that keeps hloreduce's promises"),
    "check-reductions": Pass(check_reductions, "warn of what makes a reduce differ between compilers"),
}

_FRONT = "inline", "expand-named", "canonicalize", "lower-quantized"
_STATES = "order-keys", "pack-indices", "narrow-sums"

PIPELINES = {
    "upgrade": Pipeline((), "today's StableHLO, which is what the parser makes of every era; nothing else changes"),
    "xla": Pipeline(
        (*_FRONT, "form-reductions", "lower-to-xla", "canonicalize"), "self-contained StableHLO, for any compiler"
    ),
    "tuned": Pipeline(
        (*_FRONT, "leave-attention", "form-reductions", "cut-joins", "fuse-reductions", *_STATES),
        "fused reductions in the normal form, for kernels",
    ),
}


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
    for name, run in list(_resolve(passes)):
        start = time.perf_counter()
        module = run(module)
        if not isinstance(module, Module):
            raise Error(f"pass '{name}' returned {type(module).__name__}, not a hloreduce.Module")
        try:
            verify(module)
        except Error as error:
            raise Error(f"after pass '{name}': {error.message}", error.location) from None
        if after_pass is not None:
            after_pass(name, module, time.perf_counter() - start)
    return module


def lower(module: Module, backend: str, *, exact: bool = False) -> Module:
    """Run the pipeline of a back end. Nothing is verified: a program is waiting to run."""
    names = ["exact-sums" if exact and name == "form-reductions" else name for name in PIPELINES[backend].passes]
    return functools.reduce(lambda current, name: PASSES[name].run(current), names, module)


def _resolve(passes: str | Iterable[str | Transform]) -> Iterator[tuple[str, Transform]]:
    for item in passes if isinstance(passes, Iterable) and not isinstance(passes, str) else [passes]:
        if callable(item):
            yield getattr(item, "__name__", repr(item)), item
        elif isinstance(item, str):
            for name in _names(item):
                yield from (
                    (each, PASSES[each].run) for each in (PIPELINES[name].passes if name in PIPELINES else [name])
                )
        else:
            raise Error(f"a pass must be a name or a function from module to module, not {type(item).__name__}")


def _names(pipeline: str) -> list[str]:
    """The names in a pipeline, which may be nested in `builtin.module(...)` and `func.func(...)` as MLIR's are."""
    names, depth = [], 0
    for token in re.findall(r"(?:builtin\.module|func\.func)\s*\(|[()]|[^\s,()]+", pipeline):
        if token == ")" or token.endswith("("):
            depth += -1 if token == ")" else 1
            if token == "(" or depth < 0:
                raise Error(f"unexpected '{token}' in the pipeline '{pipeline}'")
        elif token in PASSES or token in PIPELINES:
            names.append(token)
        else:
            known = [*PASSES, *PIPELINES]
            raise Error(f"unknown pass '{token}'{suggestion(token, known) or '; the passes are ' + ', '.join(known)}")
    if depth:
        raise Error(f"missing ')' in the pipeline '{pipeline}'")
    return names
