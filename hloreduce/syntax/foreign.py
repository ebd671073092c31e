"""Foreign ops, whose custom syntax jaxlib reads and whose constraints it checks.

jaxlib knows neither old spellings, nor IREE's ops, nor ours. So it is shown the file with a stand-in for
each op that we can read ourselves, and prints it in generic form, where the stand-ins lead back to the ops.
"""

from __future__ import annotations

import bisect
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from hloreduce.ir import limits
from hloreduce.ir.attributes import NO_ATTRIBUTES
from hloreduce.ir.diagnostics import Error, Errors, Location, suggestion
from hloreduce.ir.nodes import Function, Module, Op, Region
from hloreduce.ir.ops import OPS
from hloreduce.syntax import jaxlib_bridge
from hloreduce.syntax.grammar import ForeignSyntax
from hloreduce.syntax.lexer import COMMENT, IDENTIFIER, NAME, QUOTED, SUFFIX, VALUE
from hloreduce.syntax.parser import Parser
from hloreduce.syntax.printer import print_module
from hloreduce.syntax.spellings import CHECKS, current_name
from hloreduce.syntax.statements import BRANCHES, FUNCTIONS, MODULES, RETURNS, Statement

_DIALECTS = "stablehlo", "chlo", "sdy", "func", "hloreduce"
_STAND_IN = "hloreduce.stand_in"
_UNCHECKED = "hloreduce.unchecked."
_DEFINES = re.compile(r"\s*+=")
_TOKEN = re.compile(
    rf"(?P<comment>{COMMENT})|(?P<result>%{SUFFIX}\s*+(?::\s*+[0-9]++\s*+)?=\s*+)?"
    rf"(?:(?P<generic>{QUOTED})(?=\s*+\()|(?:applies\s++)?(?P<word>{NAME})(?!\s*+=))"
    rf"|(?P<sigiled>[#!]{SUFFIX})|@?{QUOTED}|[%@^]?{SUFFIX}|(?P<opening>[<(\[{{])|(?P<closing>[)\]}}]|(?<!-)>)"
)


def parse_with_jaxlib(parser: Parser) -> list[Statement]:
    """What `parser.program()` gives, for a file with foreign ops in custom form."""
    originals: list[Statement] = []
    pieces: list[str] = []
    new_starts, old_starts = [0], [0]
    for start, end, replacement in _respellings(parser, originals):
        pieces += [parser.text[old_starts[-1] : start], replacement]
        new_starts.append(new_starts[-1] + len(pieces[-2]) + len(replacement))
        old_starts.append(end)
    text = "".join([*pieces, parser.text[old_starts[-1] :]])
    line_starts = [0, *(match.end() for match in re.finditer("\n", text))]

    def offset_of(line: int, column: int) -> int:
        return line_starts[min(max(line, 1), len(line_starts)) - 1] + max(column - 1, 0)

    def position(line: int, column: int) -> int:
        """Where a place in the respelled text lies in the user's."""
        offset = offset_of(line, column)
        i = bisect.bisect_right(new_starts, offset) - 1
        old = old_starts[i] + offset - new_starts[i]
        return min(old, old_starts[i] + len(pieces[2 * i]) if 2 * i < len(pieces) else len(parser.text))

    def refuse(message: str, line: int, column: int) -> Error:
        start = position(line, column)
        name = IDENTIFIER.match(parser.text, start)
        if name and re.search("custom op '.*' is unknown|not found for custom op", message):
            return _unknown_op(name[0], parser.location(start))
        value = VALUE.match(text, offset_of(line, column))
        if value and "undeclared SSA value" in message:
            message = f"'{value[0]}' is not defined"
        return parser.error(message, start)

    def relocate(place: Location) -> Location:
        return parser.location(position(place.line, place.column)) if place.file == jaxlib_bridge.TEXT else place

    return parse_generic(jaxlib_bridge.generic_text(jaxlib_bridge.parse_module(text, refuse)), relocate, originals)


def _respellings(parser: Parser, originals: list[Statement]) -> Iterator[tuple[int, int, str]]:
    """The spans of the file that jaxlib must not see, in order, each with the text to show it."""
    end = depth = 0
    while token := _TOKEN.search(parser.text, end):
        kind, end = token.lastgroup, token.end()
        depth = max(depth + (kind == "opening") - (kind == "closing"), 0)
        parser.check_brackets(depth, token.start())
        if kind is None or kind in ("opening", "closing"):
            continue
        start, name = token.start(kind), token[kind].strip('"')
        parser.advance(start)
        if kind == "comment":
            replacement = ""
        elif kind == "sigiled" and _DEFINES.match(parser.text, end):
            parser.alias_definition()  # for the limits
            continue
        elif name == "!mhlo.token":
            replacement, end = str(parser.type()), parser.end
        elif name.partition(".")[0] == "#mhlo" and parser.text.startswith("<", end):
            replacement, end = parser.attribute().text, parser.end  # type: ignore[union-attr]
        elif name == "loc":
            loc, end = parser.loc(), parser.end
            is_alias = parser.text[max(start - 80, 0) : start].rstrip().endswith("=")
            replacement = f"loc{loc}" if parser.use_locations else "loc(unknown)" * is_alias
        elif kind == "sigiled" or ("." not in name and not token["result"] and name not in _BARE_OPS):
            continue
        elif "applies" not in token[0] and (op := _read_op(parser, name, is_generic=kind == "generic")):
            uses = op.uses()
            names, types = ", ".join(name for name, _ in uses), ", ".join(str(type_) for _, type_ in uses)
            results = ", ".join(map(str, op.result_types))
            replacement, end = f'"{_STAND_IN}"({names}) {{n = {len(originals)}}} : ({types}) -> ({results})', parser.end
            originals.append(op)
        else:
            replacement = token[kind].replace(name, _jaxlib_name(name, is_generic=kind == "generic"))
        yield start, end, replacement


