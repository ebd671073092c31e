"""Exact sums for a function that we have exported.

An export spells each sum as a tree of short ones, which round at every level, and no pass could tell those from sums
that the user wrote. So the function carries the text that it was made from, in an attribute that others ignore.
"""

from __future__ import annotations

from dataclasses import replace

from hloreduce import syntax
from hloreduce.ir.attributes import Attributes
from hloreduce.ir.diagnostics import Error
from hloreduce.ir.nodes import Function, Module
from hloreduce.ir.ops import rounds
from hloreduce.ir.symbols import entry_function, target_of
from hloreduce.passes.form.exact_spellings import ADDITIONS
from hloreduce.passes.prepare.inline import inline

#: The attribute. Its text is empty if the function could not be written down on its own.
WRITTEN = "hloreduce.written"


def written_text(module: Module) -> str:
    """The attribute's text for the entry of `module`."""
    try:
        module = inline(restore_exports(module))
    except Error:
        return ""
    # Such a call stands for a large constant, or for a function, that stayed behind in JAX's module.
    has_stand_ins = any(op.name != target_of(op) and target_of(op).startswith("hloreduce") for op in module.walk())
    if has_stand_ins or module.declarations or len(module.functions) > 1:
        return ""
    return syntax.print_module(Module((Function("main", entry_function(module).body),)))


def restore_exports(module: Module) -> Module:
    """The `restore-exports` pass."""
    functions = tuple(_restored(each) if WRITTEN in each.attributes else each for each in module.functions)
    return replace(module, functions=functions)


def _restored(function: Function) -> Function:
    text, old = function.attributes[WRITTEN], function.body
    if text and isinstance(text, str):
        body = entry_function(syntax.parse_verified(text, "<export>")).body
        if [each.type for each in body.arguments + body.returns] == [each.type for each in old.arguments + old.returns]:
            others = {name: value for name, value in function.attributes.items() if name != WRITTEN}
            return replace(function, body=body, attributes=Attributes(others))
    if any(op.name in ADDITIONS and rounds(op) for op in old.walk()):
        raise Error(
            "this export has its sums spelt out in steps that round; export it with exact=True", function.location
        )
    return function
