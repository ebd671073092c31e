"""The lit suite has a file for each pass and for each walk."""

import re
from pathlib import Path

import pytest

import hloreduce
from hloreduce.driver import PASSES
from hloreduce.runtime.arrays import BACKENDS

TESTS = Path(__file__).parents[2]
WALKS = sorted(path.parent.name for path in Path(hloreduce.__file__).parent.glob("codegen/cpu/walks/*/schedule.py"))


@pytest.mark.parametrize("name", PASSES)
def test_a_pass_has_a_case_that_fires_and_one_that_must_not(name):
    file = f"{name.replace('-', '_')}.mlir"
    text = "".join(path.read_text() for path in TESTS.glob(f"passes/*/{file}"))
    assert re.search(rf"RUN: hloreduce-opt .*--{name}(?![\w-])", text), f"no {file} under test/passes runs --{name}"
    functions = re.findall(r"func\.func @(\w+)", text)
    assert {each.startswith("negative_") for each in functions} == {False, True}


def test_each_walk_runs_on_each_back_end():
    assert sorted(path.stem for path in TESTS.glob("walks/*.mlir")) == WALKS != []
    for walk in WALKS:
        runs = re.findall(r"RUN: hloreduce-run (.*)\| FileCheck", (TESTS / "walks" / f"{walk}.mlir").read_text())
        assert {[*re.findall(r"--backend=(\w+)", run), "tuned"][0] for run in runs} == set(BACKENDS), walk
