"""From the syntax tree to the IR: names become values, and each op is upgraded as it is met."""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from hloreduce.ir.attributes import ArrayAttr, Attributes
from hloreduce.ir.builder import Builder
from hloreduce.ir.diagnostics import Error, Errors, Location, suggestion
from hloreduce.ir.nodes import Function, Module, Op, Region, Value
from hloreduce.ir.types import DYNAMIC, ELEMENT_TYPES, I64, OpaqueType, TensorType, TupleType, Type, scalar
from hloreduce.syntax.branches import BasicBlock, structure_branches
from hloreduce.syntax.statements import BRANCHES, FUNCTIONS, MODULES, RETURNS, Block, Statement
from hloreduce.syntax.terms import FunctionType
from hloreduce.syntax.upgrade import forward_variables, upgrade

Scope = ChainMap[str, Value]

_MODULE_LEVEL = ("sdy.mesh", "flow.variable")
_OF_SHAPES = {"index": "i64", "!shape.size": "i64", "!shape.shape": "tensor<?xindex>", "!shape.witness": "i1"}
_INDICES = re.compile(r"tensor<((?:(?:[0-9]++|\?)x)*+)index>")


def resolve_module(statements: list[Statement], location: Location) -> Module:
    """The module that a file holds, with or without `module { }` around it."""
    with Errors() as errors:
        return resolve_sound_part(statements, location, errors)


def resolve_sound_part(statements: list[Statement], location: Location, errors: Errors) -> Module:
    """`resolve_module`, without the functions that have a fault, each of which is added to `errors`."""
    attributes: dict[str, Any] = {}
    while len(statements) == 1 and statements[0].name in MODULES:
        (module,) = statements
        blocks = [block for region in module.regions for block in region]
        statements = [each for block in blocks for each in block.statements if each.name != "module_terminator"]
        attributes, location = attributes | module.attributes, module.location
    functions: list[Function] = []
    declarations = Builder()
    for statement in statements:
        if statement.name in FUNCTIONS:
            functions += errors.map(_function, [statement])
        elif (statement.original or statement).name in _MODULE_LEVEL:
            _statement(statement, declarations, ChainMap())
        elif statement.name in MODULES:
            raise Error("a file holds one module; put a line '// -----' between two", statement.location)
        else:
            raise Error(f"'{(statement.original or statement).name}' must stand in a function", statement.location)
    name = attributes.pop("sym_name", None)
    if not isinstance(name, str | None):
        raise Error("the name of a module must be a string", location)
    return forward_variables(Module(tuple(functions), name, Attributes(attributes), tuple(declarations.ops), location))


def _function(statement: Statement) -> Function:
    attributes, location = dict(statement.attributes), statement.location
    name = attributes.pop("sym_name", None)
    signature = attributes.pop("function_type", None) or attributes.pop("type", None)
    if not isinstance(name, str) or not isinstance(signature, FunctionType) or len(statement.regions) != 1:
        raise Error("a function needs a 'sym_name', a 'function_type' and a body", location)
    body = _region(statement.regions[0], ChainMap())
    for verb, declared, values, place in (
        ("takes", signature.inputs, body.arguments, location),
        ("returns", signature.results, body.returns, body.return_location),
    ):
        expected, found = [_value_type(type_, location) for type_ in declared], [value.type for value in values]
        if expected != found:
            raise Error(f"@{name} {verb} {_listed(found)}, but its type says {_listed(expected)}", place)

    def decorations(key: str, count: int) -> tuple[Attributes, ...]:
        given = attributes.pop(key, ArrayAttr(()))
        items = given.items if isinstance(given, ArrayAttr) else (None,)
        dictionaries = tuple(item for item in items if isinstance(item, Attributes))
        if items and not len(items) == len(dictionaries) == count:
            raise Error(f"'{key}' must list {count} dictionaries", location)
        return dictionaries if any(dictionaries) else ()

    arguments, results = decorations("arg_attrs", len(body.arguments)), decorations("res_attrs", len(body.returns))
    public = attributes.pop("sym_visibility", "public") == "public"
    return Function(name, body, public, Attributes(attributes), arguments, results, location)


def _region(blocks: list[Block], outer: Scope) -> Region:
    scope = outer.new_child()
    resolved = [_block(block, scope) for block in blocks]
    return resolved[0].region if len(resolved) == 1 and not resolved[0].successors else structure_branches(resolved)


