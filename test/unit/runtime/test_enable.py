"""`enable`, `disable` and `python -m hloreduce`."""

import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import hloreduce
from hloreduce import passes, syntax
from hloreduce.runtime.jax import hook

pytestmark = [pytest.mark.cpu, pytest.mark.filterwarnings("error::hloreduce.ir.diagnostics.ProgramWarning")]

#: XLA adds these in a row and loses the 1. A kernel has the two large terms in one lane, where they cancel.
TELLTALE = np.float32([1e30, 1, *[0] * 30, -1e30, *[0] * 31])
CANCELLING = np.tile(np.float32([1e30, 1, -1e30]), 50)


@pytest.fixture(autouse=True)
def afresh():
    yield
    hloreduce.disable()
    hook._warn_once.cache_clear()


def have_kernels(*functions):
    return [function(TELLTALE).item() == 1 for function in functions]


def test_it_takes_effect_at_once_in_all_threads_and_is_undone():
    functions = jnp.sum, jax.jit(lambda x: x.sum()), hloreduce.jit(lambda x: x.sum())
    assert have_kernels(*functions) == [False, False, True]
    hloreduce.enable()
    assert have_kernels(*functions) == [True] * 3
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(have_kernels, *functions).result() == [True] * 3
    hloreduce.disable()
    assert have_kernels(*functions) == [False, False, True]


def test_a_with_statement_puts_back_what_held_before():
    with hloreduce.enable():
        with pytest.raises(KeyError), hloreduce.enable(exact=True):
            assert jnp.sum(CANCELLING) == 50
            raise KeyError
        assert jnp.sum(CANCELLING) != 50 and have_kernels(jnp.sum) == [True]
    assert have_kernels(jnp.sum) == [False]


def test_switching_back_and_forth_compiles_nothing_again(caplog):
    for logs in (False, True):
        with jax.log_compiles(logs):
            with hloreduce.enable():
                jnp.sum(TELLTALE)
            jnp.sum(TELLTALE)
    assert "Compiling" not in caplog.text


def test_exact_reaches_our_own_functions_too():
    large = np.tile(CANCELLING, 2000)[3:]  # unaligned, and read in place
    module = hloreduce.compile(hloreduce.parse(jax.jit(jnp.sum).lower(large).as_text()))
    functions = hloreduce.jit(jnp.sum), module, lambda x: hloreduce.reduce(x, "sum")
    assert [function(large) == 99_999 for function in functions] == [False] * 3
    with hloreduce.enable(exact=True):
        assert [function(large) for function in functions] == [99_999] * 3
        with pytest.raises(hloreduce.Error, match=rf"{re.escape(__file__)}:\d+:\d+: error: a float product"):
            jax.jit(lambda x: x.prod())(CANCELLING)


def test_what_is_lowered_stays_portable():
    with hloreduce.enable():
        lowered = jax.jit(lambda x: x.sum()).lower(TELLTALE)
        assert have_kernels(lowered.compile()) == [True]
        assert "hloreduce" not in lowered.as_text()


def test_nothing_is_parsed_that_holds_no_reduction_or_was_rewritten(monkeypatch):
    parsed, parse = [], syntax.parse_verified
    monkeypatch.setattr(syntax, "parse_verified", lambda *given: parsed.append(given) or parse(*given))
    with hloreduce.enable():
        jax.jit(lambda x: x + 1)(TELLTALE), hloreduce.jit(lambda x: x + 1)(TELLTALE)
        hloreduce.reduce(TELLTALE, "norm1", backend="xla")
        assert not parsed
        hloreduce.jit(lambda x: x.sum(), backend="xla")(TELLTALE)
        assert len(parsed) == 1


def test_a_rewritten_part_stays_as_it_is_while_the_rest_gets_kernels():
    on_xla = hloreduce.jit(lambda x: x.sum(), backend="xla")
    with hloreduce.enable():
        compiled = jax.jit(lambda x: (on_xla(x), x.sum())).lower(TELLTALE).compile()
    assert compiled.as_text().count('custom_call_target="hloreduce_') == compiled(TELLTALE)[1] == 1


def test_explain_says_what_happened_to_each_reduction(capsys):
    def function(x):
        low = x.min()
        return low, hloreduce.reduce(x, "norm1", backend="xla")

    with hloreduce.enable(explain=True):
        jax.jit(function)(TELLTALE)
    found = re.findall(r"(?m)^(.*):(\d+):\d+: remark: (\w+)", capsys.readouterr().err)
    assert (__file__, str(function.__code__.co_firstlineno + 1), "kernel") in found
    assert sorted(engine for *_, engine in found) == ["kernel", "xla"]


