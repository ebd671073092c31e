"""`hloreduce.compile`: arguments, results, remarks, and all that programs printed by JAX hold."""

import re

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest

import hloreduce

BACKENDS = ["tuned", "xla", "reference"]


def row_sums(shape="2x3", element="f32", name="main"):
    rows = shape.split("x")[0]
    zero = "0.0" if element[0] in "fb" else "0"
    return f"""func.func @{name}(%x: tensor<{shape}x{element}>) -> tensor<{rows}x{element}> {{
  %zero = stablehlo.constant dense<{zero}> : tensor<{element}>
  %sum = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [1]
    : (tensor<{shape}x{element}>, tensor<{element}>) -> tensor<{rows}x{element}>
  return %sum : tensor<{rows}x{element}>
}}
"""


def compiled(text, **options):
    return hloreduce.compile(hloreduce.parse(text), **options)


def dump(function, *arguments, **options):
    return jax.jit(function, keep_unused=True, **options).lower(*arguments).as_text()


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.mark.parametrize("backend", BACKENDS)
def test_one_result_is_an_array_of_the_back_end(backend):
    result = compiled(row_sums(), backend=backend)(X)
    assert isinstance(result, np.ndarray if backend == "reference" else jax.Array)
    assert result.tolist() == [3, 12]


@pytest.mark.parametrize("backend", BACKENDS)
def test_wide_types_are_kept_without_x64(backend):
    result = compiled(row_sums("1x2", "f64"), backend=backend)(np.array([[1, 1e-12]]))
    assert result.dtype == np.float64 and result.tolist() == [1 + 1e-12]
    assert not jax.config.jax_enable_x64


def test_a_wide_result_can_be_passed_on():
    first = compiled(dump_wide(lambda x: x + 2**40, np.zeros((1, 2), np.int64)))
    assert compiled(row_sums("1x2", "i64"))(first([[1, 2]])).tolist() == [2**41 + 3]


def dump_wide(function, *arguments):
    with jax.enable_x64(True):
        return dump(function, *arguments)


def test_the_function_is_main_or_the_only_public_one():
    assert compiled(row_sums(name="only"))(X).tolist() == [3, 12]
    assert compiled(row_sums("1x1", name="other") + row_sums())(X).tolist() == [3, 12]
    with pytest.raises(hloreduce.Error, match="several public functions and no 'main'; name one of 'a', 'b'"):
        compiled(row_sums(name="a") + row_sums(name="b"))
    with pytest.raises(hloreduce.Error, match="no function 'mian'; did you mean 'main'"):
        compiled(row_sums(), function="mian")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "'main' takes 1 argument (tensor<2x3xf32>), but was given 0"),
        ((X.T,), "argument 0 of 'main' is tensor<3x2xf32>; expected tensor<2x3xf32>"),
        ((X.astype(np.float64),), "argument 0 of 'main' is tensor<2x3xf64>; expected tensor<2x3xf32>"),
        (("text",), "expected tensor<2x3xf32>"),
        (([[1], [2, 3]],), "cannot read a list as an array"),
        ((np.ma.masked_less(X, 2),), "a masked array would lose its mask"),
    ],
)
def test_wrong_arguments_are_refused(arguments, message):
    with pytest.raises(hloreduce.Error, match=re.escape(message)):
        compiled(row_sums())(*arguments)


def test_python_numbers_take_the_type_of_the_argument_if_it_holds_them():
    sums = compiled(row_sums("1x2", "i8"))
    assert sums([[100, 27]]).tolist() == [127]
    for unfit in ([[300, 1]], [[0.5, 1]]):
        with pytest.raises(hloreduce.Error, match="expected tensor<1x2xi8>"):
            sums(unfit)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backend": "tune"}, "backend is 'tune'; expected 'tuned', 'xla' or 'reference'; did you mean 'tuned'?"),
        ({"device": "tpu"}, "device is 'tpu'; expected 'cpu', 'gpu' or a jax.Device"),
        ({"device": "gpu", "backend": "reference"}, "the reference back end runs on the host"),
    ],
)
def test_wrong_options_are_refused(options, message):
    with pytest.raises(hloreduce.Error, match=re.escape(message)):
        compiled(row_sums(), **options)


@pytest.mark.cpu
def test_explain_has_one_remark_for_each_reduction():
    assert re.fullmatch(r"<string>:3:\d+: remark: kernel: .+", compiled(row_sums()).explain())
    assert re.fullmatch(
        r"<string>:3:\d+: remark: xla: sum of .* in @main: the back end is xla",
        compiled(row_sums(), backend="xla").explain(),
    )
    narrow = compiled(row_sums(element="i4")).explain()
    assert "remark: xla: " in narrow and "kernel" not in narrow


