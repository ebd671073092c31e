"""Giving the entry of a module a signature that arrays can stand for: tensors in, tensors out."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from hloreduce.ir.builder import Builder
from hloreduce.ir.diagnostics import Error
from hloreduce.ir.nodes import Function, Module, Op, Value
from hloreduce.ir.symbols import entry_function, isolate, target_of, unused_name, with_function
from hloreduce.ir.types import TOKEN, TensorType
from hloreduce.syntax.tuples import leaves, pack, unpack


def flatten_signature(module: Module, platform_index: int | None = None) -> Module:
    """Give the entry one argument or result for each tensor in its tuples, and none for a token.

    `platform_index`, if given, becomes the constant value of the first argument.
    """
    function = entry_function(module)
    builder, body = Builder(function.location), function.body
    fixed = [] if platform_index is None else [builder.constant(platform_index, body.arguments[0].element)]
    types = [value.type for value in body.arguments[len(fixed) :]]
    for type_ in leaves([*types, *(value.type for value in body.returns)]):
        if not isinstance(type_, TensorType) and type_ != TOKEN:
            raise Error(f"'{function.name}' takes or returns {type_}, which no array can stand for", function.location)
    if fixed or not all(isinstance(value.type, TensorType) for value in body.arguments + body.returns):
        flat = [builder.op("stablehlo.after_all", (), [t])[0] if t == TOKEN else Value(t) for t in leaves(types)]
        results = unpack(builder, builder.inline(body, fixed + pack(builder, flat, types)))
        body = builder.region(*([value for value in values if value.type != TOKEN] for values in (flat, results)))
    return with_function(module, replace(function, body=body, argument_attributes=(), result_attributes=()))


def module_of_op(module: Module, op: Op) -> Module:
    """A module whose entry runs just `op`, on the distinct values of `op.uses()`."""
    builder = Builder(op.location)
    arguments = {value: Value(value.type) for value in op.uses()}
    values = dict(arguments)
    # XLA lets the region of a sort or a scatter capture constants, but not arguments.
    captured = set(op.uses()[len(op.operands) :])
    for other in module.walk() if captured else ():
        if other.name == "stablehlo.constant" and other.result in captured:
            builder.clone(other, values)
    results = builder.clone(op, values)
    body = builder.region(arguments.values(), results)
    return isolate(module, Function(unused_name(module, target_of(op)), body, location=op.location))


def takes_platform_index(function: Function) -> bool:
    """Whether `jax.export` made the function for several platforms, and the first argument chooses among them."""
    first = function.argument_attributes[0] if function.argument_attributes else {}
    return bool(first.get("jax.global_constant") == "_platform_index" or first.get("jax.platform_index"))


def lapack_platform(module: Module) -> int | None:
    """The platform index under which the module calls LAPACK, which must be the CPU's.

    JAX branches in two steps: one `case` maps the platform index to a constant, and a second branches on that.
    """
    for function in filter(takes_platform_index, module.functions):
        producers = function.body.producers()
        for op in function.body.walk():
            table = producers.get(op.operands[0]) if op.name == "stablehlo.case" else None
            if table is None or table.name != "stablehlo.case" or table.operands[0] is not function.body.arguments[0]:
                continue
            for index, row in enumerate(table.regions):
                constant = producers.get(row.returns[0])
                if constant is not None and constant.name == "stablehlo.constant":
                    taken = constant.attributes["value"].elements[0]
                    if any(calls_lapack(branch.walk()) for branch in op.regions[taken : taken + 1]):
                        return index
    return None


def calls_lapack(ops: Iterable[Op]) -> bool:
    return any(target_of(op).startswith("lapack_") for op in ops)
