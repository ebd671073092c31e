"""Producer fusion: a reduction computes the elements that it reads, so that no temporary holds them."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from hloreduce.ir.attributes import Dense
from hloreduce.ir.builder import Builder
from hloreduce.ir.forms import FORMS, Form, form_of
from hloreduce.ir.layouts import is_layout, layout_of
from hloreduce.ir.locations import merged_location
from hloreduce.ir.nodes import Module, Op, Region, Value
from hloreduce.ir.ops import KernelCode, is_elementwise, is_vector_op, kernel_code
from hloreduce.ir.products import FEW_USES
from hloreduce.ir.reduction import REDUCTION, Reduction
from hloreduce.ir.rewrite import Rewriter, map_bodies, rewrite_region
from hloreduce.ir.tensors import LEFT_TO_XLA, interleaves, is_splat
from hloreduce.ir.types import I32, I64, Kind, scalar
from hloreduce.ir.views import INDEX, LOAD, Split, View, compose
from hloreduce.passes.prepare.canonicalize import folded, simplify

# A kernel holds many copies of its regions, and must compile quickly.
_MOST_OPS = 48
_MOST_AXES = 12
_LONGEST_CHAIN = 64

# What each user of a shared value may spend on computing it again. Two whole inputs allow for `x + residual`.
_MOST_REREAD = 2.5
_MOST_REPEATED_OPS = 20

_WIDE = 256  # rows and columns
#: What weights are unpacked, centred, scaled and masked with.
_LIGHT = frozenset(
    f"stablehlo.{name}"
    for name in (
        *("convert", "bitcast_convert", "add", "subtract", "multiply", "negate", "maximum", "select", "compare"),
        *("and", "shift_left", "shift_right_logical", "shift_right_arithmetic"),
    )
)


def fuse_producers(module: Module) -> Module:
    return map_bodies(module, _fuse)


def is_fusable(op: Op) -> bool:
    return is_vector_op(op) and LEFT_TO_XLA not in op.attributes


def suits_kernel(reduction: Form) -> bool:
    """Whether the reduction has a kernel to gain from fusion."""
    ops = [op for region in reduction.regions for op in region.ops]
    plain = all(kernel_code(op) is not KernelCode.NONE for op in ops)
    return plain and 0 not in reduction.sizes


def _fuse(body: Region) -> Region:
    if not any(op.name in FORMS for op in body.walk()):
        return body
    body = _fold_splats(body)
    regions = [body, *(inner for op in body.walk() if op.name not in FORMS for inner in op.regions)]
    stored = set().union(*map(stored_values, regions))

    def rule(op: Op, rewriter: Rewriter) -> Sequence[Value] | None:
        if op.name not in FORMS or not suits_kernel(reduction := form_of(op)):
            return None
        taken: dict[Op, None] = {}

        def wants(source: Value, is_repeated: bool) -> bool:
            # An element that many points read is better computed once, beforehand.
            if is_repeated or source in stored:
                return False
            if (producer := rewriter.producer(source)) and producer.name == REDUCTION:
                taken[producer] = None
            return True

        pulled = pull(reduction, rewriter.producer, wants)
        rewriter.location = merged_location([op, *taken]) if taken else op.location
        return pulled.build(rewriter)

    return simplify(rewrite_region(body, rule))


def _fold_splats(body: Region) -> Region:
    """Do to whole tensors what `simplify` would do to their elements in a kernel, so that XLA sees the same ops."""
    splats: dict[Value, Dense] = {}

    def rule(op: Op, builder: Rewriter) -> Sequence[Value] | None:
        if is_splat(op) and op.result.tensor.size:
            splats[op.result] = Dense(scalar(op.result.element), op.attributes["value"].data)
        elif not op.operands or op.operands[0] not in splats:
            return None
        elif is_layout(op):
            splats[op.result] = splats[op.operands[0]]
        elif op.name == "stablehlo.select" and is_fusable(op):
            return [op.operands[1 if splats[op.operands[0]].array else 2]]
        elif all(value in splats for value in op.operands) and is_fusable(op):
            element = folded(op, [splats[value] for value in op.operands], scalar(op.result.element))
            splats[whole := builder.broadcast(builder.literal(element), op.result.shape)] = element
            return [whole]
        return None

    folded_body = rewrite_region(body, rule)
    return body if folded_body is body else simplify(folded_body)


def pull(reduction: Form, producer: Callable[[Value], Op | None], is_wanted: Callable[[Value, bool], bool]) -> Form:
    """`reduction`, computing what it loaded. `is_wanted` is told a tensor, and if several points read one element."""
    while True:
        try:
            return _Puller(producer, is_wanted, reduction).pull()
        except _NeedsSplit as need:
            reduction = reduction.refine(need.args[0])


class _NeedsSplit(Exception):
    """Start again on a finer box."""


@dataclass
class _Puller:
    """Replaces the loads of one reduction by the ops that made what they read."""

    producer: Callable[[Value], Op | None]
    is_wanted: Callable[[Value, bool], bool]
    reduction: Form
    sizes: tuple[int, ...] = ()  # of the box that the region at hand runs over
    room: int = 0
    seen: dict[tuple[Value, View], Value] = field(default_factory=dict)

    def pull(self) -> Form:
        return self.reduction.with_readers(self._region)

    def _region(self, region: Region, sizes: tuple[int, ...], axes: Sequence[int]) -> Region:
        self.sizes = sizes
        self.room, self.seen = _MOST_OPS - sum(map(is_elementwise, region.ops)), {}
        return rewrite_region(
            region, lambda op, b: [self._read(b, op.operands[0], View.of(op), axes)] if op.name == LOAD else None
        )

    def _read(self, builder: Builder, source: Value, view: View, axes: Sequence[int]) -> Value:
        if (source, view) not in self.seen:
            self.seen[source, view] = self._compute(builder, source, view, axes)
        return self.seen[source, view]

    def _compute(self, builder: Builder, source: Value, view: View, axes: Sequence[int]) -> Value:
        sizes, op = self.sizes, self.producer(source)
        for _ in range(_LONGEST_CHAIN):
            layout = op and layout_of(op)
            composed = layout and compose(layout, source.shape, view, sizes)
            self._split_for(composed)
            if op is None or not isinstance(composed, View):
                break
            if not op.operands:
                wide = I32 if source.tensor.size < 2**31 else I64
                counter = source.element if source.element.kind in Kind.INTEGER else wide
                return builder.convert(composed.index(builder, counter), source.element)
            source, view, op = op.operands[0], composed, self.producer(op.operands[0])
        if op is not None and is_splat(op):
            return builder.literal(Dense(scalar(source.element), op.attributes["value"].data))
        if op is None or self.room <= 0 or not (is_fusable(op) or _is_loop(op)):
            return view.load(builder, source)
        if not self.is_wanted(source, self._is_repeated(op, view, axes)):
            return view.load(builder, source)
        if op.name == REDUCTION:
            return self._inline(builder, op, view, axes)
        if sum(self._is_lost(value, view) for value in op.operands) > 1:
            return view.load(builder, source)
        self.room -= 1
        still = View(0, (0,) * len(sizes))
        operands = [self._read(builder, value, view if value.shape else still, axes) for value in op.operands]
        return builder.op(op.name, operands, [scalar(source.element)], op.attributes)[0]

    def _is_lost(self, source: Value, view: View) -> bool:
        """Whether `source` is a broadcast that the view cannot follow, and that would therefore be stored."""
        op = self.producer(source)
        layout = op and op.name == "stablehlo.broadcast_in_dim" and layout_of(op)
        return isinstance(layout, View) and compose(layout, source.shape, view, self.sizes) is None

    def _is_repeated(self, op: Op, view: View, axes: Sequence[int]) -> bool:
        """The few products that have an element of a wide matrix share it. In a narrow one each computes it again."""
        reads = math.prod(self.sizes[axis] for axis in axes if not view.strides[axis])
        if not (isinstance(self.reduction, Reduction) and self.reduction.is_contraction):
            return reads > 1
        length = self.reduction.length
        is_wide = min(length, math.prod(self.sizes) // (reads * length)) >= _WIDE
        return interleaves(view, self.sizes) or reads > (FEW_USES if is_wide or op.name in _LIGHT else 1)

    def _split_for(self, composed: object) -> None:
        if isinstance(composed, Split) and len(self.sizes) < _MOST_AXES and self.reduction.can_refine(composed.sizes):
            raise _NeedsSplit(composed.sizes)

    def _inline(self, builder: Builder, loop: Op, view: View, axes: Sequence[int]) -> Value:
        """An element of what a loop with no stage emits."""
        sizes, (emit,), views = self.sizes, loop.regions, {}
        for op in (op for op in emit.ops if op.name in (LOAD, INDEX)):
            composed = compose(View.of(op), loop.attributes["sizes"], view, sizes)
            self._split_for(composed)
            if not isinstance(composed, View):
                return view.load(builder, loop.result)
            views[op] = composed
        self.room -= sum(map(is_elementwise, emit.ops)) // 2  # it was made to be taken in, so leave room for more
        values: dict[Value, Value] = {}
        for op in emit.ops:
            if op.name == LOAD:
                values[op.result] = self._read(builder, op.operands[0], views[op], axes)
            elif op.name == INDEX:
                values[op.result] = views[op].read(builder, op)
            else:
                builder.clone(op, values)
        return values[emit.returns[0]]


def _is_loop(op: Op) -> bool:
    return op.name == REDUCTION and len(op.regions) == len(op.results) == 1 and suits_kernel(Reduction.of(op))


def stored_values(region: Region) -> set[Value]:
    """The values of the region itself that lie in memory anyway, or should, so that a reduction loads them."""
    stored, captured = set(region.returns), set[Value]()
    fusable, layouts = set(filter(is_fusable, region.ops)), set(filter(is_layout, region.ops))
    for op in reversed(region.ops):
        if op.name in FORMS or op in fusable:
            stored.update(op.operands if op.name in FORMS else ())
            continue
        captured.update(op.operands if op in layouts and op.result in captured else op.uses()[len(op.operands) :])
        # An op that XLA does not fuse into needs the whole tensor. So does a layout, unless it takes only a part.
        if op not in layouts or (op.result in stored and op.result.tensor.size >= operand_size(op)):
            stored.update(op.uses())
    return stored | captured | _costly(region, stored | captured, fusable, layouts)


def operand_size(op: Op) -> int:
    return max((value.tensor.size for value in op.operands), default=0)


def _costly(region: Region, stored: set[Value], fusable: set[Op], layouts: set[Op]) -> set[Value]:
    """Values with several users, which would each read or do far more to compute them again than to load them."""
    users = Counter(value for op in region.ops for value in set(op.uses()))
    reads: dict[Value, frozenset[Value]] = {}
    work: dict[Value, int] = {}
    costly = set()
    for op in region.ops:
        if (op in fusable or op in layouts) and op.result not in stored:
            leaves = frozenset().union(*[reads.get(value, [value]) for value in op.operands])
            steps = min((op in fusable) + sum([work.get(value, 0) for value in set(op.operands)]), _MOST_OPS)
            is_shared = users[op.result] > 1 and op in fusable
            reads_more = is_shared and sum(x.tensor.size for x in leaves) > _MOST_REREAD * op.result.tensor.size
            if len(leaves) > _MOST_OPS or reads_more or (is_shared and steps > _MOST_REPEATED_OPS):
                costly.add(op.result)
            else:
                reads[op.result], work[op.result] = leaves, steps
    return costly
