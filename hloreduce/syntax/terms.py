"""The parser of types, attributes and locations, and of the aliases and resources that stand for them."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar, cast

from hloreduce.ir import limits
from hloreduce.ir.attributes import ArrayAttr, Attribute, Attributes, Dense, Elided, Number, Symbol, Verbatim
from hloreduce.ir.diagnostics import Error, Location, suggestion
from hloreduce.ir.records import RECORDS
from hloreduce.ir.types import (
    DYNAMIC,
    ELEMENT_TYPES,
    F64,
    I64,
    TOKEN,
    ElementType,
    Kind,
    OpaqueType,
    TensorType,
    TupleType,
    Type,
    quantized,
)
from hloreduce.syntax import literals
from hloreduce.syntax.lexer import COMMENT, IDENTIFIER, NAME, NUMBER, QUOTED, SUFFIX, Lexer
from hloreduce.syntax.records import parse_record

T = TypeVar("T")

UNIT = Verbatim("unit")

_PLAIN_TENSOR = re.compile(r"tensor<[0-9a-zA-Z?]++>")
_SIZE = re.compile(r"[0-9]++|\?")
_SIGILED = re.compile(rf"[#!]{SUFFIX}")
_DEFINITION = re.compile(rf"{COMMENT}|{QUOTED}|([#!]{SUFFIX})\s*+=(?:\s*+type\b)?")
_VERBATIM_PART = re.compile(rf"{QUOTED}|(?P<space>(?:\s|{COMMENT})++)|(?P<alias>[#!]{SUFFIX})(?!<)")
_LIST_BODY = re.compile(rf"(?:[^>/:]++|{COMMENT})*+")
_HEX_BODY = re.compile(r'"0x[^"\n]*+"')
_RESOURCE = re.compile(rf'{COMMENT}|({NAME}|{QUOTED})\s*+:\s*+(?="0x)|{QUOTED}')
_PLACE = re.compile(rf"{COMMENT}|({QUOTED})(?:\s*:\s*([0-9]{{1,10}})(?:\s*:\s*([0-9]{{1,10}}))?)?|(#{SUFFIX})")
_QUOTED_ENUM = re.compile(r'^(#\w+)<"(\w+ \w+)">$')
_DOTTED_ENUM = re.compile(r"^#mhlo\.(rng_\w+)<")
_SHARED_WITH_MHLO = re.compile(
    r"#mhlo(?=<(?:comparison|precision|fft|rng|transpose)"
    r"|\.(?:channel_handle|output_operand_alias|result_accuracy))"
)
_RECORDS = {f"#{dialect}.{name}": record for dialect in ("stablehlo", "mhlo") for name, record in RECORDS.items()}


@dataclass(frozen=True, slots=True)
class FunctionType(Verbatim):
    inputs: tuple[Type, ...]
    results: tuple[Type, ...]

    @staticmethod
    def of(inputs: list[Type], results: list[Type]) -> FunctionType:
        text = f"({', '.join(map(str, inputs))}) -> ({', '.join(map(str, results))})"
        return FunctionType(text, tuple(inputs), tuple(results))


def without_index(attribute: Attribute, location: Location | None) -> Attribute:
    """A literal of `index` type as one of i64. It is read as text, since a layout must stay as it was spelt."""
    if not isinstance(attribute, Verbatim) or not attribute.text.endswith(("index", "index>")):
        return attribute
    try:
        return TermParser("i64".join(attribute.text.rsplit("index", 1)), "").attribute()
    except Error as error:
        raise Error(error.message, location) from None


class TermParser(Lexer):
    """A type that is not a tensor or a tuple, a bare `f32` included, is read as an `OpaqueType`."""

    def __init__(self, text: str, file: str, first_line: int = 1, *, allow_elided: bool = False) -> None:
        super().__init__(text, file, first_line)
        self.allow_elided = allow_elided
        self.depth = self._deepest = 0
        self._tensor_types: dict[str, Type] = {}
        self._aliases: dict[tuple[str, object], tuple[Any, int, int]] = {}
        self._expanded = 0
        self._places: dict[str, Location | None] = {}

    @contextmanager
    def nested(self) -> Iterator[None]:
        self._reach(self.depth + 1)
        self.depth += 1
        try:
            yield
        finally:
            self.depth -= 1

    def _reach(self, depth: int) -> None:
        if depth > limits.MAX_NESTING:
            raise self.error(f"nesting is past the limit of {limits.MAX_NESTING} levels")
        self._deepest = max(self._deepest, depth)

    def detour(self, position: int, read: Callable[[], T]) -> T:
        """Read something elsewhere in the file, and come back."""
        end = self.end
        self.advance(position)
        with self.nested():
            value = read()
        self.advance(end)
        return value

    # Types

    def type(self) -> Type:
        type_ = self._any_type()
        return OpaqueType(type_.name) if isinstance(type_, ElementType) else type_

    def _any_type(self) -> ElementType | Type:
        plain = self.peek(_PLAIN_TENSOR)
        if plain in self._tensor_types:
            self.advance(self.position + len(plain))
            return self._tensor_types[plain]
        start = self.position
        if self.accept("tensor"):
            type_ = self._tensor_type(start)
            if plain:
                self._tensor_types[plain] = type_
            return type_
        if self.accept("tuple"):
            with self.nested():
                return TupleType(tuple(self.delimited("<", self.type, ">")))
        return self._element_type()

    def signature(self) -> tuple[list[Type], list[Type]]:
        inputs = self.delimited("(", self.type, ")")
        self.expect("->")
        return inputs, self.result_types()

    def result_types(self) -> list[Type]:
        return self.delimited("(", self.type, ")") if self.at("(") else [self.type()]

    def _tensor_type(self, start: int) -> Type:
        self.expect("<")
        if self.at("*"):
            raise self.error("a tensor of unknown rank cannot be compiled; write a size or a '?' for each axis")
        shape = []
        while size := self.peek(_SIZE):
            if len(size) > 18:
                raise self.error("this size is past the limit for one tensor")
            shape.append(DYNAMIC if size == "?" else int(size))
            self.advance(self.position + len(size))
            if not self.at("x"):
                raise self.expected("'x' and an element type")
            self.advance(self.position + 1)
        element = self._element_type()
        if has_encoding := self.accept(","):
            with self.nested():
                self.attribute()
        self.expect(">")
        if has_encoding or not isinstance(element, ElementType):
            return OpaqueType(self._verbatim(start).text)
        type_ = TensorType(tuple(shape), element)
        limits.check_tensor(type_, self.location(start))
        return type_

    def _element_type(self) -> ElementType | Type:
        start = self.position
        if self.at("!"):
            name = self.take(_SIGILED, "a type")
            if name == "!quant.uniform":
                return self._quantized_type(start)
            if "." not in name and not self.at("<"):
                return self._alias(name, start, self._any_type)
        else:
            name = self.take(IDENTIFIER, "a type")
        if name == "complex":
            self.expect("<")
            name = f"complex<{self.take(IDENTIFIER, 'f32 or f64')}>"
            self.expect(">")
        if name in ELEMENT_TYPES:
            return ELEMENT_TYPES[name]
        if name in ("!stablehlo.token", "!mhlo.token", "!xla_hlo.token"):
            return TOKEN
        if name[0] != "!" and name not in ("index", "none", "tf32"):
            raise self.error(f"unknown type '{name}'{suggestion(name, [*ELEMENT_TYPES, 'tensor', 'tuple'])}", start)
        if self.at("<"):
            self.balanced()
        return OpaqueType(self._verbatim(start).text)

    def _quantized_type(self, start: int) -> ElementType:
        def pair() -> tuple[float, int]:
            scale = float(self._scalar(self.position, self.take(NUMBER, "a scale"), F64))
            return scale, self.integer() if self.accept(":") else 0

        self.expect("<")
        storage = ELEMENT_TYPES.get(re.sub("^u(?!i)", "ui", self.take(IDENTIFIER, "a storage type").removeprefix("s")))
        if storage is None or storage.kind not in Kind.INTEGER or storage.bits > 32:
            raise self.error("a quantized type is stored in an integer of 2 to 32 bits, such as i8 or u8", start)
        least, greatest = low, high = int(storage.bounds[0]), int(storage.bounds[1])
        if self.accept("<"):
            low = self.integer()
            self.expect(":")
            high = self.integer()
            self.expect(">")
        self.expect(":")
        expressed = ELEMENT_TYPES.get(self.take(IDENTIFIER, "a float type"))
        axis = self.integer() if self.accept(":") else None
        self.expect(",")
        pairs = [pair()] if axis is None else self.delimited("{", pair, "}")
        self.expect(">")
        if expressed is None or expressed.kind is not Kind.FLOAT:
            raise self.error("a quantized type must express a float type", start)
        if not pairs or not all(0 < scale < math.inf for scale, _ in pairs):
            raise self.error("the scale of a quantized type must be positive and finite", start)
        if not least <= low < high <= greatest or not all(least <= zero <= greatest for _, zero in pairs):
            raise self.error(f"the range and zero point of this quantized type must lie within {storage}", start)
        scales, zero_points = zip(*pairs, strict=True)
        return quantized(storage, expressed, scales, zero_points, axis, (low, high))

    # Attributes

    def dictionary(self) -> dict[str, Any]:
        """`{name = value, ...}`, or no attributes if no brace comes next."""
        entries: dict[str, Attribute] = {}

        def entry() -> None:
            start, name = self.position, self.name("an attribute name")
            if name in entries or not name:
                raise self.error(f"attribute '{name}' is given twice" if name else "an attribute needs a name", start)
            entries[name] = self.attribute() if self.accept("=") else UNIT

        if self.at("{") and not self.at("{-#"):
            self.delimited("{", entry, "}")
        return entries

    def attribute(self) -> Attribute:
        start = self.position
        if self.at('"'):
            return self.string()
        if self.at(("[", "{", "(")) and not self.at("{-#"):
            with self.nested():
                if self.at("["):
                    return ArrayAttr(tuple(self.delimited("[", self.attribute, "]")))
                return Attributes(self.dictionary()) if self.at("{") else FunctionType.of(*self.signature())
        if self.at("@"):
            return Symbol(self.symbol())
        if self.peek(NUMBER):
            return self._number()
        word = self.peek(_SIGILED) or self.peek(IDENTIFIER)
        if word is None:
            raise self.expected("an attribute")
        if word in ("tensor", "tuple") or word[0] == "!":
            return Verbatim(str(self.type()))
        self.advance(start + len(word))
        if word in ("true", "false"):
            return word == "true"
        if word in ("dense", "dense_resource"):
            return self._dense(start, is_resource=word != "dense")
        if word == "array":
            return self._array(start)
        if word == "opaque":
            self.balanced()
            self.expect(":")
            return self._elided("the data of this constant was left out when the file was printed", start)
        if self.at("<") and word in _RECORDS:
            return parse_record(self, _RECORDS[word])
        if self.at("(" if word == "loc" else "<"):
            self.balanced()
        elif word[0] == "#" and "." not in word:
            return self._alias(word, start, self.attribute)
        elif word[0] != "#" and word not in (*ELEMENT_TYPES, "unit", "index", "none", "tf32"):
            raise self.error(f"expected an attribute, found '{word}'", start)
        return self._verbatim(start)

    def _number(self) -> Attribute:
        start, token = self.position, self.take(NUMBER, "a number")
        element = self._element_type() if self.accept(":") else F64 if "." in token else I64
        if not isinstance(element, ElementType) or element.kind in Kind.COMPLEX | Kind.QUANTIZED:
            return self._verbatim(start)
        value = self._scalar(start, token, element)
        return value if element in (I64, F64) or element.kind is Kind.BOOL else Number(value, element)

    def _scalar(self, start: int, token: str, element: ElementType) -> int | float:
        try:
            value: int | float = literals.parse_elements([token], element).item()
        except literals.LiteralError as error:
            raise self.error(error.message, start) from None
        return math.nan if value != value else value  # one NaN object, so that dictionaries compare equal

    def _array(self, start: int) -> Attribute:
        bracket = self.position
        self.expect("<")
        if self.accept("i64"):
            values = self.separated(self.integer) if self.accept(":") else []
        elif self.accept("i1") and self.accept(":"):
            values = self.separated(self.truth)
        else:
            self.advance(bracket)
            self.balanced()
            return self._verbatim(start)
        self.expect(">")
        return tuple(values)

    def _dense(self, start: int, *, is_resource: bool) -> Dense | Verbatim:
        self.expect("<")
        body_start = self.position
        if is_resource:
            name = self.name("the name of a resource")
            if name not in self._resources:
                self.expect(">", ":")
                return self._elided(
                    f"the file holds no data for resource '{name}'; was it left out in printing?", start
                )
            # A resource opens with four bytes that give its alignment.
            body = self.detour(self._resources[name], lambda: self.take(_HEX_BODY, "hexadecimal data"))[11:-1]
        elif self.at('"'):
            body = self.take(_HEX_BODY, 'a string of hexadecimal digits that starts with "0x')[3:-1]
        else:
            body = self.take(_LIST_BODY, "a literal")
        self.expect(">", ":")
        type_ = self.type()
        if isinstance(type_, OpaqueType) and type_.text.startswith("tensor"):
            return self._verbatim(start)
        if not isinstance(type_, TensorType) or not type_.is_static or type_.element.kind is Kind.QUANTIZED:
            raise self.error(f"a literal needs a tensor type with known sizes and plain elements, not {type_}", start)
        try:
            is_hex = is_resource or self.text[body_start] == '"'
            return literals.parse_hex(body, type_) if is_hex else literals.parse_list(body, type_)
        except literals.LiteralError as error:
            raise self.error(error.message, body_start + error.place) from None

    def _elided(self, refusal: str, start: int) -> Elided:
        type_ = self.type()
        if not self.allow_elided or not isinstance(type_, TensorType) or not type_.is_static:
            raise self.error(refusal, start)
        return Elided.of_type(type_)

    def _verbatim(self, start: int) -> Verbatim:
        """The text from `start` to here, on one line, free of aliases, and in today's spelling."""

        def respell(part: re.Match[str]) -> str:
            if part["alias"] and part["alias"] in self._definitions:
                return str(self._alias(part["alias"], start, self._spelling))
            return " " if part["space"] else part[0]

        text = _DOTTED_ENUM.sub(r"#mhlo<\1 ", _VERBATIM_PART.sub(respell, self.text[start : self.end]))
        return Verbatim(_SHARED_WITH_MHLO.sub("#stablehlo", _QUOTED_ENUM.sub(r"\1<\2>", text)))

    def _spelling(self) -> str:
        start = self.position
        self.attribute()
        return self._verbatim(start).text

    # Aliases, resources and locations. All three may be defined after their use.

    @cached_property
    def _definitions(self) -> dict[str, int]:
        return {match[1]: match.end() for match in _DEFINITION.finditer(self.text) if match[1]}

    @cached_property
    def _resources(self) -> dict[str, int]:
        matches = _RESOURCE.finditer(self.text, max(self.text.rfind("{-#"), 0))
        return {match[1].strip('"'): match.end() for match in matches if match[1]}

    def _alias(self, name: str, start: int, read: Callable[[], T]) -> T:
        """The value of an alias. It counts against the limits as if it were written out."""

        def measured() -> tuple[T, int, int]:
            first, expanded, deepest = self.position, self._expanded, self._deepest
            self._deepest = self.depth
            measures = read(), self.end - first + self._expanded - expanded, self._deepest - self.depth
            self._expanded, self._deepest = expanded, deepest
            return measures

        if (name, read) not in self._aliases:
            if name not in self._definitions:
                raise self.error(f"'{name}' is not defined{suggestion(name, self._definitions)}", start)
            self._aliases[name, read] = self.detour(self._definitions[name], measured)
        value, length, depth = self._aliases[name, read]
        self._reach(self.depth + depth)
        self._expanded += length
        if length > max(len(self.text), 1 << 16):
            raise self.error(f"'{name}' stands for more text than the whole file holds", start)
        return cast(T, value)

    def place(self, text: str) -> Location | None:
        """The first file position within a `loc(...)`, which in a call stack is the innermost frame."""
        pending = [("", _PLACE.finditer(text))]
        while pending:
            match = next(pending[-1][1], None)
            found = None
            if match is None:
                pending.pop()
            elif match[2]:
                found = Location(Lexer(match[1], "").string(), int(match[2]), int(match[3] or 1))
            elif match[4] in self._places:
                found = self._places[match[4]]
            elif match[4] in self._definitions:
                self._places[match[4]] = None
                pending.append((match[4], _PLACE.finditer(self.detour(self._definitions[match[4]], self.loc))))
            if found:
                self._places.update((alias, found) for alias, _ in pending)
                return found
        return None

    def frames(self, text: str) -> Iterator[tuple[str, Location]]:
        """Each file position within a `loc(...)` of JAX's, innermost first, with the name of the function there."""
        pending, name = [_PLACE.finditer(text)], ""
        while pending:
            match = next(pending[-1], None)
            if match is None:
                pending.pop()
            elif match[2]:
                yield name, Location(Lexer(match[1], "").string(), int(match[2]), int(match[3] or 1))
            elif match[1]:
                name = Lexer(match[1], "").string()
            elif match[4] in self._definitions:
                pending.append(_PLACE.finditer(self.detour(self._definitions[match[4]], self.loc)))

    def loc(self) -> str:
        """The text of the `loc(...)` that comes next, if one does."""
        return self.balanced() if self.accept("loc") else ""
