"""The parser of dimension numbers, and of the other attributes that have named fields."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import fields
from typing import Any

from hloreduce.ir.diagnostics import suggestion
from hloreduce.ir.records import ConvDimensionNumbers, Record
from hloreduce.syntax.lexer import IDENTIFIER, Lexer

_ROLE = re.compile(r"[a-z]\b|[0-9]++")


def parse_record(lexer: Lexer, record: type[Record]) -> Record:
    """What follows a name such as `#stablehlo.dot`. A field that is left out has its default."""
    lexer.expect("<")
    if record is ConvDimensionNumbers and not lexer.accept("raw"):
        numbers = parse_layouts(lexer)
        lexer.expect(">")
        return numbers
    readers: dict[type, Callable[[], Any]] = {
        tuple: lexer.integers,
        int: lexer.integer,
        bool: lexer.truth,
        str: lambda: lexer.take(IDENTIFIER, "a type"),
    }
    known = {field.name: readers[type(field.default)] for field in fields(record)}
    given: dict[str, Any] = {}
    while not lexer.accept(">"):
        start, name = lexer.position, lexer.take(IDENTIFIER, "the name of a field")
        if name not in known:
            raise lexer.error(f"#stablehlo.{record.mnemonic} has no field '{name}'{suggestion(name, known)}", start)
        if name in given:
            raise lexer.error(f"field '{name}' is given twice", start)
        lexer.expect("=")
        given[name] = known[name]()
        if not lexer.accept(",") and not lexer.at(">"):
            raise lexer.expected("',' or '>'")
    return record(**given)


def parse_layouts(lexer: Lexer) -> ConvDimensionNumbers:
    """`[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]`."""
    given: dict[str, Any] = {}
    for before, tensor, letters in (
        ((), "input", {"b": "batch", "f": "feature"}),
        (("x",), "kernel", {"i": "input_feature", "o": "output_feature"}),
        (("->",), "output", {"b": "batch", "f": "feature"}),
    ):
        lexer.expect(*before)
        start, roles = lexer.position, lexer.delimited("[", lambda: lexer.take(_ROLE, "a letter or a number"), "]")
        axes, spatial = {role: axis for axis, role in enumerate(roles)}, list(map(str, range(len(roles) - 2)))
        if axes.keys() != {*letters, *spatial}:
            wanted = f"{', '.join(letters)} and its spatial axes, which count from 0"
            raise lexer.error(f"the {tensor} of a convolution must name each of {wanted}", start)
        given |= {f"{tensor}_{name}_dimension": axes[letter] for letter, name in letters.items()}
        given[f"{tensor}_spatial_dimensions"] = [axes[role] for role in spatial]
    return ConvDimensionNumbers(**given)