def test_a_warning_points_at_the_line_of_python():
    def function(x):
        return jax.lax.reduce(x, 1, lambda total, x: 3 * total + x, [0])

    with hloreduce.enable(), pytest.warns(UserWarning, match="not associative") as caught:
        assert jax.jit(function)(np.int32([1, 2])) == 14
    assert str(caught[0].message).startswith(f"{__file__}:{function.__code__.co_firstlineno + 1}:")


def fail(error):
    def failing(*_):
        raise error

    return failing


@pytest.mark.parametrize(
    ("owner", "name", "stand_in"),
    [
        (syntax, "parse_verified", fail(hloreduce.Error("new syntax"))),
        (passes, "lower", fail(ZeroDivisionError())),
        (hloreduce.runtime.jax.binding, "register", lambda *_: None),  # XLA then finds no handler
    ],
)
def test_what_we_cannot_handle_goes_to_xla_with_one_warning(owner, name, stand_in, monkeypatch, capsys):
    monkeypatch.setattr(owner, name, stand_in)
    x = np.ones((3, 1234), np.float32)
    with hloreduce.enable(explain=True), pytest.warns(UserWarning, match="goes to XLA as it is") as caught:
        assert [jax.jit(lambda x: x.sum())(x) for _ in range(2)] == [x.size] * 2
    assert len(caught) == 1
    assert capsys.readouterr().err.count("xla: reduction of f32[3,1234]: hloreduce could not compile it") == 2
    with hloreduce.enable(exact=True), pytest.raises(hloreduce.Error, match="cannot be made exact"):
        jax.jit(lambda x: x.sum())(x)


def test_jit_gives_way_where_it_cannot_read(monkeypatch):
    monkeypatch.setattr(syntax, "parse_verified", fail(hloreduce.Error("new syntax")))
    with pytest.warns(UserWarning, match="new syntax, so it runs through jax.jit"):
        assert hloreduce.jit(lambda x: x.sum() + hloreduce.reduce(x, "max"))(np.int32([1, 2])) == 5
    with pytest.raises(hloreduce.Error, match="whose sums are not exact"):
        hloreduce.jit(lambda x: x.sum(), exact=True)(TELLTALE)


def python_m(*arguments, **options):
    command = [sys.executable, "-m", "hloreduce", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)


def test_a_script_runs_as_under_python_and_may_still_configure_jax(tmp_path):
    (tmp_path / "beside.py").write_text("VALUES = [1e300, 1, -1e300]")
    (tmp_path / "script.py").write_text(
        "import os, sys, beside\n"
        "os.environ.update(JAX_ENABLE_X64='1', JAX_PLATFORMS='cpu')\n"
        "import jax.numpy as jnp\n"
        "print(__name__, sys.argv[1:], jnp.array(beside.VALUES).sum())\n"
        "sys.exit(7)"
    )
    done = python_m("--exact", "--explain", tmp_path / "script.py", "--exact", "--", "-m")
    assert (done.returncode, done.stdout) == (7, "__main__ ['--exact', '--', '-m'] 1.0\n")
    assert re.match(r".*script\.py:4:\d+: remark: kernel", done.stderr)


def test_a_module_runs_and_its_traceback_is_its_own(tmp_path):
    (tmp_path / "failing.py").write_text("import sys\nraise OSError(sys.argv[1])")
    done = python_m("-m", "failing", "--help", cwd=tmp_path)
    assert done.returncode == 1 and done.stderr.endswith("OSError: --help\n")
    assert re.findall(r'File ".*?(\w+\.py)"', done.stderr) == ["failing.py"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [([], "name a script"), (["no.py"], "cannot run 'no.py': No such file")],
)
def test_a_missing_program_is_one_error(arguments, message):
    done = python_m(*arguments)
    assert done.returncode == 2 and message in done.stderr and "Traceback" not in done.stderr


@pytest.mark.extras
@pytest.mark.parametrize(
    "name",
    ["flax_linen", "flax_nnx", "optax_fit", "equinox_mlp", "diffrax_decay", "numpyro_schools", "blackjax_normal"],
)
def test_a_library_gives_the_same_results(name):
    """Runs where the library is installed. The suite does not depend on any."""
    pytest.importorskip("flax.nnx" if name == "flax_nnx" else name.partition("_")[0], exc_type=ImportError)
    script = Path(__file__).with_name("quick_starts.py")
    done = python_m("--explain", script, name)
    assert done.returncode == 0 and "remark: " in done.stderr and "could not compile" not in done.stderr, done.stderr
    expected = subprocess.run([sys.executable, script, name], capture_output=True, check=True).stdout
    np.testing.assert_allclose(json.loads(done.stdout), json.loads(expected), rtol=1e-4)


def test_there_is_a_version():
    assert re.fullmatch(r"\d+\.\d+\.\d+", hloreduce.__version__)
