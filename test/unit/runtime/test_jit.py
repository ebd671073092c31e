"""`hloreduce.jit` as a stand-in for `jax.jit`, and `hloreduce.reduce` under JAX's transformations."""

import functools
import gc
import importlib.util
import inspect
import re
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import hloreduce
from hloreduce.runtime import unaligned

# A function that quietly ran through jax.jit would pass most of these tests.
pytestmark = pytest.mark.filterwarnings("error::hloreduce.ir.diagnostics.ProgramWarning")

X = np.random.default_rng(0).standard_normal((4, 8), np.float32)
WEIGHTS = jnp.linspace(1, 2, 8)


def assert_close(actual, expected):
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    for ours, theirs in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4)


def kernel_calls(function, *arguments):
    return len(re.findall(r"custom_call @hloreduce", jax.jit(function).lower(*arguments).as_text()))


def loss(x):
    return (jax.nn.logsumexp(x * WEIGHTS, 1) * x.var(1)).sum() + x[x.sum(1).argmax(), 0]


def named_loss(x):
    reduce = hloreduce.reduce
    rows = reduce(x * WEIGHTS, "logsumexp", 1) * reduce(x, "var", 1)
    return reduce(rows, "sum") + x[reduce(reduce(x, "sum", 1), "argmax"), 0]


TRANSFORMATIONS = {
    "call": lambda f: f,
    "jit": jax.jit,
    "grad": jax.grad,
    "jvp": lambda f: lambda x: jax.jvp(f, (x,), (x,)),
    "vmap": lambda f: lambda x: jax.vmap(f, in_axes=1)(jnp.stack([x, 2 * x], 1)),
    "vmap of grad": lambda f: lambda x: jax.vmap(jax.grad(f))(jnp.stack([x, 2 * x])),
    "second derivative": lambda f: lambda x: jax.jvp(jax.grad(f), (x,), (x,))[1],
    "grad of scan": lambda f: jax.grad(lambda x: jax.lax.scan(lambda c, _: (c + f(x * c) / 9, ()), 1.0, length=2)[0]),
    "grad of checkpoint": lambda f: jax.grad(jax.checkpoint(f)),
}


@functools.cache
def expected(name):
    return jax.jit(TRANSFORMATIONS[name](loss))(X)


@pytest.mark.parametrize("name", TRANSFORMATIONS)
def test_jit_works_under_a_transformation(name):
    assert_close(jax.jit(TRANSFORMATIONS[name](hloreduce.jit(loss)))(X), expected(name))


@pytest.mark.parametrize("name", ["jit", "vmap of grad", "jvp", "grad of scan"])
def test_jit_works_over_a_transformation(name):
    assert_close(hloreduce.jit(TRANSFORMATIONS[name](loss))(X), expected(name))


@pytest.mark.parametrize("name", ["jit", "jvp", "vmap of grad", "second derivative", "grad of scan"])
def test_reduce_works_under_a_transformation(name):
    assert_close(jax.jit(TRANSFORMATIONS[name](named_loss))(X), expected(name))


def test_transformations_work_eagerly_and_nested():
    assert_close(jax.grad(hloreduce.jit(loss))(X), expected("grad"))
    assert_close(hloreduce.jit(lambda x: hloreduce.jit(named_loss)(x))(X), expected("call"))


@pytest.mark.parametrize("transform", [jax.grad, jax.vmap, jax.checkpoint, hloreduce.jit])
def test_a_repeated_eager_call_compiles_nothing(transform, caplog):
    inner = hloreduce.jit(jnp.var)

    def function(x):
        return hloreduce.reduce(x, "norm2") * inner(x)

    transform(function)(X)
    with jax.log_compiles():
        transform(function)(X)
    assert "Compiling" not in caplog.text


def test_jit_does_not_keep_a_function_alive():
    def function(x):
        return x.sum()

    hloreduce.jit(function)(X)
    reference = weakref.ref(function)
    del function
    gc.collect()
    assert reference() is None


def test_vmap_leaves_alone_a_result_that_is_not_mapped():
    both = jax.vmap(hloreduce.jit(lambda a, b: (a.sum(), b.max())), (0, None), (0, None))
    assert_close(both(X, X), (X.sum(1), X.max()))


def test_a_permutation_over_the_axis_of_an_outer_vmap():
    swapped = hloreduce.jit(lambda x: jax.lax.ppermute(x, "i", [(0, 1), (1, 0)]).sum())
    sums = jax.vmap(lambda row: (swapped(row), swapped(X[3])), axis_name="i")(X[:2])
    assert_close(sums, (X[[1, 0]].sum(1), X[[3, 3]].sum(1)))


