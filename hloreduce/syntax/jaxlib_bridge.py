"""The calls into jaxlib's MLIR. They leave JAX itself unimported, which would take five times as long."""

from __future__ import annotations

import functools
import io
import os
import re
from collections.abc import Callable
from typing import Any

from hloreduce.ir.diagnostics import Error
from hloreduce.ir.limits import MAX_RANK

# JAX sets this before it loads jaxlib, which reads it once. Without it, XLA would later log on stderr.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "1")

from jaxlib import _jax
from jaxlib.mlir import ir, passmanager
from jaxlib.mlir._mlir_libs import _jax_mlir_ext
from jaxlib.mlir.dialects import chlo, sdy, stablehlo

#: What jaxlib calls the file when it is given text.
TEXT = "-"

_STATUS = re.compile(r":(\d+):(\d+): error: (.*)")
_PLACE = re.compile(r'"((?:[^"\\]|\\.)*)":(\d+):(\d+)')
_ESCAPES = re.compile(r"\\\\|(?:\\[89a-fA-F][0-9a-fA-F])++")
# jaxlib makes a list as long as the greatest number in a convolution's `[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]`.
_VAST_AXIS = re.compile(r"(?:dim_numbers\s*+=|\.conv<)(?:[\s\[\],?bfiox]|->|[0-9]{1,4}\b)*+([0-9]\w*+)")


stablehlo.register_stablehlo_passes()


def new_context() -> Any:
    """A context for one job: it keeps every constant that it has seen for as long as it lives."""
    context, registry = ir.Context(), ir.DialectRegistry()
    _jax_mlir_ext.register_dialects(registry)
    context.append_dialect_registry(registry)
    context.enable_multithreading(False)
    context.allow_unregistered_dialects = True
    for dialect in (stablehlo, chlo, sdy):
        dialect.register_dialect(context)
    # Python cannot register the `quant` dialect, but running a pass that depends on it loads it.
    loader = passmanager.PassManager.parse("builtin.module(vhlo-legalize-to-stablehlo)", context)
    loader.run(ir.Module.parse("", context).operation)
    return context


@functools.cache
def op_names() -> frozenset[str]:
    """The ops that XLA runs."""
    classes = [each for dialect in (stablehlo, chlo, sdy) for each in vars(dialect).values()]
    return frozenset(each.OPERATION_NAME for each in classes if hasattr(each, "OPERATION_NAME"))


def parse_module(text: str, refuse: Callable[[str, int, int], Error]) -> Any:
    """jaxlib's verified module. `refuse` makes the error from jaxlib's first message, its line and its column."""
    if vast := _VAST_AXIS.search(text):
        line, column = text.count("\n", 0, vast.start(1)) + 1, vast.start(1) - text.rfind("\n", 0, vast.start(1))
        raise refuse(f"this axis of a convolution is past the limit of {MAX_RANK} on rank", line, column)
    if (legible := _ESCAPES.sub(_as_text, text)) != text:
        parse_module(legible, refuse)  # jaxlib aborts the process if a message quotes a name that is not UTF-8
    try:
        return ir.Module.parse(text.encode(errors="surrogateescape"), new_context())
    except ir.MLIRError as error:
        raise _first_error(error, refuse) from None
    except ValueError as error:  # how the binding passes on a failure of C++, such as a list that is too long
        raise refuse(f"jaxlib cannot read this module: {error}", 0, 0) from None


def _as_text(escapes: re.Match[str]) -> str:
    data = bytes.fromhex(escapes[0].replace("\\", ""))
    return escapes[0] if data.decode(errors="ignore").encode() == data else escapes[0].replace("\\", "?")


def _first_error(error: Any, refuse: Callable[[str, int, int], Error]) -> Error:
    """jaxlib's verifier goes on to the next function after a fault."""

    def converted(diagnostic: Any) -> Error:
        place = _PLACE.search(str(diagnostic.location))
        line, column = (int(place[2]), int(place[3])) if place else (0, 0)
        return refuse(message_of(diagnostic), line, column)

    by_place: dict[object, Error] = {}
    for each in map(converted, error.error_diagnostics):
        by_place.setdefault(each.location, each)  # a second message on one op says only that it has failed
    first, *others = by_place.values() or [refuse(str(error.message), 0, 0)]
    first.others = tuple(others)
    return first


def message_of(diagnostic: Any) -> str:
    try:
        return " ".join(diagnostic.message.split())[:1000]
    except (RuntimeError, UnicodeError):  # the message quotes the input, and the binding cannot decode it
        return "a name holds bytes that are not UTF-8 text"


def generic_text(module: Any) -> str:
    data: bytes = module.operation.get_asm(binary=True, print_generic_op_form=True, enable_debug_info=True)
    return data.decode(errors="surrogateescape")


def refine(module: Any, refuse: Callable[[str, int, int], Error]) -> str:
    """The generic text of `module`, with the static shapes that follow from the arguments of its @main."""
    bytecode = io.BytesIO()
    module.operation.write_bytecode(bytecode)
    try:
        refined = _jax.mlir.refine_polymorphic_shapes(bytecode.getvalue(), enable_shardy=True)
    except _jax.JaxRuntimeError as error:
        found = _STATUS.search(str(error))
        raise refuse(found[3], int(found[1]), int(found[2])) if found else refuse(str(error), 0, 0) from None
    return generic_text(ir.Module.parse(refined, module.context))
