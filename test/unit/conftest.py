"""The options and fixtures that the Python tests share."""

import functools
import gc
import os
import subprocess
import sys
import textwrap

import hypothesis
import pytest

os.environ["HLOREDUCE_CACHE"] = ""  # a test of the cache names a folder of its own

NO_GPU = "JAX finds no GPU; see docs/reference/gpu.md"

# The same examples on every run. An example may compile, so its time says nothing.
hypothesis.settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[hypothesis.HealthCheck.too_slow]
)
hypothesis.settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--device", choices=("cpu", "gpu"), default="cpu", help="where the tests run their programs")


def pytest_configure(config):
    os.environ["HLOREDUCE_VERIFY_PLACEMENT"] = "1"
    config.addinivalue_line("markers", "gpu: needs a GPU, and is skipped without one")
    config.addinivalue_line("markers", "extras: needs libraries that `make test` does not install; see the README")
    config.addinivalue_line("markers", "cpu: tests what only a CPU promises, and runs there whatever --device says")
    if config.getoption("--device") == "gpu" and not _devices("gpu"):
        raise pytest.UsageError(f"--device=gpu: {NO_GPU}")


def pytest_collection_finish():
    gc.freeze()  # what was imported stays, so searching it for garbage only takes time
    gc.set_threshold(50_000)


def _devices(platform):
    import jax

    try:
        return jax.local_devices(backend=platform)
    except RuntimeError:
        return []


@pytest.fixture(autouse=True)
def device(request):
    """The device that this test runs on. It is JAX's default meanwhile, so host arrays go there."""
    import jax

    marked = [platform for platform in ("gpu", "cpu") if request.node.get_closest_marker(platform)]
    devices = _devices(marked[0] if marked else request.config.getoption("--device"))
    if not devices:
        pytest.skip(NO_GPU)
    if devices[0] == jax.local_devices()[0]:
        yield devices[0]
    else:
        with jax.default_device(devices[0]):
            yield devices[0]


@pytest.fixture(params=["tuned", "tuned through JAX", "xla", "reference"])
def backend(request, monkeypatch):
    """Each way in which `reduce` can run. Kernels get a NumPy array by a direct call, and a JAX array from XLA."""
    from hloreduce.runtime import reduce

    if request.param == "tuned through JAX":
        monkeypatch.setattr(reduce, "_direct", lambda *_: None)
        monkeypatch.setattr(reduce, "_plan", functools.lru_cache(typed=True)(reduce._plan.__wrapped__))
    return request.param.split()[0]


@pytest.fixture(scope="session")
def fresh_python():
    """Runs a script in a new interpreter, with more environment variables, and returns what it printed."""

    def run(script, *arguments, **environment):
        command = [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)]
        done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.fixture
def x64():
    import jax

    with jax.enable_x64(True):
        yield
