"""The parser and printer as a library: round trips, file formats, odd text and damaged text."""

import io
import random
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from hloreduce import syntax
from hloreduce.ir import limits
from hloreduce.ir.attributes import Dense
from hloreduce.ir.builder import Builder, build_region
from hloreduce.ir.diagnostics import Error
from hloreduce.ir.nodes import Function, Module, Value
from hloreduce.ir.ops import OPS
from hloreduce.ir.types import ELEMENT_TYPES, F32, I32, Kind, TensorType, scalar
from hloreduce.ir.verifier import verify
from hloreduce.runtime.executable import compile
from hloreduce.syntax.jaxlib_bridge import new_context

TESTS = Path(__file__).parents[2] / "syntax"
SAMPLES = [
    chunk
    for name in ("checks", "control_flow", "foreign", "hlo_2020", "mhlo", "stablehlo")
    for chunk, _ in syntax.split((TESTS / f"{name}.mlir").read_text(encoding="utf-8"))
]

SUM = """\
func.func @main(%x: tensor<?x4xf32>) -> tensor<?xf32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %sum = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [1]
    : (tensor<?x4xf32>, tensor<f32>) -> tensor<?xf32>
  return %sum : tensor<?xf32>
}
"""


def module_of(argument_types, body):
    return Module((Function("main", build_region(argument_types, body)),))


def jaxlib_module(text):
    return ir.Module.parse(text, new_context())


def through_jaxlib(module, **options):
    return syntax.parse(jaxlib_module(str(module)).operation.get_asm(**options))


@pytest.mark.parametrize("text", SAMPLES, ids=range(len(SAMPLES)))
def test_what_is_printed_parses_back_here_and_in_jaxlib(text):
    module = syntax.parse(text)
    assert syntax.parse(str(module)) == module
    jaxlib_module(syntax.print_module(module, generic="hloreduce.reduction" in text))


def test_every_elementwise_op_agrees_with_jaxlib_in_both_forms():
    special = {"compare", "select", "uniform_quantize", "uniform_dequantize"}
    rows = [row for row in OPS.values() if row.elementwise and row.name.partition(".")[2] not in special]

    def body(builder, real, integer):
        for row in rows:
            operands = [real if Kind.FLOAT in row.kinds else integer] * row.arity
            if row.name.startswith("chlo."):
                builder.op(row.name, operands, [real.type])
            else:
                builder.apply(row.name.partition(".")[2], *operands)
        return [builder.select(builder.compare("LT", real, real), integer, integer)]

    module = module_of([TensorType((3,), F32), TensorType((3,), I32)], body)
    assert through_jaxlib(module) == through_jaxlib(module, print_generic_op_form=True) == module


@pytest.mark.parametrize("element", ELEMENT_TYPES.values(), ids=str)
def test_literals_keep_their_bits_through_jaxlib(element):
    def literal(size):
        data = np.random.default_rng(size).integers(0, 1 << min(element.bits, 8), size * element.dtype.itemsize)
        return Dense.of(data.astype(np.uint8).view(element.dtype), element)

    module = module_of([], lambda builder: [builder.literal(literal(size)) for size in (0, 1, 100, 300)])
    assert syntax.parse(str(module)) == through_jaxlib(module) == module


@pytest.mark.parametrize("element", [each for each in ELEMENT_TYPES.values() if each.kind is Kind.FLOAT], ids=str)
def test_decimals_round_as_in_jaxlib(element):
    rng = np.random.default_rng(0)
    ties = 1 + 2.0 ** -np.arange(1, 26)
    values = np.concatenate([2 ** rng.uniform(-12, 1.5, 200), ties, ties * (1 + 2.0**-40), ties * (1 - 2.0**-40)])
    type_ = TensorType(values.shape, element)
    # Written out in full: jaxlib's releases differ on a decimal that only its nearest f64 makes a tie.
    literal = f"dense<[{', '.join(f'{value:.60e}' for value in values)}]> : {type_}"
    text = f"func.func @f() -> {type_} {{\n%c = stablehlo.constant {literal}\nreturn %c : {type_}\n}}"
    assert syntax.parse(text) == syntax.parse(str(jaxlib_module(text)))


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace(" ", " \t").encode(),
        lambda text: text.replace("\n", ' // \u548c\u2028 "%x }\n').encode(),
        lambda text: text.encode().replace(b"\n", b" // caf\xe9\n"),
    ],
    ids=["crlf", "cr", "byte-order mark", "tabs", "comments", "latin-1 comments"],
)
def test_the_way_a_file_was_saved_changes_nothing(save, tmp_path):
    text = next(sample for sample in SAMPLES if "@custom_syntax" in sample).replace(
        '"precision HIGH"', "precision HIGH"
    )
    (tmp_path / "f.mlir").write_bytes(save(text))
    assert syntax.load(tmp_path / "f.mlir") == syntax.parse(text)


