"""Calls on NumPy arrays with no JAX: their threads, their memory, and how seldom they compile."""

import concurrent.futures
import os
import sys
import tracemalloc

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import hloreduce
from hloreduce import stats
from hloreduce.codegen.cpu import machine

pytestmark = pytest.mark.cpu

X = np.random.default_rng(0).normal(size=(400, 30, 50))
CALLS = {
    "nanstd": lambda x: stats.nanstd(x, 0),
    "nanmedian": lambda x: stats.nanmedian(x, 0),
    "nancumsum": lambda x: stats.nancumsum(x, 0),
    "move_std": lambda x: stats.move_std(x, 20, axis=0),
    "move_exp_nanmean": lambda x: stats.move_exp_nanmean(x, alpha=0.1, axis=0),
    "group_nanmean": lambda x: stats.group_nanmean(x, np.arange(len(x)) % 3, axis=0),
    "reduce": lambda x: hloreduce.reduce(x, "mean", 0),
}


def test_a_second_process_compiles_no_kernel_and_neither_imports_jax(fresh_python, tmp_path):
    script = """
        import sys, numpy as np, hloreduce
        from hloreduce import stats
        from hloreduce.codegen.cpu.entry import direct
        compile_, compiled = direct.object_code, []
        direct.object_code = lambda *arguments: compiled.append(1) or compile_(*arguments)
        x = np.ones(int(sys.argv[1]))
        print(stats.move_sum(x, 3)[-1], hloreduce.reduce(x, "max"), len(compiled), {"jax", "jaxlib"} & set(sys.modules))
    """
    printed = [fresh_python(script, 1000, HLOREDUCE_CACHE=str(tmp_path)).split() for _ in range(2)]
    assert printed == [["3.0", "1.0", "2", "set()"], ["3.0", "1.0", "0", "set()"]]


@pytest.mark.skipif(sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs, and /proc")
def test_threads_start_late_sleep_keep_to_the_affinity_and_start_anew_after_fork(fresh_python):
    script = """
        import os, pathlib, time, numpy as np
        from hloreduce import stats
        tasks, cpus = pathlib.Path("/proc/self/task"), sorted(os.sched_getaffinity(0))[:2]
        x = np.random.default_rng(0).random(1 << 20)

        def started_by(call):
            before = set(tasks.iterdir())
            call()
            return list(set(tasks.iterdir()) - before)

        assert not started_by(lambda: stats.nansum(x[:1000]))
        os.sched_setaffinity(0, cpus[:1])
        assert not started_by(lambda: stats.nansum(x))
        alone = stats.nansum(x)
        os.sched_setaffinity(0, cpus)
        (helper,) = started_by(lambda: stats.nansum(x))
        assert os.sched_getaffinity(int(helper.name)) == set(cpus) and stats.nansum(x) == alone
        while "sleeping" not in (helper / "status").read_text():
            time.sleep(0.01)
        if os.fork() == 0:
            os._exit(len(started_by(lambda: stats.nansum(x))) + 10 * int(stats.nanmax(x) == x.max()))
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert fresh_python(script, OPENBLAS_NUM_THREADS="1").split() == ["11"]


def test_many_threads_may_call_at_once():
    with concurrent.futures.ThreadPoolExecutor(8) as threads:
        found = list(threads.map(lambda call: call(X), [*CALLS.values()] * 6))
    for number, call in enumerate(CALLS.values()):
        expected = call(X).tobytes()
        assert all(each.tobytes() == expected for each in found[number :: len(CALLS)])


@pytest.mark.parametrize("name", CALLS)
def test_new_lengths_share_a_few_kernels(name, monkeypatch):
    compile_, compiled = machine.object_file, []
    monkeypatch.setattr(machine, "object_file", lambda *arguments: compiled.append(1) or compile_(*arguments))
    for length in range(5000, 5060):
        CALLS[name](X.ravel()[:length])
    assert len(compiled) <= 6


def test_reduce_has_the_bits_that_it_has_on_a_jax_array():
    x = X.astype("f4")
    for kind, axis in ("sum", None), ("var", 0), ("logsumexp", (1, 2)), ("std", None):
        x = np.resize(x, 1 << 23) + 100 if kind == "std" else x  # which takes one pass
        assert hloreduce.reduce(x, kind, axis).tobytes() == hloreduce.reduce(jnp.asarray(x), kind, axis).tobytes()


@pytest.mark.parametrize("layout", ["fortran", "windows", "mapped", "masked"])
def test_no_array_is_copied(layout, tmp_path):
    (tmp_path / "x").write_bytes(b"odd" + X.tobytes())
    x = {
        "fortran": lambda: np.asfortranarray(X)[::2],
        "windows": lambda: sliding_window_view(X[:, 0], 30, 0),
        "mapped": lambda: np.memmap(tmp_path / "x", "f8", "r", 3, X.shape),
        "masked": lambda: np.ma.array(X, mask=X > 1),
    }[layout]()
    for name in ["nanstd", "nanmedian", "reduce"] if layout == "masked" else CALLS:
        CALLS[name](x)
        tracemalloc.start()
        result = CALLS[name](x)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak - result.nbytes < x.nbytes / 20


def test_subnormals_are_kept():
    assert stats.nansum(np.full(1 << 20, 2.0**-1070)) == 2.0**-1050


@pytest.mark.parametrize("backend", ["tuned", "reference"])
def test_reduce_is_exact_while_enable_asks_for_that(backend):
    x = np.float32([1e30, 1, 2, -1e30, 0])
    with hloreduce.enable(exact=True):
        assert hloreduce.reduce(x, "sum", backend=backend) == 3
    assert hloreduce.reduce(x, "sum", backend=backend) != 3
