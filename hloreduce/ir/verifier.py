"""The verifier: the structure of a module, and the constraints on each owned op.

A label such as [transpose_c2] is the number of the constraint in the StableHLO specification.
"""

from __future__ import annotations

import graphlib
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from hloreduce.ir import limits
from hloreduce.ir.attributes import ArrayAttr, Dense, Elided, Number, Symbol, symbols_in
from hloreduce.ir.check_ops import KEYS, Check
from hloreduce.ir.constraints import alike, compatible, expect_result, listed, refusal
from hloreduce.ir.diagnostics import Error, Errors, suggestion
from hloreduce.ir.forms import FORMS
from hloreduce.ir.indexing import LOOKUP
from hloreduce.ir.named_op import NamedReduction
from hloreduce.ir.nodes import Function, Module, Op, Region, Value
from hloreduce.ir.ops import OPS, OpDef
from hloreduce.ir.padding import PADDED_LOAD
from hloreduce.ir.program import PROGRAM, verify_program
from hloreduce.ir.records import RECORDS
from hloreduce.ir.reduction import REDUCTION
from hloreduce.ir.segments import SEGMENTS
from hloreduce.ir.selection import SELECTION
from hloreduce.ir.sort import SORT
from hloreduce.ir.types import (
    DYNAMIC,
    ELEMENT_TYPES,
    I1,
    I32,
    Kind,
    QuantizedType,
    TensorType,
    TupleType,
    Type,
)
from hloreduce.ir.verifier_indexing import verify_gather, verify_scatter, verify_select_and_scatter
from hloreduce.ir.verifier_moves import (
    verify_concatenate,
    verify_dynamic_slice,
    verify_dynamic_update_slice,
    verify_pad,
    verify_sort,
)
from hloreduce.ir.verifier_products import verify_convolution, verify_dot_general
from hloreduce.ir.verifier_quantized import verify_quantized
from hloreduce.ir.verifier_reductions import verify_reduce, verify_reduce_window, verify_reduction
from hloreduce.ir.verifier_walks import verify_segments, verify_selection, verify_sort_form
from hloreduce.ir.views import INDEX, LOAD

_ATTRIBUTE_KINDS = {
    bool: "true or false",
    int: "an i64",
    str: "a string",
    tuple: "a list such as array<i64: 0, 1>",
    Dense: "a dense literal",
    Symbol: "a symbol such as @name",
    ArrayAttr: "a list in square brackets",
    **{record: f"a #stablehlo.{mnemonic}<...>" for mnemonic, record in RECORDS.items()},
}
_ON_ANY_TYPES = {
    "func.call",
    *(f"stablehlo.{name}" for name in ("custom_call", "optimization_barrier", "tuple", "get_tuple_element")),
}
_WITH_REGIONS = {
    *FORMS,
    PROGRAM,
    *(f"stablehlo.{name}" for name in ("reduce", "reduce_window", "scatter", "select_and_scatter", "sort")),
}


def verify(module: Module) -> None:
    """Raise `Error` at the first fault of each function. Of a foreign op, only the values and symbols are checked."""
    with Errors() as errors:
        sound_part(module, errors)


def sound_part(module: Module, errors: Errors) -> Module:
    """`module` without the functions that have a fault, each of which is added to `errors`."""
    functions: dict[str, Function] = {}
    checked: set[Type] = set()

    def verified(function: Function) -> Function:
        if functions.setdefault(function.name, function) is not function:
            raise Error(f"@{function.name} is defined twice", function.location)
        for attributes in (*function.argument_attributes, *function.result_attributes):
            _verify_prefixed(attributes, function)
        _verify_region(function.body, set(), set(), checked, function)
        return function

    _verify_prefixed(module.attributes.keys() - {"sym_visibility"}, module)
    sound = errors.map(verified, module.functions)
    if not errors.found:  # otherwise a callee may be missing only for a fault of its own
        _verify_calls(functions, {op.attributes.get("sym_name") for op in module.declarations})
    return replace(module, functions=tuple(sound))


