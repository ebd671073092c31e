"""What XLA, torch-mlir and TensorFlow print, and the objects of MLIR's Python bindings."""

import io
import re

import jax
import numpy as np
import pytest
from jaxlib import _hlo

import hloreduce
from hloreduce.cli.run import run

X = np.random.default_rng(0).standard_normal((5, 6)).astype(np.float32)

HLO = """HloModule layouts

plus {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT r = f32[] add(a, b)
}

both {
  a = f32[2,3,4]{0,2,1} parameter(0)
  b = f32[] constant(0)
  r = f32[2,3] reduce(a, b),
    dimensions={2}, to_apply=plus
  flat = f32[6,4]{0,1} bitcast(a), metadata={op_name="}, metadata={" source_line=7} // a comment {
  ROOT t = (f32[2,3], f32[6,4]{0,1}) tuple(r, flat)
}

ENTRY main {
  x = f32[2,3,4]{2,1,0} parameter(0)
  a = f32[2,3,4]{0,2,1} copy(x)
  f = (f32[2,3], f32[6,4]{0,1}) fusion(a), kind=kLoop, calls=both
  s = f32[2,3] get-tuple-element(f), index=0
  m = f32[6,4]{0,1} get-tuple-element(f), index=1
  c = f32[2,3]{0,1} constant({{1, 2, 3}, {4, 5, 6}})
  r = f32[2,3] multiply(s, c)
  d = f32[6]{0} bitcast(c)
  ROOT t = (f32[2,3], f32[6,4]{0,1}, f32[6]) tuple(r, m, d)
}
"""


def results(text, *arrays, backend="reference"):
    return hloreduce.compile(hloreduce.parse(text), backend=backend).fetch(*arrays)


def program(x):
    looped = jax.lax.fori_loop(0, 3, lambda _, a: a * 2 + a.max(0), x)
    chosen = jax.lax.cond(x[0, 0] > 0, lambda: x.T, lambda: -x.T)
    return jax.nn.softmax(x), *jax.lax.top_k(x, 2), jax.scipy.special.erf(x), x.argmax(1), looped, chosen


@pytest.mark.cpu
@pytest.mark.parametrize("form", ["text", "optimized", "proto"])
def test_classic_hlo_runs(form):
    lowered = jax.jit(program).lower(X)
    source = lowered.compile().as_text() if form == "optimized" else lowered.as_text("hlo")
    if form == "proto":
        source = _hlo.hlo_module_from_text(source).as_serialized_hlo_module_proto()
    for actual, expected in zip(results(source, X, backend="tuned"), jax.jit(program)(X), strict=True):
        np.testing.assert_allclose(actual, expected, 1e-5, 1e-6, strict=True)


def test_fusions_layouts_and_places():
    module, x = hloreduce.parse(HLO.replace("\n", "\r\n"), "a.hlo"), np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    scaled, viewed, flat = hloreduce.compile(module, backend="reference")(x)
    np.testing.assert_array_equal(scaled, x.sum(2) * [[1, 2, 3], [4, 5, 6]])
    np.testing.assert_array_equal(viewed, x.transpose(1, 2, 0).reshape(4, 6).T)
    np.testing.assert_array_equal(flat, [1, 4, 2, 5, 3, 6])
    places = {op.name: str(op.location) for op in module.walk()}
    assert [places[f"stablehlo.{name}"] for name in ("add", "reduce", "multiply")] == [
        "a.hlo:6:8",
        "a.hlo:12:3",
        "a.hlo:25:3",
    ]


def test_a_dumped_proto_holds_the_module_in_its_first_field():
    inner = _hlo.hlo_module_from_text(HLO).as_serialized_hlo_module_proto()
    dumped = bytes([10, len(inner) & 127 | 128, len(inner) >> 7]) + inner
    assert len(results(dumped, np.ones((2, 3, 4), np.float32))) == 3
    with pytest.raises(hloreduce.Error, match="cannot read this HLO proto: it is damaged"):
        hloreduce.parse(dumped[:200])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("multiply(s, c)", "multiply(s, z)", r"<string>:25:\d+: error: "),
        ("multiply(s, c)", "multiply(s, m)", "error: "),
        ("f32[6]{0} bitcast", "f32[6]{0:T(8)} bitcast", "<string>:26:3: error: a bitcast of a tiled layout"),
        (HLO[400:], "", "error: "),
        (
            "multiply(s, c)",
            "multiply(s, c), rounding=UP",
            r':25:\d+: error: unexpected attribute "rounding"; .*upgrade JAX',
        ),
        ("multiply(s, c)", "times(s, c)", r":25:\d+: error: Unknown opcode: times; .*upgrade JAX"),
    ],
    ids=["undefined", "shapes", "tiled", "cut off", "newer attribute", "newer op"],
)
def test_bad_hlo_gets_a_diagnostic(old, new, message):
    with pytest.raises(hloreduce.Error, match=message):
        hloreduce.parse(HLO.replace(old, new))


