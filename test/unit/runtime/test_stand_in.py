"""Each kind of behaviour that JAX documents for `jit`, under `hloreduce.jit` and under `enable`.

Every function holds `total`, whose result shows whether a kernel computed it.
"""

import dataclasses
import functools
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.ad_checkpoint import checkpoint_name
from jax.experimental import checkify, io_callback, jet, serialize_executable, sparse
from jax.experimental.layout import Format, Layout

import hloreduce

pytestmark = [pytest.mark.cpu, pytest.mark.filterwarnings("error::hloreduce.ir.diagnostics.ProgramWarning")]

#: XLA adds these in a row and loses the 1. A kernel has the two large terms in one lane, where they cancel.
TELLTALE = np.float32([[1e30, 1, *[0] * 30, -1e30, *[0] * 31]] * 2)
TOTAL = [1.0, 1.0]
X = np.arange(128, dtype=np.float32).reshape(2, 64)


def total(x):
    return x.sum(1)


@pytest.fixture(params=["jit", "enable"])
def jit(request):
    if request.param == "jit":
        yield hloreduce.jit
    else:
        with hloreduce.enable():
            yield jax.jit


def test_xla_alone_gives_another_total():
    assert jax.jit(total)(TELLTALE).tolist() != TOTAL


def test_pure_callbacks(jit):
    assert jit(lambda x: total(jax.pure_callback(np.copy, x, x)))(TELLTALE).tolist() == TOTAL


def test_ordered_effects_keep_their_order_within_and_between_calls(jit):
    seen = []

    def note(value):
        io_callback(lambda value: seen.append(np.array(value)), None, value, ordered=True)

    @jit
    def inner(x):
        note(total(x))

    @jit
    def function(x):
        note(-1)
        jax.lax.fori_loop(0, 2, lambda i, _: note(i), None)
        inner(x)

    function(TELLTALE)
    jax.jit(lambda x: (inner(x), note(2), inner(x)))(TELLTALE)
    jax.effects_barrier()
    assert [value.tolist() for value in seen] == [-1, 0, 1, TOTAL, TOTAL, 2, TOTAL]


def test_an_effect_whose_result_is_unused_still_happens(jit, capsys):
    @jit
    def function(x):
        jax.debug.print("peak at {}", x.argmax())
        jax.debug.print("peak at {}", x.argmax())
        return total(x)

    assert function(TELLTALE).tolist() == TOTAL
    jax.effects_barrier()
    assert capsys.readouterr().out == "peak at 0\n" * 2


def test_refs_as_arguments_closed_over_and_local(jit):
    given, closed = jax.new_ref(jnp.zeros(2)), jax.new_ref(jnp.zeros(2, int))

    @jit
    def function(ref, x):
        local = jax.new_ref(x)
        ref[...] = total(local[...])
        closed[...] += 1

    function(given, TELLTALE), function(given, TELLTALE)
    assert (given[...].tolist(), closed[...].tolist()) == (TOTAL, [2, 2])


def test_gradients_through_a_ref(jit):
    @jit
    def add_squares(ref, x):
        ref[...] += total(x * x)

    def function(x):
        ref = jax.new_ref(jnp.zeros(2))
        add_squares(ref, x)
        return ref[0]

    np.testing.assert_array_equal(jax.grad(function)(X), 2 * X * [[1], [0]])


def test_an_object_may_be_changed_only_at_the_trace_level_that_unflattened_it(jit):
    """Flax NNX guards its objects so."""

    @jax.tree_util.register_pytree_node_class
    class Box:
        def __init__(self, value):
            self.value, self.level = value, jax.extend.core.get_opaque_trace_state()

        def tree_flatten(self):
            return (self.value,), None

        @classmethod
        def tree_unflatten(cls, _, children):
            return cls(*children)

    @jit
    def function(box):
        assert box.level == jax.extend.core.get_opaque_trace_state()
        box.value = total(box.value)
        return box

    assert function(Box(TELLTALE)).value.tolist() == TOTAL


