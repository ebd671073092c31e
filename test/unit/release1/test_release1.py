"""What release 1 made public keeps working. Later releases may add to it, but nothing in this folder may change.

`printed/` holds what its `hloreduce-opt` printed for four programs, and `results.json` what it computed for each.
"""

import importlib.metadata
import inspect
import operator
import sys
from pathlib import Path

import numpy as np
import pytest
from release_support import assert_same_results

import hloreduce
import hloreduce.ir

HERE = Path(__file__).parent
COMMANDS = importlib.metadata.entry_points(group="console_scripts")
FILES = sorted(HERE.glob("printed/*.mlir"))

#: For each name under `hloreduce`, the parameters that it had.
SIGNATURES = {
    "parse": "text, file='<string>'",
    "load": "path",
    "run_passes": "module, passes, *, after_pass=None",
    "compile": "module, function=None, *, backend='tuned', device=None, exact=False",
    "jit": "fn=None, *, backend='tuned', exact=False, **options",
    "reduce": (
        "x, kind, axis=None, *, keepdims=False, initial=None, where=None, ddof=0, dtype=None, "
        "compute_dtype=None, nan='propagate', indices=False, alpha=1, beta=0, prior=None, quant=None, "
        "out_quant=None, exact=False, backend='tuned'"
    ),
    "Error": "message, location=None",
    "Executable.__call__": "self, *arrays",
    "Executable.explain": "self, *arrays",
    "Module.walk": "self",
    "ir.build_region": "argument_types, body, location=None",
    "ir.rewrite": "module, rule",
    "ir.TensorType": "shape, element",
    "ir.Region.walk": "self",
    "ir.Rewriter.producer": "self, value",
    "ir.Rewriter.op": "self, name, operands, result_types, attributes=None, regions=()",
    "ir.Rewriter.constant": "self, value, element, shape=()",
    "ir.Rewriter.apply": "self, name, *operands",
    "ir.Rewriter.compare": "self, direction, left, right",
    "ir.Rewriter.select": "self, predicate, on_true, on_false",
    "ir.Rewriter.convert": "self, value, element",
    "compat.miopen.reduce_tensor": (
        "x, out_shape, op, *, comp_type=None, propagate_nan=False, indices=False, alpha=1, beta=0, prior=None"
    ),
    "compat.acl.reduction_operation": "x, axis, op, *, keep_dims=False, quant=None",
    "compat.acl.reduce_mean": "x, axes, *, keep_dims=False, quant=None, out_quant=None",
    "compat.acl.validate_reduce_mean": "input_shape, output_shape, axes, keep_dims",
}

#: Programs whose results are promised to the bit: a left fold, integers, and an exact sum.
SAME_BITS = ("orders", "sum")

PIPELINES = ("upgrade", "xla", "tuned")
PASSES = """inline canonicalize expand-named lower-quantized leave-attention leave-windows exact-sums form-reductions
    cut-joins fuse-reductions order-keys pack-indices narrow-sums lower-to-xla check-reductions"""
OPT_FLAGS = """--emit=mlir --emit=schedule --emit=llvm --emit=assembly --split-input-file --verify-diagnostics
    --mlir-print-ir-before-all --mlir-print-ir-after-all --mlir-print-debuginfo --mlir-print-op-generic --mlir-timing
    --pass-pipeline=builtin.module(func.func(inline),canonicalize) -canonicalize"""
RUN_FLAGS = """--function=main --backend=tuned --backend=xla --device=cpu --device=local-task --exact --explain
    --benchmark --all-digits --output_max_element_count=5 --output=- --expected_output=f32=3 --expected_f16_threshold=1
    --expected_bf16_threshold=1 --expected_f32_threshold=1 --expected_f64_threshold=1 --expected_rtol=1
    --equality_mode=absolute --equality_mode=exact --entry_function=main --iree-hal-target-backends=llvm-cpu
    --iree-hal-local-target-device-backends=llvm-cpu --iree-hal-target-device=local --driver=vmla --split-input-file
    --export-all --run --print-mlir"""

SUM = """
func.func @main(%x: tensor<2xf32>) -> tensor<f32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %sum = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [0]
    : (tensor<2xf32>, tensor<f32>) -> tensor<f32>
  return %sum : tensor<f32>
}"""


