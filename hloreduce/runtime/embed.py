"""Crossing between our IR and the MLIR module that JAX is building, in both directions."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import os
import re
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.extend.source_info_util
import numpy as np
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import func
from jax.interpreters import mlir

from hloreduce import syntax
from hloreduce.ir.diagnostics import Error, Location
from hloreduce.ir.nodes import Module, Op, Region, Value
from hloreduce.ir.rewrite import Rewriter, rewrite
from hloreduce.ir.types import ELEMENT_TYPES, Kind, TensorType
from hloreduce.runtime import entry
from hloreduce.runtime.remarks import JAX_TEXT

_RANDOM_BITS = "stablehlo.rng_bit_generator"
_GUEST = "hloreduce.guest"
_JAX_FOLDER = os.path.dirname(jax.__file__) + os.sep
_OUR_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep

# JAX then gives an op the line that called us, as it does for its own libraries.
jax.extend.source_info_util.register_exclusion(_OUR_FOLDER)


class Uncapturable(Exception):
    """Why a JAX function cannot become a module of ours."""


@dataclass(frozen=True)
class Host:
    """A module that `capture` is having JAX build. A placeholder stands there for each program of ours inside it."""

    module: Any
    exact: bool
    guests: list[Region] = field(default_factory=list)

    def take_in(self, ctx: mlir.LoweringRuleContext, guest: Module, arguments: Sequence[Any]) -> Sequence[Any] | None:
        """Put a placeholder for the first function of `guest`, if its body alone can later stand there."""
        body = guest.functions[0].body
        tensors = [leaf for value in body.arguments + body.returns for leaf in entry.tensor_types(value.type)]
        is_quantized = any(tensor.element.kind is Kind.QUANTIZED for tensor in tensors)
        if is_quantized or guest.declarations or entry.reachable(guest, [body]):
            return None
        self.guests.append(body)
        types = [mlir.aval_to_ir_type(ctx.module_context, aval) for aval in ctx.avals_out]
        attributes = {"call_target_name": ir.StringAttr.get(_GUEST), _GUEST: mlir.i64_attr(len(self.guests) - 1)}
        return list(ir.Operation.create("stablehlo.custom_call", types, arguments, attributes).results)

    def fill(self, op: Op, builder: Rewriter) -> Sequence[Value] | None:
        """The rule that replaces a placeholder. Ops that have no location of their own get that of the call."""
        if _GUEST not in op.attributes:
            return None
        start = len(builder.ops)
        results = builder.inline(self.guests[op.attributes[_GUEST]], op.operands)
        builder.ops[start:] = [replace(each, location=each.location or op.location) for each in builder.ops[start:]]
        return results


_host: contextvars.ContextVar[Host | None] = contextvars.ContextVar("host", default=None)


def host_of(ctx: mlir.LoweringRuleContext) -> Host | None:
    host = _host.get()
    return host if host is not None and host.module is ctx.module_context.module else None


def capture(
    ctx: mlir.LoweringRuleContext, function: Callable[..., Sequence[Any]], avals: Sequence[Any], *, exact: bool = False
) -> Module:
    """Have JAX lower `function` as it would at this point, on this mesh and platform, into a module of ours."""
    outer = ctx.module_context
    if outer.shape_poly_state.dim_vars:
        raise Uncapturable("the function is exported with symbolic shapes")
    inner = mlir.ModuleContext(
        platforms=ctx.platforms or outer.platforms,
        backend=outer.backend,
        axis_context=outer.axis_context,
        keepalives=outer.keepalives,
        channel_iterator=outer.channel_iterator,
        host_callbacks=outer.host_callbacks,
        lowering_parameters=outer.lowering_parameters,
        context=outer.context,
    )
    types = [mlir.aval_to_ir_type(inner, aval) for aval in avals]
    main: Any = func.FuncOp("main", ir.FunctionType.get(types, []), ip=inner.ip)
    inner.symbol_table.insert(main)
    block = main.add_entry_block()
    host = Host(inner.module, exact)
    with ir.InsertionPoint(block), contextlib.ExitStack() as stack:
        stack.callback(_host.reset, _host.set(host))
        rule_ctx = ctx.replace(module_context=inner, avals_in=list(avals), tokens_out=None, const_lowering={})
        results = list(mlir.lower_fun(function)(rule_ctx, *block.arguments))
        func.return_(results)
    main.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(types, [value.type for value in results]))
    text = str(inner.module.operation.get_asm(print_generic_op_form=True, enable_debug_info=True))
    try:
        module = entry.isolate(syntax.parse(text, JAX_TEXT, use_locations=True), "main")
    except Error as error:
        raise Uncapturable(f"we cannot read what JAX lowers the function to ({error.message})") from None
    if "sdy.sharding_constraint" in text or '"Sharding"' in text:
        module = rewrite(module, _drop_idle_constraint)
    return rewrite(module, host.fill) if host.guests else module


def _drop_idle_constraint(op: Op, builder: Rewriter) -> Sequence[Value] | None:
    """Under an explicit mesh, JAX constrains the sharding of every value, even of the scalars in a reduction's body.

    A scalar or an iota is the same on every device, and a constraint on it would only hide it from the passes.
    """
    if entry.target_of(op) not in ("sdy.sharding_constraint", "Sharding"):
        return None
    source = builder.producer(op.operands[0])
    return op.operands if not op.result.shape or (source and source.name == "stablehlo.iota") else None


def splice(ctx: mlir.LoweringRuleContext, module: Module, arguments: Sequence[Any]) -> Sequence[Any]:
    """Copy a module of plain StableHLO into JAX's, and call its first function."""
    if entry.calls_lapack(module.walk()):
        _initialize_lapack()
    draws = any(op.name == _RANDOM_BITS for op in module.walk())
    try:
        text = syntax.print_module(rewrite(module, _keep_sign) if draws else module, locations=True)
        parsed = ir.Module.parse(text)
    except ir.MLIRError as failure:
        raise _diagnose(failure, module) from None

    name, symbols = module.functions[0].name, ir.SymbolTable(parsed.operation)
    main: Any = symbols[name]
    if name != "main" and "main" in symbols:
        _rename(parsed, symbols["main"], entry.unused_name(module, "main"))
    ir.SymbolTable.set_symbol_name(main, "main")
    result_types, outer = main.type.results, ctx.module_context
    callee = mlir.merge_mlir_modules(outer.module, "reductions", parsed, dst_symtab=outer.symbol_table)
    return list(func.CallOp(result_types, ir.FlatSymbolRefAttr.get(callee), arguments).results)


