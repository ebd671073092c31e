"""The one JAX primitive: a call of a whole program, with its lowering and its three transformation rules."""

from __future__ import annotations

import contextvars
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import jax
import jax.extend.backend
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from hloreduce import passes
from hloreduce.ir.diagnostics import Error, warn
from hloreduce.ir.nodes import Module
from hloreduce.ir.types import Kind
from hloreduce.runtime import embed, entry, placement, remarks, unaligned
from hloreduce.runtime.arrays import is_tracer
from hloreduce.runtime.avals import result_avals

#: A function from arrays to a list of arrays.
Flat: TypeAlias = Callable[..., Sequence[Any]]
#: Applies a program along the leading axis of the arrays that are marked as mapped, or declines with None.
Batched: TypeAlias = Callable[[Sequence[Any], tuple[bool, ...]], Sequence[Any] | None]


@dataclass(frozen=True, eq=False)
class Program:
    """What the primitive calls: the first function of `module` or, without one, whatever JAX lowers `twin` to.

    `twin` is the program as a JAX function, which derivatives are taken from.
    """

    backend: str
    exact: bool
    module: Module | None = None
    twin: Flat | None = None
    batched: Batched | None = None
    _lowered: dict[tuple[str, bool], Module] = field(default_factory=dict)

    @staticmethod
    def of_lowered(module: Module, backend: str) -> Program:
        """The program of a module in the normal form, which needs no more passes."""
        return Program(backend, False, module, _lowered={(name, False): module for name in ("xla", "tuned", "sharded")})

    def __repr__(self) -> str:
        return f"<{self.backend}{', exact' if self.exact else ''}>"

    @functools.cached_property
    def alone(self) -> Any:
        return jax.jit(
            lambda *xs, **rest: call_p.bind(*xs, program=self, **rest), static_argnames=("results", "jaxprs")
        )

    def lowered(self, pipeline: str, exact: bool) -> Module:
        """The module after a pipeline: "xla", "tuned", or "sharded", which is "tuned" for several devices."""
        assert self.module is not None
        if (pipeline, exact) not in self._lowered:
            module = self.module
            if pipeline == "sharded" and not exact:
                module = passes.run_passes(module, "inline,canonicalize,leave-windows")
            module = passes.lower(module, "xla" if pipeline == "xla" else "tuned", exact=exact)
            self._lowered[pipeline, exact] = entry.isolate(module, self.module.functions[0].name)
        return self._lowered[pipeline, exact]


call_p = Primitive("hloreduce_call")
call_p.multiple_results = True


def bind(program: Program, *arguments: Any) -> Sequence[Any]:
    """Call the program of a module, under a trace."""
    assert program.module is not None
    results = result_avals(program.module, arguments)
    outputs: list[Any] = call_p.bind(*arguments, program=program, results=results, jaxprs=placement.device_requests())
    return outputs


def bind_function(function: Callable[[], Any], backend: str, exact: bool) -> Any:
    """Call `function` as a program, under a trace. The arrays that it closes over become the program's arguments."""
    closed, shapes = jax.make_jaxpr(function, return_shape=True)()
    jaxpr = closed.jaxpr.replace(constvars=[], invars=closed.jaxpr.constvars)
    obstacle = _obstacle(jaxpr)
    if obstacle is not None:
        _give_way(obstacle, exact)
        outputs = jax.core.eval_jaxpr(jaxpr, (), *closed.consts)
    else:
        program = Program(backend, exact, twin=functools.partial(jax.core.eval_jaxpr, jaxpr, ()))
        # JAX looks through the jaxprs among a primitive's parameters for the devices that the program asks for.
        jaxprs = (jaxpr, *placement.device_requests())
        outputs = call_p.bind(*closed.consts, program=program, results=tuple(closed.out_avals), jaxprs=jaxprs)
    return jax.tree.unflatten(jax.tree.structure(shapes), outputs)


def jitted_program(program: Program) -> Flat:
    """The program of a module as a function on arrays or tracers."""
    assert program.module is not None
    call, arguments = _jit(program), program.module.functions[0].body.arguments
    if program.backend != "tuned" or all(value.tensor.nbytes < unaligned.LEAST_BYTES for value in arguments):
        return call
    lowered = program.lowered("tuned", program.exact)
    positions = unaligned.readable_in_place(lowered.functions[0])
    skipping = functools.cache(lambda skips: _jit(Program.of_lowered(unaligned.skip_elements(lowered, skips), "tuned")))

    def call_in_place(*arrays: Any) -> Sequence[Any]:
        if np.ndarray not in map(type, arrays):
            return call(*arrays)
        skips = {i: before for i in positions if (before := unaligned.elements_before(arrays[i]))}
        if not skips or any(map(is_tracer, arrays)) or jax.extend.backend.get_default_device().platform != "cpu":
            return call(*arrays)
        extended = [unaligned.extend(array, skips[i]) if i in skips else array for i, array in enumerate(arrays)]
        return skipping(tuple(skips.items()))(*extended)

    return call_in_place


