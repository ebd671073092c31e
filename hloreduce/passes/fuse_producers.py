"""Producer fusion: a reduction computes the elements that it reads, so that no temporary holds them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from hloreduce.ir.attributes import Dense
from hloreduce.ir.builder import Builder
from hloreduce.ir.nodes import Module, Op, Region, Value
from hloreduce.ir.ops import Code, is_elementwise, kernel_code
from hloreduce.ir.reduction import LOAD, REDUCTION, Reduction, View
from hloreduce.ir.rewrite import Rewriter, rewrite_region
from hloreduce.ir.types import I32, I64, Kind, TensorType, scalar
from hloreduce.passes.analysis import monoid_name, split_parts
from hloreduce.passes.canonicalize import simplify
from hloreduce.passes.layouts import Split, compose, layout_of, refine

# A kernel holds many copies of its regions, and must compile quickly.
_MOST_OPS = 48
_MOST_AXES = 12
_LONGEST_CHAIN = 64

# What each user of a shared value may spend on computing it again. Two whole inputs allow for `x + residual`.
_MOST_REREAD = 2.5
_MOST_REPEATED_OPS = 20

_EXACT = frozenset(
    f"stablehlo.{name}"
    for name in ("maximum", "minimum", "select", "clamp", "abs", "negate", "sign", "floor", "ceil", "bitcast_convert")
)
_ROUNDED_ALIKE = frozenset(f"stablehlo.{name}" for name in ("add", "subtract", "multiply"))


def fuse_producers(module: Module) -> Module:
    return replace(module, functions=tuple(replace(f, body=_fuse(f.body)) for f in module.functions))


def is_fusable(op: Op) -> bool:
    """Whether a kernel computes the op a whole vector at a time."""
    return is_elementwise(op) and kernel_code(op) is Code.VECTOR and op.result.tensor.is_static


def suits_kernel(reduction: Reduction) -> bool:
    """Whether the reduction has a kernel to gain from fusion."""
    ops = [op for region in reduction.regions for op in region.ops]
    plain = all(kernel_code(op) is not Code.NONE for op in ops)
    return plain and 0 not in reduction.sizes


def _fuse(body: Region) -> Region:
    if not any(op.name == REDUCTION for op in body.walk()):
        return body
    stored = _stored_values(body)

    def rule(op: Op, rewriter: Rewriter) -> Sequence[Value] | None:
        if op.name != REDUCTION or not suits_kernel(reduction := Reduction.of(op)):
            return None
        while True:
            try:
                return _Puller(rewriter, stored, reduction).pull().build(rewriter)
            except _NeedsSplit as need:
                reduction = refine(reduction, need.args[0])

    return simplify(rewrite_region(body, rule))


class _NeedsSplit(Exception):
    """Start again on a finer box."""


@dataclass
class _Puller:
    """Replaces the loads of one reduction by the ops that made what they read."""

    outside: Rewriter
    stored: Collection[Value]
    reduction: Reduction
    room: int = 0
    seen: dict[tuple[Value, View], Value] = field(default_factory=dict)

    def pull(self) -> Reduction:
        every, kept = range(len(self.reduction.sizes)), self.reduction.kept
        stages = tuple(
            replace(stage, map=self._region(stage.map, every), finish=self._region(stage.finish, kept))
            for stage in self.reduction.stages
        )
        return replace(self.reduction, stages=stages)

    def _region(self, region: Region, axes: Sequence[int]) -> Region:
        self.room, self.seen = _MOST_OPS - sum(map(is_elementwise, region.ops)), {}
        return rewrite_region(
            region, lambda op, b: [self._read(b, op.operands[0], View.of(op), axes)] if op.name == LOAD else None
        )

    def _read(self, builder: Builder, source: Value, view: View, axes: Sequence[int]) -> Value:
        if (source, view) not in self.seen:
            self.seen[source, view] = self._compute(builder, source, view, axes)
        return self.seen[source, view]

    def _compute(self, builder: Builder, source: Value, view: View, axes: Sequence[int]) -> Value:
        sizes, op = self.reduction.sizes, self.outside.producer(source)
        for _ in range(_LONGEST_CHAIN):
            layout = op and layout_of(op)
            composed = layout and compose(layout, source.shape, view, sizes)
            if isinstance(composed, Split) and len(sizes) < _MOST_AXES:
                raise _NeedsSplit(composed.sizes)
            if op is None or not isinstance(composed, View):
                break
            if not op.operands:
                counter = (
                    source.element
                    if source.element.kind in Kind.INTEGER
                    else I32
                    if source.tensor.size < 2**31
                    else I64
                )
                return builder.convert(composed.index(builder, counter), source.element)
            source, view, op = op.operands[0], composed, self.outside.producer(op.operands[0])
        if op is not None and op.name == "stablehlo.constant" and op.attributes["value"].is_splat:
            return builder.literal(Dense(scalar(source.element), op.attributes["value"].data))
        # An element that many points read is better computed once, beforehand.
        is_repeated = any(sizes[axis] > 1 and not view.strides[axis] for axis in axes)
        if op is None or is_repeated or source in self.stored or self.room <= 0 or not is_fusable(op):
            return view.load(builder, source)
        self.room -= 1
        still = View(0, (0,) * len(sizes))
        operands = [self._read(builder, value, view if value.shape else still, axes) for value in op.operands]
        return builder.op(op.name, operands, [scalar(source.element)], op.attributes)[0]


def _stored_values(region: Region) -> set[Value]:
    """The results of fusable ops that a reduction should load all the same."""
    stored = set(region.returns)
    for op in reversed(region.ops):
        if op.name != REDUCTION and not is_fusable(op) and (layout_of(op) is None or op.result in stored):
            stored.update(op.uses())  # an op that XLA does not fuse into needs the whole tensor anyway
    stored |= _costly(region, stored)
    stored |= _unrepeatable(region, stored)
    for op in region.ops:
        for inner in op.regions if op.name != REDUCTION else ():
            stored |= _stored_values(inner)
    return stored


def _costly(region: Region, stored: Collection[Value]) -> set[Value]:
    """Values with several users, which would each read or do far more to compute them again than to load them."""
    users = Counter(value for op in region.ops for value in set(op.uses()))
    reads: dict[Value, frozenset[Value]] = {}
    work: Counter[Value] = Counter()
    costly = set()
    for op in region.ops:
        if (is_fusable(op) or layout_of(op)) and op.result not in stored:
            leaves = frozenset().union(*(reads.get(value, [value]) for value in op.operands))
            steps = min(is_fusable(op) + sum(work[value] for value in set(op.operands)), _MOST_OPS)
            reads_more = sum(value.tensor.size for value in leaves) > _MOST_REREAD * op.result.tensor.size
            is_shared = users[op.result] > 1 and is_fusable(op)
            if len(leaves) > _MOST_OPS or (is_shared and (reads_more or steps > _MOST_REPEATED_OPS)):
                costly.add(op.result)
            else:
                reads[op.result], work[op.result] = leaves, steps
    return costly


def _unrepeatable(region: Region, stored: Collection[Value]) -> set[Value]:
    """Values that XLA computes too, perhaps to other bits, and of which a reduction needs the very bits.

    The gradient of a maximum looks for the elements that equal it. It must not find none.
    """
    roundings: dict[Value, int] = {}
    movers = [op for op in region.ops if (is_fusable(op) or layout_of(op)) and op.result not in stored]
    for op in movers:
        roundings[op.result] = _roundings(op) + max((roundings.get(value, 0) for value in op.operands), default=0)
    found: set[Value] = set()
    chosen_from: set[Value] = set()
    in_xla = set(region.returns)
    for op in reversed(region.ops):
        if op.name == REDUCTION:
            chosen_from.update(
                value for s in Reduction.of(op).stages if not _sums(s.combine) for value in s.map.captures()
            )
        elif not op.results or op.results[0] not in roundings:
            in_xla.update(op.uses())
        elif op.result in in_xla and op.result in chosen_from and roundings[op.result] > 1 and is_fusable(op):
            found.add(op.result)
            in_xla.update(op.operands)
        else:
            for marked in (in_xla, chosen_from):
                marked.update(op.operands if op.result in marked else ())
    return found


def _roundings(op: Op) -> int:
    """0 if the op is exact, 1 if alone it rounds alike everywhere, and more otherwise. XLA contracts pairs."""
    type_ = op.result.type
    assert isinstance(type_, TensorType)
    if not is_elementwise(op) or op.name in _EXACT or type_.element.kind is not Kind.FLOAT:
        return 0
    if op.name == "stablehlo.convert" and op.operands[0].element.bits < type_.element.bits:
        return 0
    return 1 if op.name in _ROUNDED_ALIKE and type_.element.bits >= 32 else 2


def _sums(combine: Region) -> bool:
    parts = split_parts(combine)
    return all(monoid_name(p.combine) == "add" and p.combine.returns[0].element.kind is Kind.FLOAT for p in parts)