def _verify_prefixed(names: Iterable[str], owner: Module | Function) -> None:
    for name in sorted(names):
        if "." not in name:
            raise Error(f"attribute '{name}' needs a dialect's prefix here, as in 'user.{name}'", owner.location)


def _verify_region(
    region: Region, visible: set[Value], defined: set[Value], checked: set[Type], parent: Function | Op
) -> None:
    def define(values: tuple[Value, ...], owner: Function | Op) -> None:
        for value in values:
            if value in defined:
                raise Error(f"a value of '{owner.name}' is defined twice", owner.location)
            if value.type not in checked:
                _verify_type(value.type, owner)
                checked.add(value.type)
            defined.add(value)
            visible.add(value)

    define(region.arguments, parent)
    for op in region.ops:
        if not visible.issuperset(op.operands):
            raise Error(f"an operand of '{op.name}' is not defined before it", op.location)
        if op.name in (LOAD, INDEX, LOOKUP, PADDED_LOAD) and (isinstance(parent, Function) or parent.name not in FORMS):
            raise Error(f"'{op.name}' must stand directly in a region of '{REDUCTION}'", op.location)
        for inner in op.regions:
            _verify_region(inner, visible, defined, checked, op)
        define(op.results, op)
        if op.name in OPS:
            _verify_op(op, OPS[op.name])
        elif op.name == "stablehlo.all_to_all":
            _verify_groups(op)
    if not visible.issuperset(region.returns):
        raise Error("a value that is returned here is not defined before it", region.return_location)
    visible.difference_update(region.arguments, *(op.results for op in region.ops))


def _verify_type(type_: Type, owner: Function | Op) -> None:
    if isinstance(type_, TupleType):
        for member in type_.members:
            _verify_type(member, owner)
    elif isinstance(type_, TensorType):
        limits.check_tensor(type_, owner.location)
        element = type_.element
        if not isinstance(element, QuantizedType) or element.axis is None:
            return
        if not 0 <= element.axis < type_.rank or type_.shape[element.axis] not in (DYNAMIC, len(element.scales)):
            raise Error(f"{type_} needs one scale for each index along axis {element.axis}", owner.location)


def _verify_calls(functions: dict[str, Function], declared: set[object]) -> None:
    """Callees exist and have the right type, none calls itself, and calls do not nest past the limit."""

    def references(region: Region, depth: int) -> Iterator[tuple[Op, str | None, int]]:
        for op in region.ops:
            for name in symbols_in(op.attributes) if op.attributes else ():
                if name in functions:
                    yield op, name, depth
                elif name not in declared or op.name == "func.call":
                    raise Error(f"the module has no function '{name}'{suggestion(name, functions)}", op.location)
            for inner in op.regions:
                yield op, None, depth + 1
                yield from references(inner, depth + 1)

    calls = {name: list(references(function.body, 1)) for name, function in functions.items()}
    graph = {name: [callee for _, callee, _ in each if callee is not None] for name, each in calls.items()}
    try:
        order = list(graphlib.TopologicalSorter(graph).static_order())
    except graphlib.CycleError as error:
        cycle = error.args[1][::-1]
        call = next(op for op, callee, _ in calls[cycle[0]] if callee == cycle[1])
        path = " calls ".join(f"@{name}" for name in cycle[:10]) + (" ..." if len(cycle) > 10 else "")
        raise Error(f"recursion is not supported: {path}", call.location) from None
    depths: dict[str | None, int] = {None: 0}
    for name in order:
        depths[name] = 1
        for op, callee, depth in calls[name]:
            depths[name] = max(depths[name], depth + depths[callee])
            if depths[name] > limits.MAX_CALL_DEPTH:
                raise Error(f"calls and regions nest past the limit of {limits.MAX_CALL_DEPTH} levels", op.location)
            if op.name == "func.call":
                body = functions[op.attributes["callee"].name].body
                expected, found = (
                    (listed(body.arguments), listed(body.returns)),
                    (listed(op.operands), listed(op.results)),
                )
                if found != expected:
                    message = f"@{callee} has type {' -> '.join(expected)}, but is called as {' -> '.join(found)}"
                    raise Error(message, op.location)


