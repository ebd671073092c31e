"""All that we use of JAX beyond its public interface. Each use rests on an assumption, which `problem` checks."""

from __future__ import annotations

import dataclasses
import functools
import importlib
import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
from jax.interpreters import batching, mlir
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import func

from hloreduce.ir.diagnostics import warn

Rule = Callable[..., Any]

#: For each assumption, the objects that must exist, each with the parameters or fields that it must have.
ASSUMPTIONS: dict[str, dict[str, str]] = {
    "a nested jit is lowered by one rule, which is given its name": {
        "jax._src.pjit:_pjit_lowering": "ctx name jaxpr",
        "jax._src.pjit:jit_p": "",
    },
    "a rule can lower into a module of its own": {
        "jax.interpreters.mlir:ModuleContext": "module ip symbol_table lowering_cache cached_primitive_lowerings",
        "jax.interpreters.mlir:LoweringRuleContext": (
            "module_context tokens_in tokens_out const_lowering avals_in dim_var_values"
        ),
        "jax.interpreters.mlir:TokenSet.effects": "",
        "jax.interpreters.mlir:aval_to_ir_type": "ctx aval",
    },
    "a rule is told of devices, exports and symbolic shapes": {
        "jax.interpreters.mlir:ModuleContext": "axis_context lowering_parameters shape_poly_state backend",
        "jax.interpreters.mlir:ShardingContext": "num_devices device_assignment",
        "jax.interpreters.mlir:SPMDAxisContext": "mesh manual_axes",
        "jax.interpreters.mlir:LoweringParameters": "for_export",
        "jax._src.interpreters.mlir:refine_polymorphic_shapes": "module",
        "jax._src.interpreters.mlir:module_to_bytecode": "module",
    },
    "a sharding can be given as a table of devices": {"jaxlib.xla_client:OpSharding.tile_assignment_devices": ""},
    "every program is compiled through one function": {
        "jax._src.compiler:compile_or_get_cached": "backend computation executable_devices"
    },
    "every call off the fast path goes through one object, which knows of effects": {
        "jax._src.interpreters.pxla:ExecuteReplicated": (
            "xla_executable name in_handler ordered_effects has_host_callbacks kept_var_idx mut"
        ),
        "jax._src.interpreters.pxla:ExecuteReplicated.has_unordered_effects.__get__": "",
        "jax._src.interpreters.pxla:MeshExecutable.create_cpp_call": "",
        "jax._src.pjit:_get_fastpath_data": "",
    },
    "a program is lowered and compiled ahead of time by the methods of its stages": {
        "jax._src.stages:Traced.lower": "",
        "jax._src.stages:Lowered.compile": "compiler_options",
        "jax._src.stages:Compiled.__call__": "",
        "jax._src.stages:Lowered.cost_analysis": "",
        "jax._src.stages:Compiled.cost_analysis": "",
    },
    "an executable is serialized as a persistent id of pickle": {
        "jax.experimental.serialize_executable:_JaxPjrtPickler.persistent_id": "obj"
    },
}


def _find(name: str) -> Any:
    module, _, path = name.partition(":")
    return functools.reduce(getattr, path.split("."), importlib.import_module(module))


def holds(assumption: str) -> bool:
    try:
        found = [(_find(name), wanted.split()) for name, wanted in ASSUMPTIONS[assumption].items()]
        return all(name in inspect.signature(thing).parameters for thing, names in found for name in names)
    except (AttributeError, ImportError, TypeError, ValueError):
        return False


@functools.cache
def problem() -> str | None:
    """Why nothing else here may be used on this JAX, if so. The first call warns of it."""
    for assumption in ASSUMPTIONS:
        if not holds(assumption):
            reason = f"hloreduce assumes that {assumption}, and JAX {jax.__version__} differs"
            warn(f"{reason}; reductions get no kernels", None)
            return reason
    return None


# Lowering


class Site(NamedTuple):
    """What a lowering rule is told of the program around it."""

    platforms: tuple[str, ...]
    is_export: bool = False
    has_symbolic_shapes: bool = False
    is_partly_manual: bool = False
    devices: int = 1  # that XLA will split the program over


def site(ctx: mlir.LoweringRuleContext) -> Site:
    outer = ctx.module_context
    platforms = tuple(ctx.platforms or outer.platforms)
    if problem():
        return Site(platforms)
    axes = outer.axis_context
    return Site(
        platforms,
        outer.lowering_parameters.for_export,
        len(outer.shape_poly_state.dim_vars) > (len(outer.platforms) > 1),  # one says which of several platforms runs
        isinstance(axes, mlir.SPMDAxisContext) and set(axes.manual_axes) != set(axes.mesh.axis_names),
        axes.num_devices if isinstance(axes, mlir.ShardingContext) else 1,
    )


