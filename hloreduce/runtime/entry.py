"""Cutting one function out of a user's module, in a form that XLA can be handed: tensors in, tensors out."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from hloreduce.ir.attributes import Attributes, Dense, Number, symbols_in
from hloreduce.ir.builder import Builder
from hloreduce.ir.diagnostics import Error
from hloreduce.ir.nodes import Function, Module, Op, Region, Value
from hloreduce.ir.rewrite import Rewriter, rewrite
from hloreduce.ir.types import I32, TOKEN, TensorType, TupleType, Type

_HOST_OPS = ("stablehlo.infeed", "stablehlo.outfeed", "stablehlo.send", "stablehlo.recv")
_ANNOTATION_OPS = ("sdy.sharding_constraint", "sdy.reshard", "sdy.sharding_group", "sdy.propagation_barrier")
#: The calls with which programs older than `sdy.manual_computation` go from whole arrays to shards.
TO_SHARDS = ("SPMDFullToShardShape", "xla.sdy.GlobalToLocalShape")
_PER_DEVICE = (*TO_SHARDS, "sdy.manual_computation", "stablehlo.partition_id", "stablehlo.replica_id")
_SHAPE_OPS = frozenset(
    f"stablehlo.dynamic_{name}" for name in ("iota", "reshape", "broadcast_in_dim", "pad", "gather", "conv")
) | {"stablehlo.real_dynamic_slice", "shape_assertion"}


def target_of(op: Op) -> str:
    """What a user would call `op`: its name, or for a custom call its target."""
    return str(op.attributes["call_target_name"]) if op.name == "stablehlo.custom_call" else op.name


def reachable(module: Module, regions: Iterable[Region]) -> list[Function]:
    """The functions that `regions` refer to, directly or through others."""
    waiting, unseen = list(regions), {function.name: function for function in module.functions}
    found = []
    while waiting:
        for op in waiting.pop().walk():
            for name in symbols_in(op.attributes):
                if name in unseen:
                    found.append(unseen.pop(name))
                    waiting.append(found[-1].body)
    return found


def default_function(module: Module) -> str:
    """`main`, or else the only public function."""
    public = [function.name for function in module.functions if function.public]
    if "main" in public or len(public) == 1:
        return "main" if "main" in public else public[0]
    names = ", ".join(f"'{name}'" for name in public[:10]) + (", ..." if len(public) > 10 else "")
    problem = f"several public functions and no 'main'; name one of {names}" if public else "no public function"
    raise Error(f"the module has {problem}", module.location)


def unused_name(module: Module, name: str) -> str:
    while any(function.name == name for function in module.functions):
        name += "_"
    return name


def isolate(module: Module, name: str) -> Module:
    """The function `name`, first and alone in being public, and those that it needs."""
    entry = module.function(name)
    callees = (replace(function, public=False) for function in reachable(module, [entry.body]))
    return replace(module, functions=(replace(entry, public=True), *callees))


def refuse_host_calls(module: Module) -> None:
    """Refuse the ops that refer to the process that printed the module. XLA would crash or wait for ever on them."""
    for op in module.walk():
        target = target_of(op)
        if ("python" in target and "callback" in target) or target in ("CustomSPMDPartitioning", "InspectSharding"):
            problem = "calls back into the Python process that printed this module, so it cannot run from a file"
            raise Error(f"the Python callback '{target}' {problem}", op.location)
        if target in _HOST_OPS:
            raise Error(f"'{target}' exchanges data with a host program, and there is none", op.location)


def devices_needed(module: Module) -> tuple[int, Op | None]:
    """How many devices the module is written for, with an op that shows it. Annotations alone need only one."""
    declared = declared_count(module, "partitions") * declared_count(module, "replicas")
    needed: tuple[int, Op | None] = 1, None
    for op in module.walk():
        groups = op.attributes.get("replica_groups", op.attributes.get("source_target_pairs"))
        if groups is not None or target_of(op) in _PER_DEVICE:
            count = max(declared, int(np.max(groups.elements, initial=0)) + 1 if isinstance(groups, Dense) else 1)
            if count > needed[0] or needed[1] is None:
                needed = count, op
    return needed


def declared_count(module: Module, of: str) -> int:
    """How many "partitions" or "replicas" the module says that it has."""
    count = module.attributes.get(f"mhlo.num_{of}", 1)
    count = count.value if isinstance(count, Number) else count
    return count if isinstance(count, int) else 1


def drop_sharding(module: Module) -> Module:
    """Remove the annotations that tie a module to one mesh. It then runs wherever its arguments are."""

    def is_annotation(name: str) -> bool:
        return "sharding" in name or name.startswith("mhlo.num_") or name == "mhlo.frontend_attributes"

    def clean(attributes: Attributes) -> Attributes:
        return Attributes({name: value for name, value in attributes.items() if not is_annotation(name)})

    def rule(op: Op, builder: Rewriter) -> tuple[Value, ...] | None:
        target = target_of(op)
        if target in _ANNOTATION_OPS or target == "Sharding" or target.startswith("xla.sdy."):
            return op.operands[: len(op.results)]
        if not any(map(is_annotation, op.attributes)):
            return None
        builder.ops.append(replace(op, attributes=clean(op.attributes)))
        return op.results

    functions = tuple(replace(f, argument_attributes=(), result_attributes=()) for f in module.functions)
    return rewrite(replace(module, functions=functions, attributes=clean(module.attributes), declarations=()), rule)


def is_dynamic(module: Module) -> bool:
    """Whether shapes must be worked out, or assertions on them checked, before the module can run."""
    arguments = [value for function in module.functions for value in function.body.arguments]
    values = arguments + [result for op in module.walk() for result in op.results]
    if not all(leaf.is_static for value in values for leaf in tensor_types(value.type)):
        return True
    return any(target_of(op) in _SHAPE_OPS for op in module.walk())


def tensor_types(type_: Type) -> Iterator[TensorType]:
    """The tensors in a value of this type, in order."""
    if isinstance(type_, TensorType):
        yield type_
    elif isinstance(type_, TupleType):
        for member in type_.members:
            yield from tensor_types(member)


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


def flatten_signature(module: Module, platform_index: int | None) -> Module:
    """Give the first function one argument or result for each tensor in its tuples, and none for a token.

    `platform_index`, if given, becomes the constant value of the first argument.
    """
    function = module.functions[0]
    builder = Builder(function.location)
    arguments: list[Value] = []

    def unsupported(type_: Type) -> Error:
        return Error(f"'{function.name}' takes or returns {type_}, which no array can stand for", function.location)

    def pack(type_: Type) -> Value:
        if isinstance(type_, TensorType):
            arguments.append(Value(type_))
            return arguments[-1]
        if isinstance(type_, TupleType):
            return builder.op("stablehlo.tuple", [pack(member) for member in type_.members], [type_])[0]
        if type_ != TOKEN:
            raise unsupported(type_)
        return builder.op("stablehlo.after_all", (), [TOKEN])[0]

    def unpack(value: Value) -> Iterator[Value]:
        if isinstance(value.type, TensorType):
            yield value
        elif isinstance(value.type, TupleType):
            for i, member in enumerate(value.type.members):
                yield from unpack(
                    *builder.op("stablehlo.get_tuple_element", [value], [member], {"index": Number(i, I32)})
                )
        elif value.type != TOKEN:
            raise unsupported(value.type)

    body = function.body
    if platform_index is not None or not all(isinstance(v.type, TensorType) for v in body.arguments + body.returns):
        fixed = [] if platform_index is None else [builder.constant(platform_index, body.arguments[0].element)]
        results = builder.inline(body, fixed + [pack(value.type) for value in body.arguments[len(fixed) :]])
        body = builder.region(arguments, [leaf for result in results for leaf in unpack(result)])
    function = replace(function, body=body, argument_attributes=(), result_attributes=())
    return replace(module, functions=(function, *module.functions[1:]))


def module_of_op(module: Module, op: Op) -> Module:
    """A module whose first function runs just `op`, on the distinct values of `op.uses()`."""
    builder = Builder(op.location)
    arguments = {value: Value(value.type) for value in op.uses()}
    values = dict(arguments)
    # XLA lets the region of a sort or a scatter capture constants, but not arguments.
    captured = set(op.uses()[len(op.operands) :])
    for other in module.walk() if captured else ():
        if other.name == "stablehlo.constant" and other.result in captured:
            builder.clone(other, values)
    results = builder.clone(op, values)
    name = unused_name(module, target_of(op))
    function = Function(name, builder.region(arguments.values(), results), location=op.location)
    return isolate(replace(module, functions=(function, *module.functions)), name)