def _jit(program: Program) -> Flat:
    """`jax.jit` of the call, which keeps the module's 64-bit types whatever the caller's setting."""
    assert program.module is not None
    body = program.module.functions[0].body

    def hloreduce(*arguments: Any) -> Sequence[Any]:
        return bind(program, *arguments)

    call: Flat = jax.jit(hloreduce, inline=True)  # under a trace, each call then keeps its own line
    elements = [value.element for value in body.arguments + body.returns]
    if not any(element.bits == (128 if element.kind is Kind.COMPLEX else 64) for element in elements):
        return call

    def call_wide(*arguments: Any) -> Sequence[Any]:
        with jax.enable_x64(True):
            return call(*arguments)

    return call_wide


def jitted(
    module: Module,
    function: str,
    *,
    backend: str,
    exact: bool,
    twin: Flat | None = None,
    batched: Batched | None = None,
) -> Flat:
    """`jitted_program` for a function that takes and returns static tensors."""
    return jitted_program(Program(backend, exact, entry.isolate(module, function), twin, batched))


def _obstacle(jaxpr: Any) -> str | None:
    """What ties a traced function to the program around it, so that it cannot be compiled apart."""
    waiting, seen = [jaxpr], {id(jaxpr)}
    while waiting:
        current = waiting.pop()
        for equation in current.eqns:
            if "callback" in equation.primitive.name or equation.primitive.name == "debug_print":
                return f"the function holds a Python callback ({equation.primitive.name})"
        inner = {id(each): each for each in jax.extend.core.subjaxprs(current) if id(each) not in seen}
        seen.update(inner)
        waiting += inner.values()
    for effect in jaxpr.effects:
        if type(effect).__name__ == "NamedAxisEffect":
            return f"the function holds a collective over the axis {effect.name!r} of an outer shard_map or vmap"
    return f"the function has a side effect ({type(next(iter(jaxpr.effects))).__name__})" if jaxpr.effects else None


def _give_way(obstacle: str, exact: bool) -> None:
    if exact:
        raise Error(f"{obstacle}, so it must run through jax.jit, whose sums are not exact")
    warn(f"{obstacle}, so it runs through jax.jit and its reductions get no kernels", None)


# Lowering


_remarks: contextvars.ContextVar[list[str] | None] = contextvars.ContextVar("remarks", default=None)


def explain(fresh: Any, /, *arguments: Any, **keywords: Any) -> list[str]:
    """The remarks from lowering a `jax.jit` of a new function, which JAX's caches cannot hold yet."""
    lines: list[str] = []
    token = _remarks.set(lines)
    try:
        fresh.lower(*arguments, **keywords)
    finally:
        _remarks.reset(token)
    return lines


def _lower(ctx: mlir.LoweringRuleContext, *arguments: Any, program: Program, **_: Any) -> Any:
    host = embed.host_of(ctx)
    exact = program.exact or (host is not None and host.exact)
    if program.module is None:
        assert program.twin is not None
        try:
            module = embed.capture(ctx, program.twin, ctx.avals_in, exact=exact)
        except embed.Uncapturable as obstacle:
            _give_way(str(obstacle), exact)
            return mlir.lower_fun(program.twin)(ctx, *arguments)
        program = replace(program, module=module, _lowered={})
    assert program.module is not None

    if host is not None:
        # A program inside another becomes a part of it, so that the passes see it once and can fuse across its edge.
        module = program.lowered("tuned", True) if exact and not host.exact else program.module
        results = host.take_in(ctx, passes.run_passes(module, "inline"), arguments)
        if results is not None:
            return results

    site = placement.Site.of(ctx, program.backend, _bind_lowered)
    # XLA would split plain StableHLO over devices in its own way, without our promises.
    pipeline = "sharded" if site.splits else program.backend
    module = program.lowered(pipeline, exact)
    if (lines := _remarks.get()) is not None:
        found = [] if pipeline == "xla" else site.remarks(module)
        reason = placement.XLA_BACK_END if pipeline == "xla" else "it combines nothing, or its result is unused"
        lines += remarks.lines(found + remarks.for_the_rest(program.module, found, f"xla: {reason}"), embed.caller())
    return embed.splice(ctx, site.bind_reductions(module), arguments)


def _bind_lowered(module: Module, backend: str, *arguments: Any) -> Sequence[Any]:
    return bind(Program.of_lowered(module, backend), *arguments)


# Transformations. Each transforms the program as a JAX function, and binds what comes out as a new program.


def _evaluate(*arguments: Any, program: Program, **parameters: Any) -> Any:
    """JAX asks for this when it walks a jaxpr op by op: in an eager `checkpoint`, or in search of a NaN."""
    is_searching = jax.debug_nans.value or jax.debug_infs.value
    if is_searching and program.module is None and program.twin is not None and not program.exact:
        return program.twin(*arguments)
    with jax.disable_jit(False), jax.debug_nans(False), jax.debug_infs(False):
        return program.alone(*arguments, **parameters)


