"""Which loops stay XLA's, though there is code for them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from hloreduce.codegen.cpu.loops import Unrolled
from hloreduce.ir.nodes import Module, Op, Region, Value
from hloreduce.ir.ops import is_elementwise, rounds
from hloreduce.ir.products import PRODUCT, Product
from hloreduce.ir.program import WHILE, changing
from hloreduce.ir.tensors import LEFT_TO_XLA
from hloreduce.ir.types import Kind
from hloreduce.passes.fuse.computations import computations_within
from hloreduce.placement.flow import handed_on, most_turns, trace_back
from hloreduce.placement.relatives import REDUCTIONS, RELATIVES
from hloreduce.placement.rules.costs import WHOLE_LOOP_BYTES
from hloreduce.placement.rules.functions import FUNCTIONS

_FEWEST_TURNS = 16  # a shorter loop gains less than its call costs, and the fusions that it cuts
#: The code may be so long, and so much longer for each op, before we compile for longer than XLA does.
_INSTRUCTIONS, _INSTRUCTIONS_FOR_AN_OP = 1100, 8
_MOST_COPIED = 4096  # elements in a turn, which XLA might update in place by running ops in another order
_LANES = 16
_FEW = 4  # elements of a carry that XLA too keeps in a register
_MULTIPLYING = "stablehlo.multiply", PRODUCT
_SUMS = "stablehlo.reduce", PRODUCT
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


def returned_functions(loops: Sequence[Op], module: Module) -> Iterator[Op]:
    """The functions whose very values a JAX program returns, and which another program could compute again.

    It could not get the same operand from a float that goes from turn to turn, or from a sum.
    """
    results = {value: 1 for function in module.functions for value in function.body.returns}
    returned = trace_back(module, results, handed_on(module)) if loops else {}
    for ops in map(_ops_of, loops):
        own = [value for op in ops if op.name in _SUMS and rounds(op) for value in op.results]
        own += (op.regions[1].arguments[i] for op in ops if op.name == WHILE for i in changing(op))
        private = _made_from(filter(_is_float, own), ops)
        yield from (op for op in ops if op.name in FUNCTIONS and op.result in returned and op.result not in private)


def _sums(op: Op) -> bool:
    return any(rounds(inner) for region in op.regions for inner in region.ops)


def may_pay(loop: Op, producers: Mapping[Value, Op]) -> bool:
    """What can be told before any code is written."""
    turns, ops = most_turns(loop, producers), _ops_of(loop)
    counts = not any(_is_float(x) for op in loop.regions[0].ops for x in op.operands)
    if counts and turns is not None and turns < _FEWEST_TURNS:
        return False
    if any(LEFT_TO_XLA in op.attributes or (op.name == WHILE and _suits_xla(op, op is loop)) for op in ops):
        return False
    return sum(map(_points, ops)) // _LANES <= _most_instructions(ops)


def pays(loop: Op, code: Unrolled) -> bool:
    fewest = code.indices * _INSTRUCTIONS_FOR_AN_INDEX
    return code.copied <= _MOST_COPIED and fewest <= code.instructions <= _most_instructions(_ops_of(loop))


def _suits_xla(loop: Op, is_outermost: bool) -> bool:
    """Whether XLA compiles an innermost loop as one function, whose turns wait less for each other than ours would."""
    body, ops = loop.regions[1], [op for op in loop.regions[1].walk() if op.operands]
    indexed = {op.operands[0] for op in ops if op.name in _INDEXING}
    carries = {body.arguments[i]: body.returns[i] for i in changing(loop) if body.arguments[i] not in indexed}
    touched = list(carries)
    for op in ops:
        touched += op.operands if op.name in _SUMS else op.results if op.name in _INDEXING[:2] else ()
    if sum(x.tensor.nbytes for x in touched if x.shape) > WHOLE_LOOP_BYTES or any(op.name == WHILE for op in ops):
        return False
    sums = (value for op in ops if op.name in _SUMS for value in op.results)
    waits_for_a_sum = not _made_from(sums, ops).isdisjoint(x for x in carries.values() if _is_float(x))
    if not waits_for_a_sum and any(op.name in _QUICKER_IN_XLA and rounds(op) for op in ops):
        return True
    if any(x.tensor.size > _FEW for x in carries) or any(_points(op) > _FEW**2 for op in ops):
        return False
    # On a few numbers the code is the same, but that XLA contracts a product and a sum.
    waiting = _made_from(filter(_is_float, carries), ops)
    return is_outermost or any(op.name in _MULTIPLYING and op.result in waiting for op in ops)


def _made_from(values: Iterable[Value], ops: Sequence[Op]) -> set[Value]:
    found = set(values)
    for op in ops:
        found.update(() if found.isdisjoint(op.uses()) else op.results)
    return found


def _is_float(value: Value) -> bool:
    return value.element.kind is Kind.FLOAT


def _most_instructions(ops: Collection[Op]) -> int:
    return _INSTRUCTIONS + _INSTRUCTIONS_FOR_AN_OP * len(ops)


def _points(op: Op) -> int:
    """How many elements it computes with."""
    if product := Product.of(op):
        return op.result.tensor.size * product.depth
    return op.operands[0].tensor.size if is_elementwise(op) or op.name == "stablehlo.reduce" else 0
