"""The docs' Python examples and `console run` sessions run as written, and no link to or from a page is broken."""

import doctest
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
MANUAL = sorted(ROOT.glob("docs/**/*.md"))
ALL_PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *MANUAL, *sorted(ROOT.glob("examples/*/*.md"))]
PAGES = [page for page in ALL_PAGES if "```python\n" in page.read_text("utf-8")]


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
    for page in ALL_PAGES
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


def prose(page):
    return re.sub(r"(?ms)^```.*?^```$", "", page.read_text("utf-8"))


def anchors(page):
    """The anchors that GitHub gives to the page's headings."""
    headings = re.findall(r"(?m)^#+ (.*)$", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Each link to a file of the project, as its text, the file and the anchor."""
    for link in re.findall(r"\]\(([^)]+)\)", re.sub(r"`[^`]*`", "", prose(page))):
        if "://" not in link:
            path, _, anchor = link.partition("#")
            yield link, (page.parent / path).resolve() if path else page, anchor


def broken_links(page):
    return [link for link, file, anchor in links(page) if not file.exists() or (anchor and anchor not in anchors(file))]


@pytest.mark.parametrize("page", ALL_PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_no_link_is_broken(page):
    assert broken_links(page) == []


def test_a_broken_link_is_found(tmp_path):
    (tmp_path / "other.md").write_text("## In a `.mlir` file?\n\n```sh\n# comment\n```\n")
    page = tmp_path / "page.md"
    good, bad = ["#top", "other.md", "other.md#in-a-mlir-file"], ["#end", "gone.md", "other.md#comment"]
    page.write_text("# Top\n" + " ".join(f"[`text`]({link})" for link in good + bad))
    assert broken_links(page) == bad


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    assert set(MANUAL) - {file for _, file, _ in links(index)} == {index}


def test_the_code_names_only_pages_that_exist():
    folders, suffixes = ("hloreduce", "tools", "examples", "test"), (".py", ".c", ".mlir")
    sources = [file for folder in folders for file in (ROOT / folder).rglob("*") if file.suffix in suffixes]
    named = {name for file in sources for name in re.findall(r"docs/[\w/-]+\.md", file.read_text("utf-8", "replace"))}
    assert named
    assert [name for name in named if not (ROOT / name).exists()] == []
