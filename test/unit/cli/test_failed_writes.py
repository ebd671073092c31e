"""A write that fails is an error, and the old file stays."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from hloreduce.cli.common import write_files
from hloreduce.ir.diagnostics import Error

SOFTMAX = Path(__file__).resolve().parents[3] / "examples/softmax.mlir"
COPY = "func.func @f(%x: tensor<400xf32>) -> tensor<400xf32> { return %x : tensor<400xf32> }"
RUN = "hloreduce-run a.mlir --backend=reference --input=400xf32=1.25"
OPT = f"hloreduce-opt {shlex.quote(str(SOFTMAX))}"


@pytest.fixture
def shell(tmp_path):
    (tmp_path / "a.mlir").write_text(COPY)

    def call(command):
        environment = os.environ | {"PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])}
        environment["PYTHONDONTWRITEBYTECODE"] = "1"
        return subprocess.run(command, shell=True, cwd=tmp_path, env=environment, capture_output=True, text=True)

    return call


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (f"{RUN} --output=@", "w.npy"),
        (f"{RUN} --output=+", "w.bin"),
        (f"{OPT} --emit=object -o ", "w.o"),
    ],
)
def test_a_full_disk_keeps_the_old_file(command, name, shell, tmp_path):
    (tmp_path / name).write_text("old")
    done = shell(f"ulimit -f 1; {command}{name}")
    assert done.returncode == 1 and f"error: cannot write '{name}': File too large" in done.stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a.mlir": COPY, name: "old"}


@pytest.mark.parametrize(
    "command",
    [f"{RUN} >&-", f"ulimit -f 1; PYTHONUNBUFFERED=1 {OPT} > out", "ulimit -f 0; hloreduce-opt --version > out"],
)
def test_lost_standard_output_is_an_error(command, shell):
    done = shell(command)
    assert done.returncode == 1 and done.stderr.startswith("error: cannot write the output: ")
    assert done.stderr.count("\n") == 1


def test_files_that_belong_together_are_replaced_together(tmp_path):
    (tmp_path / "first").write_text("old")
    with pytest.raises(Error, match=r"cannot write '.*second'"):
        write_files({str(tmp_path / "first"): b"new", str(tmp_path / "missing/second"): b"new"})
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