def test_jax_can_still_search_for_a_nan():
    with jax.debug_nans(True):
        with pytest.raises(FloatingPointError, match="log"):
            hloreduce.jit(lambda x: jnp.log(x).sum())(X)
        with pytest.raises(FloatingPointError):
            hloreduce.reduce(jnp.float32([np.inf, -np.inf]), "sum")


@pytest.mark.cpu
def test_the_reductions_of_a_backward_pass_get_kernels():
    scale = hloreduce.jit(lambda w: w * X)  # no reduction forward, and a sum over rows backward
    assert kernel_calls(scale, WEIGHTS) == 0
    assert kernel_calls(lambda w, y: jax.vjp(scale, w)[1](y), WEIGHTS, X) == 1


def test_custom_derivatives_and_loops_are_kept():
    @jax.custom_vjp
    def total(x):
        return x.sum()

    total.defvjp(lambda x: (x.sum(), x), lambda x, g: (3 * g * x,))
    assert_close(jax.grad(hloreduce.jit(total))(X), 3 * X)

    def squared_sum(x):
        return jax.lax.while_loop(lambda c: c[0] < 2, lambda c: (c[0] + 1, c[1] * x.sum()), (0, 1.0))[1]

    assert_close(jax.jvp(hloreduce.jit(squared_sum), (X,), (X,)), (X.sum() ** 2, 2 * X.sum() ** 2))


def test_pytrees_keywords_and_static_arguments():
    traces = []

    @hloreduce.jit(static_argnums=1, static_argnames="flip")
    def totals(tree, axis, *, flip, scale=1.0):
        """Documented."""
        traces.append(axis)
        return {"sum": tree["x"].sum(axis) * (-scale if flip else scale), "rest": (None, tree["n"] + 1)}

    for _ in range(3):
        result = totals({"x": X, "n": 2}, 0, flip=True, scale=2.0)
    assert_close(result, {"sum": -2 * X.sum(0), "rest": (None, np.int32(3))})
    assert result["rest"][1].weak_type
    totals({"x": X, "n": 2}, 1, flip=True, scale=2.0)
    assert traces == [0, 1]
    assert (totals.__name__, totals.__doc__) == ("totals", "Documented.")
    assert list(inspect.signature(totals).parameters) == ["tree", "axis", "flip", "scale"]


def test_random_keys_and_branches():
    def sample(key, x):
        key, other = jax.random.split(key)
        noise = jax.random.normal(other, x.shape)
        return key, jax.lax.cond(noise.sum() > 0, lambda: noise.max(1), lambda: noise.min(1))

    (key, values), (true_key, true_values) = (f(sample)(jax.random.key(1), X) for f in (hloreduce.jit, jax.jit))
    assert key == true_key
    assert_close(values, true_values)


def test_methods_donation_and_lowering():
    class Model:
        @functools.partial(hloreduce.jit, static_argnums=0, donate_argnums=1)
        def centre(self, x):
            return x - x.mean(0)

    donated = jnp.array(X)
    assert_close(Model().centre(donated), X - X.mean(0))
    assert donated.is_deleted()
    maxima = hloreduce.jit(lambda x: x.max(1))
    assert_close(maxima.lower(jax.ShapeDtypeStruct(X.shape, X.dtype)).compile()(X), X.max(1))
    assert maxima.eval_shape(X).shape == (4,)


@pytest.mark.parametrize("backend", ["tuned", "xla"])
def test_the_promises_hold(backend):
    total = hloreduce.jit(lambda x: jax.lax.reduce(x, 10.0, jax.lax.add, [0]), backend=backend)
    assert total(np.ones(33, np.float32)) == 43
    cancelling = np.float32([1e30, 1, -1e30])
    assert hloreduce.jit(jnp.sum, backend=backend, exact=True)(cancelling) == 1
    assert hloreduce.jit(lambda x: hloreduce.reduce(x, "sum"), backend=backend, exact=True)(cancelling) == 1


@pytest.mark.parametrize("backend", ["tuned", "xla"])
def test_an_exact_part_stays_exact_inside_a_program(backend):
    x = np.tile(np.float32([1e30, 1, -1e30]), 50)
    function = hloreduce.jit(lambda x: hloreduce.reduce(x, "sum", exact=True, backend=backend) + 1, backend=backend)
    assert function(x) == 51


