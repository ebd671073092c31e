"""Inputs from `.npz` and safetensors files."""

import json

import ml_dtypes
import numpy as np
import pytest

from hloreduce.cli.array_files import read_arrays
from hloreduce.cli.values import parse_type
from hloreduce.ir.diagnostics import Error

NAMES = {"float32": "F32", "bfloat16": "BF16", "int64": "I64", "bool": "BOOL"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save_safetensors(path, arrays, **changes):
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, x in arrays.items():
        offsets = [len(data), len(data) + x.nbytes]
        header[name] = {"dtype": NAMES[x.dtype.name], "shape": x.shape, "data_offsets": offsets} | changes
        data += x.tobytes()
    text = json.dumps(header).encode()
    with open(path, "wb") as file:
        file.write(len(text).to_bytes(8, "little") + text + data)


def read(text, *types):
    return [x.tolist() for x in read_arrays("--input", [text], list(map(parse_type, types)))]


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed, lambda path, **xs: save_safetensors(path, xs)])
def test_each_argument_takes_the_array_of_its_type(save):
    path = "a.npz" if save in (np.savez, np.savez_compressed) else "a.safetensors"
    wide = np.asfortranarray(np.arange(6, dtype="f4").reshape(2, 3))
    save(path, w=wide, n=np.array(7), b=np.array([1.5], ml_dtypes.bfloat16), none=np.zeros((0, 2), bool))
    assert read(f"@{path}", "1xbf16", "0x2xi1", "i64", "2x3xf32") == [[1.5], [], 7, wide.tolist()]
    assert read(f"@{path}:n", "i64") == [7]


def test_safetensors_are_sorted_as_the_leaves_of_a_tree(capsys):
    names = "layers.10.w", "layers.2.w", "Dense_2/b", "Dense_10/b"
    save_safetensors("a.safetensors", {name: np.array(number) for number, name in enumerate(names)})
    assert read("@a.safetensors", *["i64"] * 4) == [3, 2, 1, 0]
    assert "by their names: Dense_10/b, Dense_2/b, layers.2.w, layers.10.w" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "types", "message"),
    [
        ("@a.npz:weigth", ["2xf32"], "no array 'weigth'; did you mean 'weight'"),
        ("@a.npz", ["2xf32"], "holds 2 arrays, and the function has room for 1; name each one, as in @a.npz:weight"),
        ("@a.npz", ["2xf32", "f32"], r"no array is a tensor<f32>; left are bias \(float64\[\]\)"),
        ("@objects.npz", ["1xf32"], "items of type object"),
        ("@cut.npz", ["2xf32"], "not a .npz file"),
        ("@cut.safetensors", ["2xf32"], "not a safetensors file"),
        ("@long.safetensors", ["9xf32"], "the file is cut off"),
        ("@short.safetensors", ["1xf32"], "'x' takes 4 bytes, but lies from 0 to 8"),
        ("@odd.safetensors", ["2xf32"], "has the type 'F4'"),
        ("@missing.npz", ["2xf32"], "No such file"),
    ],
)
def test_a_bad_file_is_refused(text, types, message, tmp_path):
    pair = np.ones(2, "f4")
    np.savez("a.npz", weight=pair, bias=1.0)
    np.savez("objects.npz", x=np.array([None]))
    for name in ("cut.npz", "cut.safetensors"):
        (tmp_path / name).write_bytes((tmp_path / "a.npz").read_bytes()[:200])
    for name, changes in {"long": {"shape": [9]}, "short": {"shape": [1]}, "odd": {"dtype": "F4"}}.items():
        save_safetensors(f"{name}.safetensors", {"x": pair}, **changes)
    with pytest.raises(Error, match=message):
        read(text, *types)
