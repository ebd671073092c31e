"""Rare spellings of IREE's, and input that is nearly right."""

import numpy as np
import pytest

from hloreduce.cli import opt
from hloreduce.cli.common import run_main
from hloreduce.cli.run import run

IDENTITY = "func.func @main(%x: tensor<3xi8>) -> tensor<3xi8> { return %x : tensor<3xi8> }"


@pytest.fixture
def tool(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def call(*flags, text=IDENTITY):
        (tmp_path / "f.mlir").write_text(text)
        return run_main(lambda: run(["f.mlir", *flags])), *capsys.readouterr()

    return call


@pytest.mark.parametrize(
    "flag",
    [
        *("--equality_mode=approximate", "--device=", "--device=local-task:0", "--module_mode=mmap"),
        *("--device_allocator=caching", "--trace_execution", "--Xruntime,--task_topology_group_count=1"),
    ],
)
def test_a_flag_of_iree(flag, tool):
    status, out, _ = tool(flag, "--Xruntime,--input=3xi8=-6 250 0xFF", "--expected_output=3xi8=-6 -6 -1")
    assert (status, "[SUCCESS]" in out) == (0, True)


def test_a_gpu_by_its_number(tool):
    assert tool("--device=hip:0", "--input=3xi8=1") == tool("--device=gpu", "--input=3xi8=1")


@pytest.mark.parametrize("value", ["3xi8=256", "3xi8=-129", "3xsi8=250"])
def test_only_a_signless_integer_has_both_ranges(value, tool):
    assert "out of range" in tool(f"--input={value}")[2]


def test_unsigned_items_for_a_signless_type_and_appended_bytes(tool, tmp_path):
    np.save(tmp_path / "x.npy", np.uint8([1, 250, 255]))
    assert [tool("--input=@x.npy", "--output=+f.bin")[0] for _ in range(2)] == [0, 0]
    assert (tmp_path / "f.bin").read_bytes() == bytes([1, 250, 255] * 2)


@pytest.mark.parametrize(("old", "new"), [(b"(1, 3), }   ", b"(True, 3), }"), (b"'|i1'", b"'T'  ")])
def test_a_bad_header(old, new, tool, tmp_path):
    np.save(path := tmp_path / "x.npy", np.int8([[1, 2, 3]]))
    path.write_bytes(path.read_bytes().replace(old, new))
    assert "error: --input='@x.npy': the file" in tool("--input=@x.npy")[2]


def test_an_output_that_is_a_loop_of_links(tool, tmp_path, capsys):
    (tmp_path / "loop").symlink_to("loop")
    assert "error: cannot write 'loop'" in tool("--input=3xi8=1", "--output=@loop")[2]
    assert opt.main(["f.mlir", "-o", "loop"]) == 1
    assert "error: cannot write 'loop'" in capsys.readouterr().err


def test_a_name_that_is_not_text(tool):
    assert "is not UTF-8" in tool("--input=3xi8=1", text=IDENTITY.replace("main", r'"\FF\FE"'))[2]
    call = r'stablehlo.custom_call @"\FF"(%x) {has_side_effect = true} : (tensor<3xi8>) -> () return'
    assert "is not UTF-8" in tool("--input=3xi8=1", text=IDENTITY.replace("return", call))[2]


def test_an_empty_name(tool):
    text = IDENTITY.replace("main", '""').replace("return %x", "%y = stablehlo.negate %x : tensor<3xi8> return %y")
    assert tool("--input=3xi8=1", text=text)[:2] == (0, "EXEC @\n3xi8=-1 -1 -1\n")


def test_a_number_that_jaxlib_cannot_hold(tool):
    op = "%y = stablehlo.convolution(%x, %x) dim_numbers = [b, 0, f]x[2000000000, i, o]->[b, 0, f], window = {}"
    text = IDENTITY.replace("return", f"{op} : (tensor<3xi8>, tensor<3xi8>) -> tensor<3xi8> return")
    assert "error: the kernel of a convolution must name each of i, o and its spatial axes" in tool(text=text)[2]
    op = "%y = stablehlo.dynamic_conv(%x, %x, %x) dim_numbers = [b, 0, f]x[2000000000, i, o]->[b, 0, f], window = {}"
    text = IDENTITY.replace("return", f"{op} : (tensor<3xi8>, tensor<3xi8>, tensor<3xi8>) -> tensor<3xi8> return")
    assert "error: this axis of a convolution is past the limit of 32" in tool(text=text)[2]


def test_a_vast_empty_result_beside_another(tool):
    text = """func.func @main(%x: tensor<10000000000x0xi8>, %y: tensor<i8>) -> (tensor<10000000000x0xi8>, tensor<i8>) {
      %a = stablehlo.negate %x : tensor<10000000000x0xi8>
      %b = stablehlo.negate %y : tensor<i8>
      return %a, %b : tensor<10000000000x0xi8>, tensor<i8>
    }"""
    printed = "EXEC @main\n10000000000x0xi8=...\ni8=-3\n"
    assert tool("--input=10000000000x0xi8", "--input=i8=3", text=text) == (0, printed, "")


def test_a_vast_empty_argument_that_is_returned(tool):
    text = IDENTITY.replace("3xi8", "10000000000x0xi8")
    assert tool("--input=10000000000x0xi8", text=text)[:2] == (0, "EXEC @main\n10000000000x0xi8=...\n")


@pytest.mark.parametrize("backend", ["tuned", "xla", "reference"])
@pytest.mark.parametrize("op", ["add", "maximum"])
def test_a_vast_empty_result(op, backend, tool):
    source, result = "tensor<10000000000x0x2xf32>", "tensor<10000000000x0xf32>"
    text = f"""func.func @main(%x: {source}, %init: tensor<f32>) -> {result} {{
      %r = stablehlo.reduce(%x init: %init) applies stablehlo.{op} across dimensions = [2]
        : ({source}, tensor<f32>) -> {result}
      return %r : {result}
    }}"""
    flags = "--input=10000000000x0x2xf32", "--input=0", f"--backend={backend}"
    assert tool(*flags, text=text) == (0, "EXEC @main\n10000000000x0xf32=...\n", "")


@pytest.mark.parametrize("flag", ["--driver=--", "--input=--", "--function=--"])
def test_two_dashes_are_no_value(flag, tool, capsys):
    for call in (lambda: tool(flag), lambda: opt.main(["f.mlir", flag])):
        with pytest.raises(SystemExit, match="2"):
            call()
        assert "a value cannot be '--'" in capsys.readouterr().err


@pytest.mark.parametrize(("name", "shown"), [(r"\FF\FE", r"\udcff\udcfe"), (r"\C3\A9", "\u00e9"), (r"\\FF", r"\FF")])
def test_a_message_quotes_a_name_of_any_bytes(name, shown, tool):
    ops = f"""%y = stablehlo.reverse %x, dims = [0] : tensor<3xi8>
      %z = stablehlo.composite "my.op" %y {{decomposition = @"{name}"}} : (tensor<3xi8>) -> tensor<3xi8>"""
    status, _, err = tool("--input=3xi8=1", text=IDENTITY.replace("return", f"{ops} return"))
    assert (status, f"the module has no function '{shown}'" in err) == (1, True), err


def test_jaxlib_survives_a_name_of_any_bytes(tool):
    op = r'%y = sdy.sharding_constraint %x <@"\FF\FE", [{}]> : tensor<3xi8>'
    status, _, err = tool("--input=3xi8=1", text=IDENTITY.replace("return", f"{op} return"))
    assert (status, "?FF?FE" in err) == (1, True), err
