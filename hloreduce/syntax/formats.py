"""The text of names, attributes and signatures."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

import numpy as np

from hloreduce.ir.attributes import ArrayAttr, Attribute, Attributes, Dense, Elided, Number, Symbol, Verbatim
from hloreduce.ir.diagnostics import Location
from hloreduce.ir.nodes import Op, Value
from hloreduce.ir.types import F64
from hloreduce.syntax.lexer import IDENTIFIER
from hloreduce.syntax.literals import format_dense, format_elements
from hloreduce.syntax.spellings import WITH_PRECISIONS
from hloreduce.syntax.terms import UNIT

_UNPRINTABLE = re.compile(rb'[^ -~]|["\\]')


def quote(text: str) -> str:
    escaped = _UNPRINTABLE.sub(lambda match: b"\\%02X" % match[0][0], text.encode(errors="surrogateescape"))
    return f'"{escaped.decode()}"'


def format_location(location: Location | None) -> str:
    return f"{quote(location.file)}:{location.line}:{location.column}" if location else "unknown"


def format_attribute(attribute: Attribute) -> str:
    match attribute:
        case bool():
            return "true" if attribute else "false"
        case int():
            return f"{attribute} : i64"
        case float():
            return format_attribute(Number(attribute, F64))
        case Number(value, element):
            return f"{format_elements(np.array([value], element.dtype), element)[0]} : {element}"
        case str():
            return quote(attribute)
        case (bool(), *_):
            return f"array<i1: {commas(map(format_attribute, attribute))}>"
        case tuple():
            return f"array<i64: {commas(attribute)}>" if attribute else "array<i64>"
        case Symbol(name):
            return f"@{format_name(name)}"
        case Elided():
            return f"dense_resource<__elided__> : {attribute.type}"
        case Dense():
            return format_dense(attribute)
        case ArrayAttr(items):
            return f"[{commas(map(format_attribute, items))}]"
        case Attributes():
            return format_dictionary(attribute).lstrip() or "{}"
    return attribute.text


def format_name(name: str) -> str:
    return name if IDENTIFIER.fullmatch(name) else quote(name)


def commas(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


def format_types(values: Iterable[Value]) -> str:
    return commas(value.type for value in values)


def format_dictionary(attributes: Mapping[str, Attribute], prefix: str = " ") -> str:
    if not attributes:
        return ""
    entries = [
        format_name(name) if value == UNIT else f"{format_name(name)} = {format_attribute(value)}"
        for name, value in sorted(attributes.items())
    ]
    return f"{prefix}{{{commas(entries)}}}"


def format_signature(op: Op) -> str:
    results = format_types(op.results)
    return f"({format_types(op.operands)}) -> {results if len(op.results) == 1 else f'({results})'}"


def stablehlo_attributes(op: Op) -> dict[str, Attribute]:
    """The attributes of `op`, with StableHLO's enumerations for those that the IR holds as strings."""

    def case(enum: str, value: Attribute) -> Attribute:
        return Verbatim(f"#stablehlo<{enum} {value}>") if isinstance(value, str) else value

    attributes = dict(op.attributes)
    if op.name == "stablehlo.compare":
        for key, enum in ("comparison_direction", "comparison_direction"), ("compare_type", "comparison_type"):
            if key in attributes:
                attributes[key] = case(enum, attributes[key])
    elif op.name in WITH_PRECISIONS and isinstance(precisions := attributes.get("precision_config"), ArrayAttr):
        attributes["precision_config"] = ArrayAttr(tuple(case("precision", x) for x in precisions.items))
    return attributes
