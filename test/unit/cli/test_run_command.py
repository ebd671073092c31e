"""`hloreduce-run`: its flags, its exit statuses and what goes to which stream."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest

from hloreduce.cli.run import run

COMMAND = shutil.which("hloreduce-run", path=os.path.dirname(sys.executable))
BACKENDS = ["tuned", "xla", "reference"]


def summation(name="sum", size=3, element="f32", visibility=""):
    return f"""func.func {visibility} @{name}(%x: tensor<{size}x{element}>) -> tensor<{element}> {{
  %zero = stablehlo.constant dense<0.0> : tensor<{element}>
  %sum = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [0]
      : (tensor<{size}x{element}>, tensor<{element}>) -> tensor<{element}>
  return %sum : tensor<{element}>
}}
"""


PAIR = """func.func @pair(%x: tensor<2xf32>, %n: tensor<i64>) -> (tensor<2xf32>, tensor<i64>) {
  return %x, %n : tensor<2xf32>, tensor<i64>
}
"""
PAIR_INPUTS = "--input=2xf32=1 2", "--input=i64=1000000000000"


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs the command in this process, on a file `a.mlir` that holds the given text."""
    monkeypatch.chdir(tmp_path)

    def call(text, *arguments, backend="reference"):
        Path("a.mlir").write_text(text)
        try:
            status = run([f"--backend={backend}", "a.mlir", *arguments])
        except SystemExit as stop:
            status = stop.code
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return call


def test_public_functions_run_in_order(command):
    text = (
        summation("b") + summation("hidden", visibility="private") + summation("__init") + "// -----\n" + summation("a")
    )
    done = command(text, "--input=3xf32=1 2 3")
    assert (done.status, done.out, done.err) == (0, "EXEC @b\nf32=6\nEXEC @a\nf32=6\n", "")


def test_a_dump_of_jax_has_one_entry(command):
    text = f"module attributes {{mhlo.num_partitions = 1 : i32}} {{{summation('left_over', 2)}{summation('main')}}}"
    done = command(text, "--input=3xf32=1 2 3")
    assert (done.status, done.out) == (0, "EXEC @main\nf32=6\n")


def identity(type_):
    return f"func.func @f(%x: tensor<{type_}>) -> tensor<{type_}> {{ return %x : tensor<{type_}> }}"


@pytest.mark.parametrize(
    ("type_", "given", "printed"),
    [("3xi1", "3xi8=0 130 1", "3xi1=00 01 01"), ("2xui16", "2xi16=7 65535", "2xui16=7 65535")],
)
def test_a_signless_value_takes_the_type_of_the_argument(command, type_, given, printed):
    assert command(identity(type_), f"--input={given}").out == f"EXEC @f\n{printed}\n"
    assert "expected tensor<" in command(identity(type_), f"--input={given.partition('=')[0].replace('i', 'si')}").err


def test_the_f8_that_numpy_saves_and_cannot_load(command):
    np.save("x.npy", np.array([1.5, -2], ml_dtypes.float8_e5m2))
    assert command(identity("2xf8E5M2"), "--input=@x.npy").out == "EXEC @f\n2xf8E5M2=1.5 -2\n"


def test_flags_for_irees_own_output_are_ignored(command):
    done = command(summation(), "--module_file=a.mlir", "--input=3xf32=1", "-mlir-timing", "--print_statistics=true")
    assert (done.status, done.out.count("f32=3"), done.err.count("note: ignoring")) == (0, 2, 2)


def test_an_assertion_on_a_value_is_a_check(command):
    text = """func.func @f(%x: tensor<f32>) {
      %holds = stablehlo.is_finite %x : (tensor<f32>) -> tensor<i1>
      stablehlo.custom_call @shape_assertion(%holds) {error_message = "?", has_side_effect = true} : (tensor<i1>) -> ()
      return
    }"""
    assert command(text, "--input=1.0").status == 0
    assert command(text, "--input=inf").err.startswith("a.mlir:3:7: error: check failed")


def test_a_public_helper_is_no_entry(command):
    caller = """func.func @main() -> tensor<f32> {
      %x = stablehlo.constant dense<2.0> : tensor<3xf32>
      %sum = call @sum(%x) : (tensor<3xf32>) -> tensor<f32>
      return %sum : tensor<f32>
    }"""
    done = command(summation() + caller)
    assert (done.status, done.out) == (0, "EXEC @main\nf32=6\n")


