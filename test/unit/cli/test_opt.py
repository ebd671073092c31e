"""How hloreduce-opt ends: its exit status, its messages and the files that it leaves."""

import pickle
import re
import subprocess
import sys

import pytest

import hloreduce
from hloreduce import driver, passes
from hloreduce.cli.common import run_main, write_atomically
from hloreduce.cli.opt import main

GOOD = "func.func @good() {\n  return\n}\n"
BAD = "func.func @bad() {\n  return %x : tensor<f32> COMMENT\n}\n"
WARNS = """func.func @f(%x: tensor<4xf32>) {
  %ten = stablehlo.constant dense<10.0> : tensor<f32>
  COMMENT
  %r = stablehlo.reduce(%x init: %ten) applies stablehlo.add across dimensions = [0]
    : (tensor<4xf32>, tensor<f32>) -> tensor<f32>
  return
}
"""


@pytest.fixture
def opt(tmp_path, capfd):
    def call(text, *flags):
        (tmp_path / "in.mlir").write_text(text)
        try:
            status = main([str(tmp_path / "in.mlir"), *map(str, flags)])
        except SystemExit as stop:
            status = stop.code
        return status, *capfd.readouterr()

    return call


def test_help_lists_every_pass_and_pipeline(opt):
    status, out, _ = opt("", "--help")
    assert status == 0
    listed = {line.split()[0] for line in out.splitlines() if line.startswith("  --")}
    assert {f"--{name}" for name in (*driver.PASSES, *passes.PIPELINES)} <= listed


@pytest.mark.parametrize("flag", ["--canonicalise", "--pass-pipeline=canonicalise"])
def test_an_unknown_pass_is_bad_usage(opt, flag):
    status, out, err = opt(GOOD, flag)
    assert (status, out) == (2, "")
    assert err.endswith("canonicalize'?\n")


def test_a_missing_file(capfd):
    assert main(["no such file"]) == 1
    assert capfd.readouterr().err == "error: cannot read 'no such file': No such file or directory\n"


def test_chunks_go_on_after_a_failure(opt):
    status, out, err = opt(BAD.replace("COMMENT", "") + "// -----\n" + GOOD, "--split-input-file")
    assert status == 1
    assert "@good" in out
    assert "in.mlir:2:10: error: '%x' is not defined" in err


def test_a_failure_leaves_the_output_file_alone(opt, tmp_path):
    output = tmp_path / "out.mlir"
    assert opt(GOOD, "-o", output) == (0, "", "")
    assert opt(BAD, "-o", output)[0] == 1
    with pytest.raises(KeyboardInterrupt), write_atomically(output) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert "@good" in output.read_text()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.mlir", "out.mlir"]
    assert "cannot write" in opt(GOOD, "-o", tmp_path / "nowhere" / "out.mlir")[2]


@pytest.mark.parametrize(
    ("text", "comment", "complaint"),
    [
        (BAD, "// expected-error {{'%x' is not}}", None),
        (BAD, "\n// expected-error@above {{not defined}}", None),
        (BAD, "\n// expected-error-re@-1 {{'{{%[a-z]}}' is not}}", None),
        (BAD, "", "unexpected error: '%x' is not defined"),
        (BAD, "// expected-error {{other words}}", 'expected error "other words" was not produced'),
        (BAD, "// expected-error@+1 {{not defined}}", "unexpected error"),
        (BAD, "// expected-warning {{not defined}}", "unexpected error"),
        (WARNS, "// expected-warning@below {{identity}}", None),
        (WARNS, "", "unexpected warning"),
    ],
)
def test_verify_diagnostics(opt, text, comment, complaint):
    status, _, err = opt(text.replace("COMMENT", comment), "--check-reductions", "--verify-diagnostics")
    assert (status, err) == (0, "") if complaint is None else status == 1 and complaint in err


def test_a_warning_is_printed_as_a_diagnostic(opt, tmp_path):
    status, _, err = opt(WARNS.replace("COMMENT", ""), "--check-reductions")
    assert status == 0
    assert err.startswith(f"{tmp_path / 'in.mlir'}:4:8: warning: ")


