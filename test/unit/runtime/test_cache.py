"""The cache on disk."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import numpy as np
import pytest

import hloreduce
from hloreduce import placement
from hloreduce.runtime import cache

pytestmark = pytest.mark.cpu

X = np.arange(12, dtype=np.float32).reshape(3, 4)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HLOREDUCE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def rewrites(monkeypatch):
    """Runs a function, and says how many modules had to be rewritten for it."""
    calls, bind = [], placement.bind
    monkeypatch.setattr(placement, "bind", lambda *given: calls.append(given) or bind(*given))

    def count(function=lambda x: x.sum(1), expected=(6, 22, 38), **options):
        calls.clear()
        assert hloreduce.jit(lambda x: function(x), **options)(X).tolist() == list(expected)
        return len(calls)

    return count


def test_a_module_is_rewritten_once_wherever_its_python_stands(rewrites):
    assert [rewrites(), rewrites(), rewrites(lambda x: x.sum(1))] == [1, 0, 0]


def test_whatever_changes_the_result_is_in_the_key(rewrites, monkeypatch):
    assert [rewrites(), rewrites(exact=True), rewrites(backend="xla")] == [1, 1, 1]
    for kind, expected in ("min", (0, 4, 8)), ("max", (3, 7, 11)):
        assert rewrites(lambda x, kind=kind: hloreduce.reduce(x, kind, 1), expected) == 1
    for name, other in ("rewriting._versions", ["other"]), ("rewriting.machine.Cpu.__repr__", "other"):
        monkeypatch.setattr(f"hloreduce.runtime.jax.{name}", lambda *_, other=other: other)
        assert rewrites() == 1


def test_large_constants_stay_out_of_the_cache(rewrites):
    def weighted(scale):
        weights = np.arange(5000, dtype=np.int32) * scale
        return rewrites(lambda x: (x[:, :1].astype(int) + weights).max(1), X[:, 0] + 4999 * scale)

    assert [weighted(1), weighted(2)] == [1, 0]


def test_remarks_and_warnings_come_every_time():
    for _ in range(2):
        function = hloreduce.jit(lambda x: x.sum(1))
        assert function(X).shape == (3,) and "remark: kernel" in function.explain(X)
        with pytest.warns(UserWarning, match="not associative"):
            hloreduce.jit(lambda x: jax.lax.reduce(x, 1.0, lambda a, b: 3 * a + b, [1]))(X)


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes()[:-9]),
        lambda path: path.write_bytes(path.read_bytes()[:99] + b"damage" + path.read_bytes()[105:]),
        lambda path: (cache.write(other := cache.entry("other"), ("", {})), other.replace(path)),
        lambda path: path.chmod(0o666),
    ],
    ids=["empty", "cut", "changed", "of another key", "open to others"],
)
def test_a_damaged_entry_is_rebuilt(damage, folder, rewrites):
    rewrites()
    damage(*folder.iterdir())
    assert [rewrites(), rewrites()] == [1, 0]


def test_it_is_private(folder, rewrites, monkeypatch):
    rewrites()
    assert [path.stat().st_mode & 0o777 for path in (folder, *folder.iterdir())] == [0o700, 0o600]
    monkeypatch.setattr(os, "geteuid", lambda: folder.stat().st_uid + 1)
    assert rewrites() == 1


def test_it_is_bounded_and_drops_only_its_own_least_used_files(folder, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 200_000)
    folder.mkdir()
    (folder / "thesis").write_bytes(bytes(300_000))
    for number in range(60):
        cache.write(cache.entry(number), os.urandom(10_000))
        os.utime(cache.entry(number), (number, number))
        assert cache.read(cache.entry(0)) is not None
        assert sum(path.stat().st_size for path in folder.iterdir()) <= 500_000
    assert (folder / "thesis").exists() and cache.entry(59).exists() and not cache.entry(1).exists()


def test_writers_and_readers_may_race(folder):
    path, values = cache.entry("shared"), [os.urandom(50_000) for _ in range(4)]

    def work(value):
        return all(cache.write(path, value) or cache.read(path) in values for _ in range(30))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, values))
    assert list(folder.iterdir()) == [path]


def test_where_it_lies(monkeypatch, tmp_path):
    monkeypatch.setenv("HLOREDUCE_CACHE", "")
    assert cache.entry("any") is None
    monkeypatch.delenv("HLOREDUCE_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert cache.folder() == tmp_path / "hloreduce"


def test_a_folder_that_cannot_be_written_gives_one_warning(folder, rewrites):
    folder.write_text("a file")
    with pytest.warns(UserWarning, match="cannot write to the cache") as caught:
        assert [rewrites(), rewrites()] == [1, 1]
    assert len(caught) == 1


def test_another_process_compiles_nothing_unless_our_source_changed(fresh_python, tmp_path):
    script = """
        import sys
        sys.path.insert(0, sys.argv[1])
        import jax, numpy as np, hloreduce
        from hloreduce.codegen import cpu
        jax.config.update("jax_compilation_cache_dir", sys.argv[1] + "/jax_cache")
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        emitted, emit, hits = [], cpu.kernel_llvm, []
        cpu.kernel_llvm = lambda *given: emitted.append(given) or emit(*given)
        jax.monitoring.register_event_listener(lambda event, **_: hits.append(event.endswith("cache_hits")))
        hloreduce.enable()
        x = np.full(64, 1e-42, "f4")
        largest = hloreduce.reduce(jax.device_put(x), "max")
        print(jax.numpy.sum(np.full(64, 0.5, "f4")).item() == 32, largest.item() == x[0], len(emitted), sum(hits))
    """
    copy = tmp_path / "hloreduce"
    shutil.copytree(Path(hloreduce.__file__).parent, copy)
    outputs = [fresh_python(script, tmp_path, JAX_PLATFORMS="cpu") for _ in range(2)]
    with open(copy / "codegen" / "cpu" / "entry" / "threads.ll", "a") as file:
        file.write("; changed\n")
    outputs.append(fresh_python(script, tmp_path, JAX_PLATFORMS="cpu"))
    assert outputs == ["True True 2 0\n", "True True 0 2\n", "True True 2 2\n"]
