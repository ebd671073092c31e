"""The short form of an op without regions, as StableHLO prints it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from hloreduce.ir.attributes import ArrayAttr, Number, Verbatim
from hloreduce.ir.nodes import Op
from hloreduce.ir.records import Record
from hloreduce.ir.types import I32, Kind
from hloreduce.ir.views import INDEX, LOAD
from hloreduce.syntax.formats import (
    commas,
    format_attribute,
    format_dictionary,
    format_name,
    format_signature,
    format_types,
    quote,
    stablehlo_attributes,
)
from hloreduce.syntax.short_forms import DOT_KEYWORDS, PRECISIONS, SHORT_FORMS, WINDOW, Keyword, Types


class _NoShortForm(Exception):
    """The op has none, or it is foreign and lacks an attribute that its short form spells."""


def short_form(op: Op, operands: str) -> str | None:
    """What follows the name of `op`, if it has a short form."""
    rest = dict(op.attributes) if op.attributes else {}
    try:
        head, types = _head_and_types(op, operands, rest)
    except _NoShortForm:
        return None
    if op.name == "stablehlo.constant":
        return f"{format_dictionary(rest)} {head}"
    if op.name == "stablehlo.convolution":
        rest = {key: value for key, value in stablehlo_attributes(op).items() if key in rest}
    space = " " if head and op.name not in ("stablehlo.convolution", "chlo.top_k") else ""
    return f"{space}{head}{format_dictionary(rest)} : {types}"


def _head_and_types(op: Op, head: str, rest: dict[str, Any]) -> tuple[str, str]:
    """The text before the attributes, and after them. The attributes that it spells are taken out of `rest`."""
    types = Types.FUNCTION
    match op.name:
        case "stablehlo.constant" if op.result.element.kind is not Kind.QUANTIZED:
            return format_attribute(rest.pop("value")), ""
        case "stablehlo.optimization_barrier" if op.operands and not rest:
            return head, format_types(op.operands)
        case "stablehlo.select" if op.operands[1].type == op.operands[2].type == op.result.type:
            return head, format_types(op.operands[:2])
        case "stablehlo.complex" if (
            op.operands[0].type == op.operands[1].type and op.operands[0].shape == op.result.shape
        ):
            types = Types.RESULT
        case "stablehlo.compare":
            head = f"{rest.pop('comparison_direction')}, {head}"
            head += f", {rest.pop('compare_type')}" if "compare_type" in rest else ""
        case "stablehlo.slice":
            ranges = zip(rest.pop("start_indices"), rest.pop("limit_indices"), rest.pop("strides"), strict=True)
            head += f" [{commas(f'{a}:{b}' if step == 1 else f'{a}:{b}:{step}' for a, b, step in ranges)}]"
        case "stablehlo.get_tuple_element":
            head += f"[{rest.pop('index').value}]"
        case "stablehlo.custom_call":
            head = f"@{format_name(rest.pop('call_target_name'))}({head})"
        case "func.call":
            head = f"{format_attribute(rest.pop('callee'))}({head})"
        case "stablehlo.dot_general":
            numbers = rest.pop("dot_dimension_numbers")
            for role in ("batching", "contracting") if numbers.lhs_batching_dimensions else ("contracting",):
                lhs, rhs = (_list(getattr(numbers, f"{side}_{role}_dimensions")) for side in ("lhs", "rhs"))
                head += f", {role}_dims = {lhs} x {rhs}"
            head = commas([head, *_keywords(DOT_KEYWORDS, rest)])
        case "stablehlo.convolution":
            window = [f"{word} = {_list(rest.pop(key))}" for word, key in WINDOW.items() if key in rest]
            head = f"({head}) dim_numbers = {rest.pop('dimension_numbers').contents}, window = {{{commas(window)}}}"
        case "stablehlo.composite":
            head = f"{quote(_take(rest, 'name', str))} {head}".rstrip()
        case "stablehlo.reduce_precision":
            widths = [_take(rest, f"{part}_bits", Number) for part in ("exponent", "mantissa")]
            if any(each.element != I32 for each in widths):
                raise _NoShortForm
            head, types = f"{head}, format = e{widths[0].value}m{widths[1].value}", Types.SAME
        case "chlo.top_k":
            return (
                f"({head}, k = {_take(rest, 'k', int)})",
                f"{format_types(op.operands)} -> ({format_types(op.results)})",
            )
        case name if name in (LOAD, INDEX):
            view = f"offset = {rest.pop('offset')}, strides = {_list(rest.pop('strides'))}"
            return f"{head}, {view}" if head else view, format_types(op.operands or op.results)
        case name if name in SHORT_FORMS:
            types, keywords = SHORT_FORMS[name]
            if keywords:
                head = commas(filter(None, [head, *_keywords(keywords, rest)]))
        case _:
            raise _NoShortForm
    return head, _types(op, types)


def _types(op: Op, style: Types) -> str:
    if len(op.results) == 1:
        result = op.result.type
        if style is Types.RESULT or (style is Types.SAME and all(value.type == result for value in op.operands)):
            return str(result)
        if style is Types.ARROW:
            return f"{format_types(op.operands)} -> {result}"
    return format_signature(op)


def _keywords(keywords: Iterable[Keyword], rest: dict[str, Any]) -> list[str]:
    given = (each for each in keywords if not each.optional or each.attribute in rest)
    return [f"{each.word} = {_keyword_value(each, rest)}" for each in given]


def _keyword_value(keyword: Keyword, rest: dict[str, Any]) -> str:
    if keyword.kind == PRECISIONS:
        return _list(_take(rest, keyword.attribute, ArrayAttr).items)
    if isinstance(keyword.kind, str):
        text, prefix = _take(rest, keyword.attribute, Verbatim).text, f"#stablehlo<{keyword.kind} "
        if not text.startswith(prefix):
            raise _NoShortForm
        return str(text[len(prefix) : -1])
    value = _take(rest, keyword.attribute, keyword.kind)
    if isinstance(value, Record):
        return f"<{value.contents}>"
    return quote(value) if isinstance(value, str) else _list(value) if isinstance(value, tuple) else str(value).lower()


def _take(rest: dict[str, Any], key: str, kind: type) -> Any:
    if type(rest.get(key)) is not kind:
        raise _NoShortForm
    return rest.pop(key)


def _list(items: Any) -> str:
    """Integers, truths, names, or the pairs of a padding."""
    rows = items if isinstance(items, tuple) else items.array.tolist()
    return f"[{commas(format_attribute(item) if isinstance(item, bool) else item for item in rows)}]"
