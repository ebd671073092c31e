"""A cursor over MLIR text that reads one token at a time, on the parser's demand."""

from __future__ import annotations

import bisect
import re
from collections.abc import Callable
from typing import TypeVar

from hloreduce.ir import limits
from hloreduce.ir.diagnostics import Error, Location

T = TypeVar("T")

# Every repetition is possessive, so that a 50 MB token costs no backtracking and no stack.
COMMENT = r"//[^\n\r]*+"
QUOTED = r'"(?:[^"\\\n]++|\\.)*+"'
NAME = r"[A-Za-z_][A-Za-z0-9_$.]*+"
SUFFIX = r"[A-Za-z0-9_$.-]++"

IDENTIFIER = re.compile(NAME)
STRING = re.compile(QUOTED)
NUMBER = re.compile(r"-?(?:0x[0-9A-Fa-f]++|[0-9]++(?:\.[0-9]*+(?:[eE][-+]?[0-9]++)?)?)")
VALUE = re.compile(rf"%{SUFFIX}(?:#[0-9]++)?")
LABEL = re.compile(rf"\^{SUFFIX}")

_SPACE = re.compile(rf"(?:[\s\ufeff]++|{COMMENT})*+")
_INTEGER = re.compile(r"-?(?:0x[0-9A-Fa-f]++|[0-9]++)(?!\.)")
_TRUTH = re.compile(r"(?:true|false|[01])\b")
_WORD = re.compile(r"[%@#!^]?[\w$.]{1,40}|->|.", re.DOTALL)
_BRACKET = re.compile(rf"{COMMENT}|{QUOTED}|->|[<(\[{{>)\]}}]")
_CLOSERS = {"<": ">", "(": ")", "[": "]", "{": "}"}
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|.)")
_ESCAPED = {b"n": b"\n", b"t": b"\t", b'"': b'"', b"\\": b"\\"}


class Lexer:
    """`position` is the start of the next token, and `end` is where the last one stopped."""

    def __init__(self, text: str, file: str, first_line: int = 1) -> None:
        self.text = text
        self.file = file
        self.first_line = first_line
        self.source = "\n" * (first_line - 1) + text
        self._line_starts = [0, *(match.end() for match in re.finditer("\n", text))]
        self.advance(0)

    def advance(self, end: int) -> None:
        self.end = end
        self.position: int = _SPACE.match(self.text, end).end()  # type: ignore[union-attr]

    def location(self, position: int) -> Location:
        line = bisect.bisect_right(self._line_starts, position) - 1
        return Location(self.file, line + self.first_line, position - self._line_starts[line] + 1, self.source)

    def error(self, message: str, position: int | None = None) -> Error:
        return Error(message, self.location(self.position if position is None else position))

    def expected(self, what: str) -> Error:
        word = _WORD.match(self.text, self.position)
        if word is None:
            return self.error(f"expected {what}, found the end of the file", self.end)
        if "\0" in self.text[self.position : self.position + 8] or "\ud800" <= word[0] <= "\udfff":
            return self.error(f"expected {what}, found bytes that are not UTF-8 text")
        if word[0] == "\x1b":
            return self.error(f"expected {what}, found a terminal's colour code")
        if word[0] == '"' and not STRING.match(self.text, self.position):
            return self.error("this string has no closing quote")
        return self.error(f"expected {what}, found {word[0]!r}")

    @property
    def finished(self) -> bool:
        return self.position == len(self.text)

    def at(self, token: str | tuple[str, ...]) -> bool:
        return self.text.startswith(token, self.position)

    def accept(self, token: str) -> bool:
        """Step over `token` if it comes next. A keyword must stand whole."""
        if not self.text.startswith(token, self.position) or (token[0].isalpha() and self.peek(IDENTIFIER) != token):
            return False
        self.advance(self.position + len(token))
        return True

    def expect(self, *tokens: str) -> None:
        for token in tokens:
            if not self.accept(token):
                raise self.expected(f"'{token}'")

    def peek(self, pattern: re.Pattern[str]) -> str | None:
        match = pattern.match(self.text, self.position)
        return match[0] if match else None

    def take(self, pattern: re.Pattern[str], what: str) -> str:
        match = pattern.match(self.text, self.position)
        if match is None:
            raise self.expected(what)
        self.advance(match.end())
        return match[0]

    def integer(self) -> int:
        start = self.position
        token = self.take(_INTEGER, "an integer")
        if len(token) > 40 or not -(1 << 63) <= (value := int(token, 16 if "x" in token else 10)) < 1 << 63:
            raise self.error("this integer does not fit in 64 bits", start)
        return value

    def integers(self) -> tuple[int, ...]:
        return tuple(self.delimited("[", self.integer, "]"))

    def truth(self) -> bool:
        return self.take(_TRUTH, "true or false") in ("true", "1")

    def string(self) -> str:
        """A string holds any bytes. Those that are not UTF-8 become surrogates, and print as they were."""
        start = self.position
        body = self.take(STRING, "a string")[1:-1]
        if "\\" not in body:
            return body

        def unescape(match: re.Match[bytes]) -> bytes:
            if len(match[1]) == 1 and match[1] not in _ESCAPED:
                raise self.error("unknown escape in a string; write a backslash as \\\\", start)
            return _ESCAPED.get(match[1]) or bytes.fromhex(match[1].decode())

        return _ESCAPE.sub(unescape, body.encode(errors="surrogateescape")).decode(errors="surrogateescape")

    def name(self, what: str) -> str:
        return self.string() if self.at('"') else self.take(IDENTIFIER, what)

    def symbol(self) -> str:
        self.expect("@")
        return self.name("a name")

    def separated(self, item: Callable[[], T]) -> list[T]:
        """One or more items with commas between them."""
        items = [item()]
        while self.accept(","):
            items.append(item())
        return items

    def delimited(self, opening: str, item: Callable[[], T], closing: str) -> list[T]:
        self.expect(opening)
        if self.accept(closing):
            return []
        items = self.separated(item)
        if not self.accept(closing):
            raise self.expected(f"',' or '{closing}'")
        return items

    def check_brackets(self, depth: int, position: int) -> None:
        if depth > limits.MAX_BRACKETS:
            raise self.error(f"brackets nest past the limit of {limits.MAX_BRACKETS} levels", position)

    def balanced(self) -> str:
        """The text from the bracket that comes next to its partner."""
        start, closers = self.position, []
        if not self.at(tuple(_CLOSERS)):
            raise self.expected("a bracket")
        for match in _BRACKET.finditer(self.text, start):
            if match[0] in _CLOSERS:
                closers.append(_CLOSERS[match[0]])
                self.check_brackets(len(closers), match.start())
            elif match[0] in _CLOSERS.values():
                if match[0] != closers[-1]:
                    raise self.error(f"expected '{closers[-1]}', found '{match[0]}'", match.start())
                closers.pop()
                if not closers:
                    self.advance(match.end())
                    return self.text[start : self.end]
        raise self.error(f"this '{self.text[start]}' is still open at the end of the file", start)
