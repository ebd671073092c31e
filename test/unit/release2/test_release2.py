"""The files that release 2 printed keep opening and running. Nothing in this folder may change.

They hold its scans, windows, segments, selections, *emit*, modes for subnormals, marks for XLA, and generic forms.
"""

from pathlib import Path

import pytest
from release_support import assert_same_results

FILES = sorted(Path(__file__).parent.glob("printed/*.mlir"))


@pytest.mark.parametrize("backend", ["tuned", "xla", "reference"])
@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_printed_file_gives_the_same_results(path, backend):
    assert_same_results(path, backend, same_bits=("sweeps", "keyed"))