def _batch(outer: Any, arguments: Sequence[Any], axes: Sequence[int | None], *, program: Program, **rest: Any) -> Any:
    if program.module is not None and all(axis is None for axis in axes):
        return call_p.bind(*arguments, program=program, **rest), [None] * len(rest["results"])
    if program.module is None:

        def by_dependence(*arrays: Any) -> tuple[dict[int, Any], ...]:
            """The results that have the batch axis, and the others, which a caller may ask for without one."""
            assert program.twin is not None
            results = dict(enumerate(program.twin(*arrays)))
            batched = {i: results.pop(i) for i in list(results) if getattr(results[i], "batch_dim", None) is not None}
            return batched, results

        whole = jax.vmap(by_dependence, tuple(axes), (0, None), outer.name, outer.size, outer.spmd_name)
        batched, others = bind_function(functools.partial(whole, *arguments), program.backend, program.exact)
        positions = range(len(batched) + len(others))
        return [batched.get(i, others.get(i)) for i in positions], [0 if i in batched else None for i in positions]

    mapped = tuple(axis is not None for axis in axes)
    arrays = [x if axis is None else jnp.moveaxis(x, axis, 0) for x, axis in zip(arguments, axes, strict=True)]
    results = program.batched(arrays, mapped) if program.batched else None
    if results is None:
        results = _loop(program, arrays, mapped)
    return results, [0] * len(results)


def _loop(program: Program, arrays: Sequence[Any], mapped: Sequence[bool]) -> Any:
    """Call a program on one slice after another. JAX loops over an explicitly sharded axis only shard by shard."""

    def loop(*arrays: Any) -> Any:
        one = _of_marked(functools.partial(bind, program), arrays, mapped)
        return jax.lax.map(lambda slices: one(*slices), _marked(arrays, mapped))

    sharding = jax.typeof(_marked(arrays, mapped)[0]).sharding
    if (over := sharding.spec[0]) is None:
        return loop(*arrays)
    specs = tuple(jax.P(over if is_mapped else None) for is_mapped in mapped)
    names = set(jax.tree.leaves(over))
    return jax.shard_map(loop, mesh=sharding.mesh, axis_names=names, in_specs=specs, out_specs=jax.P(over))(*arrays)


def _jvp(primals: Sequence[Any], tangents: Sequence[Any], *, program: Program, **parameters: Any) -> Any:
    if program.twin is None:
        raise Error("a compiled module has no derivative; write the function in JAX and wrap it in hloreduce.jit")
    twin, options = program.twin, (program.backend, program.exact)
    live = [type(tangent) is not ad.Zero for tangent in tangents]
    smooth = [jnp.issubdtype(aval.dtype, jnp.inexact) for aval in parameters["results"]]

    def forward() -> Any:
        results, linear = jax.linearize(_of_marked(twin, primals, live), *_marked(primals, live))
        return results if program.module is None else None, linear

    results, linear = bind_function(forward, *options)
    if results is None:
        results = call_p.bind(*primals, program=program, **parameters)

    @jax.jit  # whose transpose JAX remembers; that of a bare call would be compiled anew for each gradient
    def apply(linear: Any, *dots: Any) -> Any:
        return bind_function(lambda: _marked(linear(*dots), smooth), *options)

    changes = iter(apply(linear, *_marked(tangents, live)))
    zeros = [ad.Zero(aval.to_tangent_aval()) for aval in parameters["results"]]
    return results, [next(changes) if is_smooth else zero for is_smooth, zero in zip(smooth, zeros, strict=True)]


def _transpose(cotangents: Sequence[Any], *arguments: Any, program: Program, **_: Any) -> list[Any]:
    if program.twin is None:
        raise Error("a compiled module has no transpose; write the function in JAX and wrap it in hloreduce.jit")
    linear = [ad.is_undefined_primal(argument) for argument in arguments]
    avals = [argument.aval for argument in _marked(arguments, linear)]
    function = _of_marked(program.twin, arguments, linear)

    def backward() -> Any:
        return jax.linear_transpose(function, *avals)([ad.instantiate_zeros(each) for each in cotangents])

    results = iter(bind_function(backward, program.backend, program.exact))
    return [next(results) if is_linear else None for is_linear in linear]


def _marked(values: Sequence[Any], marks: Sequence[bool]) -> list[Any]:
    return [value for value, mark in zip(values, marks, strict=True) if mark]


def _of_marked(function: Flat, arguments: Sequence[Any], marks: Sequence[bool]) -> Flat:
    """`function` of its marked arguments alone, the others held as they are."""

    def restricted(*marked: Any) -> Sequence[Any]:
        given = iter(marked)
        return list(function(*(next(given) if mark else held for held, mark in zip(arguments, marks, strict=True))))

    return restricted


call_p.def_impl(_evaluate)
call_p.def_abstract_eval(lambda *_, program, results, jaxprs: results)
mlir.register_lowering(call_p, _lower, cacheable=False)
batching.fancy_primitive_batchers[call_p] = _batch
ad.primitive_jvps[call_p] = _jvp
ad.primitive_transposes[call_p] = _transpose