def _keep_sign(op: Op, builder: Rewriter) -> Sequence[Value] | None:
    """XLA takes random bits for unsigned, whatever their declared type."""
    if op.name != _RANDOM_BITS or len(op.results) != 2 or not isinstance(op.results[1].type, TensorType):
        return None
    state, bits = op.results
    if bits.element.kind is not Kind.SIGNED:
        return None
    unsigned = TensorType(bits.shape, ELEMENT_TYPES[f"ui{bits.element.bits}"])
    state, drawn = builder.op(op.name, op.operands, [state.type, unsigned], op.attributes)
    return [state, builder.bitcast(drawn, bits.element)]


def caller() -> Location | None:
    """The innermost line of the user's Python that is running now."""
    frames = (frame for frame, _ in traceback.walk_stack(None))
    theirs = (frame for frame in frames if not frame.f_code.co_filename.startswith((_JAX_FOLDER, _OUR_FOLDER)))
    return next((Location(frame.f_code.co_filename, frame.f_lineno, 1) for frame in theirs), None)


def _rename(module: ir.Module, function: Any, name: str) -> None:
    for op in module.body.operations:
        ir.SymbolTable.replace_all_symbol_uses(function.name.value, name, op)
    ir.SymbolTable.set_symbol_name(function, name)


def _diagnose(failure: ir.MLIRError, module: Module) -> Error:
    """jaxlib's verifier knows the foreign ops, which ours does not."""
    first = failure.error_diagnostics[0]
    place = re.search(r":(\d+):(\d+)", str(first.location).rpartition('"')[2])
    locations = [op.location for op in module.walk() if op.location is not None]

    def is_there(location: Location) -> bool:
        return place is not None and (location.line, location.column) == (int(place[1]), int(place[2]))

    location = next(filter(is_there, locations), module.functions[0].location)
    return Error(first.message.partition("\n")[0], location)


@functools.cache
def _initialize_lapack() -> None:
    """A LAPACK call crashes unless jaxlib has loaded the library, which it does when it first lowers such a call."""
    matrix = jax.ShapeDtypeStruct((2, 2), np.float32)
    with jax.core.eval_context():
        jax.jit(jax.lax.linalg.cholesky).trace(matrix).lower(lowering_platforms=("cpu",))
