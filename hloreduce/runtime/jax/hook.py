"""What `enable` does to each program as JAX hands it to XLA."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from jaxlib.mlir import ir

from hloreduce.ir.diagnostics import Error, format_diagnostic, warn
from hloreduce.placement import Target
from hloreduce.placement.costs import REDUCTIONS
from hloreduce.runtime import mode
from hloreduce.runtime.jax import embed, reading, rewriting

_SUMS = (*REDUCTIONS, "stablehlo.scatter", "stablehlo.all_reduce", "stablehlo.reduce_scatter")


def compile_program(compile_: Callable[[Any], Any], module: Any, platform: str, devices: int) -> Any:
    """The executable of `module`, which JAX keeps and so must stay as it is."""
    enabled, exact, _ = mode.current()
    if not enabled:
        return compile_(module)
    if platform != "cpu" or devices > 1:
        where = "for several devices" if devices > 1 else f"for a {platform.upper()}"
        reason = f"it is {where}, where only hloreduce.jit compiles reductions"
    else:
        try:
            source = reading.Lowered(module)
            rewritten = source.parse(rewriting.rewrite(source, Target(exact=exact))) if source.reduces else None
            if rewritten is not None:
                return compile_(rewritten)
        except Exception as error:  # a program that runs without us must run with us
            if isinstance(error, Warning) or (exact and type(error) is Error):
                raise
            problem = error.message if isinstance(error, Error) else f"{type(error).__name__}: {error}"
            reason = f"hloreduce could not compile it ({problem.partition(chr(10))[0][:300]})"
        else:
            return compile_(module)

    found = _reductions(module)
    if exact and any(map(_adds_floats, found)):
        raise Error(f"the float sums of this program cannot be made exact: {reason}", embed.caller())
    executable = compile_(module)  # first, since a program that XLA refuses too needs no word from us
    named = [op for op in found if op.name in REDUCTIONS]
    if named:
        _warn_once(f"a program goes to XLA as it is: {reason}")
        places = (reading.first_place(str(op.location)) or embed.caller() for op in named)
        rewriting.report([format_diagnostic("remark", f"xla: {reason}", place) for place in places])
    return executable


@functools.cache
def _warn_once(message: str) -> None:
    warn(message, None)


def _reductions(module: Any) -> list[Any]:
    functions = (each for each in module.body.operations if embed.REWRITTEN not in each.attributes)
    return [op for function in functions for op in reading.walk(function) if op.name in _SUMS]


def _adds_floats(reduction: Any) -> bool:
    sums = (op for op in reading.walk(reduction) if op.name == "stablehlo.add")
    return any(isinstance(op.result.type.element_type, ir.FloatType | ir.ComplexType) for op in sums)
