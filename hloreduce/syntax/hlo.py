"""XLA's classic HLO. jaxlib parses and converts it; we only tell it on which line each instruction stands."""

from __future__ import annotations

import re
from collections.abc import Sequence

from hloreduce.ir.attributes import Elided
from hloreduce.ir.diagnostics import Error, Location
from hloreduce.ir.nodes import Module, Op, Value
from hloreduce.ir.rewrite import Rewriter, rewrite
from hloreduce.ir.symbols import entry_function, isolate
from hloreduce.ir.types import TensorType
from hloreduce.syntax.binary import DecodeError, convert_apart
from hloreduce.syntax.lexer import COMMENT, QUOTED, Lexer
from hloreduce.syntax.resolve import resolve_module
from hloreduce.syntax.terms import TermParser

_ENTRY = re.compile(r"^[^\S\n]*+ENTRY\s", re.MULTILINE)
_INSTRUCTION = re.compile(r"\s*+(?:ROOT\s++)?(%?[\w.-]++)\s*+=\s*+(?:\(|[a-z]\w*+\[)")
_METADATA = re.compile(rf'({QUOTED})|{COMMENT}|,\s*+metadata=\{{(?:{QUOTED}|[^"{{}}]|\{{[^{{}}]*+\}})*+\}}')
_STRING = re.compile(QUOTED)
_NO_DATA, _ELIDED = "constant({...})", "hloreduce.elided"
_STATUS = re.compile(r"(\d+):(\d+): error: (.*)")


def is_hlo(lexer: Lexer) -> bool:
    return lexer.at("HloModule") or ("ENTRY" in lexer.text and _ENTRY.search(lexer.text) is not None)


def parse_hlo(lexer: TermParser) -> Module:
    """The entry computation, as `main`, and what it calls. Each op is placed at its instruction."""
    from hloreduce.syntax.foreign import parse_generic

    def at(line: int, column: int) -> Location:
        return Location(lexer.file, line + lexer.first_line - 1, column, lexer.source)

    text, start = lexer.text.replace("\ufeff", " "), lexer.location(lexer.position)
    if lexer.allow_elided:  # XLA would put arbitrary values in their place
        text = text.replace(_NO_DATA, f'custom-call(), custom_call_target="{_ELIDED}"')
    marked, places = _marked(text)
    for line, place in places:
        if _NO_DATA in line:
            advice = "--xla_dump_large_constants or --xla_dump_hlo_as_proto keeps it"
            raise Error(f"the dump leaves this constant out; {advice}", at(*place))
        if " bitcast(" in line and re.search(r":T\(", line):
            raise Error("a bitcast of a tiled layout is not read; take the dump from before optimization", at(*place))
    try:
        generic = convert_apart("hlo_to_mlir", marked.encode(errors="replace"), text.encode(errors="replace"))
    except DecodeError as failure:
        found = _STATUS.search(str(failure))
        if found:
            raise Error(_explained(found[3]), at(int(found[1]), max(int(found[2]), 1))) from None
        raise Error(f"cannot read this HLO: {failure}", start) from None
    generic = re.sub(r'loc\("(\d+):(\d+)"\)', r'loc("hlo":\1:\2)', generic)
    statements = parse_generic(generic, lambda place: at(place.line, place.column) if place.file == "hlo" else start)
    module = rewrite(resolve_module(statements, start), _restore_elided)
    return isolate(module, entry_function(module))  # the body of each fusion is also there as a function


def _explained(refusal: str) -> str:
    """Each release of XLA may add ops and attributes to HLO, which an older jaxlib then lacks."""
    if not refusal.startswith("unexpected attribute") and "Unknown opcode" not in refusal:
        return refusal
    from jaxlib import version

    advice = f"jaxlib {version.__version__} does not know it, so if a newer XLA wrote this file, upgrade JAX"
    return f"{refusal.partition('. Allowed')[0].rpartition(', error: ')[2]}; {advice}"


def _restore_elided(op: Op, builder: Rewriter) -> Sequence[Value] | None:
    is_elided = op.attributes.get("call_target_name") == _ELIDED and isinstance(op.results[0].type, TensorType)
    return [builder.literal(Elided.of_type(op.result.tensor))] if is_elided else None


def _marked(text: str) -> tuple[str, list[tuple[str, tuple[int, int]]]]:
    """`text` with its place as the only metadata of each instruction; and each instruction's line, with that place."""
    lines = _METADATA.sub(lambda match: match[1] or "\n" * match[0].count("\n"), text).split("\n")
    places, depth, is_open = [], 0, False
    for number, line in enumerate(lines):
        bare = _STRING.sub('""', line)
        if not is_open and (head := _INSTRUCTION.match(bare)):
            places.append((line, (number + 1, head.start(1) + 1)))
            bare, depth, is_open = bare[head.start(1) :], 0, True
        depth += sum(map(bare.count, "([{")) - sum(map(bare.count, ")]}"))
        goes_on = bare.rstrip().endswith(",") or "".join(lines[number + 1 : number + 2]).lstrip().startswith(",")
        if is_open and depth <= 0 and not goes_on:
            lines[number] += ', metadata={{op_name="{}:{}"}}'.format(*places[-1][1]) * (depth == 0)
            is_open = False
    return "\n".join(lines), places
