"""The ways in: text, files of several chunks, and binary files."""

from __future__ import annotations

import io
import os
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from hloreduce.ir.diagnostics import Error, Errors
from hloreduce.ir.nodes import Function, Module
from hloreduce.ir.ops import OPS
from hloreduce.ir.types import Array, OpaqueType, Type
from hloreduce.ir.verifier import sound_part
from hloreduce.syntax.binary import decode, is_binary
from hloreduce.syntax.grammar import ForeignSyntax
from hloreduce.syntax.hlo import is_hlo, parse_hlo
from hloreduce.syntax.parser import Parser
from hloreduce.syntax.resolve import resolve_module, resolve_sound_part
from hloreduce.syntax.sizes import lower_sizes
from hloreduce.syntax.tuples import leaves

_SEPARATOR = re.compile(r"^[^\S\n]*+// -----(?://.*|[^\S\n]*+)(?:\n|\Z)", re.MULTILINE)
_OTHER_DIALECT = re.compile(
    r'^[^\S\n]*+(?:%[^=\n]*+=\s*+)?"?((linalg|tosa|tf|tf_executor|tfl|torch|onnx|scf|affine|memref|vector|llvm|gpu)\.[\w.]++)',
    re.MULTILINE,
)


def parse(
    text: object,
    file: str = "<string>",
    *,
    first_line: int = 1,
    use_locations: bool = False,
    allow_elided: bool = False,
    allow_unregistered: bool = False,
) -> Module:
    """The verified module that `text` holds, upgraded to today's StableHLO.

    `text` is MLIR or classic HLO, the bytes of any file that `load` reads, or a module or an operation of any MLIR
    Python bindings. Such an object, and bytecode, keep their source locations, and `str` of the result prints them.

    Diagnostics call the text `file`. The keyword options are internal: the text starts at line `first_line`, and with
    `use_locations` ops are placed where their `loc(...)` says. `allow_elided` admits constants whose data was left
    out, and `allow_unregistered` the ops and types of unknown dialects.
    """
    if not isinstance(text, str):
        text, is_located = _text_of(text, file)
        module = parse(
            text, file, use_locations=is_located, allow_elided=allow_elided, allow_unregistered=allow_unregistered
        )
        return replace(module, prints_locations=is_located)
    parser = Parser(text, file, first_line, use_locations=use_locations, allow_elided=allow_elided)
    try:
        with Errors() as errors:
            module = sound_part(parse_hlo(parser) if is_hlo(parser) else _parse_mlir(parser, errors), errors)
            verify_foreign(module, allow_unregistered=allow_unregistered)
    except Error:
        # Such a file is apt to fail before its first op of that dialect, on a type or a helper's op.
        if allow_unregistered or (found := _OTHER_DIALECT.search(text)) is None:
            raise
        problem = f"'{found[1]}' is of the {found[2]} dialect, which is not read"
        raise parser.error(f"{problem}; export the program as StableHLO", found.start(1)) from None
    return module


def _parse_mlir(parser: Parser, errors: Errors) -> Module:
    start = parser.location(parser.position)
    try:
        statements = parser.program()
    except ForeignSyntax:
        from hloreduce.syntax.foreign import parse_with_jaxlib

        statements = parse_with_jaxlib(parser)
    return lower_sizes(resolve_sound_part(statements, start, errors))


def verify_foreign(module: Module, *, allow_unregistered: bool = False) -> None:
    """Have jaxlib check the ops that we do not own, if there are any."""
    with Errors() as errors:
        if not allow_unregistered:
            module = replace(module, functions=tuple(errors.map(_with_known_types, module.functions)))
        if module.declarations or any(op.name not in OPS for op in module.walk()):
            from hloreduce.syntax.foreign import verify_foreign_ops

            verify_foreign_ops(module, errors, allow_unregistered)


def _with_known_types(function: Function) -> Function:
    defined = [
        (function.body.arguments, function.location),
        *((op.results, op.location) for op in function.body.walk()),
    ]
    for values, location in defined:
        for type_ in leaves(value.type for value in values):
            if isinstance(type_, OpaqueType) and not type_.text.startswith("!stablehlo."):
                raise Error(f"values of type {type_} are not supported", location)
    return function


def _text_of(source: object, file: str) -> tuple[str, bool]:
    """The text of bytes or of an MLIR object, and whether it was printed here with its locations."""
    if isinstance(source, bytes | bytearray | memoryview):
        data = bytes(source)
        return _decoded(data, file, locations=True), is_binary(data)
    printer = getattr(getattr(source, "operation", None), "get_asm", None)
    if printer is None:
        given = type(source).__name__
        raise Error(f"text must be a str of MLIR, bytes or an MLIR module, not {given}; load() reads a file")
    return printer(binary=True, enable_debug_info=True).decode(errors="surrogateescape"), True


def parse_verified(text: str, file: str) -> Module:
    """`parse`, for the generic form of a module that jaxlib has verified."""
    parser = Parser(text, file)
    return resolve_module(parser.program(), parser.location(0))


def read_aliases(text: str) -> Parser:
    """A parser whose `place` knows the aliases that `text` defines."""
    return Parser(text, "<aliases>")


def file_name(path: str | os.PathLike[str]) -> str:
    return "<stdin>" if path == "-" else os.fspath(path)


def read(path: str | os.PathLike[str], *, locations: bool = False) -> str:
    """The text of a file, or of standard input for `-`. With `locations`, bytecode keeps its own."""
    if not isinstance(path, str | os.PathLike):
        raise Error(f"path must be a str or a path, not {type(path).__name__}")
    try:
        data = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    except (OSError, ValueError) as error:
        raise Error(f"cannot read '{file_name(path)}': {getattr(error, 'strerror', error)}") from None
    return _decoded(data, file_name(path), locations=locations)


def _decoded(data: bytes, file: str, *, locations: bool) -> str:
    if is_binary(data):
        return decode(data, file, locations=locations)
    # Bytes that are not UTF-8 do no harm in a comment or a string, and are refused anywhere else.
    return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig", errors="surrogateescape").read()


def load(path: str | os.PathLike[str]) -> Module:
    """`parse` for a file: MLIR text or bytecode, a StableHLO portable artifact, a `jax.export` file, or HLO."""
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