@pytest.mark.cpu
def test_reductions_that_share_a_kernel_each_have_a_remark():
    text = dump(lambda x: (x.max(1), x.min(1)), X)
    lines = [str(number) for number, line in enumerate(text.splitlines(), 1) if "stablehlo.reduce" in line]
    assert re.findall(r":(\d+):\d+: remark: kernel", compiled(text).explain()) == lines


def test_an_executable_works_inside_jit_and_vmap():
    sums = compiled(row_sums())
    assert jax.jit(lambda x: sums(x + 1) * 2)(X).tolist() == [12, 30]
    assert jax.vmap(sums, in_axes=2)(np.stack([X, -X], axis=2)).tolist() == [[3, 12], [-3, -12]]
    with pytest.raises(hloreduce.Error, match="a compiled module has no derivative"):
        jax.grad(lambda x: sums(x).sum())(X)


@pytest.mark.parametrize(
    "layout",
    [
        np.asfortranarray,
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
        lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
        lambda x: np.frombuffer(b"." + x.tobytes(), x.dtype, offset=1).reshape(x.shape),
        lambda x: x.astype(">f4"),
    ],
    ids=["fortran", "strided", "reversed", "read-only and unaligned", "big-endian"],
)
def test_any_memory_layout_gives_the_same_result(layout):
    assert compiled(row_sums())(layout(X)).tolist() == [3, 12]


@pytest.mark.parametrize("backend", BACKENDS)
def test_tuples_are_flattened_and_tokens_hidden(backend):
    text = """func.func @main(%t: !stablehlo.token, %p: tuple<tensor<f32>, tuple<tensor<i32>>>)
        -> (!stablehlo.token, tuple<tuple<tensor<i32>>, tensor<f32>>) {
      %a = stablehlo.get_tuple_element %p[0] : (tuple<tensor<f32>, tuple<tensor<i32>>>) -> tensor<f32>
      %b = stablehlo.get_tuple_element %p[1] : (tuple<tensor<f32>, tuple<tensor<i32>>>) -> tuple<tensor<i32>>
      %r = stablehlo.tuple %b, %a : tuple<tuple<tensor<i32>>, tensor<f32>>
      %u = stablehlo.after_all %t : !stablehlo.token
      return %u, %r : !stablehlo.token, tuple<tuple<tensor<i32>>, tensor<f32>>
    }"""
    assert [result.item() for result in compiled(text, backend=backend)(1.5, 7)] == [7, 1.5]


def mlp_loss(w, v, x, labels):
    logits = jnp.tanh(x @ w) @ v
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], 1).mean()


def transformer_block(x, attention, up, down):
    def norm(x):
        return (x - x.mean(-1, keepdims=True)) * jax.lax.rsqrt(x.var(-1, keepdims=True) + 1e-5)

    q, k, v = (each.reshape(6, 2, 4) for each in jnp.split(norm(x) @ attention, 3, axis=-1))
    scores = jnp.where(jnp.tri(6, dtype=bool), jnp.einsum("qhd,khd->hqk", q, k) / 2, -jnp.inf)
    x = x + jnp.einsum("hqk,khd->qhd", jax.nn.softmax(scores), v).reshape(6, 8)
    return x + jax.nn.gelu(norm(x) @ up, approximate=False) @ down


def running_extremes(rows):
    return jax.lax.scan(lambda most, row: (jnp.maximum(most, row.max()), row.argmin()), -jnp.inf, rows)


