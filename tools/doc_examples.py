"""Run the Python examples of Markdown pages: `python tools/doc_examples.py README.md docs/*/*.md`.

The `python` blocks of one page run in order and share their names, in a scratch folder that holds a copy of examples/.
A block with `>>>` prompts is a doctest, so its output is compared too. A block fenced as `python no-run` is left out.
"""

from __future__ import annotations

import contextlib
import doctest
import re
import shutil
import sys
import tempfile
import textwrap
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"
BLOCK = re.compile(r"^ *```python\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


def run_page(page: Path) -> None:
    """Raises whatever an example raises, at its line in the page."""
    text = page.read_text(encoding="utf-8")
    names: dict[str, object] = {"__name__": "__main__"}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        shutil.copytree(EXAMPLES, "examples")
        for block in BLOCK.finditer(text):
            code, line = textwrap.dedent(block[1]), text.count("\n", 0, block.start(1))
            if not code.startswith(">>>"):
                exec(compile("\n" * line + code, page, "exec"), names)
                continue
            test = doctest.DocTestParser().get_doctest(code, names, page.name, str(page), line)
            runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
            if runner.run(test, clear_globs=False).failed:
                raise SystemExit(f"{page}:{line}: the example prints something else")
            names = test.globs


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        run_page(Path(argument).resolve())