def test_utf16_is_named_as_the_cause(tmp_path):
    (tmp_path / "f.mlir").write_text(SUM, encoding="utf-16")
    with pytest.raises(Error, match=r"f\.mlir:1:1: error: .*not UTF-8"):
        syntax.load(tmp_path / "f.mlir")


def test_a_diagnostic_shows_the_line_of_the_whole_file():
    _, (chunk, line) = syntax.split("// one\r\n// -----\r\n" + SUM.replace("init: %zero", "init: %one"))
    with pytest.raises(Error) as caught:
        syntax.parse(chunk, "sum.mlir", first_line=line)
    head, source, caret = str(caught.value).split("\n")
    assert head.startswith("sum.mlir:5:36: error: '%one' is not defined")
    assert source[caret.index("^") :].startswith("%one")


def test_locations_give_the_innermost_frame():
    text = """
        #outer = loc("main.py":9:1)
        func.func @f(%x: tensor<2xf32>) {
          %0 = stablehlo.abs %x : tensor<2xf32> loc(#named)
          %1 = stablehlo.abs %x : tensor<2xf32> loc(unknown)
          FOREIGN
          return
        }
        #inner = loc("f"("model.py":3:4 to :20))
        #named = loc("abs"(callsite(#inner at #outer)))
    """
    foreign = "%2 = stablehlo.reverse %x, dims = [0] : tensor<2xf32> loc(#outer)"
    for extra, places in ("", []), (foreign, ["main.py:9:1"]):
        module = syntax.parse(text.replace("FOREIGN", extra), use_locations=True)
        assert [str(op.location) for op in module.walk()] == ["model.py:3:4", "<string>:5:16", *places]


def test_a_deep_call_stack_is_no_nesting():
    frames = "".join(f"#f{i + 1} = loc(callsite(#f{i} at #f{i}))\n" for i in range(2000))
    text = '#f0 = loc("deep.py":1:2)\n' + frames + SUM.replace("tensor<f32>\n", "tensor<f32> loc(#f2000)\n")
    assert str(next(syntax.parse(text, use_locations=True).walk()).location) == "deep.py:1:2"


def binary_files():
    bytecode = io.BytesIO()
    jaxlib_module(SUM).operation.write_bytecode(bytecode)
    return bytecode.getvalue(), stablehlo.serialize_portable_artifact_str(SUM, stablehlo.get_minimum_version())


