"""The `form-selection` pass: a `top_k`, or a `sort` of which few places are read, becomes a `hloreduce.selection`."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from hloreduce.ir.builder import Builder, build_region
from hloreduce.ir.nodes import Module, Op, Region, Value
from hloreduce.ir.program import REVERSE
from hloreduce.ir.rewrite import Rewriter, map_bodies, prune, rewrite, rewrite_region
from hloreduce.ir.selection import Selection
from hloreduce.ir.sort import Sort
from hloreduce.ir.tensors import LEFT_TO_XLA, slice_axis
from hloreduce.ir.types import I32, KERNEL_TYPES, TensorType
from hloreduce.ir.verifier_walks import MOST_PLACES
from hloreduce.ir.views import View
from hloreduce.library.sorting import directed_key
from hloreduce.passes.form.comparators import keys_of
from hloreduce.passes.form.reads import Read, Reads
from hloreduce.passes.prepare.canonicalize import canonicalize

SORT, TOP_K = "stablehlo.sort", "chlo.top_k"

_MOST_FIRST, _FEW_FIRST, _PAIRS_PER_POINT = 1024, 64, 12
_FIRST_PER_RANK = 16
_FEW_RANKS = 6  # each costs a search of the row, and so many take as long as a whole sort


def form_selection(module: Module, most_ranks: float = _FEW_RANKS) -> Module:
    if not any(op.name in (SORT, TOP_K) for op in module.walk()):
        return module
    module = rewrite(module, _top_k)
    return canonicalize(map_bodies(module, lambda body: _sorts(body, most_ranks)))


def most_first(length: int) -> int:
    """How many of the first ranks of a row are worth finding by comparing each with the others."""
    return min(_MOST_FIRST, max(_FEW_FIRST, math.isqrt(_PAIRS_PER_POINT * length)))


def suits_selection(op: Op) -> bool:
    types = [value.type for value in (*op.operands, *op.results)]
    tensors = [each for each in types if isinstance(each, TensorType) and each.element in KERNEL_TYPES]
    is_plain = types == tensors and all(
        0 < min(each.shape, default=0) <= max(each.shape) <= MOST_PLACES for each in tensors
    )
    return is_plain and bool(op.operands) and LEFT_TO_XLA not in op.attributes


def _top_k(op: Op, builder: Rewriter) -> Sequence[Value] | None:
    if op.name != TOP_K or not suits_selection(op) or len(op.operands) != 1:
        return None
    (x,), count = op.operands, op.attributes.get("k", 0)
    types = tuple(TensorType((*x.shape[:-1], count), each) for each in (x.element, I32))
    if types != tuple(result.type for result in op.results) or count > x.shape[-1]:
        return None
    sizes = math.prod(x.shape[:-1]), x.shape[-1]

    def map_(b: Builder) -> list[Value]:
        value = View.row_major(sizes).load(b, x)
        return [directed_key(b, value, -1), value, View(0, (0, 1)).index(b, I32)]

    region = build_region((), map_, op.location)
    if count <= most_first(sizes[1]):
        return Selection(None, sizes, region, types).build(builder)
    whole = Sort(sizes, 1, (1,), region, tuple(TensorType(x.shape, each.element) for each in types)).build(builder)
    return [slice_axis(builder, value, x.tensor.rank - 1, range(count)) for value in whole]


def _sorts(region: Region, most_ranks: float) -> Region:
    if not any(op.name == SORT for op in region.walk()):
        return region
    ops = (replace(op, regions=tuple(_sorts(inner, most_ranks) for inner in op.regions)) for op in region.ops)
    region = replace(region, ops=tuple(ops))
    for first in [op.results[0] for op in region.ops if op.name == SORT and suits_selection(op)]:
        sort = next(op for op in region.ops if first in op.results)
        key = _key(sort)
        if key and (reads := Reads.of(region, sort)):
            region = _select(region, sort, key, reads, most_ranks)
    return region


def _key(sort: Op) -> Region | None:
    """Integers in the order of the comparator, from one element of each operand, if it has a single key."""
    keys = keys_of(sort)
    if keys is None or len(keys) > 1:
        return None
    ((function, direction),) = keys
    types = [value.type for value in function.arguments]
    return build_region(types, lambda b, *elements: [directed_key(b, b.inline(function, elements)[0], direction)])


def _select(region: Region, sort: Op, key: Region, reads: Reads, most_ranks: float) -> Region:
    """`region` with a selection in the place of `sort`, if few enough places are read."""
    length, known = reads.length, [rank for read in reads.reads for rank in read.known or ()]
    distinct = {(read.known, read.source_of_ranks): read for read in reads.reads}
    count = sum(read.count for read in distinct.values())
    from_end = bool(known) and length - min(known) <= max(known)
    first = (length - min(known) if from_end else max(known) + 1) if known else length
    takes_first = all(read.known for read in reads.reads) and first <= min(most_first(length), _FIRST_PER_RANK * count)
    if max(first * takes_first, count) >= length or (count > most_ranks and not takes_first):
        return region
    from_end, selected = from_end and takes_first, dict[Value, Value]()
    wanted = list(dict.fromkeys(read.value for read in reads.reads))
    slots: dict[object, range] = {}

    def select(builder: Rewriter) -> None:
        ranks = None
        if not takes_first:
            pieces = [read.ranks(builder) for read in distinct.values()]
            ranks = _side_by_side(builder, pieces, slots, list(distinct))
        selection = _selection(builder, sort, key, reads, wanted, ranks, first if ranks is None else count, from_end)
        selected.update(zip(wanted, selection.build(builder), strict=True))

    def taken(builder: Builder, read: Read) -> Value:
        places = slots.get((read.known, read.source_of_ranks)) or read.known
        assert places
        if from_end:
            places = range(length - 1 - places.start, length - 1 - places.stop, -places.step)
        ascending = places if places.step > 0 else places[::-1]
        tight = range(ascending[0], ascending[-1] + 1, ascending.step)
        found = builder.slice(selected[read.value], [*map(range, reads.kept_shape), tight])
        if places.step < 0 and len(places) > 1:
            (found,) = builder.op(REVERSE, [found], [found.type], {"dimensions": (len(reads.kept_shape),)})
        return read.arrange(builder, found)

    by_result = {read.result: read for read in reads.reads}

    def rule(op: Op, builder: Rewriter) -> Sequence[Value] | None:
        if op.results == sort.results:
            select(builder)
        elif op.results and op.results[0] in by_result:
            return [taken(builder, by_result[op.result])]
        return None

    return rewrite_region(reads.region, rule)


def _side_by_side(
    builder: Builder, pieces: Sequence[Value], slots: dict[object, range], names: Sequence[object]
) -> Value:
    """One tensor of ranks. Lists of one length take turns, so that the two ranks of a quantile are neighbours."""
    *kept, counts = *pieces[0].shape[:-1], [piece.shape[-1] for piece in pieces]
    if len(set(counts)) == 1:
        slots.update({name: range(n, sum(counts), len(pieces)) for n, name in enumerate(names)})
        pieces = [builder.reshape(piece, (*piece.shape, 1)) for piece in pieces]
    else:
        slots.update({name: range(sum(counts[:n]), sum(counts[: n + 1])) for n, name in enumerate(names)})
    joined = builder.concatenate(pieces, pieces[0].tensor.rank - 1) if len(pieces) > 1 else pieces[0]
    return builder.reshape(joined, (*kept, sum(counts)))


def _selection(
    builder: Rewriter,
    sort: Op,
    key: Region,
    reads: Reads,
    wanted: Sequence[Value],
    ranks: Value | None,
    count: int,
    from_end: bool,
) -> Selection:
    """The last ranks are the first ones of the opposite order, with the row read from its other end."""
    makers = [builder.producer(value) for value in sort.operands]
    flips = [op for op in makers if op and op.name == REVERSE and op.attributes.get("dimensions") == (reads.axis,)]
    inputs = [op.operands[0] for op in flips] if len(flips) == len(makers) else list(sort.operands)
    shape = sort.operands[0].shape
    sizes, own = (*reads.kept_shape, reads.length), View.row_major(shape).strides
    view = View(0, (*own[: reads.axis], *own[reads.axis + 1 :], own[reads.axis]))

    def map_(b: Builder) -> list[Value]:
        elements: Mapping[Value, Value] = {r: view.load(b, x) for r, x in zip(sort.results, inputs, strict=True)}
        (ascending,) = b.inline(key, list(elements.values()))
        return [b.apply("not", ascending) if from_end else ascending, *(elements[value] for value in wanted)]

    types = tuple(TensorType((*reads.kept_shape, count), value.element) for value in wanted)
    region = prune(build_region((), map_, sort.location))
    return Selection(ranks, sizes, region, types, reverse=(len(flips) == len(makers)) != from_end)