PROGRAMS = {
    "mlp": (jax.value_and_grad(mlp_loss, (0, 1)), normal(5, 7), normal(7, 3), normal(4, 5), np.int32([0, 2, 1, 2])),
    "transformer": (transformer_block, normal(6, 8), normal(8, 24), normal(8, 16), normal(16, 8)),
    "scan": (running_extremes, normal(5, 33)),
    "complex": (lambda x: jnp.abs(jnp.fft.fft(x).sum(0)), normal(3, 8)),
    "chlo": (lambda x: (jax.lax.top_k(jnp.sinh(x), 2)[0].sum(1), jax.lax.lgamma(x * x)), normal(3, 8)),
    "f8": (lambda x: jnp.sort(x, 1).astype(jnp.float32).sum(0), normal(3, 8).astype(ml_dtypes.float8_e4m3fn)),
    "i4": (lambda x: x[::-1].astype(jnp.int32).sum(0), np.arange(-6, 6).reshape(3, 4).astype(ml_dtypes.int4)),
    "composite": (jax.lax.composite(lambda x: x.sum(1), "my.total"), normal(3, 8)),
}


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", PROGRAMS)
def test_programs_printed_by_jax_give_its_results(name, backend):
    function, *arguments = PROGRAMS[name]
    results = compiled(dump(function, *arguments), backend=backend)(*arguments)
    for result, expected in zip(jax.tree.leaves(results), jax.tree.leaves(jax.jit(function)(*arguments)), strict=True):
        assert result.dtype == expected.dtype
        np.testing.assert_allclose(result, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.cpu
def test_reductions_inside_a_loop_get_kernels():
    remarks = compiled(dump(running_extremes, normal(5, 3000))).explain().splitlines()
    assert remarks and all("remark: kernel" in line for line in remarks)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_comparator_may_capture_a_constant(backend):
    text = """func.func @main(%x: tensor<3xi32>) -> tensor<3xi32> {
      %ten = stablehlo.constant dense<10> : tensor<i32>
      %r = "stablehlo.sort"(%x) ({
      ^bb0(%a: tensor<i32>, %b: tensor<i32>):
        %left = stablehlo.remainder %a, %ten : tensor<i32>
        %right = stablehlo.remainder %b, %ten : tensor<i32>
        %less = stablehlo.compare LT, %left, %right : (tensor<i32>, tensor<i32>) -> tensor<i1>
        stablehlo.return %less : tensor<i1>
      }) {dimension = 0 : i64} : (tensor<3xi32>) -> tensor<3xi32>
      return %r : tensor<3xi32>
    }"""
    assert compiled(text, backend=backend)([9, 31, 25]).tolist() == [31, 25, 9]


@pytest.mark.parametrize("backend", BACKENDS)
def test_dynamic_shapes_follow_the_inputs(backend):
    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("2*b, 3"), np.float32)
    means = compiled(jax.export.export(jax.jit(lambda x: x.mean(0)))(shape).mlir_module(), backend=backend)
    assert means(X).tolist() == [1.5, 2.5, 3.5]
    assert means(np.concatenate([X, X + 2])).tolist() == [2.5, 3.5, 4.5]
    assert "remark" in means.explain(X)
    with pytest.raises(hloreduce.Error, match="has dynamic shapes; pass explain"):
        means.explain()
    with pytest.raises(hloreduce.Error, match="remainder 1"):
        means(X[:1])


def test_a_size_may_be_the_value_of_an_argument():
    text = """func.func @main(%n: tensor<i32>) -> tensor<?xi32> {
      %shape = stablehlo.reshape %n : (tensor<i32>) -> tensor<1xi32>
      %r = stablehlo.dynamic_iota %shape, dim = 0 : (tensor<1xi32>) -> tensor<?xi32>
      return %r : tensor<?xi32>
    }"""
    count = compiled(text)
    assert [count(n).tolist() for n in (2, 3, 2)] == [[0, 1], [0, 1, 2], [0, 1]]


@pytest.mark.cpu
@pytest.mark.parametrize("backend", BACKENDS)
def test_the_platform_index_chooses_this_platform(backend, tmp_path):
    pytest.importorskip("flatbuffers", reason="jax.export needs it to write a file")

    def function(x):
        return jax.lax.platform_dependent(x, cpu=lambda x: x.sum(1), default=lambda x: x.max(1))

    def exported(*platforms):
        path = tmp_path / "exported.bin"
        path.write_bytes(jax.export.export(jax.jit(function), platforms=platforms)(X).serialize())
        return hloreduce.load(path)

    assert hloreduce.compile(exported("tpu", "cpu"), backend=backend)(X).tolist() == [3, 12]
    with pytest.raises(hloreduce.Error, match="exported for tpu, cuda, and not for cpu"):
        hloreduce.compile(exported("tpu", "cuda"), backend=backend)


@pytest.mark.cpu
@pytest.mark.parametrize("backend", BACKENDS)
def test_in_plain_text_a_lapack_call_marks_the_cpu(backend):
    matrix = np.diag(np.float32([9, 4]))
    text = jax.export.export(jax.jit(jnp.linalg.eigvalsh), platforms=["tpu", "cpu"])(matrix).mlir_module()
    assert compiled(text, backend=backend)(matrix).tolist() == [4, 9]


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_python_callback_is_refused_by_name(backend):
    text = dump(lambda x: jax.pure_callback(np.sin, x, x).sum(), X)
    with pytest.raises(hloreduce.Error, match=r"<string>:\d+:\d+: error: the Python callback 'xla_\w+_callback'"):
        compiled(text, backend=backend)


def dump_for_a_mesh(function, devices):
    mesh = jax.sharding.AbstractMesh((devices,), ("x",), (jax.sharding.AxisType.Auto,))
    argument = jax.ShapeDtypeStruct((devices, 3), np.float32, sharding=jax.NamedSharding(mesh, jax.P("x")))
    return jax.jit(lambda x: function(x, mesh)).trace(argument).lower(lowering_platforms=("cpu",)).as_text()


