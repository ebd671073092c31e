"""What `enable` does to each program as JAX hands it to XLA."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax
from jaxlib.mlir import ir

from hloreduce.ir.diagnostics import Error, warn
from hloreduce.ir.indexing import SCATTER
from hloreduce.passes.form.exact_spellings import ADDITIONS, ALL_REDUCE, HIDDEN_SUMS, REDUCE_SCATTER
from hloreduce.placement import Target
from hloreduce.placement.relatives import REDUCTIONS
from hloreduce.placement.remarks import Remark
from hloreduce.placement.subjects import Subject
from hloreduce.runtime import mode
from hloreduce.runtime.jax import bodies, embed, internals, origins, reading, rewriting

#: Ends the name of each program that is compiled under `exact=True`, so that a saved executable shows it.
EXACT_SUFFIX = ".hloreduce.exact"

_SUMS = (*REDUCTIONS, SCATTER, ALL_REDUCE, REDUCE_SCATTER, *HIDDEN_SUMS)

#: Under `--report`, this is given each executable that we have changed, its plain module, and how to compile that.
on_rewrite: Callable[[Any, Any, Callable[[Any], Any]], None] | None = None


def install() -> None:
    """Have JAX show us each program, and key its caches by the mode."""
    with mode.lock:
        if mode.context is None:
            internals.wrap_compile(compile_program)
            mode.context = jax.make_user_context(mode.Mode())


def compile_program(compile_: Callable[[Any], Any], module: Any, platform: str, devices: int) -> Any:
    """The executable of `module`, which JAX keeps and so must stay as it is."""
    enabled, exact, *_ = mode.for_compiling()
    if not enabled:
        return compile_(module)
    compile_ours = functools.partial(_compile_as_exact, compile_) if exact else compile_
    name, executable, left = internals.name_of(module), None, module
    rewrite = functools.partial(_rewrite, name=name, exact=exact)
    if platform != "cpu":
        reason = f"it is for a {platform.upper()}, where only hloreduce.jit compiles reductions"
    else:
        try:
            made = rewrite(module) if devices == 1 else bodies.rewrite_bodies(module, devices, rewrite)
            if made is not None:
                executable, left = compile_ours(made), made
        except Exception as error:  # a program that runs without us must run with us
            if isinstance(error, Warning) or (exact and type(error) is Error):
                raise
            problem = error.message if isinstance(error, Error) else f"{type(error).__name__}: {error}"
            reason = f"hloreduce could not compile it ({problem.partition(chr(10))[0][:300]})"
        else:
            if executable is not None and on_rewrite is not None:
                on_rewrite(executable, module, compile_)
            if devices == 1:
                return executable or compile_ours(module)
            reason = (
                "it is for several devices, where only hloreduce.jit compiles reductions outside pmap and shard_map"
            )

    if exact and adds_floats(left):
        raise Error(f"the float sums of this program cannot be made exact: {reason}", origins.caller())
    executable = executable or compile_ours(module)  # first, since a program that XLA refuses too needs no word from us
    named = [op for op in _reductions(left) if op.name in REDUCTIONS]
    if named:
        _warn_once(f"{'a program' if left is module else 'part of a program'} goes to XLA as it is: {reason}")
        rewriting.report(_remark(op, name, reason) for op in named)
    return executable


def _remark(op: Any, name: str, reason: str) -> Remark:
    """For an MLIR operation, since we may be unable to read its module."""
    (location, functions), read = reading.origin_of(op, name), op.operands[0].type
    subject = Subject("reduction", str(read.element_type), tuple(read.shape))
    return Remark(location, "xla", subject, (reason,), functions)


def _rewrite(module: Any, name: str, exact: bool) -> Any | None:
    """What we make of a module for one CPU device, if it holds anything for us."""
    source = reading.Lowered(module, name=name)
    if source.reduces or (exact and adds_floats(module)):
        return source.parse(rewriting.rewrite(source, Target(exact=exact)))
    return None


def _compile_as_exact(compile_: Callable[[Any], Any], module: Any) -> Any:
    attributes = module.operation.attributes
    name = attributes["sym_name"]
    attributes["sym_name"] = ir.StringAttr.get(name.value.removesuffix(EXACT_SUFFIX) + EXACT_SUFFIX, module.context)
    try:
        return compile_(module)
    finally:
        attributes["sym_name"] = name


@functools.cache
def _warn_once(message: str) -> None:
    warn(message, None)


def _reductions(module: Any) -> list[Any]:
    functions = (each for each in module.body.operations if embed.REWRITTEN not in each.attributes)
    return [op for function in functions for op in reading.walk(function) if op.name in _SUMS]


def adds_floats(module: Any) -> bool:
    """Whether an MLIR module may hold a float sum that we have not rewritten."""
    additions = (
        op
        for reduction in _reductions(module)
        for op in (reduction, *reading.walk(reduction))
        if op.name in ADDITIONS + HIDDEN_SUMS
    )
    return any(isinstance(op.results[0].type.element_type, ir.FloatType | ir.ComplexType) for op in additions)
