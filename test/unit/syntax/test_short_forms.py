"""We print each op as jaxlib does, but for the names of values, spaces, and the digits of literals."""

import os
import re
from pathlib import Path

import pytest
from jaxlib.mlir import ir

from hloreduce import syntax
from hloreduce.syntax.jaxlib_bridge import new_context

TESTS = Path(__file__).parents[2]
FILES = [
    *(TESTS / "syntax" / f"{name}.mlir" for name in ("short_forms", "stablehlo", "mhlo", "hlo_2020", "control_flow")),
    *TESTS.glob("unit/release*/printed/*_upgrade.mlir"),
    *TESTS.glob("unit/release*/printed/*_xla.mlir"),
]
if "HLOREDUCE_CORPUS" in os.environ:  # see docs/reference/conformance.md
    FILES += sorted(Path(os.environ["HLOREDUCE_CORPUS"]).rglob("*.mlir"))


def lines(text):
    text = re.sub(r"^ *%[^=\n]*= ", "% = ", text, flags=re.MULTILINE)
    text = re.sub(r"%[\w#]+", "%", re.sub(r"dense<[^>]*>|\d+\.\d+([eE][-+]\d+)?", "literal", text))
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_we_print_as_jaxlib_does(path):
    for chunk, _ in syntax.split(syntax.read(path)):
        module = syntax.parse(chunk)
        assert syntax.parse(str(module)) == module
        if not any(op.name.startswith("hloreduce.") for op in module.walk()):
            theirs = ir.Module.parse(str(module), new_context()).operation.get_asm(use_local_scope=True)
            assert lines(str(module)) == lines(theirs)


def test_owned_short_forms_are_read_without_jaxlib(fresh_python):
    text = (TESTS / "syntax" / "short_forms.mlir").read_text()
    owned = text[: text.index("// CHECK-LABEL: @foreign")] + text[text.index("func.func private") :]
    script = "import sys, hloreduce; hloreduce.parse(sys.argv[1]); print('jaxlib' in sys.modules)"
    assert fresh_python(script, owned) == "False\n"
