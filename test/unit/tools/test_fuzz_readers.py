"""A slice of the readers' fuzzer, and that it can find something."""

import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parents[3]))

from tools.fuzz_readers import cases, driver, trial

pytestmark = pytest.mark.cpu


def test_the_first_seeds_find_nothing(capsys):
    assert driver.main(["--count=300", "--seconds=600"]) == 0, capsys.readouterr().out
    assert "0 findings in 300 inputs" in capsys.readouterr().out


def test_a_traceback_is_a_finding(monkeypatch):
    monkeypatch.setattr("hloreduce.syntax.read", lambda path, **options: [][0])
    assert trial.fault(cases.Case("text", "opt", ("input.mlir",), {})).startswith("IndexError in ")


def test_a_crash_is_a_finding_and_the_next_case_runs():
    files = {"crash.py": b"import os\nos.abort()\n"}
    tried = [cases.Case("flags", "opt", (flag,), files) for flag in ("--load-pass-plugin=crash.py", "--version")]
    assert [fault for _, fault in driver.faults(tried)] == ["crash (Aborted)", None]
