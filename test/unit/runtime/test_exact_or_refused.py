"""Each way in which a float sum can reach XLA under `exact=True` gives the true sum, or is refused."""

import threading
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import serialize_executable

import hloreduce
from hloreduce.runtime import mode
from hloreduce.runtime.jax import hook

pytestmark = [pytest.mark.cpu, pytest.mark.filterwarnings("error::hloreduce.ir.diagnostics.ProgramWarning")]

#: Its true sum is 1, and its sum from either end is 0.
X = np.float32([1e30, 1, -1e30])
LONG = np.zeros(5003, np.float32)
LONG[::2501] = X


@pytest.fixture(autouse=True)
def afresh():
    yield
    hloreduce.disable()


def max_pool_gradient(x):
    def pool(y):
        return lax.reduce_window(y, -jnp.inf, lax.max, (3,), (1,), [(1, 1)])

    return jax.vjp(pool, jnp.float32([0, 9, 0]))[1](x)[0][1]


def overlapping_windows(x):
    numbers = lax.ScatterDimensionNumbers((1,), (), (0,))
    starts, updates = np.int32([[2], [1], [0], [4]]), jnp.concatenate([jnp.diag(x), jnp.ones((1, 3))])
    return lax.scatter_add(jnp.zeros(6), starts, updates, numbers, mode="drop")[2:].sum()


SUMS = {
    "max-pool gradient": max_pool_gradient,
    "subtract": lambda x: -jnp.zeros(2).at[np.zeros(3, int)].subtract(x)[0],
    "part of a row": lambda x: jnp.zeros((2, 4)).at[np.zeros(3, int), 1:3].add(x[:, None])[0, 2],
    "overlapping windows": overlapping_windows,
    "gradient of a gather": lambda x: jax.vjp(lambda y: y[np.zeros(3, int)], jnp.ones(2))[1](x)[0][0],
    "cumsum": lambda x: jnp.cumsum(x)[-1],
}


@pytest.mark.parametrize("name", SUMS)
@pytest.mark.parametrize("backend", ["tuned", "xla", "reference"])
def test_other_spellings_of_a_sum(name, backend):
    module = hloreduce.parse(jax.jit(SUMS[name]).lower(X).as_text())
    expected = 3 if name == "overlapping windows" else 1  # a file keeps the part of a window that fits
    assert hloreduce.compile(module, backend=backend, exact=True)(X) == expected


@pytest.mark.parametrize("reverse", [False, True])
def test_the_cumsum_that_jax_writes_for_a_gpu(reverse):
    text = jax.jit(lambda x: lax.cumsum(x, 1, reverse)).trace(X[None]).lower(lowering_platforms=("cuda",)).as_text()
    sums = hloreduce.compile(hloreduce.parse(text), backend="xla", exact=True)(X[None])
    assert sums[0].tolist() == ([1, X[2], X[2]] if reverse else [X[0], X[0], 1])


def test_the_reference_follows_enable():
    total = hloreduce.compile(hloreduce.parse(jax.jit(jnp.sum).lower(X).as_text()), backend="reference")
    with hloreduce.enable(exact=True):
        assert total(X) == 1


def test_blocks_that_overlap():
    first = hloreduce.enable(exact=True)
    first.__enter__()
    with hloreduce.enable(exact=True):
        first.__exit__(None, None, None)
        assert jnp.sum(X) == 1
    assert mode.current() == mode.Mode()


def test_no_other_call_turns_exact_sums_off():
    with hloreduce.enable(exact=True), ThreadPoolExecutor(1) as pool:
        with hloreduce.enable():
            assert jnp.sum(X) == 1
        pool.submit(hloreduce.disable).result()
        assert jnp.sum(X) == 1
        hloreduce.disable()
        assert jnp.sum(X) == 0
    assert mode.current() == mode.Mode()


def test_a_call_that_outlives_the_block_leaves_no_inexact_program_behind(monkeypatch):
    compiling, ended, plain = threading.Event(), threading.Event(), mode.for_compiling

    def late():
        compiling.set()
        ended.wait(60)
        return plain()

    monkeypatch.setattr(hook.mode, "for_compiling", late)
    total = jax.jit(lambda x: x.sum())
    with ThreadPoolExecutor(1) as pool:
        with hloreduce.enable(exact=True):
            call = pool.submit(total, X)
            compiling.wait(60)
        ended.set()
        call.result()
    with hloreduce.enable(exact=True):
        assert total(X) == 1