def test_ctrl_c_ends_quietly(capfd):
    def interrupted():
        raise KeyboardInterrupt

    assert run_main(interrupted) == 130
    assert capfd.readouterr() == ("", "")


def test_a_closed_pipe_ends_quietly():
    command = [sys.executable, "-c", "import sys; from hloreduce.cli.opt import main; sys.exit(main())"]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    process.stdout.close()
    _, err = process.communicate(GOOD.encode())
    assert (process.returncode, err) == (141, b"")


SOFTMAX = """func.func @main(%x: tensor<8x100xf32>, %z: tensor<8x100xcomplex<f32>>, %i: tensor<complex<f32>>)
    -> (tensor<8xf32>, tensor<8xcomplex<f32>>, tensor<8x100xf32>) {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %low = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %max = stablehlo.reduce(%x init: %low) applies stablehlo.maximum across dimensions = [1]
    : (tensor<8x100xf32>, tensor<f32>) -> tensor<8xf32>
  %wide = stablehlo.broadcast_in_dim %max, dims = [0] : (tensor<8xf32>) -> tensor<8x100xf32>
  %gap = stablehlo.subtract %x, %wide : tensor<8x100xf32>
  %power = stablehlo.exponential %gap : tensor<8x100xf32>
  %sum = stablehlo.reduce(%power init: %zero) applies stablehlo.add across dimensions = [1]
    : (tensor<8x100xf32>, tensor<f32>) -> tensor<8xf32>
  %other = stablehlo.reduce(%z init: %i) applies stablehlo.add across dimensions = [1]
    : (tensor<8x100xcomplex<f32>>, tensor<complex<f32>>) -> tensor<8xcomplex<f32>>
  %same = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = []
    : (tensor<8x100xf32>, tensor<f32>) -> tensor<8x100xf32>
  return %sum, %other, %same : tensor<8xf32>, tensor<8xcomplex<f32>>, tensor<8x100xf32>
}
"""


@pytest.mark.parametrize("pipeline", passes.PIPELINES)
def test_the_passes_that_are_shown_replay_by_name(opt, pipeline):
    _, whole, dumps = opt(SOFTMAX, f"--pass-pipeline={pipeline}", "--mlir-print-ir-after-all")
    _, text, _ = opt(SOFTMAX)
    for name in re.findall(r"IR Dump After (\S+)", dumps):
        _, text, _ = opt(text, f"--{name}")
    assert text == whole


@pytest.mark.cpu
def test_emit_and_explain_agree(opt, tmp_path):
    _, emitted, _ = opt(SOFTMAX, "--emit=schedule")
    inputs = ["--input=8x100xf32=1", "--input=8x100xcomplex<f32>=1", "--input=complex<f32>=0"]
    command = [sys.executable, "-c", "from hloreduce.cli.run import main; main()", tmp_path / "in.mlir", "--explain"]
    explained = subprocess.run([*command, "--device=cpu", *inputs], capture_output=True, text=True).stderr
    decisions = [set(re.findall(r"(:\d+:\d+):(?: remark:)? (kernel|xla)", text)) for text in (explained, emitted)]
    assert decisions[0] == decisions[1] != set() and "schedule" not in explained
    assert "kernel: rows of 100 elements, 8 in all, reduced by maximum, then by add; fused: subtract, exp" in emitted
    assert "one thread; schedule: rows lanes=16 " in emitted
    assert "xla: no code is generated for tensor<complex<f32>>" in emitted


def test_an_unpickled_module_prints_in_a_fresh_process(tmp_path, fresh_python):
    module = hloreduce.parse(SOFTMAX)
    (tmp_path / "module").write_bytes(pickle.dumps(module))
    script = "import pickle, sys; print(pickle.load(open(sys.argv[1], 'rb')), end='')"
    assert fresh_python(script, tmp_path / "module") == str(module)
