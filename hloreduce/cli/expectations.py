"""The `expected-error` comments that `--verify-diagnostics` holds a file to."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from hloreduce.ir.diagnostics import Error, Location, ProgramWarning

_EXPECTATION = re.compile(
    r"expected-(?P<severity>error|warning|remark|note)(?P<regex>-re)?"
    r" *(?:@(?P<line>[-+][0-9]{1,9}|above|below|unknown))? *\{\{(?P<text>.*)\}\}"
)


@dataclass
class _Expectation:
    severity: str
    line: int | None
    pattern: re.Pattern[str]
    text: str
    location: Location
    met: bool = False


def unmet_expectations(
    text: str, file: str, first_line: int, diagnostics: Sequence[Error | ProgramWarning]
) -> Iterator[Error]:
    """An error for each diagnostic that no comment expects, and for each comment that no diagnostic meets."""
    expectations = list(_expectations(text, file, first_line))
    for diagnostic in diagnostics:
        severity = "error" if isinstance(diagnostic, Error) else "warning"
        line = diagnostic.location.line if diagnostic.location else None
        here = [each for each in expectations if (each.severity, each.line) == (severity, line)]
        matching = [each for each in here if each.pattern.search(diagnostic.message)]
        for each in matching:
            each.met = True
        if not matching:
            yield Error(f"unexpected {severity}: {diagnostic.message}", diagnostic.location)
    for each in expectations:
        if not each.met:
            yield Error(f'expected {each.severity} "{each.text}" was not produced', each.location)


def _expectations(text: str, file: str, first_line: int) -> Iterator[_Expectation]:
    source = "\n" * (first_line - 1) + text
    matches = {i: m for i, line in enumerate(text.split("\n"), first_line) if (m := _EXPECTATION.search(line))}
    for here, match in matches.items():
        location = Location(file, here, match.start() + 1, source)
        line: int | None = here
        if match["line"] in ("above", "below"):
            # The nearest line in that direction that expects nothing itself.
            while line in matches:
                line += 1 if match["line"] == "below" else -1
        elif match["line"]:
            line = None if match["line"] == "unknown" else here + int(match["line"])
        parts = re.split(r"\{\{(.*?)\}\}", match["text"]) if match["regex"] else [match["text"]]
        try:
            pattern = re.compile("".join(f"(?:{part})" if i % 2 else re.escape(part) for i, part in enumerate(parts)))
        except re.error as error:
            raise Error(f"invalid regular expression: {error}", location) from None
        yield _Expectation(match["severity"], line, pattern, match["text"], location)
