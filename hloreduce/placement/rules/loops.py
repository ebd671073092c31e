"""Which loops stay XLA's, though there is code for them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence

from hloreduce.codegen.cpu.loops import Unrolled
from hloreduce.ir.nodes import Module, Op, Region, Value
from hloreduce.ir.ops import is_elementwise, rounds
from hloreduce.ir.products import PRODUCT, Product
from hloreduce.ir.program import WHILE, changing
from hloreduce.ir.tensors import LEFT_TO_XLA, scalar_constant
from hloreduce.ir.types import Kind
from hloreduce.passes.fuse.computations import computations_within
from hloreduce.placement.relatives import REDUCTIONS, RELATIVES
from hloreduce.placement.rules.costs import WHOLE_LOOP_BYTES

_FEWEST_TURNS = 16  # a shorter loop gains less than its call costs, and the fusions that it cuts
#: The code may be so long, and so much longer for each op, before we compile for longer than XLA does.
_INSTRUCTIONS, _INSTRUCTIONS_FOR_AN_OP = 1100, 8
_MOST_COPIED = 4096  # elements in a turn, which XLA might update in place by running ops in another order
_LANES = 16
_INDEXING = [f"stablehlo.{name}" for name in ("dynamic_slice", "gather", "dynamic_update_slice", "scatter")]
_INSTRUCTIONS_FOR_AN_INDEX = 20  # with fewer, a turn does little but gather or scatter, as XLA's own loops do
#: XLA's vector code for these takes fewer cycles from operand to result. It multiplies where we divide.
_QUICKER_IN_XLA = frozenset(
    f"stablehlo.{name}"
    for name in ("divide", "tanh", "logistic", "exponential", "exponential_minus_one", "log", "log_plus_one", "rsqrt")
)


def _ops_of(loop: Op) -> list[Op]:
    return list(Region((), (loop,), ()).walk())


def free_of_xla(loops: Sequence[Op], module: Module, picked: Collection[Op]) -> Iterator[Op]:
    """The loops with no function that must have XLA's bits, and no value that XLA also computes where one picks."""
    picks = loops and any(op.name in REDUCTIONS + RELATIVES and not _sums(op) for op in module.walk())
    computed = {op: found for f in module.functions if picks for op, found in computations_within(f.body).items()}
    everywhere = Counter(number for found in computed.values() for number in found)
    for loop in loops:
        ops = _ops_of(loop)
        inside = Counter(number for op in ops for number in computed.get(op, ()))
        if not any(op in picked for op in ops) and all(everywhere[each] == inside[each] for each in inside):
            yield loop


def _sums(op: Op) -> bool:
    return any(rounds(inner) for region in op.regions for inner in region.ops)


def may_pay(loop: Op, producers: Mapping[Value, Op]) -> bool:
    """What can be told before any code is written."""
    turns, ops = most_turns(loop, producers), _ops_of(loop)
    counts = not any(x.element.kind is Kind.FLOAT for op in loop.regions[0].ops for x in op.operands)
    if counts and turns is not None and turns < _FEWEST_TURNS:
        return False
    if any(LEFT_TO_XLA in op.attributes or (op.name == WHILE and _suits_xla(op, op is loop)) for op in ops):
        return False
    return sum(map(_points, ops)) // _LANES <= _most_instructions(ops)


def pays(loop: Op, code: Unrolled) -> bool:
    fewest = code.indices * _INSTRUCTIONS_FOR_AN_INDEX
    return code.copied <= _MOST_COPIED and fewest <= code.instructions <= _most_instructions(_ops_of(loop))


def _suits_xla(loop: Op, is_outermost: bool) -> bool:
    """Whether XLA compiles the loop as one function, in which a turn would wait less for the one before than ours."""
    body, ops = loop.regions[1], [op for op in loop.regions[1].walk() if op.operands]
    carries = [body.arguments[place] for place in changing(loop)]
    indexed = {op.operands[0] for op in ops if op.name in _INDEXING}
    touched = [value for value in carries if value not in indexed]
    for op in ops:
        is_read_whole = op.name in ("stablehlo.reduce", PRODUCT)
        touched += op.operands if is_read_whole else op.results if op.name in _INDEXING[:2] else ()
    if sum(value.tensor.nbytes for value in touched if value.shape) > WHOLE_LOOP_BYTES:
        return False
    if any(op.name in _QUICKER_IN_XLA and rounds(op) for op in ops):
        return True
    points = list(filter(None, map(_points, ops)))
    if sum(points) >= 2 * len(points) or any(op.name == WHILE for op in ops):
        return False
    # On scalars the code is the same, but that XLA contracts a product and a sum.
    waiting = {value for value in carries if value.element.kind is Kind.FLOAT}
    waiting.update(value for op in ops if not waiting.isdisjoint(op.operands) for value in op.results)
    return is_outermost or any(op.name == "stablehlo.multiply" and op.result in waiting for op in ops)


def _most_instructions(ops: Collection[Op]) -> int:
    return _INSTRUCTIONS + _INSTRUCTIONS_FOR_AN_OP * len(ops)


def _points(op: Op) -> int:
    """How many elements it computes with."""
    if product := Product.of(op):
        return op.result.tensor.size * product.depth
    return op.operands[0].tensor.size if is_elementwise(op) or op.name == "stablehlo.reduce" else 0


def most_turns(loop: Op, producers: Mapping[Value, Op]) -> float | None:
    """How far apart the constants are that the condition compares at the start, which a counter takes to meet."""
    condition = loop.regions[0]
    compare, first = producers.get(condition.returns[0]), dict(zip(condition.arguments, loop.operands, strict=True))
    if compare is None or compare.name != "stablehlo.compare":
        return None
    left, right = (scalar_constant(producers.get(first.get(value, value))) for value in compare.operands)
    return None if left is None or right is None else float(abs(left.array.item() - right.array.item()))