def _block(block: Block, scope: Scope) -> BasicBlock:
    arguments = [Value(_value_type(type_, block.location)) for _, type_ in block.arguments]
    for (name, _), value in zip(block.arguments, arguments, strict=True):
        _define(name, value, scope, block.location)
    if not block.statements or block.statements[-1].name not in RETURNS | BRANCHES:
        place = block.statements[-1].location if block.statements else block.location
        raise Error("a block must end with a return", place)
    *statements, last = block.statements
    builder = Builder()
    for statement in statements:
        _statement(statement, builder, scope)
    if len(last.successors) != (0 if last.name in RETURNS else 2 if last.name.endswith("cond_br") else 1):
        raise Error(f"'{last.name}' cannot name {len(last.successors)} blocks", last.location)
    builder.location = last.location
    return BasicBlock(block.label, builder.region(arguments, _operands(last, scope)), tuple(last.successors))


def _statement(statement: Statement, builder: Builder, scope: Scope) -> None:
    results = _results(statement, builder, scope)
    for name, i in statement.names():
        _define(name, results[i], scope, statement.location)


def _results(statement: Statement, builder: Builder, scope: Scope) -> Sequence[Value]:
    name, location = statement.name, statement.location
    if name in RETURNS or name in BRANCHES or statement.successors:
        raise Error(f"'{name}' must be the last op of its block", location)
    if name in FUNCTIONS or name in MODULES:
        raise Error(f"'{name}' cannot stand in a function; is a '}}' missing above?", location)
    operands = _operands(statement, scope)
    if statement.original is not None:
        names = (name for name, _ in statement.original.uses())
        return _results(statement.original, builder, ChainMap(dict(zip(names, operands, strict=True))))
    regions = tuple(_region(blocks, scope) for blocks in statement.regions)
    results = tuple(Value(_value_type(type_, location)) for type_ in statement.result_types)
    builder.location = location
    return upgrade(builder, Op(name, operands, results, Attributes(statement.attributes), regions, location))


def _operands(statement: Statement, scope: Scope) -> tuple[Value, ...]:
    values = []
    for name, declared in zip(statement.operands, statement.operand_types, strict=True):
        value = scope.maps[0].get(name) or scope.get(name)
        if value is None:
            hint = suggestion(name, (known for known in scope if not known.endswith("#0") or "#" in name))
            raise Error(f"'{name}' is not defined{hint}", _near(statement.location, name))
        if value.type is not declared and value.type != _value_type(declared, statement.location):
            raise Error(f"'{name}' has type {value.type}, but is used as {declared}", _near(statement.location, name))
        values.append(value)
    return tuple(values)


def _define(name: str, value: Value, scope: Scope, location: Location) -> None:
    if scope.maps[0].setdefault(name, value) is not value:
        raise Error(f"'{name}' is defined twice", location)


def _value_type(type_: Type, location: Location) -> Type:
    """The type that a value declared as `type_` has in the IR, where a bare scalar is a tensor of rank 0.

    An `index` is an i64.
    """
    if isinstance(type_, TupleType):
        return TupleType(tuple(_value_type(member, location) for member in type_.members))
    if not isinstance(type_, OpaqueType) or (type_.text.startswith("!") and type_.text not in _OF_SHAPES):
        return type_
    text = _OF_SHAPES.get(type_.text, type_.text)
    if sizes := _INDICES.fullmatch(text):
        return TensorType(tuple(DYNAMIC if size == "?" else int(size) for size in sizes[1].split("x")[:-1]), I64)
    if "bounds" in text:
        raise Error(f"bounded sizes are not supported, as in {type_}; write static sizes, or a plain '?'", location)
    if text not in ELEMENT_TYPES:
        raise Error(f"values of type {type_} are not supported", location)
    return scalar(ELEMENT_TYPES[text])


def _near(location: Location, name: str) -> Location:
    """The place of the operand `name`, if it is on the line of the op at `location`."""
    lines = (location.source or "").split("\n", location.line)
    line = lines[location.line - 1] if 0 < location.line <= len(lines) else ""
    found = re.compile(re.escape(name) + r"(?![\w$.#-])").search(line, location.column - 1)
    return replace(location, column=found.start() + 1) if found else location


def _listed(types: Sequence[Type]) -> str:
    return f"({', '.join(map(str, types))})"