@pytest.mark.parametrize("jit", [jax.jit, hloreduce.jit])
@pytest.mark.parametrize(("lowers", "compiles"), [(False, False), (False, True), (True, False), (True, True)])
def test_ahead_of_time(jit, lowers, compiles):
    total = jit(lambda x: x.sum())
    with hloreduce.enable(exact=lowers):
        lowered = total.lower(X)
    with hloreduce.enable(exact=compiles):
        compiled = lowered.compile()
    with hloreduce.enable(exact=True):
        assert (total(X), compiled(X)) == (1, 1)
    with hloreduce.enable():
        assert (total(X), compiled(X)) == (0, lowers and compiles)


def test_a_loaded_executable_is_exact_or_refused():
    def reloaded(function):
        return serialize_executable.deserialize_and_load(*serialize_executable.serialize(function.lower(X).compile()))

    inexact, harmless = [reloaded(jit(jnp.sum)) for jit in (jax.jit, hloreduce.jit)], reloaded(jax.jit(jnp.abs))
    with hloreduce.enable(exact=True):
        assert (reloaded(jax.jit(jnp.sum))(X), harmless(X)[1]) == (1, 1)
        for each in inexact:
            with pytest.raises(hloreduce.Error, match="compile it again"):
                each(X)


@pytest.mark.parametrize("platforms", [("cpu",), ("tpu", "cpu")])
@pytest.mark.parametrize("exact", [False, True])
def test_our_own_export(exact, platforms):
    def function(x):
        return x.sum() * jnp.linalg.cholesky(x[2501].reshape(1, 1))[0, 0]

    exported = jax.export.export(hloreduce.jit(function, exact=exact), platforms=platforms)(LONG)
    assert exported.call(LONG) == exact
    assert hloreduce.compile(hloreduce.parse(exported.mlir_module()), exact=True)(LONG) == 1
    with hloreduce.enable(exact=True):
        assert exported.call(LONG) == 1


def test_an_export_for_two_platforms_keeps_the_promises():
    total = hloreduce.jit(lambda x: lax.reduce(x, jnp.bfloat16(0), lambda a, b: b + a, [0]))
    ones = jnp.ones(1000, jnp.bfloat16)
    assert jax.export.export(total, platforms=("cpu", "cuda"))(ones).call(ones) == 1000


def test_an_export_with_a_large_constant_must_have_been_exact():
    def exported(exact):
        return jax.export.export(hloreduce.jit(lambda x: (x * LONG).sum(), exact=exact))(np.float32(1))

    exact, inexact = exported(True), exported(False)
    with hloreduce.enable(exact=True):
        assert exact.call(np.float32(1)) == 1
        with pytest.raises(hloreduce.Error, match="export it with exact=True"):
            inexact.call(np.float32(1))


def test_an_export_with_symbolic_shapes_called_on_static_ones():
    any_length = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), np.float32)
    exported = jax.export.export(jax.jit(jnp.cumsum))(any_length)
    assert hloreduce.jit(exported.call, exact=True)(X)[-1] == 1
    assert hloreduce.compile(hloreduce.parse(exported.mlir_module()), exact=True)(X)[-1] == 1
    with hloreduce.enable(exact=True):
        assert exported.call(X)[-1] == 1


def test_a_backward_pass_under_disable_jit():
    spread = hloreduce.jit(lambda y: jnp.broadcast_to(y, (3,)), exact=True)
    with jax.disable_jit():
        assert jax.vjp(spread, 1.0)[1](jnp.asarray(X))[0] == 1
        assert jax.grad(hloreduce.jit(lambda y: (y * X).sum(), exact=True))(1.0) == 1
        assert jax.linearize(hloreduce.jit(jnp.sum, exact=True), X)[1](X) == 1


def test_what_is_computed_while_tracing():
    @jax.jit
    def constants():
        with jax.ensure_compile_time_eval():
            return jnp.sum(X), hloreduce.reduce(X, "sum")

    assert constants() == (0, 0)
    assert hloreduce.jit(constants, exact=True)() == (1, 1)
    assert constants() == (0, 0)