_BARE_OPS = ("func", "return", "call", "br", "cond_br")
_STRUCTURE = MODULES | FUNCTIONS | RETURNS | BRANCHES


def _read_op(parser: Parser, name: str, *, is_generic: bool) -> Statement | None:
    if name in _STRUCTURE or name.startswith("sdy.") or not (is_generic or parser.custom_form(name)):
        return None
    try:
        return parser.operation()
    except ForeignSyntax:
        return None


def _jaxlib_name(name: str, *, is_generic: bool) -> str:
    today = current_name(name)
    if name in FUNCTIONS:
        return "func.func"
    if name in RETURNS:
        return today if today in jaxlib_bridge.op_names() or name.startswith("shape.") else "func.return"
    if name in BRANCHES:
        return f"cf.{name.rpartition('.')[2]}"
    if is_generic and today.startswith(("stablehlo.", "hloreduce.")):
        return _UNCHECKED + name  # its attributes may be of any era
    return today if today in jaxlib_bridge.op_names() else name


class _JaxlibOutputParser(Parser):
    """Reads what jaxlib printed. The user never sees that text, so every place is taken from a `loc(...)`."""

    def __init__(self, text: str, relocate: Callable[[Location], Location], originals: Sequence[Statement]) -> None:
        super().__init__(text, "<jaxlib>", use_locations=True, allow_elided=True)
        self._relocate = relocate
        self._originals = originals

    def place(self, text: str) -> Location | None:
        return self._relocate(super().place(text) or Location(jaxlib_bridge.TEXT, 1, 1))

    def operation(self) -> Statement:
        start = self.position
        try:
            op = super().operation()
        except Error as error:
            if error.location is None or error.location.file != self.file:
                raise
            raise Error(error.message, self.place(self.text[self.text.find(" loc(", start) :])) from None
        op.name = op.name.removeprefix(_UNCHECKED)
        for region in op.regions:
            for block in region:
                block.location = op.location
        if op.name == _STAND_IN and op.attributes.get("n") in range(len(self._originals)):
            op.original = self._originals[op.attributes["n"]]
            op.location = op.original.location
        return op


def parse_generic(
    text: str, relocate: Callable[[Location], Location], originals: Sequence[Statement] = ()
) -> list[Statement]:
    return _JaxlibOutputParser(text, relocate, originals).program()


def numbered_text(module: Module) -> tuple[str, Callable[[int], Location | None]]:
    """`module` in generic form with each op placed at its own last line, and the way back from a line of that text."""
    lines, locations = [0], [module.location]

    def numbered(location: Location | None, line: int) -> str:
        lines.append(line)
        locations.append(location)
        return f'"":{line}:0'

    def locate(line: int) -> Location | None:
        at = bisect.bisect_left(lines, line)
        return locations[at] if at < len(lines) else module.location

    return print_module(module, locations=numbered, generic=True), locate


def verify_foreign_ops(module: Module, errors: Errors, allow_unregistered: bool) -> None:
    """With `allow_unregistered`, an op of a dialect that XLA does not run is taken as it is."""

    def known(op: Op) -> Op:
        is_excused = allow_unregistered and "." in op.name and op.name.partition(".")[0] not in _DIALECTS
        if op.name not in OPS and not _is_foreign(op) and not is_excused:
            raise _unknown_op(op.name, op.location)
        return op

    def foreign_part(function: Function) -> Function:
        for op in function.body.walk():
            known(op)
        return replace(function, body=_foreign_part(function.body))

    declarations = tuple(filter(_is_foreign, errors.map(known, module.declarations)))
    functions = tuple(errors.map(foreign_part, module.functions))
    text, locate = numbered_text(replace(module, functions=functions, declarations=declarations))
    jaxlib_bridge.parse_module(text, lambda message, line, column: Error(message, locate(line)))


def _is_foreign(op: Op) -> bool:
    return op.name not in OPS and op.name in jaxlib_bridge.op_names()


def _foreign_part(region: Region) -> Region:
    """The foreign ops of `region`, with stand-ins for the other ops that hold or feed them."""
    needed, ops = set(region.returns), []
    for op in reversed(region.ops):
        if _is_foreign(op) or any(_is_foreign(inner) for each in op.regions for inner in each.walk()):
            op = replace(op, regions=tuple(map(_foreign_part, op.regions)))
            needed.update(op.uses())
            ops.append(op if _is_foreign(op) else replace(op, name=_STAND_IN, attributes=NO_ATTRIBUTES))
        elif not needed.isdisjoint(op.results):
            # Ops such as `dynamic_reshape` are checked against the constants that give their shapes.
            is_shape = op.name == "stablehlo.constant" and op.result.tensor.size <= limits.MAX_RANK
            ops.append(op if is_shape else Op(_STAND_IN, (), op.results, location=op.location))
    return replace(region, ops=tuple(reversed(ops)))


def _unknown_op(name: str, location: Location | None) -> Error:
    known = {*OPS, *jaxlib_bridge.op_names(), *CHECKS, "func.func", "func.return", "util.unfoldable_constant"}
    dialect, _, short = current_name(name).rpartition(".")
    # Within a dialect that we know, the shared prefix would make every name look alike.
    siblings = [each.partition(".")[2] for each in known if each.startswith(f"{dialect or 'stablehlo'}.")]
    hint = suggestion(short, sorted(siblings)).replace(" '", f" '{dialect or 'stablehlo'}.")
    if not hint and not (dialect and siblings):
        hint = suggestion(name, sorted({*known, "return", "module"})) or "; XLA runs the StableHLO and CHLO ops only"
    return Error(f"unknown op '{name}'{hint}", location)