def _verify_op(op: Op, row: OpDef) -> None:
    if row.arity is not None and len(op.operands) != row.arity:
        raise refusal(op, f"takes {row.arity} operand{'s' * (row.arity != 1)}, but has {len(op.operands)}")
    if (row.arity is not None or op.name == "stablehlo.tuple") and op.name != REDUCTION and len(op.results) != 1:
        raise refusal(op, f"has one result, not {len(op.results)}")
    if op.regions and op.name not in _WITH_REGIONS:
        raise refusal(op, "has no regions")
    for name, kind in (*row.required.items(), *row.optional.items()):
        if name in op.attributes and type(op.attributes[name]) not in (kind, Elided if kind is Dense else kind):
            raise refusal(op, f"needs {_ATTRIBUTE_KINDS.get(kind, kind.__name__)} as its '{name}'")
        if name in row.required and name not in op.attributes:
            near = suggestion(name, op.attributes).replace("did you mean", "is it misspelt as")
            raise refusal(op, f"needs the attribute '{name}'{near}")
    if op.name not in _ON_ANY_TYPES:
        for value in (*op.operands, *op.results):
            if not isinstance(value.type, TensorType):
                raise refusal(op, f"works on tensors, not on {value.type}")
        for value in op.operands:
            if value.element.kind not in row.kinds:
                raise refusal(op, f"is not defined on elements of type {value.element}")
    if rule := _RULES.get(op.name, _elementwise if row.elementwise else None):
        rule(op)
    verify_quantized(op)


def _verify_groups(op: Op) -> None:
    """jaxlib's verifier divides by the number of groups."""
    groups = op.attributes.get("replica_groups")
    if isinstance(groups, Dense) and not groups.type.size:
        raise refusal(op, "needs groups of split_count devices, and has none [all_to_all_c8]")


def _elementwise(op: Op) -> None:
    name, operands, result = op.name.partition(".")[2], op.operands, op.result
    if name == "select" and operands[0].element != I1:
        raise refusal(op, f"needs a predicate of i1 elements, not {operands[0].type}")
    model = operands[1 if name in ("select", "clamp") else 0]
    for i, operand in enumerate(operands):
        may_be_scalar = (name, i) in (("select", 0), ("clamp", 0), ("clamp", 2))
        same_shape = compatible(operand.shape, model.shape) or (may_be_scalar and not operand.shape)
        if not same_shape or not (alike(operand.element, model.element) or (name, i) == ("select", 0)):
            raise refusal(op, f"needs operands of one type, but has {operand.type} and {model.type}")
    element = model.element
    if name == "convert":
        element = result.element
    elif name in ("compare", "is_finite"):
        element = I1
    elif name in ("abs", "real", "imag") and element.kind is Kind.COMPLEX:
        element = ELEMENT_TYPES[f"f{element.bits // 2}"]
    elif name == "complex":
        if element.name not in ("f32", "f64"):
            raise refusal(op, f"is not defined on elements of type {element}")
        element = ELEMENT_TYPES[f"complex<{element}>"]
    elif name.startswith("uniform_"):
        element = element.expressed if isinstance(element, QuantizedType) else element
        if name == "uniform_quantize":
            if not isinstance(result.element, QuantizedType) or result.element.expressed != element:
                raise refusal(op, f"needs a quantized result that expresses {element} [uniform_quantize_c2]")
            element = result.element
    expect_result(op, TensorType(model.shape, element))


def _compare(op: Op) -> None:
    _elementwise(op)
    directions, kind = ("EQ", "NE", "GE", "GT", "LE", "LT"), op.operands[0].element.kind
    if op.attributes["comparison_direction"] not in directions:
        raise refusal(op, f"has direction '{op.attributes['comparison_direction']}'; expected {', '.join(directions)}")
    types = {Kind.BOOL: ["UNSIGNED"], Kind.UNSIGNED: ["UNSIGNED"], Kind.SIGNED: ["SIGNED"], Kind.COMPLEX: ["FLOAT"]}
    allowed = types.get(kind, ["FLOAT", "TOTALORDER"]) + ["SIGNED", "UNSIGNED"] * (kind is Kind.QUANTIZED)
    if (given := op.attributes.get("compare_type", "NOTYPE")) not in (*allowed, "NOTYPE"):
        raise refusal(op, f"on {op.operands[0].element} is {' or '.join(allowed)}, not {given} [compare_c3]")


