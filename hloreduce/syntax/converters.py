"""A program that has jaxlib turn one file into text. `binary.convert_apart` runs it."""

from __future__ import annotations

import pickle
import re
import sys
from collections.abc import Sequence
from typing import Any

from hloreduce.syntax.jaxlib_bridge import message_of, new_context

# isort: split
from jaxlib import _hlo, _jax  # type: ignore[attr-defined]
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import mhlo, stablehlo


def main() -> None:
    """A refusal is exit status 1, with the reason as the last line on stderr."""
    name, *arguments = pickle.load(sys.stdin.buffer)
    try:
        sys.stdout.buffer.write(globals()[name](*arguments))
    except (RuntimeError, ValueError) as error:
        lines = [line for line in str(error).splitlines() if line.strip()] or [""]
        reason = next((line for line in lines if ": error: " in line), lines[0])
        sys.exit("\n" + re.sub(r"^[A-Z_]+: ", "", reason)[:1000])


def bytecode_to_mlir(data: bytes, platforms: Sequence[str], locations: bool) -> bytes:
    """`platforms` are those of an export."""
    context, messages = new_context(), []

    def note(diagnostic: Any) -> bool:
        messages.append(message_of(diagnostic))
        return True

    context.attach_diagnostic_handler(note)
    try:
        module: Any = stablehlo.deserialize_portable_artifact(context, data)
    except ValueError:
        raise ValueError(messages[0] if messages else "") from None
    if len(platforms) > 1:
        names = [ir.StringAttr.get(platform, context) for platform in platforms]
        module.operation.attributes["hloreduce.platforms"] = ir.ArrayAttr.get(names, context)
    return bytes(module.operation.get_asm(binary=True, enable_debug_info=locations))


def proto_to_hlo(data: bytes) -> bytes:
    """An `HloSnapshot` holds an `HloProto` in its first field, and that holds the `HloModuleProto` in its own."""
    options = _hlo.HloPrintOptions()
    options.print_large_constants = True
    for _ in range(3):
        try:
            return str(_hlo.HloModule.from_serialized_hlo_module_proto(data).to_string(options)).encode()
        except (RuntimeError, ValueError):
            field = re.match(rb"\n([\x80-\xff]{0,9}[\0-\x7f])", data)
            if field is None:
                break
            length = sum((byte & 127) << 7 * place for place, byte in enumerate(field[1]))
            data = data[field.end() : field.end() + length]
    raise ValueError("it is damaged")


def hlo_to_mlir(marked: bytes, written: bytes) -> bytes:
    """Generic MLIR for the `marked` text. Where that does not parse, the text as it was `written` has the last word."""
    try:
        module = _hlo.hlo_module_from_text(marked.decode())
    except RuntimeError:
        module = _hlo.hlo_module_from_text(written.decode())
    context = new_context()
    mhlo.register_mhlo_dialect(context)
    converted: Any = ir.Module.parse(_jax.mlir.hlo_to_stablehlo(module.as_serialized_hlo_module_proto()), context)
    options = {"print_generic_op_form": True, "enable_debug_info": True, "use_local_scope": True}
    return bytes(converted.operation.get_asm(binary=True, **options))
