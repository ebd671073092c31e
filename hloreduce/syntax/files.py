"""The ways in: text, files of several chunks, and binary files."""

from __future__ import annotations

import io
import os
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from hloreduce.ir.diagnostics import Error
from hloreduce.ir.nodes import Module
from hloreduce.ir.ops import OPS
from hloreduce.ir.types import Array, Type
from hloreduce.ir.verifier import verify
from hloreduce.syntax.binary import decode, holds_bytecode
from hloreduce.syntax.grammar import ForeignSyntax
from hloreduce.syntax.parser import Parser
from hloreduce.syntax.resolve import resolve_module

_SEPARATOR = re.compile(r"^[^\S\n]*+// -----(?://.*|[^\S\n]*+)(?:\n|\Z)", re.MULTILINE)


def parse(text: str, file: str = "<string>", *, first_line: int = 1, use_locations: bool = False) -> Module:
    """The verified module that `text` holds, upgraded to today's StableHLO.

    Diagnostics call the text `file`. The keyword options are internal: the text starts at line `first_line`, and with
    `use_locations` ops are placed where their `loc(...)` says.
    """
    if not isinstance(text, str):
        raise Error(f"text must be a str of MLIR, not {type(text).__name__}; load() reads a file")
    parser = Parser(text, file, first_line, use_locations=use_locations)
    start = parser.location(parser.position)
    if parser.at(("HloModule", "ENTRY ")):
        raise parser.error(
            "this is XLA's classic HLO text, not MLIR; convert it with 'hlo-translate --hlo-to-mlir',"
            " or print it from JAX with jax.jit(f).lower(...).as_text()"
        )
    try:
        statements = parser.program()
    except ForeignSyntax:
        from hloreduce.syntax.foreign import parse_with_jaxlib

        statements = parse_with_jaxlib(parser)
    module = resolve_module(statements, start)
    verify(module)
    if module.declarations or any(op.name not in OPS for op in module.walk()):
        from hloreduce.syntax.foreign import verify_foreign_ops

        verify_foreign_ops(module)
    return module


def file_name(path: str | os.PathLike[str]) -> str:
    return "<stdin>" if path == "-" else os.fspath(path)


def read(path: str | os.PathLike[str]) -> str:
    """The MLIR text of a text or binary file, or of standard input for `-`."""
    if not isinstance(path, str | os.PathLike):
        raise Error(f"path must be a str or a path, not {type(path).__name__}")
    try:
        data = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    except (OSError, ValueError) as error:
        raise Error(f"cannot read '{file_name(path)}': {getattr(error, 'strerror', error)}") from None
    if holds_bytecode(data):
        return decode(data, file_name(path))
    # Bytes that are not UTF-8 do no harm in a comment or a string, and are refused anywhere else.
    return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig", errors="surrogateescape").read()


def load(path: str | os.PathLike[str]) -> Module:
    """`parse` for a file: MLIR text or bytecode, a StableHLO portable artifact, or a serialized `jax.export` file."""
    return parse(read(path), file_name(path))


def split(text: str) -> list[tuple[str, int]]:
    """The chunks between lines of `// -----`, each with the number of its first line."""
    chunks, line = [], 1
    for chunk in _SEPARATOR.split(text):
        chunks.append((chunk, line))
        line += chunk.count("\n") + 1
    return chunks


def specialize(module: Module, function: str, argument_types: Sequence[Type], known: Mapping[int, Array]) -> Module:
    """`function` and what it calls, with static shapes throughout, for arguments of `argument_types`.

    `known` gives, by position, the values of the arguments that shapes may depend on. They remain arguments.
    """
    from hloreduce.syntax.shapes import refine_shapes

    return refine_shapes(module, function, argument_types, known)