def test_a_constant_that_the_dump_leaves_out_is_refused_or_marked():
    text = HLO.replace("{{1, 2, 3}, {4, 5, 6}}", "{...}")
    with pytest.raises(hloreduce.Error, match="<string>:24:3: error: the dump leaves this constant out"):
        hloreduce.parse(text)
    module = hloreduce.parse(text, allow_elided=True)
    assert "stablehlo.constant dense_resource<__elided__> : tensor<2x3xf32>" in str(module)
    assert hloreduce.parse(str(module), allow_elided=True) == module


CENTRED = """func.func @main(%x: tensor<?x6xf32>) -> tensor<?x6xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %low = HLO.constant dense<0xFF800000> : tensor<f32>
  %top = HLO.reduce(%x init: %low) applies HLO.maximum across dimensions = [1]
    : (tensor<?x6xf32>, tensor<f32>) -> tensor<?xf32>
  %rows = tensor.dim %x, %c0 : tensor<?x6xf32>
  %kept = tensor.from_elements %rows, %c1 : tensor<2xindex>
  %column = HLO.dynamic_reshape %top, %kept : (tensor<?xf32>, tensor<2xindex>) -> tensor<?x1xf32>
  %whole = shape.shape_of %x : tensor<?x6xf32> -> tensor<2xindex>
  %fits = shape.cstr_broadcastable %whole, %kept : tensor<2xindex>, tensor<2xindex>
  %y = shape.assuming %fits -> (tensor<?x6xf32>) {
    %loose = shape.broadcast %kept, %whole : tensor<2xindex>, tensor<2xindex> -> tensor<?xindex>
    %both = tensor.cast %loose : tensor<?xindex> to tensor<2xindex>
    %wide = "HLO.dynamic_broadcast_in_dim"(%column, %both) {broadcast_dimensions = array<i64: 0, 1>}
      : (tensor<?x1xf32>, tensor<2xindex>) -> tensor<?x6xf32>
    %less = HLO.subtract %x, %wide : tensor<?x6xf32>
    shape.assuming_yield %less : tensor<?x6xf32>
  }
  return %y : tensor<?x6xf32>
}"""


@pytest.mark.parametrize(("dialect", "backend"), [("stablehlo", "tuned"), ("mhlo", "reference")])
def test_a_dynamic_batch(dialect, backend):
    module = hloreduce.parse(CENTRED.replace("HLO", dialect))
    assert hloreduce.parse(str(module)) == module
    centred = hloreduce.compile(module, backend=backend)
    for x in X, X[:1]:
        np.testing.assert_array_equal(centred(x), x - x.max(1, keepdims=True))


def sized(lines):
    """A function that returns an iota as long as the index `%n`, which `lines` compute from the shape of 5x6."""
    return f"""func.func @main(%x: tensor<?x6xf32>) -> tensor<?xi32> {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      %rows = tensor.dim %x, %c0 : tensor<?x6xf32>
      %shape = shape.shape_of %x : tensor<?x6xf32> -> tensor<2xindex>
      {lines}
      %length = tensor.from_elements %n : tensor<1xindex>
      %iota = stablehlo.dynamic_iota %length, dim = 0 : (tensor<1xindex>) -> tensor<?xi32>
      return %iota : tensor<?xi32>
    }}"""


