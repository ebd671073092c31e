"""`hloreduce-run --compare`: what it passes over, what it finds, and the reproducer."""

import re
from pathlib import Path

import faulty_backend
import jax
import jax.numpy as jnp
import jaxlib
import numpy as np
import pytest

import hloreduce
from hloreduce.cli.compare import backends
from hloreduce.cli.run import run

pytestmark = pytest.mark.cpu

SUM_FROM_ONE = """func.func @main(%x: tensor<3x70xf32>) -> (tensor<3x70xf32>, tensor<3xf32>) {
  %one = stablehlo.constant dense<1.0> : tensor<f32>
  %y = stablehlo.tanh %x : tensor<3x70xf32>
  %sum = stablehlo.reduce(%y init: %one) applies stablehlo.add across dimensions = [1]
    : (tensor<3x70xf32>, tensor<f32>) -> tensor<3xf32>
  %z = stablehlo.sine %sum : tensor<3xf32>
  return %y, %z : tensor<3x70xf32>, tensor<3xf32>
}"""


def lowered(function, *shapes, dtype=np.float32):
    return jax.jit(function).lower(*(jax.ShapeDtypeStruct(shape, dtype) for shape in shapes)).as_text()


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def call(text, *flags):
        Path("a.mlir").write_text(text)
        try:
            status = run(["a.mlir", *flags])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return call


def step(w, x):
    def loss(w):
        hidden = jax.nn.relu((x - x.mean(0)) @ w)
        return jax.nn.logsumexp(hidden, 1).mean() + hidden.max(0).sum()

    gradient = jax.grad(loss)(w)
    return w - gradient / (jnp.sqrt(gradient * gradient) + 1e-8), (x * x - x * x[::-1]).sum(0).argmax()


def test_reordering_is_not_reported(command):
    programs = lowered(step, (40, 8), (300, 40)), lowered(lambda x: (x.sum(), x.var(1)), (7, 9000), dtype=jnp.bfloat16)
    cancels = lowered(lambda x: (x - x.mean()).sum(), (100_000,))
    status, out, err = command("// -----\n".join([*programs, cancels]), "--backend=xla", "--compare=reference")
    assert (status, err, out.count("[SUCCESS]")) == (0, "", 3)
    assert re.search(r"result\[0\]: f32: 1 of 1 differ, 0 beyond rounding; largest error \S+ at \[\] .*\d+ ULP", out)


def test_xla_applies_an_init_twice(command):
    status, out, err = command(SUM_FROM_ONE, "--backend=reference", "--compare=stock", "--reproducer=out")
    assert status == 1
    assert re.search(r"result\[0\].* 0 beyond rounding.*\nresult\[1\]: 3xf32: 3 of 3 differ, 3 beyond rounding", out)
    assert "a.mlir:4:10: error: 'stablehlo.reduce' goes wrong alone" in err
    x = np.load("out/input0.npy")
    assert x.shape[0] == 1 and x.shape[1] < 70
    assert hloreduce.compile(hloreduce.load("out/reproducer.mlir"), backend="reference")(x) == pytest.approx(
        1 + x.sum(1)
    )


@pytest.mark.skipif(jaxlib.__version__ != "0.10.2", reason="later versions keep the NaN")
def test_xla_loses_a_nan_from_a_maximum(command):
    status, out, err = command(lowered(jnp.max, (4096,)), "--backend=reference", "--compare=stock")
    assert (status, re.findall("inputs: (.*),", out)) == (1, ["normal", "positive", "normal with a NaN"])
    assert re.search(r"'stablehlo.reduce' goes wrong alone.* reference gives NAN, stock gives \d", err)


def test_crashes_fusions_and_loops(command, monkeypatch):
    monkeypatch.setattr(backends, "_serve", faulty_backend.serve)
    programs = (
        lambda x: jnp.cbrt(x + x) * x,
        lambda x: jnp.exp(jnp.cos(-jnp.abs(x * x))),
        lambda x: jax.lax.while_loop(lambda a: a[0] < 3, lambda a: (a[0] + 1, jnp.log(a[1] * a[1] + 2)), (0, x))[1],
    )
    text = "// -----\n".join(lowered(each, (4,)) for each in programs)
    status, _, err = command(text, "--backend=reference", "--compare=stock")
    assert status == 1
    assert re.findall(r"error: (.*), on right operands: (stock crashes|in result)", err) == [
        ("'stablehlo.cbrt' goes wrong alone", "stock crashes"),
        ("'stablehlo.cosine' goes wrong together with the 1 op before it", "in result"),
        ("'stablehlo.log' goes wrong alone", "in result"),
    ]


def test_random_inputs_follow_the_seed(command):
    text = "func.func @f(%x: tensor<?xi32>, %y: tensor<?xbf16>) -> tensor<?xbf16> {\n return %y : tensor<?xbf16>\n}"
    flags = "--backend=reference", "--benchmark", "--input=3xi32=1", "--result-lines"
    first, again, other = (command(text, *flags, f"--seed={seed}")[1] for seed in (1, 1, 2))
    assert first.startswith("EXEC @f\nresult[0]: hal.buffer_view\n3xbf16=")
    assert first == again != other


def test_each_kernel_is_timed(command):
    status, _, err = command(
        lowered(lambda x, y: (x.sum(1), y.max(0)), (64, 900), (900, 64)), "--benchmark", "--explain"
    )
    assert (status, len(re.findall(r"a.mlir:\d+:\d+: remark: kernel time: [\d.]+ [um]s .* GB/s", err))) == (0, 2)


@pytest.mark.parametrize("flags", [["--reproducer=out"], ["--compare=xla", "--backend=xla"], ["--seed=-1"]])
def test_bad_usage(flags, command):
    assert command(SUM_FROM_ONE, *flags)[0] == 2