@pytest.mark.parametrize("flag", ["--function=second", "--function=@second", "--entry_function=module.second"])
def test_one_function(command, flag):
    done = command(summation("first") + "// -----\n" + summation("second"), flag, "--input", "3xf32=1")
    assert (done.status, done.out) == (0, "EXEC @second\nf32=3\n")


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        (summation(), ["--function=summ"], r"a.mlir:1:1: error: .* no function 'summ'; did you mean 'sum'\?"),
        ("// nothing\n", [], "a.mlir:1:1: error: the file has no public function"),
        (summation(), [], r"a.mlir:1:\d+: error: .*1"),
        (summation(), ["--input=4xf32=1"], r"a.mlir:1:\d+: error: .*3xf32.*"),
        (summation(), ["--input=3xf32=1 2"], r"a.mlir:1:\d+: error: --input='3xf32=1 2': 3xf32 takes 3 elements"),
        (PAIR, [*PAIR_INPUTS, "--output=-"], "has 2 results, but --output gives 1"),
        (PAIR, [*PAIR_INPUTS, "--expected_output=2xf32"], "has 2 results, but --expected_output gives 1"),
        (summation(), ["--input=3xf32", "--output=@no/such.npy"], "no/such.npy"),
        (summation() + summation("b"), ["--input=3xf32", "--output=@y.npy"], "'y.npy' already holds a result"),
    ],
)
def test_bad_input_exits_with_1(command, text, arguments, message):
    done = command(text, *arguments)
    assert done.status == 1 and done.err.count("error:") == 1 and re.search(message, done.err)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--explian", "did you mean '--explain'"),
        ("--backend=fast", "invalid choice"),
        ("--device=tpu", "not cpu, gpu or local-*"),
        ("--device=gpu", "CPU only"),
        ("--output=y.npy", "not @FILE"),
        ("--expected_rtol=-1", "not zero or more"),
        ("--flagfile=missing", "cannot read"),
    ],
)
def test_bad_usage_exits_with_2(command, flag, message):
    done = command(summation(), flag)
    assert (done.status, done.out) == (2, "") and message in done.err


def test_goes_on_after_a_failure(command):
    Path("b.mlir").write_text(summation("last"))
    text = "func.func @broken( {\n// -----\n" + summation("wrong", 4) + summation("good")
    done = command(text, "missing.mlir", "--input=3xf32=1", "b.mlir")
    assert done.status == 1 and done.out.endswith("EXEC @good\nf32=3\nEXEC @last\nf32=3\n")
    assert re.search(r"a.mlir:1:.*a.mlir:3:.*missing.mlir", done.err, re.DOTALL) and done.err.count("error:") == 3


@pytest.mark.parametrize("backend", BACKENDS)
def test_arrays_in_and_out_of_files(command, backend):
    np.save("x.npy", np.ones(4, ml_dtypes.bfloat16))
    assert command(summation(size=4, element="bf16"), "--input=@x.npy", backend=backend).out == "EXEC @sum\nbf16=4\n"

    np.array([1, 2], "f4").tofile("x.bin")
    done = command(PAIR, "--input=2xf32=@x.bin", PAIR_INPUTS[1], "--output=@y.bin", "--output=@n.npy", backend=backend)
    assert done.out == "EXEC @pair\n" and Path("y.bin").read_bytes() == Path("x.bin").read_bytes()
    np.testing.assert_array_equal(np.load("n.npy"), np.int64(10**12), strict=True)


def test_an_output_is_dropped_or_printed(command):
    assert command(PAIR, *PAIR_INPUTS, "--output=", "--output=-").out == "EXEC @pair\ni64=1000000000000\n"


@pytest.mark.parametrize(
    ("first", "second", "flags", "failed"),
    [
        ("2xf32=1 2.00011", "(ignored)", [], None),
        ("2xf32=1 2.0002", "(ignored)", [], 0),
        ("2xf32=1 2.0002", "(ignored)", ["--expected_f32_threshold=1e-3"], None),
        ("2xf32=1 2.0002", "(ignored)", ["--expected_rtol=1e-4"], None),
        ("2xf32=1 2.00001", "(ignored)", ["--equality_mode=exact"], 0),
        ("2xf32=1 nan", "(ignored)", [], 0),
        ("1x2xf32=1 2", "(ignored)", [], 0),
        ("2xf64=1 2", "(ignored)", [], 0),
        ("(ignored)", "i64=1000000000000", [], None),
        ("(ignored)", "i64=1000000000001", [], 1),
    ],
)
def test_expected_output(command, first, second, flags, failed):
    done = command(PAIR, *PAIR_INPUTS, f"--expected_output={first}", f"--expected_output={second}", *flags)
    if failed is None:
        assert (done.status, done.out) == (
            0,
            "EXEC @pair\n[SUCCESS] all function outputs matched their expected values.\n",
        )
    else:
        assert done.status == 1 and f"[FAILED] result[{failed}]: " in done.out and "a.mlir:1:" in done.err


