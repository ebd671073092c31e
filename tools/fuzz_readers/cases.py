"""Each seed's command line and files: good ones, damaged a little."""

from __future__ import annotations

import functools
import io
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random

import numpy as np

from hloreduce import syntax
from hloreduce.ir.types import ELEMENT_TYPES

TESTS = Path(__file__).parents[2] / "test"
_TOKEN = re.compile(
    r'(?<=[x<])[a-z]+\d\w*|-?\d+(?:\.\d+)?|[%@#!^]?[A-Za-z_][\w.]*|%\d+|"[^"\n]{0,80}"|\s+|.', re.DOTALL
)
_NUMBERS = *map(str, (-1, 0, 0, 1, 1, 2, 2, 3, 4, 7, 33, 255, 65536)), "?", "0x7FC00000", "1e999", "-0.0", "9" * 5000
_LARGE = [str(sign * 2**bits + step) for bits in (31, 32, 63, 64) for sign in (1, -1) for step in (-1, 0)]
_ODD = *"\0\t\n\\\"'%@#!^*?<>()[]{},:=+-x\u00b2\u0663\u202e\udcff", "\\FF", "[" * 2000, "True", "None", "", "->"
_IN_STRINGS = "", "\\FF\\FE", "\\00", "\\0A", "\\22", "\udcff", "\u00e9", " ", "{}", "%s"
_TYPES = *ELEMENT_TYPES, "index", "i0", "i128", "f80", "si8", "cf64", "u8"
_DESCRIPTIONS = "<f4", ">f4", "<f2", "|b1", "|u1", "<c8", "<f16", "|V2", "|V0", "<f1", "|O", "(2,)f4", "f4,f4", "T", ""
_SHAPES = *[(2, 3)] * 6, (), (True, 6), (0, 2**40), (1,) * 70, (2.0, 3), [2, 3]
_VALUES = "2x3xf32=[1 2 3][4 5 6]", "2x3xi8=-6 250 0xFF,1,2,3", "2x3xf16=0x1p-3", "2x3xf32=@raw.bin", "0x3xi1", "7"
_RUN_FLAGS = (
    *("--function=main", "--input=@x.npy", "--input=*x.npy", "--input=+x.npy", "--exact", "--explain", "--all-digits"),
    *("--device=cpu", "--device=local-task", "--seed=1", "--result-lines", "--output=@y.npy", "--output=+y.bin"),
    *("--output=-", "--output_max_element_count=2", "--expected_output=2x3xf32=1", "--expected_rtol=0.5", "--"),
    *("--equality_mode=exact", "--flagfile=flags", "--module=input.mlir", "-split-input-file", "--print-mlir=true"),
    *("--iree-hal-target-backends=vmla", "--expected_f32_threshold=0.1", "--Xcompiler,a", "--input-value=f32=1"),
)
_OPT_FLAGS = (
    *("--pass-pipeline=builtin.module(inline,canonicalize)", "--function=main", "-o", "y.mlir", "--emit=mlir", "--xla"),
    *("--mlir-print-ir-after=inline", "--mlir-elide-elementsattrs-if-larger=2", "--split-input-file", "-mlir-timing"),
    *("--verify-diagnostics", "--mlir-print-op-generic", "--target=aarch64-linux-gnu:neoverse-n1", "--emit=schedule"),
)
_READINGS = "--tuned", "--xla", "--gpu", "--check-reductions", "--mlir-print-debuginfo", "--verify-diagnostics"


@dataclass(frozen=True)
class Case:
    """A use of `hloreduce-TOOL`, in a folder that holds `files`. With `runs`, a program that it accepts is run too."""

    reader: str
    tool: str
    arguments: tuple[str, ...]
    files: dict[str, bytes]
    runs: bool = False


def draw(seed: int, corpus: Path = TESTS) -> Case:
    """Programs start from the `.mlir` files under `corpus`."""
    random = Random(seed)
    makers: list[Callable[[Random], Case]] = [functools.partial(_text, corpus), _value, _npy, _flags]
    return random.choices(makers, (5, 2, 2, 2))[0](random)


@functools.cache
def programs(corpus: Path = TESTS) -> list[str]:
    paths = sorted(corpus.rglob("*.mlir"))
    chunks = (chunk for path in paths for chunk, _ in syntax.split(path.read_text("utf-8", "surrogateescape")))
    bare = (re.sub(r"(?m)^\s*//(?! expected-).*\n", "", chunk) for chunk in chunks)
    functions = (part for chunk in bare for part in (chunk, *re.findall(r"(?ms)^func.*?^\}\n", chunk)[1:]))
    return [text for text in functions if 0 < len(text) < 3000]


def _kind(token: str) -> str:
    if token in _TYPES:
        return "type"
    if re.match(r"-?\d", token):
        return "number"
    if re.match(r'"?[a-z_]+\.[a-z_]', token):
        return "quoted op" if token.startswith('"') else "op"
    if token[0] in '@"':
        return "name"
    return "enum" if token.isupper() else "word" if token[0].isalpha() else token[0]


