"""The printer: each op as today's StableHLO prints it, in a short form where it has one."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TypeAlias

from hloreduce.ir.attributes import Attribute, Attributes, Dense, Elided, Number
from hloreduce.ir.check_ops import FROM_IREE, Check
from hloreduce.ir.diagnostics import Location
from hloreduce.ir.nodes import Function, Module, Op, Region, Value
from hloreduce.ir.ops import OPS
from hloreduce.ir.reduction import REDUCTION
from hloreduce.ir.rewrite import Rewriter, rewrite
from hloreduce.ir.types import F32, scalar
from hloreduce.syntax.formats import (
    commas,
    format_attribute,
    format_dictionary,
    format_location,
    format_name,
    format_signature,
    format_types,
    quote,
    stablehlo_attributes,
)
from hloreduce.syntax.short_printer import short_form

#: Gives what stands in `loc(...)`, from a location and the number of the line on which it is printed.
Spelling: TypeAlias = Callable[[Location | None, int], str]

_IN_A_FUNCTION = "    "


def print_module(module: Module, *, locations: bool | Spelling = False, generic: bool = False) -> str:
    """MLIR text that parses back to `module`.

    With `locations`, each op carries a `loc(...)`. With `generic`, no op in a function takes a custom form, so that
    any MLIR tool can read even the `hloreduce` ops.
    """
    spell = (lambda location, _: format_location(location)) if locations is True else locations or None
    return _Printer(spell, generic).module(module)


def elide_constants(module: Module, most: int) -> Module:
    """`module` for printing only, without the data of the literals that hold more than `most` elements."""

    def elided(value: Attribute) -> Attribute:
        is_large = isinstance(value, Dense) and not value.is_splat and value.type.size > most
        return Elided.of_type(value.type) if is_large else value  # type: ignore[union-attr]

    def rule(op: Op, rewriter: Rewriter) -> Sequence[Value]:
        rewriter.ops.append(replace(op, attributes=Attributes({k: elided(v) for k, v in op.attributes.items()})))
        return op.results

    return rewrite(module, rule)


class _Printer:
    def __init__(self, spell: Spelling | None, generic: bool) -> None:
        self._spell = spell
        self._generic = generic
        self._names: dict[Value, str] = {}
        self._lines: list[str] = []
        self._indent = ""
        self._arguments = self._results = 0

    def module(self, module: Module) -> str:
        name = "" if module.name is None else f" @{format_name(module.name)}"
        self._line(f"module{name}{format_dictionary(module.attributes, ' attributes ')} {{")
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
        if self._spell:
            self._lines[-1] += f" loc({self._spell(location, len(self._lines))})"

    def _use(self, values: Iterable[Value]) -> str:
        # A pass that is being debugged may leave a value undefined.
        return ", ".join(self._names.get(value, "%<undefined>") for value in values)

    def _declare(self, arguments: Sequence[Value]) -> list[str]:
        self._names.update((value, f"%arg{self._arguments + i}") for i, value in enumerate(arguments))
        self._arguments += len(arguments)
        return [f"{self._names[value]}: {value.type}" for value in arguments]

    def _function(self, function: Function) -> None:
        def decorated(items: Iterable[object], attributes: Sequence[Attributes]) -> str:
            return commas(
                f"{item}{format_dictionary(attributes[i]) if attributes else ''}" for i, item in enumerate(items)
            )

        self._arguments = self._results = 0
        body = function.body
        arguments = decorated(self._declare(body.arguments), function.argument_attributes)
        results = decorated((value.type for value in body.returns), function.result_attributes)
        if results:
            results = (
                f" -> ({results})" if len(body.returns) > 1 or any(function.result_attributes) else f" -> {results}"
            )
        head = f"func.func {'' if function.public else 'private '}@{format_name(function.name)}({arguments}){results}"
        self._line(f"{head}{format_dictionary(function.attributes, ' attributes ')} {{")
        self._block(body, "return")
        self._line("}")
        self._loc(function.location)

    def _block(self, region: Region, terminator: str = "stablehlo.return") -> None:
        self._indent += "  "
        for op in region.ops:
            self._op(op)
        returns = region.returns
        self._line(f"{terminator} {self._use(returns)} : {format_types(returns)}" if returns else terminator)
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
        elif op.name == "stablehlo.while" and _carries_alike(op):
            self._while(bound, op)
        elif FROM_IREE in op.attributes and (check := Check.of(op)) and check.iree:
            self._generic_form(bound, _as_iree_op(op, check))
        elif not op.regions and (form := short_form(op, self._use(op.operands))):
            is_bare = op.name == "func.call" and self._indent == _IN_A_FUNCTION  # where `func` is the default dialect
            self._line(f"{bound}{'call' if is_bare else op.name}{form}")
        else:
            self._generic_form(bound, op)
        self._loc(op.location)

    def _generic_form(self, bound: str, op: Op) -> None:
        attributes = stablehlo_attributes(op)
        own = {} if self._generic else {key: attributes.pop(key) for key in op.attributes if _is_property(op, key)}
        properties = f"{format_dictionary(own, ' <')}>" if own else ""
        self._line(f"{bound}{quote(op.name)}({self._use(op.operands)}){properties}{' ({' if op.regions else ''}")
        for i, region in enumerate(op.regions):
            if region.arguments:
                self._line(f"^bb0({commas(self._declare(region.arguments))}):")
            self._block(region, "sdy.return" if op.name.startswith("sdy.") else "stablehlo.return")
            self._line("})" if i == len(op.regions) - 1 else "}, {")
        self._lines[-1] += f"{format_dictionary(attributes)} : {format_signature(op)}"

    def _while(self, bound: str, op: Op) -> None:
        """Both regions call their arguments by the same names."""
        condition, body = op.regions
        self._declare(condition.arguments)
        self._names.update(
            (new, self._names[old]) for new, old in zip(body.arguments, condition.arguments, strict=True)
        )
        pairs = (f"{self._use([a])} = {self._use([b])}" for a, b in zip(body.arguments, op.operands, strict=True))
        types = f" : {format_types(op.operands)}" if op.operands else ""
        self._line(f"{bound}{op.name}({commas(pairs)}){types}{format_dictionary(op.attributes, ' attributes ')}")
        self._line("cond {")
        self._block(condition)
        self._line("} do {")
        self._block(body)
        self._line("}")

    def _reduce(self, bound: str, op: Op) -> None:
        rest, count, body = dict(op.attributes), len(op.results), op.regions[0]
        pairs = (
            f"({self._use([a])} init: {self._use([b])})" for a, b in zip(op.operands, op.operands[count:], strict=False)
        )
        head = f"{bound}{op.name}{commas(pairs)}"
        tail = (
            f"across dimensions = [{commas(rest.pop('dimensions'))}]{format_dictionary(rest)} : {format_signature(op)}"
        )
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
        box = f"sizes = [{commas(rest.pop('sizes'))}], dimensions = [{commas(rest.pop('dimensions'))}]"
        self._line(f"{bound}{op.name} {box}{format_dictionary(rest)} -> ({format_types(op.results)}){mode}")
        self._indent += "  "
        for i, (order, identity) in enumerate(stages):
            self._line(f"stage order = {order}, identity = {format_attribute(identity)}")
            for keyword, region in zip(("map", "} combine", "} finish"), op.regions[3 * i :], strict=False):
                self._line(f"{keyword}({commas(self._declare(region.arguments))}) {{")
                self._block(region)
            self._line("}")
        if len(op.regions) % 3:
            self._line(f"emit({commas(self._declare(op.regions[-1].arguments))}) {{")
            self._block(op.regions[-1])
            self._line("}")
        self._indent = self._indent[:-2]


def _is_property(op: Op, key: str) -> bool:
    """Whether MLIR takes an attribute for a part of the op, and prints it in angle brackets."""
    if not op.name.startswith(("stablehlo.", "chlo.")):
        return False
    return key in OPS[op.name].required or key in OPS[op.name].optional if op.name in OPS else "." not in key


def _carries_alike(loop: Op) -> bool:
    """The short form of a `while` has one list of types, for its operands, its results and both regions."""
    lists = loop.operands, loop.results, *(region.arguments for region in loop.regions)
    return len(lists) == 4 and len(set(map(format_types, lists))) == 1


def _as_iree_op(op: Op, check: Check) -> Op:
    """In generic form, which any MLIR tool can read."""
    if check.comparison != "near":
        return replace(op, name="check.expect_eq", attributes=Attributes({FROM_IREE: True}))
    tolerances = Attributes({"atol": Number(check.atol, F32), "rtol": Number(check.rtol, F32)})
    return replace(op, name="check.expect_almost_eq", attributes=tolerances)


def _is_applied(inner: Op, body: Region, reduce: Op) -> bool:
    """Whether `applies` and the name of `inner` say all that there is to say about the body."""
    if inner.name not in OPS or not OPS[inner.name].monoid or inner.attributes:
        return False
    same_types = all(value.type == scalar(reduce.operands[0].element) for value in (*body.arguments, *body.returns))
    return same_types and inner.operands == body.arguments and inner.results == body.returns