def test_flags_of_2020(command):
    text = summation("a").replace("{", "attributes {iree.module.export} {", 1) + summation("b")
    old = "-split-input-file", "-iree-hal-target-backends=vmla", "-input-value=3xf32=1", "--", "--device=local-task"
    done = command(text, "-export-all", *old)
    assert (done.status, done.out, done.err) == (0, "EXEC @a\nf32=3\nEXEC @b\nf32=3\n", "")
    done = command(text, "--export-all=false", "-iree-hal-target-backends=vulkan-spirv", "-iree-use-magic", *old)
    assert (done.status, done.out) == (0, "EXEC @a\nf32=3\n")
    assert re.fullmatch("note: .*'-iree-use-magic'\nnote: .*'vulkan-spirv'.*CPU\n", done.err)


def test_unsplit_file_is_one_module(command):
    assert command(summation() + "// -----\n" + summation(), "--input=3xf32", "-split-input-file=false").status == 1


def test_flag_file(command):
    Path("flags").write_text('\ufeff# inputs\r\n--input="3xf32=1 2 4"\r\n', encoding="utf-8")
    assert command(summation(), "--flagfile=flags").out == "EXEC @sum\nf32=7\n"


@pytest.mark.parametrize("backend", BACKENDS)
def test_exact_with_all_digits(command, backend):
    done = command(summation(), "--input=3xf32=1e30 16777215 -1e30", "--exact", "--all-digits", backend=backend)
    assert done.out == "EXEC @sum\nf32=16777215\n"


@pytest.mark.parametrize("backend", BACKENDS)
def test_remarks_and_timings_stay_out_of_the_results(command, backend, monkeypatch):
    monkeypatch.setattr("hloreduce.cli.benchmark._CALL_SECONDS", 0)
    done = command(summation(size="?"), "--input=5xf32=1", "--explain", "--benchmark", backend=backend)
    assert (done.status, done.out) == (0, "EXEC @sum\nf32=5\n")
    kernel = r"a.mlir:3:\d+: remark: kernel time: .*\n" * (backend == "tuned")
    assert re.fullmatch(r"a.mlir:3:\d+: remark: .*\nbenchmark @sum: median .* over 3 calls.*\n" + kernel, done.err)


def test_a_missing_gpu_is_named():
    arguments = [COMMAND, "-", "--input=3xf32", "--device=gpu"]
    environment = {**os.environ, "JAX_PLATFORMS": "cpu"}
    done = subprocess.run(arguments, input=summation(), capture_output=True, text=True, env=environment)
    assert done.returncode == 1 and "install" in done.stderr and "Traceback" not in done.stderr


def test_a_name_that_the_locale_cannot_spell():
    text, environment = 'func.func @"\u2192"() { return }'.encode(), {**os.environ, "PYTHONIOENCODING": "ascii"}
    done = subprocess.run([COMMAND, "--backend=reference"], input=text, capture_output=True, env=environment)
    assert (done.returncode, done.stdout) == (0, b"EXEC @\\u2192\n")


def start(text, *arguments):
    """The real command, once it has begun to run the function that it read from standard input."""
    process = subprocess.Popen(
        [COMMAND, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits SIG_IGN
    )
    process.stdin.write(text.encode())
    process.stdin.close()
    assert process.stdout.readline() == b"EXEC @f\n"
    return process


@pytest.mark.filterwarnings("ignore:os.fork")
def test_a_closed_pipe_ends_quietly():
    text = "func.func @f(%x: tensor<500000x1xi8>) -> tensor<500000x1xi8> { return %x : tensor<500000x1xi8> }"
    with start(text, "-", "--backend=reference", "--input=500000x1xi8") as process:
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.mark.filterwarnings("ignore:os.fork")
def test_ctrl_c_ends_an_endless_loop_quietly():
    text = """func.func @f(%x: tensor<f32>) -> tensor<f32> {
      %r = "stablehlo.while"(%x) ({
      ^bb0(%a: tensor<f32>):
        %finite = stablehlo.is_finite %a : (tensor<f32>) -> tensor<i1>
        stablehlo.return %finite : tensor<i1>
      }, {
      ^bb0(%a: tensor<f32>):
        %b = stablehlo.sine %a : tensor<f32>
        stablehlo.return %b : tensor<f32>
      }) : (tensor<f32>) -> tensor<f32>
      return %r : tensor<f32>
    }"""
    with start(text, "--input=1") as process:
        try:
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(1)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == -signal.SIGINT and process.stderr.read() == b""
        finally:
            process.kill()