@pytest.mark.parametrize(
    ("lines", "length"),
    [
        ("%n = shape.num_elements %shape : tensor<2xindex> -> index", 30),
        ("%n = tensor.extract %shape[%c1] : tensor<2xindex>", 6),
        ("%n = shape.get_extent %shape, %c0 : tensor<2xindex>, index -> index", 5),
        ("%n = shape.rank %shape : tensor<2xindex> -> index", 2),
        ("%a = arith.index_cast %rows : index to i32\n%n = arith.index_cast %a : i32 to index", 5),
        ("%n = arith.divui %rows, %c2 : index", 2),
        ("%n = arith.ceildivsi %rows, %c2 : index", 3),
        (
            "%a = arith.subi %c0, %rows : index\n%b = arith.floordivsi %a, %c2 : index\n%n = arith.muli %b, %b : index",
            9,
        ),
        ("%p = arith.cmpi sge, %rows, %c2 : index\n%n = arith.select %p, %c1, %rows : index", 1),
        ("%a = arith.constant dense<[7, 8]> : tensor<2xindex>\n%n = tensor.extract %a[%c1] : tensor<2xindex>", 8),
        (
            """%a = shape.const_shape [3] : tensor<1xindex>
            %b:2 = "shape.split_at"(%shape, %c1) : (tensor<2xindex>, index) -> (tensor<?xindex>, tensor<?xindex>)
            %c = shape.concat %a, %b#0 : tensor<1xindex>, tensor<?xindex> -> tensor<?xindex>
            %n = shape.num_elements %c : tensor<?xindex> -> index""",
            15,
        ),
    ],
)
def test_sizes_are_computed(lines, length):
    np.testing.assert_array_equal(results(sized(lines), X)[0], range(length))


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("%n = tensor.dim %x, %c2 : tensor<?x6xf32>", "7:12: error: tensor<?x6xf32> has no axis 2"),
        ("%n = tensor.dim %x, %rows : tensor<?x6xf32>", "must be a constant"),
        ('%n = "tensor.dim"(%x) : (tensor<?x6xf32>) -> index', "'tensor.dim' cannot take these operands"),
        (
            '%p = arith.cmpi eq, %rows, %c2 : index\ncf.assert %p, "two rows"\n%n = arith.addi %c1, %c1 : index',
            "two rows",
        ),
    ],
)
def test_bad_sizes_get_a_diagnostic(lines, message):
    with pytest.raises(hloreduce.Error, match=re.escape(message)):
        results(sized(lines), X)


def test_a_size_that_i32_cannot_hold_is_refused():
    x = np.broadcast_to(np.float32(0), (2**32 + 1, 6))
    with pytest.raises(hloreduce.Error, match="reads its sizes as i32"):
        results(sized("%n = arith.addi %rows, %c0 : index"), x)


@pytest.mark.parametrize(
    ("signature", "line", "message"),
    [
        ("%x: tensor<?x3xf32, #stablehlo.bounds<8, ?>>", "", "bounded sizes are not supported"),
        (
            "%x: tensor<8xf32>, %n: tensor<i32>",
            "%y = stablehlo.set_dimension_size %x, %n, dim = 0"
            " : (tensor<8xf32>, tensor<i32>) -> tensor<?xf32, #stablehlo.bounds<8>>",
            "bounded sizes are not supported",
        ),
        ("", "%y = tosa.const_shape {values = dense<1> : tensor<1xindex>} : () -> !tosa.shape<1>", "the tosa dialect"),
        ("", "%e = tensor.empty() : tensor<f32>\n%y = linalg.abs ins(%e : tensor<f32>)", "3:6: .* the linalg dialect"),
        ("%x: memref<4xf32>", "linalg.fill ins() outs(%x : memref<4xf32>)", "the linalg dialect"),
    ],
)
def test_what_is_not_read_is_named(signature, line, message):
    with pytest.raises(hloreduce.Error, match=message):
        hloreduce.parse(f"func.func @f({signature}) {{\n{line}\nreturn\n}}")


@pytest.mark.parametrize("head", ["@__call__", "private @f"])
def test_the_only_function_runs_whatever_its_attributes(head, tmp_path, capsys):
    text = f"""module attributes {{tf.device = #tf_type<"cpu">}} {{
    func.func {head}(%x: tensor<2xf32> {{tf.type = !tf_type.string}}) -> tensor<2xf32>
        attributes {{tf._input_shapes = [#tf.shape<2>]}} {{
      %y = stablehlo.negate %x {{_output = {{shapes = [#tf_type.shape<2>]}}}} : tensor<2xf32>
      return %y : tensor<2xf32>
    }}}}"""
    (tmp_path / "a.mlir").write_text(text)
    assert run([str(tmp_path / "a.mlir"), "--input=2xf32=1 2"]) == 0
    assert capsys.readouterr().out.endswith("2xf32=-1 -2\n")
    assert results(text, np.float32([1, 2]))[0].tolist() == [-1, -2]


@pytest.mark.parametrize("form", ["module", "operation", "function", "bytecode"])
def test_mlir_objects_keep_their_locations(form):
    module, bytecode = jax.jit(lambda x: jax.lax.rev(x, [0]).sum(1)).lower(X).compiler_ir(), io.BytesIO()
    module.operation.write_bytecode(bytecode)
    forms = {"module": module, "operation": module.operation, "function": module.body.operations[0]}
    lowered = hloreduce.run_passes(hloreduce.parse(forms.get(form, bytecode.getvalue())), "xla")
    assert {op.location.file for op in lowered.walk() if op.name == "stablehlo.add"} == {__file__}
    assert f'loc("{__file__}":' in str(lowered)
    np.testing.assert_allclose(results(str(lowered).encode(), X)[0], X[::-1].sum(1), 1e-5)
