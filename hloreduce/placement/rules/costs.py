"""The cost model: where a CPU kernel would make a program slower than XLA alone makes it.

A kernel is the default. It loses through its call, where reductions are tiny and many or in a loop; by stopping XLA
from compiling a small loop as one function; and by making XLA store a product that it would reduce as it goes.

Times are in nanoseconds, and `python -m tools.costs` measures them. They do not follow the machine, so a program is
placed alike everywhere.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from hloreduce.ir.layouts import layout_of
from hloreduce.ir.nodes import Module, Op, Region, Value
from hloreduce.ir.ops import LEAST_FOR_YNNPACK, OPS, is_elementwise, is_static
from hloreduce.ir.products import FRESH_BYTES, Product
from hloreduce.ir.reduction import REDUCTION
from hloreduce.ir.rewrite import users
from hloreduce.ir.symbols import reachable
from hloreduce.ir.types import Kind
from hloreduce.passes import LEFT_TO_XLA
from hloreduce.passes.form.products import is_memory_bound
from hloreduce.passes.fuse.unroll import is_thin
from hloreduce.passes.laws.analysis import monoid_name
from hloreduce.placement.relatives import REDUCTIONS
from hloreduce.placement.rules.reasons import Reason, Rule
from hloreduce.placement.target import Target

CALL = 250.0  # a kernel's call, and the fusion that it cuts
BUSY_CALL = 8000.0  # the same in a loop of many fusions, where XLA stores more and hands it from thread to thread
DISPATCH = 40.0  # each of XLA's own fusions, in a loop that is not compiled whole
#: For each point. XLA hands a long sum to a library that is as fast as a kernel.
KERNEL, LIBRARY_SUM, SUM, OTHER = 0.13, 0.15, 0.5, 1.0
#: What XLA adds to that for each function before the reduction. It has no vector form for some.
FUNCTION, SCALAR_FUNCTION = 0.3, 10.0
#: For each byte written and read back. A large buffer comes as fresh pages at each call.
STORED, STORED_FRESH = 0.03, 0.8

_MOST_IN_SEQUENCE = 8  # XLA runs no more fusions than this one after another, on one thread
WHOLE_LOOP_BYTES = 1024  # XLA's own limit, on all that a turn touches
#: Outside a loop a smaller loss, such as 16 calls, hides behind JAX's dispatch.
_TOLERATED = 16 * CALL
_TOLERATED_FOR_A_PRODUCT = 30_000
_LONGEST_CHAIN = 16
_FUNCTIONS = {
    **dict.fromkeys(("exponential", "exponential_minus_one", "log", "log_plus_one", "logistic", "tanh"), FUNCTION),
    **dict.fromkeys(("sine", "cosine"), FUNCTION),  # JAX 0.12 has vector code for them, though 0.10.2 has none
    **dict.fromkeys(("tan", "atan2", "power", "cbrt"), SCALAR_FUNCTION),
}


def slower_as_kernels(module: Module, target: Target) -> Iterator[tuple[Op, Reason]]:
    producers = {result: op for op in module.walk() for result in op.results}
    found = _fused_with_products(module)
    loops = [op for op in module.walk() if op.name == "stablehlo.while"]
    turns = [[*op.regions, *(function.body for function in reachable(module, op.regions))] for op in loops]
    for regions, is_loop in [*(([f.body], False) for f in module.functions), *((each, True) for each in turns)]:
        ops = [op for region in regions for op in _outside_loops(region)]
        reductions = [op for op in ops if _is_open(op) and op not in found]
        fusions = _fusions(regions[1], ops) if is_loop and reductions else []
        is_whole = _is_compiled_whole(fusions)
        call = BUSY_CALL if len(fusions) - len(reductions) > _MOST_IN_SEQUENCE and not is_whole else CALL
        gains = {op: _saved(op, producers) - call for op in reductions}
        if sum(gains.values()) - is_whole * len(fusions) * DISPATCH < (0 if is_loop else -_TOLERATED):
            rule = Rule.WHOLE_LOOP if is_whole else Rule.SMALL
            found |= {op: rule for op, gain in gains.items() if is_whole or gain < 0}
    return ((op, Reason(rule)) for op, rule in found.items())


def _saved(op: Op, producers: Mapping[Value, Op]) -> float:
    """The time that a kernel saves, but for its call."""
    if op.name == REDUCTION:
        return math.prod(op.attributes["sizes"]) * (OTHER - KERNEL)
    terms = op.operands[-1 if op.name == "stablehlo.scatter" else 0]
    rate = OTHER
    if _is_sum(op):
        row = math.prod(terms.shape[axis] for axis in range(-len(op.attributes["dimensions"]), 0))
        is_by_rows = min(op.attributes["dimensions"], default=0) + len(op.attributes["dimensions"]) == len(terms.shape)
        rate = LIBRARY_SUM if terms.tensor.size >= LEAST_FOR_YNNPACK and is_by_rows and row >= 64 else SUM
    elif "window_dimensions" in op.attributes:  # XLA reads each window whole, and a long scan in runs of 16
        reads = op.results[0].tensor.size * math.prod(op.attributes["window_dimensions"]) / max(1, terms.tensor.size)
        rate = max(OTHER, SUM * min(reads, 16))
    rate += sum(_FUNCTIONS.get(each.name.partition(".")[2], 0) for each in fused_before(terms, producers))
    return terms.tensor.size * (rate - KERNEL)


def fused_before(value: Value, producers: Mapping[Value, Op]) -> list[Op]:
    """Some of the elementwise ops that make `value`, at its own size."""
    found, waiting = list[Op](), [value]
    while waiting and len(found) < _LONGEST_CHAIN:
        op = producers.get(waiting.pop(0))
        if op and op not in found and _moves(op) and op.result.tensor.size == value.tensor.size:
            found.append(op)
            waiting += op.operands
    return found


def _outside_loops(region: Region) -> Iterator[Op]:
    """The ops that run at most once each time that the region does."""
    for op in region.ops:
        yield op
        for inner in op.regions if op.name in ("stablehlo.if", "stablehlo.case") else ():
            yield from _outside_loops(inner)


def _fusions(body: Region, ops: Sequence[Op]) -> list[Op]:
    """Roughly, the ops of a turn that end one of XLA's fusions."""
    returned, idle = set(body.returns), ("stablehlo.constant", "stablehlo.while")
    return [op for op in ops if (op.result in returned if _moves(op) else op.name not in idle)]


