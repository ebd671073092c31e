"""Binary files: MLIR bytecode, StableHLO portable artifacts, the `jax.export` files that hold one, and HLO protos."""

from __future__ import annotations

import os
import pickle
import struct
import sys

from hloreduce.ir.diagnostics import Error, Location

_MAGIC = b"ML\xefR"
#: Where the table of an export lists its fields `platforms` and `mlir_module_serialized`. JAX never moves a field.
_EXPORT_SLOTS = 22, 30
_CONVERTER = "from hloreduce.syntax.converters import main; main()"


class DecodeError(Exception):
    """Why jaxlib could not convert a file."""


def is_binary(data: bytes) -> bool:
    # An export opens with a small 32-bit offset, which no UTF-8 text does.
    return data.startswith(_MAGIC) or (b"\0" in data[:4] and _MAGIC in data) or _is_proto(data)


def _is_proto(data: bytes) -> bool:
    """A module has the fields 1, 2 and 3. The first tag reads as a line end, and the others as control codes."""
    return data.startswith(b"\n") and b"\x12" in data and b"\x1a" in data


def decode(data: bytes, file: str, *, locations: bool = False) -> str:
    """The text of a binary file: HLO for a proto, and else MLIR, in which `locations` keeps each `loc(...)`."""
    try:
        if _is_proto(data):
            return convert_apart("proto_to_hlo", data)
        bytecode, platforms = (data, []) if data.startswith(_MAGIC) else _unpack_export(data, file)
        return convert_apart("bytecode_to_mlir", bytecode, platforms, locations)
    except DecodeError as failure:
        kind = "HLO proto" if _is_proto(data) else "MLIR bytecode"
        raise Error(f"cannot read this {kind}: {failure}", Location(file, 1, 1)) from None


def convert_apart(converter: str, data: bytes, *others: object) -> str:
    """Call a function of `converters` in a process of its own, since a damaged file can crash or hang jaxlib."""
    import subprocess  # which would add 3% to the start of every command

    command, request = [sys.executable, "-P", "-c", _CONVERTER], pickle.dumps((converter, data, *others))
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    try:
        done = subprocess.run(
            command, input=request, capture_output=True, env=environment, timeout=60 + len(data) / 1e6
        )
    except subprocess.TimeoutExpired:
        raise DecodeError("it is damaged") from None
    if done.returncode == 0:
        return done.stdout.decode(errors="surrogateescape")
    reason = done.stderr.decode(errors="replace").strip().rpartition("\n")[2] if done.returncode == 1 else ""
    raise DecodeError(reason or "it is damaged")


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
