"""The printer: owned ops in today's custom forms, and foreign ops in generic form."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from hloreduce.ir.attributes import ArrayAttr, Attribute, Attributes, Dense, Elided, Number, Symbol, Verbatim
from hloreduce.ir.diagnostics import Location
from hloreduce.ir.nodes import Function, Module, Op, Region, Value
from hloreduce.ir.ops import OPS
from hloreduce.ir.reduction import REDUCTION
from hloreduce.ir.rewrite import Rewriter, rewrite
from hloreduce.ir.types import F64, Kind, scalar
from hloreduce.ir.views import INDEX, LOAD
from hloreduce.syntax.lexer import IDENTIFIER
from hloreduce.syntax.literals import format_dense, format_elements
from hloreduce.syntax.terms import UNIT

_UNPRINTABLE = re.compile(rb'[^ -~]|["\\]')
#: Elementwise ops whose custom form always takes a function type.
_FULL_SIGNATURE = {f"stablehlo.{name}" for name in ("bitcast_convert", "is_finite", "compare", "uniform_quantize")}


def print_module(module: Module, *, locations: bool = False, generic: bool = False) -> str:
    """MLIR text that parses back to `module`.

    With `locations`, each op carries a `loc(...)`. With `generic`, no op in a function takes a custom form, so that
    any MLIR tool can read even the `hloreduce` ops.
    """
    return _Printer(locations, generic).module(module)


def elide_constants(module: Module, most: int) -> Module:
    """`module` for printing only, without the data of the literals that hold more than `most` elements."""

    def elided(value: Attribute) -> Attribute:
        is_large = isinstance(value, Dense) and not value.is_splat and value.type.size > most
        return Elided.of_type(value.type) if is_large else value  # type: ignore[union-attr]

    def rule(op: Op, rewriter: Rewriter) -> Sequence[Value]:
        rewriter.ops.append(replace(op, attributes=Attributes({k: elided(v) for k, v in op.attributes.items()})))
        return op.results

    return rewrite(module, rule)


def quote(text: str) -> str:
    escaped = _UNPRINTABLE.sub(lambda match: b"\\%02X" % match[0][0], text.encode(errors="surrogateescape"))
    return f'"{escaped.decode()}"'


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
            return f"array<i1: {_commas(map(format_attribute, attribute))}>"
        case tuple():
            return f"array<i64: {_commas(attribute)}>" if attribute else "array<i64>"
        case Symbol(name):
            return f"@{_name(name)}"
        case Elided():
            return f"dense_resource<__elided__> : {attribute.type}"
        case Dense():
            return format_dense(attribute)
        case ArrayAttr(items):
            return f"[{_commas(map(format_attribute, items))}]"
        case Attributes():
            return _dictionary(attribute).lstrip() or "{}"
    return attribute.text


def _name(name: str) -> str:
    return name if IDENTIFIER.fullmatch(name) else quote(name)


def _commas(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


def _types(values: Iterable[Value]) -> str:
    return _commas(value.type for value in values)


def _dictionary(attributes: Mapping[str, Attribute], prefix: str = " ") -> str:
    entries = [
        _name(name) if value == UNIT else f"{_name(name)} = {format_attribute(value)}"
        for name, value in sorted(attributes.items())
    ]
    return f"{prefix}{{{_commas(entries)}}}" if entries else ""


def _signature(op: Op) -> str:
    results = _types(op.results)
    return f"({_types(op.operands)}) -> {results if len(op.results) == 1 else f'({results})'}"


class _Printer:
    def __init__(self, locations: bool, generic: bool) -> None:
        self._locations = locations
        self._generic = generic
        self._names: dict[Value, str] = {}
        self._lines: list[str] = []
        self._indent = ""
        self._arguments = self._results = 0

    def module(self, module: Module) -> str:
        name = "" if module.name is None else f" @{_name(module.name)}"
        self._line(f"module{name}{_dictionary(module.attributes, ' attributes ')} {{")
        self._indent = "  "
        for op in module.declarations:
            self._op(op)
        for function in module.functions:
            self._function(function)
        self._lines.append("}\n")
        return "\n".join(self._lines)

    def _line(self, text: str) -> None:
        self._lines.append(self._indent + text)

    def _loc(self, location: Location | None) -> None:
        if self._locations:
            place = f"{quote(location.file)}:{location.line}:{location.column}" if location else "unknown"
            self._lines[-1] += f" loc({place})"

    def _use(self, values: Iterable[Value]) -> str:
        # A pass that is being debugged may leave a value undefined.
        return ", ".join(self._names.get(value, "%<undefined>") for value in values)

    def _declare(self, arguments: Sequence[Value]) -> list[str]:
        self._names.update((value, f"%arg{self._arguments + i}") for i, value in enumerate(arguments))
        self._arguments += len(arguments)
        return [f"{self._names[value]}: {value.type}" for value in arguments]

    def _function(self, function: Function) -> None:
        def decorated(items: Iterable[object], attributes: Sequence[Attributes]) -> str:
            return _commas(f"{item}{_dictionary(attributes[i]) if attributes else ''}" for i, item in enumerate(items))

        self._arguments = self._results = 0
        body = function.body
        arguments = decorated(self._declare(body.arguments), function.argument_attributes)
        results = decorated((value.type for value in body.returns), function.result_attributes)
        if results:
            results = (
                f" -> ({results})" if len(body.returns) > 1 or any(function.result_attributes) else f" -> {results}"
            )
        head = f"func.func {'' if function.public else 'private '}@{_name(function.name)}({arguments}){results}"
        self._line(f"{head}{_dictionary(function.attributes, ' attributes ')} {{")
        self._block(body, "return")
        self._line("}")
        self._loc(function.location)

    def _block(self, region: Region, terminator: str = "stablehlo.return") -> None:
        self._indent += "  "
        for op in region.ops:
            self._op(op)
        returns = region.returns
        self._line(f"{terminator} {self._use(returns)} : {_types(returns)}" if returns else terminator)
        self._loc(region.return_location)
        self._indent = self._indent[:-2]

    def _op(self, op: Op) -> None:
        name, count = f"%{self._results}", len(op.results)
        self._results += count > 0
        self._names.update((value, name if count == 1 else f"{name}#{i}") for i, value in enumerate(op.results))
        bound = "" if count == 0 else f"{name} = " if count == 1 else f"{name}:{count} = "
        if self._generic:
            self._generic_form(bound, op)
        elif op.name == "stablehlo.reduce":
            self._reduce(bound, op)
        elif op.name == REDUCTION:
            self._reduction(bound, op)
        elif form := self._custom_form(op):
            self._line(f"{bound}{op.name} {form}")
        else:
            self._generic_form(bound, op)
        self._loc(op.location)

    def _generic_form(self, bound: str, op: Op) -> None:
        attributes = dict(op.attributes)
        if op.name == "stablehlo.compare":
            for key, enum in ("comparison_direction", "comparison_direction"), ("compare_type", "comparison_type"):
                if key in attributes:
                    attributes[key] = Verbatim(f"#stablehlo<{enum} {attributes[key]}>")
        if (
            isinstance(precisions := attributes.get("precision_config"), ArrayAttr)
            and op.name != "stablehlo.custom_call"
        ):
            cases = (Verbatim(f"#stablehlo<precision {x}>") if isinstance(x, str) else x for x in precisions.items)
            attributes["precision_config"] = ArrayAttr(tuple(cases))
        self._line(f"{bound}{quote(op.name)}({self._use(op.operands)}){' ({' if op.regions else ''}")
        for i, region in enumerate(op.regions):
            if region.arguments:
                self._line(f"^bb0({_commas(self._declare(region.arguments))}):")
            self._block(region, "sdy.return" if op.name.startswith("sdy.") else "stablehlo.return")
            self._line("})" if i == len(op.regions) - 1 else "}, {")
        self._lines[-1] += f"{_dictionary(attributes)} : {_signature(op)}"

    def _custom_form(self, op: Op) -> str | None:
        """What follows the name of an op that has no regions and a custom form."""
        rest = dict(op.attributes)
        head, types = self._use(op.operands), _signature(op)
        match op.name:
            case "stablehlo.constant" if op.result.element.kind is not Kind.QUANTIZED:
                value = format_attribute(rest.pop("value"))
                return f"{_dictionary(rest, '')} {value}".lstrip()
            case "stablehlo.optimization_barrier" if op.operands and not rest:
                types = _types(op.operands)
            case "stablehlo.compare":
                head = f"{rest.pop('comparison_direction')}, {head}"
                head += f", {rest.pop('compare_type')}" if "compare_type" in rest else ""
            case "stablehlo.iota":
                head, types = f"dim = {rest.pop('iota_dimension')}", str(op.result.type)
            case "stablehlo.broadcast_in_dim":
                head += f", dims = [{_commas(rest.pop('broadcast_dimensions'))}]"
            case "stablehlo.transpose":
                head += f", dims = [{_commas(rest.pop('permutation'))}]"
            case "stablehlo.slice":
                ranges = zip(rest.pop("start_indices"), rest.pop("limit_indices"), rest.pop("strides"), strict=True)
                head += f" [{_commas(f'{a}:{b}' if step == 1 else f'{a}:{b}:{step}' for a, b, step in ranges)}]"
            case "stablehlo.reshape":
                pass
            case "stablehlo.tuple":
                types = str(op.result.type)
            case "stablehlo.get_tuple_element":
                head += f"[{rest.pop('index').value}]"
            case "stablehlo.custom_call":
                head = f"@{_name(rest.pop('call_target_name'))}({head})"
            case "func.call":
                head = f"{format_attribute(rest.pop('callee'))}({head})"
            case "chlo.square":
                types = f"{op.operands[0].type} -> {op.result.type}"
            case "stablehlo.select" if op.operands[1].type == op.operands[2].type == op.result.type:
                types = _types(op.operands[:2])
            case name if name in (LOAD, INDEX):
                view = f"offset = {rest.pop('offset')}, strides = [{_commas(rest.pop('strides'))}]"
                head, types = f"{head}, {view}" if head else view, _types(op.operands or op.results)
            case name if name in OPS and OPS[name].elementwise:
                if name not in _FULL_SIGNATURE and all(value.type == op.result.type for value in op.operands):
                    types = str(op.result.type)
            case _:
                return None
        return f"{head}{_dictionary(rest)} : {types}".lstrip()

    def _reduce(self, bound: str, op: Op) -> None:
        rest, count, body = dict(op.attributes), len(op.results), op.regions[0]
        pairs = (
            f"({self._use([a])} init: {self._use([b])})" for a, b in zip(op.operands, op.operands[count:], strict=False)
        )
        head = f"{bound}{op.name}{_commas(pairs)}"
        tail = f"across dimensions = [{_commas(rest.pop('dimensions'))}]{_dictionary(rest)} : {_signature(op)}"
        if len(body.ops) == 1 and _is_applied(body.ops[0], body, op):
            self._line(f"{head} applies {body.ops[0].name} {tail}")
            return
        arguments = self._declare(body.arguments)
        self._line(f"{head} {tail}")
        self._line(f" reducer{' '.join(f'({a}, {b})' for a, b in zip(arguments, arguments[count:], strict=False))} {{")
        self._block(body)
        self._line("}")

    def _reduction(self, bound: str, op: Op) -> None:
        rest = dict(op.attributes)
        mode = f" subnormals = {rest.pop('subnormals')}" if "subnormals" in rest else ""
        stages = zip(rest.pop("orders").items, rest.pop("identities").items, strict=True)
        box = f"sizes = [{_commas(rest.pop('sizes'))}], dimensions = [{_commas(rest.pop('dimensions'))}]"
        self._line(f"{bound}{op.name} {box}{_dictionary(rest)} -> ({_types(op.results)}){mode}")
        self._indent += "  "
        for i, (order, identity) in enumerate(stages):
            self._line(f"stage order = {order}, identity = {format_attribute(identity)}")
            for keyword, region in zip(("map", "} combine", "} finish"), op.regions[3 * i :], strict=False):
                self._line(f"{keyword}({_commas(self._declare(region.arguments))}) {{")
                self._block(region)
            self._line("}")
        if len(op.regions) % 3:
            self._line(f"emit({_commas(self._declare(op.regions[-1].arguments))}) {{")
            self._block(op.regions[-1])
            self._line("}")
        self._indent = self._indent[:-2]


def _is_applied(inner: Op, body: Region, reduce: Op) -> bool:
    """Whether `applies` and the name of `inner` say all that there is to say about the body."""
    if inner.name not in OPS or not OPS[inner.name].monoid or inner.attributes:
        return False
    same_types = all(value.type == scalar(reduce.operands[0].element) for value in (*body.arguments, *body.returns))
    return same_types and inner.operands == body.arguments and inner.results == body.returns