@pytest.mark.extras
def test_nnx_objects(jit):
    nnx = pytest.importorskip("flax.nnx", exc_type=ImportError)

    @jit
    def function(norm, x):
        return norm(X), norm, total(x)

    _, norm, sums = function(nnx.BatchNorm(64, momentum=0.5, rngs=nnx.Rngs(0)), TELLTALE)
    assert (norm.mean[...].tolist(), sums.tolist()) == ((X.mean(0) / 2).tolist(), TOTAL)


def test_static_arguments_retrace_and_others_do_not(jit):
    @dataclasses.dataclass(frozen=True)
    class Options:
        axis: int

    traces = []

    @functools.partial(jit, static_argnums=(each for each in [1]), static_argnames="name")
    def function(x, options, name=""):
        traces.append((options.axis, name))
        return x.sum(options.axis)

    for axis, name in (1, "a"), (1, "a"), (0, "a"), (1, "b"):
        sums = function(TELLTALE, Options(axis), name=name)
    assert (traces, sums.tolist()) == ([(1, "a"), (0, "a"), (1, "b")], TOTAL)
    with pytest.raises(ValueError, match="Non-hashable static arguments"):
        function(TELLTALE, [])


def test_clear_cache_has_the_function_traced_again(jit):
    scales = [1]
    function = jit(lambda x: x.max() * scales[0])
    function(X)
    scales[0] = 2
    assert function(X) == 127
    function.clear_cache()
    assert function(X) == 254


def test_errors_of_tracing_name_the_function_and_its_argument(jit):
    def branchy(values):
        return 1 if values.sum() else 0

    with pytest.raises(jax.errors.TracerBoolConversionError, match=r"(?s)function branchy at .*argument values"):
        jit(branchy)(X)


def test_donation_reuses_the_buffer(jit):
    given = jnp.array(X)
    address = given.unsafe_buffer_pointer()
    centred, sums = jit(lambda x, tiny: (x - x.max(), total(tiny)), donate_argnames="x")(given, TELLTALE)
    assert given.is_deleted() and centred.unsafe_buffer_pointer() == address
    assert (centred.tolist(), sums.tolist()) == ((X - 127).tolist(), TOTAL)


def test_layouts_and_shardings(jit):
    by_columns = Format(Layout((1, 0)), jnp.zeros(()).sharding)
    function = jit(lambda x: (x, total(x)), in_shardings=by_columns, out_shardings=(by_columns, None))
    x = TELLTALE * np.float32([[1], [2]])
    same, sums = function(jax.device_put(x, by_columns))
    assert same.format.layout.major_to_minor == (1, 0)
    assert (same.tolist(), sums.tolist()) == (x.tolist(), x.sum(1).tolist())


@pytest.mark.parametrize("options", [{"inline": True}, {"compiler_options": {"xla_embed_ir_in_executable": True}}])
def test_other_options(jit, options):
    function = jit(total, **options)
    assert function(TELLTALE).tolist() == jax.jvp(function, (X,), (TELLTALE,))[1].tolist() == TOTAL


def test_unused_arguments_are_dropped_unless_kept(jit):
    for keep, count in (False, 1), (True, 2):
        compiled = jit(lambda x, unused: total(x), keep_unused=keep).lower(TELLTALE, X).compile()
        assert compiled.memory_analysis().argument_size_in_bytes == count * X.nbytes
        assert compiled(TELLTALE, X).tolist() == TOTAL


def test_the_stages_of_compilation(jit):
    traced = jit(total).trace(jax.ShapeDtypeStruct(X.shape, X.dtype))
    assert (traced.fun_name, traced.out_info.shape) == ("total", (2,))
    compiled = traced.lower().compile()
    assert "jit_total" in compiled.as_text() and compiled.cost_analysis() is not None
    assert compiled(TELLTALE).tolist() == TOTAL


def test_names_for_the_profiler_are_kept(jit):
    def function(x):
        with jax.named_scope("my_layer"):
            return jnp.sin(x), total(x)

    text = jit(function).lower(X).compile().as_text()
    assert "my_layer/sin" in text and "my_layer/reduce_sum" in text


