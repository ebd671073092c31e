"""The syntax tree: ops as a file spells them, before names are resolved and old spellings are upgraded."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from hloreduce.ir.diagnostics import Location
from hloreduce.ir.types import Type

RETURNS = frozenset(
    f"{dialect}return" for dialect in ("", "func.", "std.", "util.", "stablehlo.", "mhlo.", "xla_hlo.", "sdy.")
) | {"shape.assuming_yield"}
BRANCHES = frozenset(f"{dialect}{name}" for dialect in ("", "std.", "cf.") for name in ("br", "cond_br"))
FUNCTIONS = frozenset({"func", "func.func", "builtin.func", "util.func"})
MODULES = frozenset({"module", "builtin.module"})


@dataclass(slots=True)
class Statement:
    """One op. `results` gives each name with the number of results that it binds."""

    name: str
    location: Location
    operands: list[str] = field(default_factory=list)
    operand_types: list[Type] = field(default_factory=list)
    result_types: list[Type] = field(default_factory=list)
    attributes: dict[str, Any] = field(default_factory=dict)
    regions: list[list[Block]] = field(default_factory=list)
    successors: list[str] = field(default_factory=list)
    results: list[tuple[str, int]] = field(default_factory=list)
    #: The op that this one stood in for while jaxlib read the file. Its `uses` are this one's operands.
    original: Statement | None = None

    def names(self) -> list[tuple[str, int]]:
        """Each way to name a result, with the result's number."""
        names: list[tuple[str, int]] = []
        first = 0
        for name, count in self.results:
            names += [(name, first), *((f"{name}#{i}", first + i) for i in range(count))]
            first += count
        return names

    def uses(self) -> list[tuple[str, Type]]:
        """The operands, then the outer values that the regions name."""
        uses = list(zip(self.operands, self.operand_types, strict=True))
        for region in self.regions:
            defined: set[str] = set()
            for block in region:
                defined.update(name for name, _ in block.arguments)
                for statement in block.statements:
                    uses += [use for use in statement.uses() if use[0].partition("#")[0] not in defined]
                    defined.update(name for name, _ in statement.results)
        return uses


@dataclass(slots=True)
class Block:
    label: str
    arguments: list[tuple[str, Type]]
    statements: list[Statement]
    location: Location