@pytest.mark.parametrize("backend", BACKENDS)
def test_sharding_annotations_are_dropped_on_one_device(backend):
    text = dump_for_a_mesh(
        lambda x, mesh: jax.lax.with_sharding_constraint(x * 2, jax.NamedSharding(mesh, jax.P("x"))).sum(0), 64
    )
    assert "sdy.sharding_constraint" in text
    assert compiled(text, backend=backend)(np.ones((64, 3), np.float32)).tolist() == [128] * 3


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_program_for_more_devices_is_refused_by_name(backend):
    def total(x, mesh):
        return jax.shard_map(lambda x: jax.lax.psum(x.sum(), "x"), mesh=mesh, in_specs=jax.P("x"), out_specs=jax.P())(x)

    with pytest.raises(hloreduce.Error, match=r":\d+: error: 'sdy.manual_computation' needs 64 devices, and JAX has"):
        compiled(dump_for_a_mesh(total, 64), backend=backend)(np.ones((64, 3), np.float32))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("op", "message"),
    [
        ('"stablehlo.custom_call"(%y) {call_target_name = "absent", api_version = 4 : i32}', "XLA cannot run 'absent'"),
        ('"stablehlo.reverse"(%y) {dimensions = array<i64: 5>}', "dimension"),
    ],
)
def test_a_refusal_by_xla_is_one_diagnostic_at_its_line(op, message, backend):
    text = f"""func.func @main(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {{
      %y = "stablehlo.reverse"(%x) {{dimensions = array<i64: 0>}} : (tensor<2x3xf32>) -> tensor<2x3xf32>
      %z = {op} : (tensor<2x3xf32>) -> tensor<2x3xf32>
      return %z : tensor<2x3xf32>
    }}"""
    with pytest.raises(hloreduce.Error, match=rf"^<string>:3:\d+: error: .*{message}.*\n.*%z.*\n *\^$"):
        compiled(text, backend=backend)(X)


def test_a_program_of_several_replicas_is_refused_by_name():
    text = """module attributes {mhlo.num_replicas = 4 : i32} {
      func.func @main() -> tensor<ui32> {
        %id = "stablehlo.replica_id"() : () -> tensor<ui32>
        return %id : tensor<ui32>
      }
    }"""
    with pytest.raises(hloreduce.Error, match=r"error: 'stablehlo.replica_id' needs 4 devices as replicas"):
        compiled(text)


def test_a_type_that_xla_lacks_is_refused():
    with pytest.raises(hloreduce.Error, match=r"<string>:1:\d+: error: XLA has no f6E2M3FN"):
        compiled(row_sums(element="f6E2M3FN"))


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_call_makes_its_checks(backend):
    text = """func.func @main(%x: tensor<2xi32>) -> tensor<2xi32> {
      check.expect_eq_const %x, dense<[1, 2]> : tensor<2xi32>
      return %x : tensor<2xi32>
    }"""
    checked = compiled(text, backend=backend)
    assert checked([1, 2]).tolist() == [1, 2]
    with pytest.raises(hloreduce.Error, match=r"<string>:2:\d+: error: check failed"):
        checked([1, 3])


@pytest.mark.cpu
def test_a_fresh_process_runs_lapack_and_imports_jax_only_then(fresh_python):
    script = """
        import sys, numpy as np, hloreduce
        sums = hloreduce.compile(hloreduce.parse(sys.argv[1]), backend="reference")
        print(sums(np.ones((2, 3), "f4")), "jax" in sys.modules, "llvmlite" in sys.modules)
        print(hloreduce.compile(hloreduce.parse(sys.argv[2]))(np.diag(np.float32([4, 9]))))
        try:
            hloreduce.compile(hloreduce.parse(sys.argv[1]), device="gpu")
        except hloreduce.Error as error:
            print(error)
    """
    lapack = dump(lambda x: jnp.linalg.cholesky(x).sum(), np.eye(2, dtype=np.float32))
    assert "lapack_spotrf" in lapack
    plain, factored, refusal = fresh_python(script, row_sums(), lapack, JAX_PLATFORMS="cpu").splitlines()
    assert (plain, factored) == ("[3. 3.] False False", "5.0")
    assert "JAX finds no GPU" in refusal and "pip install 'jax[cuda13]'" in refusal


def test_random_bits_have_their_declared_sign():
    def draw(element):
        text = f"""func.func @main(%state: tensor<2xui64>) -> tensor<64xf64> {{
          %next, %bits = stablehlo.rng_bit_generator %state, algorithm = THREE_FRY
              : (tensor<2xui64>) -> (tensor<2xui64>, tensor<64x{element}>)
          %numbers = stablehlo.convert %bits : (tensor<64x{element}>) -> tensor<64xf64>
          return %numbers : tensor<64xf64>
        }}"""
        return np.asarray(hloreduce.compile(hloreduce.parse(text))(np.uint64([1, 2])))

    np.testing.assert_array_equal(draw("i32"), draw("ui32").astype(np.uint32).view(np.int32))