def _is_compiled_whole(fusions: Sequence[Op]) -> bool:
    """Whether XLA may compile a loop with these as one function."""
    if not fusions or any(
        op.name in ("stablehlo.custom_call", "stablehlo.sort") or not is_static(op) for op in fusions
    ):
        return False
    written = (op.operands[1:2] if op.name == "stablehlo.dynamic_update_slice" else op.results for op in fusions)
    return sum(value.tensor.nbytes for values in written for value in values) <= WHOLE_LOOP_BYTES


def _fused_with_products(module: Module) -> dict[Op, Rule]:
    """The sums that take all of a product, by arithmetic that XLA's library has."""
    in_xla = (
        op for op in module.walk() if Product.of(op) and (LEFT_TO_XLA in op.attributes or not is_memory_bound(op))
    )
    products = [op for op in in_xla if not is_thin(op) and _loses_by_storing(op.result)]
    if not products:
        return {}
    used, ops = users(module), list(module.walk())
    # The axes along which all of a value ends up summed. None stands for any other end.
    ends: dict[Value, set[tuple[int, ...] | None]] = defaultdict(set)
    for value in (value for op in reversed(ops) for value in op.results):
        for user in used[value]:
            own = {user.attributes["dimensions"] if _is_sum(user) else None}
            ends[value] |= ends[user.result] if _moves(user) and _is_like(user.result, value) else own
    found: dict[Op, Rule] = {}
    summed = {op.result for op in products if len(ends[op.result]) == 1 and None not in ends[op.result]}
    for op in (op for op in ops if not summed.isdisjoint(op.operands)):
        if _is_sum(op):
            found[op] = Rule.PRODUCT
        else:
            summed.update(op.results)
    return found


def _loses_by_storing(value: Value) -> bool:
    nbytes = value.tensor.nbytes
    loss = nbytes * (STORED_FRESH if nbytes >= FRESH_BYTES else STORED) - value.tensor.size * (LIBRARY_SUM - KERNEL)
    return value.element.kind is Kind.FLOAT and loss > _TOLERATED_FOR_A_PRODUCT


def _is_like(result: Value, operand: Value) -> bool:
    return result.element.kind is Kind.FLOAT and result.tensor.size == operand.tensor.size


def _is_open(op: Op) -> bool:
    return op.name in REDUCTIONS and LEFT_TO_XLA not in op.attributes and is_static(op)


def _is_sum(op: Op) -> bool:
    is_float = op.name == "stablehlo.reduce" and _is_open(op) and op.results[0].element.kind is Kind.FLOAT
    return is_float and monoid_name(op.regions[0]) == "add"


def _moves(op: Op) -> bool:
    return op.name in OPS and is_static(op) and (is_elementwise(op) or layout_of(op) is not None)