@pytest.mark.cpu
def test_a_program_inside_another_fuses_with_it():
    function = hloreduce.jit(lambda x: hloreduce.reduce(jnp.abs(x), "max", 1))
    assert "stablehlo.abs" not in function.lower(X).as_text()
    assert_close(function(X), np.abs(X).max(1))


@pytest.mark.cpu
def test_explain_points_at_the_lines_of_python():
    def spread(x):
        low = x.min(0)
        return jnp.argmax(x, 1), low, hloreduce.reduce(x, "norm1")

    first = spread.__code__.co_firstlineno
    function = hloreduce.jit(spread)
    function(X)
    places = re.findall(r"(?m)^(.*):(\d+):\d+: remark: kernel: ", function.explain(X))
    assert sorted(places) == [(__file__, str(first + line)) for line in (1, 2, 2)]


@pytest.mark.cpu
def test_explain_has_a_line_for_a_reduction_of_one_element():
    (line,) = hloreduce.jit(lambda x: x.argmax(1)).explain(X[:, :1]).splitlines()
    assert line.startswith(__file__) and "remark: " in line


def test_an_export_holds_no_kernel():
    exported = jax.export.export(hloreduce.jit(loss))(X)
    assert "custom_call" not in exported.mlir_module()
    assert_close(exported.call(X), expected("call"))
    any_rows = jax.ShapeDtypeStruct(jax.export.symbolic_shape("rows, 8"), X.dtype)
    with pytest.warns(UserWarning, match="exported with symbolic shapes"):
        assert_close(jax.export.export(hloreduce.jit(loss))(any_rows).call(X), expected("call"))


def test_bad_options_are_refused():
    with pytest.raises(hloreduce.Error, match="takes 'tuned' or 'xla'"):
        hloreduce.jit(loss, backend="reference")
    with pytest.raises(hloreduce.Error, match="fn is a str; expected a function"):
        hloreduce.jit("loss")


