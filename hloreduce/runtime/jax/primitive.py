"""The JAX primitive that calls a module, with its lowering and its three transformation rules."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import jax
import jax.extend.backend
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, mlir
from jaxlib.mlir import ir

from hloreduce import passes, syntax
from hloreduce.ir.diagnostics import Error, Location
from hloreduce.ir.nodes import Module, Value
from hloreduce.ir.symbols import entry_function, reachable, with_function
from hloreduce.ir.types import Kind
from hloreduce.placement import Target, lower_for
from hloreduce.runtime import entry, mode, unaligned
from hloreduce.runtime.arrays import is_tracer
from hloreduce.runtime.jax import ahead_of_time, embed, internals, marked, origins, partitioning, reading, rewriting
from hloreduce.runtime.jax.avals import result_avals
from hloreduce.syntax.formats import format_location
from hloreduce.syntax.tuples import tensor_types

_MOST_EMPTY_ROWS = 1 << 20

#: A function from arrays to a list of arrays.
Flat: TypeAlias = Callable[..., Sequence[Any]]
#: Applies a program along the leading axis of the arrays that are marked as mapped, or declines with None.
Batched: TypeAlias = Callable[[Sequence[Any], tuple[bool, ...]], Sequence[Any] | None]


@dataclass(frozen=True, eq=False)
class Callee:
    """A module whose entry takes and returns static tensors. `twin`, in JAX, is what derivatives are taken from."""

    backend: str
    exact: bool
    module: Module
    twin: Flat | None = None
    batched: Batched | None = None
    _lowered: dict[Target, Module] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<{self.backend}{', exact' if self.exact else ''}>"

    def bind(self, *arguments: Any) -> Sequence[Any]:
        """Call it, under a trace."""
        return list(call_p.bind(*arguments, program=self, results=result_avals(self.module, arguments)))

    @functools.cached_property
    def alone(self) -> Any:
        return jax.jit(lambda *xs, results: call_p.bind(*xs, program=self, results=results), static_argnames="results")

    def lowered(self, target: Target) -> Module:
        """The module after the passes for `target`."""
        if target not in self._lowered:
            self._lowered[target] = lower_for(self.module, target)
        return self._lowered[target]

    def key(self, target: Target) -> str:
        return syntax.print_module(self.lowered(target), locations=True)

    def read(self, target: Target) -> tuple[Module, Module]:
        return self.module, self.lowered(target)

    def origin(self, location: Location | None) -> origins.Origin:
        return origins.Origin(location, ())

    def spell(self, location: Location | None) -> str:
        return format_location(location)


class LoweredCallee(Callee):
    """A module in the normal form, which needs no more passes."""

    def lowered(self, target: Target) -> Module:
        return self.module


call_p = Primitive("hloreduce_call")
call_p.multiple_results = True


def jitted(program: Callee) -> Flat:
    """The program of a module as a function on arrays or tracers."""
    if any(map(_is_vast_and_empty, entry_function(program.module).body.returns)):
        return _without_empty_rows(program)
    # Lowering now makes the passes' refusals and warnings come before the first call.
    lowered = program.lowered(Target(backend=program.backend, exact=program.exact))
    entry.refuse_missing_types(lowered)
    call, arguments = _jit(program), entry_function(program.module).body.arguments
    if program.backend != "tuned" or all(value.tensor.nbytes < unaligned.LEAST_BYTES for value in arguments):
        return call
    positions = unaligned.readable_in_place(lowered)
    skipping = functools.cache(
        lambda skips: _jit(LoweredCallee("tuned", False, unaligned.skip_elements(lowered, skips)))
    )

    def call_in_place(*arrays: Any) -> Sequence[Any]:
        if np.ndarray not in map(type, arrays) or mode.current().exact > program.exact:
            return call(*arrays)
        skips = {i: before for i in positions if (before := unaligned.elements_before(arrays[i]))}
        if not skips or any(map(is_tracer, arrays)) or jax.extend.backend.get_default_device().platform != "cpu":
            return call(*arrays)
        extended = [unaligned.extend(array, skips[i]) if i in skips else array for i, array in enumerate(arrays)]
        return skipping(tuple(skips.items()))(*extended)

    return call_in_place


def _is_vast_and_empty(value: Value) -> bool:
    return 0 in value.shape and math.prod(filter(None, value.shape)) > _MOST_EMPTY_ROWS


def _without_empty_rows(program: Callee) -> Flat:
    """XLA would walk every row of an empty result as it compiles, so it is not asked for one that has very many."""
    function = entry_function(program.module)
    returns = function.body.returns
    body = replace(function.body, returns=tuple(value for value in returns if not _is_vast_and_empty(value)))
    module = with_function(program.module, replace(function, body=body, result_attributes=()))
    others = jitted(Callee(program.backend, program.exact, module))

    def call(*arrays: Any) -> Sequence[Any]:
        found = iter(others(*arrays))
        with jax.enable_x64(True):
            return [
                jax.device_put(np.empty(each.shape, each.element.dtype)) if _is_vast_and_empty(each) else next(found)
                for each in returns
            ]

    return call


def _jit(program: Callee) -> Flat:
    """`jax.jit` of the call, which keeps the module's 64-bit types whatever the caller's setting."""
    body = entry_function(program.module).body

    def hloreduce(*arguments: Any) -> Sequence[Any]:
        return program.bind(*arguments)

    call: Flat = jax.jit(hloreduce, inline=True)  # under a trace, each call then keeps its own line
    elements = [value.element for value in body.arguments + body.returns]
    if not any(element.bits == (128 if element.kind is Kind.COMPLEX else 64) for element in elements):
        return call

    def call_wide(*arguments: Any) -> Sequence[Any]:
        with jax.enable_x64(True):
            return call(*arguments)

    return call_wide


# Lowering


def _lower(ctx: mlir.LoweringRuleContext, *arguments: Any, program: Callee, **_: Any) -> Any:
    host = marked.host_of(ctx)
    exact = program.exact or mode.for_compiling().exact or (host is not None and host.exact)
    if host is not None:
        # A program inside another becomes a part of it, so that the passes see it once and can fuse across its edge.
        guest = program.lowered(Target(exact=True)) if exact and not host.exact else program.module
        guest = passes.lower(guest, ["inline"])
        body = entry_function(guest).body
        is_quantized = any(each.element.kind is Kind.QUANTIZED for each in tensor_types(body.arguments + body.returns))
        if not (is_quantized or guest.declarations or reachable(guest, [body])):
            host.guests.append(guest)
            number = mlir.i64_attr(len(host.guests) - 1)
            attributes = {"call_target_name": ir.StringAttr.get(reading.GUEST), reading.GUEST: number}
            types = internals.types_of(ctx, ctx.avals_out)
            return list(ir.Operation.create("stablehlo.custom_call", types, arguments, attributes).results)

    target = rewriting.target_at(ctx, program.backend if host is None else host.backend, exact)
    text = rewriting.rewrite(program, target, functools.partial(_split, ctx, target.backend))
    function = embed.merge(ctx, embed.parse(text, program.module), exact, lambda: program.module)
    return internals.call(ctx, function, arguments)


def mark(fn: Callable[..., Any], backend: str, exact: bool, **statics: Any) -> Callable[..., Any]:
    """`marked.mark`, with the lowering that goes with it. That needs the primitive, for the shards of a reduction."""
    marked.install(_split)
    return marked.mark(fn, backend, exact, **statics)


def _split(ctx: mlir.LoweringRuleContext, backend: str, *reduction: Any) -> Any:
    return partitioning.emit(ctx, backend, lambda module: LoweredCallee(backend, False, module).bind, *reduction)


# Transformations


def _evaluate(*arguments: Any, program: Callee, results: Any) -> Any:
    """JAX asks for this when it walks a jaxpr op by op: in an eager `checkpoint`, or in search of a NaN."""
    with jax.disable_jit(False), jax.debug_nans(False), jax.debug_infs(False):
        outputs = program.alone(*arguments, results=results)
    for flag, word, test in (jax.debug_nans, "nan", jnp.isnan), (jax.debug_infs, "inf", jnp.isinf):
        if flag.value and any(test(output).any() for output in outputs):
            name = entry_function(program.module).name
            place = f"hloreduce.{name}" if program.twin else f"the compiled function '{name}'"
            raise FloatingPointError(f"invalid value ({word}) encountered in {place}")
    return outputs


def _batch(arguments: Sequence[Any], axes: Sequence[int | None], *, program: Callee, results: Any) -> Any:
    if all(axis is None for axis in axes):
        return call_p.bind(*arguments, program=program, results=results), [None] * len(results)
    mapped = tuple(axis is not None for axis in axes)
    arrays = [x if axis is None else jnp.moveaxis(x, axis, 0) for x, axis in zip(arguments, axes, strict=True)]
    outputs = program.batched(arrays, mapped) if program.batched else None
    return _loop(program, arrays, mapped) if outputs is None else outputs, [0] * len(results)


def _loop(program: Callee, arrays: Sequence[Any], mapped: Sequence[bool]) -> Any:
    """Call a program on one slice after another. JAX loops over an explicitly sharded axis only shard by shard."""

    def loop(*arrays: Any) -> Any:
        one = _of_chosen(program.bind, arrays, mapped)
        return jax.lax.map(lambda slices: one(*slices), _chosen(arrays, mapped))

    sharding = jax.typeof(_chosen(arrays, mapped)[0]).sharding
    if (over := sharding.spec[0]) is None:
        return loop(*arrays)
    specs = tuple(jax.P(over if is_mapped else None) for is_mapped in mapped)
    names = set(jax.tree.leaves(over))
    return jax.shard_map(loop, mesh=sharding.mesh, axis_names=names, in_specs=specs, out_specs=jax.P(over))(*arrays)


def _twin(program: Callee, arguments: Sequence[Any], choice: Sequence[bool], wanted: str) -> Flat:
    """The program as a JAX function of its chosen arguments, with kernels for whatever JAX derives from that."""
    if program.twin is None:
        raise Error(f"a compiled module has no {wanted}; write the function in JAX and wrap it in hloreduce.jit")
    return _of_chosen(jax.jit(mark(program.twin, program.backend, program.exact)), arguments, choice)


def _jvp(primals: Sequence[Any], tangents: Sequence[Any], *, program: Callee, results: Any) -> Any:
    live = [type(tangent) is not ad.Zero for tangent in tangents]
    _, changes = jax.jvp(_twin(program, primals, live, "derivative"), _chosen(primals, live), _chosen(tangents, live))
    return call_p.bind(*primals, program=program, results=results), [
        change if jnp.issubdtype(aval.dtype, jnp.inexact) else ad.Zero(aval.to_tangent_aval())
        for change, aval in zip(changes, results, strict=True)
    ]


def _transpose(cotangents: Sequence[Any], *arguments: Any, program: Callee, **_: Any) -> list[Any]:
    linear = [ad.is_undefined_primal(argument) for argument in arguments]
    avals = [argument.aval for argument in _chosen(arguments, linear)]
    backward = jax.linear_transpose(_twin(program, arguments, linear, "transpose"), *avals)
    results = iter(backward([ad.instantiate_zeros(each) for each in cotangents]))
    return [next(results) if is_linear else None for is_linear in linear]


def _chosen(values: Sequence[Any], choice: Sequence[bool]) -> list[Any]:
    return [value for value, is_chosen in zip(values, choice, strict=True) if is_chosen]


def _of_chosen(function: Flat, arguments: Sequence[Any], choice: Sequence[bool]) -> Flat:
    """`function` of its chosen arguments alone, the others held as they are."""

    def restricted(*chosen: Any) -> Sequence[Any]:
        given = iter(chosen)
        return list(
            function(*(next(given) if is_chosen else held for held, is_chosen in zip(arguments, choice, strict=True)))
        )

    return restricted


ahead_of_time.keep_sources()
call_p.def_impl(_evaluate)
call_p.def_abstract_eval(lambda *_, program, results: results)
internals.define(call_p, _lower, _batch)
ad.primitive_jvps[call_p] = _jvp
ad.primitive_transposes[call_p] = _transpose