@functools.cache
def _tokens_by_kind() -> dict[str, Sequence[str]]:
    found: dict[str, set[str]] = {}
    for token in _TOKEN.findall("".join(programs())):
        found.setdefault(_kind(token), set()).add(token)
    return {kind: sorted(each) for kind, each in found.items()} | {"type": _TYPES, "number": [*_NUMBERS * 2, *_LARGE]}


def _damaged(text: str, random: Random) -> str:
    """Most changes put a token in the place of its like, since that gets past the parser."""
    tokens = _TOKEN.findall(text)
    for _ in range(random.choice((1, 1, 1, 2, 4))):
        kinds = [_kind(token) for token in tokens]
        wanted = random.choice(("number", "number", "type", "op", "quoted op", "%", "enum", "name", "any", "any"))
        places = [i for i, kind in enumerate(kinds) if kind == wanted] or range(len(tokens))
        if not places:
            break
        at, how = random.choice(places), random.random()
        old, end = tokens[at], at + random.choice((1, 1, 2, 5, 20))
        own = [token for token, kind in zip(tokens, kinds, strict=True) if kind == kinds[at]]
        like = random.choice(own if kinds[at] == "%" else _tokens_by_kind().get(kinds[at], _TYPES))
        if kinds[at] == "name":
            like = "@" * (old[0] == "@") + '"' + random.choice(("", old.strip('@"'))) + random.choice(_IN_STRINGS) + '"'
        if how < 0.35:
            tokens[at] = like
        elif how < 0.7:
            tokens = [like if token == old else token for token in tokens]
        elif how < 0.8:
            del tokens[at:end]
        elif how < 0.88:
            tokens[at:at] = tokens[at:end]
        elif how < 0.98:
            tokens[at:end] = [*_TOKEN.findall(random.choice(_ODD)), *tokens[at + random.randrange(2) : end]]
        else:
            del tokens[at:]
    return "".join(tokens)


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _argument(text: str) -> str:
    """What a shell can pass, and what names no file outside the folder."""
    return text.replace("\0", "").replace("/", "").replace("..", ".")


def _files(element: str = "f32") -> dict[str, bytes]:
    type_, saved = f"tensor<2x3x{element}>", io.BytesIO()
    np.save(saved, np.ones((2, 3), np.float32))
    program = f"func.func @main(%x: {type_}) -> {type_} {{\n  return %x : {type_}\n}}\n"
    return {"input.mlir": program.encode(), "x.npy": saved.getvalue(), "raw.bin": bytes(24)}


def _text(corpus: Path, random: Random) -> Case:
    text = _damaged(random.choice(programs(corpus)), random)
    return Case("text", "opt", ("input.mlir", random.choice(_READINGS)), {"input.mlir": _bytes(text)}, runs=True)


def _value(random: Random) -> Case:
    element = random.choice(list(ELEMENT_TYPES))
    given, expected = (_argument(_damaged(random.choice(_VALUES).replace("f32", element), random)) for _ in range(2))
    good = f"--input=2x3x{element}=1"
    flags = random.choice(
        [[f"--input={given}"], [f"--input={given}", "--all-digits"], [good, f"--expected_output={expected}"]]
    )
    return Case("value", "run", ("input.mlir", "--backend=reference", *flags), _files(element))


def _npy(random: Random) -> Case:
    description = random.choice(("<f4", random.choice(_DESCRIPTIONS)))
    header = repr({"descr": description, "fortran_order": random.random() < 0.3, "shape": random.choice(_SHAPES)})
    data = _bytes(_damaged(header, random) if random.random() < 0.7 else header) + b"\n"
    version = random.choice((1, 1, 1, 2, 3, 4))
    length = (len(data) % 65536).to_bytes(2 if version == 1 else 4, "little")
    file = bytearray(
        b"\x93NUMPY" + bytes([version, 0]) + length + data + random.randbytes(random.choice((24, 24, 96, 5)))
    )
    if random.random() < 0.2:
        file[random.randrange(len(file))] = random.randrange(256)
    files = _files(random.choice(("f32", "f32", "bf16", "i8", "i1"))) | {
        "x.npy": bytes(file) * random.choice((1, 1, 2))
    }
    return Case("npy", "run", ("input.mlir", "--backend=reference", f"--input={random.choice('@@*+')}x.npy"), files)


def _flags(random: Random) -> Case:
    tool, known = random.choice([("run", _RUN_FLAGS), ("opt", _OPT_FLAGS)])

    def some() -> list[str]:
        flags = random.choices(known, k=random.randint(1, 4))
        name, equals, value = flags[0].partition("=")
        flags[0] = name + equals + _damaged(value, random) if random.random() < 0.7 else _damaged(flags[0], random)
        return random.sample([_argument(flag) for flag in flags], len(flags))

    start = ["--backend=reference", "--input=2x3xf32=1"] if tool == "run" else []
    return Case("flags", tool, ("input.mlir", *start, *some()), _files() | {"flags": _bytes("\n".join(some()))})