@pytest.fixture
def sum_file(tmp_path):
    (tmp_path / "sum.mlir").write_text(SUM)
    return tmp_path / "sum.mlir"


@pytest.fixture
def command(monkeypatch, capfd):
    """Runs an installed command in this process. It must succeed, and what it printed is returned."""

    def call(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        assert COMMANDS[name].load()() == 0
        return capfd.readouterr().out

    return call


@pytest.mark.parametrize("name", SIGNATURES)
def test_old_calls_bind_as_they_did(name):
    def described(parameter):
        return parameter.name, parameter.kind, parameter.default

    old = inspect.signature(eval(f"lambda {SIGNATURES[name]}: ...")).parameters
    new = inspect.signature(operator.attrgetter(name)(hloreduce)).parameters
    positional = [each.name for each in old.values() if each.kind <= each.POSITIONAL_OR_KEYWORD]
    assert list(new)[: len(positional)] == positional
    assert [described(new[each]) for each in old] == [described(each) for each in old.values()]
    assert all(new[each].default is not inspect.Parameter.empty for each in new.keys() - old.keys())


@pytest.mark.parametrize(
    ("module", "names"),
    [
        (hloreduce, "Error Executable Module compile jit load parse reduce run_passes"),
        (hloreduce.ir, "ELEMENT_TYPES Op Region Rewriter TensorType Value build_region rewrite"),
        (hloreduce.compat, "acl miopen"),
    ],
)
def test_names_stay_exported(module, names):
    assert all(name in module.__all__ and hasattr(module, name) for name in names.split())


def test_the_documented_members_of_the_ir():
    module = hloreduce.parse(SUM)
    constant, reduce, add = module.walk()
    (body,) = reduce.regions
    assert (reduce.name, reduce.attributes["dimensions"], reduce.results) == (
        "stablehlo.reduce",
        (0,),
        (reduce.result,),
    )
    assert str(reduce.location).startswith("<string>:4:")
    assert (body.ops, tuple(body.walk()), body.arguments, body.returns) == ((add,), (add,), add.operands, add.results)
    x, f32 = reduce.operands[0], hloreduce.ir.ELEMENT_TYPES["f32"]
    assert (x.type, x.shape, x.element) == (hloreduce.ir.TensorType((2,), f32), (2,), f32)
    assert constant.attributes["value"].array == 0


def test_a_jitted_function_keeps_its_methods():
    total, x = hloreduce.jit(lambda x: x.sum()), np.ones(3, np.float32)
    assert total.lower(x).compile()(x) == total.trace(x).lower().compile()(x) == 3
    assert total.eval_shape(x).shape == ()
    assert "remark" in total.explain(x)


@pytest.mark.parametrize("name", [*PIPELINES, *PASSES.split()])
def test_a_pass_keeps_its_name_and_the_result(name, sum_file, command):
    output = sum_file.with_name("output.mlir")
    command("hloreduce-opt", sum_file, f"--{name}", "-o", output)
    module = hloreduce.run_passes(hloreduce.parse(SUM), name)
    assert hloreduce.load(output) == module
    assert hloreduce.compile(module, backend="reference")(np.float32([1, 2])) == 3


@pytest.mark.parametrize("flag", OPT_FLAGS.split())
def test_a_flag_of_opt(flag, sum_file, command):
    assert command("hloreduce-opt", sum_file, flag)


@pytest.mark.parametrize("flag", RUN_FLAGS.split())
def test_a_flag_of_run(flag, sum_file, command):
    assert "EXEC @main" in command("hloreduce-run", sum_file, "--input=2xf32=1 2", "--backend=reference", flag)


@pytest.mark.parametrize(("file", "value"), [("--module", "--input-value"), ("--module_file", "--function-input")])
def test_older_spellings_of_run_in_a_flag_file(file, value, sum_file, command):
    flags = sum_file.with_name("flags")
    flags.write_text(f"{file}={sum_file}\n{value}=2xf32=1 2\n--backend=reference\n")
    assert "f32=3" in command("hloreduce-run", f"--flagfile={flags}")


@pytest.mark.parametrize("backend", ["tuned", "xla", "reference"])
@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_printed_file_gives_the_same_results(path, backend):
    assert_same_results(path, backend, SAME_BITS)
