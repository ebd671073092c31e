"""The part of MLIR's grammar that is the same for every op: results, regions, blocks and the generic form."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from hloreduce.ir.attributes import Attributes
from hloreduce.ir.types import Type
from hloreduce.syntax.lexer import LABEL, SUFFIX, VALUE
from hloreduce.syntax.statements import Block, Statement
from hloreduce.syntax.terms import TermParser

_DEFINED_VALUE = re.compile(rf"%{SUFFIX}")
_ONE_LINE = re.compile(rf'(?:(%{SUFFIX}) = )?"([a-z_.]++)"\(((?:{VALUE.pattern}(?:, |(?=\))))*+)\)( [^\n]*+)')
_ALIAS = re.compile(rf"[#!]{SUFFIX}")


class ForeignSyntax(Exception):
    """The file has an op in a custom form that only jaxlib knows."""


class GenericParser(TermParser):
    """With `use_locations`, an op is placed where its `loc(...)` says, and otherwise where it stands."""

    def __init__(
        self, text: str, file: str, first_line: int = 1, *, use_locations: bool = False, allow_elided: bool = False
    ) -> None:
        super().__init__(text, file, first_line, allow_elided=allow_elided)
        self.use_locations = use_locations
        self._seen: dict[tuple[str, int], Statement] = {}

    @staticmethod
    def custom_form(name: str) -> Callable[[Any, Statement], None] | None:
        """The method that reads op `name`, in the spelling of any era, when it is not in generic form."""
        return None

    def program(self) -> list[Statement]:
        statements = []
        while not self.finished:
            if self.at("{-#"):
                self.balanced()
            elif self.at(("#", "!")):
                self.alias_definition()
            else:
                # The printer adds a module around a file that had none, so a module is no level of nesting.
                self.depth = -1 if self.at(("module", "builtin.module", '"builtin.module"')) else 0
                statements.append(self.statement())
                self.depth = 0
        return statements

    def alias_definition(self) -> None:
        self.take(_ALIAS, "the name of an alias")
        self.expect("=")
        self.accept("type")
        if not self.loc():
            self.attribute()

    def statement(self) -> Statement:
        """A program in generic form repeats a few attributes and types, so all after the operands is read once."""
        line = None if self.use_locations else _ONE_LINE.match(self.text, self.position)
        if line is None:
            return self._statement()
        key, expanded, operands = (line[4], self.depth), self._expanded, line[3].split(", ") if line[3] else []
        seen = self._seen.get(key)
        if seen and (len(seen.operands), len(seen.result_types)) == (len(operands), bool(line[1])):
            self.advance(line.end())
            op = Statement(line[2], self.location(line.start(2) - 1), operands, seen.operand_types, seen.result_types)
            op.attributes, op.results = dict(seen.attributes), [(line[1], 1)] if line[1] else []
            self.loc()
            return op
        op = self._statement()
        if self.end == line.end() and self._expanded == expanded and not op.regions and not op.successors:
            self._seen[key] = op
        return op

    def _statement(self) -> Statement:
        def result() -> tuple[str, int]:
            return self.take(_DEFINED_VALUE, "a value name"), self.integer() if self.accept(":") else 1

        start, results = self.position, []
        if self.at("%"):
            results = self.separated(result)
            self.expect("=")
        statement = self.operation()
        bound, made = sum(count for _, count in results), len(statement.result_types)
        if results and (bound != made or any(count < 1 for _, count in results)):
            raise self.error(f"'{statement.name}' has {made} results, but {bound} are named", start)
        statement.results = results
        return statement

    def operation(self) -> Statement:
        """An op from its name on."""
        start, is_generic = self.position, self.at('"')
        op = Statement(self.name("an op"), self.location(start))
        form = GenericParser._generic if is_generic else self.custom_form(op.name)
        if form is None:
            raise ForeignSyntax
        form(self, op)
        if len(op.operands) != len(op.operand_types):
            raise self.error(f"'{op.name}' has {len(op.operands)} operands, but {len(op.operand_types)} types", start)
        if (loc := self.loc()) and self.use_locations:
            op.location = self.place(loc) or op.location
        return op

    def region(self, arguments: list[tuple[str, Type]] | None = None) -> list[Block]:
        """`arguments` are those of the first block, where the op has named them."""
        blocks: list[Block] = []
        brace = self.position
        self.expect("{")
        with self.nested():
            while not blocks or not self.accept("}"):
                block = Block("", [] if blocks else arguments or [], [], self.location(brace))
                if self.at("^"):
                    block.location = self.location(self.position)
                    block.label = self.take(LABEL, "the name of a block")
                    block.arguments = block.arguments + (self._arguments() if self.at("(") else [])
                    self.expect(":")
                while not self.at(("}", "^")):
                    if self.finished:
                        raise self.expected("an op or '}'")
                    block.statements.append(self.statement())
                blocks.append(block)
        return blocks

    def _value(self) -> str:
        return self.take(VALUE, "a value such as %0")

    def _operands(self) -> list[str]:
        """Values with or without parentheses. A comma after the last is consumed."""
        if self.at("("):
            return self.delimited("(", self._value, ")")
        operands = [self._value()]
        while self.accept(",") and self.at("%"):
            operands.append(self._value())
        return operands

    def _arguments(self, attributes: list[Attributes] | None = None) -> list[tuple[str, Type]]:
        def argument() -> tuple[str, Type]:
            name = self.take(_DEFINED_VALUE, "a named argument such as %arg0")
            self.expect(":")
            type_ = self.type()
            if attributes is not None:
                attributes.append(Attributes(self.dictionary()))
            self.loc()
            return name, type_

        return self.delimited("(", argument, ")")

    def _attributes(self, op: Statement) -> None:
        if self.accept("<"):
            op.attributes |= self.dictionary()
            self.expect(">")
        op.attributes |= self.dictionary()

    def _generic(self, op: Statement) -> None:
        op.operands = self.delimited("(", self._value, ")")
        if self.at("["):
            op.successors = self.delimited("[", lambda: self.take(LABEL, "the name of a block"), "]")
        if self.at("<"):
            self._attributes(op)
        if self.at("("):
            op.regions = self.delimited("(", self.region, ")")
        op.attributes |= self.dictionary()
        self.expect(":")
        op.operand_types, op.result_types = self.signature()
