"""The benchmark's cases, checks and arithmetic. Nothing here depends on how long anything takes."""

import json
import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

ROOT = Path(__file__).parents[3]
sys.path.insert(0, str(ROOT))

from tools.benchmark import applications, cases, data, family, family_shapes, report  # noqa: E402


def test_the_standard_suite_has_64_cases():
    assert len({str(case) for case in cases.standard_cases()}) == 64


def test_the_family_has_36_cases_in_six_groups():
    assert len({str(case) for case in family.family_cases()}) == 36
    assert len({case.row for case in family.family_cases()}) == 6


@pytest.mark.parametrize("case", [c for c in family.family_cases() if c.kind.endswith("gradient")], ids=str)
def test_the_gradients_written_by_hand_agree_with_jax(case):
    rng = np.random.default_rng(0)
    shrunk = {4096: 6, 1024: 5, 112: 8, 56: 4, 64: 3}
    arrays = [rng.standard_normal([shrunk.get(n, n) for n in each.shape], np.float32) for each in case.inputs]
    expected = case.written_in("numpy")(*arrays)
    for actual, wanted in zip(*map(jax.tree.leaves, (jax.jit(case.written_in("jax"))(*arrays), expected)), strict=True):
        np.testing.assert_allclose(actual, wanted, rtol=1e-4, atol=1e-4)


def test_random_cases_follow_their_seed():
    first = cases.random_cases(1, 50)
    assert first == cases.random_cases(1, 50) != cases.random_cases(2, 50)
    assert min(case.input.nbytes for case in first) >= 2e6


def test_random_shapes_of_the_family_follow_their_seed():
    first = family_shapes.shape_cases(1, 20)
    assert first == family_shapes.shape_cases(1, 30)[:20] != family_shapes.shape_cases(2, 20)
    assert {case.row for case in first} == {"normalise", "scan", "window", "segment", "select"}


def test_a_case_counts_the_bytes_that_it_reads_and_writes():
    case = cases.Case("", "sum", cases.Input("ui8", (10, 3)), (0,), "i32")
    assert case.nbytes == 30 + 12
    assert case.grown(3000).input.shape == (1000, 3)


@pytest.mark.parametrize("kind", ["sum", "mean", "var", "norm2", "logsumexp", "argmax", "roughness"])
def test_a_wrong_result_is_caught(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(data, "CACHE", tmp_path)
    case = cases.Case("", kind, cases.Input("f32", (50, 4)), (0,))
    x = data.load_input(case.input)
    result = np.asarray(case.evaluate(np, x))
    assert data.mismatch(case, [result], 1e-5) is None
    for wrong in (result + 1, result[None], *[result * np.nan] * (kind != "argmax")):
        assert "wrong" in data.mismatch(case, [wrong], 1e-5)


def test_figures_are_geometric_means_of_medians():
    def record(**engines):
        measured = {n: {"failure": s} if isinstance(s, str) else {"seconds": s} for n, s in engines.items()}
        return {"row": "sums", "kind": "sum", "bytes": 1, "input_bytes": 1, "engines": measured}

    suite = {
        "first": record(limit=[1, 1, 9], hloreduce=[1], numpy=[2], jax=[3]),
        "second": record(limit=[2], hloreduce=[8], numpy="wrong result", jax=[64]),
    }
    text = report.markdown({"machine": {}, "cases": {"suite": suite}, "tables": {}}, details=False)
    assert "| sums | 2 | 2.00 | 2.00 | 9.80 | 8.00 |" in text
    assert "| Speed-up over the best peer of each case | 4.00 |" in text
    assert "- NumPy, second: wrong result" in text


def test_whole_jobs_have_a_median_beside_their_mean():
    assert list(applications.summary([(0.5, 1), (1, 8), (16, 1)])) == [
        ["**Geometric mean**", "", "", "2.00", "2.00"],
        ["**Median**", "", "", "1.00", "1.00"],
        ["Worst", "", "", "0.50", "8.00"],
    ]


def test_a_run_reports_a_missing_peer_and_saves_its_results(tmp_path):
    (tmp_path / "torch.py").write_text("raise ImportError('not installed')")
    saved = tmp_path / "results.json"
    options = ["field", "--cases", "1000000", "--engines", "hloreduce,numpy,torch", "--save", saved]
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path), "PYTHONPATH": str(tmp_path)}
    command = [sys.executable, "-m", "tools.benchmark", *options]
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert "- Missing, PyTorch: ImportError: not installed" in done.stdout
    (engines,) = (record["engines"] for record in json.loads(saved.read_text())["cases"]["field"].values())
    assert {name: len(measured["seconds"]) for name, measured in engines.items()} == {"hloreduce": 1, "numpy": 1}