def _bitcast(op: Op) -> None:
    narrow, wide = sorted((op.operands[0].tensor, op.result.tensor), key=lambda type_: type_.element.bits)
    ratio, remainder = divmod(wide.element.bits, narrow.element.bits)
    if remainder or not compatible(narrow.shape, wide.shape + (ratio,) * (ratio > 1)):
        raise refusal(op, f"cannot hold the bits of {op.operands[0].type} in {op.result.type} [bitcast_convert_c1]")
    if (narrow.element.kind is Kind.COMPLEX) != (wide.element.kind is Kind.COMPLEX):
        raise refusal(op, "cannot cast between complex and real types [bitcast_convert_c2]")


def _iota(op: Op) -> None:
    _static_result(op)
    if op.result.element == I1:
        raise refusal(op, "is not defined on elements of type i1")
    if not 0 <= op.attributes["iota_dimension"] < op.result.tensor.rank:
        raise refusal(op, f"has dimension {op.attributes['iota_dimension']}, which {op.result.type} lacks [iota_c1]")


def _expect_moved(op: Op, shape: tuple[int, ...], label: str) -> None:
    """The result of an op that only moves elements, which cannot change what a quantized code stands for."""
    element = op.operands[0].element
    expect_result(op, TensorType(shape, element), label)
    if isinstance(element, QuantizedType) and element.axis is None and op.result.element != element:
        raise refusal(op, f"cannot turn {element} into {op.result.element} [{label}]")


def _static_result(op: Op) -> None:
    if not op.result.tensor.is_static:
        raise refusal(op, f"needs a result with known sizes, not {op.result.type}")


def _reshape(op: Op) -> None:
    source, result = op.operands[0].tensor, op.result.tensor
    _static_result(op)
    _expect_moved(op, result.shape, "reshape_c1")
    if source.is_static and source.size != result.size:
        raise refusal(op, f"turns {source.size} elements into {result.size} [reshape_c2]")


def _broadcast(op: Op) -> None:
    source, result, axes = op.operands[0].tensor, op.result.tensor, op.attributes["broadcast_dimensions"]
    _static_result(op)
    _expect_moved(op, result.shape, "broadcast_in_dim_c1")
    if len(axes) != source.rank:
        raise refusal(op, f"needs a dimension for each axis of {source}, but has {len(axes)} [broadcast_in_dim_c2]")
    if not all(0 <= axis < result.rank for axis in axes):
        raise refusal(op, f"has dimensions {list(axes)}, out of range for {result} [broadcast_in_dim_c3]")
    if len(set(axes)) != len(axes):
        raise refusal(op, f"repeats a dimension in {list(axes)} [broadcast_in_dim_c4]")
    for size, axis in zip(source.shape, axes, strict=True):
        if size not in (1, DYNAMIC, result.shape[axis]):
            raise refusal(op, f"cannot stretch a size of {size} to {result.shape[axis]} [broadcast_in_dim_c5]")


def _transpose(op: Op) -> None:
    source, axes = op.operands[0].tensor, op.attributes["permutation"]
    if sorted(axes) != list(range(source.rank)):
        raise refusal(op, f"needs a permutation of the axes of {source}, not {list(axes)} [transpose_c2]")
    _expect_moved(op, tuple(source.shape[axis] for axis in axes), "transpose_c3")


