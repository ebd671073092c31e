"""What a pass may ask of the attributes that we keep as they were spelt, such as those of meshes and shardings."""

from __future__ import annotations

import re
from collections.abc import Mapping

from hloreduce.ir.attributes import ArrayAttr, Attribute, Attributes, Verbatim
from hloreduce.syntax.lexer import QUOTED, SUFFIX

_TOKEN = re.compile(rf"{QUOTED}|[#!]?{SUFFIX}|\S")


def dialects_in(attribute: Attribute) -> set[str]:
    """The dialects of the attributes and types that an attribute holds."""
    return {token[1:].partition(".")[0] for token in _tokens(attribute) if token[0] in "#!"}


def strings_in(attribute: Attribute) -> set[str]:
    """In a mesh or a sharding, these are the names of axes. They keep their quotes."""
    return {token for token in _tokens(attribute) if token[0] == '"'}


def mesh_group_size(attribute: Attribute, meshes: Mapping[str, Attribute]) -> int | None:
    """How many devices each group has, in `replica_groups` that name whole axes of their mesh or one of `meshes`."""
    tokens, count = _tokens(attribute), None
    named = _tokens(meshes.get(tokens[tokens.index("@") + 1], "")) if "@" in tokens else []
    sizes = {
        name: int(size)
        for name, sign, size in zip(named, named[1:], named[2:], strict=False)
        if (name[0], sign) == ('"', "=")
    }
    for at in (at for at in range(len(tokens)) if tokens[at : at + 2] == ["name", "="]):
        name, rest = tokens[at + 2], tokens[at + 3 : at + 7]
        if rest[:3] == [",", "size", "="]:
            sizes[name] = int(rest[3])
        elif name in sizes and rest[0] == ">":
            count = (count or 1) * sizes[name]
        else:
            return None
    return count


def _tokens(attribute: Attribute) -> list[str]:
    if isinstance(attribute, ArrayAttr | Attributes):
        items = attribute.items if isinstance(attribute, ArrayAttr) else attribute.values()
        return [token for item in items for token in _tokens(item)]
    return _TOKEN.findall(attribute.text) if isinstance(attribute, Verbatim) else []
