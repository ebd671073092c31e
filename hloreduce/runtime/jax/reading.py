"""Reading a module that JAX has lowered, and parsing what we make of it back into JAX's MLIR.

Our IR sees neither JAX's locations, nor its large constants, nor the functions that we have rewritten before. All
three are slow to parse, and are put back as they were. An op is known by its line in the text without locations.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from jaxlib.mlir import ir

from hloreduce import syntax
from hloreduce.ir.attributes import Attributes
from hloreduce.ir.diagnostics import Error, Location
from hloreduce.ir.locations import with_callers
from hloreduce.ir.nodes import Module, Op, Value
from hloreduce.ir.program import WHILE
from hloreduce.ir.rewrite import Rewriter, rewrite
from hloreduce.ir.symbols import entry_function, target_of
from hloreduce.placement import Target, lower_for
from hloreduce.placement.engines import KERNEL_PREFIX
from hloreduce.placement.relatives import REDUCTIONS, RELATIVES
from hloreduce.placement.remarks import JAX_TEXT
from hloreduce.runtime.jax import embed, origins
from hloreduce.syntax.formats import format_location
from hloreduce.syntax.terms import TermParser

#: The target of a custom call that stands for a program of ours, and the attribute that says which.
GUEST = "hloreduce.guest"

_SEALED = "hloreduce.callee"
_CONSTANT = "hloreduce.constant"
_MOST_ELEMENTS = 1 << 12

_REDUCES = re.compile("|".join(re.escape(f'"{name}"') for name in (*REDUCTIONS, *RELATIVES, WHILE, GUEST)))
_COMPUTES = re.compile(r'"(stablehlo|chlo)\.')
_INLINED = re.compile(r"#line\d{1,9}(?:_\d{1,9})+")
_NAMED = re.compile(r'loc\("([^"]*)"(\(#loc\d*\))?\)')
_ELIDED = re.compile(r'"stablehlo\.constant"\(\) <\{value = dense_resource<__elided__> : [^{}]*\}>(?= :)')


class Unreadable(Error):
    """JAX lowered something that our parser does not take."""


class Lowered:
    """An MLIR module of JAX's, whose function `main` is the entry.

    `guests` are the programs that it refers to, and `name` is that of the jitted function which it is a part of.
    """

    def __init__(self, module: Any, guests: Sequence[Module] = (), name: str = "") -> None:
        self._module, self._guests, self._name = module, guests, name
        self._text = self._print(large_elements_limit=_MOST_ELEMENTS)
        self._sealed = {f.name.value: f for f in module.body.operations if embed.REWRITTEN in f.attributes}
        # The text of a function ends where that of the next begins.
        functions = self._text.split('\n  "func.func"') if self._sealed else [self._text]
        wanted = _COMPUTES if self._sealed else _REDUCES  # what a kernel of ours reads may need a pin
        #: Whether anything in it is for us to compile.
        self.reduces = any(wanted.search(each) and embed.REWRITTEN not in each for each in functions)

    def _print(self, **options: Any) -> str:
        text = self._module.operation.get_asm(binary=True, print_generic_op_form=True, assume_verified=True, **options)
        return str(text.decode(errors="surrogateescape"))

    @functools.cached_property
    def _source(self) -> tuple[str, list[Any]]:
        """The text that we parse, and the large constants that custom calls stand for in it."""
        if "__elided__" not in self._text:
            return self._text, []
        # MLIR's bindings cannot hand over the value of a complex constant, so the text tells which are large.
        constants = (op for op in walk(self._module.operation) if op.name == "stablehlo.constant")
        lines = re.findall(r'= ("stablehlo\.constant"\(\).*)', self._text)
        large = [op for op, line in zip(constants, lines, strict=True) if _ELIDED.match(line)]
        if not len(large) == self._text.count("__elided__") == len(_ELIDED.findall(self._text)):
            return self._print(), []
        numbers = iter(range(len(large)))
        call = f'"stablehlo.custom_call"() {{call_target_name = "{_CONSTANT}", {_CONSTANT} = %d : i64}}'
        return _ELIDED.sub(lambda _: call % next(numbers), self._text), large

    def key(self, target: Target) -> str:
        return "\0".join([self._source[0], *(syntax.print_module(guest, locations=True) for guest in self._guests)])

    def written(self) -> Module:
        try:
            module = syntax.parse_verified(self._source[0], JAX_TEXT)
        except Error as error:
            raise Unreadable(f"we cannot read what JAX lowered: {error.message}", error.location) from None
        if self._guests or self._sealed or "sdy.sharding_constraint" in self._text or '"Sharding"' in self._text:
            functions = tuple(function for function in module.functions if function.name not in self._sealed)
            module = rewrite(replace(module, functions=functions), self._clear)
        return module

    def read(self, target: Target) -> tuple[Module, Module]:
        written = self.written()
        return written, lower_for(written, target)

    def _clear(self, op: Op, builder: Rewriter) -> Sequence[Value] | None:
        if GUEST in op.attributes:
            start, guest = len(builder.ops), entry_function(self._guests[op.attributes[GUEST]])
            results = builder.inline(guest.body, op.operands)
            builder.ops[start:] = [_located(new, op.location) for new in builder.ops[start:]]
            return results
        if op.name == "func.call" and (callee := op.attributes["callee"].name) in self._sealed:
            attributes = Attributes(
                {"call_target_name": f"{KERNEL_PREFIX}call", _SEALED: callee, "has_side_effect": True}
            )
            return builder.op("stablehlo.custom_call", op.operands, [each.type for each in op.results], attributes)
        if target_of(op) in ("sdy.sharding_constraint", "Sharding"):
            # Under an explicit mesh JAX constrains every value, even the scalars in a reduction's body. A scalar or an
            # iota is the same on every device, and a constraint on it would only hide it from the passes.
            source = builder.producer(op.operands[0])
            return op.operands if not op.result.shape or (source and source.name == "stablehlo.iota") else None
        return None

    @functools.cached_property
    def _locations(self) -> tuple[dict[int, str], str]:
        """The `loc(...)` of the op that starts on each line, and the definitions of the aliases in those."""
        lines = self._print(large_elements_limit=_MOST_ELEMENTS, enable_debug_info=True).split("\n")
        places, starts = {}, []
        for number, line in enumerate((line for line in lines if not line.startswith("#loc")), 1):
            if line.endswith("({"):
                starts.append(number)
            elif (at := line.rfind(" loc(")) > 0 and not line.endswith(":"):
                places[starts.pop() if line.lstrip().startswith("})") else number] = line[at + 1 :]
        return places, "".join(f"{line}\n" for line in lines if line.startswith("#loc"))

    @functools.cached_property
    def _aliases(self) -> TermParser:
        return syntax.read_aliases(self._locations[1])

    def origin(self, location: Location | None) -> origins.Origin:
        """JAX gives no frames to the ops of its own functions, such as `jnp.var`, so the calls of those count too."""
        if location is not None and location.file != JAX_TEXT:
            return origins.Origin(location, ())
        frames = (frame for at in with_callers(location) if at.file == JAX_TEXT for frame in self._frames(at))
        found = origins.origin(frames, self._name)
        return found._replace(location=found.location or location)

    def _frames(self, at: Location) -> list[tuple[str, Location]]:
        """A function that JAX makes for one primitive, such as `argmax`, has only the frames of its first call."""
        start = max((line for line in self._function_lines if line < at.line), default=0)
        own, shared = (list(self._aliases.frames(self._locations[0].get(line, ""))) for line in (at.line, start))
        return [] if at.caller and own[:1] == shared[:1] else own

    @functools.cached_property
    def _function_lines(self) -> list[int]:
        return [number for number, line in enumerate(self._text.split("\n"), 1) if line.startswith('  "func.func"')]

    @functools.cached_property
    def _lines(self) -> range:
        return range(1, self._text.count("\n") + 1)

    def spell(self, location: Location | None) -> str:
        """An alias, which `parse` defines: the same text may come from another place in the user's code next time."""
        lines = [str(at.line) for at in with_callers(location) if at.file == JAX_TEXT and at.line in self._lines]
        return (
            f"#line{'_'.join(lines)}" if location and location.file == JAX_TEXT and lines else format_location(location)
        )

    def _inlined(self, alias: str, definitions: Mapping[str, str]) -> str:
        """The `loc(...)` of an inlined op. Its name in a profile follows those of its calls, as when XLA inlines."""
        places = (self._locations[0].get(int(line), "") for line in alias.removeprefix("#line").split("_"))
        parts = [match for place in places if (match := _NAMED.fullmatch(definitions.get(place[4:-1], place)))]
        name, frames = "/".join(each[1] for each in reversed(parts)), next((each[2] for each in parts if each[2]), "")
        return f'loc("{name}"{frames})' if parts else "loc(unknown)"

    def parse(self, text: str) -> Any:
        """The MLIR module for the `text` that we made of this one."""
        places, aliases = self._locations
        definitions = {name: place for name, _, place in (line.partition(" = ") for line in aliases.split("\n"))}
        ours = {f"#line{line}": places.get(line, "loc(unknown)") for line in self._lines}
        ours |= {alias: self._inlined(alias, definitions) for alias in set(_INLINED.findall(text))}
        text = "".join([aliases, *(f"{alias} = {place}\n" for alias, place in ours.items()), text])
        module = ir.Module.parse(text.encode(errors="surrogateescape"), self._module.context)
        if not (self._sealed or self._source[1]):
            return module
        for op in [op for op in walk(module.operation) if op.name == "stablehlo.custom_call"]:
            if _CONSTANT in op.attributes:
                _replace(op, self._source[1][op.attributes[_CONSTANT].value].clone(ir.InsertionPoint(op)))
            elif _SEALED in op.attributes:
                callee: Any = {"callee": ir.FlatSymbolRefAttr.get(op.attributes[_SEALED].value, op.context)}
                types, at = [result.type for result in op.results], ir.InsertionPoint(op)
                _replace(op, ir.Operation.create("func.call", types, list(op.operands), callee, loc=op.location, ip=at))
        for function in self._sealed.values():
            function.operation.clone(ir.InsertionPoint(module.body))
        return module


def _located(op: Op, location: Location | None) -> Op:
    """`op` at `location` unless it has its own, and so the ops in its regions."""
    regions = (replace(each, ops=tuple(_located(inner, location) for inner in each.ops)) for each in op.regions)
    return replace(op, regions=tuple(regions), location=op.location or location)


def _replace(op: Any, new: Any) -> None:
    for old, result in zip(op.results, new.results, strict=True):
        old.replace_all_uses_with(result)
    op.erase()


def walk(op: Any) -> Iterator[Any]:
    """The MLIR operations inside `op`, in the order of the text."""
    for region in op.regions:
        for block in region:
            for inner in block:
                yield inner.operation
                yield from walk(inner)


def origin_of(op: Any, jitted: str) -> origins.Origin:
    """Where an MLIR operation was written."""
    return origins.origin(syntax.read_aliases("").frames(str(op.location)), jitted)
