"""The launcher's mode reaches the Python processes that a program starts, and `%load_ext` reaches a notebook."""

import os
import subprocess
import sys
import venv

import pytest

pytestmark = pytest.mark.cpu

WORK = """
def total():
    import jax.numpy as jnp
    return jnp.array([1e30, 1, -1e30]).sum().item()
"""


def python(*arguments, cwd, stdin=None, **environment):
    command, environment = [sys.executable, *arguments], os.environ | environment
    return subprocess.run(command, input=stdin, cwd=cwd, env=environment, capture_output=True, text=True, timeout=300)


def test_workers_are_exact_and_share_one_report(tmp_path):
    (tmp_path / "work.py").write_text(WORK)
    (tmp_path / "script.py").write_text("""
import multiprocessing, joblib, work
if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:  # whose end kills the worker
        print(pool.apply(work.total), pool.apply(work.total))
    print(*joblib.Parallel(n_jobs=2)([joblib.delayed(work.total)()]))
""")
    done = python("-m", "hloreduce", "--exact", "--report", "script.py", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (0, "1.0 1.0\n1.0\n"), done.stderr
    (row,) = (line.split() for line in done.stderr.splitlines() if "_reduce_sum" in line)
    assert (row[1:3], row[-3:]) == (["work.py:4", "3"], ["1", "in", "1"])


def test_the_workers_of_pytest_are_exact(tmp_path):
    (tmp_path / "test_it.py").write_text(
        f"{WORK}\ndef test_it(worker_id):\n    assert (worker_id, total()) == ('gw0', 1)"
    )
    arguments = "-m", "hloreduce", "--exact", "-m", "pytest", "-p", "xdist.plugin", "-n1"
    done = python(*arguments, cwd=tmp_path, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    assert "1 passed" in done.stdout, done.stdout + done.stderr


def test_a_launcher_under_another_keeps_the_options_of_both(tmp_path):
    inner = [sys.executable, "-m", "hloreduce", "--explain", "-c", f"{WORK}\nprint(total())"]
    done = python("-m", "hloreduce", "--exact", "-c", f"import subprocess; subprocess.run({inner})", cwd=tmp_path)
    assert done.stdout == "1.0\n" and "remark: " in done.stderr


@pytest.mark.parametrize("flag", ["-I", "-E", "-S"])
def test_exact_is_refused_under_a_flag_that_workers_inherit(flag, tmp_path):
    start = f"import runpy, sys; sys.path[:] = {sys.path!r}; runpy.run_module('hloreduce', run_name='__main__')"
    plain, exact = (python(flag, "-c", start, *own, "-c", "print(1)", cwd=tmp_path) for own in ([], ["--exact"]))
    assert (plain.returncode, plain.stdout) == (0, "1\n"), plain.stderr
    assert (exact.returncode, exact.stdout) == (2, "") and "--exact cannot reach the workers" in exact.stderr


def test_a_child_without_jax_starts_as_it_would_have(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('its own')")
    child = "import sys, sitecustomize as s; print(sys.path, s.__file__, {'hloreduce', 'numpy'} & sys.modules.keys())"
    parent = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}])"
    ours, theirs = (
        python(*start, "-c", parent, cwd=tmp_path, PYTHONPATH=f"{tmp_path}{os.pathsep}{os.getenv('PYTHONPATH', '.')}")
        for start in (["-m", "hloreduce"], [])
    )
    assert (ours.stdout, ours.stderr) == (theirs.stdout, "") and ours.stdout.count("its own") == 2


@pytest.mark.parametrize(("flags", "status", "words"), [([], 0, "get no kernels"), (["--exact"], 1, "be made exact")])
def test_a_python_that_lacks_hloreduce_says_so(flags, status, words, tmp_path):
    venv.create(tmp_path / "other", symlinks=True)
    (tmp_path / "jax.py").touch()
    parent = """
import os, subprocess
os.environ["PYTHONPATH"] = os.environ["PYTHONPATH"].split(os.pathsep)[0]  # the rest may lead to hloreduce
raise SystemExit(subprocess.call(["other/bin/python", "-c", "import jax"]))
"""
    done = python("-m", "hloreduce", *flags, "-c", parent, cwd=tmp_path)
    assert done.returncode == status and "which has no hloreduce" in done.stderr and words in done.stderr


def test_ipython_loads_the_extension_and_shows_nothing_for_enable(tmp_path):
    cells = [
        "%load_ext hloreduce",
        "import os; os.environ['JAX_ENABLE_X64'] = '1'",
        "import hloreduce, jax.numpy as jnp",
        "x = jnp.array([1e300, 1, *[0] * 30, -1e300, *[0] * 31])  # XLA would add these in a row, and lose the 1",
        "x.sum().item()",
        "hloreduce.enable(exact=True)",
        "jnp.array([1e300, 2, -1e300]).sum().item()",
    ]
    arguments = "-m", "IPython", "--no-banner", "--simple-prompt", "--colors=nocolor", "--no-confirm-exit"
    done = python(*arguments, cwd=tmp_path, stdin="\n".join(cells) + "\n", IPYTHONDIR=str(tmp_path))
    shown = [word for word in done.stdout.split() if word != "In" and not word.endswith("]:")]  # all but the prompts
    assert shown == ["1.0", "2.0"], done.stdout + done.stderr