def with_devices(ctx: mlir.LoweringRuleContext, avals: Sequence[Any]) -> mlir.LoweringRuleContext:
    """`ctx`, for a custom partitioning of arrays like `avals`. That wants devices, but only to count and order them."""
    axes: Any = ctx.module_context.axis_context
    devices = tuple(ctx.module_context.get_backend().devices()[: axes.num_devices])  # type: ignore[union-attr]
    outer = ctx.module_context.replace(axis_context=dataclasses.replace(axes, device_assignment=devices))
    return ctx.replace(module_context=outer, avals_in=list(avals), tokens_in=mlir.TokenSet())  # type: ignore[no-any-return]


def module_of(ctx: mlir.LoweringRuleContext) -> Any:
    """The MLIR module that is being built."""
    return ctx.module_context.module


def memo(ctx: mlir.LoweringRuleContext) -> dict[Any, Any]:
    """A dictionary that lives while that module is built."""
    return ctx.module_context.cached_primitive_lowerings


def types_of(ctx: mlir.LoweringRuleContext, avals: Sequence[Any]) -> list[Any]:
    return [mlir.aval_to_ir_type(ctx.module_context, aval) for aval in avals]


def lower_apart(ctx: mlir.LoweringRuleContext, rule: Rule, module: Any) -> None:
    """Have `rule` lower into the function `main` of an empty `module`, as it would into the one being built.

    The function takes and returns a token for each ordered effect, before the arrays. In a program for several
    platforms, its last argument says which one runs.
    """
    fresh = dict.fromkeys(("ip", "symbol_table", "lowering_cache", "cached_primitive_lowerings"))
    inner, effects = ctx.module_context.replace(module=module, **fresh), list(ctx.tokens_in.effects())
    types = [ctx.tokens_in.get(effect).type for effect in effects] + types_of(ctx, ctx.avals_in)
    count = len(types)
    types += [value.type for value in ctx.dim_var_values]
    main: Any = func.FuncOp("main", ir.FunctionType.get(types, []), ip=inner.ip)
    inner.symbol_table.insert(main)
    block = main.add_entry_block()
    arguments = list(block.arguments)
    tokens = mlir.TokenSet(dict(zip(effects, arguments, strict=False)))
    with ir.InsertionPoint(block):
        apart = ctx.replace(
            module_context=inner, tokens_in=tokens, tokens_out=None, const_lowering={}, dim_var_values=arguments[count:]
        )
        arrays = rule(apart, *arguments[len(effects) : count])
        results = [*(apart.tokens_out.get(effect) for effect in effects), *jax.tree.leaves(list(arrays))]
        func.return_(results)
    main.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(types, [value.type for value in results]))


def platform_index(ctx: mlir.LoweringRuleContext) -> list[Any]:
    """The last argument for a function from `lower_apart`, if it has one."""
    return list(ctx.dim_var_values)


def refined(ctx: mlir.LoweringRuleContext, module: Any) -> Any:
    """`module` with static shapes, if it calls an export with symbolic ones. JAX would work them out only later."""
    if not ctx.module_context.shape_poly_state.uses_dim_vars or ctx.dim_var_values:
        return module
    static = _find("jax._src.interpreters.mlir:refine_polymorphic_shapes")(module)
    return ir.Module.parse(_find("jax._src.interpreters.mlir:module_to_bytecode")(static), module.context)


def merge(ctx: mlir.LoweringRuleContext, module: Any) -> Any:
    """Move the functions of `module` into the one being built, and return what was its `main`."""
    return merge_into(ctx.module_context.module, module, ctx.module_context.symbol_table)


def merge_into(host: Any, module: Any, symbols: Any = None) -> Any:
    symbols = symbols or ir.SymbolTable(host.operation)
    return symbols[mlir.merge_mlir_modules(host, "reductions", module, symbols)]


def call(ctx: mlir.LoweringRuleContext, function: Any, arguments: Sequence[Any]) -> list[Any]:
    """Call a function of the module being built, with tokens as `lower_apart` orders them."""
    effects = list(ctx.tokens_in.effects()) if len(function.arguments) > len(arguments) else []
    operands = [*(ctx.tokens_in.get(effect) for effect in effects), *arguments]
    results = list(func.CallOp(function.type.results, ir.FlatSymbolRefAttr.get(function.name.value), operands).results)
    if effects:
        ctx.set_tokens_out(mlir.TokenSet(dict(zip(effects, results, strict=False))))
    return results[len(effects) :]


def define(primitive: Any, lower: Rule, batch: Rule) -> None:
    """Give a primitive a lowering that runs for each call, and a rule for `vmap`."""
    mlir.register_lowering(primitive, lower, cacheable=False)
    batching.fancy_primitive_batchers[primitive] = lambda _, *arguments, **parameters: batch(*arguments, **parameters)


def varying_axes(aval: Any) -> int:
    """Over how many axes of a `shard_map` a value differs between devices."""
    return len(aval.manual_axis_type.varying)


def tile_assignment(layout: Any) -> Any:
    """The `OpSharding` that gives each tile to the devices along the last axis of `layout`."""
    proto = _find("jaxlib.xla_client:OpSharding")()
    proto.type = type(proto).Type.OTHER
    proto.tile_assignment_dimensions = list(layout.shape)
    proto.tile_assignment_devices = layout.ravel().tolist()
    proto.replicate_on_last_tile_dim = True
    return proto


