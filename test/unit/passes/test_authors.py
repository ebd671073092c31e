"""What the author of a pass relies on: plug-ins, users, regions, locations, and a diagnostic for a broken op."""

import re
from dataclasses import replace

import numpy as np
import pytest

import hloreduce
from hloreduce import driver, ir, passes
from hloreduce.cli.opt import main

TEXT = """func.func @main(%x: tensor<4x5000xbf16> {my.name = "x"}, %q: tensor<3x!quant.uniform<i8:f32, 0.5>> {my.q})
    -> (tensor<4xbf16> {my.result = 1 : i32}, tensor<4x5000xbf16>) attributes {my.tag = "kept"} {
  %init = stablehlo.constant dense<1.0> : tensor<bf16> loc("model.py":7:1)
  %y = "stablehlo.reverse"(%x) {dimensions = array<i64: 1>} : (tensor<4x5000xbf16>) -> tensor<4x5000xbf16>
    loc("model.py":8:1)
  %sum = stablehlo.reduce(%y init: %init) applies stablehlo.add across dimensions = [1]
    : (tensor<4x5000xbf16>, tensor<bf16>) -> tensor<4xbf16> loc("model.py":9:1)
  return %sum, %y : tensor<4xbf16>, tensor<4x5000xbf16> loc("model.py":10:1)
} loc("model.py":6:1)"""

PLUGIN = '''
from hloreduce import ir

def drop_reverses(module):
    """forget 100% of the reverses"""
    return ir.rewrite(module, lambda op, b: op.operands if op.name == "stablehlo.reverse" else None)

PASSES = {"drop-reverses": drop_reverses, "fail": lambda module: [][0]}
'''


@pytest.fixture
def opt(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)

    def call(*flags, plugin=PLUGIN, text=TEXT):
        (tmp_path / "a.mlir").write_text(text)
        (tmp_path / "mine.py").write_text(plugin)
        try:
            status = main(["a.mlir", "--load-pass-plugin=mine.py", *flags])
        except SystemExit as stop:
            status = stop.code
        return status, *capfd.readouterr()

    return call


@pytest.mark.parametrize("name", [*driver.PASSES, *passes.PIPELINES])
def test_locations_and_attributes_survive(name, opt):
    status, out, _ = opt(f"--{name}", "--mlir-print-debuginfo")
    assert status == 0
    assert all(kept in out for kept in ('my.name = "x"', "my.q", "my.result = 1 : i32", 'my.tag = "kept"'))
    assert set(re.findall(r"loc\(([^:)]*)", out)) == {'"model.py"'}


@pytest.mark.parametrize("flag", ["--drop-reverses", "--pass-pipeline=builtin.module(inline,drop-reverses)"])
def test_a_plugin_runs(flag, opt):
    status, out, err = opt(flag, "--canonicalize", "--mlir-print-ir-after=drop-reverses")
    assert (status, "reverse" in out) == (0, False)
    assert re.findall(r"IR Dump (\w+ \S+)", err) == ["After drop-reverses"]
    assert "forget 100% of the reverses" in opt("--help")[1]


@pytest.mark.parametrize(
    ("plugin", "message"),
    [
        (PLUGIN, "mine.py:8:1: error: pass 'fail' failed: IndexError"),
        ("\nimport nothing_there", "mine.py:2:1: error: cannot load the plug-in 'mine.py': ModuleNotFoundError"),
        ("def (", "cannot load the plug-in 'mine.py': SyntaxError"),
        ("PASSES = [print]", "must define PASSES"),
        ("PASSES = {'inline': print}", "--inline is taken"),
        ("PASSES = {'a b': print}", "calls a pass 'a b'"),
    ],
)
def test_a_bad_plugin_gets_a_diagnostic(plugin, message, opt):
    status, _, err = opt("--fail", plugin=plugin)
    assert status == 1
    assert message in err


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"operands": ()},
            "<string>:4:8: error: after pass 'breaks': 'stablehlo.reverse' op requires a single operand",
        ),
        ({"attributes": {"dimensions": (5,)}}, "<string>:4:8: error: after pass 'breaks': "),
        ({"attributes": {"dimensions": {1}}}, "after pass 'breaks': an op holds something that is no"),
        ({"name": "stablehlo.revers"}, "after pass 'breaks': unknown op"),
    ],
)
def test_a_broken_foreign_op_names_the_pass(changes, message):
    def rule(op, b):
        if op.name == "stablehlo.reverse":
            op = replace(op, **changes)
            return b.op(op.name, op.operands, [op.result.type], op.attributes)

    def breaks(module):
        return ir.rewrite(module, rule)

    with pytest.raises(hloreduce.Error, match=re.escape(message)):
        hloreduce.run_passes(hloreduce.parse(TEXT), [breaks, "tuned"])


def test_users():
    module = hloreduce.parse(TEXT)
    users, (_, reverse, reduce, add) = ir.users(module), module.walk()
    assert [op.name for op in users[reverse.result]] == ["stablehlo.reduce", "return"]
    assert users[reduce.regions[0].arguments[0]] == [add]
    assert users[module.functions[0].body.arguments[1]] == []


@pytest.mark.parametrize("again", [ir.copy_region, lambda region: region], ids=["copied", "reused"])
def test_a_region_serves_two_ops(again):
    def twice(op, b):
        if op.name == "stablehlo.reduce":
            bodies = op.regions[0], again(op.regions[0])
            halves = [b.op(op.name, op.operands, [op.result.type], op.attributes, [body])[0] for body in bodies]
            return [b.apply("add", *halves)]

    module = hloreduce.run_passes(hloreduce.parse(TEXT), [lambda module: ir.rewrite(module, twice)])
    x = np.zeros((4, 5000), ir.ELEMENT_TYPES["bf16"].dtype)
    assert hloreduce.compile(module, backend="reference")(x, np.zeros(3, np.int8))[0].tolist() == [2] * 4


def test_large_constants_are_elided(opt):
    lines = ["dense<[1, 2, 3]> : tensor<3xi32>", "dense<[1, 2]> : tensor<2xi32>", "dense<1> : tensor<9xi32>"]
    text = "func.func @f() {\n" + "".join(f"stablehlo.constant {line}\n" for line in lines) + "return\n}"
    out = opt("--mlir-elide-elementsattrs-if-larger=2", text=text)[1]
    assert re.findall("constant (.*)", out) == ["dense_resource<__elided__> : tensor<3xi32>", *lines[1:]]
    assert opt("--version")[1] == f"hloreduce {hloreduce.__version__}\n"