def test_bytecode_and_portable_artifacts(tmp_path):
    for data in binary_files():
        (tmp_path / "f.bin").write_bytes(data)
        assert syntax.load(tmp_path / "f.bin") == syntax.parse(SUM)
        (tmp_path / "f.bin").write_bytes(data[: len(data) // 2])
        with pytest.raises(Error, match="cannot read this MLIR bytecode"):
            syntax.load(tmp_path / "f.bin")


def test_a_crash_of_the_bytecode_reader_is_a_diagnostic(tmp_path, monkeypatch):
    monkeypatch.setattr("hloreduce.syntax.binary._CONVERTER", "import os; os.kill(os.getpid(), 9)")
    (tmp_path / "f.bin").write_bytes(binary_files()[0])
    with pytest.raises(Error, match=r"f\.bin:1:1: error: cannot read this MLIR bytecode: it is damaged"):
        syntax.load(tmp_path / "f.bin")


def test_an_export_with_dynamic_shapes(tmp_path):
    pytest.importorskip("flatbuffers", reason="jax.export needs it to write a file")
    import jax

    argument = jax.ShapeDtypeStruct(jax.export.symbolic_shape("2*n, 4"), np.float32)
    exported = jax.export.export(jax.jit(lambda x: x.cumsum(0)), platforms=["cuda", "cpu"])(argument)
    (tmp_path / "f.jax").write_bytes(exported.serialize(vjp_order=1))
    module = syntax.load(tmp_path / "f.jax")
    assert module.attributes["hloreduce.platforms"].items == ("cuda", "cpu")
    static = syntax.specialize(module, "main", [scalar(I32), TensorType((6, 4), F32)], {0: np.array(1)})
    assert [value.type for value in static.function("main").body.returns] == [TensorType((6, 4), F32)]
    with pytest.raises(Error, match="Division had remainder 1"):
        syntax.specialize(module, "main", [scalar(I32), TensorType((5, 4), F32)], {0: np.array(1)})


def test_specialize_keeps_locations():
    static = syntax.specialize(syntax.parse(SUM), "main", [TensorType((3, 4), F32)], {})
    (reduce,) = (op for op in static.walk() if op.name == "stablehlo.reduce")
    assert (reduce.result.shape, reduce.location.line) == ((3,), 3)
    assert "%sum = " in reduce.location.excerpt()


def test_specialize_with_sizes_as_arguments_and_a_named_reduction():
    module = syntax.parse("""
        func.func @f(%shape: tensor<2xi32>) -> tensor<?x1xf32> {
          %x = stablehlo.dynamic_iota %shape, dim = 1 : (tensor<2xi32>) -> tensor<?x?xf32>
          %r = "hloreduce.reduce"(%x) {kind = "mean", dimensions = array<i64: 1>} : (tensor<?x?xf32>) -> tensor<?x1xf32>
          return %r : tensor<?x1xf32>
        }
    """)
    types = [TensorType((2,), I32)]
    last = syntax.specialize(module, "f", types, {0: np.array([5, 7])}).function("f").body.ops[-1]
    assert (last.name, last.operands[0].shape, last.result.shape) == ("hloreduce.reduce", (5, 7), (5, 1))
    with pytest.raises(Error, match=r"<string>:3:16: error: cannot give @f the shapes"):
        syntax.specialize(module, "f", types, {})


def nested_ifs(depth):
    return (
        "func.func @f(%p: tensor<i32>) {"
        + '"stablehlo.case"(%p) ({' * depth
        + ("stablehlo.return }) : (tensor<i32>) -> ()\n" * depth + "return }")
    )


def call_chain(depth):
    calls = [f"func.func @f{i}() {{ call @f{i + 1}() : () -> () return }}" for i in range(depth - 1)]
    return "\n".join([*calls, f"func.func @f{depth - 1}() {{ return }}"])


@pytest.mark.parametrize(
    ("program", "limit"), [(nested_ifs, limits.MAX_NESTING - 1), (call_chain, limits.MAX_CALL_DEPTH)]
)
def test_depth_up_to_its_limit_and_no_further(program, limit):
    module = syntax.parse(program(limit))
    assert syntax.parse(str(module)) == module
    for depth in limit + 1, 3000:
        with pytest.raises(Error, match="past the limit"):
            syntax.parse(program(depth))


@pytest.mark.parametrize(
    "text",
    [
        "#a = " + "[" * 100_000,
        "!a = " + "tuple<" * 100_000,
        "!a = " + "tensor<f32, " * 100_000,
        "func.func @f() { stablehlo.create_token {a = " + "[" * 100_000,
        "#a0 = [1]\n" + "".join(f"#a{i + 1} = [#a{i}, #a{i}]\n" for i in range(60)),
        "#a0 = [1]\n" + "".join(f"#a{i + 1} = [#a{i}]\n" for i in range(3000)),
    ],
    ids=["lists", "tuples", "encodings", "in foreign syntax", "doubling aliases", "chained aliases"],
)
def test_runaway_text_is_refused(text):
    with pytest.raises(Error, match=r"past the limit|more text than the whole file"):
        syntax.parse(text)


def test_the_verifier_finds_what_a_faulty_pass_leaves():
    stranger = Value(scalar(F32))
    with pytest.raises(Error, match=r"an operand of 'stablehlo\.abs' is not defined"):
        verify(module_of([], lambda builder: [builder.apply("abs", stranger)]))
    builder = Builder()
    builder.constant(1, F32)
    builder.ops *= 2
    with pytest.raises(Error, match="defined twice"):
        verify(Module((Function("main", builder.region((), ())),)))


def mutate(text, rng):
    tokens = re.findall(r"\s+|[%@#!^]?[\w.]+|.", re.sub(r"//.*", "", text))
    odd = ["-1", "0", "99999999999999999999", "?", '"', "\\", "\0", "\u0663", "tuple<>", "()", "[]", "{}", "1.0", "i1"]
    for _ in range(rng.choice([1, 1, 2, 4])):
        i, j = rng.randrange(len(tokens)), rng.randrange(len(tokens))
        alike = [token for token in tokens if token[:1] == tokens[i][:1]]
        tokens[i] = rng.choice(["", tokens[j], tokens[i] + tokens[j], rng.choice(odd), *rng.choices(alike, k=4)])
    return "".join(tokens[: rng.randrange(len(tokens))] if rng.random() < 0.05 else tokens)


def test_damaged_text_gives_a_located_error_or_a_module_that_round_trips():
    rng, refused = random.Random(0), 0
    for _ in range(600):
        text = mutate(rng.choice(SAMPLES), rng)
        try:
            module = syntax.parse(text)
        except Error as error:
            assert re.match(r"<string>:\d+:\d+: error: ", str(error)), text
            refused += 1
        else:
            assert syntax.parse(str(module)) == module, text
    assert 200 < refused < 600


def test_owned_ops_need_neither_jax_nor_llvm():
    program = (
        "import sys; from hloreduce.cli.opt import main; status = main([sys.argv[1], '--tuned']);"
        "sys.exit(status or sorted({'jax', 'jaxlib', 'llvmlite'} & sys.modules.keys()) or 0)"
    )
    subprocess.run([sys.executable, "-c", program, "-"], input=SUM.replace("?", "3"), text=True, check=True)


def test_arguments_of_the_wrong_type():
    with pytest.raises(Error, match="text must be a str of MLIR, bytes or an MLIR module, not int"):
        syntax.parse(3)
    with pytest.raises(Error, match="path must be a str or a path, not NoneType"):
        syntax.load(None)


@pytest.mark.parametrize(
    ("config", "dynamic"),
    [
        *((config, False) for config in ("ijk->ki", "ii->i", "ii->")),
        *((config, True) for config in ("ijk->ki", "ij->", ",ij->j", "ij,kl->ki", "bij,jbk->kbi", "ij,ji->")),
    ],
)
def test_einsum_agrees_with_numpy(config, dynamic):
    def spell(array):
        return f"tensor<{''.join('?x' if dynamic else f'{size}x' for size in array.shape)}i32>"

    rng, sizes = np.random.default_rng(0), dict(zip("bijkl", range(2, 7), strict=True))
    terms = config.partition("->")[0].split(",")
    arrays = [rng.integers(-9, 9, [sizes[label] for label in term], np.int32) for term in terms]
    expected, names = np.einsum(config, *arrays), ["%a", "%b"][: len(arrays)]
    arguments = ", ".join(f"{name}: {spell(array)}" for name, array in zip(names, arrays, strict=True))
    module = syntax.parse(f"""
        func.func @f({arguments}) -> {spell(expected)} {{
          %r = "stablehlo.{"einsum" if terms[1:] else "unary_einsum"}"({", ".join(names)})
              {{einsum_config = "{config}"}} : ({", ".join(map(spell, arrays))}) -> {spell(expected)}
          return %r : {spell(expected)}
        }}""")
    np.testing.assert_array_equal(compile(module)(*arrays), expected)


def test_a_line_that_repeats_an_earlier_one_is_still_checked():
    def program(second):
        return f"""func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {{
          %a = "stablehlo.add"(%x, %x) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
          {second} : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
          return %b : tensor<2xf32>
        }}"""

    first, second = syntax.parse(program('%b = "stablehlo.maximum"(%a, %x)')).walk()
    assert (second.name, second.operands[0]) == ("stablehlo.maximum", first.result)
    assert str(second.location) == "<string>:3:16"
    with pytest.raises(Error, match=r"3:16: error: 'stablehlo\.add' has 1 operands, but 2 types"):
        syntax.parse(program('%b = "stablehlo.add"(%a)'))