# Running. A `program` is what `wrap_execute` gives its wrapper.


def describe(program: Any) -> tuple[str, Any, bool]:
    """The name of the function, its executable, and whether a call does more than return results."""
    effects = program.ordered_effects, program.has_unordered_effects, program.has_host_callbacks, program.mut
    return _function(program.name.removeprefix("jit(").removesuffix(")")), program.xla_executable, any(effects)


def name_of(module: Any) -> str:
    """The name of the jitted function that an MLIR module was lowered from."""
    attributes = module.operation.attributes
    return _function(attributes["sym_name"].value.removeprefix("jit_")) if "sym_name" in attributes else ""


def _function(name: str) -> str:
    """`pmap` does not pass on the name of the user's function, and the name of a module has no brackets."""
    return {"_fun": "pmap", "_lambda": "<lambda>"}.get(name, name)


def buffers(program: Any, arguments: Sequence[Any]) -> list[Any]:
    """The arrays that the executable of a program with no effects takes."""
    return list(program.in_handler([x for index, x in enumerate(arguments) if index in program.kept_var_idx]))


def donated(module: Any) -> frozenset[int]:
    """Which of those arrays the executable of `module` may write over."""
    main = ir.SymbolTable(module.operation)["main"]
    marks: Any = main.attributes["arg_attrs"] if "arg_attrs" in main.attributes else ()  # noqa: SIM401
    return frozenset(i for i, each in enumerate(marks) if "tf.aliasing_output" in each or "jax.buffer_donor" in each)


def execute(executable: Any, arrays: Sequence[Any]) -> list[Any]:
    """Every device's part of every result, once they are ready."""
    results = executable.execute_sharded(arrays).disassemble_into_single_device_arrays()
    return [part.block_until_ready() for parts in results for part in parts]


# The steps of JAX's that we wrap. Each wrapper is given the step itself, and calls it for whatever is not ours.


def wrap_nested_jit(wrapper: Rule) -> None:
    """`wrapper(rule, ctx, *arguments, name=..., jaxpr=..., ...)` lowers each `jit` inside another."""
    rule = functools.partial(wrapper, _find("jax._src.pjit:_pjit_lowering"))
    mlir.register_lowering(_find("jax._src.pjit:jit_p"), rule, cacheable=False)


def wrap_eager_jit(wrapper: Rule) -> None:
    """`wrapper(run, bind, *arguments, name=..., ...)` evaluates each `jit` of a jaxpr that JAX walks op by op."""
    primitive = _find("jax._src.pjit:jit_p")
    primitive.def_impl(functools.partial(wrapper, primitive.impl, primitive.bind))


def wrap_stage(path: str, wrapper: Rule) -> None:
    """`wrapper(method, stage, ...)` stands for a method such as "Lowered.compile"."""
    owner, name = path.split(".")
    plain = _find(f"jax._src.stages:{path}")

    @functools.wraps(plain)
    def wrapped(*arguments: Any, **keywords: Any) -> Any:
        return wrapper(plain, *arguments, **keywords)

    setattr(_find(f"jax._src.stages:{owner}"), name, wrapped)


def wrap_compile(wrapper: Callable[[Callable[[Any], Any], Any, str, int], Any]) -> None:
    """`wrapper(compile, module, platform, devices)` gives the executable of each program."""
    compiler: Any = importlib.import_module("jax._src.compiler")
    plain = compiler.compile_or_get_cached
    signature = inspect.signature(plain)

    @functools.wraps(plain)
    def wrapped(*arguments: Any, **keywords: Any) -> Any:
        given = signature.bind(*arguments, **keywords).arguments
        place = given["backend"].platform, len(given["executable_devices"])
        return wrapper(lambda module: plain(**given | {"computation": module}), given["computation"], *place)

    compiler.compile_or_get_cached = wrapped


def wrap_execute(wrapper: Callable[[Callable[[], Any], Any, Sequence[Any]], Any]) -> None:
    """`wrapper(run, program, arguments)` makes each call of an executable. JAX's fast path would pass it by."""
    programs = _find("jax._src.interpreters.pxla:ExecuteReplicated")
    plain = programs.__call__
    programs.__call__ = lambda self, *arguments: wrapper(functools.partial(plain, self, *arguments), self, arguments)
    _find("jax._src.interpreters.pxla:MeshExecutable").create_cpp_call = lambda *_, **__: None
    pjit: Any = importlib.import_module("jax._src.pjit")
    pjit._get_fastpath_data = lambda *_, **__: None


def wrap_serialize(needs: Callable[[bytes], list[Any]]) -> None:
    """Pickle what `needs` gives for a serialized executable beside it. It is unpickled before the executable loads."""
    pickler = _find("jax.experimental.serialize_executable:_JaxPjrtPickler")
    plain = pickler.persistent_id

    def persistent_id(self: Any, obj: Any) -> Any:
        found = plain(self, obj)
        return (*found, *needs(found[1])) if found and found[0] == "exec" else found

    pickler.persistent_id = persistent_id
