"""The options of a pass: its keyword arguments, spelt as in MLIR, such as `tile=128 axes=0,1 mode="a b" strict`."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Callable
from typing import Any

from hloreduce.ir.diagnostics import Error, suggestion
from hloreduce.passes.pipelines import Transform

_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_READERS: dict[str, tuple[Callable[[str], Any], str]] = {
    "bool": (lambda text: _BOOLEANS[text.lower()], "true or false"),
    "int": (int, "an integer"),
    "float": (float, "a number"),
    "str": (str, "text"),
}
_OPTION = re.compile(r"""([^\s=]*+)(?:=(?:"([^"]*+)"|'([^']*+)'|\{([^{}]*+)\}|(\S*+)))?(?:\s++|\Z)|\S++\s*+""")


def options_of(run: Transform) -> dict[str, inspect.Parameter]:
    """The parameters after the module, by their names on a command line."""
    try:
        parameters = list(inspect.signature(run).parameters.values())[1:]
    except ValueError:  # a function of an extension module may not tell
        return {}
    return {p.name.replace("_", "-"): p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}


def with_options(name: str, run: Transform, text: str) -> Transform:
    """The pass `run`, with the options that `text` gives it."""
    declared, given = options_of(run), {}
    for match in filter(lambda match: match[0], _OPTION.finditer(text.strip())):
        option = (match[1] or match[0].strip()).replace("_", "-")
        if option not in declared:
            hint = suggestion(option, declared) or f"; it has {', '.join(declared) or 'none'}"
            raise Error(f"pass '{name}' has no option '{option}'{hint}")
        value = next((each for each in match.groups()[1:] if each is not None), None)
        given[declared[option].name] = _read(f"option '{option}' of pass '{name}'", declared[option], value)
    for option, parameter in declared.items():
        if parameter.default is parameter.empty and parameter.name not in given:
            raise Error(f"pass '{name}' needs the option '{option}', as in {name}{{{option}=VALUE}}")
    return functools.partial(run, **given) if given else run


def _read(what: str, parameter: inspect.Parameter, text: str | None) -> Any:
    """The type is that of the annotation, or else of the default. With neither, a number is taken for one."""
    default, annotation = parameter.default, parameter.annotation
    if annotation is parameter.empty:
        examples = [default, *(default[:1] if isinstance(default, list | tuple) else ())]
        annotation = " ".join(type(each).__name__ for each in examples)
    # An annotation may be a string that names what only a type checker imports, so it is never evaluated.
    words = re.findall(r"\w+", str(annotation))
    named = [word for word in _READERS if word in words] or ["int", "float", "str"]
    if text is None:
        if "bool" not in named:
            raise Error(f"{what} needs a value")
        return True

    def item(word: str) -> Any:
        for type_ in named:
            try:
                return _READERS[type_][0](word)
            except (KeyError, ValueError):
                continue
        hint = "; a space parts one option from the next" * ("=" in text)
        raise Error(f"{what} is '{word}'; expected {_READERS[named[-1]][1]}{hint}")

    containers = {"list", "tuple", "sequence"}.intersection(map(str.lower, words))
    if not containers:
        return item(text)
    return (list if "list" in containers else tuple)(map(item, text.split(",") if text else ()))