def test_large_constants(jit):
    first, second = (np.tile(TELLTALE * scale, (64, 1)) for scale in (1, 2))
    results = jit(lambda: (total(jnp.asarray(second)), total(jnp.asarray(first))))()
    assert [each.tolist() for each in results] == [second.sum(1).tolist(), first.sum(1).tolist()]


@pytest.mark.parametrize("size", [3, 5000])
def test_complex_constants_beside_a_large_one(jit, size):
    weights, turns = np.arange(5000, dtype=np.float32), np.arange(size, dtype=np.complex64) * 1j
    largest, turned = jit(lambda x: ((x * weights).max(), x * turns + 2j))(np.float32(3))
    assert largest == 3 * 4999 and turned.tolist() == (3 * turns + 2j).tolist()


def test_disable_jit_runs_the_python(jit):
    with jax.disable_jit():
        assert jit(lambda x: float(x.sum()))(X) == X.sum()
        assert hloreduce.jit(jnp.sum, exact=True)(np.float32([1e30, 1, -1e30])) == 1


def test_x64_follows_the_caller(jit):
    function = jit(total)
    assert function(X.astype("f8")).dtype == "f4"
    with jax.enable_x64(True):
        assert function(X.astype("f8")).dtype == "f8"


def test_a_collective_of_an_outer_shard_map(jit, device):
    inner = jit(lambda x: (total(x), jax.lax.psum(x.argmax(), "x")))
    specs = {"in_specs": jax.P("x"), "out_specs": (jax.P("x"), jax.P())}
    sums, place = jax.jit(jax.shard_map(inner, mesh=jax.sharding.Mesh([device], "x"), **specs))(TELLTALE)
    assert (sums.tolist(), place) == (TOTAL, 0)


def test_checkify_looks_inside(jit):
    error, (_, sums) = checkify.checkify(jit(lambda x, y: (jnp.log(x), total(y))), checkify.nan_checks)(-X, TELLTALE)
    assert "log" in error.get() and sums.tolist() == TOTAL


def test_checkpoint_policies_look_inside(jit):
    def saved(jit):
        function = jit(lambda x: jnp.sin(checkpoint_name(total(x), "sums")))
        policy = jax.checkpoint_policies.save_only_these_names("sums")
        return [leaf.shape for leaf in jax.tree.leaves(jax.vjp(jax.checkpoint(function, policy=policy), X)[1])]

    assert saved(jit) == [(2,)]


def test_jet_and_sparsify(jit):
    assert jet.jet(jit(total), (TELLTALE,), ((X,),))[0].tolist() == TOTAL
    assert sparse.sparsify(jit(lambda x: x.sum()))(sparse.BCOO.fromdense(X)) == X.sum()


def test_a_function_pickles():
    assert pickle.loads(pickle.dumps(hloreduce.jit(total)))(TELLTALE).tolist() == TOTAL


def test_a_serialized_executable_loads_in_another_process_or_says_why_not(fresh_python, tmp_path, monkeypatch):
    compiled = hloreduce.jit(total).lower(TELLTALE).compile()
    with hloreduce.enable():
        enabled = jax.jit(lambda x: x.sum(0)).lower(TELLTALE.T).compile()
    payloads = [serialize_executable.serialize(each) for each in (compiled, enabled)]
    monkeypatch.setattr("hloreduce.runtime.cache.source_digest", lambda: "another")
    (tmp_path / "saved").write_bytes(pickle.dumps(([serialize_executable.serialize(compiled), *payloads], TELLTALE)))
    script = """
        import pickle, sys
        from jax.experimental.serialize_executable import deserialize_and_load
        payloads, x = pickle.load(open(sys.argv[1], "rb"))
        for payload, terms in zip(payloads, [x, x, x.T]):
            try:
                print(deserialize_and_load(*payload)(terms).tolist())
            except Exception as error:
                print(error)
    """
    refusal, *sums = fresh_python(script, tmp_path / "saved", JAX_PLATFORMS="cpu").splitlines()
    assert "holds kernels from another version of hloreduce" in refusal
    assert sums == [str(TOTAL)] * 2
