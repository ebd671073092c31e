"""Putting a module of ours into the MLIR module that JAX is building."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.interpreters import mlir
from jaxlib.mlir import ir

from hloreduce import syntax
from hloreduce.ir.diagnostics import Error, Location
from hloreduce.ir.nodes import Module, Op, Value
from hloreduce.ir.rewrite import Rewriter, rewrite
from hloreduce.ir.symbols import entry_function, unused_name
from hloreduce.ir.types import ELEMENT_TYPES, Kind, TensorType
from hloreduce.passes.form.exact_exports import WRITTEN, written_text
from hloreduce.passes.prepare.signature import calls_lapack
from hloreduce.runtime.jax import internals

#: The attribute of the functions that have been through our passes, and must not go through them again.
REWRITTEN = "hloreduce.rewritten"

_RANDOM_BITS = "stablehlo.rng_bit_generator"


def print_for_jax(module: Module, spell: Callable[[Location | None], str]) -> str:
    draws = any(op.name == _RANDOM_BITS for op in module.walk())
    return syntax.print_module(rewrite(module, _keep_sign) if draws else module, locations=lambda at, _: spell(at))


def parse(text: str, written: Module) -> Any:
    """The MLIR module for the `text` that we made of a user's module, with its entry named `main`."""
    if calls_lapack(written.walk()):
        _initialize_lapack()
    try:
        parsed = ir.Module.parse(text)
    except ir.MLIRError as failure:
        raise _diagnose(failure, written) from None
    name, symbols = entry_function(written).name, ir.SymbolTable(parsed.operation)
    main = symbols[name]
    if name != "main" and "main" in symbols:
        _rename(parsed, symbols["main"], unused_name(written, "main"))
    ir.SymbolTable.set_symbol_name(main, "main")
    return parsed


def merge(ctx: mlir.LoweringRuleContext, module: Any, exact: bool, written: Callable[[], Module] | None) -> Any:
    """Move the functions of `module` into JAX's, and return what was its `main`. We made it of `written`, if given.

    An export may get kernels where it is called, unless its sums are exact: those must stay as they are.
    """
    is_export = internals.site(ctx).is_export
    for op in module.body.operations if exact or not is_export else ():
        if op.operation.name == "func.func":
            op.attributes[REWRITTEN] = ir.BoolAttr.get(True)
    main = internals.merge(ctx, module)
    if is_export and written is not None:
        main.attributes[WRITTEN] = ir.StringAttr.get(written_text(written()))
        main.attributes["no_inline"] = ir.UnitAttr.get()  # or JAX would lose both attributes as it works out shapes
    return main


def has_rewritten(module: Any) -> bool:
    return any(REWRITTEN in op.attributes for op in module.body.operations)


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

    location = next(filter(is_there, locations), entry_function(module).location)
    return Error(first.message.partition("\n")[0], location)


@functools.cache
def _initialize_lapack() -> None:
    """A LAPACK call crashes unless jaxlib has loaded the library, which it does when it first lowers such a call."""
    matrix = jax.ShapeDtypeStruct((2, 2), np.float32)
    with jax.core.eval_context():
        jax.jit(jax.lax.linalg.cholesky).trace(matrix).lower(lowering_platforms=("cpu",))
