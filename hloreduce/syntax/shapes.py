"""Giving a program with dynamic shapes the sizes of one call, by jaxlib's shape refinement."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from hloreduce.ir.attributes import Attribute, Dense, Number
from hloreduce.ir.builder import Builder
from hloreduce.ir.check_ops import Check
from hloreduce.ir.constraints import compatible, listed
from hloreduce.ir.diagnostics import Error, Location
from hloreduce.ir.forms import FORMS
from hloreduce.ir.named_op import NamedReduction
from hloreduce.ir.nodes import Function, Module, Op, Value
from hloreduce.ir.rewrite import Rewriter, rewrite
from hloreduce.ir.symbols import isolate
from hloreduce.ir.types import DYNAMIC, I1, I32, I64, Array, TensorType, Type, scalar
from hloreduce.ir.verifier import verify
from hloreduce.syntax import jaxlib_bridge
from hloreduce.syntax.foreign import numbered_text, parse_generic
from hloreduce.syntax.resolve import resolve_module
from hloreduce.syntax.tuples import tensor_types

_DISGUISE = "hloreduce.disguised"


def refine_shapes(module: Module, name: str, argument_types: Sequence[Type], known: Mapping[int, Array]) -> Module:
    function = module.function(name)
    disguised: list[Op] = []
    others = [each for each in isolate(module, function).functions if each.name != name]
    if any(each.name == "main" for each in others):
        raise Error(f"@{name} has dynamic shapes and calls @main; rename @main", function.location)
    # jaxlib starts from @main.
    entry = replace(_with_static_arguments(function, argument_types, known), name="main", public=True)
    staged = replace(module, functions=(entry, *others))
    text, locate = numbered_text(rewrite(staged, lambda op, b: _disguise(op, b, disguised)))

    def refuse(message: str, line: int, column: int) -> Error:
        location = locate(line) if line else function.location
        return Error(f"cannot give @{name} the shapes {listed(argument_types)}: {message}", location)

    try:
        refined = jaxlib_bridge.refine(jaxlib_bridge.parse_module(text, refuse), refuse)
    except Error as error:
        if "expects static assert_what" not in error.message:
            raise
        return refine_shapes(rewrite(module, _assert_when_run), name, argument_types, known)
    start = function.location or Location("<module>", 1, 1)
    statements = parse_generic(refined, lambda place: (not place.column and locate(place.line)) or start)
    result = rewrite(resolve_module(statements, start), lambda op, b: _restore(op, b, disguised))
    functions = (replace(f, name=name, public=function.public) if f.name == "main" else f for f in result.functions)
    result = replace(result, functions=tuple(functions))
    verify(result)
    if any(op.name == "stablehlo.get_dimension_size" for op in staged.walk()):
        values = [*entry.body.arguments, *(value for op in result.walk() for value in op.results)]
        if any(size >= 2**31 for type_ in tensor_types(values) for size in type_.shape):
            raise refuse("the program reads its sizes as i32, which cannot hold one of these", 0, 0)
    return isolate(result, result.function(name))


def _assert_when_run(op: Op, builder: Rewriter) -> Sequence[Value] | None:
    """A shape assertion as a check, for a program that asserts more than follows from its shapes."""
    if op.attributes.get("call_target_name") != "shape_assertion":
        return None
    operands = *op.operands[:1], builder.constant(True, I1)
    return builder.op("stablehlo.custom_call", operands, (r.type for r in op.results), Check("value").attributes())


def _with_static_arguments(function: Function, types: Sequence[Type], known: Mapping[int, Array]) -> Function:
    builder, arguments, inner = Builder(function.location), [Value(type_) for type_ in types], []
    mismatch = f"@{function.name} takes {listed(function.body.arguments)}, not {listed(types)}"
    if len(arguments) != len(function.body.arguments):
        raise Error(mismatch, function.location)
    for i, (argument, declared) in enumerate(zip(arguments, function.body.arguments, strict=True)):
        value = builder.literal(Dense.of(known[i], argument.element)) if i in known else argument
        if value.type != declared.type:
            if value.element != declared.element or not compatible(value.shape, declared.shape):
                raise Error(mismatch, function.location)
            (value,) = builder.op("stablehlo.convert", [value], [declared.type])
        inner.append(value)
    return replace(function, body=builder.region(arguments, builder.inline(function.body, inner)))


def _disguise(op: Op, builder: Rewriter, disguised: list[Op]) -> Sequence[Value] | None:
    """One of our own reductions as a custom call, with the operands that tell jaxlib the shapes of its results."""
    if op.name not in ("hloreduce.reduce", *FORMS):
        return None
    operands = list(op.uses())
    attributes: dict[str, Attribute] = {"call_target_name": _DISGUISE, "hloreduce.n": Number(len(disguised), I32)}
    disguised.append(op)
    if op.results[0].tensor.is_static:
        return builder.op("stablehlo.custom_call", operands, (result.type for result in op.results), attributes)
    named, shape = NamedReduction.of(op), op.results[0].shape
    rank = named.input.tensor.rank
    keeps, axes = len(shape) == rank + len(named.leading), [0] * len(named.leading)
    sources = [named.operands.get("q", named.input)] * len(axes) + [named.input] * rank
    axes += [axis for axis in range(rank) if keeps or axis not in named.dimensions]
    sizes = [
        builder.op("stablehlo.get_dimension_size", [source], [scalar(I32)], {"dimension": axis})[0]
        if size == DYNAMIC
        else builder.constant(size, I32)
        for source, axis, size in zip(sources, axes, shape, strict=False)
    ]
    pieces = [builder.reshape(size, [1]) for size in sizes]
    operands.append(builder.concatenate(pieces))
    which = {"indices_of_shape_operands": Dense.splat(len(operands) - 1, TensorType((len(op.results),), I64))}
    return builder.op("stablehlo.custom_call", operands, (result.type for result in op.results), attributes | which)


def _restore(op: Op, builder: Rewriter, disguised: Sequence[Op]) -> Sequence[Value] | None:
    if op.attributes.get("call_target_name") != _DISGUISE:
        return None
    original = disguised[op.attributes["hloreduce.n"].value]
    return builder.clone(replace(original, results=op.results), dict(zip(original.uses(), op.operands, strict=False)))