def _slice(op: Op) -> None:
    source = op.operands[0].tensor
    lists = [op.attributes[name] for name in ("start_indices", "limit_indices", "strides")]
    if any(len(each) != source.rank for each in lists):
        raise refusal(op, f"needs a start, a limit and a stride for each axis of {source} [slice_c2]")
    shape = []
    for size, start, limit, stride in zip(source.shape, *lists, strict=True):
        if not 0 <= start <= limit <= (math.inf if size == DYNAMIC else size):
            raise refusal(op, f"cannot take {start}:{limit} from an axis of size {size} [slice_c3]")
        if stride < 1:
            raise refusal(op, f"needs positive strides, not {stride} [slice_c4]")
        shape.append(len(range(start, limit, stride)))
    _expect_moved(op, tuple(shape), "slice_c5")


def _constant(op: Op) -> None:
    if op.attributes["value"].type != op.result.type:
        raise refusal(op, f"holds {op.attributes['value'].type}, but its result is {op.result.type} [constant_c1]")


def _barrier(op: Op) -> None:
    if listed(op.operands) != listed(op.results):
        raise refusal(op, f"gives {listed(op.operands)}, not {listed(op.results)} [optimization_barrier_c1]")


def _tuple_element(op: Op) -> None:
    source, index = op.operands[0].type, op.attributes.get("index")
    if not isinstance(source, TupleType) or not isinstance(index, Number) or index.element != I32:
        raise refusal(op, "needs a tuple, and an 'index' of type i32")
    if not 0 <= index.value < len(source.members):
        raise refusal(op, f"has index {index.value}, out of range for {source} [get_tuple_element_c1]")
    expect_result(op, source.members[int(index.value)], "get_tuple_element_c2")


def _custom_call(op: Op) -> None:
    check = Check.of(op)
    if check is None:
        return
    target = op.attributes["call_target_name"]
    types = [value.type for value in op.operands if isinstance(value.type, TensorType)]
    if (
        not len(types) == len(op.operands) == 2
        or not alike(*(t.element for t in types))
        or not compatible(*(t.shape for t in types))
    ):
        raise Error(f"@{target} compares two tensors of one type, not {listed(op.operands)}", op.location)
    if listed(op.results) not in ("()", "(tensor<i1>)" if target == "check.eq" else "()"):
        raise Error(f"@{target} does not return {listed(op.results)}", op.location)
    for name, key in KEYS.items():
        if type(getattr(check, name)) is not type(getattr(Check(""), name)):
            raise Error(f"'{key}' has the wrong type", op.location)
    if check.comparison not in ("value", "bits", "near", "ulp"):
        raise Error(f"'{KEYS['comparison']}' must be value, bits, near or ulp", op.location)


_RULES: dict[str, Callable[[Op], object]] = {
    "stablehlo.compare": _compare,
    "stablehlo.bitcast_convert": _bitcast,
    "stablehlo.constant": _constant,
    "stablehlo.iota": _iota,
    "stablehlo.reshape": _reshape,
    "stablehlo.broadcast_in_dim": _broadcast,
    "stablehlo.transpose": _transpose,
    "stablehlo.slice": _slice,
    "stablehlo.optimization_barrier": _barrier,
    "stablehlo.tuple": lambda op: expect_result(op, TupleType(tuple(v.type for v in op.operands)), "tuple_c1"),
    "stablehlo.get_tuple_element": _tuple_element,
    "stablehlo.custom_call": _custom_call,
    "stablehlo.reduce": verify_reduce,
    "stablehlo.reduce_window": verify_reduce_window,
    "stablehlo.concatenate": verify_concatenate,
    "stablehlo.pad": verify_pad,
    "stablehlo.dynamic_slice": verify_dynamic_slice,
    "stablehlo.dynamic_update_slice": verify_dynamic_update_slice,
    "stablehlo.sort": verify_sort,
    "stablehlo.gather": verify_gather,
    "stablehlo.scatter": verify_scatter,
    "stablehlo.select_and_scatter": verify_select_and_scatter,
    "stablehlo.dot_general": verify_dot_general,
    "stablehlo.convolution": verify_convolution,
    "hloreduce.reduce": NamedReduction.of,
    REDUCTION: verify_reduction,
    SEGMENTS: verify_segments,
    SELECTION: verify_selection,
    SORT: verify_sort_form,
    PROGRAM: verify_program,
}
