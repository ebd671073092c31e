"""`python -m hloreduce --report`. One program holds all the cases, since each run must start JAX."""

import json
import re
import subprocess
import sys

import pytest

from hloreduce.cli.report import table

pytestmark = pytest.mark.cpu

PROGRAM = """
import functools, tempfile
import jax, jax.numpy as jnp, numpy as np, hloreduce
jax.config.update("jax_num_cpu_devices", 2)
x = jax.device_put(np.ones((256, 1024), np.float32))

@jax.jit
def spread(x, unused, key): return x.var(1), key
for _ in range(7): spread(x, 0, jax.random.key(0))
spread.lower(x[:100], 0, jax.random.key(0)).compile()

@jax.jit
def squash(x): return jnp.tanh(x)
squash(x), squash(x)

@functools.partial(jax.jit, donate_argnums=1)
def update(x, state): return state + x.sum(1)
state = first = jax.device_put(np.zeros(256, np.float32))
for _ in range(3): state = update(x, state)
print("donated", first.is_deleted(), np.asarray(state)[0])

counter = jax.new_ref(np.float32(0))
@jax.jit
def noisy(x): jax.debug.print("effect {}", x.sum())
@jax.jit
def counting(x): counter[...] += x.sum()
noisy(x), counting(x), jax.effects_barrier()
print("counted", counter[...])

@hloreduce.jit
def cancelling(x): return x.sum()
ahead = cancelling.lower(terms := np.float32([1e30, 1, *[0] * 30, -1e30, *[0] * 31])).compile()
ahead(terms), ahead(terms)
assert "remark: kernel" in cancelling.explain(terms)

@jax.jit
def kinds(x): return [x.sum(1).astype(each) for each in ("bfloat16", "int4", "complex64", "bool")], x[:0].sum(1)
kinds(x)
hloreduce.reduce(x, "norm2", 1)

jax.pmap(lambda x: x.max(1))(np.ones((2, 256, 1024), np.float32))

@jax.jit
def watched(x): return x.min(0)
with tempfile.TemporaryDirectory() as folder, jax.profiler.trace(folder): watched(x)
raise SystemExit(3)
"""


@pytest.fixture(scope="module")
def done():
    show_all = "import hloreduce.cli.report; hloreduce.cli.report._ROWS = 99"
    command = [sys.executable, "-m", "hloreduce", "--report", "-c", show_all + PROGRAM]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def row(text, name):
    headings, *rows = (re.split(" {2,}", line) for line in text[text.index("function  ") :].splitlines())
    (found,) = (each for each in rows if each[0] == name)
    return dict(zip([*headings, "note"], found, strict=False))


def test_the_program_runs_as_it_would_have(done):
    assert done.stdout == "donated True 3072.0\neffect 262144.0\ncounted 262144.0\n", done.stderr
    assert done.returncode == 3


def test_a_function_has_its_calls_its_times_and_the_share_of_its_kernels(done):
    spread = row(done.stderr, "spread")
    assert (spread["first called at"], spread["calls"], spread["difference"]) == ("<string>:9", "7", "0")
    assert all(re.fullmatch(r"[\d.]+ [um]?s", spread[each]) for each in ("without kernels", "with kernels"))
    for name in "spread", "update", "pmap":
        assert 0 < int(row(done.stderr, name)["share"].strip("<%")) <= 100


def test_a_function_without_reductions_shows_that_there_is_nothing_to_gain(done):
    squash = row(done.stderr, "squash")
    assert (squash["calls"], squash["share"], squash["without kernels"]) == ("2", "0%", squash["with kernels"])


def test_results_are_compared_also_under_our_jit_and_ahead_of_time(done):
    cancelling = row(done.stderr, "cancelling")
    assert (cancelling["calls"], cancelling["difference"]) == ("2", "1 in 1")


@pytest.mark.parametrize("name", ["noisy", "counting"])
def test_a_function_with_effects_is_not_compared(done, name):
    found = row(done.stderr, name)
    assert (found["calls"], found["without kernels"], found["note"]) == ("1", "-", "not compared: it has effects")


def test_results_of_any_type_are_compared(done):
    assert row(done.stderr, "kinds")["difference"] == "0"


def test_a_call_of_reduce_has_no_time_without_kernels(done):
    assert "not compared: it asks for kernels itself" in done.stderr


def test_the_programs_own_profile_only_hides_the_share(done):
    watched = row(done.stderr, "watched")
    assert (watched["share"], watched["difference"]) == ("-", "0")


def test_the_table_folds_shapes_and_short_functions():
    log = [["a", ["f", "m.py:1", "", 0.5, 4e-3, [1e-7, 5]]], ["b", ["f", "m.py:1", "", 0.1, 2e-3, [3e-7, 2]]]]
    log += [["a", 1e-3], ["a", 1e-3], ["b", 2e-3]]
    for number in range(20):
        log += [[f"{number}", [f"op{number}", "m.py:2", "", 0, None, None]], [f"{number}", 5e-3]]
    text = table([*(f"{json.dumps(line)}\n" for line in log), '["cut sho'])
    assert list(row(text, "f").values())[2:] == ["3", "3.33 ms", "1.33 ms", "2.50x", "30%", "3e-07 in 2"]
    assert re.search(r"(?m)^12 more +12$", text)
    assert "All calls take 110.0 ms without kernels and 104.0 ms with them (1.06x)." in text


def test_a_program_without_jax_is_told_so():
    done = subprocess.run([sys.executable, "-m", "hloreduce", "--report", "-c", ""], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "hloreduce: the program ran no JAX function.\n")
