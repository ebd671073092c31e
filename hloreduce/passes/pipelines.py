"""The passes by name, and the pipelines as lists of names. The `leave-` passes in those are placement's."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

from hloreduce.ir.nodes import Module
from hloreduce.ir.reduction import rewrite_reductions
from hloreduce.passes.encode import ENCODINGS, encoding_pass
from hloreduce.passes.encode.one_pass import one_pass
from hloreduce.passes.form.argmax import form_argmax
from hloreduce.passes.form.check_reductions import check_reductions
from hloreduce.passes.form.clip_scatters import clip_scatters
from hloreduce.passes.form.exact_exports import restore_exports
from hloreduce.passes.form.exact_spellings import respell_sums
from hloreduce.passes.form.exact_sums import exact_sums
from hloreduce.passes.form.form_reductions import expand_named, form_reductions
from hloreduce.passes.form.form_windows import form_windows
from hloreduce.passes.form.pooling import form_pooling
from hloreduce.passes.form.products import form_products
from hloreduce.passes.form.scatters import prepare_scatters
from hloreduce.passes.form.segments import form_segments
from hloreduce.passes.form.selection import form_selection
from hloreduce.passes.form.sorts import form_sorts
from hloreduce.passes.form.sparse import prepare_sparse
from hloreduce.passes.form.tiny_segments import compare_segments
from hloreduce.passes.fuse.blocks import block_products
from hloreduce.passes.fuse.concatenations import cut_joins
from hloreduce.passes.fuse.factors import fuse_factors
from hloreduce.passes.fuse.gathers import fuse_gathers
from hloreduce.passes.fuse.producers import fuse_producers
from hloreduce.passes.fuse.reductions import fuse_reductions
from hloreduce.passes.fuse.unroll import unroll_products
from hloreduce.passes.fuse.users import fuse_users
from hloreduce.passes.prepare.canonicalize import canonicalize
from hloreduce.passes.prepare.cse import cse
from hloreduce.passes.prepare.inline import inline
from hloreduce.passes.prepare.lower_quantized import lower_quantized
from hloreduce.passes.prepare.simplify import simplify
from hloreduce.passes.shard.pairs import pair_reduces
from hloreduce.passes.to_xla.lower import lower_to_xla
from hloreduce.passes.to_xla.portable import lower_to_portable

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
    module = form_reductions(form_products(respell_sums(expand_named(module)), exact=True), exact=True)
    return exact_sums(fuse_producers(form_segments(module, exact=True)))


def _one_pass(module: Module) -> Module:
    return rewrite_reductions(module, lambda reduction, b: one_pass(reduction).build(b))


PASSES = {
    "inline": Pass(inline, "inline calls and composites, and drop the private functions left unused"),
    "simplify": Pass(simplify, "make the rewrites of XLA's simplifier that JAX programs depend on; not for files"),
    "canonicalize": Pass(canonicalize, "fold small constants, share equal values and drop unused ops"),
    "cse": Pass(cse, "share equal ops and drop unused ones, with nothing folded"),
    "expand-named": Pass(expand_named, "turn each hloreduce.reduce into the normal form"),
    "lower-quantized": Pass(lower_quantized, "replace quantized types by their codes, and compute on them in floats"),
    "clip-scatters": Pass(clip_scatters, "have XLA update the part of a scatter's window that lies inside the operand"),
    "prepare-scatters": Pass(prepare_scatters, "convert a scatter to its body's types, and split independent results"),
    "prepare-sparse": Pass(prepare_sparse, "spell JAX's sparse products as a gather, a multiplication and a scatter"),
    "exact-sums": Pass(_exact_sums, "make every float sum exact, and refuse any other reduction that rounds"),
    "restore-exports": Pass(restore_exports, "restore the original sums of a function that hloreduce exported"),
    "form-pooling": Pass(form_pooling, "turn select_and_scatter, the gradient of max pooling, into reductions"),
    "form-windows": Pass(form_windows, "turn scans and sliding windows into reductions that reuse partial results"),
    "form-exact-windows": Pass(partial(form_windows, exact=True), "run form-windows, and keep its sums for exact-sums"),
    "form-argmax": Pass(form_argmax, "rewrite the argmax of torch-mlir and TensorFlow so that it can be vectorized"),
    "form-products": Pass(
        form_products, "turn each thin dot_general, and each convolution of few channels, into a sum"
    ),
    "form-reductions": Pass(form_reductions, "turn each reduce and reduce_window into map, combine and finish"),
    "form-segments": Pass(form_segments, "turn each scatter whose body is a reduction into hloreduce.segments"),
    "compare-segments": Pass(compare_segments, "turn a large batch of tiny segments into a plain reduction"),
    "form-selection": Pass(form_selection, "turn top_k, and a sort of which little is read, into hloreduce.selection"),
    "form-all-selections": Pass(
        partial(form_selection, most_ranks=math.inf), "run form-selection, however many sorted places are read"
    ),
    "form-sorts": Pass(form_sorts, "turn each sort by keys in total orders into hloreduce.sort"),
    "fuse-producers": Pass(fuse_producers, "have each reduction compute the elements that it reads"),
    "unroll-products": Pass(unroll_products, "have a reduction compute the thin matrix product that it reads"),
    "cut-joins": Pass(cut_joins, "reduce a concatenation or a pad piece by piece, with no temporary"),
    "fuse-reductions": Pass(fuse_reductions, "move producers, consumers and related reductions into one op"),
    "fuse-users": Pass(fuse_users, "move the users of a kernel's values into it, so that XLA recomputes none"),
    "block-products": Pass(block_products, "have XLA compute a reduction's large input a few rows at a time"),
    "fuse-gathers": Pass(fuse_gathers, "have a kernel look up the rows of a gather that it reads"),
    "fuse-factors": Pass(fuse_factors, "have a convolution check its bounds, in place of reading a padded copy"),
    "one-pass": Pass(_one_pass, "take a mean and a variance in one reading of an input that the cache cannot hold"),
    **{name: Pass(encoding_pass(rule), description) for name, (rule, description) in ENCODINGS.items()},
    "lower-to-xla": Pass(lower_to_xla, "turn the normal form into plain StableHLO that keeps hloreduce's guarantees"),
    "lower-to-portable": Pass(
        lower_to_portable, "turn the normal form into plain StableHLO for compilers other than XLA"
    ),
    "pair-reduces": Pass(pair_reduces, "spell each reduce so that XLA can split it over CPU devices"),
    "check-reductions": Pass(check_reductions, "warn of what makes a reduce differ between compilers"),
}


_FRONT = "inline", "expand-named", "canonicalize", "lower-quantized", "prepare-scatters"
_FORMED = (
    "form-reductions",
    "form-segments",
    "compare-segments",
    "fuse-producers",
    "unroll-products",
    "cut-joins",
    "fuse-reductions",
    "fuse-users",
)
#: What these make is slow wherever no CPU kernel runs it.
FOR_CPU_KERNELS = (
    "prepare-sparse",
    "form-pooling",
    "form-windows",
    "form-exact-windows",
    "form-segments",
    "compare-segments",
    "form-selection",
    "form-sorts",
    "form-products",
    "fuse-gathers",
    "fuse-factors",
)
_EXACT = {"form-reductions": "exact-sums", "form-windows": "form-exact-windows"}
_NEVER_EXACT = "leave-windows", "form-pooling", "form-products"
_FUSED = (
    *_FRONT,
    "prepare-sparse",
    "leave-slower",
    "form-selection",
    "form-sorts",
    "form-argmax",
    "form-pooling",
    "form-windows",
    "form-products",
    *_FORMED,
    "fuse-gathers",
    "fuse-factors",
    "block-products",
)
_SHARDED = (
    *_FRONT,
    "leave-windows",
    "leave-attention",
    "form-argmax",
    *(name for name in _FORMED if name != "unroll-products" and name not in FOR_CPU_KERNELS),
)
_GPU_FUSED = "form-reductions", "fuse-producers", "fuse-reductions"

PIPELINES = {
    "upgrade": Pipeline((), "today's StableHLO from MHLO, xla_hlo or HLO, with no other change"),
    "xla": Pipeline(
        (*_FRONT, "form-reductions", "lower-to-xla", "canonicalize"),
        "plain StableHLO that keeps hloreduce's guarantees, and works round XLA's faults",
    ),
    "portable": Pipeline(
        (*_FRONT, "form-argmax", "form-reductions", "fuse-reductions", "lower-to-portable", "canonicalize"),
        "plain StableHLO that keeps hloreduce's guarantees, for IREE and other compilers",
    ),
    "fused": Pipeline(_FUSED, "fused reductions in the normal form, as a call on one CPU makes them"),
    "sharded": Pipeline(_SHARDED, "fused reductions that can be split over several devices"),
    "gpu": Pipeline(
        (*_FRONT, "leave-plain", *_GPU_FUSED), "what a call prepares for a GPU, where XLA runs every reduction"
    ),
    "tuned": Pipeline(
        (*_FUSED, "one-pass", *ENCODINGS), "fused reductions, with the accumulators that CPU kernels use"
    ),
}


def pipeline(name: str, *, exact: bool = False) -> tuple[str, ...]:
    """The passes of a pipeline. With `exact`, `exact-sums` forms the reductions, and no window is left to XLA."""
    names = PIPELINES[name].passes
    if not exact:
        return names
    return "restore-exports", *(_EXACT.get(each, each) for each in names if each not in _NEVER_EXACT)


def lower(module: Module, names: Iterable[str]) -> Module:
    """Run passes of this table. Nothing is verified: a program is waiting to run."""
    for name in names:
        module = PASSES[name].run(module)
    return module
