"""The Python examples of the README and the docs, and the sessions fenced as `console run`, run as written."""

import doctest
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if "```python\n" in page.read_text("utf-8")
]


def run_examples(page):
    command = [sys.executable, ROOT / "tools/doc_examples.py", page]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


#: The libraries that a page needs beyond those of the other tests.
EXTRAS = {"xarray.md": ("xarray", "netCDF4", "distributed")}


@pytest.mark.parametrize(
    "page", [pytest.param(page, id=page.name, marks=[pytest.mark.extras] * (page.name in EXTRAS)) for page in PAGES]
)
def test_examples_run(page):
    for name in EXTRAS.get(page.name, ()):
        pytest.importorskip(name)
    done = run_examples(page)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(("block", "status"), [(">>> x\n1", 0), (">>> x\n2", 1), ("assert x == 2", 1)])
def test_a_wrong_example_fails(tmp_path, block, status):
    page = tmp_path / "page.md"
    page.write_text(f"```python\nx = 1\n```\n\n```python no-run\nx = 2\n```\n\n```python\n{block}\n```\n")
    assert run_examples(page).returncode == status


SESSIONS = {
    f"{page.name}-{number}": block
    for page in sorted(ROOT.glob("docs/*.md"))
    for number, block in enumerate(re.findall(r"(?ms)^```console run\n(.*?)^```$", page.read_text("utf-8")))
}


@pytest.mark.cpu
@pytest.mark.parametrize("name", SESSIONS)
def test_sessions_run(name, tmp_path):
    if "$ cc " in SESSIONS[name] and not shutil.which("cc"):
        pytest.skip("there is no C compiler")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    environment = os.environ | {"PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])}
    for command, expected in re.findall(r"(?m)^\$ (.*)\n((?:[^$].*\n)*)", SESSIONS[name]):
        done = subprocess.run(f"exec 2>&1; {command}", shell=True, cwd=tmp_path, env=environment, capture_output=True)
        printed, flags = done.stdout.decode(), doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        assert doctest.OutputChecker().check_output(expected, printed, flags), f"$ {command}\n{printed}"