class Lent:
    """An array of some other library, which offers DLPack and nothing else."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def aligned(array):
    memory = np.empty(array.nbytes + 64, np.uint8)
    view = memory[-memory.ctypes.data % 64 :][: array.nbytes].view(array.dtype).reshape(array.shape)
    view[...] = array
    return view


@pytest.mark.cpu
@pytest.mark.parametrize("wrap", [lambda array: array, Lent])
def test_an_aligned_array_goes_in_without_a_copy(wrap):
    array = aligned(X)
    text = jax.jit(lambda x: x.sum(1)).lower(X).as_text()
    (placed,) = hloreduce.compile(hloreduce.parse(text)).place(wrap(array))
    assert placed.unsafe_buffer_pointer() == array.ctypes.data
    assert_close(hloreduce.jit(lambda tree: tree[0].sum(1))([wrap(array)]), X.sum(1))


@pytest.mark.cpu
@pytest.mark.parametrize(("dtype", "skipped"), [(np.float32, 4), (np.float64, 7), (jnp.bfloat16, 24), (np.uint8, 1)])
def test_kernels_read_a_large_unaligned_array_in_place(dtype, skipped):
    memory = aligned(np.random.default_rng(0).uniform(0, 99, 2**20 + skipped).astype(dtype))
    memory[:skipped] = 255
    array = memory[skipped:].reshape(256, 4096)
    with jax.enable_x64(True):
        module = hloreduce.parse(jax.jit(lambda x: (x.sum(1), x.argmax())).lower(array).as_text())
    compiled = hloreduce.compile(module)
    assert unaligned.readable_in_place(hloreduce.run_passes(module, "tuned")) == [0]
    for result, expected in zip(compiled(array), compiled(aligned(array)), strict=True):
        assert np.asarray(result).tobytes() == np.asarray(expected).tobytes()
    extended = unaligned.extend(array, unaligned.elements_before(array))
    with jax.enable_x64(True):
        assert jax.device_put(extended).unsafe_buffer_pointer() == memory.ctypes.data


def test_an_unaligned_array_that_xla_also_reads_gives_the_same_result():
    x, y = (aligned(np.arange(2**18 + 4, dtype=np.int32) % n)[4:].reshape(512, 512) for n in (7, 5))
    module = hloreduce.parse(jax.jit(lambda x, y: (x - x.max(0), y.sum(1))).lower(x, y).as_text())
    assert_close(hloreduce.compile(module)(x, y), (x - x.max(0), y.sum(1, dtype=np.int32)))


def test_eight_threads_call_and_compile_at_once():
    shared = hloreduce.jit(lambda x: x.sum(1))

    def work(thread):
        x = np.full((3 + thread % 4, 70_000), thread, np.int32)
        own = hloreduce.jit(lambda x: x.max(1))
        return {(*set(shared(x).tolist()), *set(own(x).tolist())) for _ in range(20)}

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(8), timeout=200)) == [{(70_000 * n, n)} for n in range(8)]


@pytest.mark.cpu
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_stays_flat_over_many_calls():
    def resident_bytes():
        gc.collect()
        with open("/proc/self/statm") as file:
            return int(file.read().split()[1]) * 4096

    x, function = jnp.asarray(X), hloreduce.jit(lambda x: x.sum(1))
    sizes = []
    for calls in (1_000, 50_000):
        for _ in range(calls):
            function(x), hloreduce.reduce(x, "max", 1)
        sizes.append(resident_bytes())
    assert sizes[1] - sizes[0] < 2_000_000  # 20 bytes a call


def test_threads_may_race_to_the_first_call_of_a_process(fresh_python):
    script = """
        import sys, numpy as np, hloreduce
        from concurrent.futures import ThreadPoolExecutor
        x = np.ones((2, 3), np.float32)
        calls = [
            lambda: hloreduce.jit(lambda x: x.sum())(x),
            lambda: hloreduce.reduce(x, "sum"),
            lambda: hloreduce.compile(hloreduce.parse(sys.argv[1]))(x),
        ]
        print({result.item() for result in ThreadPoolExecutor(9).map(lambda call: call(), calls * 3)})
    """
    assert fresh_python(script, jax.jit(lambda x: x[::-1].sum()).lower(X[:2, :3]).as_text()) == "{6.0}\n"


def test_no_global_setting_changes(fresh_python):
    script = """
        import os, jax, numpy as np
        before = dict(jax.config.values), dict(os.environ)
        import hloreduce
        hloreduce.jit(lambda x: x.sum())(np.ones(3)), hloreduce.reduce(np.ones(3), "mean")
        print(before[0] == dict(jax.config.values), before[1].get("XLA_FLAGS") == os.environ.get("XLA_FLAGS"))
    """
    assert fresh_python(script) == "True True\n"


@pytest.mark.extras
@pytest.mark.skipif(not all(map(importlib.util.find_spec, ["torch", "iree"])), reason="needs the benchmark extra")
@pytest.mark.parametrize("before", [True, False])
def test_torch_and_iree_work_beside_us(before, fresh_python):
    script = f"""
        {"import torch, iree.compiler.ir" if before else ""}
        import numpy as np, hloreduce
        total = hloreduce.jit(lambda x: x.sum(0))
        total(np.ones(3))
        import iree.compiler.ir, torch
        iree.compiler.ir.Module.parse("module {{}}", iree.compiler.ir.Context())
        x = torch.arange(6.0, requires_grad=True).reshape(2, 3)
        print(total(x).tolist(), total(x.T.bfloat16()).tolist(), hloreduce.reduce(x.double(), "max").dtype)
        assert type(hloreduce.reduce(x.bfloat16(), "max", 0)) is np.ndarray
    """
    assert fresh_python(script) == "[3.0, 5.0, 7.0] [3.0, 12.0] float64\n"


@pytest.mark.cpu
@pytest.mark.parametrize(
    ("shape", "remark"), [((2000, 8), "small loop"), ((20, 8), "small loop"), ((20, 999), "kernel:")]
)
def test_only_a_loop_over_a_few_numbers_is_left_to_xla(shape, remark):
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    x[3, 5], x[4] = np.nan, -0.0
    jitted = hloreduce.jit(lambda x: jax.lax.map(lambda row: (row.max(), row.argmax(), row.var()), x))
    assert remark in jitted.explain(x)
    peaks, places, spreads = jitted(x)
    np.testing.assert_array_equal([peaks, places], [x.max(1), x.argmax(1)])
    np.testing.assert_allclose(spreads, x.var(1, dtype=np.float64), rtol=1e-5)
    assert np.signbit(peaks[4])


@pytest.mark.cpu
def test_explain_has_only_kernels_for_an_exact_sum_inside_jit():
    remarks = hloreduce.jit(lambda x: hloreduce.reduce(x, "sum", exact=True)).explain(np.ones(9, np.float32))
    assert remarks and all("remark: kernel" in line for line in remarks.splitlines())
