"""Binary files: MLIR bytecode, StableHLO portable artifacts, and the `jax.export` files that hold one."""

from __future__ import annotations

import os
import struct
import subprocess
import sys

from hloreduce.ir.diagnostics import Error, Location

_MAGIC = b"ML\xefR"
#: Where the table of an export lists its fields `platforms` and `mlir_module_serialized`. JAX never moves a field.
_EXPORT_SLOTS = 22, 30
_DECODER = "from hloreduce.syntax.jaxlib_bridge import decode_stdin; decode_stdin()"


def holds_bytecode(data: bytes) -> bool:
    # An export opens with a small 32-bit offset, which no UTF-8 text does.
    return data.startswith(_MAGIC) or (b"\0" in data[:4] and _MAGIC in data)


def decode(data: bytes, file: str) -> str:
    """The text of a binary file. jaxlib reads it in a process of its own, since a damaged one can crash or hang it."""
    bytecode, platforms = (data, []) if data.startswith(_MAGIC) else _unpack_export(data, file)
    command = [sys.executable, "-P", "-c", _DECODER, *platforms]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    try:
        done = subprocess.run(
            command, input=bytecode, capture_output=True, env=environment, timeout=60 + len(data) / 1e6
        )
    except (subprocess.TimeoutExpired, ValueError):
        reason = ""
    else:
        if done.returncode == 0:
            return done.stdout.decode(errors="surrogateescape")
        reason = done.stderr.decode(errors="replace").strip().rpartition("\n")[2] if done.returncode == 1 else ""
    raise Error(f"cannot read this MLIR bytecode: {reason or 'it is damaged'}", Location(file, 1, 1))


def _unpack_export(data: bytes, file: str) -> tuple[bytes, list[str]]:
    """The bytecode and the platforms of a serialized `Exported`, which is a FlatBuffer.

    `jax.export.deserialize` would need another package, and the user's pytree classes.
    """

    def number(code: str, position: int) -> int:
        return int(struct.unpack_from(code, data, position)[0])

    def vector(pointer: int, width: int = 1) -> range:
        start = pointer + number("<I", pointer)
        return range(start + 4, start + 4 + width * number("<I", start), width)

    def contents(pointer: int) -> bytes:
        return data[vector(pointer).start : vector(pointer).stop]

    try:
        table = number("<I", 0)
        platforms, bytecode = (table + number("<H", table - number("<i", table) + slot) for slot in _EXPORT_SLOTS)
        return contents(bytecode), [contents(pointer).decode() for pointer in vector(platforms, 4)]
    except (struct.error, UnicodeDecodeError):
        raise Error("this file holds MLIR bytecode, but is not a whole jax.export file", Location(file, 1, 1)) from None
