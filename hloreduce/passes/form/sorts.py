"""The `form-sorts` pass: a `sort` by keys in total orders becomes a `hloreduce.sort`."""

from __future__ import annotations

from collections.abc import Sequence

from hloreduce.ir.builder import Builder, build_region
from hloreduce.ir.nodes import Module, Op, Value
from hloreduce.ir.program import REVERSE
from hloreduce.ir.rewrite import Rewriter, prune, rewrite
from hloreduce.ir.sort import Sort
from hloreduce.ir.views import View
from hloreduce.passes.form.comparators import keys_of
from hloreduce.passes.form.selection import SORT, suits_selection
from hloreduce.passes.prepare.canonicalize import canonicalize


def form_sorts(module: Module) -> Module:
    if not any(op.name == SORT for op in module.walk()):
        return module
    flipped: dict[Value, Value] = {}

    def rule(op: Op, builder: Rewriter) -> Sequence[Value] | None:
        if op.name == REVERSE and op.operands[0] in flipped:
            return [flipped[op.operands[0]]]
        return _form(op, builder, flipped) if op.name == SORT and suits_selection(op) else None

    return canonicalize(rewrite(module, rule))


def _form(op: Op, builder: Rewriter, flipped: dict[Value, Value]) -> Sequence[Value] | None:
    """A `reverse` of all the operands or of all the results, which is how JAX sorts downward, joins the sort."""
    shape = op.operands[0].shape
    axis, keys = op.attributes.get("dimension", -1) % len(shape), keys_of(op)
    if keys is None:
        return None
    if shape[axis] == 1:
        return op.operands

    def flips(other: Op | None) -> bool:
        return other is not None and other.name == REVERSE and other.attributes["dimensions"] == (axis,)

    makers = [builder.producer(value) for value in op.operands]
    before = all(map(flips, makers))
    after = all(flips(user) for value in op.results for user in builder.users(value))
    inputs = [maker.operands[0] for maker in makers if maker] if before else op.operands
    wanted = [number for number, value in enumerate(op.results) if builder.users(value)] or [0]

    def map_(b: Builder) -> list[Value]:
        elements = [View.row_major(shape).load(b, x) for x in inputs]
        return [*(b.inline(key.function, elements)[0] for key in keys), *(elements[number] for number in wanted)]

    directions = tuple(-key.direction if after else key.direction for key in keys)
    types = tuple(op.results[number].tensor for number in wanted)
    sort = Sort(shape, axis, directions, prune(build_region((), map_, op.location)), types, reverse=before != after)
    results = dict(zip(wanted, sort.build(builder), strict=True))
    for number, value in results.items() if after else ():
        (results[number],) = builder.op(REVERSE, [value], [value.type], {"dimensions": (axis,)})
        flipped[results[number]] = value
    return [results.get(number, value) for number, value in enumerate(op.operands)]
