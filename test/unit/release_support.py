"""Running a file that a release printed. It lies in `printed/`, and its name starts with that of its program."""

import json

import numpy as np

import hloreduce


def assert_same_results(path, backend, same_bits):
    """`results.json` has what the release computed for each program. `same_bits` are those promised to the bit."""
    codes, program = (np.arange(120) * 97 % 251).reshape(3, 40), path.stem.partition("_")[0]
    results = hloreduce.compile(hloreduce.load(path), backend=backend)(np.float32((codes - 100) / 37), np.uint8(codes))
    expected = json.loads((path.parents[1] / "results.json").read_text())[program]
    for actual, (dtype, values) in zip(results if isinstance(results, tuple) else (results,), expected, strict=True):
        assert str(actual.dtype) == dtype
        # Other float sums may be bracketed anew. Their terms are below 5, and there are at most 40.
        tolerance = 0 if program in same_bits else 1e-6
        np.testing.assert_allclose(np.asarray(actual, np.float64), values, tolerance, 10 * tolerance, strict=True)
